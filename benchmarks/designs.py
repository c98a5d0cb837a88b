"""Designs chosen on the emulator, scored on the true code: mean information in nats, higher is better."""

from functools import partial

import common
import numpy as np

import calibviz as cv

RULES = {name: {"criterion": name} for name in cv.CRITERIA if name != "mse"}  # it chooses as `variance` does
FORMS = {"information": {}, "information, σ²I": {"uncertainty": False}, "information, W": {"uncertainty": True}}
RULES = FORMS | {name: rule for name, rule in RULES.items() if name != "information"}


def trial(name: str, rules: dict[str, dict], seed: int) -> list[float]:
    example = cv.examples.get(name)
    problem, rng = example.problem, np.random.default_rng(seed)
    study, n = cv.Study(problem, seed, progress=False), 2 * len(problem.parameters) + 2
    study.explore(example.initial)
    designs = [study.design(n, optimizer="greedy", **rule).points for rule in rules.values()]
    equal = np.linspace(*problem.controls.ranges.T, n)  # along the diagonal, for several controls
    designs += [equal, problem.controls.latin_hypercube(n, rng)]
    return list(map(study.scorer(exact=True), designs))


def main() -> None:
    given = common.options(__doc__, 20, cv.examples.EXAMPLES)
    columns = [np.mean(common.over_seeds(partial(trial, name, RULES), given), axis=0) for name in given.only]
    common.header("Design", *(f"`{name}`" for name in given.only), "Mean")
    for label, values in zip([*RULES, "equal spacing", "Latin hypercube"], np.transpose(columns), strict=True):
        common.row([label, *(f"{value:.2f}" for value in [*values, values.mean()])])


if __name__ == "__main__":
    main()
