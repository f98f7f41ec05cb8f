"""Cut points for qwk on the essay scores, against Nelder-Mead on scikit-learn's kappa for the models' mean."""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import cohen_kappa_score

from benchmarks.formatting import SPEEDUP_HEADER, format_speedup_cells, print_table
from benchmarks.prediction_tables import PredictionTable
from benchmarks.timing import measure_time
from nbshake import fit_blend
from tests.support.datasets import load_dataset


def compute_kappa(y_true: np.ndarray, scores: np.ndarray, cuts: np.ndarray) -> float:
    return float(cohen_kappa_score(y_true, np.digitize(scores, np.sort(cuts)) + 1, weights="quadratic"))


def fit_nelder_mead(y_true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return minimize(lambda cuts: -compute_kappa(y_true, scores, cuts), np.arange(1.5, 6), method="Nelder-Mead").x


def compare_fits(table: PredictionTable, row_count: int, trial_count: int) -> list[str]:
    """Both methods get the same single model. The whole table is the population of unseen rows."""
    rng = np.random.default_rng(0)
    population = table.data["truth"].to_numpy()
    trials = []
    for _ in range(trial_count):
        sample = table.draw_rows(rng, row_count)
        peer = measure_time(partial(fit_nelder_mead, sample["truth"].to_numpy(), sample["mean"].to_numpy()), 1)
        own = measure_time(partial(fit_blend, sample, truth="truth", pred="mean", metric="qwk"), 2)
        peer_kappa = compute_kappa(population, table.data["mean"].to_numpy(), peer.result)
        kappa = cohen_kappa_score(population, own.result.predict(table.data), weights="quadratic")
        trials.append([peer_kappa, kappa, own.result.score - kappa, peer.seconds, own.seconds])
    *scores, peer_seconds, seconds = np.mean(trials, axis=0)
    return [f"{row_count:,}", *(f"{value:.4f}" for value in scores), *format_speedup_cells(peer_seconds, seconds)]


def run_benchmark(quick: bool) -> None:
    data = load_dataset("oof/essay_scoring")
    data = data[["truth"]].assign(mean=data.filter(like="exp").mean(axis=1))
    table = PredictionTable.from_columns("Essay scoring", data, "qwk", [500, 2000, len(data)])
    print_table(
        ["Rows", "Peer's unseen qwk", "nbshake's", "Bias of .score", *SPEEDUP_HEADER],
        (compare_fits(table, row_count, 5 if quick else 40) for row_count in table.observed_counts),
    )
