"""What the benchmarks share. Import it first: it sets one BLAS thread before NumPy loads."""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import argparse  # noqa: E402
import json  # noqa: E402
import shutil  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable, Iterable, Sequence  # noqa: E402
from concurrent.futures import ProcessPoolExecutor  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

ROOT = Path(__file__).parents[1]


def reference(name: str) -> dict[str, Any]:
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


def options(description: str | None, seeds: int, choices: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", default=list(choices), help=f"any of: {', '.join(choices)}")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser.parse_args()


def over_seeds(function: Callable[[int], Any], given: argparse.Namespace) -> list[Any]:
    with ProcessPoolExecutor(given.jobs) as pool:
        return list(pool.map(function, range(given.seeds)))


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def header(*names: str) -> None:
    print()
    row(names)
    row(["---"] * len(names))


def row(cells: Sequence[Any]) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def photograph(figure: Any, path: Path) -> None:
    """Save a plotly figure as a picture, with the Chromium on the PATH."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 520})
        page.set_content(figure.update_layout(width=1180, height=500).to_html(config={"displayModeBar": False}))
        page.wait_for_selector(".main-svg")
        page.screenshot(path=path)
