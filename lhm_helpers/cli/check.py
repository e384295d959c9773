"""`lhm check`."""

from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.cli.shared import ChapterName, plain_errors


def check(
    chapter: ChapterName, study: Annotated[Path, typer.Argument(help="A study file.")]
) -> None:
    """Show what is read, what is set aside, and whether the data can support the model.

    Nothing is fitted or written. The exit status is 2 for a study that cannot be used, and 1 if a
    part of it could not be fitted.
    """
    from lhm_helpers.chapters import find_chapter
    from lhm_helpers.study.preflight import Preflight

    with plain_errors():
        preflight = Preflight(find_chapter(chapter).study.load(study))
        for line in preflight.lines():
            typer.echo(line)
    if preflight.problems:
        raise typer.Exit(1)
