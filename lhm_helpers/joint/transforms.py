"""Transforms for skewed laboratory values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.errors import InputError, require_choice

Transform = str | Sequence[str] | None


def _half_minimum(values: np.ndarray) -> np.ndarray:
    """Zeros, which lie below the limit of detection, become half the least positive value."""
    if (values < 0).any() or not (values > 0).any():
        raise InputError("The half-minimum rule needs positive values, and none below zero.")
    return np.where(values == 0, values[values > 0].min() / 2, values)


def _log(values: np.ndarray) -> np.ndarray:
    if (values <= 0).any():
        raise InputError("The logarithm needs positive values. For zeros, put half_minimum first.")
    return np.log(values)


def _inverse_normal(values: np.ndarray) -> np.ndarray:
    """Normal scores of the ranks over all visits, with Blom's offset and ties averaged."""
    ranks = pd.Series(values).rank()
    return ndtri((ranks.to_numpy() - 0.375) / (ranks.count() + 0.25))


_TRANSFORMS = {"half_minimum": _half_minimum, "log": _log, "inverse_normal": _inverse_normal}


def transform_steps(transform: Transform) -> list[str]:
    """The checked names of the transforms, in the order that they apply."""
    steps = [transform] if isinstance(transform, str) else list(transform or [])
    for step in steps:
        require_choice("transform", step, _TRANSFORMS)
    return steps


def scale_of(transform: Transform) -> str:
    """The name of the scale that a marker is on after these transforms, or "" for its own."""
    names = {"log": "log", "inverse_normal": "normal score"}
    return ["", *(names[step] for step in transform_steps(transform) if step in names)][-1]


def transformed(cohort: Cohort, marker: str, transform: Transform) -> Cohort:
    """Apply "half_minimum", "log", "inverse_normal" or a list of them to one marker.

    Returns:
        A copy of the cohort with that column replaced. Missing values stay missing.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> print(f"{lhm.transformed(cohort, 'y', 'inverse_normal').numbers('y').std():.1f}")
        1.0
    """
    values = cohort.numbers(marker, censored=True)
    for step in transform_steps(transform):
        values = _TRANSFORMS[step](values)
    heading, scale = cohort.heading(marker), scale_of(transform)
    scales = {**cohort.scales, heading: scale} if scale else cohort.scales
    return replace(cohort.with_column(heading, values), scales=scales)
