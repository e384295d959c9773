"""`read_cohort`: check a study's tables, and account for every row that cannot be used."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import CENSORED, Cohort, far_from_zero, first_of_each, per_person
from lhm_helpers.cohort.reading import dates
from lhm_helpers.cohort.reading.codes import DETECTION_LIMITS, Declared
from lhm_helpers.cohort.reading.events import Codes, code_events
from lhm_helpers.cohort.reading.rows import Rows
from lhm_helpers.cohort.reading.table import Reading, Source, read_tables
from lhm_helpers.cohort.reading.wide import lengthen
from lhm_helpers.errors import InputError, require_choice

_LABEL_ROLES = ("id", "study", "cluster")
_NUMBER_ROLES = ("time", "event_time", "entry", "age", "age_at_entry")
_PERSON_ROLES = ("id", "study", "cluster", "entry", "event_time", "event")


def read_cohort(
    data: Source,
    *,
    subjects: Source | None = None,
    id: str | None = None,
    time: str | None = None,
    event_time: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    cluster: str | None = None,
    study: str | None = None,
    age: str | None = None,
    age_at_entry: str | None = None,
    event_value: Codes = None,
    competing_value: Codes = None,
    same_time: Literal["refuse", "keep"] = "refuse",
    wide: Sequence[str] = (),
    origin: str | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: Declared | Mapping[str, Declared] = (),
    detection_limits: Literal["half", "limit", "missing"] | None = None,
    value_labels: bool = True,
    encoding: str | None = None,
    sheet: str | None = None,
    subjects_sheet: str | None = None,
    catalog: str | PathLike[str] | None = None,
) -> Cohort:
    """Read and check a cohort. Every role is optional; each model says which it needs.

    Args:
        data: A frame, or a CSV, Excel, Parquet, SAS, Stata or SPSS file, with one row a visit.
        subjects: A second table with one row a person, matched on `id`.
        id: The column that says who was measured. Without it each row is a person.
        time: When the visit took place, on the same clock as `event_time` and `entry`.
        event_time: When the event happened, or follow-up ended.
        event: 1 for the event and 0 for censoring, unless `event_value` is given.
        entry: When follow-up began. Without it, follow-up begins at time 0.
        cluster: A family, household or other group whose members are alike.
        study: The source study. A person is then a study and an id together.
        age: Age in years at the visit. It may be the time column.
        age_at_entry: Age in years when follow-up began.
        event_value: The code, or codes, of the event. Other codes are censored.
        competing_value: The code, or codes, of an event that rules it out, such as death.
        same_time: "keep" takes a person's rows at one time as replicate measurements. By default
            exact copies are set aside and rows that disagree are refused.
        wide: For data with one row a person, the names that are followed by a wave's number:
            "sbp" for sbp_1 and sbp_2. Each becomes one column, and the number becomes `wave`.
        origin: If the times are dates, the column of dates that they count from, in years. By
            default it is the entry, or else each person's first visit.
        date_order: How to read 01/02/2020, if no other date in its column settles that.
        missing: Codes that mean missing, such as -9: a list for every column but the ids, or a list
            for each of some columns.
        detection_limits: What <0.5 becomes: "half" the limit, the "limit", or "missing". With
            "half", >500 becomes the limit.
        value_labels: False keeps the codes of a SAS, Stata or SPSS file, without their labels.
        encoding: Of a text file that is neither UTF-8 nor UTF-16, such as "windows-1252".
        sheet: The sheet of a workbook that has several.
        subjects_sheet: The same, for `subjects`.
        catalog: The .sas7bcat file with a SAS file's labels.
    """
    given = dict(
        id=id, time=time, event_time=event_time, event=event, entry=entry,
        cluster=cluster, study=study, age=age, age_at_entry=age_at_entry,
    )  # fmt: skip
    named = {role: name for role, name in given.items() if name is not None}
    require_choice("same_time", same_time, ["refuse", "keep"])
    if event is None and (event_value is not None or competing_value is not None):
        raise InputError("event_value and competing_value need an event column. Name it.")
    if age is not None and age_at_entry is not None:
        raise InputError("Give age or age_at_entry, not both.")

    if subjects is not None and id is None:
        raise InputError("A subjects table is matched to the visits by id. Name that column.")
    if wide and id is None:
        raise InputError("A wide table needs an id column, to say whose visits are whose. Name it.")
    if date_order is not None:
        require_choice("date_order", date_order, dates.ORDERS)
    if detection_limits is not None:
        require_choice("detection_limits", detection_limits, DETECTION_LIMITS)

    wide = [wide] if isinstance(wide, str) else wide
    sources = {"visits": data} | ({} if subjects is None else {"subjects": subjects})
    reading = Reading(
        encoding,
        sheet,
        Path(catalog) if catalog else None,
        missing,
        detection_limits,
        value_labels,
        wide,
    )
    labels = [named[role] for role in _LABEL_ROLES if role in named]
    tables = read_tables(sources, named.values(), labels, reading, subjects_sheet)
    if wide:
        long = lengthen(tables[0].cells, wide, tables[0].name, tables[0].labels)
        tables[0] = replace(tables[0], cells=long)
    rows = Rows(tables[0], "visits", named)
    if subjects is not None:
        rows.join(Rows(tables[1], "subjects", named))
    roles = {role: rows.heading(name) for role, name in named.items()}
    notes = [note for table in tables for note in table.notes]
    meanings = {heading: each for table in tables for heading, each in table.labels.items()}

    clocks: dict[str, pd.Series] = {
        role: rows.cells[roles[role]] for role in ("time", "event_time", "entry") if role in roles
    }
    counted_from = None
    if origin is not None or any(map(dates.holds_dates, clocks.values())):
        clocks |= {} if origin is None else {"origin": rows.cells[rows.heading(origin)]}
        years, counted_from = dates.as_years(clocks, rows.person, date_order)
        for role, values in years.items():
            rows.cells[roles[role]] = values.to_numpy()
        notes.append(f"Dates are read as years since each person's {counted_from}.")
        if origin is None and roles.get("age", "") == roles.get("time"):
            raise InputError("For dates to give ages, name the date of birth as the origin.")
    elif date_order is not None:
        raise InputError("date_order is given, but no time column holds dates. Leave it out.")
    for role in _NUMBER_ROLES:
        if role in roles:
            rows.cells[roles[role]] = columns.numbers(rows.cells[roles[role]])

    facts = {role: rows.cells[roles[role]] for role in _PERSON_ROLES if role in roles}
    if event is not None:
        status, censored = code_events(
            facts["event"], event_value, competing_value, meanings.get(roles["event"])
        )
        notes += censored
        facts["event"] = pd.Series(status, index=rows.cells.index, name=roles["event"])
    people = _one_row_each(facts, rows)
    _check_follow_up(rows, people, roles)
    if time is not None:
        _check_visits(rows, roles["time"], same_time)
        if event_time is not None:
            notes += _check_clock(rows, people, roles)
    elif id is not None and age is not None and same_time != "keep":
        # Ages may be in whole years, so two visits at one age are no fault unless all else agrees.
        rows.drop(rows.cells.duplicated(), "a copy of another row")
    if rows.cells.empty:
        reasons = "; ".join(rows.set_aside()["reason"].unique())
        raise InputError(f"Every row of {rows.name} was set aside: {reasons}.")

    order = np.lexsort([rows.cells[roles["time"]], rows.person] if time else [rows.person])
    present, person = np.unique(rows.person[order], return_inverse=True)
    people = people.iloc[present].reset_index(drop=True)
    if event is not None:
        people["event"] = people["event"].astype(int)
    visits = rows.cells.iloc[order]
    return Cohort(
        visits,
        person,
        people,
        roles,
        rows.set_aside(),
        tuple(notes),
        rows.name,
        counted_from,
        meanings,
    )


def standard_cohort(data: Source, **others: Any) -> Cohort:
    """Read data whose columns are called `id`, `time`, `event_time` and `event`."""
    return read_cohort(data, id="id", time="time", event_time="event_time", event="event", **others)


def _one_row_each(facts: dict[str, pd.Series], rows: Rows) -> pd.DataFrame:
    people = {}
    for role, column in ({"id": rows.ids} | facts).items():
        people[role], several = per_person(column, rows.person)
        if len(several):
            raise InputError(
                f"Column {column.name!r} of {rows.name} differs between the rows of one person. "
                f"Give each person one {role.replace('_', ' ')}, or move it to a subjects table.",
                people["id"].iloc[several],
            )
    return pd.DataFrame(people)


def _check_follow_up(rows: Rows, people: pd.DataFrame, roles: dict[str, str]) -> None:
    for role in ("event_time", "event", "entry", "cluster"):
        if role in people:
            rows.drop(people[role].isna().to_numpy()[rows.person], f"no value for {roles[role]!r}")
    if "event_time" not in people:
        return
    length = (people["event_time"] - people.get("entry", 0.0)).to_numpy()[rows.person]
    if (length < 0).any():
        start = repr(roles["entry"]) if "entry" in roles else "time 0"
        raise InputError(
            f"In {rows.name}, {roles['event_time']!r} is earlier than {start}, when follow-up "
            "begins. Correct it, or name the column that holds the time of entry.",
            rows.ids[length < 0],
        )
    rows.drop(length == 0, "no time under follow-up")


def _check_visits(rows: Rows, time: str, same_time: str) -> None:
    rows.drop(rows.cells[time].isna(), "no visit time")
    if same_time == "keep":
        return

    def repeated(keep: Literal["first", False]) -> np.ndarray:
        return pd.MultiIndex.from_arrays([rows.person, rows.cells[time]]).duplicated(keep)

    copies = repeated(False)
    if not copies.any():
        return
    copies[copies.copy()] = rows.cells[copies].duplicated()
    rows.drop(copies, "a copy of another row")
    if (clash := repeated("first")).any():
        raise InputError(
            f"{rows.name} has rows for the same person and time that disagree. Correct or merge "
            "them, or set same_time to 'keep' if they are replicate measurements.",
            rows.ids[clash],
        )


def _check_clock(rows: Rows, people: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """Set aside visits after follow-up, and catch two time columns in different units."""
    time = rows.cells[roles["time"]].to_numpy()
    end = people["event_time"].to_numpy()[rows.person]
    # A visit at the event is kept, even if rounding in the last digits puts it just after.
    late = time > end + 1e-9 * np.abs(end)
    pair = f"{roles['time']!r} and {roles['event_time']!r}"
    order = np.lexsort([time, rows.person])
    later_visits = np.delete(late[order], first_of_each(rows.person[order]))
    if len(later_visits) >= 20 and later_visits.mean() > 0.8:
        raise InputError(
            f"In {rows.name}, {later_visits.mean():.0%} of repeat visits come after the end of "
            f"follow-up. Put {pair} in the same units and count them from the same moment; "
            "if they already are, remove those visits."
        )
    notes = []
    if len(later_visits) and 0 < 10 * time.max() < np.median(end):
        notes.append(f"Every visit is in the first tenth of follow-up: check the units of {pair}.")
    if "entry" not in people and len(time) and far_from_zero(max(time.min(), 0), end.max()):
        notes.append(
            "Nobody is seen near time 0, where follow-up is taken to begin. "
            "If it began later, name an entry column. If the times are "
            "a spreadsheet's day numbers, "
            "format them as dates."
        )
    if "event" in people:
        had_event = people["event"].to_numpy()[rows.person] != CENSORED
        rows.drop(late & had_event, "after the event")
        late = late[~(late & had_event)]
    rows.drop(late, "after the end of follow-up")
    return notes
