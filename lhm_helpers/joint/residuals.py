"""Residuals of a joint model, for its markers and for its event, and the checks made of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from lhm_helpers.cohort.privacy import SMALLEST_GROUP
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.display.checks import Check
from lhm_helpers.joint.engine.families import Family, Measured
from lhm_helpers.joint.engine.integrals import Integrals
from lhm_helpers.joint.engine.likelihood import whole_histories
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.numerics.ragged import outer, times

_WILD, _MOST_SKEWNESS, _MOST_DRIFT, _MOST_RATIO, _MOST_CORRELATION = 6, 1, 0.25, 1.5, 0.1
_MOST_SPREAD = 1.2
# A departure counts only if it is also this many standard errors, so that a small cohort can pass.
_SURE = 3
_GRID = np.linspace(-7, 7, 141)
_CELLS_AT_ONCE = 2_000_000


class Filtered(NamedTuple):
    """By visit: each marker's `fitted` value and `residual`, and b's mean so far."""

    fitted: np.ndarray
    residual: np.ndarray
    effects: np.ndarray


def _update(
    family: Family, at: Measured, s: np.ndarray, mean: np.ndarray, sd: np.ndarray, draw: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a trajectory with this mean and sd: a quantile residual, and its new mean and variance.

    Those two are in units of the old sd. `draw` spreads a discrete value over its step.
    """
    level, log_prior = mean[:, None] + sd[:, None] * _GRID, -(_GRID**2) / 2
    below, up_to = (each @ softmax(log_prior) for each in family.distribution(at, level, s))
    residual = ndtri(np.clip(below + draw * (up_to - below), 1e-12, 1 - 1e-12))
    posterior = softmax(log_prior + family.density(at, level, s)[0], axis=1)
    shift = posterior @ _GRID
    return residual, shift, np.maximum(posterior @ _GRID**2 - shift**2, 1e-3)


def filtered(fit: JointModel, sample: Sample) -> Filtered:
    """Take each person's measurements in turn, as Kalman's filter does.

    The state is b, and then the normal markers' errors at the visit. For another family, the state
    is taken to be normal again after each measurement.
    """
    model, point = fit.model, fit.point
    design, effects = model.design(sample), model.effects[-1].stop
    visits, edges, root = design.visits(sample), sample.visit_edges, model.root(point)
    each = zip(design.features, model.betas, visits.features, strict=True)
    fixed = np.column_stack([f.expected(point[own], sample.period, rows) for f, own, rows in each])
    residual, means = np.full(fixed.shape, np.nan), np.empty((len(fixed), effects))
    draws, size = np.random.default_rng(0).random(fixed.shape), effects + len(model.normal)
    at_once = _CELLS_AT_ONCE // max(size**2, len(_GRID))
    for first in range(0, len(edges) - 1, at_once):
        starts, counts = (
            edges[:-1][first : first + at_once],
            np.diff(edges)[first : first + at_once],
        )
        state, spread = np.zeros((len(starts), size)), np.zeros((len(starts), size, size))
        spread[:, :effects, :effects] = root @ root.T
        for visit in range(counts.max()):
            state, spread = state[counts > visit], spread[counts > visit]
            starts, counts = starts[counts > visit], counts[counts > visit]
            state[:, effects:], spread[:, effects:], spread[:, :, effects:] = 0.0, 0.0, 0.0
            spread[:, effects:, effects:] = model.error_covariance(point)
            for k, own in enumerate(model.effects):
                who = np.flatnonzero(~np.isnan(visits.measured[k].y[starts + visit]))
                rows, loading = starts[who] + visit, np.zeros((len(who), size))
                loading[:, own] = visits.features[k][rows, : own.stop - own.start]
                if k in model.normal:
                    loading[:, effects + model.normal.index(k)] = 1.0
                gain = times(spread[who], loading)
                mean = fixed[rows, k] + (state[who] * loading).sum(axis=1)
                sd = np.sqrt(np.maximum((gain * loading).sum(axis=1), 1e-18))
                at = Measured(*(each[rows, None] for each in visits.measured[k]))
                if k in model.normal:
                    residual[rows, k] = shift = (at.y[:, 0] - mean) / sd
                    left = np.zeros(len(rows))
                else:
                    family, s = model.trajectories[k].family, point[model.shapes[k]]
                    residual[rows, k], shift, left = _update(
                        family, at, s, mean, sd, draws[rows, k]
                    )
                gain /= sd[:, None]
                state[who] += gain * shift[:, None]
                spread[who] -= outer(gain * (1 - left[:, None]), gain)
            means[starts + visit] = state[:, :effects]
    scales = [each.y_scale for each in model.trajectories]
    return Filtered(fixed * scales, residual, means)


def marginal(fit: JointModel, sample: Sample, found: Filtered) -> pd.DataFrame:
    """A row for each measurement, with its `marker` if there are several."""
    visit, marker = np.nonzero(~np.isnan(found.residual))
    table = pd.DataFrame({"id": sample.people["id"].to_numpy()[sample.person[visit]]})
    if fit.model.several:
        table["marker"] = np.array([each.name for each in fit.markers])[marker]
    numbers = {"fitted": found.fitted[visit, marker], "residual": found.residual[visit, marker]}
    return table.assign(time=sample.time[visit], **numbers)


