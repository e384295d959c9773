"""What the data says about the coefficient matrix C in Y = X C + error.

For any fixed covariance of the errors, the log-likelihood is a quadratic in C. So the data is
reduced once to that quadratic, and sampling costs the same for any number of people.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lhm_helpers.errors import InputError, listing

PUBLISHED_NOISE = 0.908
_SPARE_PEOPLE, _MOST_ITERATIONS, _AT_ONCE = 10, 1000, 500
# Each covariance gains this much on its diagonal's sum of squares, which keeps it invertible.
_RIDGE = 0.01


@dataclass(frozen=True)
class Evidence:
    """The log-likelihood -c' precision c / 2 + c' linear, where c is C read along its rows.

    Attributes:
        offset, tilt: The likeliest intercepts are offset - tilt @ c.
        within: The covariance of one visit's errors.
        between: The covariance of a person's levels, and then of their slopes if they have any.
        settled: Whether the search for those two converged.
        misfit: The share of an outcome's variance that is added to the error for lack of fit.
    """

    precision: np.ndarray
    linear: np.ndarray
    offset: np.ndarray
    tilt: np.ndarray
    within: np.ndarray
    between: np.ndarray
    settled: bool = True
    misfit: float = 0.0

    def least_squares(self) -> np.ndarray:
        """The likeliest C of full rank. A slight ridge settles any step that nobody takes."""
        ridged = self.precision + 1e-3 * np.eye(len(self.linear))
        return np.linalg.solve(ridged, self.linear).reshape(-1, len(self.offset))


def _without_intercepts(
    precision: np.ndarray, linear: np.ndarray, outcomes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The precision, linear term, offset and tilt, once the first row of C is integrated out."""
    own, tied = precision[:outcomes, :outcomes], precision[:outcomes, outcomes:]
    offset, tilt = np.linalg.solve(own, linear[:outcomes]), np.linalg.solve(own, tied)
    precision = precision[outcomes:, outcomes:] - tied.T @ tilt
    return precision, linear[outcomes:] - tied.T @ offset, offset, tilt


def least_squares_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each outcome's own regression, with an intercept. NaN where it is missing."""
    design, residuals = np.column_stack([np.ones(len(x)), x]), y.copy()
    for column in residuals.T:
        seen = ~np.isnan(column)
        rows = design[seen]
        column[seen] -= rows @ np.linalg.lstsq(rows.T @ rows, rows.T @ column[seen])[0]
    return residuals


def independent(x: np.ndarray, y: np.ndarray, as_published: bool) -> Evidence:
    """Every value has its own error, with an sd for each outcome.

    As published, that sd is 0.908 and there is no intercept.
    """
    seen, count = ~np.isnan(y), y.shape[1]
    variance = np.full(count, PUBLISHED_NOISE**2)
    if not as_published:
        df = np.maximum(seen.sum(axis=0) - x.shape[1] - 1, 1)
        variance = (np.nansum(least_squares_residuals(x, y) ** 2, axis=0) + _RIDGE) / df
    design = np.column_stack([np.ones(len(x)), x])
    blocks = np.zeros((design.shape[1], count, design.shape[1], count))
    for k in range(count):
        blocks[:, k, :, k] = design[seen[:, k]].T @ design[seen[:, k]] / variance[k]
    linear = (design.T @ np.nan_to_num(y) / variance).ravel()
    precision = blocks.reshape(len(linear), -1)
    if as_published:
        precision, linear = precision[count:, count:], linear[count:]
        offset, tilt = np.zeros(count), np.zeros((count, len(linear)))
    else:
        precision, linear, offset, tilt = _without_intercepts(precision, linear, count)
    return Evidence(precision, linear, offset, tilt, np.diag(variance), np.empty((0, 0)))


