"""What is stored for each kind of model. Loading checks every shape: kernels trust their input."""

from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from lhm_helpers.cohort.markers import Marker, Markers
from lhm_helpers.joint.associations import OF_TRAJECTORY
from lhm_helpers.joint.baseline import Piecewise
from lhm_helpers.joint.model import Model
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.numerics.uncertainty import Uncertainty
from lhm_helpers.saved.terms import Factor, Stored, describe, rebuild
from lhm_helpers.stroke.model import BackwardModel, Estimates, Structure
from lhm_helpers.survival.pieces import Pieces


def _as_lists(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


Vector = Annotated[list[float], BeforeValidator(_as_lists)]
Matrix = Annotated[list[list[float]], BeforeValidator(_as_lists)]
Terms = list[list[Factor]]
_SCALARS = {"random_slope", "origin", "zero", "y_scale", "time_centre", "time_scale"}


def _shaped(values: Any, *shape: int) -> np.ndarray:
    return np.array(values, float).reshape(shape)


class StoredMarker(Stored):
    name: str
    expression: Terms | None = None

    @classmethod
    def of(cls, marker: Marker) -> Self:
        return cls(
            name=marker.name, expression=describe(marker.expression) if marker.expression else None
        )

    def restore(self) -> Marker:
        return Marker(self.name, rebuild(self.expression) if self.expression else None)


class StoredJoint(Stored):
    """A joint model: its terms, its standard scale, and its estimates on that scale."""

    kind: Literal["joint"] = "joint"
    marker: StoredMarker
    trend: Terms
    risk: Terms
    associations: list[Literal["value", "slope", "area", "mean"]] = Field(min_length=1)
    random_slope: bool
    origin: float
    zero: float
    last: float
    y_scale: float = Field(gt=0)
    time_centre: float
    time_scale: float = Field(gt=0)
    trend_map: Matrix
    risk_centre: Vector
    risk_map: Matrix
    centre: Vector
    knots: list[Vector] = Field(min_length=1, max_length=2)
    nodes: Literal[5, 9, 15, 25, 41]
    point: Vector
    covariance: Matrix
    sandwich: Matrix | None = None
    clusters: int | None = None

    @classmethod
    def of(cls, fitted: JointModel) -> Self:
        model, uncertainty = fitted.model, fitted.uncertainty
        plain = [*_SCALARS, "trend_map", "risk_centre", "risk_map", "centre"]
        return cls.model_validate(
            {name: getattr(model, name) for name in plain}
            | {
                "marker": StoredMarker.of(model.marker),
                "trend": describe(model.trend),
                "risk": describe(model.risk),
                "associations": [association.name for association in model.associations],
                "last": fitted.span[1],
                "knots": fitted.baseline.knots,
                "nodes": fitted.nodes,
                "point": fitted.point,
                "covariance": uncertainty.model,
                "sandwich": uncertainty.sandwich,
                "clusters": uncertainty.clusters,
            }
        )

    def restore(self) -> JointModel:
        trend, risk = rebuild(self.trend), rebuild(self.risk)
        terms, effects = len(trend.names), len(risk.effect_names)
        model = Model(
            marker=self.marker.restore(),
            trend=trend,
            risk=risk,
            associations=tuple(OF_TRAJECTORY[name] for name in self.associations),
            causes=len(self.knots),
            trend_map=_shaped(self.trend_map, terms, terms),
            risk_centre=_shaped(self.risk_centre, effects),
            risk_map=_shaped(self.risk_map, effects, effects),
            centre=_shaped(self.centre, len(self.associations)),
            **self.model_dump(include=_SCALARS),
        )
        knots = tuple(np.unique(np.array(cuts, float)) for cuts in self.knots)
        pieces = tuple(Pieces.between(self.origin, cuts, self.last) for cuts in knots)
        baseline = Piecewise(pieces, np.empty(0), self.time_scale)
        size = model.layout.size + len(baseline.causes)
        sandwich = None if self.sandwich is None else _shaped(self.sandwich, size, size)
        uncertainty = Uncertainty(_shaped(self.covariance, size, size), sandwich, self.clusters)
        return JointModel(model, baseline, _shaped(self.point, size), uncertainty, self.nodes)


class StoredHazards(Stored):
    edges: Vector
    levels: Matrix
    centre: Vector
    gamma: Matrix
    se: Matrix
    loglik: Vector = Field(default_factory=list)


class StoredPart(Stored):
    beta: list[Vector]
    delta: Vector
    root: Matrix
    sigma: Vector


class StoredEstimates(Stored):
    hazards: StoredHazards
    parts: list[StoredPart] = Field(min_length=2, max_length=3)

    def restore(self, structure: Structure) -> Estimates:
        estimates = Estimates.from_lists(self.model_dump())
        hazards, causes, markers = estimates.hazards, len(self.parts) - 1, len(structure.ill)
        effects = len(structure.risk.effect_names)
        shapes = [(hazards.levels, (causes, len(hazards.edges) - 1)), (hazards.centre, (effects,))]
        shapes.append((hazards.gamma, (causes, effects)))
        for part, designs in zip(
            estimates.parts, [*[structure.ill] * causes, structure.well], strict=True
        ):
            shapes += [(part.delta, (2 * markers,)), (part.root, (2 * markers, 2 * markers))]
            shapes.append((part.sigma, (markers,)))
            shapes += [(b, (len(d.names),)) for b, d in zip(part.beta, designs, strict=True)]
        if any(array.shape != shape for array, shape in shapes):
            raise ValueError("its estimates do not fit its terms")
        return estimates


class StoredBackward(Stored):
    """A backward model: its terms, and its estimates and their bootstrap refits in users' units."""

    kind: Literal["backward"] = "backward"
    markers: list[StoredMarker] = Field(min_length=1)
    ill: list[Terms]
    well: list[Terms]
    risk: Terms
    tau: float
    waves: Vector | None = None
    estimates: StoredEstimates
    refits: list[StoredEstimates]

    @classmethod
    def of(cls, fitted: BackwardModel) -> Self:
        structure = fitted.structure
        return cls.model_validate(
            {
                "markers": [StoredMarker.of(marker) for marker in structure.markers.each],
                "ill": [describe(design) for design in structure.ill],
                "well": [describe(design) for design in structure.well],
                "risk": describe(structure.risk),
                "tau": structure.tau,
                "waves": structure.waves,
                "estimates": asdict(fitted.estimates),
                "refits": [asdict(refit) for refit in fitted.refits],
            }
        )

    def restore(self) -> BackwardModel:
        each = zip(self.markers, self.ill, self.well, strict=True)
        markers, ill, well = zip(
            *((m.restore(), rebuild(i), rebuild(w)) for m, i, w in each), strict=True
        )
        waves = None if self.waves is None else np.array(self.waves, float)
        structure = Structure(Markers(markers), ill, well, rebuild(self.risk), self.tau, waves)
        refits = tuple(refit.restore(structure) for refit in self.refits)
        return BackwardModel(structure, self.estimates.restore(structure), refits)
