"""`lhm init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.cli.shared import ChapterName, plain_errors


def init(
    chapter: ChapterName,
    data: Annotated[Path, typer.Option(help="Your data file, with one row a visit or a person.")],
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.yml"),
    sheet: Annotated[str | None, typer.Option(help="The sheet, if a workbook has several.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Of a text file, if it is not UTF-8.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace that study file.")
    ] = False,
) -> None:
    """Write a commented study file from a data file's columns."""
    from lhm_helpers.chapters import find_chapter
    from lhm_helpers.study.template import write_template

    with plain_errors():
        blanks = write_template(
            chapter, find_chapter(chapter).study, data, out, sheet, encoding, overwrite
        )
    typer.echo(
        f"Wrote {out}. Check its guesses"
        + f", and fill in: {', '.join(blanks)}" * bool(blanks)
        + "."
    )
    typer.echo(f"Then: lhm check {chapter} {shlex.quote(str(out))}")
