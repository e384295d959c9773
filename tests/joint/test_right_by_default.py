"""Ordinary cohorts that break the textbook model, and the answer that a default fit owes each."""

import numpy as np
import pandas as pd
import pytest
from joint_cases import COMPETING, VALUE, lines, usual_risk, z_of

import lhm_helpers as lhm
from lhm_helpers import public_data
from lhm_helpers.cohort.reading.read import standard_cohort


def fitted(frame, **options):
    return lhm.fit_joint(standard_cohort(frame), "y ~ time", **options)


def within_intervals(fit):
    return np.isfinite(fit.sample.after).sum()


@pytest.fixture(scope="module")
def clean():
    frame = lines(400, seed=11).eval("y = y + 25")
    return frame, fitted(frame).row("association", "value")["estimate"]


@pytest.mark.parametrize(
    "slips", [{100: 10}, {100: 0.1}, {7: 10, 300: 10, 500: 0.1, 800: 100, 900: 10}], ids=str
)
def test_slipped_decimals_are_named_and_leave_the_association_alone(clean, slips):
    frame = clean[0].copy()
    frame.loc[list(slips), "y"] *= list(slips.values())
    with pytest.warns(lhm.FitWarning, match=f"set aside: {len(slips)} of y"):
        fit = fitted(frame)
    assert abs(z_of(fit, clean[1])) < 1
    named = fit.wild_values()[["id", "time", "value"]].to_numpy(float)
    assert named == pytest.approx(frame.loc[list(slips), ["id", "time", "y"]].to_numpy())
    assert fit.visits + len(fit.set_aside) == len(frame)


def test_a_slip_that_is_kept_needs_t_errors(clean):
    frame = clean[0].assign(y=lambda t: t["y"].mask(t.index == 100, 10 * t["y"]))
    robust = fitted(frame, family="t")
    assert abs(z_of(robust, clean[1])) < 1
    kept = fitted(frame, keep_wild=True, random="intercept")
    assert kept.row("variance", "sigma")["estimate"] > 5
    assert robust.visits == kept.visits == len(frame)


@pytest.mark.parametrize("scale", ["raw", "log"])
@pytest.mark.parametrize("marker", ["protime", "albumin", "ast"])
def test_real_extremes_in_pbc_are_kept(marker, scale):
    frame = public_data.pbc()
    raw = frame["albumin"] if marker == "albumin" else np.exp(frame[f"log_{marker}"])
    fit = fitted(frame.assign(y=raw if scale == "raw" else np.log(raw)), hazard="age")
    assert (fit.status, fit.visits) == ("ok", 1945)


def test_a_marker_that_is_mostly_at_a_floor_is_taken_as_censored():
    frame = lines(600, seed=12)
    fit = fitted(frame.assign(y=(frame["y"] - frame["y"].quantile(0.8)).clip(lower=0)))
    assert "taken as censored" in " ".join(fit.notes)
    assert abs(z_of(fit)) < 3.3
    assert fit.row("variance", "sigma")["estimate"] == pytest.approx(0.5, abs=0.1)


def test_a_count_that_is_mostly_zero_is_not_taken_as_normal():
    frame = lines(100, seed=12)
    with pytest.raises(lhm.InputError, match="at one end of its range"):
        fitted(frame.assign(y=frame["y"].round().clip(lower=1) - 1))


@pytest.fixture(scope="module")
def at_waves():
    exact = lines(2000, seed=13, gap=2.5)
    return exact, exact.assign(event_time=np.ceil(exact["event_time"] / 2.5) * 2.5)


def test_events_found_at_waves(at_waves):
    exact, found = at_waves
    fit = fitted(found)
    assert within_intervals(fit) == fit.events
    assert abs(z_of(fit, fitted(exact).row("association", "value")["estimate"])) < 1
    ends = exact.groupby("id")["event_time"].first()
    risks = fit.predict_risk(standard_cohort(found), 2.5, 2.5, intervals=False)["risk"]
    assert risks.mean() == pytest.approx((ends[ends > 2.5] <= 5).mean(), rel=0.1)


def test_between_waves_the_risk_follows_a_smooth_baseline(at_waves):
    """The data says nothing of the hazard's shape within a wave, so it must not wander there."""
    exact, found = (standard_cohort(frame.query("id < 600")) for frame in at_waves)
    known, vague = (
        lhm.fit_joint(cohort, "y ~ time")
        .predict_risk(cohort.take(range(100)), 0, 1)
        .mean(numeric_only=True)
        for cohort in (exact, found)
    )
    assert known["lower"] < vague["risk"] < known["upper"]
    assert vague["upper"] - vague["lower"] < 2 * (known["upper"] - known["lower"])


def test_the_shared_effects_model_knows_waves_too(at_waves):
    exact, found = (
        lhm.fit_shared_effects(standard_cohort(frame), "y ~ time", random="slope")
        for frame in at_waves
    )
    assert (within_intervals(exact), within_intervals(found)) == (0, found.events)
    for term in ("intercept", "slope"):
        assert abs(z_of(found, exact.row("association", term)["estimate"], term)) < 1


