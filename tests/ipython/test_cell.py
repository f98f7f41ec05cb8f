import asyncio
import gc
import io
import traceback

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss, roc_auc_score

from nbshake import InputError, make_folds, score

CELL = "%%folds train -k 3 --stratify y --oof oof"


@pytest.fixture
def fold(train):
    return make_folds(train, 3, stratify="y").fold


def test_cell_collects_scores_and_restores_bound_names(shell, train, fold, capsys):
    shell.user_ns["fold"] = "mine"
    shell.execute_cell(f"{CELL} --truth y --metric auc\nassert not set(train.id) & set(valid.id)\nvalid.a")
    printed = capsys.readouterr().out
    assert shell.user_ns["oof"].tolist() == train.a.tolist()
    assert f"auc {roc_auc_score(train.y[fold == 1], train.a[fold == 1]):.5g} on 100 rows" in printed
    assert f"Out of fold: auc {roc_auc_score(train.y, train.a):.5g}" in printed
    assert shell.user_ns["train"] is train
    assert (shell.user_ns["fold"], "valid" in shell.user_ns) == ("mine", False)


@pytest.mark.parametrize(
    "body",
    [
        "valid.a.to_numpy().astype('>f8')",
        "list(valid.a)",
        "valid.a.sort_values()",
        "pd.Series(valid.a.to_numpy())",
        "valid[['id', 'a']].sort_values('a', ignore_index=True)",
        "pd.DataFrame({'p': valid.a.to_numpy()})",
        "valid = valid.sort_values('b', ignore_index=True)\nvalid.a.to_numpy()",
        "valid = valid.drop(columns='id').sort_values('b')\nvalid.a.to_numpy()",
        "train['a'] = 0\nvalid['y'] = 0\nvalid.a",
        "\n%time x = 1\n!echo hi\ndef f(v):\n    return [x * one for one in v]\nf(valid.a)",
    ],
)
def test_cell_returns_predictions_in_data_order(shell, train, body):
    shell.user_ns["train"] = data = train.sample(frac=1, random_state=0)
    before = data.copy()
    shell.execute_cell(f"{CELL}\n{body}")
    assert score(data, truth="y", pred=shell.user_ns["oof"], metric="auc").item() == pytest.approx(
        roc_auc_score(train.y, train.a)
    )
    assert data.equals(before)


def test_cell_scores_fold_without_a_class_using_all_labels(shell, capsys):
    shell.user_ns["frame"] = pl.DataFrame({"y": list("aabbbc"), "fold": [0, 1, 0, 1, 0, 1]})
    shell.execute_cell("%%folds frame --truth y --metric logloss\nnp.tile([0.2, 0.7, 0.1], (len(valid), 1))")
    assert f"{log_loss(list('abb'), [[0.2, 0.7, 0.1]] * 3, labels=list('abc')):.5g}" in capsys.readouterr().out


@pytest.mark.parametrize("value", ["valid.a", "valid[['id', 'user', 'a']]", "valid.id"])
@pytest.mark.parametrize(
    ("fault", "error"),
    [("1 / 0", ZeroDivisionError), ("raise KeyboardInterrupt", KeyboardInterrupt), ("valid = valid[1:]", InputError)],
)
def test_only_completes_folds_after_error(shell, train, fold, value, fault, error):
    with pytest.raises(error):
        shell.execute_cell(f"{CELL}\nif fold == 2: {fault}\n{value}")
    assert shell.user_ns["train"] is train
    assert pd.DataFrame(shell.user_ns["oof"]).isna().all(axis=1).tolist() == (fold == 2).tolist()
    with pytest.raises(InputError, match="not made from these folds"):
        shell.execute_cell(f"{CELL} --seed 1 --only 2\n{value}")
    shell.execute_cell(f"{CELL} --only 2\nassert fold == 2\n{value}")
    assert np.array_equal(shell.user_ns["oof"], eval(value, {"valid": train}))


def test_only_validates_plain_array_by_missing_rows(shell, train, fold):
    shell.user_ns["oof"] = train.a.where(fold != 1).to_numpy()
    with pytest.raises(InputError, match="not made from these folds"):
        shell.execute_cell(f"{CELL} --seed 1 --only 1\nvalid.a")
    shell.execute_cell(f"{CELL} --only 1\nvalid.a")
    assert shell.user_ns["oof"].tolist() == train.a.tolist()


def test_cell_traceback_has_original_line_number(shell):
    with pytest.raises(ZeroDivisionError) as caught:
        shell.execute_cell(f"{CELL}\n\nx = 1\nx / 0\nvalid.a")
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.lineno, last.line) == (4, "x / 0")


def test_cell_releases_frames_of_finished_folds(shell):
    shell.user_ns.update(refs=[], gc=gc, alive=[])
    body = "import weakref\ngc.collect()\nalive += [ref() is not None for ref in refs]\n"
    body += "refs += map(weakref.ref, [train, valid])"
    shell.execute_cell(f"{CELL}\n{body}\nvalid.a")
    assert shell.user_ns["alive"] == [False] * 6


