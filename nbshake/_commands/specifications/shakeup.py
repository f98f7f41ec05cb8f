"""`%shakeup`: simulate the public and private leaderboards."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nbshake._commands.command import CommandSpecification, Invocation
from nbshake._commands.common_options import GROUP, METRIC, METRIC_OPTIONS, ON, PRED, SEED, SEP, TIME, TRUTH, WEIGHT
from nbshake._commands.option import Arity, Kind, Option, Target
from nbshake._diagnostics import InputError
from nbshake._result import Result
from nbshake._validation import METHODS

# fmt: off
_OPTIONS = (
    TRUTH.with_form_position(0, 0),
    PRED.as_required().with_form_position(0, 1),
    METRIC.as_required().with_form_position(0, 2),
    *METRIC_OPTIONS,
    WEIGHT.with_form_position(2, 3),
    Option("public", Kind.LENGTH, "N", "rows on the public leaderboard, its share of the test set, or a duration",
           default=0.25, form_position=(1, 0), label="Public size or share"),
    Option("private", Kind.LENGTH, "N", "rows on the private leaderboard, or with --time a duration such as 60D",
           form_position=(1, 1), label="Private size", placeholder="the rest"),
    Option("method", Kind.CHOICE, "M", "forecast (new rows) or partition (the rows of DATA)", choices=METHODS,
           default="forecast", form_position=(2, 0)),
    Option("stratify", Kind.COLUMNS, "COL", "stratify the leaderboards by these columns; with none, by the truth",
           Arity.ZERO_OR_MORE, form_position=(2, 1)),
    GROUP.with_form_position(0, 3),
    replace(TIME, description="forecast later periods of this column; False ignores the time of time splits",
            accepts_false=True, form_position=(1, 2)),
    SEP.with_form_position(3, 1),
    ON,
    Option("where", Kind.ROW_FILTER, "COL=VALUE", "use only these rows of DATA; repeat COL for several values",
           Arity.ONE_OR_MORE, target=Target.COMMAND),
    Option("mix", Kind.MIXTURE, "COL VALUE=SHARE", "sample the test set in these proportions", Arity.ONE_OR_MORE,
           form_position=(3, 0), label="Test mix", placeholder="site a=0.8 b=0.2"),
    Option("shift", Kind.VARIABLE, "FRAME", "match the features of this test frame, or of a result of measure_shift",
           form_position=(1, 3), label="Test frame"),
    Option("seen", Kind.NUMBER_MAPPING, "MODEL=SCORE", "observed public scores", Arity.ONE_OR_MORE,
           target=Target.RESULT, parameter="public", label="Public score"),
    Option("decimals", Kind.NUMBER, "N", "the digits that the leaderboard shows; by default, the most in --seen",
           target=Target.RESULT),
    Option("runs", Kind.NUMBER, "N", "the number of test sets to simulate", default=1000, form_position=(3, 2)),
    SEED.with_form_position(3, 3),
)
# fmt: on


def _execute(invocation: Invocation) -> Result:
    from nbshake._commands.metric_resolution import resolve_metric
    from nbshake._shakeup.simulate import simulate

    table, arguments = invocation.resolve_inputs()
    arguments["metric"] = resolve_metric(invocation, arguments)
    observations = SPECIFICATION.select_arguments(arguments, Target.RESULT)
    if "decimals" in observations and "public" not in observations:
        raise InputError("--decimals describes the scores of --seen. Add --seen, or leave --decimals out.")
    result = simulate(table.source, **SPECIFICATION.select_arguments(arguments, Target.FUNCTION))
    if "public" not in observations:
        return result
    observations.setdefault("decimals", _count_padded_decimals(invocation.command.tokens["seen"]))
    return result.given(**observations)


def _count_padded_decimals(tokens: Sequence[str]) -> int | None:
    """Return the digits of scores typed as in a=0.920, whose trailing zeros a float loses; otherwise None."""
    fractions = [match[1] for token in tokens if (match := re.search(r"=-?[0-9]*\.([0-9]+)$", token))]
    if len(fractions) < len(tokens):
        return None
    typed_count = max(map(len, fractions))
    return typed_count if typed_count > max(len(fraction.rstrip("0")) for fraction in fractions) else None


SPECIFICATION = CommandSpecification(
    magic="%shakeup",
    summary="Simulate the public and private leaderboards from out-of-fold predictions.",
    returns="Shakeup\n    Each model's simulated public and private scores, conditioned on --seen.",
    notes="Predictions must be out-of-fold: a model that was fitted on the rows of DATA scores too well.",
    example="%shakeup train --truth target --pred lgb xgb --metric auc --public 1120 --private 3360",
    options=_OPTIONS,
    execute=_execute,
    function_names=("simulate",),
    result_type_name="Shakeup",
)
