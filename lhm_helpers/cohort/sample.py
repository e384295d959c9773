"""The rows that a fit uses, why each other row is left out, and when each person is at risk."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, Cohort, expand_runs, first_of_each, per_person
from lhm_helpers.cohort.design import Terms
from lhm_helpers.cohort.markers import Marker, Markers
from lhm_helpers.cohort.periods import Periods, periods_of
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError

UNFOLLOWED = "no follow-up once measured"
_MANY = 0.02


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
        side: Beside `y`, -1 or 1 for a value that lies below or above a detection limit.
        entry: When each person is first at risk.
        periods: The stretches in which no covariate changes. Usually each person has one.
        period: The period of each usable visit.
        covariates: Their values in each period, indexed by person.
        changing: The covariates that differ between someone's periods.
    """

    whole: Cohort
    cohort: Cohort
    rows: np.ndarray
    position: np.ndarray
    y: np.ndarray
    side: np.ndarray
    entry: np.ndarray
    periods: Periods
    period: np.ndarray
    covariates: Mapping[str, pd.Series]
    changing: tuple[str, ...] = ()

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
    def by_marker(self) -> np.ndarray:
        """`y` with a row for each marker."""
        return np.atleast_2d(self.y.T)

    @property
    def after(self) -> np.ndarray:
        """For an event that is known only to lie between a time and `exit`, that time. Else NaN."""
        known = np.asarray(self.people.get("event_after", np.nan), float)
        return np.maximum(known, self.entry)

    @property
    def visit_edges(self) -> np.ndarray:
        """Person i has the visits from edges[i] up to edges[i + 1]."""
        return np.append(0, np.bincount(self.person, minlength=len(self.position)).cumsum())

    def spells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Time at risk, cut at each measurement: the latest measurement, the start and the end."""
        begins = np.maximum(self.time, self.entry[self.person])
        ends = np.append(begins[1:], 0.0)
        ends[np.diff(self.person, append=-1) != 0] = np.inf
        ends = np.minimum(ends, self.exit[self.person])
        spell = np.flatnonzero(ends > begins)
        return spell, begins[spell], ends[spell]

    def frame(self, terms: Terms) -> pd.DataFrame:
        """A row for each period, of the covariates that the terms use, apart from time."""
        return self.frame_at(terms, slice(None))

    def frame_at(
        self, terms: Terms, period: np.ndarray | slice, time: np.ndarray | None = None
    ) -> pd.DataFrame:
        """The same for some periods, and with `time` too if that is given."""
        data = {
            name: time if name == "time" else self.covariates[column].array[period]
            for name, column in terms.columns.items()
            if name != "time" or time is not None
        }
        return pd.DataFrame(data, index=self.periods.person[period])

    def visit_frame(self, terms: Terms) -> pd.DataFrame:
        """A row for each measurement, of everything that the terms use."""
        return self.frame_at(terms, self.period, self.time)

    def take(self, people: np.ndarray) -> Self:
        """The people at these positions. A position given twice makes two people."""
        edges = self.visit_edges
        person, visits = expand_runs(edges[people], np.diff(edges)[people])
        owner, own = self.periods.of_people(people)
        periods = Periods(owner, self.periods.start[own])
        moved = periods.edges[:-1] - self.periods.edges[people]
        return replace(
            self,
            cohort=self.cohort.take(people),
            rows=self.rows[visits],
            position=self.position[people],
            y=self.y[visits],
            side=self.side[visits],
            entry=self.entry[people],
            periods=periods,
            period=self.period[visits] + moved[person],
            covariates={name: _by(each, own, owner) for name, each in self.covariates.items()},
        )

    def lost_events(self) -> pd.DataFrame:
        """A row for each person with an event who is not here: `table`, `reason` and `event`."""
        whole = self.whole
        lost = whole.people.drop(index=self.position)
        lost = pd.concat([lost, whole.unvisited and whole.unvisited.people, whole.instant_events])
        reasons = self.set_aside.drop_duplicates("id", keep="last")[["id", "table", "reason"]]
        return (
            lost.loc[lost["event"] > 0, ["id", "event"]]
            .astype({"id": object})
            .merge(reasons.astype({"id": object}))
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


def _by(values: pd.Series, rows: np.ndarray, person: np.ndarray) -> pd.Series:
    """Some of the values, indexed by whose they are."""
    return pd.Series(values.array[rows], person, name=values.name, copy=False)


def _without(
    cohort: Cohort, unusable: Mapping[str, np.ndarray], people: np.ndarray | None = None
) -> Sample:
    """`people` gives the positions of those to keep. By default they are those with a visit."""
    kept, record = np.ones(len(cohort.person), bool), [cohort.set_aside]
    for reason, visits in unusable.items():
        rows = np.flatnonzero(kept & visits)
        kept[rows] = False
        if len(rows):
            record.append(cohort.left_out(rows, reason))
    usable, position = cohort.keeping(kept)
    if people is not None:
        chosen = cohort.people.iloc[people].reset_index(drop=True)
        person = np.searchsorted(people, cohort.person[kept])
        usable, position = replace(usable, person=person, people=chosen), people
    return Sample(
        whole=cohort,
        cohort=replace(usable, set_aside=pd.concat(record, ignore_index=True)),
        rows=np.flatnonzero(kept),
        position=position,
        y=np.empty((kept.sum(), 0)),
        side=np.empty((kept.sum(), 0)),
        entry=np.zeros(len(position)) + np.asarray(usable.people.get("entry", 0.0)),
        periods=Periods.one_each(len(position)),
        period=usable.person,
        covariates={},
    )


def _with_covariates(
    sample: Sample, firsts: Mapping[str, pd.Series], changing: Mapping[str, pd.Series]
) -> Sample:
    """`firsts` holds each person's first value, and `changing` every row's, in the whole cohort."""
    periods, period, courses = periods_of(sample.whole, changing)
    owner, own = periods.of_people(sample.position)
    covariates = {
        name: _by(courses[name], own, owner)
        if name in courses
        else _by(values, sample.position[owner], owner)
        for name, values in firsts.items()
    }
    return replace(
        sample,
        periods=Periods(owner, periods.start[own]),
        period=np.searchsorted(own, period[sample.rows]),
        covariates=covariates,
        changing=tuple(changing),
    )


def select(
    cohort: Cohort,
    marker: Marker | Markers,
    covariates: Iterable[str],
    unusable: Mapping[str, np.ndarray] | None = None,
    *,
    as_published: bool = False,
    from_entry: bool = False,
    may_change: Collection[str] = (),
    once_known: bool = False,
    followed: bool = True,
    until: float = np.inf,
    from_last_before_entry: bool = False,
) -> Sample:
    """The sample for a model of repeated markers and an event.

    Nobody can have the event before the measurement that puts them in the sample, so each person
    enters at their first one, unless follow-up starts later still. `as_published` enters everyone
    at time 0. `from_entry` enters everyone when their follow-up starts, measured or not. Only the
    covariates in `may_change` may differ between a person's rows. With `once_known`, entry waits in
    the same way for the first value of a covariate that changes, or that many people lack.

    Unless `followed` is false, people need some time at risk before `until`.
    `unusable` gives a model's own reasons: each masks visits, or has a column for each marker.
    `from_last_before_entry` keeps only the latest of the measurements up to a person's entry.
    """
    values, time, person = marker.values(cohort), cohort.time, cohort.person
    facts, changing = {}, {}
    for name in covariates:
        facts[name], several = per_person(cohort.covariate(name), person)
        if len(several) and name not in may_change:
            cohort.constant(name)  # This refuses it, and names the people.
        elif len(several):
            changing[name] = cohort.covariate(name)
    kept, people = np.ones(len(person), bool), len(cohort.people)
    reasons: dict[str, np.ndarray] = {}

    def drop(visits: np.ndarray, reason: str) -> None:
        kept[visits] = False
        reasons[reason] = reasons.get(reason, False) | visits

    for reason, cells in (unusable or {}).items():
        if cells.ndim > 1:
            values = np.where(cells.reshape(values.shape), np.nan, values)
            cells = cells.any(axis=1) & np.isnan(values).reshape(cells.shape).all(axis=1)
        drop(cells, reason)
    empty = np.isnan(values).reshape(len(values), -1).all(axis=1)
    measured = np.bincount(person[kept & ~empty], minlength=people) > 0
    complete = np.ones(people, bool)
    drop(~measured[person], f"never measured for {marker.name!r}")
    drop(empty, f"no value for {marker.name!r}")
    for name, column in facts.items():
        lacking = pd.isna(column.array)
        complete &= ~lacking
        drop(lacking[person], f"no value for {name!r}")

    entry = np.zeros(people) + (0.0 if as_published else np.asarray(cohort.people.get("entry", 0)))
    if not (as_published or from_entry):
        first = np.flatnonzero(kept)[first_of_each(person[kept])]
        entry[person[first]] = np.maximum(entry[person[first]], time[first])
        for name, column in facts.items() if once_known else ():
            if name in changing or pd.isna(column.array)[measured].sum() > _MANY * measured.sum():
                rows = np.flatnonzero(cohort.column(name).notna())
                first = rows[first_of_each(person[rows])]
                entry[person[first]] = np.maximum(entry[person[first]], time[first])
    if from_last_before_entry:
        earlier = kept & at_or_before(time, entry[person])
        latest = np.full(people, -np.inf)
        np.maximum.at(latest, person[earlier], time[earlier])
        drop(time < latest[person], "superseded before entry")
    if followed:
        leave = np.minimum(cohort.people["event_time"].to_numpy(), until)
        drop(at_or_before(leave, entry)[person], UNFOLLOWED)

    everyone = np.flatnonzero(complete) if from_entry else None
    sample = _without(cohort.with_only(["time", *facts]), reasons, everyone)
    side = marker.beyond(cohort)[kept]
    sample = replace(sample, y=values[kept], side=side, entry=entry[sample.position])
    return _with_covariates(sample, facts, changing)


def require_repeated(sample: Sample, name: str, y: np.ndarray) -> None:
    """Refuse one of a sample's markers if it has no course over time."""
    seen = ~np.isnan(y)
    later = np.diff(sample.person[seen]) == 0
    if not (later & (np.diff(sample.time[seen]) > 0)).any():
        raise InputError(
            f"Nobody has {name!r} measured at two times, so its course cannot be estimated. "
            "Use a Cox model on the single measurement."
        )
    if not (later & (np.diff(y[seen]) != 0)).any():
        raise InputError(
            f"{name!r} never changes within a person. Use it as a covariate, not a marker."
        )


def check_support(sample: Sample, marker: Marker) -> None:
    """Refuse a sample on which no model of a continuous marker and an event could be fitted."""
    sample.require_some(marker.name)
    if len(np.unique(sample.y)) <= 2:
        raise InputError(
            f"{marker.name!r} takes no more than two values. This model needs a continuous marker."
        )
    require_repeated(sample, marker.name, sample.y)
    require_events(sample, marker)


def require_events(sample: Sample, marker: Marker | Markers) -> None:
    """Refuse a sample with no event, or with only one cluster."""
    if not (sample.status == EVENT).any():
        raise InputError(f"Nobody with a usable measurement of {marker.name!r} had the event.")
    if "cluster" in sample.people and sample.people["cluster"].nunique() < 2:
        raise InputError("Everyone is in one cluster. Leave the cluster column out.")
