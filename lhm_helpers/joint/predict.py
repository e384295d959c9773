"""A joint model's risk of the event, given a person's measurements so far.

With S(t) the joint density of those measurements and of being event-free at t, the chance of any
event between s and t is 1 - S(t) / S(s). With a competing event, the event's share of that is the
integral of its density over the same for both causes.
"""

from dataclasses import dataclass

import numpy as np

from lhm_helpers.cohort.cohort import CENSORED, COMPETING, EVENT
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.joint.baseline import Piecewise
from lhm_helpers.joint.integrals import Histories, Integrals
from lhm_helpers.joint.model import Model
from lhm_helpers.numerics.quadrature import piecewise_rule
from lhm_helpers.numerics.uncertainty import Uncertainty
from lhm_helpers.prediction.history import totals_until
from lhm_helpers.prediction.inputs import Inputs
from lhm_helpers.prediction.model import MarkerModel, covariates_of

# Projecting past the last visit leaves the random effects less certain than they are in the fit.
_NODES, _TIME_NODES = 15, 4
# A history of more measurements than this is condensed.
_LONG = 12


def _condensed(
    measurements: np.ndarray, sample: Sample, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Measurements, and for each of `rows` the run of them that stands for the history up to it.

    A history enters S(t) only through the sums of products of its columns, and through its length,
    which cancels in every ratio. So a long one can give way to the few rows of a square root of
    those sums, and a risk costs the same however many visits came before it.
    """
    first, stop = sample.visit_edges[sample.person[rows]], rows + 1
    width = measurements.shape[1]
    long = stop - first > _LONG
    if not long.any():
        return measurements, first, stop
    products = (measurements[:, :, None] * measurements[:, None, :]).reshape(-1, width**2)
    sums = totals_until(products, sample.person, rows[long]).reshape(-1, width, width)
    size = np.sqrt(np.einsum("ikk->ik", sums))[:, None, :]
    size[size == 0] = 1.0
    values, vectors = np.linalg.eigh(sums / size / size.mT)
    roots = np.sqrt(np.maximum(values, 0.0))[:, :, None] * vectors.mT * size
    first[long] = len(measurements) + width * np.arange(len(roots))
    stop[long] = first[long] + width
    return np.vstack([measurements, roots.reshape(-1, width)]), first, stop


@dataclass(frozen=True)
class JointModel(MarkerModel):
    """A fitted joint model, as far as prediction needs it."""

    _AT_ONCE = 2000

    model: Model
    baseline: Piecewise
    point: np.ndarray
    uncertainty: Uncertainty
    nodes: int
    inputs: Inputs

    @property
    def span(self) -> tuple[float, float]:
        edges = self.baseline.pieces[0].edges
        return float(edges[0]), float(edges[-1])

    @property
    def measured(self) -> Marker:
        return self.model.marker

    @property
    def covariates(self) -> list[str]:
        return covariates_of(self.model.trend, self.model.risk)

    def _chances(
        self, sample: Sample, rows: np.ndarray, start: np.ndarray, horizon: float, intervals: bool
    ) -> np.ndarray:
        """Averaged over what the measurements leave unknown about each person's trajectory."""
        chance, gradient = self._chance(sample, rows, start, horizon, intervals)
        chance, ends = np.clip(chance, 1e-300, 1 - 1e-15), np.full((2, len(chance)), np.nan)
        if intervals:
            # On the complementary log-log scale the interval stays between 0 and 1.
            cumulative = -np.log1p(-chance)
            se = self.uncertainty.se(gradient) / ((1 - chance) * cumulative)
            logs = np.minimum(self.uncertainty.interval(np.log(cumulative), se), 50.0)
            ends = -np.expm1(-np.exp(logs))
        return np.column_stack([chance, *ends])

    def _chance(
        self, sample: Sample, rows: np.ndarray, start: np.ndarray, horizon: float, slopes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each risk, and its gradient in the parameters (no columns without `slopes`)."""
        design, everyone = self.model.design(sample), np.arange(len(rows))
        measurements, first, stop = _condensed(design.measurements(sample), sample, rows)
        data = design, self.baseline.refined(_TIME_NODES), measurements

        def density(
            who: np.ndarray, time: np.ndarray, status: int
        ) -> tuple[np.ndarray, np.ndarray]:
            person, outcome = sample.person[rows[who]], np.full(len(who), status)
            histories = Histories(person, first[who], stop[who], time, outcome)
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
