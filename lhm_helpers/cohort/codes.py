"""Cells that stand for something else: missing codes, detection limits and value labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import listing

DETECTION_LIMITS = ("half", "limit", "missing")
type Declared = Sequence[str | float]


def counted(what: str, counts: Mapping[str, int]) -> list[str]:
    """A note of how many cells of each column, if there are any."""
    found = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
    return [f"{what}: {listing(found)}."] if found else []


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
    return [columns.plain(code) for code in np.atleast_1d(np.array(missing, object))] * measured


def without_missing(column: pd.Series, codes: Sequence[str], decimal: str) -> tuple[pd.Series, int]:
    """The column with these codes emptied, however a number is spelt, and how many were."""
    if not codes:
        return column, 0
    place, cells = pd.factorize(column)
    text = pd.Index([columns.plain(cell) for cell in cells], dtype="str")
    numbers = pd.to_numeric(pd.Index(codes), errors="coerce").dropna()
    coded = text.isin(codes) | np.isin(
        columns.parse(text, decimal if column.dtype == "str" else "."), numbers
    )
    gone = np.append(coded, False)[place]
    return column.mask(gone), int(gone.sum())


def as_numbers(labels: pd.Series, decimal: str, limits: str | None) -> tuple[pd.Series, int]:
    """Numbers if every cell is one, or is one beyond a limit such as <0.5. Also how many are
    beyond.
    """
    if limits is not None and (beyond := labels.str.match("[<>≤≥]")).any():
        values = columns.numbers_if_possible(
            labels.str.replace(r"^[<>≤≥]=?\s*", "", regex=True), decimal
        )
        if not columns.is_text(values):
            halved = values.mask(labels.str.match("[<≤]"), values / 2)
            return {"half": halved, "limit": values, "missing": values.mask(beyond)}[limits], int(
                beyond.sum()
            )
    return columns.numbers_if_possible(labels, decimal), 0


def labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A column of codes, as its labels mean it.

    If every code has a label they are categories, in the codes' order, but 0 and 1 stay numbers. If
    only some have, the column is a measurement. A labelled code far from the other values, such as
    999 for "refused", then shows as text, so that no model takes it for a number.
    """
    present = pd.Series(column.dropna().unique()).sort_values()
    named = present.isin(list(labels))
    if columns.is_text(column) or not named.any() or present.isin([0, 1]).all():
        return column
    names = present[named].map(labels)
    if named.all():
        names = names.mask(names.duplicated(keep=False), names + present.map(" ({:g})".format))
        return column.map(dict(zip(present, names, strict=True))).astype(
            pd.CategoricalDtype(names.tolist())
        )
    low, high = present[~named].min(), present[~named].max()
    reach = max((high - low) / 4, 1)
    far = present[
        named & (~present.between(low - reach, high + reach) | ((present < 0) & (low >= 0)))
    ]
    if far.empty:
        return column
    return columns.as_labels(column).mask(
        column.isin(far), column.map({code: f"{code:g} ({labels[code]})" for code in far})
    )
