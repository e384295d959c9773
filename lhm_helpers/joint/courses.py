"""The markers' fitted courses: the mean of a group, and each person's own departure from it."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.privacy import shared_range, usual_values
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError, suggestion
from lhm_helpers.joint.engine.baseline import Baseline
from lhm_helpers.joint.engine.integrals import Integrals
from lhm_helpers.joint.engine.likelihood import whole_histories
from lhm_helpers.joint.engine.model import Model
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.joint.engine.trajectory import Trajectory
from lhm_helpers.joint.summary import effect_names
from lhm_helpers.prediction.model import covariates_of

_POINTS, _MOST_PEOPLE = 21, 2000


def groups_by(model: Model, sample: Sample, by: str | None) -> dict[str, dict[str, object]]:
    """Labelled values of one of the trajectories' covariates, or one group of everyone."""
    if by is None:
        return {"all": {}}
    known = covariates_of(*(each.trend.design for each in model.trajectories))
    names = [name for name in known if plain(name) == plain(by)]
    if not names:
        raise InputError(f"{by!r} is not a covariate of the trajectory. {suggestion(by, known)}")
    values = sample.covariates[names[0]]
    return {label: {names[0]: x} for label, x in usual_values(by, values, values.index).items()}


def usual_times(sample: Sample) -> np.ndarray:
    """Even steps over the time in which ten people or more are measured."""
    return np.linspace(*shared_range(sample.time, sample.person), _POINTS)


def mean_rows(
    each: Trajectory, sample: Sample, fixed: dict[str, object], times: np.ndarray
) -> np.ndarray:
    """By time, the design's mean over people at their first covariates, apart from any `fixed`."""
    first, design = sample.periods.edges[:-1], each.trend.design
    first = first[:: 1 + (len(first) - 1) // _MOST_PEOPLE]
    frame = sample.frame_at(design.terms, np.tile(first, len(times)), times.repeat(len(first)))
    for name, column in design.terms.columns.items():
        if column in fixed:
            frame[name] = fixed[column]
    return design.apply(frame, len(frame)).reshape(len(times), len(first), -1).mean(axis=1)


def person_effects(
    model: Model, baseline: Baseline, sample: Sample, point: np.ndarray, rule: Rule
) -> pd.DataFrame:
    """The posterior mean and SD of each person's random effects, in the user's units."""
    design = model.design(sample)
    integrals = Integrals(design, baseline, design.visits(sample), whole_histories(sample), rule)
    (mean, covariance), to_user = integrals.posterior(point), model.to_effects(model.clock.zero)
    variance = np.einsum("iab,ab->ia", to_user @ covariance, to_user)
    names = effect_names(model)
    numbers = np.hstack([mean @ to_user.T, np.sqrt(np.maximum(variance, 0.0))])
    table = pd.DataFrame(numbers, columns=[*names, *(f"{name}_sd" for name in names)])
    return sample.people[sample.cohort.keys].join(table)
