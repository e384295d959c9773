"""`run.json`: what was run, how far it got, and which files it wrote."""

import hashlib
import json
import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

type Record = dict[str, Any]
type Restate = Callable[[dict[str, Any]], dict[str, Any] | None]

FORMAT_VERSION = 1
COMPLETE = "complete"
UNFINISHED = "unfinished"
_PACKAGES = ["lhm-helpers", "numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels"]
_PACKAGES += ["scikit-learn", "pymc", "nutpie"]
_SAME_RUN = ("format_version", "chapter", "size", "inputs")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def new_record(
    chapter: str, size: str, parameters: dict[str, Any], inputs: dict[str, Path]
) -> Record:
    """The contents of `run.json` as a run begins."""
    return {
        "format_version": FORMAT_VERSION,
        "chapter": chapter,
        "size": size,
        "status": UNFINISHED,
        "parameters": parameters,
        "inputs": {name: sha256(path) for name, path in inputs.items()},
        "versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
    }


def read_record(path: Path) -> Record | None:
    """The record in a file, or None if there is no such file or it holds something else."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or not {"status", "parameters", *_SAME_RUN} <= set(record):
        return None
    tables = [record["parameters"], record.get("sections", {}), record.get("files", {})]
    return record if all(isinstance(table, dict) for table in tables) else None


def resumes(record: Record, earlier: Record, restate: Restate) -> bool:
    """Whether a run takes up an unfinished one of the same study.

    `restate` gives earlier parameters as this release would record them, with any new defaults.
    """
    if earlier["status"] == COMPLETE or any(earlier[key] != record[key] for key in _SAME_RUN):
        return False
    return record["parameters"] in (earlier["parameters"], restate(earlier["parameters"]))


def finished_sections(record: Record) -> set[str]:
    return {name for name, state in record.get("sections", {}).items() if state == COMPLETE}


def files_of(record: Record, folder: Path) -> list[str]:
    """The files that a run wrote. If it kept no list, those that it may have written."""
    if "files" in record:
        return list(record["files"])
    known = yaml.safe_load(Path(__file__).with_name("unlisted_files.yml").read_bytes())
    return [
        path.relative_to(folder).as_posix()
        for pattern, names in known.get(str(record["chapter"]), {}).items()
        for name in names.split()
        for path in folder.glob(pattern.format(name))
    ]
