"""The four views of Where to measure. Each yields its picture in parts, the quickest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import plotly.graph_objects as go

from calibviz.dashboards.places import named
from calibviz.dashboards.planning import COMPARE, EXPERIMENT, PLACE, SEARCH, Bench, Plan, Points, as_points
from calibviz.figures import design, outcomes, theme
from calibviz.figures.design import BEST, OPTIMUM, RANDOM, YOURS, Surface
from calibviz.physical import CRITERIA
from calibviz.study import Study

SIDES = ("First", "Second")


@dataclass(frozen=True)
class Part:
    figures: dict[str, go.Figure]  # by the charts' labels
    surfaces: dict[str, Surface] = field(default_factory=dict)  # behind the charts that take clicks
    words: str = ""
    study: Study | None = None
    steps: tuple[int, int] | None = None  # the player's position, and its last


def place(plan: Plan, bench: Bench, code: Bench) -> Iterator[Part]:
    (name,), points, problem = plan.criteria, plan.points, bench.problem
    curve, surface = len(problem.controls) == 1, bench.surface(name, points)
    marked = {OPTIMUM: np.array(bench.optimum(name, plan.size))} if plan.show_optimum else {}
    figure = design.criterion_surface(
        surface,
        points=marked | {YOURS: surface.chosen, BEST: surface.best[None]},
        exact=code.surface(name, points) if curve and not bench.exact else None,
        earlier=bench.surface(name, points[:-1]) if curve and points else None,
        stacked=True,
        title=f"Click to add point {len(points) + 1}: {_label(surface, name)}",
    )
    figures = {"Next point": figure}
    if curve:
        figures["Predictions"] = outcomes.prior_curves(problem, surface.chosen, model=bench.simulator.model)
    yield Part(figures, {"Next point": surface})

    naive = design.naive(problem)
    designs = {YOURS: points, OPTIMUM: bench.optimum(name, plan.size), naive: bench.standard(plan.size)}
    scores, true = (
        {style: each.score(name, rows) if rows else np.nan for style, rows in designs.items()}
        | {RANDOM: each.random_scores(name, plan.size)}
        for each in (bench, code)
    )
    words = f"With {_count(plan.size)}, the optimum scores {scores[OPTIMUM]:.3g} and "
    words += f"{naive.name.lower().replace('latin', 'a Latin')} {_number(scores[naive])}. "
    if not points:
        words += "Click to place your first."
    else:
        sign = 1 if CRITERIA[name].maximize else -1
        beaten = np.mean(sign * scores[YOURS] > sign * scores[RANDOM])
        yours = "Yours scores" if len(points) == plan.size else f"With {len(points)} placed, you score"
        words += f"{yours} {_number(scores[YOURS])}, which beats {beaten:.0%} of random designs."
    if not bench.exact:
        best = code.score(name, code.optimum(name, plan.size))
        words += f" On the true code that optimum gets {_number(true[OPTIMUM])}, and the real one {best:.3g}."
    elif len(points) < plan.size:
        words += f" The best next point is {named(problem.controls, surface.best)}."
    title = f"Designs of {_count(plan.size)}" + ("" if bench.exact else ", by the emulator")
    figure = design.design_scores(CRITERIA[name], scores, exact=None if bench.exact else true, title=title)
    yield Part({"Scores": figure}, words=words, study=bench.study.copy())

    if curve:
        title = "Every two-point design: click one"
        figure = design.pair_surface(bench.scorer(name), bench.pairs(name), points=surface.chosen, title=title)
        yield Part({"Two points": figure})


def search(plan: Plan, bench: Bench, code: Bench) -> Iterator[Part]:
    (name,), problem = plan.criteria, bench.problem
    found = bench.design(name, plan.size, plan.optimizer)
    history = found.history
    step = len(history) if plan.step is None else plan.step
    now, before = (as_points(history[k - 1].points) if k > 0 else () for k in (step, step - 1))
    moved = [slot for slot, point in enumerate(now) if point not in before[slot : slot + 1]]
    slot = moved[0] if moved else max(len(now) - 1, 0)
    others = now[:slot] + now[slot + 1 :]
    surface = bench.surface(name, others, now[slot] if now and len(problem.controls) > 2 else None)
    marked = {
        replace(theme.PRIOR, name="It was here", symbol="circle"): np.array(before[slot : slot + 1]),
        replace(YOURS, name="The others"): surface.chosen,
        replace(BEST, name="This point"): np.array(now[slot : slot + 1]),
    }
    span = None
    if len(problem.controls) == 1 and surface.criterion.name == name:  # one axis for the whole search
        values = [stage.value for stage in history if stage.value != surface.criterion.singular]
        first = len(problem.parameters) - 1 if surface.criterion.singular is not None else 0
        span = np.append(bench.surface(name, as_points(history[first].points[:first]), None).span, values)
    title = f"Where point {slot + 1} could go: {_label(surface, name)}"
    baseline = bench.score(name, bench.standard(plan.size))
    figures = {
        "Search": design.criterion_surface(surface, points=marked, span=span, stacked=True, title=title),
        "Path": design.search_path(problem, found, step, baseline=baseline),
    }
    words = "No point is placed yet. Every search starts greedily, with the best single point: press Step."
    if step:
        stage, sign = history[step - 1], 1 if surface.criterion.maximize else -1
        where = named(problem.controls, now[slot])
        did = f"moves point {slot + 1} to {where}" if len(moved) == 1 else f"changes {_count(len(moved))}"
        did = f"adds point {slot + 1} at {where}" if len(now) > len(before) else did
        words = f"Step {step} of {len(history)}: {stage.phase} {did}, and {name} is {_number(stage.value)}"
        if len(before) == len(now):
            change = stage.value - history[step - 2].value
            words += f" ({change:+.2g})." + " It takes this loss, to escape a local optimum." * (sign * change < 0)
            gain = sign * max(sign * each.value for each in history[plan.size - 1 : step])
            words += f" The best so far is {gain:.4g}; greedy alone reached {history[plan.size - 1].value:.4g}."
        else:
            words += ". Greedy never goes back on a point."
    yield Part(figures, words=words, study=bench.study.copy(), steps=(step, len(history)))


def compare(plan: Plan, bench: Bench, code: Bench) -> Iterator[Part]:
    problem, figures, surfaces, sentences = bench.problem, {}, {}, []
    for side, name, tried in zip(SIDES, plan.criteria, plan.tried, strict=True):
        *kept, best = bench.optimum(name, plan.size)
        others, points = tuple(kept), (*kept, tried or best)
        surface = surfaces[f"{side} criterion"] = bench.surface(name, others, best if len(best) > 2 else None)
        marked = {
            replace(OPTIMUM, name="Its other points"): surface.chosen,
            replace(BEST, name="Its choice"): np.array([best]),
            YOURS: np.array([tried] if tried else []),
        }
        figures[f"{side} criterion"] = design.criterion_surface(
            surface,
            points=marked,
            exact=code.surface(name, others, None) if len(best) == 1 and not bench.exact else None,
            title=_label(surface, name) + (f", as point {plan.size} moves" if kept else " of a single point"),
        )
        posterior = code.posterior(points, plan.truth, plan.repeat)
        if len(problem.parameters) == 1:
            modes = len(posterior.highest_density()[posterior.names[0]])
            title = f"Measured there: {modes} mode{'s' * (modes > 1)}, and an sd of {posterior.sd[0]:.2g}"
            figure = outcomes.crossings(posterior, title=title, **_truth(plan, bench))
        else:
            title, limits = "Measured there: the posterior's 95% region", problem.parameters.ranges
            figure = outcomes.posterior_regions(
                {theme.EXACT: posterior}, limits=limits, title=title, **_truth(plan, bench)
            )
        figures[f"{side} outcome"] = figure
        scores = " and ".join(f"{each} {_number(bench.score(each, points))}" for each in dict.fromkeys(plan.criteria))
        who = "Your choice" if tried else f"The choice of {name}"
        sentences.append(f"{who}{_listed(bench, points)} gives {scores}.")
    yield Part(figures, surfaces, " ".join(sentences), bench.study.copy())


def experiment(plan: Plan, bench: Bench, code: Bench) -> Iterator[Part]:
    (name,), problem, truth = plan.criteria, bench.problem, _truth(plan, bench)
    designs = {YOURS: plan.points} if plan.points else {}
    designs |= {
        OPTIMUM: bench.optimum(name, plan.size),
        design.naive(problem): bench.standard(plan.size),
        RANDOM: as_points(bench.random(plan.size)[0]),
    }
    posteriors = {style: code.posterior(points, plan.truth, plan.repeat) for style, points in designs.items()}
    title = "The exact posterior that each design gives, with its 95% set"
    figures = {
        "Posteriors": outcomes.posterior_ridges(posteriors, title=title, **truth),
        "Designs": outcomes.measured_designs(posteriors, truth=truth["truth"], title="What each design measured"),
    }
    if len(problem.parameters) > 1:
        figures["Regions"] = outcomes.posterior_regions(posteriors, title="Their 95% regions", **truth)
    sd = np.array([posterior.sd for posterior in posteriors.values()])
    j = int((sd.max(axis=0) / sd.min(axis=0)).argmax())
    short = f" ({len(plan.points)} of {plan.size} points)" * (len(plan.points) < plan.size)
    each = ", ".join(f"{s.name} {value:.2g}{short * (s is YOURS)}" for s, value in zip(designs, sd[:, j], strict=True))
    words = f"The posterior sd of {problem.parameters.names[j]} in experiment {plan.repeat + 1}: {each}. "
    words += "A criterion averages over truths and noise, so its optimum need not win every time."
    yield Part(figures, words=words, study=bench.observed(next(iter(designs.values())), plan.truth, plan.repeat))


VIEWS: dict[str, Callable[[Plan, Bench, Bench], Iterator[Part]]] = {
    PLACE: place,
    SEARCH: search,
    COMPARE: compare,
    EXPERIMENT: experiment,
}


def _truth(plan: Plan, bench: Bench) -> dict[str, Any]:
    return {"truth": plan.truth if plan.reveal else None}


def _label(surface: Surface, name: str) -> str:
    return name if surface.criterion.name == name else f"{surface.criterion.name}, while F is singular"


def _count(points: int) -> str:
    return f"{points} point{'s' * (points != 1)}"


def _number(score: float) -> str:
    return f"{score:.3g}" if np.isfinite(score) else f"{'−' * (score < 0)}∞ (too few distinct points)"


def _listed(bench: Bench, points: Points) -> str:
    """The points, if a sentence has room for them."""
    if len(points[0]) > 1 or len(points) > 3:
        return ""
    return f", {bench.problem.controls.names[0]} = {' and '.join(f'{x:.2g}' for (x,) in sorted(points))},"
