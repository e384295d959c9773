"""Batches of likelihood integrals: arranging their data for the kernel, and adding them up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from lhm_helpers.joint import kernel
from lhm_helpers.joint.baseline import Baseline, Totals
from lhm_helpers.joint.model import PersonDesign
from lhm_helpers.numerics.quadrature import normal_rule

_BLOCK = 4096


class Histories(NamedTuple):
    """For each integral: whose it is, which visits count, and how and when follow-up ends."""

    person: np.ndarray
    visit_from: np.ndarray
    visit_to: np.ndarray
    end: np.ndarray
    status: np.ndarray


@dataclass(frozen=True)
class _Block:
    records: kernel.Records
    person: np.ndarray
    event_level: np.ndarray


class Integrals:
    """The joint density of each history's measurements and its survival, or event, at its end."""

    def __init__(
        self,
        design: PersonDesign,
        baseline: Baseline,
        measurements: np.ndarray,
        histories: Histories,
        nodes: int,
    ) -> None:
        self.design, self.model, self.baseline = design, design.model, baseline
        self.rules = normal_rule(nodes), normal_rule(nodes if self.model.random_slope else 1)
        y, visit_features = measurements[:, -1].copy(), measurements[:, :-1].copy()
        self.blocks = [
            self._block(Histories(*(a[k : k + _BLOCK] for a in histories)), y, visit_features)
            for k in range(0, len(histories.person), _BLOCK)
        ]
        # Each parameter acts on a person through one of the kernel's parameters, times a covariate.
        model, layout = self.model, self.model.layout
        moving = layout.moving.stop - layout.moving.start
        at_risk = moving + 5
        self.local = np.concatenate(
            [
                np.zeros(layout.fixed.stop, int),
                1 + np.arange(layout.root.stop - layout.moving.start),
                [at_risk - 1],
                at_risk + np.repeat(np.arange(model.causes), len(model.risk_centre)),
                at_risk + model.causes + np.arange(model.causes * len(model.associations)),
            ]
        )

    def _block(self, histories: Histories, y: np.ndarray, visit_features: np.ndarray) -> _Block:
        end, status = histories.end, histories.status
        nodes = self.baseline.nodes(end)
        ending = np.flatnonzero(status)
        owner = np.concatenate([nodes.owner, ending])
        order = np.argsort(owner, kind="stable")

        def merged(at_nodes: np.ndarray, at_events: np.ndarray | float) -> np.ndarray:
            return np.concatenate([at_nodes, np.broadcast_to(at_events, len(ending))])[order]

        records = kernel.Records(
            np.array(histories.visit_from),
            np.array(histories.visit_to),
            y,
            visit_features,
            np.searchsorted(owner[order], np.arange(len(end) + 1)),
            merged(nodes.level, kernel.AT_EVENT),
            merged(nodes.cause, status[ending] - 1),
            merged(nodes.weight, 0.0),
            self.design.summaries(histories.person[owner[order]], merged(nodes.time, end[ending])),
            self.baseline.level_set(end),
        )
        return _Block(records, histories.person, self.baseline.event_level(end, status))

    def _run(
        self, point: np.ndarray, derivatives: bool
    ) -> Iterator[tuple[_Block, np.ndarray, np.ndarray, np.ndarray]]:
        model, layout, design = self.model, self.model.layout, self.design
        log_levels = point[layout.size :]
        levels = self.baseline.levels(log_levels)
        width = self.local[-1] + 1 + levels.shape[1]
        for block in self.blocks:
            count = len(block.person)
            values = kernel.Values(
                design.fixed[block.person] @ point[layout.fixed],
                point[layout.moving],
                model.root(point),
                model.sigma(point),
                design.risk[block.person] @ model.gamma(point).T,
                model.alpha(point),
                model.centre,
                levels,
            )
            loglik = np.empty(count)
            scored = count if derivatives else 0
            scores, hessians = np.zeros((scored, width)), np.zeros((scored, width, width))
            kernel.integrate(block.records, values, *self.rules, loglik, scores, hessians)
            yield block, loglik + np.append(log_levels, 0.0)[block.event_level], scores, hessians

    def _multipliers(self, block: _Block) -> np.ndarray:
        layout = self.model.layout
        multipliers = np.ones((len(block.person), layout.size))
        multipliers[:, layout.fixed] = self.design.fixed[block.person]
        multipliers[:, layout.gamma] = np.tile(self.design.risk[block.person], self.model.causes)
        return multipliers

    def logs(self, point: np.ndarray) -> np.ndarray:
        """The logarithm of each integral, in standardised units."""
        return np.concatenate([np.empty(0), *(run[1] for run in self._run(point, False))])

    def scores(self, point: np.ndarray, at: Totals | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms and their gradients. A step baseline needs the `Totals` at the maximum."""
        layout = self.model.layout
        logs, gradients = [], []
        for block, loglik, scores, _ in self._run(point, True):
            own = scores[:, self.local] * self._multipliers(block)
            own[:, layout.sigma] *= point[layout.sigma] / self.model.sigma(point) ** 2
            levels = scores[:, self.local[-1] + 1 :]
            where = block.records.level_set, block.event_level
            logs.append(loglik)
            gradients.append(self.baseline.scores(point[layout.size :], own, levels, *where, at))
        return np.concatenate(logs), np.concatenate(gradients)

    def add_to(self, totals: Totals, point: np.ndarray, sign: float) -> None:
        """Add (or, with sign -1, take away) the logarithms and their derivatives."""
        for block, loglik, scores, hessians in self._run(point, True):
            totals.value += sign * loglik.sum()
            _collect(
                scores,
                hessians,
                self._multipliers(block),
                self.local,
                block.records.level_set,
                sign,
                totals.gradient,
                totals.hessian,
                totals.level_gradient,
                totals.level_hessian,
            )


@njit(cache=True)
def _collect(
    scores: np.ndarray,
    hessians: np.ndarray,
    multipliers: np.ndarray,
    local: np.ndarray,
    level_set: np.ndarray,
    sign: float,
    gradient: np.ndarray,
    hessian: np.ndarray,
    level_gradient: np.ndarray,
    level_hessian: np.ndarray,
) -> None:
    """Sum the chain rule from each person's parameters to the model's."""
    size, width = len(local), scores.shape[1]
    at_level = local[size - 1] + 1
    rows = np.empty((width, size))
    for i in range(len(scores)):
        group = level_set[i]
        for k in range(width):
            for g in range(size):
                both = hessians[i, k, local[g]] + hessians[i, local[g], k]
                rows[k, g] = sign * both * multipliers[i, g]
        for g in range(size):
            multiplier, k = multipliers[i, g], local[g]
            gradient[g] += sign * multiplier * scores[i, k]
            for h in range(size):
                hessian[g, h] += multiplier * rows[k, h]
        for k in range(at_level, width):
            level_gradient[group, k - at_level] += sign * scores[i, k]
            for g in range(size):
                level_hessian[group, k - at_level, g] += rows[k, g]
            for other in range(at_level, width):
                both = hessians[i, k, other] + hessians[i, other, k]
                level_hessian[group, k - at_level, size + other - at_level] += sign * both
