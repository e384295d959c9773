"""One sweep of the pooling sampler.

The fixed and cohort effects are drawn in one block, with the person effects integrated out. Error
scales and shapes move with the half-normals integrated out. Sigma and the cohort scales are each
drawn twice: given the effects, and given the standardised effects. One of the two mixes well
whether the data says much or little about them (Yu and Meng 2011, J. Comput. Graph. Stat. 20:531).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from lhm_helpers.pooling.kernels import covariance, people, skew_normal
from lhm_helpers.pooling.model import Model

_ERROR_STEPS, _SLICE_STEPS, _COHORT_STEPS = 3, 3, 2
# The best rate for a random walk in one dimension.
_TARGET_ACCEPTANCE = 0.44


@dataclass
class State:
    """Where a chain is. The first axis of all but `effects` and `sigma` is the marker.

    `steps` are the logs of the random walks' sizes: for each window's sd, and then for the shape.
    """

    coefficients: np.ndarray
    sigma: np.ndarray
    lambdas: np.ndarray
    tau: np.ndarray
    sd: np.ndarray
    shape: np.ndarray
    effects: np.ndarray
    steps: np.ndarray


# The parts of a state that are kept from each sweep.
POPULATION = ("coefficients", "sigma", "lambdas", "tau", "sd", "shape")


def inverse_wishart(df: float, scale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw for each of a stack of scale matrices, by Bartlett's decomposition."""
    size = scale.shape[-1]
    lower = np.tril(rng.standard_normal(scale.shape), -1)
    diagonal = np.sqrt(rng.chisquare(df - np.arange(size), scale.shape[:-1]))
    root = np.linalg.cholesky(scale) @ np.linalg.inv(lower + diagonal[..., None] * np.eye(size)).mT
    return root @ root.mT


