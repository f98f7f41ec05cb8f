"""The public `score` function, and its breakdowns by label and by column value."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from nbshake._data.columns import select_columns
from nbshake._data.encoding import EncodedColumn, encode_column
from nbshake._data.labels import build_class_labels
from nbshake._data.table import read_data
from nbshake._diagnostics import InputError
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._metrics.evaluator import Evaluator
from nbshake._metrics.optimism import compute_expected_scores, estimate_recorded_optimism
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, allocate_aligned
from nbshake._metrics.threshold_check import check_default_threshold
from nbshake._typing import ColumnsLike, DataFrameLike, JoinKeys, MetricLike, PredictionsLike, Separator


def score(
    data: DataFrameLike,
    *,
    truth: ColumnsLike | None = None,
    pred: PredictionsLike,
    metric: MetricLike,
    sep: Separator = None,
    on: JoinKeys | None = None,
    weight: ColumnsLike | None = None,
    by: ColumnsLike | bool | None = None,
) -> pd.Series | pd.DataFrame:
    """Score one or more models on all rows of `data`.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame with a row per sample.
    truth : column name, list of names, range "first:last", or array-like
        The target: numbers, classes, joined labels such as "cat dog", or a 0/1 column per label. It is required,
        except by ``Metric("mean")``.
    pred : column name, array-like, DataFrame, FoldResults, or a list or mapping of these
        The models' predictions; a mapping's keys name the models. Use out-of-fold predictions, since a score on
        training rows is optimistic. Rows that a `FoldResults` never validates are left out of every model's score.
    metric : str, callable or Metric
        A name such as "auc" or "map@3", a function ``(y_true, y_pred)``, or a `Metric` with options.
    sep : str or False, optional
        The separator between joined labels, or False for none. By default it is inferred if unambiguous.
    on : column name, list of names or mapping, optional
        The id columns that join prediction frames to `data`. A mapping gives each id's name in the prediction frames.
    weight : column name or array-like, optional
        A non-negative weight per row.
    by : True, column name, list of names or array-like, optional
        Break the score down by label (True), or by the values of a column.

    Returns
    -------
    Series or DataFrame
        A Series with a score per model. With `by`, a frame with a row per label or value, its share of the total in
        the column ``weight``, and a column per model. ``.attrs`` holds ``"reading"`` (how the input was interpreted),
        ``"labels"`` and ``"problems"``.

    Raises
    ------
    InputError
        If the input is invalid for the metric, or has two interpretations that give different scores.

    See Also
    --------
    simulate : Forecast the scores on a public and a private leaderboard.
    Metric : Add a threshold, class weights or a positive class to a metric.

    Examples
    --------
    >>> import pandas as pd
    >>> from nbshake import score
    >>> data = pd.DataFrame(
    ...     {"y": [0, 0, 1, 1], "a": [0.1, 0.4, 0.35, 0.8], "b": [0.2, 0.3, 0.6, 0.9], "site": ["n", "s", "n", "s"]}
    ... )
    >>> score(data, truth="y", pred=["a", "b"], metric="auc").to_dict()
    {'a': 0.75, 'b': 1.0}
    >>> score(data, truth="y", pred="a", metric="accuracy", by="site")["a"].to_dict()
    {'n': 0.5, 's': 1.0}
    """
    evaluation_data = load_evaluation_data(
        read_data(data), truth=truth, pred=pred, metric=metric, sep=sep, on=on, weight=weight, grouping_columns=[by]
    )
    evaluator = Evaluator(evaluation_data)
    result: pd.Series | pd.DataFrame
    if by is None or by is False:
        scores = compute_expected_scores(evaluator, estimate_recorded_optimism(evaluator))
        index = pd.Index(evaluation_data.model_names, name="model", tupleize_cols=False)
        result = pd.Series(scores, index, name=evaluator.metric.name)
    elif by is True:
        result = score_by_label(evaluator)
    else:
        result = _score_by_columns(evaluator, by)
    diagnostics = [*evaluator.truth.diagnostics, *check_default_threshold(evaluator)]
    diagnostics += evaluator.skipped_group_diagnostics
    result.attrs = {
        "reading": evaluation_data.reading,
        "labels": list(evaluator.truth.labels),
        "problems": [diagnostic.message for diagnostic in diagnostics],
    }
    return result


def score_by_label(evaluator: Evaluator) -> pd.DataFrame:
    """Return the metric's per-label components if it has any, and otherwise its value on each label's rows."""
    truth = evaluator.truth
    index = pd.Index(truth.labels, name="label", tupleize_cols=False)
    components = [scores.full_data_components or scores for scores in evaluator.full_data_scores]
    if not components[0].by_label:
        if evaluator.data.groups is not None:
            raise InputError(f"{evaluator.metric.name} with group_by has no score per label. Pass a column as by.")
        if truth.label_sets is not None or len(truth.classes) == 1:
            return _score_subsets(evaluator, truth.matrix, index)
        index = pd.Index(["all"], name="label")
    scores = np.array([model_components.values[: len(index), 0] for model_components in components]).T
    return _build_breakdown(evaluator, index, components[0].effective_weights[: len(index), 0], scores)


def _score_by_columns(evaluator: Evaluator, by: ColumnsLike) -> pd.DataFrame:
    columns = select_columns(evaluator.data.table, evaluator.data.rows.restrict_columns(by, "by"), "by")
    classes = [encode_column(column) for _, column in columns.frame.items()]
    labels = build_class_labels(columns.names, classes, prefixed=len(classes) > 1)
    index = pd.Index(labels.names, name=columns.names[0] if len(classes) == 1 else None, tupleize_cols=False)
    if evaluator.data.groups is not None:
        return pd.concat([_score_group_subsets(evaluator, column) for column in classes]).set_axis(index)
    return _score_subsets(evaluator, labels.matrix, index)


def _score_group_subsets(evaluator: Evaluator, column: EncodedColumn) -> pd.DataFrame:
    """Score each value of `column` as if its rows were all the data, so a group that it divides is scored in parts."""
    groups = evaluator.data.groups
    assert groups is not None
    if not groups.is_constant_within(column.codes):
        evaluator = Evaluator(replace(evaluator.data, groups=groups.subdivide(column.codes)))
    labels = build_class_labels(["by"], [column], prefixed=False)
    return _score_subsets(evaluator, labels.matrix, pd.RangeIndex(len(labels.names)))


def _score_subsets(evaluator: Evaluator, membership: sparse.csr_array, index: pd.Index) -> pd.DataFrame:
    """Score each subset of rows as a resample. `membership` has shape (row_count, subset_count)."""
    subsets = membership.tocsc()
    scores = []
    for start in range(0, len(index), RESAMPLES_PER_BATCH):
        subset_count = min(RESAMPLES_PER_BATCH, len(index) - start)
        rows, resample_indices = subsets[:, start : start + RESAMPLES_PER_BATCH].nonzero()
        counts = allocate_aligned((membership.shape[0], RESAMPLES_PER_BATCH), np.uint8)
        counts[evaluator.row_permutation[rows], resample_indices] = 1
        batch = ResampleBatch(counts.ravel(), RESAMPLES_PER_BATCH, evaluator.row_permutation, range(subset_count))
        scores.append(np.array([scorer(batch).mean[:subset_count] for scorer in evaluator.scorers]).T)
    return _build_breakdown(evaluator, index, evaluator.data.row_weights @ membership, np.concatenate(scores))


def _build_breakdown(evaluator: Evaluator, index: pd.Index, weights: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    columns = pd.Index(["weight", *evaluator.data.model_names], tupleize_cols=False)
    return pd.DataFrame(np.column_stack([weights / (weights.sum() or 1), scores]), index, columns)
