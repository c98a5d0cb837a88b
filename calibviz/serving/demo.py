"""The five steps on an example, told in the terminal."""

import textwrap

import numpy as np

from calibviz import examples
from calibviz.problem import Array
from calibviz.study import Study


def demo(name: str, seed: int = 0) -> None:
    example = examples.get(name)
    problem, real = example.problem, example.data is not None
    study = Study(problem, seed)
    controls, parameters = (", ".join(space.names) for space in (problem.controls, problem.parameters))
    _say(f"{name}: {example.description}\n")

    study.explore(example.initial)
    errors = study.emulator.leave_one_out().eval("y - mean")
    _say(
        f"1. Explore. Ran the code {example.initial} times over ({controls}, {parameters}) and fitted an "
        f"emulator, whose leave-one-out error is {np.sqrt((errors**2).mean()):.3g}."
    )

    design, (x, y) = study.design(example.n_points), example.experiment(seed)
    _say(
        f"2. Design. Chose {example.n_points} places to measure, worth {study.score(design.points):.2f} nats "
        f"against {study.score(x):.2f} for {'those really used' if real else 'the standard design'}. "
        f"{controls} = {_places(design.points)}."
    )

    if not real:
        x, y = design.points, example.simulate(design.points, seed)
    study.observe(x, y)
    source = "real measurements, where they were made" if real else "simulated measurements at those places"
    _say(f"3. Observe. Added {len(y)} {source}, with noise {problem.noise:g}.")

    exact = study.posterior(exact=True, mcmc=False)
    before = study.posterior(mcmc=False).distance(exact)
    study.refine(example.acquired)
    posterior = study.posterior()
    _say(
        f"4. Refine. Made {example.acquired} more runs where they matter. The distance to the exact "
        f"posterior, from 0 to 1, went from {before:.3f} to {posterior.distance(exact):.3f}."
    )

    _say(f"5. Sample. MCMC gave {posterior.ess.min():,.0f} effective samples.")
    truth = ", ".join(f"{n} = {value:g}" for n, value in zip(posterior.names, example.truth, strict=True))
    print(f"\n{posterior.summary()!r}\n\n{'Published estimate' if real else 'Truth'}: {truth}")


def _say(words: str) -> None:
    print(textwrap.fill(words, 100, subsequent_indent="   ") + "\n" * words.endswith("\n"), flush=True)


def _places(points: Array, most: int = 6) -> str:
    """The distinct points, with their replicates."""
    distinct, counts = np.unique([", ".join(f"{v:.2g}" for v in row) for row in points], return_counts=True)
    template = "{}" if points.shape[1] == 1 else "({})"
    listed = [template.format(p) + (f" ×{n}" if n > 1 else "") for p, n in zip(distinct, counts, strict=True)]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
