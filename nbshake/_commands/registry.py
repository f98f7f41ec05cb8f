"""Every command, discovered from the modules of the `specifications` package."""

from importlib import import_module
from pkgutil import iter_modules

from nbshake._commands import specifications
from nbshake._commands.command import CommandSpecification
from nbshake._result import Result


def _load_specifications() -> dict[str, CommandSpecification]:
    module_names = [module.name for module in iter_modules(specifications.__path__, f"{specifications.__name__}.")]
    return {module.SPECIFICATION.magic: module.SPECIFICATION for module in map(import_module, module_names)}


SPECIFICATIONS = _load_specifications()


def find_specification(result: Result) -> CommandSpecification | None:
    """Return the command that produces results of this type, if there is one."""
    type_names = [base.__name__ for base in type(result).__mro__]
    return next((entry for entry in SPECIFICATIONS.values() if entry.result_type_name in type_names), None)
