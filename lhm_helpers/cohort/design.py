"""Formulas, or lists of column names, to design matrices."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError

from lhm_helpers.cohort.columns import as_labels, plain
from lhm_helpers.cohort.formulas import FUNCTIONS, parse_terms, variables
from lhm_helpers.cohort.privacy import SMALLEST_GROUP, people_by_value
from lhm_helpers.errors import InputError, as_list, listing, suggestion

_ROWS_AT_ONCE = 4096
_PLAIN_NUMBERS = {np.dtype(np.float64), np.dtype(np.int64)}


def _reference_first(values: pd.Series) -> list[Any]:
    """A column's levels in order, unless the first is small: then the commonest comes first."""
    people = people_by_value(values, values.index)
    levels = list(people.index)
    if levels and people.iloc[0] < SMALLEST_GROUP <= people.max():
        levels.insert(0, levels.pop(people.argmax()))
    return levels


@dataclass(frozen=True)
class Terms:
    """One side of a formula. Make one with `terms`.

    Attributes:
        aliases: For each generated name in its text, the column that it stands for.

    Examples:
        >>> list(lhm.terms(["age", "male"]).only(["male"]).columns.values())
        ['male']
    """

    text: str
    aliases: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, terms: "Covariates") -> "Terms":
        """Terms from a formula, or from a list of column names, which is never evaluated."""
        if isinstance(terms, Terms):
            return terms
        if isinstance(terms, str):
            return cls(terms.strip() or "1")
        return cls.from_columns([] if terms is None else list(terms))

    @classmethod
    def from_columns(
        cls,
        names: Sequence[str],
        splines: Mapping[str, int] | None = None,
        interactions: Iterable[Sequence[str]] = (),
    ) -> "Terms":
        """A model of columns, with those of the splines and interactions that use no others."""
        aliases, parts = {}, {}
        degrees_of = {plain(name): int(degrees) for name, degrees in (splines or {}).items()}
        for position, name in enumerate(dict.fromkeys(names)):
            alias = "time" if name == "time" else f"_column{position}_"
            aliases[alias] = name
            degrees = degrees_of.get(plain(name), 1)
            parts[name] = f"spline({alias}, {degrees})" if degrees > 1 else alias
        factor = {plain(name): part for name, part in parts.items()}
        products = [
            ":".join(factor[plain(name)] for name in pair)
            for pair in interactions
            if set(map(plain, pair)) <= set(factor)
        ]
        return cls(" + ".join(["1", *parts.values(), *products]), aliases)

    @property
    def formula(self) -> SimpleFormula:
        return parse_terms(self.text)

    @cached_property
    def columns(self) -> dict[str, str]:
        """The column behind each variable."""
        names = sorted({name for term in self.formula for name in variables(term.factors)})
        return {name: self.aliases.get(name, name) for name in names}

    def without(self, unwanted: Callable[[str], bool]) -> "Terms":
        """These terms, less any that uses an unwanted column."""
        kept = [
            ":".join(
                f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr
                for factor in term.factors
            )
            for term in self.formula
            if not any(unwanted(self.columns[name]) for name in variables(term.factors))
        ]
        return Terms(" + ".join(["0", *kept]), self.aliases)

    def only(self, columns: Sequence[str]) -> "Terms":
        """Keep the terms, splines and interactions that use only some of the columns.

        Returns:
            New terms.
        """
        known = list(self.columns.values())
        for name in columns:
            if plain(name) not in map(plain, known):
                raise InputError(f"The terms do not use {name!r}. {suggestion(name, known)}")
        return self.without(lambda name: plain(name) not in map(plain, columns))

    def label(self, heading: str) -> str:
        """A design column's name, with the user's column in place of its alias."""
        return re.sub(r"_column\d+_", lambda found: self.aliases.get(found[0], found[0]), heading)

    def frame(self, data: Mapping[str, Any]) -> pd.DataFrame:
        """The columns of `data` that these terms use, under the formula's names."""
        return pd.DataFrame({name: data[column] for name, column in self.columns.items()})

    def __getstate__(self) -> dict[str, Any]:
        # Stored work is keyed on pickled settings, which must not depend on what is cached.
        return {"text": self.text, "aliases": self.aliases}


