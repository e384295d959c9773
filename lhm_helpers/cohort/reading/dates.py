"""Columns of dates, as day numbers. Which of the day and the month comes first is never guessed."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pandas as pd
from dateutil import parser

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
_BEFORE_THE_TIME = re.compile(r"(?:[ :,]+|(?<=\d)T)(?=\d{1,2}:\d\d)")
_SECONDS_A_DAY = 86_400
_FIRST_SHORT_YEAR = date(1932, 1, 1).toordinal()


def _has_short_year(day: str) -> bool:
    return re.search(r"\d{4}", day) is None


@lru_cache(maxsize=2**17)
def _day(text: str, order: str) -> date | None:
    """The date that some text spells, in this order if it is all digits and the year is not first.

    A year of two digits is the latest such year that has begun.
    """
    numbers, short = re.findall(r"\d+", text), _has_short_year(text)
    found = None
    with suppress(ValueError, OverflowError):
        if any(map(str.isalpha, text)):
            found = parser.parse(text, dayfirst=True) if len(numbers) == 2 else None
        elif text.isdigit() and len(text) in (7, 8):
            order = "ymd" if int(text[-4:-2]) <= 12 else order
            found = datetime.strptime(text.zfill(8), _layout(order, "", short))
            found = found if found.year >= 1800 else None
        elif len(numbers) == 3:
            order = "ymd" if len(numbers[0]) == 4 else order
            found = datetime.strptime("-".join(numbers), _layout(order, "-", short))
    if found is not None and short and found.year > date.today().year:
        return found.replace(year=found.year - 100)
    return found


def _layout(order: str, between: str, short_year: bool) -> str:
    layout = between.join(f"%{part}" for part in order)
    return layout if short_year else layout.replace("y", "Y")


@lru_cache(maxsize=2**17)
def _part_of_day(text: str) -> float:
    """A time zone is ignored."""
    try:
        time = parser.parse(text, ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan
    return (3600 * time.hour + 60 * time.minute + time.second) / _SECONDS_A_DAY


def _days(cells: pd.Index, order: str) -> np.ndarray:
    """Days since the year 1, with NaN for what is no date in this order."""
    days = np.full(len(cells), np.nan)
    for k, cell in enumerate(cells.tolist()):
        text, *time = _BEFORE_THE_TIME.split(cell, maxsplit=1)
        if day := _day(text, order):
            days[k] = day.toordinal() + sum(map(_part_of_day, time))
    return days


def holds_dates(column: pd.Series) -> bool:
    """Whether most of a column's different values are dates. 20190325 is one."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    cells = column.dropna().head(5000)
    if not columns.is_text(cells) and not cells.between(1e6, 1e8).any():
        return False
    sample = pd.Index(columns.as_labels(cells).dropna().unique()[:50])
    is_date = np.isfinite([_days(sample, order) for order in ORDERS]).any(axis=0)
    return bool(2 * is_date.sum() > len(sample))


def has_short_years(column: pd.Series) -> bool:
    cells = columns.as_labels(column).dropna().unique()
    return any(_has_short_year(_BEFORE_THE_TIME.split(cell)[0]) for cell in cells)


def as_days(column: pd.Series, order: str | None) -> pd.Series:
    """A column of dates as day numbers. Without `order`, its own dates must settle that."""
    if pd.api.types.is_datetime64_any_dtype(column):
        seconds = column.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64("0001")
        days = seconds / np.timedelta64(1, "D") + 1
        return pd.Series(days, column.index, name=column.name)
    place, cells = pd.factorize(columns.as_labels(column))
    readings = {each: _days(cells, each) for each in ([order] if order else ORDERS)}
    possible = {each: days for each, days in readings.items() if np.isfinite(days).all()}
    if not possible:
        nearest = min(readings.values(), key=lambda days: np.isnan(days).sum())
        within = f" in the order {order}" if order else ", or it mixes day-first with month-first"
        raise InputError(
            f"Column {column.name!r} has cells that are not dates{within}. Correct them, or list "
            "them under `missing`. 2020-01-31 is always safe.",
            cells[np.isnan(nearest)],
            "Found",
        )
    # 31/03/19 is not year first: that would be a year still to come, or one before 1932.
    if len(possible) > 1 and "ymd" in possible and (possible["ymd"] < _FIRST_SHORT_YEAR).any():
        del possible["ymd"]
    first, *others = possible.values()
    doubtful = (first != np.reshape(others, (len(others), len(first)))).any(axis=0)
    if doubtful.any():
        what = "the day or the month" if "ymd" not in possible else "the day, the month or the year"
        raise InputError(
            f"Nothing in column {column.name!r} shows whether {what} comes first. "
            f"Set date_order to one of: {', '.join(possible)}.",
            cells[doubtful][:3],
            "Such as",
        )
    return pd.Series(np.append(first, np.nan)[place], column.index, name=column.name)
