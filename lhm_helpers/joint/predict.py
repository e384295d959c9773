"""A joint model's risk of the event, given a person's measurements so far.

With S(t) the joint density of those measurements and of being event-free at t, the chance of any
event between s and t is 1 - S(t) / S(s). With a competing event, the event's share of that is the
integral of its density over the same for both causes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import CENSORED, COMPETING, EVENT, Cohort
from lhm_helpers.cohort.covariates import covariate_names
from lhm_helpers.cohort.sample import Sample, select
from lhm_helpers.joint.baseline import Piecewise
from lhm_helpers.joint.integrals import Histories, Integrals
from lhm_helpers.joint.model import Model
from lhm_helpers.numerics.quadrature import piecewise_rule
from lhm_helpers.numerics.uncertainty import Uncertainty
from lhm_helpers.prediction.model import NUMBERS, RiskModel, blank_risks

# Projecting past the last visit leaves the random effects less certain than they are in the fit.
_NODES, _TIME_NODES = 15, 4
_AT_ONCE = 2000


@dataclass(frozen=True)
class JointModel(RiskModel):
    """A fitted joint model, as far as prediction needs it."""

    model: Model
    baseline: Piecewise
    point: np.ndarray
    uncertainty: Uncertainty
    nodes: int

    @property
    def span(self) -> tuple[float, float]:
        edges = self.baseline.pieces[0].edges
        return float(edges[0]), float(edges[-1])

    def risks(
        self, known: Cohort, start: np.ndarray, horizon: float, intervals: bool
    ) -> pd.DataFrame:
        """Averaged over what the measurements leave unknown about each person's trajectory."""
        covariates = covariate_names(known, self.model.trend.terms, self.model.risk.terms)
        everyone = select(known, self.model.marker, covariates, followed=False)
        table, people = blank_risks(known, covariates), np.arange(len(everyone.people))
        for first in people[::_AT_ONCE]:
            sample = everyone.take(people[first : first + _AT_ONCE])
            chance, gradient = self._chance(sample, start[sample.position], horizon, intervals)
            chance, ends = np.clip(chance, 1e-300, 1 - 1e-15), np.full((2, len(chance)), np.nan)
            if intervals:
                # On the complementary log-log scale the interval stays between 0 and 1.
                cumulative = -np.log1p(-chance)
                se = self.uncertainty.se(gradient) / ((1 - chance) * cumulative)
                logs = np.minimum(self.uncertainty.interval(np.log(cumulative), se), 50.0)
                ends = -np.expm1(-np.exp(logs))
            table.loc[sample.position, NUMBERS] = np.column_stack([chance, *ends])
            table.loc[sample.position, "status"] = "ok"
        return table

    def _chance(
        self, sample: Sample, start: np.ndarray, horizon: float, slopes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each person's risk, and its gradient in the parameters (no columns without `slopes`)."""
        data = self.model.design(sample), self.baseline.refined(_TIME_NODES), sample
        edges, everyone = sample.visit_edges, np.arange(len(sample.people))

        def density(
            who: np.ndarray, time: np.ndarray, status: int
        ) -> tuple[np.ndarray, np.ndarray]:
            histories = Histories(who, edges[who], edges[who + 1], time, np.full(len(who), status))
            integrals = Integrals(*data, histories, max(_NODES, self.nodes))
            if slopes:
                return integrals.scores(self.point)
            return integrals.logs(self.point), np.empty((len(who), 0))

        now, now_score = density(everyone, start, CENSORED)
        later, later_score = density(everyone, start + horizon, CENSORED)
        either = -np.expm1(later - now)
        either_gradient = (1 - either)[:, None] * (now_score - later_score)
        if self.model.causes == 1:
            return either, either_gradient

        knots = np.unique(np.concatenate(self.baseline.knots))
        who, times, weights = piecewise_rule(start, start + horizon, knots, 3)
        mass, slope = np.zeros((2, len(start))), np.zeros((2, *now_score.shape))
        for k, cause in enumerate([EVENT, COMPETING]):
            log, score = density(who, times, cause)
            terms = weights * np.exp(log - now[who])
            np.add.at(mass[k], who, terms)
            np.add.at(slope[k], who, terms[:, None] * score)
        total = np.maximum(mass.sum(axis=0), 1e-300)
        share = mass[0] / total
        share_gradient = (slope[0] - share[:, None] * slope.sum(axis=0)) / total[:, None]
        return either * share, share[:, None] * either_gradient + either[:, None] * share_gradient
