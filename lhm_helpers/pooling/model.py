"""The pooled model's shape: age windows, coefficients and priors, all on a standardised scale.

For marker m of person i in cohort k, at age a (Aghabazaz et al. 2025, Eqs. 1 to 3):

    y = A(a)' (alpha_m x_i + c_mk) + b_im0 + b_im1 a + error

A(a) is 1, age, and a term for each window. The windows' fixed effects sum to zero. A person's b is
normal with an unstructured covariance Sigma. Each of a marker's cohort effects c is normal across
cohorts with covariance tau^2 Lambda_m. The error is skew-normal, with an sd for each window.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag, helmert

from lhm_helpers.pooling.kernels.people import Arrays


@dataclass(frozen=True)
class Priors:
    """Priors for markers in standard deviations, and age in decades.

    Attributes:
        coefficient: The sd of each fixed effect.
        person: The diagonal of Sigma's inverse-Wishart scale, for levels and for slopes. It has two
            more degrees of freedom than rows, so this is also Sigma's prior mean.
        cohort: The scales of tau's half-normal priors, for levels and for slopes. Lambda is
            inverse-Wishart in the same way, around the identity.
        error: The scale of the half-normal prior on an error's sd.
        shape: The sd of the skew-normal shape.

    Examples:
        >>> lhm.pooling.Priors(coefficient=1.0).person
        (0.5, 0.05)
    """

    coefficient: float = 2.0
    person: tuple[float, float] = (0.5, 0.05)
    cohort: tuple[float, float] = (0.5, 0.2)
    error: float = 1.0
    shape: float = 4.0


@dataclass(frozen=True)
class Model:
    """What is needed to read a vector of coefficients as trajectories.

    Attributes:
        breaks: The ages between windows. A window includes its upper end.
        reference: The age at which levels are given.
        covariates: How many columns act on every window, with the intercept first.
        trends: How many more act on the level and the overall slope only.
        as_published: A window's term is age itself inside it and zero outside, errors are not
            centred, and levels and slopes share one tau.
    """

    markers: int
    cohorts: int
    breaks: tuple[float, ...]
    reference: float
    covariates: int = 1
    trends: int = 0
    as_published: bool = False
    person_effects: bool = True
    cohort_effects: bool = True
    priors: Priors = Priors()

    def __getstate__(self) -> dict[str, object]:
        # Stored work is keyed on pickled settings, which must not depend on what is cached.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def windows(self) -> int:
        return len(self.breaks) + 1

    @property
    def cohort_columns(self) -> int:
        """How many of a person's features mark their cohort."""
        return self.cohorts if self.cohort_effects else 0

    @property
    def window_names(self) -> list[str]:
        if not self.breaks:
            return ["all ages"]
        middle = [f"{low:g} to {high:g}" for low, high in pairwise(self.breaks)]
        return [f"to {self.breaks[0]:g}", *middle, f"over {self.breaks[-1]:g}"]

    def window(self, age: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.breaks, age)

    def decades(self, age: np.ndarray) -> np.ndarray:
        return (age - self.reference) / 10

    def basis(self, age: np.ndarray) -> np.ndarray:
        """A(a), a row for each age. By default a window's term is the time spent in it."""
        if self.as_published:
            inside = self.window(age)[:, None] == np.arange(self.windows)
            return np.column_stack([np.ones(len(age)), age / 10, age[:, None] / 10 * inside])
        ends = np.array([-np.inf, *self.breaks]), np.array([*self.breaks, np.inf])
        spent = (np.clip(age[:, None], *ends) - np.clip(self.reference, *ends)) / 10
        return np.column_stack([np.ones(len(age)), self.decades(age), spent])

    @cached_property
    def _knots(self) -> np.ndarray:
        inner = self.breaks or (self.reference,)
        return np.array([inner[0] - 10, *self.breaks, inner[-1] + 10])

    def local(self, age: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first of each age's two local functions, and their values: its window's two ends."""
        window = self.window(age)
        along = (age - self._knots[window]) / np.diff(self._knots)[window]
        # Windows that may jump do not share the function at their common end.
        first = 2 * window if self.as_published else window
        return first, np.column_stack([1 - along, along])

    @cached_property
    def to_local(self) -> np.ndarray:
        """A(a) in the local basis, a row for each local function."""
        ages = (self._knots[:-1, None] + np.diff(self._knots)[:, None] * [0.25, 0.75]).ravel()
        column, values = self.local(ages)
        design = np.zeros((len(ages), column[-1] + 2))
        np.put_along_axis(design, column[:, None] + [0, 1], values, axis=1)
        return np.linalg.lstsq(design, self.basis(ages))[0]

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """For each feature, the map from its free coefficients to those of A(a)."""
        whole = np.eye(self.windows + 2)
        constrained = block_diag(np.eye(2), helmert(self.windows).T)
        fixed = [constrained] * self.covariates + [whole[:, :2]] * self.trends
        return fixed + [whole] * self.cohort_columns

    @cached_property
    def expansion(self) -> np.ndarray:
        """The map from a marker's free coefficients to every feature's coefficients of A(a)."""
        return block_diag(*self.blocks)

    @cached_property
    def local_expansion(self) -> np.ndarray:
        """The same map, to every feature's local coefficients."""
        return block_diag(*(self.to_local @ block for block in self.blocks))

    @property
    def fixed(self) -> int:
        """How many of a marker's free coefficients are fixed effects. Its cohort effects follow."""
        return self.covariates * (self.windows + 1) + 2 * self.trends

    @cached_property
    def kinds(self) -> np.ndarray:
        """For each term of A(a), a row that marks which tau scales its cohort effects."""
        if self.as_published:
            return np.ones((self.windows + 2, 1))
        return np.eye(2)[np.minimum(np.arange(self.windows + 2), 1)]

    def skew(self, sd: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scale of errors with this sd and shape, and their mean if their location is zero."""
        mean = (np.sqrt(2 / np.pi) * shape / np.hypot(1, shape))[..., None]
        scale = sd / np.sqrt(1 - mean**2)
        return scale, scale * mean

    def features(self, covariates: np.ndarray, cohort: np.ndarray) -> np.ndarray:
        """A row for each person, from their covariates, intercept included, and their cohort."""
        return np.hstack([covariates, np.eye(self.cohorts)[cohort, : self.cohort_columns]])

    def arrays(
        self, person: np.ndarray, age: np.ndarray, y: np.ndarray, features: np.ndarray
    ) -> Arrays:
        """The kernel's layout of visits that are in order of person. `y` has NaN for gaps."""
        distinct, group = np.unique(features, axis=0, return_inverse=True)
        people, rows = np.argsort(group, kind="stable"), np.argsort(group[person], kind="stable")
        age, y = age[rows], y[rows]
        window = self.window(age)
        visit, marker = np.nonzero(~np.isnan(y))
        cell = marker * self.windows + window[visit]
        by_cell = np.argsort(cell, kind="stable")
        slot = np.full(y.shape, -1, np.int32)
        slot[visit[by_cell], marker[by_cell]] = np.arange(len(cell))
        ends = np.searchsorted(cell[by_cell], np.arange(self.markers * self.windows + 1))
        cells = ends[np.arange(self.markers)[:, None] * self.windows + np.arange(self.windows + 1)]
        return Arrays(
            np.append(0, np.bincount(person, minlength=len(people))[people].cumsum()),
            self.decades(age),
            window,
            *self.local(age),
            slot,
            y[visit[by_cell], marker[by_cell]],
            cells,
            rows,
            people,
            np.append(0, np.bincount(group).cumsum()),
            np.ascontiguousarray(distinct),
        )

    def curves(self, coefficients: np.ndarray, features: np.ndarray) -> np.ndarray:
        """For each row of features, its curves' local coefficients, by function and marker."""
        by_feature = (self.local_expansion @ coefficients.T).reshape(len(self.blocks), -1)
        return (features @ by_feature).reshape(len(features), -1, self.markers)
