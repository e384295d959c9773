"""A study and its cohort as a run analyses them: with no category of under ten people."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, first_of_each
from lhm_helpers.cohort.columns import is_text, plain
from lhm_helpers.cohort.privacy import is_small, people_by_value, smallest_cell
from lhm_helpers.cohort.small_categories import (
    left_out_note,
    merge_note,
    merge_small_categories,
    with_note,
)
from lhm_helpers.composite.predictors import level_codes
from lhm_helpers.study.file import Study

# The keys that list covariates. Each means the same in every chapter that has it.
_KEYS = (
    *("covariates", "hazard_covariates", "doubling_covariates", "by", "trends", "candidates"),
    *("predictors", "categories", "association_by", "test_together"),
)


def _first_values(cohort: Cohort, name: str, people: np.ndarray) -> np.ndarray:
    """A mask of the first visit at which each of these people has a value."""
    rows = np.flatnonzero(cohort.column(name).notna() & np.isin(cohort.person, people))
    return np.isin(np.arange(len(cohort.person)), rows[first_of_each(cohort.person[rows])])


def _merge_levels(
    cohort: Cohort, name: str, levels: Sequence[str], counted: np.ndarray
) -> tuple[Cohort, list[str]]:
    """Move each small level of an ordinal into its neighbour. Also returns the levels left."""
    codes, gone = level_codes(cohort, name, levels), []
    while True:
        people = people_by_value(codes[counted], cohort.person[counted])
        if len(people) < 2 or not is_small(people).any():
            break
        place = int(people.argmin())
        neighbours = [k for k in (place - 1, place + 1) if 0 <= k < len(people)]
        small, target = int(people.index[place]), int(people.iloc[neighbours].idxmin())
        codes = codes.mask(codes == small, target)
        cohort = with_note(cohort, merge_note(name, [levels[small]], levels[target]))
        gone.append(levels[small])
    if not gone:
        return cohort, list(levels)
    if len(people) < 2:
        return with_note(cohort, left_out_note(name)), []
    labels = pd.Categorical(codes.map(dict(enumerate(levels))))
    kept = [level for level in levels if level not in gone]
    return cohort.with_column(cohort.heading(name), labels), kept


def without_small_categories[S: Study](
    study: S, cohort: Cohort, usable: np.ndarray | None = None
) -> tuple[S, Cohort]:
    """Merge each covariate's small categories, and leave out one that then has no effect left.

    Args:
        usable: A mask of the visits whose people count. By default, those with a measurement.

    Returns:
        The study with the covariates that remain, and the cohort with a note of each change.
    """
    if usable is None:
        measured = [cohort.column(name).notna().to_numpy() for name in study.responses]
        usable = np.any(measured, axis=0) if measured else np.ones(len(cohort.person), bool)
    people = np.unique(cohort.person[usable])
    if len(people) == 0:
        return study, cohort
    # The notes list labels, which must not be people's names.
    study.check_factors(cohort, [name for name in study.factors if is_text(cohort.column(name))])
    left_out = []
    for name in dict.fromkeys(study.factors):
        counted = _first_values(cohort, name, people)
        if name in study.may_change:
            # A value holds until the next, so a person with none at their usable visits has their
            # first.
            recorded = usable & cohort.column(name).notna().to_numpy()
            counted = recorded | (counted & ~np.isin(cohort.person, cohort.person[recorded]))
        cohort, unused = merge_small_categories(cohort, [name], counted)
        left_out += unused

    changes: dict[str, Any] = {}
    for key in _KEYS:
        names = getattr(study, key, None) or []
        kept = [name for name in names if cohort.heading(name) not in map(cohort.heading, left_out)]
        if kept != names:
            changes[key] = kept
    if splines := getattr(study, "spline", None):
        changes["spline"] = {name: df for name, df in splines.items() if name not in left_out}
    if ordinal := getattr(study, "ordinal", None):
        changes["ordinal"] = {}
        for name, declared in ordinal.items():
            cohort, levels = _merge_levels(cohort, name, declared, usable)
            if levels:
                changes["ordinal"][name] = levels
    changes["interactions"] = []
    for pair in study.interactions:
        if set(map(plain, pair)) & set(map(plain, left_out)):
            continue
        if set(map(plain, pair)) <= set(map(plain, study.factors)):
            first, second = (cohort.covariate(name)[usable] for name in pair)
            if is_small(smallest_cell(first, second, cohort.person[usable])):
                note = (
                    f"The interaction of {pair[0]!r} and {pair[1]!r} is left out of the model, as "
                    "fewer than ten people have one of its combinations."
                )
                cohort = with_note(cohort, note)
                continue
        changes["interactions"].append(pair)
    return study.model_copy(update=changes), cohort
