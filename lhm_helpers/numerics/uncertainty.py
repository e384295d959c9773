"""Standard errors and intervals from the information matrix, robust to clusters on request."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from lhm_helpers.errors import InputError

FEW_CLUSTERS = 30
FEWEST_DRAWS, MOST_DRAWS = 10, 10_000
# Refits that fail are not a random few, so beyond this share the rest cannot stand for them.
MOST_FAILED = 0.05


def check_draws(draws: int, people: pd.DataFrame) -> None:
    """Refuse a bootstrap with too few clusters, or too few or too many draws."""
    if "cluster" in people and people["cluster"].nunique() < FEW_CLUSTERS:
        raise InputError(
            f"A bootstrap needs at least {FEW_CLUSTERS} clusters, and there are "
            f"{people['cluster'].nunique()}. Use them as a covariate instead."
        )
    if not FEWEST_DRAWS <= draws <= MOST_DRAWS:
        raise InputError(f"draws must be from {FEWEST_DRAWS} to {MOST_DRAWS:,}, not {draws}.")


@dataclass(frozen=True)
class Uncertainty:
    """The sampling covariance of a fit's parameters.

    Attributes:
        model: The inverse observed information, which takes people to be independent.
        sandwich: The cluster-robust covariance, if there are clusters.
        clusters: How many there are. Intervals then use Student's t on one fewer.
    """

    model: np.ndarray
    sandwich: np.ndarray | None = None
    clusters: int | None = None

    def clustered(self, scores: np.ndarray, cluster: pd.Series) -> "Uncertainty":
        """With the sandwich estimate from each person's score, scaled by G / (G - 1)."""
        codes, names = pd.factorize(cluster)
        totals = np.zeros((len(names), scores.shape[1]))
        np.add.at(totals, codes, scores)
        influence = totals @ self.model
        sandwich = influence.T @ influence * len(names) / (len(names) - 1)
        return Uncertainty(self.model, sandwich, len(names))

    @property
    def too_few_clusters(self) -> bool:
        return self.clusters is not None and self.clusters < FEW_CLUSTERS

    @property
    def degrees_of_freedom(self) -> float:
        return np.inf if self.clusters is None else self.clusters - 1

    @property
    def covariance(self) -> np.ndarray:
        """The sandwich if it can be trusted, and otherwise the model's."""
        return self.model if self.sandwich is None or self.too_few_clusters else self.sandwich

    def wald(self, estimate: np.ndarray, jacobian: np.ndarray) -> tuple[float, float]:
        """The chi-square and p value of a test that some functions of the parameters are all zero.

        With clusters the p value is from the F distribution. With few, the smaller statistic
        counts.
        """
        count, scale = len(estimate), np.linalg.norm(jacobian, axis=1)
        if count > self.degrees_of_freedom:
            return np.nan, np.nan
        estimate, jacobian = estimate / scale, jacobian / scale[:, None]
        spreads = [self.covariance, *([] if self.sandwich is None else [self.sandwich])]
        statistic = min(
            float(estimate @ np.linalg.lstsq(jacobian @ each @ jacobian.T, estimate)[0])
            for each in spreads
        )
        if self.clusters is None:
            return statistic, float(chdtrc(count, statistic))
        return statistic, float(fdtrc(count, self.degrees_of_freedom, statistic / count))

    def se(self, jacobian: np.ndarray) -> np.ndarray:
        """Delta-method standard errors of functions of the parameters, a row of `jacobian` each.

        The sandwich runs low when clusters are few, so the larger of the two is used then.
        """
        variance = (jacobian @ self.model * jacobian).sum(axis=-1)
        if self.sandwich is not None:
            robust = (jacobian @ self.sandwich * jacobian).sum(axis=-1)
            variance = np.maximum(variance, robust) if self.too_few_clusters else robust
        return np.sqrt(np.maximum(variance, 0.0))

    def interval(self, estimate: np.ndarray, se: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of 95% Wald intervals."""
        reach = stdtrit(self.degrees_of_freedom, 0.975) * se
        return estimate - reach, estimate + reach

    def p_value(self, estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
        """Two-sided Wald tests of zero."""
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(estimate / se))


def jacobian(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Central differences of a cheap, smooth function of parameters near one in size."""
    step = 1e-6
    changes = [
        function(point + move) - function(point - move) for move in step * np.eye(len(point))
    ]
    return np.stack(changes, axis=-1) / (2 * step)
