"""CPU time against what a Python user would write by hand, and against bayesdesign, as ratios within one run."""

import warnings

import common
import emcee
import numpy as np
from common import cpu_seconds
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import calibviz as cv

SINE = cv.examples.sine


def started(seed: int) -> cv.Study:
    study = cv.Study(SINE.problem, seed, progress=False)
    study.explore(20)
    study.observe(*SINE.experiment(seed))
    return study


def baseline_fit(study: cv.Study) -> GaussianProcessRegressor:
    kernel = kernels.ConstantKernel() * kernels.Matern([1.0, 1.0], nu=2.5)
    regressor = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=5, random_state=0)
    return regressor.fit(study.runs[["x", "θ"]].to_numpy(), study.runs["y"].to_numpy())


def baseline_sampling(study: cv.Study, regressor: GaussianProcessRegressor) -> float:
    """The effective sample size. The walkers start in the main mode, which flatters the baseline."""
    x, y = study.measurements.to_numpy().T

    def log_density(theta: np.ndarray) -> float:
        if not 5 <= theta[0] <= 15:
            return -np.inf
        mean, covariance = regressor.predict(np.column_stack([x, np.full_like(x, theta[0])]), return_cov=True)
        return stats.multivariate_normal.logpdf(y, mean, covariance + 0.09 * np.eye(len(x)))

    rng, sampler = np.random.default_rng(0), emcee.EnsembleSampler(16, 1, log_density)
    sampler.run_mcmc(
        emcee.State(rng.normal(12, 0.05, (16, 1)), random_state=np.random.RandomState(0).get_state()), 1000
    )
    return 16_000 / sampler.get_autocorr_time(tol=0)[0]


def bayesdesign_surface(x: np.ndarray) -> np.ndarray:
    import jax.numpy as jnp
    from bed.design import ExperimentDesigner
    from bed.grid import Grid, TopHat

    def likelihood(parameters, features, designs):
        first, second = ((6 * at - 2) ** 2 * jnp.sin(parameters.theta * at - 4) for at in (designs.a, designs.b))
        return jnp.exp(-0.5 * ((features.y1 - first) ** 2 + (features.y2 - second) ** 2) / 0.09)

    y, parameters = np.linspace(-17.5, 17.5, 60), Grid(theta=np.linspace(5, 15, 100))
    designer = ExperimentDesigner(parameters, Grid(y1=y, y2=y), Grid(a=x, b=x), likelihood, mem=500)
    designer.calculateEIG(TopHat(parameters.theta))
    return np.asarray(designer.EIG) * np.log(2)  # it works in bits


def one_seed(seed: int) -> dict[str, float]:
    study, times = started(seed), {}
    times["default"] = cpu_seconds(lambda: study.refine(20))[0] / 20
    for name in ("sur-variance", "sur-misfit", "sur-prediction"):
        times[name] = cpu_seconds(lambda name=name: started(seed).refine(20, name))[0] / 20
    times["fit"], regressor = cpu_seconds(lambda: baseline_fit(study))
    study.emulator.predict([[0, 10]])  # neither side's sampling time includes its fit
    seconds, posterior = cpu_seconds(study.posterior)
    times["rate"] = posterior.ess[0] / seconds
    seconds, ess = cpu_seconds(lambda: baseline_sampling(study, regressor))
    times["baseline rate"] = ess / seconds
    fresh = started(seed).copy(measurements=False)
    times["greedy"] = cpu_seconds(lambda: fresh.design(4, optimizer="greedy"))[0]  # includes the fit
    return times


def report() -> None:
    warnings.simplefilter("ignore")  # scikit-learn's, about its own convergence
    runs = [one_seed(seed) for seed in range(5)]
    t = {key: float(np.median([run[key] for run in runs])) for key in runs[0]}
    common.header("Job on `sine`", "calibviz", "Peer", "Ratio", "Target", "Met")

    def row(job: str, ours: str, peer: str, ratio: str, target: str, met: bool) -> None:
        common.row([job, ours, peer, ratio, target, "yes" if met else "NO"])

    steps = [("Default step with refit", "default", 1), *((f"`{k}` step", k, 2) for k in t if k.startswith("sur"))]
    for job, key, fits in [*steps, ("Greedy four-point design", "greedy", 4)]:
        ratio = t[key] / t["fit"]
        row(job, f"{t[key]:.3f} s", f"baseline fit {t['fit']:.3f} s", f"{ratio:.2f} fits", f"≤ {fits}", ratio <= fits)
    ratio = t["rate"] / t["baseline rate"]
    row(
        "Effective samples a second",
        f"{t['rate']:.0f}",
        f"baseline {t['baseline rate']:.0f}",
        f"{ratio:.0f}×",
        "≥ 50×",
        ratio >= 50,
    )

    expected = common.reference("information_surface")
    x = np.array(expected["x"])
    ours, theirs = (
        cpu_seconds(lambda: cv.Study(SINE.problem).scorer(exact=True).pairs(x)),
        cpu_seconds(lambda: bayesdesign_surface(x)),
    )
    errors = [np.abs(surface - expected["eig"]).mean() for _, surface in (ours, theirs)]
    row(
        "40×40 information surface",
        f"{ours[0]:.2f} s, error {errors[0]:.3f}",
        f"bayesdesign {theirs[0]:.1f} s, error {errors[1]:.3f}",
        f"{theirs[0] / ours[0]:.0f}×",
        "≥ 20×, error no greater",
        theirs[0] / ours[0] >= 20 and errors[0] <= errors[1],
    )
