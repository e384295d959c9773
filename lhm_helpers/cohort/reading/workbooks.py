"""Spreadsheets: Excel and OpenDocument."""

import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine as calamine

from lhm_helpers.cohort.reading.cells import Cells, best_header, damaged, require_within_limits
from lhm_helpers.errors import InputError, listing, require_choice

# The rows that hold anything, by place, and each merged range as its top, bottom and left place.
type Sheet = tuple[dict[int, list[str]], list[tuple[int, int, int]]]


def read_workbook(path: Path, wanted: Collection[str], sheet: str | None) -> Cells:
    """The cells below the header, as text. A cell merged over several rows is in each of them."""
    try:
        read = _sparse_sheet if _is_sparse(path) else _dense_sheet
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
        if sheet is not None:
            require_choice("sheet", sheet, names)
        sheets = {name: read(path, name) for name in names if sheet in (None, name)}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from None
    filled = [name for name, (rows, _) in sheets.items() if rows]
    if not filled:
        raise InputError(f"There are no rows of data in {path.name}.")
    if len(filled) > 1:
        raise InputError(
            f"{path.name} has several sheets: {listing(filled)}. Name one with `sheet`."
        )
    rows, merged = sheets[filled[0]]
    _, above, header = best_header(rows.values(), wanted)
    named = [k for k, heading in enumerate(header) if heading]
    cells = [row[: max(named) + 1] for row in rows.values()]
    frame = pd.DataFrame(cells, list(rows), dtype=object).iloc[above + 1 :]
    for top, bottom, left in merged:
        if bottom > top and top in frame.index and left in named:
            frame.loc[top:bottom, left] = frame.loc[top, left]
    frame = frame[named].set_axis([header[k] for k in named], axis="columns")
    return Cells(frame.astype("str").set_axis(frame.index + 1))


def _is_sparse(path: Path) -> bool:
    """Whether a stray cell lies so far out that a grid reaching it would be nearly all empty."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        require_within_limits(path, size=sum(each.file_size for each in archive.infolist()))
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
                xml = archive.read(name)
                height = max(map(int, re.findall(rb'row r="(\d+)', xml)), default=0)
                letters = set(re.findall(rb'c r="([A-Z]+)', xml))
                width = max(map(_column_number, letters), default=0)
                if height * width > max(len(xml), 1_000_000):
                    return True
    return False


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**k for k, letter in enumerate(reversed(letters)))


def _dense_sheet(path: Path, name: str) -> Sheet:
    """Quick, but it lays out every cell up to the furthest."""
    can_merge = path.suffix.casefold() != ".ods"
    with calamine.CalamineWorkbook.from_path(path) as book:
        sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
    ranges = sheet.merged_cell_ranges if can_merge else []
    merged = [(top, bottom, left) for (top, left), (bottom, _) in ranges]
    return _as_text(sheet.to_python(skip_empty_area=False)), merged


def _sparse_sheet(path: Path, name: str) -> Sheet:
    """Slower, but it takes no room for empty cells."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        book[name].reset_dimensions()
        rows = _as_text(book[name].iter_rows(values_only=True))
    ranges = openpyxl.load_workbook(path)[name].merged_cells.ranges
    return rows, [(each.min_row - 1, each.max_row - 1, each.min_col - 1) for each in ranges]


def _as_text(rows: Iterable[Sequence[Any]]) -> dict[int, list[str]]:
    def text(cell: Any) -> str:
        # A whole number is stored as a float, and must not give an id a decimal point.
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        return "" if cell is None else str(cell)

    return {k: cells for k, row in enumerate(rows) if row and any(cells := list(map(text, row)))}
