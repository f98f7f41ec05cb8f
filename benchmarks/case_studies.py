"""The Freesound and Bengali case studies, compared with the code that competition notebooks use."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

from benchmarks.formatting import SPEEDUP_HEADER, format_duration, format_ratio, format_speedup_cells, print_table
from benchmarks.timing import measure_time
from nbshake import make_folds, simulate
from tests.support.datasets import BENGALI_TARGETS, load_dataset
from tests.support.references import lwlrap_by_row

RUN_COUNT = 1000
_PEER_N_SPLITS = 4  # one of four folds has the size of the default public set


def load_freesound_study() -> tuple[pd.DataFrame, pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return the real Freesound 2019 frame, its 0/1 labels, and two generated models with shuffled rows."""
    data = load_dataset("freesound2019/train_curated")
    labels = data["labels"].str.get_dummies(",")
    rng = np.random.default_rng(0)
    models = {}
    for name in ("a", "b"):
        predictions = pd.concat([data["fname"], 3 * labels + rng.normal(size=labels.shape)], axis=1)
        models[name] = predictions.sample(frac=1, random_state=0)
    return data, labels, models


def compare_freesound_partitions(peer_run_count: int) -> Iterator[list[str]]:
    """Time the peers on `peer_run_count` partitions, and extrapolate to `RUN_COUNT`."""
    data, labels, models = load_freesound_study()
    y_true = labels.to_numpy()
    y_scores = [predictions.sort_index().iloc[:, 1:].to_numpy() for predictions in models.values()]
    public_size = len(data) // _PEER_N_SPLITS

    def measure_peer(partitions: Iterable[Sequence[np.ndarray]]) -> float:
        """`partitions` is lazy, so the time includes drawing them."""
        subsets = (indices for partition in partitions for indices in partition)
        scores = (lwlrap_by_row(y_true[indices], y_score[indices]) for indices in subsets for y_score in y_scores)
        return measure_time(partial(list, scores), 1).seconds * RUN_COUNT / peer_run_count

    run_nbshake = partial(
        simulate, data, truth="labels", pred=models, metric="lwlrap", method="partition", runs=RUN_COUNT
    )
    permutations = (np.random.default_rng(seed).permutation(len(data)) for seed in range(peer_run_count))
    peer_seconds = measure_peer(np.split(permutation, [public_size]) for permutation in permutations)
    yield ["Random partitions", *format_speedup_cells(peer_seconds, measure_time(run_nbshake, 7).seconds)]

    seconds, result = measure_time(partial(run_nbshake, stratify=True))
    expected_counts = y_true.sum(axis=0) * public_size / len(data)
    public_counts = np.array([y_true[result.rows(run)[0]].sum(axis=0) for run in range(RUN_COUNT)])
    max_deviation = np.abs(public_counts - expected_counts).max()
    seeds = range(peer_run_count // _PEER_N_SPLITS)
    splitters = (MultilabelStratifiedKFold(_PEER_N_SPLITS, shuffle=True, random_state=seed) for seed in seeds)
    peer_seconds = measure_peer(partition for splitter in splitters for partition in splitter.split(y_true, y_true))
    name = f"Stratified partitions (max label count deviation {max_deviation:.3f})"
    yield [name, *format_speedup_cells(peer_seconds, seconds)]


def compare_bengali_compose() -> list[str]:
    data = pd.concat([load_dataset("bengali/sample")] * 10, ignore_index=True)
    groupby_seconds = measure_time(lambda: data.groupby(BENGALI_TARGETS).size(), 9).seconds
    seconds = measure_time(partial(make_folds, data, compose=BENGALI_TARGETS), 9).seconds
    name = f"`compose`, {len(data):,} rows"
    return [name, format_duration(groupby_seconds), format_duration(seconds), format_ratio(seconds / groupby_seconds)]


def run_benchmark(quick: bool) -> None:
    print_table(
        [f"Freesound, two models, {RUN_COUNT:,} runs", *SPEEDUP_HEADER],
        compare_freesound_partitions(peer_run_count=_PEER_N_SPLITS if quick else 20),
    )
    print_table(["Bengali", "One `groupby`", "nbshake", "Time ratio"], [compare_bengali_compose()])
