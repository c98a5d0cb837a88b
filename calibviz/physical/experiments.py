"""Simulated experiments: all that a criterion may ask about a batch of designs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from calibviz.inference.likelihood import Likelihood, cholesky
from calibviz.inference.particles import Particles
from calibviz.physical.draws import Belief, Draws
from calibviz.physical.nested import Nested, Peak, laplace
from calibviz.problem import Array, Model, checks
from calibviz.problem.problem import NOISE


class Fidelity(NamedTuple):
    truths: int
    inner: int
    rivals: bool


SCREEN, SEARCH, FINAL = Fidelity(64, 64, False), Fidelity(256, 512, True), Fidelity(2048, 4096, True)
REMEMBERED = 8_000_000  # numbers kept of the model's values at points already tried


@dataclass(frozen=True)
class MeanOnly:
    """An emulator taken at its word."""

    model: Model

    def mean(self, x: Array, theta: Array) -> Array:
        return self.model.mean(x, theta)

    def moments(self, x: Array, theta: Array) -> tuple[Array, None]:
        return self.model.mean(x, theta), None


class Simulator:
    """Simulates measurements under the prior or, once there are some, under the posterior `particles`.

    An unknown noise or discrepancy is held at its median. The other arguments are those of `Study.scorer`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        model: Model,
        particles: Particles | None,
        seed: int,
        uncertainty: bool,
        at: Any,
        noise: Any,
    ) -> None:
        self.likelihood, self.problem, self.seed, self.noise = likelihood, likelihood.problem, seed, noise
        self.uncertain = uncertainty and model is not self.problem
        self.model = model if self.uncertain else MeanOnly(model)
        self.belief = Belief(self.problem.parameters, particles)
        self.at = None if at is None else self.problem.parameters.inside(at, "at")[:1]
        cloud = (
            particles.phi[particles.pick(255)]
            if particles
            else likelihood.unknowns.quantile(np.full((1, len(likelihood.unknowns)), 0.5))
        )
        self.typical = np.median(cloud, axis=0, keepdims=True)
        self._tables: dict[Fidelity, Table] = {}

    def table(self, fidelity: Fidelity) -> Table:
        if fidelity not in self._tables:
            self._tables[fidelity] = Table(self, fidelity)
        return self._tables[fidelity]

    def phi(self, theta: Array) -> Array:
        return np.hstack([theta, np.repeat(self.typical[:, theta.shape[1] :], len(theta), axis=0)])

    def mean(self, x: Array, theta: Array) -> Array:
        if self.problem.discrepancy:  # earlier measurements say something of δ too
            mean = self.likelihood.reality(MeanOnly(self.model), x, self.phi(theta))[0]
        else:
            mean = self.model.mean(x, theta)
        if not np.isfinite(mean).all():
            k, i = np.argwhere(~np.isfinite(mean))[0]
            raise ValueError(f"The code has no finite result at x = {x[i]}, θ = {theta[k]}. Narrow the bounds.")
        return mean

    def linearize(self, x: Array, theta: Array) -> tuple[Array, Array]:
        return self.mean(x, theta), self.likelihood.jacobian(partial(self.mean, x), theta)

    def noise_sd(self, x: Array) -> Array:
        if self.noise is None:
            return np.repeat(self.likelihood.value(NOISE, self.typical), len(x))
        sd = checks.column([self.noise(p.copy()) if callable(self.noise) else self.noise for p in x], len(x), "noise")
        if not (np.isfinite(sd) & (sd > 0)).all():
            raise ValueError("noise must be a positive standard deviation at every point.")
        return sd

    def factor(self, x: Array, theta: Array) -> Array:
        """The Cholesky factor of the new measurements' covariance: (K, n, n), or (1, n, n) if θ has no say."""
        rows = self.phi(theta) if self.uncertain else self.typical
        covariance = self.likelihood.reality(self.model, x, rows)[1]
        assert covariance is not None
        return cholesky(np.diag(self.noise_sd(x) ** 2) + covariance)


