"""The integral for one normal marker with a random line, by the compiled kernel."""

import numpy as np

from lhm_helpers.joint.engine import kernel
from lhm_helpers.joint.engine.baseline import Baseline, Totals
from lhm_helpers.joint.engine.batch import Batch, Posterior
from lhm_helpers.joint.engine.model import Model, PersonDesign, Visits
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.numerics.quadrature import normal_rule

_UNWANTED = kernel.Results(*(np.empty((0,) * axes) for axes in (1, 3, 2, 1, 1, 2, 2, 3)))


class OneNormal:
    """An `Integral` that adds the whole Hessian."""

    @staticmethod
    def at_once(model: Model, rule: Rule) -> int:
        """How many histories to put in a batch."""
        return 4096

    def __init__(
        self, design: PersonDesign, baseline: Baseline, visits: Visits, batch: Batch, rule: Rule
    ) -> None:
        self.model, self.baseline = design.model, baseline
        model, layout, person = self.model, self.model.layout, batch.histories.person
        trend, self.effects = model.trajectories[0].trend, model.effects[0].stop
        self.rules = normal_rule(rule.nodes), normal_rule(rule.nodes if self.effects > 1 else 1)
        changing, at_risk = batch.risk.shape[1], trend.moving + 5
        of_risk = np.append(np.zeros(model.risk.constant, int), 1 + np.arange(changing))
        self.at_level = at_risk + model.causes * (1 + changing + model.links[0].stop)
        local = np.concatenate(
            [
                np.zeros(trend.constant, int),
                1 + np.arange(layout.root.stop - trend.constant),
                [at_risk - 1],
                *(at_risk + cause * (1 + changing) + of_risk for cause in range(model.causes)),
                np.arange(at_risk + model.causes * (1 + changing), self.at_level),
            ]
        )
        multipliers = np.ones((len(person), layout.size))
        self.fixed = multipliers[:, : trend.constant]
        self.fixed[:] = design.features[0].trend.constant[person]
        for cause in range(model.causes):
            first = layout.gamma.start + cause * len(of_risk)
            self.risk = multipliers[:, first : first + model.risk.constant]
            self.risk[:] = design.risk.constant[person]
        self.records = kernel.Records(
            np.array(batch.histories.visit_from),
            np.array(batch.histories.visit_to),
            visits.measured[0].y,
            visits.features[0],
            batch.node_from,
            batch.weight,
            batch.cause,
            batch.level,
            batch.basis,
            batch.risk,
            batch.summaries[0],
            batch.level_set,
            local.astype(np.uint64),
            multipliers,
        )

    def _run(self, point: np.ndarray, **wanted: np.ndarray) -> np.ndarray:
        model, layout = self.model, self.model.layout
        beta, gamma = point[layout.beta], model.gamma(point)
        values = kernel.Values(
            self.fixed @ beta[: self.fixed.shape[1]],
            beta[self.fixed.shape[1] :],
            np.append(point[layout.root], [0.0, 0.0])[:3],
            self._sigma(point),
            self.risk @ gamma[:, : model.risk.constant].T,
            gamma[:, model.risk.constant :].copy(),
            model.alpha(point),
            self.baseline.levels(point[layout.size :]),
        )
        logs = np.empty(len(self.fixed))
        kernel.integrate(
            self.records, values, *self.rules, _UNWANTED._replace(loglik=logs, **wanted)
        )
        return logs

    def _sigma(self, point: np.ndarray) -> float:
        family = self.model.trajectories[0].family
        return float(family.natural(point[self.model.layout.errors], 1.0)[0])

    def logs(self, point: np.ndarray) -> np.ndarray:
        return self._run(point)

    def posterior(self, point: np.ndarray) -> Posterior:
        moments, own = np.empty((len(self.fixed), 3, 3)), slice(1, 1 + self.effects)
        self._run(point, moments=moments)
        root, mean = self.model.root(point), moments[:, 0, own]
        covariance = moments[:, own, own] - mean[:, :, None] * mean[:, None]
        return Posterior(mean @ root.T, root @ covariance @ root.T)

    def scores(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        layout = self.model.layout
        levels = self.baseline.levels(point[layout.size :]).shape[1]
        scores = np.zeros((len(self.fixed), self.at_level + levels))
        logs = self._run(point, scores=scores)
        own = scores[:, self.records.local] * self.records.multipliers
        own[:, layout.errors] *= point[layout.errors] / self._sigma(point) ** 2
        return logs, np.column_stack([own, scores[:, self.at_level :]])

    def add_to(self, totals: Totals, point: np.ndarray, weight: np.ndarray) -> np.ndarray:
        size, k = self.model.layout.size, self.model.layout.errors.start
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        # The kernel's parameter is log sigma, and the search's is s.
        variance = self._sigma(point) ** 2
        slope, before = point[k] / variance, totals.level_hessian[:, :, k].copy()
        totals.level_hessian[:, :, k] = 0.0
        own = totals._replace(gradient=gradient, hessian=hessian)
        logs = self._run(point, weight=weight, **own._asdict())
        hessian += np.tril(hessian, -1).T
        hessian[k] *= slope
        hessian[:, k] *= slope
        hessian[k, k] += gradient[k] * (1 / variance - 2 * slope**2)
        gradient[k] *= slope
        totals.level_hessian[:, :, k] = before + slope * totals.level_hessian[:, :, k]
        totals.gradient[:] += gradient
        totals.hessian[:] += hessian
        return logs
