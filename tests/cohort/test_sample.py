"""The rows that a fit uses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lhm_helpers as lhm
from lhm_helpers.cohort.sample import Sample


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_a_covariate_has_its_latest_recorded_value_at_any_time(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(range(6), 4), "time": np.tile([0, 0.9, 2, 3.5], 6)})
    frame["dose"] = np.where(rng.random(24) < 0.5, np.nan, rng.normal(size=24))
    cohort = lhm.read_cohort(frame, id="id", time="time")
    sample = Sample.of(cohort, {"left out": (frame["time"] > 0) & (rng.random(24) < 0.5)})
    sample = sample.take(rng.integers(6, size=6))
    person, time = rng.integers(6, size=30), rng.choice([-1, 0, 0.6 + 0.3, 1.5, 2, 9], 30)

    expected = []
    for who, when in zip(sample.people["id"][person], time, strict=True):
        own = frame[frame["id"] == who].dropna()
        so_far = own.loc[own["time"] <= round(when, 6), "dose"].tolist()
        expected.append(so_far[-1] if so_far else [*own["dose"], np.nan][0])
    assert sample.value_at("dose", person, time).tolist() == pytest.approx(expected, nan_ok=True)


def test_a_category_keeps_its_levels():
    frame = pd.DataFrame({"id": 1, "time": [0, 1, 2], "smokes": ["now", None, "ex"]})
    sample = Sample.of(lhm.read_cohort(frame, id="id", time="time"), {})
    found = sample.value_at("smokes", np.zeros(2, int), np.array([1.5, 2.0]))
    assert (found.tolist(), found.cat.categories.tolist()) == (["now", "ex"], ["ex", "now"])
