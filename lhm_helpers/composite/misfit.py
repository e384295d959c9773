"""What to do when the outcomes do not follow so few scores.

Allowing for correlated errors gives most weight to whichever mixture of outcomes has the least
noise. That is efficient if the rank is right. If it is too low, the score can end up serving one
well-predicted outcome and none of the rest. So a clear lack of fit is taken as extra error in each
coefficient, as a random-effects meta-analysis takes disagreement between studies. The fit then
weighs the outcomes more equally, and its intervals widen.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri

from lhm_helpers.composite.evidence import Evidence

_BY_CHANCE = 0.01


def alternate(
    precision: np.ndarray, linear: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The A and B whose product is likeliest under a quadratic, by turns from a guess at B."""
    count, rank = b.shape
    matrix = linear.reshape(-1, count)
    four = precision.reshape(len(matrix), count, len(matrix), count)
    for _ in range(20):
        b = np.linalg.qr(b)[0]
        own = np.einsum("piqs,ir->prqs", four @ b, b).reshape(len(matrix) * rank, -1)
        a = np.linalg.solve(own + 1e-9 * np.eye(len(own)), (matrix @ b).ravel()).reshape(-1, rank)
        own = np.einsum("riqj,qs->irjs", np.tensordot(a.T, four, 1), a).reshape(count * rank, -1)
        b = np.linalg.solve(own + 1e-9 * np.eye(len(own)), (matrix.T @ a).ravel()).reshape(-1, rank)
    return a, b


def allow_for_misfit(evidence: Evidence, x: np.ndarray, rank: int) -> Evidence:
    """The evidence with the least extra variance that brings the misfit within its 99% range.

    That variance is the same for every outcome and every uncorrelated direction of the predictors.
    """
    count = len(evidence.offset)
    spreads, axes = np.linalg.eigh(x.T @ x / len(x))
    spreads, axes = (each[..., spreads > 1e-9 * spreads.max()] for each in (spreads, axes))
    df = (len(spreads) - rank) * (count - rank)
    if df <= 0:
        return evidence
    inwards, outwards = (np.kron(axes * spreads**power, np.eye(count)) for power in (-0.5, 0.5))
    sizes, directions = np.linalg.eigh(inwards.T @ evidence.precision @ inwards)
    sizes, pulls = np.maximum(sizes, 1e-6), evidence.linear @ inwards @ directions
    guess = np.linalg.svd((directions @ (pulls / sizes)).reshape(-1, count))[2][:rank].T

    def softened(extra: float) -> tuple[np.ndarray, np.ndarray]:
        kept = directions / (1 + extra * sizes)
        return kept * sizes @ directions.T, kept @ pulls

    def excess(log_extra: float) -> float:
        a, b = alternate(*softened(np.exp(log_extra)), guess)
        gaps = (a @ b.T).ravel() @ directions - pulls / sizes
        return gaps**2 @ (sizes / (1 + np.exp(log_extra) * sizes)) - chdtri(df, _BY_CHANCE)

    if excess(-20) <= 0:
        return evidence
    extra = np.exp(brentq(excess, -20, 5, xtol=0.02))
    precision, linear = softened(extra)
    whole = {"precision": outwards @ precision @ outwards.T, "linear": outwards @ linear}
    return replace(evidence, **whole, misfit=extra * len(spreads))
