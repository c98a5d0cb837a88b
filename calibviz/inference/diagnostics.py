"""What a user should know before trusting a posterior, in words, with what to do next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist

from calibviz.emulator import Process
from calibviz.inference.likelihood import cholesky
from calibviz.inference.particles import Particles, resample
from calibviz.problem import Array
from calibviz.problem.problem import NOISE

SURPRISE = 1e-3  # a healthy problem fails each test this rarely
DOMINANT = 0.15  # the emulator's error above which it is worth a warning


class Finding(NamedTuple):
    kind: str  # "misfit", "bound", "unidentified", "emulator", "failures" or "sampler"
    text: str


def emulator_error(particles: Particles) -> float:
    """The distance to the exact posterior that the emulator itself expects; the code is not called.

    The emulator makes the exact log likelihood −SS/2 a random function of θ, with Cov(SSₖ, SSₗ) =
    2 ‖Sₖₗ‖² + 4 rₖᵀ Sₖₗ rₗ in units of the noise. Only differences between θ matter to a posterior, and an error of
    standard deviation s in a log density moves it by a distance 2Φ(s/2) − 1.
    """
    likelihood, n = particles.target.likelihood, len(particles.target.likelihood.x)
    centre = (particles.weights @ particles.phi)[None]
    white = np.linalg.inv(cholesky(likelihood.total_covariance(None, centre))[0])
    order, size, errors = np.argsort(particles.unit[:, 0]), int(np.clip(1200 // max(n, 1), 3, 24)), []
    for model, weights in zip(particles.target.models, particles.model_weights, strict=True):
        if not isinstance(model, Process) or not n:
            return 0.0
        draws = model.at(likelihood.x, particles.phi[order[resample(weights[order], size, 0.5)], : likelihood.p])
        r, s = (likelihood.y - draws.mean) @ white.T, white @ draws.cross(draws).transpose(0, 2, 1, 3) @ white.T
        covariance = 0.5 * (s * s).sum(axis=(2, 3)) + np.einsum("ki,klij,lj->kl", r, s, r)
        differences = np.maximum(np.add.outer(covariance.diagonal(), covariance.diagonal()) / 2 - covariance, 0)
        errors.append(np.mean(2 * special.ndtr(np.sqrt(differences[~np.eye(size, dtype=bool)]) / 2) - 1))
    return float(particles.target.shares @ errors)


def findings(particles: Particles, draws: Array, mode: Array, error: float) -> Iterator[Finding]:
    """`draws` and `mode` hold all the unknowns; `error` is `emulator_error`."""
    if not len(particles.target.likelihood.x):
        return
    yield from _misfit(particles, mode)
    yield from _bounds(particles, draws, mode)
    yield from _unidentified(particles)
    if error > DOMINANT:
        yield Finding(
            "emulator",
            f"The emulator's error still dominates: it expects a distance of about {error:.2f} (out of 1) to the "
            "exact posterior. The intervals allow for as much of it as the runs reveal, so take them as provisional. "
            "Make more runs, with refine() or ask().",
        )


def _misfit(particles: Particles, mode: Array) -> Iterator[Finding]:
    likelihood, models = particles.target.likelihood, particles.target.models
    n, replicates, noise = len(likelihood.x), likelihood.replicates, likelihood.problem.noise
    best = np.vstack([mode, particles.phi[particles.pick(64)]])
    scatter, known = np.sqrt(likelihood.scatter / max(replicates, 1)), isinstance(noise, float)
    if isinstance(noise, float) and replicates and special.chdtrc(replicates, likelihood.scatter / noise**2) < SURPRISE:
        yield Finding(
            "misfit",
            f"Replicates scatter by {scatter:.3g}, more than the stated noise of {noise:.3g}. "
            "Raise the noise, or give it a prior.",
        )
    if judged_by_replicates := not known and scatter > 0:  # an unknown σ would swell to hide the misfit
        best[:, likelihood.unknowns.names.index(NOISE)] = scatter
    misfit = np.median([likelihood.terms(model, best)[0].min() for model in models])
    freedom = max(n - likelihood.p, 1)
    chance = (
        stats.f.sf(misfit / freedom, freedom, replicates) if judged_by_replicates else special.chdtrc(freedom, misfit)
    )
    if chance < SURPRISE:
        evidence = f"the best fit misses them by {np.sqrt(misfit / freedom):.1f} times what the noise explains"
    elif _patterned(particles, mode):
        evidence = "neighbouring measurements miss the best fit on the same side too often"
    else:
        return
    remedy = "widen the discrepancy's prior" if likelihood.problem.discrepancy else "set discrepancy=True"
    yield Finding(
        "misfit",
        f"The code cannot reproduce the measurements: {evidence}. The intervals are then too narrow. Check the "
        f"units, the noise and the priors; if the code leaves something out, {remedy}.",
    )


def _patterned(particles: Particles, mode: Array) -> bool:
    """Moran's test: are whitened residuals correlated with those of their two nearest neighbours?"""
    likelihood, n = particles.target.likelihood, len(particles.target.likelihood.x)
    if n < 8:
        return False
    scores = []
    unit = likelihood.problem.controls.to_unit(likelihood.x)
    near = np.zeros((n, n))
    np.put_along_axis(near, np.argsort(cdist(unit, unit) + np.diag(np.full(n, np.inf)))[:, :2], 1, axis=1)
    for model in particles.target.models:
        mean, covariance = model.moments(likelihood.x, mode[None, : likelihood.p])
        values, vectors = np.linalg.eigh(likelihood.total_covariance(covariance, mode[None])[0])
        r = vectors @ ((likelihood.y - mean[0]) @ vectors / np.sqrt(np.abs(values)))
        scores.append(n * (r @ near @ r) / (r @ r + 1e-300) / np.sqrt(((near + near.T) ** 2).sum() / 2))
    return bool(np.median(scores) > -special.ndtri(SURPRISE))


