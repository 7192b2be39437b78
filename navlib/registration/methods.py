"""From the elastic fit of the capture alone to the answer that was asked for."""

from dataclasses import replace

from navlib.registration import baselines
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.fit import fit_rigid
from navlib.registration.refit import refit
from navlib.registration.result import Registration
from navlib.registration.warp import Warp
from navlib.simulation.blas import one_blas_thread

METHODS = ("elastic", "rigid", *baselines.METHODS)


@one_blas_thread()
def conclude(method: str, fitted: Registration, capture: Capture, completion: Completion | None) -> Registration:
    """The answer stands in for the fit, whose covariance grows by the gap between them: a guess never shrinks it."""
    organ, hypothesis = fitted.organ, fitted.uncertainty.fit.hypothesis
    if method == "elastic":
        if completion is None:
            return fitted
        warp = Warp.for_hypothesis(organ, refit(fitted.uncertainty, capture, completion))
    elif method == "rigid":
        if completion is not None:  # seen from every side, so from no sensor
            capture = replace(capture, points=baselines.target_points(capture, completion), sensor=None)
            hypothesis = replace(hypothesis, views=0 * hypothesis.views)
        warp = Warp.of(organ, fit_rigid(organ, capture, hypothesis.with_modes(0))[0].poses[0])
    else:
        warp = baselines.run(method, organ, capture, fitted.rigid, completion)
    return Registration.judged(replace(fitted.uncertainty, stand_in=warp), capture.landmarks, completion=completion)
