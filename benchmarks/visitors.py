"""What a class costs the server: several visitors arrive at once on loopback, then use the pages.

Run `python benchmarks/visitors.py` on Linux, with Chromium. It takes under two minutes on an idle machine.
The browsers share the machine with the server, so the waiting times are pessimistic.
"""

import argparse
import sys
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from calibviz.dashboards import PAGES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsing import Tab, launch_chromium, serve


def cpu_seconds(kernels: list[psutil.Process]) -> float:
    return sum(sum(kernel.cpu_times()[:2]) for kernel in kernels)


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=8)
    count = parser.parse_args().visitors
    with sync_playwright() as playwright, serve("--spare", str(count)) as server:
        browser = launch_chromium(playwright) or sys.exit("Install Chromium, and put it on the PATH.")
        server.wait_until_quiet()
        process = psutil.Process(server.process.pid)
        kernels = process.children()  # the spares, one for each visitor to come
        starting = cpu_seconds(kernels) / count
        tabs = [Tab(browser) for _ in range(count)]

        began = time.monotonic()
        for tab in tabs:
            tab.page.goto(server.url(page="prior", example="oscillator"), wait_until="commit")
        for tab in tabs:
            tab.page.locator(".cv-chart[data-draws]").first.wait_for()
        arrival = time.monotonic() - began
        server.wait_until_quiet()

        before, began, rounds = cpu_seconds(kernels), time.monotonic(), 2
        for round_ in range(rounds):
            for tab in tabs:
                tab.set("Noise σ", 0.04 + 0.01 * round_, wait=False)
            for tab in tabs:
                tab.wait_idle()
        together = (time.monotonic() - began) / rounds
        action = (cpu_seconds(kernels) - before) / rounds / count

        for slug in PAGES:  # one visitor goes on to every page
            assert not tabs[0].navigate(slug).alert
        peaks = sorted(map(peak_megabytes, kernels))
        shares = [kernel.memory_full_info().pss / 1e6 for kernel in kernels]
        rows = {
            "Peak resident memory of a visitor's kernel, least to most (target 300 MB)": (
                f"{peaks[0]:.0f} to {peaks[-1]:.0f} MB"
            ),
            "Memory for each visitor, with shared libraries divided among them": f"{sum(shares) / count:.0f} MB",
            "Peak memory of the server itself": f"{peak_megabytes(process):.0f} MB",
            "CPU time to start a kernel": f"{starting:.1f} s",
            "CPU time to answer a slider": f"{action:.2f} s",
            "From the common arrival until everyone has a chart": f"{arrival:.1f} s",
            "From a slider moved by everyone until all are redrawn": f"{together:.1f} s",
        }
        print(f"| {count} visitors, on {psutil.cpu_count()} cores | Measured |\n|---|---|")
        print("\n".join(f"| {label} | {value} |" for label, value in rows.items()))
        for tab in tabs:
            tab.assert_no_console_errors()


if __name__ == "__main__":
    main()
