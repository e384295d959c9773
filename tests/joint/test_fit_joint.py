"""What `fit_joint` and `fit_shared_effects` promise beyond their reference figures."""

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint.engine import search
from lhm_helpers.joint.engine.likelihood import Likelihood
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.validation.checks import Validation

FORMULAS = "y ~ time + age + male", "age + male"


def assert_recovers(fit, settings):
    checks = Validation()
    checks.recovers("fit", fit.summary().query("term not in @fit.boundary"), settings.truth())
    checks.require_pass()


@pytest.mark.parametrize(
    ("settings", "association"),
    [
        (OneMarker(late=0.7, rate=0.05), "value"),
        (OneMarker(value=0.5, slope=3, sd_slope=0.3), ["value", "slope"]),
        (OneMarker(value=0, area=0.1, rate=0.04), "area"),
        (OneMarker(value=0, mean=0.8), "mean"),
        (OneMarker(sigma=0.02, visits=3, gap=4), "value"),
    ],
)
def test_the_truth_is_recovered(settings, association):
    cohort = standard_cohort(settings.simulate(11))
    assert_recovers(lhm.fit_joint(cohort, *FORMULAS, association=association), settings)


def test_a_competing_event_gets_its_own_hazard():
    settings = OneMarker(competing_rate=0.04, competing_value=-0.5)
    cohort = standard_cohort(settings.simulate(12), event_value=1, competing_value=2)
    fit = lhm.fit_joint(cohort, *FORMULAS)
    assert fit.row("competing_association", "value")["upper"] < 0
    assert_recovers(fit, settings)


def test_a_spline_of_time_recovers_the_association():
    cohort = standard_cohort(OneMarker(wave=1).simulate(13))
    fit = lhm.fit_joint(cohort, "y ~ spline(time, 5) + age + male", "age + male")
    for name in [("association", "value"), ("variance", "sigma")]:
        assert fit.row(*name)["estimate"] == pytest.approx(0.8, abs=3.3 * fit.row(*name)["se"])


def test_without_slope_variance_every_fit_converges_and_the_errors_stay_right():
    settings, rng = OneMarker(people=500, sd_slope=0, visits=2, gap=6), np.random.default_rng(14)
    fits = [lhm.fit_joint(standard_cohort(settings.simulate(rng)), *FORMULAS) for _ in range(40)]
    rows = pd.DataFrame([fit.row("association", "value") for fit in fits])
    z = (rows["estimate"] - settings.value) / rows["se"]
    assert abs(z.mean()) < 3.3 / np.sqrt(40)
    assert z.std() == pytest.approx(1, abs=3.3 / np.sqrt(2 * 40))
    at_zero = [fit for fit in fits if fit.boundary == ("var_slope",)]
    assert len(at_zero) >= 8
    assert at_zero[0].summary().query("se.isna()")["term"].tolist() == ["var_slope"]
    assert "var_slope" in repr(at_zero[0])


def test_immortal_time_is_left_out_unless_published():
    settings = OneMarker(people=3000, late=0.9, value=0, rate=0.05, hazard_age=0, hazard_male=0)
    cohort = standard_cohort(settings.simulate(15))
    default, published = (
        lhm.fit_joint(cohort, "y ~ time", knots=[3], as_published=choice).row(
            "log_baseline", "0 to 3"
        )
        for choice in (False, True)
    )
    assert default["estimate"] == pytest.approx(np.log(0.05), abs=3.3 * default["se"])
    assert published["upper"] < np.log(0.05) - 0.5


@pytest.mark.parametrize("association", ["value", "slope", "area"])
def test_units_and_row_order_do_not_matter(visits, association):
    other = visits.sample(frac=1, random_state=0).assign(
        time=lambda t: t["time"] * 365.25,
        event_time=lambda t: t["event_time"] * 365.25,
        y=lambda t: t["y"] * 1000,
        age=lambda t: t["age"] + 1900,
    )
    years, days = (
        lhm.fit_joint(standard_cohort(frame), *FORMULAS, association=association)
        for frame in (visits, other)
    )
    scale = 1000 * 365.25 ** {"value": 0, "slope": -1, "area": 1}[association]
    for name, factor in [(("association", association), scale), (("hazard", "age"), 1)]:
        assert (days.row(*name) * factor).tolist() == pytest.approx(
            years.row(*name).tolist(), rel=1e-6
        )
    jacobian = years.visits * np.log(1000) + years.events * np.log(365.25)
    assert days.loglik + jacobian == pytest.approx(years.loglik, abs=1e-6)


