"""One part of the backward model: a multivariate mixed model of the markers given the event time.

For marker g of a person whose event comes at T,

    y_g(t) = x_g(t)'beta_g + (1, t) (delta_g T + b_g) + error_g,      b = L u,  u ~ N(0, I)

where b stacks every marker's random intercept and slope. T shifts exactly what the random effects
shift, so a person's log density is a quadratic in T, and any number of candidate times costs no
more than one. Nothing inverts L, so the covariance L L' may be singular.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit

from lhm_helpers.prediction.history import totals_until


class Rows(NamedTuple):
    """One marker's measurements."""

    person: np.ndarray
    time: np.ndarray
    y: np.ndarray
    x: np.ndarray


@dataclass(frozen=True)
class Part:
    """`delta` and the rows of `root` go intercept, slope for each marker in turn."""

    beta: tuple[np.ndarray, ...]
    delta: np.ndarray
    root: np.ndarray
    sigma: np.ndarray


class Posterior(NamedTuple):
    """Given T, the log density is quadratic @ (1, T, T^2) and u is N(mean @ (1, T), spread)."""

    quadratic: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


class Measurements:
    """Some people's markers, with the sums over visits that no parameter changes."""

    def __init__(self, rows: Sequence[Rows], people: int) -> None:
        self.rows, self.people = list(rows), people
        counts = [self.sums(g, np.ones(len(each.y)), 3) for g, each in enumerate(self.rows)]
        self.powers = np.stack(counts, axis=1)

    def sums(self, marker: int, values: np.ndarray, powers: int = 2) -> np.ndarray:
        """For each person, the sum over a marker's rows of values * t^k, for k below `powers`."""
        rows = self.rows[marker]
        each = [np.bincount(rows.person, values * rows.time**k, self.people) for k in range(powers)]
        return np.stack(each, axis=1)

    def posterior(self, part: Part) -> Posterior:
        """The E step, for every event time at once."""
        precision = part.sigma**-2
        pull, constant = np.empty((self.people, len(part.delta))), np.zeros(self.people)
        for g, (rows, beta) in enumerate(zip(self.rows, part.beta, strict=True)):
            residual = rows.y - rows.x @ beta
            pull[:, 2 * g : 2 * g + 2] = precision[g] * self.sums(g, residual)
            constant -= self.sums(g, residual**2, 1)[:, 0] * precision[g] / 2
        constant -= self.powers[:, :, 0] @ np.log(2 * np.pi / precision) / 2
        root = np.ascontiguousarray(part.root)
        return Posterior(
            *_condition(self.powers * precision[:, None], pull, constant, part.delta, root)
        )


class Histories(Measurements):
    """Each "person" here is someone's measurements so far. They end at row last[marker][person]."""

    def __init__(self, rows: Sequence[Rows], last: Sequence[np.ndarray]) -> None:
        self.last = last
        super().__init__(rows, len(last[0]))

    def sums(self, marker: int, values: np.ndarray, powers: int = 2) -> np.ndarray:
        rows = self.rows[marker]
        terms = np.column_stack([values * rows.time**k for k in range(powers)])
        return totals_until(terms, rows.person, self.last[marker])


@njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz"})
def _condition(
    powers: np.ndarray, pull: np.ndarray, constant: np.ndarray, delta: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Integrate out u. With P = Z'Z / sigma^2 from `powers`, its precision is I + L'PL."""
    people, size = pull.shape
    quadratic, mean = np.empty((people, 3)), np.zeros((people, size, 2))
    spread, linear = np.zeros((people, size, size)), np.empty((2, size))
    for i in range(people):
        matrix = spread[i]
        q0, q1, q2 = constant[i], 0.0, 0.0
        for j in range(size):
            matrix[j, j], linear[0, j], linear[1, j] = 1.0, 0.0, 0.0
        for row in range(size):
            g, k = row // 2, row % 2
            first, second = powers[i, g, k], powers[i, g, k + 1]
            shifted = first * delta[2 * g] + second * delta[2 * g + 1]
            q1 += delta[row] * pull[i, row]
            q2 -= delta[row] * shifted / 2
            for j in range(size):
                linear[0, j] += root[row, j] * pull[i, row]
                linear[1, j] -= root[row, j] * shifted
                weighted = first * root[2 * g, j] + second * root[2 * g + 1, j]
                for m in range(size):
                    matrix[j, m] += weighted * root[row, m]
        # Gauss-Jordan inversion in place. Every pivot is at least 1, so none is exchanged.
        for j in range(size):
            pivot = matrix[j, j]
            q0 -= log(sqrt(pivot))
            matrix[j, j] = 1.0
            for m in range(size):
                matrix[j, m] /= pivot
            for other in range(size):
                if other != j:
                    factor = matrix[other, j]
                    matrix[other, j] = 0.0
                    for m in range(size):
                        matrix[other, m] -= factor * matrix[j, m]
        for j in range(size):
            at_zero = per_time = 0.0
            for m in range(size):
                at_zero += matrix[j, m] * linear[0, m]
                per_time += matrix[j, m] * linear[1, m]
            mean[i, j, 0], mean[i, j, 1] = at_zero, per_time
            q0 += linear[0, j] * at_zero / 2
            q1 += linear[1, j] * at_zero
            q2 += linear[1, j] * per_time / 2
        quadratic[i, 0], quadratic[i, 1], quadratic[i, 2] = q0, q1, q2
    return quadratic, mean, spread


@njit(cache=True, fastmath={"contract", "reassoc"})
def latent_moments(weights: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """For each person, the weighted expectation of v v', where v = (1, T, u).

    `weights` holds the sums of w, w T and w T^2 over the times at which they may be in this part.
    """
    people, size = spread.shape[:2]
    moments = np.empty((people, size + 2, size + 2))
    for i in range(people):
        w0, w1, w2 = weights[i, 0], weights[i, 1], weights[i, 2]
        moments[i, 0, 0], moments[i, 0, 1], moments[i, 1, 0], moments[i, 1, 1] = w0, w1, w1, w2
        for j in range(size):
            plain = w0 * mean[i, j, 0] + w1 * mean[i, j, 1]
            timed = w1 * mean[i, j, 0] + w2 * mean[i, j, 1]
            moments[i, 0, 2 + j] = moments[i, 2 + j, 0] = plain
            moments[i, 1, 2 + j] = moments[i, 2 + j, 1] = timed
            for m in range(size):
                outer = plain * mean[i, m, 0] + timed * mean[i, m, 1]
                moments[i, 2 + j, 2 + m] = w0 * spread[i, j, m] + outer
    return moments
