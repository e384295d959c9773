"""The compiled likelihood against a plain one, and its derivatives against differences."""

import numpy as np
import pytest
from plain_joint import FORMULAS, Person, PlainJoint

import lhm_helpers as lhm
from lhm_helpers import public_data
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint.engine.likelihood import Likelihood
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.numerics.uncertainty import jacobian
from lhm_helpers.synthetic.one_marker import OneMarker


def likelihood_of(fit, rule):
    design = fit.model.design(fit.sample)
    return Likelihood(design, fit.baseline, fit.sample, Rule(*rule), fit.penalty)


def late_entrants(competing=False):
    settings = OneMarker(people=120, late=0.5, rate=0.05, competing_rate=0.04 * competing)
    frame = settings.simulate(3)
    return frame, standard_cohort(
        frame, **{"event_value": 1, "competing_value": 2} if competing else {}
    )


@pytest.mark.parametrize(
    ("competing", "options"),
    [
        (False, {}),
        (False, {"association": ["slope", "area"]}),
        (False, {"association": "mean", "random": "intercept"}),
        (True, {}),
    ],
)
def test_the_likelihood_and_risks_match_brute_force(competing, options):
    frame, cohort = late_entrants(competing)
    fit = lhm.fit_joint(cohort, *FORMULAS, knots=[4, 8], **options)
    plain = PlainJoint(fit)
    assert fit.loglik == pytest.approx(plain.loglik(frame), abs=0.01)
    for row in fit.predict_risk(cohort, 3, 4).dropna().head(2).itertuples():
        assert row.risk == pytest.approx(plain.risk(frame[frame["id"] == row.id], 3, 4), abs=1e-4)


def test_a_strong_association_in_few_people_is_integrated_at_its_mode():
    """In the 36 men of the PBC trial, a death can pull an integrand far from the visits' peak."""
    men = public_data.pbc().query("female == 0")
    fit = lhm.fit_joint(standard_cohort(men), "albumin ~ time + drug + age", "drug + age")
    likelihood = likelihood_of(fit, (41, 8))
    point = fit.point.copy()
    point[fit.model.layout.alpha] *= 1.5
    expected = jacobian(lambda x: likelihood(x).value, point)
    assert likelihood(point).gradient == pytest.approx(expected, abs=0.05)


def away_from_the_maximum(fit, rule):
    nudge = np.random.default_rng(0).normal(0, 0.05, len(fit.point))
    return likelihood_of(fit, rule), fit.point + nudge


def test_derivatives_match_differences():
    fit = lhm.fit_joint(late_entrants(True)[1], *FORMULAS, knots=[6], association=["value", "area"])
    likelihood, point = away_from_the_maximum(fit, (21, 3))
    local = likelihood(point)
    assert local.gradient == pytest.approx(jacobian(lambda x: likelihood(x).value, point), abs=1e-3)
    assert local.hessian == pytest.approx(
        jacobian(lambda x: likelihood(x).gradient, point), abs=0.02
    )
    assert likelihood.person_scores(point).sum(axis=0) == pytest.approx(local.gradient)


def test_eliminating_the_jumps_gives_the_full_newton_step():
    frame, _ = late_entrants(True)
    tied = frame.assign(event_time=np.ceil(frame["event_time"]))
    cohort = standard_cohort(tied, event_value=1, competing_value=2)
    fit = lhm.fit_shared_effects(cohort, "y ~ time", "age", random="slope", waves=False)
    likelihood, point = away_from_the_maximum(fit, (15, 3))
    size = fit.model.layout.size

    def gradient(at):
        _, totals = likelihood.totals(at)
        later = totals.level_gradient[:0:-1].cumsum(axis=0)[::-1]
        moves = np.diff(likelihood.baseline.levels(at[size:]), axis=0)
        return np.append(totals.gradient, fit.baseline.events + (moves * later).sum(axis=1))

    assert gradient(point) == pytest.approx(
        jacobian(lambda x: likelihood(x).value, point), abs=2e-3
    )
    local = likelihood(point)
    step, _ = local.widen(np.linalg.solve(-local.hessian, local.gradient))
    assert step == pytest.approx(
        np.linalg.solve(-jacobian(gradient, point), gradient(point)), abs=1e-3
    )


def test_the_step_baseline_matches_a_sum_over_every_jump():
    frame, cohort = late_entrants()
    fit = lhm.fit_shared_effects(cohort, *FORMULAS, random="slope")
    plain, times = PlainJoint(fit), fit.baseline.times
    jumps = np.exp(fit.point[fit.model.layout.size :] + fit.model.log_baseline_shift(fit.point))
    jumps *= fit.model.clock.scale
    alpha, total = plain.at["association"], 0.0

    def link(b):
        return alpha["intercept"] * b[:, :1] + alpha["slope"] * b[:, 1:] * times

    for _, visits in frame.groupby("id"):
        person = visits.iloc[0]
        b, joint = plain.measurements(Person(visits))
        steps, at_large = (
            jumps * np.exp(plain.at["hazard"]["age"] * person["age"] + link(each))
            for each in (b, plain.b)
        )
        joint *= np.exp(-steps @ (times <= person["event_time"]))
        if person["event"]:
            joint *= steps @ (times == person["event_time"])
        total += np.log(joint.sum() / (plain.prior @ np.exp(-at_large @ (times <= person["time"]))))
    finely, y_scale = (
        likelihood_of(fit, (15, 6))(fit.point).value,
        fit.model.trajectories[0].y_scale,
    )
    assert finely - fit.visits * np.log(y_scale) == pytest.approx(total, abs=1e-4)
    assert fit.loglik == pytest.approx(total, abs=0.02)
