"""Where to measure: place points, replay a search, compare criteria, and run the experiment."""

import html
from collections.abc import Iterator
from functools import lru_cache, partial

import ipywidgets as widgets
import numpy as np

from calibviz.dashboards import controls
from calibviz.dashboards.chart import Click
from calibviz.dashboards.example_page import ExamplePage
from calibviz.dashboards.jobs import Job
from calibviz.dashboards.places import rounded
from calibviz.dashboards.planning import COMPARE, EXPERIMENT, PLACE, SEARCH, Bench, Plan, Point, Points
from calibviz.dashboards.planning_views import SIDES, VIEWS, Part
from calibviz.dashboards.player import Player
from calibviz.figures.design import Surface
from calibviz.physical import CRITERIA, OPTIMIZERS

MOST_POINTS = 12
HINTS = {
    PLACE: "Click to place a point, or click a point to remove it. Can you match the optimum?",
    SEARCH: "Press Play: greedy takes the peak each time. Then choose annealing. Does it do any better?",
    COMPARE: "Two criteria, two answers. Look below to see why, then click above to measure somewhere else.",
    EXPERIMENT: "Press New noise a few times, then draw a secret truth. Which design is reliably narrow?",
}


class WhereToMeasure(ExamplePage):
    slug = "measure"
    hint = HINTS[PLACE]

    def build(self) -> None:
        ui = self.ui
        self._bench = lru_cache(maxsize=3)(Bench)
        self.view = ui.toggle("", list(VIEWS), on=self._change_view)
        self.criterion = ui.dropdown("Criterion", list(CRITERIA), on=self._forget_tries)
        self.rival = ui.dropdown("Against", list(CRITERIA), "variance", on=self._forget_tries)
        self.optimizer = ui.dropdown("Search", list(OPTIMIZERS))
        self._notes = {picker: controls.note("") for picker in (self.criterion, self.rival, self.optimizer)}
        self.budget = ui.count("Points in a design", 1, MOST_POINTS, 3, on=lambda: self._trim())
        self.each = ui.count("Points for each", 1, 6, 1, on=self._forget_tries)
        self.best_button = ui.button("Add best", self.add_best, tooltip="Add the best next point")
        self.undo_button = ui.button(
            "Undo", lambda: self._set_points(self.points[:-1]), tooltip="Remove the last point"
        )
        self.clear_button = ui.button("Clear", lambda: self._set_points(()))
        self.show_optimum = ui.switch("Show the optimum")
        self.model = ui.toggle("Score designs on the", ["True code", "Emulator"])
        self.runs = ui.count("Runs of the code", 5, 120, 20, step=5)
        self.uncertainty = ui.switch("Count its sd as noise")
        self.truth_box = controls.column()
        self.noise_button = ui.button("New noise", self.repeat_experiment)
        self.secret_button = ui.button(
            "Secret truth", self.draw_secret_truth, tooltip="Draw θ from the prior, and hide it"
        )
        self.player = Player(self)
        clicks = {"Next point": self._click_next, "Two points": self._click_pair}
        clicks |= {f"{side} criterion": partial(self._try, k) for k, side in enumerate(SIDES)}
        labels = [*clicks, "Predictions", "Scores", "Search", "Path", "Posteriors", "Designs", "Regions"]
        labels += [f"{side} outcome" for side in SIDES]
        weights = {"Next point": 1.25, "Predictions": 1.25, "Search": 1.2}
        self._charts = {k: ui.chart(k, on_click=clicks.get(k), weight=weights.get(k, 1)) for k in labels}
        pickers = {picker: controls.column(picker, note) for picker, note in self._notes.items()}
        # Each control, in the sidebar's order, with the views in which it has a say.
        self._used_in: dict[widgets.Widget, set[str]] = {
            pickers[self.criterion]: set(VIEWS),
            pickers[self.rival]: {COMPARE},
            pickers[self.optimizer]: {SEARCH},
            self.budget: {PLACE, SEARCH, EXPERIMENT},
            self.each: {COMPARE},
            controls.row(self.best_button, self.undo_button, self.clear_button): {PLACE},
            self.show_optimum: {PLACE},
            controls.column(self.model, self.runs, self.uncertainty): set(VIEWS),
            controls.column(self.truth_switch, self.truth_box): {COMPARE, EXPERIMENT},
            controls.row(self.noise_button, self.secret_button): {COMPARE, EXPERIMENT},
        }
        self.sidebar(*self._used_in)

    def reset(self) -> None:
        example, problem = self.example, self.example.problem
        self.runs.value, self.each.value = example.initial, len(problem.parameters)
        self.budget.value = len(problem.parameters) + 2
        start = problem.controls.latin_hypercube(self.budget.value - 1, np.random.default_rng(self.seed))
        self.points: Points = tuple(rounded(problem.controls, point) for point in start)
        self.truth = [
            self.ui.slider(f"True {variable.name}", *variable.range, value)
            for variable, value in zip(problem.parameters, example.truth, strict=True)
        ]
        controls.fill(self.truth_box, self.truth)
        self._secrets, self._repeat = np.random.default_rng([self.seed, 1]), 0
        self._tried: list[Point | None] = [None, None]
        self._surfaces: dict[str, Surface] = {}
        self._replayed: object = None
        one = len(problem.controls) == 1
        self._rows = {
            PLACE: [["Next point", "Two points"], ["Predictions", "Scores"]] if one else [["Next point", "Scores"]],
            SEARCH: [["Search", "Path"]],
            COMPARE: [[f"{side} {what}" for side in SIDES] for what in ("criterion", "outcome")],
            EXPERIMENT: [["Posteriors"], ["Designs", "Regions"][: min(len(problem.parameters), 2)]],
        }
        rows = [[self._charts[label] for label in row] for rows in self._rows.values() for row in rows]
        self.board(self.view, *rows, self.player.widget)
        for chart in self._charts.values():
            chart.figure = None

    @property
    def plan(self) -> Plan:
        view, emulated = self.view.value, self.model.value == "Emulator"
        return Plan(
            name=self.example_name,
            seed=self.seed,
            runs=self.runs.value if emulated else 0,
            uncertainty=emulated and self.uncertainty.value,
            view=view,
            criteria=(self.criterion.value, self.rival.value)[: 1 + (view == COMPARE)],
            optimizer=self.optimizer.value if view == SEARCH else "exchange",
            size=(self.each if view == COMPARE else self.budget).value,
            points=self.points,
            tried=tuple(self._tried),
            step=self.player.position,
            show_optimum=self.show_optimum.value,
            truth=rounded(self.example.problem.parameters, [slider.value for slider in self.truth]),
            reveal=self.show_truth,
            repeat=self._repeat,
        )

    def add_best(self) -> None:
        self._set_points((*self.points, rounded(self.example.problem.controls, self._surfaces["Next point"].best)))

    def repeat_experiment(self) -> None:
        self._repeat += 1
        self.refresh()

    def draw_secret_truth(self) -> None:
        (secret,) = self.example.problem.parameters.latin_hypercube(1, self._secrets)
        for slider, value in zip(self.truth, secret, strict=True):
            slider.value = value
        self.truth_switch.value = False
        self.repeat_experiment()

    def refresh(self) -> None:
        if any(CRITERIA[name].singular is not None for name in self.plan.criteria):  # they need a point a parameter
            size = self.each if self.view.value == COMPARE else self.budget
            size.value = max(size.value, len(self.example.problem.parameters))
        self._arrange()
        plan = self.plan
        search = (plan.runs, plan.uncertainty, plan.criteria, plan.optimizer, plan.size)
        if search != self._replayed:  # another search opens at its end
            plan = Plan(**vars(plan) | {"step": None})
        self.run(partial(self._compute, plan), partial(self._show, search), "Scoring designs")

    def formula(self) -> str:
        criteria = "".join(
            f"<p><b>{html.escape(each.name)}</b> is {'maximised' if each.maximize else 'minimised'}. "
            f"{html.escape(each.explanation)}</p>$${each.formula}$$"
            for each in map(CRITERIA.__getitem__, dict.fromkeys(self.plan.criteria))
        )
        return rf"""
<p>{html.escape(self.example.description)} The code is $f = {self.example.formula}$.</p>{criteria}
<p>Expectations are over the prior $\pi_0$ and the measurements $Y$ to come, with parameters in prior standard
deviations. The Fisher information is $F = J^\top J / \sigma^2$, where $J$ holds the slopes in $\theta$ of the code, or
of the emulator's mean $\mu$. Counting the emulator's covariance $S$ as noise turns $\sigma^2 I$ into
$W = \sigma^2 I + S$.</p>"""

    def python(self) -> str:
        return self.plan.script()

    def _arrange(self) -> None:
        """Show the controls and charts of the present view."""
        view = self.view.value
        for widget, views in self._used_in.items():
            controls.set_visible(widget, view in views)
        for label, chart in self._charts.items():
            controls.set_visible(chart, any(label in row for row in self._rows[view]))
        controls.set_visible(self.player.widget, view == SEARCH)
        controls.set_visible(self.truth_box, view == EXPERIMENT and self.show_truth)
        for widget in (self.runs, self.uncertainty):
            controls.set_visible(widget, self.model.value == "Emulator")
        explanations = {name: each.explanation for name, each in CRITERIA.items()}
        explanations |= {name: each.__doc__ or "" for name, each in OPTIMIZERS.items()}
        for picker, note in self._notes.items():
            note.value = html.escape(explanations[picker.value])
        self.best_button.disabled = True  # until it is known for these points

    def _change_view(self) -> None:
        self.pause()
        self.suggest(HINTS[self.view.value])
        self.refresh()

    def _forget_tries(self) -> None:
        self._tried = [None, None]
        self.refresh()

    def _trim(self) -> None:
        self._set_points(self.points[: self.budget.value])

    def _set_points(self, points: Points) -> None:
        if len(points) > MOST_POINTS:
            raise ValueError(f"This page holds at most {MOST_POINTS} points. Remove one, or press Clear.")
        self.points, self.budget.value = points, max(self.budget.value, len(points))
        self.refresh()

    def _point(self, label: str, click: Click) -> Point:
        return rounded(self.example.problem.controls, self._surfaces[label].point(click.panel, click.x, click.y))

    def _click_next(self, click: Click) -> None:
        rows = np.reshape(self.points, (-1, len(self.example.problem.controls)))
        hit = click.nearest(*rows[:, self._surfaces["Next point"].columns(click.panel)].T, pixels=8)
        kept = tuple(point for index, point in enumerate(self.points) if index != hit)
        self._set_points((*kept, self._point("Next point", click)) if hit is None else kept)

    def _click_pair(self, click: Click) -> None:
        self.budget.value = 2
        self._set_points(tuple(rounded(self.example.problem.controls, at) for at in (click.x, click.y)))

    def _try(self, side: int, click: Click) -> None:
        """Measure at the click instead of at the criterion's choice; a click on that point takes it back."""
        label, tried = f"{SIDES[side]} criterion", self._tried[side]
        again = tried and click.nearest(*np.array(tried)[self._surfaces[label].columns(click.panel), None]) == 0
        self._tried[side] = None if again else self._point(label, click)
        self.refresh()

    def _compute(self, plan: Plan, job: Job) -> Part:
        code = self._bench(plan.name, plan.seed, 0, False)
        parts: Iterator[Part] = VIEWS[plan.view](
            plan, self._bench(plan.name, plan.seed, plan.runs, plan.uncertainty), code
        )
        for part in parts:
            job.publish(part)
        return Part({})

    def _show(self, search: object, part: Part) -> None:
        for label, figure in part.figures.items():
            self._charts[label].figure = figure
        self._surfaces |= part.surfaces
        if "Next point" in part.surfaces:
            self.best_button.disabled = False
        if part.steps is not None:
            self._replayed = search
            self.player.set(position=part.steps[0], last=part.steps[1])
        if part.words:
            self.say(part.words)
            self.study = part.study
