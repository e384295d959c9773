"""Trajectories and people's effects: integrating the effects out, and drawing them.

Given the half-normal part of its error, a measurement is normal around its trajectory, with a
precision that depends only on its marker and age window.

A person's effects are ordered as every marker's level, then every marker's slope. Trajectories are
written in a local basis, of which two neighbouring functions are not zero at any age.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": True}
_compiled = njit(cache=True, nogil=True, **_OPTIONS)
_inlined = njit(forceinline=True, **_OPTIONS)
_BATCH = 32


class Arrays(NamedTuple):
    """Visits in order of person, and people in order of group: the same cohort and covariates.

    Attributes:
        edges: Person i has the visits from edges[i] up to edges[i + 1].
        age: Each visit's age, in decades from the reference age.
        window: Its age window.
        column: The first of its two local basis functions, whose values are in `local`.
        slot: For each visit and marker, its place in `y`, or -1 if it was not measured.
        y: The standardised measurements, in order of marker and window.
        cells: Marker m has those from cells[m, p] up to cells[m, p + 1] in window p.
        rows: Each visit's row in the data as it was given.
        people: Each person's place in the data as it was given.
        groups: Group g has the people from groups[g] up to groups[g + 1].
        features: For each group: 1, its covariates, and an indicator for each cohort.
    """

    edges: np.ndarray
    age: np.ndarray
    window: np.ndarray
    column: np.ndarray
    local: np.ndarray
    slot: np.ndarray
    y: np.ndarray
    cells: np.ndarray
    rows: np.ndarray
    people: np.ndarray
    groups: np.ndarray
    features: np.ndarray


@_inlined
def _factor(prior: np.ndarray, sums: np.ndarray, first: int, lower: np.ndarray) -> None:
    """The Cholesky factor of each person's precision, with its diagonal inverted.

    The people of one batch lie along the last axis, so that the arithmetic runs in vectors.
    """
    size, markers = len(prior), sums.shape[2]
    for a in range(size):
        for b in range(a + 1):
            for i in range(_BATCH):
                lower[a, b, i] = prior[a, b]
    for i in range(min(_BATCH, len(sums) - first)):
        for m in range(markers):
            lower[m, m, i] += sums[first + i, 0, m]
            lower[markers + m, m, i] += sums[first + i, 1, m]
            lower[markers + m, markers + m, i] += sums[first + i, 2, m]
    total = np.empty(_BATCH)
    for a in range(size):
        for b in range(a + 1):
            for i in range(_BATCH):
                total[i] = lower[a, b, i]
            for k in range(b):
                for i in range(_BATCH):
                    total[i] -= lower[a, k, i] * lower[b, k, i]
            for i in range(_BATCH):
                lower[a, b, i] = total[i] * lower[b, b, i] if b < a else 1 / math.sqrt(total[i])


@_inlined
def _invert(lower: np.ndarray, result: np.ndarray) -> None:
    """Each person's covariance, from their factor, which is overwritten by its own inverse."""
    size, total = len(lower), np.empty(_BATCH)
    for b in range(size):
        for a in range(b + 1, size):
            total[:] = 0.0
            for k in range(b, a):
                for i in range(_BATCH):
                    total[i] -= lower[a, k, i] * lower[k, b, i]
            for i in range(_BATCH):
                lower[a, b, i] = total[i] * lower[a, a, i]
    for a in range(size):
        for b in range(a + 1):
            total[:] = 0.0
            for k in range(a, size):
                for i in range(_BATCH):
                    total[i] += lower[k, a, i] * lower[k, b, i]
            for i in range(_BATCH):
                result[i, a, b] = result[i, b, a] = total[i]


