"""Past each limit the refusal must come before the work: the operating system caps memory and CPU time here."""

import os
import subprocess
import sys

SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import numpy as np
import calibviz as cv
from calibviz.problem.formula import Formula

study = cv.Study(cv.examples.sine.problem, progress=False)
many, bounds = np.linspace(0, 1, 10**6), {f"v{j}": (0, 1) for j in range(10**5)}
attempts = [
    lambda: study.explore(10**9),
    lambda: study.refine(10**9),
    lambda: study.ask(10**9),
    lambda: study.tell(many, 5 + many, many),
    lambda: study.observe(many, many),
    lambda: study.observe(many[:100_000], many[:100_000]),
    lambda: study.design(10**9, exact=True),
    lambda: study.design(2, candidates=many, exact=True),
    lambda: study.score(many, exact=True),
    lambda: study.scorer(exact=True).pairs(many),
    lambda: study.posterior(ess=10**9),
    lambda: cv.Study(study.problem, ensemble=10**9),
    lambda: cv.Emulator().fit(many[:, None], many),
    lambda: cv.Problem(None, {"x": (0, 1)}, bounds, 1),
    lambda: cv.Problem(None, bounds, {"t": (0, 1)}, 1),
    lambda: Formula("x+" * 10**6 + "t", ["x"], ["t"]),
]
for attempt in attempts:
    try:
        attempt()
        print("accepted")
    except ValueError as error:
        print(error)
print(study)
"""


def test_refusals_need_little_memory_or_time_and_change_nothing():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each BLAS thread reserves memory of its own
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    *messages, study = result.stdout.splitlines()
    assert len(messages) == 16 and all("limit" in message for message in messages), messages
    assert study.startswith("Study(0 runs, 0 measurements")
