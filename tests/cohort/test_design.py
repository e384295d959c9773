import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.design import Design, Terms, whitening

FRAME = pd.DataFrame({"time": np.linspace(0, 10, 40), "group": pd.Categorical(list("ab") * 20)})


def design(text):
    terms = Terms(text)
    return Design(terms, terms.frame(FRAME), len(FRAME))


def test_variables_are_found_inside_transforms():
    terms = Terms("center(age) + spline(time, 3):`a b` + np.log(dose) + C(site)")
    assert list(terms.columns) == ["a b", "age", "dose", "site", "time"]


def test_a_column_name_is_never_evaluated():
    name = "` + {1 / 0} + `"
    terms = Terms.of([name])
    assert Design(terms, terms.frame({name: [1.0, 2.0]}), 2).names == ["Intercept", name]


def test_a_spline_is_straight_beyond_the_data_and_leaves_room_for_the_intercept():
    fitted = design("spline(time, 3)")
    beyond = fitted.apply(pd.DataFrame({"time": [10.0, 15.0, 20.0]}), 3)
    assert np.diff(beyond, 2, axis=0) == pytest.approx(0, abs=1e-10)
    assert np.linalg.matrix_rank(fitted.values) == 4


@pytest.mark.parametrize(
    ("text", "new", "cause"),
    [
        ("group", {"group": ["c"]}, "never saw"),
        ("C(time)", {"time": [0.123]}, "never saw"),
        ("bs(time, df=4)", {"time": [11.0]}, r"spline\(time, 3\)"),
        ("I(time - np.mean(time))", {"time": [1.0]}, "depends on other rows"),
        ("np.log(time + 1)", {"time": [-1.0]}, "infinite or undefined"),
    ],
)
def test_new_rows_that_would_be_coded_wrongly_are_refused(text, new, cause):
    with pytest.raises(lhm.InputError, match=cause):
        design(text).apply(pd.DataFrame(new), 1)


def test_removing_a_column_removes_its_interactions():
    terms = Terms("time * `is male` + age").without(lambda name: name == "is male")
    assert list(map(str, terms.formula)) == ["1", "time", "age"]


def test_whitening_decorrelates_and_names_a_redundant_term():
    values = np.random.default_rng(0).normal(2000, 1, (50, 3))
    white = values @ whitening(values, "abc", "marker")
    assert white.T @ white / 50 == pytest.approx(np.eye(3), abs=1e-9)
    with pytest.raises(lhm.InputError, match="'d' is constant or"):
        whitening(np.column_stack([values, values[:, 0] - values[:, 1]]), "abcd", "marker")


@pytest.mark.parametrize(
    ("people", "visits", "expected"),
    [
        ([1, 12, 30], 15, ["site[T.a]", "site[T.b]"]),
        ([9, 30, 12], 2, ["site[T.a]", "site[T.c]"]),
        ([10, 12, 30], 1, ["site[T.b]", "site[T.c]"]),
        ([2, 3, 4], 1, ["site[T.b]", "site[T.c]"]),
    ],
)
def test_a_small_category_is_not_the_reference_however_many_its_visits(people, visits, expected):
    sites = pd.DataFrame({"site": pd.Categorical(np.repeat(["a", "b", "c"], people))})
    frame = sites.loc[sites.index.repeat(visits)]
    fitted = Design(Terms("site"), frame, len(frame))
    assert fitted.effect_names == expected
    assert fitted.apply(frame.astype(str), len(frame)) == pytest.approx(fitted.values)


def test_nor_is_a_small_code():
    frame = pd.DataFrame({"race": np.repeat([1.0, 2.0, 3.0], [1, 30, 12])})
    fitted = Design(Terms("C(race)"), frame, len(frame))
    assert fitted.effect_names == ["C(race)[T.1.0]", "C(race)[T.3.0]"]
    assert fitted.apply(frame.tail(1).copy(), 1).tolist() == [[1, 0, 1]]


def test_formulaic_still_describes_a_factor_as_we_read_it():
    (term,) = Terms("0 + `a b`:np.log(`c-d` + e)").formula
    found = [(factor.expr, factor.eval_method.value) for factor in term.factors]
    assert found == [("a b", "lookup"), ("np.log(`c-d` + e)", "python")]
    assert list(Terms("np.log(`c-d` + e)").columns) == ["c-d", "e"]
