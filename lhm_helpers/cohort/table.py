"""One table, from a file or a frame, with tidy headings and typed cells."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import pandas as pd

from lhm_helpers.cohort import codes, columns
from lhm_helpers.cohort.formats import Cells, options_used, read_file
from lhm_helpers.cohort.wide import names_of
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

    `labels` has the file's label for each code of a column whose codes were kept.
    """

    cells: pd.DataFrame
    name: str
    notes: list[str] = field(default_factory=list)
    labels: dict[str, dict[object, str]] = field(default_factory=dict)


def read_table(
    source: Source, kind: str, wanted: Collection[str], labels: Collection[str], reading: Reading
) -> Table:
    """Read a table. `wanted` helps to find the header and keeps its codes.

    Those in `labels` stay text.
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
        heading: columns.as_labels(column)
        if not raw.typed or column.dtype in ("str", "string", "object")
        else column
        for heading, column in cells.items()
    }
    free = [heading for heading in typed if columns.plain(heading) not in stay]
    words = [heading for heading in free if typed[heading].dtype == "str"]
    decimal = "."
    if not raw.typed:
        decimal = columns.decimal_mark(
            (typed[heading] for heading in words), name, raw.separator == ","
        )
    emptied, limited = {}, {}
    for heading in typed:
        declared = codes.declared(reading.missing, names_of(heading, reading.wide), heading in free)
        typed[heading], emptied[heading] = codes.without_missing(typed[heading], declared, decimal)
        if heading in words:
            typed[heading], limited[heading] = codes.as_numbers(
                typed[heading], decimal, reading.detection_limits
            )
        if reading.value_labels and heading in raw.labels and columns.plain(heading) not in roles:
            typed[heading] = codes.labelled(typed[heading], raw.labels[heading])
    cells = pd.DataFrame(typed, cells.index).dropna(how="all")
    if cells.empty:
        raise InputError(f"There are no rows of data in {name}.")
    notes = codes.counted(f"Cells of {name} with a code for missing", emptied)
    notes += codes.counted(
        f"Cells of {name} beyond a detection limit ({reading.detection_limits})", limited
    )
    return Table(cells, name, notes, raw.labels)


def read_tables(
    sources: Mapping[str, Source],
    wanted: Collection[str],
    labels: Collection[str],
    reading: Reading,
    subjects_sheet: str | None,
) -> list[Table]:
    """The "visits" table and any "subjects" table. An option that neither can use is refused."""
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
