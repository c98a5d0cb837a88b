"""Real measurements whose least-squares estimates are published."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calibviz as cv

NIST = Path(__file__).parents[2] / "shared" / "data" / "nist"
SETS = {
    "Misra1a": [(100, 500), (1e-4, 1e-3)],
    "BoxBOD": [(100, 400), (0.1, 2)],
    "DanWood": [(0.1, 2), (2, 6)],
    "Rat42": [(50, 100), (1, 4), (0.02, 0.15)],
}


def check(problem, x, y, estimates, standard_errors):
    study = cv.Study(problem, progress=False)
    study.explore(10 * len(problem.inputs))
    study.observe(x, y)
    study.refine(40)
    exact = study.posterior(exact=True)
    assert np.abs((exact.mode - estimates) / standard_errors).max() < 0.01
    assert study.posterior().distance(exact) <= 0.05


def test_enzyme():
    check(cv.examples.enzyme.problem, *cv.examples.enzyme.data, [212.68, 0.06412], [6.95, 0.00828])


@pytest.mark.skipif(not NIST.exists(), reason="the NIST reference sets are not here")
@pytest.mark.parametrize("name", SETS)
def test_nist(name):
    certified, data = (
        pd.read_csv(NIST / "certified.csv").query("dataset == @name"),
        pd.read_csv(NIST / f"{name.lower()}.csv"),
    )
    names = list(certified["parameter"])
    problem = cv.Problem(
        cv.Formula(certified["model"].iloc[0], ["x"], names),
        {"x": (data["x"].min(), data["x"].max())},
        dict(zip(names, SETS[name], strict=True)),
        certified["residual_sd"].iloc[0],
        vectorized=True,
    )
    check(problem, data["x"], data["y"], certified["certified"].to_numpy(), certified["std_dev"].to_numpy())
