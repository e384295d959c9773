"""What a joint fit shows: its tables, its splines, and checks that fire on the faults they name."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic.one_marker import OneMarker


def failing(visits, formula="y ~ time + age + male", **options):
    checks = lhm.fit_joint(standard_cohort(visits), formula, "age + male", **options).checks()
    return set(checks.query("verdict != 'pass'")["check"])


@pytest.mark.parametrize("seed", range(5))
def test_a_right_model_passes_its_checks(seed):
    assert failing(OneMarker(people=400).simulate(seed)) == set()


def test_each_check_fires_on_its_own_fault():
    visits = OneMarker(people=600).simulate(0)
    assert "Wild values" in failing(visits.assign(y=visits["y"].mask(visits.index == 9, 15)))
    assert "Skewness" in failing(visits.assign(y=np.exp(0.6 * visits["y"])), keep_wild=True)
    assert "People used" in failing(visits.assign(y=visits["y"].mask(visits["id"] % 5 == 0)))
    assert "Events" in failing(OneMarker(people=150, rate=0.005).simulate(0))
    wavy = OneMarker(people=600, wave=1).simulate(0)
    assert "Shape of the trajectory" in failing(wavy)
    assert failing(wavy, "y ~ spline(time, 4) + age + male") == set()
    # Nobody dies in the first twenty years, and the baseline is held flat.
    late = visits.assign(event_time=visits["event_time"] + 20)
    assert "Shape of the hazard" in failing(late, knots=[])


def test_a_splines_curve_is_the_simulated_one_and_its_basis_is_not_shown():
    settings = OneMarker(wave=1)
    cohort = standard_cohort(settings.simulate(0))
    terms = lhm.terms(["time", "age", "male"], spline={"time": 5}, interactions=[["male", "time"]])
    fit = lhm.fit_joint(cohort, ("y", terms), "age + male")
    curves = fit.splines()
    assert curves["group"].unique().tolist() == ["male: 0", "male: 1"]

    def course(time):
        return settings.time * time + np.sin(2 * np.pi * time / 12)

    typical = fit.sample.cohort.visits["male"].mode()[0]
    men = (curves["group"] == "male: 1") - typical
    truth = course(curves["value"]) - course(curves["reference"]) + settings.male * men
    assert ((curves["estimate"] - truth).abs() <= 4 * curves["se"] + 0.03).all()
    assert "spline(" not in repr(fit) + fit._repr_html_()
    assert len(fit.plot_splines()[0].get_legend().get_texts()) == 2
    plt.close("all")


def test_a_splines_band_is_the_standard_error_of_a_straight_line_if_it_is_one(visits):
    cohort = standard_cohort(visits)
    straight = lhm.fit_joint(cohort, "y ~ time", "age").row("hazard", "age")
    curve = lhm.fit_joint(cohort, "y ~ time", "spline(age, 2)").splines()
    gap = (curve["value"] - curve["reference"]).abs()
    # A curve has one more parameter than the line, and so is never much surer.
    assert (curve["se"] >= 0.9 * straight["se"] * gap).all()
    assert (curve["se"] <= 2.5 * straight["se"] * gap).all()


def test_listed_interactions_are_a_formulas(visits):
    cohort = standard_cohort(visits.rename(columns={"male": "a b"}))
    pairs = [["A B", "time"], ["age", "a b"]]
    trend, hazard = lhm.terms(["time", "age", "a b"], ["age", "a b"], interactions=pairs)
    listed = lhm.fit_joint(cohort, ("y", trend), hazard).summary()
    written = lhm.fit_joint(
        cohort, "y ~ time + age + `a b` + `a b`:time + age:`a b`", "age * `a b`"
    )
    pd.testing.assert_frame_equal(listed, written.summary())


def test_a_table_is_a_data_frame_in_all_but_how_it_shows(visits):
    scan = lhm.scan_markers(standard_cohort(visits.rename(columns={"y": "<y>"})), "<y>")
    assert "<td>&lt;y&gt;</td>" in scan._repr_html_()
    for made in (scan.head(), scan.copy(), pickle.loads(pickle.dumps(scan))):
        assert type(made) is pd.DataFrame
        pd.testing.assert_frame_equal(made, pd.DataFrame(scan))
    scan["mine"] = 1
    assert "mine" in scan._repr_html_()
