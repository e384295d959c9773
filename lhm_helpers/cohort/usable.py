"""The visits that a model without an event can use, with a record of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, first_of_each
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.sample import refuse_roles
from lhm_helpers.errors import InputError, require_choice


@dataclass(frozen=True, repr=False, eq=False)
class Usable:
    """`cohort` has only the usable visits. `rows` is their place in the cohort that was given."""

    cohort: Cohort
    rows: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort, unusable: Mapping[str, np.ndarray]) -> "Usable":
        """Leave out each visit at the first reason whose mask is true for it."""
        kept, record = np.ones(len(cohort.person), bool), [cohort.set_aside]
        for reason, visits in unusable.items():
            rows = np.flatnonzero(kept & visits)
            kept[rows] = False
            if len(rows):
                record.append(cohort.left_out(rows, reason))
        set_aside = pd.concat(record, ignore_index=True)
        if not kept.any():
            reasons = "; ".join(set_aside["reason"].unique())
            raise InputError(f"No row of {cohort.source} can be used: {reasons}.")
        return cls(replace(cohort.keeping(kept)[0], set_aside=set_aside), np.flatnonzero(kept))

    @property
    def people(self) -> pd.DataFrame:
        return self.cohort.people

    @property
    def person(self) -> np.ndarray:
        return self.cohort.person

    @property
    def set_aside(self) -> pd.DataFrame:
        return self.cohort.set_aside

    def describe(self) -> list[str]:
        """Sentences that account for every row."""
        used = f"The model can use {len(self.person):,} visits of {len(self.people):,} people."
        return [
            used,
            *(
                f"It leaves out {row.rows:,} ({row.reason})."
                for row in self.cohort.accounting().itertuples()
            ),
        ]

    @property
    def edges(self) -> np.ndarray:
        """Person i has the visits from edges[i] up to edges[i + 1]."""
        return np.append(first_of_each(self.person), len(self.person))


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
