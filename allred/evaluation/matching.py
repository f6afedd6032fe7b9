"""Pairing two sets of points one to one."""

from heapq import heappop, heappush
from math import inf

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching
from scipy.spatial import KDTree

from allred.errors import AllredError

Rows = NDArray[np.intp]

MAX_MEAN_NEIGHBOURS = 10
_ALWAYS_ALLOWED_CANDIDATES = 200_000
_UNPAIRED = -1


def match_points(first_xy: ArrayLike, second_xy: ArrayLike, radius: float) -> tuple[Rows, Rows]:
    """As many pairs as possible within the radius (inclusive), and of those the least total distance.

    The points are (n, 2) arrays in the radius's unit. Returns the paired rows of each, in the first's order.
    """
    first, second = (np.asarray(xy, np.float64).reshape(-1, 2) for xy in (first_xy, second_xy))
    if not len(first) or not len(second):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    left, right, distance = _candidates(first, second, radius)
    is_contested = (np.bincount(left)[left] > 1) | (np.bincount(right)[right] > 1)
    partner = np.full(len(first), _UNPAIRED)
    partner[left[~is_contested]] = right[~is_contested]
    if is_contested.any():
        rows, others = _best_pairs(left[is_contested], right[is_contested], distance[is_contested])
        partner[rows] = others
    rows = np.flatnonzero(partner != _UNPAIRED)
    return rows, partner[rows]


def _best_pairs(left: Rows, right: Rows, distance: NDArray[np.float64]) -> tuple[Rows, Rows]:
    (rows, left), (others, right) = (np.unique(ends, return_inverse=True) for ends in (left, right))
    right, node_count = right + len(rows), len(rows) + len(others)  # both sets as the nodes of one graph
    usable, left_is_spare = _in_a_largest_pairing(left, right, len(rows), node_count)
    needy, spare = np.where(left_is_spare, right, left), np.where(left_is_spare, left, right)
    partner = _cheapest_pairing(needy[usable], spare[usable], distance[usable], node_count)[: len(rows)]
    return rows[partner != _UNPAIRED], others[partner[partner != _UNPAIRED] - len(rows)]


def _candidates(
    first: NDArray[np.float64], second: NDArray[np.float64], radius: float
) -> tuple[Rows, Rows, NDArray[np.float64]]:
    trees = [KDTree(xy, balanced_tree=False, compact_nodes=False) for xy in (first, second)]
    sample = first[:: max(1, len(first) // 1000)]
    neighbours = trees[1].query_ball_point(sample, radius, return_length=True).mean()
    allowed = max(_ALWAYS_ALLOWED_CANDIDATES, MAX_MEAN_NEIGHBOURS * max(len(first), len(second)))
    if neighbours * len(first) > allowed:
        raise AllredError(
            f"Each point has about {neighbours:.0f} others within the matching radius, so pairs would mean "
            "nothing. Check the radius and the pixel size, and that the points are in pixels of one image."
        )
    near = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    return near["i"], near["j"], near["v"]


def _in_a_largest_pairing(
    left: Rows, right: Rows, left_count: int, node_count: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which candidates occur in some largest pairing, and whether their left end may stay unpaired.

    This is the Dulmage-Mendelsohn decomposition. One end of each usable candidate is paired in every
    largest pairing, so what remains is an assignment problem that is known to have a solution.
    """

    def graph(tails: Rows, heads: Rows) -> csr_array:
        return csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(node_count + 2,) * 2)

    partner = maximum_bipartite_matching(graph(left, right), perm_type="column")
    is_paired = partner[left] == right
    is_taken = np.zeros(node_count, bool)
    is_taken[left[is_paired]] = is_taken[right[is_paired]] = True

    # The residual graph of the flow from a source, through the left and the right, to a sink.
    nodes, source, sink = np.arange(node_count), node_count, node_count + 1
    is_left = nodes < left_count
    tails = np.concatenate([left, np.where(is_left, source, nodes)])
    heads = np.concatenate([right, np.where(is_left, nodes, sink)])
    is_full = np.concatenate([is_paired, is_taken])
    residual = graph(np.where(is_full, heads, tails), np.where(is_full, tails, heads))
    _, part = connected_components(residual, connection="strong")
    return is_paired | (part[left] == part[right]), part[left] == part[source]


def _cheapest_pairing(needy: Rows, spare: Rows, distance: NDArray[np.float64], node_count: int) -> Rows:
    """Give every needy node a spare one, by shortest augmenting paths. Returns each node's partner.

    SciPy's sparse solver does the same, but in quadratic time: ten times as long for 160,000 packed nuclei.
    """
    order = np.argsort(needy, kind="stable")
    needy, spare, distance = needy[order], spare[order], distance[order]
    starts = np.concatenate([[0], np.cumsum(np.bincount(needy, minlength=node_count))])

    # Nearly every node simply gets its nearest.
    price = np.full(node_count, inf)
    np.minimum.at(price, needy, distance)
    nearest = np.flatnonzero(distance == price[needy])
    for ends in needy, spare:
        nearest = nearest[np.unique(ends[nearest], return_index=True)[1]]
    partner = np.full(node_count, _UNPAIRED)
    partner[needy[nearest]], partner[spare[nearest]] = spare[nearest], needy[nearest]
    price[spare] = 0

    views = [array.data for array in (starts, spare, distance, price, partner)]  # quicker to index
    for node in np.unique(needy[partner[needy] == _UNPAIRED]).tolist():
        _augment(node, *views)
    return partner


def _augment(
    root: int,
    starts: memoryview,
    spare: memoryview,
    distance: memoryview,
    price: memoryview,
    partner: memoryview,
) -> None:
    """Dijkstra's search from a needy node to the nearest free one; the pairs on that path then shift."""
    frontier: list[tuple[float, int, int]] = []
    reached_from: dict[int, int] = {}
    visited = []
    node, cost = root, 0.0
    while node != _UNPAIRED:
        base = cost - price[node]
        for edge in range(starts[node], starts[node + 1]):
            if (other := spare[edge]) not in reached_from:
                heappush(frontier, (base + distance[edge] - price[other], other, node))
        cost, end, via = heappop(frontier)
        while end in reached_from:
            cost, end, via = heappop(frontier)
        reached_from[end] = via
        node = partner[end]
        visited.append((end, node, cost))

    price[root] += cost  # type: ignore[call-overload]
    for other, holder, its_cost in visited[:-1]:
        price[other] -= cost - its_cost  # type: ignore[call-overload]
        price[holder] += cost - its_cost  # type: ignore[call-overload]
    while end != _UNPAIRED:
        node = reached_from[end]
        partner[end], partner[node], end = node, end, partner[node]
