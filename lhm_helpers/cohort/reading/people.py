"""One row a person, with their follow-up checked, from one value or from start-stop rows."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import CENSORED, per_person
from lhm_helpers.cohort.reading import events
from lhm_helpers.cohort.reading.rows import Rows
from lhm_helpers.cohort.times import at_or_before, at_same_time
from lhm_helpers.errors import InputError

PERSON_ROLES = (
    "id",
    "study",
    "cluster",
    "entry",
    "event_time",
    "event",
    "event_after",
    "competing",
    "competing_time",
)
_REQUIRED = ("event_time", "event", "competing", "entry", "cluster")
_ONLY_FOR_READING = ["competing", "competing_time"]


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
    if "event_after" in people:
        notes += _bound_events(rows, people, roles)
    return people.drop(columns=_ONLY_FOR_READING, errors="ignore"), notes


def well_followed(people: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    """The people whom `people_of` would neither set aside nor refuse, as it would give them."""
    if "competing" in people:
        people = events.with_competing(people[~events.ruled_out(people)], roles)[0]
    if "event_after" in people:
        people = people[~events.bounded_late(people)].assign(event_after=events.event_after)
    people = people.dropna(subset=[role for role in _REQUIRED if role in people])
    followed = ~at_or_before(people["event_time"], people.get("entry", 0.0))
    return people[followed].drop(columns=_ONLY_FOR_READING, errors="ignore")


def _bound_events(rows: Rows, people: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """Leave `event_after` only where it starts an interval that holds the event. Returns notes."""
    after, end = roles["event_after"], roles["event_time"]
    if (late := events.bounded_late(people).to_numpy()[rows.person]).any():
        raise InputError(
            f"In {rows.name}, {after!r} is later than {end!r} for some who had the event, which "
            "must lie between them. Correct it, or leave it empty where the time is exact.",
            rows.ids[late],
        )
    people["event_after"] = events.event_after(people)
    return [f"An event lies between {after!r} and {end!r}, unless the first is empty or the same."]


def join_intervals(rows: Rows, facts: dict[str, pd.Series], roles: dict[str, str]) -> bool:
    """Whether the rows are start-stop intervals. If so, give each its person's whole follow-up.

    The facts and the cells then hold the last stop and the last row's event. Without a column of
    its own, entry is the first start.
    """
    if "time" not in roles or roles.get("event_time", roles["time"]) == roles["time"]:
        return False
    if len(per_person(facts["event_time"], rows.person)[1]) == 0:
        return False
    start, stop = (rows.cells[roles[role]].to_numpy() for role in ("time", "event_time"))
    timed = np.flatnonzero(~np.isnan(start) | ~np.isnan(stop))
    begins = np.where(np.isnan(start), stop, start)
    order = timed[np.lexsort([stop[timed], begins[timed], rows.person[timed]])]
    # Copies of a row, and replicates, are one interval.
    goes_on = np.diff(rows.person[order]) == 0
    this, following = order[:-1], order[1:]
    again = at_same_time(start[this], start[following]) & at_same_time(stop[this], stop[following])
    this, following = this[goes_on & ~again], following[goes_on & ~again]
    # One mistyped end of follow-up does not make intervals of visits.
    moves = ~at_or_before(stop[following], stop[this])
    if 2 * moves.sum() < len(this) or not at_or_before(stop[this], start[following])[moves].any():
        return False

    _refuse_breaks(rows, roles, this, following)
    final = np.full(rows.person.max() + 1, -1)
    final[rows.person[order]] = order
    last = np.where(final[rows.person] < 0, np.arange(len(stop)), final[rows.person])
    is_last = (np.arange(len(stop)) == last) | (
        at_same_time(start, start[last]) & at_same_time(stop, stop[last])
    )
    by_row = ["event_time", "event"]
    if roles.get("competing_time", roles["event_time"]) == roles["event_time"]:
        by_row += ["competing", "competing_time"]
    for role in [role for role in by_row if role in facts]:
        if role in ("event", "competing"):
            _refuse_early(rows, facts[role], is_last)
        # Where several rows are the last, any of them may hold the value.
        rows.cells[roles[role]] = _spread(rows.cells[roles[role]].where(is_last), rows.person)
        facts[role] = _spread(facts[role].where(is_last), rows.person)
    if roles.setdefault("entry", roles["time"]) == roles["time"]:
        facts["entry"] = rows.cells[roles["time"]].groupby(rows.person).transform("min")
    return True


def _spread(column: pd.Series, person: np.ndarray) -> pd.Series:
    """A column with each gap filled from the person's other rows."""
    return column.where(column.notna(), per_person(column, person)[0].array[person])


def _refuse_breaks(
    rows: Rows, roles: dict[str, str], this: np.ndarray, following: np.ndarray
) -> None:
    begins, ends = roles["time"], roles["event_time"]
    start, stop = rows.cells[begins].to_numpy(), rows.cells[ends].to_numpy()
    apart = ~at_same_time(stop[this], start[following])
    faults = {
        "some end before they begin": np.flatnonzero((stop < start) & ~at_same_time(stop, start)),
        "some people's have gaps between them": this[apart & (stop[this] < start[following])],
        "some people's overlap": this[apart & (stop[this] > start[following])],
    }
    for fault, found in faults.items():
        if len(found):
            raise InputError(
                f"The rows of {rows.name} look like intervals from {begins!r} to {ends!r}, but "
                f"{fault}. Follow-up must be unbroken: make each {ends!r} the next {begins!r}.",
                rows.ids.iloc[found],
            )


def _refuse_early(rows: Rows, status: pd.Series, is_last: np.ndarray) -> None:
    if (early := (status.to_numpy() > CENSORED) & ~is_last).any():
        raise InputError(
            f"In {rows.name}, {status.name!r} marks an event in an interval that is not the "
            "person's last. Recurrent events cannot be modelled. Mark only the interval that ends "
            "in the first event, and remove those after it.",
            rows.ids[early],
        )


def instant_events(people: pd.DataFrame) -> pd.DataFrame | None:
    """Those whose event came as their follow-up began, if there are any."""
    if not {"event", "event_time"} <= set(people):
        return None
    chosen = at_same_time(people["event_time"], people.get("entry", 0.0)) & (people["event"] > 0)
    return people.loc[chosen, ["id", "event"]] if chosen.any() else None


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
    for role in _REQUIRED:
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
