"""Delimited text: CSV and its kin."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator, Sequence
from math import inf
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from lhm_helpers.cohort.reading.cells import Cells, best_header
from lhm_helpers.errors import InputError

_SEPARATORS = ",;\t|"
# In order of preference. Left to choose among all encodings, a detector garbles place names.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, wanted: Collection[str], encoding: str | None) -> Cells:
    """The cells below the header, as text."""
    text, notes = _decoded(path, encoding)
    text = text.removeprefix(codecs.BOM_UTF8.decode()).replace("\r\n", "\n").replace("\r", "\n")
    try:
        top = text[:2_000_000]
        headers = {mark: best_header(_split(top, mark), wanted) for mark in _SEPARATORS}
        separator = max(headers, key=lambda mark: headers[mark][0])
        _, above, header = headers[separator]
        if not header:
            raise csv.Error("it is empty")
        rows = _rows(text, separator, len(header), above + 1)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path.name} is not a table with one cell for each heading: {error}."
        ) from None
    return Cells(rows.set_axis(header, axis="columns"), separator, notes=notes)


def _decoded(path: Path, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    if encoding is not None:
        try:
            return path.read_bytes().decode(encoding), ()
        except UnicodeError:
            raise InputError(
                f"{path.name} is not {encoding} text. Give another encoding."
            ) from None
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False
    )
    found = min(readings, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if found is None:
        raise InputError(
            f"{path.name} is not UTF-8, UTF-16 or Windows-1252 text. Give its encoding."
        )
    note = f"{path.name} was read as Windows-1252. If its accents look wrong, give its encoding."
    return str(found), (note,) if found.encoding == "cp1252" else ()


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _rows(text: str, separator: str, width: int, header: int) -> pd.DataFrame:
    """The rows after row number `header`. A short one, such as a footnote, is padded."""
    ragged: dict[int, Sequence[str]] = {}

    def keep_apart(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = next(_split(row.text, separator))
        return "skip"

    # Arrow takes a quote to open a cell only if no space comes before it. The empty line at the
    # end is lost only if a quote never closes.
    data = (text.replace(f'{separator} "', f'{separator}"').rstrip("\n") + "\n\n").encode()
    names = list(map(str, range(width)))
    frame = pyarrow.csv.read_csv(
        io.BytesIO(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=keep_apart,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas()
    end = len(frame) + len(ragged)
    frame.index = pd.RangeIndex(1, end + 1).difference(list(ragged))
    if end in ragged or any(frame.loc[end]):
        raise csv.Error(f"a quotation mark in line {end} is never closed")

    ragged = {number: row for number, row in ragged.items() if number > header}
    for number, row in ragged.items():
        if any(cell.strip() for cell in row[width:]):
            raise csv.Error(f"line {number} has {len(row)} cells, and the header has {width}")
    last = ragged.get(end - 1, [])
    like_data = 1 < len(last) < width and " " not in last[0]
    if like_data and len(ragged) == 1 and not text.endswith("\n"):
        raise csv.Error("its last line is cut short, so some of the file may be lost")
    if ragged:
        padded = [[*row, *[""] * width][:width] for row in ragged.values()]
        frame = pd.concat([frame, pd.DataFrame(padded, list(ragged), names)]).sort_index()
    return frame.loc[header + 1 : end - 1]
