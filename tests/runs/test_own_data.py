"""Every chapter from a wheel, on data with other names, other units and no sex column."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from lhm_helpers.chapters import chapter_names
from lhm_helpers.resources import resource
from lhm_helpers.synthetic import ageing, calcium, lifespan
from lhm_helpers.synthetic.one_marker import OneMarker

ODD = "=<b>$x_$ (mg)"
# Words that belong to a synthetic cohort or its story.
LEFT_OVER = (
    r"(?i)synthetic|simulated it|exercise|\b(fe)?male\b|\bsex\b|\bwomen\b|LPC|"
    r"gait|ApoE|\bFOS\b|systolic|\bclinic\b"
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A function that runs `lhm` from the wheel, in a folder outside the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=resource(),
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    # Python imports this as it starts, in the command and in its kernel and workers.
    (folder / "site" / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event == 'socket.connect' and isinstance(arguments[1], tuple):\n"
        "        assert arguments[1][0] == '127.0.0.1', 'the network was used'\n"
        "sys.addaudithook(refuse)\n"
    )

    def lhm(where, *arguments):
        program = "import lhm_helpers.cli as c; assert 'site' in c.__file__; c.app()"
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        done = subprocess.run(
            [sys.executable, "-c", program, *arguments],
            cwd=where,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return lhm


def with_events(folder):
    frame = OneMarker(people=400).simulate(2)
    began = pd.Timestamp("2001-03-14") + pd.to_timedelta(frame["id"], "D")
    days = {
        name: began + pd.to_timedelta(np.ceil(frame[name] * 365.25), "D")
        for name in ("time", "event_time")
    }
    table = {
        "Nr": "SECRET" + frame["id"].astype(str),
        "Seen": days["time"],
        "Left": days["event_time"],
    }
    table |= {
        "Outcome": frame["event"].map({0: "Alive", 1: "Dead"}),
        ODD: 1000 * frame["y"],
        "Months old": 12 * frame["age"],
    }
    pd.DataFrame(table).to_parquet(folder / "data.parquet")
    roles = {"id": "Nr", "time": "Seen", "event_time": "Left", "event": "Outcome"}
    return {
        "data": "data.parquet",
        "columns": roles,
        "event_value": "dead",
        "markers": [ODD],
        "covariates": ["Months old"],
    }


def with_scans(folder):
    scans = calcium.Growth(150, "three").simulate(2)[0]
    wide = scans.assign(k=scans.groupby("id").cumcount(), cac=0.8 * scans["cac"]).pivot(
        index="id", columns="k", values=["age", "cac"]
    )
    wide.columns = [f"{'Alter' if name == 'age' else ODD}_{k}" for name, k in wide]
    wide.set_axis("SECRET" + wide.index.astype(str)).rename_axis("Nr").to_csv(
        folder / "data.csv", sep=";", decimal=","
    )
    return {
        "data": "data.csv",
        "wide": ["Alter", ODD],
        "columns": {"id": "Nr", "age": "Alter"},
        "score": ODD,
        "onset_score": 0.8,
    }


def with_tests(folder):
    visits = ageing.Ageing(250).simulate(2)
    table = {
        "Nr": "SECRET" + visits["id"].astype(str),
        "Month": 12 * visits["time"],
        "Months old": 12 * visits["age"],
    }
    table |= {
        "Sport": np.array(["no", "some", "much"])[visits["exercise"] // 2],
        "Schooling": visits["education"],
    }
    table |= {
        ODD: visits["cerad_total"].fillna(-9),
        "Minutes": visits["trails_sum"] / 60,
        "Pace": 3.6 * visits["walk_crossing_speed"],
    }
    pd.DataFrame(table).to_csv(folder / "data.tsv", sep="\t", index=False, encoding="utf-16")
    study = {
        "data": "data.tsv",
        "columns": {"id": "Nr", "time": "Month"},
        "missing": [-9],
        "outcomes": [ODD, "Minutes", "Pace"],
    }
    return study | {
        "higher_is_better": [ODD, "Pace"],
        "predictors": ["Months old", "Schooling"],
        "ordinal": {"Sport": ["no", "some", "much"]},
    }


def with_studies(folder):
    visits, files = lifespan.Lifespan(fraction=0.02).simulate(2), {}
    for name, source in [("<North>", "FOS"), ("South", "MESA"), ("West", "CARDIA")]:
        rows, files[name] = visits[visits["cohort"] == source], f"{len(files)}.xlsx"
        table = {
            "Nr": "SECRET" + rows["id"].astype(str),
            "Alter": rows["age"],
            "kPa": rows["sbp"] / 7.5,
            "School": rows["education"],
        }
        pd.DataFrame(
            table | ({} if name == "South" else {"Chol": rows["cholesterol"] / 38.7})
        ).to_excel(folder / files[name], index=False)
    return {
        "data": files,
        "columns": {"id": "Nr", "age": "Alter"},
        "markers": ["kPa", "Chol"],
        "covariates": ["School"],
        "breaks": [45],
        "impute_ages": [30],
    }


MAKERS = {
    "joint": with_events,
    "stroke": with_events,
    "calcium": with_scans,
    "composite": with_tests,
    "pooling": with_studies,
}


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_report_is_about_the_users_data_and_names_nobody(installed, chapter, tmp_path):
    (tmp_path / "study.yml").write_text(json.dumps(MAKERS[chapter](tmp_path)))
    assert "Ready to run" in installed(tmp_path, "check", chapter, "study.yml")
    installed(tmp_path, "run", chapter, "study.yml", "--out", "out", "--size", "quick")

    out = tmp_path / "out"
    page = (out / "report.html").read_text()
    assert not re.findall(LEFT_OVER, re.sub(r"<[^>]*>", " ", page[page.index("<body") :]))
    assert not re.findall("<b>|<North>|<script", page)
    cells = json.loads((out / f"{chapter}.ipynb").read_text())["cells"]
    assert not [
        each
        for cell in cells
        for each in cell.get("outputs", [])
        if each["output_type"] == "stream"
    ]
    for path in (path for path in out.rglob("*") if path.is_file()):
        assert b"SECRET" not in path.read_bytes() or path.is_relative_to(out / "individual"), path
        assert path.suffix != ".csv" or not re.search(
            r'(^|,)"?=', path.read_text(), re.MULTILINE
        ), path
    if chapter == "pooling":
        imputed = pd.read_csv(out / "individual" / "imputed.csv")
        assert imputed["draw"].nunique() == 20
        assert imputed.query("study == 'South'")["Chol"].between(0, 12).all()


def test_the_walk_through_works_as_written(installed, tmp_path):
    guide = resource("book", "own-data.md").read_text()
    blocks = re.findall(r"```(bash|yaml)\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) == 5
    for language, text in blocks:
        if language == "bash":
            installed(tmp_path, *shlex.split(text)[1:])
        else:
            written = (
                (tmp_path / "study.yml").read_text().replace("#covariates:", "covariates: [male]")
            )
            assert [
                line for each in written.splitlines() if (line := each.split("#")[0].rstrip())
            ] == text.splitlines()
            (tmp_path / "study.yml").write_text(written)
    assert "Censored onset model" in (tmp_path / "results" / "report.html").read_text()
