"""A quick stand-in for the likelihood, to scout with when runs and measurements are both many."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from calibviz.inference.likelihood import Likelihood
from calibviz.problem import Array, Model
from calibviz.problem.runtime import chunks


class FrozenLikelihood(Likelihood):
    """Holds each emulator's covariance, and any discrepancy, at its mean over the rows `phi`. Only the noise varies.

    One rotation then makes W diagonal, so a likelihood costs points × runs and not points × runs².
    """

    def __init__(self, likelihood: Likelihood, models: Sequence[Model], phi: Array) -> None:
        vars(self).update(vars(likelihood))
        self._noise = self.noise_variance(phi).mean(axis=0)
        self._frozen = {}
        for model in models:
            total = self.total_covariance(model.moments(self.x, phi[:, : self.p])[1], phi).mean(axis=0)
            values, vectors = np.linalg.eigh(total / np.sqrt(np.outer(self._noise, self._noise)))
            self._frozen[model] = np.maximum(values - 1, 0), vectors / np.sqrt(self._noise)[:, None]

    def terms(self, model: Model, phi: Array) -> tuple[Array, Array]:
        (values, rotation), terms = self._frozen[model], np.empty((2, len(phi)))
        for part in chunks(len(phi), len(self.x)):
            variance = values + (self.noise_variance(phi[part]) / self._noise).mean(axis=1, keepdims=True)
            residual = (self.y - model.mean(self.x, phi[part, : self.p])) @ rotation
            terms[:, part] = (residual**2 / variance).sum(axis=1), np.log(variance).sum(axis=1)
        return terms[0], terms[1]
