"""The rows that a fit uses, why each other row is left out, and when each person is at risk."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, Cohort, expand_runs, first_of_each
from lhm_helpers.cohort.design import Terms
from lhm_helpers.cohort.markers import Marker, Markers
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """The visits that one fit uses, and whose they are.

    Attributes:
        whole: The cohort that was given. Covariates are read from all of its visits.
        cohort: Only the usable visits, with a record of the others in its `set_aside`.
        rows: Each usable visit's place in `whole`.
        position: Each person's place in `whole`.
        y: The measurements at each usable visit, with a column for each marker if there are
            several. It has no columns for a model that reads its own.
        entry: When each person is first at risk.
        covariates: For the covariates that the model holds constant, each person's value.
    """

    whole: Cohort
    cohort: Cohort
    rows: np.ndarray
    position: np.ndarray
    y: np.ndarray
    entry: np.ndarray
    covariates: Mapping[str, pd.Series]

    @classmethod
    def of(cls, cohort: Cohort, unusable: Mapping[str, np.ndarray]) -> "Sample":
        """Leave out each visit at the first reason whose mask is true for it. Some must remain."""
        sample = _without(cohort, unusable)
        if len(sample.rows) == 0:
            raise InputError(f"No row of {cohort.source} can be used: {sample._reasons()}.")
        return sample

    @property
    def people(self) -> pd.DataFrame:
        return self.cohort.people

    @property
    def person(self) -> np.ndarray:
        return self.cohort.person

    @property
    def time(self) -> np.ndarray:
        return self.cohort.time

    @property
    def set_aside(self) -> pd.DataFrame:
        return self.cohort.set_aside

    @property
    def exit(self) -> np.ndarray:
        return self.people["event_time"].to_numpy(float)

    @property
    def status(self) -> np.ndarray:
        return self.people["event"].to_numpy(int)

    @property
    def visit_edges(self) -> np.ndarray:
        """Person i has the visits from edges[i] up to edges[i + 1]."""
        return np.append(first_of_each(self.person), len(self.person))

    def value_at(self, name: str, person: np.ndarray, time: np.ndarray) -> pd.Series:
        """A covariate's value for each of these people, each at the time beside them.

        A value holds from the visit that records it, usable or not, until the next one that does.
        Before the first, the first holds. Someone with no value at all has NaN.
        """
        values = self.whole.covariate(name)
        recorded = np.flatnonzero(values.notna())
        owner, who = self.whole.person[recorded], self.position[person]
        first, end = np.searchsorted(owner, who), np.searchsorted(owner, who, side="right")
        asked, record = expand_runs(first, end - first)
        passed = at_or_before(self.whole.time[recorded[record]], time[asked])
        latest = first + np.maximum(np.bincount(asked[passed], minlength=len(who)) - 1, 0)
        rows = np.append(recorded, -1)[np.where(end > first, latest, -1)]
        return pd.Series(values.array.take(rows, allow_fill=True), name=values.name)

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
        _, visits = expand_runs(edges[people], np.diff(edges)[people])
        facts = {n: f.iloc[people].reset_index(drop=True) for n, f in self.covariates.items()}
        return replace(
            self,
            cohort=self.cohort.take(people),
            rows=self.rows[visits],
            position=self.position[people],
            y=self.y[visits],
            entry=self.entry[people],
            covariates=facts,
        )

    def describe(self) -> list[str]:
        """Sentences that account for every row."""
        used = f"The model can use {len(self.person):,} visits of {len(self.people):,} people."
        left_out = self.cohort.accounting().itertuples()
        return [used, *(f"It leaves out {row.rows:,} ({row.reason})." for row in left_out)]

    def require_some(self, name: str) -> None:
        """Refuse to go on with no measurements."""
        if len(self.rows) == 0:
            raise InputError(f"No measurement of {name!r} can be used: {self._reasons()}.")

    def _reasons(self) -> str:
        return "; ".join(self.set_aside["reason"].unique())


def _without(cohort: Cohort, unusable: Mapping[str, np.ndarray]) -> Sample:
    kept, record = np.ones(len(cohort.person), bool), [cohort.set_aside]
    for reason, visits in unusable.items():
        rows = np.flatnonzero(kept & visits)
        kept[rows] = False
        if len(rows):
            record.append(cohort.left_out(rows, reason))
    usable, position = cohort.keeping(kept)
    return Sample(
        whole=cohort,
        cohort=replace(usable, set_aside=pd.concat(record, ignore_index=True)),
        rows=np.flatnonzero(kept),
        position=position,
        y=np.empty((kept.sum(), 0)),
        entry=np.zeros(len(position)) + np.asarray(usable.people.get("entry", 0.0)),
        covariates={},
    )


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
    """The sample for a model of repeated markers and an event.

    Nobody can have the event before the measurement that puts them in the sample, so each person
    enters at their first one, unless follow-up starts later still. `as_published` enters everyone
    at time 0. Unless `followed` is false, people need some time at risk before `until`.
    `unusable` gives a model's own reasons, and `from_last_before_entry` keeps only the latest of
    the measurements up to a person's entry.
    """
    values, time, person = marker.values(cohort), cohort.time, cohort.person
    facts = {name: cohort.constant(name) for name in covariates}
    kept, people = np.ones(len(person), bool), len(cohort.people)
    reasons: dict[str, np.ndarray] = {}

    def drop(visits: np.ndarray, reason: str) -> None:
        kept[visits] = False
        reasons[reason] = reasons.get(reason, False) | visits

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
        earlier = kept & at_or_before(time, entry[person])
        latest = np.full(people, -np.inf)
        np.maximum.at(latest, person[earlier], time[earlier])
        drop(time < latest[person], "superseded before entry")
    if followed:
        leave = np.minimum(cohort.people["event_time"].to_numpy(), until)
        drop(at_or_before(leave, entry)[person], "no follow-up once measured")

    sample = _without(cohort.with_only(["time", *facts]), reasons)
    facts = {name: f.iloc[sample.position].reset_index(drop=True) for name, f in facts.items()}
    return replace(sample, y=values[kept], entry=entry[sample.position], covariates=facts)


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
