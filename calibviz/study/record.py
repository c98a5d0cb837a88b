"""Everything that has happened in a study. All else is computed from this and the seed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from calibviz.emulator import Emulator, Kernel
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
    settings: Emulator  # unfitted
    ensemble: int
    measurements: Measurements
    runs: list[Run] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    store: Callable[[Record], None] | None = None

    def commit(self, **changes: Any) -> None:
        """Change the record, but only if the change can be stored too."""
        if self.store:
            self.store(replace(self, **changes))
        vars(self).update(changes)

    def require_runs(self) -> list[int]:
        if len(done := self.having(DONE)) < 2:
            raise RuntimeError(
                "The emulator needs at least two finished runs. Call explore() or tell() first; or, for a cheap "
                "code, pass exact=True."
            )
        return done

    def require_measurements(self) -> None:
        if not len(self.measurements):
            raise RuntimeError("There are no measurements yet. Call observe(x, y) first.")

    def step(self, index: int) -> Step:
        if not -len(self.steps) <= index < len(self.steps):
            raise IndexError(f"There is no step {index}: this study has {len(self.steps)}. refine() makes more.")
        return self.steps[index]

    def drop_unmade_exploration(self) -> None:
        """Forget what an interrupted `explore` left queued. No step comes after such runs, so no index changes."""
        kept = [run for run in self.runs if (run.origin, run.status) != ("explore", QUEUED)]
        if len(kept) < len(self.runs):
            self.commit(runs=kept)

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
        gaps = cdist(space.to_unit(rows), space.to_unit(self.inputs(waiting)), "chebyshev")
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

    def before(self, index: int) -> Record:
        step = self.step(index)
        runs = [Run(r.inputs, r.origin, ASKED) if k in step.waiting else r for k, r in enumerate(self.runs[: step.run])]
        return replace(self, runs=runs, steps=self.steps[:index], measurements=self.measurements[: step.measurements])

    def carried(self, problem: Problem, seed: int | None, runs: bool, measurements: bool) -> Record:
        """The data, or part of it, under another problem or seed."""
        if (runs and problem.inputs.names != self.problem.inputs.names) or (
            measurements and problem.controls.names != self.problem.controls.names
        ):
            raise ValueError("The other problem must have the same controls and parameters, in the same order.")
        data = self.measurements if measurements else Measurements.none(len(problem.controls))
        if len(data):
            problem.controls.inside(data.x, "A measurement")
        # A run that is still to be made must respect the new bounds.
        kept = [r for r in self.runs if runs and (r.status != QUEUED or problem.inputs.log_density(r.inputs) > -np.inf)]
        return Record(problem, self.seed if seed is None else seed, self.settings, self.ensemble, data, kept)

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
