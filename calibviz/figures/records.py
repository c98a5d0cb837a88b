"""Runs and measurements as they were recorded, before any model is fitted to them."""

import math

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from calibviz.figures import theme
from calibviz.figures.densities import variable_axis
from calibviz.figures.theme import Spec
from calibviz.problem import Problem, Space

_TICK = "line-ns-open"  # a place on an axis, not to be taken for a value
_MOST_POINTS = 2_000  # on a panel; more would only cover each other


def runs(problem: Problem, table: pd.DataFrame, waiting: pd.DataFrame) -> go.Figure:
    """Finished runs against each input. Those that failed, and those `waiting`, are marks along the axes."""
    failed = table[problem.output].isna()
    marks = [("Failed", theme.CHOICE, "x-thin-open", table[failed]), ("To make", theme.CRITERION, _TICK, waiting)]
    return _against(problem, problem.inputs, theme.RUNS, table[~failed], marks, "The code's output against each input")


def measurements(problem: Problem, table: pd.DataFrame, design: pd.DataFrame) -> go.Figure:
    """Measurements against each control, with the points of a `design` along the axes."""
    marks = [("To measure", theme.CRITERION, _TICK, design)]
    return _against(problem, problem.controls, theme.MEASUREMENTS, table, marks, "Measurements against each control")


def _against(
    problem: Problem,
    space: Space,
    style: theme.Style,
    table: pd.DataFrame,
    marks: list[tuple[str, theme.Style, str, pd.DataFrame]],
    title: str,
) -> go.Figure:
    if len(table) > _MOST_POINTS:
        title += f" ({_MOST_POINTS:,} of {len(table):,} drawn)"
        table = table.sample(_MOST_POINTS, random_state=0)
    y = table[problem.output].to_numpy()
    floor = y.min() - 0.08 * np.ptp(y) if len(y) else 0.0
    rows = math.ceil(len(space) / (2 if len(space) <= 4 else 4))
    columns = math.ceil(len(space) / rows)
    traces: list[Spec] = []
    panels = []
    for j, variable in enumerate(space):
        on = theme.on_panel(j)
        traces.append(style.points(table[variable.name], y, marker={"size": 9 if len(y) < 60 else 6}, **on))
        for name, look, symbol, marked in marks:
            if len(marked):
                at, marker = marked[variable.name], {"symbol": symbol, "size": 13, "line": {"width": 2}}
                traces.append(look.points(at, np.full(len(at), floor), name=name, marker=marker, hoverinfo="x", **on))
        values = np.concatenate([variable.range, table[variable.name]])  # a told run may lie outside the prior
        output = theme.axis("" if j % columns else problem.label(problem.output), visible=bool(len(y)))
        panels.append((variable_axis(problem, variable, (values.min(), values.max())), output))
    return theme.figure(traces, title=title, panels=panels, columns=columns, height=160 + 240 * rows, showlegend=True)