def test_time_may_be_age_and_the_marker_an_expression(visits):
    shifted = visits.assign(years=visits["time"] + 60, end=visits["event_time"] + 60, start=60)
    roles = {"id": "id", "time": "years", "event_time": "end", "event": "event", "entry": "start"}
    cohort = lhm.read_cohort(shifted.assign(level=np.exp(visits["y"])), **roles)
    ours = lhm.fit_joint(cohort, "log(level) ~ time + age + male", "age + male")
    assert ours.loglik == pytest.approx(lhm.fit_joint(standard_cohort(visits), *FORMULAS).loglik)


def test_the_fit_accounts_for_every_row(visits):
    visits.loc[visits["id"] == 1, "y"] = np.nan
    visits.loc[visits["id"] == 2, "age"] = np.nan
    last = visits.index[visits["id"] == visits["id"].mode()[0]][-1]
    visits.loc[last, "y"] = np.nan
    only_at_death = {
        "id": 999,
        "time": 3,
        "event_time": 3,
        "event": 1,
        "y": 0,
        "age": 60,
        "male": 0,
    }
    frame = pd.concat([visits, pd.DataFrame([only_at_death])], ignore_index=True)
    fit = lhm.fit_joint(standard_cohort(frame), *FORMULAS)
    assert fit.visits + len(fit.set_aside) == len(frame)
    assert fit.set_aside.groupby("reason")["id"].first().to_dict() == {
        "never measured for 'y'": 1,
        "no value for 'age'": 2,
        "no value for 'y'": visits.loc[last, "id"],
        "no follow-up once measured": 999,
    }


def test_default_knots_leave_no_piece_without_events(visits):
    waves = visits.assign(event_time=np.ceil(visits["event_time"] / 4) * 4)
    for choice in (False, True):
        options = {"baseline": "piecewise", "waves": False, "as_published": choice}
        fit = lhm.fit_joint(standard_cohort(waves), *FORMULAS, **options)
        pieces = np.searchsorted(fit.knots, waves.query("event == 1")["event_time"])
        assert set(pieces) == set(range(len(fit.knots) + 1))


def test_a_category_without_events_does_not_look_converged(visits):
    spared = visits.assign(spared=(visits["event"] == 0) & (visits["id"] % 5 == 0))
    cohort = standard_cohort(spared)
    with pytest.warns(lhm.FitWarning, match="does not determine 'spared' in the hazard"):
        fit = lhm.fit_joint(cohort, FORMULAS[0], "age + spared")
    assert not fit.converged
    assert np.isnan(fit.loglik)
    assert fit.summary()[["estimate", "se"]].isna().all(axis=None)
    assert "NO ESTIMATES" in fit._repr_html_()
    with pytest.raises(lhm.InputError, match="did not converge"):
        fit.predict_risk(cohort, 2, 2)


