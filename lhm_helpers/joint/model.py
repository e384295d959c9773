"""A joint model's terms, and the map between its standardised parameters and the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, far_from_zero
from lhm_helpers.cohort.design import Design, Terms, whitening
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError
from lhm_helpers.joint.associations import Association, Clock

# sigma^2 = floor^2 + s^2, in standard deviations of the marker. A maximum at "no measurement
# error" is then an ordinary one at s = 0, and the likelihood stays computable there.
SIGMA_FLOOR = 1e-3
PREFIXES = ("", "competing_")


@dataclass(frozen=True)
class Layout:
    """Where each group lies in the parameter vector. The baseline's log levels follow `size`."""

    fixed: slice
    moving: slice
    root: slice
    sigma: int
    gamma: slice
    alpha: slice
    size: int

    @classmethod
    def of(cls, fixed: int, moving: int, root: int, gamma: int, alpha: int) -> "Layout":
        a, b, c, d, e, f = map(int, np.cumsum([fixed, moving, root, 1, gamma, alpha]))
        return cls(slice(0, a), slice(a, b), slice(b, c), c, slice(d, e), slice(e, f), f)


@dataclass(frozen=True)
class Model:
    """Everything about a joint model but its baseline hazard and its parameter values.

    Inside, the marker is in standard deviations, time is centred and scaled, and the covariates
    are uncorrelated with size one. So the search takes the same path in any units. `centre` is
    taken off each association's summary, which only moves the baseline, and steadies the search.
    The hazard counts from `origin`, the earliest entry. `zero` is 0, unless that is long before.
    """

    marker: Marker
    trend: Design
    risk: Design
    associations: tuple[Association, ...]
    random_slope: bool
    causes: int
    origin: float
    zero: float
    y_scale: float
    time_centre: float
    time_scale: float
    trend_map: np.ndarray
    risk_centre: np.ndarray
    risk_map: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(
        cls,
        sample: Sample,
        marker: Marker,
        terms: Terms,
        hazard: Terms,
        associations: Sequence[Association],
        random_slope: bool,
    ) -> "Model":
        trend = Design(terms, sample.visit_frame(terms), len(sample.y))
        order = np.argsort(trend.using("time"), kind="stable")
        risk = Design(hazard, sample.frame(hazard), len(sample.people))
        covariates = risk.values[:, risk.effects]
        # The baseline plays the intercept's part, so a constant covariate is redundant.
        with_level = np.column_stack([np.ones(len(covariates)), covariates])
        origin = float(sample.entry.min())
        model = cls(
            marker=marker,
            trend=trend,
            risk=risk,
            associations=tuple(associations),
            random_slope=random_slope,
            causes=2 if (sample.status == COMPETING).any() else 1,
            origin=origin,
            zero=origin if far_from_zero(origin, sample.exit.max()) else 0.0,
            y_scale=float(sample.y.std()),
            time_centre=float(sample.time.mean()),
            time_scale=float(np.concatenate([sample.time, sample.exit]).std()),
            trend_map=whitening(
                trend.values[:, order], np.array(trend.names, object)[order], "marker"
            ),
            risk_centre=covariates.mean(axis=0),
            risk_map=whitening(with_level, ["", *risk.effect_names], "hazard")[1:, 1:],
            centre=np.zeros(len(associations)),
        )
        some = sample.take(np.arange(0, len(sample.people), 1 + len(sample.people) // 500))
        design, start, layout = model.design(some), model.start(sample), model.layout
        features = design.summaries(np.arange(len(some.people)), (some.entry + some.exit) / 2)
        usual = features[..., 2] * (design.fixed @ start[layout.fixed])[:, None]
        return replace(
            model, centre=(usual + features[..., 3:] @ start[layout.moving]).mean(axis=0)
        )

    @cached_property
    def moves(self) -> np.ndarray:
        """Which of the trajectory's terms change with time."""
        return self.trend.using("time")

    @cached_property
    def order(self) -> np.ndarray:
        """The terms that do not, then those that do."""
        return np.argsort(self.moves, kind="stable")

    @cached_property
    def layout(self) -> Layout:
        moving, root = int(self.moves.sum()), 3 if self.random_slope else 1
        gamma, alpha = len(self.risk_centre), len(self.associations)
        return Layout.of(
            len(self.moves) - moving, moving, root, self.causes * gamma, self.causes * alpha
        )

    @property
    def association_units(self) -> np.ndarray:
        """One standardised unit of each association's summary, in the user's units."""
        return self.y_scale * np.array([self.time_scale**a.time_power for a in self.associations])

    @property
    def root_units(self) -> np.ndarray:
        """The same for the entries of L."""
        scales = [1.0, self.time_scale, self.time_scale] if self.random_slope else [1.0]
        return self.y_scale / np.array(scales)

    def design(self, sample: Sample) -> "PersonDesign":
        """The standardised covariates of a sample, which need not be the one fitted."""
        people = len(sample.people)
        covariates = sample.frame(self.trend.terms)
        first = covariates.assign(time=sample.time[sample.visit_edges[:-1]])
        fixed = self.trend.apply(first[list(self.trend.terms.columns)], people)[:, ~self.moves]
        risk = self.risk.apply(sample.frame(self.risk.terms), people)[:, self.risk.effects]
        own, moving = self.layout.fixed, self.layout.moving
        return PersonDesign(
            self,
            covariates[[name for name in self.trend.variables_with("time") if name != "time"]],
            fixed @ self.trend_map[own, own],
            fixed @ self.trend_map[own, moving],
            (risk - self.risk_centre) @ self.risk_map,
        )

    def start(self, sample: Sample) -> np.ndarray:
        """Least squares on the fitted sample, its scatter shared between people and visits."""
        layout, y = self.layout, sample.y / self.y_scale
        to_terms = self.trend_map[np.argsort(self.order)]
        beta = y @ self.trend.values @ to_terms / len(y)
        spread = (y - self.trend.values @ (to_terms @ beta)).std()
        if spread < 1e-6:
            raise InputError(
                f"The terms predict {self.marker.name!r} exactly. Remove the one that does."
            )
        point = np.zeros(layout.size)
        point[: layout.moving.stop], point[layout.sigma] = beta, 0.6 * spread
        point[layout.root] = spread * np.array([0.75, 0.0, 0.25][: 3 if self.random_slope else 1])
        return point

    def root(self, point: np.ndarray) -> np.ndarray:
        """L_00, L_10 and L_11, where the standardised random effects have covariance L L'."""
        root = point[self.layout.root]
        return root if self.random_slope else np.append(root, [0.0, 0.0])

    def sigma(self, point: np.ndarray) -> float:
        return float(np.hypot(point[self.layout.sigma], SIGMA_FLOOR))

    def beta(self, point: np.ndarray) -> np.ndarray:
        """The fixed effects in the user's units and order."""
        values = np.empty(len(self.order))
        values[self.order] = self.y_scale * self.trend_map @ point[: self.layout.moving.stop]
        return values

    def covariance(self, point: np.ndarray, at: float = 0.0) -> np.ndarray:
        """D, for the intercept at a time and the slope, in the user's units."""
        l00, l10, l11 = self.root(point)
        to_user = np.array(
            [[1, (at - self.time_centre) / self.time_scale], [0, 1 / self.time_scale]]
        )
        root = self.y_scale * to_user @ np.array([[l00, 0], [l10, l11]])
        return root @ root.T

    def names(self) -> list[tuple[str, str]]:
        """The part and term of each entry of `natural`."""
        variances = ["var_intercept", "cov", "var_slope"][: 3 if self.random_slope else 1]
        prefixes = PREFIXES[: self.causes]
        return [
            *((f"{p}association", a.name) for p in prefixes for a in self.associations),
            *(("marker", name) for name in self.trend.names),
            *((f"{p}hazard", name) for p in prefixes for name in self.risk.effect_names),
            *(("variance", name) for name in ["sigma", *variances]),
        ]

    def natural(self, point: np.ndarray) -> np.ndarray:
        """The parameters in the user's units."""
        variances = self.covariance(point)[[0, 0, 1], [0, 1, 1]]
        return np.concatenate(
            [
                (self.alpha(point) / self.association_units).ravel(),
                self.beta(point),
                (self.gamma(point) @ self.risk_map.T).ravel(),
                [self.y_scale * self.sigma(point)],
                variances if self.random_slope else variances[:1],
            ]
        )

    def alpha(self, point: np.ndarray) -> np.ndarray:
        return point[self.layout.alpha].reshape(self.causes, -1)

    def gamma(self, point: np.ndarray) -> np.ndarray:
        return point[self.layout.gamma].reshape(self.causes, -1)

    def log_baseline_shift(self, point: np.ndarray) -> np.ndarray:
        """By cause, what turns a log level into the log hazard at zero marker and covariates."""
        centring = self.gamma(point) @ (self.risk_centre @ self.risk_map)
        return -centring - self.alpha(point) @ self.centre - np.log(self.time_scale)


@dataclass(frozen=True)
class PersonDesign:
    """A row for each person. `offset` is what whitening adds to the terms that move with time."""

    model: Model
    with_time: pd.DataFrame
    fixed: np.ndarray
    offset: np.ndarray
    risk: np.ndarray

    def features(self, person: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The rows that give the trajectory m(t) when multiplied by (b_0, b_1, mean, beta)."""
        model, moving = self.model, self.model.layout.moving
        rows = np.ones((len(time), 3 + self.offset.shape[1]))
        rows[:, 1] = (time - model.time_centre) / model.time_scale
        if self.offset.shape[1] and len(time):
            data = {name: column.array.take(person) for name, column in self.with_time.items()}
            raw = model.trend.apply(pd.DataFrame({**data, "time": time}), len(time), using="time")
            rows[:, 3:] = self.offset[person] + raw @ model.trend_map[moving, moving]
        return rows

    def measurements(self, sample: Sample) -> np.ndarray:
        """A row for each of a sample's visits: its features, then the standardised marker."""
        features = self.features(sample.person, sample.time)
        return np.column_stack([features, sample.y / self.model.y_scale])

    def summaries(self, person: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The same for each association: an array by row, association and feature."""
        clock = Clock(self.model.zero, self.model.time_scale)
        each = [
            association.summarise(lambda t: self.features(person, t), time, clock)
            for association in self.model.associations
        ]
        return np.stack(each, axis=1)
