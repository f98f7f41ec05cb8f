"""Progress reporting and cancellation for long computations."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class CancelledError(Exception):
    """Raised by a `ProgressReporter` to cancel the computation that reports to it."""


class ProgressReporter:
    """Writes progress to standard error. A panel sets a subclass in `PROGRESS_REPORTER`."""

    stream = "stderr"

    def report_message(self, text: str) -> None:
        print(text, file=getattr(sys, self.stream), flush=True)

    @contextmanager
    def track_progress(self, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Yield a callback that takes the number of steps completed since its last call."""
        from tqdm import tqdm

        with tqdm(
            total=total, unit=unit, delay=2, mininterval=0.25, leave=False, file=getattr(sys, self.stream)
        ) as progress_bar:
            yield progress_bar.update


_DEFAULT_REPORTER = ProgressReporter()
PROGRESS_REPORTER: ContextVar[ProgressReporter] = ContextVar("progress_reporter", default=_DEFAULT_REPORTER)
