"""How a marker's measurements scatter around its trajectory m, which is on the link's scale.

To add a family, write a class and list it in `FAMILIES`. Its methods take measurements `y`, already
divided by the marker's scale, and broadcast them against m. `side` is -1 where the truth is at or
below y, 1 where it is at or above, and otherwise 0. A family's own parameters are searched for as
`s`, which has no bounds.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import betainc, expit, gammaln, log_ndtr, ndtr, pdtr, psi, stdtr, stdtrit

type Array = np.ndarray
type Pair = tuple[Array, Array]

# sigma^2 = floor^2 + s^2, in standard deviations of the marker. A maximum at "no measurement
# error" is then an ordinary one at s = 0, and the likelihood stays computable there.
SIGMA_FLOOR = 1e-3
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class Measured(NamedTuple):
    y: Array
    side: Array


class Family(ABC):
    """`words` describes it, and `terms` names its parameters. A `scaled` marker has units."""

    name: ClassVar[str]
    words: ClassVar[str]
    terms: ClassVar[tuple[str, ...]] = ()
    scaled: ClassVar[bool] = False
    # What its values must be, and what the trajectory is the course of.
    takes: ClassVar[str] = "numbers"
    link: ClassVar[str] = ""

    def fits(self, y: Array) -> Array:
        """Which of these values it can take."""
        return np.ones(len(y), bool)

    def linked(self, y: Array) -> Array:
        """A rough trajectory through the measurements, for scales and starting values."""
        return y

    def unlinked(self, m: Array) -> Array:
        """The inverse of the link."""
        return m

    def start(self, sigma: float) -> Array:
        return np.empty(0)

    def natural(self, s: Array, y_scale: float) -> Array:
        """The values of `terms`."""
        return s

    def searched(self, natural: Array, y_scale: float) -> Array:
        """The inverse of `natural`."""
        return natural

    def error_reach(self, s: Array) -> float:
        """How far from m 95% of measurements lie, if that does not depend on m."""
        return np.nan

    @abstractmethod
    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        """The log density, and its slope in m."""

    def scores(self, at: Measured, m: Array, s: Array, slope: Array) -> list[Array]:
        """The log density's derivative in each entry of `s`, given its `slope` in m."""
        return []

    @abstractmethod
    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        """Minus its curvature in m, or something near that which is never negative."""

    @abstractmethod
    def distribution(self, at: Measured, m: Array, s: Array) -> Pair:
        """The chances of a value below y, and of one at or below it."""


class Normal(Family):
    name, words, scaled = "normal", "normal errors", True
    terms: ClassVar[tuple[str, ...]] = ("sigma",)

    @staticmethod
    def _sigma(s: Array) -> float:
        return float(np.hypot(s[0], SIGMA_FLOOR))

    def start(self, sigma: float) -> Array:
        return np.array([sigma])

    def natural(self, s: Array, y_scale: float) -> Array:
        return np.array([y_scale * self._sigma(s)])

    def searched(self, natural: Array, y_scale: float) -> Array:
        return np.sqrt((natural[:1] / y_scale) ** 2 - SIGMA_FLOOR**2)

    def error_reach(self, s: Array) -> float:
        return 1.96 * self._sigma(s)

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        sigma = self._sigma(s)
        z = (at.y - m) / sigma
        return -z * z / 2 - (np.log(sigma) + _LOG_ROOT_2PI), z / sigma

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        return np.full(m.shape, self._sigma(s) ** -2)

    def scores(self, at: Measured, m: Array, s: Array, slope: Array) -> list[Array]:
        # The density is of (y - m) / sigma, and is divided by sigma unless it is censored.
        in_log_sigma = (at.y - m) * slope - (at.side == 0)
        return [in_log_sigma * (s[0] / self._sigma(s) ** 2)]

    def distribution(self, at: Measured, m: Array, s: Array) -> Pair:
        below = ndtr((at.y - m) / self._sigma(s))
        return np.where(at.side < 0, 0.0, below), np.where(at.side > 0, 1.0, below)


class Censored(Normal):
    """Normal, but known only to lie beyond a detection limit or a ceiling."""

    name, words = "censored", "normal errors, censored at its limits"

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        log, slope = super().density(at, m, s)
        rows, sigma = at.side.ravel() != 0, self._sigma(s)
        z = at.side[rows] * (m[rows] - at.y[rows]) / sigma
        log[rows] = tail = log_ndtr(z)
        slope[rows] = at.side[rows] / sigma * np.exp(-z * z / 2 - _LOG_ROOT_2PI - tail)
        return log, slope

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        slope, precision = self.density(at, m, s)[1], self._sigma(s) ** -2
        beyond = np.clip(slope * (slope + (m - at.y) * precision), 0.0, precision)
        return np.where(at.side == 0, precision, beyond)


