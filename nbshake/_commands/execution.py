"""Execute a command, for a magic or for a form."""

from dataclasses import replace

from nbshake._commands.cell import Cell
from nbshake._commands.command import Invocation, MagicCommand
from nbshake._commands.variables import Namespace
from nbshake._result import Result


def execute_command(command: MagicCommand, scope: Namespace, cell: Cell | None = None) -> Result | None:
    """Execute `command`, and record it in the result so that a panel can execute it again."""
    __tracebackhide__ = True
    result = command.specification.execute(Invocation(command, scope, cell))
    if result is None or result.call is None:
        return result
    return replace(result, call=replace(result.call, command=command, scope=scope))
