"""A joint model's terms, and the map between its standardised parameters and the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from lhm_helpers.cohort.design import Design
from lhm_helpers.cohort.markers import Marker, Markers
from lhm_helpers.cohort.periods import Periods
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.joint.engine.families import SIGMA_FLOOR, Measured
from lhm_helpers.joint.engine.trajectory import Clock, Features, Trajectory
from lhm_helpers.joint.engine.whitened import Columns, Whitened

PREFIXES = ("", "competing_")
CAUSES = ("event", "competing event")


def runs(sizes: list[int], start: int = 0) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]


@dataclass(frozen=True)
class Layout:
    """Where each group lies in the parameter vector. The baseline's parameters follow `size`.

    `root` is L by rows, where the random effects are b = L u and u is standard normal. `errors` has
    each family's own parameters. `shared` is what lies below the diagonal in the like root of the
    normal markers' errors, if those are correlated.
    """

    beta: slice
    root: slice
    errors: slice
    shared: slice
    gamma: slice
    alpha: slice

    @property
    def size(self) -> int:
        return self.alpha.stop


@dataclass(frozen=True)
class Model:
    """Everything about a joint model but its baseline hazard and its parameter values.

    Inside, markers are in standard deviations, time is centred and scaled, and the covariates are
    uncorrelated with size one. So the search takes the same path in any units.

    Attributes:
        modifiers: The columns that each association is multiplied by, beginning with 1.
        strata: An indicator of each group that has its own baseline.
        changing: The covariates that may change within a person.
        added: How many further columns a test of an assumption has put in the hazard.
    """

    trajectories: tuple[Trajectory, ...]
    correlated: bool
    risk: Whitened
    modifiers: Whitened
    strata: Design
    changing: tuple[str, ...]
    causes: int
    clock: Clock
    added: int = 0

    @property
    def several(self) -> bool:
        return len(self.trajectories) > 1

    @property
    def measured(self) -> Marker | Markers:
        markers = tuple(each.marker for each in self.trajectories)
        return Markers(markers) if self.several else markers[0]

    @property
    def designs(self) -> list[Design]:
        trends = [each.trend.design for each in self.trajectories]
        return [*trends, self.risk.design, self.modifiers.design, self.strata]

    @cached_property
    def normal(self) -> list[int]:
        """Which markers are normal."""
        return [k for k, each in enumerate(self.trajectories) if each.family.name == "normal"]

    @cached_property
    def effects(self) -> list[slice]:
        """Where each marker's random effects are in b."""
        return runs([len(each.effects) for each in self.trajectories])

    @cached_property
    def links(self) -> list[slice]:
        """Where each marker's associations are in a row of alpha."""
        return runs([len(each.associations) * len(self.modifiers) for each in self.trajectories])

    @cached_property
    def betas(self) -> list[slice]:
        """Where each marker's fixed effects are in the parameter vector."""
        return runs([len(each.trend) for each in self.trajectories])

    @cached_property
    def shapes(self) -> list[slice]:
        """The same for the parameters of each marker's family."""
        sizes = [len(each.family.terms) for each in self.trajectories]
        return runs(sizes, self.layout.errors.start)

    @cached_property
    def triangle(self) -> tuple[np.ndarray, ...]:
        """The row and column of each entry of L."""
        return np.tril_indices(self.effects[-1].stop)

    @cached_property
    def error_triangle(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same for the errors' root, with each entry's place in the parameter vector."""
        diagonal = np.arange(len(self.normal))
        row, column = np.tril_indices(len(self.normal) * self.correlated, -1)
        own = [self.shapes[k].start for k in self.normal]
        place = np.array([*own, *range(self.layout.shared.start, self.layout.shared.stop)], int)
        return np.append(diagonal, row), np.append(diagonal, column), place

    @cached_property
    def layout(self) -> Layout:
        normal = len(self.normal)
        sizes = [
            self.betas[-1].stop,
            len(self.triangle[0]),
            sum(len(each.family.terms) for each in self.trajectories),
            normal * (normal - 1) // 2 * self.correlated,
            self.causes * (len(self.risk) + self.added),
            self.causes * self.links[-1].stop,
        ]
        return Layout(*runs(sizes))

    @property
    def stratum_names(self) -> list[str]:
        """Such as `sex=f`. With no strata there is one, whose name is empty."""
        if not self.strata.terms.columns:
            return [""]
        (column,) = self.strata.terms.columns.values()
        levels = self.strata.levels_of(self.strata.terms.formula[0].factors[0]) or []
        return [f"{column}={k if isinstance(k, str) else f'{k:g}'}" for k in levels]

    def design(self, sample: Sample) -> "PersonDesign":
        """The standardised columns of a sample, which need not be the one fitted."""
        stratum = np.zeros(len(sample.position), int)
        if self.strata.terms.columns:
            first = sample.frame_at(self.strata.terms, sample.periods.edges[:-1])
            stratum = self.strata.apply(first, len(first)).argmax(axis=1)
        features = tuple(each.on(sample) for each in self.trajectories)
        columns = self.risk.on(sample), self.modifiers.on(sample)
        return PersonDesign(self, sample.periods, stratum, features, *columns)

    def start(self, sample: Sample) -> np.ndarray:
        """Starting values for the fitted sample, with each marker taken on its own."""
        point, sds = np.zeros(self.layout.size), []
        for k, (each, y) in enumerate(zip(self.trajectories, sample.by_marker, strict=True)):
            seen = ~np.isnan(y)
            point[self.betas[k]], sd, point[self.shapes[k]] = each.start(
                y[seen], sample.person[seen]
            )
            sds.append(sd)
        point[self.layout.root] = np.diag(np.concatenate(sds))[self.triangle]
        return point

    def root(self, point: np.ndarray) -> np.ndarray:
        """L, where the standardised random effects have covariance L L'."""
        root = np.zeros((self.effects[-1].stop,) * 2)
        root[self.triangle] = point[self.layout.root]
        return root

    def error_root(self, point: np.ndarray) -> np.ndarray:
        row, column, place = self.error_triangle
        root = np.zeros((len(self.normal),) * 2)
        root[row, column] = point[place]
        return root

    def error_covariance(self, point: np.ndarray) -> np.ndarray:
        """That of the normal markers' standardised errors at one visit."""
        root = self.error_root(point)
        return root @ root.T + SIGMA_FLOOR**2 * np.eye(len(root))

    def to_effects(self, at: float = 0.0) -> np.ndarray:
        """From b to the random effects in the user's units, with intercepts at a time."""
        matrix = np.zeros((self.effects[-1].stop,) * 2)
        for each, own in zip(self.trajectories, self.effects, strict=True):
            matrix[own, own] = each.to_effects(at)
        return matrix

    def covariance(self, point: np.ndarray, at: float = 0.0) -> np.ndarray:
        """D, the covariance of those."""
        root = self.to_effects(at) @ self.root(point)
        return root @ root.T

    def alpha(self, point: np.ndarray) -> np.ndarray:
        """A row for each cause, and a column for each association with each modifier."""
        return point[self.layout.alpha].reshape(self.causes, -1)

    def gamma(self, point: np.ndarray) -> np.ndarray:
        return point[self.layout.gamma].reshape(self.causes, -1)

    @cached_property
    def association_units(self) -> np.ndarray:
        return np.concatenate([each.association_units for each in self.trajectories])

    @cached_property
    def association_reference(self) -> np.ndarray:
        """Each association's `centre`, in the user's units."""
        return np.concatenate([each.centre for each in self.trajectories]) * self.association_units

    def alpha_by_term(self, point: np.ndarray) -> np.ndarray:
        """In the user's units, by cause, association and modifier."""
        units = self.association_units
        alpha = self.alpha(point).reshape(self.causes, len(units), len(self.modifiers))
        return alpha @ self.modifiers.to_terms.T / units[:, None]

    def gamma_by_term(self, point: np.ndarray) -> np.ndarray:
        """In the user's units, by cause and term."""
        return self.gamma(point) @ self.risk.to_terms.T

    def beta_by_term(self, point: np.ndarray, marker: int) -> np.ndarray:
        """A marker's fixed effects, in the user's units."""
        each = self.trajectories[marker]
        return each.y_scale * each.trend.to_terms @ point[self.betas[marker]]

    def log_baseline_shift(self, point: np.ndarray) -> np.ndarray:
        """By cause, what turns a log level into the log hazard at zero markers and covariates."""
        of_markers = self.alpha_by_term(point)[:, :, 0] @ self.association_reference
        of_covariates = self.gamma_by_term(point) @ self.risk.reference
        return -of_covariates - of_markers - np.log(self.clock.scale)


@dataclass(frozen=True)
class Visits:
    """For each marker: its features at each of a sample's visits, and its measurements."""

    features: tuple[np.ndarray, ...]
    measured: tuple[Measured, ...]


@dataclass(frozen=True)
class PersonDesign:
    """A model's standardised columns for the people of one sample."""

    model: Model
    periods: Periods
    stratum: np.ndarray
    features: tuple[Features, ...]
    risk: Columns
    modifiers: Columns

    def centred(self, centres: list[np.ndarray]) -> "PersonDesign":
        """The same with a `centre` for each marker's associations."""
        features = tuple(
            replace(each, trajectory=replace(each.trajectory, centre=centre))
            for each, centre in zip(self.features, centres, strict=True)
        )
        model = replace(self.model, trajectories=tuple(each.trajectory for each in features))
        return replace(self, model=model, features=features)

    def visits(self, sample: Sample) -> Visits:
        markers = zip(self.features, sample.by_marker, np.atleast_2d(sample.side.T), strict=True)
        return Visits(
            tuple(each(sample.period, sample.time) for each in self.features),
            tuple(each.measured(y, side) for each, y, side in markers),
        )

    def summaries(self, period: np.ndarray, time: np.ndarray) -> list[np.ndarray]:
        """For each marker, by row and entry of alpha: the features it multiplies, and an offset.

        A modifier that uses time multiplies the marker's distance from `centre`. Were it the
        marker itself, the model would depend on where the marker's zero is.
        """
        whitened, modifiers = self.model.modifiers, self.modifiers
        values, offsets = None, whitened.map[:1]
        if len(whitened) > 1:
            timed = modifiers.timed(period, time)
            constant = modifiers.constant[self.periods.person[period]]
            values = np.column_stack([constant, modifiers.stepped[period] + timed])
            offsets = offsets + np.column_stack([0 * constant, timed])
        found = []
        for features in self.features:
            own = features.trajectory
            kinds, width = len(own.associations), own.at_mean + own.trend.moving + 2
            rows = np.empty((len(time), kinds, len(whitened), width))
            for k, association in enumerate(own.associations):
                rows[:, k, :, :-1] = association.summarise(features.path, period, time)[:, None]
            if values is not None:
                rows[..., :-1] *= values[:, None, :, None]
            rows[..., -1] = -own.centre[:, None] * offsets[:, None]
            found.append(rows.reshape(len(time), kinds * len(whitened), width))
        return found

    def changing_risk(self, period: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The hazard's columns that are not constant for a person."""
        return self.risk.moving(period, time)
