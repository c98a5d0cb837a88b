"""Learning the kernel from the runs: its likeliest value, and draws from its posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from calibviz.emulator.kernels import JITTER, KERNELS, ROUGH, Kernel, parabolas
from calibviz.emulator.process import inverse_factor, trend_basis
from calibviz.problem import Array
from calibviz.problem.runtime import Report

# Weak priors, as (centre, spread, lowest, highest), on the coordinates that the optimiser moves.
LOG_LENGTH = (np.log(0.5), 1.25, np.log(0.01), np.log(100))
LOG_ODDS = [(-7.0, 3.0, -25, 12), (-7.0, 3.0, -12, 25), (0.0, 3.0, -12, 25)]  # rough, line, constant
TILT = (0.0, 1.0, -12, 12)
BEND = (0.0, 0.7, -8, 8)
LOG_NUGGET = (np.log(JITTER), 8.0, np.log(JITTER), np.log(0.1))
FREE_RISE = 2.0  # a log amplitude up to this is never penalised
ROUGHNESS_COST = 2.5  # nats a run: a warier kernel may predict the runs about twelve times less precisely


class Regression(NamedTuple):
    """Generalised least squares for the trend, given a kernel."""

    coefficients: Array
    spread: Array  # the coefficients' covariance is s² spread spreadᵀ
    misfit: float  # eᵀ K⁻¹ e, for the residuals e
    freedom: int
    log_evidence: float  # of the runs, with the trend and s² integrated out
    weights: Array  # K⁻¹ e
    projector: Array  # its Gram matrix is K⁻¹ with the trend projected out


def regress(matrix: Array, nugget: float, basis: Array, y: Array) -> Regression:
    inverse = inverse_factor(matrix, nugget)
    left, singular, right = np.linalg.svd(inverse @ basis, full_matrices=False)
    kept = singular > 1e-10 * singular[0]  # an input that never varies has no slope to estimate
    left, spread = left[:, kept], right[kept].T / singular[kept]
    white = inverse @ y
    residual = white - left @ (left.T @ white)
    misfit, freedom = float(residual @ residual) + 1e-20, max(len(y) - int(kept.sum()), 1)
    evidence = np.log(inverse.diagonal()).sum() - np.log(singular[kept]).sum() - freedom / 2 * np.log(misfit)
    projector = inverse - left @ (left.T @ inverse)
    return Regression(spread @ (left.T @ white), spread, misfit, freedom, evidence, inverse.T @ residual, projector)


class KernelPosterior:
    """The posterior of the kernel given runs at unit coordinates `u`, with standardised results `y`.

    It is a function of a vector: for each input the log length, the log odds of the other three parts against the
    named shape, the slope and the bend; then the log nugget. `plain` keeps only the lengths and the nugget;
    `lengths` fixes those too; `variance` fixes s².
    """

    def __init__(
        self, u: Array, y: Array, degree: int, *, plain: bool, lengths: Array | None, variance: float | None
    ) -> None:
        self.u, self.y, self.basis = u, y, trend_basis(u, degree)
        self.plain, self.lengths, self.variance = plain, lengths, variance
        self.pairs = np.triu_indices(len(u))
        self.distances = np.abs(u[self.pairs[0]] - u[self.pairs[1]]).T.copy()
        self.lines = 12 * ((u[self.pairs[0]] - 0.5) * (u[self.pairs[1]] - 0.5)).T.copy()
        self.offsets = parabolas(u)
        groups = [LOG_LENGTH] if plain else [LOG_LENGTH, *LOG_ODDS, TILT, BEND]
        table = np.vstack([np.repeat(groups, u.shape[1], axis=0), LOG_NUGGET])
        self.centre, self.spread, self.low, self.high = table.T

    def kernel(self, name: str, vector: Array) -> Kernel:
        if self.lengths is not None:
            return Kernel.plain(name, self.lengths)
        rows, nugget = vector[:-1].reshape(-1, self.u.shape[1]), float(np.exp(vector[-1]))
        if self.plain:
            return replace(Kernel.plain(name, np.exp(rows[0])), nugget=nugget)
        odds = np.exp(np.vstack([0 * rows[0], rows[1:4]]))
        return Kernel(name, np.exp(rows[0]), odds / odds.sum(axis=0), rows[4:].copy(), nugget)

    def vector(self, kernel: Kernel) -> Array:
        extras = [] if self.plain else [*np.log(kernel.weights[1:] / kernel.weights[0]), *kernel.tilts]
        return np.clip(np.hstack([np.log(kernel.lengths), *extras, np.log(kernel.nugget)]), self.low, self.high)

    def regress(self, kernel: Kernel) -> Regression:
        return regress(kernel(self.u, self.u), kernel.nugget, self.basis, self.y)

    def warier(self, kernel: Kernel, share: float) -> Kernel:
        """The kernel flattened and roughened by this share; roughened less if the runs are far smoother."""
        kernel = replace(kernel, tilts=kernel.tilts * (1 - share))
        least = self.regress(kernel).log_evidence - ROUGHNESS_COST * len(self.y)
        trials = (kernel.roughened(share * 0.1**tries) for tries in range(6))
        return next((trial for trial in trials if self.regress(trial).log_evidence >= least), kernel)

    def cost(self, vector: Array, name: str, gradient: bool = True) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient −½ tr((K⁻¹eeᵀK⁻¹/s² − K⁻¹) ∂K)."""
        kernel = self.kernel(name, vector)
        h, w = self.distances / kernel.lengths[:, None], kernel.weights[:, :, None]
        shape = w[0] * KERNELS[name].value(h)
        rough, line = (0, 0) if self.plain else (w[1] * ROUGH.value(h), w[2] * self.lines)
        factors = shape + rough + line + w[3]
        factors[factors == 0] = 1e-30  # the gradient divides by them
        amplitude = kernel.amplitude(self.u)
        matrix = np.empty((len(self.u), len(self.u)))
        matrix[self.pairs] = matrix.T[self.pairs] = factors.prod(axis=0)
        matrix *= np.outer(amplitude, amplitude)
        fit = regress(matrix, kernel.nugget, self.basis, self.y)
        variance, evidence = fit.misfit / fit.freedom, fit.log_evidence
        if self.variance is not None:
            variance = self.variance
            evidence += fit.freedom / 2 * np.log(fit.misfit) - fit.misfit / (2 * variance)
        z = (vector - self.centre) / self.spread
        cost = 2.5 * np.log1p(z * z / 4).sum() - evidence  # Student priors give way to clear evidence
        # Where a code dies away, the runs reward ever steeper tilts. But what falls on one side soars on the other,
        # so an amplitude that lifts the standard deviation above the whole range of the results is penalised.
        top, level = amplitude.argmax(), np.log(variance / (np.ptp(self.y) or 1) ** 2) / 2
        excess = max(np.log(amplitude[top]) + min(level, -FREE_RISE), 0)
        cost += fit.freedom / 2 * excess**2
        if not gradient:
            return cost, z
        scaled = fit.weights / variance * (1 + excess * (level < -FREE_RISE))
        pull = (np.outer(fit.weights, scaled) - fit.projector.T @ fit.projector) * matrix
        on_nugget = kernel.nugget * pull.diagonal()
        totals = pull.sum(axis=1) + on_nugget
        pull[np.diag_indices_from(pull)] *= (1 + kernel.nugget) / 2  # every other entry stands for two
        share = pull[self.pairs] / factors
        slopes = [np.vecdot(share, shape * KERNELS[name].slope(h))]
        if not self.plain:
            slopes[0] += np.vecdot(share, rough * ROUGH.slope(h))
            parts = np.vecdot(share, rough), np.vecdot(share, line), kernel.weights[3] * share.sum(axis=1)
            on_tilts = totals @ self.offsets - fit.freedom * excess * self.offsets[top]
            slopes += [*(parts - kernel.weights[1:] * totals.sum() / 2), on_tilts]
        return cost, 5 * z / (4 + z * z) / self.spread - np.hstack([*slopes, on_nugget.sum() / 2])

    def climb(self, name: str, start: Array, iterations: int = 100) -> tuple[float, Kernel]:
        """The nearest peak, with its cost."""
        if self.lengths is not None:
            return self.cost(self.centre, name, False)[0], self.kernel(name, start)
        result = optimize.minimize(
            self.cost,
            np.clip(start, self.low, self.high),
            args=(name,),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(self.low, self.high),
            options={"maxfun": iterations, "ftol": 1e-5, "gtol": 0.02, "maxls": 6, "maxcor": 20},
        )
        return result.fun, self.kernel(name, result.x)

    def starts(self) -> list[Array]:
        """Guesses at the code: smooth; nearly linear; wiggly; and rough, with rounded or noisy runs."""
        guesses = [(0.4, -5, -5, JITTER), (1.0, -5, 1, JITTER), (0.15, -7, -7, JITTER), (0.5, 0, -3, 1e-5)]
        return [
            np.append(
                np.repeat([np.log(length), rough, line, 0, 0, 0], self.u.shape[1])[: len(self.centre) - 1],
                np.log(nugget),
            )
            for length, rough, line, nugget in guesses
        ]

    def peaks(
        self, names: Sequence[str], warm: Kernel | None, thorough: bool, report: Report
    ) -> list[tuple[float, Kernel]]:
        """The best peak of each kernel shape, best first."""
        found = []
        for done, name in enumerate(names):
            starts = [] if warm is None else [self.vector(warm)]
            if thorough or warm is None:
                starts += self.starts()[:: 1 if len(self.u) <= 150 else 3]
            climbs = []
            for k, start in enumerate(starts):
                report((done + k / len(starts)) / len(names))
                climbs.append(self.climb(name, start))
            found.append(min(climbs, key=lambda peak: peak[0]))
        return sorted(found, key=lambda peak: peak[0])

    def draw(
        self, peaks: list[tuple[float, Kernel]], size: int, rng: np.random.Generator, report: Report
    ) -> list[Kernel]:
        """Kernels drawn from the posterior: shapes by the heights of their peaks, the rest by Hamiltonian moves."""
        shares = special.softmax([-cost for cost, _ in peaks])
        picks = np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)
        kernels = []
        for index, (_, peak) in enumerate(peaks):
            if (wanted := int((picks == index).sum())) and self.lengths is None:
                kernels += self._wander(peak, wanted, rng, report)
            else:
                kernels += [peak] * wanted
        return kernels

    def _wander(self, peak: Kernel, size: int, rng: np.random.Generator, report: Report) -> list[Kernel]:
        name, here = peak.name, self.vector(peak)
        cost, slope = self.cost(here, name)
        # Steps are scaled by the curvature at the peak. The nugget stays: it usually rests on its floor.
        shifts = 0.05 * np.eye(len(here))[:-1]
        curvature = np.array([self.cost(here + shift, name)[1] - slope for shift in shifts])[:, :-1] / 0.05
        values, vectors = np.linalg.eigh(curvature + curvature.T)
        scale = np.vstack([vectors / np.sqrt(np.maximum(values / 2, 0.3)), np.zeros(len(values))])
        kernels, step = [], 0.5
        for move in range(2 * size):
            report(move / (2 * size))
            momentum = rng.standard_normal(len(values))
            energy = cost + momentum @ momentum / 2
            there, new_cost, new_slope = here, cost, slope
            for _ in range(3):
                momentum = momentum - step / 2 * new_slope @ scale
                there = np.clip(there + step * scale @ momentum, self.low, self.high)
                new_cost, new_slope = self.cost(there, name)
                momentum = momentum - step / 2 * new_slope @ scale
            if np.log(rng.random()) < energy - new_cost - momentum @ momentum / 2:
                here, cost, slope = there, new_cost, new_slope
            else:
                step *= 0.8
            kernels.append(self.kernel(name, here))
        return kernels[1::2]
