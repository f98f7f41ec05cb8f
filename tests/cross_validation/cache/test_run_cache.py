import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import RepeatedKFold

import nbshake
from nbshake import InputError, load_results, run_folds

FIXTURE_DIRECTORY = Path(__file__).parent / "version_1"
OPTIONS = {"truth": "y", "metric": "auc"}
parameters = {"power": 1}


def predict(train, valid):
    return valid.a.to_numpy() ** parameters["power"]


def predict_with_test(train, valid, test):
    return valid.a.to_numpy(), test.a.to_numpy() * train.y.mean()


@pytest.fixture
def data(train):
    return train.assign(fold=train.user % 3)


@pytest.fixture
def run_cell(shell, data, tmp_path):
    shell.user_ns.update(data=data)
    shell.ex("from sklearn.linear_model import Ridge, SGDRegressor")

    def run(body, options=""):
        shell.execute_cell(f"%%folds data --result model_result --cache {tmp_path} {options}\n{body}")
        return shell.user_ns["model_result"]

    return run


def list_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_run_folds_loads_unchanged_run_without_writing(data, tmp_path):
    first = run_folds(data, predict, cache_directory=tmp_path, **OPTIONS)
    files = list_files(tmp_path)
    second = run_folds(data, predict, cache_directory=tmp_path, **OPTIONS)
    assert (first.statuses, second.statuses) == (["ran"] * 3, ["loaded"] * 3)
    np.testing.assert_array_equal(second.oof, data.a)
    assert list_files(tmp_path) == files


def test_run_folds_names_changed_value_and_keeps_earlier_entries(data, tmp_path, monkeypatch, capsys):
    run_folds(data, predict, cache_directory=tmp_path)
    with monkeypatch.context() as patch:
        patch.setitem(parameters, "power", 2)
        assert run_folds(data, predict, cache_directory=tmp_path).statuses == ["ran"] * 3
    assert "because 'parameters' changed" in capsys.readouterr().out
    np.testing.assert_array_equal(load_results(tmp_path)["predict"].oof, data.a**2)
    assert run_folds(data, predict, cache_directory=tmp_path).statuses == ["loaded"] * 3
    np.testing.assert_array_equal(load_results(tmp_path)["predict"].oof, data.a)


@pytest.mark.parametrize("change", ["the data", "the test frame", "the splits"])
def test_run_folds_trains_again_after_change(data, tmp_path, capsys, change):
    arguments = {"data": data, "function": predict_with_test, "test": data[["id", "a"]], "cache_directory": tmp_path}
    run_folds(**arguments)
    changed_data = data.assign(a=data.a.mask(data.index == 150, 0.5))
    arguments |= {
        "the data": {"data": changed_data},
        "the test frame": {"test": changed_data[["id", "a"]]},
        "the splits": {"folds": nbshake.make_folds(data, 3, group="user")},
    }[change]
    assert run_folds(**arguments).statuses == ["ran"] * 3
    assert f"because {change} changed" in capsys.readouterr().out


def test_run_folds_rescores_loaded_splits_with_new_metric(data, tmp_path):
    run_folds(data, predict, cache_directory=tmp_path, **OPTIONS)
    rerun = run_folds(data, predict, cache_directory=tmp_path, truth="y", metric="logloss")
    for results in (rerun, load_results(tmp_path)["predict"]):
        assert results.statuses == ["loaded"] * 3
        assert results.score == pytest.approx(log_loss(data.y, data.a))
        assert list(results.scores.score) == pytest.approx(
            [log_loss(part.y, part.a) for _, part in data.groupby("fold")]
        )


def test_run_folds_continues_on_full_disk(data, tmp_path, monkeypatch, capsys):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    np.testing.assert_array_equal(run_folds(data, predict, cache_directory=tmp_path).oof, data.a)
    assert "fold 2 was not saved" in capsys.readouterr().out
    assert load_results(tmp_path) == {}


def test_run_folds_repairs_any_truncated_file(data, tmp_path):
    data = data.head(30)
    original = tmp_path / "original"
    run_folds(data, predict, cache_directory=original)
    for index, path in enumerate([*original.glob("*/*/manifest.json"), *original.glob("*/*/0.npy")]):
        copy = shutil.copytree(original, tmp_path / str(index))
        os.truncate(copy / path.relative_to(original), path.stat().st_size - 1)
        if not path.parent.name.startswith("run-00000001"):  # superseded by the entry with the scores
            with pytest.warns(UserWarning, match="corrupt"):
                assert load_results(copy) == {}
        assert run_folds(data, predict, cache_directory=copy).statuses.count("loaded") >= 2
        np.testing.assert_array_equal(load_results(copy)["predict"].oof, data.a)


def test_load_results_combines_concurrent_partial_runs(data, tmp_path):
    run_folds(data, predict, cache_directory=tmp_path, only=[0])
    assert load_results(tmp_path) == {}
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda fold: run_folds(data, predict, cache_directory=tmp_path, only=[fold]), [1, 2, 1, 2]))
    np.testing.assert_array_equal(load_results(tmp_path)["predict"].oof, data.a)


