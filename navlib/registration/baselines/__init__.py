"""The methods that navlib is compared with. Open3D and probreg are imported only when one of them is used."""

from importlib import import_module

from navlib._runtime.extras import install_advice
from navlib.arrays import Floats
from navlib.errors import MissingExtraError
from navlib.model.organ import Organ
from navlib.registration.baselines.filling import target_points
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.transform.warp import Warp

__all__ = ["METHODS", "check_available", "run", "target_points"]

OPEN3D_METHODS = ("icp", "fpfh")
METHODS = (*OPEN3D_METHODS, "rigid-cpd", "cpd", "bcpd", "filterreg")


def check_available(method: str) -> None:
    """Load what a method needs, or say how to install it. navlib's own methods need nothing."""
    if method not in METHODS:
        return
    extra, packages = ("open3d", ["open3d"]) if method in OPEN3D_METHODS else ("baselines", ["open3d", "probreg"])
    for package in packages:
        try:
            import_module(package)
        except (ImportError, OSError) as error:
            mend = install_advice(extra)
            if "libusb" in str(error):
                mend = "On Debian or Ubuntu, run: sudo apt-get install libusb-1.0-0"
            raise MissingExtraError(
                f"The method {method!r} needs {package}, which does not load ({error}). {mend}"
            ) from error


def run(method: str, organ: Organ, capture: Capture, found: Floats, completion: Completion | None) -> Warp:
    """Every method but FPFH starts from `capture.initial`, or else from the pose that navlib `found`.

    That pose is drawn from the elastic fit, so a method that hardly moved would inherit its guess at the hidden side.
    ICP therefore runs first, and leaves the start little to give but the right basin.
    """
    check_available(method)
    from navlib.registration.baselines import icp

    points = target_points(capture, completion)
    given = found if capture.initial is None else capture.initial
    with icp.repeatable():
        start = icp.ransac(organ, points) if method == "fpfh" else given
        pose = icp.icp(organ, points, start, completed=completion is not None)
    if method in OPEN3D_METHODS:
        return Warp.of(organ, pose)
    from navlib.registration.baselines import mixtures

    return mixtures.refine(method, organ, capture, pose, completion)
