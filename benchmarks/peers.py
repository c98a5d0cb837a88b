"""The accuracy and speed tables, against the targets: uv run --group benchmarks benchmarks/peers.py"""

import subprocess
import sys

import common  # isort: skip
import accuracy
import speed

PARTS = ("accuracy", "speed", "browser")

if __name__ == "__main__":
    given = common.options(__doc__, 20, PARTS)
    if "accuracy" in given.only:
        accuracy.report(given)
    if "speed" in given.only:
        speed.report()
    if "browser" in given.only:
        subprocess.run([sys.executable, common.ROOT / "benchmarks" / "browser.py"], check=True)