def test_load_results_keeps_rows_groups_and_test_ids(data, tmp_path):
    folds = nbshake.make_folds(data, 3, group="user")
    test = data[["id", "a"]].head(20)
    expected = run_folds(data, predict_with_test, folds=folds, test=test, cache_directory=tmp_path)
    loaded = load_results(tmp_path)["predict_with_test"]
    shuffled = data.sample(frac=1, random_state=0).reset_index(drop=True)
    scores = nbshake.score(shuffled, pred={"model": loaded}, **OPTIONS)
    assert scores["model"] == pytest.approx(roc_auc_score(data.y, data.a))
    assert [groups.names for groups in loaded.groups] == [("user",)]
    assert loaded.plan == expected.plan
    sample = pd.DataFrame({"id": test.id[::-1], "y": 0.0})
    pd.testing.assert_frame_equal(loaded.make_submission(sample), expected.make_submission(sample))


def test_load_results_opens_version_1_fixture():
    """The fixture is generated data. It is never regenerated: every release must open it."""
    results = load_results(FIXTURE_DIRECTORY)
    assert list(results) == ["labels", "probabilities"]
    probabilities = results["probabilities"]
    np.testing.assert_array_equal(probabilities.oof, np.arange(12) / 16)
    np.testing.assert_array_equal(probabilities.test, [0.25, 0.75])
    assert probabilities.score == pytest.approx(roc_auc_score(np.arange(12) % 2, np.arange(12)))
    assert [groups.names for groups in probabilities.groups] == [("user",)]
    assert list(probabilities.make_submission(pd.DataFrame({"id": ["t1", "t0"], "y": 0.0})).y) == [0.75, 0.25]
    assert list(results["labels"].oof["animal"]) == ["cat", "dog"] * 6
    assert list(results["labels"].scores.repeat) == [0, 0, 1, 1]


def test_load_results_keeps_repeats(data, tmp_path):
    splitter = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    expected = run_folds(data, predict, folds=splitter, group=False, cache_directory=tmp_path, **OPTIONS)
    pd.testing.assert_frame_equal(load_results(tmp_path)["predict"].scores, expected.scores)


def test_cache_directory_refuses_file_and_missing_directory(data, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        run_folds(data, predict, cache_directory=tmp_path / "file" / "runs")
    with pytest.raises(InputError, match="does not exist"):
        load_results(tmp_path / "missing")


@pytest.mark.parametrize(
    "body",
    [
        "model.fit(train[['a']], train.y)\nmodel.predict(valid[['a']])",
        "models['ridge'].fit(train[['a']], train.y).predict(valid[['a']])",
        "for power in range(2):\n    prediction = valid.a ** power\nprediction",
        "collected.append(fold)\nvalid.a",
    ],
)
def test_cell_hits_after_it_changed_notebook_state(shell, run_cell, body):
    shell.ex("model = Ridge(); models = {'ridge': Ridge()}; collected = []")
    assert run_cell(body, "--only 0").statuses == ["ran", "missing", "missing"]
    assert run_cell(body).statuses == ["loaded", "ran", "ran"]
    assert run_cell(body).statuses == ["loaded"] * 3


def test_cell_hits_after_writing_fold_column(run_cell):
    assert run_cell("valid.a", "--group user --to new_fold").statuses == ["ran"] * 5
    assert run_cell("valid.a", "--group user --to new_fold").statuses == ["loaded"] * 5


def test_cell_with_shared_generator_resumes_like_uninterrupted_run(shell, run_cell, data):
    body = "rng.random(len(valid))"
    for options, expected_status in [("--only 0 1", "ran"), ("", "ran"), ("", "loaded")]:
        shell.ex("rng = np.random.default_rng(0)")
        results = run_cell(body, options)
        assert results.statuses[:2] == [expected_status] * 2
    order = np.argsort(data.fold.to_numpy(), kind="stable")
    np.testing.assert_array_equal(np.asarray(results.oof)[order], np.random.default_rng(0).random(len(data)))


def test_cell_with_unhashable_value_trains_and_says_why(shell, run_cell, capsys):
    shell.ex("numbers = (number for number in range(99))")
    for _ in range(2):
        assert run_cell("valid.a + next(numbers)").statuses == ["ran"] * 3
    assert "'numbers' cannot be hashed" in capsys.readouterr().out


def test_cell_reads_cache_directory_from_variable(shell, data, tmp_path):
    shell.user_ns.update(data=data, directory=tmp_path)
    shell.execute_cell("%%folds data --oof oof --cache @directory\nvalid.a")
    assert list(load_results(tmp_path)) == ["oof"]
    with pytest.raises(InputError, match="--cache @NAME"):
        shell.execute_cell("%%folds data --oof oof --cache $directory\nvalid.a")
