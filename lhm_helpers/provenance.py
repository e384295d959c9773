"""Which code a piece of work uses, so that stored or remote results are never from other code."""

import ast
import hashlib
import io
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels", "scikit-learn"]
_LIBRARIES += ["pymc", "nutpie"]


def _module_file(name: str) -> Path:
    return Path(__file__).parents[1].joinpath(*name.split(".")).with_suffix(".py")


@cache
def _imported_by(name: str) -> frozenset[str]:
    """The modules of this package that one of them imports."""
    names = set()
    for node in ast.walk(ast.parse(_module_file(name).read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}", *(f"{node.module}.{each.name}" for each in node.names)}
    return frozenset(each for each in names if _is_ours(each))


def _is_ours(name: str) -> bool:
    return name.startswith(f"{__package__}.") and _module_file(name).is_file()


@cache
def source_digest(modules: frozenset[str]) -> str:
    """A hash of these modules, of all that they import, and of the libraries' versions."""
    reached: set[str] = set()
    while new := modules - reached:
        reached |= new
        modules = modules.union(*map(_imported_by, new))
    digest = hashlib.sha256()
    for name in sorted(reached):
        digest.update(_module_file(name).read_text(encoding="utf-8").encode())
    for library in _LIBRARIES:
        digest.update(version(library).encode())
    return digest.hexdigest()


def modules_in(*work: Any) -> frozenset[str]:
    """The modules of this package that define the functions and objects in a piece of work."""
    found = set()

    class Noting(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            found.add(str(getattr(thing, "__module__", "")))
            return super().reducer_override(thing)

    Noting(io.BytesIO()).dump(work)
    return frozenset(filter(_is_ours, found))
