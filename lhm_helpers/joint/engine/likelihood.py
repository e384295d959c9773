"""The joint log-likelihood with delayed entry, and its derivatives."""

from dataclasses import replace
from typing import Any

import numpy as np

from lhm_helpers.cohort.sample import Sample
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.joint.engine.baseline import Baseline, Curves, Totals, penalised
from lhm_helpers.joint.engine.batch import Histories
from lhm_helpers.joint.engine.general.information import (
    add_scoring,
    normal_hessian,
    normal_parameters,
)
from lhm_helpers.joint.engine.general.rule import NEARBY
from lhm_helpers.joint.engine.integrals import Integrals, is_one_normal
from lhm_helpers.joint.engine.model import PersonDesign
from lhm_helpers.joint.engine.penalty import Penalty
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.joint.engine.steps import Steps
from lhm_helpers.numerics.newton import Local, secant_update


def whole_histories(sample: Sample) -> Histories:
    """Everyone's measurements and outcome."""
    edges, last = sample.visit_edges, sample.periods.edges[1:] - 1
    everyone = np.arange(len(last))
    return Histories(
        everyone, edges[:-1], edges[1:], sample.exit, sample.status, sample.after, last
    )


class Likelihood:
    """The sum over people of log f(measurements, outcome) - log P(event-free at entry).

    A call gives its derivatives, with any penalties. For one normal marker the Hessian is exact.
    Otherwise it is carried from call to call by secant updates, until `afresh` works it out again.
    """

    def __init__(
        self,
        design: PersonDesign,
        baseline: Baseline,
        sample: Sample,
        rule: Rule,
        penalty: Penalty,
    ) -> None:
        self.design, self.model, self.sample = design, design.model, sample
        self.baseline, self.rule, self.penalty = baseline.refined(rule.order), rule, penalty
        whole = whole_histories(sample)
        self.late = np.flatnonzero(~at_or_before(sample.entry, self.model.clock.origin))
        none = np.zeros(len(self.late), int)
        ends = {"end": sample.entry[self.late], "status": none, "after": np.full(len(none), np.nan)}
        waits = whole.take(self.late)._replace(visit_from=none, visit_to=none, **ends)
        histories = Histories(*map(np.append, whole, waits))
        self.sign = np.append(np.ones(len(whole.person)), none - 1.0)
        self.visits = design.visits(sample)
        self.integrals = Integrals(design, baseline, self.visits, histories, rule)
        self.exact = is_one_normal(self.model)
        # The last point with a Hessian, and the derivatives there without any penalty.
        self.carried: tuple[np.ndarray, Local] | None = None
        self._blur = 0.0

    def with_rule(self, rule: Rule) -> "Likelihood":
        return Likelihood(self.design, self.baseline, self.sample, rule, self.penalty)

    def totals(self, point: np.ndarray) -> tuple[float, Totals]:
        size = self.model.layout.size
        totals = Totals.empty(size, *self.baseline.levels(point[size:]).shape)
        return self.integrals.add_to(totals, point, self.sign), totals

    def plain(self, point: np.ndarray) -> Local:
        """Without penalties, and with as much of the Hessian as the integrals give."""
        return self.baseline.combine(point[self.model.layout.size :], *self.totals(point))

    def with_penalties(self, local: Local, point: np.ndarray) -> Local:
        if isinstance(self.baseline, Curves) and self.baseline.smoothing:
            local = penalised(local, point[self.model.layout.size :], self.baseline.penalty)
        return self.penalty.added(local, point)

    def penalties(self, point: np.ndarray) -> Local:
        """What they add."""
        nothing = Local(0.0, np.zeros(len(point)), np.zeros((len(point), len(point))))
        return self.with_penalties(nothing, point)

    def __call__(self, point: np.ndarray) -> Local:
        if self.exact:
            return self.with_penalties(self.plain(point), point)
        if self.carried is None:
            return self.afresh(point)
        local, (before, last) = self.plain(point), self.carried
        step, hessian = point - before, last.hessian
        # The rule's error blurs the value more than the gradient. So over a step that is short
        # enough for the two to agree, the value follows from the gradients.
        value = last.value + step @ (local.gradient + last.gradient) / 2
        is_short = abs(step @ hessian @ step) < 4 and abs(value - local.value - self._blur) < 1
        value = value if is_short else local.value + self._blur
        local, blur = Local(value, local.gradient, hessian), value - local.value
        gain = self.with_penalties(local, point).value - self.with_penalties(last, before).value
        if gain > -0.05 and local.finite:
            hessian = self._with_normal_block(hessian, point) if gain > 0.5 else hessian
            local = replace(
                local, hessian=secant_update(hessian, step, local.gradient - last.gradient)
            )
            self.carried, self._blur = (point, local), blur
        return self.with_penalties(local, point)

    def scoring(self, point: np.ndarray) -> Local:
        """The derivatives with a working Hessian: cheap, and sound far from the maximum."""
        if self.exact:
            return self(point)
        size = self.model.layout.size
        totals = Totals.empty(size, *self.baseline.levels(point[size:]).shape)
        value = add_scoring(totals, self.model, self._batches(point), point)
        if self.integrals.has_intervals:
            # Those batches give only the first factor of a history with an interval.
            value, exact = self.totals(point)
            totals = totals._replace(gradient=exact.gradient, level_gradient=exact.level_gradient)
        return self.with_penalties(self.baseline.combine(point[size:], value, totals), point)

    def _batches(self, point: np.ndarray) -> Any:
        return self.integrals.weighted(point, self.sign)

    def carry(self, point: np.ndarray, hessian: np.ndarray, renew: bool = False) -> Local:
        """Go on from a point, with a Hessian from elsewhere that has no penalties.

        `renew` works out the normal markers' part of it again.
        """
        hessian = self._with_normal_block(hessian, point) if renew else hessian
        self.carried, self._blur = (point, replace(self.plain(point), hessian=hessian)), 0.0
        return self.with_penalties(self.carried[1], point)

    def _with_normal_block(self, hessian: np.ndarray, point: np.ndarray) -> np.ndarray:
        chosen, hessian = normal_parameters(self.model), hessian.copy()
        if len(chosen):
            batches = self._batches(point)
            hessian[np.ix_(chosen, chosen)] = normal_hessian(self.model, batches, point)
        return hessian

    def hessian_rows(self, point: np.ndarray, local: Local, places: np.ndarray) -> np.ndarray:
        """Some rows of the Hessian, without penalties. `local` is what `plain` last gave, here."""
        if self.exact:
            return local.hessian[places]
        step = NEARBY / 50
        moved = (self.plain(point + step * (np.arange(len(point)) == k)) for k in places)
        return np.array([each.gradient - local.gradient for each in moved]) / step

    def afresh(self, point: np.ndarray) -> Local:
        """The derivatives with a Hessian that owes nothing to earlier calls."""
        local = self.plain(point)
        if not self.exact and local.finite:
            rest = np.setdiff1d(range(len(point)), normal_parameters(self.model))
            hessian = self._with_normal_block(np.zeros(local.hessian.shape), point)
            hessian[rest] = self.hessian_rows(point, local, rest)
            hessian[:, rest] += hessian[rest].T
            hessian[np.ix_(rest, rest)] /= 2
            local = Local(local.value, local.gradient, hessian)
            self.carried, self._blur = (point, local), 0.0
        return self.with_penalties(local, point)

    def person_scores(self, point: np.ndarray) -> np.ndarray:
        """Each person's contribution to the gradient, without penalties."""
        size, people = self.model.layout.size, len(self.sample.position)
        scores = self.integrals.scores(point)[1] * self.sign[:, None]
        whose = np.append(np.arange(people), self.late)
        if isinstance(self.baseline, Steps):
            local = self.baseline.combine(point[size:], *self.totals(point))
            scores = self.baseline.efficient(scores, self.sample, self.late, local)
        elif isinstance(self.baseline, Curves):
            scores = self.baseline.spread(scores, self.design.stratum[whose])
        scores[self.late] += scores[people:]
        return scores[:people]
