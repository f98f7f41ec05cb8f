"""A result's static output, and whether a widget can replace it."""

import os
from uuid import uuid4

from IPython import get_ipython
from IPython.display import DisplayHandle

type MimeBundle = dict[str, str]

DISCONNECTED_PANEL = ".nbshake.jupyter-widgets-disconnected"  # a CSS selector
UNSAVED_NOTICE_CLASS = "nbshake-unsaved"
_OUTPUT_AREA = ":is(.jp-OutputArea, .output)"  # of a cell, in JupyterLab and in the classic Notebook


def supports_widgets() -> bool:
    """Whether an interactive notebook is running, rather than a script, a terminal or a batch run."""
    shell = get_ipython()
    if shell is None or hasattr(shell, "pt_app") or os.environ.get("KAGGLE_KERNEL_RUN_TYPE") == "Batch":
        return False
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", True))


def build_widget_reference(model_id: str) -> dict[str, object]:
    """Return the MIME bundle that displays the widget with `model_id`."""
    return {"application/vnd.jupyter.widget-view+json": {"version_major": 2, "version_minor": 0, "model_id": model_id}}


class StaticOutput:
    """An updatable output, displayed on construction. With `has_panel`, the next output must be its panel."""

    def __init__(self, mime_bundle: MimeBundle, *, has_panel: bool) -> None:
        self.mime_bundle = mime_bundle
        self._has_panel = has_panel
        self._css_class = f"nbshake-{uuid4().hex}"
        self._revision = 0
        self._handle = DisplayHandle(self._css_class)
        self._handle.display(self._wrap_html(), raw=True)

    def update(self, mime_bundle: MimeBundle) -> None:
        if mime_bundle != self.mime_bundle:
            self.mime_bundle = mime_bundle
            self._revision += 1
            self._handle.update(self._wrap_html(), raw=True)

    def build_panel_css(self) -> str:
        """Return rules that hide this output while its panel is connected, and show a notice if it is outdated.

        A reloaded page ignores `update`, and the kernel is not told. So the page itself compares the revisions. The
        next revision counts as current, because it arrives before the rules that follow it.
        """
        output = f".{self._css_class}"
        revisions = f".nbshake-revision-{self._revision}, .nbshake-revision-{self._revision + 1}"
        return (
            f":is({output}, .jp-OutputArea-child:has({output})):not({_OUTPUT_AREA}:has({DISCONNECTED_PANEL}) *)"
            " { display: none; }"
            f"{_OUTPUT_AREA}:has({output}:not({revisions})) .{UNSAVED_NOTICE_CLASS} {{ display: block; }}"
        )

    def _wrap_html(self) -> MimeBundle:
        markup = self.mime_bundle["text/html"]
        if self._has_panel:  # with a new kernel, JupyterLab shows "model not found" in place of the panel
            widget_output = ".jp-OutputArea-child:has(> .lm-Panel.jp-OutputArea-output):not(:has(.nbshake))"
            markup += (
                f"<style>.jp-OutputArea-child:has(.{self._css_class}) + {widget_output} {{ display: none; }}</style>"
            )
        classes = f"{self._css_class} nbshake-revision-{self._revision}"
        return self.mime_bundle | {"text/html": f'<div class="{classes}">{markup}</div>'}
