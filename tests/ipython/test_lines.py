import contextlib
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.completer import provisionalcompleter
from sklearn.metrics import roc_auc_score

from nbshake import InputError, Metric, make_folds, simulate
from nbshake._commands.command import MagicCommand
from nbshake._commands.parser import parse_command
from nbshake._commands.registry import SPECIFICATIONS
from tests.support.references import lwlrap

FOLDS = SPECIFICATIONS["%folds"]
SHAKEUP_LINE = "%shakeup train --truth y --metric auc --runs 40"


def test_folds_modifies_data_only_with_to(shell, train):
    expected = make_folds(train, 3, stratify="y", group="user", seed=2).fold
    assert shell.execute_cell("%folds train -k 3 --stratify y --group user --seed=2  # --to fold").fold.equals(expected)
    assert "fold" not in train
    shell.execute_cell("%folds train -k3 --stratify y --group user --seed 2 --to fold")
    assert train["fold"].equals(expected)
    assert shell.execute_cell("%folds train --audit fold --group user").problems == []


def test_to_rebinds_polars_variable(shell):
    shell.user_ns["frame"] = original = pl.DataFrame({"y": [0, 1] * 5})
    shell.execute_cell("%folds frame --stratify y --to fold")
    assert (original.columns, shell.user_ns["frame"].columns) == (["y"], ["y", "fold"])


def test_shakeup_passes_options_to_simulate(shell, train):
    line = "%shakeup train --truth y --pred a:c --metric f1 --threshold 0.4 --public 1,000 --private 3e3 --stratify"
    result = shell.execute_cell(f"{line} --weight user --mix y 1=20% --seen a=0.7 b=0.8 --runs 40 --seed 3")
    options = {"public": 1000, "private": 3000, "stratify": True, "weight": "user", "mix": ("y", {1: 0.2}), "seed": 3}
    expected = simulate(train, truth="y", pred="a:c", metric=Metric("f1", threshold=0.4), runs=40, **options)
    assert result.summary().equals(expected.given({"a": 0.7, "b": 0.8}).summary())


def test_pred_prefers_column_unless_token_has_at_prefix(shell, train):
    shell.user_ns.update(a=train.c.to_numpy(), auc=0.9, more={"x": train.b}, columns=["b", "c"])
    cv = shell.execute_cell(f"{SHAKEUP_LINE} --pred a @a more").cv
    assert cv.index.tolist() == ["a", "@a", "x"]
    assert cv.tolist()[:0:-1] == shell.execute_cell(f"{SHAKEUP_LINE} --pred columns").cv.tolist()


@pytest.mark.parametrize(
    "name", ["$y", "{y}", r"a\b", "f(x)", "men's", "a#b", "a:b", "--y", "two tokens", 'say "hi"', "#", "@z"]
)
def test_folds_preserves_special_characters_in_names(shell, train, name):
    train[name] = train.y
    assert repr(name)[1] in shell.execute_cell(MagicCommand(FOLDS, "train", {"stratify": [name]}).line).reading
    assert shell.execute_cell(MagicCommand(FOLDS, "train", {"stratify": [name]}).line).labels == [0, 1]


@given(st.lists(st.text(" '\"#-=:;@\\ab", max_size=6), min_size=1, max_size=3))
def test_parse_command_inverts_line_formatting(tokens):
    command = MagicCommand(FOLDS, "train", {"group": tokens})
    assert parse_command(FOLDS, command.line.removeprefix("%folds")) == command


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%folds", "needs a frame's variable first"),
        ("%folds trian", "Did you mean 'train'"),
        ("%folds np", "is a module, not a pandas or polars frame"),
        ("%folds train y", "no option before it"),
        ("%folds train --stratfy y", "Did you mean '--stratify'"),
        ("%folds train --stratify usr", "Did you mean 'user'"),
        ("%folds train --stratify y,user", "spaces, not commas"),
        ("%folds train --stratify 'y", "not closed"),
        ("%folds train --stratify", "needs a value"),
        ("%folds train -k five", "takes a number"),
        ("%folds train -k 3 4", "one value"),
        ("%folds train -k 3 -k 4", "twice"),
        ("%folds train --stratify y --to y", "would overwrite 'y'"),
        ("%folds train --audit y -k 3", "takes no -k"),
        ("%folds --help", r"run %folds\?\nOptions"),
        ("%shakeup train -h", "--metric M"),
        ("%folds train --oof m", "an option of %%folds"),
        ("%%folds train -k 5 --only 3,4\nvalid.a", "spaces, not commas"),
        (f"{SHAKEUP_LINE} --pred a --where user=1,2", "user=1 user=2"),
        (f"{SHAKEUP_LINE} --pred a --where user=1 id=r0", "no row meets all"),
        (f"{SHAKEUP_LINE} --pred a --threshold 0.5", "auc has none"),
        ("%shakeup train --truth y", "needs --pred and --metric"),
        (f"{SHAKEUP_LINE} --pred a --seen a 0.7", "MODEL=SCORE"),
        (f"{SHAKEUP_LINE} --pred a --seen a=0,7", "with a point"),
        (f"{SHAKEUP_LINE} --pred a --where user=99", "no row has user=99"),
    ],
)
def test_invalid_line_raises_input_error_with_hint(shell, line, message):
    with pytest.raises(InputError, match=message):
        shell.execute_cell(line)


