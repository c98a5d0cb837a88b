"""The calibration problem, and the interface that the code and its emulator share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np
from scipy import stats

from calibviz.problem import checks
from calibviz.problem.checks import Array
from calibviz.problem.space import Space, Variable

NOISE, AMPLITUDE, LENGTH = "noise sd", "discrepancy sd", "discrepancy length"


class Model(Protocol):
    """What is known of f(x, θ) at n points x, for K values of θ. A `Problem` knows it exactly."""

    def mean(self, x: Array, theta: Array) -> Array:
        """Shape (K, n)."""

    def moments(self, x: Array, theta: Array) -> tuple[Array, Array | None]:
        """The mean, and the covariance (K, n, n) or None if there is no uncertainty."""


@dataclass(frozen=True)
class Discrepancy:
    """A smooth unknown gap δ(x) between the code and reality. Each field is a number or a prior.

    `amplitude` is its standard deviation in the output's units: by default half-normal, on half the spread
    of the measurements. `length` is its correlation length, as a share of the controls' ranges.
    """

    amplitude: Any = None
    length: Any = stats.loguniform(0.1, 2)  # noqa: RUF009


class Problem:
    """A code f(x, θ), its controls x and parameters θ, and the noise of the measurements.

    `code(x, theta)` takes two 1-D arrays and returns one number; with `vectorized=True`, `x[j]` and
    `theta[j]` are arrays that broadcast. With `code=None` the runs are made elsewhere. `controls` maps names
    to (low, high), and `parameters` maps names to (low, high) or to a `scipy.stats` distribution. `noise` is
    a standard deviation, or a distribution if it is unknown. `discrepancy` is True or a `Discrepancy` when the
    code is not expected to match reality. `output` and `units` (by name) label tables and charts.
    """

    def __init__(
        self,
        code: Callable[[Any, Any], Any] | None,
        controls: Mapping[str, Any],
        parameters: Mapping[str, Any],
        noise: Any,
        *,
        vectorized: bool = False,
        discrepancy: bool | Discrepancy | None = False,
        output: str = "y",
        units: Mapping[str, str] | None = None,
    ) -> None:
        if code is not None and not callable(code):
            raise TypeError("code must be a function code(x, theta), or None if the runs are made elsewhere.")
        for what, given in (("controls", controls), ("parameters", parameters)):
            if not isinstance(given, Mapping) or not given:
                raise ValueError(f"{what} must be a dictionary with an entry or more, like {{'a': (0, 1)}}.")
            checks.within_limit(len(given), what)
        self.code, self.vectorized, self.output, self.units = code, vectorized, output, dict(units or {})
        self.controls, self.parameters = Space(controls), Space(parameters)
        if not np.isfinite(self.controls.supports).all():
            raise ValueError("Every control needs finite bounds. Give it as (low, high).")
        names = [*controls, *parameters, output, NOISE, AMPLITUDE, LENGTH]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"The name {repeated[0]!r} is used twice, or is reserved. Rename one of them.")
        self.inputs = self.controls + self.parameters
        self.noise = positive(NOISE, noise)
        if not isinstance(discrepancy, bool | Discrepancy | None):
            raise TypeError("discrepancy must be True, False or a calibviz.Discrepancy.")
        gap = Discrepancy() if discrepancy is True else discrepancy
        self.discrepancy = None
        if gap:
            amplitude = None if gap.amplitude is None else positive(AMPLITUDE, gap.amplitude)
            self.discrepancy = Discrepancy(amplitude, positive(LENGTH, gap.length))

    def replace(self, **changes: Any) -> Problem:
        """The same problem with some of the constructor's arguments changed."""
        same = ("code", "noise", "vectorized", "discrepancy", "output", "units")
        arguments = {name: getattr(self, name) for name in same}
        arguments["controls"] = {variable.name: variable for variable in self.controls}
        arguments["parameters"] = {variable.name: variable for variable in self.parameters}
        return Problem(**arguments | changes)

    def label(self, name: str) -> str:
        """A name with its unit, for an axis."""
        return f"{name} ({self.units[name]})" if name in self.units else name

    def require_code(self) -> Callable[[Any, Any], Any]:
        if self.code is None:
            raise RuntimeError(
                "This problem has no code to call (code=None). Get runs with ask(), make them elsewhere and "
                "add them with tell(); or pass code= to Problem or Study.load."
            )
        return self.code

    def mean(self, x: Array, theta: Array) -> Array:
        """The code itself at every pair of x (n, d) and θ (K, p): shape (K, n)."""
        code = self.require_code()
        shape = (len(theta), len(x))
        with np.errstate(all="ignore"):
            if not self.vectorized:
                return np.reshape([one_number(code(a.copy(), t.copy())) for t in theta for a in x], shape)
            # Full columns, not broadcast ones, so that a code may also stack, mask or reduce them.
            values = np.asarray(code(np.tile(x.T, len(theta)), np.repeat(theta.T, len(x), axis=1)), float)
        if values.shape not in {(), (shape[0] * shape[1],)}:
            raise WrongShapeError(
                f"The vectorized code returned shape {values.shape} for {shape[0] * shape[1]} runs. "
                "It must return one number a run, in the shape of x[0]; or set vectorized=False."
            )
        return values.reshape(shape) if values.shape else np.full(shape, values)

    def moments(self, x: Array, theta: Array) -> tuple[Array, None]:
        return self.mean(x, theta), None

    def standard_design(self, n: int, rng: np.random.Generator) -> Array:
        """The naive plan: equal spacing for one control, a Latin hypercube for more."""
        if len(self.controls) == 1 and n > 1:
            return self.controls[0].grid(n)[:, None]
        return self.controls.latin_hypercube(n, rng)

    def simulate(self, x: Any, truth: Any, rng: np.random.Generator) -> Array:
        """Noisy measurements at x if θ were `truth`. An unknown noise takes its prior's median."""
        y = self.mean(self.controls.rows(x, "x"), self.parameters.rows(truth, "truth"))[0]
        noise = self.noise if isinstance(self.noise, float) else self.noise.quantile(np.array(0.5))
        return y + noise * rng.standard_normal(len(y))

    def __repr__(self) -> str:
        noise = f"{self.noise:g}" if isinstance(self.noise, float) else "unknown"
        return f"Problem(controls={self.controls.names}, parameters={self.parameters.names}, noise={noise})"


