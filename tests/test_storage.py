import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import calibviz as cv

SINE = cv.examples.sine
FORMAT_1 = Path(__file__).parent / "saved" / "format-1.json"

KILLED = """
import os, sys, calibviz as cv
example, calls = cv.examples.sine, []
def code(x, theta):
    calls.append(x)
    if len(calls) == 29:
        os._exit(9)
    return example.problem.code(x, theta)
study = cv.Study(example.problem.replace(code=code), path=sys.argv[1], progress=False)
study.explore(20)
study.observe(*example.experiment())
study.refine(14)
"""


def test_a_killed_study_goes_on_as_if_it_had_not_been(tmp_path):
    path = tmp_path / "study.json"
    assert subprocess.run([sys.executable, "-c", KILLED, path], check=False).returncode == 9
    study, unbroken = cv.Study.load(path, code=SINE.problem.code), truth.study(SINE, acquired=14)
    assert (study.runs["status"] == "done").sum() == 28
    study.refine(6)
    assert path.read_text(encoding="utf-8") == unbroken.to_json()
    np.testing.assert_array_equal(study.posterior().samples, unbroken.posterior().samples)
    assert [file.name for file in tmp_path.iterdir()] == ["study.json"]


def test_format_1_opens_whole():
    text = FORMAT_1.read_text(encoding="utf-8")
    study = cv.Study.from_json(text, progress=False)
    assert json.loads(study.to_json()) == json.loads(text)
    assert study.runs["status"].value_counts().to_dict() == {"done": 26, "pending": 2, "failed": 1}
    assert len(study.replay(-1).choice.beta) == 6
    study.refine(2)
    low, high = study.posterior(mcmc=False).interval()[0]
    assert low < 212.68 < high


numbers = st.floats(-1e12, 1e12)
priors = st.sampled_from([(0, 1), stats.norm(1, scale=2), stats.loguniform(1e-3, 1), stats.beta(a=2, b=np.float64(3))])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.text(min_size=1).map("p{}".format),
    priors,
    st.booleans(),
    st.lists(numbers | st.just(np.nan), min_size=1),
    numbers,
)
def test_round_trip(name, prior, discrepancy, results, measured):
    noise = stats.halfnorm(scale=2) if discrepancy else 0.1
    study = cv.Study(cv.Problem(None, {"x": (0, 1)}, {name: prior}, noise, discrepancy=discrepancy), seed=None)
    x, theta = study.ask(len(results) + 1)
    study.tell(x[1:], theta[1:], results)
    study.observe(0.5, measured)
    study.observe(0.25, measured, noise=1e-7)
    loaded = cv.Study.from_json(study.to_json())
    pd.testing.assert_frame_equal(loaded.runs, study.runs, check_exact=True)
    pd.testing.assert_frame_equal(loaded.measurements, study.measurements, check_exact=True)
    np.testing.assert_array_equal(loaded.likelihood.unknowns.ranges, study.likelihood.unknowns.ranges)
    assert (loaded.seed, loaded.problem.parameters.names) == (study.seed, [name])


def test_a_prior_that_no_file_can_describe_comes_from_the_problem(tmp_path):
    problem = SINE.problem.replace(parameters={"θ": stats.rv_histogram(([1, 2], [5, 10, 15]))})
    cv.Study(problem, path=tmp_path / "s.json").explore(3)
    with pytest.raises(ValueError, match="problem="):
        cv.Study.load(tmp_path / "s.json")
    assert len(cv.Study.load(tmp_path / "s.json", problem=problem).runs) == 3


def test_no_study_is_overwritten_by_accident(tmp_path):
    path, study = tmp_path / "study.json", truth.study(SINE)
    study.save(path)
    study.refine(1)
    study.save(path)
    first, second = (cv.Study.load(path, code=SINE.problem.code) for _ in range(2))
    first.refine(1)
    kept = path.read_bytes()
    attempts = [
        lambda: cv.Study(SINE.problem, path=path),
        lambda: cv.Study(SINE.problem).save(path),
        lambda: study.save(path),
        lambda: second.explore(1),
    ]
    for attempt in attempts:
        with pytest.raises(FileExistsError, match=r"Study\.load"):
            attempt()
    assert path.read_bytes() == kept and len(second.runs) == 21
    study.save(path, overwrite=True)
    assert len(cv.Study.load(path).runs) == 21


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:900], "damaged"),
        (lambda text: "[" * 100_000, "not a calibviz study"),
        (lambda text: '{"cells": []}', "not a calibviz study"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade calibviz"),
        (lambda text: text.replace('"inputs": [', '"inputs": [1, ', 1), "damaged"),
        (lambda text: text.replace('"done"', '"lost"', 1), "damaged"),
        (lambda text: text.replace('"run": 20', '"run": 900'), "damaged"),
        (lambda text: text.replace('"lognorm"', '"describe"'), "damaged"),
    ],
)
def test_damaged_and_newer_files(damage, words):
    with pytest.raises(ValueError, match=words):
        cv.Study.from_json(damage(FORMAT_1.read_text(encoding="utf-8")))
