"""`fit_calcium`, and what can be asked of a fit."""

import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lhm_helpers as lhm
from lhm_helpers.calcium.checks import checks_by_age, predictive_checks
from lhm_helpers.calcium.fit import MODELS
from lhm_helpers.calcium.plain import plain_model
from lhm_helpers.calcium.priors import Priors
from lhm_helpers.numerics import sampling
from lhm_helpers.synthetic.calcium import CLINIC, OFF, Growth


def read(scans):
    return lhm.read_cohort(scans, id="id", age="age")


@pytest.fixture(scope="module")
def clinic():
    return replace(CLINIC, people=250).simulate(1)


@pytest.fixture(scope="module")
def fit(clinic):
    return lhm.fit_calcium(read(clinic[0]), "cac", "male")


def test_the_default_recovers_the_truth_and_reports_its_diagnostics(clinic, fit):
    for part in ("onset", "doubling_time"):
        row = fit.row(part, "mean")
        assert abs(row["estimate"] - clinic[1][f"expected_{part}"].mean()) < 3.3 * row["se"]
    assert abs(fit.row("onset", "male")["estimate"] + 6) < 3.3 * fit.row("onset", "male")["se"]
    assert az.summary(fit.idata, round_to="none")["r_hat"].max() == pytest.approx(
        fit.diagnostics.r_hat
    )
    assert "R-hat at most 1.0" in repr(fit)
    assert "0 divergences" in repr(fit)


@pytest.mark.slow
def test_the_posterior_is_that_of_the_plain_pymc_model(clinic, fit):
    names = ["onset_mean", "doubling_time_mean", "doubling_time_log_sd", "noise"]
    model = plain_model(fit.scans, fit.parts[0].onset.scaled())
    compiled = nutpie.compile_pymc_model(model, var_names=names)
    plain = nutpie.sample(compiled, chains=4, seed=0, save_warmup=False, progress_bar=False)
    for name in names:
        theirs = plain["posterior"][name].to_numpy()
        # The plain model has no false zeros, which moves onset by about a tenth of an sd.
        assert fit.draws(name).mean() == pytest.approx(theirs.mean(), abs=0.3 * theirs.std()), name
        assert fit.draws(name).std() == pytest.approx(theirs.std(), rel=0.15), name


def test_nuts_takes_over_and_agrees_when_the_quick_sampler_gives_up(monkeypatch):
    cohort = read(replace(CLINIC, people=40).simulate(2)[0])
    quick = lhm.fit_calcium(cohort, "cac")
    monkeypatch.setattr(sampling, "longer_and_longer", lambda *_: [])
    slow = lhm.fit_calcium(cohort, "cac")
    assert "n_steps" in slow.idata["sample_stats"]
    ours, theirs = quick.summary(), slow.summary()
    assert ((ours["estimate"] - theirs["estimate"]) / theirs["se"]).abs().max() < 0.25


def test_a_fit_whose_chains_disagree_has_no_estimates(monkeypatch):
    monkeypatch.setattr(sampling, "longer_and_longer", lambda *_: [])
    monkeypatch.setattr(sampling, "_USUAL", (20, 20, 0.8))
    monkeypatch.setattr(sampling, "_CAREFUL", [])
    with pytest.warns(lhm.FitWarning, match="did not converge"):
        failed = lhm.fit_calcium(read(Growth(30).simulate(0)[0]), "cac")
    assert failed.summary()["estimate"].isna().all()
    for ask in (failed.predict_people, failed.predict_conversion, failed.percentiles):
        with pytest.raises(lhm.InputError, match="did not converge"):
            ask()


@pytest.mark.parametrize("model", MODELS)
def test_every_model_finds_one_persons_onset_or_shows_its_known_bias(model):
    scans, truth = Growth(1, "yearly").simulate(3)
    onset = lhm.fit_calcium(read(scans), "cac", model=model)
    error = onset.row("onset", "mean")["estimate"] - truth["true_onset"].item()
    if model in ("censored", "linked", "hurdle", "log_positive_i"):
        assert onset.predict_people(draws=200)["onset"].item() == pytest.approx(
            truth["true_onset"].item(), abs=0.7
        )
    else:
        assert error < -10 if model == "log_plus_one" else abs(error) < 3


