"""Transforms for skewed laboratory values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import plain
from lhm_helpers.errors import InputError, as_list, require_choice

type Steps = str | Sequence[str] | None
type Transform = Steps | Mapping[str, Steps]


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


def transform_steps(transform: Transform, marker: str = "") -> list[str]:
    """The checked names of a marker's transforms, in the order that they apply."""
    if isinstance(transform, Mapping):
        each = {plain(name): transform_steps(steps) for name, steps in transform.items()}
        return each.get(plain(marker), [])
    steps = [transform] if isinstance(transform, str) else list(transform or [])
    for step in steps:
        require_choice("transform", step, _TRANSFORMS)
    return steps


def scale_of(steps: Sequence[str], scale: str = "") -> str:
    """The name of the scale that a marker is on after these transforms, or "" for its own."""
    for step in steps:
        logged = f"log of {scale}" if scale else "log"
        scale = {"log": logged, "inverse_normal": "normal score"}.get(step, scale)
    return scale


def transformed(cohort: Cohort, marker: str | Sequence[str], transform: Transform) -> Cohort:
    """Apply "half_minimum", "log", "inverse_normal" or a list of them to one or more markers.

    `transform` may be a dictionary, with the transforms of each marker that has any.

    Returns:
        A copy of the cohort with those columns replaced. Missing values stay missing.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> print(f"{lhm.transformed(cohort, 'y', 'inverse_normal').numbers('y').std():.1f}")
        1.0
    """
    for name in transform if isinstance(transform, Mapping) else ():
        cohort.heading(name)
    for heading in map(cohort.heading, as_list("marker", marker)):
        values, steps = cohort.numbers(heading, censored=True), transform_steps(transform, heading)
        for step in steps:
            values = _TRANSFORMS[step](values)
        scale = scale_of(steps, cohort.scales.get(heading, ""))
        scales = {**cohort.scales, heading: scale} if scale else cohort.scales
        cohort = replace(cohort.with_column(heading, values), scales=scales)
    return cohort
