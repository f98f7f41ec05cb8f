"""The base class of results, which display themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nbshake._typing import IntArray


@dataclass(frozen=True)
class Call:
    """The arguments that produced a result, so that its panel can execute them again with changes."""

    data: Any
    arguments: dict[str, Any]
    command: Any = None  # the MagicCommand, if a magic produced the result
    scope: Any = None  # the variables that its tokens refer to


class ResultPanel[ResultT](Protocol):
    """The public interface of a panel widget."""

    result: ResultT

    @property
    def selection(self) -> "IntArray": ...

    @property
    def line(self) -> str: ...

    def select(self, **ranges: tuple[float, float] | None) -> None: ...

    def wait(self, timeout: float | None = None) -> ResultT: ...

    def reread(self) -> None: ...

    def close(self) -> None: ...


class ResultHolder:
    """The base class of panels, by which a function recognizes one without importing ipywidgets."""

    result: Any

    def _get_current_result(self) -> Any:
        """Return the result of the settings that the form shows. Raise `InputError` if they have none."""
        raise NotImplementedError


def unwrap_panel(value: Any) -> Any:
    """Return the current result if `value` is a panel, and otherwise `value`."""
    return value._get_current_result() if isinstance(value, ResultHolder) else value


def unwrap_panels(values: Any) -> Any:
    """Apply `unwrap_panel` to `values` or to its items. A container without a panel is returned as it is."""
    if isinstance(values, Mapping | list | tuple):
        items = values.values() if isinstance(values, Mapping) else values
        if any(issubclass(item_type, ResultHolder) for item_type in set(map(type, items))):
            results = list(map(unwrap_panel, items))
            return dict(zip(values, results, strict=True)) if isinstance(values, Mapping) else results
    return unwrap_panel(values)


def peek_result(value: Any) -> Any:
    """Return a panel's last result without waiting, and otherwise `value`. For listing variables by type."""
    return value.result if isinstance(value, ResultHolder) else value


def _load_presenter() -> Any:
    """Import the display code. Views import the result classes, so this is the only import of a higher layer."""
    from nbshake._widgets import presenter

    return presenter


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A result with a text, an HTML and a widget representation."""

    call: Call | None = field(default=None, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        """Omit `call`, which may hold an entire namespace or a function that cannot be pickled."""
        return self.__dict__ | {"call": None}

    def __repr__(self) -> str:
        return str(_load_presenter().format_text(self))

    def _repr_html_(self) -> str:
        return str(_load_presenter().render_html(self))

    def _ipython_display_(self) -> None:
        _load_presenter().display_result(self)

    def plot(self) -> "Figure":
        """Draw the result's charts with Matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook displays and `savefig` writes to a file.

        See Also
        --------
        panel : The same charts as an interactive widget.

        Examples
        --------
        >>> import nbshake, pandas as pd
        >>> folds = nbshake.make_folds(pd.DataFrame({"y": [0, 1] * 10}), stratify="y")
        >>> figure = folds.plot()
        """
        figure: Figure = _load_presenter().build_figure(self)
        return figure

    def panel(self) -> ResultPanel[Self]:
        """Return an interactive widget with linked charts, and a form that recomputes the result.

        If this result is on screen, that is its open panel. Otherwise a new one is built.

        Returns
        -------
        Panel
            An ipywidgets widget. `.result` is its latest result, `.selection` the selected runs or rows, and `.line`
            the magic line that reproduces the result. The panel of an unpickled result has no form.

        See Also
        --------
        plot : The same charts as a static figure.

        Examples
        --------
        >>> import nbshake, pandas as pd
        >>> panel = nbshake.make_folds(pd.DataFrame({"y": [0, 1] * 10}), stratify="y").panel()
        >>> panel.select(folds=(-0.5, 0.5))
        >>> len(panel.selection)
        4
        >>> panel.close()
        """
        panel: ResultPanel[Self] = _load_presenter().get_panel(self)
        return panel
