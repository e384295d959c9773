"""Many likelihood integrals, in batches, with events that may be known only within an interval."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lhm_helpers.cohort.cohort import first_of_each
from lhm_helpers.joint.engine.baseline import Baseline, Curves, Totals
from lhm_helpers.joint.engine.batch import Batch, Histories, Integral, Posterior
from lhm_helpers.joint.engine.general.integral import General
from lhm_helpers.joint.engine.model import Model, PersonDesign, Visits
from lhm_helpers.joint.engine.one_normal import OneNormal
from lhm_helpers.joint.engine.rules import Rule

MOST_COMPILED_EFFECTS = 2


def is_one_normal(model: Model) -> bool:
    """Whether the compiled kernel, which also gives the exact Hessian, can take a model."""
    return (
        not model.several and model.normal == [0] and model.effects[0].stop <= MOST_COMPILED_EFFECTS
    )


@dataclass(frozen=True)
class _Block:
    """Some histories, each as a sum of parts whose events are at known times.

    An event within an interval has a part for each node of a rule over that interval, which sums
    its density to P(event in the interval). Any other history is one part.
    """

    place: slice
    integral: Integral
    owner: np.ndarray
    log_weight: np.ndarray
    level_set: np.ndarray

    @property
    def has_intervals(self) -> bool:
        return bool(self.log_weight.any())

    def summed(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the parts' logs: each history's, and each part's share of it."""
        if not self.has_intervals:
            return logs, np.ones(len(logs))
        first, logs = first_of_each(self.owner), logs + self.log_weight
        peak = np.maximum.reduceat(logs, first)
        terms = np.exp(logs - peak[self.owner])
        total = np.add.reduceat(terms, first)
        return peak + np.log(total), terms / total[self.owner]

    def mean(self, share: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each history's average over its parts."""
        if not self.has_intervals:
            return values
        return np.add.reduceat((values.T * share).T, first_of_each(self.owner))


def _in_parts(
    design: PersonDesign, baseline: Baseline, histories: Histories
) -> tuple[Histories, np.ndarray, np.ndarray]:
    """The parts, whose each is, and their log weights."""
    within = histories.after < histories.end
    exact = np.flatnonzero(~within)
    if not within.any():
        return histories, exact, np.zeros(len(exact))
    assert isinstance(baseline, Curves)
    some = histories.take(within)
    span, _, *ends = design.periods.cut(some.person, some.after, some.end, some.last)
    part, time, weight = baseline.within(*ends)
    owner = np.append(exact, np.flatnonzero(within)[span[part]])
    end = np.append(histories.end[exact], time)
    log_weight = np.append(np.zeros(len(exact)), np.log(weight))
    by_owner = np.argsort(owner, kind="stable")
    parts = histories.take(owner[by_owner])._replace(end=end[by_owner])
    return parts, owner[by_owner], log_weight[by_owner]


class Integrals:
    """The joint density of each history's measurements and its survival, or event, at its end."""

    def __init__(
        self,
        design: PersonDesign,
        baseline: Baseline,
        visits: Visits,
        histories: Histories,
        rule: Rule,
    ) -> None:
        baseline = baseline.refined(rule.order)
        kind = OneNormal if is_one_normal(design.model) else General
        at_once = kind.at_once(design.model, rule)
        self.size, self.blocks = design.model.layout.size, []
        for first in range(0, len(histories.person), at_once):
            place = slice(first, first + at_once)
            parts, owner, log_weight = _in_parts(design, baseline, histories.take(place))
            batch = Batch.of(design, baseline, parts)
            integral = kind(design, baseline, visits, batch, rule)
            self.blocks.append(_Block(place, integral, owner, log_weight, batch.level_set))

    @property
    def has_intervals(self) -> bool:
        return any(block.has_intervals for block in self.blocks)

    def logs(self, point: np.ndarray) -> np.ndarray:
        """The logarithm of each integral, in standardised units."""
        each = (block.summed(block.integral.logs(point))[0] for block in self.blocks)
        return np.concatenate([np.empty(0), *each])

    def _scores(self, point: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in self.blocks:
            logs, scores = block.integral.scores(point)
            logs, share = block.summed(logs)
            yield logs, block.mean(share, scores)

    def scores(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms, and their gradients in the model's parameters and their own levels."""
        logs, scores = zip(*self._scores(point), strict=True)
        return np.concatenate(logs), np.concatenate(scores)

    def posterior(self, point: np.ndarray) -> Posterior:
        means, covariances = [], []
        for block in self.blocks:
            mean, covariance = block.integral.posterior(point)
            if block.has_intervals:
                share = block.summed(block.integral.logs(point))[1]
                whole = block.mean(share, mean)
                apart = mean - whole[block.owner]
                covariance = block.mean(share, covariance + apart[:, :, None] * apart[:, None])
                mean = whole
            means.append(mean)
            covariances.append(covariance)
        return Posterior(np.concatenate(means), np.concatenate(covariances))

    def weighted(
        self, point: np.ndarray, sign: np.ndarray
    ) -> Iterator[tuple[Integral, np.ndarray]]:
        """Each batch, with its parts' weights in a sum of the logarithms that has these signs."""
        for block in self.blocks:
            share = block.summed(block.integral.logs(point))[1] if block.has_intervals else 1.0
            yield block.integral, sign[block.place][block.owner] * share

    def add_to(self, totals: Totals, point: np.ndarray, sign: np.ndarray) -> float:
        """Add the derivatives of that sum, and return it."""
        value, size = 0.0, self.size
        for block in self.blocks:
            own = sign[block.place]
            if not block.has_intervals:
                value += own @ block.integral.add_to(totals, point, own)
                continue
            logs, scores = block.integral.scores(point)
            logs, share = block.summed(logs)
            weight = own[block.owner] * share
            value += own @ logs
            block.integral.add_to(totals, point, weight)
            # The Hessian of the log of a sum also has the covariance of its parts' gradients.
            scores -= block.mean(share, scores)[block.owner]
            for group in np.unique(block.level_set):
                rows = (block.level_set == group) & (share < 1)
                spread = scores[rows].T * weight[rows] @ scores[rows]
                totals.hessian[:] += spread[:size, :size]
                totals.level_hessian[group] += spread[size:]
        return float(value)
