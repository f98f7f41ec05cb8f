"""Which columns of a source form a model. `LAYOUT_RULES` decides, and docs/inputs.md prints it."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbshake._data.column_roles import is_prediction, is_score_column
from nbshake._data.encoding import (
    has_numpy_numeric_dtypes,
    is_number_text,
    is_numeric,
    normalize_key,
    sample_keys,
    to_matrix,
)
from nbshake._data.label_matching import LabelMatch, find_common_prefix, match_labels
from nbshake._data.label_order import MAX_SAMPLE_CELLS, ScoreSample, check_column_order, check_positive_class
from nbshake._data.multilabel import contains_lists
from nbshake._data.prediction_type import PredictionType
from nbshake._data.row_alignment import RowAlignment
from nbshake._data.sources import PredictionSource, requires_matrix
from nbshake._data.table import Table
from nbshake._data.truth import Truth
from nbshake._diagnostics import InputError, format_count, format_suggestion, format_value, format_values
from nbshake._validation import check_limit

Names = list[Hashable]


@dataclass(frozen=True)
class PredictionColumns:
    """One model's columns in `table`. With `is_per_label`, they follow the truth's labels."""

    name: Any
    table: Table
    columns: Names
    alignment: RowAlignment
    is_per_label: bool = False
    description: str = ""
    source_column: Hashable | None = None  # the column of vectors that `table` expands


Models = list[PredictionColumns]


class ColumnLayoutResolver:
    def __init__(
        self,
        data: Table,
        truth: Truth,
        prediction_type: PredictionType,
        source: PredictionSource,
        alignment: RowAlignment,
    ) -> None:
        self.data, self.truth, self.prediction_type, self.source, self.alignment = (
            data,
            truth,
            prediction_type,
            source,
            alignment,
        )
        self.table = table = source.table
        self.is_selected = source.selected_columns is not None
        self.has_names = self.is_selected or (table.is_frame and table.columns != list(range(len(table.columns))))
        self.is_flat_list = len(source.explicit_columns) > 1 and not source.is_nested
        self.is_per_label = len(truth.classes) < 2 and truth.numbers is None
        self.requires_matrix = requires_matrix(truth, prediction_type)

    def resolve(self, names: Names) -> Models:
        """Apply the first rule that fits, and then the rules again to any columns left that could be models."""
        models = next(filter(None, (rule.apply(self, names) for rule in LAYOUT_RULES)), None)
        if models is None:
            raise self._build_width_error(names)
        used = {name for model in models for name in [model.source_column, *model.columns]}
        remaining = [name for name in names if name not in used]
        if not self.is_selected:
            remaining = [] if self.requires_matrix else self.filter_predictions(remaining)
        return models + self.resolve(remaining) if remaining else models

    def filter_predictions(self, names: Names) -> Names:
        if self.is_selected or not self.table.is_frame:
            return names
        return [
            name
            for name in names
            if is_prediction(self.table.get_column(name), self.data, self.truth, self.prediction_type)
        ]

    def match_labels(self, names: Names) -> list[LabelMatch]:
        return (
            match_labels(names, list(self.truth.label_indices), is_strict=not self.has_names)
            if self.table.is_frame
            else []
        )

    def build_model(self, names: Names, description: str = "", is_per_label: bool = False) -> PredictionColumns:
        is_anonymous = not self.has_names if len(names) > 1 else self.table.is_bare or self.table.columns in ([0], [""])
        name = None if is_anonymous else names[0] if len(names) == 1 else _find_shared_name(names)
        return PredictionColumns(name, self.table, names, self.alignment, is_per_label, description)

    def _sample_scores(self, names: Names) -> ScoreSample | None:
        """Return a fixed sample of the finite rows of numeric columns with their truth, or None."""
        sample_size = min(len(self.data), MAX_SAMPLE_CELLS // max(len(names), 20))
        row_indices = np.sort(np.random.default_rng(0).choice(len(self.data), sample_size, replace=False))
        source_indices = row_indices if self.alignment.indices is None else self.alignment.indices[row_indices]
        frame = self.table.get_columns(names).take(source_indices)
        if not self.is_per_label or not (has_numpy_numeric_dtypes(frame) or all(is_numeric(frame[x]) for x in frame)):
            return None
        scores = to_matrix(frame, self.table.source_name)
        is_finite = np.isfinite(scores).all(axis=1)
        return ScoreSample(scores[is_finite], self.truth.matrix[row_indices[is_finite]]) if is_finite.any() else None

    def _are_class_scores(self, names: Names, is_presumed: bool) -> bool:
        """Decide by their values whether columns that could each be a model are one model's class scores."""
        if (sample := self._sample_scores(names)) is None:
            return False
        if sample.is_normalized or not (sample.scores % 1).any():
            return sample.is_normalized
        if self.truth.is_binary:
            if is_presumed and sample.mean_correlation < -0.5:
                raise InputError(
                    f"The two columns of {self.table.source_name} could be one model's logits or two models. Apply a "
                    "softmax, or pass each model under its own name."
                )
            return False
        if self.prediction_type == PredictionType.RAW and (sample.scores.min() < 0 or sample.scores.max() > 1):
            return False
        if len(names) != len(self.truth.labels):
            return is_presumed
        return sample.peaks_on_own_label or (is_presumed and sample.mean_correlation < 0.1)

    def read_nested_list(self, names: Names) -> Models:
        return [self.build_model(names)] if self.prediction_type == PredictionType.RAW and self.source.is_nested else []

    def read_regression_columns(self, names: Names) -> Models:
        if self.truth.is_mixed and all(is_numeric(self.table.get_column(name)) for name in names):
            return self._split_columns(names)  # numbers cannot predict the truth's text column
        return self._split_columns(names) if self.truth.numbers is not None and not self.requires_matrix else []

    def read_label_lists(self, names: Names) -> Models:
        takes_lists = self.truth.label_sets is not None and self.prediction_type in (
            PredictionType.CLASSES,
            PredictionType.RAW,
        )
        if not (takes_lists or self.prediction_type == PredictionType.RANKED_LABELS) or has_numpy_numeric_dtypes(
            self.table.get_columns(names)
        ):
            return []
        if self.has_names and any(None not in match.columns for match in self.match_labels(names)):
            return []
        text_columns = [name for name in names if self._contains_labels(name)]
        if text_columns and len(names) > 1 and (self.source.is_nested or not self.has_names):
            return [self.build_model(names, "a column per guess")]
        text_columns = self.filter_predictions(text_columns) if len(names) > 1 else text_columns
        return [self.build_model([name]) for name in text_columns]

    def _contains_labels(self, name: Hashable) -> bool:
        column = self.table.get_column(name)
        if contains_lists(column):
            return not self._contains_score_vectors(name)
        keys = sample_keys(column)
        return not is_numeric(column) and any(
            key in self.truth.label_indices or not is_number_text(key) for key in keys
        )

    def _contains_score_vectors(self, name: Hashable) -> bool:
        column = self.table.get_column(name)
        cells = [np.asarray(cell) for cell in column.iloc[:20]] if contains_lists(column) else []
        if not cells or any(cell.shape != (len(self.truth.labels),) or cell.dtype.kind not in "biuf" for cell in cells):
            return False
        is_multi_hot = len(self.truth.labels) > 2 and bool(np.isin(cells, (0, 1)).all())
        return (
            self.prediction_type in (PredictionType.NUMBERS, PredictionType.SCORES, PredictionType.LABEL_SCORES)
            or is_multi_hot
            or bool((np.array(cells) % 1).any())
        )

    def read_score_vectors(self, names: Names) -> Models:
        models = []
        for name in filter(self._contains_score_vectors, names[:1000]):
            table = Table(self.table.get_column(name).tolist(), self.table.source_name)
            resolver = ColumnLayoutResolver(
                self.data, self.truth, self.prediction_type, PredictionSource(None, table), self.alignment
            )
            model = resolver._build_positional_model(table.columns)
            models.append(replace(model, name=self.build_model([name]).name, source_column=name))
        return models

    def read_named_columns(self, names: Names) -> Models:
        matches = [match for match in self.match_labels(names) if None not in match.columns]
        if not self.requires_matrix and all(
            map(is_number_text, self.truth.label_indices)
        ):  # m0 and m1 may be two models
            matches = [match for match in matches if self._is_named_after_classes(match)]
        if len(matches) > 1 and not self.is_selected:
            raise InputError(
                f"The columns of {self.table.source_name} match the labels in more than one way, as with "
                f"{format_values([match.columns[0] for match in matches])}. Pass each model as a frame or range."
            )
        matched = {name for match in matches for name in match.columns}
        return [self._build_named_model(match, matched) for match in matches]

    def _is_named_after_classes(self, match: LabelMatch) -> bool:
        affix = match.prefix + match.suffix
        if not self.has_names or (affix and not re.search("(?i)class|prob|label|logit", affix)):
            is_presumed = not self.is_flat_list
            all_columns = match.columns + self._find_extra_classes(match, set())
            sample = self._sample_scores(all_columns)
            return (sample is not None and sample.is_normalized) or self._are_class_scores(match.columns, is_presumed)
        sample = self._sample_scores(match.columns)
        return sample is None or sample.mean_correlation < 0.1 or sample.peaks_on_own_label

    def _find_extra_classes(self, match: LabelMatch, excluded: set[Hashable]) -> Names:
        """Return the columns for classes that are never true. Probabilities that sum to 1 without them have none."""
        extra = [
            name
            for name in (match.extra_columns if self.is_per_label else [])
            if name not in excluded
            and (self.is_selected or self.data.find_column(name) is None)
            and is_score_column(self.table.get_column(name))
        ]
        if extra and (sample := self._sample_scores(match.columns + extra)) is not None:
            errors = np.abs(np.cumsum(sample.scores, axis=1)[:, [len(match.columns) - 1, -1]] - 1).max(axis=0)
            return [] if errors[0] < 0.05 < errors[1] else extra
        return extra

    def _build_named_model(self, match: LabelMatch, matched: set[Hashable]) -> PredictionColumns:
        extra = self._find_extra_classes(match, matched)
        description = "columns by name" + (f" (never true: {format_values(extra, 3)})" if extra else "")
        name = (match.prefix + match.suffix).strip("_ .-") if self.is_selected else None
        return replace(self.build_model(match.columns + extra, description, self.is_per_label), name=name or None)

    def read_ranked_guesses(self, names: Names) -> Models:
        if self.prediction_type != PredictionType.RANKED_LABELS or (self.has_names and not self.is_selected):
            return []
        head = self.table.get_columns(names).dropna(how="all").iloc[:200].to_numpy()
        # Out-of-fold guesses are floats if a row is NaN. With a column per label, floats may also be ranks.
        is_float = head.dtype.kind == "f" and len(names) < len(self.truth.labels)
        if head.dtype.kind not in "iu" and not is_float:
            return []
        if is_float or len(names) == len(self.truth.labels):  # as from argsort, or else integer scores
            is_distinct = all(len(set(row)) == len(row) for row in head.tolist())
            if not (
                is_distinct
                and len(head) > 0
                and len(names) > 2
                and set(map(normalize_key, np.unique(head))) <= set(self.truth.label_indices)
            ):
                return []
        is_one_model = self.source.is_nested or not self.has_names
        return [replace(self.build_model(names, "a column per guess"), name=None)] if is_one_model else []

    def read_positional_columns(self, names: Names) -> Models:
        is_unordered_frame = self.has_names and not self.is_selected
        if is_unordered_frame or len(names) != len(self.truth.labels):
            is_function_input = self.prediction_type == PredictionType.RAW and not self.has_names and len(names) > 2
            return [self.build_model(names)] if is_function_input and self._are_class_scores(names, True) else []
        if self.prediction_type == PredictionType.RAW and self.requires_matrix and self.is_flat_list:
            raise InputError(
                f"pred={names!r} could be one model with a column per truth column, or {len(names)} models. Nest "
                "it for one model, as in pred=[[...]] (in a magic, a range), or pass a mapping by name."
            )
        if not self.requires_matrix and not self._are_class_scores(names, not self.is_flat_list):
            return []
        match = next(iter(self.match_labels(names)), None)
        may_be_numbered = self.is_selected or not all(map(is_number_text, self.truth.label_indices))
        if match is not None and not may_be_numbered and not self.has_names:
            raise InputError(
                f"The columns 0..{len(names) - 1} of {self.table.source_name} could be classes or positions. Name "
                "them, as in pd.DataFrame(probabilities, columns=model.classes_), or pass .to_numpy()."
            )
        if match is not None and not (may_be_numbered and _is_consecutively_numbered(names)):
            raise self._build_partial_match_error(names, match)
        return [self._build_positional_model(names)]

    def _build_positional_model(self, names: Names) -> PredictionColumns:
        truth = self.truth
        if len(names) != len(truth.labels):
            raise self._build_width_error(names)
        if truth.array_order is None:
            raise InputError(
                f"The columns of {self.table.source_name} have no class names, and the classes "
                f"{format_values(truth.labels)} could be in that order or in scikit-learn's "
                f"({format_values(sorted(truth.labels))}). Name them, as in pd.DataFrame(probabilities, "
                "columns=model.classes_)."
            )
        ordered = [names[index] for index in np.argsort(truth.array_order)]
        has_natural_order = not isinstance(truth.labels[0], str) and _is_consecutively_numbered(names)
        is_checked = len(truth.names) == 1 and 1 < len(names) <= 2000 and not has_natural_order
        if is_checked and (sample := self._sample_scores(ordered)) is not None:
            check_column_order(sample, truth, self.table.source_name)
        return replace(self.build_model(names, "columns in label order", self.is_per_label), columns=ordered)

    def read_single_columns(self, names: Names) -> Models:
        takes_one_label = len(names) == len(self.truth.names) == 1 and self.prediction_type in (
            PredictionType.CLASSES,
            PredictionType.RANKED_LABELS,
        )
        if self.requires_matrix and not takes_one_label:
            if self.prediction_type != PredictionType.RAW:
                return []
            if not self.is_selected:
                return [replace(self.build_model(self.filter_predictions(names) or names), name=None)]
        elif (
            not self.truth.is_binary
            and self.prediction_type != PredictionType.RAW
            and (matches := self.match_labels(names))
        ):
            matched = [name for name in matches[0].columns if name is not None]
            if 1 < len(matched) < len(self.truth.labels) and is_score_column(self.table.get_column(matched[0])):
                raise self._build_partial_match_error(names, matches[0])
        return self._split_columns(names)

    def _split_columns(self, names: Names) -> Models:
        check_limit("models", len(names), "Compare fewer at a time.")
        predictions = names if len(names) == 1 else self.filter_predictions(names)
        if not predictions:
            raise InputError(
                f"None of the columns of {self.table.source_name} ({format_values(names)}) looks like a prediction of "
                f"{self.truth.description}. Pass the id and the prediction columns alone."
            )
        for name in predictions if self.truth.is_binary and self.prediction_type != PredictionType.RAW else []:
            self._check_positive_class(name, is_only_column=len(predictions) == 1)
        return [self.build_model([name]) for name in predictions]

    def _check_positive_class(self, name: Hashable, is_only_column: bool) -> None:
        truth = self.truth
        if (
            is_only_column
            and not any(map(is_number_text, truth.label_indices))
            and is_numeric(self.table.get_column(name))
        ):
            patterns = (rf"(?i)(?<![^\W_]){re.escape(label)}(?![^\W_])" for label in truth.label_indices)
            names_negative, names_positive = (re.search(pattern, normalize_key(name)) for pattern in patterns)
            if names_negative and not names_positive:
                raise InputError(
                    f"Column {format_value(name)} is named after {format_value(truth.labels[0])}, but a single column "
                    f"must score the positive class, {format_value(truth.labels[1])}. Pass Metric(name, "
                    f"pos_label={truth.labels[0]!r}) (in a magic, --pos-label), or a column for each class."
                )
        names_class_zero = re.search(r"(?i)(class|prob|label)\D*0$", str(name)) is not None
        is_known = truth.has_known_positive and not truth.is_order_ambiguous and not names_class_zero
        is_assumed = not truth.has_pos_label and not is_known
        if is_assumed and (sample := self._sample_scores([name])) is not None:
            is_hard_label = set(map(normalize_key, np.unique(sample.scores)[:3])) <= set(truth.label_indices)
            source_name = self.table.source_name if self.table.is_bare else f"column {format_value(name)}"
            if not is_hard_label:
                both = np.hstack([1 - sample.scores, sample.scores])
                check_positive_class(replace(sample, scores=both), truth, source_name)

    def _build_partial_match_error(self, names: Names, match: LabelMatch) -> InputError:
        labels = self.truth.labels
        absent = [label for label, column in zip(labels, match.columns, strict=True) if column is None]
        suggestion = (
            format_suggestion(absent[0], [name for name in names if name not in match.columns]) if absent else ""
        )
        return InputError(
            f"There is no column in {self.table.source_name} for {len(absent)} of the {len(labels)} labels: "
            f"{format_values(absent)}. Add or rename columns, so that each label has one. {suggestion}".strip()
        )

    def _build_width_error(self, names: Names) -> InputError:
        if matches := self.match_labels(names):
            return self._build_partial_match_error(names, matches[0])
        hint = "Give one model's columns as a frame, an array, a range 'first:last' or a nested list."
        if self.has_names and not self.is_selected:
            hint = "Name the columns after them, or pass an array in that order."
        return InputError(
            f"A model needs a column for each of the truth's {len(self.truth.labels)} labels: "
            f"{format_values(self.truth.labels)}. Found {format_count(len(names), 'column')} in "
            f"{self.table.source_name}: {format_values(names)}. {hint} {self.table.diagnose_csv_parsing()}".strip()
        )


