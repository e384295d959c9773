"""The `spline` of a formula, and where its knots go."""

from numbers import Integral
from typing import Any

import numpy as np
from formulaic.transforms import natural_cubic_spline, stateful_transform
from numpy.typing import ArrayLike

from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.errors import InputError


def _determine(distinct: np.ndarray, knots: np.ndarray) -> bool:
    """Whether a spline with these knots is fixed by its heights at the distinct values."""
    if at_same_time(knots[1:], knots[:-1]).any():
        return False
    basis = np.column_stack(list(natural_cubic_spline(distinct, knots=knots[1:-1]).values()))
    return bool(np.linalg.matrix_rank(basis) == len(knots))


def spline_knots(values: ArrayLike, df: int) -> np.ndarray:
    """The df + 1 knots of a natural spline, from the least value to the greatest.

    They are evenly spaced quantiles of all the values, as in R's `ns`. Where ties would then cost
    the spline a degree of freedom, they are quantiles of the distinct values.
    """
    if not isinstance(df, Integral) or df < 2:
        raise InputError(f"A spline's degrees of freedom must be 2, 3, 4 and so on, not {df!r}.")
    ordered = np.sort(np.asarray(values, float), axis=None)
    ordered = ordered[np.isfinite(ordered)]
    distinct = np.delete(ordered, np.flatnonzero(at_same_time(ordered[1:], ordered[:-1])) + 1)
    if len(distinct) <= df:
        raise InputError(
            f"A spline with {df} degrees of freedom needs {df + 1} different values, and has "
            f"{len(distinct)}. Give it fewer, or use the column as it is."
        )
    shares = np.linspace(0, 1, df + 1)
    knots = np.quantile(ordered, shares)
    return knots if _determine(distinct, knots) else np.quantile(distinct, shares)


@stateful_transform
def spline(x: Any, df: int | None = None, *others: Any, _state: Any, **options: Any) -> Any:
    """A natural cubic spline. Given knots, bounds or constraints, it is formulaic's own.

    It is centred, so it does not repeat the intercept, and straight beyond the data, where a hazard
    still needs it.
    """
    placed_here = df is not None and not others and set(options) <= {"extrapolation"}
    if placed_here and "knots" not in _state:
        _state["placed for"] = getattr(x, "name", None), df
        df, options["knots"] = None, spline_knots(x, df or 0)[1:-1]
    options.setdefault("constraints", "center")
    return natural_cubic_spline(x, df, *others, _state=_state, **options)