def test_the_regressions_are_ratios_of_ordinary_coefficients():
    scans = Growth(2000).simulate(4)[0]
    line = (
        smf.ols("np.log(cac) ~ 0 + C(male) + C(male):age", scans.query("cac > 0"))
        .fit()
        .params.to_numpy()
    )
    ours = lhm.fit_calcium(read(scans), "cac", "male", model="log_positive")
    assert ours.row("onset", "male")["estimate"] == pytest.approx(
        np.diff(-line[:2] / line[2:]).item()
    )
    assert ours.row("doubling_time", "mean")["estimate"] == pytest.approx(
        (np.log(2) / line[2:])[scans["male"]].mean()
    )
    curve = smf.logit("I(1 * (cac > 0)) ~ age", scans).fit(disp=0).params
    ours = lhm.fit_calcium(read(scans), "cac", model="logit")
    assert ours.row("onset", "mean")["estimate"] == pytest.approx(
        -curve["Intercept"] / curve["age"], abs=0.02
    )


def test_a_prior_that_contradicts_the_data_still_converges():
    settings = Growth(20, "yearly", (OFF, OFF), (OFF, OFF))
    scans, truth = settings.simulate(1)
    priors = Priors.simulation(settings.sex_sd, settings.person_sd)
    fit = lhm.fit_calcium(read(scans), "cac", model="log_positive_i", priors=priors)
    assert (fit.predict_people(draws=50)["onset"] - truth["true_onset"]).abs().max() < 1


def test_results_do_not_depend_on_units_row_order_or_cores(clinic, fit):
    scans = clinic[0].assign(cac=clinic[0]["cac"] * 8).sample(frac=1, random_state=0)
    other = lhm.fit_calcium(read(scans), "cac", "male", onset_score=8, jobs=1).summary()
    assert ((other["estimate"] - fit.summary()["estimate"]) / other["se"]).abs().max() < 0.2


def test_a_stored_fit_is_reused_by_another_process_but_not_for_other_data(tmp_path):
    scans, store = Growth(30).simulate(0)[0], tmp_path / "store"
    scans.to_csv(tmp_path / "scans.csv", index=False)
    program = (
        "import sys, lhm_helpers as lhm; cohort = lhm.read_cohort(sys.argv[1], id='id', age='age');"
    )
    program += "lhm.fit_calcium(cohort, 'cac', 'male', store=sys.argv[2])"
    subprocess.run([sys.executable, "-c", program, tmp_path / "scans.csv", store], check=True)
    fits = [
        lhm.fit_calcium(read(tmp_path / "scans.csv"), "cac", "male", store=each)
        for each in (store, None)
    ]
    assert len(list(store.iterdir())) == 1
    pd.testing.assert_frame_equal(
        fits[0].predict_people(draws=50), fits[1].predict_people(draws=50)
    )
    lhm.fit_calcium(read(scans.head(29)), "cac", "male", store=store)
    assert len(list(store.iterdir())) == 2


def test_continuous_and_categorical_covariates_act_where_they_are_asked_to(clinic):
    rng = np.random.default_rng(0)
    people = clinic[1][["id"]].assign(
        grams=rng.normal(7e4, 1e4, 250), site=rng.choice(list("abc"), 250)
    )
    cohort = read(clinic[0].merge(people))
    fit = lhm.fit_calcium(cohort, "cac", ["grams", "site"], doubling_covariates="male")
    terms = fit.summary().groupby("part")["term"].agg(list)
    assert terms["onset"] == ["mean", "grams", "site[T.b]", "site[T.c]", "sd"]
    assert terms["doubling_time"] == ["mean", "male", "sd of log"]
    assert fit.row("onset", "grams")["se"] == pytest.approx(11 / 1e4 / np.sqrt(250), rel=0.5)


