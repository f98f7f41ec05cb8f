"""The options that make or audit folds, which `%folds` and `%%folds` share."""

from dataclasses import replace

from nbshake._commands.common_options import GROUP, SEED, SEP, TIME
from nbshake._commands.option import Arity, Inference, Kind, Option, Target
from nbshake._validation import ENGINES, SCHEMES

# fmt: off
FOLD_OPTIONS = (
    Option("n_splits", Kind.NUMBER, "N", "the number of folds", default=5, short_flag="-k",
           mistaken_flags=("--k", "--folds", "--n-splits"), form_position=(0, 3), label="Folds",
           conflicting_options=("audit",)),
    Option("repeats", Kind.NUMBER, "N", "split the rows N times, for N x k splits", default=1, parameter="n_repeats",
           mistaken_flags=("--n-repeats", "--n_repeats"), form_position=(2, 2), label="Repeats",
           conflicting_options=("audit", "time")),
    Option("stratify", Kind.COLUMNS, "COL", "labels, classes or a continuous target to balance", Arity.ONE_OR_MORE,
           form_position=(0, 0), inference=Inference.TARGET_COLUMNS),
    GROUP.with_form_position(0, 1),
    Option("compose", Kind.COLUMNS, "COL", "validate on unseen combinations of these columns", Arity.ONE_OR_MORE,
           form_position=(2, 1)),
    TIME.with_form_position(0, 2),
    Option("scheme", Kind.CHOICE, "S", "forward trains on earlier rows only; purged on both sides", choices=SCHEMES,
           default="forward", form_position=(1, 0), required_option="time", conflicting_options=("audit",)),
    Option("horizon", Kind.LENGTH, "N", "a forward block's length: time values, or a duration such as 28D",
           form_position=(1, 1), placeholder="automatic", required_option="time", conflicting_options=("audit",)),
    Option("gap", Kind.LENGTH, "N", "the length left out of training beside each block", default=0,
           mistaken_flags=("--embargo",), form_position=(1, 2), required_option="time",
           conflicting_options=("audit",)),
    Option("window", Kind.LENGTH, "N", "the maximum length of a forward split's training part", form_position=(1, 3),
           placeholder="expanding", required_option="time", conflicting_options=("audit",)),
    Option("label_end", Kind.COLUMNS, "COL", "when each row's label is known; overlapping training rows are purged",
           form_position=(2, 6), label="Label end", required_option="time"),
    SEP.with_form_position(2, 3),
    replace(SEED, form_position=(2, 4), conflicting_options=("audit",)),
    Option("engine", Kind.CHOICE, "E", "balanced, or iterstrat to match published folds", choices=ENGINES,
           default="balanced", form_position=(2, 5), conflicting_options=("audit",)),
    Option("to", Kind.NAME, "COL", "write the folds into this column of DATA", target=Target.COMMAND),
    Option("audit", Kind.COLUMNS, "COL", "audit the folds in this column instead of making folds", parameter="fold",
           form_position=(2, 0), label="Audit a column"),
)
# fmt: on
