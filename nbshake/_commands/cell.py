"""What a cell magic needs from the shell."""

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from nbshake._commands.variables import Namespace, Scope

if TYPE_CHECKING:
    from nbshake._cross_validation.fold_output import SplitOutput


class Cell(Protocol):
    """The compiled body of a cell.

    Attributes
    ----------
    namespace : mutable mapping
        The notebook's variables, in which the cell runs.
    local_variables : mapping
        The locals of the function that called the magic, if any.
    has_final_expression : bool
        Whether the cell ends in an expression, which is its prediction.
    may_return_pair : bool
        False if the syntax of that expression rules out a pair.
    assigned_names, read_names : set of str
        The variables that the cell may assign, and those that its own code reads.
    syntax_tree : ast.Module
        The code, with its magics translated to calls.
    fingerprint : str
        A hash of the code, without its comments and layout.
    """

    namespace: Namespace
    local_variables: Scope
    has_final_expression: bool
    may_return_pair: bool
    assigned_names: set[str]
    read_names: set[str]
    syntax_tree: ast.Module
    fingerprint: str

    def run(self, frame_names: Sequence[str], artifact_names: Sequence[str]) -> "SplitOutput":
        """Run the cell, and return the value of its final expression as a prediction for each of `frame_names`."""
