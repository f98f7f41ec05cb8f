"""The declaration of one option of a command."""

from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from typing import Self

_FIRST_ADVANCED_ROW = 2


class Kind(Enum):
    """The type of an option's value, which determines its conversion, completion and form control."""

    COLUMNS = auto()
    MODELS = auto()
    METRIC = auto()
    NUMBER = auto()
    LENGTH = auto()  # a number, or a duration such as 30D
    CHOICE = auto()
    SWITCH = auto()  # True if the flag is given
    SEPARATOR = auto()
    NAME = auto()  # a column or variable to create
    LABEL = auto()
    VARIABLE = auto()
    JOIN_KEYS = auto()
    ROW_FILTER = auto()
    MIXTURE = auto()
    WEIGHTS = auto()
    NUMBER_MAPPING = auto()


class Arity(Enum):
    """The number of tokens that an option takes."""

    ZERO = auto()
    ONE = auto()
    ONE_OR_MORE = auto()
    ZERO_OR_MORE = auto()


class Target(Enum):
    """What receives an option's value."""

    FUNCTION = auto()  # the command's public function
    METRIC = auto()  # the Metric constructor
    RESULT = auto()  # a method of the result, which stores the value in an attribute with the option's name
    COMMAND = auto()  # the command's own code


class Inference(Enum):
    """The columns that a form preselects for an option."""

    TARGET_COLUMNS = auto()
    GROUP_COLUMN = auto()
    TIME_COLUMN = auto()


@dataclass(frozen=True)
class Option:
    """One option of a command.

    Attributes
    ----------
    name : str
        The key in `MagicCommand.tokens`.
    kind, arity : Kind, Arity
        The type of the value, and its number of tokens.
    metavar, description : str
        The value's name and the explanation in the help, without the arity or the default.
    default : object
        The value that the target uses if the option is omitted. It is displayed, and never passed.
    is_required : bool
        Whether the command cannot execute without the option.
    choices : tuple of str
        The values of a `Kind.CHOICE` option.
    accepts_false : bool
        Whether the token `False` disables a `Kind.COLUMNS` option.
    target, parameter : Target, str
        What receives the value, and under which keyword if that is not `name`.
    short_flag : str
        The flag, if it is not `--name`.
    mistaken_flags : tuple of str
        Invalid flags for which the error message suggests this option.
    form_position : tuple of int, optional
        The row and column of the option's control. Rows from 2 on are collapsed under "More options". By default
        the form has no control for it.
    required_option, conflicting_options : str, tuple of str
        The form hides the control, and omits the option, without the former or with any of the latter.
    label, placeholder : str
        The control's label and placeholder, if they are not `name` and `default`.
    inference : Inference, optional
        The columns that the form preselects.
    """

    name: str
    kind: Kind
    metavar: str
    description: str
    arity: Arity = Arity.ONE
    _: KW_ONLY
    default: object = None
    is_required: bool = False
    choices: tuple[str, ...] = ()
    accepts_false: bool = False
    target: Target = Target.FUNCTION
    parameter: str = ""
    short_flag: str = ""
    mistaken_flags: tuple[str, ...] = ()
    form_position: tuple[int, int] | None = None
    required_option: str = ""
    conflicting_options: tuple[str, ...] = ()
    label: str = ""
    placeholder: str = ""
    inference: Inference | None = None

    @property
    def flag(self) -> str:
        return self.short_flag or "--" + self.name.replace("_", "-")

    @property
    def parameter_name(self) -> str:
        return self.parameter or self.name

    @property
    def is_variadic(self) -> bool:
        return self.arity in (Arity.ONE_OR_MORE, Arity.ZERO_OR_MORE)

    @property
    def value_syntax(self) -> str:
        templates = {Arity.ZERO: "", Arity.ONE: "{}", Arity.ONE_OR_MORE: "{}...", Arity.ZERO_OR_MORE: "[{}...]"}
        return templates[self.arity].format(self.metavar)

    @property
    def help_text(self) -> str:
        has_visible_default = self.default is not None and self.kind is not Kind.SWITCH
        return f"{self.description} (default: {self.default})" if has_visible_default else self.description

    @property
    def is_advanced(self) -> bool:
        return self.form_position is not None and self.form_position[0] >= _FIRST_ADVANCED_ROW

    @property
    def form_label(self) -> str:
        return self.label or self.name.capitalize()

    @property
    def form_placeholder(self) -> str:
        return self.placeholder if self.default is None else str(self.default)

    def with_form_position(self, row: int, column: int) -> Self:
        return replace(self, form_position=(row, column))

    def as_required(self) -> Self:
        return replace(self, is_required=True)
