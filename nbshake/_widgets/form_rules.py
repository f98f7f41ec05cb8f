"""How one option of a form depends on the others."""

import re
from collections.abc import Collection

from nbshake._commands.command import MagicCommand
from nbshake._commands.option import Option
from nbshake._diagnostics import format_values

# The options that define the score, so that a public score under one value says nothing under another.
_SCORE_OPTION_NAMES = ("truth", "metric", "group_by", "weight", "sep")
_SIZE_PATTERN = re.compile(r"[1-9][0-9,_]*(\.[0-9]+)? ?([eE][0-9]+|[A-Za-z]*)")  # rows or a duration: no share


def is_applicable(option: Option, given_names: Collection[str]) -> bool:
    """Whether `option` may be given together with the options in `given_names`."""
    has_requirement = not option.required_option or option.required_option in given_names
    return has_requirement and not any(name in given_names for name in option.conflicting_options)


def find_missing_size(command: MagicCommand) -> tuple[str, str] | None:
    """If only one of a forecast's two sizes is entered, return the other's option name and a request for it."""
    tokens = command.tokens
    if tokens.get("method") == ["partition"]:
        return None
    if "private" in tokens and "public" not in tokens:
        return "public", "Enter the public size too, or clear the private size."
    if "private" not in tokens and _SIZE_PATTERN.fullmatch(tokens.get("public", [""])[0]):
        return "private", "Enter the private size too, or give the public size as a share, such as 0.25."
    return None


def remove_stale_scores(
    command: MagicCommand, edited_option: Option, previous_models: Collection[str], models: Collection[str]
) -> tuple[MagicCommand, str]:
    """Return `command` without the public scores that an edit invalidated, and a note about them, or "".

    `previous_models` and `models` are the selected prediction columns and variables, before and after the edit.
    """
    tokens = command.tokens.get("seen", [])
    names = {model.removeprefix("@") for model in models}
    removed_names = {model.removeprefix("@") for model in previous_models} - names
    if edited_option.name in _SCORE_OPTION_NAMES:
        stale_tokens = tokens
        note = f"Cleared the public scores: they were for another {edited_option.form_label.lower()} setting."
    elif command.tokens.get("method") == ["partition"]:
        stale_tokens = tokens
        note = "Cleared the public scores: only a forecast uses them."
    else:
        stale_tokens = [token for token in tokens if _is_score_removed(token, removed_names, names)]
        stale_models = [token.rpartition("=")[0] or token for token in stale_tokens]
        note = f"Cleared the public scores of {format_values(stale_models)}: the models changed."
    if remaining_tokens := [token for token in tokens if token not in stale_tokens]:
        command = command.with_options(seen=remaining_tokens)
    else:
        command = command.without_options("seen", "decimals")
    return command, note if stale_tokens else ""


def _is_score_removed(token: str, removed_names: Collection[str], names: Collection[str]) -> bool:
    """A variable can hold several models, so after a removal only a score that names a remaining choice is kept."""
    model = token.rpartition("=")[0]
    return bool(removed_names) and model not in names and model.rpartition(".")[0] not in names
