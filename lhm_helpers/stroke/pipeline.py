"""The whole analysis of Zheng et al., from raw factors to a fitted model, as one function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, Cohort, first_of_each, require_exact_times
from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.describe import summarise
from lhm_helpers.cohort.design import Terms, terms
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.display.numbers import in_words
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError, without_fit_warnings
from lhm_helpers.prediction.folds import risk_of_each
from lhm_helpers.prediction.model import at_risk
from lhm_helpers.prediction.scoring import on_common_people
from lhm_helpers.stroke import selection, tables
from lhm_helpers.stroke.fit import BackwardFit, fit_backward, recorded_waves, unusable_visits
from lhm_helpers.stroke.imputation import Imputer, factors
from lhm_helpers.survival.pieces import Waves

_MOST_CHOSEN = 8


@dataclass(frozen=True)
class Plan:
    """Everything that is decided before looking at the data.

    Attributes:
        tau: The end of the time that the model describes.
        landmarks: The times to predict from, in order.
        horizon: How far ahead.
        markers: The repeated markers. With none, Welch tests choose them from the factors.
        covariates: Factors that are always in.
        candidates: Factors of which a random forest keeps `select`.
        interactions: Pairs of covariates, or of one and "time", that are always in.
        waves: As in `fit_backward`.
        as_published: Impute the markers too, and choose each part's covariates apart. By default
            the likelihood allows for missing markers, and the parts share their covariates.

    Examples:
        >>> plan = lhm.stroke.Plan(9, [0, 3, 6], 3, markers=["sbp"], covariates=["male"])
        >>> plan.landmarks
        [0, 3, 6]
    """

    tau: float
    landmarks: Sequence[float]
    horizon: float
    markers: Sequence[str] = ()
    covariates: Sequence[str] = ()
    candidates: Sequence[str] = ()
    select: int = 10
    interactions: Sequence[Sequence[str]] = ()
    waves: Waves = None
    as_published: bool = False

    def __post_init__(self) -> None:
        terms(["time", *self.covariates], interactions=self.interactions)
        if not len(self.landmarks) or (np.diff(self.landmarks) <= 0).any():
            raise InputError("Give at least one landmark, and give them in order.")
        if self.horizon <= 0 or not at_or_before(self.landmarks[-1] + self.horizon, self.tau):
            raise InputError(f"The last landmark's horizon passes tau ({self.tau:g}). Change one.")

    def interacts(self, name: str) -> bool:
        return any(plain(name) in map(plain, pair) for pair in self.interactions)

    def terms(self, names: Sequence[str]) -> Terms:
        """These columns, with the interactions among them."""
        return Terms.from_columns(names, interactions=self.interactions)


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


@dataclass(frozen=True, repr=False, eq=False)
class Trained:
    """What `train` chose, and the model that it fitted.

    Attributes:
        selected: The candidates that the forest kept.
        welch: The p value of each Welch test, for each `factor` that could be a marker.
        terms: Each `marker`'s covariates, among those with the `event` and the `survivors`.
        prepare: Takes a cohort, and returns it as the model reads it and with every gap filled.
        fit: The backward model.

    Examples:
        >>> roles = dict(id="id", time="year", event_time="until", event="stroke")
        >>> cohort = lhm.read_cohort(lhm.example("stroke") / "visits.csv", **roles)
        >>> trained = lhm.stroke.train(lhm.stroke.Plan(9, [0, 3], 3, markers=["sbp"]), cohort)
        >>> list(trained.by_outcome(trained.markers))
        ['Factor', 'At 0: event', 'At 0: none', 'At 3: event', 'At 3: none']
        >>> list(trained.thresholds())
        [0, 3]
    """

    plan: Plan
    cohort: Cohort
    selected: list[str]
    welch: Table
    terms: Table
    prepare: Preparation
    fit: BackwardFit

    @property
    def markers(self) -> list[str]:
        """The markers of the model."""
        return list(self.prepare.markers)

    @property
    def covariates(self) -> list[str]:
        """The other factors, which it reads at each person's first visit."""
        return list(self.prepare.covariates)

    def by_outcome(self, names: Sequence[str]) -> Table:
        """Describe factors at each landmark, by whether the event followed before tau.

        Returns:
            A row for each `Factor`, of its latest values among the people at risk.
        """
        cohort, people = self.cohort, self.cohort.people
        values, table = factors(cohort, names), {}
        soon = at_or_before(people["event_time"].to_numpy(), self.plan.tau)
        event = (people["event"] == EVENT).to_numpy() & soon
        for landmark in self.plan.landmarks:
            rows = at_or_before(cohort.time, landmark) & at_risk(cohort, landmark)[cohort.person]
            latest = values[rows].groupby(cohort.person[rows]).last()
            for label, chosen in [("event", event), ("none", ~event)]:
                group = latest[chosen[latest.index]]
                table[f"At {landmark:g}: {label}"] = column = {"People": f"{len(group):,}"}
                for name in names:
                    column |= summarise(name, group[name], values[name])
        frame = pd.DataFrame(table).fillna("").rename_axis("Factor").reset_index()
        caption = "Latest values among those at risk at each landmark, by the event before tau."
        return Table.of(frame, caption)

    def thresholds(self) -> dict[float, float]:
        """Choose the risk that counts as high, by Youden's index among the people of the fit.

        Returns:
            A threshold for each landmark, as `save_model` takes them.
        """
        ready, horizon, found = self.prepare(self.cohort)[0], self.plan.horizon, {}
        for landmark in self.plan.landmarks:
            risk = {"": risk_of_each(self.fit.predictor, ready, landmark, horizon)}
            scorer, risks = on_common_people(self.cohort, risk, landmark, horizon)
            found[landmark] = scorer.youden(risks[""])
        return found

    def __repr__(self) -> str:
        others = in_words(self.covariates) or "none"
        return f"A backward model of {in_words(self.markers)}. Other factors: {others}."


