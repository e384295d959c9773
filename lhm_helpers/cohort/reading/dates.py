"""Columns of dates, as years since each person's origin."""

import re
from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd

from lhm_helpers.errors import InputError

ORDERS = ("dmy", "mdy")
_DAYS_A_YEAR = 365.25
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:[a-z]+day,? )?{_PART}(?:[-./, ]+|(?=[a-z])){_PART}(?:[-./, ]+|(?<=[a-z])){_PART}\.?"
    r"(?:[ t:,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)? ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)


def _parts(cell: object) -> re.Match[str] | None:
    return _DATE.fullmatch(str(cell).casefold())


def holds_dates(column: pd.Series) -> bool:
    """Whether most of a column's different values look like dates."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_timedelta64_dtype(column):
        return False
    cells = column.dropna().unique()[:200]
    return 2 * sum(_parts(cell) is not None for cell in cells) > len(cells)


def _days(cell: object, order: str) -> float:
    """Days since the year 1, or NaN if the cell is no date in this order.

    A time zone is ignored.
    """
    if (found := _parts(cell)) is None:
        return np.nan
    first, second, third, hour, minute, seconds, half = found.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    try:
        whole = date(
            int(year), int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day)
        )
    except ValueError:
        return np.nan
    hours = int(hour or 0) % (12 if half else 24) + 12 * (half == "pm")
    clock = (3600 * hours + 60 * int(minute or 0) + int(seconds or 0)) / 86_400
    return whole.toordinal() + clock if len(year) == 4 else np.nan


def as_days(column: pd.Series, order: str | None) -> pd.Series:
    """A column of dates as day numbers.

    Without `order`, its own dates must settle day against month.
    """
    place, cells = pd.factorize(column)
    readings = [
        np.array([_days(cell, each) for cell in cells]) for each in ([order] if order else ORDERS)
    ]
    possible = [each for each in readings if not np.isnan(each).any()]
    if not possible:
        raise InputError(
            f"Column {column.name!r} has cells that are not "
            f"dates{f' in the order {order}' * bool(order)}, or "
            "it mixes day-first with month-first. A year needs all four "
            "digits. 2020-01-31 is always safe.",
            cells[np.isnan(min(readings, key=lambda each: np.isnan(each).sum()))],
            "Found",
        )
    if (doubtful := possible[0] != possible[-1]).any():
        raise InputError(
            f"Nothing in column {column.name!r} shows whether the day or the month comes first. "
            "Set date_order to dmy or mdy.",
            cells[doubtful][:3],
            "Such as",
        )
    return pd.Series(np.append(possible[0], np.nan)[place], column.index, name=column.name)


def as_years(
    clocks: Mapping[str, pd.Series], person: np.ndarray, order: str | None
) -> tuple[dict[str, pd.Series], str]:
    """The columns in the roles `time`, `event_time` and `entry` as years, and what they count from.

    That is the `origin` column, or else the entry, or else each person's first visit.
    """
    for column in clocks.values():
        if not holds_dates(column):
            raise InputError(
                f"Column {column.name!r} does not hold dates, but it shares a clock with one that "
                "does, or an origin is named. Give them all as dates, or all as numbers."
            )
    days = {role: as_days(column, order) for role, column in clocks.items()}
    role = next((role for role in ("origin", "entry", "time") if role in days), None)
    if role is None:
        raise InputError("Dates of events need something to count from. Name an origin column.")
    earliest = days[role].groupby(person).transform("min")
    if role == "origin" and (days[role] > earliest).any():
        raise InputError(
            f"Column {clocks[role].name!r} differs between the rows of "
            "one person. Give each one origin."
        )
    start = "first visit" if role == "time" else repr(clocks[role].name)
    return {
        role: (each - earliest) / _DAYS_A_YEAR for role, each in days.items() if role != "origin"
    }, start
