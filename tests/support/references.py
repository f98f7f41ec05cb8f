"""Reference implementations of the named metrics, from scikit-learn, SciPy or plain NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from sklearn import metrics


def lwlrap(y_true: np.ndarray, y_score: np.ndarray, sample_weight: Any = 1) -> float:
    """Compute label-weighted label ranking average precision, by weighting each row by its label count."""
    row_weights = y_true.sum(axis=1) * sample_weight
    return float(metrics.label_ranking_average_precision_score(y_true, y_score, sample_weight=row_weights))


def lwlrap_by_row(y_true: np.ndarray, y_score: np.ndarray) -> float:
    """Compute `lwlrap` in a loop over rows, as competition notebooks do. Ties are not handled."""
    precision_sum = 0.0
    for row_labels, row_scores in zip(y_true, y_score, strict=True):
        is_relevant = row_labels[np.argsort(row_scores)[::-1]] > 0
        precision_sum += (np.cumsum(is_relevant) / np.arange(1, len(is_relevant) + 1))[is_relevant].sum()
    return float(precision_sum / y_true.sum())


def map_at_3(y_true: np.ndarray, y_score: np.ndarray, sample_weight: Any = None) -> float:
    """Compute MAP@3 for one class per row, as a weighted mean of the top-1, top-2 and top-3 accuracies."""
    options = {"labels": np.arange(y_score.shape[1]), "sample_weight": sample_weight}
    accuracies = [metrics.top_k_accuracy_score(y_true, y_score, k=k, **options) for k in (1, 2, 3)]
    return float(np.dot(accuracies, [1 / 2, 1 / 6, 1 / 3]))


def balanced_logloss(y_true: np.ndarray, y_score: np.ndarray, sample_weight: Any = 1) -> float:
    """Compute the log loss with the same total weight for every class."""
    row_weights = sample_weight * np.ones(len(y_true))
    row_weights = row_weights / np.bincount(y_true, row_weights)[y_true]
    return float(metrics.log_loss(y_true, y_score, sample_weight=row_weights, labels=np.arange(y_score.shape[1])))


def smape(y_true: np.ndarray, y_pred: np.ndarray, sample_weight: Any = None) -> float:
    """Compute the symmetric mean absolute percentage error, from 0 to 200."""
    return float(np.average(200 * np.abs(y_true - y_pred) / (np.abs(y_true) + np.abs(y_pred)), weights=sample_weight))


def d2_brier(y_true: np.ndarray, y_score: np.ndarray, sample_weight: Any = None) -> float:
    """For two classes, the Brier skill score is the R² of the probabilities."""
    return float(metrics.r2_score(y_true, y_score, sample_weight=sample_weight))


def kl(y_true: np.ndarray, y_pred: np.ndarray, sample_weight: Any = None) -> float:
    """Compute the mean Kullback-Leibler divergence of the predicted distributions from the true ones."""
    return float(np.average(stats.entropy(y_true, y_pred, axis=1), weights=sample_weight))


def pauc(y_true: np.ndarray, y_score: np.ndarray, sample_weight: Any = None, min_tpr: float = 0.8) -> float:
    """Compute the area above `min_tpr`, by undoing McClish's standardization of the mirrored ROC curve's area."""
    max_fpr = 1 - min_tpr
    standardized = metrics.roc_auc_score(1 - y_true, -y_score, max_fpr=max_fpr, sample_weight=sample_weight)
    return float(max_fpr**2 / 2 + (max_fpr - max_fpr**2 / 2) * (2 * standardized - 1))


def c_index(y_true: np.ndarray, risks: np.ndarray, sample_weight: Any = None) -> float:
    """Compute Harrell's C for columns (time, event), with one cumulative histogram of risks per distinct time."""
    times, events = y_true.T
    weights = np.ones(len(times)) if sample_weight is None else sample_weight
    ranks = np.unique(risks, return_inverse=True)[1]
    concordant = 0.0
    comparable = 0.0
    for time in np.unique(times[events == 1]):
        is_event = (times == time) & (events == 1)
        histogram = np.bincount(ranks, weights * ((times >= time) & ~is_event))
        concordant += weights[is_event] @ (histogram.cumsum() - histogram / 2)[ranks[is_event]]
        comparable += weights[is_event].sum() * histogram.sum()
    return float(concordant / comparable)


def _repeat_weighted_rows(function: Callable[..., float]) -> Callable[..., float]:
    """Wrap a function that takes no weights, so that an integer `sample_weight` repeats rows."""

    def compute_score(y_true: np.ndarray, y_pred: np.ndarray, sample_weight: Any = None) -> float:
        if sample_weight is not None:
            y_true = np.repeat(y_true, sample_weight, axis=0)
            y_pred = np.repeat(y_pred, sample_weight, axis=0)
        return float(function(y_true, y_pred))

    return compute_score


