"""Independent answers that the tests compare against: reference values, closed forms and quadrature."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

import calibviz as cv


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def study(example, seed=0, *, initial=None, acquired=0, **options):
    """An example's study, explored, observed and perhaps refined."""
    example = cv.examples.get(example) if isinstance(example, str) else example
    result = cv.Study(example.problem, seed, progress=False, **options)
    result.explore(example.initial if initial is None else initial)
    result.observe(*example.experiment(seed))
    if acquired:
        result.refine(acquired)
    return result


def observed(problem, x, y, **options):
    result = cv.Study(problem, progress=False)
    result.observe(x, y, **options)
    return result


def polynomial(p, noise, **options):
    """A code that is linear in θ, with standard normal priors."""
    return cv.Problem(
        lambda x, theta: sum(theta[j] * x[0] ** j for j in range(p)),
        {"x": (-1, 1)},
        {f"t{j}": stats.norm() for j in range(p)},
        noise,
        vectorized=True,
        **options,
    )


def linear_posterior(x, y, covariance, p=2):
    """The mean and covariance of θ for `polynomial`; a scalar `covariance` is the noise variance."""
    design = np.ravel(x)[:, None] ** np.arange(p)
    weight = np.linalg.inv(covariance * np.eye(len(design)) if np.ndim(covariance) == 0 else covariance)
    spread = np.linalg.inv(np.eye(p) + design.T @ weight @ design)
    return spread @ design.T @ weight @ y, spread


def grid(ranges, size):
    axes = [np.linspace(low, high, size) for low, high in ranges]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def masses(log_density):
    weights = np.exp(log_density - log_density.max())
    return weights / weights.sum()


def exact_masses(problem, x, y, nodes):
    """The exact posterior on a grid, from its definition."""
    residuals = y - problem.mean(np.reshape(x, (len(y), -1)), nodes)
    return masses(problem.parameters.log_density(nodes) - 0.5 * (residuals**2).sum(axis=1) / problem.noise**2)


def total_variation(first, second):
    return 0.5 * np.abs(first - second).sum()
