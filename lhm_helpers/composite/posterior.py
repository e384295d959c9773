"""The reduced-rank model C = A B' in PyMC, and its identification.

A holds the predictors' weights, with a Laplace prior, and B the outcomes' loadings. An ordinal
predictor's weight is shared among its steps by a flat Dirichlet (Schalkamp et al. 2022).

A M and B inv(M)' fit alike for any M, which leaves a long, bent ridge. So the sampler moves
C B0 in place of A, where B0 is a fixed first guess at B, and the priors carry the Jacobian.
Likewise, the data fixes an ordinal's linear trend far better than its whole climb if its last level
is rare. So the sampler moves that trend.
"""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.gradient import disconnected_grad
from pytensor.graph import graph_replace
from scipy.linalg import block_diag

from lhm_helpers.composite.evidence import Evidence
from lhm_helpers.composite.misfit import alternate
from lhm_helpers.numerics.sampling import Diagnostics, mode_and_root, sample_whitened
from lhm_helpers.numerics.uncertainty import jacobian

LOADING_SD = 0.25


def sharing(plain: int, steps: tuple[int, ...]) -> np.ndarray:
    """For each column of the design, a row that marks the weight which it belongs to."""
    return np.repeat(np.eye(plain + len(steps)), [*[1] * plain, *steps], axis=0)


def _inverse_and_size(matrix: pt.TensorVariable) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    """The inverse and the determinant of a matrix of one or two rows, by Cayley and Hamilton."""
    eye = pt.eye(matrix.shape[0])
    # With one row, the matrix stands for itself beside a 1.
    spare = 2 - matrix.shape[0]
    trace = (matrix * eye).sum() + spare
    size = (trace**2 - (matrix * matrix.T).sum() - spare) / 2
    return (trace * eye - matrix) / size, size


def reduced_rank_model(published: bool) -> pm.Model:
    """The model, for data of any shape. Its one free variable, `move`, is whitened.

    The point that it moves holds C B0, then what fixes B, and then the log of a gamma variable for
    each column of the design. Those, over their sum within a predictor, are its Dirichlet steps.
    """

    def data(name: str, *shape: int) -> pt.TensorVariable:
        return pm.Data(name, np.ones(shape))

    with pm.Model() as model:
        guess, across, belongs = data("guess", 2, 2), data("across", 2, 2), data("belongs", 2, 2)
        start, scale, stepped = data("start", 2), data("weight_scale"), data("stepped", 2, 2)
        point = start + data("spread", 2, 2) @ pm.Flat("move", shape=start.shape)
        rank, count, cut = guess.shape[1], belongs.shape[1], start.shape[0] - stepped.shape[1]
        both, logs = point[:cut].reshape((-1, rank)), point[cut:]
        gammas = pt.exp(stepped @ logs)
        share = gammas / (belongs @ (gammas @ belongs))
        trend = (share * data("leverage", 2)) @ belongs
        projected, rest = both[:count] / trend[:, None], both[count:]
        if published:
            loadings = pt.exp(rest)
            mixing, size = _inverse_and_size(loadings.T @ guess / guess.shape[0])
            prior = pm.logp(pm.Normal.dist(0, LOADING_SD), rest).sum() - count * pt.log(
                pt.abs(size)
            )
            weights = projected @ mixing
        else:
            # B leans away from B0 by `rest`. The prior is on the weights of B made orthonormal.
            loadings = guess + across @ rest
            square = pt.eye(rank) + rest.T @ rest
            size = pt.sqrt(_inverse_and_size(square)[1])
            root = square + size * pt.eye(rank)
            root /= pt.sqrt((square * pt.eye(rank)).sum() + 2 - rank + 2 * size)
            prior = pm.logp(pm.Normal.dist(0, 1), rest).sum() + count * pt.log(size)
            weights = projected @ root
        prior += pm.logp(pm.Laplace.dist(0, scale), weights).sum() + (logs - pt.exp(logs)).sum()
        pm.Potential("prior", prior - rank * pt.log(trend).sum())

        rows = share[:, None] * (belongs @ (weights if published else projected))
        matrix = rows @ loadings.T
        c = matrix.ravel()
        # -c' P c / 2 + c' g, written so that its gradient needs no second product with P.
        if published:
            # Independent errors leave P a block for each outcome.
            pulled = (data("blocks", 2, 2, 2) * matrix.dimshuffle(0, "x", 1)).sum(axis=0).ravel()
        else:
            pulled = data("precision", 2, 2) @ c
        pulled = disconnected_grad(pulled)
        pm.Potential(
            "likelihood", c @ (data("linear", 2) - pulled) + disconnected_grad(c @ pulled) / 2
        )
    return model


