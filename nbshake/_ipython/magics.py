"""Register a magic for each command specification."""

from typing import Any

from IPython.core.magic import no_var_expand

from nbshake._commands.command import CommandSpecification
from nbshake._commands.execution import execute_command
from nbshake._commands.help_text import format_help
from nbshake._commands.parser import is_silenced, parse_command
from nbshake._commands.registry import SPECIFICATIONS
from nbshake._ipython.completion import register_completer
from nbshake._ipython.namespace import get_caller_scope
from nbshake._progress import ProgressReporter
from nbshake._widgets.presenter import open_form


def register_magics(shell: Any) -> None:
    if hasattr(shell, "kernel"):
        ProgressReporter.stream = "stdout"  # a notebook shows standard error in red
    for specification in SPECIFICATIONS.values():
        register_magic(shell, specification)
    register_completer(shell)


def register_magic(shell: Any, specification: CommandSpecification) -> None:
    def run_magic(line: str, cell: str | None = None) -> object:
        __tracebackhide__ = True
        command = parse_command(specification, line)
        scope = get_caller_scope(shell.user_ns)
        result: object
        if cell is not None:
            from nbshake._ipython.compiled_cell import CompiledCell

            result = execute_command(command, scope, CompiledCell(shell, command.line, cell, scope))
        elif not command.tokens and specification.form_rows:
            result = open_form(command, scope)
        else:
            result = execute_command(command, scope)
        return None if is_silenced(line) else result

    run_magic.__doc__ = format_help(specification)
    shell.register_magic_function(no_var_expand(run_magic), specification.magic_kind, specification.magic.lstrip("%"))
