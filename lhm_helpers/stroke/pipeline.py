"""The whole analysis of Zheng et al., from raw factors to a fitted model, as one function."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, first_of_each
from lhm_helpers.cohort.design import Terms
from lhm_helpers.errors import InputError, without_fit_warnings
from lhm_helpers.stroke import selection
from lhm_helpers.stroke.fit import BackwardFit, Waves, fit_backward, recorded_waves, unusable_visits
from lhm_helpers.stroke.imputation import Imputer, factors

_MOST_CHOSEN = 8


@dataclass(frozen=True)
class Plan:
    """Everything that is decided before looking at the data.

    Attributes:
        markers: The repeated markers. With none, Welch tests choose them from the factors.
        covariates: Factors that are always in.
        candidates: Factors of which a random forest keeps `select`.
        as_published: Impute the markers too, and choose each part's covariates apart. By default
            the likelihood allows for missing markers, and the parts share their covariates.
    """

    tau: float
    landmarks: tuple[float, ...]
    horizon: float
    markers: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    select: int = 10
    waves: Waves = None
    as_published: bool = False


@dataclass(frozen=True)
class Preparation:
    """How raw data becomes what the models read. `levels` are the categories seen at baseline."""

    imputer: Imputer
    markers: tuple[str, ...]
    covariates: tuple[str, ...]
    levels: dict[str, list[object]]
    impute_markers: bool

    def __call__(self, cohort: Cohort) -> tuple[Cohort, Cohort]:
        """The cohort with covariates held at their first values, and with every gap filled."""
        filled = self.imputer.complete(cohort)
        ready, first = filled if self.impute_markers else cohort, first_of_each(cohort.person)
        for name in self.covariates:
            values = filled.column(name).iloc[first]
            if name in self.levels:
                values = values.where(values.isin(self.levels[name]), self.levels[name][0])
            ready = ready.with_column(cohort.heading(name), values.array.take(cohort.person))
        return ready, filled


@dataclass(frozen=True)
class Trained:
    """What the pipeline chose, and the model that it fitted. `terms` has a row for each marker."""

    selected: list[str]
    welch: pd.DataFrame
    terms: pd.DataFrame
    prepare: Preparation
    fit: BackwardFit


def learnable(plan: Plan, cohort: Cohort) -> Cohort:
    """The cohort without the visits that come too late for any step to learn from."""
    waves = recorded_waves(cohort, plan.tau, plan.waves)
    unusable = np.any(list(unusable_visits(cohort, plan.tau, waves).values()), axis=0)
    return cohort.keeping(~unusable)[0]


def _terms(kept: list[str]) -> Terms:
    terms = Terms.from_columns(["time", *(name for name in kept if name != selection.CURVE)])
    if selection.CURVE in kept:
        return Terms(f"{terms.text} + I(time ** 2)", terms.aliases)
    return terms


def _preparation(
    plan: Plan, cohort: Cohort, names: list[str], markers: list[str], rng: np.random.Generator
) -> Preparation:
    imputer = Imputer(cohort, names, rng)
    # Covariates must vary among the people whom the model will use.
    measured = np.unique(cohort.person[factors(cohort, markers).notna().any(axis="columns")])
    others = [name for name in names if name not in markers]
    first_visits = first_of_each(cohort.person)[measured]
    baseline = factors(imputer.complete(cohort), others).iloc[first_visits]
    covariates = tuple(name for name in others if baseline[name].nunique() > 1)
    levels = {
        name: baseline[name].value_counts().loc[lambda count: count > 0].index.tolist()
        for name in covariates
        if name in imputer.levels
    }
    return Preparation(imputer, tuple(markers), covariates, levels, plan.as_published)


def train(plan: Plan, cohort: Cohort, rng: np.random.Generator) -> Trained:
    """Choose factors, impute, choose markers, choose their covariates, and fit."""
    usable = learnable(plan, cohort)
    selected = selection.forest_choice(usable, plan.candidates, plan.select, plan.tau, rng)
    names = [*plan.markers, *plan.covariates, *selected]
    markers = list(plan.markers) or selection.could_be_markers(usable, names)
    if not markers:
        raise InputError("No factor is continuous and changes within people. Name the markers.")
    welch = selection.welch_tests(usable, markers, plan.landmarks, plan.horizon, plan.tau)
    if not plan.markers:
        least = welch.min(axis="columns").sort_values(kind="stable")
        chosen = least.index[: np.clip((least < 0.05).sum(), 1, _MOST_CHOSEN)]
        markers = [name for name in markers if name in chosen]

    prepare = _preparation(plan, usable, names, markers, rng)
    ready, terms = prepare(cohort)[0], {}
    for marker in markers:
        ill, well = (
            selection.backward_choice(
                learnable(plan, ready), marker, prepare.covariates, plan.tau, part
            )
            for part in (False, True)
        )
        either = [name for name in [*prepare.covariates, selection.CURVE] if name in ill + well]
        terms[marker] = (ill, well) if plan.as_published else (either, either)
    with without_fit_warnings():
        fit = fit_backward(
            ready,
            [(marker, _terms(ill)) for marker, (ill, _) in terms.items()],
            list(prepare.covariates),
            survivors=[(marker, _terms(well)) for marker, (_, well) in terms.items()],
            tau=plan.tau,
            waves=plan.waves,
        )
    fit.require_converged()
    rows = [(marker, "; ".join(ill), "; ".join(well)) for marker, (ill, well) in terms.items()]
    return Trained(
        selected, welch, pd.DataFrame(rows, columns=["marker", "event", "survivors"]), prepare, fit
    )
