"""The `lhm` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier run in that folder.")
]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("lhm-helpers"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Longitudinal Health Models: run a chapter of the book on your own cohort."""


@app.command()
def run(
    chapter: Annotated[
        str, typer.Argument(help="The chapter: joint, stroke, calcium, composite or pooling.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report, tables and figures.")],
    study: Annotated[
        Path | None, typer.Argument(help="A study file. Without one, the synthetic cohort.")
    ] = None,
    size: Annotated[
        str, typer.Option(help="quick, book or paper: how much resampling and simulation to do.")
    ] = "book",
    overwrite: Overwrite = False,
) -> None:
    """Run a chapter, and write its report.

    The exit status is 2 for a study that cannot be used, and 1 if a section did not finish.
    """
    from lhm_helpers.report.runner import run_chapter

    with _plain_errors():
        outcome = run_chapter(chapter, study, out, size, overwrite)
    for name, why in outcome.skipped.items():
        typer.echo(f"Skipped the {name} section: {why}", err=True)
    for name, failure in outcome.failures.items():
        typer.echo(f"The {name} section did not finish. {failure.detail}", err=True)
    typer.echo(f"Wrote {out / 'report.html'}")
    if outcome.failures:
        raise typer.Exit(1)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A saved model, such as a run's model.json.")],
    visits: Annotated[Path, typer.Argument(help="A CSV file with the model's columns.")],
    out: Annotated[Path, typer.Option(help="The folder for the risks and figures.")],
    plots: Annotated[int, typer.Option(min=0, help="Draw a figure for this many people.")] = 50,
    overwrite: Overwrite = False,
) -> None:
    """Give each person's risk, interval and risk group at each of their visits."""
    from lhm_helpers.report.patients import predict_patients

    with _plain_errors():
        risks = predict_patients(model, visits, out, plots, overwrite)
    for why, count in risks.loc[risks["risk"].isna(), "status"].value_counts().items():
        typer.echo(f"Visits with no risk: {count:,} ({why})", err=True)
    if (risks["figure"] == "").any():
        typer.echo(f"Only the first {plots:,} people have a figure. --plots draws more.", err=True)
    typer.echo(f"Wrote {out / 'individual' / 'risks.csv'}")
