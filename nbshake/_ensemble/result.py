"""`Blend`, the result of `fit_blend`."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nbshake._cross_validation.results import FoldResults
from nbshake._cross_validation.submission import TargetLayout, fill_submission
from nbshake._data.ids import align_by_ids, find_id_columns
from nbshake._data.prediction_type import PredictionType
from nbshake._data.provenance import Provenance, attach_provenance, get_provenance
from nbshake._data.row_identity import RowIdentity
from nbshake._data.table import Table, is_frame
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_value, format_values
from nbshake._ensemble.fitted import FittedBlend
from nbshake._ensemble.model_reader import ModelReader
from nbshake._ensemble.problem import ModelReplicates, clip_values
from nbshake._ensemble.summary import BlendSummary, list_problems, summarize_blend
from nbshake._ensemble.thresholds import DecisionRule
from nbshake._ensemble.thresholds.rules import Cut
from nbshake._ensemble.units import Units
from nbshake._folds.plan import TRAIN_ONLY, FoldColumnPlan
from nbshake._metrics.evaluation_data import EvaluationData
from nbshake._metrics.optimism import find_fitted_rows
from nbshake._result import Call, Result
from nbshake._typing import DataFrameLike, FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Result):
    """A weighted mean of models, with a threshold for a class metric.

    As a model in `score` and `simulate`, it counts for what it will score on new rows.

    Attributes
    ----------
    weights : Series
        Each model's weight. They sum to 1.
    score : float
        The score to expect on new rows.
    fitted_score : float
        The score on the rows that it was fitted to.
    metric : str
        The metric's name.
    greater_is_better : bool
        The metric's direction.
    reading : str
        How the input was read, and whether ranks are blended.

    See Also
    --------
    fit_blend : The function that returns it.

    Examples
    --------
    >>> from nbshake import fit_blend
    >>> data = pd.DataFrame({"y": np.arange(100.0)}).eval("high = y + 1").eval("low = y - 1")
    >>> blend = fit_blend(data, truth="y", pred=["high", "low"], metric="rmse")
    >>> blend.predict({"high": [11.0], "low": [9.0]}).round(2).tolist()
    [10.0]
    """

    weights: pd.Series
    score: float
    fitted_score: float
    metric: str
    greater_is_better: bool
    reading: str
    _readers: list[ModelReader]
    _rule: DecisionRule | None
    _fixed_cut: Cut | None  # from Metric(threshold=). `oof` stays scores, which that metric cuts itself
    _value_range: tuple[float, float]
    _target: TargetLayout
    _sources: list[object]  # for each model, the result that it came from, if any
    _units: Units
    _fitted: FittedBlend | None  # None after unpickling
    _stack: FloatArray | None

    @classmethod
    def from_fit(
        cls,
        fitted: FittedBlend,
        *,
        weights: pd.Series,
        fitted_score: float,
        readers: list[ModelReader],
        stack: FloatArray,
        units: Units,
        sources: list[object],
        reading: str,
        call: Call,
    ) -> "Blend":
        """Assemble the result of `fit_blend`."""
        evaluator = fitted.problem.evaluator
        threshold = evaluator.metric.threshold
        return cls(
            weights=weights,
            score=fitted_score + fitted.problem.scorer.sign * float(fitted.estimate_optimism(evaluator).mean()),
            fitted_score=fitted_score,
            metric=evaluator.metric.name,
            greater_is_better=evaluator.greater_is_better,
            reading=reading,
            _readers=readers,
            _rule=fitted.rule,
            _fixed_cut=None if threshold is None else Cut(float(threshold), evaluator.truth.label_sets is not None),
            _value_range=fitted.problem.value_range,
            _target=TargetLayout.from_truth(evaluator.truth, evaluator.metric, evaluator.data.models.sep),
            _sources=sources,
            _units=units,
            _fitted=fitted,
            _stack=stack,
            call=call,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Omit the fitted rows. `predict` and `make_submission` work without them."""
        state = super().__getstate__() | {"_summary": self._summary}
        return state | {"_fitted": None, "_stack": None, "_units": Units(None, None), "oof": None}

    @property
    def threshold(self) -> Any:
        """For a class metric, the cut (binary), the cut points (grades) or the class multipliers; otherwise None."""
        return None if self._rule is None else self._rule.threshold

    @property
    def uses_ranks(self) -> bool:
        """Whether the models' ranks are blended instead of their values."""
        return self._readers[0].quantiles is not None

    @property
    def problems(self) -> list[str]:
        """A message if the blend is not clearly expected to beat the best single model, and one for the plain mean."""
        return list_problems(self._summary)

    @property
    def model_scores(self) -> pd.Series:
        """Each model's score on the fitted rows; for a class metric, with its own fitted threshold."""
        return self._summary.model_scores.copy()

    @property
    def best_model(self) -> Hashable:
        """The name of the model with the best of `model_scores`."""
        return self._summary.best_model

    @property
    def scores_by_model_count(self) -> pd.Series:
        """The fitted score of the k models with the largest weights, rescaled to sum to 1, for up to 16 values of k."""
        return self._summary.scores_by_model_count.copy()

    @property
    def error_correlation(self) -> pd.DataFrame | None:
        """The correlation between each two models' errors; None if the truth has no numeric form."""
        correlation = self._summary.error_correlation
        return None if correlation is None else correlation.copy()

    def summary(self) -> pd.DataFrame:
        """Compare the blend with the best single model and the plain mean.

        Returns
        -------
        DataFrame
            The rows "blend", "best single model" and "plain mean". `fitted` is the score on the fitted rows, and
            `expected` that on new rows, corrected for fitting weights and thresholds and for selecting the model.
            `gain` is the blend's expected advantage over the row, and `noise` the gain that sampling error alone
            exceeds 5% of the time.

        Examples
        --------
        >>> from nbshake import fit_blend
        >>> data = pd.DataFrame({"y": np.arange(100.0)}).eval("high = y + 1").eval("low = y - 3")
        >>> fit_blend(data, truth="y", pred=["high", "low"], metric="rmse").summary()["fitted"].round(1).tolist()
        [0.0, 1.0, 1.0]
        """
        return self._summary.comparison.copy()

    @cached_property
    def _summary(self) -> BlendSummary:
        assert self._fitted is not None and self._stack is not None  # a pickle holds the cached value
        scores = (self.fitted_score, self.score)
        return summarize_blend(self._fitted, self._stack, self.weights, scores, self.uses_ranks)

    @property
    def is_complete(self) -> bool:
        """Always true, since a blend is fitted to finished runs."""
        return True

    @cached_property
    def oof(self) -> np.ndarray | pd.DataFrame | None:
        """The blend's prediction for the data's rows. `score` and `simulate` know that it was fitted to them."""
        if self._fitted is None:
            return None
        rows = self._fitted.problem.evaluator.data.rows
        values = self._format_outputs(self._fitted.outputs)
        fold_indices = np.zeros(len(rows.full_table), np.int32)
        groups, times = self._units.groups, self._units.times
        if rows.indices is not None:
            positions = pd.Index(rows.indices).get_indexer(np.arange(len(rows.full_table)))
            fold_indices[positions < 0] = TRAIN_ONLY
            values = _expand_rows(values, positions)
            groups = groups and groups.from_codes(groups.names, groups.codes[positions])
            times = times and times.take(positions)
        if isinstance(values, pd.DataFrame):
            values = values.set_axis(rows.full_table.index)
        provenance = Provenance(
            RowIdentity.from_table(rows.full_table),
            FoldColumnPlan(fold_indices, [0]),
            {(0, 0): ""},
            groups=() if groups is None else (groups,),
            times=times,
            fit=self._fitted,
        )
        tagged: np.ndarray | pd.DataFrame = attach_provenance(values, provenance)
        return tagged

    def predict(self, pred: Mapping[Any, Any] | DataFrameLike) -> Any:
        """Apply the weights and the threshold to new predictions.

        Parameters
        ----------
        pred : DataFrame or mapping
            Each model with a weight, by name, in the layout that it was fitted with. Rows are paired by position.

        Returns
        -------
        ndarray or DataFrame
            Classes for a class metric, and otherwise scores: of the positive class, or in a column per class or
            target. It is a frame with the labels as columns only where an array's order would be ambiguous.

        Raises
        ------
        InputError
            If a model is missing, holds NaN, or has other rows or columns.
        """
        outputs = self._compute_outputs(pred)
        return self._format_outputs(outputs if self._fixed_cut is None else self._fixed_cut.apply(outputs))

    def _compute_outputs(self, pred: Mapping[Any, Any] | DataFrameLike) -> np.ndarray:
        """Return the equivalent of `FittedBlend.outputs` for new rows."""
        if isinstance(pred, Mapping):
            pred = {name: _get_test(name, value) for name, value in pred.items()}
            _check_same_index(pred)
            _check_same_ids(pred, self._readers)
        parts = [
            weight * reader.read_new_rows(pred)
            for reader, weight in zip(self._readers, self.weights, strict=True)
            if weight
        ]
        if len(row_counts := {len(part) for part in parts}) > 1:
            raise InputError(
                f"The models in pred have {format_values(sorted(row_counts))} rows. Give each the same rows."
            )
        scores = clip_values(sum(parts[1:], parts[0]), self._value_range)
        return scores if self._rule is None else self._rule.apply(scores)

    @cached_property
    def test(self) -> Any:
        """The blend of the models' test predictions; None unless each is a `FoldResults` that has them."""
        if self._find_models_without_test():
            return None
        test_ids = self._get_test_ids()
        for name, source in self._iterate_weighted_sources():
            if not _get_source_ids(source).equals(test_ids):
                raise InputError(
                    f"Model {format_value(name)} predicted other test rows, or another order. Run it again."
                )
        return self.predict(dict(self._iterate_weighted_sources()))

    def make_submission(self, sample: DataFrameLike) -> Any:
        """Return a copy of the sample submission, filled from `test` and matched by id.

        Parameters
        ----------
        sample : DataFrame
            A pandas or polars frame.

        Raises
        ------
        InputError
            If a model has no test predictions, the ids differ, or the columns cannot be matched.
        """
        if names := self._find_models_without_test():
            raise InputError(
                f"There are no test predictions for {format_values(names)}. Pass each model as a FoldResults that ran "
                "with --test, or use blend.predict({name: test_prediction})."
            )
        return fill_submission(sample, self.test, self._get_test_ids(), self._target)

    def _iterate_weighted_sources(self) -> Iterator[tuple[Any, Any]]:
        return (
            (name, source) for (name, weight), source in zip(self.weights.items(), self._sources, strict=True) if weight
        )

    def _find_models_without_test(self) -> list[Any]:
        return [name for name, source in self._iterate_weighted_sources() if getattr(source, "test", None) is None]

    def _get_test_ids(self) -> pd.DataFrame:
        return _get_source_ids(next(self._iterate_weighted_sources())[1])

    def _format_outputs(self, outputs: np.ndarray) -> Any:
        truth: Truth = self._readers[0].truth
        if outputs.ndim == 1:
            return pd.Series(truth.labels).to_numpy()[outputs]
        outputs = outputs.astype(np.int64) if outputs.dtype == bool else outputs
        if outputs.shape[1] == 1:
            return outputs[:, 0]
        is_in_label_order = self._readers[0].prediction_type != PredictionType.RAW and outputs.shape[1] == len(
            truth.labels
        )
        if is_in_label_order and truth.array_order != list(range(len(truth.labels))):
            return pd.DataFrame(outputs, columns=truth.labels)
        return outputs


