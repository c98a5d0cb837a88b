"""The figures of step 4 and of the comparative study, without any widget."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from walking import assert_valid, trace

import calibviz as cv
from calibviz import figures
from calibviz.figures.comparison import MEASURES, standings

HOSTILE = "</script><b>$title"


@pytest.fixture(scope="module")
def study():
    """A user's own problem: awkward names, a logarithmic prior and unknown noise."""
    calls = []

    def code(x, theta):
        calls.append(1)
        return np.exp(-theta[0] * x[0])

    problem = cv.Problem(code, {"t": (0, 2)}, {HOSTILE: stats.loguniform(0.1, 10)}, stats.uniform(0.01, 0.05))
    study = cv.Study(problem, ensemble=2, progress=False)
    study.explore(8)
    study.observe([0.3, 0.9, 1.7], [0.75, 0.39, 0.19])
    study.refine(3, "space-filling")
    study.calls = calls
    return study


def test_a_step_draws_the_scores_of_the_space_filling_rule():
    example = cv.examples.sine
    study = cv.Study(example.problem, ensemble=1, progress=False)
    study.explore(10)
    study.observe(*example.experiment())
    study.refine(3, "space-filling")
    drawn, runs = figures.step(study, 1), (study.runs[["x", "θ"]].to_numpy()[:11] - [0, 5]) / [1, 10]
    curve, x = trace(drawn["Alpha"], "α"), np.linspace(0, 1, 10)
    gaps = np.hypot(x[:, None] - runs[:, 0], (curve.x[:, None, None] - 5) / 10 - runs[:, 1]).min(axis=2).max(axis=1)
    assert curve.y == pytest.approx(gaps / gaps.max())
    star = trace(drawn["Runs"], "Choice")
    assert (star.x[0], star.y[0]) == tuple(study.runs.iloc[11, :2])
    for figure in drawn.values():
        assert_valid(figure)


def test_saved_steps_play_offline_and_keep_names_as_text(study, tmp_path, new_tab):
    path, calls = tmp_path / "steps.html", len(study.calls)
    figures.save_steps(study, path, title=HOSTILE, truth=[1.0])
    assert len(study.calls) == calls

    tab = new_tab()
    tab.context.set_offline(True)
    page = tab.page
    page.goto(path.as_uri())
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator("figure .xtitle").first.text_content() == HOSTILE
    assert "After the first 8 runs, the estimated distance" in page.locator("body > p").inner_text()
    chosen = (
        "document.querySelectorAll('figure > div')[2].querySelectorAll('.trace')[1]?.querySelectorAll('.point').length"
    )
    page.locator("input").press("End")
    assert "The budget is spent" in page.locator("body > p").inner_text()
    assert page.evaluate(chosen) == 3
    page.get_by_text("Back", exact=True).click()
    assert "That pair is run 11" in page.locator("body > p").inner_text()
    assert page.evaluate(chosen) == 2
    assert tab.requests == [path.as_uri()]


def test_saving_refuses_to_lose_a_file_or_to_write_an_empty_one(study, tmp_path):
    path = tmp_path / "steps.html"
    with pytest.raises(ValueError, match="refine"):
        figures.save_steps(study.before(0), path)
    path.write_text("a lecture")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        figures.save_steps(study, path)
    assert path.read_text() == "a lecture"


@pytest.fixture
def table():
    levels = [["information", "space-filling", HOSTILE], ["standard", "d-optimal"], range(5), [10, 20]]
    table = pd.MultiIndex.from_product(levels, names=["strategy", "design", "seed", "runs"]).to_frame(index=False)
    rng = np.random.default_rng(0)
    return table.assign(**{name: rng.uniform(0.01, 1, len(table)) for name in MEASURES})


@pytest.mark.parametrize("measure", MEASURES)
def test_comparison_draws_each_designs_own_medians_and_quartiles(table, measure):
    figure = figures.comparison(table.sample(frac=1, random_state=0).sort_values("design"), measure)
    assert_valid(figure)
    values = table[measure].to_numpy().reshape(3, 2, 5, 2)
    for axis, design in (("x", 1), ("x2", 0)):
        *band, line = [each for each in figure.data if "space-filling" in each.name and each.xaxis == axis]
        ordered = np.sort(values[1, design], axis=0)
        assert line.y == pytest.approx(ordered.mean(axis=0) if measure == "coverage" else ordered[2])
        assert [list(each.y) for each in band] == ([] if measure == "coverage" else [[*ordered[1], *ordered[3, ::-1]]])
    listed = [each.name for each in figure.data if each.showlegend is not False]
    assert sorted(listed) == ["&lt;/script&gt;&lt;b&gt;$title", "information", "space-filling"]
    best = standings(table, measure)[measure]
    assert best.iloc[0] == (best.max() if measure == "coverage" else best.min())


def test_a_strategy_keeps_its_colour_and_shares_it_with_none(table):
    def colours(rows):
        return {each.name: each.line.color for each in figures.comparison(rows).data}

    assert len(set(colours(table).values())) == 3
    alone = table.query("strategy == 'information'").assign(strategy="entropy")
    assert colours(alone)["entropy"] == colours(pd.concat([table, alone]))["entropy"]


def test_comparison_names_what_is_wrong(table):
    with pytest.raises(ValueError, match="distance"):
        figures.comparison(table, "distanse")
    with pytest.raises(ValueError, match="no column 'seed'"):
        figures.comparison(table.drop(columns="seed"))
    with pytest.raises(ValueError, match="no rows"):
        figures.comparison(table[:0])
