"""Finding the models in `pred`, and pairing their rows and columns with the truth's."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data import column_roles
from nbshake._data.column_layout import ColumnLayoutResolver, Models, Names, PredictionColumns
from nbshake._data.encoding import normalize_key
from nbshake._data.ids import RepeatedIdsError, describe_row, find_id_columns
from nbshake._data.prediction_type import PredictionType
from nbshake._data.predictions import Prediction, PredictionReader
from nbshake._data.row_alignment import RowAlignment, count_differing_rows
from nbshake._data.scored_rows import ScoredRows
from nbshake._data.sources import PredictionSource, iterate_sources
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_value, format_values
from nbshake._validation import check_limit

_RESERVED_NAMES = ("weight",)  # a column of `score(by=...)`

# Whether a frame is one model for the user's function, rather than a model for each list of its columns.
type WidthProbe = Callable[[pd.DataFrame, list[Names]], bool]


class PredictionLoader:
    """The models in `pred`. Each is converted only when iterated, so that memory holds one at a time.

    `reserved_columns` serve as weights or groups. They are models only where `pred` names them one by one.
    """

    def __init__(
        self,
        rows: ScoredRows,
        truth: Truth,
        pred: Any,
        prediction_type: PredictionType,
        sep: Any,
        on: Any,
        reserved_columns: Collection[Hashable],
        is_one_model: WidthProbe | None = None,
    ) -> None:
        if prediction_type is PredictionType.SCORES and truth.numbers is not None:  # soft labels
            prediction_type = PredictionType.NUMBERS
        self.rows = rows
        self.data = rows.table
        self.truth = truth
        self.prediction_type = prediction_type
        self.sep = sep
        self.on = on
        self._reserved_columns = reserved_columns
        self._is_one_model = is_one_model
        self._descriptions: dict[str, None] = {}
        sources = (
            source if source.selected_columns is None else replace(source, table=rows.table)
            for source in iterate_sources(rows.full_table, pred, truth, prediction_type)
        )
        resolved = [(source, self._find_models(source)) for source in sources]
        check_limit("models", sum(len(models) for _, models in resolved), "Compare fewer at a time.")
        self._is_one_model = None  # a closure, which would prevent pickling
        self._models = _assign_names(resolved)
        _check_positional_models(self._models)
        self.names = [model.name for model in self._models]

    @property
    def model_columns(self) -> Models:
        """Each model's source table, columns and row alignment."""
        return self._models

    @property
    def reading(self) -> str:
        descriptions = list(self._descriptions)
        ellipsis = "; ..." if len(descriptions) > 4 else ""
        return f"{format_count(len(self.names), 'model')}: {'; '.join(descriptions[:4])}{ellipsis}"

    def __iter__(self) -> Iterator[Prediction]:
        return map(self._read_model, self._models)

    def __getitem__(self, model_index: int) -> Prediction:
        return self._read_model(self._models[model_index])

    def get_ordered_columns(self, model: PredictionColumns) -> tuple[Names, np.ndarray | None]:
        """Return the model's columns as the metric takes them, and each label's position if that is not its index."""
        columns = model.columns
        if not (model.is_per_label and self.truth.classes and self.prediction_type == PredictionType.RAW):
            return columns, None
        # A function sees the raw classes, so its columns go in scikit-learn's order, or else stay as given.
        positions = [model.table.columns.index(name) for name in columns] if self.truth.array_order is None else []
        order = self.truth.array_order or np.argsort(positions[: len(self.truth.labels)]).tolist()
        return [columns[index] for index in order] + columns[len(order) :], np.argsort(order)

    def _read_model(self, model: PredictionColumns) -> Prediction:
        columns, label_columns = self.get_ordered_columns(model)
        reader = PredictionReader(model.name, self.truth, self.sep, self._describe_row)
        prediction = reader.read(
            model.table.get_columns(columns), model.alignment, self.prediction_type, model.is_per_label
        )
        return replace(prediction, label_columns=label_columns)

    def _describe_row(self, row_index: Any) -> str:
        return describe_row(self.data, row_index, self.truth.columns.source_columns)

    def _find_models(self, source: PredictionSource) -> Models:
        table, is_selected = source.table, source.selected_columns is not None
        alignment = RowAlignment(None, "the data's own columns") if is_selected else self._align(table)
        resolver = ColumnLayoutResolver(self.data, self.truth, self.prediction_type, source, alignment)
        columns = source.selected_columns or [x for x in dict.fromkeys(table.columns) if x not in alignment.id_columns]
        try:
            models = self._apply_layout_rules(resolver, columns)
        except InputError:
            if not (models := self._find_wide_model(resolver, columns, [])):
                raise
        else:
            models = self._find_wide_model(resolver, columns, models) or models
        used = {name for model in models for name in (model.columns if model.table is table else [model.source_column])}
        unused = [name for name in columns if name not in used]
        if table.is_frame and not is_selected and not alignment.id_columns:
            column_roles.check_unused_columns(self.data, table, unused, alignment, self.truth.columns.source_columns)
        notes = [f"ignoring {format_values(unused, 3)}"] if unused else []
        if (extra_count := len(table) - len(self.rows.full_table)) > 0:
            notes.append(f"{format_count(extra_count, 'extra row')} ignored")
        description = alignment.description + (f" ({'; '.join(notes)})" if notes else "")
        self._descriptions[", ".join(filter(None, [description, models[0].description]))] = None
        positions = {name: position for position, name in enumerate(columns)}
        return sorted(
            models, key=lambda model: positions[model.columns[0] if model.table is table else model.source_column]
        )

    def _apply_layout_rules(self, resolver: ColumnLayoutResolver, columns: Names) -> Models:
        table = resolver.table
        names = (
            self._filter_selected(resolver.source) if resolver.is_selected else self._filter_frame(resolver, columns)
        )
        if not names:
            raise InputError(
                f"There is no prediction column in {table.source_name}, only {format_values(table.columns)}."
            )
        return resolver.resolve(names)

    def _find_wide_model(self, resolver: ColumnLayoutResolver, columns: Names, models: Models) -> Models:
        """Return one model with more columns than the truth, if the function takes that instead of `models`."""
        source, table = resolver.source, resolver.table
        truth_width = 1 if self.truth.is_mixed else len(self.truth.names)
        if self._is_one_model is None or source.explicit_columns or len(columns) <= truth_width:
            return []
        if any(model.table is not table or (model.is_per_label and truth_width == 1) for model in models):
            return []
        if resolver.is_selected:
            names = self._filter_selected(source)
        else:
            names = resolver.filter_predictions([name for name in columns if self._can_be_output(resolver, name)])
        may_be_class_scores = not models and resolver.is_per_label and len(names) == len(self.truth.labels)
        parts = [model.columns for model in models if set(model.columns) <= set(names)] or [names[:truth_width]]
        if len(names) <= truth_width or may_be_class_scores or len(parts[0]) == len(names):
            return []
        if not self._is_one_model(resolver.alignment.apply(table.get_columns(names)), parts):
            return []
        return [resolver.build_model(names, f"{len(names)} columns as one model")]

    def _can_be_output(self, resolver: ColumnLayoutResolver, name: Hashable) -> bool:
        """A column with the truth's name is a prediction if it differs from the truth, as in a submission file."""
        if self.data.find_column(name) in self.truth.columns.source_columns:
            return count_differing_rows(self.data, resolver.table, name, resolver.alignment) > 0
        return not (column_roles.is_bookkeeping(name) or name in self._reserved_columns)

    def _align(self, table: Table) -> RowAlignment:
        truth_columns = self.truth.columns.source_columns
        is_suspect = len(table.columns) == 1 or "Unnamed: 1" in table.columns or table.index.nlevels > 1
        header = [name for name in self.data.columns[:5] if isinstance(name, str) and name not in truth_columns]
        if table.is_frame and is_suspect and (hint := table.diagnose_csv_parsing(*header)):
            raise InputError(f"There are no usable predictions in {table.source_name}. {hint}")
        try:
            return self.rows.align(table, self.on, truth_columns)
        except RepeatedIdsError:
            id_columns = find_id_columns(self.data, table, self.on, truth_columns)
            column_roles.check_not_long_form(table, self.truth, list(id_columns.values()))
            raise

    def _filter_selected(self, source: PredictionSource) -> Names:
        """Drop the columns that a range swept up and that can be no model. A column named alone always stays."""
        truth_columns, selected = self.truth.columns.source_columns, source.selected_columns or []
        names = [name for name in selected if name not in truth_columns]
        if not names or any(name in truth_columns for name in source.explicit_columns):
            named_truth = [name for name in selected if name in truth_columns]
            raise InputError(f"pred names the truth, {format_values(named_truth)}. Name predictions only.")
        kept = [
            name
            for name in names
            if name in source.explicit_columns
            or not (name in self._reserved_columns or column_roles.is_id_or_fold(self.data, name))
        ]
        return kept or names

    def _filter_frame(self, resolver: ColumnLayoutResolver, columns: Names) -> Names:
        """Drop bookkeeping columns, and columns with the truth's names if others can be the predictions."""
        table = resolver.table
        if not resolver.has_names:
            return columns
        names = [
            name
            for name in columns
            if normalize_key(name) in self.truth.label_indices
            or not (column_roles.is_bookkeeping(name) or name in self._reserved_columns)
        ]
        truth_copies = [name for name in names if self.data.find_column(name) in self.truth.columns.source_columns]
        others = [name for name in names if name not in truth_copies]
        if not others or len(truth_copies) != len(self.truth.names):
            return names
        if len(truth_copies) > 1 and not any(None not in match.columns for match in resolver.match_labels(others)):
            return names
        if len(truth_copies) == 1 and not resolver.filter_predictions(others):
            return names
        for name in truth_copies[:3]:
            if row_count := count_differing_rows(self.data, table, name, resolver.alignment):
                raise InputError(
                    f"Column {format_value(name)} of {table.source_name} has the truth's name but differs from it in "
                    f"{format_count(row_count, 'row')}, so it is a prediction, or the rows are paired wrongly. "
                    "Pass the id and the prediction columns alone."
                )
        return others


