"""What one more run would teach, worked out without making it or refitting."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from calibviz.emulator import Process
from calibviz.inference.likelihood import Likelihood, cholesky, gaussian_terms
from calibviz.inference.particles import Particles, resample
from calibviz.problem import Array
from calibviz.problem.runtime import chunks

DRAWS = 128
EFFORT = 4e8  # about the arithmetic allowed for one step


class Situation:
    """All that a strategy may consult before a run.

    `x` (n, d) are the measured points, `phi` (K, q) and `weights` a weighted sample of the posterior, `runs` the
    inputs of all runs done, pending or failed, and `chosen` the θ of earlier steps.
    """

    def __init__(self, process: Process, particles: Particles, runs: Array, chosen: Array) -> None:
        self.process, self.particles, self.runs, self.chosen = process, particles, runs, chosen
        self.likelihood: Likelihood = particles.target.likelihood
        self.problem, self.x, self.p = self.likelihood.problem, self.likelihood.x, self.likelihood.p
        # The look-ahead costs draws × candidates × n² × M, so both counts shrink on large problems.
        work = len(self.x) ** 2 * (len(process.runs) + len(self.x))
        self.effort = int(np.clip(np.sqrt(EFFORT / work), 24, DRAWS))
        # Drawing by flattened weights keeps minor modes in view; the new weights restore their mass.
        order = np.argsort(particles.unit[:, 0])
        root = particles.weights[order] ** 0.75
        picked, repeats = np.unique(resample(root, self.effort, 0.5), return_counts=True)
        weights = repeats * particles.weights[order][picked] / root[picked]
        self.phi, self.weights = particles.phi[order[picked]], weights / weights.sum()
        self.theta = self.phi[:, : self.p]
        self.centre = particles.weights @ particles.phi
        self.modes = particles.mixture.leading(self.p)
        self.draws = process.at(self.x, self.theta)

    def with_nuisance(self, theta: Array) -> Array:
        """Rows φ for these θ, with any unknown noise and discrepancy at their posterior means."""
        return np.hstack([theta, np.tile(self.centre[self.p :], (len(theta), 1))])

    @cached_property
    def prior_variance(self) -> Array:
        """Of μ(x, θ) over the prior, at each measured point."""
        theta = self.problem.parameters.sample(128, np.random.default_rng(0))
        return self.process.mean(self.x, theta).var(axis=0)

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """L⁻¹ and L⁻¹r for each draw, where W = L Lᵀ."""
        inverse = np.linalg.inv(cholesky(self.likelihood.total_covariance(self.draws.covariance(), self.phi)))
        return inverse, np.einsum("kij,kj->ki", inverse, self.likelihood.y - self.draws.mean)

    def look_ahead(self, theta: Array) -> Forecast:
        """The result z of a run at each candidate θ' (C, p) and measured point, given each draw θₖ and Y."""
        inverse, residual = self._whitened
        size, n = residual.shape
        means, variances = np.empty((2, size, len(theta), n))
        own_mean, own_variance = np.empty((2, len(theta), n))
        for part in chunks(len(theta), size * n * n):
            runs = self.process.at(self.x, theta[part])
            error = runs.run_error()
            own_mean[part], own_variance[part] = runs.mean, np.maximum(runs.variance(), 0) + error
            white = inverse @ self.draws.cross(runs).reshape(size, n, -1)  # L⁻¹cₖ
            means[:, part] = runs.mean + (residual[:, None] @ white).reshape(size, -1, n)
            explained = np.einsum("kiu,kiu->ku", white, white).reshape(size, -1, n)
            variances[:, part] = np.maximum(own_variance[part] - explained, error)
        return Forecast(self.weights, np.moveaxis(means, 0, 2), np.moveaxis(variances, 0, 2), own_mean, own_variance)

    def updated_means(self, theta: Array, size: int) -> tuple[Forecast, Array, Array]:
        """The forecast, `size` outcomes z (C, n, size), and the posterior mean after each (C, n, size, q)."""
        forecast = self.look_ahead(theta)
        z = forecast.outcomes(size)
        parts = chunks(len(theta), z[0].size * len(self.phi), 50_000)
        return forecast, z, np.concatenate([forecast.updated_weights(z, part) @ self.phi for part in parts])

    def at_updated_mean(self, theta: Array, size: int = 6) -> Array:
        """E_z of rᵀW⁻¹r and of tr W, at the updated posterior mean on the updated emulator: shape (2, C, n)."""
        forecast, z, means = self.updated_means(theta, size)
        n = len(self.x)
        results = np.empty((2, *z.shape))
        for c, candidate in enumerate(theta):
            runs = self.process.at(self.x, candidate[None])
            for part in chunks(n, size * n * (n + len(self.process.runs)), 2_000_000):
                point = np.repeat(np.arange(n)[part], size)
                phi = means[c, part].reshape(len(point), -1)
                there = self.process.at(self.x, phi[:, : self.p])
                # One more run is a rank-one change: μ + c (z − μ(u)) / k(u, u), and W − c cᵀ / k(u, u).
                cross = there.cross(runs)[np.arange(len(point)), :, 0, point]
                gain = cross / forecast.own_variance[c, point, None]
                surprise = z[c, part].ravel() - forecast.own_mean[c, point]
                residual = self.likelihood.y - there.mean - gain * surprise[:, None]
                total = self.likelihood.total_covariance(there.covariance(), phi) - gain[:, :, None] * cross[:, None]
                values = gaussian_terms(residual, total)[0], np.trace(total, axis1=1, axis2=2)
                results[:, c, part] = np.reshape(values, (2, -1, size))
        return results.mean(axis=-1)

    def sum_of_squares(self, theta: Array) -> Array:
        """The mean and variance of SS = ‖Y − f(X, θ)‖², in units of the noise: shape (2, C)."""
        scale = self.likelihood.noise_variance(self.centre[None])[0] ** -0.5
        moments = np.empty((2, len(theta)))
        for part in chunks(len(theta), len(self.x) ** 2):
            mean, covariance = self.process.moments(self.x, theta[part])
            r, s = (self.likelihood.y - mean) * scale, covariance * np.outer(scale, scale)
            moments[0, part] = (r * r).sum(axis=1) + np.trace(s, axis1=1, axis2=2)
            moments[1, part] = 2 * (s * s).sum(axis=(1, 2)) + 4 * np.einsum("ki,kij,kj->k", r, s, r)
        return np.maximum(moments, 1e-100)


