"""Tasks on a real Dask scheduler, with two worker processes on loopback."""

import json
import os
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
from distributed import Client
from typer.testing import CliRunner

import lhm_helpers as lhm
from lhm_helpers import tasks
from lhm_helpers.cli import app
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.tasks import cluster


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and the two workers' processes."""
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
            yield client.scheduler.address, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_chapter_gives_the_same_tables_on_the_cluster(dask, visits, tmp_path):
    visits.to_csv(tmp_path / "visits.csv", index=False)
    roles = {role: role for role in ("id", "time", "event_time", "event")} | {"cluster": "family"}
    study = {
        "data": "visits.csv",
        "columns": roles,
        "markers": ["y"],
        "analyses": ["bootstrap"],
        "bootstraps": 10,
    }
    (tmp_path / "study.yml").write_text(json.dumps(study))
    with Client(dask[0], set_as_default=False) as client:
        for out, options in [("here", []), ("there", ["--scheduler", dask[0]])]:
            result = CliRunner().invoke(
                app,
                [
                    "run",
                    "joint",
                    str(tmp_path / "study.yml"),
                    "--out",
                    str(tmp_path / out),
                    *options,
                ],
            )
            assert result.exit_code == 0, result.output
            executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert bool(sum(executed.values())) == bool(options)
    here, there = (
        pd.read_csv(tmp_path / out / "tables" / "bootstrap.csv") for out in ("here", "there")
    )
    pd.testing.assert_frame_equal(here, there)


def test_a_worker_with_other_code_is_refused(dask, visits, monkeypatch):
    monkeypatch.setattr(cluster, "source_digest", lambda _: "edited")
    with lhm.use_scheduler(dask[0]), pytest.raises(lhm.InputError, match="another version"):
        lhm.scan_markers(standard_cohort(visits), "y")


def test_the_results_survive_a_worker_killed_midway(dask, tmp_path):
    address, workers = dask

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


def test_an_address_that_is_no_scheduler_is_refused_before_anything_is_written(tmp_path):
    result = CliRunner().invoke(
        app, ["run", "joint", "--out", str(tmp_path / "out"), "--scheduler", "nonsense://x"]
    )
    assert result.exit_code == 2
    assert "No Dask scheduler answers" in result.output
    assert not (tmp_path / "out").exists()
