"""Format a command's help."""

from inspect import cleandoc
from textwrap import indent

from nbshake._commands.command import CommandSpecification

_SYNTAX_NOTES = """A token is a column of DATA if there is one of that name, and otherwise a variable; @name is
always the variable. first:last is a range of columns. Quotes keep spaces, " # " starts a
comment, and a trailing ; suppresses the output."""


def format_options(specification: CommandSpecification) -> str:
    lines = []
    for option in specification.options:
        syntax = f"{option.flag} {option.value_syntax}"
        suffix = " (required)" if option.is_required else ""
        lines.append(f"  {syntax:26} {option.help_text}{suffix}")
    return "\n".join(["Options", "-------", *lines])


def format_help(specification: CommandSpecification) -> str:
    """Return the magic's docstring, in numpydoc sections."""
    usage = f"{specification.magic} DATA [options]\n\nDATA is a variable that holds a pandas or polars frame."
    if specification.form_rows:
        usage += " With no options, a form opens."
    sections = {
        "Returns": specification.returns,
        "Notes": f"{cleandoc(specification.notes)}\n\n{_SYNTAX_NOTES}".strip(),
        "See Also": ", ".join(f"nbshake.{name}" for name in specification.function_names),
        "Examples": "::\n\n" + indent(specification.example, "    "),
    }
    formatted_sections = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join([specification.summary, usage, format_options(specification), *formatted_sections])
