"""Filling in markers, by drawing each person's effects and then their errors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import skewnorm

from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort, first_of_each, require_roles
from lhm_helpers.cohort.covariates import lacking
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError, require_choice
from lhm_helpers.pooling.chains import Draws
from lhm_helpers.pooling.kernels.people import Arrays
from lhm_helpers.pooling.measurements import Scaling, marker_values
from lhm_helpers.pooling.model import Model
from lhm_helpers.pooling.sweep import Sampler, State

MOST_DRAWS, MOST_ROWS = 1000, 20_000_000


def require_covered(ages: np.ndarray, seen: np.ndarray) -> None:
    """Refuse ages that no study reached."""
    low, high = np.floor(seen.min()), np.ceil(seen.max())
    if not ((low <= ages) & (ages <= high)).all():
        raise InputError(
            f"The studies together cover ages {low:g} to {high:g}. Ask for none outside."
        )


def check_request(cohort: Cohort, draws: int, ages: Sequence[float]) -> None:
    """Refuse an imputation that is too large, or that has nowhere to go."""
    require_roles(cohort, "Imputation", "id", "study")
    if not 1 <= draws <= MOST_DRAWS:
        raise InputError(f"draws must be from 1 to {MOST_DRAWS:,}, not {draws}.")
    for name in ["draw", "added"] if len(ages) else ["draw"]:
        if name in cohort.visits:
            raise InputError(f"The imputed data has a column {name!r} of its own. Rename yours.")
    if (len(cohort.person) + len(ages) * len(cohort.people)) * draws > MOST_ROWS:
        raise InputError(f"That makes over {MOST_ROWS:,} rows. Ask for fewer draws, or fewer ages.")


def bounds(
    scaling: Scaling, fitted: Cohort, limits: Mapping[str, tuple[float, float]]
) -> np.ndarray:
    """Each marker's least and greatest value, in two rows, on the standardised scale."""
    values = marker_values(fitted, scaling.markers, ())
    ends = np.array([[-np.inf], [np.inf]]).repeat(len(scaling.markers), axis=1)
    ends[0, np.nanmin(values, axis=0) >= 0] = 0
    for name, (least, most) in limits.items():
        low = -np.inf if least is None else least
        high = np.inf if most is None else most
        require_choice("limits", name, scaling.markers)
        m = scaling.markers.index(name)
        if not low <= np.nanmin(values[:, m]) <= np.nanmax(values[:, m]) <= high:
            raise InputError(
                f"Some values of {name!r} are outside its limits, {low:g} to {high:g}."
            )
        ends[:, m] = low, high
    logged = np.isin(scaling.markers, scaling.logged)
    with np.errstate(divide="ignore"):
        ends[:, logged] = np.log(ends[:, logged].clip(0))
    return (ends - scaling.mean) / scaling.sd


def with_people(
    model: Model, data: Arrays, population: Iterable[Draws], rng: np.random.Generator
) -> Iterator[State]:
    """Each draw of the population, with everyone's effects drawn from their own measurements.

    The effects and the half-normals are drawn in turn, for longer as the errors are more skewed.
    """
    sampler, effects = Sampler(model, data, rng), np.zeros((len(data.people), 2 * model.markers))
    for number, draw in enumerate(population):
        state = State(**draw, effects=effects, steps=np.empty(0))
        turns = int(min(4 + 1.5 * (state.shape**2).max(), 150))
        if number == 0:
            # The first draw starts from effects of zero, and each later one from the last.
            turns *= 3
        if model.person_effects:
            for _ in range(turns):
                sampler.people_only(state)
        effects = state.effects
        yield state


