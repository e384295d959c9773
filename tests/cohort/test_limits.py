"""Cells beyond a detection limit keep their sides, and only a model that allows for them runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.markers import Marker, parse

ROLES = {"id": "id", "time": "t"}
REFUSAL = r"only a marker of fit_joint.*half, limit or missing"


def read(columns, **options):
    return lhm.read_cohort(pd.DataFrame(columns), detection_limits="censored", **ROLES | options)


def cells(cohort, name="y"):
    """The column as it was written."""
    signs = np.array(["<", "", ">"])[cohort.beyond(name) + 1]
    return [f"{sign}{value:g}" for sign, value in zip(signs, cohort.column(name), strict=True)]


@pytest.fixture
def cohort():
    y = ["0.5", ">500", "2", "<0.5", None]
    return read({"id": [2, 2, 1, 1, 3], "t": [0, 1, 1, 0, 0], "y": y, "x": [1, 2, 3, 4, 5]})


def test_a_file_gives_each_limit_and_its_side(tmp_path):
    (path := tmp_path / "a.csv").write_text("id;y;x\n1;< 0,5;1\n2;2,5;1\n3;≥500;1\n4;;1\n")
    cohort = lhm.read_cohort(path, id="id", detection_limits="censored")
    assert cells(cohort) == ["<0.5", "2.5", ">500", "nan"]
    assert cohort.beyond("X").tolist() == [0, 0, 0, 0]
    assert "beyond a detection limit (censored): 2 in 'y'" in cohort.notes[0]
    with pytest.raises(lhm.InputError, match="or to censored"):
        lhm.read_cohort(path, id="id").numbers("y")


def test_sides_follow_their_visits(cohort):
    assert cells(cohort) == ["<0.5", "2", "0.5", ">500", "nan"]
    assert cells(cohort.take(np.array([1, 0, 1]))) == ["0.5", ">500", "<0.5", "2", "0.5", ">500"]
    assert cells(cohort.keeping(cohort.time == 1)[0]) == ["2", ">500"]
    assert cells(cohort.histories(np.array([3, 0]))) == ["0.5", ">500", "<0.5"]
    assert cells(cohort.with_only(["y"])) == cells(cohort)
    assert cells(cohort.with_only(["x"]).with_column("y", cohort.column("y").array)) == cells(
        cohort
    )
    rebuilt = pd.DataFrame({"y": [np.nan, 2, 0.5, 500, np.nan]}, cohort.visits.index)
    assert cells(replace(cohort, visits=rebuilt)) == ["nan", "2", "0.5", ">500", "nan"]


def test_a_replaced_column_stays_censored(cohort):
    y = cohort.numbers("y", censored=True)
    assert cells(cohort.with_column("y", 2 * y)) == ["<1", "4", "1", ">1000", "nan"]
    assert cells(cohort.with_column("y", 1 / y)) == [">2", "0.5", "2", "<0.002", "nan"]
    with pytest.raises(lhm.InputError, match="only rise or only fall"):
        cohort.with_column("y", np.abs(y - 2))


def test_pooled_studies_keep_their_own_sides(cohort):
    plain, other = (read({"id": [1], "t": [0], "Y": [cell]}) for cell in ("0.5", "<1"))
    pooled = lhm.pool_cohorts({"a": cohort, "b": plain, "c": other})
    assert cells(pooled) == [*cells(cohort), "0.5", "<1"]


def test_each_wave_of_a_wide_table_has_its_own_side():
    waves = {"y_1": ["<1", "1"], "y_2": [1, 4], "y_3": [None, ">9"]}
    cohort = read({"id": [1, 2], **waves}, time="wave", wide=["y"])
    assert cells(cohort) == ["<1", "1", "1", "4", ">9"]


def test_merged_rows_keep_a_side_and_a_limit_is_not_its_value():
    rows = {"id": [1, 1, 1, 2, 2], "t": 0, "x": [3, None, None, 4, None]}
    assert cells(read(rows | {"y": [None, "<1", "< 1.0", "1", None]})) == ["<1", "1"]
    clash = {"id": 1, "t": 0, "y": ["<1", "1"]}
    assert cells(read(clash, same_time="keep")) == ["<1", "1"]
    with pytest.raises(lhm.InputError, match="disagree in 'y'"):
        read(clash)


def test_people_with_no_visit_keep_the_sides_of_their_facts():
    people = pd.DataFrame({"id": [1, 2, 3, 4], "end": 5, "died": 1, "z": ["2", ">8", "<1", "3"]})
    visits = {"id": [1, 1, 2], "t": [0, 1, None], "y": ["<1", "2", "3"]}
    cohort = read(visits, subjects=people, event_time="end", event="died")
    assert cohort.covariate("z").tolist() == [2, 2]
    assert cells(cohort.with_unvisited(), "z") == ["2", "2", ">8", "<1", "3"]
    assert cells(cohort.with_unvisited()) == ["<1", "2", "nan", "nan", "nan"]


def test_a_limit_is_never_a_code_for_missing():
    rows = {"id": range(32), "t": 0, "y": [*map(str, range(20, 50)), ">999", "999"]}
    assert read(rows).suspect == {"y": (999,)}
    for declared, last in [("missing", "nan"), ("real", "999")]:
        cohort = read(rows, **{declared: [999]})
        assert (cells(cohort)[-2:], cohort.suspect) == ([">999", last], {})


def test_other_uses_are_refused(cohort):
    for use in (cohort.numbers, cohort.covariate, cohort.first):
        with pytest.raises(lhm.InputError, match=REFUSAL):
            use("y")
    for formula in ("y ~ time", "log(y) ~ time", ("y", ["time"])):
        with pytest.raises(lhm.InputError, match=REFUSAL):
            parse(cohort, formula)[0].values(cohort)
    for option in ({"age": "y"}, {"categories": ["y"]}):
        with pytest.raises(lhm.InputError, match=REFUSAL):
            read({"id": [1, 2], "t": 0, "y": ["70", ">89"]}, **option)


@pytest.mark.parametrize(
    ("left", "first", "sign"), [("y", 0.5, 1), ("log(y)", np.log(0.5), 1), ("I(1 / y)", 2, -1)]
)
def test_a_marker_has_the_sides_of_its_column(cohort, left, first, sign):
    marker, _ = parse(cohort, f"{left} ~ time", may_be_censored=True)
    assert marker.values(cohort)[0] == pytest.approx(first)
    assert marker.beyond(cohort).tolist() == [-sign, 0, 0, sign, 0]
    assert marker.beyond(cohort.histories(np.array([0]))).tolist() == [-sign]


def test_a_marker_whose_side_is_unknown_is_refused(cohort):
    for left, message in [("I(y / x)", "other columns"), ("I((y - 2) ** 2)", "only rise")]:
        with pytest.raises(lhm.InputError, match=message):
            parse(cohort, f"{left} ~ time", may_be_censored=True)[0].beyond(cohort)
    for marker in (Marker("x"), parse(cohort, "I(x + t) ~ time")[0]):
        assert marker.beyond(cohort).tolist() == [0] * 5


def test_table_one_says_that_it_counts_limits():
    cohort = read({"id": range(40), "t": 0, "y": ["<2", "4"] * 20})
    table = lhm.describe(cohort, ["y"]).set_index("Characteristic")
    assert table.loc["y with limits as values, mean (SD)", "Everyone"] == "3.00 (1.01)"
