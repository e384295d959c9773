"""The skew-normal errors: their likelihood, and their half-normal parts.

Each error is a half-normal plus a normal. Marker m has the measurements from cells[m, p] up to
cells[m, p + 1] in age window p.
"""

import math

import numpy as np
from numba import njit
from scipy.special import log_ndtr

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)

# The log of the normal distribution function, less its parabola on the left. Reading between these
# points is right to 2e-6.
_LOWEST, _HIGHEST, _PER_UNIT = -200.0, 8.0, 256.0
_GRID = np.arange(_LOWEST, _HIGHEST + 2 / _PER_UNIT, 1 / _PER_UNIT)
LOG_CDF = log_ndtr(_GRID) + np.minimum(_GRID, 0) ** 2 / 2


@_compiled
def skew_loglik(
    errors: np.ndarray,
    cells: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    shape: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """By marker and window, the skew-normal log-likelihood of errors + shift, less a constant."""
    result = np.empty(scale.shape)
    for m in range(scale.shape[0]):
        for p in range(scale.shape[1]):
            these, total = errors[cells[m, p] : cells[m, p + 1]], 0.0
            moved, inverse, alpha = shift[m, p], 1 / scale[m, p], shape[m]
            for k in range(len(these)):
                z = (these[k] + moved) * inverse
                x = alpha * z
                place = (min(max(x, _LOWEST), _HIGHEST) - _LOWEST) * _PER_UNIT
                cell = np.uint32(place)
                low, high = table[cell], table[cell + np.uint32(1)]
                left = min(x, 0.0)
                total += low + (high - low) * (place - cell) - 0.5 * (z * z + left * left)
            result[m, p] = total + len(these) * math.log(inverse)
    return result


@_compiled
def remove_half_normals(
    y: np.ndarray,
    cells: np.ndarray,
    errors: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    shape: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw each error's half-normal part, and return the measurements without it."""
    result = np.empty(len(y))
    for m in range(scale.shape[0]):
        rest = 1 / math.sqrt(1 + shape[m] ** 2)
        for p in range(scale.shape[1]):
            moved, shape_by_scale = shift[m, p], shape[m] / scale[m, p]
            size = scale[m, p] * shape[m] * rest**2
            for k in range(cells[m, p], cells[m, p + 1]):
                # A standard normal above `floor`, by Robert's (1995) method when that is far out.
                floor = -shape_by_scale * (errors[k] + moved)
                if floor < 0.2:
                    x = rng.standard_normal()
                    while (x if floor < 0 else abs(x)) < floor:
                        x = rng.standard_normal()
                    x = x if floor < 0 else abs(x)
                else:
                    rate = (floor + math.sqrt(floor * floor + 4)) / 2
                    x = floor + rng.standard_exponential() / rate
                    while 2 * rng.standard_exponential() < (x - rate) ** 2:
                        x = floor + rng.standard_exponential() / rate
                result[k] = y[k] + moved - size * (x - floor)
    return result
