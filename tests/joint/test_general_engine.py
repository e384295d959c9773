"""The engine for any markers: against differences of itself, and against the one-marker kernel."""

from dataclasses import replace

import numpy as np
import pytest
from joint_cases import COMPETING, lines, measured_as

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint import predict
from lhm_helpers.joint.engine import integrals, likelihood, search
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.synthetic.one_marker import OneMarker


def one_marker(family):
    cohort = standard_cohort(measured_as(family, lines(100, seed=5, jitter=0.3)))
    return lhm.fit_joint(cohort, "y ~ time", "age", family=family, knots=[5])


def two_markers(second, competing_rate=0.0, **options):
    settings = lhm.synthetic.SeveralMarkers(
        people=100, families=("normal", second), value=(0.6, -0.3), rate=0.05, visits=5, gap=2,
        competing_rate=competing_rate,
    )  # fmt: skip
    cohort = standard_cohort(settings.simulate(6), **COMPETING if competing_rate else {})
    options |= {"knots": [5], "at_risk_from": "first_measurement"}
    return lhm.fit_joint(cohort, ["y1 ~ time", "y2 ~ time"], "age", **options)


FITS = {
    "t": lambda: one_marker("t"),
    "censored": lambda: one_marker("censored"),
    "negative binomial": lambda: one_marker("negative_binomial"),
    "correlated errors": lambda: two_markers("normal", errors="correlated"),
    "competing": lambda: two_markers("normal", 0.04, random={"y2": "intercept"}),
    "normal and binary": lambda: two_markers("binary", random="intercept"),
}


@pytest.fixture(scope="module", params=FITS)
def fit(request):
    return FITS[request.param]()


def plain_at(fit, nodes):
    """The derivatives without penalties, from a rule that is centred anew at each point."""
    parts = fit.model.design(fit.sample), fit.baseline, fit.sample, Rule(nodes, 3), fit.penalty
    return likelihood.Likelihood(*parts).plain


def test_the_gradient_is_that_of_the_value(fit):
    rng, plain = np.random.default_rng(0), plain_at(fit, 25)
    # Steps are in standard errors, in which a gradient of 0.02 moves the maximum by as much.
    root = np.linalg.cholesky(fit.uncertainty.model)
    point = fit.point + root @ rng.normal(0, 0.5, len(root))
    gradient = plain(point).gradient
    assert np.linalg.norm(gradient @ root) > 1
    for direction in np.linalg.qr(rng.normal(size=(len(root), 4)))[0].T @ root.T:
        up, down = (plain(point + step * direction).value for step in (0.05, -0.05))
        assert gradient @ direction == pytest.approx((up - down) / 0.1, abs=0.02)


def test_standard_errors_are_those_of_full_differences(fit):
    plain, steps = plain_at(fit, 15), np.diag(0.02 * np.sqrt(np.diag(fit.uncertainty.model)))
    rows = [plain(fit.point + step).gradient - plain(fit.point - step).gradient for step in steps]
    hessian = rows / (2 * np.diag(steps)[:, None])
    covariance = np.linalg.inv(-(hessian + hessian.T) / 2)
    expected = replace(fit.uncertainty, model=covariance).se(fit.slopes)
    se = fit.summary()["se"].to_numpy()
    assert np.isnan(se).sum() == len(fit.boundary)
    assert se[~np.isnan(se)] == pytest.approx(expected[~np.isnan(se)], rel=0.03)


@pytest.mark.parametrize("options", [{}, {"association": ["value", "area"], "baseline_by": "male"}])
def test_it_agrees_with_the_kernel_for_one_normal_marker(monkeypatch, options):
    frame = OneMarker(people=200, late=0.4, rate=0.05, competing_rate=0.04).simulate(7)
    vague = (frame["event"] == 1) & (frame["id"] % 3 == 0)
    frame["after"] = (frame["event_time"] - 1).clip(lower=0).where(vague)
    cohort = standard_cohort(frame, event_after="after", **COMPETING)

    def results():
        fit = lhm.fit_joint(cohort, "y ~ time + male", "age", knots=[5], **options)
        risks = fit.predict_risk(cohort.take(range(20)), 3, 4)[["risk", "lower", "upper"]]
        return fit.loglik, fit.summary(), risks.dropna().to_numpy()

    loglik, summary, risks = results()
    for module in (integrals, likelihood, search, predict):
        monkeypatch.setattr(module, "is_one_normal", lambda model: False)
    monkeypatch.delattr(integrals, "OneNormal")
    general = results()
    assert general[0] == pytest.approx(loglik, abs=0.05)
    assert ((general[1]["estimate"] - summary["estimate"]).abs() < 0.05 * summary["se"]).all()
    assert general[1]["se"].to_numpy() == pytest.approx(summary["se"].to_numpy(), rel=0.03)
    assert general[2] == pytest.approx(risks, abs=0.002)
