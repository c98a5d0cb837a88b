"""The random numbers behind every score. They are drawn once, so that surfaces are smooth and searches repeat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibviz.inference.particles import Particles
from calibviz.problem import Array, Space, checks
from calibviz.problem.space import sobol

EVEN_NOISE = 6  # measurements whose noise is quasi-random together with θ


@dataclass(frozen=True, eq=False)
class Draws:
    """N simulated truths with their noise, and K values of θ against which each experiment is weighed."""

    truths: Array  # (N, p)
    noise: Array  # (N, most points), standard normal
    inner: Array  # (K, p)

    @classmethod
    def make(cls, belief: Belief, outer: int, inner: int, rng: np.random.Generator) -> Draws:
        p = len(belief.space)
        u = sobol(outer, p + EVEN_NOISE, rng)
        truths = belief.draw(u[:, :p])
        rest = rng.standard_normal((outer, checks.LIMITS["design points"] - EVEN_NOISE))
        noise = np.hstack([special.ndtri(u[:, p:]), rest])
        # Noise that is exactly uncorrelated with θ and itself removes most of the sampling error.
        columns = np.hstack([np.ones((outer, 1)), belief.standardized(truths)[0], noise[:, : outer // 8]])
        q, r = np.linalg.qr(columns)
        noise[:, : outer // 8] = (q * np.sign(r.diagonal()))[:, p + 1 :] * np.sqrt(outer)
        # In one dimension the midpoint rule beats any scrambled sequence.
        nodes = sobol(inner, p, rng) if p > 1 else (np.arange(inner)[:, None] + 0.5) / inner
        return cls(truths, noise, belief.draw(nodes))


@dataclass(frozen=True, eq=False)
class Belief:
    """What is known of θ before the experiment: the prior, or the posterior's `particles`."""

    space: Space
    particles: Particles | None

    def draw(self, u: Array) -> Array:
        if self.particles is None:
            return self.space.quantile(u)
        picked = self.particles.pick(len(u))[np.argsort(np.argsort(u[:, 0]))]
        return self.particles.phi[picked, : len(self.space)]

    def standardized(self, theta: Array) -> tuple[Array, Array]:
        """Coordinates z in which the belief is standard normal (near θ, for a posterior), and dθ/dz."""
        space, p = self.space, len(self.space)
        if self.particles is None:
            z = special.ndtri(np.clip(space.each("probability", theta), 1e-12, 1 - 1e-12))
            slopes = np.exp(-0.5 * z * z - np.maximum(space.each("log_density", theta), -700)) / np.sqrt(2 * np.pi)
            return z, slopes[:, :, None] * np.eye(p)
        mixture, unit = self.particles.mixture.leading(p), space.to_unit(theta)
        mode = mixture.log_components(unit).argmax(axis=0)
        z = np.linalg.solve(mixture.factors[mode], (unit - mixture.centres[mode])[..., None])[..., 0]
        return z, np.exp(space.each("log_stretch", unit))[:, :, None] * mixture.factors[mode]
