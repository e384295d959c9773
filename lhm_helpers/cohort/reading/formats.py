"""From a file of any supported kind to a frame of its cells, with one library call for each."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import webencodings

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError, listing, require_choice

MOST_BYTES, MOST_CELLS = 1_000_000_000, 200_000_000
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_STATISTICAL = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}
_STATISTICAL |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}


@dataclass(frozen=True)
class Cells:
    """A file's cells, indexed by row number as a spreadsheet shows it.

    Attributes:
        separator: Of a text file's columns.
        typed: Whether the file has numbers of its own, which follow no locale.
        labels: For some columns, the label of each code.
    """

    frame: pd.DataFrame
    separator: str = ","
    typed: bool = False
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)


def read_file(
    path: Path,
    wanted: Collection[str],
    encoding: str | None,
    sheet: str | None,
    catalog: Path | None,
) -> Cells:
    """Read a file by its suffix. Any that is not known is delimited text."""
    suffix = path.suffix.casefold()
    try:
        _require_within(path, path.stat().st_size, MOST_BYTES)
        if suffix in _WORKBOOKS:
            return _workbook(path, wanted, sheet)
        if suffix in _STATISTICAL:
            return _statistical(path, _STATISTICAL[suffix], encoding, catalog)
        return _parquet(path) if suffix == ".parquet" else _text(path, wanted, encoding)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or 'it is damaged'}.") from None


def options_used(path: Path) -> set[str]:
    """Which of `encoding`, `sheet` and `catalog` mean anything for this kind of file."""
    suffix = path.suffix.casefold()
    if suffix in _WORKBOOKS:
        return {"sheet"}
    return {".parquet": set(), ".sas7bdat": {"encoding", "catalog"}}.get(suffix, {"encoding"})


def _require_within(path: Path, size: int, most: int) -> None:
    if size > most:
        limit = f"{most / 1e9:g} GB, unpacked" if most == MOST_BYTES else f"{most:,} cells"
        raise InputError(
            f"{path.name} is over the limit of {limit}. Save only the "
            "columns that the analysis uses."
        )


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path.name} cannot be read as a {path.suffix} file. Save it again.", [error], "Detail"
    )


def _best_header(
    rows: Iterable[Sequence[str]], wanted: Collection[str]
) -> tuple[tuple[int, int], int]:
    """The score and place of the row that shows the most wanted names, then the most words."""
    names, best = {columns.plain(name) for name in wanted}, ((0, 0), 0)
    for above, row in enumerate(islice(rows, _HEADER_WITHIN)):
        words = [columns.plain(cell) for cell in row if any(map(str.isalpha, cell))]
        if (score := (len(names.intersection(words)), len(words))) > best[0]:
            best = score, above
    return best


def _below_header(rows: pd.DataFrame, above: int) -> pd.DataFrame:
    return (
        rows.set_axis(range(above + 1, above + 1 + len(rows)))
        .iloc[1:]
        .set_axis(rows.iloc[0], axis="columns")
    )


def _text(path: Path, wanted: Collection[str], encoding: str | None) -> Cells:
    try:
        text, _ = webencodings.decode(path.read_bytes(), encoding or "utf-8", errors="strict")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        headers = {
            mark: _best_header(
                csv.reader(io.StringIO(text[:2_000_000]), delimiter=mark, skipinitialspace=True),
                wanted,
            )
            for mark in _SEPARATORS
        }
        separator = max(headers, key=lambda mark: headers[mark][0])
        rows = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            skiprows=headers[separator][1],
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except LookupError:
        raise InputError(f"The encoding {encoding!r} is unknown. Try windows-1252.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path.name} is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or give its "
            "encoding: in Western Europe and the Americas, Excel writes windows-1252."
        ) from None
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise InputError(
            f"{path.name} is not a table with one cell for each heading: {str(error).strip()}."
        ) from None
    return Cells(_below_header(rows, headers[separator][1]), separator)


def _workbook(path: Path, wanted: Collection[str], sheet: str | None) -> Cells:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _require_within(
                    path, sum(each.file_size for each in archive.infolist()), MOST_BYTES
                )
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = [sheet] if sheet is not None else book.sheet_names
            for name in names:
                require_choice("sheet", name, book.sheet_names)
            filled = {name: each for name in names if (each := book.get_sheet_by_name(name)).height}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from None
    if len(filled) != 1:
        raise InputError(
            f"{path.name} has several sheets: {listing(filled)}. Name one with `sheet`."
            if filled
            else f"There are no rows of data in {path.name}."
        )
    # A whole number is stored as a float, and must not give an id a decimal point.
    rows = [
        [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]
        for row in filled.popitem()[1].to_python(skip_empty_area=False)
    ]
    above = _best_header(rows, wanted)[1]
    return Cells(_below_header(pd.DataFrame(rows[above:], dtype=object), above), typed=True)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(range(1, len(frame) + 1))


def _parquet(path: Path) -> Cells:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            _require_within(path, file.metadata.num_rows * file.metadata.num_columns, MOST_CELLS)
            flat = [
                each.name for each in file.schema_arrow if not pyarrow.types.is_nested(each.type)
            ]
            exact = {pyarrow.int64(): pd.Int64Dtype()}
            frame = file.read(flat).to_pandas(ignore_metadata=True, types_mapper=exact.get)
    except pyarrow.ArrowException as error:
        raise _damaged(path, error) from None
    return Cells(_numbered(frame), typed=True)


def _statistical(path: Path, reader: str, encoding: str | None, catalog: Path | None) -> Cells:
    """The library empties the codes that the file declares missing, and converts its dates."""
    import pyreadstat

    read = getattr(pyreadstat, reader)
    try:
        about = read(str(path), metadataonly=True, encoding=encoding)[1]
        _require_within(path, (about.number_rows or 0) * about.number_columns, MOST_CELLS)
        frame, about = read(str(path), encoding=encoding, dates_as_pandas_datetime=True)
        labels = about.variable_value_labels
        if catalog is not None:
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)[1].value_labels
            labels = {
                name: formats[key]
                for name, key in about.variable_to_label.items()
                if key in formats
            }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from None
    # A text column's codes, such as "1", become numbers with its cells.
    labels = {
        name: {_number_if_digits(code): label for code, label in own.items()}
        for name, own in labels.items()
    }
    return Cells(_numbered(frame), typed=True, labels=labels)


def _number_if_digits(code: str | float) -> str | float:
    return float(code) if isinstance(code, str) and re.fullmatch(r" *-?\d+ *", code) else code