def _find_shared_name(names: Names) -> str:
    return find_common_prefix([str(name) for name in names]).strip("_ .-") or f"{names[0]}:{names[-1]}"


def _is_consecutively_numbered(names: Names) -> bool:
    """Return whether names such as p0, p1, p2 count the columns from 0 or 1, and so name no class."""
    numbers = [re.findall(r"\d+", str(name))[-1:] for name in names]
    return any(numbers == [[str(start + index)] for index in range(len(names))] for start in (0, 1))


@dataclass(frozen=True)
class LayoutRule:
    condition: str
    reading: str
    apply: Callable[[ColumnLayoutResolver, Names], Models]


LAYOUT_RULES = (
    LayoutRule("A nested list of columns, for your own function", "one model", ColumnLayoutResolver.read_nested_list),
    LayoutRule(
        "The truth is one column of numbers", "a model per column", ColumnLayoutResolver.read_regression_columns
    ),
    LayoutRule("Cells hold label sets or guesses", "a model per column", ColumnLayoutResolver.read_label_lists),
    LayoutRule("Cells hold a score per label", "a model per column", ColumnLayoutResolver.read_score_vectors),
    LayoutRule("Columns are named after all labels", "one model, by name", ColumnLayoutResolver.read_named_columns),
    LayoutRule(
        "Integer columns, for `map@K`", "one model, a guess per column", ColumnLayoutResolver.read_ranked_guesses
    ),
    LayoutRule(
        "An array, range or list has a column per label",
        "one model, in label order",
        ColumnLayoutResolver.read_positional_columns,
    ),
    LayoutRule("One value per row is enough", "a model per column", ColumnLayoutResolver.read_single_columns),
)
