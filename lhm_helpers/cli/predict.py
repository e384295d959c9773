"""`lhm predict`."""

from pathlib import Path
from typing import Annotated

import typer

from lhm_helpers.cli.shared import Overwrite, plain_errors


def predict(
    model: Annotated[Path, typer.Argument(help="A saved model, such as a run's model.json.")],
    visits: Annotated[Path, typer.Argument(help="A file with the model's columns.")],
    out: Annotated[Path, typer.Option(help="The folder for the risks and figures.")],
    study: Annotated[
        Path | None, typer.Option(help="A study file, whose options say how to read the visits.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if a workbook has several.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Of text that is not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    plots: Annotated[int, typer.Option(min=0, help="Draw a figure for this many people.")] = 50,
    overwrite: Overwrite = False,
) -> None:
    """Give each person's risk, interval and risk group at each of their visits."""
    from lhm_helpers.report.patients import predict_patients

    with plain_errors():
        risks = predict_patients(
            model, visits, out, plots, overwrite, study, sheet=sheet, encoding=encoding
        )
    for why, count in risks.loc[risks["risk"].isna(), "status"].value_counts().items():
        typer.echo(f"Visits with no risk: {count:,} ({why})", err=True)
    if (risks["figure"] == "").any():
        typer.echo(f"Only the first {plots:,} people have a figure. --plots draws more.", err=True)
    typer.echo(f"Wrote {out / 'individual' / 'risks.csv'}")
