"""The stroke chapter's results, laid out for reading."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, EVENT, Cohort
from lhm_helpers.cohort.describe import summarise
from lhm_helpers.cohort.privacy import people_behind
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.prediction.model import at_risk
from lhm_helpers.report.markup import intervals, p_value
from lhm_helpers.stroke.comparison import BACKWARD, LANDMARK_COX, MODELS
from lhm_helpers.stroke.estimate import outcomes
from lhm_helpers.stroke.fit import BackwardFit
from lhm_helpers.stroke.imputation import factors
from lhm_helpers.stroke.pipeline import Plan


def by_outcome(plan: Plan, cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """Each factor's latest value at each landmark, by whether the event followed before tau."""
    values, people, table = factors(cohort, names), cohort.people, {}
    event = (people["event"] == EVENT).to_numpy() & at_or_before(people["event_time"], plan.tau)
    for landmark in plan.landmarks:
        rows = at_or_before(cohort.time, landmark) & at_risk(cohort, landmark)[cohort.person]
        latest = values[rows].groupby(cohort.person[rows]).last()
        for label, chosen in [("event", event), ("none", ~event)]:
            group = latest[chosen[latest.index]]
            table[f"At {landmark:g}: {label}"] = column = {"People": f"{len(group):,}"}
            for name in names:
                column |= summarise(name, group[name], values[name])
    return pd.DataFrame(table).fillna("").rename_axis("Factor").reset_index()


def people_by_term(fit: BackwardFit, plan: Plan) -> pd.Series:
    """How many people are behind each row of the summary, among those known to be in its part."""
    sample, behind = fit.sample, []
    _, status, survived = outcomes(sample.exit, sample.status, plan.tau)
    members = {"event": status == EVENT, "competing": status == COMPETING, "survivors": survived}
    markers = [marker.name for marker in fit.predictor.structure.markers.each]
    covariates = {name: values.iloc[sample.person] for name, values in sample.covariates.items()}
    for part, terms in fit.summary().groupby("part")["term"]:
        who, _, marker = part.partition(": ")
        rows = np.ones(len(sample.person), bool)
        if marker:
            rows = members[who][sample.person] & ~np.isnan(sample.y[:, markers.index(marker)])
        behind.append(people_behind(terms, covariates, sample.person, rows))
    return pd.concat(behind).sort_index()


def welch(tests: pd.DataFrame, markers: Sequence[str]) -> pd.DataFrame:
    """The Welch tests, and which factors became markers."""
    tests = tests.set_index("factor")
    shown = tests.map(p_value).rename(columns=str.capitalize)
    shown["Marker"] = np.where(tests.index.isin(markers), "yes", "")
    return shown.rename_axis("Factor").reset_index()


def terms(chosen: pd.DataFrame) -> pd.DataFrame:
    """Each marker's covariates: one column, if the parts share them."""
    shown = chosen.replace("", "none")
    if (shown["event"] == shown["survivors"]).all():
        return shown[["marker", "event"]].set_axis(["Marker", "Covariates"], axis="columns")
    return shown.set_axis(["Marker", "With the event", "Survivors"], axis="columns")


def event_time_effects(summary: pd.DataFrame) -> pd.DataFrame:
    """How each marker's line depends on the event time, among those who have the event."""
    rows = summary[summary["part"].str.startswith("event: ")]
    level, slope = (
        rows[rows["term"] == term].drop_duplicates("part", keep="last") for term in ("T", "time:T")
    )
    shown = {"Marker": level["part"].str.removeprefix("event: ").to_numpy()}
    return pd.DataFrame(
        shown | {"On the level": intervals(level), "On the slope": intervals(slope)}
    )


def _cells(scores: pd.DataFrame, metric: str, places: int) -> pd.Series:
    rows = scores[scores["metric"] == metric].set_index(["landmark", "model"])
    form = f"{{:.{places}f}}"
    text = [
        f"{form} ({form} to {form})".format(*r)
        for r in rows[["estimate", "lower", "upper"]].to_numpy()
    ]
    return pd.Series(text, index=rows.index, dtype=object)


def _laid_out(scores: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    every = pd.MultiIndex.from_product([scores["landmark"].unique(), MODELS])
    table = pd.DataFrame({name: cells.reindex(every) for name, cells in columns.items()})
    table.iloc[:, 0] = table.iloc[:, 0].fillna("could not be fitted")
    table.index = every.set_levels([f"{time:g}" for time in every.levels[0]], level=0)
    return table.fillna("").rename_axis(["Landmark", "Model"]).reset_index()


def ranking(held_out: pd.DataFrame, apparent: pd.DataFrame | None = None) -> pd.DataFrame:
    """The AUC of each model, and its paired difference from the backward model's."""
    columns = {"Held-out AUC": _cells(held_out, "auc", 2)}
    if apparent is not None:
        columns["Apparent AUC"] = _cells(apparent, "auc", 2)
    columns["Held out, less Backward's"] = _cells(held_out, "auc_difference", 3)
    return _laid_out(held_out, columns)


def accuracy(held_out: pd.DataFrame) -> pd.DataFrame:
    """The Brier score and the calibration ratio of each model."""
    columns = {"Brier score": _cells(held_out, "brier", 3)}
    columns["Less Backward's"] = _cells(held_out, "brier_difference", 4)
    columns["Predicted over observed"] = _cells(held_out, "ratio", 2)
    return _laid_out(held_out, columns)


def risk_groups(held_out: pd.DataFrame, apparent: pd.DataFrame) -> pd.DataFrame:
    """How well the backward model's thresholds sort people."""
    frames = []
    for label, scores in [("held out", held_out), ("apparent", apparent)]:
        columns = {
            m.capitalize(): _cells(scores, m, 2) for m in ("sensitivity", "specificity", "youden")
        }
        frame = pd.DataFrame(columns).droplevel("model").rename_axis("Landmark").reset_index()
        frames.append(frame.assign(Sample=label))
    table = pd.concat(frames).sort_values("Landmark", kind="stable")
    table["Landmark"] = table["Landmark"].map("{:g}".format)
    return table[["Landmark", "Sample", "Sensitivity", "Specificity", "Youden"]]


def counts(scores: pd.DataFrame) -> str:
    """Who was scored at each landmark, in words."""
    return " ".join(
        f"At time {row.landmark:g}, {row.people:,} people are scored, with {row.cases:,} events"
        + (
            f"; {row.unscored:,} more lack a measurement that a model needs."
            if row.unscored
            else "."
        )
        for row in scores.drop_duplicates("landmark").itertuples()
    )


def verdict(scores: pd.DataFrame, rival: str = LANDMARK_COX) -> str:
    """Whether the backward model ranks people better than a rival, in words."""
    gaps = scores[(scores["metric"] == "auc_difference") & (scores["model"] == rival)]
    sentences = {
        f"{BACKWARD} ranks people better than {rival}": gaps["upper"] < 0,
        f"{BACKWARD} ranks people worse than {rival}": gaps["lower"] > 0,
        f"{BACKWARD} and {rival} do not clearly differ": gaps["lower"] * gaps["upper"] <= 0,
    }
    return " ".join(
        f"{words} at {_times(gaps.loc[rows, 'landmark'])}."
        for words, rows in sentences.items()
        if rows.any()
    )


def _times(landmarks: pd.Series) -> str:
    *others, last = (f"{time:g}" for time in landmarks)
    return f"times {', '.join(others)} and {last}" if others else f"time {last}"