class _Visits:
    """The algebra of y = X C + Z u + e, in which a person's u and a visit's e are normal."""

    def __init__(self, x: np.ndarray, y: np.ndarray, person: np.ndarray, z: np.ndarray) -> None:
        self.design, self.y = np.column_stack([np.ones(len(x)), x]), np.nan_to_num(y)
        self.person, self.z, self.count = person, z, y.shape[1]
        self.patterns, self.pattern = np.unique(~np.isnan(y), axis=0, return_inverse=True)
        self.people, self.size = int(person.max()) + 1, z.shape[1] * y.shape[1]
        self.total = csr_array((np.ones(len(y)), (person, np.arange(len(y)))))

    def weigh(self, within: np.ndarray, between: np.ndarray) -> float:
        """Take these covariances. Returns the log determinant of the data's covariance."""
        both = self.patterns[:, :, None] & self.patterns[:, None]
        padded = np.where(both, within, np.eye(self.count))
        self.weights = (np.linalg.inv(padded) * both)[self.pattern]
        log_det = np.linalg.slogdet(padded)[1][self.pattern].sum()
        if self.size:
            pairs = np.einsum("va,vb,vij->vaibj", self.z, self.z, self.weights)
            own = (self.total @ pairs.reshape(len(pairs), -1)).reshape(-1, self.size, self.size)
            own += np.linalg.inv(between)
            self.effect_covariance = np.linalg.inv(own)
            log_det += np.linalg.slogdet(own)[1].sum() + self.people * np.linalg.slogdet(between)[1]
        return log_det

    def _by_person(self, values: np.ndarray) -> np.ndarray:
        return self.total @ (self.z[:, :, None] * values[:, None]).reshape(len(values), -1)

    def split(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each person's expected u, and the residuals times the data's inverse covariance."""
        effects = np.empty((self.people, 0))
        if self.size:
            effects = np.matvec(
                self.effect_covariance, self._by_person(np.matvec(self.weights, residuals))
            )
            own = effects.reshape(self.people, -1, self.count)[self.person]
            residuals = residuals - np.vecmat(self.z, own)
        return effects, np.matvec(self.weights, residuals)

    def quadratic(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision and linear term of C, with the intercepts as its first row."""
        width, count = self.design.shape[1], self.count
        precision = np.zeros((width * count, width * count))
        for first in range(0, self.people, _AT_ONCE):
            rows = slice(*np.searchsorted(self.person, [first, first + _AT_ONCE]))
            design, weights = self.design[rows], self.weights[rows].reshape(-1, count * count)
            crossed = (design[:, :, None] * design[:, None]).reshape(len(design), -1).T @ weights
            crossed = crossed.reshape(width, width, count, count).swapaxes(1, 2)
            precision += crossed.reshape(precision.shape)
            if self.size:
                tied = np.einsum("va,vij,vp->vaipj", self.z[rows], self.weights[rows], design)
                tied = self.total[first : first + _AT_ONCE, rows] @ tied.reshape(len(design), -1)
                root = np.linalg.cholesky(self.effect_covariance[first : first + _AT_ONCE])
                half = (root.mT @ tied.reshape(len(root), self.size, -1)).reshape(-1, width * count)
                precision -= half.T @ half
        return precision, (self.design.T @ self.split(self.y)[1]).ravel()

    def improve(
        self, residuals: np.ndarray, within: np.ndarray, between: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood at these covariances, and better ones by a step of EM."""
        log_det = self.weigh(within, between)
        effects, weighted = self.split(residuals)
        change = weighted.T @ weighted - self.weights.sum(axis=0)
        if self.size:
            blocks = self.effect_covariance.reshape(
                self.people, -1, self.count, self.z.shape[1], self.count
            )
            at_visits = np.einsum("va,vb,vaibj->vij", self.z, self.z, blocks[self.person])
            change += (self.weights @ at_visits @ self.weights).sum(axis=0)
            scatter = effects.T @ effects + self.effect_covariance.sum(axis=0)
            between = (scatter + _RIDGE * np.eye(self.size)) / self.people
        within = within + (within @ change @ within + _RIDGE * np.eye(self.count)) / len(weighted)
        return -(log_det + (residuals * weighted).sum()) / 2, (within + within.T) / 2, between


def refuse_sums(y: np.ndarray, names: tuple[str, ...]) -> None:
    """Refuse an outcome that the others fix exactly, for it has no error of its own."""
    whole = y[~np.isnan(y).any(axis=1)]
    if len(whole) > 3 * len(names) and (whole.std(axis=0) > 0).all():
        values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(whole.T)))
        if values[0] < 1e-4:
            involved = np.array(names)[np.abs(vectors[:, 0]) > 0.05]
            raise InputError(f"Of {listing(involved)}, one is a sum of the others. Leave it out.")


def require_people(people: int, columns: int, outcomes: int, name: str) -> None:
    """Refuse a cohort too small to estimate how the outcomes' errors are related."""
    if people < (needed := columns + 1 + outcomes + _SPARE_PEOPLE):
        raise InputError(
            f"{outcomes} outcomes and {columns} predictor columns need at least {needed} people, "
            f"and {people} have {name!r}. Leave it out, or use fewer of either."
        )


def correlated(
    x: np.ndarray, y: np.ndarray, person: np.ndarray, z: np.ndarray, rank: int
) -> Evidence:
    """Errors are correlated between outcomes, and a person has an effect of each column of `z`.

    Both covariances are unstructured. They are estimated by maximum likelihood, with C of full
    rank, and then held fixed. To allow for that, the log-likelihood is multiplied by

        s (s - 1) / (n (d - 1)),   where d = n - columns - 1 and s = d - outcomes + rank,

    for n people. With one visit each, this undoes the mean shrinkage of a Wishart matrix and of its
    inverse exactly.
    """
    visits, count = _Visits(x, y, person, z), y.shape[1]
    residuals = np.nan_to_num(least_squares_residuals(x, y))
    total = residuals.T @ residuals / len(y) + 0.05 * np.eye(count)
    within, between = total / 2, np.kron(np.diag([0.5, 0.05][: z.shape[1]]), total)
    loglik, settled, refitted = -np.inf, False, False
    for _ in range(_MOST_ITERATIONS):
        latest, within, between = visits.improve(residuals, within, between)
        if latest - loglik < 0.05:
            precision, linear = visits.quadratic()
            if refitted:
                settled = True
                break
            coefficients = np.linalg.solve(precision + 1e-3 * np.eye(len(linear)), linear)
            residuals = visits.y - visits.design @ coefficients.reshape(-1, count)
        refitted, loglik = latest - loglik < 0.05, latest
    else:
        precision, linear = visits.quadratic()
    df = visits.people - x.shape[1] - 1
    spare = df - count + rank
    kept = spare * (spare - 1) / (visits.people * (df - 1))
    precision, linear, offset, tilt = _without_intercepts(precision, linear, count)
    return Evidence(kept * precision, kept * linear, offset, tilt, within, between, settled)
