"""`compare`: the backward model's scores beside its rivals', on people that none has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, require_exact_times
from lhm_helpers.display.checks import Check, table_of
from lhm_helpers.display.numbers import in_words, intervals
from lhm_helpers.display.table import Table
from lhm_helpers.prediction.folds import cross_validate
from lhm_helpers.prediction.model import at_risk
from lhm_helpers.prediction.scoring import Scorer, on_common_people
from lhm_helpers.stroke import tables
from lhm_helpers.stroke.pipeline import Plan
from lhm_helpers.stroke.rivals import HIGH, RECENT, Risks, key, learn_and_predict
from lhm_helpers.stroke.tables import APPARENT, BACKWARD, HELD_OUT, MODELS
from lhm_helpers.tasks import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lhm_helpers.display.figures import Given

_FEWEST_EVENTS, _MOST_RATIO = 20, 1.25


def at_landmark(
    plan: Plan, cohort: Cohort, risks: Risks, landmark: float, names: tuple[object, ...] = MODELS
) -> tuple[Scorer, dict[str, np.ndarray]]:
    """A scorer for the people whom every model covers at a landmark, and those risks by name."""
    present = {
        str(name): risks[key(name, landmark)] for name in names if key(name, landmark) in risks
    }
    return on_common_people(cohort, present, landmark, plan.horizon)


def score_models(plan: Plan, cohort: Cohort, risks: Risks) -> pd.DataFrame:
    """`Scorer.scores` at each landmark against the backward model, with its classification."""
    tables = []
    for landmark in plan.landmarks:
        scorer, models = at_landmark(plan, cohort, risks, landmark, (*MODELS, HIGH))
        groups = scorer.classification(models.pop(HIGH)).assign(model=BACKWARD)
        counts = {"people": len(scorer.case), "cases": scorer.case.sum()}
        counts["unscored"] = at_risk(cohort, landmark).sum() - len(scorer.case)
        table = pd.concat([scorer.scores(models, BACKWARD), groups])
        tables.append(table.assign(landmark=landmark, **counts))
    table = pd.concat(tables, ignore_index=True)
    return table[["landmark", *table.columns.drop("landmark")]]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` returns. It shows itself as its `ranking`.

    Examples:
        >>> roles = dict(id="id", time="year", event_time="until", event="stroke")
        >>> cohort = lhm.read_cohort(lhm.example("stroke") / "visits.csv", **roles)
        >>> plan = lhm.stroke.Plan(9, [3], 3, markers=["sbp"])
        >>> comparison = lhm.stroke.compare(plan, cohort, folds=2, jobs=1)
        >>> comparison.ranking().laid_out()["Model"].tolist()
        ['Backward', 'Joint', 'Landmark Cox', 'Baseline Cox']
        >>> comparison.accuracy().laid_out().shape, comparison.classification().laid_out().shape
        ((4, 5), (2, 5))
        >>> comparison.checks()["check"].tolist()
        ['Better than a constant', 'Calibration', 'Rivals', 'Events']
        >>> comparison.history()["model"].unique().tolist()
        ['Latest only', 'Latest two', 'All']
        >>> len(comparison.plot_roc()), comparison.plot_history().get_ylabel()
        (2, 'Sensitivity')
    """

    plan: Plan
    cohort: Cohort
    held_out: Risks
    apparent: Risks | None = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The rows of `Scorer.scores` and `classification`, by `landmark` and `sample`."""
        samples = {HELD_OUT: self.held_out, APPARENT: self.apparent}
        each = [
            score_models(self.plan, self.cohort, risks).assign(sample=sample)
            for sample, risks in samples.items()
            if risks is not None
        ]
        return pd.concat(each, ignore_index=True)

    def _rows(self, metric: str) -> pd.DataFrame:
        return self.scores[(self.scores["sample"] == HELD_OUT) & (self.scores["metric"] == metric)]

    def against(self, rival: str) -> str:
        """Whether the backward model ranks held-out people better than a rival, in words."""
        return tables.against(self._rows("auc_difference"), rival)

    def ranking(self) -> Table:
        """How well each model ranks people.

        Returns:
            The `scores`, which show as each AUC and its difference from the backward model's.
        """
        counts = self._rows("auc").drop_duplicates("landmark")
        scored = (f"{row.people:,} ({row.cases:,} events)" for row in counts.itertuples())
        caption = (
            "How well each model ranks people, with 95% intervals. A difference above 0 favours "
            f"the simpler model. The people whom every model could score: {in_words(scored)}."
        )
        return Table.of(self.scores, caption, tables.ranking)

    def accuracy(self) -> Table:
        """How near each model's risks are to what happened.

        Returns:
            The held-out `scores`, which show as Brier scores and predicted over observed risk.
        """
        caption = "Held-out accuracy. A difference below 0 favours the simpler model."
        return Table.of(self.scores[self.scores["sample"] == HELD_OUT], caption, tables.accuracy)

    def classification(self) -> Table:
        """How well the backward model's thresholds sort people into high and low risk.

        Returns:
            The `scores`, which show as sensitivity, specificity and Youden's index.
        """
        caption = "The backward model's split into high and low risk."
        return Table.of(self.scores, caption, tables.classification)

    def _by_history(self) -> tuple[Scorer, dict[str, np.ndarray]]:
        last, names = self.plan.landmarks[-1], (*RECENT, BACKWARD)
        scorer, risks = at_landmark(self.plan, self.cohort, self.held_out, last, names)
        return scorer, dict(zip(["Latest only", "Latest two", "All"], risks.values(), strict=True))

    def history(self) -> pd.DataFrame:
        """Score the backward model at the last landmark, with earlier measurements hidden.

        Returns:
            The table of `Scorer.scores`, against the latest measurement alone.
        """
        scorer, risks = self._by_history()
        return scorer.scores(risks, reference="Latest only")

    def checks(self) -> Table:
        """Check the backward model's held-out risks. A report's verdict comes from these.

        Returns:
            The table of `Result.checks`.
        """
        both = map(self._rows, ["brier", "ratio"])
        brier, ratio = (rows[rows["model"] == BACKWARD] for rows in both)
        shares = [
            at_landmark(self.plan, self.cohort, self.held_out, landmark)[0].incidence
            for landmark in self.plan.landmarks
        ]
        constant = np.array(shares) * (1 - np.array(shares))
        worse = brier.loc[brier["estimate"].to_numpy() >= constant, "landmark"]
        astray = (ratio["lower"] > 1) & (ratio["estimate"] > _MOST_RATIO)
        astray |= (ratio["upper"] < 1) & (ratio["estimate"] < 1 / _MOST_RATIO)
        beaten = self._rows("brier_difference").query("upper < 0")["model"].unique()
        checks = [
            Check(
                "Better than a constant",
                f"The Brier score is {in_words(brier['estimate'].map('{:.3f}'.format))}. Giving "
                f"everyone the same risk scores {in_words(map('{:.3f}'.format, constant))}.",
                worse.empty,
                f"At {tables.times(worse)} the model does no better. Do not use its risks there.",
                "unreliable",
            ),
            Check(
                "Calibration",
                f"Predicted over observed risk is {in_words(intervals(ratio))}; the limit is a "
                f"factor of {_MOST_RATIO}, allowing for chance.",
                not astray.any(),
                "Its risks cannot be taken at face value.",
            ),
            Check(
                "Rivals",
                f"Models with a clearly lower Brier score: {in_words(beaten) or 'none'}.",
                len(beaten) == 0,
                "Prefer the simpler model.",
            ),
            Check(
                "Events",
                f"The fewest events scored at a landmark is {brier['cases'].min():,}; the limit "
                f"is {_FEWEST_EVENTS}.",
                brier["cases"].min() >= _FEWEST_EVENTS,
                "So few cannot tell one model from another.",
            ),
        ]
        return table_of(checks)

    def plot_roc(self, axes: "Given" = None) -> "list[Axes]":
        """Draw each model's ROC curve above the backward model's calibration, at each landmark.

        Returns:
            The axes of the top row, and then those of the bottom one.
        """
        from lhm_helpers.display.figures import Caption, panels
        from lhm_helpers.prediction.plots import plot_calibration, plot_roc

        words = Caption(
            "roc_and_calibration",
            "Held-out people. Top: ROC curves, with each AUC. Bottom: the backward model's "
            "calibration, in equal groups by risk, in the first split. On the diagonal, risks can "
            "be taken at face value.",
            "For each landmark, four ROC curves above a calibration plot.",
        )
        across = len(self.plan.landmarks)
        drawn = panels(axes, words, 2 * across, across)
        for top, bottom, landmark in zip(drawn, drawn[across:], self.plan.landmarks, strict=False):
            scorer, models = at_landmark(self.plan, self.cohort, self.held_out, landmark)
            plot_roc(scorer, models, top).set_title(f"Landmark {landmark:g}")
            plot_calibration(scorer, models[BACKWARD], bottom)
        return drawn

    def plot_history(self, axis: "Axes | None" = None) -> "Axes":
        """Draw the ROC curves of `history`.

        Returns:
            The axis, which is new unless `axis` gives it.
        """
        from lhm_helpers.display.figures import Caption, panels
        from lhm_helpers.prediction.plots import plot_roc

        scorer, risks = self._by_history()
        (gain,) = intervals(self.history().query("model == 'All' and metric == 'auc_difference'"))
        finding = f"Going from one to all changes the AUC by {gain}."
        if (risks["All"] == risks["Latest only"]).all():
            finding = "Nobody has an earlier measurement by then, so the curves are the same."
        words = Caption(
            "history",
            f"The backward model at landmark {self.plan.landmarks[-1]:g}, on held-out people, "
            f"given one, two or all of each marker's measurements. {finding}",
            "Three ROC curves for the same people.",
        )
        return plot_roc(scorer, risks, panels(axis, words)[0])

    def __repr__(self) -> str:
        return self.ranking().laid_out().to_string(index=False)

    def _repr_html_(self) -> str:
        return self.ranking()._repr_html_()


def compare(
    plan: Plan,
    cohort: Cohort,
    *,
    folds: int = 5,
    repeats: int = 1,
    seed: int = 0,
    jobs: int | None = None,
    store: Store = None,
) -> Comparison:
    """Cross-validate the whole pipeline, beside a joint model and two Cox models.

    Every step that depends on the data is repeated in each fold. The arguments are those of
    `cross_validate`.

    Returns:
        A `Comparison`, with held-out and apparent scores.

    Examples:
        >>> roles = dict(id="id", time="year", event_time="until", event="stroke")
        >>> cohort = lhm.read_cohort(lhm.example("stroke") / "visits.csv", **roles)
        >>> plan = lhm.stroke.Plan(9, [3], 3, markers=["sbp"])
        >>> lhm.stroke.compare(plan, cohort, folds=2, jobs=1).scores["sample"].unique().tolist()
        ['held out', 'apparent']
    """
    require_exact_times(cohort, "A backward joint model")
    held_out = cross_validate(
        learn_and_predict, plan, cohort, folds=folds, repeats=repeats, seed=seed, jobs=jobs,
        store=store,
    )  # fmt: skip
    apparent = learn_and_predict(plan, cohort, cohort, np.random.default_rng(seed))
    return Comparison(plan, cohort, held_out, apparent)