def test_input_error_prints_without_traceback(shell, capsys):
    shell.run_cell("%folds train --stratify usr")
    assert capsys.readouterr().out.strip().splitlines() == [
        "InputError: --stratify: 'usr' is neither a column of the data nor a variable. Did you mean 'user'?"
    ]


def test_where_unions_values_and_intersects_columns(shell, train):
    train["part"] = np.arange(300) % 4
    train["half"] = np.arange(300) // 150
    rows = train.query("part in (1, 2) and half == 0")
    result = shell.execute_cell(f"{SHAKEUP_LINE} --pred a --where part=1 half=0 part=2")
    assert result.cv.item() == pytest.approx(roc_auc_score(rows.y, rows.a))


@pytest.mark.parametrize("tokens", ['"A b":"C d"', "'A b':\"C d\"", '"A b:C d"'])
def test_range_accepts_quoted_ends(tokens):
    assert parse_command(FOLDS, f"train --stratify {tokens}").tokens == {"stratify": ["A b:C d"]}


@pytest.mark.parametrize(
    "ending", ["fold;", "fold ;", '"fold";', "fold; # a comment", "fold --sep ;;", 'fold --sep ";";']
)
def test_trailing_semicolon_suppresses_output(shell, train, ending):
    execution = shell.run_cell(f"%folds train --stratify y --to {ending}")
    assert execution.success
    assert execution.result is None
    assert train.columns[-1] == "fold"


@pytest.mark.parametrize("ending", ["--sep ;", '--sep ";"', "--sep=;", "--sep ; # a comment;"])
def test_semicolon_separator_is_kept(shell, train, ending):
    train["tags"] = ["a;b", "b", "c;a"] * 100
    assert shell.execute_cell(f"%folds train --stratify tags {ending}").labels == ["a", "b", "c"]


ARBITRARY_TOKENS = (
    """y a b id user a:c 3 0 -1 0.5 1e99 nan auc f1 , ' @np @train @ np np.pi train.y a=1 y=1 = partition # ; \"\" """
)
DEFAULT_VALUES = {
    "%folds": {"seed": "1"},
    "%blend": {"truth": "y", "pred": "a b", "metric": "auc"},
    "%shakeup": {"truth": "y", "pred": "a", "metric": "auc", "runs": "3"},
}
VALID_VALUES = {
    "%folds": {
        "n_splits": ["3", "4"],
        "stratify": ["y", "train.y", "a:c"],
        "group": ["user", "id"],
        "seed": ["0", "3"],
    },
    "%blend": {
        "pred": ["a b", "a:c", "train.a"],
        "metric": ["auc", "logloss", "rmse"],
        "group": ["user", "False"],
        "weight": ["user"],
        "allow_negative": [""],
        "seed": ["0", "3"],
    },
    "%shakeup": {
        "pred": ["a b", "a:c", "train.a"],
        "metric": ["f1", "logloss", "rmse"],
        "public": ["0.5", "30%"],
        "stratify": ["", "y"],
        "group": ["user"],
        "weight": ["user"],
        "where": ["user=1 user=2 user=3"],
        "method": ["partition", "forecast"],
    },
}


def run_options(shell, train, magic, options):
    shell.user_ns["train"] = train.copy()
    defaults = DEFAULT_VALUES[magic]
    line = " ".join(
        f"{SPECIFICATIONS[magic].options_by_name[name].flag} {text}" for name, text in (defaults | options).items()
    )
    return shell.run_line_magic(magic[1:], f"train {line}")


