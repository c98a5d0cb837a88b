import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).resolve().parents[1] / "docs" / "your-problem.md"


def test_the_examples_run_in_order_and_find_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for block in re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, variables)
    assert variables["posterior"].mean == pytest.approx([0.1, 85], rel=0.05)
    assert len(variables["resumed"].runs) == 20
    assert "Calibration of rate, start" in (tmp_path / "report.html").read_text(encoding="utf-8")
