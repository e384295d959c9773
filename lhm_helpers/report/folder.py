"""A run's folder: what goes where, and when earlier contents may be replaced."""

import hashlib
import json
import platform
import re
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from lhm_helpers.errors import InputError
from lhm_helpers.resources import resource
from lhm_helpers.tasks import write_atomically

FORMAT_VERSION = 1
_PACKAGES = ["lhm-helpers", "numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels"]
_PACKAGES += ["scikit-learn", "pymc", "nutpie"]
_PUBLISHED = ("book", "notebooks", "data_synthetic", "_build/html", "_build/source")
_SAME_RUN = ("format_version", "chapter", "size", "parameters", "inputs")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def new_record(
    chapter: str, size: str, parameters: dict[str, Any], inputs: dict[str, Path]
) -> dict[str, Any]:
    """The contents of `run.json` as a run begins."""
    return {
        "format_version": FORMAT_VERSION,
        "chapter": chapter,
        "size": size,
        "status": "unfinished",
        "parameters": parameters,
        "inputs": {name: _sha256(path) for name, path in inputs.items()},
        "versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
    }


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
        """Finished tasks, from which an interrupted run resumes."""
        return self.individual / ".work"

    @property
    def model(self) -> Path:
        return self.path / "model.json"

    def notebook(self, chapter: str) -> Path:
        return self.path / f"{chapter}.ipynb"

    def save_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json.dumps(record, indent=1) + "\n")

    def _earlier_record(self) -> dict[str, Any] | None:
        """The record of the run that is here, or None if the folder is new or empty."""
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            return None
        try:
            record = json.loads((self.path / "run.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            record = None
        if not isinstance(record, dict) or not {"status", *_SAME_RUN} <= set(record):
            raise InputError(f"{self.path} is in use, and is not a run's folder. Choose a new one.")
        return record

    def claim(self, record: dict[str, Any], overwrite: bool, inputs: list[Path]) -> None:
        """Make the folder ready. Only an unfinished run of the same study is replaced unasked."""
        if any(path.resolve().is_relative_to(self.path) for path in inputs):
            raise InputError(f"{self.path} holds the study's own files. Choose another folder.")
        if any(self.path.is_relative_to(resource(name).resolve()) for name in _PUBLISHED):
            raise InputError(
                f"{self.path} is inside the book, which may be published. Choose another folder."
            )
        earlier = self._earlier_record()
        if earlier is not None:
            same = all(earlier[key] == record[key] for key in _SAME_RUN)
            if not overwrite and not (same and earlier["status"] != "complete"):
                raise InputError(
                    f"{self.path} holds the results of an earlier run. "
                    "Choose another folder, or add --overwrite to replace them."
                )
            for folder in (self.tables, self.figures, self.individual / "figures"):
                shutil.rmtree(folder, ignore_errors=True)
            pages = [
                self.path / "report.html",
                self.model,
                *self.path.glob(f"{Path(earlier['chapter']).name}.ipynb"),
            ]
            for path in [*pages, *self.individual.glob("*.csv")]:
                path.unlink(missing_ok=True)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.save_record(record)
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        write_atomically(self.path / ".gitignore", "*\n")
