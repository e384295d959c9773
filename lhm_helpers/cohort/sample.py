"""Who and what a model of repeated markers can use, and when each person is first at risk."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import EVENT, Cohort, expand_runs, first_of_each
from lhm_helpers.cohort.design import Covariates, Design, Terms
from lhm_helpers.errors import InputError

ROLES = ("id", "time", "event_time", "event")
Formula = str | tuple[str, Covariates]


@dataclass(frozen=True)
class Marker:
    """A column, or an expression of columns such as log(bilirubin)."""

    name: str
    expression: Design | None = None

    def values(self, cohort: Cohort) -> np.ndarray:
        """The marker at each visit, NaN where it was not measured."""
        if self.expression is None:
            return columns.numbers(cohort.column(self.name))
        inputs, complete = _inputs(cohort, self.expression.terms)
        values = np.full(len(complete), np.nan)
        values[complete] = self.expression.apply(inputs, len(inputs))[:, 0]
        return values


@dataclass(frozen=True)
class Markers:
    """Several markers, which need not be measured at the same visits."""

    each: tuple[Marker, ...]

    @property
    def name(self) -> str:
        return " or ".join(marker.name for marker in self.each)

    def values(self, cohort: Cohort) -> np.ndarray:
        """A column for each marker."""
        return np.column_stack([marker.values(cohort) for marker in self.each])


def _inputs(cohort: Cohort, terms: Terms) -> tuple[pd.DataFrame, np.ndarray]:
    data = {name: columns.numbers(cohort.column(name)) for name in terms.columns.values()}
    frame = terms.frame(data)
    complete = frame.notna().all(axis="columns").to_numpy()
    return frame[complete], complete


def parse(cohort: Cohort, formula: Formula) -> tuple[Marker, Terms]:
    """The marker and the terms of "marker ~ terms", or of a column's name and its covariates."""
    if not isinstance(formula, str):
        return Marker(cohort.heading(formula[0])), Terms.of(formula[1])
    parts = re.fullmatch(r"((?:`[^`]*`|[^~`])+)~(.+)", formula, re.DOTALL)
    if parts is None:
        raise InputError(f"Write the formula as 'marker ~ time + ...', not {formula!r}.")
    left, terms = parts[1].strip(), Terms.of(parts[2])
    name = left[1:-1] if re.fullmatch(r"`[^`]*`", left) else left
    if name in cohort.visits or not re.search(r"[({]", left):
        return Marker(cohort.heading(name)), terms
    expression = Terms(f"0 + {left}")
    inputs, _ = _inputs(cohort, expression)
    design = Design(expression, inputs, len(inputs))
    if len(design.names) != 1:
        raise InputError(f"{left!r} is more than one marker. Fit each on its own.")
    return Marker(left, design), terms


