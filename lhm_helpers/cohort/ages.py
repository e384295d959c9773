"""Putting a cohort's times on the age scale."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.errors import InputError

_OLDEST = 125
# Ages in whole years can put two visits up to a year out of step with their times.
_ROUNDING = 1.1


def age_at_time_zero(cohort: Cohort) -> np.ndarray:
    """For each person, what to add to a time to get their age. Times must be in years."""
    roles, ids = cohort.roles, cohort.people["id"]
    if "age_at_entry" in roles:
        column = roles["age_at_entry"]
        offset = (cohort.constant(column) - cohort.people.get("entry", 0.0)).to_numpy(float)
    elif "age" in roles:
        column = roles["age"]
        gaps = pd.Series(cohort.numbers(column) - cohort.time).groupby(cohort.person)
        out_of_step = (gaps.max() - gaps.min() > _ROUNDING).to_numpy()
        if out_of_step.any():
            raise InputError(
                f"{column!r} does not advance with {roles['time']!r}. Give time in years, and "
                "name a baseline age as age_at_entry.",
                ids[out_of_step],
            )
        offset = gaps.mean().to_numpy()
    else:
        raise InputError(
            "This model needs a column for age (at the visit) or age_at_entry. "
            "Name one in read_cohort, or under `columns` in the study file."
        )
    if np.isnan(offset).any():
        raise InputError(f"Some people have no {column!r}. Fill it in.", ids[np.isnan(offset)])
    age = offset + cohort.people["event_time"].to_numpy()
    impossible = (age < 0) | (age > _OLDEST)
    if impossible.any():
        raise InputError(
            f"{column!r} and {roles['event_time']!r} give ages outside 0 to {_OLDEST}. "
            "Give both in years, and age without centring.",
            ids[impossible],
        )
    return offset


def age_at_visits(cohort: Cohort, needed: np.ndarray) -> np.ndarray:
    """Age in years at each visit. It must be known, and possible, wherever `needed` is true."""
    roles, ids = cohort.roles, cohort.people["id"].to_numpy()[cohort.person]
    if "age" in roles:
        column = roles["age"]
        age = cohort.numbers(column)
    elif "age_at_entry" in roles and "time" in roles:
        column = roles["age_at_entry"]
        offset = cohort.constant(column) - cohort.people.get("entry", 0.0)
        age = offset.to_numpy(float)[cohort.person] + cohort.time
    else:
        raise InputError(
            "This model needs a column for age (at the visit), or for both age_at_entry and time. "
            "Name them in read_cohort, or under `columns` in the study file."
        )
    if (absent := needed & np.isnan(age)).any():
        raise InputError(
            f"In {cohort.source}, {column!r} is missing in {absent.sum():,} of the rows with a "
            "measurement. Fill in the age, or remove those rows.",
            ids[absent],
        )
    if (impossible := needed & ((age < 0) | (age > _OLDEST))).any():
        raise InputError(
            f"In {cohort.source}, {column!r} gives ages outside 0 to {_OLDEST}. Give age and time "
            "in years, without centring, and declare any code that means missing.",
            ids[impossible],
        )
    spread = pd.Series(age[needed]).groupby(cohort.person[needed]).agg(["min", "max", "size"])
    repeated = spread[spread["size"] > 1]
    if len(repeated) >= 10 and (repeated["min"] == repeated["max"]).all():
        raise InputError(
            f"In {cohort.source}, {column!r} never changes between a person's visits. "
            "If it is age at baseline, name it as age_at_entry, with a time column in years."
        )
    return age
