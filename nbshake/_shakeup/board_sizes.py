"""The `public` and `private` arguments, as sizes in rows."""

from typing import Any

from nbshake._diagnostics import InputError, format_value
from nbshake._shakeup.sampler import BoardSizes
from nbshake._validation import check_limit, is_number, validate_integer


def read_board_sizes(row_count: int, public: Any, private: Any, is_forecast: bool) -> BoardSizes:
    if is_number(public) and 0 < public < 1:
        if private is not None:
            raise InputError(
                f"A forecast takes both sizes in rows, or public as a share alone, not public={public} with "
                f"private={format_value(private)}. Give public in rows too."
            )
        return _divide_rows(row_count, float(public))
    if not is_number(public) or public < 1 or (public == 1 and isinstance(public, float)):
        raise InputError(f"public must be a number of rows, or a share between 0 and 1, not {format_value(public)}.")
    if private is None and is_forecast:
        raise InputError(
            f"A forecast takes both sizes or neither. Add private, the rows on the private board, to "
            f"public={public}; or give public as a share, such as 0.25."
        )
    public = validate_integer("public", public, 1)
    if private is None and public >= row_count:
        raise InputError(f"A partition of {row_count:,} rows cannot put {public:,} in public. Give fewer.")
    private = row_count - public if private is None else validate_integer("private", private, 1)
    check_limit("leaderboard rows", max(public, private), "Larger boards have almost no shake-up.")
    return BoardSizes(public, private) if is_forecast else _divide_rows(row_count, public / (public + private))


def _divide_rows(row_count: int, public_share: float) -> BoardSizes:
    if row_count < 2:
        raise InputError("The data has 1 row, and two boards need 2 or more.")
    public = min(max(round(public_share * row_count), 1), row_count - 1)
    return BoardSizes(public, row_count - public)
