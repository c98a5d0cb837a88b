"""The result of a calibration."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from calibviz.inference import diagnostics, marginals
from calibviz.inference.diagnostics import Finding
from calibviz.inference.distance import divergences
from calibviz.inference.mcmc import Chains
from calibviz.inference.mixture import Mixture, log_sum
from calibviz.inference.particles import Particles, effective_size, resample
from calibviz.inference.summary import Summary
from calibviz.problem import Array, checks
from calibviz.problem.problem import NOISE
from calibviz.problem.runtime import chunks, one_thread


class Posterior:
    """The posterior of θ, on the emulator or on the code itself.

    `samples` (N, p) are equally weighted. `mean`, `sd`, `mode`, `ess` and `r_hat` have one entry a parameter.
    An unknown noise or discrepancy appears in `summary` and `to_dataframe`, and by name in `marginal`.
    """

    def __init__(self, particles: Particles, chains: Chains | None = None, extra: Sequence[Finding] = ()) -> None:
        self.particles, self._chains, self._extra = particles, chains, extra
        self.likelihood = particles.target.likelihood
        self.problem, self.measurements = self.likelihood.problem, self.likelihood.measurements
        self.unknowns, self.names = self.likelihood.unknowns, self.problem.parameters.names
        self.model = particles.target.models[0]  # the code, or one of the emulators
        self.exact = self.model is self.problem
        p, q = len(self.names), len(self.unknowns)
        if chains is None:
            self._unit = np.random.default_rng(0).permutation(particles.unit[particles.pick(2 * len(particles.unit))])
            self._ess = np.full(q, effective_size(np.bincount(_labels(particles.unit), particles.weights)))
            self._r_hat = np.full(q, np.nan)
        else:
            self._unit, self._ess, self._r_hat = chains.unit.reshape(-1, q), chains.ess, chains.r_hat
        self._phi = self.unknowns.from_unit(self._unit)
        self.samples, self.ess, self.r_hat = self._phi[:, :p].copy(), self._ess[:p], self._r_hat[:p]
        self.mean, self.sd = self.samples.mean(axis=0), self.samples.std(axis=0, ddof=1)
        self.converged = chains is None or chains.converged

    @property
    def chains(self) -> Array:
        """The walkers' paths over all the unknowns, shape (steps, walkers, q)."""
        if self._chains is None:
            raise RuntimeError("This posterior has no chains. Call posterior() without mcmc=False.")
        return self._phi.reshape(self._chains.unit.shape)

    @property
    def correlation(self) -> pd.DataFrame:
        return self.to_dataframe().corr()

    def _log_density(self, unit: Array) -> Array:
        """Of all the unknowns, in the user's units."""
        return self.particles.log_density(unit) - self.unknowns.log_stretch(unit)

    @one_thread()
    def log_density(self, theta: Any) -> Array:
        """At rows θ (K, p), up to a constant. Any unknown noise and discrepancy are integrated out."""
        space, p = self.problem.parameters, len(self.names)
        theta = space.rows(theta, "theta")
        unit = space.to_unit(theta)
        if len(self.unknowns) == p:
            values = self.particles.log_density(unit)
        else:  # importance sampling; half of the nodes are flung outwards, since θ far away needs more noise
            proposal, nodes = self._nuisance_nodes
            rows = np.hstack([np.repeat(unit, len(nodes), axis=0), np.tile(nodes, (len(unit), 1))])
            joint = self.particles.log_density(rows).reshape(len(unit), -1)
            values = log_sum(joint - proposal.log_density(nodes), axis=1) - np.log(len(nodes))
        return np.where(np.isfinite(space.log_density(theta)), values - space.log_stretch(unit), -np.inf)

    @cached_property
    def _nuisance_nodes(self) -> tuple[Mixture, Array]:
        cloud = self._unit[:, len(self.names) :]
        factor = np.linalg.cholesky(np.atleast_2d(np.cov(cloud.T)))
        proposal = Mixture(np.array([0.75, 0.25]), np.tile(cloud.mean(axis=0), (2, 1)), np.array([factor, 4 * factor]))
        return proposal, proposal.nodes(64 * cloud.shape[1], np.random.default_rng(0))

    @cached_property
    @one_thread()
    def _mode(self) -> Array:
        """Climb from the highest particle, in coordinates in which its mode is round."""
        particles, mixture = self.particles, self.particles.mixture
        start = particles.unit[
            np.argmax(particles.pool(particles.log_densities) - self.unknowns.log_stretch(particles.unit))
        ]
        factor = mixture.factors[mixture.log_components(start[None]).argmax()]
        low, high = self.unknowns.to_unit(self.unknowns.supports.T) + np.array([[1e-10], [-1e-10]])
        stencil = 1e-3 * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

        def cost(z: Array) -> tuple[float, Array]:
            unit = start + (z + stencil) @ factor.T
            inside = np.clip(unit, low, high)
            values = np.minimum(-self._log_density(inside), 1e30)
            values += (((unit - inside) / np.linalg.norm(factor, axis=1)) ** 2).sum(axis=1)
            return values[0], np.subtract(*np.split(values[1:], 2)) / 2e-3

        peak = optimize.minimize(cost, stencil[0], jac=True, method="BFGS", options={"maxiter": 40, "gtol": 1e-3})
        return self.unknowns.from_unit(np.clip(start + factor @ peak.x, low, high))

    @property
    def mode(self) -> Array:
        return self._mode[: len(self.names)].copy()

    def interval(self, level: float = 0.95) -> Array:
        """Equal-tailed credible intervals, shape (p, 2)."""
        return np.quantile(self.samples, _tails(level), axis=0).T

    def highest_density(self, level: float = 0.95) -> dict[str, list[tuple[float, float]]]:
        """For each parameter, the shortest set with this mass: several intervals if there are several modes."""
        return {n: marginals.highest_density(*self.marginal(n), checks.probability(level)) for n in self.names}

    def _index(self, which: str | int) -> int:
        known = {name: j for j, name in enumerate(self.unknowns.names)}
        return checks.option(which, known, "parameter") if isinstance(which, str) else which

    @one_thread()
    def marginal(self, which: str | int = 0, size: int = 200) -> tuple[Array, Array]:
        """Values of one unknown, covering its posterior, and its density there."""
        (axis,), heights = marginals.density(self.particles, self._unit, [self._index(which)], size)
        return axis, heights

    @one_thread()
    def pair(
        self, first: str | int = 0, second: str | int = 1, size: int = 60, levels: Sequence[float] = (0.95, 0.5)
    ) -> tuple[Array, Array, Array, list[float]]:
        """Two axes, the joint density [second, first], and the contour heights that enclose `levels` of it."""
        axes, heights = marginals.density(self.particles, self._unit, [self._index(first), self._index(second)], size)
        return axes[0], axes[1], heights.T, [marginals.threshold(axes, heights, level) for level in levels]

    @one_thread()
    def predict(self, x: Any, level: float = 0.95) -> pd.DataFrame:
        """Reality at x: `mean`, `sd`, the band `lower` to `upper`, and a band for a new measurement."""
        x, particles = self.problem.controls.rows(x, "x"), self.particles
        size = int(np.clip(4e6 / (len(self.likelihood.x) + 16) ** 2, 64, 1024))
        order = np.argsort(particles.unit[:, 0])
        sizes = np.ceil(size * particles.target.shares).astype(int)
        draws = [
            particles.phi[order[resample(w[order], k, 0.5)]]
            for w, k in zip(particles.model_weights, sizes, strict=True)
        ]
        noise, rows = self.likelihood.value(NOISE, np.vstack(draws))[:, None] ** 2, []
        for part in chunks(len(x), 1, max(16, len(self.likelihood.x))):
            means, variances = [], []
            for model, phi in zip(particles.target.models, draws, strict=True):
                mean, covariance = self.likelihood.reality(model, x[part], phi)
                means.append(mean)
                variances.append(0 * mean if covariance is None else np.maximum(covariance.diagonal(0, 1, 2), 0))
            mean, variance = np.vstack(means), np.vstack(variances)
            bands = [_quantiles(mean, spread, _tails(level)) for spread in (variance, variance + noise)]
            rows.append(np.vstack([mean.mean(axis=0), np.sqrt(mean.var(axis=0) + variance.mean(axis=0)), *bands]).T)
        columns = ["mean", "sd", "lower", "upper", "measurement_lower", "measurement_upper"]
        return pd.DataFrame(np.hstack([x, np.vstack(rows)]), columns=self.problem.controls.names + columns)

    @one_thread()
    def compare(self, exact: Posterior) -> tuple[float, float]:
        """The total variation distance between the two, and KL(exact ‖ this) in nats."""
        if self.unknowns.names != exact.unknowns.names or not np.allclose(
            self.unknowns.to_unit(exact.unknowns.ranges.T), exact.unknowns.to_unit(exact.unknowns.ranges.T)
        ):
            raise ValueError("These posteriors are over different unknowns or ranges, so they cannot be compared.")
        return divergences(exact.particles, self.particles)

    def distance(self, other: Posterior) -> float:
        """The total variation distance: 0 for equal posteriors, 1 for posteriors that do not overlap."""
        return self.compare(other)[0]

    @cached_property
    @one_thread()
    def emulator_error(self) -> float:
        """The emulator's own estimate of the distance to the exact posterior."""
        return diagnostics.emulator_error(self.particles)

    @cached_property
    @one_thread()
    def findings(self) -> list[Finding]:
        """Reasons for caution, each with what to do. A healthy problem has none."""
        return [*diagnostics.findings(self.particles, self._phi, self._mode, self.emulator_error), *self._extra]

    def summary(self, level: float = 0.95) -> Summary:
        columns = {"mean": self._phi.mean(axis=0), "sd": self._phi.std(axis=0, ddof=1), "mode": self._mode}
        columns |= {f"{100 * tail:g}%": np.quantile(self._phi, tail, axis=0) for tail in _tails(level)}
        columns |= {"ess": self._ess} | ({"r_hat": self._r_hat} if self._chains else {})
        table = Summary(columns, index=self.unknowns.names)
        table.notes = [finding.text for finding in self.findings] + [
            f"{name} has separate modes, which its mean hides. Its {100 * level:g}% highest-density set is "
            + " or ".join(f"{low:.4g} to {high:.4g}" for low, high in pieces)
            + "."
            for name, pieces in self.highest_density(level).items()
            if len(pieces) > 1
        ]
        return table

    def to_dataframe(self) -> pd.DataFrame:
        """The samples of all the unknowns."""
        return pd.DataFrame(self._phi, columns=self.unknowns.names, copy=True)

    def to_arviz(self) -> Any:
        """The chains as ArviZ data. It needs the `arviz` extra."""
        try:
            import arviz
        except ImportError:
            raise ImportError('ArviZ is missing. In the calibviz folder, run: pip install ".[arviz]"') from None
        # ArviZ 1, which needs Python 3.12, has replaced InferenceData by xarray's DataTree.
        convert = getattr(arviz, "convert_to_inference_data" if arviz.__version__ < "1" else "convert_to_datatree")
        return convert(dict(zip(self.unknowns.names, self.chains.T, strict=True)))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _labels(unit: Array) -> Array:
    """Equal labels for particles that are copies of each other."""
    return np.unique(unit[:, 0], return_inverse=True)[1]


def _tails(level: float) -> Array:
    return 0.5 + checks.probability(level) * np.array([-0.5, 0.5])


def _quantiles(means: Array, variances: Array, tails: Array) -> Array:
    """Of the even mixture of normals in each column, by bisection."""
    if not variances.any():
        return np.quantile(means, tails, axis=0)
    sd = np.sqrt(variances) + 1e-150
    ends = means + sd * special.ndtri(tails)[:, None, None]
    low, high = ends.min(axis=1), ends.max(axis=1)
    for _ in range(12):
        middle = (low + high) / 2
        below = special.ndtr((middle[:, None] - means) / sd).mean(axis=1) < tails[:, None]
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