class Table:
    """One set of draws, with the model's values for them at every point tried so far."""

    def __init__(self, simulator: Simulator, fidelity: Fidelity) -> None:
        self.simulator, self.fidelity = simulator, fidelity
        self.draws = Draws.make(simulator.belief, *fidelity[:2], np.random.default_rng([simulator.seed, *b"designs"]))
        self.truths = self.draws.truths if simulator.at is None else simulator.at
        self.standardized = simulator.belief.standardized(self.truths)
        self._known: dict[bytes, tuple[Array, Array, Array, Array]] = {}

    def at(self, points: Array) -> list[Array]:
        """Point first: means at the truths, their Jacobians, means at the inner draws, and the noise."""
        keys, simulator = [point.tobytes() for point in points], self.simulator
        if len(self._known) * (self.truths.size + len(self.truths) + len(self.draws.inner)) > REMEMBERED:
            self._known.clear()
        if new := [i for i, key in enumerate(keys) if key not in self._known]:
            x = points[new]
            (means, jacobians), inner = simulator.linearize(x, self.truths), simulator.mean(x, self.draws.inner)
            columns = zip(means.T, jacobians.swapaxes(0, 1), inner.T, simulator.noise_sd(x), strict=True)
            self._known.update(zip((keys[i] for i in new), columns, strict=True))
        return [np.array(column) for column in zip(*(self._known[key] for key in keys), strict=True)]

    @cached_property
    def earlier_fisher(self) -> Array:
        simulator, likelihood = self.simulator, self.simulator.likelihood
        if not len(likelihood.x):
            return np.zeros((len(self.truths), likelihood.p, likelihood.p))
        jacobian = likelihood.jacobian(partial(simulator.model.mean, likelihood.x), self.truths)
        white = np.linalg.inv(cholesky(likelihood.total_covariance(None, simulator.typical)))
        jacobian = white @ jacobian * simulator.problem.parameters.sd
        return jacobian.mT @ jacobian


class Experiments:
    """B designs of n points, each tried on N simulated truths. Everything is computed on first use.

    `points` is (B, n, d), `truths` (N, p), and `means` (B, N, n).
    """

    def __init__(self, table: Table, points: Array) -> None:
        self.points, self.truths, self._table, self._simulator = points, table.truths, table, table.simulator
        distinct, index = np.unique(points.reshape(-1, points.shape[2]), axis=0, return_inverse=True)
        self._index = index.reshape(points.shape[:2])
        means, self._jacobians, self._inner_means, sd = table.at(distinct)
        self.means, self._sd = means[self._index].swapaxes(1, 2), sd[self._index]
        self._correlated = self._simulator.uncertain or self._simulator.problem.discrepancy

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """L and L⁻¹ for the covariance of the measurements: (B, 1 or N, n, n)."""
        if not self._correlated:
            identity, sd = np.eye(self.points.shape[1]), self._sd[:, None, None]
            return identity * sd, identity / sd
        factors = np.array([self._simulator.factor(x, self.truths) for x in self.points])
        return factors, np.linalg.inv(factors)

    @cached_property
    def _white_jacobians(self) -> Array:
        jacobians = self._jacobians[self._index].swapaxes(1, 2)
        return self._factors[1] @ jacobians if self._correlated else jacobians / self._sd[:, None, :, None]

    @property
    def earlier_fisher(self) -> Array:
        """The Fisher information of the measurements already made, (N, p, p)."""
        return self._table.earlier_fisher

    @cached_property
    def fisher(self) -> Array:
        """JᵀW⁻¹J of old and new measurements together, (B, N, p, p), with a ridge that keeps it invertible."""
        jacobians = self._white_jacobians * self._simulator.problem.parameters.sd
        fisher = jacobians.mT @ jacobians + self.earlier_fisher
        return fisher + np.eye(fisher.shape[-1]) * (1e-13 * fisher + 1e-20)

    @cached_property
    def least_distance(self) -> Array:
        """From a new point to another, new or old, with controls scaled to [0, 1]: (B,)."""
        space, (size, n, _) = self._simulator.problem.controls, self.points.shape
        new, old = space.to_unit(self.points), space.to_unit(self._simulator.likelihood.x)
        others = np.concatenate([new, np.broadcast_to(old, (size, *old.shape))], axis=1)
        distances = np.linalg.norm(new[:, :, None] - others[:, None], axis=-1)
        distances[:, range(n), range(n)] = np.inf
        return distances.min(axis=(1, 2))

    @cached_property
    def _posteriors(self) -> Array:
        simulator, draws, (factors, whites) = self._simulator, self._table.draws, self._factors
        noise, results = draws.noise[:, : self.points.shape[1]], []
        own = laplace(self.truths, *self._table.standardized, noise, self._white_jacobians)
        for b, x in enumerate(self.points):
            y = self.means[b] + np.einsum("kij,kj->ki", factors[b], noise)
            nested = Nested(
                belief=simulator.belief,
                truths=self.truths,
                noise=noise,
                y=y,
                white=whites[b],
                jacobian=self._white_jacobians[b],
                own=Peak(*(field[b] for field in own)),
                inner=draws.inner,
                inner_means=self._inner_means[self._index[b]].T,
                inner_white=np.linalg.inv(simulator.factor(x, draws.inner)) if simulator.uncertain else whites[b],
                linearize=partial(simulator.linearize, x),
            )
            results.append(nested.posteriors(self._table.fidelity.rivals))
        return np.array(results)

    @property
    def gain(self) -> Array:
        """log(posterior / prior) at the truth, (B, N)."""
        return self._posteriors[:, 0]

    @property
    def posterior_variance(self) -> Array:
        """Summed over the parameters, (B, N)."""
        return self._posteriors[:, 1]
