"""`fit_stochastic_process`: a marker as a regulated random process, with a U-shaped hazard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lhm_helpers.cohort.ages import age_at_time_zero
from lhm_helpers.cohort.cohort import ROLES, Cohort, require_exact_times, require_roles
from lhm_helpers.cohort.covariates import covariate_names
from lhm_helpers.cohort.design import Covariates, Design, Terms
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.privacy import rounded_inwards, shared_range
from lhm_helpers.cohort.sample import check_support, select
from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError
from lhm_helpers.joint.process.hypotheses import likelihood_ratio_tests
from lhm_helpers.joint.process.likelihood import CENTRE_AGE, ProcessLikelihood
from lhm_helpers.joint.process.profile import profile_interval
from lhm_helpers.joint.process.search import Restriction, maximise_with, starting_points
from lhm_helpers.joint.result import NewtonFit, explain, tabulate
from lhm_helpers.numerics.uncertainty import Uncertainty
from lhm_helpers.tasks import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lhm_helpers.display.figures import Given

# How many people need a third measurement before error can be told from volatility.
_THIRD_VISITS = 20
_MOST_GROUPS = 4


@dataclass(frozen=True, repr=False, eq=False)
class ProcessFit(NewtonFit):
    """The result of `fit_stochastic_process`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> path = lhm.example("joint") / "process.csv"
        >>> cohort = lhm.read_cohort(path, **roles, age_at_entry="age_at_entry")
        >>> import numpy as np
        >>> fit = lhm.fit_stochastic_process(cohort.take(np.arange(1000)), "y")
        >>> fit.components([70])["component"].tolist()
        ['Q', 'a', 'b', 'f1', 'f0', 'load']
        >>> fit.hazard(70, [0, 1, 2]).columns.tolist()
        ['value', 'estimate', 'lower', 'upper']
        >>> fit.tests(jobs=1)["test"].tolist()
        ['Qzero', 'QnoT', 'AnoT', 'F1noT', 'F0noT', 'ALzero', 'ALnoT']
        >>> len(fit.plot_components()), len(fit.plot_hazard())
        (6, 3)
        >>> fit.plot_splines()
        []
    """

    likelihood: ProcessLikelihood
    marker: str

    def _remarks(self) -> list[str]:
        return [f"Intercepts are at age {CENTRE_AGE:g}.", *super()._remarks()]

    def _designs(self) -> dict[str, tuple[Design, pd.DataFrame, str]]:
        designs = dict.fromkeys(["a", "b", "f0", "f1", "Q"], self.likelihood.by_design)
        designs["log_mu0"] = self.likelihood.risk_design
        return {
            part: (design, self.sample.frame(design.terms), f"Process model: {part}")
            for part, design in designs.items()
        }

    def tests(self, jobs: int | None = None, store: Store = None) -> Table:
        """The paper's twelve likelihood-ratio tests, or the seven that need no `by`.

        Under `Qzero` the optimum is undefined, so its p-value is an upper bound. A test about Q or
        the optimum is never more significant than that one. `AnoT` lies on a boundary, so it is
        one-sided. With clusters, each statistic is divided by its design effect.

        Returns:
            A row for each `test`: its `null`, `statistic`, `df`, `p`, `method` and `status`.
        """
        return likelihood_ratio_tests(self, self.likelihood, jobs, store)

    def _groups(self) -> dict[str, np.ndarray]:
        """Each combination of `by`, if there are few, and otherwise the average person."""
        by, terms = self.likelihood.by, self.likelihood.by_design.terms
        frame = self.sample.frame(terms).rename(columns=terms.columns)
        distinct = frame.drop_duplicates().sort_values(list(frame))
        if not by.shape[1] or len(distinct) > _MOST_GROUPS:
            return {"Everyone": by.mean(axis=0)}
        groups = {}
        for person, row in distinct.iterrows():
            values = [f"{name}={str(value).removesuffix('.0')}" for name, value in row.items()]
            groups[", ".join(values)] = by[person]
        return groups

    def components(self, ages: Sequence[float] | np.ndarray) -> pd.DataFrame:
        """The parts of ageing: Q, the size of a, b, f1, f0, and the allostatic `load`, f0 from f1.

        Returns:
            `estimate`, `lower` and `upper` (95%) of each `component`, by `group` and `age`.
            `people` is the size of the group.
        """
        self.require_converged()
        likelihood, age = self.likelihood, np.asarray(ages, float)
        natural, frames = likelihood.natural(self.point), []
        for group, by in self._groups().items():
            people = (likelihood.by == by).all(axis=1).sum() or self.people
            at = age - CENTRE_AGE, np.tile(by, (len(age), 1))
            rows = {part: likelihood.rows(part, *at) for part in ("Q", "a", "b", "f1", "f0")}
            rows |= {"a": -rows["a"], "load": rows["f0"] - rows["f1"]}
            for component, row in rows.items():
                estimate = row @ natural
                if component == "load":
                    estimate = np.abs(estimate)
                se = self.uncertainty.se(row @ likelihood.to_natural)
                lower, upper = self.uncertainty.interval(estimate, se)
                if component not in ("f0", "f1"):
                    lower = np.maximum(lower, 0.0)
                where = {"component": component, "group": group, "people": people, "age": age}
                frames.append(
                    pd.DataFrame(where | dict(estimate=estimate, lower=lower, upper=upper))
                )
        return pd.concat(frames, ignore_index=True)

    def hazard(self, age: float, values: Sequence[float] | np.ndarray) -> pd.DataFrame:
        """The yearly hazard at an age, with average covariates.

        Returns:
            `estimate`, `lower` and `upper` (95%) at each `value` of the marker.
        """
        self.require_converged()
        likelihood, y = self.likelihood, np.asarray(values, float)
        natural = likelihood.natural(self.point)
        at = np.array([age - CENTRE_AGE])
        q, f0 = (
            likelihood.rows(part, at, likelihood.by.mean(axis=0)[None]) for part in ("Q", "f0")
        )
        level = likelihood.rows("log_mu0", at, likelihood.risk.mean(axis=0)[None])
        mu0, gap = np.exp(level @ natural), (y - f0 @ natural)[:, None]
        hazard = mu0 + (q @ natural) * gap[:, 0] ** 2
        slopes = mu0 * level + gap**2 * q - 2 * (q @ natural) * gap * f0
        se = self.uncertainty.se(slopes @ likelihood.to_natural) / hazard
        with np.errstate(over="ignore"):
            lower, upper = np.exp(self.uncertainty.interval(np.log(hazard), se))
        return pd.DataFrame({"value": y, "estimate": hazard, "lower": lower, "upper": upper})

    def _ages(self, shares: Sequence[float]) -> np.ndarray:
        """Quantiles of age in whole years, but none that fewer than ten people reach."""
        likelihood = self.likelihood
        ends = np.append(likelihood.first_age, likelihood.exit)
        shared = shared_range(ends, np.tile(np.arange(self.people), 2))
        ages = np.quantile(np.append(likelihood.age, likelihood.exit), shares)
        return (CENTRE_AGE + ages.clip(*shared)).round()

    def plot_components(self, axes: "Given" = None) -> "list[Axes]":
        """Draw the six panels of the paper's Figure 1, over the middle 96% of ages.

        Returns:
            The six axes, which are new unless `axes` gives them.
        """
        from lhm_helpers.joint.process.plots import plot_components

        youngest, oldest = self._ages([0.02, 0.98])
        return plot_components(
            self.components(np.linspace(youngest, oldest, 60)), self.marker, axes
        )

    def plot_hazard(self, axes: "Given" = None) -> "list[Axes]":
        """Draw the hazard against the marker at three ages.

        Returns:
            The three axes, which are new unless `axes` gives them.
        """
        from lhm_helpers.joint.process.plots import plot_hazard

        shared = shared_range(self.sample.y, self.sample.person)
        low, high = rounded_inwards(*np.quantile(self.sample.y, [0.01, 0.99]).clip(*shared))
        values = np.linspace(low, high, 60)
        curves = [(age, self.hazard(age, values)) for age in self._ages([0.15, 0.5, 0.85])]
        return plot_hazard(curves, self.marker, axes)


def fit_stochastic_process(
    cohort: Cohort,
    marker: str,
    by: Covariates = None,
    hazard: Covariates = None,
    *,
    measurement_error: bool | None = None,
    as_published: bool = False,
) -> ProcessFit:
    """Split a marker's link with an event into parts of ageing.

    The model is that of Arbeev et al. (2025), Eqs. 6-7::

        dY = a (Y - f1) dt + b dW,        hazard = mu0 + Q (Y - f0)^2

    Y returns to its equilibrium `f1` at the rate -`a`, and is shaken with volatility `b`. The
    hazard is least at the optimum `f0`, and `Q` is the vulnerability to straying from it. `a`,
    `f0`, `f1`, `Q` and `log_mu0` are linear in age, with the intercept at 50. Over the ages and
    covariates observed a < 0 and Q >= 0, and the slope of `a` in age is not negative.

    The likelihood is in continuous time, given each person's first value. A competing event
    censors, so the hazard is cause-specific. The summary's intervals for `Q` are from the profile
    likelihood.

    Args:
        cohort: Needs `id`, `time` in years, `event_time`, `event`, and `age` or `age_at_entry`.
        marker: A column's name.
        by: Covariates of `a`, `b`, `f0`, `f1` and `Q`, as a formula or a list of columns.
        hazard: Covariates of `log_mu0`.
        measurement_error: Whether measurements are Y plus noise. By default they are when at
            least 20 people have three of them, since two cannot tell noise from volatility.
        as_published: Take one Euler step between visits, and score the first value as a draw
            around f1. That stands in for the paper's discrete-time approximation.

    Returns:
        A `ProcessFit`, with `summary()`, `components()`, `hazard()` and `tests()`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> path = lhm.example("joint") / "process.csv"
        >>> cohort = lhm.read_cohort(path, **roles, age_at_entry="age_at_entry")
        >>> import numpy as np
        >>> fit = lhm.fit_stochastic_process(cohort.take(np.arange(1000)), "y")
        >>> fit.summary()["part"].unique().tolist()
        ['a', 'b', 'f0', 'f1', 'Q', 'log_mu0']
    """
    require_roles(cohort, "The process model", *ROLES)
    require_exact_times(cohort, "The process model")
    age_at_zero = age_at_time_zero(cohort)
    measured, terms = Marker(cohort.heading(marker)), (Terms.of(by), Terms.of(hazard))
    sample = select(cohort, measured, covariate_names(cohort, *terms), from_last_before_entry=True)
    check_support(sample, measured)
    enough = (np.diff(sample.visit_edges) >= 3).sum() >= _THIRD_VISITS
    if measurement_error and as_published:
        raise InputError("The published model has no measurement error. Ask for one or the other.")
    if measurement_error and not enough:
        raise InputError(
            f"Measurement error needs at least {_THIRD_VISITS} people with three measurements: "
            "two cannot tell it from volatility."
        )
    noisy = bool(enough and not as_published if measurement_error is None else measurement_error)
    twice = (np.diff(sample.person) == 0) & at_same_time(sample.time[1:], sample.time[:-1])
    if twice.any() and not noisy:
        raise InputError(
            "Replicate measurements need a model with measurement error. Otherwise average them.",
            sample.people["id"].iloc[sample.person[1:][twice]],
        )

    likelihood = ProcessLikelihood(
        sample, age_at_zero[sample.position], *terms, noisy, as_published
    )
    names, slopes = likelihood.names, likelihood.to_natural
    unrestricted = Restriction(np.empty((0, len(names))))
    found = maximise_with(likelihood, starting_points(likelihood), unrestricted)
    status = explain(found, names, slopes)
    # A bound that happens to hold in this sample should not shrink the standard errors.
    covariance = found.covariance
    if status == "ok" and np.linalg.eigvalsh(found.local.hessian)[-1] < -1e-6:
        covariance = np.linalg.inv(-found.local.hessian)
    uncertainty = Uncertainty(covariance)
    if status == "ok" and "cluster" in sample.people:
        scores = likelihood.person_scores(found.point)
        uncertainty = uncertainty.clustered(scores, sample.people["cluster"])

    estimate, se = likelihood.natural(found.point), uncertainty.se(slopes)
    spreads = np.array([part in ("measurement_error", "first_sd") for part, _ in names])
    estimate[spreads] = np.abs(estimate[spreads])
    at_zero = spreads & (estimate < 0.02 * se)
    boundary = [
        name for name, held in zip(likelihood.bound_names, found.active, strict=True) if held
    ]
    boundary += [names[k][0] for k in np.flatnonzero(at_zero)]
    se[at_zero | (se < 1e-8 * np.linalg.norm(slopes, axis=1))] = np.nan
    table = tabulate(names, estimate, se, uncertainty, spreads)
    if status == "ok":
        # Clusters stretch a profile's interval as much as they stretch a Wald one.
        ordinary = Uncertainty(covariance).se(slopes)
        stretch = np.divide(se, ordinary, out=np.ones(len(se)), where=se > 0)
        targets = uncertainty.interval(0 * stretch, stretch)[1]
        for k in likelihood.parts["Q"]:
            ends = profile_interval(likelihood, found.point, k, targets[k])
            table.loc[k, ["lower", "upper"]] = ends
    title = f"Process model of {cohort.label(measured.name)!r}"
    fit = ProcessFit(
        title=f"{title} (one Euler step)" if as_published else title,
        loglik=float(found.local.value) if status == "ok" else np.nan,
        status=status,
        boundary=tuple(dict.fromkeys(boundary)) if status == "ok" else (),
        sample=sample,
        point=found.point,
        uncertainty=uncertainty,
        table=table,
        slopes=slopes,
        likelihood=likelihood,
        marker=cohort.label(measured.name),
    )
    fit.warn()
    return fit
