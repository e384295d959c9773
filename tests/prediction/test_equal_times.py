"""Times that differ only by rounding give the answers of times that are equal."""

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint.cox import fit_carry_forward_cox
from lhm_helpers.synthetic.backward import Backward


@pytest.fixture(scope="module", params=["arithmetic", "float32"])
def pair(request):
    """A cohort with waves at 0.3, 0.6 and 0.9: with tidy times, and with untidy ones."""
    frame = Backward(people=400, wave=3).simulate(91).assign(start=lambda t: 3 * (t["id"] % 5 == 0))
    frame = frame.query("start < event_time")
    tidy, untidy = frame.copy(), frame.copy()
    for name in ("time", "event_time", "start"):
        tenths = frame[name].to_numpy(float)
        tidy[name] = tenths / 10
        # Such as 3 * 0.1 and 0.6 + 0.3, or a float that was saved again as a double.
        ways = [tenths * 0.1, (tenths - 3) / 10 + 0.3, tenths / 10]
        if request.param == "float32":
            ways[:2] = [(tenths / 10).astype(np.float32).astype(float)] * 2
        untidy[name] = np.choose((frame["id"] + len(name)) % 3, ways)
    assert (untidy["event_time"] != tidy["event_time"]).any()
    return standard_cohort(tidy, entry="start"), standard_cohort(untidy, entry="start")


def landmark_cox(cohort):
    return lhm.fit_landmark_cox(cohort, ["a", "age"], 0.6, 0.3)


FITS = {
    "landmark": landmark_cox,
    "baseline": lambda cohort: lhm.fit_baseline_cox(cohort, ["a", "age"], 0.6 + 0.3),
    "backward": lambda cohort: lhm.fit_backward(cohort, ["a ~ time"], "age", tau=0.6 + 0.3),
    "waves": lambda cohort: lhm.fit_backward(cohort, ["a ~ time"], tau=0.9, waves=[0.3, 0.6, 0.9]),
    "joint": lambda cohort: lhm.fit_joint(cohort, "b ~ time", "age", random="intercept"),
    "knots": lambda cohort: lhm.fit_joint(cohort, "b ~ time", knots=[0.3, 0.6], random="intercept"),
    "shared": lambda cohort: lhm.fit_shared_effects(cohort, "b ~ time", "age"),
    "carried forward": lambda cohort: fit_carry_forward_cox(cohort, "a", "age"),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_and_its_risks_do_not_depend_on_rounding(pair, name):
    tidy, untidy = map(FITS[name], pair)
    pd.testing.assert_frame_equal(untidy.summary(), tidy.summary(), atol=1e-3, rtol=1e-3)
    if hasattr(tidy, "predict_risk"):
        for landmark in (0.6, 0.2 * 3):
            found = untidy.predict_risk(pair[1], landmark, 0.3)
            pd.testing.assert_frame_equal(found, tidy.predict_risk(pair[0], 0.6, 0.3), atol=1e-4)


def test_the_landmark_model_keeps_the_events_at_the_end_of_its_horizon(pair):
    cohort = pair[1]
    fit, people = landmark_cox(cohort), cohort.people.query("event_time > 0.61")
    assert fit.events == people["event"].sum()
    risk = fit.predict_risk(cohort, 0.6, 0.3)["risk"]
    assert risk.mean() == pytest.approx(people["event"].mean(), abs=0.02)


def test_scores_do_not_depend_on_rounding(pair):
    risks = {"cox": lhm.fit_baseline_cox(pair[0], ["a"], 0.9).predict_risk(pair[0], 0.3, 0.6)}
    tidy, untidy = (lhm.score_risks(cohort, risks, 0.3, 0.6) for cohort in pair)
    pd.testing.assert_frame_equal(untidy, tidy, rtol=1e-12)
