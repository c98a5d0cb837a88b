"""How a criterion's values are drawn: their limits, axis and colours."""

import numpy as np

from calibviz.figures import theme
from calibviz.figures.theme import Spec
from calibviz.physical import Criterion
from calibviz.problem import Array


def scaled(criterion: Criterion, values: Array, robust: bool = True) -> tuple[Array, Array, bool]:
    """The values as drawn, their limits, and whether they are logarithms, as suits a variance.

    Nearly singular designs can be worse by any amount, so `robust` limits leave them out.
    """
    finite = values[np.isfinite(values)]
    log = bool(not criterion.maximize and len(finite) and finite.min() > 0)
    drawn = np.where(np.isfinite(values), np.log10(values) if log else values, np.nan)
    low, high = (np.nanmin(drawn), np.nanmax(drawn)) if len(finite) else (0, 1)
    if robust and len(finite):
        first, last = np.nanquantile(drawn, [0.2, 0.8])
        if criterion.maximize:
            low = max(low, high - 3 * (high - first))
        else:
            high = min(high, low + 3 * (last - low))
    return drawn, np.array([low, max(high, low + 1e-6 * max(abs(low), 1))]), log


def value_axis(criterion: Criterion, values: Array, margin: float = 0.08) -> Spec:
    _, limits, log = scaled(criterion, values, robust=False)
    limits = limits + margin * np.ptp(limits) * np.array([-0.6, 1])
    if log:
        return theme.axis(criterion.name, 10**limits, log=True, tickvals=log_ticks(*limits), tickformat=".4~g")
    return theme.axis(criterion.name, limits, nticks=6)


def log_ticks(low: float, high: float) -> list[float]:
    """A few round numbers between two logarithms: plotly's own ticks overlap on a short axis."""
    digits = int(np.clip(1.8 - np.log10(high - low), 1, 4))
    return sorted({float(f"{tick:.{digits}g}") for tick in np.logspace(low, high, 9)[1::2]})


def heat(criterion: Criterion, values: Array, panel: int) -> Spec:
    """The keywords of one panel's heatmap, on a scale that all the panels share."""
    drawn, (low, high), log = scaled(criterion, values)
    z = np.nan_to_num(drawn[panel], nan=low if criterion.maximize else high).clip(low, high)
    bar: Spec = {"exponentformat": "power", "ypad": 0}
    if log:
        ticks = log_ticks(low, high)
        bar |= {"tickvals": np.log10(ticks).tolist(), "ticktext": [f"{tick:g}" for tick in ticks]}
    hover = {"customdata": values[panel], "hovertemplate": "%{customdata:.3g} at (%{x:.3g}, %{y:.3g})<extra></extra>"}
    colors = {"colorscale": theme.SEQUENTIAL, "reversescale": not criterion.maximize, "zmin": low, "zmax": high}
    return {"z": z.astype(np.float32), "showscale": True, "colorbar": bar, **colors, **hover}
