"""Each option's likelihood, risks, forecasts and random effects, against the plain model."""

import numpy as np
import pytest
from joint_cases import COMPETING, lines, measured_as
from plain_joint import PlainJoint
from scipy.special import logit

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic.one_marker import OneMarker

FORMULAS, KNOTS = ("y ~ time + male", "age"), {"knots": [5]}
LINKS = {"binary": logit, "poisson": np.log, "negative_binomial": np.log}


def assert_matches(cohort, frame, plain, from_entry=False):
    """One normal marker has its own kernel, which is held to a tenth of the others' limits."""
    fit, share = plain.fit, 0.1 if list(plain.families.values()) == ["normal"] else 1.0
    assert fit.loglik == pytest.approx(plain.loglik(frame, from_entry), abs=0.1 * share)
    risks = fit.predict_risk(cohort, 3, 4, intervals=False).dropna(subset="risk")
    chosen = risks.sort_values("risk")["id"].iloc[[0, len(risks) // 2, -1]]
    forecasts = fit.predict_marker(cohort, 3, [3.5, 7]).set_index(["id", "marker"]).sort_index()
    effects = fit.person_effects().set_index("id")
    for who in chosen:
        rows, risk = frame[frame["id"] == who], risks.set_index("id").loc[who, "risk"]
        assert risk == pytest.approx(plain.risk(rows, 3, 4), abs=0.001 * share)
        expected = plain.person_effects(rows)
        sd = np.tile(expected.filter(like="_sd"), 2)
        assert (np.abs(effects.loc[who, expected.index] - expected) / sd).max() < 0.05
        for marker, family in plain.families.items():
            mean, sd = plain.forecast(rows, marker, 3, [3.5, 7])
            ours = LINKS.get(family, np.asarray)(
                forecasts.loc[(who, marker), ["estimate", "lower", "upper"]].to_numpy(float)
            )
            assert np.abs((ours[:, 0] - mean) / sd).max() < 0.05
            # The parameters' uncertainty adds to the person's own.
            assert ((ours[:, 2] - ours[:, 1]) / (2 * 1.96 * sd)).min() > 0.95


@pytest.fixture(scope="module")
def frame():
    return lines(80, seed=1, jitter=0.3)


@pytest.mark.parametrize("competing", [False, True])
def test_events_in_an_interval(competing):
    settings = OneMarker(
        people=80, late=0.4 * competing, rate=0.05, competing_rate=0.04 * competing
    )
    frame = settings.simulate(2)
    vague = (frame["event"] == 1) & (frame["id"] % 4 > 0)
    frame["after"] = (frame["event_time"] - 1.5).clip(lower=0).where(vague)
    cohort = standard_cohort(frame, event_after="after", **COMPETING if competing else {})
    fit = lhm.fit_joint(cohort, *FORMULAS, **KNOTS)
    assert "after the event may have happened" in fit.accounting()["reason"].tolist()
    assert_matches(cohort, frame, PlainJoint(fit, step=0.25))


@pytest.mark.parametrize("association", ["value", "area", "mean"])
def test_covariates_that_change(association):
    frame = lhm.synthetic.Treated(people=80, visits=4, gap=2.5, chance=0.8, rate=0.07).simulate(3)
    cohort = standard_cohort(frame)
    formulas = "sbp ~ time * treated", "age + treated"
    fit = lhm.fit_joint(cohort, *formulas, association=association, **KNOTS)
    assert_matches(cohort, frame, PlainJoint(fit, {"sbp": "normal"}, step=0.25))


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "weibull"},
        {"baseline": "weibull", "baseline_by": "male"},
        {"baseline_by": "male", **KNOTS},
        {"association_by": "male", "hazard": "age + male", **KNOTS},
        {"association_by": "time", **KNOTS},
        {
            "association_by": "time + male",
            "association": ["value", "slope"],
            "hazard": "male",
            **KNOTS,
        },
    ],
    ids=lambda options: "+".join(options),
)
def test_baselines_and_modifiers(frame, options):
    cohort = standard_cohort(frame)
    fit = lhm.fit_joint(cohort, FORMULAS[0], **{"hazard": "age"} | options)
    assert_matches(cohort, frame, PlainJoint(fit, strata=options.get("baseline_by")))


