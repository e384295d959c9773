"""A joint model as a saved file holds it."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from lhm_helpers.joint.associations import OF_TRAJECTORY
from lhm_helpers.joint.baseline import Piecewise
from lhm_helpers.joint.model import SIGMA_FLOOR, Model
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.numerics.uncertainty import Uncertainty, jacobian
from lhm_helpers.prediction.inputs import Inputs
from lhm_helpers.prediction.rounding import Rounding
from lhm_helpers.prediction.stored import StoredModel
from lhm_helpers.prediction.terms import (
    Matrix,
    StoredMarker,
    StoredTerms,
    Vector,
    increasing,
    rebuild,
    shaped,
)
from lhm_helpers.survival.pieces import Pieces


class StoredJoint(StoredModel):
    """With everything in the user's units, and for each cause c::

        y(t) = m(t) + error,    m(t) = x(t)'beta + b_0 + b_1 (t - reference_time)
        log h_c(t) = log_baseline[c][piece] + (w - risk_reference)'gamma[c]
                     + (F(t) - association_reference)'alpha[c]

    x is `trend`, w is `risk`, and F holds the `associations`, of which area and mean count from
    `zero`. The error has sd `sigma`. b has covariance L L', and `root` is L_00, or L_00, L_10 and
    L_11 with a random slope. Each cause's pieces lie between its `edges`. `covariance` and
    `sandwich` are those of beta, root, sigma, gamma, alpha and log_baseline, in that order.
    """

    kind: Literal["joint"] = "joint"
    marker: StoredMarker
    trend: StoredTerms
    risk: StoredTerms
    associations: list[Literal["value", "slope", "area", "mean"]] = Field(min_length=1)
    zero: float
    reference_time: float
    risk_reference: Vector
    association_reference: Vector
    edges: Matrix = Field(min_length=1, max_length=2)
    beta: Vector
    root: Vector
    sigma: float = Field(gt=0)
    gamma: Matrix
    alpha: Matrix
    log_baseline: Matrix
    covariance: Matrix
    sandwich: Matrix | None = None
    clusters: int | None = Field(None, ge=2)
    nodes: Literal[5, 9, 15, 25, 41]

    @classmethod
    def of(cls, fitted: JointModel, rounding: Rounding) -> Self:
        model, baseline, uncertainty = fitted.model, fitted.baseline, fitted.uncertainty
        trend, hazard = rounding.trend(model.trend), rounding.hazard(model.risk, model.risk_centre)
        first, last = rounding.start(fitted.span[0]), rounding.end(fitted.span[1])

        def estimates(point: np.ndarray) -> dict[str, np.ndarray]:
            gamma = model.gamma(point) @ model.risk_map.T
            log_levels = point[model.layout.size :] - np.log(model.time_scale)
            return {
                "beta": trend.carry @ model.beta(point),
                "root": point[model.layout.root] * model.root_units,
                "sigma": np.array(model.y_scale * model.sigma(point)),
                "gamma": gamma @ hazard.carry.T,
                "alpha": model.alpha(point) / model.association_units,
                "log_baseline": log_levels + (gamma @ hazard.shift)[baseline.causes],
            }

        def in_order(point: np.ndarray) -> np.ndarray:
            return np.concatenate([each.ravel() for each in estimates(point).values()])

        slopes, found = jacobian(in_order, fitted.point), estimates(fitted.point)
        spread = _carried(uncertainty, slopes)
        return cls.model_validate(
            {name: values.tolist() for name, values in found.items()}
            | {
                "marker": StoredMarker.of(model.marker),
                "trend": trend.terms,
                "risk": hazard.terms,
                "associations": [association.name for association in model.associations],
                "zero": first if model.zero else 0.0,
                "reference_time": model.time_centre,
                "risk_reference": hazard.means,
                "association_reference": model.centre * model.association_units,
                "edges": [
                    [first, *rounding.knots(knots, first, last), last] for knots in baseline.knots
                ],
                "log_baseline": [
                    found["log_baseline"][baseline.causes == cause] for cause in range(model.causes)
                ],
                "covariance": spread.model,
                "sandwich": spread.sandwich,
                "clusters": spread.clusters,
                "nodes": fitted.nodes,
            }
        )

    def restore(self, inputs: Inputs) -> JointModel:
        pieces = tuple(Pieces(increasing(edges)) for edges in self.edges)
        if min(map(np.size, self.edges)) < 2 or self.edges[0][0] == self.edges[0][-1]:
            raise ValueError("it covers no time")
        model = self._engine(origin=self.edges[0][0], last=self.edges[0][-1])
        layout, causes = model.layout, len(pieces)
        levels = [shaped(v, len(p)) for v, p in zip(self.log_baseline, pieces, strict=True)]
        beta = shaped(self.beta, len(model.order))
        root = shaped(self.root, len(model.root_units))
        gamma = shaped(self.gamma, causes, len(model.risk_centre))
        alpha = shaped(self.alpha, causes, len(model.associations))
        point = np.concatenate([beta, root, [self.sigma], gamma.ravel(), alpha.ravel(), *levels])

        # The engine's parameters are these in another order and other units, apart from two.
        size = len(point)
        units = np.ones(size)
        units[: layout.moving.stop], units[layout.root] = model.y_scale, model.root_units
        units[layout.alpha] = np.tile(1 / model.association_units, causes)
        slopes = np.diag(1 / units)[[*model.order, *range(len(beta), size)]]
        point = slopes @ point
        point[layout.size :] += np.log(model.time_scale)
        point[layout.sigma] = np.sqrt(1 - SIGMA_FLOOR**2)
        slopes[layout.sigma] /= self.sigma * point[layout.sigma]

        sandwich = None if self.sandwich is None else shaped(self.sandwich, size, size)
        stored = Uncertainty(shaped(self.covariance, size, size), sandwich, self.clusters)
        baseline = Piecewise(pieces, np.empty(0), model.time_scale)
        return JointModel(model, baseline, point, _carried(stored, slopes), self.nodes, inputs)

    def _engine(self, origin: float, last: float) -> Model:
        """Prediction needs no whitening, and any scales of about the right size."""
        trend, risk = rebuild(self.trend), rebuild(self.risk)
        associations = tuple(OF_TRAJECTORY[name] for name in self.associations)
        time_scale, effects = (last - origin) / 4, len(risk.effect_names)
        units = [self.sigma * time_scale**each.time_power for each in associations]
        return Model(
            marker=self.marker.restore(),
            trend=trend,
            risk=risk,
            associations=associations,
            random_slope=len(self.root) > 1,
            causes=len(self.edges),
            origin=origin,
            zero=self.zero,
            y_scale=self.sigma,
            time_centre=self.reference_time,
            time_scale=time_scale,
            trend_map=np.eye(len(trend.names)),
            risk_centre=shaped(self.risk_reference, effects),
            risk_map=np.eye(effects),
            centre=shaped(self.association_reference, len(units)) / units,
        )


def _carried(uncertainty: Uncertainty, slopes: np.ndarray) -> Uncertainty:
    """The uncertainty of other parameters, given their Jacobian."""
    sandwich = None if uncertainty.sandwich is None else slopes @ uncertainty.sandwich @ slopes.T
    return Uncertainty(slopes @ uncertainty.model @ slopes.T, sandwich, uncertainty.clusters)
