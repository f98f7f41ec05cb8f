"""`%%folds`: check the options, run the cell once per split, and bind the results."""

import keyword
import textwrap
from collections.abc import Hashable, Sized
from typing import Any

from nbshake._commands.command import Arguments, Invocation, MagicCommand
from nbshake._commands.common_options import METRIC_OPTIONS, WEIGHT
from nbshake._commands.fold_selection import select_splits
from nbshake._commands.metric_resolution import resolve_metric
from nbshake._commands.variables import Namespace, preserve_variables, resolve_variable
from nbshake._cross_validation.cache.code_state import CodeState
from nbshake._cross_validation.cache.run_cache import RunCache, read_cache_directory
from nbshake._cross_validation.fold_output import SplitOutput
from nbshake._cross_validation.fold_scorer import FoldScorer
from nbshake._cross_validation.holdout_frame import read_test_frame
from nbshake._cross_validation.results import FoldResults
from nbshake._cross_validation.run_log import format_folds, print_header
from nbshake._cross_validation.runner import CrossValidationRunner
from nbshake._cross_validation.split_selection import select_labels
from nbshake._data.columns import find_named_columns, read_weight
from nbshake._data.prediction_type import PredictionType
from nbshake._data.provenance import get_provenance
from nbshake._data.table import Table
from nbshake._data.truth import Truth, read_truth
from nbshake._diagnostics import InputError, format_suggestion, format_value
from nbshake._folds.plan import Split
from nbshake._folds.result import Folds
from nbshake._metrics.metric_truth import read_metric_truth

BOUND_NAMES = ("train", "valid", "fold")
REFUSED_VALUE_NAME = "refused_prediction"


