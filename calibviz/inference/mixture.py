"""A mixture of Student distributions fitted to a cloud of points: the samplers' proposal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibviz.problem import Array
from calibviz.problem.space import sobol

FREEDOM = 8  # tails heavier than the posterior's keep importance weights bounded


@dataclass(frozen=True, eq=False)
class Mixture:
    shares: Array  # (C,)
    centres: Array  # (C, q)
    factors: Array  # (C, q, q), Cholesky factors of the covariances

    @classmethod
    def fit(cls, points: Array) -> Mixture:
        """One component for each mode, or for each straight stretch of a curved ridge."""
        _, pieces = _split(points, 1e-6 * np.eye(points.shape[1]), depth=7)
        sizes, centres, covariances = (np.array(column) for column in zip(*pieces, strict=True))
        shares = sizes**0.75  # minor modes get more than their share, so that they are not lost
        return cls(shares / shares.sum(), centres, np.linalg.cholesky(covariances))

    def leading(self, size: int) -> Mixture:
        """The marginal of the first coordinates."""
        return Mixture(self.shares, self.centres[:, :size], self.factors[:, :size, :size])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        q = self.centres.shape[1]
        z = rng.standard_normal((size, q)) / np.sqrt(rng.chisquare(FREEDOM, (size, 1)) / FREEDOM)
        return self._place(z, np.searchsorted(np.cumsum(self.shares)[:-1], rng.random(size)))

    def nodes(self, size: int, rng: np.random.Generator) -> Array:
        """As `sample`, but evenly spread instead of independent: for integration."""
        u, edges = sobol(size, self.centres.shape[1], rng), np.append(0, np.cumsum(self.shares))
        component = np.searchsorted(edges[1:-1], u[:, 0])
        u[:, 0] = (u[:, 0] - edges[component]) / self.shares[component]
        z = np.zeros_like(u)
        for j in range(u.shape[1]):  # each coordinate of a Student vector, given the earlier ones, is Student too
            z[:, j] = special.stdtrit(FREEDOM + j, u[:, j]) * np.sqrt((FREEDOM + (z * z).sum(axis=1)) / (FREEDOM + j))
        return self._place(z, component)

    def _place(self, z: Array, component: Array) -> Array:
        return self.centres[component] + np.einsum("kij,kj->ki", self.factors[component], z)

    def log_density(self, points: Array) -> Array:
        return log_sum(self.log_components(points))

    def log_components(self, points: Array) -> Array:
        """Each component's part of the density, shape (C, K)."""
        q = points.shape[1]
        z = (points - self.centres[:, None]) @ np.linalg.inv(self.factors).mT
        heights = np.log(self.shares) - np.log(self.factors[:, range(q), range(q)]).sum(axis=1)
        constant = special.gammaln((FREEDOM + q) / 2) - special.gammaln(FREEDOM / 2) - q / 2 * np.log(FREEDOM * np.pi)
        return constant + heights[:, None] - (FREEDOM + q) / 2 * np.log1p((z * z).sum(axis=2) / FREEDOM)


def _split(points: Array, parent: Array, depth: int) -> tuple[float, list[tuple[int, Array, Array]]]:
    """Halve the cloud again and again, and keep the cuts that pay for themselves in log likelihood."""
    size, q = points.shape
    centre = points.mean(axis=0)
    offsets = points - centre
    # Resampled points repeat; a cluster with too few distinct ones borrows its shape from its parent.
    distinct = len(np.unique(points[:, 0]))
    covariance = offsets.T @ offsets / size + parent * (1e-9 if distinct > 2 * q + 2 else 1e-2)
    covariance += np.diag(1e-10 * covariance.diagonal() + 1e-28)
    price = (q + 1) * (q + 2) / 2 * size / distinct * 1.5
    whole = size * (np.log(size) - 0.5 * np.linalg.slogdet(covariance)[1]) - price, [(size, centre, covariance)]
    if not depth or distinct < 10 * (q + 1):
        return whole
    # Cut across the longest axis, where the two sides' means differ most for their sizes.
    along = offsets @ np.linalg.eigh(covariance)[1][:, -1]
    order, left = np.argsort(along), np.arange(1, size)
    cut = 1 + np.argmax(np.cumsum(along[order])[:-1] ** 2 / (left * (size - left)))
    (score_a, a), (score_b, b) = (_split(points[side], covariance, depth - 1) for side in np.split(order, [cut]))
    return (score_a + score_b, a + b) if score_a + score_b > whole[0] else whole


def log_sum(values: Array, axis: int = 0) -> Array:
    """log Σ exp, without the overhead that makes SciPy's version dominate on small arrays."""
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)
