"""Tasks on a real Dask scheduler, with two worker processes on loopback."""

import logging
import os
import re
import subprocess
import sys
import threading
import time

import pandas as pd
import psutil
import pytest
import tiny_chapter
from distributed import Client
from typer.testing import CliRunner

import lhm_helpers as lhm
from lhm_helpers import tasks
from lhm_helpers.cli import app
from lhm_helpers.cohort.cohort import ROLES
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.tasks import cluster


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, the two workers' processes, and the scheduler's."""
    folder, started = tmp_path_factory.mktemp("dask"), []

    def start(role, *options):
        shared = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *options]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        with Client(
            scheduler_file=folder / "scheduler.json", timeout=120, set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=120)
            yield client.scheduler.address, started[1:], started[0]
    finally:
        for process in started:
            process.kill()
            process.wait()


def tasks_done(address):
    with Client(address, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_bootstrap_gives_the_same_table_on_the_cluster(dask, visits):
    cohort = lhm.read_cohort(visits, **{role: role for role in ROLES}, cluster="family")
    before = tasks_done(dask[0])
    here = lhm.bootstrap_markers(cohort, "y", draws=10, seed=1)
    assert tasks_done(dask[0]) == before
    with lhm.use_scheduler(dask[0]):
        there = lhm.bootstrap_markers(cohort, "y", draws=10, seed=1)
    assert tasks_done(dask[0]) >= before + 10
    pd.testing.assert_frame_equal(here, there)


@pytest.mark.notebook
def test_a_chapter_s_kernel_sends_its_tasks_to_the_scheduler(dask, tmp_path, monkeypatch):
    code = (
        "from lhm_helpers.tasks import map_tasks\n"
        "print('Done by', *map_tasks(lambda *_: os.getpid(), None, [0], label=''))"
    )
    result = tiny_chapter.runner(tmp_path, monkeypatch)(code, "--scheduler", dask[0])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "out" / "report.html").read_text()
    assert int(re.search(r"Done by (\d+)", page)[1]) in [worker.pid for worker in dask[1]]


def test_a_worker_with_other_code_is_refused(dask, visits, monkeypatch):
    monkeypatch.setattr(cluster, "source_digest", lambda _: "edited")
    with lhm.use_scheduler(dask[0]), pytest.raises(lhm.InputError, match="another version"):
        lhm.scan_markers(standard_cohort(visits), "y")


def test_the_results_survive_a_worker_killed_midway(dask, tmp_path):
    address, workers, _ = dask

    def draw(shared, item, rng):
        if shared:
            (shared / f"{os.getpid()}-{item[0]}").touch()
            time.sleep(0.2)
        return [item, rng.random()]

    def kill_one():
        while len(list(tmp_path.glob(f"{workers[0].pid}-*"))) < 2:
            time.sleep(0.02)
        workers[0].kill()

    items = [(k, "text") for k in range(16)]
    threading.Thread(target=kill_one, daemon=True).start()
    with lhm.use_scheduler(address):
        there = tasks.map_tasks(draw, tmp_path, items, label="", seed=5)
    assert workers[0].wait(5) == -9
    assert there == tasks.map_tasks(draw, None, items, label="", seed=5, jobs=1)
    assert cluster.scheduler() is None


def test_a_lost_scheduler_is_a_plain_message(dask, caplog, monkeypatch):
    """It ends the scheduler, so it is the last test to use it."""
    address, _, scheduler = dask
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)

    def end_the_scheduler(pid, item, rng):
        psutil.Process(pid).kill()

    with lhm.use_scheduler(address), pytest.raises(lhm.InputError, match="scheduler was lost"):
        tasks.map_tasks(end_the_scheduler, scheduler.pid, [0], label="")
    assert not [entry for entry in caplog.records if entry.levelno >= logging.ERROR]


def test_an_address_that_is_no_scheduler_is_refused_before_anything_is_written(tmp_path):
    result = CliRunner().invoke(
        app, ["run", "joint", "--out", str(tmp_path / "out"), "--scheduler", "nonsense://x"]
    )
    assert result.exit_code == 2
    assert "No Dask scheduler answers" in result.output
    assert not (tmp_path / "out").exists()
