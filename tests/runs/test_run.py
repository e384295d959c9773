"""`lhm run` as a user meets it."""

import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from typer.testing import CliRunner

import lhm_helpers as lhm
from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.chapters.joint.study import JointStudy
from lhm_helpers.cli import app
from lhm_helpers.report import notebook as chapters
from lhm_helpers.report.engine import execute
from lhm_helpers.synthetic.process import Process

MARKER = "=<script>alert(1)</script> $x_$"
STUDY = f"""\
data: visits.csv
columns: {{id: Patient, time: yrs, event_time: stop, event: status,
  cluster: kin, age_at_entry: began}}
event_value: dead
markers: ['{MARKER}', constant]
covariates: [began, Sex (reported)]
strata: [Sex (reported)]
landmark: 4
horizon: 3
bootstraps: 10
"""


def lhm_run(folder, *extra):
    arguments = ["run", "joint", str(folder / "study.yml"), "--out", str(folder / "out"), *extra]
    return CliRunner().invoke(app, arguments)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    frame = Process(
        people=700, visits=4, gap=3, Q=(0.01, 0.0003, 0), measurement_error=0.3
    ).simulate(31)
    frame.loc[0, "time"] = frame.loc[0, "event_time"] + 1  # A row to be set aside
    table = {
        "Patient": "SECRET" + frame["id"].astype(str),
        "kin": "SECRETKIN" + (frame["id"] // 5).astype(str),
        "yrs": frame["time"],
        "stop": frame["event_time"],
        "status": frame["event"].map({0: "alive", 1: "dead"}),
        "began": frame["age_at_entry"],
        "Sex (reported)": frame["male"].map({0: "woman", 1: "man"}),
        MARKER: frame["y"],
        "constant": 1,
    }
    pd.DataFrame(table).to_csv(folder / "visits.csv", sep=";", decimal=",", index=False)
    (folder / "study.yml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def out(study):
    result = lhm_run(study)
    assert result.exit_code == 0, result.output
    return study / "out"


@pytest.mark.notebook
def test_every_section_runs_and_is_recorded(out):
    record = json.loads((out / "run.json").read_text())
    assert record["sections"] == dict.fromkeys(JointStudy.sections, "complete")
    assert (record["format_version"], record["status"], record["seed"]) == (1, "complete", 0)
    assert re.fullmatch("[0-9a-f]{64}", record["inputs"]["visits.csv"])
    assert (out / ".gitignore").read_text() == "*\n"


@pytest.mark.notebook
def test_the_table_is_the_library_s_and_is_safe_in_a_spreadsheet(study, out):
    table = pd.read_csv(out / "tables" / "associations.csv")
    assert table["marker"].tolist() == [f"'{MARKER}"] * 3 + ["constant"] * 3
    assert (table["status"] == "ok").tolist() == [True] * 3 + [False] * 3
    covariates = ["began", "Sex (reported)"]
    cohort = JointStudy.load(study / "study.yml").read()
    fit = lhm.fit_joint(cohort, (MARKER, ["time", *covariates]), covariates)
    assert table["estimate"][0] == pytest.approx(fit.row("association", "value")["estimate"])


@pytest.mark.notebook
def test_ids_are_only_under_individual(out):
    named = {
        path.relative_to(out).as_posix()
        for path in out.rglob("*")
        if path.is_file() and b"SECRET" in path.read_bytes()
    }
    assert named == {
        f"individual/{name}.csv" for name in ["risks", "set_aside", "set_aside_featured"]
    }


@pytest.mark.notebook
def test_the_report_is_self_contained_and_about_this_cohort(out):
    page = (out / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    # An image's base64 can spell any short word.
    assert not re.search("synthetic|LPC|Exercises|bilirubin", re.sub(r'src="[^"]*"', "", page))
    cells = nbformat.read(out / "joint.ipynb", as_version=4).cells
    assert not [o for cell in cells for o in cell.get("outputs", []) if o.output_type == "stream"]


@pytest.mark.notebook
def test_finished_results_are_not_overwritten_unasked(study, out):
    before = (out / "run.json").stat().st_mtime_ns
    result = lhm_run(study)
    assert (result.exit_code, (out / "run.json").stat().st_mtime_ns) == (2, before)
    assert "--overwrite" in result.output


def test_a_bad_study_is_a_message_and_writes_nothing(tmp_path):
    (tmp_path / "study.yml").write_text(STUDY)
    result = lhm_run(tmp_path)
    assert result.exit_code == 2
    assert result.output.startswith("Error: Cannot open")
    assert not (tmp_path / "out").exists()


def test_the_reason_that_a_report_gives_for_a_failure_names_nobody(study, tmp_path):
    visits = pd.read_csv(study / "visits.csv", sep=";", decimal=",")
    visits.loc[visits["Patient"] == "SECRET2", "began"] = 500
    visits.to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "study.yml").write_text(STUDY)
    cohort = JointStudy.load(tmp_path / "study.yml").read()
    with pytest.raises(lhm.InputError, match=r"ages outside.*\nIds: SECRET2\.") as raised:
        lhm.fit_stochastic_process(cohort, MARKER)
    assert "SECRET" not in raised.value.reason


def test_an_unknown_parameter_is_an_error():
    notebook = new_notebook(cells=[new_code_cell("size = 1", metadata={"tags": ["parameters"]})])
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": ""}
    with pytest.raises(lhm.InputError, match="no parameter sise"):
        execute(notebook, {"sise": "quick"})


@pytest.mark.parametrize("chapter", chapter_names())
@pytest.mark.parametrize("own_data", [False, True])
def test_each_section_needs_only_the_set_up(chapter, own_data, tmp_path):
    """No section reads a name that only another section defines."""
    whole = chapters.load_notebook(find_chapter(chapter), own_data, {})
    sections = set(map(chapters.section_of, whole.cells)) - {None}
    for section in sections:
        cells = [cell for cell in whole.cells if chapters.section_of(cell) in (None, section)]
        code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
        (tmp_path / f"{section}.py").write_text(code)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0


def test_without_the_real_data_extra_that_section_becomes_a_notice(monkeypatch):
    monkeypatch.setattr(chapters, "find_spec", lambda name: None)
    cells = chapters.load_notebook(find_chapter("joint"), False, chapters.unavailable()).cells
    assert "public_data.pbc()" not in "".join(cell.source for cell in cells)
    assert "real-data extra" in cells[-1].source