def skew_normal(shape: np.ndarray, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draws with location 0 and scale 1."""
    half_normal = np.abs(rng.standard_normal(size))
    return (shape * half_normal + rng.standard_normal(size)) / np.hypot(1, shape)


def _with_ages(
    cohort: Cohort, scaling: Scaling, ages: Sequence[float]
) -> tuple[Cohort, np.ndarray, np.ndarray]:
    """The cohort with empty visits at these ages, every visit's age, and which were added."""
    measured = ~np.isnan(marker_values(cohort, scaling.markers, ())).all(axis=1)
    age = age_at_visits(cohort, measured)
    wanted = pd.MultiIndex.from_product([range(len(cohort.people)), np.unique(ages).astype(float)])
    wanted = wanted[~wanted.isin(pd.MultiIndex.from_arrays([cohort.person, age]))]
    person, new_age = (wanted.get_level_values(k).to_numpy() for k in range(2))
    first, roles = first_of_each(cohort.person)[person.astype(int)], cohort.roles
    lasting = [*map(cohort.heading, scaling.columns), *roles.values()]
    rows = cohort.visits.iloc[first][list(dict.fromkeys(lasting))]
    for heading in {roles[role] for role in ("time", "age") if role in roles}:
        if heading == roles.get("age"):
            rows[heading] = new_age
        else:
            rows[heading] += new_age - age[first]
    person, age = np.append(cohort.person, person).astype(int), np.append(age, new_age)
    order = np.lexsort([age, person])
    visits = pd.concat([cohort.visits, rows] if len(rows) else [cohort.visits]).iloc[order]
    longer = replace(cohort, visits=visits, person=person[order])
    return longer, age[order], order >= len(cohort.person)


def impute(
    model: Model,
    scaling: Scaling,
    population: Sequence[Draws],
    cohort: Cohort,
    ages: Sequence[float],
    ends: np.ndarray,
    seen: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """See `PooledFit.impute`. `seen` are the ages in the fit."""
    cohort, age, added = _with_ages(cohort, scaling, ages)
    unusable = lacking(cohort, *(design.terms for design in scaling.designs))
    unusable["no age near those of the fit"] = ~((seen.min() - 5 <= age) & (age <= seen.max() + 5))
    usable = Sample.of(cohort, unusable)
    age, person = age[usable.rows], usable.person
    data = scaling.arrays(model, usable.cohort)
    visit, marker = np.nonzero(np.isnan(scaling.standard(usable.cohort)))
    age, window = age[visit], model.window(age[visit])
    place = np.argsort(data.people)[person[visit]]
    group = np.searchsorted(data.groups, place, "right") - 1
    column, local = model.local(age)
    low, high = ends[:, marker]
    headings, frames = [cohort.heading(name) for name in scaling.markers], []
    observed = marker_values(cohort, scaling.markers, ())

    for number, state in enumerate(with_people(model, data, population, rng), 1):
        curves = model.curves(state.coefficients, data.features)
        scale, mean = (each[marker, window] for each in model.skew(state.sd, state.shape))
        centre = sum(local[:, k] * curves[group, column + k, marker] for k in range(2))
        centre += state.effects[place, marker] - (0 if model.as_published else mean)
        centre += model.decades(age) * state.effects[place, model.markers + marker]
        drawn = centre + scale * skew_normal(state.shape[marker], marker.shape, rng)
        if (out := (drawn < low) | (drawn > high)).any():
            distribution = skewnorm(state.shape[marker[out]], centre[out], scale[out])
            below, above = distribution.cdf(low[out]), distribution.cdf(high[out])
            again = distribution.ppf(rng.uniform(below, above))
            # Where all of it lies outside the limits, the nearest possible value is left.
            drawn[out] = np.where(np.isfinite(again), again, drawn[out]).clip(low[out], high[out])
        standard = np.zeros((len(usable.rows), model.markers))
        standard[visit, marker] = drawn
        values = observed.copy()
        values[usable.rows[visit], marker] = scaling.original(standard)[visit, marker]
        frame = cohort.visits.copy(deep=False)
        frame[headings] = values
        if len(ages):
            frame["added"] = added
        frames.append(frame.assign(draw=number))
    return pd.concat(frames, ignore_index=True)
