import pickle

import numpy as np
import pandas as pd
import pytest

from nbshake import InputError, make_folds


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.integers(3, size=300), "patient": rng.integers(60, size=300)})


def list_validation_rows(folds):
    return [tuple(valid) for _, valid in folds.split()]


@pytest.mark.parametrize("options", [{}, {"stratify": "y"}, {"stratify": "y", "group": "patient"}])
def test_make_folds_first_repeat_equals_single_repeat_and_seeds_share_no_split(data, options):
    repeated = make_folds(data, 4, n_repeats=3, **options)
    splits = list_validation_rows(repeated)
    assert repeated.get_n_splits() == len(set(splits)) == 12
    assert splits[:4] == list_validation_rows(make_folds(data, 4, **options))
    assert not set(splits) & set(list_validation_rows(make_folds(data, 4, n_repeats=3, seed=1, **options)))
    for start in (0, 4, 8):
        assert sorted(np.concatenate(splits[start : start + 4])) == list(range(300))


def test_repeated_folds_tables_match_splits(data):
    folds = pickle.loads(pickle.dumps(make_folds(data, 3, n_repeats=2, stratify="y", group="patient")))
    for repeat, label, train, valid in folds.plan:
        assert folds.sizes[repeat, label] == len(valid)
        assert folds.counts[repeat, label].tolist() == np.bincount(data.y[valid]).tolist()
        assert set(folds.groups.index[folds.groups[f"repeat_{repeat}"] == label]) == set(data.patient[valid])
        assert not set(data.patient[train]) & set(data.patient[valid])


def test_repeated_folds_refuse_fold_column(data):
    folds = make_folds(data, n_repeats=2)
    for get_column in (lambda: folds.fold, folds.assign):
        with pytest.raises(InputError, match=r"2 repeats of 5 folds.*%%folds folds.*\.split\(\)"):
            get_column()


def test_repeated_folds_display_report_and_panel(data):
    folds = make_folds(data, 3, n_repeats=2, stratify="y", group="patient")
    assert repr(folds).splitlines()[1].startswith("2 repeats of 3 folds")
    panel = folds.panel()
    panel.select(folds=(-0.5, 0.5))
    assert tuple(panel.selection) == list_validation_rows(folds)[0]
    assert "--repeats 2" in panel.line
    panel.close()


def test_make_folds_reports_duplicate_repeats(data):
    assert "only 1 distinct partition" in make_folds(data, 3, group="y", n_repeats=2).problems[0]
