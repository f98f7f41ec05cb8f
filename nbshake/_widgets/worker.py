"""Run tasks in a background thread. A new task supersedes the previous one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import ipywidgets as widgets

from nbshake._diagnostics import InputError
from nbshake._progress import PROGRESS_REPORTER, CancelledError, ProgressReporter
from nbshake._reporting import html
from nbshake._widgets.widget_factory import WidgetFactory, set_visible

_MIN_PROGRESS_STEP = 0.05  # limits the number of messages to the front end


class _Task(NamedTuple):
    function: Callable[[], Any]
    callback: Callable[[Any], object]


class BackgroundWorker(ProgressReporter):
    """Shows progress and errors in `widget`. The thread exits when idle, and callbacks run under `lock`."""

    def __init__(self, factory: WidgetFactory, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self.show_error_at_control: Callable[[InputError], str] = str  # returns the text for the status line
        self.status_text = ""  # the last error, prompt or cancellation, as plain text
        self._latest_task: _Task | None = None
        self._running_task: _Task | None = None
        self._thread: threading.Thread | None = None
        self._progress_bar = factory.register_widget(widgets.FloatProgress(max=1, layout={"width": "200px"}))
        self._progress_text = factory.create_html()
        cancel_button = factory.create_button("Cancel", self.cancel)
        self._progress_row = factory.create_row(self._progress_bar, cancel_button, self._progress_text, display="none")
        self._message = factory.create_html().add_class("nbshake-message")
        self.widget = factory.create_column(self._progress_row, self._message)

    @property
    def is_busy(self) -> bool:
        return self._latest_task is not None

    @property
    def is_current_thread(self) -> bool:
        return self._thread is threading.current_thread()

    def submit(self, function: Callable[[], Any], callback: Callable[[Any], object]) -> None:
        """Run `function`, and pass its result to `callback` unless the task is superseded or cancelled first."""
        with self._lock:
            self._set_task(_Task(function, callback))
            if self._thread is None:
                self._thread = threading.Thread(target=self._run_tasks, name="nbshake", daemon=True)
                self._thread.start()

    def cancel(self, message: str = "Cancelled. The last result stays.") -> None:
        self._set_task(None, message)

    def report_error(self, error: Exception) -> None:
        """Cancel the current task, and show `error`."""
        message = self.show_error_at_control(error) if isinstance(error, InputError) else repr(error)
        with self._lock:
            self._set_task(None, message, html.render_warning)
            self.status_text = str(error)  # `message` may only point to a control

    def wait(self, timeout: float | None = None) -> None:
        if (thread := self._thread) is not None:
            thread.join(timeout)

    def report_message(self, text: str) -> None:
        self._progress_text.value = html.render_note(text)

    @contextmanager
    def track_progress(self, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        completed_count = 0

        def update_progress(step_count: int) -> None:
            nonlocal completed_count
            if self._running_task is not self._latest_task:
                raise CancelledError
            completed_count += step_count
            if completed_count / total >= self._progress_bar.value + _MIN_PROGRESS_STEP:
                self._progress_bar.value = completed_count / total

        update_progress(0)
        yield update_progress

    def _set_task(
        self, task: _Task | None, message: str = "", render_message: Callable[[str], str] = html.render_note
    ) -> None:
        with self._lock:
            self._latest_task = task
            set_visible(self._progress_row, task is not None)
            self._progress_bar.value = 0
            self._progress_text.value = ""
            self.status_text = message
            self._message.value = render_message(message)

    def _run_tasks(self) -> None:
        PROGRESS_REPORTER.set(self)
        while True:
            with self._lock:
                task = self._running_task = self._latest_task
                if task is None:
                    self._thread = None
                    return
            try:
                result = task.function()
                with self._lock:
                    if task is self._latest_task:
                        self.cancel("")
                        task.callback(result)
            except Exception as error:  # an exception in this thread would reach no cell
                with self._lock:
                    if task is self._latest_task or not (self.is_busy or isinstance(error, CancelledError)):
                        self.report_error(error)
