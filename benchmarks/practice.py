"""What parallel runs gain, what batches cost, and how well the stopping rule knows when to stop."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import common
import numpy as np
from accuracy import distance

import calibviz as cv

BATCHES, TOLERANCE = (1, 8), 0.05


def started(name: str, seed: int) -> cv.Study:
    example = cv.examples.get(name)
    study = cv.Study(example.problem, seed, progress=False)
    study.explore(example.initial)
    study.observe(*example.experiment(seed))
    return study


def trial(name: str, seed: int) -> list[float]:
    studies = [started(name, seed) for _ in range(len(BATCHES) + 1)]
    for study, batch in zip(studies, BATCHES, strict=False):
        study.refine(cv.examples.get(name).acquired, batch=batch)
    studies[-1].refine(100, tolerance=TOLERANCE)
    return [*map(distance, studies), len(studies[-1].history)]


def wall_seconds(workers: int) -> float:
    """For 16 + 16 runs of a code that sleeps for half a second."""
    sine = cv.examples.sine

    def code(x, theta):
        time.sleep(0.5)
        return sine.problem.code(x, theta)

    with ThreadPoolExecutor(workers) as pool:
        study, start = cv.Study(sine.problem.replace(code=code), executor=pool, progress=False), time.perf_counter()
        study.observe(*sine.experiment())
        study.explore(16)
        study.refine(16)
        return time.perf_counter() - start


if __name__ == "__main__":
    given = common.options(__doc__, 10, ["sine", "oscillator", "enzyme"])
    print(f"Eight workers give {wall_seconds(1) / wall_seconds(8):.1f} times the throughput of one.")
    common.header("Example", *(f"Batches of {size}" for size in BATCHES), "Stopped: median", "worst", "runs")
    for name in given.only:
        results = np.array(common.over_seeds(partial(trial, name), given))
        *medians, runs = np.median(results, axis=0)
        common.row([f"`{name}`", *(f"{value:.3f}" for value in [*medians, results[:, -2].max()]), f"{runs:g}"])
