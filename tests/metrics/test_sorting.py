import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nbshake._metrics.sorting import argsort_with_ties

FINITE_FLOATS = st.floats(-1e300, 1e300)


@given(st.lists(FINITE_FLOATS, min_size=1, max_size=6), st.integers(1, 300), st.integers(0, 2000))
def test_argsort_with_ties_matches_numpy_for_nearly_equal_values(centers, row_count, max_ulps):
    rng = np.random.default_rng(row_count)
    values = rng.choice(centers, row_count)
    values = np.where(
        rng.random(row_count) < 0.3,
        values,
        values + np.spacing(values) * rng.integers(-max_ulps, max_ulps + 1, row_count),
    )
    order, is_increasing = argsort_with_ties(values)
    assert np.array_equal(order, np.argsort(values, kind="stable"))
    assert np.array_equal(is_increasing, np.diff(np.sort(values)) > 0)
