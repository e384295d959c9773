"""One table, from a file or a frame, with tidy headings and typed cells."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns, limits
from lhm_helpers.cohort.reading.declared import Declared
from lhm_helpers.cohort.reading.formats import options_used, read_file
from lhm_helpers.cohort.reading.frames import is_frame, read_frame
from lhm_helpers.cohort.reading.labels import labelled
from lhm_helpers.cohort.reading.margins import not_data
from lhm_helpers.cohort.reading.numbers import as_numbers, decimal_marks, widened
from lhm_helpers.cohort.reading.wide import names_of
from lhm_helpers.errors import InputError, listing

type Source = str | PathLike[str] | pd.DataFrame
LABEL_ROLES = ("id", "study", "cluster")


@dataclass(frozen=True)
class Reading:
    """How to read a table's cells. `read_cohort` describes each option."""

    encoding: str | None = None
    sheet: str | None = None
    catalog: Path | None = None
    missing: Declared = field(default_factory=lambda: Declared("missing", ()))
    detection_limits: str | None = None
    value_labels: bool = True
    wide: Collection[str] = ()
    roles: Mapping[str, str] = field(default_factory=dict)

    def names(self, *roles: str) -> set[str]:
        """In plain letters, the names of the columns in these roles, or in any."""
        return {
            columns.plain(self.roles[role]) for role in roles or self.roles if role in self.roles
        }


@dataclass(frozen=True)
class Table:
    """Cells indexed by row number, as a spreadsheet shows it (from 0 for a frame).

    Attributes:
        labels: For some columns, the file's label for each code.
        set_aside: The rows that are nobody's visit: `row`, `id` and `reason`.
    """

    cells: pd.DataFrame
    name: str
    notes: list[str]
    labels: dict[str, dict[Any, str]]
    set_aside: pd.DataFrame


def read_table(source: Source, kind: str, reading: Reading) -> Table:
    """Read the "visits" or the "subjects" table."""
    if isinstance(source, str | PathLike):
        path, wanted = Path(source), list(reading.roles.values())
        raw = read_file(path, wanted, reading.encoding, reading.sheet, reading.catalog)
        name = path.name
    else:
        raw, name = read_frame(source), f"the {kind} table"
    cells, filled = _tidied(raw.frame, name, reading.names(*LABEL_ROLES))
    ids = None
    if "id" in reading.roles:
        ids = cells[columns.find_column(cells.columns, reading.roles["id"], name)]
    reasons = not_data(cells, filled, ids, name)
    reasons = reasons[reasons != ""]
    whose = reasons.index if ids is None else ids[reasons.index].to_numpy(object)
    set_aside = pd.DataFrame({"row": reasons.index, "id": whose, "reason": reasons.to_numpy(str)})
    if len(reasons):
        cells = cells.drop(index=reasons.index)

    labels = raw.labels if reading.value_labels else {}
    cells, notes = _typed(cells, name, raw.separator, labels, reading)
    return Table(cells, name, [*raw.notes, *notes], labels, set_aside)


