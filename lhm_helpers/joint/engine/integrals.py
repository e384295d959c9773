"""Many likelihood integrals, in batches, with events that may be known only within an interval."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lhm_helpers.joint.engine.baseline import Baseline, Totals
from lhm_helpers.joint.engine.batch import Batch, Histories, Integral, Posterior
from lhm_helpers.joint.engine.general.integral import General
from lhm_helpers.joint.engine.model import Model, PersonDesign, Visits
from lhm_helpers.joint.engine.one_normal import OneNormal
from lhm_helpers.joint.engine.parts import Parts
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.numerics.ragged import outer

MOST_COMPILED_EFFECTS = 2
MOST_KEPT_HISTORIES = 100_000


def is_one_normal(model: Model) -> bool:
    """Whether the compiled kernel, which also gives the exact Hessian, can take a model."""
    return (
        not model.several and model.normal == [0] and model.effects[0].stop <= MOST_COMPILED_EFFECTS
    )


def _kind(model: Model) -> type[OneNormal | General]:
    return OneNormal if is_one_normal(model) else General


class _Block(NamedTuple):
    place: slice
    parts: Parts
    integral: Integral
    level_set: np.ndarray

    @classmethod
    def of(
        cls,
        design: PersonDesign,
        baseline: Baseline,
        visits: Visits,
        histories: Histories,
        rule: Rule,
        place: slice,
    ) -> "_Block":
        kind = _kind(design.model)
        parts = Parts.of(design, baseline, histories.take(place), subtract=kind is not General)
        batch = Batch.of(design, baseline, parts.histories)
        return cls(place, parts, kind(design, baseline, visits, batch, rule), batch.level_set)

    def shares(self, point: np.ndarray) -> np.ndarray:
        """Each part's share of its factor."""
        parts = self.parts
        return parts.weight if parts.are_whole else parts.summed(self.integral.logs(point))[1]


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
        model = design.model
        # After a covariate changes, a running mean bends as 1 / t, which takes another node.
        means = any(k.name == "mean" for each in model.trajectories for k in each.associations)
        baseline = baseline.refined(rule.order + (means and bool(model.changing)))
        kind = _kind(model)
        at_once = kind.at_once(model, rule)
        firsts = range(0, len(histories.person), at_once)
        self.size, self._places = model.layout.size, [slice(k, k + at_once) for k in firsts]
        self._block = partial(_Block.of, design, baseline, visits, histories, rule)
        # A general integral carries its modes from call to call, so it must be kept.
        kept = None if kind is General else MOST_KEPT_HISTORIES // at_once
        self._kept = list(map(self._block, self._places[:kept]))

    @property
    def blocks(self) -> Iterator[_Block]:
        """Those past the limit are built again for each pass, which bounds the memory."""
        yield from self._kept
        yield from map(self._block, self._places[len(self._kept) :])

    @property
    def has_intervals(self) -> bool:
        return not all(block.parts.are_whole for block in self.blocks)

    def logs(self, point: np.ndarray) -> np.ndarray:
        """The logarithm of each integral, in standardised units."""
        each = (block.parts.summed(block.integral.logs(point))[0] for block in self.blocks)
        return np.concatenate([np.empty(0), *each])

    def scores(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms, and their gradients in the model's parameters and their own levels."""
        logs, gradients = [], []
        for _, parts, integral, _ in self.blocks:
            of_parts, scores = integral.scores(point)
            whole, share = parts.summed(of_parts)
            logs.append(whole)
            gradients.append(parts.by_history(parts.by_factor(share, scores)))
        return np.concatenate(logs), np.concatenate(gradients)

    def posterior(self, point: np.ndarray) -> Posterior:
        means, covariances = [], []
        for block in self.blocks:
            (mean, covariance), parts = block.integral.posterior(point), block.parts
            share = block.shares(point)
            whole = parts.by_factor(share, mean)
            apart = mean - whole[parts.factor]
            means.append(whole[parts.leading])
            covariances.append(
                parts.by_factor(share, covariance + outer(apart, apart))[parts.leading]
            )
        return Posterior(np.concatenate(means), np.concatenate(covariances))

    def weighted(
        self, point: np.ndarray, sign: np.ndarray
    ) -> Iterator[tuple[Integral, np.ndarray]]:
        """Each batch, with its parts' shares of their histories' posteriors, times these signs."""
        for block in self.blocks:
            parts, of_factors = block.parts, np.zeros(len(block.parts.owner))
            of_factors[parts.leading] = sign[block.place]
            yield block.integral, of_factors[parts.factor] * block.shares(point)

    def add_to(self, totals: Totals, point: np.ndarray, sign: np.ndarray) -> float:
        """Add the derivatives of the sum of the logarithms with these signs, and return the sum."""
        value, size = 0.0, self.size
        for place, parts, integral, level_set in self.blocks:
            if parts.are_whole:
                value += sign[place] @ integral.add_to(totals, point, sign[place])
                continue
            logs, scores = integral.scores(point)
            logs, share = parts.summed(logs)
            value += sign[place] @ logs
            weight = (sign[place][parts.owner] * parts.power)[parts.factor] * share
            if isinstance(integral, General):
                integral.add_gradient(totals, scores, weight)
                continue
            integral.add_to(totals, point, weight)
            # The Hessian of the log of a sum also has the covariance of its parts' gradients.
            scores -= parts.by_factor(share, scores)[parts.factor]
            for group in np.unique(level_set):
                rows = (level_set == group) & (share != 1)
                spread = scores[rows].T * weight[rows] @ scores[rows]
                totals.hessian[:] += spread[:size, :size]
                totals.level_hessian[group] += spread[size:]
        return float(value)
