"""`lhm simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.cli.shared import ChapterName, plain_errors


def simulate(
    chapter: ChapterName,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the files.")],
    people: Annotated[
        int | None, typer.Option(min=20, max=500_000, help="How many. By default, as in the book.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default, a fresh one.")] = None,
) -> None:
    """Write a synthetic cohort, with its truth and its study file."""
    from lhm_helpers.chapters import find_chapter
    from lhm_helpers.report.practice import write_cohort

    with plain_errors():
        seed = write_cohort(find_chapter(chapter), out, people, seed)
    typer.echo(f"Wrote {out / 'study.yml'} and its data, from seed {seed}.")
