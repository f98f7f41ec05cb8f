import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from nbshake import InputError, make_folds

CELL = "%%folds train -k 3 --test holdout --result run"


@pytest.fixture(autouse=True)
def holdout(shell, train):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"id": range(1000, 1100), "a": rng.random(100), "b": rng.random(100)})
    shell.user_ns.update(holdout=frame, kfold=KFold(3, shuffle=True, random_state=0))
    return frame


@pytest.mark.parametrize(
    "body",
    [
        "valid.a.to_numpy(), test.a.to_numpy()",
        "test = test.sort_values('b', ignore_index=True)\nvalid.a.to_numpy(), test.a.to_numpy()",
        "for frame in (valid, test):\n    frame.sort_values('b', inplace=True)\nvalid.a.values, test.a.values",
        "valid, test = valid.sort_values('a'), test.sort_values('b')\npair = valid.a.values, test.a.values\npair",
        "p, q = valid.a.sort_values(), test.a.to_numpy()\np, q",
        "[frame.a.to_numpy() for frame in (valid, test)]",
    ],
)
def test_test_predictions_follow_test_frame_order(shell, train, holdout, body):
    before = holdout.copy()
    shell.execute_cell(f"{CELL}\n{body}")
    np.testing.assert_allclose(shell.user_ns["run"].test, before.a)
    np.testing.assert_array_equal(shell.user_ns["run"].oof, train.a)
    assert holdout.equals(before)
    assert "test" not in shell.user_ns


def test_only_replaces_its_part_of_test_predictions_and_artifacts(shell, train):
    line = f"{CELL} --oof oof --collect model --truth y --metric auc"
    body = "%time model = fold + offset\nvalid.a, np.full(len(test), model / 2)"
    shell.user_ns["offset"] = 0
    with pytest.raises(ZeroDivisionError):
        shell.execute_cell(f"{line}\nassert fold == 0 or len(run.records) == fold\n1 / (fold - 2)\n{body}")
    assert shell.user_ns["run"].statuses == ["ran", "ran", "missing"]
    assert np.isnan(shell.user_ns["run"].score)
    shell.user_ns["offset"] = 3
    shell.execute_cell(f"{line} --only 1 2\n{body}")
    results = shell.user_ns["run"]
    assert results.artifacts == {"model": [0, 4, 5]}
    np.testing.assert_allclose(results.test, 1.5)
    np.testing.assert_array_equal(shell.user_ns["oof"], train.a)
    assert results.score == pytest.approx(roc_auc_score(train.y, train.a))


def test_only_refuses_changed_test_frame(shell, holdout):
    shell.execute_cell(f"{CELL}\nvalid.a, test.a")
    shell.user_ns["holdout"] = holdout.sort_values("a", ignore_index=True)
    with pytest.raises(InputError, match="another --test frame"):
        shell.execute_cell(f"{CELL} --only 0\nvalid.a, test.a")


def test_only_resumes_oof_of_repeats(shell, train):
    line = "%%folds train -k 3 --repeats 2 --oof oof"
    shell.execute_cell(f"{line}\nnp.zeros(len(valid))")
    shell.execute_cell(f"{line} --only 1\nnp.ones(len(valid))")
    expected = np.zeros(300)
    for _, rows in list(make_folds(train, 3, n_repeats=2).split())[1::3]:
        expected[rows] += 0.5
    np.testing.assert_array_equal(shell.user_ns["oof"], expected)
    shell.user_ns["oof"] *= 2
    with pytest.raises(InputError, match="not made from these folds"):
        shell.execute_cell(f"{line} --only 1\nvalid.a")


@pytest.mark.parametrize(("splitter", "group"), [(StratifiedKFold(3), None), (GroupKFold(3), "user")])
def test_cv_receives_truth_and_group(shell, train, splitter, group):
    shell.user_ns["splitter"] = splitter
    options = f"--group {group}" if group else ""
    shell.execute_cell(f"%%folds train --cv splitter --truth y --oof oof {options}\nnp.full(len(valid), fold)")
    for fold, (_, rows) in enumerate(splitter.split(train, train.y, train.get(group))):
        assert (shell.user_ns["oof"][rows] == fold).all()


def test_cv_refuses_splitter_that_divides_groups_of_fold_column(shell, train):
    shell.user_ns["grouped"] = make_folds(train, group="user").assign()
    with pytest.raises(InputError, match="--group 'user'"):
        shell.execute_cell("%%folds grouped --cv kfold\nraise AssertionError")
    shell.execute_cell("%%folds grouped --cv kfold --group False --result run\nvalid.a")
    assert shell.user_ns["run"].is_complete


@pytest.mark.parametrize(
    ("line", "expression", "message"),
    [
        (CELL, "model.predict(valid)", "must be a pair"),
        (CELL, "model.predict_proba(valid)[:, 1]", "must be a pair"),
        (CELL, "valid.a, test.a, 1", "must be a pair"),
        (f"{CELL} --collect modle", "valid.a, test.a", "Did you mean 'model'"),
        (f"{CELL} --oof run", "valid.a, test.a", "both name"),
        (f"{CELL} --oof holdout", "valid.a, test.a", "would replace"),
        ("%%folds train -k 3 --test holdout", "valid.a, test.a", "add --result"),
        ("%%folds train --cv kfold -k 3", "valid.a", "leave out -k"),
        ("%%folds train --cv kfold --group user", "valid.a", "both training and validation"),
    ],
)
def test_cell_refuses_before_training(shell, line, expression, message):
    with pytest.raises(InputError, match=message):
        shell.execute_cell(f"{line}\nmodel = 1 / 0\n{expression}")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("test.a.values, valid.a.values", "valid first"),
        ("np.asarray(valid.a)", "must be the pair"),
        ("valid.a, np.sort(test.a)", "reorders test"),
        ("valid.a, test[['a', 'b']].values", "Predict both alike"),
    ],
)
def test_cell_keeps_refused_pair(shell, expression, message):
    with pytest.raises(InputError, match=message):
        shell.execute_cell(f"{CELL}\n{expression}")
    assert len(shell.user_ns["refused_prediction"]) in (2, 100)
