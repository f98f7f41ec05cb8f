import io
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from nbshake import audit, make_folds, simulate

SPECIAL_NAMES = ["<img src=x onerror=alert(1)>", "$x_$", "_under"]
RESULT_FACTORIES = {
    "plain_folds": lambda data: make_folds(data),
    "many_folds": lambda data: make_folds(data, 40, stratify="a", group="user"),
    "combinations": lambda data: make_folds(data, compose=["y", "user"]),
    "empty_labels": lambda data: make_folds(data.assign(u=0, v=0), stratify=["u", "v"], group="id"),
    "leaking_folds": lambda data: audit(data, "y", group="user"),
    "single_run": lambda data: simulate(data, truth="y", pred="a", metric="accuracy", runs=1),
    "undefined_scores": lambda data: simulate(data, truth="y", pred="a:c", metric="auc", public=1, private=1),
    "undefined_public_scores": lambda data: simulate(data, truth="y", pred="a:c", metric="auc", public=1, private=50),
    "partition": lambda data: simulate(data, truth="y", pred="a:c", metric="auc", method="partition"),
    "many_models": lambda data: simulate(
        data, truth="y", pred=np.random.default_rng(0).random((300, 71)) * 1e9, metric="mse"
    ),
}


class ParsedHtml(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.text = ""
        self.image_sources = []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        if tag == "img":
            self.image_sources.append(dict(attributes)["src"])

    def handle_data(self, text):
        self.text += text


@pytest.fixture(params=RESULT_FACTORIES)
def result(request, train):
    return RESULT_FACTORIES[request.param](train)


def test_outputs_show_names_with_special_characters_verbatim(train):
    models = dict(zip(SPECIAL_NAMES, [train.a, train.b, train.c], strict=True))
    shakeup = simulate(train, truth="y", pred=models, metric="auc", runs=50)
    folds = make_folds(pd.DataFrame({SPECIAL_NAMES[0]: SPECIAL_NAMES * 5}), stratify=SPECIAL_NAMES[0], sep=False)
    for result in (shakeup, folds):
        document = ParsedHtml(result._repr_html_())
        assert [source.partition("/")[0] for source in document.image_sources] == ["data:image"]
        assert all(name in document.text and name in repr(result) for name in SPECIAL_NAMES)
    assert [text.get_text() for text in shakeup.plot().legends[0].get_texts()][1:] == SPECIAL_NAMES[1:]


def test_repr_html_includes_reading(result):
    assert result.reading in ParsedHtml(result._repr_html_()).text


def test_plot_fits_within_figure_bounds(result):
    figure = result.plot()
    figure.savefig(io.BytesIO(), format="svg")
    assert (figure.get_tightbbox().min >= -0.01).all()
    assert (figure.get_tightbbox().max <= figure.get_size_inches() + 0.01).all()


def test_panel_opens_before_and_after_pickling(result):
    for instance in (result, pickle.loads(pickle.dumps(result))):
        panel = instance.panel()
        panel._enable_bqplot()
        assert panel.result is instance
        panel.close()


def test_headline_reports_leak_only_if_group_spans_folds(train):
    data = train.assign(fold=train.user % 3)
    assert "60 groups stay whole" in repr(audit(data, group="user")).splitlines()[0]
    assert "the folds LEAK" in repr(audit(data, "y", group="user")).splitlines()[0]
    assert "leaks were not checked" in repr(audit(data[["fold"]])).splitlines()[0]
    assert "leaks were not checked" not in repr(audit(data, group=False))