def test_conversion_is_the_share_of_a_persons_draws_that_begin_in_time(fit):
    risks = fit.predict_conversion(horizon=5)
    part = fit.parts[0]
    onsets = 50 + 10 * part.people(fit._theta(part, 1000), fit.scans, np.random.default_rng(1))[0]
    assert (onsets[:, risks["id"] - 1] <= risks["age"].to_numpy() + 5).mean(
        axis=0
    ) == pytest.approx(risks["risk"], abs=0.07)
    assert (fit.predict_conversion(horizon=10)["risk"] > risks["risk"]).all()


def test_percentiles_match_a_large_cohort_from_the_simulator(fit):
    scans = replace(CLINIC, people=200_000, scans="one").simulate(5)[0].query("male == 1")
    table = fit.percentiles([60, 70], [50, 90], at={"male": 1})
    for row in table.itertuples():
        real = np.percentile(scans.loc[scans["age"] == row.age, "cac"], row.percentile)
        assert row.lower / 1.2 < real < row.upper * 1.2


def test_checks_pass_on_a_right_model_and_fire_on_a_wrong_one(fit):
    assert (predictive_checks(fit)["advice"] == "").all()
    assert set(checks_by_age(fit, 50)["feature"]) == {"zero", "median"}
    wrong = lhm.fit_calcium(read(Growth(300, onset_score=10).simulate(6)[0]), "cac")
    assert (
        "The smallest scores do not suit `onset_score`."
        in predictive_checks(wrong)["advice"].tolist()
    )


def test_false_zeros_and_people_who_never_calcify_are_told_apart_by_repeat_scans():
    scans, truth = replace(CLINIC, people=500, scans="three", never=0.2, false_zero=0.05).simulate(
        7
    )
    fit = lhm.fit_calcium(read(scans), "cac", never=True)
    for row, real in [(fit.row("onset", "never"), 0.2), (fit.row("scan", "false zero"), 0.05)]:
        assert abs(row["estimate"] - real) < 3.3 * row["se"]
    advice = predictive_checks(lhm.fit_calcium(read(scans), "cac"))["advice"]
    assert advice.str.contains("`never`").any()
    with pytest.warns(lhm.FitWarning, match="may never calcify"):
        default = lhm.fit_calcium(read(scans.drop_duplicates("id", keep="last")), "cac")
    with pytest.raises(lhm.InputError, match="far too high"):
        default.predict_conversion()
    people = fit.predict_people(draws=200)
    assert people["never"].groupby(np.isinf(truth["true_onset"])).mean().diff().iloc[-1] > 0.4


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"cac": lambda d: d["cac"].mask(d.index == 3, -2.5)}, {}, "negative in 1 of the rows"),
        ({"age": lambda d: d["age"].mask(d.index == 3)}, {}, "'age' is missing in 1 of the rows"),
        ({"age": lambda d: d["age"] * 12}, {}, "outside 0 to 125"),
        ({"age": lambda d: d.groupby("id")["age"].transform("first")}, {}, "age_at_entry"),
        ({"cac": 0.0}, {}, "Every value of 'cac' is zero"),
        ({"cac": lambda d: 1.0 * (d["cac"] > 0)}, {}, "use the logit model"),
        ({"male": lambda d: d.index % 2}, {"covariates": "male"}, "changes within a person"),
        ({}, {"covariates": "age"}, "already in the model"),
        ({}, {"model": "linkd"}, "Did you mean 'linked'"),
        ({}, {"model": "linked", "never": True}, "no use for never"),
        ({}, {"model": "logit", "priors": Priors()}, "no use for priors"),
        ({}, {"model": "hurdle", "as_published": True}, "as_published sets the model"),
        ({}, {"onset_score": 0}, "positive number"),
    ],
)
def test_bad_input_is_refused_with_the_cause(clinic, change, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_calcium(read(clinic[0].assign(**change)), "cac", **options)


def test_rows_without_a_score_or_a_covariate_are_accounted_for():
    scans = Growth(100).simulate(8)[0]
    scans = scans.assign(
        cac=scans["cac"].mask(scans.index < 3), male=scans["male"].mask(scans.index > 97)
    )
    fit = lhm.fit_calcium(read(scans), "cac", "male", model="logit")
    assert fit.people == 95
    assert pd.Series(fit.accounting().set_index("reason")["rows"]).to_dict() == {
        "no value for 'cac'": 3,
        "no value for 'male'": 2,
    }
