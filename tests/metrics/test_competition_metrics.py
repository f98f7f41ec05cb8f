import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

from nbshake import InputError, Metric, fit_blend, run_folds, score, simulate
from nbshake._metrics.registry import METRICS, find_metric
from tests.support import references
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS

CLUSTERING_WORDS = ("mutual_info", "rand_score", "completeness", "fowlkes", "homogeneity", "v_measure")
SCORER_NAMES = [name for name in metrics.get_scorer_names() if not any(word in name for word in CLUSTERING_WORDS)]
ROWS = st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=2, max_size=25).map(np.array)


def compute_score(truth, pred, metric, **options):
    data = pd.DataFrame(index=range(len(truth)))
    return score(data, truth=np.array(truth), pred={"m": np.array(pred)}, metric=metric, **options).item()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("name", SCORER_NAMES)
def test_score_matches_scikit_learn_scorer(name):
    prediction_type = find_metric(name).prediction_type.name
    if prediction_type == "NUMBERS":
        cases = [("regression", PoissonRegressor())]
    else:
        cases = [("multiclass_scores", KNeighborsClassifier(7)), ("binary_scores", LogisticRegression())]
        if name.endswith("_samples"):
            cases = [("multilabel_scores", KNeighborsClassifier(7))]
        elif name in ("f1", "precision", "recall", "jaccard", "average_precision", "roc_auc") or "ratio" in name:
            cases = cases[1:]
        elif name in ("neg_brier_score", "top_k_accuracy"):
            cases = cases[1:] if "brier" in name else cases[:1]
    for problem_type, estimator in cases:
        y_true, models = generate_problem(problem_type, 200)
        features = models["m0"].reshape(200, -1)
        estimator.fit(features, y_true)
        y_pred = (estimator.predict if prediction_type in ("NUMBERS", "CLASSES") else estimator.predict_proba)(features)
        expected = metrics.get_scorer(name)(estimator, features, y_true)
        assert compute_score(y_true, y_pred, name) == pytest.approx(-expected if name[:4] == "neg_" else expected)


@settings(max_examples=40, deadline=None)
@given(ROWS)
def test_c_index_matches_brute_force(rows):
    times, events, risks, weights = (rows + np.array([0, 0, 0, 1])).T
    events = events > 0
    is_comparable = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    pair_weights = np.outer(weights, weights) * is_comparable
    concordant = (pair_weights * (np.sign(risks[:, None] - risks) + 1) / 2).sum()
    expected = concordant / pair_weights.sum() if pair_weights.any() else np.nan
    if expected < 0.25:  # may be refused as reversed
        risks = -risks
        expected = 1 - expected
    actual = compute_score(np.column_stack([times, events]), risks, "c_index", weight=weights / 10)
    assert actual == pytest.approx(expected, nan_ok=True)


@settings(max_examples=40, deadline=None)
@given(ROWS, st.sampled_from([0, 0.5, 0.88]))
def test_pauc_matches_scikit_learn_with_ties(rows, min_tpr):
    y_true = np.append([0, 1], rows[2:, 0] % 2)
    weights = rows[:, 2] + 0.3
    expected = references.pauc(y_true, rows[:, 1], weights, min_tpr)
    assert compute_score(y_true, rows[:, 1], f"pauc@{min_tpr}", weight=weights) == pytest.approx(expected, abs=1e-9)


@settings(max_examples=40, deadline=None)
@given(ROWS, st.sampled_from(["median_ae", "max_error", "d2_absolute_error_score"]))
def test_order_statistics_match_repeated_rows(rows, name):
    weights = np.append([1, 1], rows[2:, 2])
    expected = REFERENCE_METRICS[name][1](rows[:, 0], rows[:, 1], weights)
    assert compute_score(rows[:, 0], rows[:, 1], name, weight=weights / 10) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["median_ae", "d2_absolute_error_score"])
def test_simulate_finds_median_of_large_resamples(name):
    y_true, models = generate_problem("regression", 100_000)
    result = simulate(pd.DataFrame({"y": y_true, **models}), truth="y", pred="m0", metric=name, runs=32)
    rows = result.rows(5)[1]
    assert result.scores["private"][5] == pytest.approx(REFERENCE_METRICS[name][1](y_true[rows], models["m0"][rows]))


def test_logloss_of_soft_labels_equals_weighted_hard_labels():
    y_true, models = generate_problem("soft_labels", 50)
    y_pred = models["m0"]
    categorical = metrics.log_loss(np.tile(np.arange(5), 50), y_pred.repeat(5, axis=0), sample_weight=y_true.ravel())
    assert compute_score(y_true, y_pred, "logloss") == pytest.approx(categorical)
    binary = [
        metrics.log_loss(np.repeat([1, 0], 50), np.tile(column, 2), sample_weight=np.append(soft, 1 - soft))
        for soft, column in zip(y_true.T, y_pred.T, strict=True)
    ]
    assert compute_score(y_true[:, 0], y_pred[:, 0], "logloss") == pytest.approx(binary[0])
    assert compute_score(y_true[:, :3], y_pred[:, :3], "logloss") == pytest.approx(np.mean(binary[:3]))
    assert compute_score(y_true, y_pred, Metric("logloss", weights=[1] * 5)) == pytest.approx(np.mean(binary))


