"""What a paper takes from a joint fit: hazard ratios, comparisons, tests and curves."""

import numpy as np
import pandas as pd
import pytest
from joint_cases import COMPETING, lines, z_of
from scipy.stats import chi2, norm
from statsmodels.formula.api import mixedlm

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic.one_marker import OneMarker

FORMULAS = "y ~ time + male", "age + male"


@pytest.fixture(scope="module")
def frame():
    return lines(400, seed=41, jitter=0.3)


@pytest.fixture(scope="module")
def cohort(frame):
    return standard_cohort(frame)


@pytest.fixture(scope="module")
def fit(cohort):
    return lhm.fit_joint(cohort, *FORMULAS)


def test_hazard_ratios_cover_every_cause_and_term():
    frame = OneMarker(people=300, rate=0.04, competing_rate=0.04).simulate(42)
    fit = lhm.fit_joint(standard_cohort(frame, **COMPETING), *FORMULAS, association_by="male")
    table = fit.hazard_ratios()
    assert table["term"].tolist() == ["value", "value:male", "age", "male"] * 2
    assert table["cause"].tolist() == ["event"] * 4 + ["competing event"] * 4
    rows = (
        fit.summary()
        .set_index(["part", "term"])
        .loc[zip(table["part"], table["term"], strict=True)]
    )
    logs = rows[["estimate", "lower", "upper"]].to_numpy()
    assert table[["hazard_ratio", "lower", "upper"]].to_numpy() == pytest.approx(np.exp(logs))
    assert table["p"].to_numpy() == pytest.approx(2 * norm.sf(abs(rows["estimate"] / rows["se"])))
    sd = np.tile([frame["y"].std()] * 2 + [np.nan] * 2, 2)
    assert table.filter(like="_per_sd").to_numpy() == pytest.approx(
        np.exp(logs * sd[:, None]), nan_ok=True
    )


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lhm.fit_joint, {"association": ["value", "slope"]}),
        (lhm.fit_joint, {"association": "area"}),
        (lhm.fit_shared_effects, {"random": "slope"}),
    ],
)
def test_ratios_per_sd_are_the_same_in_days_and_years(frame, function, options):
    in_days = frame.eval("time = time * 365.25\nevent_time = event_time * 365.25")
    years, days = (
        function(standard_cohort(rows), "y ~ time", **options)
        .hazard_ratios()
        .filter(like="_per_sd")
        for rows in (frame, in_days)
    )
    assert days.to_numpy() == pytest.approx(years.to_numpy(), rel=1e-4)
    assert years["hazard_ratio_per_sd"].max() > 1.5


def test_tables_built_again_for_each_pass_give_the_same_fit(monkeypatch):
    cohort = standard_cohort(OneMarker(people=4500).simulate(0))
    kept = lhm.fit_joint(cohort, "y ~ time", "age")
    monkeypatch.setattr("lhm_helpers.joint.engine.integrals.MOST_KEPT_HISTORIES", 4096)
    pd.testing.assert_frame_equal(
        lhm.fit_joint(cohort, "y ~ time", "age").summary(), kept.summary()
    )


def test_information_criteria_count_the_parameters(cohort, fit):
    plain = lhm.fit_joint(cohort, *FORMULAS, knots=[5])
    count = len(plain.summary())
    assert plain.aic == pytest.approx(2 * count - 2 * plain.loglik)
    assert plain.bic == pytest.approx(np.log(400) * count - 2 * plain.loglik)
    # A spline is at least a line, which has as many parameters as two pieces.
    assert count - 0.1 < fit.degrees_of_freedom < len(fit.point) - 1


def test_nested_fits_get_a_likelihood_ratio_test(cohort):
    small, large = (lhm.fit_joint(cohort, FORMULAS[0], h, knots=[5]) for h in (None, FORMULAS[1]))
    statistic = 2 * (large.loglik - small.loglik)
    for table in (lhm.compare_fits(small, large), lhm.compare_fits(large, small)):
        found = table.loc[1, ["statistic", "test_df", "p"]].tolist()
        assert found == pytest.approx([statistic, 2, chi2.sf(statistic, 2)])
    wald = large.wald_test("hazard").iloc[0]
    assert (wald["df"], wald["statistic"]) == (2, pytest.approx(statistic, rel=0.05))


