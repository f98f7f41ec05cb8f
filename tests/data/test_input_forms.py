"""Valid input in many forms gets the right score, and only a small share is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from nbshake import InputError, score

ROW_COUNT = 150
CLASS_NAMES = [
    [0, 1], [1, 2], [False, True], ["no", "yes"], ["no", "Yes"], ["fraud", "legit"], ["9", "10"], ["-1", "+1"],
    [0, 1, 2], [3, 1, 7, 20], ["Low", "Medium", "High"], ["cat", "dog", "New York"], ["2", "10", "1"],
    ["Class_1", "Class_2", "Class_3"], ["Good", "Very Good", "Bad"], ["(0, 1]", "(1, 5]", "(5, 9]"],
]  # fmt: skip
DATA_FORMS = {
    "plain": lambda frame, rng: frame,
    "shuffled": lambda frame, rng: frame.sample(frac=1, random_state=rng),
    "shuffled and reset": lambda frame, rng: frame.sample(frac=1, random_state=rng, ignore_index=True),
    "filtered": lambda frame, rng: frame[rng.random(len(frame)) < 0.8],
    "indexed by id": lambda frame, rng: frame.set_index("id"),
    "repeated index": lambda frame, rng: frame.set_axis(np.arange(len(frame)) % 50),
    "categorical": lambda frame, rng: frame.astype({"y": "category"}),
}


def build_pred(form, data, named, template, rng):
    """`named` holds probabilities in the rows of `data` and in scikit-learn's column order."""
    ids = data.reset_index()["id"].to_numpy()
    renamed = named.rename(columns=template.format).sample(frac=1, axis=1, random_state=rng)
    match form:
        case "array":
            return named.to_numpy()
        case "vectors":
            return pd.Series(list(named.to_numpy()), data.index)
        case "frame":
            return renamed
        case "shuffled frame":
            return renamed.sample(frac=1, random_state=rng)
        case "frame with id":
            return renamed.reset_index(drop=True).assign(id=ids).sample(frac=1, random_state=rng, ignore_index=True)
        case "polars with id":
            return pl.from_pandas(renamed.reset_index(drop=True).assign(id=ids)).sample(
                fraction=1, shuffle=True, seed=0
            )
    return named.iloc[:, -1].rename("p") if named.shape[1] == 2 else named


def test_score_is_right_or_refused_for_every_form():
    outcomes = []

    @settings(max_examples=400)
    @given(
        st.sampled_from(CLASS_NAMES),
        st.sampled_from(list(DATA_FORMS)),
        st.sampled_from(["array", "vectors", "frame", "shuffled frame", "frame with id", "polars with id", "column"]),
        st.sampled_from(["{}", "p_{}", "{}_proba"]),
        st.sampled_from(["logloss", "accuracy", "auc"]),
        st.integers(0, 999),
    )
    def check_form(names, data_form, pred_form, template, metric, seed):
        rng, classes = np.random.default_rng(seed), sorted(names)
        data = pd.DataFrame({"id": [f"r{index}" for index in range(ROW_COUNT)], "y": rng.choice(names, ROW_COUNT)})
        data = DATA_FORMS[data_form](data, rng)
        codes = np.array([classes.index(value) for value in data.y])
        odds = np.exp(2 * np.eye(len(classes))[codes] + rng.normal(size=(len(data), len(classes))))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        pred = build_pred(pred_form, data, pd.DataFrame(probabilities, data.index, classes), template, rng)
        expected = {
            "logloss": lambda: metrics.log_loss(codes, probabilities),
            "accuracy": lambda: np.mean(codes == probabilities.argmax(axis=1)),
            "auc": lambda: metrics.roc_auc_score(np.eye(len(classes))[codes], probabilities),
        }[metric]()
        try:
            actual = score(data, truth="y", pred=pred, metric=metric)
        except InputError:
            assert "with id" not in pred_form
            outcomes.append(False)
        else:
            assert actual.tolist() == [pytest.approx(expected)]
            outcomes.append(True)

    check_form()
    assert np.mean(outcomes) > 0.75
