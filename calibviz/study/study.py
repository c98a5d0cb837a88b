"""The five steps: explore, design, observe, refine, posterior."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from calibviz import physical
from calibviz.emulator import Emulator
from calibviz.emulator.estimator import check_settings
from calibviz.inference.diagnostics import Finding
from calibviz.inference.likelihood import Likelihood, Measurements
from calibviz.inference.mcmc import run_chains
from calibviz.inference.posterior import Posterior
from calibviz.numerical.strategies import STRATEGIES, Strategy, as_strategy
from calibviz.problem import Array, Problem, checks
from calibviz.problem.runtime import Progress, one_thread, reporting, within
from calibviz.study import storage
from calibviz.study.beliefs import Beliefs
from calibviz.study.execution import Runner, workers
from calibviz.study.planner import Planner
from calibviz.study.record import ASKED, DONE, FAILED, QUEUED, Record, Step
from calibviz.study.replay import Replay

FileName = str | os.PathLike[str]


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
        path: FileName | None = None,
        executor: Executor | None = None,
        emulator: Emulator | None = None,
        ensemble: int = 8,
        progress: Progress = True,
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError("Study needs a calibviz.Problem. For an example, pass example.problem.")
        seed = int(np.random.default_rng().integers(2**32)) if seed is None else checks.seed(seed)
        settings = Emulator() if emulator is None else clone(emulator)
        check_settings(settings, len(problem.inputs))
        self.problem, self.executor, self.progress = problem, executor, progress
        nothing = Measurements.none(len(problem.controls))
        self._record = record = Record(problem, seed, settings, checks.count(ensemble, "emulators"), nothing)
        self._planner, self._runner, self._beliefs = Planner(record), Runner(record), Beliefs(record)
        self._strategies = dict(STRATEGIES)
        self._files: dict[Path, storage.StudyFile] = {}
        if path is not None:
            if (file := self._file(path)).path.exists() and file.path.stat().st_size:
                raise FileExistsError(f"{path} exists. Go on from it with Study.load(), or choose another path.")
            record.store = file.write
            record.commit()

    # The five steps

    def explore(self, n: int) -> None:
        """Step 1: make n runs that fill the space of (x, θ)."""
        self._check_room(n)
        self.problem.require_code()
        self._planner.queue_exploration(n)
        with reporting(self.progress, "Exploring") as report:
            self._runner.make(self._record.having(QUEUED)[:n], self.executor, report)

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
        more = Measurements.checked(self.problem, x, y, noise)
        self._record.commit(measurements=(self._record.measurements + more).within_limits())

    def refine(
        self, n: int, strategy: Any = "information", *, batch: int | None = None, tolerance: float | None = None
    ) -> None:
        """Step 4: make n runs chosen for the calibration, `batch` at a time (by default, one for each worker).

        With `tolerance`, stop early once the posterior's `emulator_error` is below it and the last few runs have
        moved the posterior by less than it.
        """
        record, strategy = self._record, self._strategy(strategy)
        size = checks.count(workers(self.executor) if batch is None else batch, "runs")
        if tolerance is not None and not 0 < tolerance < 1:
            raise ValueError(f"tolerance is a distance between 0 and 1, such as 0.05; got {tolerance}.")
        self._check_room(n)
        self.problem.require_code()
        record.require_runs()
        record.require_measurements()
        record.drop_unmade_exploration()
        made, next_check, earlier = 0, 0, None
        with reporting(self.progress, "Refining") as report:
            while made < n:
                report(made / n)
                pulse = within(report, made / n, 0)
                if tolerance is not None and made >= next_check:
                    now = Posterior(self._beliefs.posterior(False, pulse))
                    if earlier and now.emulator_error < tolerance and now.distance(earlier) < tolerance:
                        return
                    earlier, next_check = now, made + len(self.problem.parameters) + 2
                if not record.having(QUEUED):  # an interrupted batch is finished first
                    self._planner.queue_steps(min(size, n - made), strategy, pulse)
                indices = record.having(QUEUED)[: n - made]
                self._runner.make(indices, self.executor, pulse)
                made += len(indices)

    def posterior(self, exact: bool = False, *, ess: int = 2000, mcmc: bool = True) -> Posterior:
        """Step 5: sample until the effective sample size is `ess`. `mcmc=False` stops at the weighted sample.

        `exact=True` uses the code itself, outside the budget: for cheap codes.
        """
        ess = checks.count(ess, "samples")
        with reporting(self.progress, "Sampling") as report, one_thread():
            particles = self._beliefs.posterior(exact, within(report, 0, 0.5 if mcmc else 1))
            chains = run_chains(particles, ess, self._record.rng("mcmc"), within(report, 0.5, 0.5)) if mcmc else None
        extra = [] if exact else self._beliefs.failures()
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
        strategy, record = self._strategy(strategy), self._record
        self._check_room(checks.count(n, "runs"))
        if len(record.measurements) and len(record.having(DONE)) >= 2:
            with reporting(self.progress, "Choosing") as report:
                self._planner.queue_steps(n, strategy, report)
        else:
            self._planner.queue_exploration(n)
        indices = record.having(QUEUED)[:n]
        record.commit(runs=[replace(run, status=ASKED) if i in indices else run for i, run in enumerate(record.runs)])
        x, theta = np.hsplit(record.inputs(indices), [len(self.problem.controls)])
        return x, theta

    def tell(self, x: Any, theta: Any = None, y: Any = "") -> None:
        """Add runs, asked for or not, in any order; NaN marks a failure. One DataFrame may hold all the columns."""
        controls = self.problem.controls.rows(x, "x")
        parameters = self.problem.parameters.rows(x if theta is None and hasattr(x, "keys") else theta, "theta")
        if len(controls) != len(parameters):
            raise ValueError(f"x has {len(controls)} rows but theta has {len(parameters)}. Give one of each a run.")
        results = checks.named_column(x, (y or self.problem.output) if isinstance(y, str) else y)
        checks.within_limit(len(controls), "runs")
        runs = self._record.told(np.hstack([controls, parameters]), checks.column(results, len(controls), "y"))
        checks.within_limit(len(runs), "runs")
        self._record.commit(runs=runs)

    # Looking at a study, which never changes it

    @property
    def seed(self) -> int:
        return self._record.seed

    @property
    def ensemble(self) -> int:
        return self._record.ensemble

    @ensemble.setter
    def ensemble(self, size: int) -> None:
        self._record.commit(ensemble=checks.count(size, "emulators"))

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
        with reporting(self.progress, "Fitting") as report:
            return self._beliefs.emulator(report)

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem, self._record.measurements)

    def prior(self, exact: bool = False) -> Posterior:
        """What is believed before any measurement, with the interface of a posterior."""
        return Posterior(self._beliefs.prior(exact))

    def scorer(
        self,
        criterion: Any = "information",
        exact: bool = False,
        *,
        uncertainty: bool | str = "typical",
        at: Any = None,
        noise: Any = None,
    ) -> physical.Scorer:
        """Scores designs, and whole surfaces of them, under the prior or the current posterior.

        `uncertainty` says how much of the emulator's own error counts as noise: its "typical" size, all of it (True,
        giving W) or none (False, giving σ²I). `at` makes a Fisher criterion local to one θ. `noise` is the sd of the
        planned measurements: a number, or a function of a point x.
        """
        criterion, beliefs, measurements = physical.as_criterion(criterion), self._beliefs, self._record.measurements
        with reporting(self.progress, "Preparing") as report:
            model = beliefs.model(exact, report)
            particles = beliefs.posterior(exact, report) if len(measurements) else None
        likelihood = beliefs.likelihood(model, measurements)
        return physical.Scorer(
            criterion, physical.Simulator(likelihood, model, particles, self.seed, uncertainty, at, noise)
        )

    def score(self, points: Any, criterion: Any = "information", exact: bool = False, **options: Any) -> float:
        """The criterion's value for one design."""
        return self.scorer(criterion, exact, **options)(points)

    def preview(self, strategy: Any = "information") -> Replay:
        """The step that `refine` would take next."""
        return self._planner.preview(as_strategy(strategy))

    def replay(self, index: int, strategy: Any = None) -> Replay:
        """A step of `history`, with its α, β and posteriors; or how another strategy saw the same situation."""
        step = self._record.step(index)
        if strategy is None and step.strategy not in self._strategies:
            raise ValueError(f"That step used your own strategy, {step.strategy!r}. Pass it again as strategy=.")
        strategy = as_strategy(strategy or self._strategies[step.strategy])
        return self._planner.replay(index % len(self.history), step, strategy)

    def __repr__(self) -> str:
        tally = Counter(run.status for run in self._record.runs)
        others = "".join(f", {tally[status]} {status}" for status in (FAILED, ASKED, QUEUED) if tally[status])
        return f"Study({tally[DONE]} runs{others}, {len(self._record.measurements)} measurements, seed={self.seed})"

    # Storage and copies

    def to_json(self) -> str:
        return storage.dumps(self._record)

    def save(self, path: FileName, *, overwrite: bool = False) -> None:
        """Write the study. A file that holds anything but this study's last save is kept, unless `overwrite`."""
        self._file(path).write(self._record, overwrite)

    @classmethod
    def from_json(
        cls, text: str | bytes, code: Callable | None = None, *, problem: Problem | None = None, **options: Any
    ) -> Study:
        return cls._of(storage.loads(text, code, problem), **options)

    @classmethod
    def load(
        cls, path: FileName, code: Callable | None = None, *, problem: Problem | None = None, **options: Any
    ) -> Study:
        """Open a saved study and go on storing to it. A file holds no code, so pass `code` or the whole `problem`."""
        file = storage.StudyFile(path)
        study = cls.from_json(file.read(), code, problem=problem, **options)
        study._files[file.path], study._record.store = file, file.write
        return study

    def copy(
        self, problem: Problem | None = None, *, seed: int | None = None, runs: bool = True, measurements: bool = True
    ) -> Study:
        """An independent study with no file. Another problem or seed, or leaving data out, clears its history."""
        if problem or seed is not None or not (runs and measurements):
            return self._twin(self._record.carried(problem or self.problem, seed, runs, measurements))
        twin = self._twin(self._record)
        twin._planner.inherit(self._planner)
        twin._beliefs.cache = dict(self._beliefs.cache)
        return twin

    def before(self, index: int) -> Study:
        """An independent study, as this one was just before a step of its `history`."""
        return self._twin(self._record.before(index))

    @classmethod
    def _of(cls, record: Record, **options: Any) -> Study:
        study = cls(record.problem, record.seed, emulator=record.settings, ensemble=record.ensemble, **options)
        study._record.commit(measurements=record.measurements, runs=list(record.runs), steps=list(record.steps))
        return study

    def _twin(self, record: Record) -> Study:
        twin = self._of(record, executor=self.executor, progress=self.progress)
        twin._strategies = dict(self._strategies)
        return twin

    def _file(self, path: FileName) -> storage.StudyFile:
        file = storage.StudyFile(path)
        return self._files.setdefault(file.path, file)

    def _strategy(self, given: Any) -> Strategy:
        """A user's own is remembered, so that its steps can be replayed."""
        strategy = as_strategy(given)
        self._strategies[strategy.name] = strategy
        return strategy

    def _check_room(self, n: int) -> None:
        made = len(self._record.runs) - len(self._record.having(QUEUED))
        checks.within_limit(checks.count(n, "runs", least=0) + made, "runs")
