"""The one rule for comparing times.

Two times are equal if they agree to single precision, about seven figures. So 0.6 + 0.3 is 0.9, and
a visit at 5.3 that Stata stored as a float is at an event at 5.3.
"""

import numpy as np
from numpy.typing import ArrayLike

_RELATIVE, _NEAR_ZERO = 1.2e-7, 1e-12


def at_same_time(time: ArrayLike, other: ArrayLike) -> np.ndarray:
    return np.isclose(time, other, rtol=_RELATIVE, atol=_NEAR_ZERO)


def at_or_before(time: ArrayLike, limit: ArrayLike) -> np.ndarray:
    return np.asarray(np.less_equal(time, limit) | at_same_time(time, limit))
