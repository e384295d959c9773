"""One row a person, with their follow-up checked."""

import pandas as pd

from lhm_helpers.cohort.cohort import per_person
from lhm_helpers.cohort.reading import events
from lhm_helpers.cohort.reading.rows import Rows
from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.errors import InputError

PERSON_ROLES = (
    "id",
    "study",
    "cluster",
    "entry",
    "event_time",
    "event",
    "competing",
    "competing_time",
)


def people_of(
    rows: Rows, facts: dict[str, pd.Series], roles: dict[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """Each person's facts, and notes. Those whose follow-up cannot be used are set aside."""
    people, notes = _one_row_each(facts, rows), list[str]()
    events.refuse_one_sided_gaps(people, roles)
    if "competing" in people:
        people, notes = events.with_competing(people, roles)
    if "event" in people and "event_time" in people:
        events.refuse_one_sided_times(people, roles)
    _check_follow_up(rows, people, roles)
    return people.drop(columns=["competing", "competing_time"], errors="ignore"), notes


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
    for role in ("event_time", "event", "competing", "entry", "cluster"):
        if role in people:
            rows.drop(people[role].isna().to_numpy()[rows.person], f"no value for {roles[role]!r}")
    if "event_time" not in people:
        return
    begins, ends = people.get("entry", 0.0), people["event_time"]
    length = (ends - begins).mask(at_same_time(ends, begins), 0).to_numpy()[rows.person]
    if (length < 0).any():
        start = repr(roles["entry"]) if "entry" in roles else "time 0"
        raise InputError(
            f"In {rows.name}, {roles['event_time']!r} is earlier than {start}, when follow-up "
            "begins. Correct it, or name the column that holds the time of entry.",
            rows.ids[length < 0],
        )
    rows.drop(length == 0, "no time under follow-up")
