"""What a checkout makes from its chapters: the book's source, the baselines, the paper tables.

Run as `python -m tools.publish book|baselines|paper`. The Makefile does.
"""

import shutil
import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.report.engine import execute
from lhm_helpers.report.notebook import (
    INJECTED,
    REPORT,
    SIZE,
    read_notebook,
    sections_of,
    tags,
    with_parameters,
)
from lhm_helpers.report.page import STYLESHEET
from lhm_helpers.report.runner import run_chapter
from lhm_helpers.resources import resource
from lhm_helpers.tasks import write_atomically
from lhm_helpers.tasks.provenance import digest, imported_by, source_files
from tools.contents import in_book_order
from tools.evidence import coverage_page, evidence_page
from tools.reference import commands_page

CHECKED, NO_ROWS = "nbval-check-output", "no-rows"


def _require_clean(notebook: NotebookNode, problems: list[str]) -> None:
    """Stop if there are any problems, or if a warning reached a page."""
    for cell in notebook.cells:
        logged = [output for output in cell.get("outputs", []) if output.get("name") == "stderr"]
        problems += [f"A warning reached the page: {output.text}" for output in logged]
    if problems:
        sys.exit("\n".join(problems))


def _executed(guide: Path) -> NotebookNode:
    """A guide that is a Jupytext file, with its results."""
    progress = execute(jupytext.read(guide))
    _require_clean(progress.notebook, [failure.detail for failure in progress.failures.values()])
    return progress.notebook


def _run(chapter: str, size: str, only: list[str] | None = None) -> tuple[NotebookNode, Path]:
    """A clean run, without the cells that serve only the run, or hold this machine's paths."""
    out = resource("_build", "runs", f"{chapter}-{size}")
    outcome = run_chapter(find_chapter(chapter), None, out, size, overwrite=True, only=only)
    problems = [f"{name}: {failure.detail}" for name, failure in outcome.failures.items()]
    problems += [
        f"{name} was skipped: {why}"
        for name, why in outcome.skipped.items()
        if only is None or name in only
    ]
    notebook = outcome.progress.notebook
    _require_clean(notebook, problems)
    notebook.cells = [cell for cell in notebook.cells if {INJECTED, REPORT}.isdisjoint(tags(cell))]
    return notebook, out


def inputs(chapter: str) -> list[Path]:
    """Every file that a chapter's results depend on."""
    notebook = find_chapter(chapter).notebook
    modules = imported_by(notebook) | {run_chapter.__module__}
    folders = [
        ("data_synthetic", chapter),
        ("notebooks", "paper", chapter),
        ("notebooks", "reference"),
    ]
    data = [path for parts in folders for path in sorted(resource(*parts).glob("*.*"))]
    return [notebook, *source_files(modules), *data, resource("constraints.txt")]


def _for_the_book(chapter: str) -> tuple[NotebookNode, Path]:
    """A chapter's run at the book's size: the last one, if none of its inputs has changed since."""
    out = resource("_build", "runs", f"{chapter}-book")
    kept = out.with_name(f"{out.name}-{digest(inputs(chapter))}.ipynb")
    if not (kept.exists() and out.exists()):
        for earlier in out.parent.glob(f"{out.name}-*.ipynb"):
            earlier.unlink()
        write_atomically(kept, nbformat.writes(_run(chapter, "book")[0]))
    return nbformat.read(kept, as_version=4), out


def book() -> None:
    """Lay out the prose pages and the executed chapters for Jupyter Book."""
    source = resource("_build", "source")
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(resource("book"), source / "book", ignore=shutil.ignore_patterns("*.py"))
    for guide in sorted(resource("book").glob("*.py")):
        nbformat.write(_executed(guide), source / "book" / f"{guide.stem}.ipynb")
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(resource(name), source)
    shutil.copy(STYLESHEET, source / "book" / "static")
    (source / "notebooks").mkdir()
    runs = {}
    for chapter in in_book_order():
        notebook, runs[chapter] = _for_the_book(chapter)
        for cell in notebook.cells:
            if "solution" in tags(cell):
                cell.metadata.tags.append("hide-cell")
                prompts = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide it"}
                cell.metadata["mystnb"] = prompts
            elif "hide-input" in tags(cell) and not cell.outputs:
                cell.metadata.tags.append("remove-cell")
        nbformat.write(notebook, source / "notebooks" / f"{chapter}.ipynb")
    pages = {
        "reference": commands_page(),
        "evidence": evidence_page(runs),
        "coverage": coverage_page(),
    }
    for name, text in pages.items():
        (source / "book" / f"{name}.md").write_text(text, encoding="utf-8")


def baseline_source(chapter: str) -> NotebookNode:
    """A chapter as nbval runs it, at the quick size.

    It has only the sections that add to the validation table, and of those only the cells up to
    the last that does. The book's build runs the rest.
    """
    record = find_chapter(chapter)
    notebook = with_parameters(read_notebook(record, [REPORT]), record.sizes.get("quick", {}))
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    last = {
        name: place
        for place, cell in enumerate(code)
        for name in sections_of(cell)
        if "evidence" in tags(cell) and NO_ROWS not in tags(cell)
    }
    size = nbformat.v4.new_code_cell(f'import os\n\nos.environ["{SIZE}"] = "quick"', id="size")
    notebook.cells = [size] + [
        cell
        for place, cell in enumerate(code)
        if not sections_of(cell) or any(place <= last.get(name, -1) for name in sections_of(cell))
    ]
    return notebook


def baselines(*chapters: str) -> None:
    """Store each chapter's validation table, as text, for nbval to compare with."""
    for chapter in chapters or chapter_names():
        notebook = baseline_source(chapter)
        progress = execute(deepcopy(notebook))
        if progress.failures:
            sys.exit("\n".join(failure.detail for failure in progress.failures.values()))
        for cell, executed in zip(notebook.cells, progress.notebook.cells, strict=True):
            if CHECKED in tags(cell):
                cell.execution_count, cell.outputs = 1, executed.outputs
                for output in cell.outputs:
                    output.data = {"text/plain": output.data["text/plain"]}
        nbformat.write(notebook, resource("tests", "baselines", f"{chapter}.ipynb"))


def paper(*chapters: str) -> None:
    """Keep the tables of each chapter's run at the paper's size, with that run's record."""
    for chapter in chapters or chapter_names():
        record = find_chapter(chapter)
        names, sections = record.paper_tables, list(record.paper_sections)
        _, out = _run(chapter, "paper", sections)
        kept = resource("notebooks", "paper", chapter)
        kept.mkdir(parents=True, exist_ok=True)
        for path in [out / "run.json", *(out / "tables" / f"{name}.csv" for name in names)]:
            shutil.copy(path, kept)


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {
        "book": book,
        "baselines": baselines,
        "paper": paper,
    }
    commands[sys.argv[1]](*sys.argv[2:])
