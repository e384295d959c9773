"""Somewhere for compiled code to go, when the usual folders cannot be written.

numba and PyTensor fail without one, and Matplotlib warns. Each reads its setting from the
environment, which workers and notebook kernels inherit.
"""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def _can_write(folder: Path) -> bool:
    """Whether a folder can be written, or else made."""
    nearest = next(path for path in [folder, *folder.parents] if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


@cache
def _private_folder() -> Path:
    """A temporary folder that is this user's alone, since what is cached there will be run."""
    if sys.platform == "win32":
        # Each user has a temporary folder of their own.
        return Path(tempfile.gettempdir(), "lhm-cache")
    folder = Path(tempfile.gettempdir(), f"lhm-cache-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
        return folder
    fresh = tempfile.mkdtemp(prefix="lhm-cache-")
    atexit.register(shutil.rmtree, fresh, ignore_errors=True)
    return Path(fresh)


def _pytensor_has_a_folder(home: Path) -> bool:
    files = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    settings = [os.environ.get("PYTENSOR_FLAGS", "")]
    for file in map(os.path.expanduser, files):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            settings.append(Path(file).read_text(errors="replace"))
    return any("base_compiledir" in text for text in settings) or _can_write(home / ".pytensor")


def _redirect() -> None:
    home = Path(os.path.abspath(os.path.expanduser("~")))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")

    for_numba = [Path(__file__).with_name("__pycache__"), caches / "numba"]
    if not os.environ.get("NUMBA_CACHE_DIR") and not any(map(_can_write, for_numba)):
        os.environ["NUMBA_CACHE_DIR"] = str(_private_folder() / "numba")
        if "numba" in sys.modules:
            sys.modules["numba"].config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"]

    if not _pytensor_has_a_folder(home):
        flag = f"base_compiledir='{(_private_folder() / 'pytensor').as_posix()}'"
        os.environ["PYTENSOR_FLAGS"] = f"{flag},{os.environ.get('PYTENSOR_FLAGS', '')}"

    for variable, usual in [
        ("MPLCONFIGDIR", caches / "matplotlib"),
        ("IPYTHONDIR", home / ".ipython"),
    ]:
        if not os.environ.get(variable) and not _can_write(usual):
            os.environ[variable] = str(_private_folder() / usual.name)


def redirect_unwritable_caches() -> None:
    """Move each cache that has nowhere to go. A folder that the user has chosen is left alone."""
    # With no temporary folder either, what needs no cache can still be used.
    with suppress(OSError):
        _redirect()
