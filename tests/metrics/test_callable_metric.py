import threading

import numpy as np
import pytest
from sklearn import metrics

from nbshake import InputError, Metric, score, simulate
from tests.support.generators import generate_problem
from tests.support.references import lwlrap


def run_simulation(train, metric, **options):
    return simulate(train, **{"truth": "y", "pred": "a:c", "metric": metric, "runs": 35} | options)


def compute_kaggle_auc(solution, submission, row_id_column_name):
    merged = solution.merge(submission, on=row_id_column_name, validate="1:1")
    del solution[row_id_column_name]
    return metrics.roc_auc_score(merged["y_x"], merged["y_y"])


@pytest.mark.parametrize(
    ("function", "name", "options"),
    [
        (metrics.roc_auc_score, "auc", {}),
        (metrics.log_loss, "logloss", {"weight": "user"}),
        (lambda y_true, y_pred: -np.mean(y_true * np.log(y_pred) + (1 - y_true) * np.log(1 - y_pred)), "logloss", {}),
        (metrics.mean_absolute_error, "mae", {"n_jobs": 2}),
        (Metric(lambda y_true, y_pred: (y_true - y_pred) ** 2, rowwise=True), "mse", {"weight": "user"}),
        (compute_kaggle_auc, "auc", {}),
    ],
)
def test_function_matches_named_metric(train, function, name, options):
    result, expected = run_simulation(train, function, **options), run_simulation(train, name, **options)
    assert result.scores["gap"].tolist() == pytest.approx(expected.scores["gap"].tolist())
    assert result.greater_is_better == expected.greater_is_better


def test_function_receives_label_sets_as_indicator_matrix(train):
    y_true, models = generate_problem("multilabel_scores", 300)
    joined = [",".join(np.array(list("vwxyz"))[row > 0]) for row in y_true]
    assert run_simulation(train, lwlrap, truth=joined, pred=models, runs=1).cv["m0"] == pytest.approx(
        lwlrap(y_true, models["m0"])
    )


def test_function_receives_classes_unchanged(train):
    y_true, models = generate_problem("multiclass_scores", 300)
    result = run_simulation(train, metrics.log_loss, truth=np.array(list("vwxyz"))[y_true], pred=models, runs=1)
    assert (result.cv["m0"], result.greater_is_better) == (pytest.approx(metrics.log_loss(y_true, models["m0"])), False)


def test_function_receives_integers_upcast_to_64_bits(train):
    data = train.assign(y=train.y.astype(np.uint8), p=np.uint8(1))
    assert score(data, truth="y", pred="p", metric=lambda y_true, y_pred: (y_true - y_pred).min()).item() == -1


def test_kaggle_function_accepts_extra_truth_columns(train):
    def compute_worst_user_error(solution, submission, row_id_column_name):
        return (solution["y"] - submission["prediction"]).abs().groupby(solution["user"]).mean().max()

    expected = (train.y - train.a).abs().groupby(train.user).mean().max()
    assert score(train, truth=["y", "user"], pred="a", metric=compute_worst_user_error).item() == pytest.approx(
        expected
    )


def test_weights_apply_function_to_each_column(train):
    y_true, models = generate_problem("multilabel_scores", 300)
    scores = [
        score(train, truth=y_true, pred=models, metric=Metric(metric, weights=range(5)))
        for metric in (metrics.roc_auc_score, "auc")
    ]
    assert scores[0].tolist() == pytest.approx(scores[1].tolist())


def test_function_error_has_name_and_traceback(train):
    def divide_by_zero(y_true, y_pred):
        return 1 / 0

    with pytest.raises(InputError, match="The metric divide_by_zero raised ZeroDivisionError") as error_info:
        run_simulation(train, divide_by_zero)
    assert isinstance(error_info.value.__cause__, ZeroDivisionError)
    assert "return 1 / 0" in error_info.value._render_traceback_()[0]


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (lambda y_true, y_pred: np.nan, {}, "<lambda> returned NaN"),
        (lambda y_true, y_pred: y_true - y_pred, {}, "returned an array.*rowwise=True"),
        (lambda y_true, y_pred: None, {}, "must be a number"),
        (Metric(lambda y_true, y_pred: 1.0, rowwise=True), {}, "one value per row"),
        (lambda y_true, y_pred: y_pred.mean(), {}, "greater_is_better"),
        (lambda y_true, y_pred: y_pred @ y_true, {"weight": "user"}, "no sample_weight"),
        (lambda y_true, y_pred, lock=threading.Lock(): y_pred @ y_true, {"n_jobs": 2}, "n_jobs=1"),  # noqa: B008
    ],
)
def test_simulate_rejects_invalid_function(train, metric, options, message):
    with pytest.raises(InputError, match=message):
        run_simulation(train, metric, **options)


def test_simulate_keeps_completed_runs_on_interrupt(train):
    calls = iter(range(500))

    def interrupt_after_500_calls(y_true, y_pred):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return np.abs(y_true - y_pred).mean()

    result = run_simulation(train, interrupt_after_500_calls, runs=1000, n_jobs=1)
    assert 32 <= result.runs < 100
    assert "Interrupted" in result.problems[0]
    assert result.scores["gap"].tolist() == pytest.approx(
        run_simulation(train, "mae", runs=result.runs).scores["gap"].tolist()
    )
