"""`audit` on existing fold columns: their own labels, train-only rows and other column names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import PredefinedSplit

from nbshake import InputError, audit, make_folds
from nbshake._diagnostics import DiagnosticKind
from nbshake._reporting.folds_view import FoldsView


def list_splits(splitter):
    return [(train.tolist(), valid.tolist()) for train, valid in splitter.split()]


@given(st.lists(st.sampled_from([-1, 0, 1, 2, 5, 10]), min_size=2).filter(lambda fold: len(set(fold)) > 1), st.data())
def test_audit_matches_predefined_split_for_every_dtype(fold, draws):
    convert = draws.draw(st.sampled_from([int, float, str]))
    frame_type = draws.draw(st.sampled_from([pd.DataFrame, pl.DataFrame]))
    y = np.arange(len(fold)) % 2
    folds = audit(frame_type({"fold": list(map(convert, fold)), "y": y}), stratify="y")
    expected_labels = sorted(set(fold) - {-1})
    assert list_splits(folds) == list_splits(PredefinedSplit(fold))
    assert list(map(int, folds.plan.labels)) == list(map(int, folds.sizes.index)) == expected_labels
    assert folds.fold.tolist() == list(folds.assign("copy")["copy"]) == list(map(convert, fold))
    assert folds.sizes.tolist() == [fold.count(label) for label in expected_labels]
    assert folds.counts.to_numpy().tolist() == pd.crosstab(y, np.array(fold))[expected_labels].to_numpy().tolist()
    assert folds.plan.validated_rows.tolist() == [label != -1 for label in fold]


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 12)), max_size=12))
def test_audit_reports_leak_exactly_when_a_split_shares_a_group(rows):
    data = pd.DataFrame([(0, 100), (1, 101), *rows], columns=["fold", "user"])
    folds = audit(data, group="user")
    has_leak = any(set(data.user[train]) & set(data.user[valid]) for train, valid in folds.split())
    assert any(diagnostic.kind is DiagnosticKind.LEAK for diagnostic in folds.diagnostics) == has_leak
    assert ("LEAK" in repr(folds)) == has_leak


@pytest.mark.parametrize("labels", [[1, 2, 3], [0, 4, 9], ["east", "north", "west"]])
def test_audit_keeps_fold_labels_in_tables_report_charts_and_panel(labels):
    data = pd.DataFrame({"fold": np.repeat(labels, 4), "user": np.arange(12) // 2, "y": [0, 1] * 6})
    folds = audit(data, stratify="y", group="user")
    names = [f"fold {label}" for label in labels]
    assert folds.counts.columns.tolist() == labels
    assert folds.groups["fold"].tolist() == np.repeat(labels, 2).tolist()
    assert all(name in repr(folds) for name in names)
    view_state = FoldsView(folds).build_view_state({"folds": (1.6, 2.4)})
    assert list(view_state.legend) == names
    assert names[2] in view_state.caption
    panel = folds.panel()
    panel._fold_selector.label = str(labels[2])
    assert panel.selection.tolist() == [8, 9, 10, 11]


def test_audit_excludes_train_only_rows_from_sizes_and_balance():
    data = pd.DataFrame({"fold": [-1] * 50 + [0, 0, 1, 1], "user": [0] * 50 + [1, 2, 3, 4], "y": [1] * 50 + [0, 1] * 2})
    folds = audit(data, stratify="y", group="user")
    assert (folds.problems, folds.off, folds.get_n_splits()) == ([], 0, 2)
    assert folds.groups["fold"].tolist() == [-1, 0, 0, 1, 1]
    assert "2 folds of 2 rows, and 50 rows for training only" in repr(folds)
    assert "5 groups stay whole" in repr(folds)
    assert len(FoldsView(folds).build_view_state({}).selection) == 54
    assert folds.plot().axes


def test_audit_distinguishes_train_only_group_from_leaked_group():
    folds = audit(pd.DataFrame({"fold": [-1, -1, 0, 1], "user": list("abbc")}), group="user")
    assert folds.groups["fold"].to_dict() == {"a": -1, "b": None, "c": 1}
    assert "counting -1" in folds.problems[0]


def test_audit_counts_train_only_rows_as_coverage():
    data = pd.DataFrame({"u": list("aabb"), "v": list("xyxy"), "fold": [-1, 0, 1, -1]})
    folds = audit(data, compose=["u", "v"])
    assert folds.coverage.tolist() == [2, 2, 2, 2]
    assert not any("not covered" in problem for problem in folds.problems)
    assert folds.plot().axes


def test_audit_names_label_that_is_never_validated():
    folds = audit(pd.DataFrame({"fold": [-1, 0, 1], "y": list("baa")}), stratify="y", group=False)
    assert folds.problems == ["1 label is only in rows of fold -1, so never validated: 'b'."]


@pytest.mark.parametrize("name", ["kfold", "FOLD", "Fold", "fold_id", "cv_fold", "foldId", "folds", "kFold", "fold5"])
def test_audit_finds_the_one_fold_column(name):
    data = pd.DataFrame({"scaffold": [1, 2, 1], "folder": [1, 2, 1], "log_fold_change": [1, 2, 1], name: [3, 3, 4]})
    assert audit(data).fold.tolist() == [3, 3, 4]


def test_audit_rejects_several_or_no_fold_columns():
    data = pd.DataFrame({"kfold": [0, 1], "group_fold": [1, 0]})
    with pytest.raises(InputError, match="2 possible fold columns: 'kfold', 'group_fold'"):
        audit(data)
    with pytest.raises(InputError, match="no column 'fold'"):
        audit(pd.DataFrame({"scaffold": [0, 1]}))
    assert audit(data.assign(fold=[7, 8])).plan.labels == [7, 8]


def test_audit_without_group_reports_skipped_leak_check(train):
    data = train.assign(fold=np.arange(300) % 5)
    folds = audit(data, stratify="y")
    assert "leaks were not checked" in repr(folds).splitlines()[0]
    assert "Likely group columns: 'user'." in folds.problems[0]
    assert "not checked" in audit(data[["fold", "y"]]).reading
    assert "not checked" not in repr(audit(data, group=False))


def test_audit_suggests_unconventionally_named_group_columns():
    rows = np.arange(200)
    data = pd.DataFrame({"fold": rows % 2, "id": rows, "g": rows // 4, "age": rows % 40, "tags": [["a"]] * 200})
    assert "Likely group columns: 'g'." in audit(data).problems[0]
    assert audit(data.drop(columns="g")).problems == []


def test_plans_are_equal_if_they_yield_the_same_splits(train):
    folds = make_folds(train, stratify="y")
    assert folds.plan == audit(folds.assign()).plan
    assert folds.plan != make_folds(train, stratify="y", seed=1).plan
    assert folds.plan != audit(train, folds.fold + 1).plan
