"""Load and validate the truth, the row weights and the models of one call."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from nbshake._data.columns import find_named_columns, read_weight
from nbshake._data.encoding import has_fractions
from nbshake._data.loader import PredictionLoader
from nbshake._data.prediction_type import PredictionType
from nbshake._data.scored_rows import ScoredRows, resolve_scored_rows
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError
from nbshake._metrics.metric import Metric, read_metric
from nbshake._metrics.metric_groups import MetricGroups, read_metric_groups
from nbshake._metrics.metric_truth import read_metric_truth
from nbshake._metrics.submission_width import is_one_submission
from nbshake._typing import ColumnsLike, FloatArray, JoinKeys, MetricLike, PredictionsLike, Separator
from nbshake._validation import check_limit


@dataclass(frozen=True, eq=False)
class EvaluationData:
    """The validated inputs of an `Evaluator`, in the row order of `table`.

    `table` omits the rows that an out-of-fold model never validates. Pass any other row-wise argument of the call
    through `rows.restrict_columns` before reading it against `table`.
    """

    rows: ScoredRows
    metric: Metric
    truth: Truth
    row_weights: FloatArray  # all 1 unless `is_weighted`
    is_weighted: bool
    models: PredictionLoader  # converts one model at a time when iterated
    groups: MetricGroups | None = None  # those of `Metric(group_by=)`

    @property
    def table(self) -> Table:
        return self.rows.table

    @property
    def model_names(self) -> list[object]:
        return self.models.names

    @property
    def is_scored_by_column(self) -> bool:
        """Whether the metric is computed for each truth column separately, and then averaged."""
        if self.metric.definition is not None:
            takes_numbers = self.metric.prediction_type in (PredictionType.NUMBERS, PredictionType.SCORES)
            return len(self.truth.classes) > 1 or (takes_numbers and self.truth.is_missing is not None)
        return self.metric.weights is not None and len(self.truth.names) > 1

    @property
    def reading(self) -> str:
        """How the input was interpreted, for the `reading` of a result."""
        averaging = ", as the mean over the columns" if self.is_scored_by_column else ""
        if self.groups is not None:
            averaging += f" ({self.groups.description})"
        weighting = ", with row weights" if self.is_weighted else ""
        return (
            f"{self.metric.name}{averaging}{weighting} on {self.truth.row_count:,} rows{self.rows.description}. Truth: "
            f"{self.truth.description}. {self.models.reading}."
        )


def load_evaluation_data(
    table: Table,
    *,
    truth: ColumnsLike | Truth | None,
    pred: PredictionsLike,
    metric: MetricLike,
    sep: Separator = None,
    on: JoinKeys | None = None,
    weight: ColumnsLike | None = None,
    grouping_columns: Iterable[ColumnsLike | None] = (),
) -> EvaluationData:
    """Read the arguments that `score` and `simulate` share.

    `grouping_columns` holds the call's other column arguments (`by`, `stratify`, `group`). A range in `pred` skips
    the discrete columns among them.
    """
    check_limit("rows to score", len(table), "Use a sample of the rows.")
    scoring_metric = read_metric(metric)
    truth_columns = truth.columns.source_columns if isinstance(truth, Truth) else find_named_columns(table, truth)
    rows, pred = resolve_scored_rows(table, pred, on, truth_columns)
    grouping_columns = [*grouping_columns, *scoring_metric.group_by_names]
    grouping_names = [name for columns in grouping_columns for name in find_named_columns(table, columns)]
    reserved_columns = [name for name in grouping_names if not has_fractions(table.get_column(name))]
    reserved_columns += find_named_columns(table, weight)
    reserved_columns += find_named_columns(table, scoring_metric.extra_column_names or None)

    def parse_truth(source: Table, spec: ColumnsLike) -> Truth:
        return read_metric_truth(source, spec, sep, scoring_metric)

    def load_models(parsed_truth: Truth) -> PredictionLoader:
        probe = partial(is_one_submission, scoring_metric, parsed_truth) if scoring_metric.definition is None else None
        return PredictionLoader(
            rows, parsed_truth, pred, scoring_metric.prediction_type, sep, on, reserved_columns, probe
        )

    models = None
    if isinstance(truth, Truth):
        models = load_models(truth if rows.indices is None else truth.take(rows.indices))
    elif rows.indices is not None:
        # A class that only the excluded rows have is still a column of the predictions. But those rows may instead
        # hold no valid truth, as with pseudo-labels; then the scored rows alone define the labels.
        with suppress(InputError):
            models = load_models(parse_truth(table, truth).take(rows.indices))
    if models is None:
        models = load_models(parse_truth(rows.table, rows.restrict_columns(truth, "truth")))
    row_weights = read_weight(rows.table, rows.restrict_columns(weight, "weight"))
    groups = read_metric_groups(rows.table, scoring_metric, row_weights)
    return EvaluationData(rows, scoring_metric, models.truth, row_weights, weight is not None, models, groups=groups)
