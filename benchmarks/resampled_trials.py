"""Evaluate forecasts on a table of real predictions, from which observed and private rows are drawn independently."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.forecast_accuracy import compare_pairs
from benchmarks.formatting import print_table
from benchmarks.prediction_tables import PredictionTable
from nbshake import Shakeup, score, simulate

_PRIVATE_SIZE_RATIO = 3  # private rows per observed row
_SUBSET_SIZES = (2, 3)
_MIN_PAIRS_PER_BIN = 100
_HEADER = [
    "Data",
    "Observed rows",
    "Differences covered",
    "Max calibration error of `p_better`, points",
    *(f"Leader of {size} models: `p_win`, win rate" for size in _SUBSET_SIZES),
    "Gain of `pick(2)`, standard errors of a private score",
    "Gain / its Monte Carlo error",
]


@dataclass(frozen=True)
class TrialResults:
    """The outcomes of the trials on one table and sample size.

    `comparisons` has a row per model pair and trial. `leaders` has a row per subset size and trial. `pick_gains` is the
    better private score of `pick(2)` minus that of the top two by CV, in standard errors of a private score.
    """

    comparisons: pd.DataFrame
    leaders: pd.DataFrame
    pick_gains: np.ndarray


def simulate_sample(table: PredictionTable, sample: pd.DataFrame, models: list[str], seed: int) -> Shakeup:
    """Forecast the private scores of `models` from `sample`, which holds rows of `table`."""
    private_count = _PRIVATE_SIZE_RATIO * len(sample)
    return simulate(
        sample, **table.build_arguments(models), public=len(sample), private=private_count, seed=seed, runs=512
    )


def run_trials(table: PredictionTable, observed_count: int, trial_count: int) -> TrialResults:
    rng = np.random.default_rng(1)
    comparisons = []
    leaders = []
    pick_gains = []
    trial_scores = []
    for trial in range(trial_count):
        observed = table.draw_rows(rng, observed_count)
        private_scores = score(table.draw_rows(rng, _PRIVATE_SIZE_RATIO * observed_count), **table.build_arguments())
        result = simulate_sample(table, observed, table.models, trial)
        sign = 1 if result.greater_is_better else -1
        pairs = compare_pairs(result, private_scores, rng)
        comparisons.append(pairs.assign(is_better=(np.sign(sign * pairs["actual"]) + 1) / 2))
        signed_scores = sign * private_scores.round(12)
        cv_order = (sign * result.cv).sort_values(ascending=False, kind="stable").index
        pick_gains.append(signed_scores[result.pick(2)].max() - signed_scores[cv_order[:2]].max())
        trial_scores.append(signed_scores)
        for size in _SUBSET_SIZES:
            models = cv_order[np.sort(rng.choice(len(cv_order), size, replace=False))].tolist()
            win_probability = simulate_sample(table, observed, models, trial).summary().loc[models[0], "p_win"]
            is_winner = signed_scores[models] == signed_scores[models].max()
            leaders.append({"size": size, "p_win": win_probability, "win_rate": is_winner.iloc[0] / is_winner.sum()})
    scores = pd.DataFrame(trial_scores)
    standard_error = scores[scores.mean().idxmax()].std()
    return TrialResults(pd.concat(comparisons), pd.DataFrame(leaders), np.array(pick_gains) / standard_error)


def format_cells(results: list[TrialResults]) -> list[str]:
    """Return the cells for `_HEADER[2:]`, pooled over `results`, which have equal trial counts."""
    comparisons = pd.concat([result.comparisons for result in results], ignore_index=True)
    bins = comparisons[["p_better", "is_better"]].groupby((comparisons["p_better"] * 10).clip(0, 9.5).astype(int))
    bin_means = bins.mean()[bins.size() >= _MIN_PAIRS_PER_BIN]
    max_error = (bin_means["p_better"] - bin_means["is_better"]).abs().max()
    leaders = pd.concat([result.leaders for result in results]).groupby("size").mean()
    gain = np.mean([result.pick_gains.mean() for result in results])
    variances = [result.pick_gains.var(ddof=1) / len(result.pick_gains) for result in results]
    gain_error = np.sqrt(np.sum(variances)) / len(results)
    return [
        f"{comparisons['is_covered'].mean():.0%}",
        "too few pairs" if bin_means.empty else f"{100 * max_error:.1f}",
        *(f"{leader.p_win:.0%}, {leader.win_rate:.0%}" for leader in leaders.itertuples()),
        f"{gain:+.3f} ± {gain_error:.3f}",
        f"{gain / gain_error:+.1f}" if gain_error else "same picks",
    ]


def print_trial_table(tables: Iterable[PredictionTable], trial_count: int) -> None:
    """Print a row per table and sample size, and a row that pools them with equal weights."""

    def iterate_rows() -> Iterator[list[str]]:
        results = []
        for table in tables:
            for observed_count in table.observed_counts:
                results.append(run_trials(table, observed_count, trial_count))
                yield [f"{table.name}, {table.metric}", f"{observed_count:,}", *format_cells(results[-1:])]
        yield [f"Pooled over {len(results)} rows", "", *format_cells(results)]

    print_table(_HEADER, iterate_rows())
