"""Independence Metropolis-Hastings, for a posterior of few parameters that is costly to evaluate.

The proposal is a mixture of Student's t, fitted to the posterior by importance sampling (Cornuet
et al. 2012, Scand. J. Stat. 39:798) and then held fixed. A draw costs one evaluation where NUTS
needs tens, and a wall in the posterior does no harm. In many dimensions it mixes badly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

_DEGREES_OF_FREEDOM, _COMPONENTS = 8, 4
# This share of proposals comes from one wider component, so that no tail goes unvisited.
_GUARD = 0.1
_BATCH, _MOST_BATCHES = 500, 12
_WARM_UP, _LENGTHS = 25, (1100, 1500, 2500, 5000, 8000)

type Batch = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Mixture:
    """Student's t distributions, with a share, a centre and a Cholesky factor for each."""

    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        which = rng.choice(len(self.shares), count, p=self.shares)
        normal = rng.standard_normal((count, self.centres.shape[1], 1))
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1)))
        return self.centres[which] + stretch * (self.roots[which] @ normal)[..., 0]

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """Each component's share times its density, up to one constant, as a row of logs."""
        scaled = (points - self.centres[:, None]) @ np.linalg.inv(self.roots).mT
        sizes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        distances = np.log1p(np.einsum("knd,knd->kn", scaled, scaled) / _DEGREES_OF_FREEDOM)
        power = (_DEGREES_OF_FREEDOM + points.shape[1]) / 2
        return (np.log(self.shares) - sizes)[:, None] - power * distances

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_terms(points), axis=0)


def _fit(points: np.ndarray, weights: np.ndarray, guess: np.ndarray) -> Mixture:
    """A mixture for weighted points, by EM. Each covariance is shrunk as its points are few."""
    width, size = points.shape[1], 1 / (weights**2).sum()
    centre = weights @ points
    offsets = points - centre
    whole = (size * (offsets.T * weights) @ offsets + width * guess) / (size + width)
    root = np.linalg.cholesky(whole)
    # The components start as slices across the two most skewed parameters.
    skew = np.abs(weights @ (offsets / np.sqrt(np.diag(whole))) ** 3)
    slices = (offsets[:, np.argsort(-skew)[:2]] > 0) @ np.array([1, 2])[:width]
    belongs = 0.02 + 0.92 * (slices == np.arange(_COMPONENTS)[:, None])
    em_steps = 6 if size > 10 * width else 1
    for _ in range(em_steps):
        share = belongs * weights + 1e-300
        shares = share.sum(axis=1)
        centres = share @ points / shares[:, None]
        apart = points - centres[:, None]
        own = (apart.mT * share[:, None]) @ apart * size + 1.5 * width * whole
        roots = np.linalg.cholesky(0.85 * own / (shares * size + 1.5 * width)[:, None, None])
        terms = Mixture(shares, centres, roots).log_terms(points)
        belongs = np.exp(terms - np.logaddexp.reduce(terms, axis=0))
    return Mixture(
        np.append((1 - _GUARD) * shares / shares.sum(), _GUARD),
        np.vstack([centres, centre]),
        np.concatenate([roots, [1.4 * root]]),
    )


class _Pool:
    """Every point so far, weighted as if drawn from the blend of all the proposals."""

    def __init__(self, log_density: Batch, mode: np.ndarray, guess: np.ndarray) -> None:
        self.log_density, self.guess = log_density, guess
        self.proposal = Mixture(np.ones(1), mode[None], np.linalg.cholesky(guess)[None])
        self.used: list[tuple[Mixture, int]] = []
        self.points, self.logs, self.blend = np.empty((0, len(mode))), np.empty(0), np.empty(0)

    def extend(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """New proposals that are possible, and the log ratio of the posterior to the proposal."""
        fresh = self.proposal.draw(count, rng)
        logs = self.log_density(fresh)
        fresh, logs = fresh[np.isfinite(logs)], logs[np.isfinite(logs)]
        earlier = np.logaddexp(self.blend, np.log(count) + self.proposal.log_density(self.points))
        self.used.append((self.proposal, count))
        each = [np.log(times) + proposal.log_density(fresh) for proposal, times in self.used]
        self.blend = np.append(earlier, np.logaddexp.reduce(each, axis=0))
        self.points, self.logs = np.vstack([self.points, fresh]), np.append(self.logs, logs)
        return fresh, logs - each[-1]

    def refit(self) -> float:
        """Fit the proposal to the pool, and say how many independent draws that is worth."""
        ratios = self.logs - self.blend
        # No one point may carry more than the square root of their number times the mean weight.
        ratios = np.minimum(ratios, logsumexp(ratios) - np.log(len(ratios)) / 2)
        weights = np.exp(ratios - logsumexp(ratios))
        self.proposal = _fit(self.points, weights, self.guess)
        return 1 / (weights**2).sum()


def longer_and_longer(
    log_density: Batch, mode: np.ndarray, guess: np.ndarray, chains: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tries: draws by chain, and whether each was accepted. Each learns from those before it.

    `guess` is a first idea of the posterior's covariance.
    """
    pool = _Pool(log_density, mode, guess)
    for batch in range(_MOST_BATCHES):
        pool.extend(_BATCH, rng)
        if pool.refit() > 60 * len(mode) and batch >= 2:
            break
    for length in _LENGTHS:
        # Impossible proposals cost nothing and are skipped, which only rescales the proposal.
        points, ratios = pool.extend(chains * (length + _WARM_UP), rng)
        kept = len(ratios) // chains * chains
        points = points[:kept].reshape(chains, -1, len(mode))
        ratios = ratios[:kept].reshape(chains, -1)
        exponentials = rng.exponential(size=ratios.shape)
        held = np.array(list(map(_walk, ratios.tolist(), exponentials.tolist())))
        accepted = held == np.arange(held.shape[1])
        yield np.take_along_axis(points, held[:, _WARM_UP:, None], axis=1), accepted[:, _WARM_UP:]
        pool.refit()


def _walk(ratios: list[float], exponentials: list[float]) -> list[int]:
    """Which proposal the chain holds at each step. An exponential stands for -log(uniform)."""
    held, path = 0, []
    for step, (ratio, exponential) in enumerate(zip(ratios, exponentials, strict=True)):
        if ratio + exponential >= ratios[held]:
            held = step
        path.append(held)
    return path
