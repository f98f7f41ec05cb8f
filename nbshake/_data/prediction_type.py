"""The form of prediction that a metric takes."""

from enum import Enum, auto


class PredictionType(Enum):
    NUMBERS = auto()  # a number per truth column
    SCORES = auto()  # a score per label, or one for the positive class
    CLASSES = auto()  # classes or label sets, or scores to derive them from
    LABEL_SCORES = auto()  # a score per label, even for two classes
    RANKED_LABELS = auto()  # labels with the best first, or a score per label
    RAW = auto()  # whatever the user's function takes