Covariates = Terms | str | Sequence[str] | None


def terms(
    *parts: Sequence[str],
    spline: Mapping[str, int] | None = None,
    interactions: Iterable[Sequence[str]] = (),
) -> Any:
    """Turn lists of columns into terms, which any model takes in place of a formula.

    The names are never evaluated, so they may hold any characters.

    Args:
        *parts: A list of columns for each part of a model, such as its trajectory and its hazard.
        spline: Degrees of freedom for some columns, in every part that has them.
        interactions: Pairs of columns. Each goes into every part that has both, and one must.

    Returns:
        The terms of each part: a list of them, unless there is only one part.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> trend, hazard = lhm.terms(["time", "male"], ["male"], interactions=[["male", "time"]])
        >>> fit = lhm.fit_joint(cohort, ("y", trend), hazard)
        >>> fit.summary().query("part == 'marker'")["term"].tolist()
        ['Intercept', 'time', 'male', 'male:time']
    """
    lists = [as_list("each part's columns", part) for part in parts]
    pairs = [as_list("an interaction", pair) for pair in interactions]
    known = [set(map(plain, names)) for names in lists]
    for name in spline or {}:
        if not any(plain(name) in names for names in known):
            raise InputError(f"spline cannot be {name!r}, which is not among the covariates.")
    for pair in pairs:
        if not len(pair) == len(set(map(plain, pair))) == 2:
            raise InputError(f"Give each interaction as a pair of columns, not {pair}.")
        if not any(set(map(plain, pair)) <= names for names in known):
            raise InputError(
                f"The interaction of {pair[0]!r} and {pair[1]!r} needs both of them among the "
                "covariates of one part of the model."
            )
    each = [Terms.from_columns(names, spline, pairs) for names in lists]
    return each[0] if len(each) == 1 else each


