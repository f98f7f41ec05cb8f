"""Cells that reorder rows give the right out-of-fold values or are refused. Each cell predicts the column `x`."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbshake import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")

ROW_COUNT = 36
INDEX_KINDS = ["default", "shuffled", "shuffled_within_fold", "offset", "text", "repeated", "constant", "multi"]
ALWAYS_ALIGNED = [
    "p = valid.x.to_numpy()\nvalid = valid.sort_values('t')\np",
    "p = valid.x.to_numpy().copy()\nvalid.sort_values('t', inplace=True)\np * 1",
    "valid = valid.sort_values('t')\nX = valid[['x']]\np = X.to_numpy()[:, 0]\np",
    "valid = valid.sort_values('t', ignore_index=True)\nlist(valid.x)",
    "valid = valid.sample(frac=1, random_state=0)\np = valid.x.values\nvalid = valid.sort_values('t')\np",
    "other = valid.sort_values('t')\nother.x.to_numpy()",
    "worst = valid.sort_values('t').head()\nvalid.x.to_numpy()",
    "train = train.sort_values('t')\nfeatures = sorted(valid.columns)\nvalid[features].x.to_numpy()",
    "if True:\n    valid = valid.iloc[::-1]\nvalid.x.to_numpy()",
    "def prepare(frame):\n    frame.sort_values('t', inplace=True)\nprepare(valid)\nvalid.x.to_numpy()",
    "def predict(a, b):\n    a = a.sort_values('t')\n    return b.x.to_numpy()\npredict(train, valid)",
    "order = np.argsort(valid.t.values)\np = np.empty(len(valid))\np[order] = valid.x.values[order]\np",
    "P = np.column_stack([valid.x, valid.x - 1])\nnp.take_along_axis(P, np.argsort(-P, axis=1), 1)[:, 0]",
    "valid['t'] = np.log1p(valid.t)\nvalid['y'] = 0\nvalid.x.to_numpy()",
    "valid.merge(train.groupby('user').t.mean().rename('m').reset_index(), how='left').x.to_numpy()",
    "p = []\nfor row in valid[['x', 'x']].values:\n    p.append(row[np.argsort(row)[::-1]][0])\np",
    "p = np.zeros(len(valid))\nfor user, part in valid.groupby('user'):\n    p[valid.user == user] = part.x\np",
    "valid = valid.sort_values('t')\np = []\nfor row in valid.itertuples():\n    p += [row.x]\np",
    "p = valid.x.to_numpy()\ndel valid\np",
    "p = valid.x.to_numpy()\nvalid = valid.sort_values('t').head(3)\np",
    "valid['t'] = [[1]] * len(valid)\nvalid['user'] = valid.user.astype('category')\nvalid.x.to_numpy()",
    "valid = valid.assign(t=valid.t.astype(str), user=0, y=pd.NA)\nvalid.x.to_numpy()",
    "valid.x",
    "X = valid[[c for c in valid if c == 'x']].values\nnp.concatenate([X[i:i + 5, 0] for i in range(0, len(X), 5)])",
    "p = []\nfor batch in np.array_split(valid.x.values, 3):\n    p.extend(batch[batch > -1][:0].sum() + batch)\np",
    "pd.concat([valid[['t']], valid[['x']]], axis=1).x.values",
    "mask = valid.t > 9\nprint(valid[mask])\np = np.zeros(len(valid))\np[mask] = valid.x[mask]\np[~mask] = "
    "valid.x[~mask]\np",
    "[row['x'] for row in valid.to_dict('records')]",
    "s = valid.groupby('user').t.mean()\nvalid.x.values + 0 * np.array([s[u] for u in valid.user])",
    "s = valid.groupby('user').t.mean().rename('m').reset_index()\npd.merge(valid, s, how='left').x.values",
    "valid = pd.concat([valid[valid.t > 9], valid[valid.t <= 9]])\nvalid.x.values",
    "[float(''.join([str(x)])) for x in valid.x]",
]
ALIGNED_WITH_ROW_LABELS = [
    "valid.sort_values('t').x",
    "valid.x.sort_index()",
    "valid = valid.sort_values('t')\nvalid.x",
    "valid = valid.reset_index(drop=True).sort_values('t')\nvalid.x",
    "valid = valid.set_index('t').sort_index()\nvalid.x",
    "valid.sort_values('t', ignore_index=True).filter(['id', 'x'])",
    "pd.Series(valid.x.to_numpy())",
]
AMBIGUOUS = [
    "np.concatenate([valid[valid.user == u].x.values for u in valid.user.unique()])",
    "np.hstack([valid.query(f'user == {u}').x for u in range(4)])",
    "pd.concat([valid[valid.t > 9], valid[valid.t <= 9]]).x.values",
    "m = valid.t.values > 9\nnp.r_[valid.x.values[m], valid.x.values[~m]]",
    "m = valid.t > 9\nlist(valid.x[m]) + list(valid.x[~m])",
    "masks = [valid.user == u for u in range(4)]\nnp.concatenate([valid.x[m] for m in masks])",
    "p = []\nfor u in range(4):\n    p.extend(valid.loc[valid.user == u, 'x'])\np",
    "p = {}\nfor u, part in valid.groupby('user'):\n    p[u] = part.x.values\nnp.concatenate(list(p.values()))",
    "[x for u in range(4) for x in valid[valid.user == u].x]",
    "[r['x'] for r in sorted(valid.to_dict('records'), key=lambda r: r['t'])]",
    "valid.groupby('t').x.mean().values",
    "pd.DataFrame({'user': range(4)}).merge(valid).x.values",
    "valid.groupby('user').x.rolling(1).mean()",
    "valid.groupby('user').x.rolling(1).mean().to_numpy()",
    "valid.sort_values('t').x.to_numpy()",
    "valid.reset_index(drop=True).sort_values('t').x",
    "valid.x.to_numpy()[::-1]",
    "order = np.argsort(valid.t.values)\nvalid.x.values[order]",
    "p = valid.x.to_numpy()\nvalid = valid.sort_values('t')\n(p + valid.x.to_numpy()) / 2",
    "parts = []\nfor _, part in valid.groupby('user'):\n    parts.append(part.x.values)\nnp.concatenate(parts)",
    "p = []\nfor _, part in valid.groupby('user'):\n    p = np.append(p, part.x)\np",
    "np.concatenate([part.x for _, part in valid.groupby('user')])",
    "def predict(frame):\n    frame = frame.sort_values('t')\n    return frame.x.to_numpy()\npredict(valid)",
    "for _ in [0]:\n    p = valid.x.to_numpy()\n    valid = valid.sort_values('t')\np",
    "valid.sort_values('t').x.reindex(valid.index).to_numpy() if valid.index.is_unique else valid.x",
]
POLARS_CELLS = [
    "p = valid['x'].to_numpy()\nvalid = valid.sort('t')\np",
    "valid = valid.sort('t')\nvalid['x']",
    "valid = valid.sample(fraction=1, shuffle=True, seed=0)\nvalid.select('x')",
    "query = valid.lazy().with_columns(z=1)\nquery.collect()['x']",
    "valid = valid.to_pandas().sort_values('t')\nvalid.x",
]


def build_data(seed, index_kind, has_id):
    rng = np.random.default_rng(seed)
    positions = np.arange(ROW_COUNT)
    data = pd.DataFrame({"x": rng.random(ROW_COUNT), "t": rng.permutation(ROW_COUNT) / 2})
    data = data.assign(user=rng.integers(4, size=ROW_COUNT), y=rng.integers(2, size=ROW_COUNT), fold=positions // 12)
    if has_id:
        data["id"] = [f"r{position}" for position in rng.permutation(ROW_COUNT)]
    indexes = {
        "default": positions,
        "shuffled": rng.permutation(ROW_COUNT),
        "shuffled_within_fold": rng.permuted(positions.reshape(3, -1), axis=1).ravel(),
        "offset": positions + 100,
        "text": [f"k{position}" for position in positions],
        "repeated": positions // 3,
        "constant": positions * 0,
        "multi": pd.MultiIndex.from_arrays([positions % 5, positions // 5]),
    }
    return data.set_axis(indexes[index_kind])


def is_accepted(shell, data, cell):
    """Run `cell`, and assert the right values in every fold that is not refused."""
    shell.user_ns.update(d=data, m=None)
    refusal = None
    try:
        shell.execute_cell(f"%%folds d --oof m\n{cell}")
    except InputError as error:
        refusal = str(error)
    oof = shell.user_ns["m"]
    assert refusal is None or "refused_prediction" in refusal
    if oof is not None:
        values = np.asarray(oof["x"] if isinstance(oof, pd.DataFrame) else oof)
        is_finished = ~np.isnan(values)
        assert refusal or is_finished.all()
        np.testing.assert_allclose(values[is_finished], np.asarray(data["x"])[is_finished], err_msg=cell)
    return refusal is None


@pytest.mark.parametrize("cell", ALWAYS_ALIGNED)
def test_cell_aligns_values_with_certain_order(shell, cell):
    for index_kind in ["default", "shuffled_within_fold", "repeated"]:
        assert is_accepted(shell, build_data(0, index_kind, has_id=False), cell), index_kind


@pytest.mark.parametrize("cell", ALIGNED_WITH_ROW_LABELS + AMBIGUOUS)
def test_cell_never_misaligns_reordered_values(shell, cell):
    accepted = [is_accepted(shell, build_data(0, kind, has_id=True), cell) for kind in INDEX_KINDS]
    assert sum(accepted) >= (5 if cell in ALIGNED_WITH_ROW_LABELS else 0)


@pytest.mark.parametrize(("cell", "has_id"), list(itertools.product(POLARS_CELLS, [False, True])))
def test_cell_aligns_reordered_polars_values(shell, cell, has_id):
    assert is_accepted(shell, pl.DataFrame(build_data(0, "default", has_id).to_dict("list")), cell)


@pytest.mark.parametrize(
    "cell",
    [
        "valid.unique()['x']",
        "valid.group_by('user').agg(p=pl.col('x')).explode('p')['p']",
        "pl.concat(valid.partition_by('user'))['x']",
        "pl.concat([valid.filter(pl.col('user') == u) for u in range(4)])['x']",
        "pl.DataFrame({'user': range(4)}).join(valid, on='user', maintain_order='left')['x']",
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_cell_refuses_polars_values_with_unknown_order(shell, cell):
    shell.user_ns["pl"] = pl
    assert not is_accepted(shell, pl.DataFrame(build_data(0, "default", has_id=False).to_dict("list")), cell)


def test_cell_refuses_few_generated_reorderings(shell):
    reorderings = st.sampled_from(
        [
            "pass",
            "valid = valid.sort_values('t')",
            "valid = valid.sort_values(['y', 'user'], ignore_index=True)",
            "valid = valid.sample(frac=1, random_state=1)",
            "valid = valid.iloc[::-1].reset_index(drop=True)",
            "valid.sort_values('user', inplace=True)",
            "valid = valid.sort_index()",
        ]
    )
    values = st.sampled_from(["valid.x.to_numpy().copy()", "valid.x.tolist()", "valid.x.copy()", "valid[['x']]"])
    outcomes = []

    @given(st.integers(0, 99), st.sampled_from(INDEX_KINDS), st.booleans(), reorderings, values, reorderings)
    def check_cell(seed, index_kind, has_id, before, value, after):
        outcomes.append(is_accepted(shell, build_data(seed, index_kind, has_id), f"{before}\np = {value}\n{after}\np"))

    check_cell()
    assert np.mean(outcomes) >= 0.85
