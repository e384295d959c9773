"""Formulas as someone who knows R writes them, and designs that bypass formulaic."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers import public_data
from lhm_helpers.cohort import design as designs
from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.knots import spline_knots
from lhm_helpers.cohort.markers import parse
from lhm_helpers.prediction.terms import StoredMarker, uses

FRAME = pd.DataFrame(
    {
        "id": [1, 1, 2, 2],
        "time": [0.0, 1, 0, 2],
        "age": [4.0, 9, 16, 25],
        "alk": [2.0, 3, 5, 7],
        "alk.phos": [1.0, 10, 100, 1000],
        "alk.size": [5.0, 6, 7, 8],
        "log.1": [3.0, 1, 4, 1],
        "ns": [1.0, 0, 0, 1],
        "kg/m^2": [20.0, 21, 22, 23],
    }
)
COHORT = lhm.read_cohort(FRAME, id="id", time="time")


def design(text, frame=FRAME):
    terms = Terms.of(text)
    return Design(terms, terms.frame(frame), len(frame))


def test_a_spline_has_the_knots_and_the_fitted_values_of_r():
    # R 4.2.2: lm(log_bili ~ ns(time, 3)), predicted at these times.
    pbc, times = public_data.pbc(), pd.DataFrame({"time": [0.0, 1, 5, 12, 20]})
    knots = [0, 0.9911291206, 3.9836819625, 14.1057934509]
    fitted = [0.5183419686, 0.5775617047, 0.6533857303, 0.6517341832, 0.6162947663]
    curve = design("spline(time, 3)", pbc)
    beta = np.linalg.lstsq(curve.values, pbc["log_bili"])[0]
    assert spline_knots(pbc["time"], 3) == pytest.approx(knots)
    assert uses(curve)[1][0].knots == pytest.approx(knots)
    assert curve.apply(times, 5) @ beta == pytest.approx(fitted)


@pytest.mark.parametrize(
    ("values", "knots"),
    [
        ([0] * 9 + [1, 2, 3, 4, 5, 6], [0, 2, 4, 6]),
        ([0, 1, 2, *[3] * 20, 4, 5, 6], [0, 2, 4, 6]),
        ([0, *[0.9] * 5, *[0.6 + 0.3] * 5, 2, 3], [0, 0.9, 2, 3]),
    ],
)
def test_ties_do_not_cost_a_spline_a_degree_of_freedom(values, knots):
    df = len(knots) - 1
    assert spline_knots(values, df) == pytest.approx(knots)
    curve = design(f"spline(x, df={df})", pd.DataFrame({"x": values}))
    assert np.linalg.matrix_rank(curve.values) == df + 1


def test_nor_do_knots_that_differ_but_have_too_few_values_between_them():
    values = np.repeat([0, 1, 2, 7, 8, 9, 10], [7, 11, 10, 1, 1, 1, 1])
    assert np.quantile(values, np.linspace(0, 1, 6))[:3] == pytest.approx([0, 0.2, 1])
    curve = design("spline(x, 5)", pd.DataFrame({"x": values}))
    assert np.linalg.matrix_rank(curve.values) == 6


def test_a_spline_of_too_few_values_is_refused_by_name():
    with pytest.raises(lhm.InputError, match=r"spline\(time, 3\).*4 different values, and has 3"):
        design("spline(time, 3)")
    with pytest.raises(lhm.InputError, match=r"spline\(ns, 2\).*3 different values, and has 2"):
        design(lhm.terms(["ns"], spline={"ns": 2}))


def test_a_spline_keeps_the_knots_and_bounds_that_it_is_given():
    curve = design("spline(age, knots=[10], lower_bound=0, upper_bound=30)")
    assert [state["knots"] for state in curve.spec.transform_state.values()] == [[0, 10, 30]]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("sqrt(age)", [2, 3, 4, 5]),
        ("np.sqrt(age)", [2, 3, 4, 5]),
        ("alk.phos", [1, 10, 100, 1000]),
        ("log(alk.phos)", np.log([1, 10, 100, 1000])),
        ("I(alk.size ** 2)", [25, 36, 49, 64]),
        ("I(log.1 ** 2)", [9, 1, 16, 1]),
        ("`kg/m^2`", [20, 21, 22, 23]),
        ("ns", [1, 0, 0, 1]),
    ],
)
def test_a_term_works_on_either_side_and_can_be_saved(text, values):
    marker, _ = parse(COHORT, f"{text} ~ time")
    stored = StoredMarker.model_validate_json(StoredMarker.of(marker).model_dump_json())
    assert design(text).values[:, 1] == pytest.approx(values)
    assert marker.values(COHORT) == pytest.approx(values)
    assert stored.restore().values(COHORT) == pytest.approx(values)


def test_a_dot_may_still_be_python():
    assert design("I(np.pi * age.clip(0, 5.5))").values[:2, 1] == pytest.approx(
        [4 * np.pi, 5.5 * np.pi]
    )


def test_a_spline_of_a_dotted_name_applies_to_new_rows():
    curve = design("spline(alk.phos, 2)")
    assert uses(curve)[1][0].knots == [1, 55, 1000]
    assert curve.apply(FRAME[["alk.phos"]].tail(1), 1) == pytest.approx(curve.values[-1:])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("age^2", "I(age ** 2)"),
        ("age ** 2", "I(age ** 2)"),
        ("age^-1", "I(age ** -1)"),
        ("I(age^2)", "I(age ** 2)"),
        ("log(age)^2", "I(log(age) ** 2)"),
        ("(age - 50)^2", "I((age-50) ** 2)"),
        ("(age + 1)^2", "I((age+1) ** 2)"),
        ("alk.phos^0.5", "I(`alk.phos` ** 0.5)"),
        ("ns(age, 3)", "spline(x, df)"),
        ("splines::ns(age, 3)", "spline(x, df)"),
        ("factor(age)", "C(x)"),
        ("as.factor(age)", "C(x)"),
        ("spline(age, 1)", "must be 2, 3, 4"),
        ("abs(age)", "np.abs()"),
        ("sqrt(age - 5)", "root of a negative number"),
    ],
)
def test_what_would_be_misread_is_refused_with_what_to_write(text, advice):
    with pytest.raises(lhm.InputError, match=re.escape(advice)):
        design(f"time + {text}")
    with pytest.raises(lhm.InputError, match=re.escape(advice)):
        parse(COHORT, f"{text} ~ time")


def test_a_power_of_several_terms_crosses_them_as_in_r():
    assert design("(age + alk)^2").names == ["Intercept", "age", "alk", "age:alk"]


def observed(text, frame, new):
    """All that a design shows, up to any refusal."""
    seen = []
    try:
        made = design(text, frame)
        seen += [made.names, made.values.tolist(), made.effects.tolist(), made.positions]
        seen += [made.products, made.splined, uses(made), made.levels, made.spec.column_names]
        for name in made.terms.columns:
            seen += [made.using(name).tolist(), made.variables_with(name)]
        for name in [*made.terms.columns, None]:
            seen.append(made.apply(made.terms.frame(new), len(new), using=name).tolist())
    except lhm.InputError as error:
        seen.append(str(error))
    return seen


@pytest.mark.parametrize("seed", range(60))
def test_products_of_numbers_come_out_as_formulaic_gives_them(seed, monkeypatch):
    rng, names = np.random.default_rng(seed), ["time", "a", "b c", "a:time", "n", "Intercept"]
    frame, new = (pd.DataFrame(rng.normal(size=(5, 6)), columns=names) for _ in range(2))
    for each in (frame, new):
        each["n"] = rng.integers(-3, 4, 5)
        if rng.random() < 0.2:
            each.iloc[rng.integers(5), rng.integers(3)] = rng.choice([np.nan, np.inf])
    if rng.random() < 0.2:
        new["a"] = new["a"].astype(rng.choice(["category", "float32", "bool"]))
    terms = [
        rng.choice([":", "*"]).join(f"`{name}`" for name in rng.choice(names, rng.integers(1, 4)))
        for _ in range(rng.integers(4))
    ]
    text = " + ".join([rng.choice(["0", "1"]) if terms else "1", *terms])
    quick = observed(text, frame, new)
    monkeypatch.setattr(designs, "_as_products", lambda formula: {})
    assert quick == observed(text, frame, new)


def test_products_of_numbers_never_reach_formulaic(monkeypatch):
    monkeypatch.delattr(Design, "_evaluate")
    made = design("time * age")
    assert made.apply(FRAME[["time", "age"]], 4, using="time")[-1].tolist() == [2, 50]
    assert [len(term) for term in uses(made)] == [0, 1, 1, 2]
    assert Terms("time * age").formula is made.terms.formula


def test_a_pickled_design_does_not_depend_on_what_was_asked_of_it():
    made = design("time * age")
    before = pickle.dumps(made)
    assert made.spec.column_names == ("Intercept", "time", "age", "time:age")
    assert pickle.dumps(made) == before
