"""Running a chapter: check the study, execute the notebook, and write the run's folder."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from lhm_helpers.errors import require_choice
from lhm_helpers.report.chapter import Chapter
from lhm_helpers.report.engine import Failure, execute
from lhm_helpers.report.folder import RunFolder, new_record, write_table
from lhm_helpers.report.notebook import SIZES, load_notebook, section_of, unavailable
from lhm_helpers.report.page import render
from lhm_helpers.tasks import write_atomically


@dataclass(frozen=True)
class Outcome:
    """The executed notebook, and why any section was skipped or failed."""

    notebook: NotebookNode
    skipped: dict[str, str]
    failures: dict[str, Failure]


def run_chapter(
    chapter: Chapter,
    study_file: Path | None,
    out: Path,
    size: str = "book",
    overwrite: bool = False,
    *,
    only: Collection[str] | None = None,
) -> Outcome:
    """Run a chapter on a study, or on its synthetic cohort. Nothing is written for a bad study.

    `only` keeps just those sections, which may be ones that only the book has.
    """
    require_choice("--size", size, SIZES)
    path = study_file or chapter.synthetic_study
    study = chapter.study.load(path)
    cohort = study.read()
    skipped = study.skipped(cohort) | ({} if study_file else unavailable())
    if only is not None:
        present = filter(None, map(section_of, load_notebook(chapter, False, {}).cells))
        skipped |= {name: "it was not asked for." for name in present if name not in only}
    notebook = load_notebook(chapter, study_file is not None, skipped)

    folder = RunFolder(out.resolve())
    parameters = study.model_dump(mode="json", exclude_none=True)
    record = new_record(chapter.name, size, parameters, study.files)
    record |= {"synthetic": study_file is None, "seed": study.seed}
    folder.claim(record, overwrite, [path, *study.files.values()])
    write_table(folder.individual / "set_aside.csv", cohort.set_aside)

    own = str(study_file.resolve()) if study_file else None
    executed, failures = execute(
        notebook, {"study_file": own, "size": size, "out": str(folder.path)}
    )
    write_atomically(folder.notebook(chapter.name), nbformat.writes(executed))
    write_atomically(folder.path / "report.html", render(executed))
    sections = {name: "complete" for name in map(section_of, executed.cells) if name}
    sections |= {name: f"skipped: {why}" for name, why in skipped.items()}
    sections |= {name: f"failed: {failure.reason}" for name, failure in failures.items()}
    folder.save_record(
        record | {"status": "failed" if failures else "complete", "sections": sections}
    )
    return Outcome(executed, skipped, failures)
