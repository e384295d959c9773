"""The rows that a fit uses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lhm_helpers as lhm
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.sample import select


def sample_with(frame, name, unusable=None):
    cohort = lhm.read_cohort(frame.assign(y=1.0), id="id", time="time")
    return select(cohort, Marker("y"), [name], unusable, may_change=[name], followed=False)


def value_at(sample, name, person, time):
    return sample.covariates[name].iloc[sample.periods.at(person, time)]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_a_covariate_has_its_latest_recorded_value_at_any_time(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(range(6), 4), "time": np.tile([0, 0.9, 2, 3.5], 6)})
    frame["dose"] = np.where(rng.random(24) < 0.5, np.nan, rng.normal(size=24))
    left_out = (frame["time"] > 0).to_numpy() & (rng.random(24) < 0.5)
    sample = sample_with(frame, "dose", {"left out": left_out})
    assert sample.people["id"].tolist() == frame.dropna()["id"].unique().tolist()
    sample = sample.take(rng.integers(len(sample.people), size=6))
    person, time = rng.integers(6, size=30), rng.choice([-1, 0, 0.6 + 0.3, 1.5, 2, 9], 30)

    expected = []
    for who, when in zip(sample.people["id"][person], time, strict=True):
        own = frame[frame["id"] == who].dropna()
        so_far = own.loc[own["time"] <= round(when, 6), "dose"].tolist()
        expected.append(so_far[-1] if so_far else own["dose"].iloc[0])
    assert value_at(sample, "dose", person, time).tolist() == pytest.approx(expected)


def test_a_category_keeps_its_levels():
    frame = pd.DataFrame({"id": 1, "time": [0, 1, 2], "smokes": ["now", None, "ex"]})
    sample = sample_with(frame, "smokes")
    found = value_at(sample, "smokes", np.zeros(2, int), np.array([1.5, 2.0]))
    assert (found.tolist(), found.cat.categories.tolist()) == (["now", "ex"], ["ex", "now"])
