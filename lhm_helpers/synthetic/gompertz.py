"""Exact event times for a hazard whose logarithm is a straight line in time."""

import numpy as np


def time_to_event(start: np.ndarray, trend: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a time from each hazard exp(start + trend * t).

    It solves exp(start) * (exp(trend * t) - 1) / trend = E for a standard exponential E. A falling
    hazard may never get there, and the time is then infinite.
    """
    if_flat = rng.exponential(size=len(start)) / np.exp(start)
    growth = trend * if_flat
    times = np.where(growth > -1, if_flat, np.inf)
    bent = (growth > -1) & (trend != 0)
    times[bent] = np.log1p(growth[bent]) / trend[bent]
    return times
