"""`lhm simulate`: a fresh synthetic cohort to practise on."""

import re
import secrets
from pathlib import Path

from lhm_helpers.errors import InputError
from lhm_helpers.report.chapter import Chapter
from lhm_helpers.report.folder import writing_to


def write_cohort(chapter: Chapter, out: Path, people: int | None, seed: int | None) -> int:
    """Write a chapter's data, truth and study file into a folder with nothing in it.

    Returns the seed.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is in use. Choose a new or empty folder.")
    seed = secrets.randbelow(10**6) if seed is None else seed
    study = re.sub(
        r"\A#.*",
        f"# A synthetic cohort, from seed {seed}.",
        chapter.synthetic_study.read_text("utf-8") + f"seed: {seed}\n",
    )
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        for name, text in (chapter.simulate(seed, people) | {"study.yml": study}).items():
            (out / name).write_text(text, encoding="utf-8")
    return seed
