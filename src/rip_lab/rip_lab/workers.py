"""Processes for long computations, one for each core."""

import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import AsyncResult, Pool
from typing import Any, TypeVar

from rip_common.realtime import end_with_parent

_MAX_WORKERS = 32
_JOBS_AHEAD = 2  # for each worker, of the result that is awaited
_HANDLERS = {
    signal.SIGINT: signal.SIG_IGN,
    signal.SIGTERM: signal.SIG_DFL,
}  # for workers to inherit

_Result = TypeVar("_Result")

_jobs: Sequence[Callable[[], Any]] = ()  # which a forked worker inherits
_elsewhere_s = 0.0  # CPU time that other processes spent on what this one has


def worker_count(most: int = _MAX_WORKERS) -> int:
    return min(len(os.sched_getaffinity(0)), most, _MAX_WORKERS)


def worker_pool(most: int = _MAX_WORKERS, niceness: int = 0, *, forks: bool = False) -> Pool:
    """Ctrl-C is the parent's to handle: leaving the pool's block ends the workers.

    A fork has nothing to import, but gets none of this process's other threads: it must not run
    what may have started one, such as JAX, ROS or a controller that was loaded before it.
    """
    usual = {number: signal.signal(number, handler) for number, handler in _HANDLERS.items()}
    try:
        context = multiprocessing.get_context("fork" if forks else "spawn")
        return context.Pool(worker_count(most), _begin, (niceness,))
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def cpu_time_s() -> float:
    """This thread's, with that of the results which it has taken from `side_by_side`."""
    return time.thread_time() + _elsewhere_s


@contextmanager
def side_by_side(
    jobs: Sequence[Callable[[], _Result]], most: int = _MAX_WORKERS
) -> Iterator[Iterator[_Result]]:
    """The jobs' results in order, of which the caller takes as many as it needs.

    Forked workers run a few jobs ahead, so no job may depend on another. With one worker, each
    runs in this process when its result is taken.
    """
    global _jobs
    count = worker_count(min(most, len(jobs)))
    if count < 2:
        yield (job() for job in jobs)
        return
    _jobs, started_s = jobs, cpu_time_s()
    pending: deque[AsyncResult[tuple[_Result, float]]] = deque()

    def results(pool: Pool) -> Iterator[_Result]:
        global _elsewhere_s
        for taken in range(len(jobs)):
            for index in range(taken + len(pending), min(taken + _JOBS_AHEAD * count, len(jobs))):
                pending.append(pool.apply_async(_run, (index, started_s)))
            result, spent_s = pending.popleft().get()
            _elsewhere_s += spent_s
            yield result

    with worker_pool(count, forks=True) as pool:
        _jobs = ()
        yield results(pool)
        for each in pending:  # a worker that is ended while it answers can leave the pool locked
            each.wait()


def _begin(niceness: int) -> None:
    end_with_parent()
    os.nice(niceness)


def _run(index: int, started_s: float) -> tuple[Any, float]:
    """In a worker, whose CPU time goes on from its parent's."""
    global _elsewhere_s
    _elsewhere_s, before_s = started_s, time.thread_time()
    return _jobs[index](), time.thread_time() - before_s
