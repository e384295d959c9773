"""What may be said about a small group of people."""

from math import floor, log10

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# A group smaller than this is counted, but its averages would say too much about its members.
SMALLEST_GROUP = 10
WITHHELD = "withheld"


def is_small(people: ArrayLike) -> np.ndarray:
    """Whether each count is of a group that may only be counted. An empty group is not."""
    counts = np.asarray(people, float)
    return (counts > 0) & (counts < SMALLEST_GROUP)


def people_by_value(values: pd.Series, person: ArrayLike) -> pd.Series:
    """How many people have each value in some row, in the order of the values."""
    return (
        pd.Series(np.asarray(person))
        .groupby(values.reset_index(drop=True), observed=True)
        .nunique()
    )


def people_apart(values: pd.Series, person: ArrayLike) -> int:
    """How many people ever differ from a column's commonest value. Its effect rests on them."""
    if values.isna().all():
        return 0
    apart = values.notna() & (values != values.mode().iloc[0])
    return len(np.unique(np.asarray(person)[apart.to_numpy(bool)]))


def rounding_step(low: float, high: float) -> float:
    """The power of ten that cuts a range into 20 to 200 steps. Times are shown no finer."""
    return 10.0 ** floor(log10((high - low) / 20)) if high > low else 1.0


def rounded_inwards(low: float, high: float) -> tuple[float, float]:
    """A range whose ends are round numbers, and so not the values of the people at its ends."""
    step = rounding_step(low, high)
    return float(np.ceil(low / step - 1e-9) * step), float(np.floor(high / step + 1e-9) * step)


def shared_range(values: np.ndarray, person: np.ndarray) -> tuple[float, float]:
    """The widest range, in round numbers, with ten people at or beyond each end."""
    own = pd.Series(values).groupby(person)
    place = min(SMALLEST_GROUP - 1, (own.ngroups - 1) // 2)
    return rounded_inwards(np.sort(own.min())[place], np.sort(own.max())[-1 - place])


def hidden_with_small(sizes: pd.Series) -> list[str]:
    """Of the groups that make up a total: the small ones, and any needed to cover for them.

    The total less the groups that are shown is the rest, so the rest must not be small either.
    """
    hidden = list(sizes.index[sizes < SMALLEST_GROUP])
    others = sizes.drop(hidden)
    if is_small(sizes[hidden].sum()) and len(others):
        hidden.append(others.idxmin())
    return hidden
