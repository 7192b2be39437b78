import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from navlib import NavlibError, ops


@pytest.mark.parametrize("count", [2, 16, 211])
def test_the_tree_spans_and_has_the_edges_of_single_linkage(cloud, count):
    points = cloud(count)
    parents = ops.spanning_tree(points)
    assert parents[0] == 0
    graph = coo_array((np.ones(count), (np.arange(count), parents)), (count, count))
    assert connected_components(graph, directed=False)[0] == 1
    edges = np.linalg.norm(points - points[parents], axis=1)[1:]
    assert np.sort(edges) == pytest.approx(linkage(points, "single")[:, 2])


def test_penalty_by_hand():
    # Edges 1, 1, 7 (mean 3, so 7 is too long) and 10, 10, 10 (none is).
    points = np.array([0, 1, 2, 9, 0, 10, 20, 30])[:, None] * (0, 1, 0)
    assert ops.expansion_penalty(points, 4) == pytest.approx((7 / 8, 6.5))
    assert ops.expansion_penalty(points, 4, stretch=2.5)[0] == 0
    penalties, edges = ops.expansion_penalty(np.stack([points, 2 * points]), 4)
    assert [*penalties, *edges] == pytest.approx([7 / 8, 14 / 8, 6.5, 13])


def test_gradcheck(torch, leaf):
    points = leaf(2, 30, 3)
    penalty, mean_edge = ops.expansion_penalty(points, 15, 1.2)
    assert penalty.all()
    assert not mean_edge.requires_grad
    assert torch.autograd.gradcheck(lambda points: ops.expansion_penalty(points, 15, 1.2)[0], points)


@pytest.mark.parametrize(("patch_size", "message"), [(3, "do not divide"), (1, "2 or more"), (16, "only 8")])
def test_bad_patches(patch_size, message):
    with pytest.raises(NavlibError, match=message):
        ops.expansion_penalty(np.zeros((8, 3)), patch_size)