def cox_snell(fit: JointModel, sample: Sample) -> pd.DataFrame:
    """Each person's cumulative hazard from entry, given at each moment the measurements so far.

    Plugging in a person's estimated random effects would use their outcome to predict itself, and
    the result would not be exponential even under a right model. This version is. With a competing
    event it is the hazard of either. An event within an interval gets its expected share of that.
    """
    edges, people = sample.visit_edges, len(sample.people)
    spell, begins, ends = sample.spells()
    first_seen = np.minimum(np.append(sample.time, 0.0)[edges[:-1]], sample.exit)
    first_seen = np.where(np.diff(edges) > 0, first_seen, sample.exit)
    waiting = np.flatnonzero(first_seen > sample.entry)
    person, seen = np.append(sample.person[spell], waiting), np.append(spell + 1, edges[waiting])
    begins, ends = np.append(begins, sample.entry[waiting]), np.append(ends, first_seen[waiting])
    design, nothing = fit.model.design(sample), np.zeros(len(person), int)
    data, rule = (design, fit.baseline, design.visits(sample)), Rule(max(fit.nodes, 9), 3, True)
    spells = whole_histories(sample).take(person)
    after = spells.after
    spells = spells._replace(visit_to=seen, status=nothing, after=np.full(len(person), np.nan))

    def event_free(time: np.ndarray) -> np.ndarray:
        return Integrals(*data, spells._replace(end=time), rule).logs(fit.point)

    at_ends = event_free(ends)
    hazard = np.bincount(person, event_free(begins) - at_ends, people)
    if np.isfinite(after).any():
        unsure = event_free(np.clip(np.nan_to_num(after, nan=np.inf), begins, ends)) - at_ends
        within = np.maximum(np.bincount(person, unsure, people), 1e-12)
        hazard += 1 - within - within / np.expm1(within)
    return pd.DataFrame({"id": sample.people["id"], "residual": hazard, "event": sample.status > 0})


def _of_marker(rows: pd.DataFrame, of: str) -> list[Check]:
    """`of` names the marker, if there are several."""
    residual = rows["residual"]
    wild, skewness = int((residual.abs() > _WILD).sum()), residual.skew()
    periods = np.unique(rows["time"].quantile(np.arange(1, 8) / 8))
    means = residual.groupby(np.searchsorted(periods, rows["time"])).agg(["mean", "size"])
    drift = means.loc[means["size"] >= SMALLEST_GROUP]
    size = drift["mean"].abs()
    drifts = (size > _MOST_DRIFT) & (size * np.sqrt(drift["size"]) > _SURE)
    return [
        Check(
            "Wild values",
            f"Measurements{of} over {_WILD} SDs from what the model expects: {wild:,}.",
            wild == 0,
            "A few such values can move the association. Look for slips, or set family to 't'.",
        ),
        Check(
            "Skewness",
            f"The residuals{of} have a skewness of {skewness:.1f}; the limit is "
            f"{_MOST_SKEWNESS} either way.",
            abs(skewness) <= _MOST_SKEWNESS,
            "The model takes them to be normal. Transform the marker.",
        ),
        Check(
            "Spread",
            f"The residuals{of} have an SD of {residual.std():.2f}; the limit is {_MOST_SPREAD}.",
            residual.std() <= _MOST_SPREAD,
            "For a count, set family to 'negative_binomial'.",
        ),
        Check(
            "Shape of the trajectory",
            f"Over time, the mean residual{of} strays by up to {max(size, default=0):.2f} SDs; the "
            f"limit is {_MOST_DRIFT}, allowing for chance.",
            not drifts.any(),
            "Give time a spline.",
        ),
    ]


def marker_checks(residuals: pd.DataFrame) -> list[Check]:
    """Checks by the size of any misfit. Of several markers: each that fails, or else the first."""
    if "marker" not in residuals:
        return _of_marker(residuals, "")
    groups = residuals.groupby("marker", sort=False)
    checks = []
    for alike in zip(*(_of_marker(rows, f" of {name}") for name, rows in groups), strict=True):
        failed = [each for each in alike if not each.passed]
        checks += failed or [Check(alike[0].name, "Every marker is within the limit.", True)]
    return checks


def errors_check(fit: JointModel, residual: np.ndarray) -> Check:
    """Each residual allows for the markers before it, so at one visit they should be unrelated."""
    table = pd.DataFrame(residual[:, fit.model.normal])
    shared = table.notna().T.astype(float) @ table.notna().astype(float)
    size = np.nan_to_num(np.triu(table.corr(min_periods=2 * SMALLEST_GROUP).abs(), 1))
    sure = np.sqrt(_SURE**2 + 2 * np.log(len(size) * (len(size) - 1) / 2))
    return Check(
        "Errors at one visit",
        f"Two markers' residuals at one visit have a correlation of up to {size.max():.2f}; the "
        f"limit is {_MOST_CORRELATION}, allowing for chance.",
        not ((size > _MOST_CORRELATION) & (size * np.sqrt(shared.to_numpy()) > sure)).any(),
        "Set errors to 'correlated'.",
    )


def hazard_check(residuals: pd.DataFrame) -> Check:
    """A unit exponential has one event for each unit of exposure, early and late alike."""
    hazard, event = residuals["residual"].to_numpy(), residuals["event"]
    edges = [0, *np.quantile(hazard[event], [1 / 3, 2 / 3]), np.inf]
    expected = np.diff([np.minimum(hazard, edge).sum() for edge in edges])
    observed = np.histogram(hazard[event], edges)[0]
    ratio = observed / np.maximum(expected, 1e-9)
    astray = (ratio > _MOST_RATIO) | (ratio < 1 / _MOST_RATIO)
    astray &= np.abs(observed - expected) > _SURE * np.sqrt(expected)
    return Check(
        "Shape of the hazard",
        f"From low to high cumulative hazard, events are {ratio.min():.2f} to "
        f"{ratio.max():.2f} times those expected; the limit is a factor of {_MOST_RATIO}, "
        "allowing for chance.",
        not astray.any(),
        "Try the spline baseline, or a spline of a covariate.",
    )