class Student(Normal):
    """Student's t, with scale sigma. As 1 / df = 1 / 200 + s^2, normal errors give a maximum."""

    name, words, terms = "t", "Student's t errors", ("sigma", "df")
    _MOST_DF = 200

    def _df(self, s: Array) -> float:
        return 1 / (1 / self._MOST_DF + s[1] ** 2)

    def linked(self, y: Array) -> Array:
        return np.clip(y, *np.quantile(y, [0.01, 0.99]))

    def start(self, sigma: float) -> Array:
        return np.array([0.85 * sigma, 0.35])

    def natural(self, s: Array, y_scale: float) -> Array:
        return np.append(super().natural(s, y_scale), self._df(s))

    def searched(self, natural: Array, y_scale: float) -> Array:
        shape = np.sqrt(max(1 / natural[1] - 1 / self._MOST_DF, 1e-12))
        return np.append(super().searched(natural, y_scale), shape)

    def error_reach(self, s: Array) -> float:
        return float(stdtrit(self._df(s), 0.975)) * self._sigma(s)

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        df, error = self._df(s), at.y - m
        spread = df * self._sigma(s) ** 2
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) + df / 2 * np.log(spread)
        total = spread + error * error
        log = constant - np.log(np.pi) / 2 - (df + 1) / 2 * np.log(total)
        return log, (df + 1) * error / total

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        df = self._df(s)
        return (df + 1) / (df * self._sigma(s) ** 2 + (at.y - m) ** 2)

    def scores(self, at: Measured, m: Array, s: Array, slope: Array) -> list[Array]:
        df, sigma = self._df(s), self._sigma(s)
        ratio = (at.y - m) ** 2 / (df * sigma**2)
        in_log_sigma = (df + 1) * ratio / (1 + ratio) - 1
        in_df = (psi((df + 1) / 2) - psi(df / 2) - np.log1p(ratio) + in_log_sigma / df) / 2
        return [in_log_sigma * (s[0] / sigma**2), in_df * (-2 * s[1] * df**2)]

    def distribution(self, at: Measured, m: Array, s: Array) -> Pair:
        below = stdtr(self._df(s), (at.y - m) / self._sigma(s))
        return below, below


class Binary(Family):
    name, takes, link = "binary", "0 and 1", "log odds"
    words = "a Bernoulli distribution with a logit link"

    def fits(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def linked(self, y: Array) -> Array:
        share = (y.sum() + 0.5) / (len(y) + 1)
        return np.log(share / (1 - share)) + 3 * (y - share)

    def unlinked(self, m: Array) -> Array:
        return expit(m)

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        sign = 2 * at.y - 1
        chance = 1 / (1 + np.exp(np.minimum(-sign * m, 700.0)))
        return np.log(chance), sign * (1 - chance)

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        return expit(m) * expit(-m)

    def distribution(self, at: Measured, m: Array, s: Array) -> Pair:
        return at.y * expit(-m), np.maximum(at.y, expit(-m))


class Poisson(Family):
    name, takes, link = "poisson", "whole numbers from 0", "log mean"
    words = "a Poisson distribution with a log link"

    def fits(self, y: Array) -> Array:
        return (y >= 0) & (y == np.round(y))

    def linked(self, y: Array) -> Array:
        return np.log(y + 0.5)

    def unlinked(self, m: Array) -> Array:
        return np.exp(m)

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        mean = np.exp(m)
        return at.y * m - mean - gammaln(at.y + 1), at.y - mean

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        return np.exp(m)

    def _up_to(self, y: Array, m: Array, s: Array) -> Array:
        return pdtr(y, np.exp(m))

    def distribution(self, at: Measured, m: Array, s: Array) -> Pair:
        below = self._up_to(np.maximum(at.y - 1, 0), m, s)
        return below * (at.y > 0), self._up_to(at.y, m, s)


class NegativeBinomial(Poisson):
    """Counts whose variance is mean + dispersion * mean^2, where dispersion = 0.0001 + s^2."""

    name, terms = "negative_binomial", ("dispersion",)
    words = "a negative binomial distribution with a log link"
    _LEAST = 1e-4

    def start(self, sigma: float) -> Array:
        return np.array([0.7 * sigma])

    def natural(self, s: Array, y_scale: float) -> Array:
        return self._LEAST + s**2

    def searched(self, natural: Array, y_scale: float) -> Array:
        return np.sqrt(np.maximum(natural - self._LEAST, 1e-12))

    def density(self, at: Measured, m: Array, s: Array) -> Pair:
        size = 1 / self.natural(s, 1.0)[0]
        odds = np.exp(m) / size
        constant = gammaln(at.y + size) - gammaln(size) - gammaln(at.y + 1) - at.y * np.log(size)
        log = constant + at.y * m - (at.y + size) * np.log1p(odds)
        return log, (at.y - size * odds) / (1 + odds)

    def weight(self, at: Measured, m: Array, s: Array) -> Array:
        size = 1 / self.natural(s, 1.0)[0]
        share = expit(m - np.log(size))
        return (at.y + size) * share * (1 - share)

    def scores(self, at: Measured, m: Array, s: Array, slope: Array) -> list[Array]:
        size = 1 / self.natural(s, 1.0)[0]
        odds = np.exp(m) / size
        in_size = psi(at.y + size) - psi(size) - np.log1p(odds) + (odds - at.y / size) / (1 + odds)
        return [in_size * (-2 * s[0] * size**2)]

    def _up_to(self, y: Array, m: Array, s: Array) -> Array:
        size = 1 / self.natural(s, 1.0)[0]
        return betainc(size, y + 1, expit(np.log(size) - m))


_ALL = Normal(), Student(), Censored(), Binary(), Poisson(), NegativeBinomial()
FAMILIES: dict[str, Family] = {family.name: family for family in _ALL}
