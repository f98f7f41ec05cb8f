"""`%%folds`: run a cell once per fold."""

from nbshake._commands.command import CommandSpecification, Invocation
from nbshake._commands.common_options import METRIC, METRIC_OPTIONS, TRUTH, WEIGHT
from nbshake._commands.fold_options import FOLD_OPTIONS
from nbshake._commands.option import Arity, Kind, Option, Target

# fmt: off
_OPTIONS = (
    *FOLD_OPTIONS,
    Option("oof", Kind.NAME, "NAME", "collect the out-of-fold predictions in this variable", target=Target.COMMAND),
    Option("result", Kind.NAME, "NAME", "bind a FoldResults, with .oof, .test and .scores, to this variable",
           target=Target.COMMAND),
    Option("test", Kind.VARIABLE, "FRAME", "bind a copy to `test`; the cell then ends with valid_pred, test_pred",
           target=Target.COMMAND),
    Option("cv", Kind.VARIABLE, "SPLITTER", "a scikit-learn splitter, which receives --truth and --group",
           target=Target.COMMAND),
    Option("collect", Kind.NAME, "NAME", "keep these variables of each split in the result's .artifacts",
           Arity.ONE_OR_MORE, target=Target.COMMAND),
    Option("cache", Kind.NAME, "DIRECTORY", "save each finished split here, and load it if nothing has changed",
           target=Target.COMMAND),
    TRUTH,
    METRIC,
    *METRIC_OPTIONS,
    WEIGHT,
    Option("only", Kind.NUMBER, "FOLD", "run only these folds, and keep the others in NAME", Arity.ONE_OR_MORE,
           target=Target.COMMAND),
)
# fmt: on


def _execute(invocation: Invocation) -> None:
    from nbshake._commands.fold_loop import FoldLoop

    __tracebackhide__ = True
    FoldLoop(invocation).run()


SPECIFICATION = CommandSpecification(
    magic="%%folds",
    summary="Run the cell once per fold, with `train`, `valid` and `fold` bound.",
    notes="""
        The last expression is the prediction for `valid`. DATA may also be the result of %folds. With no
        fold options, the folds are those in DATA's `fold` column, with its own labels; rows labeled -1
        only train. New folds must keep that column's groups intact, unless you give --group False.
    """,
    example=(
        "%%folds train --oof ridge --truth target --metric rmse\n"
        "model = Ridge().fit(train[features], train.target)\n"
        "model.predict(valid[features])"
    ),
    options=_OPTIONS,
    execute=_execute,
    function_names=("run_folds", "make_folds", "audit", "score"),
)
