"""Every choice of the method that a researcher may want to change, in one place."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from math import inf
from numbers import Integral, Real
from typing import Any, get_args, get_origin

from navlib.errors import NavlibError


def _check_fields(owner: Any, may_be_zero: tuple[str, ...] = ()) -> None:
    """Each field is of its declared type, each number finite and positive, and each tuple filled."""

    def suits(value: Any, kind: Any, may_be_zero: bool) -> bool:
        if get_origin(kind) is tuple:
            return (
                isinstance(value, tuple)
                and bool(value or may_be_zero)
                and all(suits(each, get_args(kind)[0], False) for each in value)
            )
        if get_args(kind):
            return value is None or suits(value, get_args(kind)[0], may_be_zero)
        if kind in (int, float):
            return isinstance(value, Integral if kind is int else Real) and (
                0 < float(value) < inf or (may_be_zero and value == 0)
            )
        return isinstance(value, kind)

    for field in fields(owner):
        if not suits(value := getattr(owner, field.name), field.type, field.name in may_be_zero):
            wanted = getattr(field.type, "__name__", field.type) if not get_args(field.type) else field.type
            raise NavlibError(
                f"The setting {type(owner).__name__}.{field.name} is {value!r}. "
                f"Give a {wanted} that is not zero, empty or negative."
            )


@dataclass(frozen=True)
class Level:
    """How closely one Gauss-Newton step looks at the data.

    Attributes:
        kernel_scale: In mm. Residuals of about this size count in full, and much larger ones are outliers.
        modes: How many mode weights are unknown. `None` is all, and 0 moves the organ rigidly.
        regions: Into how many regions the surface is divided. `None` is all that the organ has.
        keypoints: How many of the capture's keypoints stand for it. `None` takes the captured points themselves.
        correlated_regions: How many regions share one misfit.
        independent_points: What a capture of ample area counts for in the cost that ranks poses. With 0 it has no cost.
        model_error: In mm, how far from a capture that cost expects even the right fit to lie.
        learn: Whether terms first re-estimate their own parameters from the step before.
    """

    kernel_scale: float = 2.5
    modes: int | None = None
    regions: int | None = None
    keypoints: int | None = None
    correlated_regions: float = 9.0
    independent_points: float = 0.0
    model_error: float = 1.0
    learn: bool = False

    def __post_init__(self) -> None:
        _check_fields(self, may_be_zero=("modes", "independent_points"))

    @property
    def coarse(self) -> bool:
        """Whether keypoints are matched to the regions' centres, in place of every point to every sample."""
        return self.keypoints is not None

    @property
    def full(self) -> bool:
        """Whether this is a step of the full fit, with every point and every mode."""
        return self.modes is None and not self.coarse

    def annealed(self, kernel_scales: Iterable[float]) -> list["Level"]:
        """This level once for each scale, as the steps of an annealed fit.

        Args:
            kernel_scales: In mm, usually falling.
        """
        return list(_annealed(self, tuple(kernel_scales)))


@lru_cache(256)
def _annealed(level: Level, kernel_scales: tuple[float, ...]) -> tuple[Level, ...]:
    return tuple(replace(level, kernel_scale=scale) for scale in kernel_scales)


@dataclass(frozen=True)
class Round:
    """One round of a tournament among poses: a step at each kernel scale, after which the best survive.

    Attributes:
        level: How finely the poses are fitted. Its own kernel scale is not used.
        kernel_scales: In mm, one for each step.
        survivors: How many poses go on to the next round.
        margin: In the ranking, the round is held only among poses whose cost is within this of the best.
    """

    level: Level
    kernel_scales: tuple[float, ...]
    survivors: int
    margin: float | None = None

    def __post_init__(self) -> None:
        _check_fields(self)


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

    def __post_init__(self) -> None:
        _check_fields(self)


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
# A small capture has a narrow basin, which the quick pass may step over.
DENSE = Search(
    seeds=800,
    spots=3,
    rounds=(
        Round(Level(keypoints=24), kernel_scales=(10, 6), survivors=3000),
        Round(Level(keypoints=64), kernel_scales=(6, 4, 3), survivors=800),
    ),
    poses=150,
)