@_compiled
def person_sums(data: Arrays, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each person and marker, the weighted sums of 1, age, age squared, y, and age times y."""
    edges, age, window, slot = data.edges, data.age, data.window, data.slot
    sums = np.empty((len(edges) - 1, 5, slot.shape[1]))
    for i in range(len(sums)):
        for m in range(slot.shape[1]):
            one = once = twice = level = slope = 0.0
            for v in range(np.uint64(edges[i]), np.uint64(edges[i + 1])):
                if slot[v, m] >= 0:
                    w, u, value = weights[m, np.uint64(window[v])], age[v], y[np.uint64(slot[v, m])]
                    one, once, twice = one + w, once + w * u, twice + w * u * u
                    level, slope = level + w * value, slope + w * u * value
            sums[i, 0, m], sums[i, 1, m], sums[i, 2, m] = one, once, twice
            sums[i, 3, m], sums[i, 4, m] = level, slope
    return sums


@_compiled
def collapse(
    data: Arrays, y: np.ndarray, weights: np.ndarray, prior: np.ndarray, functions: int
) -> tuple[np.ndarray, np.ndarray]:
    """The precision and linear term of the trajectories, with the person effects integrated out.

    A trajectory coefficient is indexed by feature, local basis function and marker. `prior` is the
    precision of a person's effects, or is empty if there are none. Only the blocks whose first
    feature is not before their second are filled.
    """
    edges, age, window, column, local, slot, _, _, _, _, groups, features = data
    # Unsigned indices spare numba its test for negative ones, which would stop the vectorising.
    u64: Any = np.uint64
    markers, size, count = u64(slot.shape[1]), len(prior), features.shape[1]
    width = u64(functions) * markers
    precision, linear = np.zeros((count, count, width, width)), np.zeros((count, width))
    shared, pulled = np.zeros((width, width)), np.zeros(width)
    sums = person_sums(data, y, weights)
    lower, own = np.empty((size, size, _BATCH)), np.empty((_BATCH, size, size))
    # How each local coefficient is tied to its marker's level and slope in one person.
    by_level, by_slope = np.zeros(width), np.zeros(width)
    mean, across = np.zeros(size), np.zeros((size, width))
    for g in range(len(features)):
        least, most = width, u64(0)
        for i in range(u64(groups[g]), u64(groups[g + 1])):
            low, high = width, u64(0)
            for v in range(u64(edges[i]), u64(edges[i + u64(1)])):
                u, first, second, base = age[v], local[v, 0], local[v, 1], u64(column[v]) * markers
                low, high = min(low, base), max(high, base + markers + markers)
                for m in range(markers):
                    if slot[v, m] >= 0:
                        w, j, k = weights[m, u64(window[v])], base + m, base + markers + m
                        value, near, far = y[u64(slot[v, m])], w * first, w * second
                        shared[j, j] += near * first
                        shared[k, j] += near * second
                        shared[k, k] += far * second
                        pulled[j] += near * value
                        pulled[k] += far * value
                        by_level[j] += near
                        by_level[k] += far
                        by_slope[j] += near * u
                        by_slope[k] += far * u
            least, most = min(least, low), max(most, high)
            if size == 0:
                continue
            lane = i % u64(_BATCH)
            if lane == 0:
                _factor(prior, sums, np.int64(i), lower)
                _invert(lower, own)
            for a in range(size):
                total = 0.0
                for m in range(markers):
                    level, slope = sums[i, 3, m], sums[i, 4, m]
                    total += own[lane, a, m] * level + own[lane, a, markers + m] * slope
                mean[a] = total
            for base in range(low, high, markers):
                for m in range(markers):
                    j = base + m
                    level, slope = by_level[j], by_slope[j]
                    pulled[j] -= level * mean[m] + slope * mean[markers + m]
                    for a in range(size):
                        across[a, j] = level * own[lane, m, a] + slope * own[lane, markers + m, a]
            for base in range(low, high, markers):
                for m in range(markers):
                    j = base + m
                    level, slope = by_level[j], by_slope[j]
                    for k in range(low, j + u64(1)):
                        shared[j, k] -= level * across[m, k] + slope * across[markers + m, k]
                    by_level[j] = by_slope[j] = 0.0
        for j in range(least, most):
            for k in range(least, j):
                shared[k, j] = shared[j, k]
        for a in range(count):
            if features[g, a] == 0:
                continue
            for j in range(least, most):
                linear[a, j] += features[g, a] * pulled[j]
            for b in range(a + 1):
                product = features[g, a] * features[g, b]
                if product != 0:
                    for j in range(least, most):
                        for k in range(least, most):
                            precision[a, b, j, k] += product * shared[j, k]
        for j in range(least, most):
            pulled[j] = 0.0
            for k in range(least, most):
                shared[j, k] = 0.0
    return precision, linear


@_compiled
def residuals(data: Arrays, y: np.ndarray, curves: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Each measurement less its group's curve and, unless `effects` is empty, its person's line."""
    edges, age, _, column, local, slot, _, _, _, _, groups, _ = data
    markers, result = slot.shape[1], np.empty(len(y))
    for g in range(len(curves)):
        for i in range(np.uint64(groups[g]), np.uint64(groups[g + 1])):
            for v in range(np.uint64(edges[i]), np.uint64(edges[i + np.uint64(1)])):
                j, k = np.uint64(column[v]), np.uint64(column[v] + 1)
                for m in range(markers):
                    if slot[v, m] >= 0:
                        fitted = local[v, 0] * curves[g, j, m] + local[v, 1] * curves[g, k, m]
                        if len(effects):
                            fitted += effects[i, m] + age[v] * effects[i, markers + m]
                        result[np.uint64(slot[v, m])] = y[np.uint64(slot[v, m])] - fitted
    return result


@_compiled
def draw_people(sums: np.ndarray, prior: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each person's effects, given the `person_sums` of their residuals from the curves."""
    size, markers = len(prior), sums.shape[2]
    effects, lower = np.empty((len(sums), size)), np.empty((size, size, _BATCH))
    x = np.zeros((size, _BATCH))
    for first in range(0, len(sums), _BATCH):
        present = min(_BATCH, len(sums) - first)
        _factor(prior, sums, first, lower)
        x[:] = 0.0
        for i in range(present):
            for m in range(markers):
                x[m, i], x[markers + m, i] = sums[first + i, 3, m], sums[first + i, 4, m]
        for a in range(size):
            for k in range(a):
                for i in range(_BATCH):
                    x[a, i] -= lower[a, k, i] * x[k, i]
            for i in range(_BATCH):
                x[a, i] *= lower[a, a, i]
        for a in range(size - 1, -1, -1):
            for i in range(present):
                x[a, i] += rng.standard_normal()
            for k in range(a + 1, size):
                for i in range(_BATCH):
                    x[a, i] -= lower[k, a, i] * x[k, i]
            for i in range(present):
                x[a, i] *= lower[a, a, i]
                effects[first + i, a] = x[a, i]
    return effects
