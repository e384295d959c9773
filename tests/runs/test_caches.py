"""An install folder and a home that cannot be written. A file in the way stops even root."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lhm_helpers as lhm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These are POSIX permissions")
SETTINGS = ["NUMBA_CACHE_DIR", "PYTENSOR_FLAGS", "MPLCONFIGDIR", "IPYTHONDIR"]


@pytest.fixture
def run(tmp_path):
    """Runs a program beside a locked copy of the package's top level, and gives what it prints."""
    package, temporary = tmp_path / "lhm_helpers", tmp_path / "a, temporary folder"
    package.mkdir()
    temporary.mkdir()
    for path in Path(lhm.__file__).parent.glob("*.py*"):
        shutil.copy(path, package)
    (package / "__pycache__").touch()
    (package / "kernel.py").write_text("import numba\none = numba.njit(cache=True)(lambda: 1)")

    def run(program, **variables):
        variables = {"HOME": package / "__pycache__" / "home", "TMPDIR": temporary} | variables
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    run.private = temporary / f"lhm-cache-{os.getuid()}"
    return run


def settings(run, **variables):
    printed = run("import json, os, lhm_helpers; print(json.dumps({**os.environ}))", **variables)
    return {name: value for name, value in json.loads(printed).items() if name in SETTINGS}


def test_compiled_code_goes_to_a_private_folder(run):
    program = (
        "import numba, lhm_helpers.kernel, pytensor, matplotlib\n"
        "print(lhm_helpers.kernel.one(), pytensor.config.compiledir, matplotlib.get_cachedir())"
    )
    assert run(program).count(str(run.private)) == 2
    assert list(run.private.glob("numba/*/kernel*.nbi"))
    assert run.private.stat().st_mode & 0o777 == 0o700


def test_a_home_that_can_be_written_is_used(run, tmp_path):
    assert settings(run, HOME=tmp_path) == {}
    assert not run.private.exists()


def test_folders_that_the_user_chose_are_kept(run, tmp_path):
    (tmp_path / "rc").write_text("[global]\nbase_compiledir = mine\n")
    chosen = {"NUMBA_CACHE_DIR": "mine", "MPLCONFIGDIR": "mine", "IPYTHONDIR": "mine"}
    assert settings(run, PYTENSORRC=tmp_path / "rc", **chosen) == chosen
    assert settings(run, PYTENSOR_FLAGS="cxx=")["PYTENSOR_FLAGS"].endswith(",cxx=")


@pytest.mark.parametrize("linked", [False, True])
def test_a_folder_that_others_could_fill_is_not_used(run, tmp_path, linked):
    if linked:
        (tmp_path / "elsewhere").mkdir(mode=0o700)
        run.private.symlink_to(tmp_path / "elsewhere")
    else:
        run.private.mkdir()
        run.private.chmod(0o777)
    used = Path(settings(run)["NUMBA_CACHE_DIR"]).parent
    assert used != run.private
    assert used.parent == run.private.parent
