"""A marker: a column, or an expression of columns, that a model takes as its response."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.design import Covariates, Design, Terms
from lhm_helpers.errors import InputError

Formula = str | tuple[str, Covariates]


@dataclass(frozen=True)
class Marker:
    """A column, or an expression of columns such as log(bilirubin)."""

    name: str
    expression: Design | None = None

    def values(self, cohort: Cohort) -> np.ndarray:
        """The marker at each visit, NaN where it was not measured."""
        if self.expression is None:
            return cohort.numbers(self.name)
        inputs, complete = _inputs(cohort, self.expression.terms)
        values = np.full(len(complete), np.nan)
        values[complete] = self.expression.apply(inputs, len(inputs))[:, 0]
        return values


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


def _inputs(cohort: Cohort, terms: Terms) -> tuple[pd.DataFrame, np.ndarray]:
    data = {name: cohort.numbers(name) for name in terms.columns.values()}
    frame = terms.frame(data)
    complete = frame.notna().all(axis="columns").to_numpy()
    return frame[complete], complete


def parse(cohort: Cohort, formula: Formula) -> tuple[Marker, Terms]:
    """The marker and the terms of "marker ~ terms", or of a column's name and its covariates."""
    if not isinstance(formula, str):
        return Marker(cohort.heading(formula[0])), Terms.of(formula[1])
    parts = re.fullmatch(r"((?:`[^`]*`|[^~`])+)~(.+)", formula, re.DOTALL)
    if parts is None:
        raise InputError(f"Write the formula as 'marker ~ time + ...', not {formula!r}.")
    left, terms = parts[1].strip(), Terms.of(parts[2])
    name = left[1:-1] if re.fullmatch(r"`[^`]*`", left) else left
    if not re.search(r"[({^]|\*\*", left) or plain(name) in map(plain, cohort.visits):
        return Marker(cohort.heading(name)), terms
    expression = Terms(f"0 + {left}")
    inputs, _ = _inputs(cohort, expression)
    design = Design(expression, inputs, len(inputs))
    if len(design.names) != 1:
        raise InputError(f"{left!r} is more than one marker. Fit each on its own.")
    return Marker(left, design), terms