def _tidied(
    frame: pd.DataFrame, source: str, label_columns: set[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Headings and text trimmed, gaps emptied and no empty rows, and how many cells each fills."""
    tidy, filled = {}, np.zeros(len(frame), int)
    for given, column in frame.items():
        heading = str(given).strip()
        if heading in tidy:
            raise InputError(f"Two columns of {source} are called {heading!r}. Rename one.")
        if isinstance(column.dtype, pd.CategoricalDtype) and columns.is_text(column.cat.categories):
            order = columns.as_labels(column.cat.categories.to_series()).dropna().unique()
            column = columns.as_labels(column)
            if columns.plain(heading) not in label_columns:
                column = column.astype(pd.CategoricalDtype(order))
        elif isinstance(column.dtype, pd.StringDtype) or column.dtype == object:
            column = columns.as_labels(column)
        elif column.dtype.name.lower() == "float32" and columns.plain(heading) not in label_columns:
            column = widened(column)
        if heading:
            tidy[heading] = column.array
            filled += ~column.array.isna()
    if not filled.any():
        raise InputError(f"There are no rows of data in {source}.")
    cells = pd.DataFrame(tidy, frame.index, copy=False)
    return cells if filled.all() else cells[filled > 0], pd.Series(filled, frame.index)[filled > 0]


def _typed(
    cells: pd.DataFrame,
    source: str,
    separator: str | None,
    labels: Mapping[str, Mapping[Any, str]],
    reading: Reading,
) -> tuple[pd.DataFrame, list[str]]:
    """Each column as numbers or categories if it is that, less its codes for missing."""
    names, missing = names_of(cells.columns, reading.wide), reading.missing
    label_columns, role_columns = reading.names(*LABEL_ROLES), reading.names()
    stay = {heading for heading in cells if columns.plain(heading) in label_columns}
    with_role = {heading for heading in cells if names[heading] & role_columns}
    emptied, limited, rule = dict.fromkeys(cells, 0), {}, reading.detection_limits

    def without_codes(heading: str, column: pd.Series) -> pd.Series:
        left = missing.emptied(column, names[heading], heading in stay, labels.get(heading, {}))
        if left is not column:
            emptied[heading] += column.count() - left.count()
        return left

    typed = dict(cells.items())
    for heading in typed:
        # Any code but a whole number could keep the other cells from being read as numbers.
        if not all(code.lstrip("-").isdigit() for code in missing.of(names[heading])):
            typed[heading] = without_codes(heading, typed[heading])
    text = {
        name: each
        for name, each in typed.items()
        if each.dtype == columns.TEXT and name not in stay
    }
    for heading, mark in decimal_marks(text, separator, with_role).items():
        if mark is not None:
            typed[heading], limited[heading] = as_numbers(text[heading], mark, rule)
            if heading in with_role and typed[heading].dtype == complex:
                raise limits.refusal(heading)
    typed = {heading: without_codes(heading, column) for heading, column in typed.items()}
    for heading in (labels.keys() & typed.keys()) - stay:
        codes = missing.other_labels(labels[heading], names[heading])
        typed[heading] = labelled(typed[heading], codes, keep_codes=heading in with_role)

    notes = _counted(f"Cells of {source} with a code for missing", emptied)
    notes += _counted(f"Cells of {source} beyond a detection limit ({rule})", limited)
    arrays = {heading: column.array for heading, column in typed.items()}
    return pd.DataFrame(arrays, cells.index), notes


def _counted(what: str, counts: Mapping[str, int]) -> list[str]:
    found = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
    return [f"{what}: {listing(found)}."] if found else []


def read_tables(
    sources: Mapping[str, Source], reading: Reading, subjects_sheet: str | None
) -> list[Table]:
    """The "visits" table and any "subjects" table. An option that neither can use is refused."""
    usable: dict[str, set[str]] = {}
    for kind, source in sources.items():
        if isinstance(source, str | PathLike):
            usable[kind] = options_used(Path(source))
        elif not is_frame(source):
            raise InputError(
                "Give one file or one frame. Collect a lazy frame first. "
                "To join several studies, use pool_cohorts."
            )
    either = set().union(*usable.values())
    for option, value, used in [
        ("encoding", reading.encoding, "encoding" in either),
        ("catalog", reading.catalog, "catalog" in either),
        ("sheet", reading.sheet, "sheet" in usable.get("visits", ())),
        ("subjects_sheet", subjects_sheet, "sheet" in usable.get("subjects", ())),
    ]:
        if value is not None and not used:
            raise InputError(f"{option} means nothing for this kind of file. Leave it out.")
    each = {"visits": reading, "subjects": replace(reading, sheet=subjects_sheet)}
    return [read_table(source, kind, each[kind]) for kind, source in sources.items()]
