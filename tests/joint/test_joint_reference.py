"""Against R's JM and joineR, and separate calculations. See notebooks/reference for sources."""

import json
from pathlib import Path

import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers import public_data
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.public_data import pbc_reference

PBC = "log_bili ~ time + drug + age + female", "drug + age + female"
KNOTS = pbc_reference("knots")["estimate"].tolist()
OMICS = Path(__file__).parents[3] / "shared" / "reference" / "omics_benchmark.csv"
MODELS = {
    "joint_value": (lhm.fit_joint, {}, 0.02),
    "joint_value_and_slope": (lhm.fit_joint, {"association": ["value", "slope"]}, 0.02),
    "shared_intercept": (lhm.fit_shared_effects, {}, 0.03),
    "shared_intercept_and_slope": (lhm.fit_shared_effects, {"random": "slope"}, 0.03),
}


def check(model, cohort, formulas, knots, reference, loglik):
    function, options, se_within = MODELS[model]
    knots = {"knots": knots} if function is lhm.fit_joint else {}
    fit = function(cohort, *formulas, **options, **knots)
    assert_agrees(fit, reference, se_within, loglik)


def loglik_of(model):
    return pbc_reference("loglik").set_index("term").loc[model, "estimate"]


def assert_agrees(fit, reference, se_within, loglik, loglik_within=0.02):
    reference = reference.set_index(["part", "term"])
    ours = fit.summary().set_index(["part", "term"]).loc[reference.index]
    assert (ours["estimate"] - reference["estimate"]).abs().le(0.05 * reference["se"]).all()
    assert ours["se"].to_numpy() == pytest.approx(reference["se"].to_numpy(), rel=se_within)
    assert fit.loglik == pytest.approx(loglik, abs=loglik_within)


@pytest.mark.parametrize("model", MODELS)
def test_pbc(pbc, model):
    check(model, pbc, PBC, KNOTS, pbc_reference(model), loglik_of(model))


@pytest.mark.skipif(not OMICS.exists(), reason="the omics benchmark is kept outside the project")
@pytest.mark.parametrize("model", [name for name in MODELS if name != "joint_value_and_slope"])
def test_the_omics_benchmark(model):
    figures = json.loads(OMICS.with_suffix(".json").read_text())
    found, joint = figures[model], figures["joint_value"]
    alphas = {"alpha": "value", "alpha_intercept": "intercept", "alpha_slope": "slope"}
    parts = {
        "association": {term: found[key] for key, term in alphas.items() if key in found},
        "marker": found["beta"],
        "hazard": found["gamma"],
        "variance": found["D"] | {"sigma": found["sigma"]},
    }
    rows = [
        (part, term.strip("()"), row["est"], row["se"])
        for part, terms in parts.items()
        for term, row in terms.items()
    ]
    reference = pd.DataFrame(rows, columns=["part", "term", "estimate", "se"])
    formulas = joint["marker"], joint["hazard"]
    check(model, standard_cohort(OMICS), formulas, joint["knots"], reference, found["loglik"])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("joint_weibull", {"baseline": "weibull"}),
        ("joint_by_drug", {"association_by": "drug", "knots": KNOTS}),
    ],
)
def test_pbc_with_a_weibull_baseline_or_an_interaction(pbc, model, options):
    assert_agrees(lhm.fit_joint(pbc, *PBC, **options), pbc_reference(model), 0.02, loglik_of(model))


def test_three_normal_markers(pbc):
    formulas = [f"{name} ~ time" for name in ("log_bili", "albumin", "log_protime")]
    fit = lhm.fit_joint(pbc, formulas, "age + female", knots=KNOTS)
    assert_agrees(fit, pbc_reference("three_normal"), 0.03, loglik_of("three_normal"), 0.2)


def test_five_mixed_markers_are_near_jmbayes2():
    cohort = standard_cohort(public_data.pbc().dropna(subset=["platelet", "spiders"]))
    names = "log_bili", "albumin", "log_ast", "platelet", "spiders"
    fit = lhm.fit_joint(
        cohort, [f"{name} ~ time" for name in names], "age + female", at_risk_from="entry",
        family={"platelet": "poisson"}, random={"spiders": "intercept"},
    )  # fmt: skip
    assert fit.visits == 1870
    theirs = pbc_reference("five_mixed").set_index(["part", "term"])
    ours = fit.summary().set_index(["part", "term"]).loc[theirs.index]
    assert ((ours["estimate"] - theirs["estimate"]).abs() < 0.6 * theirs["se"]).all()


def test_as_published_uses_the_knots_of_jm(pbc):
    assert lhm.fit_joint(pbc, *PBC, as_published=True).knots == pytest.approx(KNOTS, abs=1e-5)


def test_predicted_survival(pbc, pbc_fit):
    for patient, year, alive, _ in pbc_reference("survival_from_year_5").to_numpy():
        risks = pbc_fit.predict_risk(pbc, 5, float(year) - 5).set_index("id")
        assert 1 - risks.loc[int(patient), "risk"] == pytest.approx(alive, abs=0.002)


def test_the_running_mean_is_near_jmbayes2(pbc):
    theirs = pbc_reference("joint_running_mean").iloc[0]
    ours = lhm.fit_joint(pbc, *PBC, association="mean").row("association", "mean")
    assert ours["estimate"] == pytest.approx(theirs["estimate"], abs=theirs["se"] / 2)


def test_the_carried_forward_cox_model_matches_r(pbc):
    # survival::coxph(Surv(start, stop, death) ~ log_bili + drug + age + female, ties = "breslow")
    ours = lhm.fit_carry_forward_cox(pbc, "log_bili", PBC[1]).row("association", "value")
    assert [ours["estimate"], ours["se"]] == pytest.approx([1.464647, 0.09428998], rel=1e-5)
