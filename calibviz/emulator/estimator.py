"""The emulator as a scikit-learn regressor."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from calibviz.emulator.fitting import KernelPosterior
from calibviz.emulator.kernels import KERNELS, Kernel
from calibviz.emulator.process import TRENDS, Process
from calibviz.problem import Array, Space, checks
from calibviz.problem.runtime import Report, one_thread, silent

# Before any run at a measured point, the variance there is expected to be DOUBT times what the runs suggest, with
# the confidence that DOUBT_RUNS runs would give. benchmarks/calibration.py measures the coverage that results.
DOUBT, DOUBT_RUNS = 2.0, 2
MOST_TAUGHT = 700  # runs from which the kernel is learnt; the process is conditioned on all
LARGEST_RESULT = 1e100  # squares of larger numbers come close to overflowing


class Scaling:
    """The map to unit coordinates: that of the priors if they are known, else by the extent of the runs."""

    def __init__(self, rows: Array, space: Space | None) -> None:
        self.space, self.low = space, rows.min(axis=0)
        extent = np.ptp(space.ranges, axis=1) if space else np.ptp(rows, axis=0)
        self.width = np.where(extent > 0, extent, 1.0)

    def __call__(self, values: Array, first: int) -> Array:
        if self.space:
            return np.column_stack([self.space[first + j].to_unit(v) for j, v in enumerate(values.T)])
        inputs = slice(first, first + values.shape[1])
        return (values - self.low[inputs]) / self.width[inputs]


class Emulator(RegressorMixin, BaseEstimator):
    """A Gaussian-process regressor on rows (x, θ).

    `kernel` is "matern32", "matern52" or "gaussian" for a textbook kernel. "auto" learns the blend described in
    `Kernel`; with `plain=True` it picks the likeliest textbook kernel instead. `trend` is "constant", "linear" or
    "quadratic". `length_scales` and `variance`, in the data's units, are held fixed if given, and imply `plain`.

    After `fit`: `process_`, `kernel_` (a name), `length_scales_` and `variance_`.
    """

    def __init__(
        self,
        kernel: str = "auto",
        trend: str = "constant",
        length_scales: Any = None,
        variance: float | None = None,
        plain: bool = False,
    ) -> None:
        self.kernel, self.trend, self.plain = kernel, trend, plain
        self.length_scales, self.variance = length_scales, variance

    def fit(
        self, X: Any, y: Any, *, space: Space | None = None, start: Kernel | None = None, report: Report = silent
    ) -> Self:
        """Learn from runs. `space` gives the inputs' priors, and `start` one more kernel to climb from."""
        X, y = validate_data(self, X, y, y_numeric=True, dtype=float, ensure_min_samples=2)
        with one_thread():
            self.training_ = Training(self, X, y.astype(float), space)
            self.peaks_ = self.training_.posterior.peaks(self.training_.shapes, start, True, report)
            self.process_ = self.training_.process(self.peaks_[0][1])
        self.kernel_, self.variance_ = self.process_.kernel.name, self.process_.variance
        self.length_scales_ = self.process_.kernel.lengths * self.training_.scaling.width
        return self

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        rows = self._rows(X)
        mean, sd = self.process_.predict(rows)
        return (mean, self.process_.covariance(rows)) if return_cov else (mean, sd) if return_std else mean

    def sample_y(self, X: Any, n_samples: int = 1, random_state: int = 0) -> Array:
        """Functions that the code could be, shape (rows, n_samples)."""
        mean, covariance = self.predict(X, return_cov=True)
        rng = np.random.default_rng(random_state)
        return rng.multivariate_normal(mean, covariance, n_samples, check_valid="ignore", method="eigh").T

    def leave_one_out(self) -> pd.DataFrame:
        """Each distinct run `y`, its `mean` and `sd` predicted from the others, and the standardised error `z`."""
        check_is_fitted(self)
        order = np.argsort(self.training_.first_seen)
        y, mean, sd = (values[order] for values in (self.process_.y, *self.process_.leave_one_out()))
        return pd.DataFrame({"y": y, "mean": mean, "sd": sd, "z": (y - mean) / sd})

    def ensemble(
        self, size: int, rng: np.random.Generator, x: Array | None = None, report: Report = silent, error: float = 0.0
    ) -> tuple[list[Process], Array]:
        """Processes with kernels, trends and variances drawn from what the runs leave open, and their shares.

        The runs measure the variance on average, but a posterior depends on it near the measured points `x`, where
        the code may be wilder. So only runs made at those points count as evidence for it. They count for little
        while the fitted process leaves a large `error` (0 to 1) in the posterior: they may be in the wrong place.
        """
        check_is_fitted(self)
        tested = 0 if x is None else self.training_.tested(x) * (1 - error) ** 2
        # Ever thinner slices of the variance's distribution, so that a few members reach far into its tail.
        edges = np.linspace(1, 0, size + 1) ** 2
        doubts = (DOUBT * DOUBT_RUNS + tested) / stats.chi2.ppf((edges[:-1] + edges[1:]) / 2, DOUBT_RUNS + tested)
        with one_thread():
            kernels = self.training_.posterior.draw(self.peaks_, size, rng, report)
            members = [
                self.training_.process(kernels[k], d, rng) for k, d in zip(rng.permutation(size), doubts, strict=True)
            ]
        return members, -np.diff(edges)


