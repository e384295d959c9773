"""The rules for integrating over the random effects and over time, from coarse to fine."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_genlaguerre

from lhm_helpers.numerics.quadrature import normal_rule

_TURNS, _FARTHEST = 97, 6.5


class Rule(NamedTuple):
    """Gauss-Hermite `nodes` for each dimension, and the `order` of time nodes in each stretch.

    With `turned`, each person's points face another way, so that people's errors tend to cancel.
    """

    nodes: int
    order: int
    turned: bool = False


RULES = tuple(Rule(*each, True) for each in [(3, 2), (5, 3), (9, 4), (15, 6), (25, 8), (41, 10)])
# For each number of nodes: the radii, and the fewest points at each, in over two dimensions.
_SPHERES = {3: (2, 8), 5: (3, 20), 9: (4, 48), 15: (6, 96), 25: (8, 192), 41: (10, 384)}


def _rotations(count: int, dimensions: int, seed: int) -> np.ndarray:
    draws = np.random.default_rng(seed).normal(size=(count, dimensions, dimensions))
    rotation, upper = np.linalg.qr(draws)
    return rotation * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]


@cache
def turns(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Fixed rotations to deal out among people; and shifts, to divide by the root of the nodes.

    Without them, everyone with the same data, such as no value above a limit, has the same error.
    """
    steps = np.outer(np.arange(_TURNS), [1, 36][:dimensions]) / _TURNS
    nudges = (
        np.pi * ((steps + 0.5) % 1 - 0.5) if dimensions <= 2 else np.zeros((_TURNS, dimensions))
    )
    return _rotations(_TURNS, dimensions, seed=1), nudges


@cache
def normal_points(dimensions: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Points x, one a column, and log weights with sum(w f(x)) = integral(f) / sqrt(2 pi)^d.

    Up to two dimensions take a product of Gauss-Hermite rules. More take a spherical-radial rule
    (Genz and Monahan 1998, SIAM J Sci Comput 19:426): Gauss-Laguerre radii, and at each radius both
    ends of the axes of several rotated frames. That is exact for cubics, and in the radius.
    """
    if dimensions <= 2:
        grid = np.indices((nodes,) * dimensions).reshape(dimensions, nodes**dimensions)
        place, log_weight = normal_rule(nodes)
        # The grid's corners are too far out to count.
        grid = grid[:, (place[grid] ** 2).sum(axis=0) < _FARTHEST**2]
        return place[grid], log_weight[grid].sum(axis=0)
    radii, fewest = _SPHERES[nodes]
    frames = -(-fewest // (2 * dimensions))
    half_square, weight = roots_genlaguerre(radii, dimensions / 2 - 1)
    axes = _rotations(radii * frames, dimensions, seed=0).reshape(radii, -1, dimensions)
    points = np.sqrt(2 * half_square)[:, None, None] * np.concatenate([axes, -axes], axis=1)
    log_weight = np.log(weight / weight.sum() / points.shape[1]) + half_square
    return points.reshape(-1, dimensions).T.copy(), log_weight.repeat(points.shape[1])


def _is_split(dimensions: int, sharp: int) -> bool:
    return 0 < sharp <= 2 < dimensions


@cache
def points_for(dimensions: int, sharp: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """`normal_points` for an integrand whose last few dimensions may have `sharp` features.

    One or two of those get a fine rule of their own, times a coarse one for the others.
    """
    if not _is_split(dimensions, sharp):
        return normal_points(dimensions, nodes)
    coarse, fine = normal_points(dimensions - sharp, min(nodes, 5)), normal_points(sharp, nodes)
    one, other = np.indices((len(coarse[1]), len(fine[1]))).reshape(2, -1)
    return np.vstack([coarse[0][:, one], fine[0][:, other]]), coarse[1][one] + fine[1][other]


@cache
def turns_for(dimensions: int, sharp: int) -> tuple[np.ndarray, np.ndarray]:
    """The `turns` that go with those points."""
    if not _is_split(dimensions, sharp):
        return turns(dimensions)
    rotations, nudges = np.zeros((_TURNS, dimensions, dimensions)), np.zeros((_TURNS, dimensions))
    rotations[:, :-sharp, :-sharp] = turns(dimensions - sharp)[0]
    rotations[:, -sharp:, -sharp:], nudges[:, -sharp:] = turns(sharp)
    return rotations, nudges
