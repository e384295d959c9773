"""Codes for missing, value labels, categories and detection limits."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from clean import CLEAN, ROLES, assert_clean, stata

import lhm_helpers as lhm
from lhm_helpers.cohort import columns
from lhm_helpers.cohort.codes import likely_codes
from lhm_helpers.cohort.reading.read import standard_cohort


@pytest.mark.parametrize(
    ("rule", "values"),
    [("half", [0.25, 2, 500]), ("limit", [0.5, 2, 500]), ("missing", [np.nan, 2, np.nan])],
)
def test_values_beyond_a_detection_limit_need_a_rule(tmp_path, rule, values):
    (path := tmp_path / "a.csv").write_text("id;y;x\n1;< 0,5;1\n2;2;1\n3;>500;1\n")
    assert lhm.read_cohort(path, id="id", detection_limits=rule).column(
        "y"
    ).tolist() == pytest.approx(values, nan_ok=True)
    for use in (columns.numbers, columns.as_covariate):
        with pytest.raises(lhm.InputError, match="set detection_limits"):
            use(lhm.read_cohort(path, id="id").column("y"))


def test_a_stray_word_is_refused_until_it_is_declared_missing():
    frame = pd.DataFrame({"y": ["1.5", "refused", "2"], "band": ["<50", ">=50", "<50"]})
    with pytest.raises(lhm.InputError, match="Found: refused"):
        columns.as_covariate(lhm.read_cohort(frame).column("y"))
    assert columns.as_covariate(lhm.read_cohort(frame).column("band")).nunique() == 2
    assert lhm.read_cohort(frame, missing=["Refused"]).column("y").dropna().tolist() == [1.5, 2]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_codes_are_honoured(tmp_path, suffix):
    frame = CLEAN.assign(
        site=[1, 1, 2, 2, 2],
        died=[2, 2, 1, 1, 2],
        male=[1, 1, 0, 0, 1],
        sbp=[120, 999, 130, 140, 150],
        mood=[1, 2, 3, 4, 5],
    )
    labels = {
        "site": {1: "Tübingen", 2: "Ulm"},
        "died": {1: "Alive", 2: "Dead"},
        "male": {0: "No", 1: "Yes"},
    }
    labels |= {"sbp": {999: "Refused"}, "mood": {1: "Low", 5: "High"}}
    path = str(tmp_path / f"a.{suffix}")
    if suffix == "sav":
        pyreadstat.write_sav(
            frame.fillna(-9), path, variable_value_labels=labels, missing_ranges={"y": [-9]}
        )
    else:
        coded = frame.assign(y=frame["y"].astype(object).fillna("a"))
        pyreadstat.write_dta(
            coded, path, variable_value_labels=labels, missing_user_values={"y": ["a"]}
        )
    for event in ("dead", 2):
        assert_clean(cohort := lhm.read_cohort(path, **ROLES, event_value=event))
    assert cohort.constant("male").tolist() == [1, 0, 1]
    assert cohort.column("mood").tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(lhm.InputError, match=r"999 \(Refused\)"):
        columns.numbers(cohort.column("sbp"))
    plain = lhm.read_cohort(
        path, **ROLES, event_value=2, missing={"sbp": [999]}, value_labels=False
    )
    assert (plain.column("sbp").max(), plain.column("site").max()) == (150, 2)


def test_a_missing_code_matches_a_date_a_single_precision_number_and_a_label(tmp_path):
    frame = pd.DataFrame(
        {"id": 1, "seen": pd.to_datetime(["1900-01-01", "2010-01-01", "2011-01-01"])}
    )
    frame = frame.assign(bmi=np.array([20, 99.9, 30], "f4"), smokes=[1, 2, 9])
    frame.to_stata(
        tmp_path / "a.dta",
        write_index=False,
        value_labels={"smokes": {1: "No", 2: "Yes", 9: "Refused"}},
    )
    cohort = lhm.read_cohort(
        tmp_path / "a.dta", id="id", time="seen", missing={"1900-01-01", 99.9, "refused"}
    )
    assert cohort.time == pytest.approx([0, 1], abs=0.01)
    assert cohort.visits[["bmi", "smokes"]].isna().to_numpy().tolist() == [
        [True, False],
        [False, True],
    ]


def test_a_labelled_code_among_measurements_is_refused_even_inside_their_range_or_in_a_role(
    tmp_path,
):
    path = stata(
        tmp_path,
        "a",
        {"cac": {999: "Not scanned"}, "age": {99: "Unknown"}},
        cac=[0, 999, 2400],
        age=[50, 99, 95],
    )
    with pytest.raises(lhm.InputError, match="Unknown"):
        lhm.read_cohort(path, age="age")
    with pytest.raises(lhm.InputError, match="Not scanned"):
        columns.numbers(lhm.read_cohort(path).column("cac"))


def test_labels_keep_their_order_and_meaning_across_studies_and_waves(tmp_path):
    smoking = {0: "Never", 1: "Former", 2: "Current"}

    def study(name, sexes, codes):
        path = stata(
            tmp_path,
            name,
            {"sex": dict(enumerate(sexes)), "smokes": smoking},
            id=[1, 2],
            sex=[0, 1],
            smokes=codes,
        )
        return lhm.read_cohort(path, id="id")

    north = study("north", ["Female", "Male"], [0, 1])
    pooled = lhm.pool_cohorts({"N": north, "S": study("south", ["female", "male"], [2, 1])})
    assert pooled.column("smokes").cat.categories.tolist() == list(smoking.values())
    with pytest.raises(lhm.InputError, match="labelled both 'Female' and 'Male'"):
        lhm.pool_cohorts({"N": north, "S": study("south", ["Male", "Female"], [2, 1])})
    labels = {"s_1": smoking, "s_2": smoking, "t_1": {0: "Baseline"}, "t_2": {2: "Year 2"}}
    wide = stata(
        tmp_path, "wide", labels, id=[1, 2], s_1=[1, 1], s_2=[0, 2], t_1=[0, 0], t_2=[2, 2]
    )
    cohort = lhm.read_cohort(wide, id="id", time="t", wide=["s", "t"])
    assert cohort.column("s").cat.codes.tolist() == [1, 0, 1, 2]


def test_labels_apply_to_codes_that_are_stored_as_text(tmp_path):
    path = str(tmp_path / "a.sav")
    pyreadstat.write_sav(
        CLEAN.assign(site=["1", "1", "2", "2", "3"]),
        path,
        variable_value_labels={"site": {"1": "Ulm", "2": "Bonn", "3": "Kiel"}},
    )
    sites = lhm.read_cohort(path, **ROLES).constant("site")
    assert sites.tolist() == ["Ulm", "Bonn", "Kiel"]


def measurements(kind, size, rng):
    draws = {
        "diastolic": lambda: rng.normal(78, 11, size),
        "low diastolic": lambda: np.append(rng.normal(68, 5, size), 99),
        "even diastolic": lambda: np.append(rng.normal(40, 5, size).round() * 2, [99] * 6),
        "saturation": lambda: np.minimum(rng.normal(98, 1.3, size), 100),
        "age": lambda: rng.uniform(65, 100, size),
        "glucose": lambda: rng.lognormal(4.6, 0.2, size),
        "calcium": lambda: rng.lognormal(4, 2, size) * rng.integers(0, 2, size),
        "change": lambda: rng.normal(3, 4, size),
        "scale": lambda: rng.integers(-3, 4, size),
        "effect coded": lambda: rng.choice([-1, 1], size),
        "children": lambda: rng.poisson(2, size),
    }
    return np.round(draws[kind]()).astype(float)


def codes_in(values):
    return likely_codes(pd.Series(values), np.arange(len(values)))


@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize(
    "kind",
    [
        *["diastolic", "low diastolic", "even diastolic", "saturation", "age", "glucose"],
        *["calcium", "change", "scale", "effect coded", "children"],
    ],
)
def test_real_values_are_never_codes(kind, size):
    for seed in range(20):
        assert codes_in(measurements(kind, size, np.random.default_rng(seed))) == []


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("diastolic", [-9, 888, 999]),
        ("calcium", [-9, -1, 999]),
        ("children", [77, 99]),
        ("change", [-99]),
        ("effect coded", [9]),
    ],
)
def test_codes_are_found_beyond_the_measurements_or_heaped_among_them(kind, codes):
    values = measurements(kind, 2000, np.random.default_rng(1))
    assert codes_in(np.append(values, np.repeat(codes, 30))) == codes


@pytest.fixture
def coded(visits):
    return visits.assign(y=visits["y"].mask(visits.index % 50 == 7, 999), unused=-9)


FITS = {
    "joint": lambda cohort: lhm.fit_joint(cohort, "y ~ time"),
    "expression": lambda cohort: lhm.fit_joint(cohort, "np.exp(y / 1000) ~ time"),
    "covariate": lambda cohort: lhm.fit_joint(cohort, "true_y ~ time", ["y"]),
    "scan": lambda cohort: lhm.scan_markers(cohort, ["true_y", "y"]),
    "process": lambda cohort: lhm.fit_stochastic_process(cohort, "y"),
    "backward": lambda cohort: lhm.fit_backward(cohort, "y ~ time", tau=5),
    "cox": lambda cohort: lhm.fit_landmark_cox(cohort, ["y"], 2, 2),
    "calcium": lambda cohort: lhm.fit_calcium(cohort, "y"),
    "composite": lambda cohort: lhm.fit_composite(cohort, ["y", "true_y"], "age"),
    "pooled": lambda cohort: lhm.fit_pooled(lhm.pool_cohorts({"a": cohort, "b": cohort}), ["y"]),
}


@pytest.mark.parametrize("model", FITS)
def test_an_undeclared_code_stops_every_model(coded, model):
    with pytest.raises(lhm.InputError, match=re.escape("{'y': [999]}")):
        FITS[model](standard_cohort(coded, age_at_entry="age"))


def test_a_code_is_declared_missing_or_real(coded):
    gaps = (coded["y"] == 999).sum()
    for missing in (999, "-9, 999", {"Y": "999"}):
        assert np.isnan(standard_cohort(coded, missing=missing).numbers("y")).sum() == gaps
    assert (standard_cohort(coded, real={"y": [999]}).numbers("y") == 999).sum() == gaps


def test_a_code_in_a_clock_is_refused_but_a_screening_visit_is_not(visits):
    with pytest.raises(lhm.InputError, match=re.escape("{'event_time': [999]}")):
        standard_cohort(visits.assign(event_time=visits["event_time"].mask(visits["id"] == 5, 999)))
    days = pd.DataFrame({"id": np.repeat(range(30), 4), "time": [-7, 0, 1, 7] * 30})
    assert len(lhm.read_cohort(days, id="id", time="time").visits) == 120


def test_a_declared_code_that_matches_no_cell_is_reported(coded):
    notes = standard_cohort(coded, missing=[999, 888], real={"age": 99}).notes
    assert "Codes under `missing` that match no cell: 888." in notes
    assert "Codes under `real` that match no cell: 99 in 'age'." in notes


def test_category_codes_get_a_coefficient_each(visits):
    frame = visits.assign(race=np.array([1, 2, 10, 99])[visits["id"] % 4])
    fit = lhm.fit_joint(standard_cohort(frame, categories=["race"]), "y ~ time", ["race"])
    terms = fit.summary().query("part == 'hazard'")["term"]
    assert terms.tolist() == ["race[T.2]", "race[T.10]", "race[T.99]"]
    with pytest.raises(lhm.InputError, match="is the event column"):
        standard_cohort(frame, categories="event")


def test_labels_in_another_letter_case_are_one_category_unless_they_are_genotypes():
    frame = pd.DataFrame({"sex": ["Male", "male", "Male", "F"], "gene": ["AA", "Aa", "aa", "?"]})
    cohort = lhm.read_cohort(frame)
    assert cohort.constant("sex").tolist() == ["Male", "Male", "Male", "F"]
    with pytest.raises(lhm.InputError, match="letter case"):
        cohort.constant("gene")
    assert lhm.read_cohort(frame, categories="gene").constant("gene").nunique() == 4
    other = lhm.read_cohort(frame.assign(sex="f", id=range(4)), id="id")
    pooled = lhm.pool_cohorts(
        {"a": lhm.read_cohort(frame.assign(id=range(4)), id="id"), "b": other}
    )
    assert pooled.constant("sex").nunique() == 2


@pytest.mark.parametrize("in_the_file", [True, False])
def test_a_labelled_missing_code_leaves_a_yes_or_no_column_as_numbers(tmp_path, in_the_file):
    pyreadstat.write_sav(
        pd.DataFrame({"id": [1, 2, 3], "smokes": [0, 1, 9]}),
        path := str(tmp_path / "a.sav"),
        variable_value_labels={"smokes": {0: "No", 1: "Yes", 9: "Refused"}},
        missing_ranges={"smokes": [9]} if in_the_file else None,
    )
    cohort = lhm.read_cohort(path, missing=() if in_the_file else ["refused"])
    assert cohort.numbers("smokes") == pytest.approx([0, 1, np.nan], nan_ok=True)
