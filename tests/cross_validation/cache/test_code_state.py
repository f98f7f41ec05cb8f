import ast
import linecache
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from nbshake._cross_validation.cache.code_state import CodeState
from nbshake._cross_validation.cache.value_digests import ValueHasher

IMPORTS = """
import dataclasses, enum, functools, pathlib, types, collections, logging, re
import numpy as np, pandas as pd, polars as pl, scipy.sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
X = np.arange(6.0).reshape(3, 2)
"""
# Each setup has the placeholder VALUE. The key must depend on it.
DEPENDENT_CASES = [
    ("p = {'a': [VALUE]}", "dict(**p)"),
    ("p = {'a', 'b', 'c', 'xVALUE'}", "len(p)"),
    ("p = np.zeros(100_000); p[54_321] = VALUE", "p.sum()"),
    ("p = pd.DataFrame({'a': ['x', 'yVALUE'], 'b': 1})", "p"),
    ("p = pd.Series([1], index=[VALUE])", "p"),
    ("p = pd.Series(['a', 'bVALUE'], dtype='category')", "p"),
    ("p = pd.array([None, 2**60 + VALUE], dtype='Int64')", "p"),
    ("p = pl.DataFrame({'a': [None, 2**60 + VALUE], 'b': ['x', None]})", "p"),
    ("p = pl.Series(['a', 'bVALUE'], dtype=pl.Categorical)", "p"),
    ("p = scipy.sparse.csr_matrix(X * VALUE)", "p"),
    ("p = pathlib.Path('aVALUE')", "p"),
    ("p = re.compile('aVALUE'), logging.getLogger('a'), np.log1p, collections.Counter('ab')", "p"),
    ("p = types.SimpleNamespace(a=VALUE)", "p.a"),
    ("p = np.random.default_rng(VALUE)", "p.random()"),
    ("class CFG:\n    rate = 0\nCFG.rate = VALUE", "CFG.rate"),
    (
        "@dataclasses.dataclass\nclass C:\n    a: int = 0\n    b: list = dataclasses.field(default_factory=list)\np = "
        "C(VALUE)",
        "p",
    ),
    ("class E(enum.Enum):\n    A = VALUE", "E.A"),
    ("P = collections.namedtuple('P', 'a'); p = P(VALUE)", "p"),
    ("a = VALUE\ndef g(): return [a for _ in 'x']\ndef f(): return f and g()", "f()"),
    ("def f(x): return x in {'a', 'b', 'cVALUE'}", "f(1)"),
    ("def f():\n    class C:\n        a = VALUE\n    return C", "f()"),
    ("def f(a=VALUE): return a", "f()"),
    ("f = (lambda a: lambda: a)(VALUE)", "f()"),
    ("f = functools.partial(max, VALUE)", "f(0)"),
    ("a = VALUE\n@functools.cache\ndef f(): return a", "f()"),
    (
        "a = VALUE\nclass B:\n    @property\n    def v(self): return a\nclass C(B):\n    def m(self): return "
        "super().v\nf = C().m",
        "f()",
    ),
    ("a = VALUE\ndef f(d): return d.query('x > @a')", "f(train)"),
    ("a = VALUE", "train.query('x > @a')"),
    ("m = make_pipeline(StandardScaler(), Ridge(VALUE))", "m.fit(X, X)"),
    ("m = DecisionTreeRegressor(random_state=0).fit(X, X[:, 0] * VALUE)", "m.predict(X)"),
    ("m = Ridge().fit(X, X * VALUE)", "p = m.predict(X)\nm.fit(X, X)"),
    ("m = Ridge().fit(X, X * VALUE)", "if fold: m.fit(X, X)\nm.predict(X)"),
    ("m = SGDRegressor(warm_start=True, random_state=0).fit(X, X[:, 0] * VALUE)", "m.fit(X, X)"),
    ("m = make_pipeline(FrozenEstimator(StandardScaler().fit(X * VALUE)), Ridge())", "m.fit(X, X)"),
    (
        "s = StandardScaler().fit(X * VALUE); m = make_pipeline(FunctionTransformer(s.transform), Ridge())",
        "m.fit(X, X)",
    ),
    (
        "class M(BaseEstimator):\n    def __init__(self, b): self.b = b\n    def fit(self, X, w=None): pass\nm = "
        "M(Ridge().fit(X, X * VALUE))",
        "m.fit(X)",
    ),
    ("a = VALUE", "a = a + 1"),
    ("a = VALUE", "a += 1\na"),
    ("a = VALUE", "if fold: a = 0\na"),
    ("a = VALUE", "for _ in []: a = 0\na"),
    ("a = VALUE", "try: a = 1 / 0\nexcept Exception: pass\na"),
    ("a = VALUE", "[a for a in range(2)]\na"),
    ("a = VALUE", "def f(): return a\nb = f()\na = 0"),
    ("a = VALUE", "class C:\n    a = 0\n    def m(self): return a"),
    ("a = VALUE\ndef f(): return a", "b = f()\na = 0\nf()"),
    ("a = [VALUE]", "a.append(0)\nlen(a)"),
    ("a = VALUE", "%time b = a + 1\nb"),
    ("a = VALUE", "!echo {a}"),
    ("a = VALUE", "!echo $a"),
]
INDEPENDENT_CASES = [
    ("a = VALUE", "a = 0\na"),
    ("a = VALUE", "[a for a in range(2)]"),
    ("a = VALUE", "(lambda a: a)(0)"),
    ("a = VALUE", "if fold: a = 0\nelse: a = 1\na"),
    ("a = VALUE", "for a in range(2): print(a)"),
    ("a = VALUE", "def f(): return a\na = 0\nf()"),
    ("a = VALUE", "%time a = 0\na"),
    ("a = VALUE", "import math as a\na"),
    ("a = VALUE\ndef f(): return a", "a = 0\nf()"),
    ("train = VALUE\ndef f(): return train", "f()"),
    ("a = [0] * VALUE", "a.append(0)"),
    ("a = np.ones(3) * VALUE", "a[0] = 1\na += 1"),
    ("a = [VALUE]\ndef f():\n    a[0] += 1", "f()"),
    ("p = {'seed': VALUE}", "p['seed'] = fold\ndict(**p)"),
    ("m = make_pipeline(StandardScaler(), Ridge()).fit(X, X * VALUE)", "m.fit(X, X)\nm.predict(X)"),
    ("m = Ridge().fit(X, X * VALUE)", "clone(m).fit(X, X)"),
    ("m = Ridge().fit(X, X * VALUE)\ndef f():\n    return m.fit(X, X).predict(X)", "f()"),
]


