"""The summary, notes and status of a fit found by Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.privacy import people_behind
from lhm_helpers.display.checks import Check
from lhm_helpers.display.table import Table
from lhm_helpers.numerics.newton import Maximum
from lhm_helpers.numerics.uncertainty import FEW_CLUSTERS, Uncertainty
from lhm_helpers.result import Fit, estimates_layout
from lhm_helpers.splines import WithSplines, of_a_spline

_REMEDIES = {
    "variance": "With few visits a person, set random to 'intercept'.",
    "association": "People's trajectories may differ too little, or events may be too few.",
    "f0": "The hazard may not be U-shaped in this marker, or events may be too few.",
    "f1": "The marker may drift steadily, with no equilibrium to return to.",
    "log_mu0": "The U-shape alone may account for the events, or a category may have none.",
    "a": "Successive measurements may be too far apart to resemble each other.",
}


@dataclass(frozen=True, repr=False, eq=False)
class NewtonFit(Fit, WithSplines):
    """A fit at the `point` that Newton's method found.

    Attributes:
        boundary: The parameters at the edge of their range. That is a valid maximum.
        slopes: How each row of the summary changes with the point.
    """

    boundary: tuple[str, ...]
    point: np.ndarray
    uncertainty: Uncertainty
    table: pd.DataFrame
    slopes: np.ndarray

    def _estimates(self) -> pd.DataFrame:
        return self.table

    def _people_by_term(self) -> pd.Series:
        sample = self.sample
        # A period stands for itself too, as it may have no measurement.
        period = np.append(sample.period, np.arange(len(sample.periods.person)))
        person = sample.periods.person[period]
        covariates = {name: each.iloc[period] for name, each in sample.covariates.items()}
        covariates["time"] = pd.Series(sample.time).reindex(range(len(period)))
        return people_behind(self.table["term"], covariates, person, person >= 0)

    def headline(self) -> Table:
        """The summary without the baseline hazard, or the basis of a spline."""
        summary = self.summary()
        curved = of_a_spline(summary["term"])
        shown = ~curved & ~summary["part"].str.endswith("log_baseline")
        shown &= ~summary["part"].isin(["covariance", "error_correlation"])
        caption = "Estimates, with 95% intervals."
        if curved.any():
            caption += " Splines are left to their curves."
        return Table.of(
            summary[shown], caption, estimates_layout, lambda: self._people_by_term()[shown]
        )

    def places(self, part: str, terms: list[str]) -> np.ndarray:
        """Where some terms are in the summary."""
        names = zip(self.table["part"], self.table["term"], strict=True)
        place = {name: k for k, name in enumerate(names)}
        return np.array([place[part, term] for term in terms], int)

    def _combined(self, part: str, terms: list[str], weights: np.ndarray) -> dict[str, np.ndarray]:
        rows = self.places(part, terms)
        estimate = weights @ self.table["estimate"].to_numpy()[rows]
        se = self.uncertainty.se(weights @ self.slopes[rows])
        lower, upper = self.uncertainty.interval(estimate, se)
        return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}

    def _checks(self) -> list[Check]:
        clusters = self.uncertainty.clusters
        if clusters is None:
            return []
        found = f"There are {clusters:,} clusters; the limit is {FEW_CLUSTERS}."
        return [Check("Clusters", found, clusters >= FEW_CLUSTERS, "Intervals may be too narrow.")]

    def _remarks(self) -> list[str]:
        notes = []
        if self.boundary:
            notes.append(f"At the edge of its range: {', '.join(self.boundary)}.")
        clusters = self.uncertainty.clusters
        if self.uncertainty.too_few_clusters:
            notes.append(
                f"{clusters} clusters are too few to trust the sandwich estimate, which needs "
                f"{FEW_CLUSTERS}. Each standard error is the larger of it and the ordinary one."
            )
        elif clusters:
            notes.append(f"Standard errors allow for correlation within {clusters:,} clusters.")
        return notes

    def _doubtful(self) -> bool:
        return not self.converged or self.uncertainty.too_few_clusters


def tabulate(
    names: Sequence[tuple[str, str]],
    estimate: np.ndarray,
    se: np.ndarray,
    uncertainty: Uncertainty,
    positive: np.ndarray,
) -> pd.DataFrame:
    """A summary table. The intervals of `positive` parameters are symmetric on the log scale."""
    with np.errstate(all="ignore"):
        ends = np.array(uncertainty.interval(estimate, se))
        ends = np.where(positive, estimate * np.exp((ends - estimate) / estimate), ends)
    parts, terms = zip(*names, strict=True)
    numbers = {"estimate": estimate, "se": se, "lower": ends[0], "upper": ends[1]}
    return pd.DataFrame({"part": parts, "term": terms, **numbers})


def explain(found: Maximum, names: Sequence[tuple[str, str]], slopes: np.ndarray) -> str:
    """A search's status, in words. `slopes` is the Jacobian of the named parameters."""
    if not found.failure:
        return "ok"
    if found.failure == "stalled":
        return "did not converge: the search stalled. Look for extreme values, or use fewer terms."
    with np.errstate(all="ignore"):
        share = np.abs(slopes @ found.weakest) / np.linalg.norm(slopes, axis=1)
    part, term = names[int(np.nan_to_num(share).argmax())]
    remedy = _REMEDIES.get(part, "Look for a category without events, or use fewer terms.")
    return f"did not converge: the data does not determine {term!r} in the {part} part. {remedy}"
