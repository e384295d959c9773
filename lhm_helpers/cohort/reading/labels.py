"""Codes and words that stand for categories."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError

_MOST_POINTS = 11


def as_categories(column: pd.Series) -> pd.Series:
    """Numbers or words as the labels of unordered groups, with numbers in their own order."""
    if isinstance(column.dtype, pd.CategoricalDtype) and columns.is_text(column.cat.categories):
        return column
    order = columns.as_labels(column.dropna().drop_duplicates().sort_values())
    return columns.as_labels(column).astype(pd.CategoricalDtype(order))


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
