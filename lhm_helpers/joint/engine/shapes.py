"""The forms that a log baseline hazard can take. Each is linear in its coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from lhm_helpers.cohort.privacy import rounded_inwards
from lhm_helpers.numerics.quadrature import piecewise_rule
from lhm_helpers.survival.pieces import Pieces
from lhm_helpers.survival.ties import tied

_DEGREE, _MOST_SEGMENTS = 3, 16
# The prior SDs of a spline's rise over all follow-up, and of the step to a level apart. They matter
# only where the data sets no limit.
_RISE, _DROP = 30.0, 5.0
# A stretch is quiet if it has no event, where the rate of the first few would give this many.
_FIRST_EVENTS, _EXPECTED = 20, 15
# A burst has this many events, at this many times the rate that follows.
_FEWEST_IN_BURST, _BURST = 10, 15
# A quiet stretch is longer than this share of follow-up, and a burst is shorter.
_BRIEF = 0.02


@dataclass(frozen=True)
class Shape(ABC):
    """A function of time from edges[0] to edges[-1], with any knots between."""

    edges: np.ndarray

    @property
    def knots(self) -> np.ndarray:
        return self.edges[1:-1]

    @abstractmethod
    def __len__(self) -> int:
        """How many coefficients it has."""

    @abstractmethod
    def basis(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each time: the first coefficient that counts, and its and the next ones' weights."""

    @abstractmethod
    def labels(self) -> list[str]:
        """Its terms in a summary."""

    def reported(self, coefficients: np.ndarray) -> np.ndarray:
        """The values of those terms."""
        return coefficients

    def level(self) -> np.ndarray:
        """The coefficients of the constant 1."""
        return np.ones(len(self))

    def rule(
        self, start: np.ndarray, end: np.ndarray, order: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A rule for integrating the hazard over each interval: owner, nodes and weights."""
        return piecewise_rule(start, end, self.knots, order)

    def matrix(self, time: np.ndarray) -> np.ndarray:
        """The basis with a column for every coefficient."""
        first, weights = self.basis(time)
        rows = np.zeros((len(time), len(self)))
        np.put_along_axis(rows, first[:, None] + np.arange(weights.shape[1]), weights, axis=1)
        return rows

    def carried_to(self, edges: np.ndarray) -> tuple[Self, np.ndarray]:
        """The same form on nearby edges, and the matrix that gives its coefficients."""
        return type(self)(edges), np.eye(len(self))


@dataclass(frozen=True)
class Piecewise(Shape):
    """Constant between knots."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def basis(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return Pieces(self.edges).holding(time), np.ones((len(time), 1))

    def labels(self) -> list[str]:
        return [f"{lower:.4g} to {upper:.4g}" for lower, upper in pairwise(self.edges)]


@dataclass(frozen=True)
class Weibull(Shape):
    """h(t) = rate * shape * t^(shape - 1), held as c_0 + c_1 log(t / last edge)."""

    def __len__(self) -> int:
        return 2

    def basis(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.column_stack([np.ones(len(time)), np.log(time / self.edges[-1])])
        return np.zeros(len(time), int), weights

    def labels(self) -> list[str]:
        return ["log_rate", "log_shape"]

    def reported(self, coefficients: np.ndarray) -> np.ndarray:
        level, power = coefficients
        return np.array([level - power * np.log(self.edges[-1]) - np.log1p(power), np.log1p(power)])

    def level(self) -> np.ndarray:
        return np.array([1.0, 0.0])

    def rule(
        self, start: np.ndarray, end: np.ndarray, order: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # With a shape under 1 the hazard is infinite at time 0. In t^(1/6) it is tame.
        first, last = self.edges[[0, -1]] ** (1 / 6)
        cuts = first + (last - first) * np.array([0.2, 0.45, 0.65, 0.8, 0.91])
        owner, root, weight = piecewise_rule(start ** (1 / 6), end ** (1 / 6), cuts, order)
        return owner, root**6, 6 * root**5 * weight

    def carried_to(self, edges: np.ndarray) -> tuple[Self, np.ndarray]:
        return type(self)(edges), np.array([[1, np.log(edges[-1] / self.edges[-1])], [0, 1]])


@dataclass(frozen=True)
class Spline(Shape):
    """A cubic B-spline, penalised towards a straight line (Eilers and Marx 1996).

    No smooth curve can follow a hazard that switches on or off, or that opens with a burst. So the
    first stretch, or the last, may stand `apart`, with one level of its own.
    """

    apart: tuple[bool, bool] = (False, False)

    @classmethod
    def placed(
        cls, entry: np.ndarray, leave: np.ndarray, since: np.ndarray, until: np.ndarray
    ) -> Self:
        """For people at risk from `entry` to `leave`, and events between `since` and `until`.

        The knots share out events and time alike, so that neither is ever far from one.
        """
        first, last, middle = entry.min(), leave.max(), (since + until) / 2
        onset, stop = _onset(entry, leave, since), -_onset(-leave, -entry, -until)
        if onset == first and np.array_equal(since, until):
            onset = _end_of_burst(entry, leave, since)
        middle = middle[middle > onset] if onset > first else middle
        times, counts = np.unique(tied(middle), return_counts=True)
        segments = min(round(2 * len(middle) ** 0.2) - 1, _MOST_SEGMENTS)
        if width := np.median(until - since):
            # Check-ups say nothing of the shape between them, so there is a coefficient for each.
            segments = int(np.clip(round((stop - onset) / width) - _DEGREE, 1, segments))
        times = np.concatenate([[onset], times, [stop]])
        events = np.concatenate([[0], counts.cumsum() - counts / 2, [len(middle)]])
        share = (events / len(middle) + (times - onset) / (stop - onset)) / 2
        inner = np.interp(np.linspace(0, 1, segments + 1)[1:-1], share, times)
        return cls(
            np.unique([first, onset, *inner, stop, last]), (bool(onset > first), bool(stop < last))
        )

    def __len__(self) -> int:
        return len(self._span) - 1 + _DEGREE + sum(self.apart)

    @property
    def _span(self) -> np.ndarray:
        """The edges of the curve itself."""
        return self.edges[int(self.apart[0]) : len(self.edges) - self.apart[1]]

    @cached_property
    def _sequence(self) -> np.ndarray:
        """Those, continued evenly past each end."""
        edges, beyond = self._span, np.arange(1, _DEGREE + 1)
        below = edges[0] - (edges[1] - edges[0]) * beyond[::-1]
        return np.concatenate([below, edges, edges[-1] + (edges[-1] - edges[-2]) * beyond])

    def basis(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width, (early, late) = _DEGREE + 1, self.apart
        if len(time) == 0:
            return np.empty(0, int), np.empty((0, width))
        rows = BSpline.design_matrix(time, self._sequence, _DEGREE, extrapolate=True)
        first, weights = rows.indices[::width] + early, rows.data.reshape(-1, width)
        if early:
            before = time < self.edges[1]
            first[before], weights[before] = 0, np.eye(width)[0]
        if late:
            after = time > self.edges[-2]
            first[after], weights[after] = len(self) - width, np.eye(width)[-1]
        return first, weights

    @cached_property
    def bends(self) -> np.ndarray:
        """Rows that give each coefficient's distance from the line through its two neighbours."""
        # Time itself has these coefficients, which are Greville's abscissae.
        gaps = np.diff(np.convolve(self._sequence[1:-1], np.ones(_DEGREE) / _DEGREE, "valid"))
        unit = np.eye(len(self))[int(self.apart[0]) : len(self) - self.apart[1]]
        share = (gaps[1:] / (gaps[1:] + gaps[:-1]))[:, None]
        return unit[1:-1] - share * unit[:-2] - (1 - share) * unit[2:]

    @cached_property
    def _weak(self) -> np.ndarray:
        """The precision of the curve's rise, and of the step to each level apart."""
        ends = self.matrix(self._span[[0, -1]])
        drops = (ends - np.eye(len(self))[[0, -1]])[list(self.apart)]
        rows = np.vstack([np.diff(ends, axis=0) / _RISE, drops / _DROP])
        return rows.T @ rows

    def penalty(self, smoothing: float) -> np.ndarray:
        """The precision of the coefficients' prior."""
        return smoothing * self.bends.T @ self.bends + self._weak

    @cached_property
    def _shown(self) -> tuple[np.ndarray, np.ndarray]:
        """Round times, which are nobody's own, and the basis there."""
        first, last = rounded_inwards(self.edges[0], self.edges[-1])
        times = np.linspace(first, last, 6)
        return times, self.matrix(times)

    def labels(self) -> list[str]:
        return [f"at {time:.6g}" for time in self._shown[0]]

    def reported(self, coefficients: np.ndarray) -> np.ndarray:
        return self._shown[1] @ coefficients

    def carried_to(self, edges: np.ndarray) -> tuple[Self, np.ndarray]:
        other, (early, late) = type(self)(np.unique(edges), self.apart), self.apart
        if len(other._span) < 2:
            return self, np.eye(len(self))
        old, new = Spline(self._span), Spline(other._span)
        time = new.rule(new.edges[:1], new.edges[-1:], 8)[1]
        of_curve = np.linalg.lstsq(new.matrix(time), old.matrix(time))[0]
        return other, block_diag(np.eye(int(early)), of_curve, np.eye(int(late)))


def _exposure(entry: np.ndarray, leave: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Everyone's time at risk up to each of these."""
    return np.array([np.maximum(np.minimum(leave, time) - entry, 0).sum() for time in times])


def _end_of_burst(entry: np.ndarray, leave: np.ndarray, event_times: np.ndarray) -> float:
    """When an opening burst of events ends, as after surgery. Without one, the earliest entry."""
    times, counts = np.unique(tied(event_times), return_counts=True)
    so_far, start, length = counts.cumsum(), entry.min(), leave.max() - entry.min()
    ends = np.flatnonzero((so_far >= _FEWEST_IN_BURST) & (times - start < _BRIEF * length))
    ends = ends[so_far[ends] + _FEWEST_IN_BURST <= so_far[-1]]
    if len(ends) == 0:
        return float(start)
    ends = ends[np.unique(np.geomspace(1, len(ends), 30).round().astype(int)) - 1]
    # Each stretch is set against the one after it, with as many events again.
    later = np.minimum(np.searchsorted(so_far, 2 * so_far[ends]), len(times) - 1)
    within, by_then = (_exposure(entry, leave, times[each]) for each in (ends, later))
    ratio = so_far[ends] / within * (by_then - within) / (so_far[later] - so_far[ends])
    if ratio.max() < _BURST:
        return float(start)
    end = ends[ratio.argmax()]
    return float(times[end] + min(times[end + 1] - times[end], times[end] - start) / 2)


def _onset(entry: np.ndarray, leave: np.ndarray, event_times: np.ndarray) -> float:
    """When events begin, if that is clearly after people were first at risk; or else that."""
    count = min(len(event_times) // 2, _FIRST_EVENTS)
    times, counts = np.unique(tied(event_times), return_counts=True)
    # The rate is of the events after the first time, up to one by which there are enough.
    place = min(int(np.searchsorted(counts[1:].cumsum(), count)) + 1, len(times) - 1)
    first, later, count = times[0], times[place], int(counts[1 : place + 1].sum())
    before, by_then = _exposure(entry, leave, np.array([first, later]))
    onset, start = first - (later - first) / max(place, 1), entry.min()
    is_long = onset - start > _BRIEF * (leave.max() - start)
    is_quiet = later > first and count * before > _EXPECTED * (by_then - before)
    return float(onset if is_long and is_quiet else start)


SHAPES: dict[str, type[Shape]] = {"spline": Spline, "piecewise": Piecewise, "weibull": Weibull}
