"""A task's result as bytes, and the files that keep it.

The format is NumPy's `.npz`: a zip file, with a checksum for each member. One member is an outline
of the result in JSON, and the others are its arrays. Nothing is pickled, so loading runs no code.
"""

import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from lhm_helpers.errors import InputError

Store = str | os.PathLike[str] | None

# In the outline, an array is a dictionary with this one key, which no column's name can be.
_ARRAY = "\0array"


def pack(result: Any) -> bytes:
    """Numbers, text, None and NumPy arrays, or lists and dictionaries of them, as bytes."""
    arrays: dict[str, np.ndarray] = {}

    def outline_of(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return value.tolist()
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {_ARRAY: name}

    outline = np.array(json.dumps(result, default=outline_of).encode())
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, outline=outline, **arrays)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    """What was packed. Tuples and arrays of objects are now lists, and keys are now text."""
    with np.lib.npyio.NpzFile(io.BytesIO(packed), allow_pickle=False) as members:

        def with_array(entry: dict[str, Any]) -> Any:
            return members[entry[_ARRAY]] if _ARRAY in entry else entry

        return json.loads(members["outline"].item(), object_hook=with_array)


def read_finished(paths: list[Path]) -> dict[int, Any]:
    """The results in these files, by position. A missing or damaged file has none."""
    results = {}
    for index, path in enumerate(paths):
        try:
            results[index] = unpack(path.read_bytes())
        except (OSError, BadZipFile, EOFError, KeyError, ValueError, RuntimeError):
            continue
    return results


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file that is never seen half-written. A write that fails leaves nothing behind."""
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.part")
    try:
        if isinstance(content, str):
            partial.write_text(content, encoding="utf-8")
        else:
            partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_storable(function: Callable[..., Any], store: Store) -> None:
    """Refuse to store the results of code that `source_digest` does not watch."""
    if store is not None and not function.__module__.startswith("lhm_helpers."):
        raise InputError("Only this package's tasks can be stored: changes to others go unseen.")
