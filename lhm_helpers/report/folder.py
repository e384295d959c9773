"""A run's folder: what goes where."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lhm_helpers.errors import InputError
from lhm_helpers.tasks import write_atomically

# A run writes into a draft folder with this prefix, inside the `individual` of its real folder.
DRAFT = ".draft-"


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failed write, as on a full disk, into a plain message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Check that there is space, that you may write there, and that no file is open.",
            filter(None, [error.filename]),
            "File",
        ) from None


def _as_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV that is safe to open in a spreadsheet."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_as_text)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n"))


@dataclass(frozen=True)
class RunFolder:
    """Ids, rows and single people's results go under `individual`, and nowhere else."""

    path: Path

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def figures(self) -> Path:
        return self.path / "figures"

    @property
    def individual(self) -> Path:
        return self.path / "individual"

    @property
    def store(self) -> Path:
        """Finished tasks, from which a run resumes. A draft shares those of its real folder."""
        if self.path.name.startswith(DRAFT):
            return self.path.parent / ".work"
        return self.individual / ".work"

    @property
    def model(self) -> Path:
        return self.path / "model.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    def notebook(self, chapter: str) -> Path:
        return self.path / f"{chapter}.ipynb"
