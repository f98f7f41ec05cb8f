"""`measure_shift`."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.row_identity import RowIdentity
from nbshake._data.table import Table, is_frame, read_data
from nbshake._diagnostics import Diagnostic, DiagnosticKind, InputError, format_count, format_value, format_values
from nbshake._result import Call
from nbshake._shift.classifier import classify_rows
from nbshake._shift.distributions import build_histogram, measure_distance
from nbshake._shift.features import encode_feature
from nbshake._shift.result import Shift
from nbshake._shift.selection import FeatureSelection, join_column, select_features
from nbshake._shift.strata import build_strata, measure_unsupported_share
from nbshake._typing import ColumnsLike, DataFrameLike, FloatArray, IntArray
from nbshake._validation import check_limit, validate_seed

_MIN_ROW_COUNT = 20  # of each frame
_SIGNIFICANT_Z = 2.8  # a cross-fitted AUC varies more than its standard error says
_MIN_AUC = 0.505
_MAX_UNSUPPORTED_SHARE = 0.1
_MIN_REPORTED_UNSEEN_SHARE = 0.01
_MIN_REPORTED_CONSTANT_DISTANCE = 0.02
_HISTOGRAM_COUNT = 12


def measure_shift(
    train: DataFrameLike,
    test: DataFrameLike,
    *,
    features: ColumnsLike | None = None,
    group: ColumnsLike | None = None,
    seed: int = 0,
) -> Shift:
    """Measure how the test rows differ from the training rows.

    Parameters
    ----------
    train, test : DataFrame
        pandas or polars frames, with numbers, categories, text, dates and missing values as they come.
    features : column names or range, optional
        By default, the shared columns other than ids, row counters, fold columns, and those named as a truth or a
        prediction.
    group : column names or False, optional
        Rows of one group, such as a patient, are held out together. By default, an id column that repeats and whose
        test values are mostly new; False for none.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Shift
        `auc`, `features`, `weights` and `problems`. Pass it to `simulate` as `shift`.

    Raises
    ------
    InputError
        If the frames share no feature, or one has under 20 rows.

    See Also
    --------
    simulate : Forecast the scores on a test set with these features.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> train, test = (pd.DataFrame(rng.normal([0, age], size=(500, 2)), columns=["bmi", "age"]) for age in (0, 1))
    >>> measure_shift(train, test).features.index[0]
    'age'
    """
    call = Call(train, {name: value for name, value in locals().items() if name != "train"})
    return replace(measure_table_shift(read_data(train), test, features, group, validate_seed(seed), {}), call=call)


def measure_table_shift(
    train: Table, test_frame: Any, features: Any, group: Any, seed: int, known_roles: Mapping[Hashable, str]
) -> Shift:
    if not is_frame(test_frame):
        raise InputError(f"The test set must be a pandas or polars frame, not a {type(test_frame).__name__}.")
    test = Table(test_frame, "the test frame")
    if min(len(train), len(test)) < _MIN_ROW_COUNT:
        raise InputError(
            f"A shift needs {_MIN_ROW_COUNT} or more rows in each frame, and there are {len(train):,} training and "
            f"{len(test):,} test rows. A code competition's placeholder test file is too small."
        )
    selection = select_features(train, test, features, group, known_roles)
    check_limit(
        "rows x features",
        (len(train) + len(test)) * len(selection.names),
        "Pass fewer features, or samples of the rows.",
    )
    inputs, is_categorical, distances, histograms, unseen_categories = [], [], {}, {}, {}
    for name in selection.names:
        feature = encode_feature(join_column(train, test, name).rename(name), len(train))
        # float32 halves the memory; without the offset it would round away the differences between dates.
        offset = 0 if feature.kind == "category" else np.nan_to_num(np.fmin.reduce(np.abs(feature.values[:100])))
        primary_values = feature.values if feature.category_codes is None else feature.category_codes
        inputs += [(values - offset).astype(np.float32) for values in (primary_values, *feature.extra_values)]
        is_categorical += [feature.kind == "category", *(False for _ in feature.extra_values)]
        distances[name] = measure_distance(feature, len(train))
        histograms[name] = build_histogram(feature, len(train))
        if feature.unseen_shares is not None and len(feature.unseen_shares):
            unseen_categories[name] = feature.unseen_shares
    matrix: np.ndarray = np.array(inputs).T
    del inputs
    scores = classify_rows(matrix, np.array(is_categorical), len(train), selection.group_codes, seed)
    is_shifted = scores.auc > max(0.5 + _SIGNIFICANT_Z * scores.standard_error, _MIN_AUC)
    strata: IntArray = np.zeros(len(train), np.intp)
    test_shares: FloatArray = np.ones(1)
    unsupported_share = 0.0
    if is_shifted:
        strata, test_shares = build_strata(scores.train_scores, scores.test_scores)
        unsupported_share = measure_unsupported_share(scores.train_scores, scores.test_scores)
    index = pd.Index(list(distances), name="feature", tupleize_cols=False)
    ranking = pd.Series(list(distances.values()), index, name="distance").sort_values(ascending=False, kind="stable")
    return Shift(
        auc=scores.auc,
        is_shifted=is_shifted,
        features=ranking,
        histograms={name: histograms[name] for name in ranking.index[:_HISTOGRAM_COUNT]},
        unseen_categories=unseen_categories,
        unsupported_share=unsupported_share,
        left_out=selection.left_out,
        reading=_describe_input(len(train), len(test), selection),
        diagnostics=(
            *_check_overlap(unsupported_share, ranking),
            *_check_unseen_categories(unseen_categories),
            *(_check_constant_features(test, ranking) if is_shifted and features is None else ()),
        ),
        strata=strata,
        test_shares=test_shares,
        rows=RowIdentity.from_table(train),
    )


def _describe_input(train_count: int, test_count: int, selection: FeatureSelection) -> str:
    names_by_reason: dict[str, list[Hashable]] = {}
    for name, reason in selection.left_out.items():
        names_by_reason.setdefault(reason, []).append(name)
    left_out = "; ".join(f"{format_values(names)} ({reason})" for reason, names in names_by_reason.items())
    sentences = [
        f"{train_count:,} training and {test_count:,} test rows, on {format_count(len(selection.names), 'feature')}."
    ]
    if selection.group_names:
        sentences.append(f"Groups of {format_values(selection.group_names)} are held out whole.")
    return " ".join([*sentences, f"Left out: {left_out}."] if left_out else sentences)


def _check_overlap(unsupported_share: float, distances: pd.Series) -> Iterator[Diagnostic]:
    if unsupported_share <= _MAX_UNSUPPORTED_SHARE:
        return
    cause = f"The most shifted feature is {format_value(distances.index[0])}."
    if separating := distances.index[distances > 0.95].tolist():
        cause = (
            f"{format_values(separating)} alone can separate the sets; if no model uses that, leave it out of features."
        )
    yield Diagnostic(
        DiagnosticKind.POOR_OVERLAP,
        f"{unsupported_share:.0%} of the test set has no similar training rows, so its score cannot be forecast. "
        f"{cause}",
    )


def _check_constant_features(test: Table, distances: pd.Series) -> Iterator[Diagnostic]:
    shifted_names = distances.index[distances > _MIN_REPORTED_CONSTANT_DISTANCE]
    if names := [name for name in shifted_names if test.get_column(test.find_column(name)).nunique(dropna=False) == 1]:
        yield Diagnostic(
            DiagnosticKind.CONSTANT_FEATURE,
            f"The test frame has a single value in {format_values(names)}, which counts as a shift. If that is a "
            "placeholder for the truth, drop the column from the test frame.",
        )


def _check_unseen_categories(unseen_categories: dict[Hashable, pd.Series]) -> Iterator[Diagnostic]:
    for name, shares in unseen_categories.items():
        if shares.sum() >= _MIN_REPORTED_UNSEEN_SHARE:
            yield Diagnostic(
                DiagnosticKind.UNSEEN_CATEGORY,
                f"In {shares.sum():.0%} of the test rows, {format_value(name)} has a value that no training row has: "
                f"{format_values(shares.index.tolist())}.",
            )
