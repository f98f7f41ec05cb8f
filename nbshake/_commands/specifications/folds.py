"""`%folds`: make or audit folds."""

from nbshake._commands.command import CommandSpecification, Invocation
from nbshake._commands.fold_options import FOLD_OPTIONS
from nbshake._result import Result


def _execute(invocation: Invocation) -> Result:
    from nbshake._commands.fold_creation import make_or_audit_folds

    return make_or_audit_folds(invocation, *invocation.resolve_inputs())


SPECIFICATION = CommandSpecification(
    magic="%folds",
    summary="Make balanced, leak-free cross-validation folds, or audit existing ones.",
    returns="Folds\n    The folds, with their balance and any leaks. DATA changes only with --to.",
    example="%folds train -k 5 --stratify labels --group patient --to fold",
    options=FOLD_OPTIONS,
    execute=_execute,
    function_names=("make_folds", "audit"),
    result_type_name="Folds",
)
