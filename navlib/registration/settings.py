"""Every choice of the method that a researcher may want to change, in one place."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from numbers import Real

from navlib.errors import NavlibError


@dataclass(frozen=True)
class Level:
    """How closely one Gauss-Newton step looks at the data.

    Attributes:
        kernel_scale: In mm. Residuals of about this size count in full, and much larger ones are outliers.
        modes: How many mode weights are unknown. `None` is all, and 0 moves the organ rigidly.
        regions: Into how many regions the surface is divided. `None` is all that the organ has.
        keypoints: How many of the capture's keypoints stand for it. `None` takes the captured points themselves.
        correlated_regions: How many regions share one misfit.
        independent_points: What a capture of ample area counts for in the cost that ranks poses.
        learn: Whether terms first re-estimate their own parameters from the step before.
    """

    kernel_scale: float = 2.5
    modes: int | None = None
    regions: int | None = None
    keypoints: int | None = None
    correlated_regions: float = 9.0
    independent_points: float = 400.0
    learn: bool = False

    def annealed(self, kernel_scales: Iterable[float]) -> list["Level"]:
        """This level once for each scale, as the steps of an annealed fit.

        Args:
            kernel_scales: In mm, usually falling.
        """
        return [replace(self, kernel_scale=scale) for scale in kernel_scales]


@dataclass(frozen=True)
class Round:
    """One round of a tournament among poses: a step at each kernel scale, after which the best survive.

    Attributes:
        level: How finely the poses are fitted.
        kernel_scales: In mm, one for each step.
        survivors: How many poses go on to the next round.
    """

    level: Level
    kernel_scales: tuple[float, ...]
    survivors: int


@dataclass(frozen=True)
class Search:
    """One pass of the rigid pose search.

    Attributes:
        seeds: On how many points of the model's surface the capture is laid, each at 18 rotations.
        spots: How many flat spots of the capture take turns as the point of contact.
        rounds: The rounds of point-to-plane ICP. Of their levels, only `keypoints` counts.
        poses: How many distinct poses go on to be ranked.
    """

    seeds: int
    spots: int
    rounds: tuple[Round, ...]
    poses: int


QUICK = Search(
    seeds=240,
    spots=4,
    rounds=(
        Round(Level(keypoints=32), kernel_scales=(20, 14, 10), survivors=1200),
        Round(Level(keypoints=64), kernel_scales=(10, 8, 6), survivors=400),
        Round(Level(keypoints=128), kernel_scales=(6, 6, 5), survivors=300),
    ),
    poses=48,
)
# Rigid steps drag a much deformed capture away from its true place, so this pass leaves most to the ranking.
THOROUGH = Search(
    seeds=600, spots=12, rounds=(Round(Level(keypoints=64), kernel_scales=(25,), survivors=1200),), poses=300
)

_COARSE = Level(modes=18, regions=500, keypoints=128, correlated_regions=4, independent_points=150)
_MEDIUM = Level(modes=60, regions=1200, keypoints=600, correlated_regions=4, independent_points=400)
RANKING = (
    Round(_COARSE, kernel_scales=(10, 8, 7), survivors=16),
    Round(replace(_COARSE, keypoints=160), kernel_scales=(6, 5, 4), survivors=5),
    Round(_MEDIUM, kernel_scales=(6, 5, 4, 3, 3), survivors=5),
)

RIGID_MM = 0.1
RIGID_MISFIT = 0.6  # of `max_misfit`: only the segmentation and the sensor can keep a bone off its capture
_ORGAN_LENGTHS = (
    "kernel_scale",
    "typical_deformation",
    "initial_error",
    "max_deformation",
    "max_expected_error",
    "frame_change",
)


@dataclass(frozen=True)
class Settings:
    """How `register` and `Tracker` work. The error radii and the verdicts are calibrated for the defaults alone.

    Kernel scales, deformations and the expected error are lengths for a liver, and shrink with an organ under a litre.

    Attributes:
        searches: The passes of the pose search. A later one runs only if the pose is in doubt. With none, the only
            starts are those that the terms propose, such as `initial`.
        ranking: The rounds of coarse deformable fits that rank the starts.
        fit_steps: Gauss-Newton steps of the full fit.
        kernel_scale: Of the full fit, in mm.
        typical_deformation: The prior's RMS deformation after the best rigid fit, in mm.
        sparse_loads: Whether the prior learns from the capture where the organ is pushed, and how hard.
        seen_load: The prior variance of a load on surface that is in view, as a share of that on hidden surface.
        landmark_error: The standard deviation of a landmark along each axis, in mm.
        initial_error: That of where `initial` puts a point, in mm.
        surface_overstatement: By what factor a close fit of a surface overstates its information.
        segmentation_error: The standard deviation of the model's own surface, in mm.
        min_inliers: Trust needs this share of the captured points to lie on the organ.
        max_noise: The most `noise` that is trusted, in mm.
        max_misfit: The most `misfit`, in mm.
        max_deformation: The most `deformation`, in mm.
        max_strain: The most `strain`.
        min_lead: The least `lead` over another pose.
        min_seen: The least `seen`, unless landmarks or a tracker fix the pose.
        max_expected_error: The most `expected_error`, in mm.
        max_oversize: The most `oversize`, either way.
        max_suspicion: The most of expected_error * broad_misfit^0.28 * deformation^0.37.
        spring_strength: In tracking, what each hidden point's earlier position counts for, in observations.
        frame_change: In tracking, the RMS change of shape that is expected from one frame to the next, in mm.

    Example:
        >>> ablated = navlib.Settings(searches=(), sparse_loads=False)
        >>> result = navlib.register(organ, cloud, initial=result.rigid, settings=ablated)
    """

    searches: tuple[Search, ...] = (QUICK, THOROUGH)
    ranking: tuple[Round, ...] = RANKING
    fit_steps: int = 9
    kernel_scale: float = 2.5

    typical_deformation: float = 5.5
    sparse_loads: bool = True
    seen_load: float = 0.1

    landmark_error: float = 2.0
    initial_error: float = 25.0
    surface_overstatement: float = 7.0
    segmentation_error: float = 0.5

    min_inliers: float = 0.5
    max_noise: float = 6.0
    max_misfit: float = 0.75
    max_deformation: float = 14.0
    max_strain: float = 0.5
    min_lead: float = 15.0
    min_seen: float = 0.22
    max_expected_error: float = 8.0
    max_oversize: float = 2.5
    max_suspicion: float = 12.0

    spring_strength: float = 0.06
    frame_change: float = 3.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, may_be_zero = getattr(self, field.name), field.name.startswith(("min_", "max_", "spring_"))
            if field.type in (int, float) and not (
                isinstance(value, int if field.type is int else Real)
                and (float(value) >= 0 if may_be_zero else float(value) > 0)
            ):
                kind = "whole number" if field.type is int else "number"
                raise NavlibError(f"The setting {field.name} is {value!r}. Give a positive {kind}.")
        for name, part in (("searches", Search), ("ranking", Round)):
            if not (isinstance(parts := getattr(self, name), tuple) and all(isinstance(each, part) for each in parts)):
                raise NavlibError(
                    f"The setting {name} is {parts!r}. Give a tuple of navlib.registration.{part.__name__}."
                )
        if not self.ranking:
            raise NavlibError("The setting ranking is empty. Give at least one round.")


@lru_cache(64)
def fitted_to_organ(settings: Settings, scale: float, rigid: bool) -> Settings:
    """The settings in this organ's own lengths. A rigid organ keeps only the give of its segmentation."""

    def shrunk(rounds: tuple[Round, ...]) -> tuple[Round, ...]:
        return tuple(replace(each, kernel_scales=tuple(scale * mm for mm in each.kernel_scales)) for each in rounds)

    lengths = {name: scale * getattr(settings, name) for name in _ORGAN_LENGTHS}
    searches = tuple(replace(search, rounds=shrunk(search.rounds)) for search in settings.searches)
    fitted = replace(settings, searches=searches, ranking=shrunk(settings.ranking), **lengths)
    return (
        replace(fitted, typical_deformation=RIGID_MM, sparse_loads=False, max_misfit=RIGID_MISFIT * fitted.max_misfit)
        if rigid
        else fitted
    )


def checked_settings(settings: object) -> Settings:
    if not isinstance(settings, Settings):
        raise NavlibError(f"The settings are a {type(settings).__name__}. Give a navlib.Settings.")
    return settings
