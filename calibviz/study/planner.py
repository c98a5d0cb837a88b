"""Planning runs from a study's record, and replaying the steps that were planned."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist, pdist

from calibviz.emulator import Emulator, Kernel, Process
from calibviz.emulator.estimator import Training
from calibviz.inference.likelihood import Likelihood
from calibviz.inference.mixture import Mixture
from calibviz.inference.particles import Particles, Start, Target, polished, weighted_sample
from calibviz.inference.posterior import Posterior
from calibviz.numerical import Situation, Strategy
from calibviz.numerical.search import SAFE, Choice, Safety, choose, safety
from calibviz.problem import Array
from calibviz.problem.runtime import one_thread
from calibviz.study.record import ASKED, DONE, FAILED, QUEUED, Record, Step

PARTICLES = 512
RESTART = 6  # every so many steps the sample starts again from the prior, and the kernel's shape may change


class Planner:
    def __init__(self, record: Record, settings: Emulator) -> None:
        self.record, self.settings = record, settings
        self._mixtures: dict[Step, Mixture] = {}  # only a cache: a step's sample can be made again
        self._safety: tuple[tuple, Safety | None] = ((), None)
        self._previewed: tuple[tuple, Replay] | None = None

    def inherit(self, other: Planner) -> None:
        """Take over what the planner of an identical record has worked out."""
        self._mixtures, self._previewed = dict(other._mixtures), other._previewed

    def space_filling(self, size: int) -> Array:
        """Of many Latin hypercubes, the one whose runs are farthest from each other and from earlier ones."""
        record, space = self.record, self.record.problem.inputs
        rng, earlier = record.rng("explore", len(record.runs)), space.to_unit(record.inputs(range(len(record.runs))))
        safe = self._safe(record.having(DONE), record.having(FAILED))

        def candidate() -> Array:
            if safe is None:
                return space.latin_hypercube(size, rng)
            rows = space.latin_hypercube(4 * size + 8, rng)
            return rows[np.argsort(-np.minimum(safe(rows), SAFE), kind="stable")[:size]]

        def crowding(rows: Array) -> float:
            unit = space.to_unit(rows)
            return float((np.maximum(np.append(pdist(unit), cdist(unit, earlier)), 1e-9) ** -8.0).sum())

        return min((candidate() for _ in range(int(np.clip(4000 // size, 2, 64)))), key=crowding)

    def _safe(self, done: list[int], failed: list[int]) -> Safety | None:
        if self._safety[0] != (done, failed):
            self._safety = (done, failed), safety(self.record.problem.inputs, *map(self.record.inputs, (done, failed)))
        return self._safety[1]

    def _known(self, run: int, waiting: tuple[int, ...], status: str = DONE) -> list[int]:
        return [index for index in self.record.having(status) if index < run and index not in waiting]

    def _training(self, done: list[int]) -> Training:
        return Training(self.settings, self.record.inputs(done), self.record.results(done), self.record.problem.inputs)

    def _refit(self, training: Training) -> Kernel:
        """A short climb from the last step's kernel; a full search whenever the runs have grown by a third."""
        steps, size = self.record.steps, len(self.record.having(DONE))
        if not steps:
            return training.posterior.peaks(training.shapes, None, thorough=True)[0][1]
        last, before = steps[-1].kernel, len(self._known(steps[-1].run, steps[-1].waiting))
        if size == before:
            return last
        thorough = int(np.log(size) / 0.29) > int(np.log(before) / 0.29)
        if thorough or len(steps) % RESTART == 0:
            return training.posterior.peaks(training.shapes, last, thorough)[0][1]
        return training.posterior.climb(last.name, training.posterior.vector(last), iterations=CLIMB)[1]

    def _sample(self, index: int, process: Process, measurements: int) -> Particles:
        record = self.record
        likelihood = Likelihood(record.problem, record.measurements[:measurements])
        warm = None
        if index % RESTART and record.steps[index - 1].measurements == measurements:
            warm = self._mixtures.get(record.steps[index - 1]) or self.situation(index - 1).particles.mixture
        rng, start = record.rng("particles", index), Start(likelihood.unknowns, warm)
        return weighted_sample(Target(likelihood, [process]), PARTICLES, rng, start)

    def _situation(
        self, index: int, process: Process, run: int, waiting: tuple[int, ...], measurements: int
    ) -> Situation:
        record = self.record
        if waiting:  # act as if pending runs had given what is expected of them, so that a batch spreads out
            rows, expected = record.inputs(list(waiting)), {step.run: step.expected for step in record.steps}
            guesses = process.predict(rows)[0]
            process = process.conditioned(
                rows, np.array([expected.get(*pair) for pair in zip(waiting, guesses, strict=True)])
            )
        particles = self._sample(index, process, measurements)
        chosen = np.reshape([step.theta for step in record.steps[:index]], (-1, len(record.problem.parameters)))
        return Situation(process, particles, record.inputs(range(run)), chosen)

    def situation(self, index: int) -> Situation:
        """As it was before a recorded step."""
        step = self.record.steps[index]
        process = self._training(self._known(step.run, step.waiting)).process(step.kernel)
        now = self._situation(index, process, step.run, step.waiting, step.measurements)
        self._mixtures[step] = now.particles.mixture
        return now

    def preview(self, strategy: Strategy) -> Replay:
        """The next step, without taking it."""
        state = (strategy, tuple(self.record.runs), len(self.record.measurements))
        if self._previewed is None or self._previewed[0] != state:
            self._previewed = state, self._plan(strategy)
        return self._previewed[1]

    @one_thread()
    def _plan(self, strategy: Strategy) -> Replay:
        record, training = self.record, self._training(self.record.having(DONE))
        index, run, waiting = len(record.steps), len(record.runs), tuple(record.having(ASKED, QUEUED))
        kernel = self._refit(training)
        now = self._situation(index, training.process(kernel), run, waiting, len(record.measurements))
        choice = self._choose(index, now, strategy, run, waiting)
        point = (now.x == choice.x).all(axis=1).argmax()
        expected = float(now.look_ahead(choice.theta[None]).mean[0, point])
        step = Step(strategy.name, choice.x, choice.theta, run, waiting, len(record.measurements), kernel, expected)
        self._mixtures[step] = now.particles.mixture
        return Replay(step, strategy, now, choice, np.nan)

    @one_thread()
    def replay(self, index: int, strategy: Strategy) -> Replay:
        step, now = self.record.steps[index], self.situation(index)
        choice = self._choose(index, now, strategy, step.run, step.waiting)
        return Replay(step, strategy, now, choice, self.record.runs[step.run].y)

    def _choose(self, index: int, now: Situation, strategy: Strategy, run: int, waiting: tuple[int, ...]) -> Choice:
        safe = self._safe(self._known(run, waiting), self._known(run, waiting, FAILED))
        return choose(now, strategy, self.record.rng("search", index), safe)


