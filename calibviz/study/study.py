"""The five steps: explore, design, observe, refine, posterior."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from calibviz import physical
from calibviz.emulator import Emulator
from calibviz.emulator.estimator import check_settings
from calibviz.files import match_columns
from calibviz.inference.diagnostics import Finding
from calibviz.inference.likelihood import Likelihood, Measurements
from calibviz.inference.mcmc import run_chains
from calibviz.inference.particles import Particles, Target, weighted_sample
from calibviz.inference.peaks import sample_posterior
from calibviz.inference.posterior import Posterior
from calibviz.numerical.strategies import STRATEGIES, Strategy, as_strategy
from calibviz.problem import Array, Model, Problem, checks
from calibviz.problem.problem import WrongShapeError
from calibviz.problem.runtime import Progress, Report, one_thread, reporting, silent
from calibviz.study import storage
from calibviz.study.execution import execute, workers
from calibviz.study.planner import Planner
from calibviz.study.record import ASKED, DONE, FAILED, QUEUED, Record, Run, Step
from calibviz.study.replay import Replay

Path = str | os.PathLike[str]
FIRST_FEW = 5  # if this many runs fail before any succeeds, the code is broken rather than fragile


class Study:
    """A calibration in progress. One seed gives one result.

    With `path`, every run and measurement is stored as it arrives. `executor` makes runs in parallel.
    `emulator` is an unfitted `Emulator` with the settings to use. The posterior averages over `ensemble` draws of
    its hyperparameters; 1 plugs in the likeliest. `progress` is False, True, or a function (label, share).
    """

    def __init__(
        self,
        problem: Problem,
        seed: int | None = 0,
        *,
        path: Path | None = None,
        executor: Executor | None = None,
        emulator: Emulator | None = None,
        ensemble: int = 8,
        progress: Progress = True,
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError("Study needs a calibviz.Problem. For an example, pass example.problem.")
        seed = int(np.random.default_rng().integers(2**32)) if seed is None else checks.count(seed, "the seed", least=0)
        self.problem, self.executor, self.progress = problem, executor, progress
        self.ensemble = checks.count(ensemble, "emulators")
        self._settings = Emulator() if emulator is None else clone(emulator)
        check_settings(self._settings, len(problem.inputs))
        self._record = Record(problem, seed, Measurements.none(len(problem.controls)))
        self._planner = Planner(self._record, self._settings)
        self._strategies = dict(STRATEGIES)
        self._cache: dict[Any, tuple[Any, Any]] = {}
        self._file = None if path is None else storage.StudyFile(path)
        if self._file and self._file.path.exists() and self._file.path.stat().st_size:
            raise FileExistsError(f"{path} exists already. Go on from it with Study.load(), or choose another path.")
        self._store()

    # The five steps

    def explore(self, n: int) -> None:
        """Step 1: make n runs that fill the space of (x, θ)."""
        self._begin(n)
        self._queue_space_filling(n - len(self._record.having(QUEUED)), QUEUED)
        with reporting(self.progress, "Exploring") as report:
            self._make(self._record.having(QUEUED)[:n], report)

    def design(
        self,
        n: int,
        criterion: Any = "information",
        optimizer: str = "exchange",
        candidates: Any = None,
        exact: bool = False,
        *,
        replicates: bool = True,
        **options: Any,
    ) -> physical.Design:
        """Step 2: choose n points to measure, anywhere or among `candidates`. `options` are those of `scorer`."""
        with reporting(self.progress, "Designing") as report:
            scorer, rng = self.scorer(criterion, exact, **options), self._record.rng("design")
            return physical.optimize(scorer, n, optimizer, candidates, replicates, rng, report)

    def observe(self, x: Any, y: Any = None, noise: Any = None) -> None:
        """Step 3: add measurements. `noise` gives them their own standard deviations.

        If `x` is a DataFrame, `y` and `noise` may be names of its columns; `y` defaults to the problem's output.
        """
        rows = self.problem.controls.inside(x, "x")
        values = checks.finite(checks.column(_column(x, self.problem.output if y is None else y), len(rows), "y"), "y")
        sd = np.full(len(rows), np.nan)
        if noise is not None:
            given = _column(x, noise)
            sd = checks.column(np.full(len(rows), given) if np.ndim(given) == 0 else given, len(rows), "noise")
            if not (checks.finite(sd, "noise") > 0).all():
                raise ValueError("Every noise must be a positive standard deviation.")
        measurements = self._record.measurements + Measurements(rows, values, sd)
        checks.within_limit(len(measurements), "measurements")
        checks.within_limit(len(np.unique(measurements.x, axis=0)), "distinct measurement points")
        self._commit(measurements=measurements)

    def refine(
        self, n: int, strategy: Any = "information", *, batch: int | None = None, tolerance: float | None = None
    ) -> None:
        """Step 4: make n runs chosen for the calibration, `batch` at a time (by default, one for each worker).

        With `tolerance`, stop early once the posterior's `emulator_error` is below it.
        """
        strategy, size = as_strategy(strategy), checks.count(workers(self.executor) if batch is None else batch, "runs")
        if tolerance is not None and not 0 < tolerance < 1:
            raise ValueError(f"tolerance is a distance between 0 and 1, such as 0.05; got {tolerance}.")
        self._begin(n)
        self._require_runs()
        self._require_measurements()
        made, next_check = 0, 0
        with reporting(self.progress, "Refining") as report:
            while made < n:
                report(made / n)
                if tolerance is not None and made >= next_check:
                    error = self.posterior(mcmc=False).emulator_error
                    if error < tolerance:
                        return
                    next_check = made + int(np.clip(3 * np.log(error / tolerance), 1, 8))
                if not self._record.having(QUEUED):  # an interrupted batch is finished first
                    self._queue_chosen(min(size, n - made), strategy, QUEUED)
                indices = self._record.having(QUEUED)[: n - made]
                self._make(indices, silent)
                made += len(indices)

    def posterior(self, exact: bool = False, *, ess: int = 2000, mcmc: bool = True) -> Posterior:
        """Step 5: sample until the effective sample size is `ess`. `mcmc=False` stops at the weighted sample.

        `exact=True` uses the code itself, outside the budget: for cheap codes.
        """
        ess = checks.count(ess, "samples")
        if not exact:
            self._require_runs()
        self._require_measurements()
        with reporting(self.progress, "Sampling") as report, one_thread():
            particles = self._particles(exact, lambda share: report(0.5 * share))
            extra, chains = [] if exact else self._failures(), None
            if mcmc:
                chains = run_chains(particles, ess, self._record.rng("mcmc"), lambda share: report(0.5 + share / 2))
        if chains and not chains.converged:
            text = (
                f"The sampler stopped short: {chains.ess.min():.0f} effective samples of the {ess} wanted, with R̂ = "
                f"{chains.r_hat.max():.2f}. Narrow the priors, or merge parameters that trade off against each other."
            )
            extra.append(Finding("sampler", text))
            warnings.warn(text, stacklevel=2)
        return Posterior(particles, chains, extra)

    # Runs that are made elsewhere

    def ask(self, n: int = 1, strategy: Any = "information") -> tuple[Array, Array]:
        """The next n runs to make, x (n, d) and θ (n, p); space-filling until there are runs and measurements."""
        strategy, record = as_strategy(strategy), self._record
        checks.within_limit(checks.count(n, "runs") + len(record.runs), "runs")
        missing = n - len(record.having(QUEUED))
        if len(record.measurements) and len(record.having(DONE)) >= 2:
            with reporting(self.progress, "Choosing") as report:
                self._queue_chosen(missing, strategy, QUEUED, report)
        else:
            self._queue_space_filling(missing, QUEUED)
        indices = record.having(QUEUED)[:n]
        self._commit(runs=[replace(run, status=ASKED) if i in indices else run for i, run in enumerate(record.runs)])
        x, theta = np.hsplit(record.inputs(indices), [len(self.problem.controls)])
        return x, theta

    def tell(self, x: Any, theta: Any = None, y: Any = "") -> None:
        """Add runs, asked for or not, in any order; NaN marks a failure. One DataFrame may hold all the columns."""
        controls = self.problem.controls.rows(x, "x")
        parameters = self.problem.parameters.rows(x if theta is None and hasattr(x, "keys") else theta, "theta")
        if len(controls) != len(parameters):
            raise ValueError(f"x has {len(controls)} rows but theta has {len(parameters)}. Give one of each a run.")
        if isinstance(y, str):
            y = y or self.problem.output
        checks.within_limit(len(controls), "runs")
        runs = self._record.told(np.hstack([controls, parameters]), checks.column(_column(x, y), len(controls), "y"))
        checks.within_limit(len(runs), "runs")
        self._commit(runs=runs)

    # Looking at a study, which never changes it

    @property
    def seed(self) -> int:
        return self._record.seed

    @property
    def runs(self) -> pd.DataFrame:
        """Every run's inputs, result, `status`, `origin` and, if it failed, `reason`."""
        return self._record.runs_table()

    @property
    def measurements(self) -> pd.DataFrame:
        return self._record.measurements_table()

    @property
    def history(self) -> tuple[Step, ...]:
        """The choices of step 4."""
        return tuple(self._record.steps)

    @property
    def emulator(self) -> Emulator:
        """Fitted to all the finished runs."""
        self._require_runs()
        record, done = self._record, self._record.having(DONE)
        start = record.steps[-1].kernel if record.steps else None
        return self._cached(
            "emulator",
            (done, len(record.steps)),
            lambda: clone(self._settings).fit(
                record.inputs(done), record.results(done), space=self.problem.inputs, start=start
            ),
        )

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem, self._record.measurements)

    def prior(self, exact: bool = False) -> Posterior:
        """What is believed before any measurement, with the interface of a posterior."""
        model: Model = self.problem if exact else self.emulator.process_
        target = Target(self._likelihood(model, self._record.measurements[:0]), [model])
        return Posterior(weighted_sample(target, 2048, self._record.rng("prior")))

    def scorer(
        self,
        criterion: Any = "information",
        exact: bool = False,
        *,
        uncertainty: bool = False,
        at: Any = None,
        noise: Any = None,
    ) -> physical.Scorer:
        """Scores designs, and whole surfaces of them, under the prior or the current posterior.

        `uncertainty` counts the emulator's own error as noise (W instead of σ²I). `at` makes a Fisher criterion
        local to one θ. `noise` is the sd of the planned measurements: a number, or a function of a point x.
        """
        criterion = physical.as_criterion(criterion)
        model: Model = self.problem if exact else self.emulator.process_
        with one_thread():
            belief = self._particles(exact) if len(self._record.measurements) else None
            simulator = physical.Simulator(
                self._likelihood(model, self._record.measurements), model, belief, self.seed, uncertainty, at, noise
            )
        return physical.Scorer(criterion, simulator)

    def score(self, points: Any, criterion: Any = "information", exact: bool = False, **options: Any) -> float:
        """The criterion's value for one design."""
        return self.scorer(criterion, exact, **options)(points)

    def preview(self, strategy: Any = "information") -> Replay:
        """The step that `refine` would take next."""
        self._require_runs()
        self._require_measurements()
        return self._planner.preview(as_strategy(strategy))

    def replay(self, index: int, strategy: Any = None) -> Replay:
        """A step of `history`, with its α, β and posteriors; or how another strategy saw the same situation."""
        name = self._step(index).strategy
        if strategy is None and name not in self._strategies:
            raise ValueError(f"That step used your own strategy, {name!r}. Pass it again as strategy=.")
        return self._planner.replay(
            index % len(self.history), self._step(index), as_strategy(strategy or self._strategies[name])
        )

    def __repr__(self) -> str:
        tally = Counter(run.status for run in self._record.runs)
        others = "".join(f", {tally[status]} {status}" for status in (FAILED, ASKED, QUEUED) if tally[status])
        return f"Study({tally[DONE]} runs{others}, {len(self._record.measurements)} measurements, seed={self.seed})"

    # Storage

    def to_json(self) -> str:
        return storage.dumps(self._record, self._settings, self.ensemble)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write the study. A file that holds anything but this study's last save is kept, unless `overwrite`."""
        file = storage.StudyFile(path)
        file = self._file if self._file and self._file.path == file.path else self._cached(file.path, (), lambda: file)
        file.write(self.to_json(), overwrite)

    @classmethod
    def from_json(
        cls, text: str | bytes, code: Callable | None = None, *, problem: Problem | None = None, **options: Any
    ) -> Study:
        record, emulator, ensemble = storage.loads(text, code, problem)
        study = cls(record.problem, record.seed, emulator=emulator, ensemble=ensemble, **options)
        study._commit(measurements=record.measurements, runs=record.runs, steps=record.steps)
        return study

    @classmethod
    def load(cls, path: Path, code: Callable | None = None, *, problem: Problem | None = None, **options: Any) -> Study:
        """Open a saved study and go on storing to it. A file holds no code, so pass `code` or the whole `problem`."""
        file = storage.StudyFile(path)
        study = cls.from_json(file.read(), code, problem=problem, **options)
        study._file = file
        return study

    def copy(
        self, problem: Problem | None = None, *, seed: int | None = None, runs: bool = True, measurements: bool = True
    ) -> Study:
        """An independent study with no file. Another problem or seed, or leaving data out, clears its history."""
        record, new = self._record, problem or self.problem
        options = {"executor": self.executor, "ensemble": self.ensemble, "progress": self.progress}
        twin = Study(new, self.seed if seed is None else seed, emulator=self._settings, **options)
        twin._strategies = dict(self._strategies)
        if (runs and new.inputs.names != self.problem.inputs.names) or (
            measurements and new.controls.names != self.problem.controls.names
        ):
            raise ValueError("The other problem must have the same controls and parameters, in the same order.")
        if measurements and len(record.measurements):
            new.controls.inside(record.measurements.x, "A measurement")
            twin._commit(measurements=record.measurements)
        if runs:  # a run that is still to be made must respect the new bounds
            wanted = [r for r in record.runs if r.status != QUEUED or np.isfinite(new.inputs.log_density(r.inputs))]
            twin._commit(runs=wanted if problem else list(record.runs))
        if problem is None and seed is None and runs and measurements:
            twin._commit(steps=list(record.steps))
            twin._planner.inherit(self._planner)
            twin._cache = {key: value for key, value in self._cache.items() if not isinstance(key, os.PathLike)}
        return twin

    def before(self, index: int) -> Study:
        """An independent study, as this one was just before a step of its `history`."""
        step, twin = self._step(index), self.copy(runs=False, measurements=False)
        runs = [
            Run(run.inputs, run.origin, ASKED) if k in step.waiting else run
            for k, run in enumerate(self._record.runs[: step.run])
        ]
        twin._commit(
            runs=runs, steps=self._record.steps[:index], measurements=self._record.measurements[: step.measurements]
        )
        return twin

    def _step(self, index: int) -> Step:
        steps = self._record.steps
        if not -len(steps) <= index < len(steps):
            raise IndexError(f"There is no step {index}: this study has {len(steps)}. refine() makes more.")
        return steps[index]

    def _store(self) -> None:
        if self._file:
            self._file.write(self.to_json())

    def _commit(self, **changes: Any) -> None:
        """Change the record only if the change can be stored too."""
        if self._file:
            self._file.write(storage.dumps(replace(self._record, **changes), self._settings, self.ensemble))
        vars(self._record).update(changes)

    # The work behind the steps

    def _begin(self, n: int) -> None:
        made = len(self._record.runs) - len(self._record.having(QUEUED))
        checks.within_limit(checks.count(n, "runs", least=0) + made, "runs")
        self.problem.require_code()

    def _require_runs(self) -> None:
        if len(self._record.having(DONE)) < 2:
            raise RuntimeError(
                "The emulator needs at least two finished runs. Call explore() or tell() first; or, for a cheap "
                "code, pass exact=True."
            )

    def _require_measurements(self) -> None:
        if not len(self._record.measurements):
            raise RuntimeError("There are no measurements yet. Call observe(x, y) first.")

    def _queue_space_filling(self, n: int, status: str) -> None:
        if n > 0:
            self._commit(
                runs=self._record.runs + [Run(row, "explore", status) for row in self._planner.space_filling(n)]
            )

    def _queue_chosen(self, n: int, strategy: Strategy, status: str, report: Report = silent) -> None:
        record = self._record
        for made in range(n):
            report(made / n)
            step = self._planner.preview(strategy).step
            self._strategies[strategy.name] = strategy
            run = Run(np.append(step.x, step.theta), strategy.name, status)
            self._commit(runs=[*record.runs, run], steps=[*record.steps, step])

    def _make(self, indices: list[int], report: Report) -> None:
        """Call the code for these queued runs."""
        record, errors = self._record, []
        untouched, finished = list(record.runs), set()

        def keep(index: int, y: float, error: Exception | None) -> None:
            record.runs[index] = record.runs[index].finished(
                y, f"{type(error).__name__}: {error}"[:500] if error else ""
            )
            errors.append(error)
            finished.add(index)
            self._store()
            first = set(indices[:FIRST_FEW])
            if first <= finished and not record.having(DONE):
                raise BrokenCodeError
            report(len(finished) / len(indices))

        try:
            execute(self.problem, {index: record.runs[index].inputs for index in indices}, self.executor, keep)
        except (BrokenCodeError, WrongShapeError) as error:
            if record.having(DONE):
                raise
            self._commit(runs=[run for run in untouched if run.status != QUEUED])  # nothing was learnt
            if isinstance(error, WrongShapeError):
                raise
            nothing = RuntimeError(
                "The first runs all returned NaN, infinity or None. Does the code return its result?"
            )
            raise next(filter(None, errors), nothing) from None

    def _cached(self, name: Any, key: Any, make: Callable[[], Any]) -> Any:
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, make()
        return self._cache[name][1]

    def _likelihood(self, model: Model, measurements: Measurements) -> Likelihood:
        problem, spread = self.problem, 1.0
        if problem.discrepancy and not len(measurements):
            rng = self._record.rng("spread")
            spread = float(np.nanstd(model.mean(problem.controls.sample(16, rng), problem.parameters.sample(64, rng))))
        return Likelihood(problem, measurements, spread)

    def _particles(self, exact: bool, report: Report = silent) -> Particles:
        def sample() -> Particles:
            rng = self._record.rng("posterior")
            models: list[Any] = [self.problem if exact else self.emulator.process_]
            likelihood, shares = self._likelihood(models[0], self._record.measurements), np.ones(1)
            if not exact and self.ensemble > 1:
                models, shares = self.emulator.ensemble(self.ensemble, rng, likelihood.x)
            target, size = Target(likelihood, models, shares), 2048 if exact else 768
            return sample_posterior(target, size, rng, report)

        emulator = None if exact else (self.emulator, self.ensemble)
        return self._cached(("particles", exact), (emulator, len(self._record.measurements)), sample)

    def _failures(self) -> list[Finding]:
        if not (failed := self._record.having(FAILED)):
            return []
        rows, space = self._record.inputs(failed), self.problem.inputs
        j = np.argmin(np.ptp(space.to_unit(rows), axis=0))
        reason = Counter(self._record.runs[index].reason for index in failed).most_common(1)[0][0]
        text = (
            f"{len(failed)} of {len(self._record.runs)} runs failed ({reason}), with {space.names[j]} from "
            f"{rows[:, j].min():.4g} to {rows[:, j].max():.4g}. New runs keep away from there, so the emulator can "
            "only extrapolate to it. If those values are impossible, narrow the bounds. See study.runs."
        )
        return [Finding("failures", text)]


class BrokenCodeError(Exception):
    """Every one of the first few runs has failed."""


def _column(table: Any, values: Any) -> Any:
    """The values themselves, or the column of the table that they name."""
    if not isinstance(values, str):
        return values
    if not hasattr(table, "keys"):
        raise ValueError("The values are missing. Pass y as numbers, or pass a DataFrame that holds that column.")
    keys = list(table.keys())
    return table[keys[match_columns([str(key) for key in keys], [values])[0]]]
