"""A design as column names and numbers, from which a formula is generated afresh on loading."""

import re
from itertools import cycle, islice
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.errors import InputError

_NAME = r"(?P<name>[^\W\d]\w*|`[^`]+`)"
_FORMS = {
    "log": rf"(?:np\.)?log\({_NAME}\)",
    "sqrt": rf"(?:np\.)?sqrt\({_NAME}\)",
    "power": rf"(?:I\()?{_NAME} ?\*\* ?(?P<degree>[2-9])\)?",
    "codes": rf"C\({_NAME}\)",
    "spline": rf"spline\({_NAME}, ?(?:df=)?(?P<degree>\d+)\)",
}


def _as_lists(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


Vector = Annotated[list[float], BeforeValidator(_as_lists)]
Matrix = Annotated[list[Vector], BeforeValidator(_as_lists)]


class Stored(BaseModel):
    """Part of a saved model. An unknown key or a number that is not finite is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


def shaped(values: Any, *shape: int) -> np.ndarray:
    """Stored numbers as an array. Loading checks every shape, as kernels trust their input."""
    array = np.array(values, float)
    if array.shape != shape:
        raise ValueError("its estimates do not fit its terms")
    return array


def increasing(times: list[float]) -> np.ndarray:
    """Stored times as an array, if they are in order."""
    if (np.diff(times) < 0).any():
        raise ValueError("its times are out of order")
    return np.array(times, float)


class Factor(Stored):
    """One column as a term uses it. `codes` are numbers that stand for categories."""

    column: str
    kind: Literal["number", "category", "codes", "log", "sqrt", "power", "spline"]
    levels: list[str] | list[float] | None = Field(default=None, min_length=2)
    power: int | None = Field(default=None, ge=2, le=9)
    knots: Vector | None = Field(default=None, min_length=2)
    centring: Vector | None = None

    def text(self, alias: str) -> str:
        """Its formula. Only the generated alias and numbers reach it."""
        if self.kind == "spline":
            lower, *inner, upper = self.knots or []
            edges = f"knots={inner}, lower_bound={lower}, upper_bound={upper}"
            return f"spline({alias}, {edges}, constraints=[{self.centring}])"
        if self.kind == "codes":
            return f"C({alias}, levels={[float(level) for level in self.levels or []]})"
        if self.kind == "power":
            return f"I({alias} ** {self.power})"
        return f"np.{self.kind}({alias})" if self.kind in ("log", "sqrt") else alias


# Each term is a product of factors. The intercept has none.
StoredTerms = list[list[Factor]]


class Use(NamedTuple):
    """How a factor of a fitted design uses a column. Any other expression is of the kind "code".

    `degree` is a power, or a spline's degrees of freedom. `levels` begin with the reference.
    `knots` are a spline's, with both ends.
    """

    kind: str
    column: str
    degree: int | None = None
    levels: list[Any] | None = None
    knots: list[float] | None = None


def _use(design: Design, factor: Any) -> Use:
    kind, name, degree = "number", factor.expr, None
    if factor.eval_method.value != "lookup":
        matches = {kind: re.fullmatch(form, factor.expr) for kind, form in _FORMS.items()}
        kind, match = next(((k, m) for k, m in matches.items() if m), ("code", None))
        # C(x, ...) with its own contrasts cannot be saved, but it still has categories.
        match = match or re.match(rf"C\({_NAME},", factor.expr)
        if match is None:
            return Use(kind, design.terms.label(factor.expr))
        name = match["name"].strip("`")
        degree = int(match["degree"]) if kind in ("power", "spline") else None
    knots = design.knots(name, degree) if kind == "spline" else None
    return Use(kind, design.terms.columns[name], degree, design.levels_of(factor), knots)


def uses(design: Design) -> list[list[Use]]:
    """For each of a design's terms, its factors."""
    return [
        [_use(design, factor) for factor in term.factors if factor.eval_method.value != "literal"]
        for term in design.terms.formula
    ]


def plain_factor(use: Use) -> Factor:
    """A column, its logarithm, its square root or its power."""
    if use.kind not in ("number", "log", "sqrt", "power"):
        raise InputError(
            f"A term of {use.column!r} cannot be saved, because a saved model holds no code. "
            "Use a column, log(x), sqrt(x), I(x ** 2), C(x) or spline(x, df)."
        )
    return Factor.model_validate({"column": use.column, "kind": use.kind, "power": use.degree})


def rebuild(terms: StoredTerms) -> Design:
    """A design that codes new rows as the stored terms say."""
    factors = [factor for term in terms for factor in term]
    names = Terms.from_columns([factor.column for factor in factors]).aliases
    alias = {column: name for name, column in names.items()}
    text = [":".join(factor.text(alias[factor.column]) for factor in term) or "1" for term in terms]
    # Made-up rows that show each category, for the design to be laid out on.
    rows = max((len(factor.levels or []) for factor in factors), default=0) or 1
    frame = pd.DataFrame(1.0, index=range(rows), columns=list(names))
    for factor in factors:
        if factor.levels:
            values = list(islice(cycle(factor.levels), rows))
            categorical = pd.Categorical(values, factor.levels)
            frame[alias[factor.column]] = categorical if factor.kind == "category" else values
    return Design(Terms(" + ".join(["0", *text]), names), frame, rows)


class StoredMarker(Stored):
    """A marker's name, and its expression unless it is a column."""

    name: str
    expression: StoredTerms | None = None

    @classmethod
    def of(cls, marker: Marker) -> Self:
        if marker.expression is None:
            return cls(name=marker.name)
        terms = [[plain_factor(use) for use in term] for term in uses(marker.expression)]
        return cls(name=marker.name, expression=terms)

    def restore(self) -> Marker:
        return Marker(self.name, rebuild(self.expression) if self.expression else None)
