import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests

import lhm_helpers as lhm
from lhm_helpers.chapters.joint.experiments import RELATIVES
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint.transforms import transformed

MODEL = "time + age + male", "age + male"
AWKWARD = "LPC 15:0/0:0 ~ `{1 / 0}`"


def test_a_scan_is_the_single_fits_with_failures_explained(visits):
    noise = np.random.default_rng(0).normal(size=len(visits))
    extra = {AWKWARD: visits["y"] + noise, "flat": 1.0, "empty": np.nan, "words": "high"}
    cohort = standard_cohort(visits.assign(**extra))
    scan = lhm.scan_markers(
        cohort, ["flat", "y", *list(extra)[::2], "words"], *MODEL, strata="male"
    )
    assert scan["stratum"].tolist() == ["all", "male=0", "male=1"] * 5
    status = scan.groupby("marker")["status"].first()
    assert status[AWKWARD] == "ok"
    assert "never changes" in status["flat"]
    assert "never measured" in status["empty"]
    assert "must hold numbers" in status["words"]
    assert scan.query("status != 'ok'")[["estimate", "q"]].isna().all(axis=None)

    men = lhm.fit_joint(standard_cohort(visits.query("male == 1")), "y ~ time + age", "age")
    row, expected = scan.query("marker == 'y'").iloc[2], men.row("association", "value")
    assert row[["hazard_ratio", "lower", "upper"]].tolist() == pytest.approx(
        np.exp(expected[["estimate", "lower", "upper"]]).tolist()
    )
    sd = visits.query("male == 1")["y"].std()
    assert row["hazard_ratio_per_sd"] == pytest.approx(row["hazard_ratio"] ** sd)
    assert row["p"] == pytest.approx(2 * norm.sf(abs(row["estimate"] / row["se"])))
    for _, rows in scan.query("status == 'ok'").groupby("stratum"):
        assert rows["q"].tolist() == pytest.approx(multipletests(rows["p"], method="fdr_bh")[1])


