"""One moment of step 4 as small arrays, so that a whole run of steps can be kept and drawn again at no cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from calibviz.emulator import Process
from calibviz.inference.posterior import Posterior
from calibviz.problem import Array, Problem, Space
from calibviz.problem.problem import NOISE
from calibviz.study import Study
from calibviz.study.replay import Replay

_CURVE, _MAP, _SLICE = 120, 22, 30  # values of θ a side at which α is drawn
_CONTOUR = 44


class Outline:
    """What is drawn of a posterior: the joint density if there are two parameters, else each one's own."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    @cached_property
    def marginals(self) -> list[tuple[Array, Array]]:
        return [self.posterior.marginal(j, 100) for j in range(len(self.posterior.names))]

    @cached_property
    def joint(self) -> tuple[Array, Array, Array]:
        """Two axes, and the density in units of the height that encloses 95% of it."""
        x, y, density, (height,) = self.posterior.pair(0, 1, _CONTOUR, [0.95])
        return x, y, (density / height).astype(np.float32)

    @cached_property
    def close_up(self) -> Array:
        """Limits (p, 2) around the posterior; if it has separate modes, around the last of them."""
        pieces = np.array([each[-1] for each in self.posterior.highest_density().values()])
        widened = pieces + np.ptp(pieces, axis=1, keepdims=True) * [-1.3, 1.3]
        return np.clip(widened, *self.posterior.problem.parameters.ranges.T[:, :, None])


class Snapshot(Outline):
    """A study between two runs. Without `exact`, `distance` is the emulator's own estimate of it."""

    def __init__(self, study: Study, exact: Posterior | None) -> None:
        super().__init__(study.posterior(mcmc=False))
        table, posterior = study.runs, self.posterior
        self.runs = table[study.problem.inputs.names].to_numpy()
        self.distance = posterior.emulator_error if exact is None else posterior.distance(exact)
        self._process, self.doubt = study.emulator.process_, cache(self._doubt)

    def _doubt(self, control: int, parameter: int) -> tuple[Array, Array, Array]:
        """A slice through the mean of the measured points and the posterior's mean."""
        posterior = self.posterior
        through = np.append(posterior.measurements.x.mean(axis=0), posterior.mean)
        noise = posterior.particles.weights @ posterior.likelihood.value(NOISE, posterior.particles.phi)
        return doubt(posterior.problem, self._process, through, float(noise), control, parameter)


@dataclass(frozen=True, eq=False)
class Pick:
    """A choice of θ with its α, β at that θ over the measured points, and the index of the point chosen."""

    theta: Array
    alpha: float
    beta: Array
    point: int

    @classmethod
    def at(cls, replay: Replay, theta: Array, point: int | None = None) -> "Pick":
        (alpha,), (beta,) = replay.scores(theta[None])
        return cls(theta, alpha, beta, int(beta.argmax()) if point is None else point)


class Scores:
    """How a strategy saw one step. `alpha` is a map [second, first] for two parameters, else a curve for each."""

    def __init__(self, replay: Replay) -> None:
        choice, space = replay.choice, replay.situation.problem.parameters
        self.strategy, self.x = replay.strategy.name, replay.situation.x
        self.best = Pick.at(replay, choice.theta, int(choice.beta.argmax()))
        if len(space) == 2:
            self.axes = [variable.grid(_MAP) for variable in space]
            self.alpha = replay.scores(_mesh(*self.axes))[0].reshape(_MAP, _MAP)
            return
        # A narrow peak would fall between the points of a grid, but not between those of the search.
        extra = choice.candidates[::2, 0] if len(space) == 1 else np.empty(0)
        size = _CURVE if len(space) == 1 else _SLICE
        self.axes = [np.sort([*v.grid(size), *extra, at]) for v, at in zip(space, choice.theta, strict=True)]
        slices = [np.where(np.arange(len(space)) == j, axis[:, None], choice.theta) for j, axis in enumerate(self.axes)]
        self.alpha = replay.scores(np.vstack(slices))[0].reshape(len(space), -1)


