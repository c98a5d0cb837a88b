"""Everything that has happened in a study. All else is computed from this and the seed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from calibviz.emulator import Kernel
from calibviz.emulator.estimator import LARGEST_RESULT
from calibviz.inference.likelihood import Measurements
from calibviz.problem import Array, Problem

DONE, FAILED = "done", "failed"
ASKED, QUEUED = "pending", "queued"  # handed out by ask(); planned by explore() or refine() but not yet made
ROUNDING = 1e-3  # of a range: a run told back from a spreadsheet may differ this much from the one asked for


@dataclass(frozen=True, eq=False)
class Run:
    inputs: Array  # (x, θ)
    origin: str  # "explore", "told", or a strategy's name
    status: str
    y: float = np.nan
    reason: str = ""  # why it failed

    def finished(self, y: float, reason: str = "") -> Run:
        if abs(y) <= LARGEST_RESULT:
            return replace(self, status=DONE, y=float(y))
        return replace(self, status=FAILED, reason=reason or f"the result was {y}")


@dataclass(frozen=True, eq=False)
class Step:
    """One choice of step 4, with all that is needed to replay it."""

    strategy: str
    x: Array
    theta: Array
    run: int  # its place among the runs; the earlier ones existed when it was chosen
    waiting: tuple[int, ...]  # those of them that had no result yet
    measurements: int
    kernel: Kernel


@dataclass
class Record:
    problem: Problem
    seed: int
    measurements: Measurements
    runs: list[Run] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def rng(self, purpose: str, *counters: int) -> np.random.Generator:
        """Each use has its own stream, so that looking at a study never changes what it does next."""
        return np.random.default_rng([self.seed, *counters, *purpose.encode()])

    def having(self, *statuses: str) -> list[int]:
        return [index for index, run in enumerate(self.runs) if run.status in statuses]

    def inputs(self, indices: list[int] | range) -> Array:
        return np.reshape([self.runs[index].inputs for index in indices], (-1, len(self.problem.inputs)))

    def results(self, indices: list[int]) -> Array:
        return np.array([self.runs[index].y for index in indices])

    def told(self, rows: Array, y: Array) -> list[Run]:
        """The runs, once these results have answered the pending runs that they match or been added."""
        runs, waiting, space = list(self.runs), self.having(ASKED, QUEUED), self.problem.inputs
        gaps = np.abs(space.to_unit(rows)[:, None] - space.to_unit(self.inputs(waiting))).max(axis=2)
        matched: dict[int, int] = {}
        close = np.argwhere(gaps <= ROUNDING)
        for row, slot in close[np.argsort(gaps[gaps <= ROUNDING], kind="stable")]:
            if row not in matched and waiting[slot] not in matched.values():
                matched[row] = waiting[slot]
        for row, (inputs, result) in enumerate(zip(rows, y, strict=True)):
            if row in matched:
                runs[matched[row]] = replace(runs[matched[row]], inputs=inputs).finished(result)
            else:
                runs.append(Run(inputs, "told", ASKED).finished(result))
        return runs

    def runs_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.inputs(range(len(self.runs))), columns=self.problem.inputs.names)
        table[self.problem.output] = np.array([run.y for run in self.runs], dtype=float)
        for name in ("status", "origin", "reason"):
            table.insert(table.shape[1], self._free(name), [getattr(run, name) for run in self.runs])
        return table

    def measurements_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.measurements.x, columns=self.problem.controls.names, copy=True)
        table[self.problem.output] = self.measurements.y
        if not np.isnan(self.measurements.sd).all():
            table[self._free("noise")] = self.measurements.sd
        return table

    def _free(self, name: str) -> str:
        """A column name that gives way to the user's own."""
        return self._free(name + "_") if name in [*self.problem.inputs.names, self.problem.output] else name
