"""Cells that stand for something else: missing codes, detection limits and value labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError, listing

DETECTION_LIMITS = ("half", "limit", "missing")
_MOST_POINTS = 11
type Declared = Sequence[str | float]


def counted(what: str, counts: Mapping[str, int]) -> list[str]:
    """A note of how many cells of each column, if there are any."""
    found = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
    return [f"{what}: {listing(found)}."] if found else []


def _spelt(code: object) -> str:
    return columns.plain(code).removesuffix(" 00:00:00")


def declared(
    missing: Declared | Mapping[str, Declared], names: set[str], measured: bool
) -> list[str]:
    """A column's codes for missing.

    Codes for every column spare the ids, of which 999 may be one.
    """
    if isinstance(missing, Mapping):
        return [
            code
            for name, codes in missing.items()
            if columns.plain(name) in names
            for code in declared(codes, names, True)
        ]
    several = isinstance(missing, Iterable) and not isinstance(missing, str)
    return [_spelt(code) for code in (missing if several else [missing])] * measured


def without_missing(
    column: pd.Series, codes: Sequence[str], decimal: str, labels: Mapping[Any, str]
) -> tuple[pd.Series, int]:
    """The column with these codes emptied, however each is spelt or labelled, and how many were."""
    if not codes:
        return column, 0
    codes = [*codes, *(_spelt(code) for code, label in labels.items() if _spelt(label) in codes)]
    place, cells = pd.factorize(column)
    text = pd.Index([_spelt(cell) for cell in cells], dtype="str")
    # Stata keeps 99.9 in single precision, where it is not quite 99.9.
    numbers = pd.to_numeric(pd.Index(codes), errors="coerce").dropna().to_numpy(float)
    numbers = np.append(numbers, numbers.astype("f4"))
    values = columns.parse(text, decimal) if columns.is_text(column) else np.asarray(cells, float)
    gone = np.append(text.isin(codes) | np.isin(values, numbers), False)[place]
    return column.mask(gone), int(gone.sum())


def as_numbers(labels: pd.Series, decimal: str, limits: str | None) -> tuple[pd.Series, int]:
    """Numbers, if every cell is one or is a limit such as <0.5, and how many are limits."""
    if limits is not None and (beyond := labels.str.match("[<>≤≥]")).any():
        bare = labels.str.replace(r"^[<>≤≥]=?\s*", "", regex=True)
        if not columns.is_text(values := columns.numbers_if_possible(bare, decimal)):
            halved = values.mask(labels.str.match("[<≤]"), values / 2)
            rules = {"half": halved, "limit": values, "missing": values.mask(beyond)}
            return rules[limits], int(beyond.sum())
    return columns.numbers_if_possible(labels, decimal), 0


def labelled(column: pd.Series, labels: Mapping[Any, str], keep_codes: bool) -> pd.Series:
    """A column of codes, as its labels mean it.

    If every value has a label they are categories, in the codes' order, unless the codes are to be
    kept or are just 0 and 1. A short scale with only its ends labelled is numbers. Among any other
    numbers a labelled one, such as 999 for "refused", shows as text, so that no model takes it for
    a measurement.
    """
    names = pd.Series(
        {code: text for code, text in labels.items() if not isinstance(code, str)}
    ).sort_index()
    present = pd.Series(column.dropna().unique()).sort_values()
    named = present.isin(names.index)
    if columns.is_text(column) or not named.any():
        return column
    if named.all():
        if keep_codes or names.index.isin([0, 1]).all():
            return column
        names = names.mask(names.duplicated(keep=False), names + names.index.map(" ({:g})".format))
        return column.map(names).astype(pd.CategoricalDtype(names.tolist()))
    if len(present) <= _MOST_POINTS and (np.diff(present) <= 1).all():
        return column
    shown = {code: f"{code:g} ({names[code]})" for code in present[named]}
    return columns.as_labels(column).mask(column.isin(list(shown)), column.map(shown))


def require_alike(name: str, parts: Iterable[tuple[pd.Series, Mapping[Any, str]]]) -> None:
    """Refuse to stack columns whose codes were kept, if one code has two labels."""
    seen: dict[Any, str] = {}
    for column, labels in parts:
        for code, label in labels.items() if not columns.is_text(column) else ():
            if (
                columns.plain(seen.setdefault(code, label)) != columns.plain(label)
                and (column == code).any()
            ):
                raise InputError(
                    f"In {name!r}, the code {code:g} is labelled both "
                    f"{seen[code]!r} and {label!r}. Code "
                    "it one way throughout. If it already is, set value_labels to false."
                )
