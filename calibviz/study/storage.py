"""A study as one JSON file. docs/architecture.md describes the format."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from calibviz.emulator import KERNELS, Emulator, Kernel
from calibviz.emulator.estimator import check_settings
from calibviz.inference.likelihood import Measurements
from calibviz.problem import Discrepancy, Problem, checks
from calibviz.problem.formula import Formula
from calibviz.problem.problem import AMPLITUDE, LENGTH, NOISE
from calibviz.problem.space import Variable
from calibviz.study.record import ASKED, DONE, FAILED, QUEUED, Record, Run, Step

FORMAT, VERSION = "calibviz study", 1
LARGEST = 100_000_000  # bytes; a study at every other limit takes less


class NeedsProblemError(ValueError):
    """The file is sound, but cannot describe its own problem or does not match the one given."""


def dumps(record: Record) -> str:
    """One line for each run, measurement and step, so that the file reads and compares well."""
    data = record.measurements
    head = {"format": FORMAT, "version": VERSION, "seed": record.seed, "problem": _describe(record.problem)}
    head |= {"emulator": record.settings.get_params(), "ensemble": record.ensemble}
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=lambda value: value.tolist()).encode
    rows = np.column_stack([data.x, data.y, np.nan_to_num(data.sd)])
    tables = {
        "measurements": encode(rows)[1:-1].replace("], [", "],\n  ["),
        "runs": ",\n  ".join(encode(vars(run) | {"y": run.y if run.status == DONE else None}) for run in record.runs),
        "steps": ",\n  ".join(encode(vars(step) | {"kernel": asdict(step.kernel)}) for step in record.steps),
    }
    lines = [f' "{key}": {encode(value)}' for key, value in head.items()]
    return "{\n" + ",\n".join(lines + [f' "{key}": [\n  {text}\n ]' for key, text in tables.items()]) + "\n}\n"


def write_atomically(path: Path, text: str) -> None:
    """Write beside the file and rename, so that a crash leaves the old file or the new one, never half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        with (draft := Path(folder, "draft")).open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def loads(text: str | bytes, code: Callable | None, problem: Problem | None) -> Record:
    if len(text) > LARGEST:
        raise ValueError(f"This file is larger than {LARGEST // 10**6} MB, so it is not a calibviz study.")
    try:
        data = json.loads(text)
        ours, version = data["format"] == FORMAT, int(data["version"])
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(f"This is not a calibviz study, or it is damaged ({error!r}). Open another copy.") from None
    if not ours or version < 1:
        raise ValueError("This is not a calibviz study. Open a file made by save() or path=.")
    if version > VERSION:
        raise ValueError(f"This study has format {version}, newer than format {VERSION} here. Upgrade calibviz.")
    try:
        if problem is None:
            problem = _rebuild(data["problem"], code)
        elif problem.inputs.names != [*data["problem"]["controls"], *data["problem"]["parameters"]]:
            raise NeedsProblemError("This study has other controls or parameters than the problem given.")
        return _record(data, problem)
    except NeedsProblemError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"This study is damaged ({error!r}). Open another copy.") from None


def _describe(problem: Problem) -> dict[str, Any]:
    gap = problem.discrepancy
    return {
        "controls": {variable.name: _prior(variable) for variable in problem.controls},
        "parameters": {variable.name: _prior(variable) for variable in problem.parameters},
        "noise": _prior(problem.noise),
        "discrepancy": gap and {"amplitude": _prior(gap.amplitude), "length": _prior(gap.length)},
        "formula": problem.code.text if isinstance(problem.code, Formula) else None,
        "vectorized": problem.vectorized,
        "output": problem.output,
        "units": problem.units,
    }


def _prior(value: Variable | float | None) -> Any:
    if not isinstance(value, Variable):
        return value
    if value.bounds:
        return value.bounds
    family = getattr(value.distribution, "dist", None)
    name = getattr(family, "name", None) or ""
    if family is None or type(getattr(stats, name, None)) is not type(family):
        return {"distribution": "custom"}
    return {"distribution": name, "args": value.distribution.args, "keywords": value.distribution.kwds}


