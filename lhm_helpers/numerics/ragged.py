"""Small linear algebra for many owners at once, each of whom has any number of rows."""

from math import log, sqrt

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_compiled
def row_products(owner: np.ndarray, rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """For each row r, matrices[owner[r]] @ rows[r]."""
    products = np.empty((len(owner), matrices.shape[1]))
    for r in range(len(owner)):
        i = owner[r]
        for a in range(matrices.shape[1]):
            total = 0.0
            for b in range(rows.shape[1]):
                total += matrices[i, a, b] * rows[r, b]
            products[r, a] = total
    return products


@_compiled
def outer_sums(owner: np.ndarray, left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` owners, the sum over their rows of outer(left[r], right[r])."""
    sums = np.zeros((count, left.shape[1], right.shape[1]))
    for r in range(len(owner)):
        i = owner[r]
        for a in range(left.shape[1]):
            factor = left[r, a]
            for b in range(right.shape[1]):
                sums[i, a, b] += factor * right[r, b]
    return sums


def sums(owner: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` owners, the sum of their rows, which may have any shape."""
    flat = np.ascontiguousarray(rows).reshape(len(rows), int(np.prod(rows.shape[1:])))
    return outer_sums(owner, np.ones((len(rows), 1)), flat, count).reshape(count, *rows.shape[1:])


@_compiled
def inverse_roots(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each matrix M: the lower-triangular W with M^-1 = W'W, and log det W.

    Both are NaN where M is not positive definite.
    """
    count, size = matrices.shape[:2]
    inverses, logs = np.zeros(matrices.shape), np.zeros(count)
    lower = np.empty((size, size))
    for i in range(count):
        for a in range(size):
            for b in range(a + 1):
                rest = matrices[i, a, b]
                for c in range(b):
                    rest -= lower[a, c] * lower[b, c]
                if b < a:
                    lower[a, b] = rest * inverses[i, b, b]
                else:
                    inverses[i, a, a] = 1 / sqrt(rest)
            for b in range(a):
                factor = -lower[a, b] * inverses[i, a, a]
                for c in range(b + 1):
                    inverses[i, a, c] += factor * inverses[i, b, c]
            logs[i] += log(inverses[i, a, a])
    return inverses, logs


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its own vector."""
    return np.einsum("iab,ib->ia", matrices, vectors)


def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each pair of vectors' outer product."""
    return left[:, :, None] * right[:, None, :]
