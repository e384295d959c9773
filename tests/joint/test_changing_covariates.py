"""A drug that a high reading starts: the truth, other layouts of the same data, and Cox's model."""

import numpy as np
import pandas as pd
import pytest
from joint_cases import assert_recovers
from statsmodels.duration.hazard_regression import PHReg

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort

SETTINGS = lhm.synthetic.Treated(people=800, visits=5, gap=2.0, chance=0.6, rate=0.05)
FORMULAS = "sbp ~ time + treated", "age + treated"


@pytest.fixture(scope="module")
def frame():
    return SETTINGS.simulate(21)


@pytest.fixture(scope="module")
def fit(frame):
    return lhm.fit_joint(standard_cohort(frame), *FORMULAS)


def start_stop(frame):
    stop = frame.groupby("id")["time"].shift(-1)
    return frame.assign(
        event_time=stop.fillna(frame["event_time"]), event=frame["event"] * stop.isna()
    )


def test_the_truth_is_recovered(fit):
    assert_recovers(fit, SETTINGS.truth())
    assert "not a causal effect" in " ".join(fit.notes)


@pytest.mark.parametrize("carried", [False, True])
def test_start_stop_rows_give_the_same_fit(frame, fit, carried):
    rows = start_stop(frame)
    if carried:
        rows["sbp"] = rows.groupby("id")["sbp"].ffill()
    other = lhm.fit_joint(standard_cohort(rows), *FORMULAS)
    assert other.visits == fit.visits
    pd.testing.assert_frame_equal(other.summary(), fit.summary(), rtol=1e-6)


def test_with_no_association_it_is_a_time_dependent_cox_model(frame):
    ours = lhm.fit_joint(standard_cohort(frame), *FORMULAS, association="none").hazard_ratios()
    rows = start_stop(frame)
    # PHReg counts a row as at risk at its own start, so each starts a moment later.
    cox = PHReg(
        rows["event_time"], rows[["age", "treated"]], rows["event"], entry=rows["time"] + 1e-7
    ).fit()
    assert ours["term"].tolist() == ["age", "treated"]
    assert np.abs((ours["estimate"] - cox.params) / cox.bse).max() < 0.1
    assert ours["se"].to_numpy() == pytest.approx(cox.bse, rel=0.01)


def test_a_prediction_never_reads_a_later_change(frame, fit):
    some = frame.query("id <= 60")
    assert some.query("time > 3").groupby("id")["treated"].nunique().max() == 2
    whole, so_far = (standard_cohort(rows) for rows in (some, some.query("time <= 3")))
    pd.testing.assert_frame_equal(fit.predict_risk(whole, 3, 5), fit.predict_risk(so_far, 3, 5))


def test_a_start_since_the_last_reading_counts_in_a_prediction(fit):
    rows = pd.DataFrame({"id": [1, 2, 2], "time": [0, 0, 1.0], "sbp": [150, 150, None]})
    new = lhm.read_cohort(rows.assign(treated=[0, 0, 1], age=60), id="id", time="time")
    untreated, treated = fit.predict_marker(new, 1, 4)["estimate"]
    assert treated - untreated == pytest.approx(fit.row("marker", "treated")["estimate"])
    assert fit.predict_risk(new, 1, 4)["risk"].diff().iloc[1] < 0


def test_age_at_each_visit_is_refused(frame):
    with pytest.raises(lhm.InputError, match="in step with time"):
        lhm.fit_joint(standard_cohort(frame.eval("age = age + time")), *FORMULAS)
