"""The one Cox fit, and what a fitted Cox model reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lhm_helpers.numerics.newton import Local, maximise
from lhm_helpers.numerics.uncertainty import Uncertainty
from lhm_helpers.result import Fit
from lhm_helpers.survival.ties import count_until, tied

NOT_CONVERGED = "did not converge. Look for a category without events, or use fewer covariates."


class CoxEstimates(NamedTuple):
    """Log hazard ratios in the covariates' own units, and the log partial likelihood there."""

    gamma: np.ndarray
    se: np.ndarray
    loglik: float
    converged: bool


def fit_cox(
    entry: np.ndarray,
    leave: np.ndarray,
    event: np.ndarray,
    x: np.ndarray,
    *,
    ties: Literal["breslow", "efron"],
    ridge: float = 0.0,
    cluster: pd.Series | None = None,
) -> CoxEstimates:
    """Maximise Cox's partial likelihood, less ridge * |gamma|^2 / 2 with x in standard deviations.

    Each row is at risk after its `entry`, up to and including its `leave`. When d events tie,
    Breslow's rule keeps them all in the risk set, and Efron's takes k / d of them out for the kth.
    Given each row's `cluster`, standard errors are from the sandwich estimate.
    """
    scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    x = (x - x.mean(axis=0)) / scale
    times, which, counts = np.unique(tied(leave[event]), return_inverse=True, return_counts=True)
    since, until = count_until(times, entry), count_until(times, leave)
    at = np.repeat(np.arange(len(times)), counts)
    gone = np.zeros(len(at))
    if ties == "efron":
        gone = (np.arange(len(at)) - (counts.cumsum() - counts)[at]) / counts[at]

    def by_time(index: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(index, each, len(times) + 1) for each in values.T])

    def risk_sets(gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's relative hazard; and at each event, their total and the weighted mean of x."""
        risk = np.exp(x @ gamma)
        weighted = risk[:, None] * np.column_stack([np.ones(len(x)), x])
        present = (by_time(until, weighted) - by_time(since, weighted))[:0:-1].cumsum(axis=0)[::-1]
        sums = present[at] - gone[:, None] * by_time(which, weighted[event])[at]
        return risk, sums[:, 0], sums[:, 1:] / sums[:, :1]

    def while_at_risk(values: np.ndarray) -> np.ndarray:
        """For each row, the sum of a value over the events whose risk sets it is in."""
        passed = np.append(0.0, np.bincount(at, values).cumsum())
        sums = passed[until] - passed[since]
        sums[event] -= np.bincount(at, gone * values)[which]
        return sums

    def scores(gamma: np.ndarray) -> np.ndarray:
        """Each row's share of the gradient, without the ridge."""
        risk, total, means = risk_sets(gamma)
        expected_means = np.column_stack([while_at_risk(each / total) for each in means.T])
        shares = risk[:, None] * (expected_means - x * while_at_risk(1 / total)[:, None])
        shares[event] += x[event] - by_time(at, means)[which] / counts[which, None]
        return shares

    def evaluate(gamma: np.ndarray) -> Local:
        risk, total, means = risk_sets(gamma)
        expected = while_at_risk(1 / total)
        value = (x[event] @ gamma).sum() - np.log(total).sum() - ridge * gamma @ gamma / 2
        gradient = x[event].sum(axis=0) - means.sum(axis=0) - ridge * gamma
        hessian = means.T @ means - (x.T * risk * expected) @ x - ridge * np.eye(len(gamma))
        return Local(value, gradient, hessian)

    start = np.zeros(x.shape[1])
    if len(start) == 0:
        return CoxEstimates(start, start, float(evaluate(start).value), True)
    # A trial step may overflow, and the search rejects it.
    with np.errstate(all="ignore"):
        found = maximise(evaluate, start, tolerance=1e-10)
    if found.failure:
        return CoxEstimates(found.point / scale, np.full(len(start), np.nan), np.nan, False)
    # The search takes its last short step without evaluating the end of it.
    top = evaluate(found.point)
    uncertainty = Uncertainty(np.linalg.inv(-top.hessian))
    if cluster is not None and cluster.nunique() > 1:
        uncertainty = uncertainty.clustered(scores(found.point), cluster)
    se = uncertainty.se(np.eye(len(start)))
    loglik = top.value + ridge * found.point @ found.point / 2
    return CoxEstimates(found.point / scale, se / scale, float(loglik), True)


@dataclass(frozen=True, repr=False, eq=False)
class CoxFit(Fit):
    """A fitted Cox model. Its summary has log hazard ratios, and `loglik` is a partial one.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> lhm.fit_carry_forward_cox(cohort, "y", "age").summary()["term"].tolist()
        ['value', 'age']
    """

    names: Sequence[tuple[str, str]]
    estimate: np.ndarray
    se: np.ndarray
    remarks: Sequence[str]

    @property
    def _clusters(self) -> int | None:
        people = self.sample.people
        count = people["cluster"].nunique() if "cluster" in people else 1
        return count if count > 1 else None

    def _estimates(self) -> pd.DataFrame:
        uncertainty = Uncertainty(np.empty(0), clusters=self._clusters)
        lower, upper = uncertainty.interval(self.estimate, self.se)
        table = pd.DataFrame(list(self.names), columns=["part", "term"])
        return table.assign(estimate=self.estimate, se=self.se, lower=lower, upper=upper)

    def _remarks(self) -> list[str]:
        notes = list(self.remarks)
        if self._clusters:
            notes.append(f"Standard errors allow for correlation within {self._clusters} clusters.")
        return notes

    def _evidence(self) -> str:
        return f"log partial likelihood {self.loglik:.2f}"
