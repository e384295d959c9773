"""Every form of the joint model survives saving, and its file holds no one person's data."""

import json

import numpy as np
import pandas as pd
import pytest
from joint_cases import COMPETING, lines, measured_as, usual_risk

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort


def one_marker(formula="y ~ time + male", hazard="age", family=None, risk=usual_risk, **options):
    frame = lines(200, 61, risk, jitter=0.3)
    frame = measured_as(family, frame) if family else frame
    cohort = standard_cohort(frame.assign(sex=np.array(["f", "m"])[frame["male"]]))
    return cohort, lhm.fit_joint(cohort, formula, hazard, family=family, **options)


def treated():
    cohort = standard_cohort(lhm.synthetic.Treated(people=200, rate=0.05).simulate(62))
    options = {"association": ["value", "area"], "association_by": "treated"}
    return cohort, lhm.fit_joint(cohort, "sbp ~ time + treated", "age + treated", **options)


def several(families, competing_rate=0.0, **options):
    settings = lhm.synthetic.SeveralMarkers(
        people=200, families=families, value=(0.6, -0.3), rate=0.05, competing_rate=competing_rate
    )
    cohort = standard_cohort(settings.simulate(63), **COMPETING if competing_rate else {})
    return cohort, lhm.fit_joint(cohort, ["y1 ~ time", "y2 ~ time"], "age", **options)


def quiet_at_first(m, t, male):
    return np.where(t < 3, -np.inf, usual_risk(m, t, male))


CASES = {
    "spline": one_marker,
    "quiet start": lambda: one_marker(risk=quiet_at_first),
    "piecewise": lambda: one_marker(baseline="piecewise"),
    "weibull": lambda: one_marker(baseline="weibull"),
    "strata": lambda: one_marker(baseline_by="sex"),
    "modifiers": lambda: one_marker(hazard="sex", association_by="sex + time"),
    "spline modifier": lambda: one_marker(association_by="spline(time, 2)"),
    "no association": lambda: one_marker(association="none"),
    "changing covariates": treated,
    "t": lambda: one_marker(family="t", random="intercept"),
    "censored": lambda: one_marker(family="censored", random="intercept"),
    "binary": lambda: one_marker(family="binary", random="intercept"),
    "poisson": lambda: one_marker(family="poisson", random="intercept"),
    "negative binomial": lambda: one_marker(family="negative_binomial", random="intercept"),
    "random spline": lambda: one_marker("y ~ spline(time, 2)", random="spline"),
    "correlated errors": lambda: several(("normal", "normal"), errors="correlated"),
    "mixed and competing": lambda: several(("normal", "binary"), 0.03, random="intercept"),
}


@pytest.fixture(scope="module", params=CASES)
def saved(request, tmp_path_factory):
    cohort, fit = CASES[request.param]()
    path = tmp_path_factory.mktemp("joint") / "model.json"
    lhm.save_model(fit, path, horizon=3, threshold=0.2)
    return cohort, fit, path


def test_risks_and_their_intervals_survive(saved):
    cohort, fit, path = saved
    model, some = lhm.load_model(path), cohort.take(range(30))
    for landmark, horizon in [(0, 3), (4, 5)]:
        found, expected = (each.predict_risk(some, landmark, horizon) for each in (model, fit))
        assert expected["upper"].count() >= 15
        pd.testing.assert_frame_equal(found, expected, atol=0.001, rtol=0)


def test_no_one_person_s_time_or_value_is_in_the_file(saved):
    cohort, _, path = saved
    stored = []
    json.loads(path.read_text(), parse_float=lambda text: stored.append(float(text)))
    visits = cohort.visits
    names = visits.columns.intersection(["time", "event_time", "y", "y1", "y2", "sbp"])
    people = visits.melt("id", names, value_name="cell").groupby("cell")["id"].nunique()
    own = people.index[people < 10].to_numpy(float)
    # A round number, such as the horizon, may be someone's by chance.
    own = own[own != own.round(1)]
    assert len(own) > 100
    assert len(stored) > 30
    assert not np.isclose(np.array(stored)[:, None], own, rtol=1e-9, atol=0).any()
