"""The columns that share a clock, as numbers: from numbers, durations or dates."""

from collections.abc import Collection, Mapping
from datetime import date

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading import dates
from lhm_helpers.errors import InputError, listing

CLOCK_ROLES = ("time", "event_time", "event_after", "competing_time", "entry")
_DAYS_A_YEAR = 365.25
_SPREADSHEET_ZERO = date(1899, 12, 30).toordinal()
# The zeros of common calendars, and what registries and biobanks write for "unknown" or "never".
_PLACEHOLDERS = ["1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"]
_PLACEHOLDERS += ["1902-02-02", "1903-03-03", "1909-09-09", "1960-01-01", "1970-01-01"]
_PLACEHOLDERS += ["2037-07-07", "2099-01-01", "2099-12-31", "2100-01-01"]
_POSSIBLE = date(1700, 1, 1).toordinal(), date(2500, 1, 1).toordinal()

type Clocks = Mapping[str, pd.Series]


def holds_durations(column: pd.Series) -> bool:
    """Whether a column is of `timedelta`, or of the "365 days" that one is saved as."""
    if column.dtype == "str" and column.count():
        return bool(column.dropna().str.fullmatch(r"-?\d+ days?( \+?[\d:.]+)?").all())
    return pd.api.types.is_timedelta64_dtype(column)


def as_number_of_years(column: pd.Series) -> np.ndarray:
    """Durations in years. Plain numbers stay as they are."""
    if holds_durations(column):
        return (pd.to_timedelta(column) / pd.Timedelta(days=_DAYS_A_YEAR)).to_numpy(float)
    return columns.numbers(column)


def holds_dates(clocks: Clocks, day_numbers: bool | None) -> bool:
    """Whether the clock is a calendar. Numbers that may be either are refused."""
    if day_numbers or "origin" in clocks or any(map(dates.holds_dates, clocks.values())):
        return True
    if day_numbers is None and clocks and not any(map(columns.is_text, clocks.values())):
        values = pd.concat(clocks.values()).astype(float)
        # As ages in days, they would make everyone over 80, or most people over 115.
        too_old = values.min() > 29_220 or (values.min() > 10_000 and values.median() > 42_000)
        if too_old and values.median() < 60_000:
            raise InputError(
                f"{_names(clocks)} may hold a spreadsheet's day numbers, in which 43831 is "
                "2020-01-01. Set day_numbers to true if they are dates, or false if not."
            )
    return False


def as_numbers(clocks: Clocks) -> tuple[dict[str, np.ndarray], list[str]]:
    """Numbers as they are, or durations in years, with a note. The two cannot be mixed."""
    filled = {role: column for role, column in clocks.items() if column.count()}
    durations = {role: column for role, column in filled.items() if holds_durations(column)}
    if 0 < len(durations) < len(filled):
        raise InputError(
            f"Of the columns that share a clock, only these hold durations: {_names(durations)}. "
            "Give them all as durations, or all as numbers in one unit."
        )
    notes = ["Durations are read as years."] if durations else []
    return {role: as_number_of_years(column) for role, column in clocks.items()}, notes


def as_years(
    clocks: Clocks,
    person: np.ndarray,
    order: str | None,
    day_numbers: bool | None,
    real: Mapping[str, Collection[str]],
    gives_ages: bool,
) -> tuple[dict[str, np.ndarray], str]:
    """Dates as years, and what they count from: the `origin`, the entry or the first visit."""
    days = {role: _as_days(column, order, day_numbers) for role, column in clocks.items()}
    if day_numbers and all(map(dates.holds_dates, clocks.values())):
        raise InputError("day_numbers is given, but the times are dates already. Leave it out.")
    _refuse_placeholders(clocks, days, real)
    role = next((role for role in ("origin", "entry", "time") if role in days), None)
    if role is None:
        raise InputError("Dates of events need something to count from. Name an origin column.")
    if gives_ages and role != "origin":
        raise InputError("For dates to give ages, name the date of birth as the origin.")
    earliest = days[role].groupby(person).transform("min")
    years = {name: ((each - earliest) / _DAYS_A_YEAR).to_numpy() for name, each in days.items()}
    if role == "origin":
        if (years.pop("origin") > 0).any():
            raise InputError(
                f"Column {clocks[role].name!r} differs between the rows of one person. "
                "Give each one origin."
            )
        first = pd.DataFrame(years).min(axis="columns").groupby(person).min().dropna()
        may_be_birth = gives_ages or not first.between(-1, 10).all()
        if may_be_birth and columns.is_text(clocks[role]) and dates.has_short_years(clocks[role]):
            raise InputError(
                f"Column {clocks[role].name!r} may hold dates of birth, so its century is in "
                "doubt. Give each year all four digits."
            )
    return years, "first visit" if role == "time" else repr(clocks[role].name)


def _as_days(column: pd.Series, order: str | None, day_numbers: bool | None) -> pd.Series:
    if dates.holds_dates(column) or column.count() == 0:
        return dates.as_days(column, order)
    if day_numbers:
        return pd.Series(columns.numbers(column) + _SPREADSHEET_ZERO, column.index)
    raise InputError(
        f"Column {column.name!r} does not hold dates, but it shares a clock with one that does, "
        "or an origin is named. Give them all as dates, or all as numbers. If it holds a "
        "spreadsheet's day numbers, set day_numbers to true."
    )


def _refuse_placeholders(
    clocks: Clocks, days: Mapping[str, pd.Series], real: Mapping[str, Collection[str]]
) -> None:
    """Refuse impossible dates, and usual placeholders that lie over a year beyond all the rest."""
    usual = [date.fromisoformat(each).toordinal() for each in _PLACEHOLDERS]
    odd = {role: np.floor(d).isin(usual) | ~d.between(*_POSSIBLE) for role, d in days.items()}
    found = []
    for role in days:
        # Dates of birth are judged among themselves.
        peers = [each for each in days if (each == "origin") == (role == "origin")]
        others = pd.concat([days[each][~odd[each]] for each in peers])
        apart = (days[role] < others.min() - 366) | (days[role] > others.max() + 366)
        cells = columns.as_labels(clocks[role][(odd[role] & apart).to_numpy()]).unique()
        cells = [cell.removesuffix(" 00:00:00") for cell in cells]
        name = clocks[role].name
        found += [f"{cell} in {name!r}" for cell in cells if cell.lower() not in real[role]]
    if found:
        raise InputError(
            f"These dates look like placeholders: {listing(found)}. List them under `missing`, "
            "or under `real` if they are true dates."
        )


def _names(clocks: Clocks) -> str:
    return listing(repr(column.name) for column in clocks.values())