@cache
def _compiled(published: bool) -> tuple[Any, list[str]]:
    """The model's log density and gradient, as a function of `move` and of its data by name.

    PyTensor keeps the machine code on disk, and no new shape of data needs another.
    """
    model = reduced_rank_model(published)
    inputs = {each: each.type(name=each.name) for each in model.data_vars}
    value = graph_replace(model.logp(), inputs, strict=False)
    arguments = [*model.value_vars, *inputs.values()]
    outputs = [value, pt.grad(value, arguments[0])]
    function = pm.compile(arguments, outputs, mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn, [each.name for each in inputs]


def _leverage(x: np.ndarray, belongs: np.ndarray) -> np.ndarray:
    """Each column's slope on its predictor with evenly spaced levels, kept clear of zero."""
    even = x @ (belongs / belongs.sum(axis=0)) @ belongs.T
    return 0.05 + 0.95 * (x * even).sum(axis=0) / np.maximum((even**2).sum(axis=0), 1e-9)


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
    a, b = alternate(precision, linear, b)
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
        rest = np.log(
            np.maximum(axes[:, :rank] @ np.array([[1, 1], [0.15, -0.15]])[:rank, :rank], 0.3)
        )
    else:
        rest = np.zeros((count - rank, rank))

    def coefficients(point: np.ndarray) -> np.ndarray:
        a, moved = np.split(point.reshape(-1, rank), [len(projected)])
        b = np.exp(moved) if published else axes[:, :rank] + axes[:, rank:] @ moved
        return (even @ a @ np.linalg.solve(b.T @ axes[:, :rank] / count, b.T)).ravel()

    start = np.vstack([projected, rest]).ravel()
    slopes = jacobian(coefficients, start)
    prior = np.append(
        np.ones(projected.size), np.full(rest.size, LOADING_SD**-2 if published else 4)
    )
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
) -> tuple[xr.DataTree, Diagnostics]:
    """Draws of `weight`, `loading`, `coefficient` (their product) and each column's `share`.

    At rank 1, convergence is judged on the weights and loadings. At rank 2 it is judged on their
    product, since the scores may be hard to tell apart.
    """
    plain, count = x.shape[1] - sum(steps), len(evidence.offset)
    belongs = sharing(plain, steps)
    data = _preconditioned(evidence, x, belongs / belongs.sum(axis=0), rank, published)
    axes, stepped = data.pop("axes"), np.eye(len(belongs))[:, belongs @ belongs.sum(axis=0) > 1]
    start = np.append(data["start"], np.zeros(stepped.shape[1]))
    spread = block_diag(data["spread"], 0.7 * np.eye(stepped.shape[1]))
    data = {
        "guess": axes[:, :rank],
        "across": axes[:, rank:],
        "belongs": belongs,
        "stepped": stepped,
        "leverage": _leverage(x, belongs),
    }
    data |= {"start": start, "spread": spread, "weight_scale": np.array(weight_scale)}
    data |= {"precision": evidence.precision, "linear": evidence.linear}
    data["blocks"] = np.einsum("pkqk->pqk", evidence.precision.reshape(2 * [len(belongs), count]))
    function, names = _compiled(published)
    arguments = [np.array(data[name], float, order="C") for name in names]
    others: dict[str, Any] = {}

    def density(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(move, *arguments)
        return float(value), gradient

    # The first guess knows nothing of the steps, so the shape at the mode corrects it. With two
    # scores the mode can lie at the narrow end of a ridge, where its shape misleads.
    if rank == 1:
        mode, root = mode_and_root(density, np.zeros((1, len(start))), 0.7, 0.25)
        start, spread = start + spread @ mode, spread @ root
        arguments[names.index("start")], arguments[names.index("spread")] = start, spread

    def posterior(moves: np.ndarray) -> xr.Dataset:
        both, logs = np.split(start + moves @ spread.T, [len(start) - stepped.shape[1]], axis=-1)
        a, rest = np.split(both.reshape(*moves.shape[:2], -1, rank), [belongs.shape[1]], axis=-2)
        b = np.exp(rest) if published else axes[:, :rank] + axes[:, rank:] @ rest
        gammas = np.exp(logs @ stepped.T)
        share = gammas / (gammas @ belongs @ belongs.T)
        trend = (share * data["leverage"]) @ belongs
        a = a / trend[..., None] @ np.linalg.inv(b.mT @ axes[:, :rank] / count)
        weight, loading = _identified(a, b, share[..., None] * (belongs @ a), x, axes)
        scores = {
            "weight": (("chain", "draw", "predictor", "score"), weight),
            "loading": (("chain", "draw", "outcome", "score"), loading),
        }
        products = {"coefficient": (("chain", "draw", "predictor", "outcome"), a @ b.mT)}
        judged, unjudged = (scores, products) if rank == 1 else (products, scores)
        others.update(unjudged)
        return xr.Dataset(
            judged | {"share": (("chain", "draw", "column"), share)},
            {"chain": range(len(a)), "draw": range(a.shape[1])},
        )

    idata, diagnostics = sample_whitened(density, len(start), posterior, rng, bold=rank == 1)
    idata["posterior"] = idata["posterior"].to_dataset().assign(others)
    return idata, diagnostics