CLIMB = 6


@dataclass(frozen=True, eq=False)
class Replay:
    """One step in full. `choice` holds the θ tried with their α, and β over `situation.x` at the best of them."""

    step: Step
    strategy: Strategy
    situation: Situation
    choice: Choice
    y: float  # the run's result, or NaN if there is none

    @one_thread()
    def scores(self, theta: Array) -> tuple[Array, Array]:
        """α (C,) and β (C, n) at any rows θ."""
        return self.strategy.scores(self.situation, self.situation.problem.parameters.rows(theta, "theta"))

    @cached_property
    def before(self) -> Posterior:
        """The posterior that the strategy saw: one emulator, with plug-in hyperparameters."""
        return self._posterior(self.situation.process)

    @cached_property
    def after(self) -> Posterior:
        """The same once the run's result is known."""
        if np.isnan(self.y):
            return self.before
        row = np.append(self.step.x, self.step.theta)[None]
        return self._posterior(self.situation.process.conditioned(row, np.array([self.y])))

    @one_thread()
    def _posterior(self, process: Process) -> Posterior:
        likelihood, rng = self.situation.likelihood, np.random.default_rng(self.step.run)
        start = Start(likelihood.unknowns, self.situation.particles.mixture)
        rough = weighted_sample(Target(likelihood, [process]), PARTICLES, rng, start)
        return Posterior(polished(rough, 2 * PARTICLES, rng))