def test_cell_accepts_folds_result_as_data(shell, train):
    shell.user_ns["folds"] = folds = make_folds(train, 4)
    train["later"] = 0
    shell.execute_cell("%%folds folds --oof oof\nvalid.later + fold")
    assert shell.user_ns["oof"].tolist() == folds.fold.tolist()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (f"{CELL}\nx = 1", "no last expression"),
        (f"{CELL}\nprint()", "is None in fold 0"),
        (f"{CELL}\nnp.zeros((len(valid), 2 + fold))", "Fold 1 gave an array of 3 columns"),
        (f"{CELL}\npd.DataFrame({{fold: valid.a}})", "Give the same ones"),
        (f"{CELL}\nvalid.a.sort_values(ignore_index=True)", "reorders valid"),
        (f"{CELL} --weight a\nvalid.a", "Without --metric, --weight"),
        (f"{CELL} --threshold 0.2\nvalid.a", "Without --metric, --threshold"),
        (f"{CELL} --metric-weights 1 2\nvalid.a", "Without --metric, --metric-weights"),
        (f"{CELL} --truth y\nvalid.a", "go together"),
        (f"{CELL} --only 3\nvalid.a", "no fold 3"),
        ("%%folds train -k 2 --oof train\nvalid.a", "would replace"),
        ("%%folds train -k 2 --oof 1st\nvalid.a", "name for a variable"),
        ("%%folds train\nvalid.a", "no column 'fold'"),
    ],
)
def test_cell_refuses_invalid_input_and_restores_names(shell, train, cell, message):
    with pytest.raises(InputError, match=message):
        shell.execute_cell(cell)
    assert shell.user_ns["train"] is train


@pytest.mark.parametrize("options", ["--seed 1", "-k 5", "--stratify y", "--to fold"])
@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_cell_refuses_folds_that_lose_existing_groups(shell, train, options, frame_type):
    grouped = make_folds(train, group="user").assign()
    shell.user_ns["d"] = frame_type(pd.read_csv(io.StringIO(grouped.to_csv(index=False))).to_dict("list"))
    with pytest.raises(InputError, match="Add --group user,"):
        shell.execute_cell(f"%%folds d {options}\nraise AssertionError")
    assert list(shell.user_ns["d"]["fold"]) == grouped.fold.tolist()
    shell.execute_cell(f"%%folds d {options} --group user\nassert not set(train['user']) & set(valid['user'])")
    shell.execute_cell(f"%%folds d {options} --group False\nassert set(train['user']) & set(valid['user'])")


def test_group_false_is_accepted_by_line_magics(shell, train):
    assert shell.execute_cell("%folds train --group False --to fold").fold.equals(make_folds(train).fold)
    assert shell.execute_cell("%folds train --audit fold --group False").problems == []


def test_cell_refuses_folds_that_lose_existing_combinations(shell, train):
    rng = np.random.default_rng(0)
    data = train.assign(root=rng.integers(8, size=300), vowel=rng.integers(6, size=300))
    shell.user_ns["d"] = make_folds(data, compose=["root", "vowel"]).assign()
    with pytest.raises(InputError, match="Add --compose root vowel,"):
        shell.execute_cell("%%folds d --seed 1\nvalid.a")


def test_cell_allows_new_folds_for_ungrouped_frame_and_prints_origin(shell, train, capsys):
    data = make_folds(train, stratify="y").assign()
    shell.user_ns["d"] = data.assign(encoded=data.fold / 7 + data.y, kfold=data.fold)
    shell.execute_cell("%%folds d -k 2\npass")
    assert "2 folds newly made with -k 2, not those in column 'fold': 0, 1." in capsys.readouterr().out
    shell.execute_cell("%%folds d\npass")
    assert capsys.readouterr().out.startswith("5 folds from column 'fold': 0, 1, 2, 3, 4.\nFold 0")


@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"], [10, 20, 30]])
@pytest.mark.parametrize("options", ["", "--audit fold"])
def test_cell_uses_labels_of_fold_column(shell, train, labels, options):
    train["fold"] = labels * 100
    shell.user_ns["seen"] = []
    shell.execute_cell(f"%%folds train {options} --only {labels[0]}\nseen.append((fold, set(valid.fold)))")
    assert shell.user_ns["seen"] == [(labels[0], {labels[0]})]


@pytest.mark.parametrize("value", ["np.zeros(len(valid))", "pd.DataFrame({'p': 0.0}, valid.index)"])
def test_cell_only_trains_on_rows_labeled_minus_one(shell, capsys, value):
    shell.user_ns["d"] = pd.DataFrame({"fold": [-1, -1, 0, 0, 1, 1], "y": [50.0, 60, 1, 2, 3, 4]})
    shell.execute_cell(f"%%folds d --oof m --truth y --metric mae\nassert len(train) == 4\n{value}")
    np.testing.assert_array_equal(np.ravel(shell.user_ns["m"]), [np.nan, np.nan, 0, 0, 0, 0])
    assert "Out of fold: mae 2.5\n" in capsys.readouterr().out


