"""The normal markers of a batch: their density, and what they say about the random effects.

At one visit their errors have covariance R, and P is the inverse of the part that was measured.
"""

from typing import NamedTuple

import numpy as np

from lhm_helpers.joint.engine.general.coefficients import Coefficients
from lhm_helpers.joint.engine.model import Model, Visits
from lhm_helpers.numerics.ragged import inverse_roots, outer, outer_sums, sums, times


class Conditional(NamedTuple):
    """Given the normal markers, u has this `mean` and `covariance`, and `log` is their density's.

    The log density is pull'b - b'(curvature)b / 2, and terms without b.
    """

    log: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    pull: np.ndarray
    curvature: np.ndarray
    precision: np.ndarray  # P, for each pattern of measured markers


class NormalRows:
    """A row of `features` for each visit, with every normal marker's side by side."""

    def __init__(
        self, model: Model, own: Coefficients, visits: Visits, owner: np.ndarray, visit: np.ndarray
    ) -> None:
        self.model, self.effects, self.count = model, own.effects, len(own.multipliers)
        y = np.array([visits.measured[k].y[visit] for k in model.normal])
        y = y.reshape(len(model.normal), len(visit)).T
        some = ~np.isnan(y).all(axis=1)
        seen, visit = ~np.isnan(y[some]), visit[some]
        self.owner, self.y = owner[some], np.nan_to_num(y[some])
        self.features = np.zeros((len(visit), own.size))
        self.of_marker = np.zeros((own.size, len(model.normal)))
        for place, k in enumerate(model.normal):
            rows = visits.features[k][visit][:, own.used[k]]
            self.features[:, own.columns[k]] = rows * seen[:, [place]]
            self.of_marker[own.columns[k], place] = 1.0
        bits = seen @ 2 ** np.arange(seen.shape[1])
        _, first, self.pattern = np.unique(bits, return_index=True, return_inverse=True)
        self.measured = outer(seen[first], seen[first])
        # A history's visits with one pattern share P, so the sums of their products will do.
        kinds = max(len(first), 1)
        groups, self.group = np.unique(self.owner * kinds + self.pattern, return_inverse=True)
        self.group_owner, self.group_pattern = np.divmod(groups, kinds)
        self.group_visits = np.bincount(self.group, minlength=len(groups))
        random = self.features[:, : self.effects].copy()
        self.products = outer_sums(self.group, random, random, len(groups))

    def weighted_errors(self, precision: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """By visit, the errors e if each history has these coefficients, and P e."""
        errors = self.y - (self.features * values[self.owner]) @ self.of_marker
        if len(precision) == 1:
            return errors, errors @ precision[0]
        return errors, times(precision[self.pattern], errors)

    def pull(self, weighted: np.ndarray) -> np.ndarray:
        """Each history's gradient in its coefficients."""
        return sums(self.owner, self.features * (weighted @ self.of_marker.T), self.count)

    def conditional(self, point: np.ndarray, fixed: np.ndarray) -> Conditional:
        covariance, root = self.model.error_covariance(point), self.model.root(point)
        parts = np.where(self.measured, covariance, np.eye(len(covariance)))
        inverse, log_root = inverse_roots(parts)
        precision = inverse.mT @ inverse * self.measured
        errors, weighted = self.weighted_errors(precision, fixed)
        constant = log_root - np.trace(self.measured, axis1=1, axis2=2) * np.log(2 * np.pi) / 2
        by_visit = constant[self.pattern] - np.einsum("vk,vk->v", errors, weighted) / 2

        of_marker = self.of_marker[: self.effects]
        by_effect = (of_marker @ precision @ of_marker.T)[self.group_pattern]
        curvature = sums(self.group_owner, self.products * by_effect, self.count)
        pull = self.pull(weighted)[:, : self.effects]
        inverse, log_root = inverse_roots(root.T @ curvature @ root + np.eye(self.effects))
        spread, along = inverse.mT @ inverse, pull @ root
        mean = times(spread, along)
        log = np.bincount(self.owner, by_visit, self.count) + log_root + (along * mean).sum(1) / 2
        return Conditional(log, mean, spread, pull, curvature, precision)

    def error_scores(
        self, precision: np.ndarray, weighted: np.ndarray, covariance: np.ndarray
    ) -> np.ndarray:
        """Twice each history's gradient in R, from P e at b's mean, and b's covariance."""
        of_marker, own = self.of_marker[: self.effects], precision[self.group_pattern]
        spread = of_marker.T @ (self.products * covariance[self.group_owner]) @ of_marker
        expected = own @ spread @ own - self.group_visits[:, None, None] * own
        observed = outer_sums(self.owner, weighted, weighted, self.count)
        return observed + sums(self.group_owner, expected, self.count)
