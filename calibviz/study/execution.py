"""Calling the code, here or on an executor, without losing a result."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from typing import Any

import numpy as np

from calibviz.problem import Array, Problem
from calibviz.problem.problem import WrongShapeError, one_number

Keep = Callable[[int, float, Exception | None], None]


def run_once(code: Callable[[Any, Any], Any], x: Array, theta: Array, vectorized: bool) -> float:
    """One run, on copies: the code may change its arguments."""
    shape = (-1, 1) if vectorized else (-1,)
    return one_number(code(x.reshape(shape).copy(), theta.reshape(shape).copy()))


def execute(problem: Problem, rows: dict[int, Array], executor: Executor | None, keep: Keep) -> None:
    """Make the runs, and hand each to `keep(key, y, error)` as soon as it ends."""
    d = len(problem.controls)
    calls = {key: (problem.require_code(), row[:d], row[d:], problem.vectorized) for key, row in rows.items()}

    def collect(key: int, result: Callable[..., float], *arguments: Any) -> None:
        try:
            y, error = result(*arguments), None
        except (WrongShapeError, BrokenExecutor, CancelledError):  # no fault of this run's inputs
            raise
        except Exception as failure:
            y, error = np.nan, failure
        keep(key, y, error)

    if executor is None:
        for key, arguments in calls.items():
            collect(key, run_once, *arguments)
        return
    futures: dict[Future[float], int] = {}
    try:
        for key, arguments in calls.items():
            futures[executor.submit(run_once, *arguments)] = key
        for future in as_completed(list(futures)):
            collect(futures.pop(future), future.result)
    except BrokenExecutor as error:
        raise BrokenExecutor(
            "A worker died and the executor with it. Finished runs are kept and the others are queued: set "
            "study.executor to a new one and go on. If one run kills its worker, tell() NaN for it."
        ) from error
    finally:  # on Ctrl-C or an error: drop what has not started, and keep what has finished
        finished = [f for f in futures if not f.cancel() and f.done() and f.exception() is None]
        for future in finished:
            keep(futures[future], future.result(), None)


def workers(executor: Executor | None) -> int:
    """How many runs to plan at a time. `Executor` has no public way to ask, so others are taken to have 8."""
    return 1 if executor is None else getattr(executor, "_max_workers", 8)
