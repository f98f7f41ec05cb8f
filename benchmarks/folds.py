"""Balance and speed of 5 folds, compared with iterative-stratification, splitkit and scikit-learn."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import splitkit
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.formatting import format_duration, format_ratio, print_table
from benchmarks.timing import measure_time
from nbshake import make_folds
from tests.support.datasets import BENGALI_TARGETS, DATA_DIRECTORY, load_dataset

_CELL_LEGEND = "Violations / size range / time"


def count_violations(indicators: np.ndarray, fold_indices: list[np.ndarray]) -> int:
    """Count the (fold, label) pairs whose row count is outside the floor and ceiling of the expected count."""
    counts = np.array([indicators[indices].sum(axis=0) for indices in fold_indices])
    expected_counts = indicators.sum(axis=0) / len(fold_indices)
    return int(((counts < np.floor(expected_counts)) | (counts > np.ceil(expected_counts))).sum())


def format_cell(indicators: np.ndarray, fold_indices: list[np.ndarray], seconds: float) -> str:
    """Format the violation count, the largest minus the smallest fold size, and the time."""
    size_range = np.ptp([len(indices) for indices in fold_indices])
    return f"{count_violations(indicators, fold_indices):,} / {size_range:,} / {format_duration(seconds)}"


def get_validation_indices(splitter: Any, *arrays: Any) -> list[np.ndarray]:
    return [validation_indices for _, validation_indices in splitter.split(*arrays)]


def split_with_splitkit(labels: pd.DataFrame, groups: np.ndarray | pd.Series) -> list[np.ndarray]:
    split = splitkit.split(
        labels.copy().assign(_group=groups),
        ratios=[0.2] * 5,
        group_col="_group",
        count_cols=list(labels),
        class_weights="uniform",
        unstratifiable="keep",
        seed=0,
    )
    return list(split.indices.values())


def load_multilabel_datasets() -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each dataset's name and 0/1 label columns."""
    yield "Freesound", load_dataset("freesound2019/train_curated")["labels"].str.get_dummies(",")
    for path in sorted(DATA_DIRECTORY.glob("mulan/*.csv.gz")):
        yield path.name.split(".")[0], pd.read_csv(path)
    yield "iMet", load_dataset("labels/imet2019")["attribute_ids"].str.get_dummies(" ").astype(np.uint8)


def compare_multilabel_folds(max_dataset_count: int | None) -> Iterator[list[str]]:
    for name, labels in islice(load_multilabel_datasets(), max_dataset_count):
        indicators = labels.to_numpy()
        seconds, folds = measure_time(partial(make_folds, labels, stratify=list(labels)), 5)
        seven_fold_indices = get_validation_indices(make_folds(labels, 7, stratify=list(labels)))
        splitter = MultilabelStratifiedKFold(5, shuffle=True, random_state=0)
        iterative_timing = measure_time(partial(get_validation_indices, splitter, indicators, indicators), 1)
        splitkit_timing = measure_time(partial(split_with_splitkit, labels, np.arange(len(labels))), 1)
        yield [
            f"{name} ({len(labels):,} x {labels.shape[1]:,})",
            format_cell(indicators, iterative_timing.result, iterative_timing.seconds),
            format_cell(indicators, splitkit_timing.result, splitkit_timing.seconds),
            format_cell(indicators, get_validation_indices(folds), seconds),
            format_ratio(iterative_timing.seconds / seconds),
            f"{count_violations(indicators, seven_fold_indices):,}",
        ]


def load_grouped_datasets() -> Iterator[tuple[str, pd.DataFrame, str, list[str]]]:
    """Yield each dataset's name, frame, group column and label columns."""
    data = load_dataset("labels/ranzcr")
    yield "RANZCR by patient", data, "PatientID", list(data.columns[1:-1])
    data = load_dataset("labels/moa")
    yield "MoA by drug", data, "drug_id", list(data.columns[2:])
    yield "Bengali by grapheme", load_dataset("bengali/sample"), "grapheme", BENGALI_TARGETS


def compare_grouped_folds(max_dataset_count: int | None, generated_row_count: int) -> Iterator[list[str]]:
    for name, data, group_column, label_columns in islice(load_grouped_datasets(), max_dataset_count):
        labels = data[label_columns]
        if label_columns == BENGALI_TARGETS:
            labels = pd.get_dummies(labels, columns=label_columns, dtype=int)
        seconds, folds = measure_time(partial(make_folds, data, stratify=label_columns, group=group_column))
        peer_seconds, peer_indices = measure_time(partial(split_with_splitkit, labels, data[group_column]), 1)
        yield [
            name,
            f"splitkit: {format_cell(labels.to_numpy(), peer_indices, peer_seconds)}",
            format_cell(labels.to_numpy(), get_validation_indices(folds), seconds),
            format_ratio(peer_seconds / seconds),
        ]
    yield compare_with_scikit_learn(generated_row_count)


def compare_with_scikit_learn(row_count: int) -> list[str]:
    rng = np.random.default_rng(0)
    group_count = row_count // 10
    data = pd.DataFrame({"y": rng.integers(10, size=row_count), "group": rng.integers(group_count, size=row_count)})
    seconds, folds = measure_time(partial(make_folds, data, stratify="y", group="group"))
    run_peer = partial(get_validation_indices, StratifiedGroupKFold(5), data, data["y"], data["group"])
    peer_seconds, peer_indices = measure_time(run_peer, 1)
    indicators = np.eye(10)[data["y"]]
    return [
        f"{row_count:,} rows in {group_count:,} groups (generated)",
        f"`StratifiedGroupKFold`: {format_cell(indicators, peer_indices, peer_seconds)}",
        format_cell(indicators, get_validation_indices(folds), seconds),
        format_ratio(peer_seconds / seconds),
    ]


def run_benchmark(quick: bool) -> None:
    max_dataset_count = 1 if quick else None
    peers = ["iterative-stratification", "splitkit"]
    print_table(
        [_CELL_LEGEND, *peers, "nbshake", f"Speedup over {peers[0]}", "Violations at 7 folds"],
        compare_multilabel_folds(max_dataset_count),
    )
    print_table(
        [_CELL_LEGEND, "Peer", "nbshake", "Speedup"],
        compare_grouped_folds(max_dataset_count, generated_row_count=4000 if quick else 400_000),
    )
