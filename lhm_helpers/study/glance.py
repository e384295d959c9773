"""One line about a column, for someone who is setting up a study."""

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.privacy import SMALLEST_GROUP
from lhm_helpers.cohort.reading.dates import holds_dates
from lhm_helpers.errors import listing

_USUAL_CODES = [-1, -7, -8, -9, -77, -88, -99, -999, -9999, 77, 88, 99, 777, 888, 999, 9999, 99999]
_FEW = 8


def suspect_codes(column: pd.Series) -> list[float]:
    """Values such as -9 or 999 that lie far from all the others, and so probably mean missing."""
    if columns.is_text(column):
        return []
    values = column.dropna().astype(float)
    coded = values.isin(_USUAL_CODES)
    low, high = values[~coded].min(), values[~coded].max()
    far = (values > 2 * high - low) | (values < 2 * low - high) | ((values < 0) & (low > 0))
    return sorted(values[coded & far].unique())


def glance(column: pd.Series) -> str:
    """Its kind and gaps. Values are listed only if they are few, and each is common."""
    values = column.dropna()
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    if values.empty:
        return "empty"
    kind = "dates" if holds_dates(values) else "text" if columns.is_text(values) else "numbers"
    if kind == "text" and 0 < (words := columns.strays(values)).nunique() < len(counts) / 2:
        kind = f"numbers, but for {len(words):,} cells of text"
    elif len(counts) <= _FEW and counts.min() >= SMALLEST_GROUP:
        shown = counts.index if kind != "numbers" else counts.sort_index().index.map("{:g}".format)
        kind += f": {listing(shown)}"
    if codes := suspect_codes(values):
        kind += f"; {listing(f'{code:g}' for code in codes)} may mean missing"
    return kind + f"; {column.isna().sum():,} empty" * bool(column.isna().any())