@dataclass(frozen=True, eq=False)
class Backdrop:
    """What stays the same from step to step. `goal` is the exact posterior, or else the last one."""

    goal: Outline
    first: Snapshot
    last_run: int
    truth: Array | None = None
    truth_name: str = "Truth"
    baseline: Sequence[tuple[int, float]] = ()  # (runs, distance) with space-filling runs
    plane: tuple[int, int] = (0, 0)  # the control and the parameter over which the runs are drawn


@dataclass(frozen=True, eq=False)
class Scene:
    """Beat 1 chooses θ and beat 2 chooses x. At beat 3, which ends a run of steps, that last run is made.

    `own` is a learner's pick, and `outcomes` the distances after it and after the strategy's.
    With `hidden`, the scores of this beat are kept from the learner.
    """

    backdrop: Backdrop
    snapshots: Sequence[Snapshot]  # so far; the last is the present
    scores: Scores
    beat: int
    earlier: Scores | None = None
    own: Pick | None = None
    outcomes: tuple[float, float] | None = None
    hidden: bool = False

    @property
    def problem(self) -> Problem:
        return self.now.posterior.problem

    @property
    def now(self) -> Snapshot:
        return self.snapshots[-1]

    @property
    def pick(self) -> Pick:
        return self.own or self.scores.best

    @property
    def caption(self) -> str:
        """What just happened, in numbers."""
        now, scores, pick, run = self.now, self.scores, self.pick, len(self.now.runs)
        what = "distance to the exact posterior" if self.backdrop.goal.posterior.exact else "estimated distance"
        theta = named(self.problem.parameters, pick.theta)
        x = named(self.problem.controls, scores.x[pick.point])
        if self.beat == 3:
            words = f"The budget is spent. Since run {len(self.snapshots[0].runs)}, the {what} has gone from "
            words += f"{brief(self.snapshots[0].distance)} to {brief(now.distance)}."
            rival = dict(self.backdrop.baseline).get(run)
            return words if rival is None else f"{words} With {run} space-filling runs it is {brief(rival)}."
        if self.beat == 1:
            words = f"After the first {run} runs, the {what} is {brief(now.distance)}. "
            if len(self.snapshots) > 1:
                words = (
                    f"Run {run} took the {what} from {brief(self.snapshots[-2].distance)} to {brief(now.distance)}. "
                )
            if self.hidden:
                return f"{words}Your turn: click the first chart at the θ that you would try next."
            return f"{words}For the next run, {'you chose' if self.own else scores.strategy + ' chooses'} {theta}."
        if self.hidden:
            return f"With {theta} fixed, one choice is left. Your turn: click the measured point to run the code at."
        if self.own and self.outcomes:
            best, (yours, its) = scores.best, self.outcomes
            its_run = named(self.problem.inputs, np.append(scores.x[best.point], best.theta))
            verdict = (
                "A draw."
                if abs(yours - its) < 0.05 * max(yours, its) + 0.002
                else "You win!"
                if yours < its
                else "The strategy wins."
            )
            return (
                f"Your run, {x}, {theta}, takes the distance from {brief(now.distance)} to {brief(yours)}. "
                f"The choice of {scores.strategy}, {its_run}, takes it to {brief(its)}. {verdict}"
            )
        return (
            f"After {run} runs the {what} is {brief(now.distance)}. The score α peaks at {theta}, "
            f"and there the score β peaks at {x}. That pair is run {run + 1}."
        )


def doubt(
    problem: Problem, process: Process, through: Array, noise: float, control: int, parameter: int
) -> tuple[Array, Array, Array]:
    """Two axes, and over them the emulator's sd in units of the noise. The other inputs are as in `through`."""
    x, theta = problem.controls[control].grid(48), problem.parameters[parameter].grid(48)
    rows = np.tile(through, (len(x) * len(theta), 1))
    rows[:, [control, len(problem.controls) + parameter]] = _mesh(x, theta)
    return x, theta, process.predict(rows)[1].reshape(len(theta), len(x)) / noise


def brief(distance: float) -> str:
    return "under 0.001" if distance < 0.001 else f"{distance:.{2 if distance > 0.095 else 3}f}"


def named(space: Space, point: ArrayLike) -> str:
    pairs = zip(space.names, np.ravel(point), strict=True)
    return ", ".join(f"{name}\u00a0=\u00a0{value:.3g}" for name, value in pairs)


def _mesh(first: Array, second: Array) -> Array:
    return np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2)
