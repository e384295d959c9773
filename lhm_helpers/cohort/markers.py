"""A marker: a column, or an expression of columns, that a model takes as its response."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.design import Covariates, Design, Terms
from lhm_helpers.cohort.limits import direction
from lhm_helpers.errors import InputError

Formula = str | tuple[str, Covariates]


@dataclass(frozen=True)
class Marker:
    """A column, or an expression of columns such as log(bilirubin).

    Attributes:
        may_be_censored: Whether the model allows for `beyond`. If not, censored cells are refused.
    """

    name: str
    expression: Design | None = None
    may_be_censored: bool = False

    def values(self, cohort: Cohort) -> np.ndarray:
        """The marker at each visit, NaN where it was not measured."""
        if self.expression is None:
            return cohort.numbers(self.name, self.may_be_censored)
        inputs, complete = _inputs(cohort, self.expression.terms, self.may_be_censored)
        values = np.full(len(complete), np.nan)
        values[complete] = self.expression.apply(inputs, len(inputs))[:, 0]
        return values

    def beyond(self, cohort: Cohort) -> np.ndarray:
        """At each visit, -1 if the marker is below its entry in `values`, 1 if above, or else 0."""
        if self.expression is None:
            return cohort.beyond(self.name)
        terms = self.expression.terms
        name = _censored_column(cohort, terms)
        if name is None:
            return np.zeros(len(cohort.visits), int)
        sides, values = cohort.beyond(name), cohort.numbers(name, censored=True)
        # A point just within each limit shows the direction, even if nothing else was measured.
        within = values - 1e-6 * sides * np.where(values == 0, 1, np.abs(values))
        points = np.unique(np.append(values, within))
        points = points[~np.isnan(points)]
        inputs = terms.frame(dict.fromkeys(terms.columns.values(), points))
        return sides * direction(name, points, self.expression.apply(inputs, len(points))[:, 0])


@dataclass(frozen=True)
class Markers:
    """Several markers, which need not be measured at the same visits."""

    each: tuple[Marker, ...]

    @property
    def name(self) -> str:
        return " or ".join(marker.name for marker in self.each)

    def values(self, cohort: Cohort) -> np.ndarray:
        """A column for each marker."""
        return np.column_stack([marker.values(cohort) for marker in self.each])

    def beyond(self, cohort: Cohort) -> np.ndarray:
        return np.column_stack([marker.beyond(cohort) for marker in self.each])


def _censored_column(cohort: Cohort, terms: Terms) -> str | None:
    """The column of an expression that has censored cells, which must be its only one."""
    headings = set(map(cohort.heading, terms.columns.values()))
    censored = sorted(name for name in headings if cohort.beyond(name).any())
    if censored and len(headings) > 1:
        raise InputError(
            f"Column {censored[0]!r} has cells beyond a detection limit, so a marker cannot "
            "combine it with other columns. Set detection_limits to half, limit or missing."
        )
    return censored[0] if censored else None


def _inputs(cohort: Cohort, terms: Terms, censored: bool) -> tuple[pd.DataFrame, np.ndarray]:
    data = {name: cohort.numbers(name, censored) for name in terms.columns.values()}
    frame = terms.frame(data)
    complete = frame.notna().all(axis="columns").to_numpy()
    return frame[complete], complete


def parse(cohort: Cohort, formula: Formula, may_be_censored: bool = False) -> tuple[Marker, Terms]:
    """The marker and the terms of "marker ~ terms", or of a column's name and its covariates."""
    if not isinstance(formula, str):
        return Marker(cohort.heading(formula[0]), None, may_be_censored), Terms.of(formula[1])
    parts = re.fullmatch(r"((?:`[^`]*`|[^~`])+)~(.+)", formula, re.DOTALL)
    if parts is None:
        raise InputError(f"Write the formula as 'marker ~ time + ...', not {formula!r}.")
    left, terms = parts[1].strip(), Terms.of(parts[2])
    name = left[1:-1] if re.fullmatch(r"`[^`]*`", left) else left
    if not re.search(r"[({^]|\*\*", left) or plain(name) in map(plain, cohort.visits):
        return Marker(cohort.heading(name), None, may_be_censored), terms
    expression = Terms(f"0 + {left}")
    inputs, _ = _inputs(cohort, expression, may_be_censored)
    design = Design(expression, inputs, len(inputs))
    if len(design.names) != 1:
        raise InputError(f"{left!r} is more than one marker. Fit each on its own.")
    return Marker(left, design, may_be_censored), terms
