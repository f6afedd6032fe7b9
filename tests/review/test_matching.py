import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from allred.errors import AllredError
from allred.evaluation.matching import match_points


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(0, 150), st.integers(0, 150), st.integers(1, 9), st.booleans())
def test_pairs_are_as_many_and_as_close_as_a_dense_solver_finds(seed, n_first, n_second, radius, on_grid):
    random = np.random.default_rng(seed)
    first, second = (random.uniform(0, 40, (n, 2)).round(0 if on_grid else 9) for n in (n_first, n_second))
    distance = cdist(first, second)
    best = distance[linear_sum_assignment(np.where(distance <= radius, distance, 1e6))]
    best = best[best <= radius]

    rows, others = match_points(first, second, radius)

    assert len(set(rows)) == len(set(others)) == len(rows) == len(best)
    assert distance[rows, others].sum() == pytest.approx(best.sum())


def test_a_nearest_neighbour_is_given_up_for_one_more_pair():
    rows, others = match_points([(0, 0), (3, 0)], [(2.9, 0), (6, 0)], 3)
    assert (rows.tolist(), others.tolist()) == ([0, 1], [0, 1])


def test_200_000_packed_nuclei_find_their_own_twins():
    grid = 5.0 * np.mgrid[:500, :400].reshape(2, -1).T
    moved = grid + np.random.default_rng(0).uniform(-2.1, 2.1, grid.shape)
    rows, others = match_points(grid, moved, 3)
    assert len(rows) == len(grid)
    assert (rows == others).all()


def test_a_radius_that_covers_crowds_is_refused():
    points = np.random.default_rng(0).uniform(0, 10, (5000, 2))
    with pytest.raises(AllredError, match="radius and the pixel size"):
        match_points(points, points, 3)
