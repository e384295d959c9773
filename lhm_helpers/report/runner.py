"""Running a chapter: check the study, execute the notebook, and write the run's folder."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from lhm_helpers.errors import require_choice
from lhm_helpers.report.chapter import Chapter
from lhm_helpers.report.claim import claim
from lhm_helpers.report.engine import Failure, Progress, execute
from lhm_helpers.report.folder import write_table
from lhm_helpers.report.notebook import SIZES, load_notebook, section_of, unavailable
from lhm_helpers.report.page import render
from lhm_helpers.report.record import new_record
from lhm_helpers.study.file import Study
from lhm_helpers.study.small_groups import without_small_categories
from lhm_helpers.tasks import write_atomically


@dataclass(frozen=True)
class Outcome:
    """The executed notebook, and why any section was skipped or failed.

    `draft` is the folder with this run's results, if an earlier run's were left in place.
    """

    notebook: NotebookNode
    skipped: dict[str, str]
    failures: dict[str, Failure]
    draft: Path | None


def _parameters(study: Study) -> dict[str, Any]:
    return study.model_dump(mode="json", exclude_none=True)


def _restate(study: Study, parameters: dict[str, Any]) -> dict[str, Any] | None:
    """Read recorded parameters as a study, which gives each key added since then its default."""
    try:
        return _parameters(study.model_validate(parameters | {"folder": study.folder}))
    except ValueError:
        return None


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
    analysed, merged = without_small_categories(study, cohort)
    skipped = analysed.skipped(merged) | ({} if study_file else unavailable())
    if only is not None:
        present = filter(None, map(section_of, load_notebook(chapter, False, {}).cells))
        skipped |= {name: "it was not asked for." for name in present if name not in only}
    notebook = load_notebook(chapter, study_file is not None, skipped)

    record = new_record(chapter.name, size, _parameters(study), study.files)
    record |= {"synthetic": study_file is None, "seed": study.seed}
    inputs = [path, *study.files.values()]
    with claim(out, record, overwrite, inputs, partial(_restate, study)) as held:

        def save(progress: Progress) -> None:
            write_atomically(held.draft.notebook(chapter.name), nbformat.writes(progress.notebook))
            write_atomically(held.draft.report, render(progress.notebook))
            sections = progress.sections | {
                name: f"skipped: {why}" for name, why in skipped.items()
            }
            held.save(record | {"status": progress.status, "sections": sections})

        write_table(held.draft.individual / "set_aside.csv", cohort.set_aside)
        held.save(record)
        if held.earlier:
            print(
                "The earlier results stay in place until their replacement is complete. "
                f"Until then, this run's are in {held.draft.path}",
                file=sys.stderr,
            )
        own = str(study_file.resolve()) if study_file else None
        parameters = {"study_file": own, "size": size, "out": str(held.draft.path)}
        executed, failures = execute(notebook, parameters, save)
    return Outcome(executed, skipped, failures, held.draft.path if held.earlier else None)
