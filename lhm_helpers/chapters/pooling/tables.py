"""The pooling chapter's tables. None gives an extreme, or an average of a small group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.describe import summarise
from lhm_helpers.cohort.privacy import SMALLEST_GROUP
from lhm_helpers.pooling.fitted import PooledFit
from lhm_helpers.pooling.measurements import study_labels
from lhm_helpers.report.markup import intervals


def _visits(cohort: Cohort) -> pd.DataFrame:
    age = age_at_visits(cohort, np.zeros(len(cohort.person), bool))
    return pd.DataFrame(
        {
            "study": study_labels(cohort).to_numpy()[cohort.person],
            "person": cohort.person,
            "age": age,
        }
    )


def studies(cohort: Cohort, covariates: Sequence[str]) -> pd.DataFrame:
    """A row for each study: its size, the ages that hold nine tenths of its visits, and its
    make-up.
    """
    rows, facts = [], {name: cohort.constant(name) for name in covariates}
    for name, visits in _visits(cohort).groupby("study", sort=False):
        members = visits["person"].unique()
        rows.append(row := {"Study": name, "People": len(members), "Visits": len(visits)})
        if len(members) >= SMALLEST_GROUP:
            row["Ages (middle 90%)"] = "{:.0f} to {:.0f}".format(
                *visits["age"].quantile([0.05, 0.95])
            )
            for label, everyone in facts.items():
                row |= summarise(label, everyone.iloc[members], everyone)
    return pd.DataFrame(rows)


def gaps(cohort: Cohort, markers: Sequence[str]) -> pd.DataFrame:
    empty = pd.DataFrame({name: np.isnan(cohort.numbers(name)) for name in markers})
    return (
        100 * empty.groupby(_visits(cohort)["study"].rename("Study"), sort=False).mean()
    ).reset_index()


def ages(cohort: Cohort) -> pd.DataFrame:
    """Visits by study and five years of age, where there are enough people."""
    visits = _visits(cohort)
    counts = visits.groupby(["study", visits["age"] // 5 * 5], sort=False)["person"].agg(
        visits="size", people="nunique"
    )
    return counts[counts["people"] >= SMALLEST_GROUP].reset_index()


def spreads(summary: pd.DataFrame) -> pd.DataFrame:
    headings = {
        "person sd, level": "SD of people's levels",
        "person sd, slope": "SD of their slopes, a year",
        "error shape": "Shape of the error",
    }
    shown = {label: intervals(summary[summary["term"] == term]) for term, label in headings.items()}
    return pd.DataFrame(
        {"Marker": summary.loc[summary["term"] == "error shape", "part"].tolist()} | shown
    )


def settings(fit: PooledFit, name: str) -> dict[str, Any]:
    """Values of a covariate to draw trajectories at: its commonest few, or else its quartiles."""
    values = fit.sample.cohort.constant(name)
    counts = values.value_counts()
    chosen = sorted(counts[counts >= SMALLEST_GROUP].index[:6])
    if not columns.is_text(values) and len(counts) > 6:
        chosen = sorted({float(f"{value:.3g}") for value in values.quantile([0.25, 0.75])})
    return {
        f"{name}: {value if isinstance(value, str) else format(value, 'g')}": value
        for value in chosen
    }


def _pair(table: pd.DataFrame) -> pd.Series:
    return (table["first"] + " and " + table["second"]).rename("Pair")


def marker_pairs(table: pd.DataFrame) -> pd.DataFrame:
    text = [
        f"{round(r, 2) + 0.0:.2f} (p = {p:.2f})" * pd.notna(p)
        for r, p in zip(table["observed"], table["p"], strict=True)
    ]
    wide = table.assign(text=text).pivot_table("text", _pair(table), "when", "first", sort=False)
    return wide.rename(columns=str.capitalize).reset_index()


def study_pairs(table: pd.DataFrame) -> pd.DataFrame:
    text = [f"{p:.2f}" * pd.notna(p) for p in table["p"]]
    return (
        table.assign(text=text)
        .pivot_table("text", _pair(table), "marker", "first", sort=False)
        .reset_index()
    )


def imputed(cohort: Cohort, frame: pd.DataFrame, markers: Sequence[str]) -> pd.DataFrame:
    """For each marker: how many values were observed and imputed, and their means."""
    rows, draws = [], frame["draw"].nunique()
    for name in markers:
        seen, every = cohort.column(name).dropna(), frame[name].dropna()
        count = len(every) // draws - len(seen)
        mean = (every.sum() / draws - seen.sum()) / count if count >= SMALLEST_GROUP else np.nan
        rows.append(
            [name, len(seen), seen.mean(), count, mean, int(frame[name].isna().sum() // draws)]
        )
    return pd.DataFrame(
        rows, columns=["Marker", "Observed", "Their mean", "Imputed", "Imputed mean", "Left empty"]
    )


def moved(complete: PooledFit, reduced: PooledFit, marker: str) -> pd.DataFrame:
    """The chance that each fixed effect in one fit is above its mean in another, as a grid."""
    before, after = (
        each.idata["posterior"]["fixed"].sel(marker=marker) for each in (complete, reduced)
    )
    chance = (after >= before.mean(["chain", "draw"])).mean(["chain", "draw"]).to_series()
    names = chance.index.str.replace("^age", "Intercept:age", regex=True).str.partition(":")
    grid = pd.DataFrame(
        {
            "Term": names.get_level_values(2),
            "of": names.get_level_values(0),
            "chance": chance.to_numpy(),
        }
    )
    grid["of"] = grid["of"].str.replace(r".*\[T\.(.*)\]", r"\1", regex=True)
    return (
        grid.replace({"Term": {"": "level"}})
        .pivot_table("chance", "Term", "of", sort=False)
        .reset_index()
    )


def recovered(values: pd.DataFrame) -> pd.DataFrame:
    """How well hidden values came back, for people with and without other values of the marker."""
    errors = values.assign(
        model=(values["mean"] - values["real"]) ** 2,
        plain=(values["overall"] - values["real"]) ** 2,
    )
    groups = errors.groupby(["marker", errors["ever_measured"].map({True: "Yes", False: "No"})])
    table = (
        groups.size().to_frame("Hidden values").rename_axis(["Marker", "Measured at other ages"])
    )
    table["Covered"] = groups["covered"].mean().map("{:.1%}".format)
    table["Our error"], table["Error of the overall mean"] = (
        np.sqrt(groups["model"].mean()),
        np.sqrt(groups["plain"].mean()),
    )
    return table.reset_index()
