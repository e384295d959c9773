"""The backward model's EM algorithm, with the survival model held fixed (Zheng et al., Eq. 9).

The missing data are each person's random effects and, if they were censored, their part and event
time. Plain EM crawls when the covariance is near singular, so two things speed it. The M step
regresses on the standardised effects u and then re-estimates their covariance too (parameter
expansion: Liu, Rubin and Wu 1998, Biometrika 85:755). And Anderson's extrapolation is tried at each
iteration, and kept only if the likelihood rises.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lhm_helpers.cohort.design import whitening
from lhm_helpers.stroke.mixed import Measurements, Part, Rows, latent_moments

MOST_ITERATIONS = 3000
# Converged: the log-likelihood rose by less than this over the last `_WINDOW` iterations.
_TOLERANCE, _WINDOW = 1e-4, 10
_MEMORY = 15
_LEAST_VARIANCE = 1e-6


class Candidates(NamedTuple):
    """The people who may be in a part, the times at which, and each time's prior log chance."""

    people: np.ndarray
    times: np.ndarray
    log_prior: np.ndarray
    certain: np.ndarray


def _independent(columns: np.ndarray) -> np.ndarray:
    """Which columns are not combinations of those before them."""
    kept, basis = np.zeros(columns.shape[1], bool), np.empty((len(columns), 0))
    for k, column in enumerate(columns.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-8 * np.linalg.norm(column):
            kept[k], basis = True, np.column_stack([basis, rest / np.linalg.norm(rest)])
    return kept


class PartProblem:
    """A part's data on a standard scale, with its parameters as one vector.

    A term that the people known to be in the part cannot determine, such as a category that none
    of them is in, stays at zero. So do T and time:T for survivors, whose candidate time is 0.
    """

    def __init__(self, rows: Sequence[Rows], candidates: Candidates, tau: float) -> None:
        self.candidates, self.tau = candidates, tau
        self.times = (candidates.times / tau)[:, :, None] ** np.arange(3)
        everything = np.concatenate([each.time for each in rows])
        self.centre, self.scale = everything.mean(), everything.std() or 1.0
        self.y_scale = np.array([each.y.std() for each in rows])
        self.maps, self.timed, standard, starts = [], [], [], []
        for each, y_scale in zip(rows, self.y_scale, strict=True):
            sure = candidates.certain[each.person]
            event_time = candidates.times[each.person, 0]
            kept = _independent(np.column_stack([each.x, event_time, event_time * each.time])[sure])
            # The standard time is centred, so time:T cannot stand without T.
            self.timed.append(kept[-2:] & kept[-2])
            chosen = np.eye(each.x.shape[1])[:, kept[:-2]]
            self.maps.append(chosen @ whitening(each.x[sure] @ chosen, kept, "marker"))
            x, y = each.x @ self.maps[-1], each.y / y_scale
            standard.append(Rows(each.person, (each.time - self.centre) / self.scale, y, x))
            beta = x[sure].T @ y[sure] / sure.sum()
            starts.append((beta, max((y - x @ beta)[sure].std(), 0.01)))
        self.data = Measurements(standard, len(candidates.people))
        self.y_sums = [self.data.sums(g, each.y) for g, each in enumerate(standard)]
        self.size = 2 * len(rows)
        betas, spread = zip(*starts, strict=True)
        self.cuts = np.cumsum([*map(len, betas), self.size, self.size**2])
        root = np.diag(np.outer(spread, [0.7, 0.3]).ravel())
        self.start = self.pack(Part(betas, np.zeros(self.size), root, 0.6 * np.array(spread)))
        self.fixed = np.flatnonzero(np.concatenate([np.ones(self.cuts[-3], bool), *self.timed]))
        self.log_jacobian = -self.data.powers[:, :, 0] @ np.log(self.y_scale)

    def pack(self, part: Part) -> np.ndarray:
        return np.concatenate([*part.beta, part.delta, part.root.ravel(), part.sigma])

    def unpack(self, point: np.ndarray) -> Part:
        *betas, delta, root, sigma = np.split(point, self.cuts)
        sigma = np.maximum(np.abs(sigma), np.sqrt(_LEAST_VARIANCE))
        return Part(tuple(betas), delta, root.reshape(self.size, self.size), sigma)

    def natural(self, point: np.ndarray) -> Part:
        """The part in the user's units."""
        part = self.unpack(point)
        in_time = np.array([[1, -self.centre / self.scale], [0, 1 / self.scale]])
        effects = np.kron(np.diag(self.y_scale), in_time)
        betas = (s * m @ b for s, m, b in zip(self.y_scale, self.maps, part.beta, strict=True))
        sigma = self.y_scale * part.sigma
        return Part(tuple(betas), effects @ part.delta / self.tau, effects @ part.root, sigma)

    def update(self, part: Part, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The M step's new point, and the gradient at `part` in the fixed effects."""
        width = self.size + 1
        weight, first = moments[:, 0, 0], np.ascontiguousarray(moments[:, 0, 1:])
        summed = np.tensordot(self.data.powers, moments, (0, 0))
        effects = np.column_stack([part.delta, part.root])
        betas, sigma, gradient, delta_gradient = [], np.empty(len(part.sigma)), [], []
        for g, rows in enumerate(self.data.rows):
            p, latent = rows.x.shape[1], first[rows.person]
            weighted = rows.x.T * weight[rows.person]
            matrix = np.empty((p + 2 * width, p + 2 * width))
            matrix[:p, :p] = weighted @ rows.x
            matrix[:p, p:] = rows.x.T @ np.hstack([latent, latent * rows.time[:, None]])
            matrix[p:, :p] = matrix[:p, p:].T
            blocks = summed[g][[[0, 1], [1, 2]], 1:, 1:]
            matrix[p:, p:] = blocks.transpose(0, 2, 1, 3).reshape(2 * width, 2 * width)
            target = np.concatenate([weighted @ rows.y, (self.y_sums[g].T @ first).ravel()])
            now = np.concatenate([part.beta[g], effects[2 * g : 2 * g + 2].ravel()])
            slope = target - matrix @ now
            gradient.append(slope[:p] / part.sigma[g] ** 2)
            delta_gradient.append(slope[[p, p + width]][self.timed[g]] / part.sigma[g] ** 2)

            free = np.ones(len(now), bool)
            free[[p, p + width]] = self.timed[g]
            # A trace of damping leaves alone what the data says nothing about.
            damped = matrix[free][:, free] + 1e-8 * np.eye(free.sum())
            now[free] += np.linalg.solve(damped, slope[free])
            squares = weight[rows.person] @ rows.y**2 - now @ (2 * target - matrix @ now)
            sigma[g] = np.sqrt(max(squares / summed[g, 0, 0, 0], _LEAST_VARIANCE))
            betas.append(now[:p])
            effects[2 * g : 2 * g + 2] = now[p:].reshape(2, width)
        values, axes = np.linalg.eigh(moments[:, 2:, 2:].sum(axis=0) / weight.sum())
        root = effects[:, 1:] @ (axes * np.sqrt(values) @ axes.T)
        new = self.pack(Part(tuple(betas), effects[:, 0], root, sigma))
        return new, np.concatenate([*gradient, *delta_gradient])


class Step(NamedTuple):
    """The log-likelihood at a point, where EM goes from it, and the fixed effects' gradient."""

    loglik: float
    following: np.ndarray
    gradient: np.ndarray


@dataclass(frozen=True)
class Problem:
    """All the parts, over `people` who each belong to exactly one."""

    parts: Sequence[PartProblem]
    people: int

    def split(self, point: np.ndarray) -> list[np.ndarray]:
        return np.split(point, np.cumsum([len(part.start) for part in self.parts])[:-1])

    def natural(self, point: np.ndarray) -> tuple[Part, ...]:
        return tuple(p.natural(own) for p, own in zip(self.parts, self.split(point), strict=True))

    def step(self, point: np.ndarray) -> Step:
        """One E step and one M step."""
        states, peak = [], np.full(self.people, -np.inf)
        for problem, own in zip(self.parts, self.split(point), strict=True):
            part, who = problem.unpack(own), problem.candidates.people
            posterior = problem.data.posterior(part)
            joint = np.einsum("ikp,ip->ik", problem.times, posterior.quadratic)
            joint += problem.candidates.log_prior + problem.log_jacobian[:, None]
            peak[who] = np.maximum(peak[who], joint.max(axis=1))
            states.append((problem, part, who, posterior, joint))
        total = np.zeros(self.people)
        for _, _, who, _, joint in states:
            np.exp(joint - peak[who, None], out=joint)
            total[who] += joint.sum(axis=1)
        loglik = float((peak + np.log(total)).sum())
        if not np.isfinite(loglik):
            return Step(-np.inf, point, point)
        updates = []
        for problem, part, who, posterior, joint in states:
            weights = np.einsum("ikp,ik->ip", problem.times, joint / total[who, None])
            updates.append(problem.update(part, latent_moments(weights, *posterior[1:])))
        return Step(loglik, *map(np.concatenate, zip(*updates, strict=True)))

    def solve(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The last point, the log-likelihood at each iteration, and whether it converged."""
        point = np.concatenate([part.start for part in self.parts])
        step = self.step(point)
        history, points, moves = [step.loglik], list[np.ndarray](), list[np.ndarray]()
        while len(history) < MOST_ITERATIONS and np.isfinite(step.loglik):
            if len(history) > _WINDOW and history[-1] - history[-1 - _WINDOW] < _TOLERANCE:
                return point, np.array(history), True
            points = [*points[-_MEMORY:], step.following]
            moves = [*moves[-_MEMORY:], step.following - point]
            point, before = step.following, step.loglik
            if len(history) > 10:
                changes = np.diff(moves, axis=0)
                gram = changes @ changes.T
                gram += (1e-9 * np.trace(gram) + 1e-300) * np.eye(len(gram))
                leap = np.linalg.solve(gram, changes @ moves[-1]) @ np.diff(points, axis=0)
                with np.errstate(all="ignore"):
                    step = self.step(point - leap)
                if step.loglik >= before:
                    point = point - leap
                    history.append(step.loglik)
                    continue
            step = self.step(point)
            history.append(step.loglik)
        return point, np.array(history), False

    def fixed_covariance(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the fixed effects are, and their covariance given the variances and the hazards."""
        offsets = np.cumsum([0, *(len(part.start) for part in self.parts)])
        fixed = np.concatenate(
            [part.fixed + at for part, at in zip(self.parts, offsets, strict=False)]
        )
        gradient = self.step(point).gradient
        nudged = [self.step(point + 1e-6 * (np.arange(len(point)) == k)).gradient for k in fixed]
        hessian = (np.array(nudged) - gradient) / 1e-6
        return fixed, np.linalg.inv(-(hessian + hessian.T) / 2)
