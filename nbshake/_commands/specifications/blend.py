"""`%blend`: fit the weights and the threshold of a blend."""

from dataclasses import replace

from nbshake._commands.command import CommandSpecification, Invocation
from nbshake._commands.common_options import GROUP, METRIC, METRIC_OPTIONS, ON, PRED, SEED, SEP, TIME, TRUTH, WEIGHT
from nbshake._commands.option import Arity, Kind, Option, Target
from nbshake._result import Result

# fmt: off
_OPTIONS = (
    TRUTH.as_required().with_form_position(0, 0),
    PRED.as_required().with_form_position(0, 1),
    METRIC.as_required().with_form_position(0, 2),
    *(replace(option, description="a fixed decision threshold; by default it is fitted", default=None)
      if option.name == "threshold" else option for option in METRIC_OPTIONS),
    WEIGHT.with_form_position(2, 3),
    replace(GROUP, description="resample whole groups of these columns; False ignores the groups of the folds",
            form_position=(0, 3)),
    replace(TIME, description="resample whole periods of this column; False ignores the time of time splits",
            accepts_false=True, form_position=(2, 0)),
    SEP.with_form_position(2, 4),
    ON,
    Option("allow_negative", Kind.SWITCH, "", "allow negative weights, which still sum to 1", Arity.ZERO,
           default=False, form_position=(2, 1), label="Negative weights"),
    SEED.with_form_position(2, 5),
)
# fmt: on


def _execute(invocation: Invocation) -> Result:
    from nbshake._commands.metric_resolution import resolve_metric
    from nbshake._ensemble.fit import fit_blend

    table, arguments = invocation.resolve_inputs()
    arguments["metric"] = resolve_metric(invocation, arguments)
    return fit_blend(table.source, **SPECIFICATION.select_arguments(arguments, Target.FUNCTION))


SPECIFICATION = CommandSpecification(
    magic="%blend",
    summary="Fit a weighted mean of models, and for a class metric its threshold, and estimate its score on new rows.",
    returns="Blend\n    The weights, the threshold and the expected score. It is a model for --pred.",
    notes="Predictions must be out-of-fold. With no options the magic returns the form, which acts as its Blend.",
    example="%blend train --truth target --pred lgb xgb net --metric auc",
    options=_OPTIONS,
    execute=_execute,
    function_names=("fit_blend",),
    result_type_name="Blend",
)
