"""What is left when a section fails, the kernel dies, or the run is stopped or killed."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import tiny_chapter
from tiny_chapter import record_in, results_in

from lhm_helpers.report import runner

pytestmark = pytest.mark.notebook
on_unix = pytest.mark.skipif(os.name != "posix", reason="It needs Unix's signals.")

START_A_WORKER = """\
worker = subprocess.Popen(["sleep", "60"])
(beside / "pids").write_text(f"{os.getpid()} {worker.pid}")
"""
FAIL_NAMING_SOMEONE = """\
from lhm_helpers.errors import InputError
last = (beside / "visits.csv").read_text().split()[-1]
raise InputError("Too old.", last.split(",")[:1])
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    return tiny_chapter.runner(tmp_path, monkeypatch)


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


def assert_only_the_first_section_is_reported(out, status):
    record, page = record_in(out), (out / "report.html").read_text()
    assert record["status"] == status
    assert (record["sections"]["first"], record["sections"]["third"]) == ("complete", "unfinished")
    assert set(record["files"]) | {"run.json"} == set(results_in(out))
    assert "tables/first.csv" in record["files"]
    assert re.findall(r"Result of (\w+)", page) == ["first"]
    assert "This report is not complete" in page


@on_unix
@pytest.mark.parametrize(
    ("victim", "name", "exit_code", "status", "message"),
    [
        ("os.getpid()", "SIGKILL", 1, "failed", "most likely for lack of memory"),
        ("os.getppid()", "SIGINT", 130, "interrupted", "interrupted (SIGINT)"),
        ("os.getppid()", "SIGTERM", 143, "interrupted", "interrupted (SIGTERM)"),
    ],
)
def test_a_dead_kernel_or_an_interruption_leaves_a_report_and_no_process(
    run, tmp_path, victim, name, exit_code, status, message
):
    # A shell makes its background jobs ignore Ctrl-C, and these tests may be one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    result = run(f"{START_A_WORKER}os.kill({victim}, signal.{name})\ntime.sleep(60)")
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert (result.exit_code, type(result.exception)) == (exit_code, SystemExit)
    assert message in result.output
    assert message in record_in(tmp_path / "out")["sections"]["second"]
    assert_only_the_first_section_is_reported(tmp_path / "out", status)
    wait_until(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())), 10)


@on_unix
def test_a_run_locks_its_folder_and_if_killed_leaves_a_report_and_resumes(run, tmp_path):
    out, pid = tmp_path / "out", tmp_path / "pid"
    tiny_chapter.write(tmp_path, '(beside / "pid").write_text(str(os.getpid()))\ntime.sleep(60)')
    program = "import tiny_chapter as t, sys; t.app(t.install(t.Path(sys.argv[1])))"
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": paths}) as first:
        try:
            wait_until(lambda: first.poll() or (pid.exists() and pid.read_text()), 120)
            second = run("", "--overwrite")
        finally:
            first.kill()
    assert (second.exit_code, "Another run is writing" in second.output) == (2, True)
    assert_only_the_first_section_is_reported(out, "unfinished")

    assert run().exit_code == 0
    assert record_in(out)["status"] == "complete"
    assert {path.name for path in (out / "individual").iterdir()} == {
        *[".lock", ".gitignore", "set_aside.csv"]
    }
    wait_until(lambda: has_ended(pid.read_text()), 10)


def test_a_failed_section_stops_only_itself_and_never_displaces_a_finished_run(run, tmp_path):
    out = tmp_path / "out"
    assert run(keys="analyses: [second]").exit_code == 0
    finished = results_in(out)
    assert [name for name in finished if name.startswith("tables")] == ["tables/second.csv"]
    assert record_in(out)["sections"]["first"] == "skipped: it is not listed under analyses."
    result = run(FAIL_NAMING_SOMEONE, "--overwrite", "--size", "quick")
    assert result.exit_code == 1
    assert "Ids: SECRET2." in result.output
    assert "still holds the earlier one" in result.output
    assert results_in(out) == finished

    draft = Path(re.search("Wrote (.*)", result.output)[1]).parent
    assert draft.is_relative_to(out / "individual")
    assert record_in(draft)["status"] == "failed"
    assert record_in(draft)["sections"] == {
        "first": "complete",
        "second": "failed: Too old.",
        "third": "complete",
    }
    partial = results_in(draft)
    assert {name for name in partial if name.startswith("tables")} == {
        *["tables/first.csv", "tables/third.csv"]
    }
    for name in ("report.html", "tiny.ipynb", "run.json"):
        assert "Too old." in partial[name]
        assert "SECRET" not in partial[name]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is full.")
def test_a_full_disk_gives_plain_messages_in_the_kernel_and_in_the_runner(
    run, tmp_path, monkeypatch
):
    write = runner.write_atomically

    def full_at_the_end(path, text):
        if "Result of third" in text:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, text)

    monkeypatch.setattr(runner, "write_atomically", full_at_the_end)
    result = run('Path("/dev/full").write_text("a table")')
    assert (result.exit_code, type(result.exception)) == (2, SystemExit)
    assert re.search("Error: Cannot write to .*out: No space left on device", result.output)
    assert_only_the_first_section_is_reported(tmp_path / "out", "unfinished")
    assert record_in(tmp_path / "out")["sections"]["second"] == (
        "failed: A file could not be written or read: No space left on device."
    )


# The kernel greets each of its own ports as ZeroMQ does, and notes what the port offers.
GREET_OWN_PORTS = r"""
import json, socket, psutil
offers = []
for each in psutil.Process().net_connections("tcp"):
    if each.status == psutil.CONN_LISTEN:
        with socket.create_connection(each.laddr, timeout=30) as port:
            port.sendall(b"\xff" + bytes(8) + b"\x7f\x03")
            reply = port.makefile("rb")
            offer = reply.read(64)[12:32].rstrip(b"\0").decode()
            if offer == "NULL":
                port.sendall(b"\0NULL".ljust(53, b"\0"))
                offer = reply.read(reply.read(2)[1]).split(b"Socket-Type")[1][4:8].decode()
            offers.append([each.laddr.ip, offer])
(beside / "offers.json").write_text(json.dumps(offers))
"""


def test_no_port_of_the_kernel_can_be_read_even_with_a_long_temporary_path(
    run, tmp_path, monkeypatch, capfd
):
    long = tmp_path / ("long" * 30)
    long.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    result = run(GREET_OWN_PORTS)
    assert result.exit_code == 0, result.output
    # ipykernel always opens one port that only receives, for what a forked process prints.
    assert sorted(json.loads((tmp_path / "offers.json").read_text())) == [
        *[["127.0.0.1", "CURVE"]] * 5,
        ["127.0.0.1", "PULL"],
    ]
    assert capfd.readouterr().err == ""
    assert not any(long.iterdir())
