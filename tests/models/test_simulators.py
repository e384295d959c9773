"""The simulators of treatment and of several markers have the facts that they claim."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic import SeveralMarkers, Treated
from lhm_helpers.synthetic.gompertz import time_to_event


@pytest.mark.parametrize("trend", [-0.5, 0.0, 0.3])
def test_event_times_follow_their_hazard(trend):
    times = time_to_event(np.full(100_000, -1.0), np.full(100_000, trend), np.random.default_rng(0))
    for t in (0.5, 3, 20):
        exposure = quad(lambda s: np.exp(-1 + trend * s), 0, t)[0]
        assert (times > t).mean() == pytest.approx(np.exp(-exposure), abs=0.005)


def test_the_drug_starts_on_its_own_row_soon_after_a_high_reading():
    frame = Treated(people=10_000).simulate(0)
    people = frame.groupby("id").max()
    assert people[["event", "treated"]].mean().tolist() == pytest.approx([0.3, 0.4], abs=0.03)
    starts = frame[frame["sbp"].isna()]
    before = frame.shift().loc[starts.index]
    assert (frame["treated"] == frame["sbp"].isna().groupby(frame["id"]).cumsum()).all()
    assert before["sbp"].min() > 145
    assert (starts["time"] - before["time"]).between(13.9 / 365.25, 42.1 / 365.25).all()
    # The true correlation of 0.4, thinned by each marker's error.
    thinned = 0.4 * 13 / np.hypot(13, 8) * 0.6 / np.hypot(0.6, 0.3)
    assert frame.query("time == 0").corr().loc["sbp", "ldl"] == pytest.approx(thinned, abs=0.03)
    assert standard_cohort(frame).set_aside.empty


def test_the_drug_lowers_the_pressure_and_the_hazard():
    alike = {"sd_intercept": 0, "sd_slope": 0, "hazard_age": 0}
    frame = Treated(people=40_000, intercept=140, **alike).simulate(1)
    off_line = frame["sbp"] - 140 - 0.8 * frame["time"]
    assert off_line.groupby(frame["treated"]).mean().tolist() == pytest.approx([0, -10], abs=0.1)
    stop = frame.groupby("id")["time"].shift(-1).fillna(frame["event_time"])
    events = frame["event"] * (stop == frame["event_time"])
    rise = 0.06 + 0.03 * 0.8
    expected = 0.0255 * (np.exp(rise * stop) - np.exp(rise * frame["time"])) / rise
    ratios = events.groupby(frame["treated"]).sum() / expected.groupby(frame["treated"]).sum()
    assert ratios.tolist() == pytest.approx([1, np.exp(-0.3 - 10 * 0.03)], rel=0.05)


@pytest.mark.parametrize("errors", [0, 0.5])
def test_several_markers_are_correlated_and_partly_missing(errors):
    frame = SeveralMarkers(people=10_000, error_correlation=errors).simulate(0)
    first = frame.query("time == 0")
    assert first["event"].mean() == pytest.approx(0.35, abs=0.03)
    assert frame["y2"].isna().mean() == pytest.approx(0.1, abs=0.01)
    assert first["y1"].corr(first["y3"]) == pytest.approx((0.6 + 0.25 * errors) / 1.25, abs=0.025)


def test_each_family_has_its_mean_and_each_cause_its_markers():
    families = ("binary", "poisson")
    settings = SeveralMarkers(
        20_000, families, (0.6, 0), 0, competing_rate=0.02, competing_value=(0, 1)
    )
    first = settings.simulate(0).query("time == 0")
    assert first["y1"].mean() == pytest.approx(norm(-0.5, 1.5).expect(expit), abs=0.015)
    assert first["y2"].mean() == pytest.approx(np.exp(1.5 + 0.6**2 / 2), rel=0.02)
    assert first.groupby("event")[["y1", "y2"]].mean().idxmax().tolist() == [1, 2]
    assert settings.truth()["competing_association", "y2 value"] == 1
    assert ("y1", "sigma") not in settings.truth()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"families": ("gamma",) * 3}, "one of these families"),
        ({"value": (1.0,)}, "one number for each"),
        ({"competing_value": (1, 1, 1)}, "needs a competing_rate"),
        ({"families": ("binary",) * 3, "error_correlation": 0.5}, "two normal markers"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        SeveralMarkers(**settings)