@dataclass(frozen=True)
class Sample:
    """The measurements of a marker, or of several as columns of `y`, and whose they are.

    `people` and `covariates` have a row for each person, and `position` is their place in the
    cohort. `person`, `time` and `y` have an entry for each measurement.
    """

    people: pd.DataFrame
    covariates: dict[str, pd.Series]
    position: np.ndarray
    entry: np.ndarray
    person: np.ndarray
    time: np.ndarray
    y: np.ndarray
    set_aside: pd.DataFrame
    roles: Mapping[str, str]

    @property
    def exit(self) -> np.ndarray:
        return self.people["event_time"].to_numpy(float)

    @property
    def status(self) -> np.ndarray:
        return self.people["event"].to_numpy(int)

    @property
    def visit_edges(self) -> np.ndarray:
        """Person i has the measurements from edges[i] up to edges[i + 1]."""
        return np.append(first_of_each(self.person), len(self.person))

    def spells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Time at risk, cut at each measurement: the latest measurement, the start and the end."""
        begins = np.maximum(self.time, self.entry[self.person])
        ends = np.append(begins[1:], 0.0)
        ends[self.visit_edges[1:] - 1] = self.exit
        ends = np.minimum(ends, self.exit[self.person])
        spell = np.flatnonzero(ends > begins)
        return spell, begins[spell], ends[spell]

    def frame(self, terms: Terms) -> pd.DataFrame:
        """A row for each person, of the covariates that the terms use, apart from time."""
        used = {name: column for name, column in terms.columns.items() if name != "time"}
        data = {name: self.covariates[column] for name, column in used.items()}
        return pd.DataFrame(data, index=self.people.index)

    def visit_frame(self, terms: Terms) -> pd.DataFrame:
        """A row for each measurement, of everything that the terms use."""
        return self.frame(terms).iloc[self.person].assign(time=self.time)[list(terms.columns)]

    def take(self, people: np.ndarray) -> Self:
        """The people at these positions. A position given twice makes two people."""
        edges = self.visit_edges
        person, rows = expand_runs(edges[people], np.diff(edges)[people])
        facts = {n: f.iloc[people].reset_index(drop=True) for n, f in self.covariates.items()}
        return replace(
            self,
            people=self.people.iloc[people].reset_index(drop=True),
            covariates=facts,
            position=self.position[people],
            entry=self.entry[people],
            person=person,
            time=self.time[rows],
            y=self.y[rows],
        )

    def require_some(self, name: str) -> None:
        """Refuse to go on with no measurements."""
        if len(self.y) == 0:
            reasons = "; ".join(self.set_aside["reason"].unique())
            raise InputError(f"No measurement of {name!r} can be used: {reasons}.")


def refuse_roles(cohort: Cohort, names: Iterable[str]) -> None:
    """Refuse to use the id, the clock or the outcome as a covariate."""
    for name in names:
        for role in ROLES:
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
    """The columns that must be constant within a person."""
    names = [name for terms in all_terms for name in terms.columns.values() if name != "time"]
    refuse_roles(cohort, names)
    return list(dict.fromkeys(names))


def select(
    cohort: Cohort,
    marker: Marker | Markers,
    covariates: Iterable[str],
    unusable: Mapping[str, np.ndarray] | None = None,
    *,
    as_published: bool = False,
    followed: bool = True,
    until: float = np.inf,
    from_last_before_entry: bool = False,
) -> Sample:
    """Take the usable measurements, and record why each other visit is left out.

    Nobody can have the event before the measurement that puts them in the sample, so each person
    enters at their first one, unless follow-up starts later still. `as_published` enters everyone
    at time 0. Unless `followed` is false, people need some time at risk before `until`.
    `unusable` gives a model's own reasons, and `from_last_before_entry` keeps only the latest of
    the measurements up to a person's entry.
    """
    values, time, person = marker.values(cohort), cohort.time, cohort.person
    facts = {name: cohort.constant(name) for name in covariates}
    kept, people, record = np.ones(len(person), bool), len(cohort.people), [cohort.set_aside]

    def drop(visits: np.ndarray, reason: str) -> None:
        rows = np.flatnonzero(kept & visits)
        kept[rows] = False
        if len(rows):
            record.append(cohort.left_out(rows, reason))

    for reason, visits in (unusable or {}).items():
        drop(visits, reason)
    empty = np.isnan(values).reshape(len(values), -1).all(axis=1)
    measured = np.bincount(person[kept & ~empty], minlength=people) > 0
    drop(~measured[person], f"never measured for {marker.name!r}")
    drop(empty, f"no value for {marker.name!r}")
    for name, column in facts.items():
        drop(column.isna().to_numpy()[person], f"no value for {name!r}")

    entry = np.zeros(people)
    if not as_published:
        first = np.flatnonzero(kept)[first_of_each(person[kept])]
        entry += np.asarray(cohort.people.get("entry", 0.0))
        entry[person[first]] = np.maximum(entry[person[first]], time[first])
    if from_last_before_entry:
        earlier = kept & (time <= entry[person])
        latest = np.full(people, -np.inf)
        np.maximum.at(latest, person[earlier], time[earlier])
        drop(time < latest[person], "superseded before entry")
    if followed:
        leave = np.minimum(cohort.people["event_time"].to_numpy(), until)
        drop((leave <= entry + 1e-9 * np.abs(entry))[person], "no follow-up once measured")

    position, renumbered = np.unique(person[kept], return_inverse=True)
    return Sample(
        people=cohort.people.iloc[position].reset_index(drop=True),
        covariates={name: f.iloc[position].reset_index(drop=True) for name, f in facts.items()},
        position=position,
        entry=entry[position],
        person=renumbered,
        time=time[kept],
        y=values[kept],
        set_aside=pd.concat(record, ignore_index=True),
        roles=cohort.roles,
    )


def check_support(sample: Sample, marker: Marker) -> None:
    """Refuse a sample on which no model of a repeated marker and an event could be fitted."""
    sample.require_some(marker.name)
    if len(np.unique(sample.y)) <= 2:
        raise InputError(
            f"{marker.name!r} takes no more than two values. This model needs a continuous marker."
        )
    later = np.diff(sample.person) == 0
    if not (later & (np.diff(sample.time) > 0)).any():
        raise InputError(
            f"Nobody has {marker.name!r} measured at two times, so its course cannot be estimated. "
            "Use a Cox model on the single measurement."
        )
    if not (later & (np.diff(sample.y) != 0)).any():
        raise InputError(
            f"{marker.name!r} never changes within a person. Use it as a covariate, not a marker."
        )
    if not (sample.status == EVENT).any():
        raise InputError(f"Nobody with a usable measurement of {marker.name!r} had the event.")
    if "cluster" in sample.people and sample.people["cluster"].nunique() < 2:
        raise InputError("Everyone is in one cluster. Leave the cluster column out.")
