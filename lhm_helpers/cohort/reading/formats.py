"""Which reader a file needs, by its suffix."""

from collections.abc import Collection
from pathlib import Path

from lhm_helpers.cohort.reading.cells import Cells, require_within_limits
from lhm_helpers.cohort.reading.frames import read_parquet
from lhm_helpers.cohort.reading.statistical import READERS, read_statistical
from lhm_helpers.cohort.reading.text import read_text
from lhm_helpers.cohort.reading.workbooks import read_workbook
from lhm_helpers.errors import InputError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_file(
    path: Path,
    wanted: Collection[str],
    encoding: str | None,
    sheet: str | None,
    catalog: Path | None,
) -> Cells:
    """A file's cells. Any suffix that is not known is delimited text."""
    suffix = path.suffix.casefold()
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"The encoding {encoding!r} is unknown. Try windows-1252.") from None
    try:
        require_within_limits(path, size=path.stat().st_size)
        if suffix in _WORKBOOKS:
            return read_workbook(path, wanted, sheet)
        if suffix in READERS:
            return read_statistical(path, encoding, catalog)
        return read_parquet(path) if suffix == ".parquet" else read_text(path, wanted, encoding)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or 'it is damaged'}.") from None


def options_used(path: Path) -> set[str]:
    """Which of `encoding`, `sheet` and `catalog` mean anything for this kind of file."""
    suffix = path.suffix.casefold()
    if suffix in _WORKBOOKS:
        return {"sheet"}
    return {".parquet": set(), ".sas7bdat": {"encoding", "catalog"}}.get(suffix, {"encoding"})