_COARSE = Level(modes=18, regions=500, keypoints=128, correlated_regions=4, independent_points=150)
_MEDIUM = Level(modes=60, regions=1200, keypoints=600, correlated_regions=4, independent_points=400)
_FINE = Level(modes=60, correlated_regions=4, independent_points=250, model_error=0.2)
RANKING = (
    Round(_COARSE, kernel_scales=(10, 8, 7), survivors=16),
    Round(replace(_COARSE, keypoints=160), kernel_scales=(6, 5, 4), survivors=5),
    Round(_MEDIUM, kernel_scales=(6, 5, 4, 3, 3), survivors=5),
    Round(_FINE, kernel_scales=(2.5, 2, 2), survivors=5, margin=20),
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
        kernel_scale: Of the full fit's last steps, in mm.
        follow_lobes: Whether to try a second fit, from a wide kernel, when surface near the organ is left unexplained.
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
        max_broad_misfit: The most `broad_misfit`, in mm.
        max_deformation: The most `deformation`, in mm.
        max_strain: The most `strain`.
        min_lead: The least `lead` over another pose.
        max_expected_error: The most `expected_error`, in mm.
        max_oversize: The most `oversize`, either way.
        max_scale_error: The most that the sensor's `scale` may differ from 1, as a logarithm.
        max_offset: The most `offset` of a stylus, either way, in mm.
        max_buried: The most `buried` surface, in mm².
        max_suspicion: The most of [a product of the figures](registration.md#trust) that gives a wrong organ away.
        spring_strength: In tracking, what each hidden point's earlier position counts for, in observations.
        frame_change: In tracking, the RMS change of shape that is expected from one frame to the next, in mm.

    Example:
        >>> ablated = navlib.Settings(searches=(), sparse_loads=False)
        >>> result = navlib.register(organ, cloud, initial=result.rigid, settings=ablated)
    """

    searches: tuple[Search, ...] = (QUICK, DENSE, THOROUGH)
    ranking: tuple[Round, ...] = RANKING
    fit_steps: int = 9
    kernel_scale: float = 2.5
    follow_lobes: bool = True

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
    max_broad_misfit: float = 1.0
    max_deformation: float = 14.0
    max_strain: float = 0.7
    min_lead: float = 15.0
    max_expected_error: float = 10.0
    max_oversize: float = 2.5
    max_scale_error: float = 0.08
    max_offset: float = 5.0
    max_buried: float = 400.0
    max_suspicion: float = 0.48

    spring_strength: float = 0.06
    frame_change: float = 3.0

    def __post_init__(self) -> None:
        _check_fields(self, ("searches", "seen_load", "spring_strength", "min_inliers", "min_lead"))
        if self.min_inliers > 1:
            raise NavlibError(f"The setting min_inliers is {self.min_inliers}. Give a share, from 0 to 1.")
        modes = [inf if each.level.modes is None else each.level.modes for each in self.ranking]
        if modes != sorted(modes) or any(each.level.full for each in self.ranking):
            raise NavlibError(
                "In the setting ranking, give each round a number of modes, and none fewer than the last."
            )


@lru_cache(64)
def fitted_to_organ(settings: Settings, scale: float, rigid: bool) -> Settings:
    """The settings in this organ's own lengths. A rigid organ keeps only the give of its segmentation."""

    def shrunk(rounds: tuple[Round, ...]) -> tuple[Round, ...]:
        return tuple(replace(each, kernel_scales=tuple(scale * mm for mm in each.kernel_scales)) for each in rounds)

    lengths = {name: scale * getattr(settings, name) for name in _ORGAN_LENGTHS}
    lengths["max_buried"] = scale**2 * settings.max_buried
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