def test_integration_that_does_not_settle_is_not_convergence(pbc, monkeypatch):
    monkeypatch.setattr(search, "RULES", (Rule(3, 1), Rule(5, 3)))
    with pytest.warns(lhm.FitWarning, match="finer integration"):
        assert not lhm.fit_joint(pbc, "log_bili ~ time", knots=[]).converged


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ time", {"baseline_by": "true_y"}, "'true_y' changes within a person"),
        ("y ~ time + agee", {}, "Did you mean 'age'"),
        ("y ~ time + age + I(2 * age)", {}, "combination of the other terms"),
        ("y ~ time", {"hazard": "event_time"}, "is the event_time column"),
        ("y + time", {}, "marker ~ time"),
        ("y ~ time +", {}, "Cannot read the formula"),
        ("male ~ time", {}, "never changes"),
        ("age ~ time", {}, "never changes"),
        ("y ~ time", {"hazard": "time"}, "already follows time"),
        ("y ~ time", {"knots": [400]}, "No event falls between 400"),
        ("y ~ time", {"knots": [5, 2]}, "increasing"),
        ("y ~ time", {"association": "vlaue"}, "Did you mean 'value'"),
        ("y ~ time", {"association": "slope", "random": "intercept"}, "slopes that differ"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused(visits, formula, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_joint(standard_cohort(visits), formula, **options)


@pytest.mark.parametrize("function", [lhm.fit_joint, lhm.fit_shared_effects])
def test_a_cluster_of_copies_counts_as_one_person(function):
    frame = OneMarker(people=200, late=0.3).simulate(16).assign(family=lambda t: t["id"])
    copies = pd.concat([frame.assign(id=frame["id"] + 1000 * k) for k in range(3)])
    options = {"knots": [5]} if function is lhm.fit_joint else {"random": "slope"}
    once, thrice = (
        function(cohort, *FORMULAS, **options).summary()["se"].to_numpy()
        for cohort in (
            standard_cohort(frame, cluster="family"),
            standard_cohort(copies, cluster="family"),
        )
    )
    assert thrice == pytest.approx(once, rel=0.01)


@pytest.mark.parametrize("function", [lhm.fit_joint, lhm.fit_shared_effects])
def test_a_person_s_score_is_what_leaving_them_out_changes(function):
    cohort = standard_cohort(OneMarker(late=0.3).simulate(18))
    options = {"knots": [5]} if function is lhm.fit_joint else {"random": "slope"}
    fit = function(cohort, *FORMULAS, **options)
    scores = Likelihood(
        fit.model.design(fit.sample), fit.baseline, fit.sample, fit.rule, fit.penalty
    ).person_scores(fit.point)
    whole = fit.summary().query("part != 'log_baseline'")
    slopes = fit.slopes[: len(whole)]
    for who in cohort.people.drop_duplicates("event").index:
        rest = function(cohort.take(np.delete(np.arange(fit.people), who)), *FORMULAS, **options)
        change = (whole["estimate"] - rest.summary()["estimate"].head(len(slopes))) / whole["se"]
        expected = slopes @ fit.uncertainty.model @ scores[who] / whole["se"]
        assert change.abs().max() > 0.01
        assert change.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.003)


def test_few_clusters_are_reported_and_never_narrow_an_interval(visits):
    plain = lhm.fit_joint(standard_cohort(visits), *FORMULAS).summary()
    with pytest.warns(lhm.FitWarning, match="4 clusters are too few"):
        fit = lhm.fit_joint(
            standard_cohort(visits.assign(site=visits["id"] % 4), cluster="site"), *FORMULAS
        )
    assert (fit.summary()["upper"] > plain["upper"]).all()


def test_residuals_have_their_distributions_under_a_right_model():
    fit = lhm.fit_joint(standard_cohort(OneMarker(people=4000, late=0.4).simulate(17)), *FORMULAS)
    assert fit.marginal_residuals()["residual"].std() == pytest.approx(1, abs=0.02)
    cox_snell = fit.cox_snell_residuals()
    # A unit exponential has one event for each unit of time at risk, early and late.
    for low, high in [(0, 0.2), (0.2, 0.6), (0.6, 99)]:
        exposure = (cox_snell["residual"].clip(low, high) - low).sum()
        events = cox_snell.query("@low < residual <= @high")["event"].sum()
        assert events == pytest.approx(exposure, abs=3.3 * np.sqrt(exposure))


def test_marginal_residuals_are_the_cholesky_ones(pbc_fit):
    person = pbc_fit.marginal_residuals().query("id == 2")
    sigma, d00, d01, d11 = pbc_fit.summary().query("part == 'variance'")["estimate"]
    z = np.column_stack([np.ones(len(person)), person["time"]])
    root = np.linalg.cholesky(z @ [[d00, d01], [d01, d11]] @ z.T + sigma**2 * np.eye(len(z)))
    departure = pbc_fit.sample.y[person.index] - person["fitted"]
    assert person["residual"].to_numpy() == pytest.approx(np.linalg.solve(root, departure))


@pytest.mark.parametrize(
    ("function", "options"),
    [(lhm.fit_joint, {"association": "area"}), (lhm.fit_shared_effects, {"random": "slope"})],
)
def test_on_the_age_scale_an_association_counts_from_entry_not_birth(visits, function, options):
    aged = visits.eval("time = time + 60\nevent_time = event_time + 60\nstart = 60")
    fit = function(standard_cohort(aged, entry="start"), *FORMULAS, **options)
    expected = function(standard_cohort(visits), *FORMULAS, **options).hazard_ratios()
    pd.testing.assert_frame_equal(fit.hazard_ratios(), expected, rtol=1e-5)
    assert "earliest entry, at about time 60" in fit.notes[0]
    assert "name an entry column" in standard_cohort(aged).notes[0]


def test_starting_from_a_tenth_of_a_large_cohort_changes_nothing(monkeypatch):
    cohort = standard_cohort(OneMarker(people=3000, late=0.3).simulate(19))
    plain = lhm.fit_joint(cohort, *FORMULAS).summary()
    monkeypatch.setattr(search, "_LARGE", 1000)
    warm = lhm.fit_joint(cohort, *FORMULAS).summary()
    assert ((warm["estimate"] - plain["estimate"]).abs() < 0.01 * plain["se"]).all()


def test_a_frame_is_not_a_cohort(visits):
    with pytest.raises(lhm.InputError, match="through read_cohort"):
        lhm.fit_joint(visits, "y ~ time")
