"""Student notebooks without solutions, each with its own cohort, and an answer key to match.

Run as `python -m tools.course SEED... [CHAPTER...]`. `make course` does.
"""

import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.errors import InputError
from lhm_helpers.report.engine import execute
from lhm_helpers.report.notebook import load_notebook, section_of, tags
from lhm_helpers.report.page import render
from lhm_helpers.report.practice import write_cohort
from lhm_helpers.resources import resource

# A student's cohort is a fresh draw, so now and then it fails a check by chance.
_STOPS = "checks.require_pass()"


def _whole(chapter: str) -> NotebookNode:
    notebook = load_notebook(find_chapter(chapter), own_data=False, skipped={})
    notebook.cells = [cell for cell in notebook.cells if _STOPS not in cell.source]
    return notebook


def student_notebook(chapter: str) -> NotebookNode:
    """The chapter on the cohort in a folder beside it, with an empty cell for each solution."""
    notebook = _whole(chapter)
    for place, cell in enumerate(notebook.cells):
        if "solution" in tags(cell):
            notebook.cells[place] = new_code_cell("# Your answer", id=cell.id)
        elif "parameters" in tags(cell):
            cell.source = cell.source.replace(
                "study_file = None", f'study_file = "{chapter}/study.yml"'
            )
    return notebook


def answer_key(chapter: str, study: Path) -> str:
    """A page of the chapter's exercises, solved for one cohort."""
    notebook = _whole(chapter)
    set_up = [
        cell for cell in notebook.cells if cell.cell_type == "code" and section_of(cell) is None
    ]
    exercises = [cell for cell in notebook.cells if section_of(cell) == "exercises"]
    title = nbformat.v4.new_markdown_cell(f"{notebook.cells[0].source.splitlines()[0]}: answers")
    notebook.cells = [*set_up, *exercises]
    for cell in set_up:
        cell.source = "" if cell.source == "checks" else cell.source
    executed, failures = execute(notebook, {"study_file": str(study.resolve())})
    for failure in failures.values():
        raise InputError(f"The answers for {study} could not be worked out. {failure.detail}")
    executed.cells = [title, *executed.cells[-len(exercises) :]]
    return render(executed)


def make_course(out: Path, seed: int, chapter: str) -> None:
    """Write one student's notebook, cohort and answers for one chapter. What is there is kept."""
    student, answers = (out / part / str(seed) for part in ("students", "answers"))
    if not (student / chapter).exists():
        write_cohort(find_chapter(chapter), student / chapter, None, seed)
        nbformat.write(student_notebook(chapter), student / f"{chapter}.ipynb")
    answers.mkdir(parents=True, exist_ok=True)
    (answers / f"{chapter}.html").write_text(
        answer_key(chapter, student / chapter / "study.yml"), encoding="utf-8"
    )


if __name__ == "__main__":
    named = [each for each in sys.argv[1:] if not each.isdigit()]
    try:
        for seed in (int(each) for each in sys.argv[1:] if each.isdigit()):
            for chapter in named or chapter_names():
                make_course(resource("_build", "course"), seed, chapter)
    except InputError as error:
        sys.exit(str(error))
