"""The integral for any markers, with its gradient.

Given the normal markers, u is normal. Everything else depends on u only through a few
combinations, so u = mean + gain @ z + a normal remainder, and only z needs a rule. The gradient
follows from Fisher's identity, which needs each row's slope times (1, z), averaged over the
posterior.
"""

from typing import NamedTuple

import numpy as np

from lhm_helpers.cohort.cohort import expand_runs
from lhm_helpers.joint.engine.baseline import Baseline, Totals
from lhm_helpers.joint.engine.batch import Batch, Posterior
from lhm_helpers.joint.engine.general.coefficients import Coefficients
from lhm_helpers.joint.engine.general.normal import Conditional, NormalRows
from lhm_helpers.joint.engine.general.rows import HazardRows, MarkerRows, Rows
from lhm_helpers.joint.engine.general.rule import FittedRule
from lhm_helpers.joint.engine.model import Model, PersonDesign, Visits
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.numerics.ragged import inverse_roots, outer, outer_sums, row_products, sums, times


class Solved(NamedTuple):
    """A batch's posterior: u's `covariance`, and what the gradient is made of."""

    logs: np.ndarray
    conditional: Conditional
    coefficients: np.ndarray  # their posterior mean
    covariance: np.ndarray
    weighted_errors: np.ndarray  # P e by visit, at the posterior mean
    pull: np.ndarray  # the gradient in each history's coefficients
    weights: np.ndarray  # each row's curvature at the mode
    scores: np.ndarray