class Training:
    """Runs made ready for fitting: checked, freed of units and of duplicates, and in one canonical order."""

    def __init__(self, settings: Emulator, rows: Array, y: Array, space: Space | None) -> None:
        checks.within_limit(len(rows), "runs")
        if np.abs(y).max() > LARGEST_RESULT:
            raise ValueError(f"A run's result exceeds {LARGEST_RESULT:g}. Rescale the output, or take its logarithm.")
        self.shapes, self.degree, lengths = check_settings(settings, rows.shape[1])
        rows, self.first_seen, group = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        self.y = np.bincount(group.ravel(), y) / np.bincount(group.ravel())
        self.centre = self.y.mean()
        self.spread = max(self.y.std(), 1e-12 * abs(self.centre)) or 1.0
        self.variance = settings.variance
        plain = settings.plain or settings.kernel != "auto" or lengths is not None or self.variance is not None
        self.shapes = self.shapes if plain else ["gaussian"]
        self.scaling = Scaling(rows, space if lengths is None else None)  # given lengths mean linear axes
        self.u = self.scaling(rows, 0)
        # Close runs with the very same result mean rounding, yet would pass for proof that there is none.
        echoes = np.triu((self.y[:, None] == self.y) & (cdist(self.u, self.u) < 0.02), 1).any(axis=0)
        taught = np.flatnonzero(~echoes)
        taught = taught[np.linspace(0, len(taught) - 1, min(len(taught), MOST_TAUGHT)).round().astype(int)]
        self.posterior = KernelPosterior(
            # Rounded, so that the last digits, which differ between units, cannot steer the optimiser.
            self.u[taught].round(10),
            ((self.y[taught] - self.centre) / self.spread).round(10),
            self.degree,
            plain=plain,
            lengths=None if lengths is None else lengths / self.scaling.width,
            variance=None if self.variance is None else self.variance / self.spread**2,
        )
        if self.degree and len(rows) <= (terms := self.posterior.basis.shape[1]):
            raise ValueError(
                f"A {settings.trend} trend has {terms} terms here, too many for {len(rows)} runs. "
                "Make more runs, or choose a simpler trend."
            )

    def tested(self, x: Array) -> int:
        """How many runs were made at these points."""
        return int((cdist(self.u[:, : x.shape[1]], self.scaling(x, 0), "chebyshev") < 1e-3).any(axis=1).sum())

    def process(self, kernel: Kernel, doubt: float = 1.0, rng: np.random.Generator | None = None) -> Process:
        """The process with this kernel. `doubt` multiplies a learnt s², and `rng` draws the trend."""
        if doubt > 3 and self.posterior.lengths is None:  # a larger variance alone cannot account for a kink
            kernel = self.posterior.warier(kernel, min((doubt - 3) / 10, 1))
        fit = self.posterior.regress(kernel)
        variance = self.variance or doubt * self.spread**2 * fit.misfit / fit.freedom
        coefficients = self.spread * fit.coefficients
        coefficients[0] += self.centre
        if rng is not None:
            coefficients += np.sqrt(variance) * fit.spread @ rng.standard_normal(fit.spread.shape[1])
        return Process(kernel, variance, self.degree, coefficients, self.u, self.y, self.scaling)


def check_settings(settings: Emulator, inputs: int) -> tuple[list[str], int, Array | None]:
    """The kernel shapes to try, the trend's degree, and the fixed lengths if any."""
    shapes = checks.option(settings.kernel, {"auto": list(KERNELS)} | {k: [k] for k in KERNELS}, "kernel")
    degree = checks.option(settings.trend, TRENDS, "trend")
    if settings.variance is not None and not 0 < settings.variance < np.inf:
        raise ValueError(f"variance must be positive, or None to learn it; got {settings.variance}.")
    if settings.length_scales is None:
        return shapes, degree, None
    lengths = checks.numbers(settings.length_scales, "length_scales").ravel()
    if len(lengths) not in {1, inputs} or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ValueError(f"length_scales must be {inputs} positive numbers, one an input; got {lengths}.")
    return shapes, degree, lengths * np.ones(inputs)
