import numpy as np
import pytest
from scipy import stats

from navlib.evaluation.registration import plots
from navlib.evaluation.registration.pictures import surface_gaps
from navlib.evaluation.registration.scoring import Score
from navlib.evaluation.registration.statistics import ALL, Results, Row, mean_interval


def row(deformation, completer, error, trusted=True, patient="a", kind="k", seen=None, visible=0.3):
    score = Score(error, error, seen, error, trusted, 0.9 if trusted else 0.1, 1.0, 0.5, 0.3, 1.0)
    return Row(patient, deformation, kind, visible, 1.0, "icp", completer, score)


def interval(values, deformations):
    return mean_interval(values, [row(str(number), "none", 0) for number in deformations])


def test_independent_cases_give_students_interval():
    values = np.random.default_rng(0).normal(1, 2, 9)
    assert interval(values, range(9)) == pytest.approx(
        (values.mean(), *stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_copies_of_a_capture_do_not_narrow_the_interval():
    values = np.random.default_rng(1).normal(size=6)
    assert interval(values.repeat(10), np.arange(6).repeat(10)) == pytest.approx(interval(values, range(6)))
    assert interval(values, [0] * 6)[1:] == (None, None)


def test_the_interval_covers_the_truth():
    rng, deformations, covered = np.random.default_rng(2), np.arange(9).repeat([2, 3, 4] * 3), []
    for _ in range(1000):
        _, low, high = interval(rng.normal(-2, 1, 9)[deformations] + rng.normal(0, 0.5, 27), deformations)
        covered.append(low < -2 < high)
    assert 0.92 < np.mean(covered) < 0.97


def test_one_rescued_case_is_no_sure_gain_in_either_unit():
    pairs = [(3, 2.9), (4, 4.1), (2, 2), (3, 3.1), (5, 4.8), (60, 3)]
    rows = [
        row(str(n), name, mm) for n, pair in enumerate(pairs) for name, mm in zip(("none", "net"), pair, strict=True)
    ]
    gain = Results(rows).completion_gains[0]
    expected = stats.ttest_rel(*np.array(pairs).T[::-1]).confidence_interval()
    assert (gain.low_mm, gain.high_mm) == pytest.approx(expected) and gain.high_mm > 0
    assert (gain.low_percent, gain.high_percent) == pytest.approx(100 * np.array(expected) / gain.before_mm)


def test_a_plot_compares_completers_on_the_same_cases_and_joins_only_the_same_deformations():
    rows = [row("1", "none", 100, patient="unlearned", visible=0.1)]
    rows += [row(n, name, 10 * v, kind=str(v), visible=v) for n in "12" for v in (0.1, 0.3) for name in ("none", "net")]
    everything, shared = (series["icp"] for series in plots.comparable_series(rows))
    assert {name: len(each) for name, each in everything.items()} == {"none": 5}
    assert [each.case for each in shared["none"]] == [each.case for each in shared["net"]] != []

    def curves(completers):
        figure = plots.condition_plot({"icp": completers}, plots.styles_of(rows), lambda each: each.visible, "")
        drawn = [line for line in figure.axes[0].lines if line.get_linestyle() == "-" and len(line.get_ydata()) == 2]
        return [list(line.get_ydata()) for line in drawn]

    assert (curves(everything), curves(shared)) == ([], [[1, 3], [1, 3]])


def test_a_picture_measures_to_the_surface_and_not_to_its_samples():
    directions = np.random.default_rng(3).normal(size=(9000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for height in (0, 1, 20):
        gaps = surface_gaps((70 + height) * directions[8000:], 70 * directions[:8000])
        assert gaps.mean() == pytest.approx(height, abs=0.1)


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