class General:
    """An `Integral` that adds only the gradient."""

    @staticmethod
    def at_once(model: Model, rule: Rule) -> int:
        """How many histories to put in a batch. Its arrays should stay in the processor's cache."""
        return int(np.clip(12_000 // (model.effects[-1].stop + 2 * rule.nodes), 50, 1000))

    def __init__(
        self, design: PersonDesign, baseline: Baseline, visits: Visits, batch: Batch, rule: Rule
    ) -> None:
        self.model, self.baseline = design.model, baseline
        model, histories = self.model, batch.histories
        self.person, self.level_set = histories.person, batch.level_set
        self.own = Coefficients.of(design, self.person)
        seen = expand_runs(histories.visit_from, histories.visit_to - histories.visit_from)
        self.normal = NormalRows(model, self.own, visits, *seen)
        others = [k for k in range(len(model.trajectories)) if k not in model.normal]
        self.groups: list[Rows] = [
            *(MarkerRows(model, k, self.own, visits, *seen) for k in others),
            *(HazardRows(design, cause, self.own, batch) for cause in range(model.causes)),
        ]
        self.rule = FittedRule(self.groups, self.person, rule)
        self._conditional: tuple[np.ndarray, np.ndarray, Conditional] | None = None

    def _given_normal(self, point: np.ndarray) -> tuple[np.ndarray, Conditional]:
        """Each history's fixed coefficients, and u given its normal markers."""
        key = point[: self.model.layout.gamma.start]
        if self._conditional is None or not np.array_equal(key, self._conditional[0]):
            fixed = self.own.fixed(point[self.model.layout.beta])
            self._conditional = key.copy(), fixed, self.normal.conditional(point, fixed)
        return self._conditional[1:]

    def _gain(self, point: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """How u moves with each entry of z, one a row. The first group's combinations come last."""
        effects = self.own.effects
        span = np.vstack([each.span(point, effects) for each in self.groups])
        if not 0 < len(span) < effects:
            normal_last = np.argsort(self.normal.of_marker[:effects].any(axis=1), kind="stable")
            span = np.eye(effects)[normal_last[: max(len(span), 1)]]
        span = span / np.maximum(np.linalg.norm(span, axis=1, keepdims=True), 1e-150)
        span = span @ self.model.root(point)
        across = span @ covariance
        # A combination that cannot vary gets a row of zeros.
        inverse = inverse_roots(across @ span.T + 1e-12 * np.eye(len(span)))[0]
        return inverse[:, ::-1] @ across

    def to_coefficients(self, group: Rows, point: np.ndarray) -> np.ndarray:
        """The matrix that turns a group's features into a column for each coefficient."""
        return np.eye(self.own.size)[group.columns] * group.factors(point)[:, None]

    def _solve(self, point: np.ndarray, derivatives: bool) -> Solved | np.ndarray:
        count, effects = len(self.person), self.own.effects
        fixed, conditional = self._given_normal(point)
        root, gain = self.model.root(point), self._gain(point, conditional.covariance)
        dimensions = gain.shape[1]
        # The coefficients are (1, z) @ table, apart from the remainder.
        table = np.zeros((count, 1 + dimensions, self.own.size))
        table[:, 0] = fixed
        table[:, :, :effects] = np.concatenate([conditional.mean[:, None], gain], axis=1) @ root.T
        lines = []
        for group in self.groups:
            by_feature = table.take(group.columns, axis=2) * group.factors(point)
            lines.append(row_products(group.owner, group.features, by_feature))
            lines[-1][:, 0] += group.offset(point)
        start, loadings = (each.copy() for each in np.hsplit(np.concatenate(lines), [1]))

        grid = self.rule.grid(start, loadings, point)
        logs = conditional.log + grid.log
        if not derivatives:
            return logs

        moments = self.rule.slope_moments(grid)
        levels = self.baseline.levels(point[self.model.layout.size :]).shape[1]
        scores, pulls = np.zeros((count, self.model.layout.size + levels)), np.zeros(table.shape)
        for group, place, slopes in zip(self.groups, self.rule.places, grid.slopes, strict=True):
            by_feature = outer_sums(group.owner, moments[place], group.features, count)
            pulls += by_feature @ self.to_coefficients(group, point)
            of_factors = np.einsum("izj,izj->ij", by_feature, table.take(group.columns, axis=2))
            own = grid.predictor[place], slopes, grid.posterior
            group.add_scores(scores, point, own, moments[place, 0], of_factors)
        return self._with_normal(point, logs, gain, table, pulls, grid.weights, scores)

    def _with_normal(
        self,
        point: np.ndarray,
        logs: np.ndarray,
        gain: np.ndarray,
        table: np.ndarray,
        pulls: np.ndarray,
        weights: np.ndarray,
        scores: np.ndarray,
    ) -> Solved:
        """Finish the scores. `pulls` is the mean of (1, z) times the rows' gradient."""
        model, layout, effects = self.model, self.model.layout, self.own.effects
        (fixed, conditional), root = self._given_normal(point), model.root(point)
        # Stein's identity again: these are E[z], and E[z z'] - I.
        moments = pulls[:, :, :effects] @ table[:, 1:, :effects].mT
        shift, change = moments[:, 0], (moments[:, 1:] + moments[:, 1:].mT) / 2
        mean = conditional.mean + times(gain.mT, shift)
        covariance = conditional.covariance + gain.mT @ (change - outer(shift, shift)) @ gain

        values = fixed.copy()
        values[:, :effects] = mean @ root.T
        weighted = self.normal.weighted_errors(conditional.precision, values)[1]
        of_normal = self.normal.pull(weighted)
        pull = of_normal + pulls[:, 0]
        scores[:, layout.beta] = pull[:, self.own.local] * self.own.multipliers

        with_root = root @ covariance
        of_root = outer(of_normal[:, :effects], mean) - conditional.curvature @ with_root
        to_u = np.concatenate([conditional.mean[:, None], gain], axis=1)
        of_root += pulls[:, :, :effects].mT @ to_u
        scores[:, layout.root] = of_root[:, *model.triangle]

        of_errors = self.normal.error_scores(conditional.precision, weighted, with_root @ root.T)
        row, column, place = model.error_triangle
        scores[:, place] = (of_errors @ model.error_root(point))[:, row, column]
        return Solved(logs, conditional, values, covariance, weighted, pull, weights, scores)

    def solved(self, point: np.ndarray) -> Solved:
        found = self._solve(point, True)
        assert isinstance(found, Solved)
        return found

    def logs(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(self._solve(point, False))

    def scores(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = self.solved(point)
        return found.logs, found.scores

    def posterior(self, point: np.ndarray) -> Posterior:
        found, root = self.solved(point), self.model.root(point)
        return Posterior(
            found.coefficients[:, : self.own.effects], root @ found.covariance @ root.T
        )

    def add_gradient(self, totals: Totals, scores: np.ndarray, weight: np.ndarray) -> None:
        size = self.model.layout.size
        totals.gradient[:] += weight @ scores[:, :size]
        of_levels = weight[:, None] * scores[:, size:]
        totals.level_gradient[:] += sums(self.level_set, of_levels, len(totals.level_gradient))

    def add_to(self, totals: Totals, point: np.ndarray, weight: np.ndarray) -> np.ndarray:
        logs, scores = self.scores(point)
        self.add_gradient(totals, scores, weight)
        return logs
