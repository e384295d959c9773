"""The calcium kernel against sums over a fine grid of each person's onset and doubling time."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import lhm_helpers as lhm
from lhm_helpers.calcium import kernel, priors
from lhm_helpers.calcium.likelihood import Likelihood
from lhm_helpers.calcium.scans import Covariates, Scans
from lhm_helpers.cohort.design import Terms

HISTORIES = {
    "one zero": {55: 0},
    "one positive": {70: 25},
    "a score under one": {48: 0.8},
    "zeros": {60: 0, 65: 0, 80: 0},
    "conversion": {50: 0, 55: 0, 60: 1.9},
    "a jump from zero": {50: 0, 53: 12},
    "steady growth": {60: 10, 64: 17, 68: 33},
    "a fall": {60: 40, 64: 33},
    "a zero after a positive": {60: 3, 63: 0, 66: 8},
}
ONSET, LOG_DOUBLING, SPREAD, SLOPE, MISS, NEVER = 0.2, -0.6, 0.9, 1.8, 0.02, 0.1
ONSETS, MIDPOINTS = (np.arange(-7, 9, 0.004) + 0.002)[:, None], np.arange(-5, 6, 0.05)[None]


@cache
def onset_given_midpoint():
    return stats.logistic.pdf(ONSETS, MIDPOINTS, 1 / SLOPE)


def brute_force(model, history, pace_sd, noise):
    """The density of the scans, and the posterior mean and sd of onset and of ln d."""
    t0 = ONSETS
    log_d = LOG_DOUBLING + pace_sd * np.linspace(-7, 7, 281)
    joint = stats.norm.pdf(log_d, LOG_DOUBLING, pace_sd) * (log_d[1] - log_d[0]) * 0.004
    times, scores = (np.array(list(history)) - 50) / 10, np.array(list(history.values()))
    if model in (kernel.LOGIT, kernel.LINKED):
        midpoint = t0.T if model == kernel.LOGIT else MIDPOINTS
        signs = np.where(scores > 0, 1, -1)[:, None]
        weights = expit(signs * SLOPE * (times[:, None] - midpoint)).prod(axis=0)
        weights *= stats.norm.pdf(midpoint[0], ONSET, SPREAD)
        if model == kernel.LINKED:
            weights = onset_given_midpoint() @ weights * 0.05
        joint = joint * weights[:, None]
    elif model == kernel.GROWTH:
        joint = joint * stats.norm.pdf(t0, ONSET, SPREAD)
    else:
        joint = joint * stats.logistic.pdf(t0, ONSET, SPREAD * np.sqrt(3) / np.pi) * (1 - NEVER)
    for time, score in zip(times, scores, strict=True):
        if model == kernel.CENSORED:
            joint *= np.where(t0 <= time, 1 - MISS if score else MISS, not score)
        if score and model != kernel.LOGIT:
            curve = np.log(2) / np.exp(log_d) * (time - t0)
            joint *= np.exp(-(((np.log(score) - curve) / noise) ** 2) / 2)
            joint /= noise * np.sqrt(2 * np.pi)
    margins = [(t0[:, 0], joint.sum(axis=1)), (log_d, joint.sum(axis=0))]
    means = [np.average(values, weights=mass) for values, mass in margins]
    sds = [np.sqrt(np.cov(values, aweights=mass, ddof=0)) for values, mass in margins]
    return joint.sum() + NEVER * (model == kernel.CENSORED and not scores.any()), means, sds


def prepared(model, histories, pace_sd=0.3, noise=0.15):
    rows = [(k, *scan) for k, history in enumerate(histories) for scan in history.items()]
    cohort = lhm.read_cohort(pd.DataFrame(rows, columns=["id", "age", "cac"]), id="id", age="age")
    none = Covariates.of(cohort, Terms("1"), "onset")
    rest = [*np.log([SPREAD, pace_sd, noise]), SLOPE, logit(MISS), logit(NEVER)]
    likelihood = Likelihood(model, none, none, 1.0, model == kernel.CENSORED)
    return likelihood, Scans.of(cohort, "cac"), np.array([ONSET, LOG_DOUBLING, *rest])


@pytest.mark.parametrize("model", range(4))
@pytest.mark.parametrize(("pace_sd", "noise"), [(0.1, 0.1), (0.5, 0.4)])
def test_the_likelihood_and_each_persons_draws_match_brute_force(model, pace_sd, noise):
    likelihood, scans, theta = prepared(model, HISTORIES.values(), pace_sd, noise)
    onset, pace, loglik = likelihood.people(
        np.tile(theta, (1500, 1)), scans, np.random.default_rng(0)
    )
    for k, (name, history) in enumerate(HISTORIES.items()):
        density, means, sds = brute_force(model, history, pace_sd, noise)
        # Three normals stand for the logistic, whose density they match to about 1%.
        slack = 0.015 if model in (kernel.LINKED, kernel.CENSORED) else 0.001
        assert loglik[:, k] == pytest.approx(np.log(density), abs=slack), name
        drawn = [onset[np.isfinite(onset[:, k]), k], np.log(np.log(2)) - pace[:, k]]
        for draws, mean, sd in list(zip(drawn, means, sds, strict=True))[: 1 + (model > 0)]:
            assert draws.mean() == pytest.approx(mean, abs=4.5 * sd / np.sqrt(len(draws))), name
            assert draws.std() == pytest.approx(sd, rel=0.2), name


@pytest.mark.parametrize("model", range(4))
def test_the_gradient_is_that_of_the_likelihood(model):
    likelihood, scans, theta = prepared(model, HISTORIES.values())
    data, none = likelihood.arrays(scans), np.empty((0, 6))

    def value(point, scores=False):
        return kernel.people_terms(model, point, data, scores, none, none)

    numeric = [(value(theta + h)[0] - value(theta - h)[0]) / 0.02 for h in 0.01 * np.eye(8)]
    assert value(theta, True)[1] == pytest.approx(numeric, abs=0.03, rel=0.002)
    assert value(theta, True)[0] == pytest.approx(value(theta)[0])


@pytest.mark.parametrize("history", [{50: 0.001}, {40: 5000, 41: 0.01}, {30: 0, 30.1: 9000}])
def test_no_history_is_impossible(history):
    likelihood, scans, theta = prepared(kernel.CENSORED, [history], 0.1, 0.1)
    assert np.isfinite(likelihood.people(theta[None], scans, np.random.default_rng(0))).all()


def test_the_priors_are_those_of_the_papers_hierarchy():
    rng, size = np.random.default_rng(0), 200_000
    offsets = rng.exponential(2, size) * rng.standard_normal((2, size))
    logistic = np.pi / np.sqrt(3) / rng.normal(2, 0.2, size)
    wide = priors.Priors.regularizing()
    for table, simulated in [
        (wide.coefficients(0, 2)[0], rng.normal(0, 1, size) + offsets.mean(axis=0)),
        (wide.coefficients(0, 2)[1], offsets[1] - offsets[0]),
        (wide.total_spread(), np.log(np.hypot(logistic, rng.exponential(2, size)))),
    ]:
        ours = np.interp(rng.standard_normal(size), priors.SCORES, table)
        assert stats.ks_2samp(ours, simulated).statistic < 0.008
