import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from navlib import ops
from navlib._runtime import threads
from navlib._runtime.threads import split_range, thread_map


@pytest.fixture(autouse=True)
def several_threads(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)


def meet(_=None):
    """Finishes only if two threads work at once."""
    barrier = threading.Barrier(2, timeout=30)
    return sorted(thread_map(lambda _: barrier.wait(), range(2)))


@pytest.mark.parametrize(("count", "grain"), [(0, 1), (1, 1), (7, 0), (100, 30), (1000, 1)])
def test_slices_cover_the_range_once(count, grain):
    slices = []
    split_range(lambda first, last, into: into.append(range(first, last)), count, slices, grain=grain)
    assert sorted(index for part in slices for index in part) == list(range(count))
    assert min(map(len, slices)) >= min(grain, count)


def test_nested_maps_keep_their_order():
    table = thread_map(lambda row: thread_map(lambda column: row * column, range(9)), range(9))
    assert np.array_equal(table, np.outer(range(9), range(9)))


def test_errors_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda item: 1 / (item - 5), range(9))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own():
    assert meet() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(meet).get(60) == [0, 1]


def test_a_thread_may_outlive_the_main_one():
    script = """
import threading
from navlib._runtime.threads import thread_map
threading.Thread(target=lambda: (threading.main_thread().join(), print(thread_map(abs, [-1, -2])))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[1, 2]"


def test_results_do_not_depend_on_threads(random, monkeypatch):
    a, b = random.integers(0, 30, (2, 3, 1500, 3)).astype(float)

    def everything(_=None):
        distances = [distance(a, b) for distance in (ops.chamfer, ops.emd, ops.emd_loss)]
        return [*distances, *ops.knn(a, b, 9), ops.farthest_points(a, 1100), ops.spanning_tree(a)]

    with ThreadPoolExecutor(2) as callers:
        together = list(callers.map(everything, range(2)))
    monkeypatch.setattr(threads, "THREADS", 1)
    np.testing.assert_equal(together, 2 * [everything()])