@pytest.mark.parametrize("magic", VALID_VALUES)
def test_arbitrary_line_gives_a_result_or_input_error(shell, train, magic):
    rng = random.Random(0)
    accepted_count = 0
    for _ in range(200):
        names = rng.sample(list(SPECIFICATIONS[magic].options_by_name), rng.choice([1, 1, 2]))
        options = {name: " ".join(rng.sample(ARBITRARY_TOKENS.split(), rng.choice([0, 1, 1, 1, 2]))) for name in names}
        if rng.random() < 0.3:  # keeps the share of accepted lines independent of the number of options
            name = rng.choice(list(VALID_VALUES[magic]))
            options = dict(list(options.items())[1:]) | {name: rng.choice(VALID_VALUES[magic][name])}
        with contextlib.suppress(InputError):
            result = run_options(shell, train, magic, options)
            assert result is None or result.reading  # None after a trailing semicolon
            accepted_count += 1
    assert accepted_count >= 10  # most of these lines are invalid


@given(st.sampled_from(list(VALID_VALUES)), st.data())
def test_valid_line_is_never_refused(shell, train, magic, data):
    strategies = {name: st.sampled_from(values) for name, values in VALID_VALUES[magic].items()}
    options = data.draw(st.fixed_dictionaries({}, optional=strategies))
    assert run_options(shell, train, magic, options).reading


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%folds tr", "train"),
        ("%folds train --str", "--stratify"),
        ("%%folds train --o", "--oof"),
        ("%folds train --group us", "user"),
        ("s = %shakeup train --metric lw", "lwlrap"),
        ("%shakeup train --method ", "partition"),
        ("blend = %blend train --all", "--allow-negative"),
    ],
)
def test_completer_suggests_expected_token(shell, text, expected):
    with provisionalcompleter():
        completed_lines = [text[: match.start] + match.text for match in shell.Completer.completions(text, len(text))]
    assert f"{text.rpartition(' ')[0]} {expected}" in completed_lines


def test_help_lists_every_option(shell):
    for magic, specification in SPECIFICATIONS.items():
        text = shell.object_inspect_text(magic)
        assert all(option.flag in text for option in specification.options)


def test_shakeup_reproduces_published_freesound_scores(shell, real):
    test = real("freesound2019/test_post_competition")
    shell.user_ns.update({f"v{number}": real(f"freesound2019/submission_v{number}") for number in (1, 2, 3)}, test=test)
    result = shell.execute_cell("%shakeup test --where usage=Public --truth labels --pred v1 v2 v3 --metric lwlrap")
    assert result.cv.round(4).tolist() == [0.5552, 0.5547, 0.5651]
    clips = test.query("usage == 'Public'").iloc[result.rows(7)[1]]
    scores = shell.user_ns["v1"].set_index("fname").loc[clips.fname, result.labels]
    y_true = np.array([[label in cell.split(",") for label in result.labels] for cell in clips.labels])
    assert result.scores.private[21] == pytest.approx(lwlrap(y_true, scores.to_numpy()))


@pytest.mark.parametrize(
    ("files", "line", "expected_count"),
    [
        ("freesound2019/train_noisy", "%folds d0 --stratify labels", 80),
        ("mulan/yeast", "%folds d0 --stratify @d0", 14),
        ("labels/moa", "%folds d0 --stratify 5-alpha_reductase_inhibitor:wnt_inhibitor --group drug_id", 206),
        ("oof/pawpularity", "%shakeup d0 --truth truth --pred d0 --metric rmse", 24),
        ("oof/dmc2019", "%shakeup d0 --truth truth --pred d0 --metric auc", 29),
        (
            "oof/plasticc/truth oof/plasticc/model_1 oof/plasticc/model_4",
            "%shakeup d0 --truth target --pred d1 d2 --metric balanced_logloss --metric-weights 15=2 64=2",
            2,
        ),
        (
            "freesound2018/test_post_competition freesound2018/submissions",
            "%shakeup d0 --where usage=Private --truth label --pred d1 --metric map@3",
            71,
        ),
    ],
)
def test_magics_accept_real_datasets(shell, real, files, line, expected_count):
    shell.user_ns.update({f"d{index}": real(name) for index, name in enumerate(files.split())})
    result = shell.execute_cell(line)
    assert len(result.labels if line.startswith("%folds") else result.summary()) == expected_count


def test_unquoted_name_with_spaces_raises_quoting_hint(shell, train):
    train["ETT - Abnormal"] = train.y
    with pytest.raises(InputError, match='in quotes, as in "ETT - Abnormal"'):
        shell.execute_cell("%folds train --stratify ETT - Abnormal")
