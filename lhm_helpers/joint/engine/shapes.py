"""The forms that a log baseline hazard can take. Each is linear in its coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.interpolate import BSpline

from lhm_helpers.cohort.privacy import rounded_inwards
from lhm_helpers.numerics.quadrature import piecewise_rule
from lhm_helpers.survival.pieces import Pieces
from lhm_helpers.survival.ties import tied

_DEGREE, _SEGMENTS, _EVENTS_A_SEGMENT = 3, 10, 15
# The prior sd of a spline's rise over all follow-up. It matters only if the data has no say.
_RISE = 30.0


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
    """A cubic B-spline, penalised towards a straight line (Eilers and Marx 1996)."""

    @classmethod
    def placed(cls, first: float, last: float, event_times: np.ndarray) -> Self:
        """Knots that share out events and time alike, so that neither is ever far from one."""
        times, counts = np.unique(tied(event_times), return_counts=True)
        segments = int(np.clip(len(event_times) // _EVENTS_A_SEGMENT, 1, _SEGMENTS))
        times = np.concatenate([[first], times, [last]])
        events = np.concatenate([[0], counts.cumsum() - counts / 2, [len(event_times)]])
        share = (events / len(event_times) + (times - first) / (last - first)) / 2
        return cls(np.interp(np.linspace(0, 1, segments + 1), share, times))

    def __len__(self) -> int:
        return len(self.edges) - 1 + _DEGREE

    @cached_property
    def _sequence(self) -> np.ndarray:
        """The knots, continued evenly past each end."""
        edges, beyond = self.edges, np.arange(1, _DEGREE + 1)
        below = edges[0] - (edges[1] - edges[0]) * beyond[::-1]
        return np.concatenate([below, edges, edges[-1] + (edges[-1] - edges[-2]) * beyond])

    def basis(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(time) == 0:
            return np.empty(0, int), np.empty((0, _DEGREE + 1))
        rows = BSpline.design_matrix(time, self._sequence, _DEGREE, extrapolate=True)
        return rows.indices[:: _DEGREE + 1], rows.data.reshape(-1, _DEGREE + 1)

    @cached_property
    def _places(self) -> np.ndarray:
        """The coefficients of time itself (Greville's abscissae)."""
        return np.convolve(self._sequence[1:-1], np.ones(_DEGREE) / _DEGREE, "valid")

    @cached_property
    def bends(self) -> np.ndarray:
        """Rows that give each coefficient's distance from the line through its two neighbours."""
        gaps, unit = np.diff(self._places), np.eye(len(self))
        share = (gaps[1:] / (gaps[1:] + gaps[:-1]))[:, None]
        return unit[1:-1] - share * unit[:-2] - (1 - share) * unit[2:]

    def penalty(self, smoothing: float) -> np.ndarray:
        """The precision of the coefficients' prior."""
        rise = np.diff(self.matrix(self.edges[[0, -1]]), axis=0) / _RISE
        return smoothing * self.bends.T @ self.bends + rise.T @ rise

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
        other = type(self)(np.unique(edges))
        time = piecewise_rule(other.edges[:1], other.edges[-1:], other.knots, 8)[1]
        return other, np.linalg.lstsq(other.matrix(time), self.matrix(time))[0]


SHAPES: dict[str, type[Shape]] = {"spline": Spline, "piecewise": Piecewise, "weibull": Weibull}
