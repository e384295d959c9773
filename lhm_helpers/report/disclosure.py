"""The rules that every table and figure passes on its way into a run's folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import ArrayLike

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import as_labels
from lhm_helpers.cohort.describe import EVERYONE, strata_of
from lhm_helpers.cohort.privacy import is_small, rounding_step
from lhm_helpers.display.numbers import WITHHELD, withheld_rows
from lhm_helpers.study.file import Study

# The columns that name a group of people, by the last word of their headings.
_GROUPS = {"stratum", "study", "group", "first", "second"}
# A withheld row keeps only these columns, so one that nobody thought of is emptied.
_KEPT = _GROUPS | {"part", "term", "marker", "outcome", "predictor", "level", "form", "by"}
_KEPT |= {"age", "scans", "table", "reason", "people", "rows"}


def _columns(table: pd.DataFrame, words: Collection[str]) -> list[str]:
    return [name for name in table if str(name).lower().rpartition(" ")[2] in words]


def _rounded_pieces(terms: pd.Series, chosen: Collection[float]) -> list[str]:
    """Labels for pieces such as `0.0137 to 2.418`. The outer ends are single people's times."""
    pieces = [[float(end) for end in term.split(" to ")] for term in terms]
    step = rounding_step(pieces[0][0], pieces[-1][1])
    knots = [upper for _, upper in pieces[:-1]]
    if not chosen:
        knots = [round(knot / step) * step for knot in knots]
    if not knots:
        return ["throughout"]
    middle = [f"{knots[k]:g} to {knots[k + 1]:g}" for k in range(len(knots) - 1)]
    return [f"to {knots[0]:g}", *middle, f"over {knots[-1]:g}"]


@dataclass(frozen=True)
class Disclosure:
    """What a run must know in order to say nothing about a small group.

    Attributes:
        small: The labels of the studies and strata of under ten people.
        strata: For each stratum's label, the column that it is a group of.
        knots: Knots that the user chose, which need no rounding.
    """

    small: Collection[str] = ()
    strata: Mapping[str, str] = field(default_factory=dict)
    knots: Collection[float] = ()

    @classmethod
    def of(cls, study: Study, cohort: Cohort) -> Self:
        sizes, strata = {}, {}
        if "study" in cohort.people:
            sizes = as_labels(cohort.people["study"]).value_counts().to_dict()
        for name in getattr(study, "strata", []):
            for label, members in strata_of(cohort, name).items():
                sizes[label], strata[label] = len(members), name
        small = {label for label, people in sizes.items() if is_small(people)}
        return cls(small, strata, getattr(study, "knots", None) or ())

    def table(self, table: pd.DataFrame, people: ArrayLike | None = None) -> pd.DataFrame:
        """A table with its knots rounded, and no result in a row about a small group.

        A row is about one if it names it, if its column `people` is under ten, or if the argument
        `people` is: that gives how many are behind each row. Its `status` becomes "withheld".
        """
        table = table.reset_index(drop=True)
        if {"part", "term"} <= set(table):
            terms = table.loc[table["part"].str.endswith("log_baseline"), "term"].astype(str)
            pieces = terms.str.extract(r"(?s)^(?P<stratum>.*: |)(?P<piece>\S+ to \S+)$").dropna()
            for (_, stratum), own in pieces.groupby([table["part"][pieces.index], "stratum"]):
                rounded = _rounded_pieces(own["piece"], self.knots)
                table.loc[own.index, "term"] = [f"{stratum}{piece}" for piece in rounded]

        results = table.columns.drop(_columns(table, _KEPT))
        small = table[_columns(table, _GROUPS)].isin(self.small).any(axis="columns")
        for name in _columns(table, ["people"]):
            counts = pd.to_numeric(table[name], errors="coerce").fillna(0)
            # A row that only counts people has nothing to withhold.
            small |= is_small(counts) & table[results].notna().any(axis="columns")
        if people is not None:
            small |= is_small(people)
        if small.any() and len(results):
            for name in results:
                table[name] = table[name].mask(small)
            status = table.get("status", pd.Series("ok", table.index))
            table["status"] = status.astype(object).mask(small, WITHHELD)
        if {"marker", "stratum", "people"} <= set(table):
            for name in table.columns.intersection(["visits", "events"]):
                table[name] = table[name].mask(self._revealing(table))
        return table

    def _revealing(self, scan: pd.DataFrame) -> pd.Series:
        """The rows of the strata whose counts, taken from everyone's, leave a small group's."""
        people = scan.pivot_table("people", "marker", "stratum", "max")
        columns = scan["stratum"].map(self.strata)
        unsafe = set(columns[withheld_rows(scan)].dropna())
        for name, labels in scan["stratum"].groupby(columns):
            shown = people.reindex(columns=labels.unique()).sum(axis="columns")
            if EVERYONE in people and is_small((people[EVERYONE] - shown).fillna(0)).any():
                unsafe.add(name)
        return columns.isin(unsafe)

    def check_figure(self, figure: Figure) -> None:
        """Refuse a figure whose legend names a small group. Plots leave those out."""
        labels = {text.get_text() for each in figure.findobj(Legend) for text in each.get_texts()}
        if labels & set(self.small):
            raise RuntimeError("A figure draws a group of fewer than ten people.")
