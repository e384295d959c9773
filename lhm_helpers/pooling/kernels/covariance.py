"""Updating a square root of Sigma, the people's covariance, given their standard scores."""

import math

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)


@_compiled
def root_regression(sums: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For the first three sums of each marker, totals with the scores' outer product."""
    people, size = scores.shape
    flat, outer = sums.reshape(people, -1), np.empty((256, size * size))
    result = np.zeros((3 * sums.shape[2], size * size))
    for first in range(0, people, len(outer)):
        present = min(len(outer), people - first)
        for i in range(present):
            for a in range(size):
                for b in range(size):
                    outer[i, a * size + b] = scores[first + i, a] * scores[first + i, b]
        result += flat[first : first + present, : len(result)].copy().T @ outer[:present]
    return result.reshape(3, -1, size, size)


@_compiled
def _root_prior(root: np.ndarray, df: float, scale: np.ndarray) -> float:
    """The log density of a square root, in any rotation, of an inverse-Wishart matrix."""
    size = len(root)
    work, log_det = np.zeros((size, 2 * size)), 0.0
    for a in range(size):
        work[a, size + a] = 1.0
        for b in range(size):
            for k in range(size):
                work[a, b] += root[a, k] * root[b, k]
    trace = 0.0
    for k in range(size):
        if work[k, k] < 1e-14:
            return -1e300
        log_det += math.log(work[k, k])
        for b in range(size):
            trace += scale[b] * work[k, size + b] ** 2 / work[k, k]
        for a in range(k + 1, size):
            factor = work[a, k] / work[k, k]
            for b in range(2 * size):
                work[a, b] -= factor * work[k, b]
    return -(df + size) / 2 * log_det - trace / 2


@_compiled
def slice_roots(
    root: np.ndarray,
    means: np.ndarray,
    noise: np.ndarray,
    df: float,
    scale: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move each marker's two rows of Sigma's root, by elliptical slice steps (Murray et al. 2010).

    Their likelihood times a standard normal has these `means`, and `noise` holds centred draws
    from it, by step and marker.
    """
    markers, size = len(means), len(root)
    level = _root_prior(root, df, scale) + (root * root).sum() / 2
    for step in range(len(noise)):
        for m in range(markers):
            start = np.concatenate((root[m], root[markers + m])) - means[m]
            floor = level - rng.standard_exponential()
            angle = high = 2 * math.pi * rng.random()
            low = high - 2 * math.pi
            while True:
                for b in range(2 * size):
                    moved = start[b] * math.cos(angle) + noise[step, m, b] * math.sin(angle)
                    root[m + markers * (b // size), b % size] = means[m, b] + moved
                level = _root_prior(root, df, scale) + (root * root).sum() / 2
                if level > floor or high - low < 1e-9:
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()