class FoldLoop:
    """One execution of `%%folds`. The constructor checks everything, before the first fold trains."""

    def __init__(self, invocation: Invocation) -> None:
        assert invocation.cell is not None
        command = invocation.command
        scope = invocation.scope
        self._namespace = invocation.cell.namespace
        self._local_variables = invocation.cell.local_variables
        self._command = command
        self._cell = invocation.cell
        source = resolve_variable(command.data, scope, "DATA")
        data = source.table if isinstance(source, Folds) else command.load_table(scope)
        arguments = command.without_options("only").resolve_arguments(data, scope)  # --only needs the fold labels
        test = read_test_frame(arguments["test"], "--test") if "test" in arguments else None
        self._frame_names = ["valid"] if test is None else ["valid", "test"]
        self._bound_names = list(dict.fromkeys([*BOUND_NAMES, *self._frame_names]))
        self._output_names = _read_output_names(command, self._bound_names)
        self._artifact_names = list(dict.fromkeys(command.tokens.get("collect", [])))
        scorer = _build_scorer(invocation, data, arguments)
        self._collects_predictions = bool(self._output_names) or scorer is not None
        self._check_cell()
        cache = self._create_cache(arguments["cache"], scope) if "cache" in arguments else None
        self._splits = select_splits(invocation, source, data, arguments)
        plan = self._splits.plan
        self._labels = select_labels(_read_only_option(command, data, scope, plan.labels), plan.labels, "--only")
        truth_columns = find_named_columns(data, arguments.get("truth"))
        self._runner = CrossValidationRunner(
            command.load_table(scope) if "to" in arguments else data,
            plan,
            test=test,
            truth=_read_unscored_truth(data, arguments) if scorer is None else scorer.truth,
            scorer=scorer,
            groups=self._splits.find_groups(data, truth_columns) if self._output_names else (),
            artifact_names=self._artifact_names,
            collects_predictions=self._collects_predictions,
        )
        self._runner.cache = cache
        self._previous_values = {name: self._namespace.get(name) for name in self._output_names.values()}
        if "only" in command.tokens:
            self._resume()
        self._log = self._runner.create_log(self._labels)

    def _check_cell(self) -> None:
        if self._collects_predictions and not self._cell.has_final_expression:
            raise InputError(
                "The cell has no last expression. End it with the prediction for valid, as in model.predict(X)."
            )
        if "test" in self._frame_names and not self._cell.may_return_pair:
            raise InputError(
                "With --test, the cell's last expression must be a pair, as in model.predict(valid[features]), "
                "model.predict(test[features])."
            )
        known_names = {*self._cell.assigned_names, *self._bound_names}
        for name in self._artifact_names:
            if name not in known_names:
                suggestion = format_suggestion(name, sorted(self._cell.assigned_names))
                raise InputError(f"--collect: the cell never assigns {format_value(name)}. {suggestion}")

    def _create_cache(self, token: str, scope: Namespace) -> RunCache:
        if not self._output_names:
            raise InputError("--cache stores predictions under a name, so add --result NAME or --oof NAME.")
        if token.startswith(("$", "{")):
            raise InputError(f"--cache does not expand {token}. For a path in a variable, write --cache @NAME.")
        cache_directory = resolve_variable(token, scope, "--cache") if token.startswith("@") else token
        code = CodeState.from_cell(self._cell.syntax_tree, self._namespace, self._bound_names)
        return RunCache(read_cache_directory(cache_directory, "--cache"), next(iter(self._output_names.values())), code)

    def _resume(self) -> None:
        """Start from the `--result` variable, or if there is none from the `--oof` variable."""
        for name, value in self._previous_values.items():
            if value is not None:
                self._runner.resume(value, name)
                return

    def run(self) -> None:
        """Run the selected folds. Even after an error, the finished splits are in `--result` and `--oof`."""
        __tracebackhide__ = True
        print_header(self._runner.plan, self._splits.origin, self._labels)
        for problem in self._splits.problems[:3]:
            print(f"Problem: {textwrap.shorten(problem, 300, placeholder=' ...')}")
        output_names = list(self._output_names.values())
        try:
            with preserve_variables(self._namespace, [*self._bound_names, *output_names, *self._local_variables]):
                self._namespace.update(self._local_variables)
                self._runner.run(
                    self._run_cell, self._labels, self._cell.fingerprint, self._log, on_split_finished=self._bind_split
                )
        except BaseException as error:
            self._report_failure(error)
            raise
        finally:
            self._bind_outputs(binds_oof=True)
        self._log.print_summary(self._runner.results, self._cell.fingerprint, next(iter(output_names), ""))

    def _run_cell(self, frames: dict[str, Any], split: Split) -> SplitOutput:
        __tracebackhide__ = True
        self._namespace.update(frames, fold=split.label)
        frames.clear()  # a cell that rebinds these names frees the copies
        output = self._cell.run(self._frame_names if self._collects_predictions else [], self._artifact_names)
        for name in self._bound_names:
            self._namespace.pop(name, None)
        return output

    def _bind_split(self) -> None:
        # Building `oof` takes a pass over all rows, and only the cell can read it before the loop ends.
        self._bind_outputs(binds_oof=self._output_names.get("oof") in self._cell.read_names)

    def _bind_outputs(self, *, binds_oof: bool) -> None:
        results = self._runner.results
        if results.records and "result" in self._output_names:
            self._namespace[self._output_names["result"]] = results
        if results.records and binds_oof and "oof" in self._output_names:
            self._namespace[self._output_names["oof"]] = results.oof

    def _report_failure(self, error: BaseException) -> None:
        if self._runner.refused_value is not None:
            self._namespace[REFUSED_VALUE_NAME] = self._runner.refused_value
            note = f"The cell's value is kept in the variable {REFUSED_VALUE_NAME}."
            if isinstance(error, InputError):
                error.args = (f"{error} {note}",)
            else:
                print(note)
        results = self._runner.results
        for name, previous_value in self._previous_values.items():
            if not results.records and name in self._namespace:
                print(f"No fold finished, so {name} is unchanged: it is not the result of this run.")
            if results.records and "only" not in self._command.tokens:
                self._keep_previous_value(name, previous_value)
        if not results.records or not self._output_names:
            return
        remaining_labels = dict.fromkeys(
            str(split.label)
            for split in results.splits
            if split.record is None or (split.label in self._labels and split.record.key not in self._log.finished_keys)
        )
        stored_labels = [record.label for record in results.records]
        stored_text = f"{next(iter(self._previous_values))} holds {format_folds(stored_labels)}."
        if remaining_labels:
            print(f"{stored_text} To finish, run the cell with:")
            print(self._command.with_options(only=list(remaining_labels)).line)
        else:
            print(stored_text)

    def _keep_previous_value(self, output_name: str, value: object) -> None:
        """Bind the value that a failed run replaces to an unused name, unless it is itself a partial result."""
        if value is None or _is_partial_result(value):
            return
        name = f"{output_name}_previous"
        suffix = 1
        while self._namespace.get(name, value) is not value:
            suffix += 1
            name = f"{output_name}_previous_{suffix}"
        self._namespace[name] = value
        print(f"The earlier value of {output_name} is kept in the variable {name}.")


