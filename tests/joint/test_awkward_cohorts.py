"""Ordinary cohorts that the joint model's defaults must not take at face value."""

import numpy as np
import pandas as pd
import pytest
from joint_cases import VALUE, lines, z_of

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort

DAY = 1 / 365


def mean_risk(fit, cohort, landmark, horizon):
    return fit.predict_risk(cohort, landmark, horizon, intervals=False)["risk"].mean()


def observed(frame, landmark, horizon):
    end = frame.groupby("id")["event_time"].first()
    return (end[end > landmark] <= landmark + horizon).mean()


def with_early_deaths(time):
    frame = lines(1000, 1)
    frame.loc[frame["id"] < 80, ["event_time", "event"]] = time, 1
    return frame[frame["time"] <= frame["event_time"]]


def test_a_score_in_whole_numbers_with_a_ceiling_is_censored():
    frame = lines(1200, 2)
    cohort = standard_cohort(frame.assign(y=(27 + 3 * frame["y"]).round().clip(upper=30)))
    fit = lhm.fit_joint(cohort, "y ~ time")
    assert "'y' is taken as censored" in fit.notes[0]
    assert abs(z_of(fit, VALUE / 3)) < 3.3
    assert z_of(lhm.fit_joint(cohort, "y ~ time", family="normal"), VALUE / 3) > 3.3


def test_waiting_for_a_covariate_is_not_time_at_risk():
    frame = lines(3000, 3)
    bmi = pd.Series(np.random.default_rng(0).normal(27, 4, len(frame)))
    cohort = standard_cohort(
        frame.assign(bmi=bmi.mask((frame["id"] % 2 == 0) & (frame["time"] < 1)))
    )
    fit = lhm.fit_joint(cohort, "y ~ time", "bmi")
    assert sorted(set(fit.sample.entry)) == [0, 2]
    assert mean_risk(fit, cohort, 0, 2) == pytest.approx(observed(frame, 0, 2), rel=0.15)


def test_events_at_the_very_start_are_counted_and_asked_about():
    cohort = standard_cohort(with_early_deaths(0.0))
    with pytest.raises(lhm.InputError, match="give it a time above zero"):
        lhm.fit_joint(cohort, "y ~ time")
    fit = lhm.fit_joint(cohort, "y ~ time", at_risk_from="entry")
    assert fit.accounting().set_index("reason").loc["no time under follow-up", "events"] == 80
    assert fit.checks().set_index("check").loc["Events used", "verdict"] == "caution"


def test_a_burst_of_deaths_on_the_first_day_stays_on_that_day(tmp_path):
    frame = with_early_deaths(DAY)
    cohort = standard_cohort(frame)
    fit = lhm.fit_joint(cohort, "y ~ time")
    lhm.save_model(fit, tmp_path / "model.json", horizon=1, threshold=0.1)
    for model in (fit, lhm.load_model(tmp_path / "model.json")):
        assert mean_risk(model, cohort, 0, 2 * DAY) == pytest.approx(0.08, abs=0.01)
        assert mean_risk(model, cohort, 7 * DAY, 30 * DAY) < 0.01


def test_events_that_stop_early_leave_no_risk_after_them():
    frame = lines(1000, 4, lambda m, t, male: np.where(t < 6, np.log(0.08) + VALUE * m, -50))
    cohort = standard_cohort(frame)
    fit = lhm.fit_joint(cohort, "y ~ time")
    assert abs(z_of(fit)) < 3.3
    assert mean_risk(fit, cohort, 6.5, 3) < 0.01


def test_people_who_are_extreme_at_every_visit_are_real():
    frame = lines(600, 5)
    fit = lhm.fit_joint(
        standard_cohort(frame.assign(y=frame["y"] + 40 * (frame["id"] < 12))), "y ~ time"
    )
    assert (fit.visits, len(fit.wild_values())) == (len(frame), 0)


def test_one_value_in_twenty_five_may_have_slipped():
    frame = lines(600, 6).eval("y = y + 25")
    slipped = frame.index % 25 == 3
    with pytest.warns(lhm.FitWarning, match="set aside"):
        fit = lhm.fit_joint(standard_cohort(frame.assign(y=frame["y"] * 10.0**slipped)), "y ~ time")
    assert len(fit.wild_values()) == slipped.sum()
    assert abs(z_of(fit)) < 3.3


def test_check_ups_on_scattered_days_are_recognised_without_a_row_of_their_own():
    frame = lines(1500, 7, jitter=0.1)
    found = frame.groupby("id")["next_visit"].transform("last")
    cohort = standard_cohort(frame.assign(event_time=found))
    fit = lhm.fit_joint(cohort, "y ~ time")
    assert "since the person's visit before" in fit.notes[0]
    assert mean_risk(fit, cohort, 0, 1.5) == pytest.approx(observed(frame, 0, 1.5), rel=0.2)


@pytest.mark.parametrize("times", [[0, 0.25, 0.5], [0, 0.25, 0.5, 1, 2, 5]])
def test_a_reading_at_the_event_is_no_check_up_however_the_visits_are_spaced(times):
    frame = lines(800, 8, gap=0.25)
    at_event = frame.query("event == 1").groupby("id").tail(1).eval("time = event_time")
    rows = pd.concat([frame[frame["time"].isin(times)], at_event])
    assert np.isnan(lhm.fit_joint(standard_cohort(rows), "y ~ time").sample.after).all()


def test_a_drug_that_is_never_stopped_can_be_a_marker():
    frame = lines(300, 9)
    started = (frame["y"] > 1).groupby(frame["id"]).cummax()
    fit = lhm.fit_joint(standard_cohort(frame.assign(drug=1 * started)), "drug ~ time")
    assert "weak penalty" in " ".join(fit.notes)
    assert fit.row("association", "value")["lower"] > 0


def test_overdispersed_counts_fail_a_check():
    frame = lines(300, 10)
    counts = np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(3 + 0.4 * frame["m"])))
    cohort = standard_cohort(frame.assign(y=counts))
    verdicts = [
        lhm.fit_joint(cohort, "y ~ time", family=family, random="intercept")
        .checks()
        .set_index("check")
        .loc["Spread", "verdict"]
        for family in ("poisson", "negative_binomial")
    ]
    assert verdicts == ["caution", "pass"]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (["y ~ time", "double ~ time"], "'y' and 'double' have a correlation of 1.000"),
        (["y", "m"], "Give each marker a formula"),
        ("label ~ time", "recode its labels as 0 and 1"),
        (None, "from 1 to 25 markers"),
    ],
)
def test_markers_that_cannot_be_meant_are_refused(formula, cause):
    frame = lines(100, 11)
    frame = frame.assign(double=2 * frame["y"], label=np.where(frame["y"] > 0, "yes", "no"))
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_joint(standard_cohort(frame), formula)
