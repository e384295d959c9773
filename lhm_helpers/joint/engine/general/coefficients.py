"""A history's own coefficients, which the rows of every marker and hazard are linear in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lhm_helpers.joint.engine.model import PersonDesign, runs


@dataclass(frozen=True)
class Coefficients:
    """The vector (b, then each marker's mean and beta, then 1).

    Attributes:
        effects: How many of them are random.
        columns: For each marker, the coefficient of each of its features.
        used: For each marker, the features that have one.
        local: For each fixed effect of the model, the coefficient that it adds to.
        multipliers: By history, what it is multiplied by first.
    """

    effects: int
    size: int
    columns: list[np.ndarray]
    used: list[np.ndarray]
    local: np.ndarray
    multipliers: np.ndarray

    @classmethod
    def of(cls, design: PersonDesign, person: np.ndarray) -> Self:
        model, effects = design.model, design.model.effects[-1].stop
        fixed = runs([1 + each.trend.moving for each in model.trajectories], effects)
        columns, used, local, multipliers = [], [], [], []
        for features, random, own in zip(design.features, model.effects, fixed, strict=True):
            trend, at = features.trajectory.trend, features.trajectory.at_mean
            columns.append(np.r_[random, own])
            used.append(np.r_[: random.stop - random.start, at : at + 1 + trend.moving])
            local.append(np.r_[np.full(trend.constant, own.start), own.start + 1 : own.stop])
            multipliers += [features.trend.constant[person], np.ones((len(person), trend.moving))]
        places = np.concatenate(local).astype(int)
        return cls(effects, fixed[-1].stop + 1, columns, used, places, np.hstack(multipliers))

    def fixed(self, beta: np.ndarray) -> np.ndarray:
        """Each history's coefficients when b is 0."""
        to_local = np.zeros((len(beta), self.size))
        to_local[np.arange(len(beta)), self.local] = beta
        values = self.multipliers @ to_local
        values[:, -1] = 1.0
        return values
