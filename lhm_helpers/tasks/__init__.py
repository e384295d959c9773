"""Many tasks at once: the task map, its store, Dask, and which code a task uses."""

from lhm_helpers.tasks.map import (
    PROGRESS_TO_TERMINAL,
    Store,
    check_jobs,
    check_storable,
    map_tasks,
    write_atomically,
)

__all__ = [
    "PROGRESS_TO_TERMINAL",
    "Store",
    "check_jobs",
    "check_storable",
    "map_tasks",
    "write_atomically",
]
