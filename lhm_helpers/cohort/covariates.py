"""A model's covariates: which columns may be one, who lacks one, and their design."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import ROLES, Cohort
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.design import Covariates, Design, Terms
from lhm_helpers.errors import InputError, require_choice


def refuse_roles(cohort: Cohort, names: Iterable[str]) -> None:
    """Refuse to use the id, the clock or the outcome as a covariate."""
    for name in names:
        for role in (*ROLES, "competing", "competing_time", "event_after"):
            if cohort.heading(name) == cohort.roles.get(role):
                advice = "Formulas call it `time`." if role == "time" else "Leave it out."
                raise InputError(f"{name!r} is the {role} column, so it cannot predict. {advice}")


def hazard_terms(hazard: Covariates) -> Terms:
    """The covariates of a hazard whose baseline is free to change with time."""
    terms = Terms.of(hazard)
    if "time" in terms.columns:
        raise InputError("The baseline hazard already follows time. Remove it from `hazard`.")
    return terms


def covariate_names(cohort: Cohort, *all_terms: Terms) -> list[str]:
    """The columns that the terms use, apart from time."""
    names = [name for terms in all_terms for name in terms.columns.values() if name != "time"]
    refuse_roles(cohort, names)
    return list(dict.fromkeys(names))


def lacking(cohort: Cohort, *all_terms: Terms) -> dict[str, np.ndarray]:
    """For each covariate, the visits of people who have no value for it."""
    names = [name for terms in all_terms for name in terms.columns.values()]
    refuse_roles(cohort, names)
    return {
        f"no value for {n!r}": cohort.constant(n).isna().to_numpy()[cohort.person] for n in names
    }


def baseline_frame(cohort: Cohort, terms: Terms) -> pd.DataFrame:
    """A row for each person, of covariates that must not change between their visits."""
    return terms.frame({name: cohort.constant(name) for name in terms.columns.values()})


def baseline_design(cohort: Cohort, terms: Terms) -> Design:
    """The design of such covariates, which must have an intercept."""
    design = Design(terms, baseline_frame(cohort, terms), len(cohort.people))
    if design.effects.all():
        raise InputError(f"This model needs an intercept. Take the 0 or -1 out of {terms.text!r}.")
    return design


def people_at(cohort: Cohort, names: Sequence[str], at: Mapping[str, Any] | None) -> pd.DataFrame:
    """Everyone's covariates, except that `at` gives some of them one value for all."""
    people = pd.DataFrame({name: cohort.constant(name) for name in names}, cohort.people.index)
    for name, value in (at or {}).items():
        require_choice("at", name, names)
        seen = people[name]
        within = (
            isinstance(value, Real | np.bool_)
            and not is_text(seen)
            and seen.min() <= value <= seen.max()
        )
        if not (within or (pd.api.types.is_scalar(value) and (seen == value).any())):
            raise InputError(
                f"`at` must give {name!r} one value, like those in the data, not {value!r}."
            )
        people[name] = value
    return people


def refuse_clusters(cohort: Cohort, model: str) -> None:
    """Refuse a cluster column where the intervals would ignore it."""
    if "cluster" in cohort.roles:
        raise InputError(
            f"{model} takes people to be independent, so it cannot allow for "
            f"{cohort.roles['cluster']!r}. Leave the cluster role out, or keep one person of each."
        )
