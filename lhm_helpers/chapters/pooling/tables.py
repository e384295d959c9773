"""The pooling chapter's tables. None gives an extreme, or an average of a small group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.describe import summarise
from lhm_helpers.cohort.privacy import (
    SMALLEST_GROUP,
    WITHHELD,
    people_behind,
    shared_range,
    withheld_rows,
)
from lhm_helpers.pooling.fitted import PooledFit
from lhm_helpers.pooling.measurements import study_labels
from lhm_helpers.report.markup import intervals, marked

_MOST_CURVES = 6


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
    """Each study's size, the ages that hold nine tenths of its visits, and its make-up."""
    rows, facts = [], {name: cohort.constant(name) for name in covariates}
    for name, visits in _visits(cohort).groupby("study", sort=False):
        members = visits["person"].unique()
        low, high = visits["age"].quantile([0.05, 0.95])
        row = {"Study": name, "People": len(members), "Visits": len(visits)}
        row["Ages (middle 90%)"] = f"{low:.0f} to {high:.0f}"
        for label, everyone in facts.items():
            row |= summarise(label, everyone.iloc[members], everyone)
        rows.append(row)
    return pd.DataFrame(rows).astype({"Visits": "Int64"})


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


def percentages(table: pd.DataFrame) -> pd.DataFrame:
    """`gaps`, to read."""
    return marked(table.round(1)).astype(str)


def age_grid(fit: PooledFit) -> np.ndarray:
    """Whole years of age, from the tenth youngest person to the tenth oldest."""
    low, high = shared_range(fit.ages, fit.sample.person)
    return np.arange(round(low), round(high) + 1.0)


def _measured(fit: PooledFit) -> dict[str, np.ndarray]:
    return {name: ~np.isnan(fit.sample.cohort.numbers(name)) for name in fit.scaling.markers}


def _people(fit: PooledFit, visits: np.ndarray) -> int:
    return len(np.unique(fit.sample.person[visits]))


def _groups(fit: PooledFit) -> dict[tuple[str, str], np.ndarray]:
    """A mask of the visits in each window and each study."""
    study, window = _visits(fit.sample.cohort)["study"].to_numpy(), fit.model.window(fit.ages)
    groups = {("window", name): window == k for k, name in enumerate(fit.model.window_names)}
    return groups | {("study", name): study == name for name in fit.scaling.studies}


def people_by_term(fit: PooledFit) -> pd.Series:
    """How many people are behind each row of the summary, among those with its marker."""
    cohort, summary, groups = fit.sample.cohort, fit.summary(), _groups(fit)
    covariates = {name: cohort.constant(name).iloc[cohort.person] for name in fit.scaling.columns}
    behind = pd.Series(fit.people, summary.index)
    for marker, measured in _measured(fit).items():
        terms = summary.loc[summary["part"] == marker, "term"]
        of_reference = ["Intercept", "age", *(f"age {name}" for name in fit.model.window_names)]
        own = people_behind(terms, covariates, cohort.person, measured, of_reference)
        for window in fit.model.window_names:
            within = terms.str.endswith((f"age {window}", f"sd, {window}"))
            own[within] = own.clip(upper=_people(fit, measured & groups["window", window]))
        behind[terms.index] = own
    return behind


def people_by_ratio(fit: PooledFit, ratios: pd.DataFrame) -> list[int]:
    """How many people are behind each variance ratio of `error_checks`."""
    measured, groups = _measured(fit), _groups(fit)
    return [
        _people(fit, measured[row.marker] & groups[row.by, row.group])
        for row in ratios.itertuples()
    ]


def beyond_quantile(fit: PooledFit, quantiles: pd.DataFrame) -> pd.Series:
    """How many measurements lie at or beyond each quantile of `error_checks`."""
    counts = {marker: measured.sum() for marker, measured in _measured(fit).items()}
    tail = np.minimum(quantiles["share"], 1 - quantiles["share"])
    return np.ceil(tail * quantiles["marker"].map(counts))


def trajectories(
    fit: PooledFit, study: str | None = None, at: dict[str, Any] | None = None
) -> pd.DataFrame:
    """`fit.trajectories` on `age_grid`, with how many such `people` had each marker measured.

    A covariate of many values is a slope, to which everyone contributes.
    """
    cohort = fit.sample.cohort
    alike = np.ones(len(cohort.person), bool) if study is None else _groups(fit)["study", study]
    for name, value in (at or {}).items():
        values = cohort.constant(name)
        if values.nunique() <= _MOST_CURVES or columns.is_text(values):
            alike = alike & (values == value).to_numpy()[cohort.person]
    people = {marker: _people(fit, alike & each) for marker, each in _measured(fit).items()}
    table = fit.trajectories(age_grid(fit).tolist(), study=study, at=at)
    return table.assign(people=table["marker"].map(people))


def curves_by_study(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The saved trajectories of each study that has any, with "" for a typical study."""
    return dict(list(table[~withheld_rows(table)].groupby("study", sort=False)))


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
    chosen = sorted(counts[counts >= SMALLEST_GROUP].index[:_MOST_CURVES])
    if not columns.is_text(values) and len(counts) > _MOST_CURVES:
        chosen = sorted({float(f"{value:.3g}") for value in values.quantile([0.25, 0.75])})
    return {
        f"{name}: {value if isinstance(value, str) else format(value, 'g')}": value
        for value in chosen
    }


def _pair(table: pd.DataFrame) -> pd.Series:
    return (table["first"] + " and " + table["second"]).rename("Pair")


def marker_pairs(table: pd.DataFrame) -> pd.DataFrame:
    text = [
        "" if pd.isna(p) else f"{round(r, 2) + 0.0:.2f} (p = {p:.2f})"
        for r, p in zip(table["observed"], table["p"], strict=True)
    ]
    wide = table.assign(text=text).pivot_table("text", _pair(table), "when", "first", sort=False)
    return wide.rename(columns=str.capitalize).reset_index()


def study_pairs(table: pd.DataFrame) -> pd.DataFrame:
    text = table["p"].map("{:.2f}".format, na_action="ignore").fillna("")
    text = text.mask(withheld_rows(table), WITHHELD)
    return (
        table.assign(text=text)
        .pivot_table("text", _pair(table), "marker", "first", sort=False)
        .reset_index()
    )


def people_by_marker(fit: PooledFit) -> list[int]:
    """How many people have each marker."""
    return [_people(fit, measured) for measured in _measured(fit).values()]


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


def chances(grid: pd.DataFrame) -> pd.DataFrame:
    """`moved`, to read."""
    return grid.set_index("Term").map("{:.2f}".format, na_action="ignore").reset_index()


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
