"""The pooling sampler's kernels against dense algebra, and its draws against PyMC and its prior."""

import numpy as np
import pytest
from scipy import stats

from lhm_helpers.chapters.pooling import calibration
from lhm_helpers.pooling.kernels import skew_normal
from lhm_helpers.pooling.kernels.people import draw_people
from lhm_helpers.pooling.model import Model
from lhm_helpers.pooling.sweep import Sampler, inverse_wishart


def small(as_published=False, people=40):
    rng = np.random.default_rng(0)
    model = Model(3, 2, (45.0, 60.0), 50.0, covariates=2, trends=1, as_published=as_published)
    person = np.repeat(np.arange(people), rng.integers(1, 5, people))
    age, y = rng.uniform(30, 80, len(person)), rng.normal(size=(len(person), 3))
    y[rng.random(y.shape) < 0.3] = np.nan
    covariates = np.column_stack(
        [np.ones(people), rng.integers(2, size=people), rng.integers(2, size=people) - 0.3]
    )
    features = model.features(covariates, rng.integers(2, size=people))
    return model, person, age, y, features, rng


@pytest.mark.parametrize("as_published", [False, True])
def test_integrating_people_out_gives_generalised_least_squares(as_published):
    model, person, age, y, features, rng = small(as_published)
    data = model.arrays(person, age, y, features)
    sampler = Sampler(model, data, rng)
    state, weights = sampler.start(), rng.uniform(1, 3, (3, 3))
    precision, linear = sampler._collapsed(state, data.y, weights)

    visit, marker = np.nonzero(~np.isnan(y))
    terms = (
        np.einsum("vf,vt->vft", features[person], model.basis(age)).reshape(len(age), -1)
        @ model.expansion
    )
    x = np.einsum("om,ow->omw", np.eye(3)[marker], terms[visit]).reshape(len(visit), -1)
    z = np.hstack([np.eye(3)[marker], np.eye(3)[marker] * (age[visit, None] - 50) / 10])
    covariance = (person[visit, None] == person[visit]) * (z @ state.sigma @ z.T)
    covariance += np.diag(1 / weights[marker, model.window(age[visit])])
    assert precision == pytest.approx(x.T @ np.linalg.solve(covariance, x), abs=1e-7)
    assert linear == pytest.approx(x.T @ np.linalg.solve(covariance, y[visit, marker]), abs=1e-7)


def test_a_persons_effects_are_drawn_from_their_normal_posterior():
    rng = np.random.default_rng(0)
    prior = stats.wishart.rvs(8, np.eye(4), random_state=rng)
    sums = np.array([[3.0, 1], [1, -0.5], [2, 1], [4, -1], [1, 2]])
    covariance = np.linalg.inv(
        prior
        + np.block([[np.diag(sums[0]), np.diag(sums[1])], [np.diag(sums[1]), np.diag(sums[2])]])
    )
    draws = draw_people(np.tile(sums, (50_001, 1, 1)), prior, rng)
    assert draws.mean(axis=0) == pytest.approx(covariance @ sums[3:].ravel(), abs=0.01)
    assert np.cov(draws.T) == pytest.approx(covariance, abs=0.006)


@pytest.mark.parametrize("shape", [-3.0, 0.0, 1.5, 12.0])
def test_errors_are_skew_normal_and_normal_without_their_half_normal(shape):
    rng, count = np.random.default_rng(1), 30_000
    errors = stats.skewnorm.rvs(shape, 0, 2, count, random_state=rng)
    data = Model(1, 1, (), 50.0).arrays(
        np.arange(count), np.full(count, 50.0), errors[:, None], np.ones((count, 2))
    )
    parameters = np.zeros((1, 1)), np.full((1, 1), 2.0), np.array([shape])
    ours = (
        skew_normal.skew_loglik(data.y, data.cells, *parameters, skew_normal.LOG_CDF).item()
        + count * np.log(2 / np.pi) / 2
    )
    assert ours == pytest.approx(stats.skewnorm.logpdf(errors, shape, 0, 2).sum(), abs=0.05)
    left = skew_normal.remove_half_normals(data.y, data.cells, data.y, *parameters, rng)
    assert stats.kstest(left * np.hypot(1, shape) / 2, "norm").pvalue > 0.001


def test_inverse_wishart_draws_have_scipys_distribution():
    rng, scale = np.random.default_rng(0), np.array([[2.0, 0.5], [0.5, 1]])
    ours, theirs = (
        inverse_wishart(5, np.tile(scale, (5000, 1, 1)), rng),
        stats.invwishart.rvs(5, scale, 5000, rng),
    )
    assert stats.ks_2samp(ours.reshape(5000, 4), theirs.reshape(5000, 4)).pvalue.min() > 0.001


def test_the_default_trajectory_is_continuous_and_the_published_one_jumps():
    ages = np.array([45, 45 + 1e-9])
    assert np.diff(small()[0].basis(ages), axis=0) == pytest.approx(0, abs=1e-8)
    assert np.abs(np.diff(small(True)[0].basis(ages), axis=0)).max() == pytest.approx(4.5)
    assert small()[0].blocks[0][2:].sum(axis=0) == pytest.approx(0)


@pytest.mark.slow
def test_the_sampler_agrees_with_pymc_on_the_published_form():
    # The book's committed table makes this comparison for the default form.
    table = calibration.against_pymc(True, 400, 1, people=12)
    assert table["z"].abs().max() < 4.3
    assert table["width_ratio"].median() == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_ranks_of_the_truth_are_even_and_the_test_of_that_can_fail(monkeypatch):
    # Starting workers would cost more than they save.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    ranks = calibration.simulation_ranks(10, 0, None)
    assert stats.kstest((ranks.to_numpy().ravel() + 0.5) / 40, "uniform").pvalue > 0.001
    assert calibration.evenness(ranks // 5)["p"].max() < 0.01
