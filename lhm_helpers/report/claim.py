"""Taking a folder for one run, and deciding when the run's results replace those that are there."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lhm_helpers.errors import InputError
from lhm_helpers.report.folder import DRAFT, RunFolder, writing_to
from lhm_helpers.report.record import (
    COMPLETE,
    Record,
    Restate,
    finished_sections,
    read_record,
    resumes,
)
from lhm_helpers.report.swap import new_files, settle, swap_in
from lhm_helpers.resources import resource
from lhm_helpers.tasks import write_atomically

_PUBLISHED = ("book", "notebooks", "data_synthetic", "_build/html", "_build/source")


class Claim:
    """One run's hold on its folder. It writes into `draft`, and calls `save` as it goes.

    `earlier` is the record of another run whose results are still in the folder.
    """

    def __init__(self, folder: RunFolder, earlier: Record | None, resuming: bool) -> None:
        self.folder, self.earlier, self._resuming = folder, earlier, resuming
        # A name of its own, because the kernel of a killed run can write for a moment longer.
        self.draft = RunFolder(folder.individual / f"{DRAFT}{secrets.token_hex(3)}")
        self._moved: dict[str, str] = {}

    def save(self, record: Record) -> None:
        """Record what is in the draft, and move it into the folder unless that would lose work."""
        waiting = new_files(self.draft)
        files = self._moved | waiting
        write_atomically(self.draft.record, json.dumps(record | {"files": files}, indent=1) + "\n")
        if self._may_replace(record):
            swap_in(self.draft, self.folder, list(waiting), self.earlier)
            self.earlier, self._moved = None, files

    def _may_replace(self, record: Record) -> bool:
        if self.earlier is None or record["status"] == COMPLETE:
            return True
        if self._resuming:
            return finished_sections(self.earlier) <= finished_sections(record)
        return False


def _is_unused(folder: RunFolder) -> bool:
    """Whether it holds nothing, or only the hidden files of a run that saved no result."""
    if not folder.path.exists():
        return True
    if not folder.individual.is_dir():
        return folder.path.is_dir() and not any(folder.path.iterdir())
    beside = {path.name for path in folder.path.iterdir()} - {folder.individual.name, ".gitignore"}
    return not beside and all(path.name[0] == "." for path in folder.individual.iterdir())


def _inspect(folder: RunFolder, record: Record, overwrite: bool, restate: Restate) -> Claim:
    """Refuse a folder that this run may not have."""
    earlier = read_record(folder.record)
    if earlier is None and not _is_unused(folder):
        raise InputError(f"{folder.path} is in use, and is not a run's folder. Choose a new one.")
    resuming = earlier is not None and resumes(record, earlier, restate)
    if earlier and not (overwrite or resuming):
        raise InputError(
            f"{folder.path} holds the results of an earlier run. "
            "Choose another folder, or add --overwrite to replace them."
        )
    return Claim(folder, earlier, resuming)


@contextmanager
def claim(
    out: Path, record: Record, overwrite: bool, inputs: list[Path], restate: Restate = dict
) -> Iterator[Claim]:
    """Hold a folder for one run. Only an unfinished run of the same study is replaced unasked."""
    folder = RunFolder(out.resolve())
    if any(path.resolve().is_relative_to(folder.path) for path in inputs):
        raise InputError(f"{folder.path} holds the study's own files. Choose another folder.")
    if any(folder.path.is_relative_to(resource(name).resolve()) for name in _PUBLISHED):
        raise InputError(
            f"{folder.path} is inside the book, which may be published. Choose another folder."
        )
    lock = folder.individual / ".lock"
    with writing_to(folder.path), ExitStack() as stack:
        if not lock.exists():
            # A folder that is refused does not even get a lock file.
            _inspect(folder, record, overwrite, restate)
        folder.individual.mkdir(parents=True, exist_ok=True)
        try:
            # The operating system holds this lock, and frees it however the process ends.
            stack.enter_context(FileLock(lock, blocking=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder.path}. Wait for it, or choose another folder."
            ) from None
        abandoned = list(folder.individual.glob(f"{DRAFT}*"))
        for path in abandoned:
            settle(RunFolder(path), folder)
        held = _inspect(folder, record, overwrite, restate)
        for path in abandoned:
            shutil.rmtree(path, ignore_errors=True)
        # `individual` has its own, because the one at the top may be the user's.
        for ignore in (folder.path / ".gitignore", folder.individual / ".gitignore"):
            if not ignore.exists():
                write_atomically(ignore, "*\n")
        held.draft.path.mkdir()
        try:
            yield held
        finally:
            settle(held.draft, folder)
            if not held.draft.record.exists():
                shutil.rmtree(held.draft.path, ignore_errors=True)