def _bounds(particles: Particles, draws: Array, mode: Array) -> Iterator[Finding]:
    """Against a bound, a posterior looks exponential: its mean is only about one sd away."""
    for j, variable in enumerate(particles.target.likelihood.unknowns):
        mean, sd = draws[:, j].mean(), draws[:, j].std()
        for side, bound in zip(("lower", "upper"), variable.support, strict=True):
            meaningful = j < particles.target.likelihood.p or (variable.name == NOISE and bound > 0)
            piled = abs(mode[j] - bound) < 0.05 * sd and abs(mean - bound) < 1.27 * sd
            if meaningful and piled and sd < 0.7 * variable.sd:
                yield Finding(
                    "bound",
                    f"The posterior of {variable.name} presses on its {side} prior bound, {bound:g}: the "
                    "measurements ask for a value beyond it. Widen the prior, unless that limit is physical.",
                )


def _unidentified(particles: Particles) -> Iterator[Finding]:
    """Look for a direction in which the measurements say less than the prior, at most of the posterior."""
    likelihood, model = particles.target.likelihood, particles.target.models[0]
    space, phi = likelihood.problem.parameters, particles.phi[particles.pick(16)]
    jacobian = likelihood.jacobian(lambda rows: model.mean(likelihood.x, rows[:, : likelihood.p]), phi)
    scale = np.minimum(
        space.sd, 0.3 * np.exp([v.log_stretch(v.to_unit(t)) for v, t in zip(space, phi.T, strict=False)]).T
    )
    jacobian = np.nan_to_num(jacobian) * scale[:, None]
    values, vectors = np.linalg.eigh(jacobian.mT @ np.linalg.solve(likelihood.total_covariance(None, phi), jacobian))
    # An emulator's slopes are rough, so also look at the sample: is it as wide as the prior along some line?
    cloud = particles.unit[particles.pick(512), : likelihood.p] / space.to_unit(
        space.sample(256, np.random.default_rng(0))
    ).std(axis=0)
    spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(cloud.T)))
    connected = np.diff(np.quantile(cloud @ axes[:, -1], np.linspace(0.1, 0.9, 17))).max() < 0.5 * spreads[-1] ** 0.5
    if np.median(values[:, 0]) < 1:
        shares = ((vectors**2) * (values < 1)[:, None]).sum(axis=2).mean(axis=0)
    elif spreads[-1] > 0.5 and connected and spreads[0] < 0.05:
        shares = axes[:, -1] ** 2
    else:
        return
    names = [name for name, share in zip(space.names, shares, strict=True) if share > 0.1 * shares.max()]
    subject = f"{names[0]} is" if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} are"
    yield Finding(
        "unidentified",
        f"{subject} not identified: the measurements fix at most a combination of the parameters, and the prior "
        "does the rest. Measure where their effects differ, with design(); or fix or merge parameters.",
    )
