"""Leave the missing cells of a multioutput target out of a named metric.

A metric that is a mean over columns scores each column in its own context, where the missing rows have weight 0.
A metric of label sets treats a missing cell as neither true nor predicted, and omits it from the true negatives.
"""

from dataclasses import replace

import numpy as np

from nbshake._data.missing_cells import get_placeholder_rows
from nbshake._data.prediction_type import PredictionType
from nbshake._data.predictions import Prediction
from nbshake._diagnostics import InputError, format_value
from nbshake._metrics.resample_batch import RESAMPLES_PER_BATCH, ResampleBatch, ScoreComponents
from nbshake._typing import BoolArray


def mask_column_prediction(prediction: Prediction, is_missing: BoolArray) -> Prediction:
    """Replace one column's unscored numbers by a scored one, so that range checks do not see them."""
    if prediction.numbers is None:
        return prediction
    return replace(prediction, numbers=prediction.numbers[get_placeholder_rows(is_missing)])


def mask_ranking(prediction: Prediction, is_missing: BoolArray, prediction_type: PredictionType) -> Prediction:
    """Rank the missing labels of each row last, where they cannot affect the ranks of the true labels."""
    if prediction_type not in (PredictionType.LABEL_SCORES, PredictionType.RANKED_LABELS):
        return prediction
    if prediction.numbers is None:
        raise InputError(
            f"The truth has missing values, so model {format_value(prediction.name)} needs a score per label, not a "
            "list of guesses."
        )
    numbers = prediction.numbers.copy()
    numbers[:, : is_missing.shape[1]][is_missing] = np.nextafter(numbers.min(), -np.inf)
    return replace(prediction, numbers=numbers)


def score_undefined(batch: ResampleBatch) -> ScoreComponents:
    """The scorer of a column that has no row of positive weight."""
    return ScoreComponents(np.full((1, RESAMPLES_PER_BATCH), np.nan))
