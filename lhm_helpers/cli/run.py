"""`lhm run`."""

from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.cli.shared import ChapterName, Overwrite, plain_errors


def run(
    chapter: ChapterName,
    out: Annotated[Path, typer.Option(help="The folder for the report, tables and figures.")],
    study: Annotated[
        Path | None, typer.Argument(help="A study file. Without one, the synthetic cohort.")
    ] = None,
    size: Annotated[
        str, typer.Option(help="quick, book or paper: how much resampling and simulation to do.")
    ] = "book",
    overwrite: Overwrite = False,
    scheduler: Annotated[
        str | None,
        typer.Option(help="A Dask scheduler's address. By default, this machine's cores."),
    ] = None,
) -> None:
    """Run a chapter, and write its report.

    The exit status is 2 for a study that cannot be used, and 1 if a section did not finish.
    """
    from lhm_helpers.chapters import find_chapter
    from lhm_helpers.report.runner import run_chapter
    from lhm_helpers.tasks.cluster import use_scheduler

    with plain_errors(), use_scheduler(scheduler):
        outcome = run_chapter(find_chapter(chapter), study, out, size, overwrite)
    for name, why in outcome.skipped.items():
        typer.echo(f"Skipped the {name} section: {why}", err=True)
    for name, failure in outcome.failures.items():
        typer.echo(f"The {name} section did not finish. {failure.detail}", err=True)
    typer.echo(f"Wrote {out / 'report.html'}")
    if outcome.failures:
        raise typer.Exit(1)
