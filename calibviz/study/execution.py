"""Calling the code, here or on an executor, without losing a result."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import closing
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from calibviz.problem import Array
from calibviz.problem.problem import WrongShapeError, one_number
from calibviz.problem.runtime import Report
from calibviz.study.record import DONE, QUEUED, Record, Run

Result = TypeVar("Result")
Outcome = float | Exception
FIRST_FEW = 5  # if this many runs fail before any succeeds, the code is broken rather than fragile


def run_once(code: Callable[[Any, Any], Any], x: Array, theta: Array, vectorized: bool, ticket: str) -> Outcome:
    """One run, on copies: the code may change its arguments. The `ticket` stops Dask from reusing an old outcome.

    The code's error is returned, so that any error that is raised must come from the executor.
    """
    shape = (-1, 1) if vectorized else (-1,)
    try:
        return one_number(code(x.reshape(shape).copy(), theta.reshape(shape).copy()))
    except Exception as error:
        return error


def workers(executor: Executor | None) -> int:
    """How many runs to plan at a time. `Executor` has no public way to ask, so others are taken to have 8."""
    return 1 if executor is None else getattr(executor, "_max_workers", 8)


def submit(executor: Any, call: Callable[[], Result]) -> Future[Result]:
    """Dask's own futures wait for ever if a result is lost with its worker, so there we ask its client instead."""
    if not type(executor).__module__.startswith("distributed."):
        return executor.submit(call)
    task, future = executor._client.submit(call, **executor._kwargs), Future[Result]()

    def relay(_: Any) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(task.result())
            except BaseException as error:  # a closed client cancels its tasks, which is no fault of theirs
                future.set_exception(BrokenExecutor(str(error)) if task.cancelled() else error)
        task.release()  # or Dask would make a finished run again whenever the worker that holds it dies

    future.add_done_callback(lambda _: future.cancelled() and task.cancel())
    task.add_done_callback(relay)
    return future


class Runner:
    """Makes a record's queued runs, and stores each as soon as it ends."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._works = False  # has the code succeeded yet, in this process?
        self._early_failures: dict[int, Exception | None] = {}

    def make(self, indices: list[int], executor: Executor | None, report: Report) -> None:
        # Failures may finish first, so only the earliest runs that were planned can condemn the code.
        first = indices[:FIRST_FEW]
        try:
            outcomes = ((i, self._call(i)()) for i in indices) if executor is None else self._pooled(indices, executor)
            with closing(outcomes):
                for made, (index, outcome) in enumerate(outcomes, 1):
                    self._keep(index, outcome)
                    if self._broken(first):
                        break
                    report(made / len(indices))
        except BrokenExecutor as error:
            raise BrokenExecutor(
                "The executor was closed, or died with a worker. Finished runs are kept and the others are queued: "
                "set study.executor to a new one and go on. If one run kills its worker, tell() NaN for it."
            ) from error
        except WrongShapeError:
            self._take_back()
            raise
        if self._broken(first):
            nothing = RuntimeError("The first runs gave NaN, infinity or None. Does the code return its result?")
            cause = next(filter(None, self._early_failures.values()), nothing)
            self._take_back()
            raise cause
        if left := [index for index in indices if self.record.runs[index].status == QUEUED]:
            self.make(left, executor, report)  # a late success cleared the code

    def _call(self, index: int) -> Callable[[], Outcome]:
        problem = self.record.problem
        x, theta = np.split(self.record.runs[index].inputs, [len(problem.controls)])
        return partial(run_once, problem.require_code(), x, theta, problem.vectorized, uuid4().hex)

    def _pooled(self, indices: list[int], executor: Executor) -> Generator[tuple[int, Outcome], None, None]:
        """Outcomes as they come. A dying worker takes innocent runs with it, so each is tried again alone."""
        futures: dict[Future[Outcome], int] = {}
        suspects = []
        try:
            futures.update((submit(executor, self._call(index)), index) for index in indices)
            for future in as_completed(list(futures)):
                index, error = futures.pop(future), future.exception()
                if error is None:
                    yield index, future.result()
                elif isinstance(error, BrokenExecutor) or not isinstance(error, Exception):
                    raise error
                elif len(indices) == 1:
                    yield index, error
                else:
                    suspects.append(index)
        finally:  # on Ctrl-C or an error: drop what has not started, and keep what has finished
            for future in [f for f in futures if not f.cancel() and f.done() and f.exception() is None]:
                if isinstance(future.result(), float):
                    self._keep(futures[future], future.result())
        for index in sorted(suspects):
            yield from self._pooled([index], executor)

    def _keep(self, index: int, outcome: Outcome) -> None:
        if isinstance(outcome, WrongShapeError):  # no fault of this run's inputs
            raise outcome
        y, error = (np.nan, outcome) if isinstance(outcome, Exception) else (outcome, None)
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
