"""From the score of each case to the figures of a study."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from navlib.evaluation.registration.cases import Case
from navlib.evaluation.registration.scoring import Score

NONE, TRUTH = "none", "truth"
ALL = "(all)"  # the kind of the figures that pool every kind of capture
FAILED_MM = 10.0


@dataclass(frozen=True)
class Row:
    patient: str
    deformation: str
    kind: str
    visible: float
    noise: float
    method: str
    completer: str
    score: Score

    @classmethod
    def of(cls, patient: str, case: Case, method: str, completer: str, score: Score) -> "Row":
        visible = score.estimated_visible if case.visible is None else float(case.visible)
        noise = score.estimated_noise if case.noise is None else float(case.noise)
        return cls(patient, str(case.deformation), str(case.kind), visible, noise, method, completer, score)

    @property
    def case(self) -> tuple[str, str, str]:
        return self.patient, self.deformation, self.kind


@dataclass(frozen=True)
class Summary:
    """A case's error is its mean over the targets. Coverage counts trusted cases, and times are medians."""

    kind: str
    method: str
    completer: str
    cases: int
    mean_mm: float
    median_mm: float
    p95_mm: float
    seen_mm: float | None
    hidden_mm: float | None
    failed: int
    trusted: int | None  # a user's method gives no verdict
    silent: int | None  # failed, and trusted
    coverage: float | None
    seconds: float
    method_seconds: float
    refused: int  # by the completer, and so scored without it
    fre_mm: float | None


@dataclass(frozen=True)
class Difference:
    """After less before, on the cases that both have. The percentages are the millimetres over `before_mm`."""

    kind: str
    method: str
    completer: str
    before_method: str
    before_completer: str
    cases: int
    deformations: int
    before_mm: float
    after_mm: float
    change_mm: float
    low_mm: float | None
    high_mm: float | None
    change_percent: float
    low_percent: float | None
    high_percent: float | None


@dataclass(frozen=True, eq=False)
class Results:
    """A study's tables. Errors are target registration errors (TRE) in mm.

    Attributes:
        rows: One for each case, method and completer, as in cases.csv.

    Example:
        >>> for summary in results.summaries:
        ...     print(summary.kind, summary.method, summary.completer, summary.mean_mm)
    """

    rows: list[Row]

    @cached_property
    def groups(self) -> dict[tuple[str, str, str], list[Row]]:
        """By kind, method and completer, with the pooled groups first."""
        groups = defaultdict(list)
        for row in self.rows:
            groups[ALL, row.method, row.completer].append(row)
            groups[row.kind, row.method, row.completer].append(row)
        kinds, methods, completers = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
        completers.sort(key=lambda name: name == TRUTH)
        keys = ((kind, method, name) for kind in kinds for method in methods for name in completers)
        return {key: groups[key] for key in keys if key in groups}

    @cached_property
    def summaries(self) -> list[Summary]:
        """One for each kind of capture, method and completer, as in summary.csv. The kind "(all)" pools them."""
        return [_summary(*key, [row.score for row in rows]) for key, rows in self.groups.items()]

    @cached_property
    def completion_gains(self) -> list[Difference]:
        """Each method with each completer, against itself with none: the mean change and its 95% interval."""
        return [self.difference(*key, key[1], NONE) for key in self.groups if key[2] != NONE]

    @cached_property
    def method_gaps(self) -> list[Difference]:
        """Each method against the elastic one, with the same completer."""
        others = [key for key in self.groups if key[1] != "elastic" and (key[0], "elastic", key[2]) in self.groups]
        return [self.difference(*key, "elastic", key[2]) for key in others]

    def difference(self, kind: str, method: str, completer: str, before_method: str, before: str) -> Difference:
        earlier = {row.case: row.score.error_mm for row in self.groups[kind, before_method, before]}
        rows = [row for row in self.groups[kind, method, completer] if row.case in earlier]
        old, new = np.array([(earlier[row.case], row.score.error_mm) for row in rows]).T
        change = mean_interval(new - old, rows)
        percent = [None if mm is None else 100 * mm / float(old.mean()) for mm in change]
        names, counts = (kind, method, completer, before_method, before), (len(rows), len({r.case[:2] for r in rows}))
        return Difference(*names, *counts, float(old.mean()), float(new.mean()), *change, *percent)  # type: ignore[arg-type]


def mean_interval(values: ArrayLike, rows: Sequence[Row]) -> tuple[float, float | None, float | None]:
    """The mean of one value for each row, and its 95% interval, which one deformation alone does not give.

    The captures of a deformation are not independent. With m deformations, n rows, and s_j the sum of deformation j's
    deviations from the mean, the half width is t(0.975, m - 1) sqrt(m / (m - 1) sum s_j^2) / n.
    """
    from scipy.special import stdtrit

    values = np.asarray(values, float)
    deformations = np.unique([row.case[:2] for row in rows], axis=0, return_inverse=True)[1].ravel()
    mean = float(values.mean())
    if len(sums := np.bincount(deformations, values - mean)) < 2:
        return mean, None, None
    half = float(stdtrit(len(sums) - 1, 0.975) * np.std(sums, ddof=1) * np.sqrt(len(sums)) / len(values))
    return mean, mean - half, mean + half


def _summary(kind: str, method: str, completer: str, scores: Sequence[Score]) -> Summary:
    errors = np.array([score.error_mm for score in scores])
    trusted, judged = np.array([bool(score.trusted) for score in scores]), scores[0].trusted is not None
    return Summary(
        *(kind, method, completer),
        cases=len(scores),
        mean_mm=float(errors.mean()),
        median_mm=float(np.median(errors)),
        p95_mm=float(np.percentile(errors, 95)),
        seen_mm=_mean(score.seen_mm for score in scores),
        hidden_mm=_mean(score.hidden_mm for score in scores),
        failed=int(np.sum(errors > FAILED_MM)),
        trusted=int(trusted.sum()) if judged else None,
        silent=int(np.sum(trusted & (errors > FAILED_MM))) if judged else None,
        coverage=_mean(score.coverage for score in scores if score.trusted),
        seconds=float(np.median([score.seconds for score in scores])),
        method_seconds=float(np.median([score.method_seconds for score in scores])),
        refused=sum(bool(score.refusal) for score in scores),
        fre_mm=_mean(score.fre_mm for score in scores),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