def test_no_association_is_a_model_to_compare_with(frame, cohort, fit):
    unlinked = fit.without_association()
    mixed = mixedlm(FORMULAS[0], frame, groups="id", re_formula="~time").fit(reml=False)
    ours = unlinked.summary().query("part == 'marker'")
    assert ours["estimate"].to_numpy() == pytest.approx(mixed.fe_params.to_numpy(), abs=1e-4)
    table = lhm.compare_fits(unlinked, fit)
    assert table["association"].tolist() == ["none", "value"]
    assert table.loc[1, "test_df"] == 1
    assert table.loc[1, "statistic"] == pytest.approx(2 * (fit.loglik - unlinked.loglik))
    asked = lhm.compare_fits(lhm.fit_joint(cohort, *FORMULAS, association="none"), fit)
    assert asked["loglik"].tolist() == pytest.approx(table["loglik"].tolist(), abs=0.01)


def test_a_line_is_nested_in_a_spline(cohort, fit):
    curved = lhm.fit_joint(cohort, "y ~ spline(time, 3) + male", "spline(age, 3) + male")
    row = lhm.compare_fits(fit, curved).iloc[1]
    assert (row["test"], row["test_df"]) == ("likelihood ratio", 4)
    assert row["p"] > 0.001
    assert curved.wald_test("hazard", "age").loc[0, "df"] == 3


def test_a_random_slope_is_tested_on_its_edge():
    cohort = standard_cohort(OneMarker(people=300, sd_slope=0.06).simulate(43))
    fits = [lhm.fit_joint(cohort, *FORMULAS, random=each) for each in ("intercept", "slope")]
    row = lhm.compare_fits(*fits).iloc[1]
    assert row["statistic"] > 0
    assert row["p"] == pytest.approx(chi2.sf(row["statistic"], [1, 2]).mean())


@pytest.mark.parametrize(
    "other",
    [{"association": "mean"}, {"hazard": "I(age ** 2) + male"}, {"baseline": "weibull"}],
    ids=str,
)
def test_fits_that_are_not_nested_get_no_test(cohort, fit, other):
    rival = lhm.fit_joint(cohort, FORMULAS[0], **{"hazard": FORMULAS[1]} | other)
    table = lhm.compare_fits(rival, fit)
    assert table.loc[1, "test"] == "none: not nested"
    assert table["p"].isna().all()
    assert table["aic"].tolist() == pytest.approx([rival.aic, fit.aic], abs=1)


def test_fits_of_different_rows_are_refused(frame, fit):
    fewer = lhm.fit_joint(
        standard_cohort(frame.drop(index=frame.query("time > 0").index[0])), *FORMULAS
    )
    with pytest.raises(lhm.InputError, match="different measurements"):
        lhm.compare_fits(fewer, fit)
    with pytest.raises(lhm.InputError, match="two or more"):
        lhm.compare_fits(fit)


def test_with_clusters_copies_of_a_person_add_no_evidence(frame):
    some = frame.query("id < 150").assign(family=lambda t: t["id"])
    copies = pd.concat([some.assign(id=some["id"] + 1000 * k) for k in range(3)])
    statistics = []
    for rows in (some, copies):
        cohort = standard_cohort(rows, cluster="family")
        small, large = (
            lhm.fit_joint(cohort, FORMULAS[0], h, knots=[5]) for h in (None, FORMULAS[1])
        )
        row = lhm.compare_fits(small, large).iloc[1]
        assert (row["test"], row["test_df"]) == ("robust Wald", 2)
        assert row["p"] == pytest.approx(large.wald_test("hazard").loc[0, "p"])
        statistics.append(row["statistic"])
    assert statistics[1] == pytest.approx(statistics[0], rel=0.02)