def test_everyone_at_risk_from_entry_measured_or_not(frame):
    unmeasured = (frame["id"] % 5 == 0) | ((frame["id"] % 5 == 1) & (frame["time"] == 0))
    frame = frame.assign(y=frame["y"].mask(unmeasured))
    cohort = standard_cohort(frame)
    fit = lhm.fit_joint(cohort, *FORMULAS, at_risk_from="entry", **KNOTS)
    assert fit.people == 80
    assert_matches(cohort, frame, PlainJoint(fit), from_entry=True)


@pytest.mark.parametrize("family", ["t", "censored", "binary", "poisson", "negative_binomial"])
def test_each_family(frame, family):
    frame = measured_as(family, frame)
    cohort, random = standard_cohort(frame), "intercept" if family == "binary" else "slope"
    fit = lhm.fit_joint(cohort, *FORMULAS, family=family, random=random, **KNOTS)
    floor = -0.5 if family == "censored" else -np.inf
    assert_matches(cohort, frame, PlainJoint(fit, {"y": family}, (floor, np.inf)))


def test_cells_beyond_a_detection_limit(frame):
    y = (frame["y"] + 1).clip(0.5, 3.5)
    cells = y.astype(str).replace({"0.5": "<0.5", "3.5": ">3.5"})
    cohort = standard_cohort(frame.assign(y=cells), detection_limits="censored")
    fit = lhm.fit_joint(cohort, *FORMULAS, **KNOTS)
    assert_matches(cohort, frame.assign(y=y), PlainJoint(fit, {"y": "censored"}, (0.5, 3.5)))


@pytest.mark.parametrize("families", [{"y": "normal"}, {"y": "normal", "z": "binary"}], ids=len)
def test_intervals_carry_the_parameters_uncertainty(frame, families):
    frame = frame.assign(z=measured_as("binary", frame.assign(m=frame["id"] % 3 - 1))["y"])
    cohort, formulas = standard_cohort(frame), [f"{name} ~ time" for name in families]
    fit = lhm.fit_joint(cohort, formulas, "age", random="intercept", **KNOTS)
    risk = fit.predict_risk(cohort, 3, 4).iloc[0]
    rows, (marker, family) = frame[frame["id"] == risk["id"]], list(families.items())[-1]

    def plain_figures(moved):
        plain = PlainJoint(fit, families, moved=moved)
        return np.log(-np.log1p(-plain.risk(rows, 3, 4))), *np.ravel(
            plain.forecast(rows, marker, 3, [7])
        )

    here, steps = plain_figures(0), 1e-4 * fit.slopes @ np.linalg.cholesky(fit.uncertainty.model)
    se = np.linalg.norm([np.subtract(plain_figures(step), here) / 1e-4 for step in steps.T], axis=0)
    ends = np.log(-np.log1p(-risk[["lower", "upper"]].to_numpy(float)))
    assert np.ptp(ends) / 2 == pytest.approx(1.96 * se[0], rel=0.01)
    forecast = fit.predict_marker(cohort, 3, 7).set_index(["id", "marker"]).loc[risk["id"], marker]
    ends = LINKS.get(family, np.asarray)(forecast[["lower", "upper"]].to_numpy(float))
    assert np.ptp(ends) / 2 == pytest.approx(1.96 * np.hypot(se[1], here[2]), rel=0.01)


@pytest.mark.parametrize(
    ("second", "errors"),
    [("normal", "independent"), ("normal", "correlated"), ("binary", "independent")],
)
def test_two_markers_with_missing_values(second, errors):
    settings = lhm.synthetic.SeveralMarkers(
        people=70, families=("normal", second), value=(0.6, -0.3), missing=0.2, rate=0.06,
        visits=4, gap=2.5, error_correlation=0.5 * (errors == "correlated"),
    )  # fmt: skip
    frame = settings.simulate(4)
    frame.loc[frame["time"] == 0, "y1"] = frame["y1"].fillna(0.0)
    cohort, options = standard_cohort(frame), {"random": {"y2": "intercept"}, "errors": errors}
    fit = lhm.fit_joint(cohort, ["y1 ~ time", "y2 ~ time"], "age", **options, **KNOTS)
    assert_matches(cohort, frame, PlainJoint(fit, {"y1": "normal", "y2": second}, step=0.35))
