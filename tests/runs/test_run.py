"""`lhm run` as a user meets it."""

import html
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
from lhm_helpers.synthetic.process import Process

MARKER = "=<script>alert(1)</script> $x_$"
STUDY = f"""\
data: visits.csv
columns: {{id: Patient, time: yrs, event_time: stop, event: status,
  cluster: kin, age_at_entry: began}}
event_value: dead
markers: [constant, '{MARKER}']
covariates: [began, Sex (reported)]
strata: [Sex (reported)]
interactions: [[Sex (reported), yrs]]
spline: {{began: 2}}
table_by: status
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
def printed(study):
    result = lhm_run(study)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def out(study, printed):
    return study / "out"


def text_of(out):
    """The report without its code and its markup."""
    page = re.sub("<details>.*?</details>", "", (out / "report.html").read_text(), flags=re.DOTALL)
    return html.unescape(re.sub("<[^>]*>", "", page[page.index("<body") :]))


@pytest.mark.notebook
def test_the_report_opens_with_its_findings_and_the_terminal_has_its_verdict(out, printed):
    headings = re.findall("<h2>(.*?)</h2>", (out / "report.html").read_text())
    assert (headings[0], headings[-1]) == ("Findings", "Methods")
    findings = text_of(out).partition("The cohort")[0]
    assert f"Is any of constant, {MARKER} linked to the event status = dead?" in findings
    ratio = pd.read_csv(out / "tables" / "associations.csv")["hazard_ratio_per_sd"][3]
    assert f"the hazard ratio is {ratio:.2f} (" in findings
    assert "interactions in its trajectory are: Sex (reported)[T.woman]:time" in findings
    # The strongest marker, which is not the first, is followed through every section.
    assert f"From {MARKER}, the mean risk" in findings
    assert f"Through which part of ageing does {MARKER} act?" in findings
    assert set(pd.read_csv(out / "tables" / "shared_effects.csv")["marker"]) == {f"'{MARKER}"}
    verdict = json.loads((out / "run.json").read_text())["verdict"]
    assert verdict[0] == "Use these results with caution."
    assert any("no estimate: constant" in reason for reason in verdict)
    assert all(line in findings and line in printed for line in verdict)


@pytest.mark.notebook
def test_the_report_is_no_lesson_and_ends_in_a_methods_paragraph(out):
    text = text_of(out)
    assert "Each marker gets its own joint model" not in text
    methods = text.partition("\nMethods\n")[2]
    for words in ["Sex (reported) by time", "natural spline of began (2 df)", "Biometrics 53:330"]:
        assert words in methods
    assert f"lhm-helpers {lhm.__version__} on Python" in methods


@pytest.mark.notebook
def test_a_spline_is_a_curve_and_table_1_is_split_and_has_age(out):
    assert "spline(" not in text_of(out)
    assert (out / "figures" / "splines.png").is_file()
    table = pd.read_csv(out / "tables" / "cohort.csv").set_index("Characteristic")
    assert list(table) == ["alive", "dead", "Everyone"]
    assert "began, mean (SD)" in table.index


@pytest.mark.notebook
def test_the_saved_notebook_is_the_analysis_alone_with_the_studys_parameters(out, study):
    cells = nbformat.read(out / "joint.ipynb", as_version=4).cells
    first, *others = [cell.source for cell in cells if cell.cell_type == "code" and cell.source]
    exec(first, parameters := {})
    assert parameters["markers"] == ["constant", MARKER]
    assert parameters["data"] == str(study / "visits.csv")
    assert not re.search(r"\b(run|findings|book)\b", "".join(others))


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
    assert table["marker"].tolist() == ["constant"] * 3 + [f"'{MARKER}"] * 3
    assert (table["status"] == "ok").tolist() == [False] * 3 + [True] * 3
    covariates = ["began", "Sex (reported)"]
    cohort = JointStudy.load(study / "study.yml").read()
    trajectory, hazard = lhm.terms(
        ["time", *covariates],
        covariates,
        spline={"began": 2},
        interactions=[["Sex (reported)", "time"]],
    )
    fit = lhm.fit_joint(cohort, (MARKER, trajectory), hazard)
    assert table["estimate"][3] == pytest.approx(fit.row("association", "value")["estimate"])


@pytest.mark.notebook
def test_ids_are_only_under_individual(out):
    named = {
        path.relative_to(out).as_posix()
        for path in out.rglob("*")
        if path.is_file() and b"SECRET" in path.read_bytes()
    }
    own = [
        "risks",
        "risk_curves",
        "predicted_markers",
        "effects",
        "set_aside",
        "set_aside_featured",
    ]
    assert named == {f"individual/{name}.csv" for name in own}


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
        chapters.with_parameters(notebook, {"sise": "quick"})


@pytest.mark.parametrize("chapter", chapter_names())
@pytest.mark.parametrize("own_data", [False, True])
def test_each_section_needs_only_the_set_up(chapter, own_data, tmp_path):
    """No section reads a name that only another section defines."""
    whole = chapters.load_notebook(find_chapter(chapter), own_data, {})
    for section in chapters.sections_in(whole):
        cells = [
            cell for cell in whole.cells if section in (chapters.sections_of(cell) or [section])
        ]
        code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
        (tmp_path / f"{section}.py").write_text(code)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0


def test_without_the_real_data_extra_that_section_becomes_a_notice(monkeypatch):
    monkeypatch.setattr(chapters, "find_spec", lambda name: None)
    cells = chapters.load_notebook(find_chapter("joint"), False, chapters.unavailable()).cells
    assert "public_data.pbc()" not in "".join(cell.source for cell in cells)
    assert "real-data extra" in cells[-1].source
