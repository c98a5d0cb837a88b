"""Calling the code, here or on an executor, without losing a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from calibviz.problem import Array
from calibviz.problem.problem import WrongShapeError, one_number
from calibviz.problem.runtime import Report, within
from calibviz.study.record import DONE, QUEUED, Record, Run

FIRST_FEW = 5  # if this many runs fail before any succeeds, the code is broken rather than fragile


def run_once(code: Callable[[Any, Any], Any], x: Array, theta: Array, vectorized: bool, ticket: str) -> float:
    """One run, on copies: the code may change its arguments. The `ticket` stops Dask from reusing an old outcome."""
    shape = (-1, 1) if vectorized else (-1,)
    return one_number(code(x.reshape(shape).copy(), theta.reshape(shape).copy()))


def workers(executor: Executor | None) -> int:
    """How many runs to plan at a time. `Executor` has no public way to ask, so others are taken to have 8."""
    return 1 if executor is None else getattr(executor, "_max_workers", 8)


class Runner:
    """Makes a record's queued runs, and stores each as soon as it ends."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._works = False  # has the code succeeded yet, in this process?
        self._early_failures: dict[int, Exception | None] = {}

    def make(self, indices: list[int], executor: Executor | None, report: Report) -> None:
        problem, d = self.record.problem, len(self.record.problem.controls)
        calls: dict[int, Callable[[], float]] = {
            index: partial(run_once, problem.require_code(), row[:d], row[d:], problem.vectorized, uuid4().hex)
            for index, row in zip(indices, self.record.inputs(indices), strict=True)
        }
        futures: dict[Future[float], int] = {}
        suspects: list[int] = []
        try:
            try:
                if executor is not None:
                    futures.update((executor.submit(call), index) for index, call in calls.items())
                pooled: Iterable[tuple[int, Callable[[], float]]]
                pooled = ((futures.pop(future), future.result) for future in as_completed(list(futures)))
                for made, (index, result) in enumerate(calls.items() if executor is None else pooled, 1):
                    self._keep(index, result, suspects if len(indices) > 1 else None)
                    # Failures may finish first, so only the earliest runs that were planned can condemn the code.
                    if self._broken(indices[:FIRST_FEW]):
                        break
                    report(made / len(indices))
            finally:  # on Ctrl-C or an error: drop what has not started, and keep what has finished
                for future in [f for f in futures if not f.cancel() and f.done() and f.exception() is None]:
                    self._keep(futures[future], future.result)
        except BrokenExecutor as error:
            raise BrokenExecutor(
                "A worker died and the executor with it. Finished runs are kept and the others are queued: set "
                "study.executor to a new one and go on. If one run kills its worker, tell() NaN for it."
            ) from error
        except WrongShapeError:
            self._take_back()
            raise
        if self._broken(indices[:FIRST_FEW]):
            nothing = RuntimeError("The first runs gave NaN, infinity or None. Does the code return its result?")
            cause = next(filter(None, self._early_failures.values()), nothing)
            self._take_back()
            raise cause
        for index in sorted(suspects):
            self.make([index], executor, within(report, 1, 0))
        if left := [index for index in indices if self.record.runs[index].status == QUEUED]:
            self.make(left, executor, report)  # a late success cleared the code

    def _keep(self, index: int, result: Callable[[], float], suspects: list[int] | None = None) -> None:
        try:
            y, error = result(), None
        except (WrongShapeError, BrokenExecutor, CancelledError):  # no fault of this run's inputs
            raise
        except Exception as failure:
            # Dask blames every task that a dead worker held, so each of them is tried again alone.
            if suspects is not None and type(failure).__name__ == "KilledWorker":
                return suspects.append(index)
            y, error = np.nan, failure
        runs = self.record.runs
        runs[index] = runs[index].finished(y, f"{type(error).__name__}: {error}"[:500] if error else "")
        if runs[index].status == DONE:
            self._works, self._early_failures = True, {}
        elif not self._works:
            self._early_failures[index] = error
        self.record.commit()  # after the change: a result must survive in memory even if the disk is full

    def _broken(self, first: list[int]) -> bool:
        enough = len(self._early_failures) >= FIRST_FEW or not self.record.having(DONE)
        return enough and bool(first) and self._early_failures.keys() >= set(first)

    def _take_back(self) -> None:
        """Failures of a broken code say nothing about their inputs, so those runs may be made again."""
        runs = enumerate(self.record.runs)
        self.record.commit(runs=[Run(r.inputs, r.origin, QUEUED) if k in self._early_failures else r for k, r in runs])
        self.record.drop_unmade_exploration()
        self._early_failures = {}