def _check_positional_models(models: Models) -> None:
    """Raise if out-of-fold predictions show that the rows have moved, and another model can only go by position."""
    moved = [model for model in models if model.alignment.is_moved]
    positional = [model for model in models if model.alignment.is_positional]
    if moved and positional:
        raise InputError(
            f"The data's rows have moved since %%folds predicted {format_value(moved[0].name)}, and "
            f"{format_value(positional[0].name)} does not record its rows, so it could be in either order. Store the "
            "predictions as columns before reordering the frame, or combine them with operators, as in (a + b) / 2."
        )


def _assign_names(resolved: list[tuple[PredictionSource, Models]]) -> Models:
    """Name each model: by the user's name for a source with one model, else by its column, else by a number."""
    occurrences = Counter(model.name for _, models in resolved for model in models)
    named: dict[Any, PredictionColumns] = {}
    for source, models in resolved:
        for number, model in enumerate(models, 1):
            name = model.name
            if source.name is not None and len(models) == 1:
                name = source.name
            elif source.name is not None and (name is None or occurrences[name] > 1):
                name = f"{source.name}.{number if name is None else name}"
            elif name is None:
                name = f"model {len(named) + 1}"
            elif occurrences[name] > 1:
                name = f"{name} ({len(named) + 1})"
            while name in named or name in _RESERVED_NAMES:
                name = f"{name} ({len(named) + 1})"
            named[name] = replace(model, name=name)
    return list(named.values())
