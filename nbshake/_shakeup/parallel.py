"""Scoring every run, on threads, processes or a cluster."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pickle import PicklingError

import joblib
import numpy as np
from joblib.parallel import LokyBackend, MultiprocessingBackend, ThreadingBackend, get_active_backend

from nbshake._diagnostics import InputError
from nbshake._metrics.resample_batch import Scorer
from nbshake._progress import PROGRESS_REPORTER
from nbshake._shakeup.sampler import RUNS_PER_BATCH, TestSetSampler
from nbshake._typing import FloatArray
from nbshake._warnings import ignore_warnings

_MEMORY_BUDGET_BYTES = 600e6  # for the batches of all workers, unless one alone needs more
_MIN_SECONDS_FOR_THREADS = 0.06  # less work is done about as soon as workers could start
_MIN_SECONDS_FOR_PROCESSES = 6.0
_MAX_TASK_SECONDS = 0.5  # an interrupt loses about this much of each worker's time


@dataclass(frozen=True, eq=False)
class ScoringJob:
    """All that a worker needs, as one object, so that Dask sends it once."""

    sampler: TestSetSampler
    scorers: list[Scorer]
    calls_python: bool  # each board costs a call of the user's function, which holds the GIL

    def __sizeof__(self) -> int:
        """joblib scatters only objects that report a large size."""
        return 10_000 + 12 * len(self.sampler.row_permutation) * len(self.scorers)


def score_all_runs(job: ScoringJob, run_count: int, n_jobs: int | None) -> FloatArray:
    """Return scores of shape (run_count, 2, model_count); after an interrupt, those of the finished runs.

    The first task is timed, to decide how to distribute the others.
    """
    finished: list[FloatArray] = []
    try:
        with PROGRESS_REPORTER.get().track_progress(run_count, "run") as advance_progress:
            first_count = 1 if job.calls_python else min(run_count, RUNS_PER_BATCH)
            start_time = time.perf_counter()
            finished.append(_score_runs(job, range(first_count)))
            seconds_per_run = (time.perf_counter() - start_time) / first_count
            advance_progress(first_count)
            task_size = RUNS_PER_BATCH
            if job.calls_python:
                task_size = int(np.clip(_MAX_TASK_SECONDS / seconds_per_run, 1, RUNS_PER_BATCH))
            tasks = list(_generate_tasks(first_count, run_count, task_size))
            parallel = _build_parallel(job, n_jobs, seconds_per_run * (run_count - first_count))
            with closing(_score_tasks(job, tasks, parallel, n_jobs)) as results:
                for scores in results:
                    finished.append(scores)
                    advance_progress(len(scores))
    except KeyboardInterrupt:
        if not finished:
            raise
    return np.concatenate(finished)


def _score_runs(job: ScoringJob, runs: range) -> FloatArray:
    """Score consecutive runs of one batch."""
    batch_index, first_run = divmod(runs.start, RUNS_PER_BATCH)
    batch = job.sampler.draw_batch(batch_index, range(first_run, first_run + len(runs)))
    scores = np.array([scorer(batch).mean[batch.resample_indices] for scorer in job.scorers])
    return scores.T.reshape(len(runs), 2, -1)


def _generate_tasks(start: int, stop: int, max_size: int) -> Iterator[range]:
    """Divide the runs into ranges that each lie within one batch."""
    while start < stop:
        end = min(start + max_size, stop, start - start % RUNS_PER_BATCH + RUNS_PER_BATCH)
        yield range(start, end)
        start = end


def _score_tasks(
    job: ScoringJob, tasks: list[range], parallel: joblib.Parallel, n_jobs: int | None
) -> Generator[FloatArray]:
    """Yield each task's scores in order. Without `n_jobs`, a metric that cannot be pickled runs in this process."""
    completed_count = 0
    results = parallel(joblib.delayed(_score_runs)(job, task) for task in tasks)
    try:
        for scores in results:
            completed_count += 1
            yield scores
    except PicklingError as error:
        if n_jobs is not None:
            raise InputError(
                f"n_jobs={n_jobs} needs a metric that can be pickled, and this one cannot. "
                "Remove n_jobs, or pass n_jobs=1."
            ) from error
        yield from (_score_runs(job, task) for task in tasks[completed_count:])
    finally:
        with ignore_warnings():  # joblib reports the tasks that an interrupt drops
            results.close()


def _build_parallel(job: ScoringJob, n_jobs: int | None, remaining_seconds: float) -> joblib.Parallel:
    backend, configured_n_jobs = get_active_backend()
    n_jobs = n_jobs or configured_n_jobs
    substitute = None
    if isinstance(backend, MultiprocessingBackend):  # it can neither stream results nor pickle closures
        substitute = "loky" if job.calls_python else "threading"
    if n_jobs is None and (substitute or isinstance(backend, LokyBackend | ThreadingBackend)):
        min_seconds = _MIN_SECONDS_FOR_PROCESSES if job.calls_python else _MIN_SECONDS_FOR_THREADS
        max_workers = joblib.cpu_count() if remaining_seconds > min_seconds else 1
        n_jobs = int(np.clip(_MEMORY_BUDGET_BYTES // (2 * job.sampler.batch_bytes), 1, max_workers))
    preference = "processes" if job.calls_python else "threads"
    return joblib.Parallel(n_jobs, substitute, prefer=preference, return_as="generator")
