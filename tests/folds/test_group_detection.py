import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nbshake._data.table import Table
from nbshake._folds.group_detection import find_intact_combination, find_intact_group_columns


@given(st.integers(0, 999), st.integers(2, 10), st.sampled_from([200, 2000]), st.booleans())
def test_find_intact_group_columns_detects_only_grouped_folds(seed, n_splits, row_count, is_grouped):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({f"c{count}": rng.integers(count, size=row_count) for count in (2, 7, 50, 10_000, 10**6)})
    data["user"] = rng.integers(row_count // 4, size=row_count)
    fold_codes = data.user.to_numpy() % n_splits if is_grouped else rng.integers(n_splits, size=row_count)
    table = Table(data, "the data")
    assert find_intact_group_columns(table, fold_codes) == (["user"] if is_grouped else [])
    assert is_grouped or find_intact_combination(table, fold_codes) == []


def test_find_intact_group_columns_ignores_missing_values_and_train_only_rows():
    positions = np.arange(50_000)
    fold_codes = np.where(positions % 7 == 0, -1, positions // 2 % 5)
    data = pd.DataFrame({"pair": np.where(positions % 11 == 0, np.nan, positions // 2), "id": positions})
    assert find_intact_group_columns(Table(data, "the data"), fold_codes) == ["pair"]
