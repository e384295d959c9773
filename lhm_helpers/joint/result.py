"""The summary, notes and status of a fit found by Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.numerics.newton import Maximum
from lhm_helpers.numerics.uncertainty import FEW_CLUSTERS, Uncertainty
from lhm_helpers.result import Fit

_REMEDIES = {
    "variance": "With few visits a person, set random to 'intercept'.",
    "association": "People's trajectories may differ too little, or events may be too few.",
    "f0": "The hazard may not be U-shaped in this marker, or events may be too few.",
    "f1": "The marker may drift steadily, with no equilibrium to return to.",
    "log_mu0": "The U-shape alone may account for the events, or a category may have none.",
    "a": "Successive measurements may be too far apart to resemble each other.",
}


@dataclass(frozen=True, repr=False, eq=False)
class NewtonFit(Fit):
    """`boundary` names the parameters at the edge of their range. That is a valid maximum."""

    boundary: tuple[str, ...]
    point: np.ndarray
    uncertainty: Uncertainty
    table: pd.DataFrame

    def _estimates(self) -> pd.DataFrame:
        return self.table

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
