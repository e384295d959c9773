"""Many tasks: in parallel, each with its own seed, resumable, with progress."""

import ast
import hashlib
import io
import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from lhm_helpers.errors import InputError

# Set by the chapter runner, so that progress goes to its terminal and not into the notebook.
PROGRESS_TO_TERMINAL = "LHM_PROGRESS_TO_TERMINAL"
# Starting workers takes about this long, so shorter jobs finish without them.
_WORTH_WORKERS = 2.0

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels", "scikit-learn"]
_LIBRARIES += ["pymc", "nutpie"]

Store = str | os.PathLike[str] | None


def write_atomically(path: Path, text: str) -> None:
    """Write a file that is never seen half-written."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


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
        digest.update(_module_file(name).read_bytes())
    for library in _LIBRARIES:
        digest.update(version(library).encode())
    return digest.hexdigest()


def _modules_in(*work: Any) -> frozenset[str]:
    """The modules of this package that define the functions and objects in a piece of work."""
    found = set()

    class Noting(pickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            found.add(str(getattr(thing, "__module__", "")))
            return NotImplemented

    Noting(io.BytesIO()).dump(work)
    return frozenset(filter(_is_ours, found))


def check_storable(function: Callable[..., Any], store: Store) -> None:
    """Refuse to store the results of code that `source_digest` does not watch."""
    if store is not None and not function.__module__.startswith(f"{__package__}."):
        raise InputError("Only this package's tasks can be stored: changes to others go unseen.")


def _perform(
    function: Callable[..., Any], shared: Any, item: Any, seed: int, index: int, path: Path | None
) -> tuple[int, Any]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))
    # Every result goes through JSON, so a resumed one is the same as a fresh one.
    text = json.dumps(function(shared, item, rng), default=lambda value: value.tolist())
    if path is not None:
        write_atomically(path, text)
    return index, json.loads(text)


def map_tasks[Shared, Item](
    function: Callable[[Shared, Item, np.random.Generator], Any],
    shared: Shared,
    items: Sequence[Item],
    *,
    label: str,
    seed: int = 0,
    jobs: int | None = None,
    store: Store = None,
    slow: bool = False,
) -> list[Any]:
    """Return `function(shared, item, rng)` for each item, in order.

    Args:
        function: Returns numbers, text, arrays, or lists and dicts of them.
        label: Names the progress bar, which shows once the work has taken a few seconds.
        seed: With a task's position it fixes that task's `rng`, however many cores there are.
        jobs: How many cores to use. By default, all.
        store: A folder for finished results. A later call reuses one only if the data, the
            settings, the seed and the code that the work uses are all unchanged.
        slow: Each task is known to be long, so workers start at once.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}. Leave it out to use every core.")
    paths: list[Path | None] = [None] * len(items)
    if store is not None:
        check_storable(function, store)
        Path(store).mkdir(parents=True, exist_ok=True)
        source = source_digest(_modules_in(function, shared, items))
        key = joblib.hash((function.__module__, function.__name__, shared, seed, source))
        paths = [Path(store, f"{joblib.hash((key, *task))}.json") for task in enumerate(items)]
    results = {
        index: json.loads(path.read_text(encoding="utf-8"))
        for index, path in enumerate(paths)
        if path is not None and path.exists()
    }
    waiting = [
        (function, shared, item, seed, index, paths[index])
        for index, item in enumerate(items)
        if index not in results
    ]
    stream = sys.__stderr__ if PROGRESS_TO_TERMINAL in os.environ else sys.stderr
    finished = _finish(waiting, jobs or joblib.cpu_count(), 0 if slow else _WORTH_WORKERS)
    settings = {"total": len(items), "initial": len(results), "delay": 3, "mininterval": 1}
    results.update(iter(tqdm(finished, desc=label, file=stream, **settings)))
    return [results[index] for index in range(len(items))]


def _finish(waiting: list[Any], jobs: int, patience: float) -> Iterator[tuple[int, Any]]:
    # The first tasks run here. That also compiles each kernel once, rather than once a worker.
    began = time.monotonic()
    with threadpool_limits(1):
        while waiting and (min(jobs, len(waiting)) == 1 or time.monotonic() - began < patience):
            yield _perform(*waiting.pop(0))
    if waiting:
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            workers = joblib.Parallel(jobs, return_as="generator_unordered", max_nbytes=None)
            yield from workers(joblib.delayed(_perform)(*task) for task in waiting)
