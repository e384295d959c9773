"""The data of a batch of likelihood integrals, and what any way of computing them offers."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from lhm_helpers.joint.engine.baseline import Baseline, Nodes, Totals
from lhm_helpers.joint.engine.model import PersonDesign


class Histories(NamedTuple):
    """For each integral: whose it is, which visits count, and how and when follow-up ends.

    An event lies between `after` and `end`, or is at `end` where `after` is NaN. The covariates of
    the `last` period hold from then on.
    """

    person: np.ndarray
    visit_from: np.ndarray
    visit_to: np.ndarray
    end: np.ndarray
    status: np.ndarray
    after: np.ndarray
    last: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Histories":
        return Histories(*(each[which] for each in self))


@dataclass(frozen=True)
class Batch:
    """Histories whose events are at known times, with their hazards' nodes in order of history.

    History i has the nodes from node_from[i] up to node_from[i + 1]. An event is a node of weight
    0.
    """

    histories: Histories
    level_set: np.ndarray
    node_from: np.ndarray
    weight: np.ndarray
    cause: np.ndarray
    level: np.ndarray
    basis: np.ndarray
    risk: np.ndarray
    summaries: list[np.ndarray]

    @classmethod
    def of(cls, design: PersonDesign, baseline: Baseline, histories: Histories) -> "Batch":
        person, end, status = histories.person, histories.end, histories.status
        origin = np.full(len(end), design.model.clock.origin)
        span, period, *ends = design.periods.cut(person, origin, end, histories.last)
        nodes = baseline.nodes(*ends)
        nodes, period = nodes._replace(owner=span[nodes.owner]), period[nodes.owner]
        ending = np.flatnonzero(status)
        cause = status[ending] - 1
        events = Nodes(
            ending, end[ending], 0.0 * cause, cause, *baseline.at_events(end[ending], cause)
        )
        met = np.minimum(design.periods.before(person[ending], end[ending]), histories.last[ending])
        order = np.argsort(np.append(nodes.owner, ending), kind="stable")
        both = zip(nodes, events, strict=True)
        nodes = Nodes(*(np.concatenate(each).take(order, axis=0) for each in both))
        period = np.append(period, met)[order]
        return cls(
            histories,
            baseline.level_set(end, design.stratum[person]),
            np.searchsorted(nodes.owner, np.arange(len(end) + 1)),
            nodes.weight,
            nodes.cause.astype(np.int8),
            nodes.level.astype(np.int32),
            nodes.basis,
            design.changing_risk(period, nodes.time),
            design.summaries(period, nodes.time),
        )


class Posterior(NamedTuple):
    """The mean and covariance of the standardised random effects b, for each history."""

    mean: np.ndarray
    covariance: np.ndarray


class Integral(Protocol):
    """For each history of a batch, the log of the joint density of its visits and its outcome."""

    def logs(self, point: np.ndarray) -> np.ndarray: ...

    def scores(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logs, and their gradients in the model's parameters and then their own levels."""

    def posterior(self, point: np.ndarray) -> Posterior: ...

    def add_to(self, totals: Totals, point: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Add the logs' weighted gradients, and what it can of their Hessians. Returns the logs."""
