"""One row a visit, within its person's follow-up, and what is known of those with none."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import CENSORED, far_from_zero, first_of_each, per_person
from lhm_helpers.cohort.reading.rows import Rows
from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.errors import InputError, listing


def drop_undated(rows: Rows, time: str) -> None:
    """Set aside rows with no time. Their facts about a person, such as sex, go to the visits."""
    undated = rows.cells[time].isna().to_numpy()
    if not undated.any():
        return
    for heading in rows.cells.columns[rows.cells[undated].notna().any()]:
        column = rows.cells[heading]
        values, several = per_person(column, rows.person)
        known = np.isin(rows.person, rows.person[column.notna().to_numpy() & ~undated])
        if len(several) == 0 and not known.all():
            rows.cells[heading] = column.where(known, values.array[rows.person])
    rows.drop(undated, "no visit time")


def make_times_agree(rows: Rows, people: pd.DataFrame, time: str) -> None:
    """Make exactly equal those of a person's times that count as the same."""
    times = rows.cells[time].to_numpy(copy=True)
    order = np.lexsort([times, rows.person])
    ordered = times[order]
    new = np.diff(rows.person[order], prepend=-1) != 0
    new[1:] |= ~at_same_time(ordered[1:], ordered[:-1])
    times[order] = ordered[new][new.cumsum() - 1]
    for role in ("entry", "event_time"):
        if role in people:
            fixed = people[role].to_numpy()[rows.person]
            times = np.where(at_same_time(times, fixed), fixed, times)
    rows.cells[time] = times


def one_row_each(rows: Rows, keys: list[str]) -> list[str]:
    """Set aside copies, and merge a visit that is spread over rows, one for each form filled in.

    `keys` are the columns that tell a person's visits apart. Returns notes.
    """

    def visit() -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows.person, *(rows.cells[key] for key in keys)])

    copies = visit().duplicated(keep=False)
    if not copies.any():
        return []
    copies[copies.copy()] = rows.cells[copies].duplicated()
    rows.drop(copies, "a copy of another row")
    shared, later = visit().duplicated(keep=False), visit().duplicated()
    if not shared.any():
        return []

    parts, which = rows.cells[shared], visit()[shared].factorize()[0]
    groups = parts.groupby(which)
    clash = groups.nunique() > 1
    complementary = groups.count().mod(groups.size(), axis="index").any(axis="columns")
    # Rows that each hold a part of the visit differ in the name or number of their form.
    of_form = [h for h in clash if columns.is_text(rows.cells[h]) or h.startswith("redcap_")]
    wrong = clash.copy()
    wrong.loc[complementary, of_form] = False
    if wrong.any(axis=None):
        raise InputError(
            f"{rows.name} has rows for the same person and time that disagree in "
            f"{listing(map(repr, wrong.columns[wrong.any()]))}. Correct or merge them, or set "
            "same_time to 'keep' if they are replicate measurements.",
            rows.ids[shared & ~later][wrong.any(axis="columns").to_numpy()],
        )
    first = np.flatnonzero(shared & ~later)
    for k, (_, column) in enumerate(parts.items()):
        rows.cells.iloc[first, k] = per_person(column, which)[0].mask(clash.iloc[:, k]).array
    rows.drop(later, "merged with another row of the same visit")
    if not clash.any(axis=None):
        return []
    emptied = listing(map(repr, clash.columns[clash.any()]))
    return [f"Where the rows of one visit were merged, these differed and are empty: {emptied}."]


def drop_late(rows: Rows, people: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """Set aside visits after follow-up, and catch two time columns in different units."""
    time = rows.cells[roles["time"]].to_numpy()
    end = people["event_time"].to_numpy()[rows.person]
    late = time > end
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
            "If it began later, name an entry column. If the times are day numbers of a "
            "calendar, set day_numbers to true."
        )
    if "event" in people:
        had_event = people["event"].to_numpy()[rows.person] != CENSORED
        rows.drop(late & had_event, "after the event")
        late = late[~(late & had_event)]
    rows.drop(late, "after the end of follow-up")
    return notes


def lasting_facts(
    cells: pd.DataFrame, person: np.ndarray, chosen: np.ndarray, unseen: pd.DataFrame
) -> pd.DataFrame:
    """A row for each chosen person, and then each of the `unseen` rows of a subjects table.

    A column that changes within anyone is a measurement, so the chosen people have none of it.
    """
    theirs = np.flatnonzero(np.isin(person, chosen))
    owner, facts = np.searchsorted(chosen, person[theirs]), {}
    own = columns.open_to_gaps(cells.iloc[theirs])
    for heading in own.columns[own.notna().any()]:
        if len(per_person(columns.in_one_case(cells[heading]), person)[1]) == 0:
            facts[heading] = per_person(own[heading], owner)[0]
    parts = [pd.DataFrame(facts, range(len(chosen))), columns.open_to_gaps(unseen)]
    return pd.concat([part for part in parts if len(part)], ignore_index=True)
