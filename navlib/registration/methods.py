"""From the elastic fit of the capture alone to the answer that was asked for."""

from dataclasses import replace

from navlib.registration import baselines
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.fit import fit_rigid
from navlib.registration.result import Registration
from navlib.registration.warp import Warp
from navlib.simulation.blas import one_blas_thread

METHODS = ("elastic", "rigid", *baselines.METHODS)


@one_blas_thread()
def conclude(method: str, fitted: Registration, capture: Capture, completion: Completion | None) -> Registration:
    """Another method's answer stands in for the elastic fit, which only says how wrong that makes it."""
    if method == "elastic":
        return replace(fitted, completion=completion)
    organ, hypothesis = fitted.organ, fitted.uncertainty.fit.hypothesis
    if method == "rigid":
        rigid, _ = fit_rigid(organ, capture, hypothesis.with_modes(0))
        warp = Warp.of(organ, rigid.poses[0])
    else:
        warp = baselines.run(method, organ, capture, fitted.rigid, completion)
    return Registration.judged(replace(fitted.uncertainty, stand_in=warp), capture.landmarks, completion=completion)
