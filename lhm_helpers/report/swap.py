"""Moving a draft's files into the run's folder: all of them or none, and losing nobody's file.

The files that give way go to `.outgoing` in the draft, the new ones take their places, and the new
`run.json` goes last. While that is still in the draft, `settle` can undo every step.
"""

import errno
import json
import shutil
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path, PurePath

from lhm_helpers.report.folder import RunFolder
from lhm_helpers.report.record import Record, files_of, read_record, sha256
from lhm_helpers.tasks import write_atomically

_OUTGOING = ".outgoing"
_INCOMING = ".incoming.json"


def _files_in(folder: Path) -> list[str]:
    return sorted(
        (parent / name).relative_to(folder).as_posix()
        for parent, _, names in folder.walk()
        for name in names
    )


def _present(names: Iterable[str], folder: Path) -> set[str]:
    """The names that exist in a folder. They come from a file, so one could point outside it."""
    paths = map(PurePath, names)
    inside = [path for path in paths if path.parts and not path.anchor and ".." not in path.parts]
    return {path.as_posix() for path in inside if (folder / path).exists(follow_symlinks=False)}


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in sorted(names):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            (source / name).replace(target / name)
        except OSError as error:
            # `individual` may be a link to another disk.
            if error.errno != errno.EXDEV:
                raise
            shutil.move(source / name, target / name)


def new_files(draft: RunFolder) -> dict[str, str]:
    """The SHA-256 of each result that is waiting in a draft."""
    return {
        name: sha256(draft.path / name)
        for name in _files_in(draft.path)
        if name != draft.record.name and not any(part[0] == "." for part in name.split("/"))
    }


def swap_in(draft: RunFolder, folder: RunFolder, names: list[str], earlier: Record | None) -> None:
    """Move these files and the draft's record into the folder, and all of an `earlier` run out."""
    outgoing = RunFolder(draft.path / _OUTGOING)
    leaving = names + files_of(earlier, folder.path) if earlier else names
    try:
        outgoing.path.mkdir()
        if earlier:
            # It goes first, so that it never describes a folder that has lost some of its files.
            _move([folder.record.name], folder.path, outgoing.path)
        elif folder.record.exists():
            write_atomically(outgoing.record, folder.record.read_text(encoding="utf-8"))
        _move(_present(leaving, folder.path), folder.path, outgoing.path)
        write_atomically(draft.path / _INCOMING, json.dumps(names))
        _move(names, draft.path, folder.path)
        _move([draft.record.name], draft.path, folder.path)
    finally:
        settle(draft, folder)


def settle(draft: RunFolder, folder: RunFolder) -> None:
    """Undo a swap that stopped part of the way, or tidy up after one that went through."""
    outgoing, incoming = RunFolder(draft.path / _OUTGOING), draft.path / _INCOMING
    if not outgoing.path.exists():
        return
    if draft.record.exists() and incoming.exists():
        names = json.loads(incoming.read_text(encoding="utf-8"))
        _move(_present(names, folder.path) - _present(names, draft.path), folder.path, draft.path)
    incoming.unlink(missing_ok=True)
    if draft.record.exists():
        returning = set(_files_in(outgoing.path))
        _move(returning - {folder.record.name}, outgoing.path, folder.path)
        _move(returning & {folder.record.name}, outgoing.path, folder.path)
    else:
        _dispose(outgoing, folder)
    shutil.rmtree(outgoing.path)


def _dispose(outgoing: RunFolder, folder: RunFolder) -> None:
    """Keep every file that is not, byte for byte, what a run recorded that it wrote."""
    record = read_record(outgoing.record) or {}
    written, others = record.get("files", {}), []
    for name in _files_in(outgoing.path):
        path = outgoing.path / name
        if path == outgoing.record and "files" in record:
            continue
        if path.is_symlink() or written.get(name) != sha256(path):
            others.append(name)
    if not others:
        return
    places = (folder.individual / f"kept-{number}" for number in count(1))
    kept = next(place for place in places if not _files_in(place))
    _move(others, outgoing.path, kept)
    print(
        f"These files had to make way, and may be yours, so they are now in {kept}: "
        f"{', '.join(others)}.",
        file=sys.stderr,
    )
