"""Baseline hazards that are log-linear in their coefficients, and what the kernel needs of any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import block_diag

from lhm_helpers.cohort.sample import Sample
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.model import CAUSES, PREFIXES, PersonDesign
from lhm_helpers.joint.engine.shapes import Piecewise, Shape, Spline, Weibull
from lhm_helpers.numerics.newton import Local
from lhm_helpers.survival.pieces import Pieces, knots_sharing
from lhm_helpers.survival.ties import count_until

MOST_KNOTS = 50
_FIRST_SMOOTHING = 30.0


class Nodes(NamedTuple):
    """Terms of cumulative hazards: interval `owner` gains weight * hazard at `time`.

    The baseline there uses its set's levels from `level` on, in the shares given by `basis`.
    """

    owner: np.ndarray
    time: np.ndarray
    weight: np.ndarray
    cause: np.ndarray
    level: np.ndarray
    basis: np.ndarray


class Totals(NamedTuple):
    """A log-likelihood's derivatives in the model's parameters, and in each set of levels."""

    gradient: np.ndarray
    hessian: np.ndarray
    level_gradient: np.ndarray  # set, level
    level_hessian: np.ndarray  # set, level, parameter or level

    @classmethod
    def empty(cls, size: int, sets: int, levels: int) -> "Totals":
        of_levels = np.zeros((sets, levels)), np.zeros((sets, levels, size + levels))
        return cls(np.zeros(size), np.zeros((size, size)), *of_levels)


class Baseline(Protocol):
    """Baseline hazards, one for each cause. Each integral reads one set of levels."""

    def refined(self, order: int) -> Self:
        """The same, with `order` time nodes in each stretch of follow-up."""

    def start(self, design: PersonDesign, sample: Sample) -> np.ndarray:
        """Its parameters when nothing else affects the hazard."""

    def nodes(self, start: np.ndarray, end: np.ndarray) -> Nodes:
        """Rules for the cumulative hazard over each interval."""

    def at_events(self, time: np.ndarray, cause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `level` and `basis` of the hazard at events."""

    def levels(self, parameters: np.ndarray) -> np.ndarray:
        """The table of levels that the nodes refer to, with a row for each set."""

    def level_set(self, end: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """The row of that table for follow-up to each time."""

    def combine(self, parameters: np.ndarray, value: float, totals: Totals) -> Local:
        """The derivatives for the optimiser."""


@dataclass(frozen=True)
class Curves:
    """A `Shape` for each cause, with its own coefficients in each stratum.

    The parameters are in order of stratum, then cause. A spline has a `smoothing` for each cause.
    """

    shapes: tuple[Shape, ...]
    strata: int
    time_scale: float
    smoothing: tuple[float, ...] = ()
    order: int = 3

    @classmethod
    def of(
        cls,
        design: PersonDesign,
        sample: Sample,
        form: str,
        knots: Sequence[float] | None,
        as_published: bool,
    ) -> Self:
        model, shapes = design.model, []
        first, last = model.clock.origin, sample.exit.max()
        # An event between two visits is taken to be midway, for placing knots only.
        since = np.fmin(sample.after, sample.exit)
        times = (since + sample.exit) / 2
        for cause in range(model.causes):
            ended = sample.status == cause + 1
            shape: Shape
            if form == "spline":
                shape = Spline.placed(sample.entry, sample.exit, since[ended], sample.exit[ended])
            elif form == "weibull":
                if first < 0:
                    raise InputError(
                        "A Weibull baseline starts at time 0, and people enter before."
                    )
                shape = Weibull(np.array([first, last]))
            else:
                if knots is not None:
                    cuts = checked_knots(knots)
                elif as_published:
                    sevenths = np.quantile(sample.exit, np.arange(1, 7) / 7) + 1e-6
                    cuts = _with_events(sevenths, np.sort(times[ended]))
                else:
                    cuts = knots_sharing(times[ended])
                shape = Piecewise(Pieces.between(first, cuts, last).edges)
            for stratum, name in enumerate(model.stratum_names):
                _require_events(shape, times[ended & (design.stratum == stratum)], cause, name)
            shapes.append(shape)
        smoothing = (_FIRST_SMOOTHING,) * model.causes if form == "spline" else ()
        return cls(tuple(shapes), len(model.stratum_names), model.clock.scale, smoothing)

    @property
    def knots(self) -> tuple[np.ndarray, ...]:
        """For each cause, its knots."""
        return tuple(shape.knots for shape in self.shapes)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each cause's coefficients begin within a stratum's, and where they all end."""
        return np.append(0, np.cumsum([len(shape) for shape in self.shapes]))

    def by_cause(self, parameters: np.ndarray) -> list[np.ndarray]:
        """For each cause, a row of coefficients for each stratum."""
        return np.split(self.levels(parameters), self.offsets[1:-1], axis=1)

    def names(self, strata: Sequence[str]) -> list[tuple[str, str]]:
        """The part and term of each entry of `natural`."""
        return [
            (f"{prefix}log_baseline", f"{stratum}: {label}" if stratum else label)
            for prefix, shape in zip(PREFIXES, self.shapes, strict=False)
            for stratum in strata
            for label in shape.labels()
        ]

    def natural(self, parameters: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The summary's rows, with each cause's `shift` added to its log hazard."""
        each = zip(self.shapes, self.by_cause(parameters), shift, strict=True)
        return np.concatenate(
            [shape.reported(row + by * shape.level()) for shape, rows, by in each for row in rows]
        )

    def refined(self, order: int) -> Self:
        return replace(self, order=order)

    def start(self, design: PersonDesign, sample: Sample) -> np.ndarray:
        exposure = np.bincount(design.stratum, sample.exit - sample.entry) / self.time_scale
        events = [
            np.bincount(design.stratum, sample.status == cause + 1)
            for cause in range(len(self.shapes))
        ]
        each = zip(self.shapes, events, strict=True)
        return np.hstack([np.outer(np.log(n / exposure), s.level()) for s, n in each]).ravel()

    def nodes(self, start: np.ndarray, end: np.ndarray) -> Nodes:
        each = []
        for cause, shape in enumerate(self.shapes):
            owner, time, weight = shape.rule(start, end, self.order)
            level, basis = shape.basis(time)
            causes, level = np.full(len(time), cause), self.offsets[cause] + level
            each.append((owner, time, weight / self.time_scale, causes, level, basis))
        return Nodes(*map(np.concatenate, zip(*each, strict=True)))

    def within(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
        """A rule for an event's density over each interval, which any cause's knots can bend."""
        edges = np.unique(np.concatenate([shape.edges for shape in self.shapes]))
        owner, time, weight = replace(self.shapes[0], edges=edges).rule(
            start, end, max(self.order - 1, 2)
        )
        return owner, time, weight / self.time_scale

    def at_events(self, time: np.ndarray, cause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, basis = self.shapes[0].basis(time)
        level = level.astype(int)
        for k, shape in enumerate(self.shapes[1:], 1):
            level[cause == k], basis[cause == k] = shape.basis(time[cause == k])
        return level + self.offsets[cause], basis

    def levels(self, parameters: np.ndarray) -> np.ndarray:
        return parameters.reshape(self.strata, -1)

    def level_set(self, end: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        return stratum

    @cached_property
    def penalty(self) -> np.ndarray:
        """The matrix S, where the search maximises the log-likelihood less c'S c / 2."""
        each = zip(self.shapes, self.smoothing, strict=False)
        blocks = [shape.penalty(by) for shape, by in each if isinstance(shape, Spline)]
        size = self.strata * self.offsets[-1]
        return block_diag(*blocks * self.strata) if blocks else np.zeros((size, size))

    def combine(self, parameters: np.ndarray, value: float, totals: Totals) -> Local:
        size, width = len(totals.gradient), self.offsets[-1]
        hessian = np.zeros((size + len(parameters),) * 2)
        hessian[:size, :size] = totals.hessian
        for k, rows in enumerate(totals.level_hessian):
            own = slice(size + k * width, size + (k + 1) * width)
            hessian[own, :size], hessian[:size, own] = rows[:, :size], rows[:, :size].T
            hessian[own, own] = rows[:, size:]
        return Local(value, np.append(totals.gradient, totals.level_gradient), hessian)

    def spread(self, scores: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """Gradients that end with each row's own stratum's levels, as ones in every parameter."""
        width = self.offsets[-1]
        rows = np.zeros((len(stratum), self.strata, width))
        rows[np.arange(len(stratum)), stratum] = scores[:, -width:]
        return np.hstack([scores[:, :-width], rows.reshape(len(stratum), self.strata * width)])


def penalised(local: Local, parameters: np.ndarray, penalty: np.ndarray) -> Local:
    """Derivatives with c'S c / 2 taken off, where c is the last of the parameters."""
    pull, own = penalty @ parameters, slice(len(local.gradient) - len(parameters), None)
    gradient, hessian = local.gradient.copy(), local.hessian.copy()
    gradient[own] -= pull
    hessian[own, own] -= penalty
    return Local(local.value - parameters @ pull / 2, gradient, hessian)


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


def _require_events(shape: Shape, times: np.ndarray, cause: int, stratum: str) -> None:
    among = f" where {stratum}" if stratum else ""
    if len(times) == 0:
        raise InputError(
            f"There is no {CAUSES[cause]}{among}, so its baseline cannot be estimated. Merge that "
            "group with another."
        )
    counts = Pieces(shape.edges).count(times)
    if isinstance(shape, Piecewise) and not counts.all():
        edges, empty = np.r_[-np.inf, shape.knots, np.inf], counts.argmin()
        raise InputError(
            f"No {CAUSES[cause]} falls between {edges[empty]:g} and {edges[empty + 1]:g}{among}, "
            "so the hazard there cannot be estimated. Give knots in the units of the time column "
            "with events between them, or use the default baseline."
        )
