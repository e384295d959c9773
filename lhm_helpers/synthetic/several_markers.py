"""A cohort with several correlated markers, drawn from their joint model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from lhm_helpers.synthetic.gompertz import time_to_event

_AGE = 65.0


class _Line(NamedTuple):
    """The mean and sd of people's intercepts and slopes, on the scale of the link."""

    intercept: float
    time: float
    sd_intercept: float
    sd_slope: float


_LINES = {
    "normal": _Line(0.0, 0.1, 1.0, 0.15),
    "binary": _Line(-0.5, 0.1, 1.5, 0.0),
    "poisson": _Line(1.5, 0.05, 0.6, 0.08),
}


def _correlated(correlation: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Standard normal draws, with one correlation between any two along the last axis."""
    matrix = np.where(np.eye(shape[-1]), 1.0, correlation)
    return rng.normal(size=shape) @ np.linalg.cholesky(matrix).T


@dataclass(frozen=True)
class SeveralMarkers:
    """The settings of a cohort whose markers y1, y2, ... all act on the hazard.

    On the scale of its link, each marker is a straight line with a person's own intercept and
    slope. A binary marker has an own intercept only.

    Attributes:
        families: For each marker, "normal", "binary" (logit link) or "poisson" (log link).
        value: For each marker, the log hazard ratio for a unit of its true line.
        correlation: Between two markers' own intercepts, and between their own slopes.
        error_correlation: Between two normal markers' errors at one visit. `sigma` is their sd.
        missing: The chance that any one measurement is absent.
        rate: The hazard at time 0 of an average person, who is 65. Its log gains `rise` a year.
        competing_rate: The same for a competing event, on which age has no effect.
        competing_value: The associations with that event. By default, a third of `value`.

    Examples:
        >>> settings = lhm.synthetic.SeveralMarkers(families=("normal", "binary"), value=(0.5, 0.2))
        >>> list(settings.simulate(seed=0))
        ['id', 'time', 'y1', 'y2', 'age', 'event_time', 'event']
        >>> settings.truth()["association", "y2 value"]
        0.2
    """

    people: int = 1000
    families: tuple[str, ...] = ("normal", "normal", "normal")
    value: tuple[float, ...] = (0.6, 0.0, -0.4)
    correlation: float = 0.6
    error_correlation: float = 0.0
    missing: float = 0.1
    competing_rate: float = 0.0
    competing_value: tuple[float, ...] | None = None
    visits: int = 7
    gap: float = 1.5
    years: float = 10.0
    sigma: float = 0.5
    rate: float = 0.025
    rise: float = 0.06
    hazard_age: float = 0.05

    def __post_init__(self) -> None:
        if not self.families or not set(self.families) <= set(_LINES):
            raise ValueError(f"Give each marker one of these families: {', '.join(_LINES)}.")
        if not len(self.families) == len(self.value) == len(self._competing_value):
            raise ValueError("value and competing_value need one number for each of the families.")
        if self.competing_value is not None and not self.competing_rate:
            raise ValueError("competing_value needs a competing_rate.")
        if self.error_correlation and self.families.count("normal") < 2:
            raise ValueError("error_correlation needs two normal markers.")

    @property
    def _competing_value(self) -> tuple[float, ...]:
        return self.competing_value or tuple(each / 3 for each in self.value)

    def simulate(self, seed: int | np.random.Generator) -> pd.DataFrame:
        """Draw a cohort.

        Returns:
            One row a visit. `event` is 1, or 2 for a competing event, and `age` is that at time 0.
        """
        rng, n = np.random.default_rng(seed), self.people
        age = np.round(rng.normal(_AGE, 8, n), 1)
        intercept, time, sd_intercept, sd_slope = np.array([_LINES[f] for f in self.families]).T
        first, second = _correlated(self.correlation, (2, n, len(self.families)), rng)
        own, trend = sd_intercept * first, time + sd_slope * second

        risk = np.log(self.rate) + self.hazard_age * (age - _AGE) + own @ self.value
        ends = [np.full(n, self.years), time_to_event(risk, self.rise + trend @ self.value, rng)]
        if self.competing_rate:
            risk = np.log(self.competing_rate) + own @ self._competing_value
            ends.append(time_to_event(risk, self.rise + trend @ self._competing_value, rng))
        end = np.ceil(np.min(ends, axis=0) * 1e4) / 1e4

        gaps = self.gap * rng.uniform(0.75, 1.25, (n, self.visits))
        times = np.round(gaps.cumsum(axis=1) - gaps[:, :1], 4)
        who, visit = np.nonzero(times < end[:, None])
        t = times[who, visit]
        y = self._measured(intercept + own[who] + trend[who] * t[:, None], rng)
        markers = {f"y{k}": values for k, values in enumerate(y.T, 1)}
        people = {"age": age, "event_time": end, "event": np.argmin(ends, axis=0)}
        visits = {"id": who + 1, "time": t} | markers
        return pd.DataFrame(visits | {name: values[who] for name, values in people.items()})

    def _measured(self, line: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Measurements around the true lines, which have a row a visit and a column a marker."""
        families = np.array(self.families)
        normal, binary, poisson = (families == each for each in ("normal", "binary", "poisson"))
        y = line.copy()
        y[:, normal] += self.sigma * _correlated(self.error_correlation, y[:, normal].shape, rng)
        y[:, binary] = rng.binomial(1, expit(line[:, binary]))
        y[:, poisson] = rng.poisson(np.exp(line[:, poisson]))
        return np.where(rng.random(y.shape) < self.missing, np.nan, y.round(4))

    def truth(self) -> dict[tuple[str, str], float]:
        """What a fit of "y1 ~ time", "y2 ~ time" and so on, with the hazard "age", estimates.

        Returns:
            The true value of each `part` and `term` of its summary.
        """
        truth = {("hazard", "age"): self.hazard_age}
        for k, family in enumerate(self.families):
            name = f"y{k + 1}"
            truth["association", f"{name} value"] = self.value[k]
            if self.competing_rate:
                truth["competing_association", f"{name} value"] = self._competing_value[k]
            truth[name, "Intercept"] = _LINES[family].intercept
            truth[name, "time"] = _LINES[family].time
            if family == "normal":
                truth[name, "sigma"] = self.sigma
        return truth