def test_a_scan_in_which_every_marker_fails_still_returns(visits):
    scan = lhm.scan_markers(standard_cohort(visits), ["male"])
    assert scan["q"].isna().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"markers": ["yy"]}, "Did you mean 'y'"),
        ({"markers": ["y", "Y"]}, "only once"),
        ({"strata": "age"}, "limit is 20"),
        ({"baseline_by": "true_y"}, "changes within a person"),
        ({"transform": "rank"}, "transform cannot be"),
        ({"model": "shared", "knots": [3]}, "does not take knots"),
        ({"jobs": 0}, "at least 1"),
        ({"association": "none"}, "none of them can be"),
        ({"errors": "correlated"}, "one marker at a time"),
        ({"family": {"z": "t"}}, "not among the markers"),
        ({"baseline_bye": "male"}, "Did you mean .baseline_by."),
    ],
)
def test_a_mistake_in_the_model_stops_the_scan_at_once(visits, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.scan_markers(standard_cohort(visits), **{"markers": ["y"]} | options)


def test_the_transforms(tiny):
    cohort = standard_cohort(tiny.assign(y=[0, 8, 0, None, 2]))
    halved = transformed(cohort, "y", "half_minimum").column("y")
    assert halved.dropna().tolist() == [1, 8, 1, 2]
    scores = transformed(cohort, "y", ["half_minimum", "inverse_normal"]).column("y")
    assert scores.dropna().tolist() == pytest.approx(
        norm.ppf((np.array([1.5, 4, 1.5, 3]) - 0.375) / 4.25)
    )
    with pytest.raises(lhm.InputError, match="half_minimum first"):
        transformed(cohort, "y", "log")


def test_the_family_bootstrap_agrees_with_the_sandwich():
    cohort = standard_cohort(RELATIVES.simulate(5), cluster="family")
    table = lhm.bootstrap_markers(cohort, "y", *MODEL, draws=60).iloc[0]
    sandwich = lhm.scan_markers(cohort, "y", *MODEL).iloc[0]
    assert (table["failed"], table["status"]) == (0, "ok")
    assert table["estimate"] == pytest.approx(sandwich["estimate"])
    assert table["se"] == pytest.approx(sandwich["se"], rel=3.3 / np.sqrt(2 * 60))


def test_failed_refits_are_counted_and_withhold_the_error(visits):
    dead = visits.query("event == 1")["id"].iloc[0]
    rare = (visits["id"] == dead) | ((visits["event"] == 0) & (visits["id"] % 9 == 0))
    cohort = standard_cohort(visits.assign(rare=rare), cluster="family")
    table = lhm.bootstrap_markers(cohort, "y", hazard="rare", draws=10).iloc[0]
    assert table["failed"] > 0
    assert table["status"] == "too many refits failed"
    assert pd.isna(table["se"])


def test_the_bootstrap_needs_enough_clusters(visits):
    with pytest.raises(lhm.InputError, match="at least 30 clusters"):
        lhm.bootstrap_markers(standard_cohort(visits, cluster="male"), "y")


def test_a_category_that_is_small_or_absent_in_a_stratum_stops_no_fit(visits):
    man = visits.query("male == 1 and event == 0")["id"].iloc[0]
    women = (visits["male"] == 0) & (visits["id"] % 3 == 0)
    site = np.where(women | (visits["id"] == man), "A", np.array(["B", "C"])[visits["id"] % 2])
    visits = visits.assign(site=site, pregnant=(visits["male"] == 0) & (visits["id"] % 5 == 0))
    options = {"hazard": "site + pregnant", "jobs": 1}
    scan = lhm.scan_markers(standard_cohort(visits), "y", strata="male", **options)
    assert scan["status"].tolist() == ["ok"] * 3
    assert scan["notes"].str.contains("each of: A").tolist() == [False, False, True]

    men = visits.query("male == 1")
    commonest = men.drop_duplicates("id")["site"].mode().iloc[0]
    fit = lhm.fit_joint(
        standard_cohort(men.replace({"site": {"A": commonest}})), "y ~ time", "site"
    )
    assert scan["estimate"][2] == pytest.approx(fit.row("association", "value")["estimate"])


def test_nor_does_one_that_a_bootstrap_draw_lacks(visits):
    dead = visits.query("event == 1")["id"].iloc[0]
    cohort = standard_cohort(visits.assign(rare=visits["id"] == dead), cluster="family")
    table = lhm.bootstrap_markers(cohort, "y", hazard="rare", draws=10, jobs=1).iloc[0]
    assert (table["failed"], table["status"]) == (0, "ok")


@pytest.mark.parametrize(
    "options",
    [
        {"association_by": "male", "baseline": "weibull"},
        {"family": {"y": "t"}, "random": "intercept", "at_risk_from": "entry"},
        {"hazard": "age", "baseline_by": "male", "ridge": 5.0},
    ],
    ids=lambda options: "+".join(options),
)
def test_a_scan_passes_its_options_to_each_fit(visits, options):
    cohort = standard_cohort(visits.assign(y=visits["y"].mask(visits["id"] % 20 == 0)))
    options = {"hazard": MODEL[1]} | options
    scan = lhm.scan_markers(cohort, "y", MODEL[0], jobs=1, **options)
    fit = lhm.fit_joint(cohort, f"y ~ {MODEL[0]}", **options)
    columns = ["term", "estimate", "se", "p", "hazard_ratio_per_sd"]
    expected = fit.hazard_ratios().query("part == 'association'")
    pd.testing.assert_frame_equal(scan[columns], expected[columns])
    overall = fit.wald_test("association").loc[0, "p"]
    found = scan.loc[0, ["people", "aic", "bic", "p_marker"]].tolist()
    assert found == pytest.approx([fit.people, fit.aic, fit.bic, overall], rel=1e-6, abs=0)


def test_detail_gives_every_term_and_cause_with_its_tests(visits):
    visits["event"] *= 1 + (visits["id"] % 3 == 0)
    cohort = standard_cohort(visits, event_value=1, competing_value=2)
    scan = lhm.scan_markers(cohort, "y", *MODEL, detail=True, jobs=1)
    fit = lhm.fit_joint(cohort, f"y ~ {MODEL[0]}", MODEL[1])
    columns = ["cause", "part", "term", "hazard_ratio", "p"]
    pd.testing.assert_frame_equal(scan[columns], fit.hazard_ratios()[columns])
    tests = fit.assumption_tests().groupby("assumption")["p"].agg(list)
    assert scan["p_proportional"].tolist() == pytest.approx(tests["proportional hazards"])
    assert scan["p_linear"].dropna().tolist() == pytest.approx(tests["linear in the marker"])
    assert scan["q"].notna().tolist() == [True, False, False] * 2
