import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from nbshake import InputError
from nbshake._data.table import read_data
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS

ROW_COUNT = 120


def build_evaluator(y_true, y_pred, metric, **options):
    table = read_data(pd.DataFrame(index=range(len(y_true))))
    data = load_evaluation_data(table, truth=y_true, pred={"m": y_pred}, metric=metric, **options)
    return Evaluator(data, row_permutation=np.random.default_rng(0).permutation(len(y_true)))


@pytest.mark.parametrize("name", ["auc", "logloss", "lwlrap", "map@3", "rmse", "r2", "pearson", "spearman"])
def test_score_array_matches_reference_on_repeated_calls(name):
    problem_type, reference = REFERENCE_METRICS[name]
    y_true, models = generate_problem(problem_type, ROW_COUNT)
    weight = np.arange(ROW_COUNT) % 3 + 1
    evaluator = build_evaluator(y_true, models["m0"], name, weight=weight)
    assert evaluator.full_data_scores[0].mean[0] == pytest.approx(reference(y_true, models["m0"], sample_weight=weight))
    for fraction in np.linspace(0, 1, 4):
        blend = fraction * models["m0"] + (1 - fraction) * models["m1"]
        assert evaluator.score_array(blend) == pytest.approx(reference(y_true, blend, sample_weight=weight))


@pytest.mark.parametrize(
    ("metric", "reference"),
    [("f1", lambda y_true, y_pred: metrics.f1_score(y_true, y_pred >= 0.5)), (metrics.log_loss, metrics.log_loss)],
)
def test_score_array_supports_thresholds_and_functions(train, metric, reference):
    evaluator = build_evaluator(train.y, train.a, metric)
    assert evaluator.score_array(train.b) == pytest.approx(reference(train.y, train.b))


def test_build_scorer_supports_batch_used_by_earlier_scorer(train):
    evaluator = build_evaluator(train.y, train.a, "mae")
    counts = np.random.default_rng(0).integers(3, size=(len(train), RESAMPLES_PER_BATCH), dtype=np.uint8)
    batch = ResampleBatch(counts.ravel(), RESAMPLES_PER_BATCH, evaluator.row_permutation, range(RESAMPLES_PER_BATCH))
    for name in "abc":
        scorer = evaluator.build_scorer(evaluator.build_prediction(train[name]))
        rows = train.iloc[batch.get_rows(7)]
        assert scorer(batch).mean[7] == pytest.approx(metrics.mean_absolute_error(rows.y, rows[name]))


def test_score_array_releases_earlier_buffers(train):
    evaluator = build_evaluator(train.y, train.a, "mae")
    evaluator.score_array(train.a)
    evaluator.score_array(train.b)
    buffer = weakref.ref(evaluator.context._cache["buffer"])
    evaluator.score_array(train.c)
    gc.collect()
    assert buffer() is None


@pytest.mark.parametrize(
    ("values", "message"), [(np.zeros(299), "shape"), (np.zeros((300, 3)), "shape"), (np.full(300, np.nan), "NaN")]
)
def test_score_array_rejects_invalid_values(train, values, message):
    with pytest.raises(InputError, match=message):
        build_evaluator(train.y, train.a, "auc").score_array(values)
