"""Which code a piece of work uses, so that stored or remote results are never from other code."""

import ast
import hashlib
import io
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle

import lhm_helpers

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels", "scikit-learn"]
_LIBRARIES += ["pymc", "nutpie"]


def _module_file(name: str) -> Path:
    path = Path(__file__).parents[2].joinpath(*name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def imported_by(path: Path) -> frozenset[str]:
    """The modules of this package that a file imports, or reaches through `lhm.`."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}", *(f"{node.module}.{each.name}" for each in node.names)}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "lhm":
            names.add(getattr(lhm_helpers, node.attr).__module__)
    return frozenset(filter(_is_ours, names))


def _is_ours(name: str) -> bool:
    return name.startswith("lhm_helpers.") and _module_file(name).is_file()


def source_files(modules: frozenset[str]) -> list[Path]:
    """The files of these modules, and of all that they import."""
    reached: set[str] = set()
    while new := modules - reached:
        reached |= new
        modules = modules.union(*(imported_by(_module_file(name)) for name in new))
    return [_module_file(name) for name in sorted(reached)]


def digest(files: Iterable[Path]) -> str:
    """A hash of some text files, and of the numerical libraries' versions."""
    texts = [*(path.read_text(encoding="utf-8") for path in files), *map(version, _LIBRARIES)]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


@cache
def source_digest(modules: frozenset[str]) -> str:
    return digest(source_files(modules))


def modules_in(*work: Any) -> frozenset[str]:
    """The modules of this package that define the functions and objects in a piece of work."""
    found = set()

    class Noting(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            found.add(str(getattr(thing, "__module__", "")))
            return super().reducer_override(thing)

    Noting(io.BytesIO()).dump(work)
    return frozenset(filter(_is_ours, found))
