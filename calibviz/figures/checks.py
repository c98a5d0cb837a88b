"""Whether to trust the sampler and the emulator."""

import math

import numpy as np
import plotly.graph_objects as go
from scipy import stats

from calibviz.emulator import Emulator
from calibviz.figures import marks, theme
from calibviz.figures.densities import style_of
from calibviz.inference.posterior import Posterior

_MOST_STEPS_DRAWN = 300


def chains(posterior: Posterior, *, walkers: int = 8, title: str = "") -> go.Figure:
    """The paths of a few walkers, with the first in bold. Chains that have mixed look like level noise."""
    paths, style = posterior.chains[:, :walkers], style_of(posterior)
    steps = np.arange(0, len(paths), math.ceil(len(paths) / _MOST_STEPS_DRAWN))
    names = posterior.unknowns.names
    columns = 1 if len(names) <= 3 else 2
    traces, panels = [], []
    for j, name in enumerate(names):
        on, drawn = theme.on_panel(j), paths[steps, :, j].T
        traces.append(marks.bundle(style, steps, drawn[1:], name="Other walkers", opacity=0.3, **on))
        traces.append(style.line(steps, drawn[0], name="One walker", line={"width": 1.5, "dash": "solid"}, **on))
        bottom = j >= len(names) - columns
        panels.append((theme.axis("step" if bottom else ""), theme.axis(posterior.problem.label(name))))
    title = title or f"Chains: {posterior.ess.min():,.0f} effective samples, R̂ = {posterior.r_hat.max():.2f}"
    height = 160 + 130 * math.ceil(len(names) / columns)
    return theme.figure(traces, title=title, panels=panels, columns=columns, height=height, showlegend=False)


def leave_one_out(emulator: Emulator, *, output: str = "y", title: str = "") -> go.Figure:
    """Each run as predicted from all the others, with a 95% interval that should cross the diagonal."""
    table = emulator.leave_one_out()
    reach = stats.norm.ppf(0.975)
    held = table["z"].abs() <= reach
    ends = [table["y"].min(), table["y"].max()]
    traces = [theme.TRUTH.line(ends, ends, name="Perfect prediction", showlegend=False)]
    for rows, style, name in [(table[held], theme.RUNS, "Within"), (table[~held], theme.CHOICE, "Outside")]:
        bars = {"array": reach * rows["sd"].to_numpy(), "thickness": 1, "width": 0, "color": style.color}
        marker = {"size": 8, "symbol": "diamond" if style is theme.RUNS else "x"}
        if len(rows):
            traces.append(style.points(rows["y"], rows["mean"], name=name, error_y=bars, marker=marker))
    return theme.figure(
        traces,
        title=title or f"Leave-one-out: {held.sum()} of {len(held)} within 95%",
        x=theme.axis(f"{output} from the code"),
        y=theme.axis("predicted"),
        showlegend=False,
    )
