"""One registration to be solved: an organ, what was observed of it, and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from navlib.errors import NavlibError
from navlib.model.expectations import Expectations
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.settings import Settings, fitted_to_organ
from navlib.registration.term import Term
from navlib.registration.terms.calibration import SensorModel
from navlib.registration.terms.landmarks import LandmarkTerm
from navlib.registration.terms.pose_prior import InitialPoseTerm, LineOfSightTerm
from navlib.registration.terms.surface import SurfaceTerm
from navlib.registration.terms.view_prior import ViewPriorTerm

BUILT_IN_NAMES = ("surface", "landmarks", "initial", "sensor", "view", "prior", "completion", "temporal")


@dataclass(frozen=True, eq=False)
class Problem:
    organ: Organ
    capture: Capture
    given_settings: Settings = Settings()
    own_terms: tuple[Term, ...] = ()  # the user's
    expectations: Expectations | None = None  # from the completer

    @cached_property
    def settings(self) -> Settings:
        return fitted_to_organ(self.given_settings, self.organ.scale, self.organ.rigid)

    @cached_property
    def view_prior(self) -> ViewPriorTerm | None:
        return ViewPriorTerm(self.expectations, self.capture.keypoints) if self.expectations else None

    @cached_property
    def surface(self) -> SurfaceTerm:
        return SurfaceTerm(self.capture, self.settings, SensorModel.of(self.capture, self.capture.is_stylus))

    @cached_property
    def other_terms(self) -> tuple[Term, ...]:
        """All the evidence but the surface."""
        capture, settings, terms = self.capture, self.settings, list[Term]()
        if capture.initial is not None:
            terms.append(InitialPoseTerm(capture.initial, settings.initial_error))
        if len(capture.landmarks):
            terms.append(LandmarkTerm(capture.landmarks, settings.landmark_error))
        if capture.viewpoint is not None:
            terms.append(LineOfSightTerm(capture.viewpoint - capture.keypoints.mean(axis=0)))
        if self.view_prior:
            terms.append(self.view_prior)
        return *terms, *self.own_terms

    @property
    def terms(self) -> tuple[Term, ...]:
        """The surface comes first, so that its overstatement is the unit of the sum."""
        return self.surface, *self.other_terms


def checked_terms(terms: Sequence[Term]) -> tuple[Term, ...]:
    if not (isinstance(terms, Sequence) and all(isinstance(term, Term) for term in terms)):
        raise NavlibError("Give `terms` a list of objects whose class derives from navlib.registration.Term.")
    names = [*BUILT_IN_NAMES, *(term.name for term in terms)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise NavlibError(f"Two terms have the name {repeated[0]!r}. navlib's own are: {', '.join(BUILT_IN_NAMES)}.")
    return tuple(terms)
