"""Finding narrow modes, which tempering alone can lose.

While the likelihood is flattened, regions where the emulator is unsure fit best, and the particles gather there. A
sharp mode among the runs is then a needle that none of them may hit; but least squares walks straight into it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from calibviz.emulator import Process
from calibviz.inference.frozen import FrozenLikelihood
from calibviz.inference.mixture import Mixture
from calibviz.inference.particles import Particles, Start, Target, weighted_sample
from calibviz.problem import Array
from calibviz.problem.runtime import Report, silent, within

PRIOR_PRECISION = 12  # of a uniform distribution on the unit interval
MOST_PEAKS = 8
COSTLY = 3e6  # arithmetic for one likelihood, above which a stand-in does the tempering


def sample_posterior(target: Target, size: int, rng: np.random.Generator, report: Report = silent) -> Particles:
    """Temper from the prior, look for lost modes, then draw twice as many fresh particles from all."""
    first, n, space = target.models[0], len(target.likelihood.x), target.likelihood.unknowns
    if isinstance(first, Process) and n * len(first.runs) * (n + len(first.runs)) > COSTLY:
        start, spent = Start(space, scouted(target, size, rng, within(report, 0, 0.2))), 0.2
    else:
        rough = weighted_sample(target, size, rng, report=within(report, 0, 0.7))
        start, spent = Start(space, with_peaks(rough, rng), prior_share=0.05), 0.7
    return weighted_sample(target, 2 * size, rng, start, within(report, spent, 1 - spent))


def scouted(target: Target, size: int, rng: np.random.Generator, report: Report) -> Mixture:
    """Roughly the posterior: sampled with W frozen as it is over the prior, then as it is over that sample."""

    def frozen(phi: Array) -> Target:
        return replace(target, likelihood=FrozenLikelihood(target.likelihood, target.models, phi))

    space = target.likelihood.unknowns
    broad = weighted_sample(frozen(space.sample(8, rng)), size, rng, report=within(report, 0, 0.7))
    start = Start(space, with_peaks(broad, rng), 0.05)
    sharp = weighted_sample(frozen(broad.phi[broad.pick(8)]), 4 * size, rng, start, within(report, 0.7, 0.3))
    return with_peaks(sharp, rng).blended(broad.mixture, 0.2)


def with_peaks(particles: Particles, rng: np.random.Generator) -> Mixture:
    """The sample's own mixture, plus a component for each least-squares fit that could carry mass."""
    likelihood, mixture = particles.target.likelihood, particles.mixture
    p, cloud = likelihood.p, particles.unit[particles.pick(64)]
    space = likelihood.problem.parameters
    theta, precision = least_squares(particles, np.vstack([cloud[::8, :p], space.to_unit(space.sample(24, rng))]))
    centres = np.hstack([theta, np.tile(cloud[:, p:].mean(axis=0), (len(theta), 1))])
    factors = np.tile(np.diag(cloud.std(axis=0) + 1e-12), (len(theta), 1, 1))
    factors[:, :p, :p] = np.linalg.cholesky(np.linalg.inv(precision))
    peaks = Mixture(np.ones(len(theta)), centres, factors)
    log_mass = particles.log_density(centres) - peaks.log_components(centres).diagonal()
    distances, kept = peaks.distances(centres), list[int]()
    for index in np.argsort(-log_mass):
        if log_mass[index] > -9 and len(kept) < MOST_PEAKS and (distances[kept, index] > 4).all():
            kept.append(index)
    if not kept:
        return mixture
    return mixture.blended(Mixture(np.full(len(kept), 1 / len(kept)), centres[kept], factors[kept]), 0.23)


def least_squares(particles: Particles, unit: Array) -> tuple[Array, Array]:
    """Gauss–Newton on the model's mean from each unit θ: the best point seen, and the curvature there."""
    likelihood, model = particles.target.likelihood, particles.target.models[0]
    space, identity = likelihood.problem.parameters, np.eye(likelihood.p)
    scale = likelihood.noise_variance((particles.weights @ particles.phi)[None])[0] ** -0.5
    low, high = np.clip(space.to_unit(space.supports.T), -5, 6) + np.array([[1e-9], [-1e-9]])
    best, curvature, lowest = unit.copy(), np.tile(identity, (len(unit), 1, 1)), np.full(len(unit), np.inf)

    def mean(theta: Array) -> Array:
        return np.nan_to_num(model.mean(likelihood.x, theta), nan=1e100).clip(-1e100, 1e100) * scale

    for iteration in range(14):
        theta = space.from_unit(unit)
        residual = likelihood.y * scale - mean(theta)
        jacobian = likelihood.jacobian(mean, theta) * np.exp(space.each("log_stretch", unit))[:, None]
        jacobian = jacobian.clip(-1e15, 1e15)
        precision = jacobian.mT @ jacobian
        precision += identity * (PRIOR_PRECISION + 1e-11 * precision)
        misfit = (residual.clip(-1e100, 1e100) ** 2).sum(axis=1)
        better = misfit < lowest - 0.01
        if not better.any():
            break
        best[better], curvature[better], lowest[better] = unit[better], precision[better], misfit[better]
        step = np.linalg.solve(precision, jacobian.mT @ residual[..., None])[..., 0]
        unit = np.clip(
            unit + step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / (0.3 * 0.85**iteration), 1), low, high
        )
    return best, curvature
