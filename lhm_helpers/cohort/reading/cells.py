"""What every kind of file is read into, and what the readers share."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError

MOST_BYTES, MOST_CELLS = 1_000_000_000, 200_000_000
_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Cells:
    """A file's cells, indexed by row number as a spreadsheet shows it.

    Attributes:
        separator: Of a text file's columns. Other sources have numbers that follow no locale.
        labels: For some columns, the label of each code.
        notes: What a reader should know about how the file was read.
    """

    frame: pd.DataFrame
    separator: str | None = None
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def require_within_limits(path: Path, size: int = 0, cells: int = 0) -> None:
    """Refuse a file of too many bytes, or too many cells."""
    if size > MOST_BYTES or cells > MOST_CELLS:
        limit = f"{MOST_BYTES / 1e9:g} GB, unpacked" if size else f"{MOST_CELLS:,} cells"
        raise InputError(
            f"{path.name} is over the limit of {limit}. "
            "Save only the columns that the analysis uses."
        )


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path.name} cannot be read as a {path.suffix} file. Save it again.", [error], "Detail"
    )


def best_header(
    rows: Iterable[Sequence[str]], wanted: Collection[str]
) -> tuple[tuple[int, int], int, Sequence[str]]:
    """The row that shows the most wanted names, then the most words: its score, place and cells."""
    names = {columns.plain(name) for name in wanted}
    best: tuple[tuple[int, int], int, Sequence[str]] = (0, 0), 0, []
    for above, row in enumerate(islice(rows, _HEADER_WITHIN)):
        words = [columns.plain(cell) for cell in row if any(map(str.isalpha, cell))]
        score = len(names.intersection(words)), len(words)
        if score > best[0] or not best[2]:
            best = score, above, row
    return best
