"""What a checkout makes from its chapters: the book's source, the baselines, the paper tables.

Run as `python -m tools.publish book|baselines|paper`. The Makefile does.
"""

import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.report.notebook import load_notebook, section_of, tags
from lhm_helpers.report.page import STYLESHEET
from lhm_helpers.report.runner import run_chapter
from lhm_helpers.resources import resource
from lhm_helpers.tasks import write_atomically
from lhm_helpers.tasks.provenance import digest, imported_by, source_files
from tools.contents import in_book_order
from tools.evidence import coverage_page, evidence_page
from tools.reference import commands_page

CHECKED = "nbval-check-output"
_CHECKS_OR_SIZE = re.compile(r"\b(checks|size|by_size|kept)\b")


def _run(chapter: str, size: str, only: list[str] | None = None) -> tuple[NotebookNode, Path]:
    """A clean run, without the cell that holds this machine's paths."""
    out = resource("_build", "runs", f"{chapter}-{size}")
    outcome = run_chapter(find_chapter(chapter), None, out, size, overwrite=True, only=only)
    problems = [f"{name}: {failure.detail}" for name, failure in outcome.failures.items()]
    problems += [
        f"{name} was skipped: {why}"
        for name, why in outcome.skipped.items()
        if only is None or name in only
    ]
    notebook = outcome.notebook
    for cell in notebook.cells:
        logged = [output for output in cell.get("outputs", []) if output.get("name") == "stderr"]
        problems += [f"A warning reached the page: {output.text}" for output in logged]
    if problems:
        sys.exit("\n".join(problems))
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in tags(cell)]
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
    shutil.copytree(resource("book"), source / "book")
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
            elif "parameters" in tags(cell):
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

    A section that adds nothing to the validation table, and is the same at every size, is left
    out: the book's build runs that very code on that very data.
    """
    notebook = load_notebook(find_chapter(chapter), own_data=False, skipped={})
    after = next(k for k, cell in enumerate(notebook.cells) if "parameters" in tags(cell)) + 1
    notebook.cells.insert(after, nbformat.v4.new_code_cell('size = "quick"', id="quick-size"))
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    needed = {section_of(cell) for cell in code if _CHECKS_OR_SIZE.search(cell.source)} | {None}
    notebook.cells = [cell for cell in code if section_of(cell) in needed]
    return notebook


def baselines(*chapters: str) -> None:
    """Store each chapter's validation table, as text, for nbval to compare with."""
    for chapter in chapters or chapter_names():
        executed = {cell.id: cell for cell in _run(chapter, "quick")[0].cells}
        notebook = baseline_source(chapter)
        for cell in notebook.cells:
            if CHECKED in tags(cell):
                cell.execution_count, cell.outputs = 1, executed[cell.id].outputs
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
