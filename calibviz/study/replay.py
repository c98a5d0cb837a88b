"""One step of the numerical design, laid open."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibviz.emulator import Process
from calibviz.inference.particles import Start, Target, weighted_sample
from calibviz.inference.posterior import Posterior
from calibviz.numerical import Situation, Strategy
from calibviz.numerical.search import Choice
from calibviz.problem import Array
from calibviz.problem.runtime import one_thread
from calibviz.study.record import Step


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
        """The posterior that the strategy saw: that of a single emulator."""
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
        return Posterior(weighted_sample(Target(likelihood, [process]), 1024, rng, start))
