from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from nbshake import FoldResults, InputError, score, simulate
from nbshake._cross_validation.results import SplitRecord
from nbshake._data.provenance import RowGroups
from nbshake._data.row_identity import RowIdentity
from nbshake._data.table import read_data
from nbshake._folds.plan_reader import read_split_plan
from nbshake._widgets.form_choices import list_array_variables


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    user = rng.integers(80, size=400)
    columns = {name: (y + rng.uniform(0, 3, 400)) / 4 for name in "ab"}
    return pd.DataFrame({"id": np.arange(400) + 1000, "y": y, "user": user, "part": user % 4 - 1, **columns})


def build_results(data, prediction, **fields):
    table = read_data(data)
    plan, _ = read_split_plan(table, "part")
    records = tuple(
        SplitRecord(split.repeat, split.label, prediction[split.valid_indices], scores=(0.7 + split.label / 50,))
        for split in plan
    )
    return FoldResults(plan, records, RowIdentity.from_table(table), **fields)


@pytest.mark.parametrize("uses_oof", [False, True])
def test_score_omits_unvalidated_rows_for_every_model(data, uses_oof):
    results = build_results(data, data.a.to_numpy())
    shuffled = data.sample(frac=1, random_state=0)
    kept = shuffled[shuffled.part >= 0]
    pred = {"a": results.oof if uses_oof else results, "column": "b", "series": shuffled.b, "frame": kept[["id", "b"]]}
    scores = score(shuffled, truth=shuffled.y.to_numpy(), pred=pred, metric="auc", weight=shuffled.user.to_numpy())
    assert scores.tolist() == pytest.approx(
        [roc_auc_score(kept.y, kept[name], sample_weight=kept.user) for name in "abbb"]
    )
    assert f"leaving out {400 - len(kept)} rows never validated" in scores.attrs["reading"]


def test_score_restricts_by_values_and_positional_models(data):
    pred = [build_results(data, data.a.to_numpy()), data.b.to_numpy()]
    scores = score(data, truth="y", pred=pred, metric="auc", by=data.part.to_numpy())
    expected = score(data[data.part >= 0], truth="y", pred=["a", "b"], metric="auc", by="part")
    np.testing.assert_allclose(scores, expected)


def test_score_keeps_class_of_unvalidated_rows_and_ignores_their_missing_truth(data):
    probabilities = np.column_stack([0.9 * (1 - data.a), 0.9 * data.a, np.full(400, 0.1)])
    is_kept = data.part >= 0
    scores = score(data, truth=data.y.where(is_kept, 2), pred=build_results(data, probabilities), metric="logloss")
    assert scores.item() == pytest.approx(log_loss(data.y[is_kept], probabilities[is_kept], labels=[0, 1, 2]))
    scores = score(data, truth=data.y.where(is_kept), pred=build_results(data, data.a.to_numpy()), metric="auc")
    assert scores.item() == pytest.approx(roc_auc_score(data.y[is_kept], data.a[is_kept]))


def test_simulate_equals_filtered_data_and_reports_original_positions(data):
    def run_simulation(frame, pred):
        mix = ((frame.user % 2).to_numpy(), {0: 0.3})
        options = {"group": frame.user.to_numpy(), "stratify": frame.y, "weight": frame.user + 1, "mix": mix}
        return simulate(frame, truth="y", pred=pred, metric="auc", runs=20, **options)

    shake = run_simulation(data, build_results(data, data.a.to_numpy()))
    np.testing.assert_array_equal(shake.raw_scores, run_simulation(data[data.part >= 0], "a").raw_scores)
    public = data.iloc[shake.rows(3)[0]]
    assert shake.raw_scores[3, 0, 0] == pytest.approx(roc_auc_score(public.y, public.a, sample_weight=public.user + 1))


def test_simulate_inherits_groups_of_results(data):
    results = build_results(data, data.a.to_numpy(), groups=(RowGroups.from_codes(["user"], data.user.to_numpy()),))
    shake = simulate(data, truth="y", pred=results, metric="auc", runs=20)
    assert f"groups of 'user' ({data.user[data.part >= 0].nunique()}; inherited" in shake.reading


def test_unfinished_results_are_refused_unless_rows_are_finished(data):
    results = build_results(data, data.a.to_numpy())
    partial = replace(results, records=results.records[:2])
    for pred in (partial, partial.oof > 0.5):
        with pytest.raises(InputError, match=r"unfinished.*fold 2"):
            score(data, truth="y", pred=pred, metric="auc")
    with pytest.raises(InputError, match="unfinished"):
        partial.make_submission(data)
    finished = data[data.part == 0]
    scores = score(finished, truth="y", pred=partial, metric="auc")
    assert scores.item() == pytest.approx(roc_auc_score(finished.y, finished.a))


def test_form_lists_results_as_models_only(data):
    scope = {"lgb": build_results(data, data.a.to_numpy())}
    assert list_array_variables(read_data(data), scope, includes_models=True) == ["lgb"]
    assert list_array_variables(read_data(data), scope) == []


def test_results_display_status_of_each_split(data):
    results = build_results(data, data.a.to_numpy(), metric_name="auc", oof_scores=(0.715,))
    assert repr(results).startswith("auc 0.715 out of fold; mean 0.72 over 3 splits")
    partial = replace(results, records=(results.records[0], replace(results.records[1], status="loaded")))
    assert "1 ran, 1 loaded, 1 missing" in partial._repr_html_()
    assert "Missing: fold 2." in repr(partial)
    unscored = replace(results, records=(), metric_name=None)
    assert "Duration per split" in unscored._repr_html_()
    panel = partial.panel()
    assert panel.result is partial
    panel.close()
