"""Each person's outcome: from a study's own codes and columns to censored, event or competing."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import CENSORED, COMPETING, EVENT
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError, listing

Code = str | float
Codes = Code | Sequence[Code] | None


def _spelling(code: object) -> str:
    """One spelling for 2, 2.0 and "2", for True and 1, and for "Dead" and "dead"."""
    text = columns.plain(code)
    text = {"true": "1", "false": "0"}.get(text, text)
    return text.removesuffix(".0")


def code_events(
    column: pd.Series,
    event: Codes,
    competing: Codes,
    labels: Mapping[object, str] | None = None,
    own_option: str = "event_value",
) -> tuple[np.ndarray, list[str]]:
    """The status in each row (NaN for a gap), and a note of the codes taken as censoring.

    A code may be given by its label in `labels`. `own_option` is the name that `event` goes by.
    """
    by_label = {_spelling(label): code for code, label in (labels or {}).items()}
    index, cells = pd.factorize(column)
    found = [_spelling(cell) for cell in cells]
    if event is None:
        if competing is not None or not set(found) <= {"0", "1"}:
            raise InputError(
                f"Column {column.name!r} is not a plain 0/1 event. Say which code is the event "
                "with event_value, and which is a competing event with competing_value.",
                sorted(found),
                "Found",
            )
        return np.array([*map(float, found), np.nan])[index], []

    status: dict[str, int] = {}
    for option, codes, meaning in [
        (own_option, event, EVENT),
        ("competing_value", competing, COMPETING),
    ]:
        if codes is None:
            continue
        for code in np.atleast_1d(np.array(codes, dtype=object)):
            if _spelling(code) not in found:
                code = by_label.get(_spelling(code), code)
            if _spelling(code) in status:
                raise InputError(f"The code {code!r} is given twice. Give each code one meaning.")
            if _spelling(code) not in found:
                raise InputError(
                    f"{option} is {code!r}, which column {column.name!r} never holds.",
                    sorted(found),
                    "Found",
                )
            status[_spelling(code)] = meaning
    others = sorted(set(found) - set(status))
    notes = [f"Codes of {column.name!r} taken as censored: {listing(others)}."] if others else []
    return np.array([*(status.get(code, CENSORED) for code in found), np.nan])[index], notes


def ruled_out(people: pd.DataFrame) -> pd.Series:
    """Who has the event after a competing event that has its own column."""
    end, when = people["event_time"], people.get("competing_time", people["event_time"])
    both = (people["event"] == EVENT) & (people["competing"] == EVENT)
    return both & at_or_before(when, end) & ~at_or_before(end, when)


def bounded_late(people: pd.DataFrame) -> pd.Series:
    """Who has the event before their `event_after`."""
    after, end = people["event_after"], people["event_time"]
    return (people["event"] == EVENT) & (after > end) & ~at_or_before(after, end)


def event_after(people: pd.DataFrame) -> pd.Series:
    """The start of the interval that holds the event, within follow-up. NaN if there is none."""
    after = people["event_after"].clip(lower=people.get("entry", 0.0))
    return after.where((people["event"] == EVENT) & ~at_or_before(people["event_time"], after))


def with_competing(
    people: pd.DataFrame, roles: Mapping[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """One `event` and `event_time` each, from a competing event in its own columns, and a note.

    Whichever comes first counts, and the event wins a tie. Someone without the event is followed
    until their `event_time`, or if they have none, until their `competing_time`.
    """
    struck, other = people["event"] == EVENT, people["competing"] == EVENT
    when = people.get("competing_time", people["event_time"])
    end = people["event_time"].where(struck, people["event_time"].fillna(when))
    if (impossible := ruled_out(people)).any():
        raise InputError(
            f"{roles['event']!r} comes after {roles['competing']!r}, which rules it out. Correct "
            f"the times, or set {roles['event']!r} to 0 for these people.",
            people["id"][impossible],
        )
    competes = other & (people["event"] == CENSORED) & at_or_before(when, end)
    unknown = ~struck & (people["competing"].isna() | (other & when.isna()))
    later = (other & (people["event"] == CENSORED) & ~competes & ~unknown).sum()
    note = (
        f"{later:,} people had {roles['competing']!r} after their {roles['event_time']!r}, and are "
        f"censored at that time. If they were followed for {roles['event']!r} until the end, "
        f"leave their {roles['event_time']!r} empty."
    )
    combined = people.assign(
        event=people["event"].mask(competes, COMPETING),
        event_time=end.mask(competes, when),
        competing=np.where(unknown, np.nan, 0.0),
    )
    return combined, [note] if later else []


def refuse_one_sided_gaps(people: pd.DataFrame, roles: Mapping[str, str]) -> None:
    """Refuse gaps that go with the outcome, since setting those people aside would distort it."""
    for role in {"event", "competing"}.intersection(people):
        blank = people[role].isna()
        if blank.mean() > 0.1 and not blank.all() and not (people[role] == CENSORED).any():
            raise InputError(
                f"{roles[role]!r} is filled in only for people who had it. Put 0 for the others, "
                "or remove those whose outcome is unknown."
            )


def refuse_one_sided_times(people: pd.DataFrame, roles: Mapping[str, str]) -> None:
    """The same, for a time of follow-up that only those with the event have, or only the others."""
    known = people.dropna(subset="event")
    lacking = known["event_time"].isna().groupby(known["event"] == CENSORED).mean()
    if len(lacking) == 2 and lacking.max() > 0.5 > lacking.min():
        who = "Everyone" if lacking.max() == 1 else "Over half of the group"
        side = "without" if lacking.idxmax() else "with"
        raise InputError(
            f"{who} {side} the event lacks an end of follow-up in {roles['event_time']!r}. Give "
            "the time of the event for those who had it, and of the last contact for the others."
        )
