import inspect

import numpy as np
import pytest
from sklearn.metrics import f1_score

import nbshake
from nbshake._commands.command import CommandSpecification
from nbshake._commands.common_options import METRIC_OPTIONS, SEED, TRUTH
from nbshake._commands.option import Kind, Option, Target
from nbshake._commands.registry import SPECIFICATIONS
from nbshake._ipython.completion import list_completions
from nbshake._ipython.magics import register_magic

OPTIONS = [
    pytest.param(specification, option, id=f"{magic} {option.flag}")
    for magic, specification in SPECIFICATIONS.items()
    for option in specification.options
]


@pytest.mark.parametrize(
    ("specification", "option"), [case for case in OPTIONS if case.values[1].target is Target.FUNCTION]
)
def test_option_default_matches_function_signature(specification, option):
    signatures = [inspect.signature(getattr(nbshake, name)).parameters for name in specification.function_names]
    parameter = next(
        parameters[option.parameter_name] for parameters in signatures if option.parameter_name in parameters
    )
    if parameter.default is inspect.Parameter.empty:
        assert option.is_required or specification.magic_kind == "cell"  # scoring a cell is optional
    elif option.name != "audit":  # omitting --audit selects another function
        assert option.default == parameter.default


def test_threshold_default_matches_metric(train):
    default = next(option.default for option in METRIC_OPTIONS if option.name == "threshold")
    actual = nbshake.score(train, truth="y", pred="a", metric="f1").item()
    assert actual == pytest.approx(f1_score(train.y, train.a >= default))


@pytest.mark.parametrize("specification", SPECIFICATIONS.values(), ids=SPECIFICATIONS)
def test_flags_and_form_positions_are_unique(specification):
    positions = [option.form_position for option in specification.options if option.form_position]
    assert len(set(positions)) == len(positions)
    assert len(specification.options_by_flag) == len(specification.options)


def test_specification_alone_defines_parsing_help_and_completion(shell, train):
    calls = []
    specification = CommandSpecification(
        magic="%example",
        summary="Record the arguments.",
        example="%example train --truth y",
        options=(TRUTH.as_required(), SEED, Option("shift", Kind.VARIABLE, "FRAME", "the test frame")),
        execute=lambda invocation: calls.append(invocation.resolve_inputs()[1]),
    )
    register_magic(shell, specification)
    shell.user_ns["weights"] = weights = np.ones(3)
    shell.execute_cell("%example train --truth y --seed 3 --shift weights")
    assert calls == [{"truth": "y", "seed": 3, "shift": weights}]
    assert "the random seed (default: 0)" in shell.object_inspect_text("%example")
    assert list_completions(specification, "train --shift w", shell.user_ns) == ["weights"]
    with pytest.raises(nbshake.InputError, match="needs --truth, as in %example train"):
        shell.execute_cell("%example train")
