"""The `lhm` command."""

import shlex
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


Chapter = Annotated[str, typer.Argument(help="joint, stroke, calcium, composite or pooling.")]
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
def init(
    chapter: Chapter,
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
    from lhm_helpers.report.template import write_template

    with _plain_errors():
        blanks = write_template(chapter, data, out, sheet, encoding, overwrite)
    typer.echo(
        f"Wrote {out}. Check its guesses"
        + f", and fill in: {', '.join(blanks)}" * bool(blanks)
        + "."
    )
    typer.echo(f"Then: lhm check {chapter} {shlex.quote(str(out))}")


@app.command()
def check(chapter: Chapter, study: Annotated[Path, typer.Argument(help="A study file.")]) -> None:
    """Show what is read, what is set aside, and whether the data can support the model.

    Nothing is fitted or written. The exit status is 2 for a study that cannot be used, and 1 if a
    part of it could not be fitted.
    """
    from lhm_helpers.report.preflight import Preflight

    with _plain_errors():
        preflight = Preflight(chapter, study)
        for line in preflight.lines():
            typer.echo(line)
    if preflight.problems:
        raise typer.Exit(1)


@app.command()
def simulate(
    chapter: Chapter,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the files.")],
    people: Annotated[
        int | None, typer.Option(min=20, max=500_000, help="How many. By default, as in the book.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default, a fresh one.")] = None,
) -> None:
    """Write a synthetic cohort, with its truth and its study file."""
    from lhm_helpers.report.practice import write_cohort

    with _plain_errors():
        seed = write_cohort(chapter, out, people, seed)
    typer.echo(f"Wrote {out / 'study.yml'} and its data, from seed {seed}.")


@app.command()
def run(
    chapter: Chapter,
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
    from lhm_helpers.cluster import use_scheduler
    from lhm_helpers.report.runner import run_chapter

    with _plain_errors(), use_scheduler(scheduler):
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
    visits: Annotated[Path, typer.Argument(help="A file with the model's columns.")],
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
