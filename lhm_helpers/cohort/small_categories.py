"""Merging the categories that have too few people for an effect of their own."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import CENSORED, Cohort
from lhm_helpers.cohort.privacy import SMALLEST_GROUP, is_small, people_apart, people_by_value
from lhm_helpers.errors import listing

POOLED = "Small groups"


def with_note(cohort: Cohort, note: str) -> Cohort:
    """A copy of a cohort with one more note."""
    return replace(cohort, notes=(*cohort.notes, note))


def merge_note(name: str, small: Iterable[object], target: object) -> str:
    """The sentence that reports a merger."""
    return (
        f"In {name!r}, fewer than ten people have each of: {listing(small)}. "
        f"They are analysed as {str(target)!r}."
    )


def left_out_note(name: str) -> str:
    """The sentence that reports a covariate which was left out."""
    return f"{name!r} is left out of the model, as too few people differ from the rest in it."


def _can_stand_alone(cohort: Cohort, members: np.ndarray) -> bool:
    """Whether a group is large enough, and has each kind of event, so its hazards are finite."""
    if "event" not in cohort.people:
        return len(members) >= SMALLEST_GROUP
    outcome = cohort.people["event"]
    return len(members) >= SMALLEST_GROUP and set(outcome) <= {CENSORED, *outcome.iloc[members]}


def merge_small_categories(
    cohort: Cohort, names: Iterable[str], counted: np.ndarray
) -> tuple[Cohort, list[str]]:
    """Give no covariate an effect that would rest on fewer than ten people.

    A column's small categories become one, or join the commonest if that one could not stand
    alone. A column in which fewer than ten people then differ from the rest has no effect left.

    Args:
        counted: A mask of the visits whose people count, such as those that a model can use.

    Returns:
        The cohort, with a note of each change, and the names to leave out of the model.
    """
    person, left_out = cohort.person[counted], []
    for name in dict.fromkeys(names):
        given = values = cohort.covariate(name)
        if given.nunique() < 2:
            continue
        note = ""
        if isinstance(given.dtype, pd.CategoricalDtype):
            people = people_by_value(given[counted], person)
            small = list(people.index[is_small(people)])
            if small:
                members = np.unique(person[given[counted].isin(small).to_numpy()])
                target = POOLED if _can_stand_alone(cohort, members) else people.idxmax()
                levels = [each for each in given.cat.categories if each not in small]
                merged = given.astype(object).mask(given.isin(small), target)
                values = merged.astype(pd.CategoricalDtype(list(dict.fromkeys([*levels, target]))))
                note = merge_note(name, small, target)
        if people_apart(values[counted], person) < SMALLEST_GROUP:
            cohort = with_note(cohort, left_out_note(name))
            left_out.append(name)
        elif note:
            cohort = with_note(cohort.with_column(cohort.heading(name), values.array), note)
    return cohort, left_out