def test_waves_can_be_stated_or_denied(at_waves):
    found = at_waves[1].query("id < 300")
    assert fitted(found, waves=[2.5, 5, 7.5, 10]).loglik == pytest.approx(fitted(found).loglik)
    denied = fitted(found, waves=False, knots=[6])
    assert within_intervals(denied) == 0
    assert "check-up" not in " ".join(denied.notes)


@pytest.fixture(scope="module")
def own_visits():
    frame = lines(800, seed=14, jitter=0.4)
    return frame, frame.query("event == 1").groupby("id").tail(1)


def with_a_last_visit(frame, last, when):
    error = np.random.default_rng(0).normal(0, 0.5, len(last))
    added = last.assign(time=when, y=last["m"] + last["slope"] * (when - last["time"]) + error)
    rows = pd.concat([frame, added], ignore_index=True)
    rows["event_time"] = rows["id"].map(added.set_index("id")["time"]).fillna(rows["event_time"])
    return rows


def test_events_found_at_each_person_s_own_visits(own_visits):
    frame, last = own_visits
    fit = fitted(with_a_last_visit(frame, last, last["next_visit"]))
    assert "the person's visit before" in " ".join(fit.notes)
    assert fit.sample.after[fit.sample.status == 1] == pytest.approx(last["time"].to_numpy())
    assert abs(z_of(fit)) < 3.3


def test_a_measurement_at_an_exact_event_is_no_check_up(own_visits):
    frame, last = own_visits
    fit = fitted(with_a_last_visit(frame, last, last["event_time"]))
    assert (within_intervals(fit), fit.visits) == (0, len(frame) + len(last))
    assert abs(z_of(fit)) < 3.3


def test_a_start_without_events_gets_no_risk():
    frame = lines(1500, 15, lambda m, t, male: np.where(t < 3, -np.inf, usual_risk(m, t, male)))
    fit, some = fitted(frame), standard_cohort(frame.query("id < 500"))
    assert abs(z_of(fit)) < 3.3
    assert fit.predict_risk(some, 0, 3, intervals=False)["risk"].mean() < 0.01
    ends = frame.groupby("id")["event_time"].first()
    later = fit.predict_risk(standard_cohort(frame), 3, 2, intervals=False)["risk"]
    assert later.mean() == pytest.approx((ends <= 5).mean(), rel=0.15)


def test_on_the_age_scale_the_young_get_their_own_low_risk():
    """The hazard is 0.004 at 50, and doubles every seven years."""
    rng, people = np.random.default_rng(16), 4000
    entry, level = rng.uniform(30, 70, people), rng.normal(size=people)
    size = 0.04 * np.exp(0.3 * level)
    death = 50 + 10 * np.log(np.exp(entry / 10 - 5) + rng.exponential(size=people) / size)
    who, visit = np.nonzero(entry[:, None] + [0, 5, 10] < death[:, None])
    frame = pd.DataFrame({"id": who, "start": entry[who], "death": death[who]}).assign(
        time=lambda t: t["start"] + 5 * visit,
        event_time=lambda t: np.minimum(t["death"], t["start"] + 20),
        event=lambda t: 1 * (t["death"] < t["start"] + 20),
        y=level[who] + rng.normal(0, 0.5, len(who)),
    )
    cohort = standard_cohort(frame, entry="start")
    fit = lhm.fit_joint(cohort, "y ~ time", random="intercept")
    risks = fit.predict_risk(cohort, 35, 10).dropna()
    truth = -np.expm1(-size[risks["id"]] * (np.exp(-0.5) - np.exp(-1.5))).mean()
    assert risks["lower"].mean() < truth < risks["upper"].mean()
    assert risks["risk"].mean() == pytest.approx(truth, rel=0.35)


@pytest.fixture(scope="module")
def trial():
    """The first measurement is at a year, so the earliest events come before any is of use."""
    frame = lines(400, seed=17, gap=1.0)
    early = frame["event_time"] < 1
    frame.loc[early, "time"] = frame["event_time"]
    frame.loc[(frame["event"] == 1) & (frame["id"] % 3 == 0), "event"] = 2
    lost = frame.loc[early, "event"].value_counts()
    return standard_cohort(frame[early | (frame["time"] > 0)], **COMPETING), lost


def test_losing_many_events_before_a_measurement_is_a_question(trial):
    with pytest.raises(lhm.InputError, match=f"For {trial[1][1]} of the .* Which design is this"):
        lhm.fit_joint(trial[0], "y ~ time")


def test_either_answer_accounts_for_the_events(trial):
    cohort, lost = trial
    late, whole = (
        lhm.fit_joint(cohort, "y ~ time", at_risk_from=rule)
        for rule in ("first_measurement", "entry")
    )
    row = late.accounting().set_index("reason").loc["no follow-up once measured"]
    assert row[["people", "events", "competing_events"]].tolist() == [lost.sum(), lost[1], lost[2]]
    assert (whole.people, whole.events) == (400, late.events + lost[1])
    assert whole.accounting()["events"].sum() == 0
    assert abs(z_of(whole, VALUE)) < 3.3


def test_a_few_lost_events_are_counted_without_a_question():
    frame = lines(300, seed=17)
    few = frame["id"].isin(frame.query("event == 1 and event_time < 2")["id"].head(4))
    frame.loc[few, "time"] = frame["event_time"]
    assert fitted(frame).accounting()["events"].sum() == 4
