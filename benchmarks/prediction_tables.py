"""Tables of real predictions. The constants of the posterior are chosen on the tuning tables only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tests.support.datasets import load_dataset


@dataclass(frozen=True)
class PredictionTable:
    """`data` has a column `truth` and each model's columns. A trial forecasts from one of `observed_counts` rows."""

    name: str
    data: pd.DataFrame
    metric: str
    columns_by_model: dict[str, list[str]]
    observed_counts: Sequence[int]

    @classmethod
    def from_columns(
        cls, name: str, data: pd.DataFrame, metric: str, observed_counts: Sequence[int]
    ) -> "PredictionTable":
        """Read every column after `truth` as a model, or as one class of a model if it is named `model__class`."""
        data = data.loc[:, "truth":]
        columns_by_model: dict[str, list[str]] = {}
        for column in data.columns[1:]:
            columns_by_model.setdefault(column.partition("__")[0], []).append(column)
        return cls(name, data, metric, columns_by_model, observed_counts)

    @property
    def models(self) -> list[str]:
        return list(self.columns_by_model)

    def build_arguments(self, models: Sequence[str] | None = None) -> dict[str, Any]:
        """Return the arguments of `simulate` and `score` for `models`, by default all."""
        pred = {model: self.columns_by_model[model] for model in models or self.models}
        is_single_column = all(len(columns) == 1 for columns in pred.values())
        return {"truth": "truth", "pred": list(pred) if is_single_column else pred, "metric": self.metric}

    def draw_rows(self, rng: np.random.Generator, row_count: int) -> pd.DataFrame:
        """Draw with replacement: complementary parts of a table are negatively correlated, which penalizes a leader.

        A sample that lacks a class is drawn again, for the metrics that need every class.
        """
        while True:
            sample = self.data.take(rng.integers(len(self.data), size=row_count)).reset_index(drop=True)
            if self.metric not in ("auc", "logloss") or sample["truth"].nunique() == self.data["truth"].nunique():
                return sample


def load_freesound() -> pd.DataFrame:
    """Return the truth (`label`), the real boards (`usage`) and the submissions of Freesound 2018."""
    return load_dataset("freesound2018/test_post_competition").merge(load_dataset("freesound2018/submissions"))


def load_dmc_table() -> PredictionTable:
    return PredictionTable.from_columns("DMC 2019", load_dataset("oof/dmc2019"), "auc", [900])


def load_tuning_tables() -> Iterator[PredictionTable]:
    yield PredictionTable.from_columns("Pawpularity", load_dataset("oof/pawpularity"), "rmse", [1000, 5000])
    yield load_dmc_table()
    freesound = load_freesound()
    submissions = pd.concat([freesound["label"].rename("truth"), freesound.loc[:, "m01":"m71"]], axis=1)
    yield PredictionTable.from_columns("Freesound 2018", submissions, "map@3", [300])
    yield PredictionTable.from_columns("Home Depot", load_dataset("leaderboard/home_depot/oof"), "rmse", [1000])


def load_held_out_tables() -> Iterator[PredictionTable]:
    yield PredictionTable.from_columns("DSG 2018", load_dataset("oof/dsg2018"), "auc", [2000])
    yield PredictionTable.from_columns("Essay scoring", load_dataset("oof/essay_scoring"), "rmse", [2000])
    hms = load_dataset("oof/hms")
    probabilities = hms.filter(like="__").clip(lower=1e-4)  # stored with four decimals
    totals = probabilities.T.groupby(lambda column: column.partition("__")[0]).transform("sum").T
    yield PredictionTable.from_columns("HMS", hms[["truth"]].join(probabilities / totals), "logloss", [1000])
    plasticc = load_dataset("oof/plasticc/truth").set_index("object_id").rename(columns={"target": "truth"})
    for number in range(1, 5):
        model = load_dataset(f"oof/plasticc/model_{number}").astype({"object_id": int}).set_index("object_id")
        plasticc = plasticc.join(model.add_prefix(f"model_{number}__"))
    yield PredictionTable.from_columns("PLAsTiCC", plasticc.reset_index(drop=True), "logloss", [1000])
