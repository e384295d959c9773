"""The reduced-rank model C = A B' in PyMC, and its identification.

A holds the predictors' weights, with a Laplace prior, and B the outcomes' loadings. An ordinal
predictor's weight is shared among its steps by a flat Dirichlet (Schalkamp et al. 2022).

A M and B inv(M)' fit alike for any M, which leaves a long, bent ridge. So the sampler moves
C B0 in place of A, where B0 is a fixed first guess at B, and the priors carry the Jacobian.
"""

from functools import cache
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from lhm_helpers.composite.evidence import Evidence
from lhm_helpers.numerics.sampling import Diagnostics, sample
from lhm_helpers.numerics.uncertainty import jacobian

LOADING_SD = 0.25


def sharing(plain: int, steps: tuple[int, ...]) -> np.ndarray:
    """For each column of the design, a row that marks the weight which it belongs to."""
    return np.repeat(np.eye(plain + len(steps)), [*[1] * plain, *steps], axis=0)


def _determinant(matrix: pt.TensorVariable, rank: int) -> pt.TensorVariable:
    return matrix[0, 0] if rank == 1 else matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]


def _inverse(matrix: pt.TensorVariable, rank: int) -> pt.TensorVariable:
    adjugate = pt.ones((1, 1)) if rank == 1 else pt.trace(matrix) * np.eye(2) - matrix
    return adjugate / _determinant(matrix, rank)


def _root(matrix: pt.TensorVariable, rank: int) -> pt.TensorVariable:
    """The symmetric square root."""
    size = pt.sqrt(_determinant(matrix, rank))
    return size[None, None] if rank == 1 else (matrix + size * np.eye(2)) / pt.sqrt(pt.trace(matrix) + 2 * size)


@cache
def _compiled(plain: int, steps: tuple[int, ...], outcomes: int, rank: int, published: bool) -> Any:
    """A model of this shape, whose data is filled in for each fit. Compiling takes seconds."""
    weights, cells = plain + len(steps), (plain + sum(steps)) * outcomes
    free = outcomes if published else outcomes - rank
    size = (weights + free) * rank

    def data(name: str, *shape: int) -> pt.TensorVariable:
        return pt.specify_shape(pm.Data(name, np.ones(shape)), shape)

    with pm.Model() as model:
        axes, scale = data("axes", outcomes, outcomes), data("weight_scale", 1)
        point = data("start", size) + data("spread", size, size) @ pm.Flat("move", shape=size)
        projected = point[: weights * rank].reshape((weights, rank))
        rest = point[weights * rank :].reshape((free, rank))
        if published:
            loadings = pt.exp(rest)
            mixing = _inverse(loadings.T @ axes[:, :rank] / outcomes, rank)
            prior = pm.logp(pm.Normal.dist(0, LOADING_SD), rest).sum()
        elif free:
            # B leans away from B0 by `rest`, and its columns are then made orthonormal.
            mixing = _root(np.eye(rank) + rest.T @ rest, rank)
            loadings = (axes[:, :rank] + axes[:, rank:] @ rest) @ _inverse(mixing, rank)
            prior = pm.logp(pm.Normal.dist(0, 1), rest).sum()
        else:
            loadings, mixing, prior = axes, pt.eye(rank), 0
        weight = pm.Deterministic("a", projected @ mixing)
        prior += pm.logp(pm.Laplace.dist(0, scale), weight).sum()
        pm.Potential("prior", prior + weights * pt.log(pt.abs(_determinant(mixing, rank))))

        shares = [pm.Dirichlet(f"zeta_{k}", np.ones(n)) if n > 1 else np.ones(1) for k, n in enumerate(steps)]
        share = pm.Deterministic("share", pt.concatenate([np.ones(plain), *shares]))
        rows = share[:, None] * (sharing(plain, steps) @ weight)
        c = (rows @ pm.Deterministic("b", loadings).T).ravel()
        off = data("root", cells, cells) @ c - data("target", cells)
        pm.Potential("likelihood", -(off**2).sum() / 2)
    return nutpie.compile_pymc_model(model, var_names=["a", "b", "share"])


