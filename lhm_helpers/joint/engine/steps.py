"""A baseline hazard with a jump at each distinct event time (Breslow's treatment of ties).

Thousands of jumps would make each person's integral long and the Hessian large. Two facts avoid
both. A person's relative hazard is smooth in time, so a few interpolation nodes, weighted by sums
of the jumps, give the cumulative hazard. And those sums grow one jump at a time, so Newton's
equations for the jumps can be eliminated one by one, from the last back to the first.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.baseline import Nodes, Totals
from lhm_helpers.joint.engine.model import Model, PersonDesign
from lhm_helpers.numerics.newton import Local
from lhm_helpers.numerics.quadrature import unit_rule
from lhm_helpers.survival.ties import count_until, snapped, tied

MOST_JUMPS = 50_000
_STRETCHES = 4


@dataclass(frozen=True)
class Profiled(Local):
    """Derivatives with the jumps eliminated, and what it takes to bring them back."""

    moves: np.ndarray
    links: np.ndarray
    shifts: np.ndarray
    omitted: float

    def widen(self, step: np.ndarray) -> tuple[np.ndarray, float]:
        jumps = _substitute(self.moves, self.links, self.shifts, step)
        return np.concatenate([step, jumps]), self.omitted


@dataclass(frozen=True)
class Steps:
    """Jumps in order of time. With `stretches` 0, relative hazards do not change over time."""

    times: np.ndarray
    cause: np.ndarray
    events: np.ndarray
    origin: float
    stretches: int
    order: int = 3

    @classmethod
    def of(cls, model: Model, sample: Sample) -> Self:
        ended = sample.status > 0
        ending = np.column_stack([tied(sample.exit[ended]), sample.status[ended] - 1])
        jumps, events = np.unique(ending, axis=0, return_counts=True)
        if len(jumps) > MOST_JUMPS:
            raise InputError(
                f"There are {len(jumps):,} distinct event times, and the limit is {MOST_JUMPS:,}. "
                "Round them to whole days, or use fit_joint."
            )
        stretches = _STRETCHES if model.effects[0].stop > 1 else 0
        return cls(jumps[:, 0], jumps[:, 1].astype(int), events, model.clock.origin, stretches)

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each level's time, cause and the start of its stretch; and each jump's share in it."""
        causes, stretches = self.cause.max() + 1, max(self.stretches, 1)
        nodes = unit_rule(self.order if self.stretches else 1)[0]
        edges = np.linspace(self.origin, self.times[-1], stretches + 1)
        stretch = np.searchsorted(edges[1:-1], self.times)
        within = (self.times - edges[stretch]) / (edges[1] - edges[0])
        vander, degree = np.polynomial.legendre.legvander, len(nodes) - 1
        lagrange = vander(2 * within - 1, degree) @ np.linalg.inv(vander(2 * nodes - 1, degree))
        shares = np.zeros((len(self.times), stretches, causes, len(nodes)))
        shares[np.arange(len(self.times)), stretch, self.cause] = lagrange
        begins, cause, node = np.meshgrid(edges[:-1], np.arange(causes), nodes, indexing="ij")
        time = begins + node * (edges[1] - edges[0])
        return time.ravel(), cause.ravel(), begins.ravel(), shares.reshape(len(self.times), -1)

    def refined(self, order: int) -> Self:
        return replace(self, order=order + 1)

    def start(self, design: PersonDesign, sample: Sample) -> np.ndarray:
        entered, left = (
            np.searchsorted(np.sort(snapped(times, self.times)), self.times)
            for times in (sample.entry, sample.exit)
        )
        return np.log(self.events / (entered - left))

    def nodes(self, start: np.ndarray, end: np.ndarray) -> Nodes:
        """Each interval must start at the origin. A level multiplies the hazard as it stands."""
        time, cause, begins, _ = self._grid
        owner, level = np.nonzero(end[:, None] > begins)
        weight, basis = np.ones(len(owner)), np.empty((len(owner), 0))
        return Nodes(owner, time[level], weight, cause[level], level, basis)

    def at_events(self, time: np.ndarray, cause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The jump at an event is left out of the integral, and `combine` adds it."""
        return np.zeros(len(time), int), np.empty((len(time), 0))

    def levels(self, log_levels: np.ndarray) -> np.ndarray:
        moves = np.exp(log_levels)[:, None] * self._grid[3]
        return np.vstack([np.zeros(moves.shape[1]), moves.cumsum(axis=0)])

    def level_set(self, end: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        return count_until(self.times, end)

    def _jump(self, end: np.ndarray, status: np.ndarray) -> np.ndarray:
        """The jump at each event, or -1 for no event."""
        # Where both causes have a jump at one time, the competing event's is the second.
        last = count_until(self.times, end) - 1
        return np.where(status > 0, last - (self.cause[last] != status - 1), -1)

    def combine(self, log_levels: np.ndarray, value: float, totals: Totals) -> Profiled:
        moves = np.exp(log_levels)[:, None] * self._grid[3]
        size, width = len(totals.gradient), moves.shape[1]
        gradient = np.append(totals.gradient, np.zeros(width))
        hessian = np.pad(totals.hessian, (0, width))
        links, shifts = np.empty((len(moves), size + width)), np.empty(len(moves))
        derivatives = totals.level_gradient, totals.level_hessian
        omitted = _eliminate(moves, self.events, *derivatives, gradient, hessian, links, shifts)
        own = gradient[:size], hessian[:size, :size]
        return Profiled(value + self.events @ log_levels, *own, moves, links, shifts, omitted)

    def efficient(
        self, scores: np.ndarray, sample: Sample, late: np.ndarray, local: Profiled
    ) -> np.ndarray:
        """Scores in which the jumps follow each parameter, as in the profile likelihood.

        `scores` has a row for each person's follow-up, and then one for each `late` person's wait
        until entry. Its columns are the model's parameters, and then the levels.
        """
        size, people = len(local.gradient), len(sample.exit)
        efficient, of_levels = scores[:, :size].copy(), scores[:, size:]
        level_set = count_until(self.times, np.append(sample.exit, sample.entry[late]))
        jump, still = self._jump(sample.exit, sample.status), np.zeros(len(self.times))
        for k, unit in enumerate(np.eye(size)):
            jumps = _substitute(local.moves, local.links, still, unit)
            levels = np.vstack([0 * local.moves[0], (local.moves * jumps[:, None]).cumsum(axis=0)])
            efficient[:, k] += (of_levels * levels[level_set]).sum(axis=1)
            efficient[:people, k] += np.append(jumps, 0.0)[jump]
        return efficient


@njit(cache=True, error_model="numpy")
def _eliminate(
    moves: np.ndarray,
    events: np.ndarray,
    level_gradient: np.ndarray,
    level_hessian: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    links: np.ndarray,
    shifts: np.ndarray,
) -> float:
    """Maximise the local quadratic over each log jump in turn, last first.

    `gradient` and `hessian` hold that quadratic in the parameters and the levels so far. The best
    change in log jump k is shifts[k] + links[k] @ (change in those). Returns the jumps' share of
    the Newton decrement, which is kept large unless the quadratic is concave in them.
    """
    count, width = moves.shape
    size = len(gradient) - width
    later = np.zeros(width)
    omitted = 0.0
    for k in range(count - 1, -1, -1):
        for m in range(width):
            later[m] += level_gradient[k + 1, m]
            gradient[size + m] += level_gradient[k + 1, m]
            for g in range(size + width):
                hessian[size + m, g] += level_hessian[k + 1, m, g]
            for g in range(size):
                hessian[g, size + m] += level_hessian[k + 1, m, g]
        slope, expected, bend = float(events[k]), 0.0, 0.0
        for g in range(size + width):
            links[k, g] = 0.0
        for m in range(width):
            slope += moves[k, m] * gradient[size + m]
            expected -= moves[k, m] * later[m]
            for g in range(size + width):
                links[k, g] += moves[k, m] * hessian[size + m, g]
        for m in range(width):
            bend += moves[k, m] * links[k, size + m]
        pivot = expected - bend
        if not pivot > 0:
            pivot = abs(pivot) + events[k]
            omitted += 1.0
        shifts[k] = slope / pivot
        omitted += slope * shifts[k]
        for g in range(size + width):
            gradient[g] += links[k, g] * shifts[k]
            scaled = links[k, g] / pivot
            for h in range(size + width):
                hessian[g, h] += scaled * links[k, h]
        for g in range(size + width):
            links[k, g] /= pivot
    return omitted


@njit(cache=True)
def _substitute(
    moves: np.ndarray, links: np.ndarray, shifts: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """The change in each log jump that goes with a step in the parameters."""
    size = len(step)
    levels, jumps = np.zeros(moves.shape[1]), shifts.copy()
    for k in range(len(jumps)):
        for g in range(size):
            jumps[k] += links[k, g] * step[g]
        for m in range(len(levels)):
            jumps[k] += links[k, size + m] * levels[m]
        for m in range(len(levels)):
            levels[m] += moves[k, m] * jumps[k]
    return jumps
