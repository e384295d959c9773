"""One table, from a file or a frame, with tidy headings and typed cells."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading import codes
from lhm_helpers.cohort.reading.formats import Cells, options_used, read_file
from lhm_helpers.cohort.reading.wide import names_of
from lhm_helpers.errors import InputError, suggestion

type Source = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Reading:
    """How to read a table's cells. `read_cohort` describes each option."""

    encoding: str | None = None
    sheet: str | None = None
    catalog: Path | None = None
    missing: Sequence[str | float] | Mapping[str, Sequence[str | float]] = ()
    detection_limits: str | None = None
    value_labels: bool = True
    wide: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Cells indexed by row number, as a spreadsheet shows it (from 0 for a frame).

    `labels` has the file's label for each code of some columns.
    """

    cells: pd.DataFrame
    name: str
    notes: list[str] = field(default_factory=list)
    labels: dict[str, dict[object, str]] = field(default_factory=dict)


def _tidied(column: pd.Series, is_label: bool) -> pd.Series:
    """Text trimmed and its gaps emptied.

    Declared categories keep their order, unless they are ids.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and columns.is_text(column.cat.categories):
        order = columns.as_labels(column.cat.categories.to_series()).dropna().unique()
        return columns.as_labels(column).astype("str" if is_label else pd.CategoricalDtype(order))
    return columns.as_labels(column) if column.dtype in ("str", "string", "object") else column


def read_table(
    source: Source, kind: str, wanted: Collection[str], labels: Collection[str], reading: Reading
) -> Table:
    """Read a table.

    The columns in `wanted` help to find the header, and keep their codes. Those in `labels` stay
    text.
    """
    if isinstance(source, pd.DataFrame):
        name = f"the {kind} table"
        named_index = [level for level in source.index.names if level and level not in source]
        raw = Cells(
            (source.reset_index(named_index) if named_index else source).reset_index(drop=True),
            typed=True,
        )
    else:
        name = Path(source).name
        raw = read_file(Path(source), wanted, reading.encoding, reading.sheet, reading.catalog)
    cells = raw.frame.set_axis([str(heading).strip() for heading in raw.frame], axis="columns")
    cells = cells.loc[:, cells.columns != ""]
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"Two columns of {name} are called {twice!r}. Rename one.")

    stay, roles = ({columns.plain(name) for name in names} for names in (labels, wanted))
    typed = {
        heading: _tidied(column, columns.plain(heading) in stay)
        for heading, column in cells.items()
    }
    free = [heading for heading in typed if columns.plain(heading) not in stay]
    words, decimal = [heading for heading in free if typed[heading].dtype == "str"], "."
    if not raw.typed:
        decimal = columns.decimal_mark((typed[each] for each in words), name, raw.separator == ",")
    emptied, limited, meanings = {}, {}, raw.labels if reading.value_labels else {}
    for heading, column in typed.items():
        names, own = names_of(heading, reading.wide), meanings.get(heading, {})
        declared = codes.declared(reading.missing, names, heading in free)
        column, emptied[heading] = codes.without_missing(column, declared, decimal, own)
        # Text among real numbers follows no locale, so a comma in it could mean anything.
        if heading in words and not (raw.typed and column.str.contains(",").any()):
            column, limited[heading] = codes.as_numbers(column, decimal, reading.detection_limits)
        if own and heading in free:
            column = codes.labelled(column, own, keep_codes=bool(names & roles))
        typed[heading] = column
    cells = pd.DataFrame(typed, cells.index).dropna(how="all")
    if cells.empty:
        raise InputError(f"There are no rows of data in {name}.")
    notes = codes.counted(f"Cells of {name} with a code for missing", emptied)
    notes += codes.counted(
        f"Cells of {name} beyond a detection limit ({reading.detection_limits})", limited
    )
    return Table(cells, name, notes, meanings)


def read_tables(
    sources: Mapping[str, Source],
    wanted: Collection[str],
    labels: Collection[str],
    reading: Reading,
    subjects_sheet: str | None,
) -> list[Table]:
    """The "visits" table and any "subjects" table. An option that neither can use is refused."""
    if not all(isinstance(each, str | PathLike | pd.DataFrame) for each in sources.values()):
        raise InputError("Give one file or one frame. To join several studies, use pool_cohorts.")
    usable = {
        kind: set() if isinstance(source, pd.DataFrame) else options_used(Path(source))
        for kind, source in sources.items()
    }
    either = set().union(*usable.values())
    for option, value, used in [
        ("encoding", reading.encoding, "encoding" in either),
        ("catalog", reading.catalog, "catalog" in either),
        ("sheet", reading.sheet, "sheet" in usable["visits"]),
        ("subjects_sheet", subjects_sheet, "sheet" in usable.get("subjects", ())),
    ]:
        if value is not None and not used:
            raise InputError(f"{option} means nothing for this kind of file. Leave it out.")
    each = {"visits": reading, "subjects": replace(reading, sheet=subjects_sheet)}
    tables = [
        read_table(source, kind, wanted, labels, each[kind]) for kind, source in sources.items()
    ]
    headings = [heading for table in tables for heading in table.cells]
    for name in reading.missing if isinstance(reading.missing, Mapping) else ():
        if not any(columns.plain(name) in names_of(heading, reading.wide) for heading in headings):
            raise InputError(
                f"`missing` names {name!r}, which is not a column. {suggestion(name, headings)}"
            )
    return tables
