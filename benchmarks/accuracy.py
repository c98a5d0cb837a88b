"""The median distance to the exact posterior for a budget of runs, against the targets."""

from dataclasses import replace
from functools import partial

import common
import numpy as np

import calibviz as cv

EXAMPLES = cv.examples.EXAMPLES
SHARP = replace(EXAMPLES["sine"], problem=EXAMPLES["sine"].problem.replace(noise=0.01))
TARGETS = {  # by the number of acquired runs
    "sine": (EXAMPLES["sine"], {10: 0.06, 20: 0.02}),
    "sine, σ = 0.01": (SHARP, {20: 0.02}),
    "oscillator": (EXAMPLES["oscillator"], {30: 0.05}),
    "quadratic": (EXAMPLES["quadratic"], {25: 0.07}),
    "g-function": (EXAMPLES["g-function"], {60: 0.20}),
}


def distance(study: cv.Study) -> float:
    return study.posterior(mcmc=False).distance(study.posterior(exact=True, mcmc=False))


def trial(name: str, seed: int) -> list[list[float]]:
    example, targets = TARGETS[name]
    table = cv.compare(example, seeds=[seed], checkpoints=list(targets), progress=False)
    return table.pivot(index="acquired", columns="strategy", values="distance").to_numpy().tolist()


def on_puq_data(seed: int) -> list[float]:
    problem, distances = EXAMPLES["sine"].problem, []
    for case in common.reference("puq_sine")["cases"]:
        study, (x, theta) = cv.Study(problem, seed, progress=False), np.transpose(case["initial_runs"])
        study.tell(x, theta, problem.code([x], [theta]))
        study.observe(case["x"], case["y"])
        study.refine(10)
        distances.append(distance(study))
    return distances


def report(given) -> None:
    common.header("Problem, acquired runs", "calibviz", "Its quartiles", "Space-filling", "Target", "Met")

    def row(label: str, ours: np.ndarray, baseline: str, target: float) -> None:
        low, median, high = np.quantile(ours, [0.25, 0.5, 0.75])
        common.row(
            [label, f"{median:.2g}", f"{low:.2g} to {high:.2g}", baseline, target, "yes" if median <= target else "NO"]
        )

    for name in TARGETS:
        results = np.array(common.over_seeds(partial(trial, name), given))
        for k, (runs, target) in enumerate(TARGETS[name][1].items()):
            row(f"{name}, {runs}", results[:, k, 0], f"{np.median(results[:, k, 1]):.2g}", target)
    puq = np.median([case["tv"]["20"] for case in common.reference("puq_sine")["cases"]])
    row("PUQ's five sine data sets, 10", np.array(common.over_seeds(on_puq_data, given)), "", float(puq / 2))
