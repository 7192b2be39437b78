"""From a capture in any pose to a judged result: the whole method, one call a step."""

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.fit import contest, fit_elastic
from navlib.registration.result import Registration
from navlib.registration.search import QUICK, THOROUGH, search
from navlib.registration.trust import pose_in_doubt
from navlib.registration.uncertainty import Uncertainty


@one_blas_thread()
def locate(organ: Organ, capture: Capture, persist: bool = True) -> Registration:
    """With `persist`, an untrusted result in a doubtful pose earns a wider search, unless it had a start."""
    earlier: Floats = np.empty((0, 4, 4))
    for effort in (QUICK, THOROUGH) if persist and capture.initial is None else (QUICK,):
        starts = np.concatenate([earlier, search(organ, capture, effort)])
        ranking = contest(organ, capture, starts)
        fit = fit_elastic(organ, capture, ranking.best)
        result = Registration.judged(Uncertainty(organ, fit, ranking), capture.landmarks)
        if result.trusted or not pose_in_doubt(result.diagnostics):
            break
        earlier = ranking.hypotheses.poses
    return result
