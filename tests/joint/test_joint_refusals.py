"""Options that make no sense are refused, with a message that names the cause."""

import numpy as np
import pytest
from joint_cases import lines

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort

TWO = ["y ~ time", "z ~ time"]


@pytest.fixture(scope="module")
def frame():
    frame = lines(100, seed=51)
    z = frame["y"] + np.random.default_rng(0).normal(size=len(frame))
    extra = {"z": z, "hazard": z, "one_two": 1 + (z > 0), "rare": 1 * (frame["id"] < 3), "same": 1}
    return frame.assign(**extra, after=(frame["event_time"] / 2).where(frame["event"] == 1))


@pytest.fixture(scope="module")
def cohort(frame):
    return standard_cohort(frame)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"errors": "corelated"}, "Did you mean 'correlated'"),
        ({"errors": "correlated"}, "at least two normal markers"),
        ({"formula": TWO, "errors": "correlated", "family": {"z": "t"}}, "two normal markers"),
        ({"at_risk_from": "start"}, "at_risk_from cannot be"),
        ({"baseline": "wiebull"}, "Did you mean 'weibull'"),
        ({"baseline": "spline", "knots": [5]}, "knots are for a piecewise baseline"),
        ({"ridge": -1}, "ridge must be a number"),
        ({"ridge": "1"}, "ridge must be a number"),
        ({"ridge": np.nan}, "ridge must be a number"),
        ({"baseline_by": ["male", "rare"]}, "takes one column"),
        ({"baseline_by": "male", "hazard": "male"}, "cannot both have its own baselines"),
        ({"baseline_by": "time"}, "cannot both have its own baselines"),
        ({"baseline_by": "age"}, "from 2 to 20 groups"),
        ({"baseline_by": "same"}, "from 2 to 20 groups"),
        ({"baseline_by": "rare"}, "under ten people"),
        ({"waves": True}, "waves is a list of times"),
        ({"waves": "yes"}, "waves is a list of times"),
        ({"family": "gaussian"}, "family cannot be"),
        ({"family": {"y": "poison"}}, "Did you mean 'poisson'"),
        ({"family": {"yy": "t"}}, "'yy' is not among the markers"),
        ({"family": "poisson"}, "must hold whole numbers"),
        ({"family": "binary"}, "must hold 0 and 1"),
        ({"family": "censored"}, "pile up at a limit"),
        ({"formula": "one_two ~ time"}, "takes two values"),
        ({"random": "slopes"}, "Did you mean 'slope'"),
        ({"random": "spline"}, "needs a curve of time"),
        ({"association": []}, "at least one association"),
        ({"association": ["value", "none"]}, "'none' alone"),
        ({"association_by": "male"}, "needs its own effect too"),
        ({"association": "none", "ridge": 1}, "nothing to act on"),
        ({"association": "none", "association_by": "time"}, "nothing to act on"),
        ({"formula": []}, "from 1 to 25 markers"),
        ({"formula": ["y ~ time", "y ~ time + male"]}, "'y' is given twice"),
        ({"formula": ["y ~ time", "hazard ~ time"]}, "name of a part of the summary"),
    ],
    ids=lambda each: "+".join(each) if isinstance(each, dict) else each,
)
def test_fit_joint_refuses(cohort, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_joint(cohort, **{"formula": "y ~ time"} | options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"formula": TWO}, "takes one marker"), ({"random": "spline"}, "random cannot be")],
)
def test_fit_shared_effects_refuses(cohort, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_shared_effects(cohort, **{"formula": "y ~ time"} | options)


def test_intervals_are_given_in_one_way_only(frame):
    with pytest.raises(lhm.InputError, match="event_after or waves, not both"):
        lhm.fit_joint(standard_cohort(frame, event_after="after"), "y ~ time", waves=[5, 10])


def test_values_beyond_a_limit_need_the_censored_family(frame):
    cells = frame["y"].astype(str).mask(frame["y"] < 0.5, "<0.5")
    cohort = standard_cohort(frame.assign(y=cells), detection_limits="censored")
    with pytest.raises(lhm.InputError, match="must be 'censored'"):
        lhm.fit_joint(cohort, "y ~ time", family="normal")