def believing(process: Process, particles: Particles, pending: Array, rng: np.random.Generator) -> Process:
    """The process once pending runs have given what they should if one random posterior draw were the truth.

    Their uncertainty is then gone, so the next run of a batch goes elsewhere; and each run backs another draw.
    """
    likelihood, phi = particles.target.likelihood, particles.phi[particles.pick(1, rng.random())]
    n = len(likelihood.x)
    rows = np.vstack([np.hstack([likelihood.x, np.repeat(phi[:, : likelihood.p], n, axis=0)]), pending])
    mean, covariance = process.predict(rows)[0], process.covariance(rows)
    total = likelihood.total_covariance(covariance[None, :n, :n], phi)[0]
    return process.conditioned(pending, mean[n:] + covariance[n:, :n] @ np.linalg.solve(total, likelihood.y - mean[:n]))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Given Y, a candidate's result is the mixture Σₖ wₖ N(mₖ, vₖ)."""

    weights: Array  # (K,)
    means: Array  # (C, n, K)
    variances: Array  # (C, n, K)
    own_mean: Array  # μ(u), shape (C, n): without regard to Y
    own_variance: Array  # k_M(u, u)

    @property
    def mean(self) -> Array:
        return self.means @ self.weights

    @property
    def variance(self) -> Array:
        return (self.variances + (self.means - self.mean[..., None]) ** 2) @ self.weights

    def outcomes(self, size: int) -> Array:
        """Equally likely results (C, n, size): the same draws and noise for every candidate."""
        component = resample(self.weights, size, 0.5)
        noise = special.ndtri((np.arange(size) + 0.5) / size)[np.argsort(np.arange(size) * 0.618034 % 1)]
        return self.means[..., component] + np.sqrt(self.variances[..., component]) * noise / noise.std()

    def updated_weights(self, z: Array, part: slice = slice(None)) -> Array:
        """The posterior after seeing z (C, n, Z): wₖ(z) ∝ wₖ N(z; mₖ, vₖ), shape (C, n, Z, K)."""
        means, variances = self.means[part, :, None], self.variances[part, :, None]
        log = (z[part, ..., None] - means) ** 2 * (-0.5 / variances)
        log += np.log(self.weights) - 0.5 * np.log(variances)
        weights = np.exp(np.maximum(log - log.max(axis=-1, keepdims=True), -100))
        return weights / weights.sum(axis=-1, keepdims=True)
