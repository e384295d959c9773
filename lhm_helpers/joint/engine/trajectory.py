"""One marker's part of a joint model: m(t) = x(t)'beta + z(t)'b, and how it is measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lhm_helpers.cohort.design import Terms
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.periods import Periods
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.associations import Association, Path
from lhm_helpers.joint.engine.families import Family, Measured
from lhm_helpers.joint.engine.whitened import Columns, Whitened


class Clock(NamedTuple):
    """Inside a fit, time is measured from `centre` in units of `scale`.

    The hazard counts from `origin`, the earliest entry. `zero` is 0, unless that is long before.
    """

    origin: float
    zero: float
    centre: float
    scale: float


@dataclass(frozen=True)
class Course:
    """What a user asks of one marker. A value at or beyond one of the `limits` is censored."""

    marker: Marker
    terms: Terms
    family: Family
    random: str
    associations: tuple[Association, ...]
    limits: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Trajectory:
    """A marker in units of `y_scale`.

    z(t) is 1; or 1 and the standardised time; or 1 and a `curve` of time. `centre` is taken off
    each association's summary, which only moves the baseline, and steadies the search.
    """

    course: Course
    trend: Whitened
    curve: Whitened | None
    clock: Clock
    y_scale: float
    centre: np.ndarray

    @property
    def marker(self) -> Marker:
        return self.course.marker

    @property
    def family(self) -> Family:
        return self.course.family

    @property
    def associations(self) -> tuple[Association, ...]:
        return self.course.associations

    @cached_property
    def effects(self) -> list[str]:
        """The names of its random effects."""
        if self.curve is not None:
            return ["intercept", *(f"spline{k}" for k in range(1, len(self.curve)))]
        return ["intercept", "slope"] if self.course.random == "slope" else ["intercept"]

    @cached_property
    def at_mean(self) -> int:
        """Where `mean` is among its features. They have room for a slope even if it has none."""
        return max(len(self.effects), 2)

    @cached_property
    def association_units(self) -> np.ndarray:
        """One standardised unit of each association's summary, in the user's units."""
        powers = np.array([each.time_power for each in self.associations], float)
        return self.y_scale * self.clock.scale**powers

    def to_effects(self, at: float = 0.0) -> np.ndarray:
        """From its standardised random effects to the user's. A line's intercept is at a time."""
        if self.curve is not None:
            return self.y_scale * self.curve.to_terms
        line = np.array([[self.clock.scale, at - self.clock.centre], [0, 1]]) / self.clock.scale
        return self.y_scale * line[: len(self.effects), : len(self.effects)]

    def start(self, y: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the fitted measurements: beta, the random effects' SDs, and the family's `s`."""
        values, to_terms = self.trend.design.values, self.trend.to_terms
        y = self.family.linked(y) / self.y_scale
        beta = y @ values @ to_terms / len(y)
        residual = y - values @ (to_terms @ beta)
        spread = residual.std()
        if spread < 1e-6:
            raise InputError(
                f"The terms predict {self.marker.name!r} exactly. Remove the one that does."
            )
        # Successive measurements differ mostly by error.
        steps = np.diff(residual)[np.diff(person) == 0]
        error = np.clip(0.8 * np.sqrt(np.mean(steps**2) / 2) / spread, 0.2, 0.8)
        sds = np.append(np.sqrt(1 - error**2), np.full(len(self.effects) - 1, 0.3))
        return beta, spread * sds, self.family.start(error * spread)

    def on(self, sample: Sample) -> "Features":
        curve = None if self.curve is None else self.curve.on(sample)
        return Features(self, sample.periods, self.trend.on(sample), curve)


@dataclass(frozen=True)
class Features:
    """A trajectory's columns for the people of one sample.

    A row of features times (b, mean, beta) is m(t). `mean` is the part of the fixed effects that is
    constant for the person, and `beta` multiplies the columns that move.
    """

    trajectory: Trajectory
    periods: Periods
    trend: Columns
    curve: Columns | None

    def __call__(self, period: np.ndarray, time: np.ndarray) -> np.ndarray:
        own, clock = self.trajectory, self.trajectory.clock
        rows = np.ones((len(time), own.at_mean + 1 + own.trend.moving))
        if self.curve is None:
            rows[:, 1] = (time - clock.centre) / clock.scale
        else:
            rows[:, 1 : own.at_mean] = self.curve.moving(period, time)
        rows[:, own.at_mean + 1 :] = self.trend.moving(period, time)
        return rows

    @property
    def path(self) -> Path:
        return Path(self, self.periods, self.trajectory.clock.zero, self.trajectory.clock.scale)

    def expected(self, beta: np.ndarray, period: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What the fixed effects make of rows of features."""
        constant, at = self.trajectory.trend.constant, self.trajectory.at_mean
        mean = self.trend.constant @ beta[:constant]
        return rows[:, at] * mean[self.periods.person[period]] + rows[:, at + 1 :] @ beta[constant:]

    def measured(self, y: np.ndarray, side: np.ndarray) -> Measured:
        """The marker at each of a sample's visits, as its family takes it. A gap is NaN."""
        floor, ceiling = self.trajectory.course.limits
        side = np.where(y <= floor, -1, np.where(y >= ceiling, 1, side)).astype(np.int8)
        return Measured(np.clip(y, floor, ceiling) / self.trajectory.y_scale, side)