def learnable(plan: Plan, cohort: Cohort) -> Cohort:
    """The cohort without the visits that come too late for any step to learn from."""
    waves = recorded_waves(cohort, plan.tau, plan.waves)
    unusable = np.any(list(unusable_visits(cohort, plan.tau, waves).values()), axis=0)
    return cohort.keeping(~unusable)[0]


def _trajectory(plan: Plan, kept: list[str]) -> Terms:
    straight = plan.terms(["time", *(name for name in kept if name != selection.CURVE)])
    if selection.CURVE in kept:
        return Terms(f"{straight.text} + I(time ** 2)", straight.aliases)
    return straight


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


def train(plan: Plan, cohort: Cohort, seed: int | np.random.Generator = 0) -> Trained:
    """Run the paper's pipeline: choose factors, impute, choose markers and their terms, and fit.

    Returns:
        A `Trained`, whose `fit` has converged.

    Examples:
        >>> roles = dict(id="id", time="year", event_time="until", event="stroke")
        >>> cohort = lhm.read_cohort(lhm.example("stroke") / "visits.csv", **roles)
        >>> plan = lhm.stroke.Plan(9, [0, 3], 3, markers=["sbp"], covariates=["male"])
        >>> lhm.stroke.train(plan, cohort)
        A backward model of sbp. Other factors: male.
    """
    require_exact_times(cohort, "A backward joint model")
    rng, usable = np.random.default_rng(seed), learnable(plan, cohort)
    selected = selection.forest_choice(usable, plan.candidates, plan.select, plan.tau, rng)
    names = [*plan.markers, *plan.covariates, *selected]
    free = [name for name in names if not plan.interacts(name)]
    markers = list(plan.markers) or selection.could_be_markers(usable, free)
    if not markers:
        raise InputError("No factor is continuous and changes within people. Name the markers.")
    welch = selection.welch_tests(usable, markers, plan.landmarks, plan.horizon, plan.tau)
    if not plan.markers:
        least = welch.min(axis="columns").sort_values(kind="stable")
        chosen = least.index[: np.clip((least < 0.05).sum(), 1, _MOST_CHOSEN)]
        markers = [name for name in markers if name in chosen]

    prepare = _preparation(plan, usable, names, markers, rng)
    ready, kept = prepare(cohort)[0], {}
    known, offered = learnable(plan, ready), [*prepare.covariates, selection.CURVE]
    for marker in markers:
        ill, well = (
            selection.backward_choice(known, marker, prepare.covariates, plan.tau, part)
            for part in (False, True)
        )
        kept[marker] = [
            [name for name in offered if name in significant or plan.interacts(name)]
            for significant in ([ill, well] if plan.as_published else [ill + well] * 2)
        ]
    with without_fit_warnings():
        fit = fit_backward(
            ready,
            [(marker, _trajectory(plan, ill)) for marker, (ill, _) in kept.items()],
            plan.terms(prepare.covariates),
            survivors=[(marker, _trajectory(plan, well)) for marker, (_, well) in kept.items()],
            tau=plan.tau,
            waves=plan.waves,
        )
    fit.require_converged()
    tests = Table.of(
        welch.reset_index(),
        "Welch tests (p). A level is compared by the event within the horizon, and a change by "
        "the event before tau.",
        partial(tables.welch, markers),
    )
    rows = [(marker, "; ".join(ill), "; ".join(well)) for marker, (ill, well) in kept.items()]
    frame = pd.DataFrame(rows, columns=["marker", "event", "survivors"])
    of_markers = Table.of(frame, "Each marker's covariates, beside time.", tables.terms)
    return Trained(plan, cohort, selected, tests, of_markers, prepare, fit)