def _get_source_ids(source: Any) -> pd.DataFrame:
    return source._get_test_ids() if isinstance(source, Blend) else source.test_ids


def _get_test(name: Any, value: Any) -> Any:
    if not isinstance(value, FoldResults | Blend):
        return value
    if value.test is None:
        raise InputError(f"Model {format_value(name)} has no test predictions. Run it with --test.")
    if isinstance(value, Blend) and value._fixed_cut is not None:  # its weight was fitted to `oof`, which holds scores
        return value._format_outputs(value._compute_outputs(dict(value._iterate_weighted_sources())))
    return value.test


def _check_same_ids(pred: Mapping[Any, Any], readers: list[ModelReader]) -> None:
    """Refuse frames whose shared id columns differ in order, since rows are paired by position."""
    value_columns = {column for reader in readers for column in (reader.name, *reader.columns)}
    tables = [
        Table(pred[reader.name], f"model {format_value(reader.name)}")
        for reader in readers
        if is_frame(pred.get(reader.name)) and pred[reader.name].shape[1] > len(reader.columns)
    ]
    for first, second in pairwise(tables):
        id_columns = find_id_columns(first, second, None, value_columns) if len(first) == len(second) > 0 else {}
        if id_columns and not np.array_equal(align_by_ids(first, second, id_columns), np.arange(len(first))):
            raise InputError(
                f"The rows of {first.source_name} and {second.source_name} are in different orders of "
                f"{format_values(list(id_columns))}. Sort each frame by it, or join them into one frame."
            )