def _normal(precision: np.ndarray, linear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    lower = cholesky(precision.T, lower=True, check_finite=False)
    half = solve_triangular(lower, linear, lower=True, check_finite=False)
    half += rng.standard_normal(len(linear))
    return solve_triangular(lower, half, lower=True, trans="T", check_finite=False)


class Sampler:
    """A model with its data. Each method updates a state in place."""

    def __init__(self, model: Model, data: people.Arrays, rng: np.random.Generator) -> None:
        self.model, self.data, self.rng = model, data, rng
        self.counts = np.diff(data.cells)
        self.person_scale = np.repeat(model.priors.person, model.markers)
        self.cohort_scale = np.array(model.priors.cohort[: model.kinds.shape[1]])

    def start(self) -> State:
        """A rough state, different for each chain, and further out than the posterior reaches."""
        model, rng, markers = self.model, self.rng, self.model.markers
        visit, marker = np.nonzero(self.data.slot >= 0)
        y = self.data.y[self.data.slot[visit, marker]]
        coefficients = np.zeros((markers, model.expansion.shape[1]))
        measured = np.maximum(self.counts.sum(axis=1), 1)
        coefficients[:, 0] = np.bincount(marker, y, markers) / measured
        state = State(
            coefficients=coefficients,
            sigma=np.diag(self.person_scale * rng.lognormal(0, 0.5, 2 * markers)),
            lambdas=np.tile(np.eye(model.cohorts), (markers, 1, 1)),
            tau=self.cohort_scale * rng.lognormal(-0.5, 0.5, (markers, len(self.cohort_scale))),
            sd=rng.lognormal(-0.6, 0.2, (markers, 1)) * np.ones(model.windows),
            shape=np.zeros(markers),
            effects=np.zeros((len(self.data.people), 2 * markers)),
            steps=-np.log(np.column_stack([self.counts + 2, self.counts.sum(axis=1) / 60 + 2])) / 2,
        )
        self._update_effects(state, *self._conditional(state, self.errors(state)))
        state.shape = rng.normal(0, 1, markers)
        return state

    def sweep(self, state: State, tuning: float = 0.0) -> None:
        """Update everything once. With `tuning`, the random walks' sizes adapt at that rate."""
        errors = self.errors(state)
        for _ in range(_ERROR_STEPS):
            self._update_errors(state, errors, tuning)
        self._update_effects(state, *self._conditional(state, errors))

    def people_only(self, state: State) -> None:
        """Update the person effects, with the population held fixed."""
        self._update_people(state, *self._conditional(state, self.errors(state)))

    def errors(self, state: State) -> np.ndarray:
        curves = self.model.curves(state.coefficients, self.data.features)
        return people.residuals(self.data, self.data.y, curves, state.effects)

    def _shift(self, mean: np.ndarray) -> np.ndarray:
        """What to add to an error to put its location at zero."""
        return np.zeros_like(mean) if self.model.as_published else mean

    def _conditional(self, state: State, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The measurements less fresh half-normals, and the precision of what is left."""
        scale, mean = self.model.skew(state.sd, state.shape)
        y = skew_normal.remove_half_normals(
            self.data.y, self.data.cells, errors, self._shift(mean), scale, state.shape, self.rng
        )
        return y, (1 + state.shape[:, None] ** 2) / scale**2

    def _update_errors(self, state: State, errors: np.ndarray, tuning: float) -> None:
        """A Metropolis step for each sd, and then for each shape with the sds held fixed."""
        model, rng, priors = self.model, self.rng, self.model.priors

        def target(
            sd: np.ndarray, shape: np.ndarray, moved: np.ndarray | float = 0.0
        ) -> np.ndarray:
            scale, mean = model.skew(sd, shape)
            shift = self._shift(mean) + moved
            loglik = skew_normal.skew_loglik(
                errors, self.data.cells, shift, scale, shape, skew_normal.LOG_CDF
            )
            return loglik + np.log(sd) - (sd / priors.error) ** 2 / 2

        def shape_prior(shape: np.ndarray, intercept: np.ndarray) -> np.ndarray:
            squares = (shape / priors.shape) ** 2 + (intercept / priors.coefficient) ** 2
            return np.log(np.hypot(1, shape)) - squares / 2

        moves = np.exp(state.steps) * rng.standard_normal(state.steps.shape)
        sd = state.sd * np.exp(moves[:, :-1])
        before, after = target(state.sd, state.shape), target(sd, state.shape)
        sd_taken = after - before > -rng.exponential(size=sd.shape)
        state.sd, before = np.where(sd_taken, sd, state.sd), np.where(sd_taken, after, before)

        shape, moved = np.sinh(np.arcsinh(state.shape) + moves[:, -1]), np.zeros(model.markers)
        if model.as_published:
            # An uncentred error's mean moves with its shape, so the intercept makes way.
            change = model.skew(state.sd, shape)[1] - model.skew(state.sd, state.shape)[1]
            moved = np.average(change, axis=1, weights=self.counts + 1e-9)
        intercept = state.coefficients[:, 0]
        gain = (target(state.sd, shape, moved[:, None]) - before).sum(axis=1)
        gain += shape_prior(shape, intercept - moved) - shape_prior(state.shape, intercept)
        shape_taken = gain > -rng.exponential(size=len(gain))
        state.shape = np.where(shape_taken, shape, state.shape)
        if model.as_published:
            moved = np.where(shape_taken, moved, 0)
            intercept -= moved
            errors += np.repeat(moved, self.counts.sum(axis=1))
        state.steps += tuning * (np.column_stack([sd_taken, shape_taken]) - _TARGET_ACCEPTANCE)

    def _update_effects(self, state: State, y: np.ndarray, weights: np.ndarray) -> None:
        model = self.model
        precision, linear = self._collapsed(state, y, weights)
        state.coefficients = self._coefficients(state, precision, linear)
        if model.cohort_effects:
            for _ in range(_COHORT_STEPS):
                self._update_cohort_covariance(state, precision, linear)
        if model.person_effects:
            self._update_person_covariance(state, self._update_people(state, y, weights))

    def _collapsed(
        self, state: State, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood of the free coefficients, by marker, as a precision and a linear term."""
        model, markers = self.model, self.model.markers
        prior = np.linalg.inv(state.sigma) if model.person_effects else np.empty((0, 0))
        functions, count = len(model.to_local), len(model.blocks)
        blocks, linear = people.collapse(self.data, y, weights, prior, functions)
        later, earlier = np.tril_indices(count, -1)
        blocks[earlier, later] = blocks[later, earlier]
        local = blocks.reshape(count, count, functions, markers, functions, markers)
        local = local.transpose(3, 0, 2, 5, 1, 4).reshape(-1, count * functions)
        expansion = model.local_expansion
        precision = expansion.T @ (local @ expansion).reshape(markers, count * functions, -1)
        linear = (linear.reshape(-1, markers).T @ expansion).ravel()
        return precision.reshape(len(linear), -1), linear

    def _coefficients(self, state: State, precision: np.ndarray, linear: np.ndarray) -> np.ndarray:
        model, width = self.model, self.model.expansion.shape[1]
        whole = precision.copy()
        by_marker = whole.reshape(model.markers, width, model.markers, width)
        marker, fixed = np.arange(model.markers)[:, None], np.arange(model.fixed)
        by_marker[marker, fixed, marker, fixed] += model.priors.coefficient**-2
        if model.cohort_effects:
            place = model.fixed + np.arange(width - model.fixed).reshape(model.cohorts, -1)
            tau = (state.tau @ model.kinds.T)[:, None, None]
            prior = np.linalg.inv(state.lambdas)[..., None] / tau**2
            marker = marker[..., None, None]
            by_marker[marker, place[:, None], marker, place] += prior
        return _normal(whole, linear, self.rng).reshape(model.markers, width)

    def _update_cohort_covariance(
        self, state: State, precision: np.ndarray, linear: np.ndarray
    ) -> None:
        model, rng, kinds, cohorts = self.model, self.rng, self.model.kinds, self.model.cohorts
        effects = state.coefficients[:, model.fixed :].reshape(model.markers, cohorts, -1)
        unit = effects / (state.tau @ kinds.T)[:, None]
        scatter = np.eye(cohorts) + unit @ unit.mT
        state.lambdas = inverse_wishart(cohorts + 2 + len(kinds), scatter, rng)

        # tau given the effects: propose from their likelihood, and accept by the prior.
        inverse = np.linalg.inv(state.lambdas)
        squares = (effects * (inverse @ effects)).sum(axis=1) @ kinds
        tau = np.sqrt(squares / rng.chisquare(cohorts * kinds.sum(axis=0), squares.shape))
        gain = np.log(tau / state.tau) + (state.tau**2 - tau**2) / (2 * self.cohort_scale**2)
        state.tau = np.where(gain > -rng.exponential(size=tau.shape), tau, state.tau)

        # Only the product of tau squared and Lambda reaches the data: slide along it.
        rate = np.trace(inverse, axis1=1, axis2=2)
        rate += ((state.tau / self.cohort_scale) ** 2).sum(axis=1)
        slide = rng.chisquare(cohorts * (cohorts + 2) + kinds.shape[1], model.markers) / rate
        state.lambdas /= slide[:, None, None]
        state.tau *= np.sqrt(slide)[:, None]

        # tau given the standardised effects is a regression coefficient.
        columns = np.zeros((*state.coefficients.shape, *state.tau.shape))
        marker = np.arange(model.markers)
        unit = effects[..., None] * kinds / state.tau[:, None, None]
        columns[marker, model.fixed :, marker] = unit.reshape(model.markers, -1, kinds.shape[1])
        columns = columns.reshape(len(linear), -1)
        rest = state.coefficients.ravel() - columns @ state.tau.ravel()
        pulled = precision @ columns
        own = columns.T @ pulled + np.diag(np.tile(self.cohort_scale**-2, model.markers))
        signed = _normal(own, linear @ columns - rest @ pulled, rng)
        state.coefficients = (rest + columns @ signed).reshape(model.markers, -1)
        state.tau = np.abs(signed).reshape(state.tau.shape)

    def _update_people(self, state: State, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        curves = self.model.curves(state.coefficients, self.data.features)
        left = people.residuals(self.data, y, curves, state.effects[:0])
        sums = people.person_sums(self.data, left, weights)
        state.effects = people.draw_people(sums, np.linalg.inv(state.sigma), self.rng)
        return sums

    def _update_person_covariance(self, state: State, sums: np.ndarray) -> None:
        rng, (count, size) = self.rng, state.effects.shape
        scatter = np.diag(self.person_scale) + state.effects.T @ state.effects
        root = np.linalg.cholesky(inverse_wishart(size + 2 + count, scatter, rng))

        # Given each person's standard scores, a marker's two rows of the root are coefficients.
        scores = state.effects @ np.linalg.inv(root).T
        level, both, slope = covariance.root_regression(sums, scores)
        precision = np.block([[level, both], [both, slope]]) + np.eye(2 * size)
        linear = (sums.reshape(count, -1)[:, -size:].T @ scores).reshape(2, -1, size)
        half = np.linalg.inv(np.linalg.cholesky(precision))
        means = (np.hstack(linear)[:, None] @ half.mT @ half)[:, 0]
        noise = (rng.standard_normal((_SLICE_STEPS, len(means), 1, 2 * size)) @ half)[:, :, 0]
        covariance.slice_roots(root, means, noise, size + 2.0, self.person_scale, rng)
        state.effects, state.sigma = scores @ root.T, root @ root.T
