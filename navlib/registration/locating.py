"""From a capture in any pose to a judged result: the whole method, one call a step."""

from navlib.registration.capture import Capture
from navlib.registration.fit import contest, fit_elastic, fit_rigid
from navlib.registration.organ import Organ
from navlib.registration.result import Registration
from navlib.registration.search import search
from navlib.registration.uncertainty import Uncertainty
from navlib.simulation.blas import one_blas_thread


@one_blas_thread()
def locate(organ: Organ, capture: Capture, deform: bool = True) -> Registration:
    """Without `deform` the answer is rigid, and the elastic fit only says how wrong that makes it."""
    starts = search(organ, capture)
    ranking = contest(organ, capture, starts)
    fit = fit_elastic(organ, capture, ranking.best)
    reported = fit.hypothesis if deform else fit_rigid(organ, capture, fit.hypothesis.with_modes(0))[0]
    return Registration.judged(Uncertainty(organ, fit, ranking, reported), capture.landmarks)
