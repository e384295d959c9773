"""One line about a column, for someone who is setting up a study."""

from collections.abc import Sequence

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.codes import as_written
from lhm_helpers.cohort.privacy import SMALLEST_GROUP
from lhm_helpers.cohort.reading.dates import holds_dates
from lhm_helpers.errors import listing

_FEW, _MOST_CODES = 8, 12


def may_be_categories(column: pd.Series) -> bool:
    """Whether a column is a few whole numbers. With only two, either reading gives one fit."""
    if columns.is_text(column):
        return False
    values = column.dropna().drop_duplicates()
    return 2 < len(values) <= min(_MOST_CODES, column.count() / 2) and (values % 1 == 0).all()


def glance(column: pd.Series, codes: Sequence[float]) -> str:
    """Its kind, likely codes and gaps. Values are listed only if they are few and common."""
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
    if codes:
        kind += f"; {as_written(codes)} may mean missing"
    if column.isna().any():
        kind += f"; {column.isna().sum():,} empty"
    return kind
