"""Which code a piece of work uses, so that stored or remote results are never from other code."""

import ast
import hashlib
import io
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import cloudpickle

_PACKAGE = "lhm_helpers"
_ROOT = Path(__file__).parents[2]
_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels", "scikit-learn"]
_LIBRARIES += ["pymc", "pytensor", "nutpie"]


def _module_file(name: str) -> Path:
    path = _ROOT.joinpath(*name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _modules_along(names: Iterable[str]) -> frozenset[str]:
    """Our modules on the way to these dotted names: importing one runs each package above it."""
    ours = [name.split(".") for name in names if name.partition(".")[0] == _PACKAGE]
    leading = {".".join(parts[: end + 1]) for parts in ours for end in range(len(parts))}
    return frozenset(name for name in leading if _module_file(name).is_file())


def _imports(tree: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, at any depth, with the dotted name that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for each in node.names:
                yield each.asname or each.name, each.name
                if each.asname is None:
                    top = each.name.partition(".")[0]
                    yield top, top
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for each in node.names:
                yield each.asname or each.name, f"{module}.{each.name}"


@cache
def _lazy_names(package: str) -> dict[str, str]:
    """Where each name in a package's stub is defined."""
    stub = _ROOT.joinpath(*package.split("."), "__init__.pyi")
    return dict(_imports(ast.parse(stub.read_bytes()), package)) if stub.is_file() else {}


def _definitions(name: str) -> Iterator[str]:
    """A dotted name, and what each lazy name along it stands for. A `*` is any lazy name."""
    yield name
    parts = name.split(".")
    for end in range(1, len(parts)):
        for lazy, target in _lazy_names(".".join(parts[:end])).items():
            if parts[end] in (lazy, "*"):
                yield target


@cache
def imported_by(path: Path) -> frozenset[str]:
    """The modules of this package that a file imports, or reaches through a public name."""
    package = ".".join(path.parent.relative_to(_ROOT).parts) if path.is_relative_to(_ROOT) else ""
    tree = ast.parse(path.read_bytes())
    imports = list(_imports(tree, package))
    names = {target for _, target in imports}

    aliases = {bound for bound, target in imports if target == _PACKAGE}
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for node in parents:
        if isinstance(node, ast.Name) and node.id in aliases:
            attributes, outer = [], parents[node]
            while isinstance(outer, ast.Attribute):
                attributes.append(outer.attr)
                outer = parents[outer]
            # With no attribute, as in `getattr(lhm, name)`, any public name may be meant.
            names.add(".".join([_PACKAGE, *(attributes or ["*"])]))
    return _modules_along(each for name in names for each in _definitions(name))


def source_files(modules: frozenset[str]) -> list[Path]:
    """The files of these modules, and of all that they import."""
    reached: set[str] = set()
    modules = _modules_along(modules)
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
    return _modules_along(found)
