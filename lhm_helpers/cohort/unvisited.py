"""People who were followed up but have no usable visit, kept beside a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns

_ENTRY = ["table", "row", "reason"]


@dataclass(frozen=True, eq=False)
class Unvisited:
    """What `Cohort.with_unvisited` adds.

    Attributes:
        people: Their rows, as in `Cohort.people`.
        facts: For each of them, the columns that are not measurements.
        listed: The entries of `Cohort.set_aside` that stop being true once they are used.
        suspect: The likely codes for missing, once their values count too.
        refusal: Why their follow-up cannot be read, if it cannot. It stops only a use of them.
    """

    people: pd.DataFrame
    facts: pd.DataFrame
    listed: pd.DataFrame
    suspect: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    refusal: str = ""

    @classmethod
    def refused(cls, reason: str) -> Self:
        return cls(pd.DataFrame(), pd.DataFrame(), pd.DataFrame(columns=_ENTRY), refusal=reason)

    def with_only(self, headings: list[str]) -> Self:
        """A copy without any other facts."""
        return replace(self, facts=self.facts.filter(headings))

    def recoded(self, old: pd.Series, new: pd.Series) -> Self:
        """Follow the change of a column, if it merges or renames categories. Otherwise drop it."""
        if old.name not in self.facts:
            return self
        facts = self.facts.drop(columns=old.name)
        pairs = pd.DataFrame({"old": old.array, "new": new.array}).dropna().drop_duplicates()
        if columns.is_text(old) and pairs["old"].is_unique:
            becomes = dict(zip(pairs["old"], pairs["new"], strict=True))
            facts[old.name] = self.facts[old.name].astype(object).map(becomes)
        return replace(self, facts=facts)

    def unlisted(self, set_aside: pd.DataFrame) -> pd.DataFrame:
        """The entries that remain true once these people are used."""
        entries, used = (
            pd.MultiIndex.from_frame(each[_ENTRY]) for each in (set_aside, self.listed)
        )
        return set_aside[~entries.isin(used)].reset_index(drop=True)


def appended(own: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """A table and some more rows, numbered from 0. Columns that those rows lack have gaps."""
    rows = np.append(np.arange(len(own)), np.full(len(more), -1))
    joined = {}
    for heading, column in columns.open_to_gaps(own).items():
        if heading in more and more[heading].count():
            joined[heading] = _followed_by(column, more[heading]).array
        else:
            joined[heading] = column.array.take(rows, allow_fill=True)
    return pd.DataFrame(joined, range(len(rows)))


def _followed_by(own: pd.Series, more: pd.Series) -> pd.Series:
    """One column, in which categories keep their order and any new ones come last."""
    if isinstance(own.dtype, pd.CategoricalDtype):
        known = own.cat.categories
        more = _as_labels_among(more, known) if columns.is_text(known) else more
        new = [label for label in more.dropna().unique() if label not in known]
        own = own.cat.add_categories(new)
        more = more.astype(own.dtype)
    elif own.dtype != more.dtype and (columns.is_text(own) or columns.is_text(more)):
        own, more = columns.as_labels(own), columns.as_labels(more)
    elif own.dtype != more.dtype:
        own, more = own.astype(float), more.astype(float)
    return pd.concat([own, more])


def _as_labels_among(cells: pd.Series, known: pd.Index) -> pd.Series:
    """Cells as labels. The code 2 becomes "2" or "2.0", whichever is known."""
    labels = columns.as_labels(cells)
    if not columns.is_text(cells):
        for label, code in zip(known, pd.to_numeric(known, errors="coerce"), strict=True):
            labels[cells.to_numpy(float, na_value=np.nan) == code] = label
    return labels
