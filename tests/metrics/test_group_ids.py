import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nbshake import InputError, Metric, simulate


@pytest.fixture
def queries():
    rng = np.random.default_rng(0)
    query = np.repeat(np.arange(12) * 7 + 100, 4)
    data = pd.DataFrame({"relevance": rng.integers(4, size=48), "query": query, "p": rng.random(48)})
    return data.assign(text="q" + data["query"].astype(str), session=np.arange(48) // 2)


def compute_top_two_gain(relevance, query, y_pred):
    frame = pd.DataFrame({"relevance": relevance, "query": query, "p": y_pred}).astype({"relevance": float})
    top_rows = frame.sort_values("p").groupby("query").tail(2)
    return top_rows.groupby("query").relevance.sum().mean()


def score_frames(solution, submission, row_id_column_name):
    return compute_top_two_gain(solution.relevance, solution.iloc[:, -1], submission.iloc[:, -1])


def score_arrays(y_true, y_pred):
    return compute_top_two_gain(y_true[:, 0], y_true[:, 1], y_pred)


def score_contiguous_queries(y_true, y_pred):
    query = np.cumsum(np.append(False, y_true[1:, 1] != y_true[:-1, 1]))
    return compute_top_two_gain(y_true[:, 0], query, y_pred)


def run_simulation(data, function, truth, group="query"):
    metric = Metric(function, greater_is_better=True)
    return simulate(data, truth=truth, pred="p", metric=metric, group=group, public=24, private=96, runs=2)


@pytest.mark.parametrize("function", [score_frames, score_arrays, score_contiguous_queries])
@pytest.mark.parametrize(
    ("column", "group"), [("query", "query"), ("text", "text"), ("text", "query"), ("session", "query")]
)
def test_simulate_scores_each_copy_of_a_group_separately(queries, function, column, group):
    result = run_simulation(queries, function, ["relevance", column], group)
    gains = queries.sort_values("p").groupby(column).tail(2).groupby(column).relevance.sum()
    expected = [gains[queries[column].iloc[result.rows(run)[1]]].mean() for run in range(2)]
    assert result.scores.private.tolist() == pytest.approx(expected)


def test_simulate_keeps_a_target_that_is_unique_to_each_group(queries):
    queries["price"] = queries["query"] * 13 % 97
    result = run_simulation(
        queries, lambda y_true, y_pred: stats.spearmanr(y_true[:, 0], y_pred)[0], ["price", "query"]
    )
    rows = queries.iloc[result.rows(0)[1]]
    assert result.scores.private[0] == pytest.approx(stats.spearmanr(rows.price, rows.p)[0])


def test_simulate_rejects_function_that_looks_up_group_ids(queries):
    weights = dict.fromkeys(queries["query"], 1.0)
    with pytest.raises(InputError, match="depends on the values of the group column 'query'"):
        run_simulation(
            queries, lambda y_true, y_pred: y_pred @ [weights[query] for query in y_true[:, 1]], ["relevance", "query"]
        )
