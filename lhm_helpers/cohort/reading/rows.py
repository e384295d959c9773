"""A table's rows as they are checked: whose they are, and which have been set aside."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading.table import Table
from lhm_helpers.errors import InputError

NO_VISITS = "no visits"


class Rows:
    """A table's rows that are still in use, whose they are, and a record of the others.

    Attributes:
        unseen: The rows of a joined subjects table for people with no row here.
    """

    def __init__(self, table: Table, kind: str, named: Mapping[str, str]) -> None:
        self.cells, self.name, self.kind = table.cells, table.name, kind
        self.keys = [self.heading(named[role]) for role in ("study", "id") if role in named]
        self.record = [table.set_aside.assign(table=kind)]
        self.unseen = pd.DataFrame()
        self.person = np.arange(len(self.cells))
        self.ids = pd.Series(self.cells.index, index=self.cells.index)
        if "id" in named:
            self.ids = self.cells[self.keys[-1]]
        self.drop(self.cells[self.keys].isna().any(axis="columns"), "no id")
        if "id" in named:
            _refuse_rounded(self.ids, self.name)
            if "study" in named:
                self.cells[self.keys[0]] = columns.in_one_case(self.cells[self.keys[0]])
            self.cells[self.keys[-1]] = self.ids = _natural_ids(self.ids, self.name)
            self.person = self.cells.groupby(self.keys, observed=True).ngroup().to_numpy()

    def heading(self, name: str) -> str:
        return columns.find_column(self.cells.columns, name, self.name)

    def drop(self, unusable: np.ndarray | pd.Series, reason: str) -> None:
        mask = np.asarray(unusable)
        ids = self.ids[mask]
        entry = {"table": self.kind, "row": ids.index, "id": ids.to_numpy(object), "reason": reason}
        self.record.append(pd.DataFrame(entry))
        if mask.any():
            self.cells, self.ids = self.cells[~mask], self.ids[~mask]
            self.person = self.person[~mask]

    def set_aside(self) -> pd.DataFrame:
        return pd.concat(self.record, ignore_index=True)[["table", "row", "id", "reason"]]

    def labels(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([columns.as_labels(self.cells[key]) for key in self.keys])

    def join(self, subjects: "Rows") -> None:
        """Give each visit its person's columns from the subjects table."""
        subjects.drop(subjects.cells.duplicated(), "a copy of another row")
        theirs, mine = subjects.labels(), self.labels()
        if theirs.has_duplicates:
            raise InputError(
                f"{subjects.name} has rows that disagree about one person. Keep one row for each.",
                subjects.ids[theirs.duplicated()],
            )
        match = theirs.get_indexer(mine)
        unseen = ~theirs.isin(mine)
        strays = _loosely(self.ids[match < 0])
        respelt = self.ids[match < 0][strays.isin(_loosely(subjects.ids[unseen])).to_numpy()]
        if len(respelt):
            raise InputError(
                f"Ids in {self.name} and {subjects.name} differ in leading zeros or letter case. "
                "Write them the same way in both.",
                respelt,
            )
        spelling = {columns.plain(each): each for each in self.cells if each not in subjects.cells}
        headings = {
            each: each if each in self.cells else spelling.get(columns.plain(each), each)
            for each in subjects.cells
        } | dict(zip(subjects.keys, self.keys, strict=True))
        self.unseen = subjects.cells[unseen].rename(columns=headings)
        subjects.drop(unseen, NO_VISITS)
        self.drop(match < 0, "not in the subjects table")
        facts = subjects.cells.drop(columns=subjects.keys).rename(columns=headings)
        facts = facts.iloc[subjects.labels().get_indexer(self.labels())].set_axis(self.cells.index)
        for heading in facts.columns.intersection(self.cells.columns):
            both = facts[heading].notna() & self.cells[heading].notna()
            clash = both & (_comparable(facts[heading]) != _comparable(self.cells[heading]))
            if clash.any():
                raise InputError(
                    f"Column {heading!r} is in both {self.name} and {subjects.name}, and they "
                    "disagree. Remove or rename it in one.",
                    self.ids[clash],
                )
            facts[heading] = facts[heading].fillna(self.cells.pop(heading))
        self.cells = pd.concat([self.cells, facts], axis="columns")
        self.record += subjects.record
        self.name = f"{self.name} and {subjects.name}"


def _comparable(column: pd.Series) -> pd.Series:
    return (column.astype("str").str.lower() if columns.is_text(column) else column).astype(object)


def _loosely(ids: pd.Series) -> pd.Series:
    return columns.as_labels(ids).str.casefold().str.lstrip("0").str.removesuffix(".0")


def _refuse_rounded(ids: pd.Series, source: str) -> None:
    """Refuse ids that have lost their last digits, so that several people may share one."""
    distinct = ids.drop_duplicates()
    if pd.api.types.is_float_dtype(distinct):
        lost = distinct.abs() >= (2**24 if distinct.dtype.itemsize == 4 else 2**53)
    elif distinct.dtype == "str":
        # A spreadsheet shows 1.23457E+11, and keeps 15 digits. R's 1e+05 is exact.
        shown = distinct.str.fullmatch(r"\d([.,]\d{0,5})?(E\+\d+|e\+(1[1-9]|[2-9]\d))")
        lost = shown | distinct.str.fullmatch(r"\d{15}0+").all()
    else:
        return
    if lost.any():
        raise InputError(
            f"The ids in {source} have been rounded, as a spreadsheet rounds long numbers, so "
            "different people may share one. Export them again, as text.",
            distinct[lost],
        )


def _natural_ids(ids: pd.Series, source: str) -> pd.Series:
    """Integers where the text is exactly that. Ids that may be one person's are refused."""
    if not pd.api.types.is_string_dtype(ids.dtype):
        return ids
    distinct = ids.drop_duplicates()
    if distinct.str.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?").all():
        return ids.str.removesuffix(".0").astype("int64")
    alike = distinct[_loosely(distinct).duplicated(keep=False)]
    if len(alike):
        raise InputError(
            f"Some ids in {source} differ only in leading zeros or letter case. "
            "Write each person's id one way, and different people's differently.",
            alike,
        )
    return ids
