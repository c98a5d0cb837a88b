"""Step 5: emcee, started from the weighted sample and run until it has enough."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import emcee
import numpy as np

from calibviz.inference.particles import Particles, Start, effective_size
from calibviz.problem import Array
from calibviz.problem.runtime import Report

BURN_IN = 20  # short, since the walkers start from the posterior already
R_HAT = 1.02
PATIENCE = 100  # evaluations allowed for each effective sample wanted


@dataclass(frozen=True, eq=False)
class Chains:
    unit: Array  # (steps, walkers, q)
    log_density: Array  # (steps, walkers)
    ess: Array  # (q,)
    r_hat: Array  # (q,)
    converged: bool


class JumpMove(emcee.moves.Move):
    """Propose a fresh draw from the fitted mixture, which may lie in any mode.

    Such proposals do not depend on the walkers, so thousands are evaluated in one call ahead of their use.
    """

    def __init__(self, particles: Particles, walkers: int, rng: np.random.Generator) -> None:
        self.particles, self.rng = particles, rng
        self.source = Start(particles.target.likelihood.unknowns, particles.mixture, prior_share=0.03)
        self.proposals = self._proposals(walkers)

    def _proposals(self, walkers: int) -> Iterator[tuple[Array, Array, Array]]:
        while True:
            unit = self.rng.permutation(self.source.sample(40 * walkers, self.rng))
            columns = unit, self.particles.log_density(unit), self.source.log_density(unit)
            yield from zip(*(np.split(column, 40) for column in columns), strict=True)

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        unit, log_density, log_proposal = next(self.proposals)
        odds = log_density - log_proposal - state.log_prob + self.source.log_density(state.coords)
        accepted = np.log(self.rng.random(len(unit))) < odds
        return self.update(state, emcee.State(unit, log_prob=log_density), accepted), accepted


def run_chains(particles: Particles, wanted: int, rng: np.random.Generator, report: Report) -> Chains:
    q = particles.unit.shape[1]
    walkers = max(32, 4 * q)
    jump, local = JumpMove(particles, walkers, rng), emcee.moves.DEMove()
    # Local moves cost a call each, so they are rare unless uneven weights show that the mixture fits badly.
    share = 0.02 if effective_size(particles.weights) > 0.6 * len(particles.weights) else 0.15
    moves = [(jump, 1 - share), (local, share)]
    sampler = emcee.EnsembleSampler(walkers, q, particles.log_density, vectorize=True, moves=moves)
    # emcee ignores a seed that is set on the sampler; it must come with the state.
    seeded = np.random.RandomState(rng.integers(2**32)).get_state()
    state = emcee.State(particles.unit[rng.permutation(particles.pick(walkers, rng.random()))], random_state=seeded)
    more, ess = BURN_IN + max(100, 2 * wanted // walkers), np.zeros(1)
    while True:
        for state in sampler.sample(state, iterations=more, skip_initial_state_check=True):  # noqa: B007, B020
            report(max(ess.min() / wanted, min(0.3, sampler.iteration * walkers / (6 * wanted))))
        unit = sampler.get_chain(discard=BURN_IN)
        ess, r_hat = convergence(unit)
        converged = bool(ess.min() >= wanted and r_hat.max() <= R_HAT)
        if converged or len(unit) * walkers >= PATIENCE * max(wanted, 500):
            return Chains(unit, sampler.get_log_prob(discard=BURN_IN), ess, r_hat, converged)
        more = int(len(unit) * np.clip(1.1 * wanted / ess.min() - 1, 0.3, 1))


def convergence(chains: Array) -> tuple[Array, Array]:
    """The effective sample size and split R̂ of each unknown, from chains (steps, walkers, q)."""
    steps, walkers, _ = chains.shape
    total = chains.var(axis=(0, 1)) + 1e-300
    with np.errstate(invalid="ignore"):
        within = np.nan_to_num(emcee.autocorr.integrated_time(chains, tol=0), nan=steps)
    # Walkers stuck in different modes look fine one by one; the spread of their means gives them away.
    between = steps * chains.mean(axis=0).var(axis=0, ddof=1) / total
    halves = np.concatenate([chains[: steps // 2], chains[-(steps // 2) :]], axis=1)
    r_hat = np.sqrt(total / (halves.var(axis=0).mean(axis=0) + 1e-300))
    return steps * walkers / np.maximum(np.maximum(within, between), 1), r_hat
