"""Small cohorts with a known truth, for the tests of the joint model."""

import numpy as np
import pandas as pd
from scipy.special import expit

from lhm_helpers.validation.checks import Validation

COMPETING = {"event_value": 1, "competing_value": 2}
VALUE = 0.7


def usual_risk(m, t, male):
    return np.log(0.06) + VALUE * m


def lines(people, seed, log_hazard=usual_risk, gap=2.0, jitter=0.0):
    """Ten years of a marker whose true course `m` is a straight line, measured as `y`.

    `age` and `male` affect nothing, unless the log hazard uses `male`.
    """
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(0, 1, (people, 1)), rng.normal(0.12, 0.2, (people, 1))
    male, age = rng.integers(2, size=people), rng.normal(60, 8, people).round(1)
    edges = np.linspace(0, 10, 201)
    middle = edges[1:] - 0.025
    steps = 0.05 * np.exp(log_hazard(level + slope * middle, middle, male[:, None]))
    totals = np.column_stack([np.zeros(people), steps.cumsum(axis=1)])
    draws = rng.exponential(size=people)
    end = np.array([np.interp(x, total, edges) for x, total in zip(draws, totals, strict=True)])
    gaps = gap * rng.uniform(1 - jitter, 1 + jitter, (people, round(10 / gap)))
    time = gaps.cumsum(axis=1) - gaps[:, :1]
    who, visit = np.nonzero(time < end[:, None])
    following = np.column_stack([time[:, 1:], time[:, -1] + gap])[who, visit]
    m = (level + slope * time)[who, visit]
    visits = {"id": who, "time": time[who, visit], "next_visit": following, "m": m}
    facts = {"male": male, "age": age, "event_time": end, "event": 1 * (end < 10)}
    frame = pd.DataFrame(visits | {name: values[who] for name, values in facts.items()})
    return frame.assign(y=m + rng.normal(0, 0.5, len(m)), slope=slope[who, 0])


def measured_as(family, frame):
    """The same people, with `y` drawn from another family around `m`."""
    rng, m = np.random.default_rng(0), frame["m"].to_numpy()
    mean = np.exp(1 + 0.5 * m)
    values = {
        "t": m + 0.4 * rng.standard_t(3, len(m)),
        "censored": frame["y"].clip(lower=-0.5),
        "binary": rng.binomial(1, expit(1.5 * m)),
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + mean)),
    }
    return frame.assign(y=1.0 * values[family])


def assert_recovers(fit, truth):
    summary, checks = fit.summary(), Validation()
    assert set(truth) <= set(zip(summary["part"], summary["term"], strict=True))
    checks.recovers("fit", summary, truth)
    checks.require_pass()


def z_of(fit, truth=VALUE, term="value"):
    """How many standard errors an association is from its true value."""
    row = fit.row("association", term)
    return (row["estimate"] - truth) / row["se"]
