"""Time to parse delimited labels, align predictions by id and validate values, without scoring."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.formatting import SPEEDUP_HEADER, format_duration, format_ratio, format_speedup_cells, print_table
from benchmarks.timing import measure_time
from nbshake._data.loader import PredictionLoader
from nbshake._data.prediction_type import PredictionType
from nbshake._data.scored_rows import ScoredRows
from nbshake._data.table import read_data
from nbshake._data.truth import read_truth
from tests.support.datasets import load_dataset


def load_predictions(data: pd.DataFrame, predictions: pd.DataFrame, prediction_type: PredictionType) -> list[object]:
    frame = read_data(data)
    truth = read_truth(frame, "labels", None, prediction_type)
    return list(PredictionLoader(ScoredRows(frame, frame), truth, predictions, prediction_type, None, None, []))


def measure_generated_input(row_count: int) -> float:
    rng = np.random.default_rng(0)
    label_names = np.array([f"tag{index}" for index in range(20)], dtype=object)
    data = pd.DataFrame({"id": [f"{index:x}.wav" for index in rng.permutation(row_count)]})
    data["labels"] = rng.choice(label_names, row_count) + "," + rng.choice(label_names, row_count)
    predictions = pd.DataFrame(rng.random((row_count, 20), np.float32), columns=label_names).assign(id=data["id"])
    shuffled = predictions.sample(frac=1, random_state=0)
    return measure_time(partial(load_predictions, data, shuffled, PredictionType.LABEL_SCORES), 7).seconds


def compare_with_pandas(max_row_count: int | None) -> Iterator[list[str]]:
    data = load_dataset("labels/imet2019").rename(columns={"attribute_ids": "labels"})[:max_row_count]
    predicted_labels = data.rename(columns={"labels": "prediction"}).sample(frac=1, random_state=0)
    parse_seconds, indicators = measure_time(partial(data["labels"].str.get_dummies, " "), 1)
    label_ids = sorted(map(int, indicators.columns))
    scores = pd.DataFrame(np.random.default_rng(0).random(indicators.shape, np.float32), columns=label_ids)
    scores["id"] = predicted_labels["id"].to_numpy()
    for name, predictions, prediction_type in (
        ("Predictions as delimited labels", predicted_labels, PredictionType.CLASSES),
        (f"Predictions as {indicators.shape[1]:,} scores", scores, PredictionType.LABEL_SCORES),
    ):
        merge_seconds = measure_time(partial(data.merge, predictions, on="id"), 1).seconds
        seconds = measure_time(partial(load_predictions, data, predictions, prediction_type)).seconds
        yield [name, *format_speedup_cells(parse_seconds + merge_seconds, seconds)]


def run_benchmark(quick: bool) -> None:
    row_count = 1000 if quick else 100_000
    base_seconds = measure_generated_input(row_count)
    scaled_seconds = measure_generated_input(10 * row_count)
    cells = [
        format_duration(base_seconds),
        format_duration(scaled_seconds),
        format_ratio(scaled_seconds / base_seconds),
    ]
    header = ["Generated", f"{row_count:,} rows", f"{10 * row_count:,} rows", "Time ratio"]
    print_table(header, [["20 labels, string ids", *cells]])
    header = ["iMet, against `str.get_dummies` and `merge`", *SPEEDUP_HEADER]
    print_table(header, compare_with_pandas(max_row_count=2000 if quick else None))
