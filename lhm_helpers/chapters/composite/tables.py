"""The composite chapter's tables, and its figure of a score."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lhm_helpers.cohort.privacy import people_behind
from lhm_helpers.composite.comparison import LEAST_SQUARES
from lhm_helpers.composite.fit import CompositeFit
from lhm_helpers.composite.plots import plot_intervals
from lhm_helpers.composite.predictors import Problem, filled
from lhm_helpers.errors import listing
from lhm_helpers.report.markup import intervals, p_value


def outcomes(problem: Problem) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Outcome": problem.outcomes,
            "Higher is": np.where(problem.direction > 0, "worse", "better"),
            "Mean": np.nanmean(problem.y, axis=0),
            "SD": np.nanstd(problem.y, axis=0),
            "Missing": [f"{share:.1%}" for share in np.isnan(problem.y).mean(axis=0)],
        }
    )


def people_by_outcome(problem: Problem) -> pd.Series:
    """How many people have each outcome."""
    measured = pd.DataFrame(~np.isnan(problem.y), columns=problem.outcomes)
    return measured.groupby(problem.sample.person).any().sum()


def people_by_coefficient(problem: Problem, regressions: pd.DataFrame) -> pd.Series:
    """How many people are behind each row of `least_squares`, among those with its outcome."""
    layout, sample = problem.predictors, problem.sample
    values = filled(sample.whole, layout.design.terms, layout.ordinal)[0].iloc[sample.rows]
    covariates = dict(values.items())
    for name, levels in layout.ordinal.items():
        covariates[name] = pd.Series(pd.Categorical.from_codes(values[name].astype(int), levels))
    behind = [
        people_behind(
            terms,
            covariates,
            sample.person,
            ~np.isnan(problem.y[:, problem.outcomes.index(outcome)]),
        )
        for outcome, terms in regressions.groupby("outcome")["predictor"]
    ]
    return pd.concat(behind).sort_index()


def weights(summary: pd.DataFrame) -> pd.DataFrame:
    first, second = (summary[summary["part"] == part] for part in ("weight", "weight 2"))
    shown = pd.DataFrame({"Predictor": first["term"], "Weight": intervals(first)})
    return (
        shown.assign(**{"Weight in the second score": intervals(second)}) if len(second) else shown
    )


def draw_scores(fit: CompositeFit, suffix: str = "") -> None:
    """A new figure of one score's weights and loadings. The second score's suffix is " 2"."""
    standard, summary = fit.weights(), fit.summary()
    rows = max(len(fit.problem.predictors.names), len(fit.problem.outcomes))
    _, (left, right) = plt.subplots(1, 2, figsize=(7.4, 1 + 0.2 * rows))
    plot_intervals(standard[standard["part"] == f"weight{suffix}"], "Weight", left)
    plot_intervals(summary[summary["part"] == f"loading{suffix}"], "Loading", right)


def differences(explained: pd.DataFrame) -> pd.DataFrame:
    """The result of `explained_variance`, as percentage points from least squares."""
    models = dict(list(explained.groupby("model", sort=False)))
    plain = models.pop(LEAST_SQUARES)
    shown = {
        "Outcome": plain["outcome"].tolist(),
        "Least squares": [f"{each:.1%}" for each in plain["r2"]],
    }
    for name, rows in models.items():
        points = (100 * rows[["difference", "difference_lower", "difference_upper"]]).round(1) + 0.0
        shown[name] = ["{:.1f} ({:.1f} to {:.1f})".format(*row) for row in points.to_numpy()]
    return pd.DataFrame(shown | {"p": models["One score"]["p"].map(p_value).tolist()})


def verdict(explained: pd.DataFrame) -> str:
    """Where each composite model is clearly behind least squares."""
    sentences = []
    for name, rows in explained[explained["model"].str.contains("score")].groupby(
        "model", sort=False
    ):
        behind = rows.loc[rows["difference_upper"] < 0, "outcome"]
        where = f"{len(behind)} of {len(rows)} outcomes"
        if len(behind):
            where += f": {listing(behind)}"
        sentences.append(f"With {name.lower()}, the interval is wholly below zero for {where}.")
    return " ".join(sentences)
