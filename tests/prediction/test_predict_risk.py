from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.numerics.uncertainty import jacobian
from lhm_helpers.validation import public_data


def test_only_those_still_at_risk_get_a_row(pbc, pbc_fit):
    risks = pbc_fit.predict_risk(pbc, 5, 3)
    assert risks["id"].tolist() == pbc.people.query("event_time > 5")["id"].tolist()
    assert (risks["lower"] < risks["risk"]).all()
    assert (risks["risk"] <= risks["upper"]).all()


def test_nothing_after_the_landmark_matters(pbc, pbc_fit):
    frame = public_data.pbc()
    frame.loc[frame["time"] > 5, "log_bili"] += 3
    changed = standard_cohort(frame.assign(event=1 - frame["event"]))
    pd.testing.assert_frame_equal(
        pbc_fit.predict_risk(changed, 5, 3), pbc_fit.predict_risk(pbc, 5, 3)
    )


def test_one_new_patient_needs_no_outcome(pbc, pbc_fit):
    one = public_data.pbc().query("id == 2").drop(columns=["event_time", "event"])
    alone = pbc_fit.predict_risk(lhm.read_cohort(one, id="id", time="time"), 5, 3)
    among_many = pbc_fit.predict_risk(pbc, 5, 3).query("id == 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, among_many)


def test_someone_who_cannot_be_predicted_keeps_a_row_that_says_why(pbc_fit):
    frame = pd.DataFrame({"id": [1, 2], "time": [6, 0], "log_bili": 1.0, "age": [50, None]})
    cohort = lhm.read_cohort(frame.assign(drug=1, female=1), id="id", time="time")
    risks = pbc_fit.predict_risk(cohort, 5, 3)
    assert risks["status"].tolist() == ["not measured by the landmark", "no value for 'age'"]
    assert risks["risk"].isna().all()


@pytest.mark.parametrize(("landmark", "horizon"), [(5, 0), (5, 30), (-1, 3), (np.nan, 1)])
def test_times_outside_the_follow_up_are_refused(pbc, pbc_fit, landmark, horizon):
    with pytest.raises(lhm.InputError, match="cannot predict"):
        pbc_fit.predict_risk(pbc, landmark, horizon)


@pytest.mark.parametrize("codes", [{}, {"competing_value": 1}])
def test_intervals_follow_from_the_slope_of_the_risk(codes):
    roles = {"id": "id", "time": "time", "event_time": "event_time", "event": "status"}
    cohort = lhm.read_cohort(public_data.pbc(), event_value=2, **roles, **codes)
    fit, one = (
        lhm.fit_joint(cohort, "log_bili ~ time", "age", knots=[6]),
        cohort.take(np.array([1])),
    )

    def link(risk):
        return np.log(-np.log1p(-risk.to_numpy()))

    slope = jacobian(
        lambda x: link(replace(fit, point=x).predict_risk(one, 5, 3)["risk"]), fit.point
    )
    risks = fit.predict_risk(one, 5, 3)
    reach = link(risks["upper"]) - link(risks["risk"])
    assert reach == pytest.approx(1.96 * fit.uncertainty.se(slope), rel=1e-3)