def test_cell_keeps_refused_value(shell, train, fold):
    with pytest.raises(InputError, match="kept in the variable refused_prediction"):
        shell.execute_cell(f"{CELL}\nnp.sort(valid.a)")
    assert shell.user_ns["refused_prediction"].tolist() == sorted(train.a[fold == 0])


def test_cell_keeps_finished_folds_when_it_assigns_oof_name(shell, train, fold, capsys):
    with pytest.raises(ZeroDivisionError):
        shell.execute_cell(f"{CELL}\noof = valid.a.to_numpy()\n1 / (fold - 1)\noof")
    np.testing.assert_array_equal(shell.user_ns["oof"], train.a.where(fold == 0))
    line = capsys.readouterr().out.splitlines()[-1]
    assert line == f"{CELL} --only 1 2"
    shell.execute_cell(f"{line}\noof = valid.a.to_numpy()\noof")
    assert shell.user_ns["oof"].tolist() == train.a.tolist()


def test_only_reports_folds_from_earlier_code(shell, capsys):
    line = f"{CELL} --truth y --metric auc"
    shell.execute_cell(f"{line}\nvalid.a")
    with pytest.raises(ZeroDivisionError):
        shell.execute_cell(f"{line}\n1 / 0\nvalid.b")
    assert "oof is unchanged" in capsys.readouterr().out
    shell.execute_cell(f"{line} --only 0\nvalid.b")
    assert "folds 1, 2 from an earlier run of different, earlier code" in capsys.readouterr().out.splitlines()[-1]


def test_only_refuses_reordered_data(shell, train):
    train["fold"] = np.arange(300) // 100
    shell.execute_cell("%%folds train --oof m\nvalid.a")
    shell.user_ns["train"] = train.sort_values(["fold", "a"], ignore_index=True)
    with pytest.raises(InputError, match="not made from these folds"):
        shell.execute_cell("%%folds train --oof m --only 0\nvalid.a")


@pytest.mark.parametrize("options", ["", "--truth y --metric logloss"])
@pytest.mark.parametrize("classes", [list("abcd"), [0, 1, 2, 3]])
def test_cell_zero_fills_missing_classes(shell, capsys, options, classes):
    y = np.array(classes)[[0, 1, 2, 1, 2, 3]]
    shell.user_ns.update(d=pd.DataFrame({"y": y, "fold": [0, 0, 0, 1, 1, 1]}), DummyClassifier=DummyClassifier)
    cell = f"%%folds d --oof m {options}\nmodel = DummyClassifier().fit(train, train.y)\n"
    shell.execute_cell(cell + "pd.DataFrame(model.predict_proba(valid), columns=model.classes_)")
    expected = np.repeat([[0, 1, 1, 1], [1, 1, 1, 0]], 3, axis=0) / 3
    assert shell.user_ns["m"].columns.tolist() == classes
    np.testing.assert_allclose(shell.user_ns["m"], expected)
    assert ("Out of fold: logloss" in capsys.readouterr().out) == bool(options)
    with pytest.raises(InputError, match=r"fold 0 lack .*columns=model\.classes_"):
        shell.execute_cell(cell + "model.predict_proba(valid)")


def test_cell_accepts_multi_output_probabilities(shell, train):
    shell.execute_cell(f"{CELL}\n[np.column_stack([1 - valid[name], valid[name]]) for name in 'ab']")
    np.testing.assert_array_equal(shell.user_ns["oof"], train[["a", "b"]])


def test_pred_refuses_stale_column_with_oof_name(shell, train):
    train["oof"] = train.c
    shell.execute_cell(f"{CELL}\nvalid.a")
    line = "%shakeup train --truth y --metric auc --runs 100 --pred"
    with pytest.raises(InputError, match="@oof"):
        shell.execute_cell(f"{line} oof")
    expected = shell.execute_cell(f"{line} @oof").summary()
    train["oof"] = shell.user_ns["oof"]
    pd.testing.assert_frame_equal(shell.execute_cell(f"{line} oof").summary(), expected)


AWAIT_CELL = f"{CELL}\nimport asyncio\ntask = asyncio.create_task(asyncio.sleep(0, valid.a))\nawait task"


def test_cell_supports_await(shell, train):
    shell.execute_cell(AWAIT_CELL)
    assert shell.user_ns["oof"].tolist() == train.a.tolist()


def test_cell_supports_await_inside_running_event_loop(shell, train):
    async def run_cell():
        shell.execute_cell(AWAIT_CELL)

    asyncio.run(run_cell())
    assert shell.user_ns["oof"].tolist() == train.a.tolist()


def test_magics_read_local_variables(shell, train):
    source = """
def run_experiment(train, scale):
    %folds train -k 2 --to fold
    get_ipython().run_cell_magic("folds", "train --oof m", "[scale * value for value in valid.a]")
    return train
result = run_experiment(train.head(20).copy(), 2)
"""
    shell.ex(shell.transform_cell(source))
    assert shell.user_ns["m"].tolist() == (2 * train.a[:20]).tolist()
    assert shell.user_ns["result"].fold.value_counts().tolist() == [10, 10]
    assert shell.user_ns["train"] is train
    assert "fold" not in train
    assert "scale" not in shell.user_ns
