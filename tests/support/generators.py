"""Seeded generators of targets and predictions for each problem type."""

import numpy as np

CLASS_COUNT = 5
PROBLEM_TYPES = (
    "regression",
    "binary_scores",
    "binary_labels",
    "multiclass_scores",
    "multiclass_labels",
    "multilabel_scores",
    "multilabel_labels",
    "soft_labels",
    "survival",
)


def generate_problem(
    problem_type: str, row_count: int, model_count: int = 2, seed: int = 0
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Generate `y_true` and the predictions of models named `m0`, `m1` and so on.

    A `problem_type` that ends in `_scores` gives probabilities, and one that ends in `_labels` gives predicted
    labels. Multiclass and multilabel problems have `CLASS_COUNT` classes.
    """
    if problem_type not in PROBLEM_TYPES:
        raise ValueError(f"problem_type must be one of {PROBLEM_TYPES}, got {problem_type!r}")
    rng = np.random.default_rng(seed)
    y_true = _generate_target(rng, problem_type, row_count)
    return y_true, {f"m{index}": _generate_prediction(rng, problem_type, y_true) for index in range(model_count)}


def _generate_target(rng: np.random.Generator, problem_type: str, row_count: int) -> np.ndarray:
    if problem_type == "regression":
        return rng.gamma(4, size=row_count)
    if problem_type == "soft_labels":
        return rng.multinomial(4, np.full(CLASS_COUNT, 1 / CLASS_COUNT), row_count) / 4
    if problem_type == "survival":
        return np.column_stack([rng.gamma(4, size=row_count).round(1), rng.random(row_count) < 0.6])
    if problem_type.startswith("multilabel"):
        return (rng.random((row_count, CLASS_COUNT)) < 0.3).astype(int)
    return rng.integers(2 if problem_type.startswith("binary") else CLASS_COUNT, size=row_count)


def _generate_prediction(rng: np.random.Generator, problem_type: str, y_true: np.ndarray) -> np.ndarray:
    if problem_type == "regression":
        return y_true * rng.lognormal(0, 0.3, len(y_true))
    if problem_type == "survival":
        return rng.normal(-y_true[:, 0], 2)
    if problem_type == "soft_labels":
        odds = np.exp(3 * y_true + rng.normal(size=y_true.shape))
        return odds / odds.sum(axis=1, keepdims=True)
    is_multiclass = problem_type.startswith("multiclass")
    signal = np.eye(CLASS_COUNT)[y_true] if is_multiclass else y_true - 0.5
    odds = np.exp(signal + rng.normal(size=signal.shape))
    if problem_type.endswith("labels"):
        return odds.argmax(axis=1) if is_multiclass else (odds > 1).astype(int)
    return odds / odds.sum(axis=1, keepdims=True) if is_multiclass else odds / (1 + odds)
