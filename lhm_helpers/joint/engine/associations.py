"""The ways a marker's trajectory can enter the hazard.

Each is linear in the trajectory m(t), which is itself a row of features times the vector
(b, mean, beta). So each maps the function that gives those features to a new row of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lhm_helpers.cohort.periods import Periods
from lhm_helpers.errors import InputError, require_choice
from lhm_helpers.numerics.quadrature import unit_rule


class Path(NamedTuple):
    """Trajectories, as their `features` in any period and at any time.

    Inside a fit, time is in units of `scale`. Areas and own intercepts start from `zero`.
    """

    features: Callable[[np.ndarray, np.ndarray], np.ndarray]
    periods: Periods
    zero: float
    scale: float


@dataclass(frozen=True)
class Association:
    """`time_power` is the power of time in the summary's units: -1 for a slope, 1 for an area."""

    name: str
    summarise: Callable[[Path, np.ndarray, np.ndarray], np.ndarray]
    time_power: int = 0


def _value(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    return path.features(period, time)


def _slope(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Within a period, so the jump when a covariate changes is not part of it."""
    # The step never crosses zero, where a term such as sqrt(time) ends.
    step = np.minimum(1e-5 * path.scale, np.where(time > 0, time / 2, np.inf))
    rise = path.features(period, time + step) - path.features(period, time - step)
    return rise * (path.scale / (2 * step))[:, None]


def _mean_if_unchanged(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The mean since `zero`, had the covariates always been those of this period."""
    # Substituting s = t x^2 crowds the nodes at the start, where log(1 + t) bends most.
    nodes, weights = unit_rule(16)
    terms = (
        2 * x * w * path.features(period, path.zero + x * x * (time - path.zero))
        for x, w in zip(nodes, weights, strict=True)
    )
    return sum(terms, np.zeros(1))


def _mean(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    mean, start = _mean_if_unchanged(path, period, time), path.periods.start
    changes = np.flatnonzero(start > path.zero)
    if len(changes) == 0:
        return mean
    # Each change adds the area up to it under the old covariates, less that under the new.
    old, new = (_mean_if_unchanged(path, k, start[changes]) for k in (changes - 1, changes))
    added = np.zeros((len(start), mean.shape[1]))
    added[changes] = (old - new) * (start[changes] - path.zero)[:, None]
    added = added.cumsum(axis=0)
    so_far = added[period] - added[path.periods.edges[path.periods.person[period]]]
    return mean + so_far / np.maximum(time - path.zero, 1e-300)[:, None]


def _area(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    return _mean(path, period, time) * ((time - path.zero) / path.scale)[:, None]


def _own_intercept(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    rows = path.features(period, time)
    rows[:, 1] -= (time - path.zero) / path.scale
    rows[:, 2:] = 0.0
    return rows


def _own_slope(path: Path, period: np.ndarray, time: np.ndarray) -> np.ndarray:
    rows = np.zeros_like(path.features(period, time))
    rows[:, 1] = (time - path.zero) / path.scale
    return rows


OF_TRAJECTORY = {
    "value": Association("value", _value),
    "slope": Association("slope", _slope, -1),
    "area": Association("area", _area, 1),
    "mean": Association("mean", _mean),
}
# The shared-effects model uses b_0 and b_1 t alone, without the fixed effects.
OF_RANDOM_EFFECTS = (Association("intercept", _own_intercept), Association("slope", _own_slope))


def chosen_associations(association: str | Sequence[str], random: str) -> tuple[Association, ...]:
    """The associations of the trajectory that a user named. For "none" there are none."""
    kinds = [association] if isinstance(association, str) else list(association)
    for kind in kinds:
        require_choice("association", kind, [*OF_TRAJECTORY, "none"])
    if kinds == ["none"]:
        return ()
    if not kinds or "none" in kinds or len(set(kinds)) < len(kinds):
        raise InputError("Name at least one association and each only once, or else 'none' alone.")
    if "slope" in kinds and random == "intercept":
        raise InputError("The slope association needs slopes that differ: use random='slope'.")
    return tuple(OF_TRAJECTORY[kind] for kind in kinds)
