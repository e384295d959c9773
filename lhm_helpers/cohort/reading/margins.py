"""Rows that are nobody's visit: units under the header, totals and footnotes."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError

_TOTALS = ["total", "totals", "mean", "average", "median"]
_MOST_UNIT_ROWS = 3


def not_data(
    cells: pd.DataFrame, filled: pd.Series, ids: pd.Series | None, source: str
) -> pd.Series:
    """For each row, why it is not a visit, or an empty string. `filled` counts its cells."""
    reasons = pd.Series("", cells.index, dtype=object)
    if ids is not None:
        _refuse_ids_written_once(ids.isna() & (filled > 1), ids, source)
        reasons[ids.isna()] = "no id"
        if columns.is_text(ids):
            words = ids.astype("str").str.lower().str.removesuffix(":")
            totals = words.isin(_TOTALS)
            totals |= words.isin(["sd", "min", "max"]) & totals.any()
            alone = ids.notna() & (filled < min(2, cells.shape[1]))
            # A comma in a footnote spills it into a few more cells.
            phrases, sparse = words.str.contains(" "), filled < cells.shape[1] / 2
            if not phrases[~sparse].any():
                alone |= phrases
            reasons[totals | alone] = "a note or a row of totals"
            reasons[words == str(ids.name).lower()] = "a repeated header"
    reasons.iloc[: _rows_of_units(cells)] = "a row of units"
    return reasons


def _rows_of_units(cells: pd.DataFrame) -> int:
    """How many rows at the top have no number, but have words above columns of numbers."""
    for above in range(min(_MOST_UNIT_ROWS, len(cells) - 1) + 1):
        if columns.looks_numeric(cells.iloc[above]).any():
            break
    else:
        return 0
    if above == 0:
        return 0
    below = cells.iloc[above : above + 20]
    numeric = columns.looks_numeric(pd.Series(below.to_numpy(object).ravel()))
    numeric = numeric.to_numpy().reshape(below.shape)
    of_numbers = numeric.any(axis=0) & (numeric | below.isna().to_numpy()).all(axis=0)
    words = cells.iloc[:above, of_numbers].count(axis="columns").to_numpy()
    return int(np.cumprod(words >= 2).sum())


def _refuse_ids_written_once(nameless: pd.Series, ids: pd.Series, source: str) -> None:
    if nameless.sum() >= 3 and nameless.mean() > 0.2:
        raise InputError(
            f"In {source}, {nameless.mean():.0%} of the rows have no {ids.name!r}. If it is "
            "written only in each person's first row, fill it down. If not, remove those rows."
        )
