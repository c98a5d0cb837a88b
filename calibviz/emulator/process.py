"""A Gaussian process conditioned on runs, at fixed hyperparameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from calibviz.emulator.kernels import JITTER, Kernel
from calibviz.problem import Array
from calibviz.problem.runtime import chunks

TRENDS = {"constant": 0, "linear": 1, "quadratic": 2}


def trend_basis(u: Array, degree: int) -> Array:
    """The trend's regressors on the last axis: 1, then each input, then each product of two."""
    z = u - 0.5
    first, second = np.triu_indices(u.shape[-1] if degree == 2 else 0)
    return np.concatenate([np.ones_like(z[..., :1]), z, z[..., first] * z[..., second]][: degree + 1], axis=-1)


def inverse_factor(correlation: Array, nugget: float) -> Array:
    """L⁻¹, where L Lᵀ is the matrix with the nugget on its diagonal; raised tenfold until that factorises."""
    for share in nugget * 10.0 ** np.arange(12):
        factor, failed = lapack.dpotrf(correlation + np.diag(share * correlation.diagonal()), lower=True)
        if not failed:
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    raise np.linalg.LinAlgError("The covariance of the runs cannot be factorised. Are they all finite?")


@dataclass(frozen=True, eq=False)
class Process:
    """The emulator as a `Model`. Its methods take the user's units; `runs` are held in unit coordinates."""

    kernel: Kernel
    variance: float  # s²
    degree: int
    coefficients: Array  # of the trend
    runs: Array
    y: Array
    to_unit: Callable[[Array, int], Array]  # (values, index of their first input)

    @cached_property
    def _x_kernels(self) -> dict[str, tuple[bytes, Array]]:
        return {}

    @cached_property
    def _inverse(self) -> Array:
        return inverse_factor(self.kernel(self.runs, self.runs), self.kernel.nugget)

    @cached_property
    def _weights(self) -> Array:
        """K⁻¹ (f(D) − m(D))."""
        return self._inverse.T @ (self._inverse @ (self.y - self._trend(self.runs)))

    def _trend(self, u: Array) -> Array:
        return trend_basis(u, self.degree) @ self.coefficients

    def conditioned(self, rows: Array, y: Array) -> Process:
        """A new process that also knows these runs."""
        return replace(self, runs=np.vstack([self.runs, self.to_unit(rows, 0)]), y=np.append(self.y, y))

    def whiten(self, k: Array) -> Array:
        """s L⁻¹ k along the last axis, in place: inner products of these are what the runs explain."""
        flat = k.reshape(-1, len(self.runs)).T
        return blas.dtrmm(np.sqrt(self.variance), self._inverse, flat, lower=1, overwrite_b=1).T.reshape(k.shape)

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The mean and standard deviation at rows (x, θ)."""
        mean, variance = np.empty((2, len(rows)))
        for part in chunks(len(rows), len(self.runs)):
            u = self.to_unit(rows[part], 0)
            k = self.kernel(u, self.runs)
            mean[part] = self._trend(u) + k @ self._weights
            variance[part] = self.variance * self.kernel.diagonal(u) - (self.whiten(k) ** 2).sum(axis=1)
        return mean, np.sqrt(np.maximum(variance, 0))

    def covariance(self, rows: Array) -> Array:
        u = self.to_unit(rows, 0)
        explained = self.whiten(self.kernel(u, self.runs))
        return self.variance * self.kernel(u, u) - explained @ explained.T

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each run's mean and standard deviation given all the others."""
        precision = (self._inverse**2).sum(axis=0)
        return self.y - self._weights / precision, np.sqrt(self.variance / precision)

    def x_kernel(self, x: Array, against: str) -> Array:
        """The x part against the "runs" or "itself". The last is kept, since a likelihood asks again and again."""
        last, value = self._x_kernels.get(against, (None, x))
        if last != (key := x.tobytes()):
            value = self.kernel(x, self.runs[:, : x.shape[1]] if against == "runs" else x)
            self._x_kernels[against] = key, value
        return value

    def at(self, x: Array, theta: Array) -> Section:
        return Section(self, self.to_unit(x, 0), self.to_unit(theta, x.shape[1]))

    def mean(self, x: Array, theta: Array) -> Array:
        parts = chunks(len(theta), len(self.runs) + len(x) * len(self.coefficients))
        return np.concatenate([self.at(x, theta[part]).mean for part in parts])

    def moments(self, x: Array, theta: Array) -> tuple[Array, Array]:
        section = self.at(x, theta)
        return section.mean, section.covariance()


class Section:
    """The process at n points x for each of K values of θ: the hot path of the whole package.

    The kernel between (x, θ) and the runs is an x part (n, M) times a θ part (K, M), so it costs n + K
    evaluations a run instead of n K, and all that follows is matrix products.
    """

    def __init__(self, process: Process, x: Array, theta: Array) -> None:
        self.process, self.x, self.theta = process, x, theta
        d = x.shape[1]
        self.x_part = process.x_kernel(x, "runs")
        self.theta_part = process.kernel(theta, process.runs[:, d:], d)
        self.theta_variance = process.variance * process.kernel.diagonal(theta, d)

    @cached_property
    def mean(self) -> Array:
        """μ(x, θ), shape (K, n)."""
        trend = self.process.coefficients[0]
        if self.process.degree:
            pairs = np.hstack([np.tile(self.x, (len(self.theta), 1)), np.repeat(self.theta, len(self.x), 0)])
            trend = self.process._trend(pairs).reshape(len(self.theta), -1)
        return trend + self.theta_part @ (self.x_part * self.process._weights).T

    @cached_property
    def x_prior(self) -> Array:
        return self.process.x_kernel(self.x, "itself")

    def explained(self, part: slice = slice(None)) -> Array:
        """s L⁻¹ k(D, (x, θ)), shape (K, n, M)."""
        return self.process.whiten(self.theta_part[part, None, :] * self.x_part)

    def covariance(self) -> Array:
        """S(θ), shape (K, n, n)."""
        prior = self.x_prior + JITTER * np.diag(self.x_prior.diagonal())  # rounding must not make S indefinite
        covariance = self.theta_variance[:, None, None] * prior
        for part in chunks(len(self.theta), self.x_part.size):
            explained = self.explained(part)
            covariance[part] -= explained @ explained.mT
        return covariance

    def variance(self) -> Array:
        """The diagonal of S(θ), shape (K, n)."""
        prior = np.outer(self.theta_variance, self.x_prior.diagonal())
        return prior - np.einsum("um,um->u", self._stacked, self._stacked).reshape(prior.shape)

    def run_error(self) -> Array:
        """The variance of a new run's own error, shape (K, n)."""
        return self.process.kernel.nugget * np.outer(self.theta_variance, self.x_prior.diagonal())

    @cached_property
    def _stacked(self) -> Array:
        return self.explained().reshape(-1, len(self.process.runs))

    def cross(self, other: Section) -> Array:
        """k_M((x, θ), (x, θ')) with another section at the same x: shape (K, n, K', n)."""
        theta_prior = self.process.variance * self.process.kernel(self.theta, other.theta, self.x.shape[1])
        cross = theta_prior[:, None, :, None] * self.x_prior[:, None, :]
        cross -= (self._stacked @ other._stacked.T).reshape(cross.shape)
        return cross
