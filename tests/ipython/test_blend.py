"""`%blend`, its form, and the summary that it displays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from nbshake import InputError, fit_blend
from nbshake._commands.registry import SPECIFICATIONS
from nbshake._ipython.completion import list_completions
from tests.widgets.test_panel import find_control, get_html

MODELS = ["a", "b", "c"]
LINE = "%blend train --truth y --pred a b c --metric auc"


def fit_regressors(noise_stds, row_count=500, seed=0, **options):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=row_count)
    pred = pd.DataFrame(y[:, None] + noise_stds * rng.normal(size=(row_count, len(noise_stds)))).add_prefix("m")
    return y, pred, fit_blend(pred.assign(y=y), truth="y", pred=list(pred), metric="rmse", **options)


def test_blend_magic_passes_options_to_fit_blend(shell, train):
    result = shell.execute_cell(f"{LINE} --group user --allow-negative --seed 2")
    expected = fit_blend(train, truth="y", pred=MODELS, metric="auc", group="user", allow_negative=True, seed=2)
    assert result.summary().equals(expected.summary())
    assert expected.panel().line == f"{LINE} --group user --allow-negative --seed 2"


def test_switch_rejects_value(shell):
    with pytest.raises(InputError, match="takes no value"):
        shell.execute_cell(f"{LINE} --allow-negative False")


def test_blend_form_omits_earlier_blend_and_shakeup_form_selects_it(shell):
    shell.user_ns["mixed"] = shell.execute_cell(LINE)
    panel = shell.execute_cell("%blend train")
    assert panel.wait().weights.index.tolist() == MODELS
    assert "mixed" in find_control(panel, "pred").options
    find_control(panel, "allow_negative").value = True
    panel.wait()
    assert panel.line == f"{LINE} --group user --allow-negative"
    assert "plain mean" in get_html(panel)
    assert "mixed" in shell.execute_cell("%shakeup train").wait().models
    assert list_completions(SPECIFICATIONS["%shakeup"], "train --pred mix", shell.user_ns) == ["mixed"]


def test_whole_competition_runs_from_folds_to_submission(shell, train, tmp_path):
    test = train.drop(columns="y").iloc[:50].assign(id=[f"t{row}" for row in range(50)])
    sample = pd.DataFrame({"id": test.id.to_numpy()[::-1], "y": 0.0})
    shell.user_ns.update(test=test, sample_submission=sample)
    shell.execute_cell("%folds train --stratify y --group user --to fold")
    for name, feature in zip(["lgb", "xgb", "net"], MODELS, strict=True):
        shell.execute_cell(
            f'%%folds train --test test --result {name} --truth y --metric auc --cache "{tmp_path}"\n'
            "from sklearn.linear_model import LogisticRegression\n"
            f"model = LogisticRegression().fit(train[['{feature}']], train.y)\n"
            f"model.predict_proba(valid[['{feature}']]), model.predict_proba(test[['{feature}']])"
        )
    blend = shell.user_ns["blend"] = shell.execute_cell("%blend train --truth y --pred lgb xgb net --metric auc")
    shake = shell.execute_cell(
        "%shakeup train --truth y --pred lgb xgb net blend --metric auc --public 300 --private 700 "
        "--seen lgb=0.912 blend=0.955"
    )
    assert "blend" in shake.pick(2)
    expected = sum(weight * shell.user_ns[name].test[:, 1] for name, weight in blend.weights.items())
    assert blend.make_submission(sample).y.to_numpy() == pytest.approx(expected[::-1])


@settings(max_examples=15)
@given(st.lists(st.floats(0.3, 2), min_size=2, max_size=20), st.booleans())
def test_summary_members_match_numpy(noise_stds, allow_negative):
    y, pred, blend = fit_regressors(np.array(noise_stds), 200, allow_negative=allow_negative)
    errors = pred.sub(y, axis=0)
    rmse = (errors**2).mean() ** 0.5
    assert blend.model_scores.to_numpy() == pytest.approx(rmse.to_numpy())
    assert blend.best_model == rmse.idxmin()
    expected = [blend.fitted_score, rmse.min(), (errors.mean(axis=1) ** 2).mean() ** 0.5]
    assert blend.summary().fitted.tolist() == pytest.approx(expected)
    assert blend.error_correlation.to_numpy() == pytest.approx(errors.corr().to_numpy())
    for model_count, score in blend.scores_by_model_count.items():
        weights = (
            blend.weights.nlargest(model_count) if model_count < np.count_nonzero(blend.weights) else blend.weights
        )
        if not allow_negative or weights.all():
            assert score == pytest.approx(((errors[weights.index] @ weights / weights.sum()) ** 2).mean() ** 0.5)


def test_summary_corrects_best_single_model_for_selection():
    summaries = [fit_regressors(np.ones(30), 100, seed)[2].summary() for seed in range(8)]
    mean = sum(summaries) / len(summaries)
    assert mean.fitted["best single model"] < 0.9
    assert mean.expected["best single model"] > mean.fitted["best single model"] + 0.04
    assert mean.expected["plain mean"] == pytest.approx(mean.fitted["plain mean"])


def test_summary_fits_threshold_per_alternative(train):
    train[MODELS] **= 2
    blend = fit_blend(train.iloc[:80], truth="y", pred=MODELS, metric="f1")
    y, pred = train.y[:80], train[MODELS][:80]
    for name, values in {"best single model": pred[blend.best_model], "plain mean": pred.mean(axis=1)}.items():
        assert blend.summary().fitted[name] == pytest.approx(max(f1_score(y, values >= cut) for cut in values))


@pytest.mark.parametrize(
    ("noise_stds", "verdict"),
    [([1, 1, 3], "Blending pays."), ([1, 1, 1], "Blending pays, but"), ([0.1, 5], "Blending does not pay")],
)
def test_display_starts_with_verdict(noise_stds, verdict):
    blend = fit_regressors(np.array(noise_stds))[2]
    assert repr(blend).startswith(verdict)
    assert bool(blend.problems) == (verdict != "Blending pays.")
    assert blend._repr_html_().count("does not pay") == verdict.count("does not pay")


def test_display_states_that_ranks_are_blended(train):
    blend = fit_blend(train.assign(b=100 * train.b), truth="y", pred=MODELS, metric="auc")
    assert "<b>Ranks are blended" in blend._repr_html_()
    assert blend.model_scores["b"] == pytest.approx(roc_auc_score(train.y, train.b))


@pytest.mark.parametrize(("model_count", "chart_count"), [(1, 1), (2, 3), (40, 3)])
def test_unpickled_blend_has_same_display(model_count, chart_count):
    restored = pickle.loads(pickle.dumps(fit_regressors(np.ones(model_count))[2]))
    assert repr(restored) == repr(fit_regressors(np.ones(model_count))[2])
    assert len(restored.plot().axes) == chart_count