def _first_guess(
    evidence: Evidence, x: np.ndarray, even: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest C B0 and the axes that begin with B0, if every ordinal were evenly spaced."""
    count = len(evidence.offset)
    merge = np.kron(even, np.eye(count))
    precision = merge.T @ evidence.precision @ merge + np.eye(merge.shape[1])
    linear = merge.T @ evidence.linear
    whole = np.linalg.solve(precision, linear).reshape(-1, count)
    b = np.linalg.svd(x @ even @ whole, full_matrices=False)[2][:rank].T
    b = np.pad(b, [(0, 0), (0, rank - b.shape[1])])
    four = precision.reshape(len(whole), count, len(whole), count)
    for _ in range(30):
        b = np.linalg.qr(b)[0]
        a = np.linalg.solve(
            np.einsum("piqj,ir,js->prqs", four, b, b, optimize=True).reshape(len(whole) * rank, -1),
            (linear.reshape(whole.shape) @ b).ravel(),
        ).reshape(-1, rank)
        own = np.einsum("piqj,pr,qs->irjs", four, a, a, optimize=True).reshape(count * rank, -1)
        b = np.linalg.solve(own + 1e-9 * np.eye(len(own)), (linear.reshape(whole.shape).T @ a).ravel())
        b = b.reshape(-1, rank)
    axes = np.linalg.svd(x @ even @ a @ b.T, full_matrices=len(x) < count)[2].T
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)
    return a @ b.T @ axes[:, :rank] / np.sqrt(count), axes * np.sqrt(count)


def _preconditioned(
    evidence: Evidence, x: np.ndarray, even: np.ndarray, rank: int, published: bool
) -> dict[str, np.ndarray]:
    """Where the sampler starts, and a root of the posterior's covariance if it were normal."""
    projected, axes = _first_guess(evidence, x, even, rank)
    count = len(axes)
    if published:
        # Two positive columns, a little to either side of the first loadings.
        rest = np.log(np.maximum(axes[:, :rank] @ np.array([[1, 1], [0.15, -0.15]])[:rank, :rank], 0.3))
    else:
        rest = np.zeros((count - rank, rank))

    def coefficients(point: np.ndarray) -> np.ndarray:
        a, moved = np.split(point.reshape(-1, rank), [len(projected)])
        b = np.exp(moved) if published else axes[:, :rank] + axes[:, rank:] @ moved
        return (even @ a @ np.linalg.solve(b.T @ axes[:, :rank] / count, b.T)).ravel()

    start = np.vstack([projected, rest]).ravel()
    slopes = jacobian(coefficients, start)
    prior = np.append(np.ones(projected.size), np.full(rest.size, LOADING_SD**-2 if published else 4))
    values, vectors = np.linalg.eigh(slopes.T @ evidence.precision @ slopes + np.diag(prior))
    return {"axes": axes, "start": start, "spread": vectors / np.sqrt(values) @ vectors.T}


def _identified(
    a: np.ndarray, b: np.ndarray, rows: np.ndarray, x: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and loadings with uncorrelated scores, the most variable first.

    The loadings are at right angles, with a root mean square of 1, and lean the way of the axes.
    """
    count, rank = b.shape[-2:]
    basis, triangle = np.linalg.qr(b)
    rows = rows @ triangle.mT
    turn = np.linalg.eigh(rows.mT @ (x.T @ x) @ rows)[1][..., ::-1]
    turn = turn * np.where((basis @ turn * axes[:, :rank]).sum(axis=-2, keepdims=True) < 0, -1, 1)
    return a @ triangle.mT @ turn / np.sqrt(count), basis @ turn * np.sqrt(count)


def sample_posterior(
    evidence: Evidence,
    x: np.ndarray,
    steps: tuple[int, ...],
    rank: int,
    published: bool,
    weight_scale: float,
    rng: np.random.Generator,
    jobs: int | None,
) -> tuple[xr.DataTree, Diagnostics]:
    """Draws of `weight`, `loading`, `coefficient` (their product) and each column's `share`.

    At rank 2, convergence is judged on the coefficients: the scores may be hard to tell apart.
    """
    plain, count = x.shape[1] - sum(steps), len(evidence.offset)
    belongs = sharing(plain, steps)
    values, vectors = np.linalg.eigh(evidence.precision)
    informed = values > 1e-9 * values.max()
    size = np.sqrt(np.where(informed, values, 1))
    data = _preconditioned(evidence, x, belongs / belongs.sum(axis=0), rank, published)
    model = _compiled(plain, steps, count, rank, published).with_data(
        root=np.ascontiguousarray((vectors * size * informed).T),
        target=evidence.linear @ vectors / size * informed,
        weight_scale=np.array([weight_scale], float),
        **{name: np.ascontiguousarray(each) for name, each in data.items()},
    )
    scores: dict[str, Any] = {}

    def posterior(draws: xr.Dataset) -> xr.Dataset:
        a, b, share = (draws[name].to_numpy() for name in ("a", "b", "share"))
        weight, loading = _identified(a, b, share[..., None] * (belongs @ a), x, data["axes"])
        scores["weight"] = ("chain", "draw", "predictor", "score"), weight
        scores["loading"] = ("chain", "draw", "outcome", "score"), loading
        judged = {
            "coefficient": (("chain", "draw", "predictor", "outcome"), a @ b.mT),
            "share": (("chain", "draw", "column"), share),
        }
        return xr.Dataset(judged | (scores if rank == 1 else {}), draws[["chain", "draw"]].coords)

    idata, diagnostics = sample(model, posterior, rng, jobs)
    idata["posterior"] = idata["posterior"].to_dataset().assign(scores)
    return idata, diagnostics
