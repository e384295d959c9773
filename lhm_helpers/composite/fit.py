"""`fit_composite`: one or two scores that predict many outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.covariates import refuse_clusters
from lhm_helpers.cohort.design import Covariates, indicators
from lhm_helpers.composite import evidence
from lhm_helpers.composite.misfit import allow_for_misfit
from lhm_helpers.composite.model import sharing
from lhm_helpers.composite.posterior import sample_posterior
from lhm_helpers.composite.predictors import Problem, clock
from lhm_helpers.errors import InputError, listing
from lhm_helpers.numerics.sampling import describe_draws, summary_rows
from lhm_helpers.sampled import SampledFit


@dataclass(frozen=True)
class Settings:
    """The options of `fit_composite` that shape the model."""

    rank: int = 1
    correlated: bool = True
    slopes: bool = False
    as_published: bool = False
    weight_scale: float = 1.0


@dataclass(frozen=True)
class Standard:
    """Centres and scales. Steps and 0/1 columns keep theirs, and an outcome's has its sign."""

    x_mean: np.ndarray
    x_sd: np.ndarray
    y_mean: np.ndarray
    y_sd: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, direction: np.ndarray) -> "Standard":
        spread = np.where(indicators(x) | (np.ptp(x, axis=0) == 0), 1, x.std(axis=0))
        return cls(x.mean(axis=0), spread, np.nanmean(y, axis=0), np.nanstd(y, axis=0) * direction)

    def x(self, values: np.ndarray) -> np.ndarray:
        return (values - self.x_mean) / self.x_sd

    def y(self, values: np.ndarray) -> np.ndarray:
        return (values - self.y_mean) / self.y_sd


