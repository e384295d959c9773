"""Penalties that steady a model of many markers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lhm_helpers.joint.engine.model import Model
from lhm_helpers.numerics.newton import Local

# With more random effects than this, their covariance always has the penalty.
MANY_EFFECTS = 10
_PEOPLE = 2.0


@dataclass(frozen=True)
class Penalty:
    """The search maximises the log-likelihood plus sum(logs * log|x| - squares * x^2 / 2)."""

    logs: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, model: Model, start: np.ndarray, on_covariance: bool, ridge: float) -> Self:
        """On the covariance, log det D - tr(D / D_0), where D_0 holds the starting values.

        That is a Wishart prior whose mode is D_0 (Chung et al. 2015, J Educ Behav Stat 40:136). It
        keeps D from turning singular, and settles what the data cannot. `ridge` is the precision of
        a normal prior on each association, per standard deviation of its marker.
        """
        logs, squares = np.zeros((2, model.layout.size))
        if on_covariance:
            row, column = model.triangle
            logs[model.layout.root] = _PEOPLE * (row == column)
            squares[model.layout.root] = _PEOPLE / np.diag(model.root(start))[row] ** 2
        squares[model.layout.alpha] = ridge
        return cls(logs, squares)

    @property
    def on_covariance(self) -> bool:
        return bool(self.logs.any())

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Its value, its gradient, and its Hessian's diagonal."""
        x = point[: len(self.logs)]
        size = np.where(self.logs > 0, x, 1.0)
        value = self.logs @ np.log(np.abs(size)) - self.squares @ x**2 / 2
        return value, self.logs / size - self.squares * x, -self.logs / size**2 - self.squares

    def added(self, local: Local, point: np.ndarray) -> Local:
        if not self.squares.any():
            return local
        value, *derivatives = self.at(point)
        slope, bend = (np.pad(each, (0, len(point) - len(each))) for each in derivatives)
        return Local(local.value + value, local.gradient + slope, local.hessian + np.diag(bend))