class WrongShapeError(ValueError):
    """The code is written wrongly, as opposed to failing at some inputs."""


def one_number(result: Any) -> float:
    """A run's result as a float; None means that it failed."""
    if isinstance(result, float):
        return result
    try:
        return float(checks.numbers(result, "it").item())
    except ValueError:
        shape = getattr(result, "shape", None) or f"a {type(result).__name__}"
        raise WrongShapeError(
            f"The code must return one real number a run, but its result has the wrong shape or type: {shape}. "
            "If it has several outputs, return the one that is measured, or make their index a control."
        ) from None


def positive(name: str, value: Any) -> float | Variable:
    """A known positive number, or a prior over positive numbers."""
    if isinstance(value, Real) or (isinstance(value, np.ndarray) and value.ndim == 0):
        if not 0 < float(value) < np.inf:
            raise ValueError(f"The {name} must be positive and finite; got {value}. If unknown, give a prior.")
        return float(value)
    if not isinstance(value, Variable | tuple) and not hasattr(value, "cdf"):
        raise ValueError(
            f"The {name} must be a positive number, a tuple (low, high) or a scipy.stats distribution; got "
            f"{value!r}. Noise that differs between measurements goes in observe(x, y, noise=...)."
        )
    variable = value if isinstance(value, Variable) else Variable(name, value)
    if variable.support[0] < 0:
        raise ValueError(f"The prior of the {name} allows negative values. Use lognorm, halfnorm or loguniform.")
    return variable