@dataclass(frozen=True, repr=False, eq=False)
class CompositeFit(SampledFit):
    """What `fit_composite` returns. In `idata`, a higher standardised outcome or score is worse.

    Attributes:
        problem: The usable visits, for `lhm_helpers.composite.comparison`.
        evidence: The errors' covariances, as `within` and `between`.

    Examples:
        >>> cohort = lhm.read_cohort(lhm.example("composite") / "visits.csv", id="id", time="time")
        >>> cohort = cohort.take(range(100))
        >>> tests = ["cerad_total", "word_recall"]
        >>> ordinal = {"exercise": [0, 1, 2, 3, 4]}
        >>> fit = lhm.fit_composite(cohort, tests, "age", ordinal=ordinal, higher_is_better=True)
        >>> fit.weights()["term"].tolist()
        ['age', 'exercise']
        >>> fit.coefficients().shape
        (4, 6)
        >>> fit.levels()["level"].tolist()
        ['0', '1', '2', '3', '4']
        >>> fit.draws("loading", most=100).shape
        (100, 2, 1)
        >>> list(fit.score(cohort))
        ['id', 'row', 'score', 'lower', 'upper']
        >>> list(fit.predict(cohort))
        ['id', 'row', 'cerad_total', 'word_recall']
    """

    problem: Problem
    settings: Settings
    standard: Standard
    evidence: evidence.Evidence

    @property
    def filled(self) -> pd.DataFrame:
        """Each predictor's counts of gaps: filled `forward`, filled `backward`, and `unfilled`."""
        return self.problem.filled

    @property
    def _belongs(self) -> np.ndarray:
        layout = self.problem.predictors
        return sharing(len(layout.design.effect_names), layout.steps)

    def _rows(self, name: str, most: int | None = None) -> np.ndarray:
        """Draws of `weight` or `coefficient`, with a row for each column of the design."""
        return self.draws("share", most)[..., None] * (self._belongs @ self.draws(name, most))

    def _scores(self, part: str, terms: Sequence[str], draws: np.ndarray) -> pd.DataFrame:
        parts = [part, f"{part} 2"][: self.settings.rank]
        return pd.concat(
            [summary_rows(name, terms, draws[..., k], True) for k, name in enumerate(parts)]
        )

    def _estimates(self) -> pd.DataFrame:
        layout, belongs = self.problem.predictors, self._belongs
        per_unit = self.draws("weight") / self.standard.x_sd[belongs.argmax(axis=0), None]
        plain = len(layout.design.effect_names)
        rows = [
            self._scores("weight", layout.names, per_unit),
            self._scores("loading", self.problem.outcomes, self.draws("loading")),
            summary_rows("step", layout.step_names, self.draws("share")[:, plain:], True),
        ]
        return pd.concat(rows, ignore_index=True)

    @property
    def against(self) -> list[str]:
        """The outcomes whose own regression on the first score is clearly the wrong way round."""
        score = self.standard.x(self.problem.x) @ self._rows("weight").mean(axis=0)[:, 0]
        products = np.nan_to_num(self.standard.y(self.problem.y)) * score[:, None]
        totals = pd.DataFrame(products).groupby(self.sample.person).sum()
        z = totals.mean() / totals.sem()
        return [name for name, value in zip(self.problem.outcomes, z, strict=True) if value < -1.96]

    def _remarks(self) -> list[str]:
        notes = [
            "A higher score is worse. A weight is the score's change for one unit of a predictor, "
            "or from an ordinal's first level to its last. A loading is an outcome's change, in "
            "standard deviations, for one unit of the score. Intervals are highest-density."
        ]
        forward, backward = self.filled[["forward", "backward"]].sum()
        if forward + backward:
            notes.append(
                f"Gaps in predictors were filled from an earlier visit {forward:,} times, and from "
                f"a later one {backward:,} times."
            )
        if self.evidence.misfit:
            scores = "one score" if self.settings.rank == 1 else "two scores"
            notes.append(
                f"The predictors do more than {scores} can carry. That lack of fit counts as extra "
                "error, which widens the intervals."
            )
        if against := self.against:
            note = (
                f"Against the score, getting better as it gets worse: {listing(against)}. Check "
                "higher_is_better."
            )
            if self.settings.as_published:
                note += " The published prior forces a positive loading."
            notes.append(note)
        return notes

    def _doubtful(self) -> bool:
        return not self.converged or (self.settings.as_published and bool(self.against))

    def weights(self) -> pd.DataFrame:
        """The summary's weights, but for one standard deviation of each continuous predictor.

        Returns:
            Rows with the columns of `summary`.
        """
        self.require_converged()
        table = self._scores("weight", self.problem.predictors.names, self.draws("weight"))
        return table.reset_index(drop=True)

    def coefficients(self) -> pd.DataFrame:
        """The effect of each `predictor`, as in `weights`, on each standardised `outcome`.

        Returns:
            A row for each pair: `estimate`, `se`, and `lower` and `upper` (95%).
        """
        self.require_converged()
        draws = self.draws("coefficient")
        names = [self.problem.predictors.names, self.problem.outcomes]
        pairs = pd.MultiIndex.from_product(names, names=["predictor", "outcome"])
        numbers = describe_draws(draws.reshape(len(draws), -1), highest_density=True)
        return pairs.to_frame(index=False).assign(**numbers)

    def levels(self) -> pd.DataFrame:
        """The first score at each `level` of each ordinal `predictor`, less that at its first.

        Returns:
            A row for each level: `estimate`, `se`, and `lower` and `upper` (95%).
        """
        self.require_converged()
        layout, tables = self.problem.predictors, []
        steps = self._rows("weight")[:, len(layout.design.effect_names) :, 0]
        by_predictor = np.split(steps, np.cumsum(layout.steps, dtype=int), axis=1)
        for (name, levels), own in zip(layout.ordinal.items(), by_predictor, strict=False):
            heights = describe_draws(np.pad(own, [(0, 0), (1, 0)]).cumsum(axis=1), True)
            tables.append(pd.DataFrame({"predictor": name, "level": levels, **heights}))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _keys(self, cohort: Cohort) -> pd.DataFrame:
        keys = cohort.people[cohort.keys].iloc[cohort.person]
        return keys.assign(row=cohort.visits.index).reset_index(drop=True)

    def score(self, cohort: Cohort) -> pd.DataFrame:
        """Each visit's `score`, with a 95% interval. Zero is the fitted cohort's mean.

        No outcome is needed. Someone with no value at all for a predictor has no score.

        Returns:
            A row for each visit: its id, `row`, `score`, `lower` and `upper`. A second score's
            columns end in `_2`.
        """
        self.require_converged()
        x, table = self.standard.x(self.problem.predictors.of_cohort(cohort)), self._keys(cohort)
        rows = self._rows("weight")
        for k, suffix in enumerate(["", "_2"][: self.settings.rank]):
            some = rows[:: len(rows) // 1000, :, k].T
            ends = [
                np.quantile(part @ some, [0.025, 0.975], axis=1)
                for part in np.array_split(x, 1 + len(x) // 5000)
            ]
            table[f"score{suffix}"] = x @ rows[..., k].mean(axis=0)
            table[f"lower{suffix}"], table[f"upper{suffix}"] = np.hstack(ends)
        return table

    def expected(self, x: np.ndarray) -> np.ndarray:
        """The mean of each outcome, in the user's units, for rows of the design.

        Returns:
            An array with a row for each of those, and a column for each outcome.
        """
        self.require_converged()
        matrix, standard = self._rows("coefficient").mean(axis=0), self.standard
        intercepts = self.evidence.offset - self.evidence.tilt @ matrix.ravel()
        return standard.y_mean + standard.y_sd * (intercepts + standard.x(x) @ matrix)

    def predict(self, cohort: Cohort) -> pd.DataFrame:
        """Each visit's expected outcomes from its predictors alone, in the user's units.

        Returns:
            A row for each visit: its id, `row`, and a column for each outcome.
        """
        values = self.expected(self.problem.predictors.of_cohort(cohort))
        outcomes = pd.DataFrame(values, columns=self.problem.outcomes)
        return pd.concat([self._keys(cohort), outcomes], axis="columns")


def person_design(problem: Problem, settings: Settings) -> np.ndarray:
    """What a person has effects of, at each visit: nothing, a level, or a level and a slope."""
    person, times = problem.sample.person, clock(problem.sample.cohort)
    if not settings.slopes:
        repeated = len(person) > len(problem.sample.people)
        return np.ones((len(person), 1 if repeated else 0))
    if times is None or np.isnan(times).any() or (np.bincount(person) >= 3).sum() < 20:
        raise InputError(
            "slopes needs a time or age at every visit, and 20 people with three visits."
        )
    return np.column_stack([np.ones(len(person)), (times - times.mean()) / times.std()])


def check_settings(problem: Problem, settings: Settings) -> None:
    """Refuse options that contradict each other, or that the data cannot support."""
    most = min(len(problem.outcomes), len(problem.predictors.names), 2)
    if settings.rank not in range(1, most + 1):
        raise InputError(
            "rank must be 1 or 2, and no more than the outcomes or the "
            f"predictors, not {settings.rank}."
        )
    if settings.slopes and (settings.as_published or not settings.correlated):
        raise InputError(
            "slopes needs correlated errors, which as_published and correlated=False leave out."
        )
    if not 0 < settings.weight_scale < np.inf:
        raise InputError(f"weight_scale must be a positive number, not {settings.weight_scale}.")
    refuse_clusters(problem.sample.cohort, "The composite model")
    if not settings.as_published:
        for column, name in zip(problem.y.T, problem.outcomes, strict=True):
            measured = len(np.unique(problem.sample.person[~np.isnan(column)]))
            evidence.require_people(measured, problem.x.shape[1], len(problem.outcomes), name)
    if settings.correlated and not settings.as_published:
        evidence.refuse_sums(problem.y, problem.outcomes)
        person_design(problem, settings)


def fit_rows(
    problem: Problem, settings: Settings, rows: np.ndarray, rng: np.random.Generator
) -> CompositeFit:
    """Fit some of a problem's visits, which are standardised afresh."""
    standard = Standard.of(problem.x[rows], problem.y[rows], problem.direction)
    x, y = standard.x(problem.x[rows]), standard.y(problem.y[rows])
    rank, published = int(settings.rank), settings.as_published
    if published or not settings.correlated:
        found = evidence.independent(x, y, published)
    else:
        person = np.unique(problem.sample.person[rows], return_inverse=True)[1]
        found = evidence.correlated(x, y, person, person_design(problem, settings)[rows], rank)
        found = allow_for_misfit(found, x, rank)
    layout = problem.predictors
    idata, diagnostics = sample_posterior(
        found, x, layout.steps, rank, published, settings.weight_scale, rng
    )
    posterior = idata["posterior"].to_dataset()
    idata["posterior"] = posterior.assign_coords(
        predictor=layout.names,
        outcome=list(problem.outcomes),
        score=[1, 2][:rank],
        column=layout.design.effect_names + layout.step_names,
    )
    status = "ok"
    if not found.settled:
        status = "did not converge: the errors' covariances did not settle. Use fewer outcomes."
    elif not diagnostics.meets():
        advice = "support a second score." if rank == 2 else "say enough about the outcomes."
        status = f"did not converge: {diagnostics}. The predictors may not {advice}"
    title = f"Composite model of rank {rank}"
    if published:
        title += " (as published)"
    return CompositeFit(
        title, status, problem.sample, idata, diagnostics, problem, settings, standard, found
    )


def fit_composite(
    cohort: Cohort,
    outcomes: Sequence[str],
    predictors: Covariates = None,
    *,
    ordinal: Mapping[str, Sequence[object]] | None = None,
    rank: int = 1,
    higher_is_better: Sequence[str] | bool = False,
    slopes: bool = False,
    correlated: bool = True,
    as_published: bool = False,
    weight_scale: float = 1.0,
    seed: int | np.random.Generator = 0,
) -> CompositeFit:
    """Find a score that predicts many outcomes (Schalkamp et al. 2022).

    The model is a Bayesian reduced-rank regression::

        Y = (X A) B' + error

    X A is the score, A its weights and B the outcomes' loadings on it. Outcomes are standardised,
    and any may be missing at random. A gap in a predictor is filled from the person's earlier
    visits, or else their later ones.

    Args:
        cohort: It needs an id if people have several visits.
        outcomes: The columns to predict, which must be numbers.
        predictors: Terms, which may change between visits. They may be categories or splines.
        ordinal: Predictors with ordered levels, each with its levels from first to last. The score
            moves one way along them, by steps whose sizes are estimated.
        rank: How many scores: 1 or 2.
        higher_is_better: The outcomes to turn round, or True for all, so that higher is worse.
        slopes: Give each person a slope in time for each outcome, as well as a level.
        correlated: False takes every error to be independent, with an sd for each outcome.
        as_published: Independent errors of sd 0.908, and positive, log-normal loadings.
        weight_scale: The scale of the Laplace prior on the standardised weights.
        seed: Fixes the draws.

    Returns:
        A `CompositeFit`. If the chains disagree it has no estimates, and its `status` says why.

    Examples:
        >>> cohort = lhm.read_cohort(lhm.example("composite") / "visits.csv", id="id", time="time")
        >>> cohort = cohort.take(range(100))
        >>> tests = ["cerad_total", "word_recall"]
        >>> fit = lhm.fit_composite(cohort, tests, "age + female", higher_is_better=True)
        >>> fit.summary()["part"].tolist()
        ['weight', 'weight', 'loading', 'loading']
    """
    problem = Problem.of(cohort, outcomes, predictors, ordinal, higher_is_better)
    settings = Settings(rank, correlated, slopes, as_published, weight_scale)
    check_settings(problem, settings)
    fit = fit_rows(problem, settings, np.arange(len(problem.x)), np.random.default_rng(seed))
    fit.warn()
    return fit
