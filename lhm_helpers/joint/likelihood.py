"""The joint log-likelihood with delayed entry, and the search for its maximum."""

from dataclasses import replace
from functools import partial

import numpy as np

from lhm_helpers.cohort.sample import Sample
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.joint.baseline import Baseline, Piecewise, Totals
from lhm_helpers.joint.integrals import Histories, Integrals
from lhm_helpers.joint.model import Model, PersonDesign
from lhm_helpers.numerics.newton import Local, Maximum, maximise

# Gauss-Hermite nodes for each random effect, and time nodes for each piece of the baseline.
RULES = ((3, 2), (5, 3), (9, 4), (15, 6), (25, 8), (41, 10))
# A rule is accepted when the one before it put the maximum within this many standard errors.
AGREEMENT = 0.1
_LARGE = 100_000


class Likelihood:
    """The sum over people of log f(measurements, outcome) - log P(event-free at entry)."""

    def __init__(
        self, design: PersonDesign, baseline: Baseline, sample: Sample, rule: tuple[int, int]
    ) -> None:
        self.model, self.nodes = design.model, rule[0]
        self.baseline = baseline.refined(rule[1])
        edges, everyone = sample.visit_edges, np.arange(len(sample.people))
        self.late = np.flatnonzero(~at_or_before(sample.entry, self.model.origin))
        none = np.zeros(len(self.late), int)
        data = design, self.baseline, design.measurements(sample)
        whole = Histories(everyone, edges[:-1], edges[1:], sample.exit, sample.status)
        self.observed = Integrals(*data, whole, self.nodes)
        to_entry = Histories(self.late, none, none, sample.entry[self.late], none)
        self.entering = Integrals(*data, to_entry, self.nodes) if len(self.late) else None

    def totals(self, point: np.ndarray) -> Totals:
        layout = self.model.layout
        totals = Totals(layout.size, *self.baseline.levels(point[layout.size :]).shape)
        self.observed.add_to(totals, point, 1.0)
        if self.entering:
            self.entering.add_to(totals, point, -1.0)
        # From the kernel's log sigma to the search's s.
        k, variance = layout.sigma, self.model.sigma(point) ** 2
        slope = point[k] / variance
        totals.hessian[k] *= slope
        totals.hessian[:, k] *= slope
        totals.hessian[k, k] += totals.gradient[k] * (1 / variance - 2 * slope**2)
        totals.gradient[k] *= slope
        totals.level_hessian[:, :, k] *= slope
        return totals

    def __call__(self, point: np.ndarray) -> Local:
        # A trial step may overflow, and the search rejects it.
        with np.errstate(all="ignore"):
            return self.baseline.combine(point[self.model.layout.size :], self.totals(point))

    def person_scores(self, point: np.ndarray) -> np.ndarray:
        """Each person's contribution to the gradient."""
        totals = self.totals(point)
        scores = self.observed.scores(point, totals)[1]
        if self.entering:
            scores[self.late] -= self.entering.scores(point, totals)[1]
        return scores


def estimate(model: Model, baseline: Baseline, sample: Sample) -> tuple[Maximum, Likelihood, bool]:
    """Maximise with finer and finer rules, until two in a row agree. Also says whether they did."""
    design = model.design(sample)
    point = np.concatenate([model.start(sample), baseline.start(sample)])
    # Close enough to compare one rule with the next. Only the accepted rule is climbed to the top.
    roughly = partial(maximise, tolerance=(AGREEMENT / 3) ** 2, rough=True, iterations=40)
    if isinstance(baseline, Piecewise) and len(sample.people) > _LARGE:
        # The long first steps need only a tenth of the people.
        some = sample.take(np.arange(0, len(sample.people), 10))
        pieces = baseline.event_level(some.exit, some.status)[some.status > 0]
        theirs = replace(baseline, events=np.bincount(pieces, minlength=len(baseline.events)))
        if theirs.events.all():
            trial = roughly(Likelihood(model.design(some), theirs, some, RULES[0]), point)
            point = point if trial.failure or np.abs(trial.point - point).max() > 5 else trial.point
    likelihood = Likelihood(design, baseline, sample, RULES[0])
    found, flat = roughly(likelihood, point), 0
    for rule in RULES[1:]:
        del likelihood  # Its tables are large, so two are never held at once.
        likelihood = Likelihood(design, baseline, sample, rule)
        # A rule that was too coarse may have led the search astray.
        before = found.point
        found = roughly(likelihood, point if found.failure == "stalled" else before)
        if found.failure == "flat" or _distance(found, before) < AGREEMENT or rule == RULES[-1]:
            found = maximise(likelihood, found.point, known=found.local, iterations=60)
            if not found.failure and _distance(found, before) < AGREEMENT:
                return found, likelihood, True
        flat += found.failure == "flat"
        if flat > 1:
            break
    return found, likelihood, False


def _distance(found: Maximum, other: np.ndarray) -> float:
    """The most that any combination of the parameters differs, in its standard errors."""
    change = (found.point - other)[: len(found.local.gradient)]
    return float(np.sqrt(abs(change @ found.local.hessian @ change)))
