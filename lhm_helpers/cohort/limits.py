"""Cells such as <0.5, whose value is known only to lie beyond a limit of detection.

While tables are read, such a cell is the complex number `limit + side * 1j`, where the side is -1
for below and 1 for above. So it stays one cell as rows are stacked, joined and merged, and <0.5
never equals 0.5. A `Cohort` holds the two parts apart.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lhm_helpers.errors import InputError

type Sides = Mapping[str, np.ndarray]


def refusal(name: str) -> InputError:
    """The error for a use of a column that would take its limits as values."""
    return InputError(
        f"Column {name!r} has cells beyond a detection limit, and only a marker of fit_joint can "
        "be censored. For any other use, set detection_limits to half, limit or missing."
    )


def split(cells: pd.DataFrame) -> tuple[pd.DataFrame, Sides]:
    """A table with each limit as a plain number, and the sides in the columns that have any."""
    marked = {str(name): each.to_numpy() for name, each in cells.items() if each.dtype == complex}
    sides = {name: np.nan_to_num(each.imag).astype(np.int8) for name, each in marked.items()}
    cells = cells.copy(deep=False)
    for name, each in marked.items():
        cells[name] = each.real
    return cells, sides


def measured(cells: pd.DataFrame, sides: Sides) -> pd.DataFrame:
    """A table with gaps in place of its limits."""
    cells = cells.copy(deep=False)
    for name in sides.keys() & set(cells):
        cells[name] = cells[name].where(sides[name] == 0)
    return cells


def end_to_end(parts: Sequence[tuple[Sides, int]]) -> Sides:
    """The sides of stacked tables, from each one's own sides and number of rows."""
    return {
        name: np.concatenate([sides.get(name, np.zeros(rows, np.int8)) for sides, rows in parts])
        for name in dict.fromkeys(name for sides, _ in parts for name in sides)
    }


def direction(name: str, old: np.ndarray, new: np.ndarray) -> int:
    """1 if a transform of a censored column keeps its order, and -1 if it reverses it."""
    known = ~np.isnan(old) & ~np.isnan(new)
    steps = np.diff(new[known][np.argsort(old[known], kind="stable")])
    if (steps > 0).any() and (steps < 0).any():
        raise InputError(
            f"Column {name!r} has cells beyond a detection limit, so a transform of it must only "
            "rise or only fall."
        )
    return -1 if (steps < 0).any() else 1
