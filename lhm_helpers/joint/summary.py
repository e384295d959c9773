"""The rows of a joint model's summary, in the user's units."""

from collections.abc import Iterator

import numpy as np

from lhm_helpers.joint.engine.baseline import Baseline, Curves
from lhm_helpers.joint.engine.model import PREFIXES, Model
from lhm_helpers.joint.engine.trajectory import Trajectory

type Name = tuple[str, str]


def part_of(model: Model, each: Trajectory, alone: str = "marker") -> str:
    """The part that holds one marker's rows. With one marker, that is `alone`."""
    return each.marker.name if model.several else alone


def named(model: Model, each: Trajectory, term: str) -> str:
    """A term of one marker, which takes its name if there are several."""
    return f"{each.marker.name} {term}" if model.several else term


def association_terms(model: Model) -> list[str]:
    return [
        named(model, each, kind.name if by == "Intercept" else f"{kind.name}:{by}")
        for each in model.trajectories
        for kind in each.associations
        for by in model.modifiers.names
    ]


def effect_names(model: Model) -> list[str]:
    return [named(model, each, name) for each in model.trajectories for name in each.effects]


def _variances(each: Trajectory) -> Iterator[str]:
    for row, column in zip(*np.tril_indices(len(each.effects)), strict=True):
        one, other = each.effects[column], each.effects[row]
        pair = "cov" if len(each.effects) == 2 else f"cov {one}, {other}"
        yield f"var_{one}" if row == column else pair


class Rows:
    """The `names` of a summary's rows, and a function for their values at any point."""

    def __init__(self, model: Model, baseline: Baseline) -> None:
        self.model, self.baseline, self.to_effects = model, baseline, model.to_effects()
        prefixes, markers = PREFIXES[: model.causes], model.trajectories
        owner = np.repeat(np.arange(len(markers)), [len(each.effects) for each in markers])
        row, column = model.triangle
        within = owner[row] == owner[column]
        self._own = [(row[k], column[k]) for k in within & (owner[row] == np.c_[: len(markers)])]
        self._across = row[~within], column[~within]
        self._errors = np.tril_indices(len(model.normal) * model.correlated, -1)

        def of_marker(each: Trajectory) -> list[Name]:
            spread = [*each.family.terms, *_variances(each)]
            return [
                *((part_of(model, each), name) for name in each.trend.names),
                *((part_of(model, each, "variance"), name) for name in spread),
            ]

        effects, normal = effect_names(model), [markers[k].marker.name for k in model.normal]
        names = [
            *((f"{p}association", term) for p in prefixes for term in association_terms(model)),
            *((f"{p}hazard", name) for p in prefixes for name in model.risk.names),
            *(name for each in markers for name in of_marker(each)),
            *(("covariance", f"{effects[b]}, {effects[a]}") for a, b in np.transpose(self._across)),
            *(
                ("error_correlation", f"{normal[b]}, {normal[a]}")
                for a, b in np.transpose(self._errors)
            ),
            *(baseline.names(model.stratum_names) if isinstance(baseline, Curves) else []),
        ]
        # One marker's fixed effects come before the hazard's covariates.
        place = {"association": 0, "competing_association": 0, "marker": 2 if model.several else 1}
        self._order = np.argsort([place.get(part, 2) for part, _ in names], kind="stable")
        self.names: list[Name] = [names[k] for k in self._order]

    def __call__(self, point: np.ndarray) -> np.ndarray:
        model = self.model
        root, errors = self.to_effects @ model.root(point), np.empty((0, 0))
        covariance, shapes = root @ root.T, point
        if model.correlated:
            errors = model.error_covariance(point)
            shapes, sd = point.copy(), np.sqrt(np.diag(errors))
            shapes[model.error_triangle[2][: len(sd)]] = np.linalg.norm(
                model.error_root(point), axis=1
            )
            errors = errors / np.outer(sd, sd)
        values = [model.alpha_by_term(point).ravel(), model.gamma_by_term(point).ravel()]
        for k, each in enumerate(model.trajectories):
            family = each.family.natural(shapes[model.shapes[k]], each.y_scale)
            values += [model.beta_by_term(point, k), family, covariance[self._own[k]]]
        values += [covariance[self._across], errors[self._errors]]
        if isinstance(self.baseline, Curves):
            shift = model.log_baseline_shift(point)
            values.append(self.baseline.natural(point[model.layout.size :], shift))
        return np.concatenate(values)[self._order]

    @property
    def positive(self) -> np.ndarray:
        """Which rows cannot be negative."""
        model = self.model
        known = {
            (part_of(model, each, "variance"), term)
            for each in model.trajectories
            for term in [*each.family.terms, *(f"var_{name}" for name in each.effects)]
        }
        return np.array([name in known for name in self.names])

    def roots(self) -> dict[Name, int]:
        """The rows that are at the edge of their range when one parameter is 0, and its place."""
        model, found = self.model, {}
        diagonal = model.layout.root.start + np.flatnonzero(np.equal(*model.triangle))
        for k, each in enumerate(model.trajectories):
            part = part_of(model, each, "variance")
            for place, term in enumerate(each.family.terms, model.shapes[k].start):
                found[part, term] = place
            for place, name in zip(diagonal[model.effects[k]], each.effects, strict=True):
                found[part, f"var_{name}"] = place
        return found
