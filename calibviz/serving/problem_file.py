"""Finding the `Problem` in a user's Python file."""

import runpy
import sys
import traceback
from pathlib import Path

from calibviz.problem import Problem


def load_problem(reference: str) -> Problem:
    """Run `FILE.py` and return its only Problem, or run `FILE.py:NAME` and return the one so named."""
    file, separator, name = reference.rpartition(".py:")
    path, name = (Path(f"{file}.py"), name) if separator else (Path(reference), "")
    if path.suffix != ".py" or not path.is_file():
        raise ValueError(f"{path} is not a Python file. Give a .py file that defines a calibviz.Problem.")
    sys.path.insert(0, str(path.resolve().parent))  # as `python FILE.py` does, for its neighbours
    try:
        variables = runpy.run_path(str(path))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{path} failed{where}: {type(error).__name__}: {error}") from error
    problems = {key: value for key, value in variables.items() if isinstance(value, Problem)}
    if not problems:
        raise ValueError(f"{path} defines no Problem. Add `problem = calibviz.Problem(...)` at its top level.")
    if not name and len(problems) == 1:
        (name,) = problems
    if name not in problems:
        raise ValueError(f"Name one of the problems in {path}, as in {path}:NAME. It has {', '.join(problems)}.")
    return problems[name]
