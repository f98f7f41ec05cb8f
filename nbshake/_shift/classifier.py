"""A cross-fitted score that tells test rows from training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from nbshake._shift.features import MAX_CATEGORY_COUNT
from nbshake._typing import BoolArray, FloatArray, IntArray
from nbshake._warnings import ignore_warnings

_MAX_FIT_ROW_COUNT = 80_000  # of each set
_MAX_SCORED_TEST_COUNT = 200_000
_MIN_SCREENING_Z = 2.0  # for a feature to enter the linear model
_BLOCK_ROW_COUNT = 100_000
_MIN_HIGH_CARDINALITY = 20  # categories, for a feature to enter the naive Bayes model
_PRIOR_ROW_COUNT = 4  # per category, divided between the sets in proportion to their sizes
_MIN_DISTINCT_ROW_COUNT = 100


@dataclass(frozen=True)
class Classification:
    """`train_scores` covers every training row, and `test_scores` a sample of a large test set."""

    train_scores: FloatArray
    test_scores: FloatArray
    auc: float
    standard_error: float  # of `auc`


def classify_rows(
    matrix: FloatArray, is_categorical: BoolArray, train_count: int, group_codes: IntArray | None, seed: int
) -> Classification:
    """`matrix` has the training rows and then the test rows.

    Boosting finds any shape of difference. A linear model finds a smooth one with less noise, and naive Bayes one
    in categories that are too rare for boosting to split on, so the three are stacked.
    """
    rng = np.random.default_rng(seed)
    test_rows = np.sort(train_count + rng.permutation(len(matrix) - train_count)[:_MAX_SCORED_TEST_COUNT])
    rows = np.concatenate([np.arange(train_count), test_rows])
    is_test = rows >= train_count
    units = _find_units(matrix, is_categorical, rows, is_test, group_codes)
    fold_count = 2 if min(train_count, len(test_rows)) > _MAX_FIT_ROW_COUNT else 5
    folds = _assign_folds(units, is_test, fold_count, rng)
    model_classes = (_BoostingModel, _LinearModel, _NaiveBayesModel)
    logits = np.zeros((len(rows), len(model_classes)))
    for fold in range(fold_count):
        fit_indices = _sample_each_set(np.flatnonzero(folds != fold), is_test, rng)
        if is_test[fit_indices].all() or not is_test[fit_indices].any():
            continue
        models = [
            model_class(matrix[rows[fit_indices]], is_test[fit_indices], is_categorical, seed)
            for model_class in model_classes
        ]
        held_out = np.flatnonzero(folds == fold)
        for start in range(0, len(held_out), _BLOCK_ROW_COUNT):
            indices = held_out[start : start + _BLOCK_ROW_COUNT]
            block = matrix[rows[indices]]
            logits[indices] = np.column_stack([model.predict(block) for model in models])
    sample = _sample_each_set(np.arange(len(rows)), is_test, rng)
    coefficients = LogisticRegression().fit(logits[sample], is_test[sample]).coef_[0].clip(0)
    scores = logits @ (coefficients if coefficients.any() else np.ones(len(model_classes)))
    return Classification(scores[:train_count], scores[train_count:], *_compute_auc(scores, is_test, units))


class _BoostingModel:
    def __init__(self, matrix: FloatArray, is_test: BoolArray, is_categorical: BoolArray, seed: int) -> None:
        minority_count = min(is_test.sum(), (~is_test).sum())
        self._columns = ~np.isnan(matrix).all(axis=0)
        self._upper_limits = np.where(is_categorical, MAX_CATEGORY_COUNT, np.inf)[self._columns].astype(matrix.dtype)
        self._offset = np.log(is_test.mean() / (1 - is_test.mean()))
        self._model = HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=int(np.clip(minority_count // 50, 30, 100)),
            max_leaf_nodes=int(np.clip(minority_count // 300, 4, 31)),
            min_samples_leaf=int(np.clip(minority_count // 5, 2, 20)),
            l2_regularization=1.0,
            categorical_features=is_categorical[self._columns],
            random_state=seed,
        )
        if self._columns.any():
            self._model.fit(self._select_inputs(matrix), is_test)

    def predict(self, matrix: FloatArray) -> FloatArray:
        if not self._columns.any():
            return np.zeros(len(matrix))
        return np.asarray(self._model.decision_function(self._select_inputs(matrix)) - self._offset)

    def _select_inputs(self, matrix: FloatArray) -> FloatArray:
        return np.minimum(matrix[:, self._columns], self._upper_limits)


class _NaiveBayesModel:
    """The sum of smoothed log frequency ratios, over the high-cardinality features that a chi-squared test selects."""

    def __init__(self, matrix: FloatArray, is_test: BoolArray, is_categorical: BoolArray, seed: int) -> None:
        self._log_ratios: dict[int, pd.Series] = {}
        test_share = is_test.mean()
        for column_index in np.flatnonzero(is_categorical):
            codes, categories = pd.factorize(matrix[:, column_index], use_na_sentinel=False)
            if len(categories) < _MIN_HIGH_CARDINALITY:
                continue
            counts = np.bincount(codes)
            test_counts = np.bincount(codes, is_test)
            chi_squared = ((test_counts - counts * test_share) ** 2 / counts).sum() / is_test.var()
            if chi_squared - len(counts) > _MIN_SCREENING_Z * np.sqrt(2 * len(counts)):
                ratios = (test_counts / test_share + _PRIOR_ROW_COUNT) / (
                    (counts - test_counts) / (1 - test_share) + _PRIOR_ROW_COUNT
                )
                self._log_ratios[int(column_index)] = pd.Series(np.log(ratios), categories)

    def predict(self, matrix: FloatArray) -> FloatArray:
        logits = np.zeros(len(matrix))
        for column_index, log_ratios in self._log_ratios.items():
            logits += log_ratios.reindex(matrix[:, column_index], fill_value=0.0).to_numpy()
        return logits


class _LinearModel:
    """Logistic regression on the clipped numbers whose means differ."""

    def __init__(self, matrix: FloatArray, is_test: BoolArray, is_categorical: BoolArray, seed: int) -> None:
        self._columns = np.flatnonzero(~is_categorical & ~np.isnan(matrix).all(axis=0))
        self._coefficients = np.zeros(len(self._columns))
        if not len(self._columns):
            return
        sample = matrix[:: max(len(matrix) // 5000, 1), self._columns]
        with ignore_warnings():  # a column can be missing in the whole sample
            self._low, self._median, self._high = np.nan_to_num(np.nanquantile(sample, [0.002, 0.5, 0.998], axis=0))
        values = self._center_features(matrix)
        stds = np.maximum(values.std(axis=0, dtype=np.float64), 1e-30)
        z_scores = (
            (values[is_test].mean(axis=0) - values[~is_test].mean(axis=0)) / stds * np.sqrt(len(values) * is_test.var())
        )
        self._intercept = 0.0
        if (is_used := np.abs(z_scores) > _MIN_SCREENING_Z).any():
            with ignore_warnings():  # separable sets do not converge, and need not
                model = LogisticRegression().fit(values[:, is_used] / stds[is_used], is_test)
            self._coefficients[is_used] = model.coef_[0] / stds[is_used]
            self._intercept = model.intercept_[0] - np.log(is_test.mean() / (1 - is_test.mean()))

    def predict(self, matrix: FloatArray) -> FloatArray:
        return (
            self._center_features(matrix) @ self._coefficients + self._intercept
            if self._coefficients.any()
            else np.zeros(len(matrix))
        )

    def _center_features(self, matrix: FloatArray) -> FloatArray:
        return np.nan_to_num(matrix[:, self._columns].clip(self._low, self._high) - self._median, copy=False)


def _find_units(
    matrix: FloatArray, is_categorical: BoolArray, rows: IntArray, is_test: BoolArray, group_codes: IntArray | None
) -> IntArray:
    """Keep groups together, or else copies of a row, which the classifier would recognize."""
    if group_codes is not None:
        return np.asarray(pd.factorize(group_codes[rows])[0])
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(matrix), np.uint64)
    for column in matrix.T:
        hashes += column.view(np.uint32) * np.uint64(2 * int(rng.integers(2**62)) + 1)
    codes, distinct = pd.factorize(hashes[rows])
    if len(distinct) > 0.3 * len(rows):
        return np.asarray(codes)
    # Most rows have copies. Many distinct numeric rows that seldom occur in both sets are duplicated records.
    # Otherwise the features are few and discrete, and the copies are the signal.
    is_duplicated = (
        len(distinct) >= _MIN_DISTINCT_ROW_COUNT
        and any(len(pd.unique(matrix[rows, index])) > len(distinct) / 2 for index in np.flatnonzero(~is_categorical))
        and np.isin(codes[is_test], codes[~is_test]).mean() < 0.1
    )
    return np.asarray(codes) if is_duplicated else np.arange(len(rows))


def _assign_folds(units: IntArray, is_test: BoolArray, fold_count: int, rng: np.random.Generator) -> IntArray:
    """Assign the units round-robin, ordered by their share of test rows, so that every fold has both sets."""
    test_shares = np.bincount(units, is_test) / np.bincount(units)
    fold_by_unit = np.empty(len(test_shares), np.intp)
    fold_by_unit[np.argsort(test_shares + 1e-3 * rng.random(len(test_shares)))] = (
        np.arange(len(test_shares)) % fold_count
    )
    return fold_by_unit[units]


def _sample_each_set(indices: IntArray, is_test: BoolArray, rng: np.random.Generator) -> IntArray:
    sets = (indices[is_test[indices] == value] for value in (False, True))
    return np.concatenate([np.sort(rng.permutation(members)[:_MAX_FIT_ROW_COUNT]) for members in sets])


def _compute_auc(scores: FloatArray, is_test: BoolArray, units: IntArray) -> tuple[float, float]:
    """Return the AUC, and DeLong's standard error with the placements summed by unit."""
    placements = rankdata(scores)
    for members in (is_test, ~is_test):
        placements[members] = (placements[members] - rankdata(scores[members])) / (~members).sum()
    auc = float(placements[is_test].mean())
    influences = np.where(is_test, (placements - auc) / is_test.sum(), (1 - placements - auc) / (~is_test).sum())
    return auc, float(np.sqrt((np.bincount(units, influences) ** 2).sum()))
