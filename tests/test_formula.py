import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibviz.problem.formula import MAX_DEPTH, MAX_LENGTH, Formula

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def value(text, x=2.0, a=3.0, b=0.5):
    return Formula(text, ["x"], ["a", "b"])([x], [a, b])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*x^2 + b", 12.5),
        ("-x^2", -4),
        ("x^a^2", 512),
        ("x**-1", 0.5),
        ("2^-1", 0.5),
        ("1/2", 0.5),
        ("a − x × b", 2),
        ("a *\n exp (-b*x)", 3 / math.e),
        ("1.5e-1*x + 1.E1 + .5", 10.8),
        ("ln(e) + log(e) + log10(100)", 4),
        ("max(x, a, b) - min(x, 1)", 2),
        ("atan2(x, a) + arcsin(b)", math.atan2(2, 3) + math.pi / 6),
        ("erf(b) + gamma(a) + cos(pi)", math.erf(0.5) + 1),
    ],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


def test_names_may_be_keywords_greek_or_those_of_functions_and_constants():
    formula = Formula("lambda*θ₁ + gamma*gamma(e) + v0", ["e", "v0"], ["lambda", "θ₁", "gamma"])
    assert formula([4, 100], [2, 3, 5]) == 6 + 5 * 6 + 100


@pytest.mark.parametrize("text", ["a*x + b", "a", "7"])
def test_result_has_the_shape_of_all_inputs(text):
    assert value(text, x=np.ones((4, 1)), a=np.ones((1, 3))).shape == (4, 3)


def test_result_is_never_an_input():
    x = np.ones(3)
    assert not np.shares_memory(value("x", x=x), x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["9^9^9^9", "1/0", "log(-x)", "(-8)^0.5", "9" * 900])
def test_undefined_values_are_not_finite(text):
    assert not np.isfinite(value(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("y = a*x", "right-hand side"),
        ("2x", r"2\*x"),
        ("a x", "missing or doubled operator"),
        ("a(x + 1)", r"write a\*"),
        ("(a)(x)", "operator is missing"),
        ("A*x", "Did you mean 'a'"),
        ("sinn(x)", "Did you mean 'sin'"),
        ("exp + 1", "is a function"),
        ("sin(x, a)", "one argument, not 2"),
        ("max(x)", "two or more"),
        ("1,5*x", "with a point"),
        ("(a + x", "opens 1"),
        ("a # + b", "cannot contain '#'"),
        ("a // b", "cannot contain"),
        ("2j", "not a number"),
        ("x.real", "not plain arithmetic"),
        ("max(*x, a)", "not plain arithmetic"),
        ("print(x)", "no function"),
        ("a if x else b", "not a control"),
        ("x[0]", "cannot contain"),
        ("'x'", "cannot contain"),
        ("x" + "+x" * MAX_LENGTH, "the limit is"),
        ("-" * (MAX_DEPTH + 1) + "x", f"{MAX_DEPTH}"),
        ("-" * 990 + "x", f"{MAX_DEPTH}"),
        ("(" * 400 + "x" + ")" * 400, f"{MAX_DEPTH}"),
    ],
    ids=lambda item: item[:20],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        Formula(text, ["x"], ["a", "b"])


def test_wrong_names_and_counts():
    with pytest.raises(ValueError, match="name of its own"):
        Formula("x", ["x"], ["x"])
    with pytest.raises(ValueError, match="takes 1 controls and 1 parameters"):
        Formula("x", ["x"], ["a"])([1, 2], [])


def test_pickles_and_runs_in_threads():
    formula = pickle.loads(pickle.dumps(Formula("a*x^2", ["x"], ["a"])))
    assert formula.text == "a*x^2"
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: formula([i], [2]), range(200)))
    assert results == [2 * i * i for i in range(200)]


def _combine(parts):
    binary = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__}
    return st.one_of(
        st.builds(
            lambda op, u, v: (f"({u[0]}){op}({v[0]})", binary[op](u[1], v[1])),
            st.sampled_from(list(binary)),
            parts,
            parts,
        ),
        parts.map(lambda u: (f"tanh({u[0]})", math.tanh(u[1]))),
        parts.map(lambda u: (f"-cos({u[0]})^2", -(math.cos(u[1]) ** 2))),
    )


@seeded
@given(st.recursive(st.sampled_from([("x", 2.0), ("a", 3.0), ("b", 0.5), ("7", 7.0)]), _combine, max_leaves=8))
def test_agrees_with_plain_arithmetic(case):
    assert value(case[0]) == pytest.approx(case[1], abs=1e-8)


@seeded
@given(st.lists(st.sampled_from([*"xab()+-*/^,.e1 0_²", "sin(", "max(", "v0"]) | st.text(max_size=2), max_size=9))
def test_any_text_gives_a_number_or_a_clear_error(pieces):
    try:
        formula = Formula("".join(pieces), ["x"], ["a", "b"])
    except ValueError as error:
        assert type(error) is ValueError and str(error).endswith(".")
    else:
        assert isinstance(formula([2.0], [3.0, 0.5]), float)
