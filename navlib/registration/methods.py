"""From the elastic fit of the capture alone to the answer that was asked for."""

from dataclasses import replace

from navlib._runtime.blas import one_blas_thread
from navlib.errors import NavlibError
from navlib.registration import baselines
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.fit import fit_rigid
from navlib.registration.refit import refit
from navlib.registration.result import Registration
from navlib.transform.warp import Warp

METHODS = ("elastic", "rigid", *baselines.METHODS)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise NavlibError(f"Unknown method {method!r}. Use one of: {', '.join(METHODS)}.")
    baselines.check_available(method)


@one_blas_thread()
def conclude(
    method: str, fitted: Registration, capture: Capture, completion: Completion | None, completer: str = "none"
) -> Registration:
    """The answer stands in for the fit, whose covariance grows by the gap between them: a guess never shrinks it."""
    uncertainty = fitted.uncertainty
    if method != "elastic":
        uncertainty = replace(uncertainty, stand_in=_other_warp(method, fitted, capture, completion))
    elif completion is not None:
        if (refitted := refit(uncertainty, capture, completion)) is None:
            completion, completer = None, f"none: the capture overruled {completer}"
        else:
            uncertainty = replace(uncertainty, completed=refitted)
    result = fitted if uncertainty is fitted.uncertainty else Registration.judged(uncertainty, capture.landmarks)
    return replace(result, completion=completion, given=capture, method=method, completer=completer)


def _other_warp(method: str, fitted: Registration, capture: Capture, completion: Completion | None) -> Warp:
    organ, start = fitted.organ, fitted.uncertainty.fit.hypothesis.with_modes(0)
    if method != "rigid":
        return baselines.run(method, organ, capture, fitted.rigid, completion)
    if completion is not None:  # seen from every side, so from no sensor
        capture = replace(capture, points=baselines.target_points(capture, completion), sensor=None)
        start = replace(start, views=0 * start.views)
    return Warp.of(organ, fit_rigid(organ, capture, start)[0].poses[0])