def test_kl_accepts_vote_counts():
    y_true, models = generate_problem("soft_labels", 50)
    assert compute_score(4 * y_true, models["m0"], "kl") == pytest.approx(references.kl(y_true, models["m0"]))


def test_kl_matches_scipy_on_hms(real):
    data = real("oof/hms")
    y_true = data.filter(regex="^vote_")
    y_pred = data.filter(regex="^raw_eeg_50_10_convnextbase").to_numpy()
    actual = score(data, truth=list(y_true), pred=y_pred, metric="kl").item()
    assert actual == pytest.approx(references.kl(y_true, y_pred), abs=1e-6)


def test_mcrmse_is_mean_of_column_rmse():
    y_true, y_pred = np.random.default_rng(0).normal(size=(2, 30, 3)) * [1, 2, 5]
    assert compute_score(y_true, y_pred, "mcrmse") == pytest.approx(metrics.root_mean_squared_error(y_true, y_pred))


BLENDED_NAMES = ["kl", "c_index", "pauc@0.8", "pinball@0.9", "median_ae", "mean_gamma_deviance", "roc_auc_ovo"]
CASES = [(name, *REFERENCE_METRICS[name]) for name in BLENDED_NAMES]
CASES.append(("logloss", "soft_labels", lambda y_true, y_pred: -(y_true * np.log(y_pred)).sum(axis=1).mean()))


@pytest.mark.parametrize(("name", "problem_type", "reference"), CASES)
def test_fit_blend_beats_each_independent_model(name, problem_type, reference):
    y_true, models = generate_problem(problem_type, 600)
    blend = fit_blend(pd.DataFrame(index=range(600)), truth=y_true, pred=models, metric=name)
    assert blend.fitted_score == pytest.approx(reference(y_true, np.asarray(blend.predict(models))))
    sign = 1 if METRICS[name].greater_is_better else -1
    assert sign * blend.fitted_score > max(sign * reference(y_true, y_pred) for y_pred in models.values())


@pytest.mark.parametrize(("name", "problem_type", "reference"), CASES)
def test_run_folds_scores_out_of_fold_predictions(name, problem_type, reference):
    y_true, models = generate_problem(problem_type, 120)
    data = pd.DataFrame(y_true).add_prefix("y")
    result = run_folds(
        data, lambda train, valid: models["m0"][valid.index], folds=KFold(3), truth=list(data), metric=name
    )
    assert result.score == pytest.approx(reference(y_true, models["m0"]))


@pytest.mark.parametrize(
    ("truth", "pred", "metric", "message"),
    [
        (["a,b", "a", "b,c", "a,c", "b", "c"], range(6), "rmse", "rmse needs numbers.*Use f1_samples"),
        (["a", "b", "c"], [1, 2, 3], "kl", "kl needs numbers.*Use logloss"),
        ([0.5, 2.5], [0, 1], "logloss", "logloss needs classes.*Use rmse"),
        ([0.5, 0.25], [0, 1], "auc", "auc needs classes.*Use logloss or kl"),
        ([0.5, 0.25], [-1, 1], "logloss", "logits"),
        ([[0.5, 0.5], [0.25, 0.75]], [[0.1, 0.2], [0.1, 0.3]], "logloss", "does not sum to 1"),
        ([[0.5, 0.2], [0.25, 0.75]], [[0.8, 0.2], [0.7, 0.3]], "kl", "sum to 1, or counts"),
        ([1.5, 2.5], [1, 2], "c_index", r"truth=\[time, event\]"),
        ([[1, 2.5], [0, 3.5]], [1, 2], "c_index", "in that order"),
        ([[time, 1] for time in range(50)], range(50), "c_index", "direction is reversed"),
        ([0, 1, 2], [0, 1, 1], "fbeta@0.5", "Use fbeta_macro@0.5"),
        ([0, 1], [0, 1], "fbeta@0", "Give B as a number"),
        ([0, 1], [0, 1], "pinball", "Give Q as a number"),
        ([0, 1], [0, 1], "pauc@80", "Give TPR as a number"),
        ([0, 1], [1, 1], "mean_gamma_deviance", "truth above 0"),
        ([0, 1], [0, 1], "mean_poisson_deviance", "values above 0"),
    ],
)
def test_score_rejects_unsuitable_input(truth, pred, metric, message):
    with pytest.raises(InputError, match=message):
        compute_score(truth, pred, metric)