# Metric name -> (the `problem_type` for `generate_problem`, the reference function).
REFERENCE_METRICS: dict[str, tuple[str, Callable[..., float]]] = {
    "auc": ("binary_scores", metrics.roc_auc_score),
    "gini": ("binary_scores", lambda *arrays, **options: 2 * metrics.roc_auc_score(*arrays, **options) - 1),
    "average_precision": ("binary_scores", metrics.average_precision_score),
    "logloss": ("binary_scores", metrics.log_loss),
    "balanced_logloss": ("multiclass_scores", balanced_logloss),
    "brier": ("binary_scores", metrics.brier_score_loss),
    "accuracy": ("multiclass_labels", metrics.accuracy_score),
    "hamming_accuracy": ("multilabel_labels", lambda *arrays, **options: 1 - metrics.hamming_loss(*arrays, **options)),
    "balanced_accuracy": ("multiclass_labels", metrics.balanced_accuracy_score),
    "f1": ("binary_labels", metrics.f1_score),
    "precision": ("binary_labels", metrics.precision_score),
    "recall": ("binary_labels", metrics.recall_score),
    "f1_macro": ("multiclass_labels", partial(metrics.f1_score, average="macro")),
    "f1_micro": ("multilabel_labels", partial(metrics.f1_score, average="micro")),
    "f1_weighted": ("multiclass_labels", partial(metrics.f1_score, average="weighted")),
    "f1_samples": ("multilabel_labels", partial(metrics.f1_score, average="samples", zero_division=0)),
    "f2_samples": ("multilabel_labels", partial(metrics.fbeta_score, beta=2, average="samples", zero_division=0)),
    "precision_macro": ("multiclass_labels", partial(metrics.precision_score, average="macro")),
    "recall_macro": ("multiclass_labels", partial(metrics.recall_score, average="macro")),
    "mcc": ("multiclass_labels", metrics.matthews_corrcoef),
    "qwk": ("multiclass_labels", partial(metrics.cohen_kappa_score, weights="quadratic", labels=np.arange(5))),
    "lwlrap": ("multilabel_scores", lwlrap),
    "map@3": ("multiclass_scores", map_at_3),
    "ndcg@10": ("multilabel_scores", partial(metrics.ndcg_score, k=10)),
    "top_k_accuracy@2": ("multiclass_scores", metrics.top_k_accuracy_score),
    "pauc@0.8": ("binary_scores", pauc),
    "roc_auc_ovr_weighted": (
        "multiclass_scores",
        partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
    ),
    "roc_auc_ovo": ("multiclass_scores", _repeat_weighted_rows(partial(metrics.roc_auc_score, multi_class="ovo"))),
    "roc_auc_ovo_weighted": (
        "multiclass_scores",
        _repeat_weighted_rows(partial(metrics.roc_auc_score, multi_class="ovo", average="weighted")),
    ),
    "d2_log_loss_score": ("multiclass_scores", metrics.d2_log_loss_score),
    "d2_brier_score": ("binary_scores", d2_brier),
    "kl": ("soft_labels", kl),
    "c_index": ("survival", c_index),
    "fbeta@2": ("binary_labels", partial(metrics.fbeta_score, beta=2)),
    **{
        f"fbeta_{average}@2": (
            "multilabel_labels",
            partial(metrics.fbeta_score, beta=2, average=average, zero_division=0),
        )
        for average in ("macro", "micro", "samples")
    },
    "jaccard": ("binary_labels", metrics.jaccard_score),
    "jaccard_macro": ("multiclass_labels", partial(metrics.jaccard_score, average="macro")),
    **{
        f"{name}_{average}": (
            "multilabel_labels",
            partial(getattr(metrics, f"{name}_score"), average=average, zero_division=0),
        )
        for name in ("precision", "recall", "jaccard")
        for average in ("micro", "weighted", "samples")
    },
    "positive_likelihood_ratio": (
        "binary_labels",
        lambda *arrays, **options: metrics.class_likelihood_ratios(*arrays, **options)[0],
    ),
    "negative_likelihood_ratio": (
        "binary_labels",
        lambda *arrays, **options: metrics.class_likelihood_ratios(*arrays, **options)[1],
    ),
    "pinball@0.9": ("regression", partial(metrics.mean_pinball_loss, alpha=0.9)),
    "median_ae": ("regression", _repeat_weighted_rows(metrics.median_absolute_error)),
    "max_error": ("regression", _repeat_weighted_rows(metrics.max_error)),
    "mean_poisson_deviance": ("regression", metrics.mean_poisson_deviance),
    "mean_gamma_deviance": ("regression", metrics.mean_gamma_deviance),
    "explained_variance": ("regression", metrics.explained_variance_score),
    "d2_absolute_error_score": ("regression", _repeat_weighted_rows(metrics.d2_absolute_error_score)),
    "rmse": ("regression", metrics.root_mean_squared_error),
    "mse": ("regression", metrics.mean_squared_error),
    "rmsle": ("regression", metrics.root_mean_squared_log_error),
    "msle": ("regression", metrics.mean_squared_log_error),
    "mae": ("regression", metrics.mean_absolute_error),
    "mape": ("regression", metrics.mean_absolute_percentage_error),
    "smape": ("regression", smape),
    "r2": ("regression", metrics.r2_score),
    "pearson": ("regression", _repeat_weighted_rows(lambda *arrays: stats.pearsonr(*arrays)[0])),
    "spearman": ("regression", _repeat_weighted_rows(lambda *arrays: stats.spearmanr(*arrays)[0])),
}
