"""Sorting and looking up times when some of them differ only by rounding."""

import numpy as np

from lhm_helpers.cohort.times import at_same_time


def tied(times: np.ndarray) -> np.ndarray:
    """The times, with each replaced by the earliest of those that are the same as it."""
    values, place = np.unique(times, return_inverse=True)
    is_new = np.ones(len(values), bool)
    is_new[1:] = ~at_same_time(values[1:], values[:-1])
    return values[is_new][is_new.cumsum() - 1][place]


def snapped(times: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The times, with any that is the same as one of the sorted targets made exactly that."""
    if len(targets) == 0:
        return times
    nearest = targets[np.searchsorted((targets[1:] + targets[:-1]) / 2, times)]
    return np.where(at_same_time(times, nearest), nearest, times)


def count_before(targets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, how many of the sorted targets are before it."""
    return np.searchsorted(targets, snapped(times, targets))


def count_until(targets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, how many of the sorted targets are at or before it."""
    return np.searchsorted(targets, snapped(times, targets), side="right")
