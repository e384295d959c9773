"""Histories whose events lie within intervals, as parts whose events are at known times.

With S the chance of no event, that of one between a and b is S(a) - S(b). A cause's share of it is
the integral of its density from a to b, over the same for both causes. So a history's likelihood
is a product of powers of factors, and each factor is a weighted sum of parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lhm_helpers.cohort.cohort import first_of_each
from lhm_helpers.joint.engine.baseline import Baseline, Curves
from lhm_helpers.joint.engine.batch import Histories
from lhm_helpers.joint.engine.model import PersonDesign

# Over an interval shorter than this, in standardised time, a difference would lose its digits.
_BRIEF = 1e-3


@dataclass(frozen=True)
class Parts:
    """Each part's `factor` and `weight`, and each factor's `owner` and `power`, all in order.

    A history's first factor has the power 1, and is proportional to its posterior.
    """

    histories: Histories
    factor: np.ndarray
    weight: np.ndarray
    owner: np.ndarray
    power: np.ndarray

    @classmethod
    def of(cls, design: PersonDesign, baseline: Baseline, whole: Histories, subtract: bool) -> Self:
        """With one cause and `subtract`, no density is needed. Without it, no difference is."""
        within, everyone = whole.after < whole.end, np.arange(len(whole.end))
        if not within.any():
            return cls(whole, everyone, np.ones(len(everyone)), everyone, np.ones(len(everyone)))
        assert isinstance(baseline, Curves)
        competing = design.model.causes > 1
        is_long = (whole.end - whole.after > _BRIEF * baseline.time_scale) & (subtract or competing)
        some = np.flatnonzero(within & (competing | ~is_long))
        spans = whole.person[some], whole.after[some], whole.end[some], whole.last[some]
        span, _, *ends = design.periods.cut(*spans)
        piece, time, weight = baseline.within(*ends)
        node, exact, long = some[span[piece]], np.flatnonzero(~within), np.flatnonzero(is_long)
        shared = is_long[node]
        # Each of these is: the history, which of its factors, and the parts' end, status and
        # weight.
        groups: list[tuple[ArrayLike, ...]] = [
            (exact, 0, whole.end[exact], whole.status[exact], 1.0),
            (node, 0, time, whole.status[node], weight),
            (long, 1, whole.after[long], 0, 1.0),
            (long, 1, whole.end[long], 0, -1.0),
            *((node[shared], 2, time[shared], cause, weight[shared]) for cause in (1, 2)),
        ]
        columns = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
        owner, kind, end, status, weight = map(np.concatenate, columns)
        order = np.lexsort([kind, owner])
        factors, factor = np.unique((3 * owner + kind)[order], return_inverse=True)
        histories = whole.take(owner[order])._replace(end=end[order], status=status[order])
        return cls(histories, factor, weight[order], factors // 3, np.where(factors % 3 < 2, 1, -1))

    @cached_property
    def are_whole(self) -> bool:
        """Whether each history is just one part."""
        return bool((self.weight == 1).all()) and len(self.factor) == self.owner[-1] + 1

    @cached_property
    def leading(self) -> np.ndarray:
        """Each history's first factor."""
        return first_of_each(self.owner)

    def summed(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the parts' logs: each history's, and each part's share of its factor."""
        if self.are_whole:
            return logs, self.weight
        first = first_of_each(self.factor)
        peak = np.maximum.reduceat(logs, first)
        terms = self.weight * np.exp(logs - peak[self.factor])
        total = np.maximum(np.add.reduceat(terms, first), 1e-300)
        return self.by_history(peak + np.log(total)), terms / total[self.factor]

    def by_factor(self, share: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each factor's average of some values over its parts."""
        if self.are_whole:
            return values
        return np.add.reduceat((values.T * share).T, first_of_each(self.factor))

    def by_history(self, values: np.ndarray) -> np.ndarray:
        """Each history's sum of its factors' values, times their powers."""
        if self.are_whole:
            return values
        return np.add.reduceat((values.T * self.power).T, self.leading)