def _with_references(terms: Terms, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each column of categories holding only those in use, its reference first."""
    ordered = frame.reset_index(drop=True)
    for name, values in frame.items():
        uses = {
            factor.expr.replace("`", "")
            for term in terms.formula
            for factor in term.factors
            if name in variables([factor])
        }
        if isinstance(values.dtype, pd.CategoricalDtype):
            ordered[name] = ordered[name].cat.set_categories(_reference_first(values))
        elif uses == {f"C({name})"} and (levels := _reference_first(values)) != sorted(levels):
            ordered[name] = pd.Categorical(values, levels)
    return ordered


def _as_products(formula: SimpleFormula) -> dict[str, list[str]]:
    """Each term's heading and the columns that it multiplies. Empty if any term does more."""
    products = {}
    for term in formula:
        names = [factor.expr for factor in term.factors]
        if all(factor.eval_method.value == "lookup" for factor in term.factors):
            products[":".join(names)] = names
        elif names == ["1"]:
            products["Intercept"] = []
    return products if len(products) == len(formula) else {}


class Design:
    """Terms with their categories and spline knots fixed by one frame, to apply to others.

    Rows of the frame that share an index label are one person's. A category of under ten people
    is never the reference, since every other effect would then be measured from them.

    Attributes:
        effects: Which columns are not the intercept.
        positions: For each term, its columns.
    """

    def __init__(self, terms: Terms, frame: pd.DataFrame, rows: int) -> None:
        self.terms = terms
        self.levels: dict[str, pd.Index] = {}
        self._variables = [sorted(variables(term.factors)) for term in terms.formula]
        if frame.shape[1] == 0:
            frame = pd.DataFrame(index=range(rows))
        # Products of numbers need nothing of formulaic, which takes milliseconds a call.
        self._plain = _as_products(terms.formula)
        if (values := self._multiply(self._plain, frame)) is not None:
            headings = list(self._plain)
            self.positions = [[place] for place in range(len(headings))]
        else:
            self._plain, frame = {}, _with_references(terms, frame)
            self._fix_levels(frame)
            fitted = self._lay_out(frame)
            values, self.spec = np.array(fitted, float), fitted.model_spec
            headings = list(self.spec.column_names)
            self.positions = [list(self.spec.term_indices[term]) for term in terms.formula]
        self.values: np.ndarray = values
        self.names = [terms.label(heading) for heading in headings]
        self.effects = np.array([heading != "Intercept" for heading in headings], bool)
        self._first = frame.iloc[:1], values[0].copy()

    def _fix_levels(self, frame: pd.DataFrame) -> None:
        for name in frame.select_dtypes("category"):
            self.levels[name] = frame[name].cat.categories
            if len(self.levels[name]) < 2:
                raise InputError(
                    f"Column {self.terms.columns[name]!r} has one value for everyone, so its "
                    "effect cannot be estimated. Remove it."
                )
            if len(self.levels[name]) > 50:
                raise InputError(
                    f"Column {self.terms.columns[name]!r} has over 50 different labels. "
                    "Group them, or give the column as numbers."
                )

    @cached_property
    def spec(self) -> ModelSpec:
        """formulaic's record of the design. For products of numbers, any one row gives it."""
        return self._lay_out(self._first[0]).model_spec

    def __getstate__(self) -> dict[str, Any]:
        # As for Terms, a pickle must not depend on what is cached.
        return {key: kept for key, kept in vars(self).items() if key != "spec" or not self._plain}

    @property
    def effect_names(self) -> list[str]:
        return [name for name, effect in zip(self.names, self.effects, strict=True) if effect]

    @property
    def products(self) -> list[str]:
        """The names of the columns that are interactions."""
        terms = zip(self.terms.formula, self.positions, strict=True)
        return [self.names[k] for term, columns in terms if len(term.factors) > 1 for k in columns]

    @property
    def splined(self) -> list[str]:
        """The variables that enter through a spline."""
        factors = [factor for term in self.terms.formula for factor in term.factors]
        return sorted(variables(each for each in factors if each.expr.startswith("spline(")))

    def knots(self, variable: str, df: int | None) -> list[float]:
        """Where spline(variable, df) has its knots, with both ends."""
        states = self.spec.transform_state.values()
        return next(each["knots"] for each in states if each.get("placed for") == (variable, df))

    def levels_of(self, factor: Any) -> list[Any] | None:
        """A factor's categories, from the reference on, if it has any."""
        contrasts = None if self._plain else self.spec.factor_contrasts.get(factor)
        return None if contrasts is None else list(contrasts.levels)

    def using(self, variable: str) -> np.ndarray:
        """Which columns depend on a variable."""
        mask = np.zeros(len(self.names), bool)
        for names, positions in zip(self._variables, self.positions, strict=True):
            mask[positions] = variable in names
        return mask

    def apply(self, frame: pd.DataFrame, rows: int, using: str | None = None) -> np.ndarray:
        """The design for new rows: all columns, or those that depend on the variable `using`."""
        wanted = np.ones(len(self.names), bool) if using is None else self.using(using)
        if frame.shape[1] == 0:
            return np.tile(self._first[1][wanted], (rows, 1))
        products = dict(compress(self._plain.items(), wanted))
        if (values := self._multiply(products, frame)) is not None:
            return values
        spec = self.spec
        if using is not None:
            spec = spec.subset([term for term in spec.formula if using in variables(term.factors)])
        for name in frame:
            if name in self.levels:
                known = pd.Index(as_labels(pd.Series(np.asarray(self.levels[name]))))
                seen, labels = pd.factorize(frame[name])
                labels = as_labels(pd.Series(np.asarray(labels)))
                codes = known.get_indexer(labels)
                if (codes < 0).any():
                    reason = f"{self.terms.columns[name]!r} has categories that the fit never saw."
                    raise InputError(reason, labels[codes < 0], "Found")
                frame[name] = pd.Categorical.from_codes(codes[seen], self.levels[name])
            elif isinstance(frame[name].dtype, pd.CategoricalDtype):
                raise InputError(f"Column {self.terms.columns[name]!r} must hold numbers.")
        if all(f.eval_method.value != "python" for term in spec.formula for f in term.factors):
            return np.asarray(self._evaluate(spec, frame), float)
        # A row of the original data rides along: it comes out differently if a term such as
        # I(x - np.mean(x)) depends on the other rows.
        row, expected = self._first
        both = pd.concat([frame, row[frame.columns]], ignore_index=True)
        values = np.asarray(self._evaluate(spec, both), float)
        if not np.allclose(values[-1], expected[wanted], rtol=1e-8, atol=1e-12):
            raise InputError(
                f"A term of {self.terms.text!r} depends on other rows of the data. "
                "Use center() or scale(), or write the constant as a number."
            )
        return values[:-1]

    def variables_with(self, variable: str) -> list[str]:
        """The variables in the terms that use this one."""
        return sorted({name for names in self._variables if variable in names for name in names})

    def _multiply(self, products: dict[str, list[str]], frame: pd.DataFrame) -> np.ndarray | None:
        """The products, if there are any and the frame has their columns, and only numbers."""
        place = {name: k for k, name in enumerate(frame.columns.tolist())}
        needed = {name for names in products.values() for name in names}
        if not (products and needed <= set(place) and set(frame.dtypes) <= _PLAIN_NUMBERS):
            return None
        numbers, values = frame.to_numpy(float), np.ones((len(frame), len(products)))
        with np.errstate(all="ignore"):
            for column, names in zip(values.T, products.values(), strict=True):
                for name in names:
                    column *= numbers[:, place[name]]
        self._require_finite(values, list(products))
        return values

    def _lay_out(self, frame: pd.DataFrame) -> Any:
        return self._evaluate(self.terms.formula, frame, output="numpy", na_action="ignore")

    def _evaluate(self, source: Any, frame: pd.DataFrame, **options: str) -> Any:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                matrix = source.get_model_matrix(frame, context=FUNCTIONS, **options)
        except DataMismatchWarning as error:
            raise InputError(
                "The data has categories that the fit never saw.", [error], "Detail"
            ) from None
        except FormulaicError as error:
            if isinstance(cause := error.__cause__, InputError):
                term = re.search("`(.*)`", str(error))
                where = self.terms.label(term[1] if term else self.terms.text)
                raise InputError(f"Cannot evaluate {where!r}: {cause.reason}") from None
            advice = " Use spline(time, 3) in place of bs()." if "bs(" in self.terms.text else ""
            raise InputError(f"Cannot evaluate {self.terms.text!r}: {error}{advice}") from None
        self._require_finite(np.asarray(matrix, float), matrix.model_spec.column_names)
        return matrix

    def _require_finite(self, values: np.ndarray, headings: Sequence[str]) -> None:
        if not np.isfinite(values).all():
            broken = compress(headings, ~np.isfinite(values).all(axis=0))
            raise InputError(
                f"{listing(map(self.terms.label, broken))} is infinite or undefined for some rows. "
                "Look for the logarithm of zero, or the logarithm or root of a negative number."
            )


def indicators(values: np.ndarray) -> np.ndarray:
    """Which columns hold only 0 and 1. Priors take those as they are, and scale the others."""
    return np.isin(values, (0, 1)).all(axis=0)


def whitening(values: np.ndarray, names: Iterable[str], model: str) -> np.ndarray:
    """The upper-triangular T that makes the columns of `values @ T` uncorrelated, of size one.

    Fitting on that scale makes a result independent of the covariates' units and origins.
    """
    rows, width = values.shape
    upper = np.zeros((width, width))
    for first in range(0, rows, _ROWS_AT_ONCE):
        upper = np.linalg.qr(np.vstack([upper, values[first : first + _ROWS_AT_ONCE]]), mode="r")
    redundant = np.abs(np.diag(upper)) <= 1e-8 * np.linalg.norm(upper, axis=0)
    if redundant.any():
        raise InputError(
            f"In the {model} model, {list(names)[redundant.argmax()]!r} is constant or is a "
            "combination of the other terms, so its effect cannot be estimated. Remove it."
        )
    return np.linalg.inv(upper * np.sign(np.diag(upper))[:, None]) * np.sqrt(rows)
