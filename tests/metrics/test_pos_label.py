import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from nbshake import InputError, Metric, score

REFERENCES = {
    "f1": lambda y_true, y_pred: metrics.f1_score(y_true, y_pred >= 0.5),
    "precision": lambda y_true, y_pred: metrics.precision_score(y_true, y_pred >= 0.5),
    "recall": lambda y_true, y_pred: metrics.recall_score(y_true, y_pred >= 0.5),
    "average_precision": metrics.average_precision_score,
    "auc": metrics.roc_auc_score,
    "logloss": metrics.log_loss,
}
CLASSES = [("fraud", "legit"), ("legit", "fraud"), (1, 2), (0, 1), ("no", "yes"), (False, True)]


@pytest.mark.parametrize(("positive", "negative"), CLASSES)
@pytest.mark.parametrize("name", REFERENCES)
def test_pos_label_matches_scikit_learn(train, name, positive, negative):
    data = train.assign(label=np.where(train.y, positive, negative))
    frame = pd.DataFrame({positive: train.a, negative: 1 - train.a})
    models = {"column": train.a, "frame": frame}
    scores = score(data, truth="label", pred=models, metric=Metric(name, pos_label=positive))
    assert scores.tolist() == pytest.approx([REFERENCES[name](train.y, train.a)] * 2)


@pytest.mark.parametrize(("positive", "negative"), CLASSES)
def test_pos_label_applies_to_predicted_classes(train, positive, negative):
    data = pd.DataFrame({"y": np.where(train.y, positive, negative), "p": np.where(train.a > 0.7, positive, negative)})
    expected = metrics.recall_score(data.y, data.p, pos_label=positive)
    assert score(data, truth="y", pred="p", metric=Metric("recall", pos_label=positive)).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("y_true", "pos_label"), [(["a", "b", "a"], None), (["a", "b", "a"], "c"), (["a", "b", "c"], "a")]
)
def test_missing_or_invalid_pos_label_is_rejected(y_true, pos_label):
    data = pd.DataFrame({"y": y_true, "p": ["a", "a", "b"]})
    with pytest.raises(InputError, match="pos_label"):
        score(data, truth="y", pred="p", metric=Metric("f1", pos_label=pos_label))


def test_magics_pass_pos_label(shell, train, capsys):
    train["label"] = np.where(train.y, "fraud", "legit")
    expected = REFERENCES["f1"](train.y, train.a)
    result = shell.execute_cell("%shakeup train --truth label --pred a --metric f1 --pos-label fraud --runs 2")
    assert result.cv.item() == pytest.approx(expected)
    shell.execute_cell("%%folds train -k 2 --oof oof --truth label --metric f1 --pos-label fraud\nvalid.a")
    assert f"f1 {expected:.5g}" in capsys.readouterr().out