def _is_partial_result(value: object) -> bool:
    if isinstance(value, FoldResults):
        return not value.is_complete
    provenance = get_provenance(value)
    if provenance is None or not isinstance(provenance.plan, Sized):
        return False
    return len(provenance.code_by_split) < len(provenance.plan)


def _read_only_option(command: MagicCommand, data: Table, scope: Namespace, labels: list[Hashable]) -> list[Any]:
    tokens = command.tokens.get("only")
    if tokens is None:
        return labels
    if set(tokens) <= set(map(str, labels)):
        return tokens
    other_options = [name for name in command.tokens if name != "only"]
    return list(command.without_options(*other_options).resolve_arguments(data, scope)["only"])


def _read_output_names(command: MagicCommand, bound_names: list[str]) -> dict[str, str]:
    """Return the variable of "result" and of "oof", in this order, for those that are given."""
    names = {option: command.tokens[option][0] for option in ("result", "oof") if option in command.tokens}
    input_tokens = [command.data, *command.tokens.get("test", []), *command.tokens.get("cv", [])]
    needed_names = [*bound_names, *(token.removeprefix("@").partition(".")[0] for token in input_tokens)]
    for option, name in names.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"--{option} needs a name for a variable, such as sub1, not {format_value(name)}.")
        if name in needed_names:
            raise InputError(f"--{option} {name} would replace a variable that the cell needs. Choose another name.")
    if len(set(names.values())) < len(names):
        raise InputError(f"--result and --oof both name {names['oof']}. Give each its own variable.")
    for option in ("test", "collect"):
        if option in command.tokens and "result" not in names:
            raise InputError(f"--{option} keeps its values in the FoldResults, so add --result NAME.")
    return names


def _read_unscored_truth(data: Table, arguments: Arguments) -> Truth | None:
    if "truth" not in arguments:
        return None
    return read_truth(data, arguments["truth"], arguments.get("sep"), PredictionType.RAW)


def _build_scorer(invocation: Invocation, data: Table, arguments: Arguments) -> FoldScorer | None:
    """Return None if no score is requested."""
    # Without a metric, the truth is still the `y` of a splitter, and tells class labels from numbers.
    has_unscored_use = "truth" in arguments and ("cv" in arguments or "test" in arguments)
    metric = resolve_metric(invocation, arguments) if "metric" in arguments else None
    is_truth_missing = metric is not None and metric.needs_truth and "truth" not in arguments
    if is_truth_missing or (metric is None and "truth" in arguments and not has_unscored_use):
        raise InputError("--truth and --metric go together. Give both to score each fold, or neither.")
    if metric is None:
        if flags := [option.flag for option in (WEIGHT, *METRIC_OPTIONS) if option.name in arguments]:
            raise InputError(
                f"Without --metric, {' and '.join(flags)} would be ignored. Add --truth COL --metric M, or leave out "
                f"{' and '.join(flags)}."
            )
        return None
    sep = arguments.get("sep")
    truth = read_metric_truth(data, arguments.get("truth"), sep, metric)
    scorer = FoldScorer(truth, metric, sep, read_weight(data, arguments.get("weight")))
    scorer.check_groups(data)
    return scorer