def build_state(setup, cell, line_offset=0):
    source = "\n" * line_offset + IMPORTS + setup + "\n"
    file_name = f"<cell {hash(source)}>"
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    namespace = {"__name__": "__main__"}
    exec(compile(source, file_name, "exec"), namespace)
    module = ast.parse(TransformerManager().transform_cell(cell))
    return CodeState.from_cell(module, namespace, ["train", "valid", "fold"])


def compute_digests(setup, cell, value, line_offset=0):
    snapshot = build_state(setup.replace("VALUE", str(value)), cell, line_offset).take_snapshot()
    assert snapshot.errors == {}
    return snapshot.digests


@pytest.mark.parametrize(("setup", "cell"), DEPENDENT_CASES)
def test_take_snapshot_depends_on_value_and_not_on_line_numbers(setup, cell):
    assert compute_digests(setup, cell, 1) == compute_digests(setup, cell, 1, line_offset=7)
    assert compute_digests(setup, cell, 1) != compute_digests(setup, cell, 2)


@pytest.mark.parametrize(("setup", "cell"), INDEPENDENT_CASES)
def test_take_snapshot_ignores_unobservable_value(setup, cell):
    assert compute_digests(setup, cell, 1) == compute_digests(setup, cell, 2)


def test_take_snapshot_is_equal_in_process_with_other_hash_seed():
    program = (
        f"import runpy; module = runpy.run_path({__file__!r}); "
        "print([module['compute_digests'](*case, 1) for case in module['DEPENDENT_CASES']])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    output = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert ast.literal_eval(output) == [compute_digests(*case, 1) for case in DEPENDENT_CASES]


@pytest.mark.parametrize(
    ("setup", "cell", "expected"),
    [
        ("g = (x for x in 'a')", "next(g)", "'g' cannot be hashed"),
        ("", "eval('a')", "eval"),
        ("def f(): return globals()['a']", "f()", "globals"),
        ("", "%run script.py", "get_ipython"),
    ],
)
def test_take_snapshot_reports_unhashable_value(setup, cell, expected):
    assert expected in " ".join(build_state(setup, cell).take_snapshot().errors.values())


@given(st.lists(st.lists(st.text("ab\0", max_size=2) | st.sampled_from([1, 1.0, True, None]), max_size=3), min_size=2))
def test_digest_separates_object_arrays(lists):
    digests = {ValueHasher({}).digest(np.array(items, dtype=object)) for items in lists}
    assert len(digests) == len(set(map(repr, lists)))


def test_digest_ignores_memory_layout():
    values = np.random.default_rng(0).random((300_000, 4))
    layouts = [values, np.asfortranarray(values)]
    assert len({ValueHasher({}).digest(array) for array in layouts}) == 1
    assert len({ValueHasher({}).digest(pd.DataFrame(array, copy=False)) for array in layouts}) == 1
