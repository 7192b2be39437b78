import numpy as np
import pytest
from scipy import stats

from navlib.evaluation.registration.scoring import Score
from navlib.evaluation.registration.statistics import ALL, Results, Row, clustered_ratio, percent_interval


def row(deformation, completer, error, trusted=True, patient="a", kind="k", seen=None):
    score = Score(error, error, seen, error, trusted, 0.9 if trusted else 0.1, 1.0, 0.5, 0.3, 1.0)
    return Row(patient, deformation, kind, 0.3, 1.0, "icp", completer, score)


def test_independent_cases_give_students_interval():
    values = np.random.default_rng(0).normal(1, 2, 9)
    mean, *interval = clustered_ratio(values, np.ones(9), np.arange(9))
    assert mean == pytest.approx(values.mean())
    assert interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_copies_of_a_capture_do_not_narrow_the_interval():
    values, clusters = np.random.default_rng(1).normal(size=6), np.arange(6)
    copied = clustered_ratio(values.repeat(10), np.ones(60), clusters.repeat(10))
    assert copied == pytest.approx(clustered_ratio(values, np.ones(6), clusters))
    assert clustered_ratio(values, np.ones(6), np.zeros(6, int))[1:] == (None, None)


def test_the_interval_of_a_relative_change_covers_the_truth():
    rng, clusters, covered = np.random.default_rng(2), np.arange(9).repeat(4), []
    for _ in range(1000):
        before = rng.uniform(3, 9, 9)[clusters] + rng.normal(0, 0.5, 36)
        change = before * (rng.normal(-0.3, 0.1, 9)[clusters] + rng.normal(0, 0.05, 36))
        _, low, high = percent_interval(before + change, before, clusters)
        covered.append(low < -30 < high)
    assert 0.92 < np.mean(covered) < 0.97
    assert percent_interval(np.array([1.0, 9.0]), np.array([9.0, 9.0]), np.arange(2))[1] > -100


def test_summaries_count_failures_and_only_trusted_coverage():
    results = Results([row("1", "none", 2, seen=1), row("2", "none", 12), row("3", "none", 40, trusted=False)])
    summary = results.summaries[0]
    assert (summary.kind, summary.mean_mm, summary.median_mm, summary.p95_mm) == (ALL, 18, 12, pytest.approx(37.2))
    assert (summary.failed, summary.trusted, summary.silent, summary.coverage, summary.seen_mm) == (2, 2, 1, 0.9, 1)


def test_differences_use_only_cases_that_have_both():
    rows = [row("1", "none", 100, patient="unlearned")]
    for patient, kind, before, after in [("a", "x", 4, 3), ("a", "y", 6, 3), ("b", "x", 10, 9)]:
        rows += [row("1", name, mm, patient=patient, kind=kind) for name, mm in (("none", before), ("net", after))]
    gain = Results(rows).completion_gains[0]
    assert (gain.kind, gain.cases, gain.deformations, gain.after_mm) == (ALL, 3, 2, 5)
    assert (gain.change_mm, gain.change_percent) == pytest.approx((-5 / 3, -25))
