"""Running tasks on the workers of a Dask scheduler."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from threadpoolctl import threadpool_limits

from lhm_helpers.errors import InputError
from lhm_helpers.tasks.provenance import modules_in, source_digest

# An environment variable, so that a chapter's kernel inherits it.
_ADDRESS = "LHM_SCHEDULER"
_SECONDS_TO_CONNECT = 10


def scheduler() -> str | None:
    """The address that tasks go to, if there is one."""
    return os.environ.get(_ADDRESS) or None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs the cluster extra, which installs Dask.") from None
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            "No Dask scheduler answers at that address. It looks like tcp://host:8786.",
            [address],
            "Given",
        ) from None


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Inside this block, send scans, bootstraps, folds, simulations and pooling chains to Dask.

    The data goes to the scheduler and its workers. Results come back here to be stored, so the
    machines need no shared disk. They do need the same version of this package. A call that gives
    `jobs` stays on this machine, and so does everything if the address is None.
    """
    if address is not None:
        with _connect(address) as client:
            if not client.nthreads():
                print(
                    "The scheduler has no workers yet. Tasks will wait for them.", file=sys.stderr
                )
    before = os.environ.get(_ADDRESS, "")
    os.environ[_ADDRESS] = address or ""
    try:
        yield
    finally:
        os.environ[_ADDRESS] = before


class _Sealed:
    """Hides a value from Dask, which would look inside lists and tuples for work to do."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def itself(self) -> "_Sealed":
        return self


def _on_worker(work: _Sealed, task: _Sealed) -> tuple[int, bytes]:
    perform, shared, modules, digest = work.value
    if source_digest(modules) != digest:
        raise InputError(
            "A worker has another version of this package, or of a numerical library. "
            "Install the same ones on every machine."
        )
    with threadpool_limits(1):
        return perform(shared, *task.value)


def finish(
    perform: Callable[..., tuple[int, bytes]], shared: Any, tasks: Sequence[tuple[int, Any]]
) -> Iterator[tuple[int, bytes]]:
    """Yield `perform(shared, *task)` for each task as it ends. A lost worker's tasks run again."""
    with _connect(scheduler() or "") as client:
        from distributed import KilledWorker, as_completed

        modules, name = modules_in(perform, shared, tasks), uuid4().hex
        work = _Sealed((perform, shared, modules, source_digest(modules)))
        with warnings.catch_warnings():
            # Scattered data is lost with its worker. As a task's result, the scheduler can resend
            # it.
            warnings.filterwarnings("ignore", "Sending large graph")
            held = client.submit(work.itself, key=f"data-{name}")
            futures = [
                client.submit(_on_worker, held, _Sealed(task), key=(f"task-{name}", task[0]))
                for task in tasks
            ]
        try:
            for _, result in as_completed(futures, loop=client.loop, with_results=True):
                yield result
        except KilledWorker:
            raise InputError(
                "One task killed several workers. Give them more memory, and run again."
            ) from None
