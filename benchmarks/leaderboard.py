"""Accuracy of forecasts on a real competition, Home Depot, and the transfer of CV differences in three others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import linregress

from benchmarks.forecast_accuracy import compute_centered_error, measure_difference_coverage, measure_score_coverage
from benchmarks.formatting import print_table
from nbshake import Shakeup, score, simulate
from tests.support.datasets import load_dataset

_GROUP_ARGUMENTS = (False, "search_term_id")
_REDRAWN_PUBLIC_COUNTS = (5000, 1000)
_SUBSET_SIZE = 6
_SIGN_BY_SCORE_TABLE = {"melanoma": 1, "playground_s6e8": 1, "spooky_author": -1}  # 1 if greater is better
_ACCURACY_HEADER = ["Squared error / CV's", "/ public board's", "Scores covered", "Differences covered"]


class HomeDepot:
    """The out-of-fold predictions of 26 models, and their predictions for the real public and private boards."""

    def __init__(self, runs: int) -> None:
        self.runs = runs
        self.oof = load_dataset("leaderboard/home_depot/oof")
        self.models = self.oof.filter(like="exp").columns.tolist()
        test = load_dataset("leaderboard/home_depot/test")
        self.public = test[test["usage"] == "Public"]
        private = test[test["usage"] == "Private"]
        self.private_count = len(private)
        self.private_scores = self.score_rows(private)

    def score_rows(self, rows: pd.DataFrame) -> pd.Series:
        return score(rows, truth="truth", pred=self.models, metric="rmse")

    def simulate_boards(self, models: list[str], public_count: int, group: Any) -> Shakeup:
        sizes: dict[str, Any] = {"public": public_count, "private": self.private_count}
        return simulate(self.oof, truth="truth", pred=models, metric="rmse", group=group, runs=self.runs, **sizes)

    def measure_accuracy(
        self, result: Shakeup, public_scores: pd.Series, rng: np.random.Generator | None = None
    ) -> list[float]:
        """Return the squared errors of the forecast, CV and the public board, and both coverages."""
        private_scores = self.private_scores[result.models]
        estimates = (result.summary()["private"], result.cv, public_scores[result.models])
        return [
            *(compute_centered_error(estimate, private_scores) for estimate in estimates),
            measure_score_coverage(result, private_scores),
            measure_difference_coverage(result, private_scores, rng),
        ]


def format_accuracy_cells(records: list[list[float]]) -> list[str]:
    """Return the cells for `_ACCURACY_HEADER`, from results of `HomeDepot.measure_accuracy`."""
    forecast_error, cv_error, public_error, *coverages = np.mean(records, axis=0)
    ratios = [forecast_error / cv_error, forecast_error / public_error]
    return [*(f"{ratio:.2f}" for ratio in ratios), *(f"{coverage:.0%}" for coverage in coverages)]


def measure_real_boards(competition: HomeDepot) -> Iterator[list[str]]:
    public_scores = competition.score_rows(competition.public)
    for group in _GROUP_ARGUMENTS:
        prior = competition.simulate_boards(competition.models, len(competition.public), group)
        for name, result in (("none", prior), ("all", prior.given(public_scores))):
            yield [f"`{group}`", name, *format_accuracy_cells([competition.measure_accuracy(result, public_scores)])]


def measure_redrawn_boards(competition: HomeDepot, subset_count: int, board_count: int) -> Iterator[list[str]]:
    """Draw public boards from the real one with replacement. The private board is the real one."""
    rng = np.random.default_rng(0)
    subsets = [rng.choice(competition.models, _SUBSET_SIZE, replace=False).tolist() for _ in range(subset_count)]
    for public_count in _REDRAWN_PUBLIC_COUNTS:
        samples = (competition.public.sample(public_count, replace=True, random_state=rng) for _ in range(board_count))
        boards = [competition.score_rows(sample) for sample in samples]
        for group in _GROUP_ARGUMENTS:
            for model_sets in ([competition.models], subsets):
                records = []
                for set_index, models in enumerate(model_sets):
                    prior = competition.simulate_boards(models, public_count, group)
                    for public_scores in boards[set_index :: len(model_sets)]:
                        posterior = prior.given(public_scores[models])
                        records.append(competition.measure_accuracy(posterior, public_scores, rng))
                yield [f"`{group}`", f"{public_count:,}", str(len(model_sets[0])), *format_accuracy_cells(records)]


def measure_slopes() -> Iterator[list[str]]:
    """Regress private scores on CV scores. A slope of 1 with no residual means that CV differences transfer fully."""
    for name, sign in _SIGN_BY_SCORE_TABLE.items():
        scores = sign * load_dataset(f"leaderboard/{name}")[["cv", "private"]].dropna()
        for subset_name, subset in (("all", scores), ("better half by CV", scores.nlargest(len(scores) // 2, "cv"))):
            fit = linregress(subset["cv"], subset["private"])
            discrepancy = (subset["private"] - subset["cv"]).std() / subset["cv"].std()
            yield [name, f"{subset_name} ({len(subset)})", f"{fit.slope:.2f} ± {fit.stderr:.2f}", f"{discrepancy:.2f}"]


def run_benchmark(quick: bool) -> None:
    competition = HomeDepot(runs=64 if quick else 1000)
    print_table(["Home Depot, `group`", "Public scores given", *_ACCURACY_HEADER], measure_real_boards(competition))
    print_table(
        ["Home Depot, `group`", "Redrawn public rows", "Models", *_ACCURACY_HEADER],
        measure_redrawn_boards(competition, subset_count=1 if quick else 20, board_count=2 if quick else 100),
    )
    print_table(["Competition", "Models", "Slope of private on CV", "SD of private - CV / SD of CV"], measure_slopes())