def _read_prior(name: str, entry: Any) -> Any:
    if not isinstance(entry, dict):
        return tuple(entry) if isinstance(entry, list) else entry
    if entry["distribution"] == "custom":
        raise NeedsProblemError(f"The prior of {name!r} is not one of SciPy's named ones. Load with problem=.")
    if not isinstance(family := getattr(stats, entry["distribution"]), stats.rv_continuous):
        raise ValueError(f"{entry['distribution']!r} is not a distribution")
    return family(*map(float, entry["args"]), **{key: float(value) for key, value in entry["keywords"].items()})


def _rebuild(entry: dict[str, Any], code: Callable | None) -> Problem:
    spaces = []
    for what in ("controls", "parameters"):
        checks.within_limit(len(entry[what]), what)
        spaces.append({name: _read_prior(name, prior) for name, prior in entry[what].items()})
    if gap := entry["discrepancy"]:
        gap = Discrepancy(_read_prior(AMPLITUDE, gap["amplitude"]), _read_prior(LENGTH, gap["length"]))
    if code is None and entry["formula"] is not None:
        code = Formula(entry["formula"], list(spaces[0]), list(spaces[1]))
    return Problem(
        code,
        spaces[0],
        spaces[1],
        _read_prior(NOISE, entry["noise"]),
        vectorized=bool(entry["vectorized"]),
        discrepancy=gap,
        output=str(entry["output"]),
        units={name: str(unit) for name, unit in entry["units"].items()},
    )


def _record(data: dict[str, Any], problem: Problem) -> Record:
    d, p = len(problem.controls), len(problem.parameters)

    def vector(values: Any, size: int) -> Any:
        return checks.finite(checks.column(values, size, "An entry"), "An entry")

    checks.within_limit(max(len(data["runs"]), len(data["steps"])), "runs")
    checks.within_limit(len(data["measurements"]), "measurements")
    rows = checks.finite(
        np.array(data["measurements"], float).reshape(len(data["measurements"]), d + 2), "A measurement"
    )
    measurements = Measurements(rows[:, :d], rows[:, d], np.where(rows[:, -1] > 0, rows[:, -1], np.nan)).within_limits()
    settings, ensemble = Emulator(**data["emulator"]), checks.count(data["ensemble"], "emulators")
    check_settings(settings, d + p)
    record = Record(problem, checks.seed(data["seed"]), settings, ensemble, measurements)
    for run in data["runs"]:
        status = checks.option(run["status"], {s: s for s in (DONE, FAILED, ASKED, QUEUED)}, "status")
        y = float(vector(run["y"], 1)[0]) if status == DONE else np.nan
        record.runs.append(Run(vector(run["inputs"], d + p), str(run["origin"]), status, y, str(run["reason"])))
    for step in data["steps"]:
        entry, run, waiting = step["kernel"], int(step["run"]), tuple(map(int, step["waiting"]))
        checks.option(entry["name"], KERNELS, "kernel")
        lengths = vector(entry["lengths"], d + p)
        tilts = np.array([vector(entry["tilts"][term], d + p) for term in range(2)])
        weights = np.array([vector(entry["weights"][part], d + p) for part in range(4)])
        kernel = Kernel(entry["name"], lengths, weights, tilts, float(entry["nugget"]))
        in_order = all(0 <= index < run for index in waiting) and 2 <= run < len(record.runs)
        if not (in_order and 0 < step["measurements"] <= len(rows) and lengths.min() > 0 and kernel.nugget > 0):
            raise ValueError("a step does not fit the runs and measurements")
        x, theta = vector(step["x"], d), vector(step["theta"], p)
        record.steps.append(Step(str(step["strategy"]), x, theta, run, waiting, int(step["measurements"]), kernel))
    return record


class StudyFile:
    """The file of one study. It refuses to replace anything that this study did not itself read or write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._seen = Path(path).expanduser().resolve(), b""

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            self._seen = file.read(LARGEST + 1)
        return self._seen

    def write(self, record: Record, overwrite: bool = False) -> None:
        text = dumps(record)
        if not overwrite and self.path.exists() and self.path.read_bytes() not in (self._seen, b"", text.encode()):
            raise FileExistsError(
                f"{self.path.name} holds another study, or a later state of this one. Go on from it with "
                "Study.load(), choose another path, or replace it with save(path, overwrite=True)."
            )
        write_atomically(self.path, text)
        self._seen = text.encode()
