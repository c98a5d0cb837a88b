"""The adaptive weighted sample: sequential Monte Carlo with tempering, resampling and moves.

With several models (emulators whose hyperparameters differ), the target is the average of their normalised
posteriors. One population serves them all, and gives each one's normalising constant on the way.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibviz.inference.likelihood import Likelihood
from calibviz.inference.mixture import Mixture, log_sum
from calibviz.problem import Array, Model, Space
from calibviz.problem.runtime import Report, silent

STAGES = 300  # each narrows the sample by about half


@dataclass(frozen=True, eq=False)
class Target:
    """The unnormalised posteriors of some models, in unit coordinates."""

    likelihood: Likelihood
    models: Sequence[Model]
    shares: Array = field(default_factory=lambda: np.ones(1))  # of each model in the average
    powers: Array = field(default_factory=lambda: np.ones(1))  # of each model's likelihood; below 1 they flatten it

    def member(self, m: int) -> Target:
        """The posterior of one model alone."""
        return Target(self.likelihood, [self.models[m]], powers=np.broadcast_to(self.powers, len(self.models))[[m]])

    def pool(self, log_densities: Array, log_evidence: Array) -> Array:
        """The log of the average of the models' normalised densities."""
        return log_sum(log_densities + (np.log(self.shares) - log_evidence)[:, None])

    def log_densities(self, unit: Array) -> Array:
        """Shape (models, K). The models are not evaluated outside the prior's support."""
        space = self.likelihood.unknowns
        values = np.tile(space.unit_log_density(unit), (len(self.models), 1))
        if (inside := np.isfinite(values[0])).any():
            phi = space.from_unit(unit[inside])
            values[:, inside] += self.powers[:, None] * [self.likelihood.log(model, phi) for model in self.models]
        return values


@dataclass(frozen=True, eq=False)
class Particles:
    target: Target
    unit: Array  # (K, q)
    log_densities: Array  # (models, K)
    model_weights: Array  # (models, K): each row is that model's posterior, and sums to 1
    log_evidence: Array  # (models,)

    @cached_property
    def weights(self) -> Array:
        return self.target.shares @ self.model_weights

    @cached_property
    def phi(self) -> Array:
        return self.target.likelihood.unknowns.from_unit(self.unit)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture.fit(self.unit[resample(self.weights, len(self.unit), 0.5)])

    def pool(self, log_densities: Array) -> Array:
        """The normalised log density of the average posterior, from those of the models."""
        return self.target.pool(log_densities, self.log_evidence)

    def log_density(self, unit: Array) -> Array:
        return self.pool(self.target.log_densities(unit))

    def pick(self, size: int, offset: float = 0.5) -> Array:
        """Indices of equally weighted draws, spread evenly along the first unknown."""
        order = np.argsort(self.unit[:, 0])
        return order[resample(self.weights[order], size, offset)]


def resample(weights: Array, size: int, offset: float) -> Array:
    """Systematic resampling: indices that repeat in proportion to the weights."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(size) + offset) / size * edges[-1])


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


@dataclass(frozen=True)
class Start:
    """Where tempering begins: the prior, or mostly an earlier posterior's mixture."""

    space: Space
    mixture: Mixture | None
    prior_share: float = 0.2  # so that modes which the mixture lacks can be found

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        from_prior = round(self.prior_share * size) if self.mixture else size
        unit = self.space.to_unit(self.space.sample(from_prior, rng))
        return np.vstack([unit, self.mixture.nodes(size - from_prior, rng)]) if self.mixture else unit

    def log_density(self, unit: Array) -> Array:
        prior = self.space.unit_log_density(unit)
        if self.mixture is None:
            return np.maximum(prior, -1e200)
        return np.logaddexp(
            np.log(self.prior_share) + prior, np.log(1 - self.prior_share) + self.mixture.log_density(unit)
        )


def weighted_sample(
    target: Target, size: int, rng: np.random.Generator, start: Start | None = None, report: Report = silent
) -> Particles:
    """Move `size` particles from the start q to the posterior π, through the densities q (π / q)^β."""
    start = start or Start(target.likelihood.unknowns, None)

    def evaluate(unit: Array) -> tuple[Array, Array]:
        report(beta)
        base = start.log_density(unit)
        return base, np.maximum(target.log_densities(unit) - base, -1e250)

    def tempered(ratios: Array) -> Array:
        """Every model gets the same number of particles, whatever its share."""
        return log_sum(beta * ratios - evidence[:, None]) - np.log(len(evidence))

    beta, evidence = 0.0, np.zeros(len(target.models))
    unit = start.sample(size, rng)
    base, ratios = evaluate(unit)
    if (ratios.max(axis=1) <= -1e250).any():
        raise ValueError("The code gives no finite result at the measured points for any θ drawn from the prior.")
    for _ in range(STAGES):
        current = tempered(ratios)
        beta = _next_beta(beta, ratios, current, 0.2 if start.mixture and not beta else 0.4)
        log_weights = beta * ratios - current
        evidence = log_sum(log_weights, axis=1) - np.log(size)
        weights = np.exp(log_weights - evidence[:, None]) / size
        if beta == 1:
            return Particles(target, unit, ratios + base, weights, evidence)

        kept = resample(weights.mean(axis=0), size, rng.random())
        unit, base, ratios = unit[kept], base[kept], ratios[:, kept]
        mixture, moved = Mixture.fit(unit), np.zeros(size, dtype=bool)
        for sweep in range(12):
            if sweep % 3 < 2:  # jump anywhere in the mixture, also to another mode
                proposal = mixture.sample(size, rng)
                correction = mixture.log_density(unit) - mixture.log_density(proposal)
            else:  # a local step, for shapes that the mixture fits badly
                proposal, correction = unit + differential_steps(unit, size, rng), np.zeros(size)
            new_base, new_ratios = evaluate(proposal)
            odds = new_base + tempered(new_ratios) - base - tempered(ratios) + correction
            accept = np.log(rng.random(size)) < odds
            unit[accept], base[accept], ratios[:, accept] = proposal[accept], new_base[accept], new_ratios[:, accept]
            moved |= accept
            if moved.mean() > 0.65:
                break
    raise RuntimeError("The posterior is too sharp to reach. Is the noise far too small, or in other units than y?")


def differential_steps(cloud: Array, size: int, rng: np.random.Generator) -> Array:
    """Symmetric steps along differences of random pairs, over a range of scales."""
    first, second = cloud[rng.integers(len(cloud), size=(2, size))]
    return (first - second) * 10 ** rng.uniform(-2, 0, (size, 1))


def _next_beta(beta: float, ratios: Array, current: Array, share: float) -> float:
    """The largest β up to 1 that keeps this share of the living particles effective."""
    wanted = share * (ratios.max(axis=0) > -1e250).sum()

    def enough(trial: float) -> bool:
        log_weights = trial * ratios - current
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        return effective_size((weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)) >= wanted

    if enough(1.0):
        return 1.0
    low, high = np.log(0.02 * beta + 1e-100), np.log(1 - beta)  # bisect the logarithm of the increase
    for _ in range(8 if beta else 12):
        middle = (low + high) / 2
        low, high = (middle, high) if enough(beta + np.exp(middle)) else (low, middle)
    return min(1.0, beta + float(np.exp(low)))
