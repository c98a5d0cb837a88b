"""The search for the best next run. It is the same for every strategy, so that comparing them is fair."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from calibviz.emulator import Emulator
from calibviz.inference.particles import resample
from calibviz.numerical.lookahead import Situation
from calibviz.numerical.strategies import Strategy
from calibviz.problem import Array, Space

SAME_RUN = 1e-7  # runs closer than this in every unit coordinate count as one

Safety = Callable[[Array], Array]  # rows (x, θ) to a figure near 1 where runs succeed and near 0 where they fail
SAFE = 0.7


@dataclass(frozen=True, eq=False)
class Choice:
    x: Array
    theta: Array
    candidates: Array  # the θ that were tried (C, p)
    alpha: Array  # (C,), −∞ where no run is allowed
    beta: Array  # (n,), at the chosen θ


def safety(space: Space, succeeded: Array, failed: Array) -> Safety | None:
    """Learn where the code fails, by emulating its success as a number."""
    if not len(failed) or not len(succeeded):
        return None
    outcome = np.repeat([1.0, 0.0], [len(succeeded), len(failed)])
    return Emulator("matern32", plain=True).fit(np.vstack([succeeded, failed]), outcome, space=space).predict


def allowed(now: Situation, theta: Array, safe: Safety | None) -> Array:
    """Which pairs (C, n) are new, and not expected to fail."""
    space, runs, d = now.problem, now.problem.inputs.to_unit(now.runs), now.x.shape[1]
    same_x = cdist(space.controls.to_unit(now.x), runs[:, :d], "chebyshev") < SAME_RUN
    same_theta = cdist(space.parameters.to_unit(theta), runs[:, d:], "chebyshev") < SAME_RUN
    free = ~(same_theta @ same_x.T)
    if safe is not None:
        pairs = np.hstack([np.tile(now.x, (len(theta), 1)), np.repeat(theta, len(now.x), axis=0)])
        chance = safe(pairs).reshape(free.shape)
        free &= chance >= min(SAFE, chance.max(where=free, initial=-np.inf))
    return free


def choose(now: Situation, strategy: Strategy, rng: np.random.Generator, safe: Safety | None = None) -> Choice:
    """Try θ from the posterior, from a flattened posterior and from the prior; then look around the best."""
    space, particles, size = now.problem.parameters, now.particles, now.effort // 8
    cloud = particles.unit[:, : now.p]

    def inside(unit: Array) -> Array:
        return np.clip(space.from_unit(unit), *(space.supports + np.outer(space.sd, [1e-9, -1e-9])).T)

    def score(theta: Array) -> tuple[Array, Array]:
        alpha, beta = strategy.scores(now, theta)
        free = allowed(now, theta, safe)
        beta = np.where(free & ~np.isnan(beta), beta, -np.inf)
        best = beta.max(axis=1)
        return (best if strategy.alpha is None else np.where(np.isnan(alpha) | np.isinf(best), -np.inf, alpha)), beta

    picked = np.append(particles.pick(2 * size, rng.random()), resample(particles.weights**0.2, size, rng.random()))
    # Pulling draws towards their mode's centre puts candidates there, where few draws fall in several dimensions.
    centres = now.modes.centres[now.modes.log_components(cloud[picked]).argmax(axis=0)]
    near = centres + rng.uniform(0, 1.3, (len(picked), 1)) * (cloud[picked] - centres)
    theta = np.vstack([inside(near), space.sample(size, rng)])
    alpha, beta = score(theta)

    leader = space.to_unit(theta[np.argmax(alpha)])
    gaps = np.linalg.norm(space.to_unit(theta) - leader, axis=1)
    neighbours = space.to_unit(theta[np.argsort(gaps)[1 : 2 * now.p + 3]]) - leader
    around = inside(leader + rng.standard_normal((size, len(neighbours))) @ neighbours * 0.7 / len(neighbours) ** 0.5)
    if dictated := strategy.first is not None and not len(now.chosen):
        around[-1] = strategy.first(now)
    theta = np.vstack([theta, around])
    alpha, beta = (np.concatenate(both) for both in zip((alpha, beta), score(around), strict=True))

    best = -1 if dictated and alpha[-1] > -np.inf else int(np.argmax(alpha))
    if alpha[best] == -np.inf:
        raise ValueError(f"The strategy {strategy.name!r} gave no finite score to any new run.")
    return Choice(now.x[np.argmax(beta[best])], theta[best], theta, alpha, beta[best])
