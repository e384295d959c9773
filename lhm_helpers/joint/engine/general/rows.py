"""The terms of a batch's integrands that are not normal: other markers, and the hazards."""

from abc import ABC, abstractmethod

import numpy as np

from lhm_helpers.joint.engine.batch import Batch
from lhm_helpers.joint.engine.families import Measured
from lhm_helpers.joint.engine.general.coefficients import Coefficients
from lhm_helpers.joint.engine.model import Model, PersonDesign, Visits
from lhm_helpers.numerics.ragged import row_products, sums


class Rows(ABC):
    """Each row is a function of one predictor, which is linear in its `owner`'s coefficients.

    Feature j multiplies the coefficient `columns[j]`, and the factor `factors(point)[j]`.
    """

    owner: np.ndarray
    features: np.ndarray
    columns: np.ndarray

    def factors(self, point: np.ndarray) -> np.ndarray:
        return np.ones(len(self.columns))

    def offset(self, point: np.ndarray) -> np.ndarray | float:
        """The rest of each predictor."""
        return 0.0

    @abstractmethod
    def density(self, predictor: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log and its slope, at each of the predictor's columns."""

    @abstractmethod
    def weight(self, predictor: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Minus its curvature."""

    @abstractmethod
    def span(self, point: np.ndarray, effects: int) -> np.ndarray:
        """Combinations of the random effects, one a row, that the predictors depend on."""

    @abstractmethod
    def add_scores(
        self,
        scores: np.ndarray,
        point: np.ndarray,
        grid: tuple[np.ndarray, np.ndarray, np.ndarray],
        slope: np.ndarray,
        of_factors: np.ndarray,
    ) -> None:
        """Add the gradients in the parameters that only these rows have.

        Args:
            grid: At each point of the rule: the predictors, their slopes, and each history's
                posterior.
            slope: The posterior mean of each row's slope.
            of_factors: Each history's gradient in the factors.
        """


class MarkerRows(Rows):
    """One marker's measurements."""

    def __init__(
        self,
        model: Model,
        marker: int,
        own: Coefficients,
        visits: Visits,
        owner: np.ndarray,
        visit: np.ndarray,
    ) -> None:
        measured = visits.measured[marker]
        seen = ~np.isnan(measured.y[visit])
        self.owner, self.columns, visit = owner[seen], own.columns[marker], visit[seen]
        self.features = np.ascontiguousarray(visits.features[marker][visit][:, own.used[marker]])
        self.at = Measured(measured.y[visit, None], measured.side[visit, None])
        self.family, self.shape = model.trajectories[marker].family, model.shapes[marker]
        self.effects = model.effects[marker]

    def density(self, predictor: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.family.density(self.at, predictor, point[self.shape])

    def weight(self, predictor: np.ndarray, point: np.ndarray) -> np.ndarray:
        return self.family.weight(self.at, predictor, point[self.shape])

    def span(self, point: np.ndarray, effects: int) -> np.ndarray:
        return np.eye(effects)[self.effects]

    def add_scores(
        self,
        scores: np.ndarray,
        point: np.ndarray,
        grid: tuple[np.ndarray, np.ndarray, np.ndarray],
        slope: np.ndarray,
        of_factors: np.ndarray,
    ) -> None:
        (predictor, slopes, posterior), s = grid, point[self.shape]
        for place, score in enumerate(
            self.family.scores(self.at, predictor, s, slopes), self.shape.start
        ):
            scores[:, place] = (posterior * sums(self.owner, score, len(scores))).sum(axis=1)


class HazardRows(Rows):
    """One cause's nodes, each adding -weight * h to the log, and then its events, adding log h."""

    def __init__(self, design: PersonDesign, cause: int, own: Coefficients, batch: Batch) -> None:
        self.model, self.cause, self.level_set = design.model, cause, batch.level_set
        mine, is_event = batch.cause == cause, batch.weight == 0
        self.nodes = int((mine & ~is_event).sum())
        rows = np.append(np.flatnonzero(mine & ~is_event), np.flatnonzero(mine & is_event))
        self.owner = np.searchsorted(batch.node_from, rows, side="right") - 1
        self.log_weight = np.log(np.where(is_event, 1.0, batch.weight)[rows])

        features, columns, links = [np.empty((len(rows), 0))], [], []
        for k, summaries in enumerate(batch.summaries):
            for link, summary in enumerate(
                summaries[rows].swapaxes(0, 1), self.model.links[k].start
            ):
                features.append(summary[:, np.append(own.used[k], -1)])
                columns += [*own.columns[k], own.size - 1]
                links += [link] * features[-1].shape[1]
        self.features = np.ascontiguousarray(np.hstack(features))
        self.columns, self.links = np.array(columns, int), np.array(links, int)

        self.constant = design.risk.constant[batch.histories.person]
        self.changing = batch.risk[rows]
        level = batch.level[rows, None] + np.arange(batch.basis.shape[1])
        self.basis = np.zeros((len(rows), level.max(initial=0) + 1))
        np.put_along_axis(self.basis, level, batch.basis[rows], axis=1)

        # With straight lines the random part of every predictor is A + B t, however many markers.
        self.random = self.columns < own.effects
        random = self.features[:, self.random]
        sizes, axes = np.linalg.eigh(random.T @ random)
        self.courses = axes[:, sizes > 1e-12 * sizes.max(initial=0.0)].T[::-1]

    def factors(self, point: np.ndarray) -> np.ndarray:
        return self.model.alpha(point)[self.cause, self.links]

    def offset(self, point: np.ndarray) -> np.ndarray:
        model, constant = self.model, self.constant.shape[1]
        gamma = model.gamma(point)[self.cause]
        levels = point[model.layout.size :].reshape(len(model.strata.names), 1, -1)
        baseline = row_products(self.level_set[self.owner], self.basis, levels)[:, 0]
        risk = (self.constant @ gamma[:constant])[self.owner] + self.changing @ gamma[constant:]
        return self.log_weight + baseline + risk

    def density(self, predictor: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log = np.exp(predictor)
        slope = -log
        np.negative(log, out=log)
        log[self.nodes :], slope[self.nodes :] = predictor[self.nodes :], 1.0
        return log, slope

    def weight(self, predictor: np.ndarray, point: np.ndarray) -> np.ndarray:
        weight = np.exp(predictor)
        weight[self.nodes :] = 0.0
        return weight

    def span(self, point: np.ndarray, effects: int) -> np.ndarray:
        spread = np.eye(effects)[self.columns[self.random]]
        return self.courses * self.factors(point)[self.random] @ spread

    def add_scores(
        self,
        scores: np.ndarray,
        point: np.ndarray,
        grid: tuple[np.ndarray, np.ndarray, np.ndarray],
        slope: np.ndarray,
        of_factors: np.ndarray,
    ) -> None:
        model, count = self.model, len(scores)
        places = np.arange(model.layout.size)
        to_links = np.eye(model.links[-1].stop)[self.links]
        scores[:, model.alpha(places)[self.cause]] = of_factors @ to_links
        constant = self.constant * np.bincount(self.owner, slope, count)[:, None]
        changing = sums(self.owner, self.changing * slope[:, None], count)
        scores[:, model.gamma(places)[self.cause]] = np.hstack([constant, changing])
        levels = scores[:, model.layout.size :][:, : self.basis.shape[1]]
        levels += sums(self.owner, self.basis * slope[:, None], count)

    def columns_at(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of this hazard's parameters among a history's scores, and their columns."""
        model, places = self.model, np.arange(self.model.layout.size)
        terms = self.features * coefficients[:, self.columns][self.owner]
        summaries = terms @ np.eye(model.links[-1].stop)[self.links]
        own = [model.alpha(places)[self.cause], model.gamma(places)[self.cause]]
        own.append(len(places) + np.arange(self.basis.shape[1]))
        columns = [summaries, self.constant[self.owner], self.changing, self.basis]
        return np.concatenate(own), np.hstack(columns)
