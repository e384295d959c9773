"""The piecewise-constant baseline hazard, and what the kernel needs from any baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from lhm_helpers.cohort.cohort import EVENT
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError
from lhm_helpers.joint.model import Model
from lhm_helpers.numerics.newton import Local
from lhm_helpers.numerics.quadrature import piecewise_rule
from lhm_helpers.survival.pieces import Pieces, knots_sharing
from lhm_helpers.survival.ties import count_until

MOST_KNOTS = 50


class Nodes(NamedTuple):
    """Terms of cumulative hazards: history `owner` gains weight * level * exp(...) at `time`."""

    owner: np.ndarray
    time: np.ndarray
    weight: np.ndarray
    level: np.ndarray
    cause: np.ndarray


class Totals:
    """A log-likelihood's derivatives in the model's parameters, and in each set of levels."""

    def __init__(self, size: int, sets: int, levels: int) -> None:
        self.value = 0.0
        self.gradient, self.hessian = np.zeros(size), np.zeros((size, size))
        self.level_gradient = np.zeros((sets, levels))
        self.level_hessian = np.zeros((sets, levels, size + levels))


class Baseline(Protocol):
    """Baseline hazards, one for each cause, with a log level as each parameter."""

    def refined(self, order: int) -> Self:
        """The same, with `order` time nodes in each stretch of follow-up."""

    def start(self, sample: Sample) -> np.ndarray:
        """Log levels when nothing else affects the hazard."""

    def nodes(self, end: np.ndarray) -> Nodes:
        """Rules for the cumulative hazard up to each time."""

    def levels(self, log_levels: np.ndarray) -> np.ndarray:
        """The table of levels that the nodes refer to, with a row for each set."""

    def level_set(self, end: np.ndarray) -> np.ndarray:
        """The row of that table for follow-up to each time."""

    def event_level(self, end: np.ndarray, status: np.ndarray) -> np.ndarray:
        """The parameter that is the log baseline at each event, or -1 for no event."""

    def combine(self, log_levels: np.ndarray, totals: Totals) -> Local:
        """The derivatives for the optimiser."""

    def scores(
        self,
        log_levels: np.ndarray,
        own: np.ndarray,
        of_levels: np.ndarray,
        level_set: np.ndarray,
        event_level: np.ndarray,
        at: Totals | None,
    ) -> np.ndarray:
        """Each history's gradient, in the same parameters as `combine`."""


@dataclass(frozen=True)
class Piecewise:
    """A constant hazard in each of a cause's `pieces`. `events` counts those in every piece."""

    pieces: tuple[Pieces, ...]
    events: np.ndarray
    time_scale: float
    order: int = 3

    @classmethod
    def of(
        cls, model: Model, sample: Sample, knots: Sequence[float] | None, as_published: bool
    ) -> Self:
        chosen, events = [], []
        for cause in range(1, model.causes + 1):
            times = np.sort(sample.exit[sample.status == cause])
            if knots is not None:
                cuts = checked_knots(knots)
            elif as_published:
                cuts = _with_events(np.quantile(sample.exit, np.arange(1, 7) / 7) + 1e-6, times)
            else:
                cuts = knots_sharing(times)
            pieces = Pieces.between(model.origin, cuts, sample.exit.max())
            counts = pieces.count(times)
            if not counts.all():
                edges, empty = np.r_[-np.inf, cuts, np.inf], counts.argmin()
                event = "event" if cause == EVENT else "competing event"
                raise InputError(
                    f"No {event} falls between {edges[empty]:g} and {edges[empty + 1]:g}, so the "
                    "hazard there cannot be estimated. Give knots in the units of the time column "
                    "with events between them, or give none."
                )
            chosen.append(pieces)
            events.append(counts)
        return cls(tuple(chosen), np.concatenate(events), model.time_scale)

    @property
    def knots(self) -> tuple[np.ndarray, ...]:
        """For each cause, where its level changes."""
        return tuple(pieces.knots for pieces in self.pieces)

    @property
    def causes(self) -> np.ndarray:
        """The cause of each level."""
        return np.repeat(np.arange(len(self.pieces)), [len(pieces) for pieces in self.pieces])

    def refined(self, order: int) -> Self:
        return replace(self, order=order)

    def start(self, sample: Sample) -> np.ndarray:
        exposure = [each.exposure(sample.entry, sample.exit).sum(axis=0) for each in self.pieces]
        return np.log(self.events * self.time_scale / np.concatenate(exposure))

    def _level(self, cause: int, time: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.causes, cause) + self.pieces[cause].holding(time)

    def nodes(self, end: np.ndarray) -> Nodes:
        each = []
        for cause, pieces in enumerate(self.pieces):
            origin = np.full(len(end), pieces.edges[0])
            owner, time, weight = piecewise_rule(origin, end, pieces.knots, self.order)
            level = self._level(cause, time[:: self.order]).repeat(self.order)
            each.append((owner, time, weight / self.time_scale, level, np.full(len(time), cause)))
        return Nodes(*map(np.concatenate, zip(*each, strict=True)))

    def levels(self, log_levels: np.ndarray) -> np.ndarray:
        return np.exp(log_levels)[None]

    def level_set(self, end: np.ndarray) -> np.ndarray:
        return np.zeros(len(end), int)

    def event_level(self, end: np.ndarray, status: np.ndarray) -> np.ndarray:
        causes = range(len(self.pieces))
        return np.choose(status, [-1, *(self._level(cause, end) for cause in causes)])

    def combine(self, log_levels: np.ndarray, totals: Totals) -> Local:
        levels, size = np.exp(log_levels), len(totals.gradient)
        slope = levels * totals.level_gradient[0]
        rows = levels[:, None] * totals.level_hessian[0]
        corner = rows[:, size:] * levels + np.diag(slope)
        hessian = np.block([[totals.hessian, rows[:, :size].T], [rows[:, :size], corner]])
        return Local(totals.value, np.concatenate([totals.gradient, slope + self.events]), hessian)

    def scores(
        self,
        log_levels: np.ndarray,
        own: np.ndarray,
        of_levels: np.ndarray,
        level_set: np.ndarray,
        event_level: np.ndarray,
        at: Totals | None,
    ) -> np.ndarray:
        at_event = event_level[:, None] == np.arange(len(log_levels))
        return np.column_stack([own, of_levels * np.exp(log_levels) + at_event])


def checked_knots(knots: Sequence[float]) -> np.ndarray:
    """The user's knots as an array, if they are increasing and not too many."""
    cuts = np.array(knots, float)
    if cuts.ndim != 1 or not np.isfinite(cuts).all() or at_or_before(cuts[1:], cuts[:-1]).any():
        raise InputError(f"knots must be a list of increasing times, not {knots!r}.")
    if len(cuts) > MOST_KNOTS:
        raise InputError(f"There are {len(cuts):,} knots, and the limit is {MOST_KNOTS}.")
    return cuts


def _with_events(cuts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Drop knots until every piece has an event."""
    before, first = np.unique(count_until(times, cuts), return_index=True)
    return cuts[first[(before > 0) & (before < len(times))]]