def test_a_wald_test_of_one_term_is_its_z_test(fit):
    row = fit.hazard_ratios().set_index("term").loc["age"]
    assert fit.wald_test("hazard", "age").loc[0, "p"] == pytest.approx(row["p"])
    for arguments, cause in [
        (("hazard", "agee"), "Did you mean 'age'"),
        (("hazards",), "Did you mean 'hazard'"),
        (("hazard", []), "at least one"),
    ]:
        with pytest.raises(lhm.InputError, match=cause):
            fit.wald_test(*arguments)


def test_a_right_model_passes_the_tests_of_its_assumptions(fit):
    tests = fit.assumption_tests()
    assert len(tests) == 4
    assert (tests["p"] > 0.001).all()


@pytest.mark.parametrize(
    ("log_hazard", "assumption", "term", "sign"),
    [
        (lambda m, t, male: -2.8 + (1.2 - 0.2 * t) * m, "proportional hazards", "value", -1),
        (lambda m, t, male: -3 + m / 2 + male * (t - 5) / 3, "proportional hazards", "male", 1),
        (lambda m, t, male: -3.3 + 0.3 * m**2, "linear in the marker", "value", 1),
    ],
    ids=["fading association", "growing covariate", "U-shape"],
)
def test_a_real_departure_is_found_and_named(log_hazard, assumption, term, sign):
    fit = lhm.fit_joint(standard_cohort(lines(700, 44, log_hazard)), *FORMULAS)
    worst = fit.assumption_tests().sort_values("p").iloc[0]
    assert (worst["assumption"], worst["term"], np.sign(worst["estimate"])) == (
        assumption,
        term,
        sign,
    )
    assert assumption.capitalize() in fit.checks().query("verdict != 'pass'")["check"].tolist()


def test_an_association_that_fades_is_recovered():
    frame = lines(700, 45, lambda m, t, male: -2.8 + (1.2 - 0.2 * t) * m)
    fit = lhm.fit_joint(standard_cohort(frame), "y ~ time", association_by="time")
    assert abs(z_of(fit, 1.2)) < 3.3
    assert abs(z_of(fit, -0.2, "value:time")) < 3.3


def test_mean_trajectories_are_the_fixed_effects_at_the_people_s_covariates(frame, fit):
    beta = fit.summary().query("part == 'marker'").set_index("term")
    intercept, time, male = beta["estimate"]
    groups = fit.mean_trajectories(by="male", times=[0, 6])
    expected = intercept + np.array([0, 6 * time, male, 6 * time + male])
    assert groups["estimate"].to_numpy() == pytest.approx(expected)
    assert groups.loc[0, "se"] == pytest.approx(beta.loc["Intercept", "se"])
    everyone, share = fit.mean_trajectories(), frame.groupby("id")["male"].first().mean()
    assert everyone["estimate"].to_numpy() == pytest.approx(
        intercept + male * share + time * everyone["time"].to_numpy()
    )
    with pytest.raises(lhm.InputError, match="not a covariate of the trajectory"):
        fit.mean_trajectories(by="age")


def test_a_list_of_horizons_is_each_one_in_turn(cohort, fit):
    some = cohort.take(range(20))
    curve = fit.predict_risk(some, 2, [1, 3, 6])
    for horizon, rows in curve.groupby("horizon"):
        alone = rows.drop(columns="horizon").reset_index(drop=True)
        pd.testing.assert_frame_equal(alone, fit.predict_risk(some, 2, horizon))
    assert (np.diff(curve["risk"].to_numpy().reshape(-1, 3)) > 0).all()


def test_forecasts_of_the_marker_cover_its_true_level_and_its_next_value(frame, cohort, fit):
    forecasts = fit.predict_marker(cohort, 3, 6).set_index("id")
    first = frame.groupby("id").first().loc[forecasts.index]
    level = first["m"] + 6 * first["slope"]
    measured = level + np.random.default_rng(0).normal(0, 0.5, len(level))
    for values, prefix in [(level, ""), (measured, "measured_")]:
        covered = values.between(forecasts[f"{prefix}lower"], forecasts[f"{prefix}upper"])
        assert covered.mean() == pytest.approx(0.95, abs=3.3 * np.sqrt(0.95 * 0.05 / len(level)))
