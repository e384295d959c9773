"""`lhm simulate`: a fresh synthetic cohort to practise on."""

import re
import secrets
from pathlib import Path

from lhm_helpers.errors import InputError, require_choice
from lhm_helpers.report.resources import synthetic_study
from lhm_helpers.synthetic.files import MAKERS


def write_cohort(chapter: str, out: Path, people: int | None, seed: int | None) -> int:
    """Write a chapter's data, truth and study file into a folder with nothing in it.

    Returns the seed.
    """
    require_choice("The chapter", chapter, MAKERS)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is in use. Choose a new or empty folder.")
    seed = secrets.randbelow(10**6) if seed is None else seed
    study = re.sub(
        r"\A#.*",
        f"# A synthetic cohort, from seed {seed}.",
        synthetic_study(chapter).read_text("utf-8") + f"seed: {seed}\n",
    )
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, text in (MAKERS[chapter](seed, people) | {"study.yml": study}).items():
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    return seed
