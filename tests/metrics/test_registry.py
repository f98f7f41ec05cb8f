import pytest

from nbshake._metrics.registry import METRICS, find_metric
from tests.support.generators import generate_problem
from tests.support.references import REFERENCE_METRICS


def test_every_metric_has_reference():
    assert set(REFERENCE_METRICS) == set(METRICS)


@pytest.mark.parametrize("name", METRICS)
def test_reference_score_is_within_declared_bounds(name):
    problem_type, reference = REFERENCE_METRICS[name]
    y_true, models = generate_problem(problem_type, 100)
    lower, upper = sorted([METRICS[name].perfect_score, METRICS[name].worst_score])
    assert lower <= reference(y_true, models["m0"]) <= upper


@pytest.mark.parametrize(("alias", "name"), [(" ROC_AUC ", "auc"), ("neg_log_loss", "logloss"), ("neg_mae", "mae")])
def test_find_metric_resolves_alias(alias, name):
    assert find_metric(alias) is METRICS[name]


def test_find_metric_binds_parameter():
    definition = find_metric("MAP@12")
    assert definition.name == "map@12"
    assert definition.arguments == {"k": 12}