def _check_same_index(pred: Mapping[Any, Any]) -> None:
    indexes = {name: value.index for name, value in pred.items() if isinstance(value, pd.Series | pd.DataFrame)}
    first_name = next(iter(indexes), None)
    for name, index in indexes.items():
        if len(index) == len(indexes[first_name]) and not index.equals(indexes[first_name]):
            raise InputError(
                f"Models {format_value(first_name)} and {format_value(name)} have different indexes, so their rows may "
                "be in different orders. Align them in one frame, or pass arrays."
            )


def _expand_rows(values: Any, positions: np.ndarray) -> Any:
    """Insert NaN where `positions` is -1."""
    expanded = pd.DataFrame(values).reindex(positions)
    return (
        expanded if isinstance(values, pd.DataFrame) else expanded.to_numpy().reshape(len(positions), *values.shape[1:])
    )


def read_model_replicates(
    data: EvaluationData, sources: list[object], readers: list[ModelReader], stack: FloatArray
) -> tuple[ModelReplicates, ...]:
    """Return the bootstrap replicates of the models that are blends, in the form and the row order of `stack`."""
    model_replicates: list[ModelReplicates] = []
    seen_sources: list[Blend] = []
    for model, source, reader, values in zip(data.models.model_columns, sources, readers, stack, strict=True):
        if not isinstance(source, Blend) or source._fitted is None or source in seen_sources:
            continue
        seen_sources.append(source)
        row_indices = find_fitted_rows(model)
        rows = slice(None) if row_indices is None else row_indices
        for replicate_outputs, counts in source._fitted.iterate_replicates():
            replicates = [reader.read_value(source._format_outputs(outputs[rows])) for outputs in replicate_outputs]
            model_replicates.append(ModelReplicates(values, replicates, counts[:, rows]))
    return tuple(model_replicates)


def find_sources(data: EvaluationData, pred: Any) -> list[object]:
    """Return, for each model, the `FoldResults` or `Blend` in `pred` that it came from, or None."""
    members = pred.values() if isinstance(pred, Mapping) else pred if isinstance(pred, list | tuple) else [pred]
    results = [member for member in members if isinstance(member, FoldResults | Blend)]
    by_provenance = {id(get_provenance(result.oof)): result for result in results}
    return [by_provenance.get(id(get_provenance(model.table.source))) for model in data.models.model_columns]
