"""What the commands have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from lhm_helpers.errors import InputError

ChapterName = Annotated[str, typer.Argument(help="joint, stroke, calcium, composite or pooling.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier run in that folder.")
]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input gives its message and exit status 2, and no traceback."""
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
