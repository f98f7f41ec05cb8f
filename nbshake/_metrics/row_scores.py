"""`Metric("mean")`: each model's column already holds a score per row."""

from nbshake._data.predictions import Prediction
from nbshake._metrics.context import ScoringContext
from nbshake._metrics.resample_batch import Scorer


def mean(context: ScoringContext, prediction: Prediction) -> Scorer:
    return context.move_class_weights_to_rows().average_over_rows(prediction.scores[:, 0].astype(float))
