"""The Hessian in the normal markers' own parameters: beta, and the roots of D and of R.

Differences of the gradient would take too long for these, as 23 markers have over 1,600. With
V = Z D Z' + R and e = V^-1 (y - X beta), a normal log-likelihood has the second derivatives

    -X' V^-1 X,    -X' V^-1 dV e,    tr(V^-1 dV V^-1 dV) / 2 - e' dV V^-1 dV e

The other rows of the integrand enter as normal ones with their curvature at the mode. That is the
one approximation here.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lhm_helpers.joint.engine.baseline import Totals
from lhm_helpers.joint.engine.general.integral import General, Solved
from lhm_helpers.joint.engine.general.rows import HazardRows
from lhm_helpers.joint.engine.model import Model
from lhm_helpers.numerics.ragged import inverse_roots, outer, outer_sums, sums

type Batches = Iterable[tuple[General, np.ndarray]]


def normal_parameters(model: Model) -> np.ndarray:
    """The places of the parameters that `normal_hessian` covers."""
    chosen = np.zeros(model.layout.size, bool)
    row = model.triangle[0]
    for k in model.normal:
        own = model.effects[k]
        chosen[model.betas[k]] = True
        chosen[model.layout.root][(own.start <= row) & (row < own.stop)] = True
    chosen[model.error_triangle[2]] = True
    return np.flatnonzero(chosen)


def _products(weight: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The weighted sum over the first axis of every entry of `left` times every one of `right`."""
    flat = [each.reshape(len(each), int(np.prod(each.shape[1:]))) for each in (left, right)]
    return (flat[0].T * weight @ flat[1]).reshape(*left.shape[1:], *right.shape[1:])


class _Marginal(NamedTuple):
    """With the random effects integrated out of one batch."""

    information: np.ndarray  # by history, [Z X]' V^-1 [Z X]
    solved: np.ndarray  # by visit, V^-1 [Z X]
    precision: np.ndarray  # by visit, P
    reach: np.ndarray  # between two visits, V^-1 is P if they are one, less reach @ reach'


def _marginal(integral: General, found: Solved, point: np.ndarray) -> _Marginal:
    own, normal, root = integral.own, integral.normal, integral.model.root(point)
    count, random = len(found.logs), slice(own.effects)
    by_pattern = normal.of_marker @ found.conditional.precision @ normal.of_marker.T
    products = outer_sums(normal.group, normal.features, normal.features, len(normal.group_owner))
    curvature = sums(normal.group_owner, products * by_pattern[normal.group_pattern], count)
    for group, place in zip(integral.groups, integral.rule.places, strict=True):
        rows = group.features @ integral.to_coefficients(group, point)
        curvature += outer_sums(group.owner, rows * found.weights[place], rows, count)
    inner = root.T @ curvature[:, random, random] @ root + np.eye(own.effects)
    half = inverse_roots(inner)[0] @ root.T
    explained = half @ curvature[:, random]
    of_marker = (found.conditional.precision @ normal.of_marker.T)[normal.pattern]
    scaled = of_marker * normal.features[:, None]
    reach = scaled[:, :, random] @ half[normal.owner].mT
    information, solved = (
        curvature - explained.mT @ explained,
        scaled - reach @ explained[normal.owner],
    )
    return _Marginal(information, solved, found.conditional.precision[normal.pattern], reach)


def _sums(
    integral: General, found: Solved, weight: np.ndarray, point: np.ndarray, expected: bool
) -> list[np.ndarray]:
    """One batch's share of the derivatives in beta, D and R, with D and R as whole matrices."""
    own, normal, count, random = (
        integral.own,
        integral.normal,
        len(weight),
        slice(integral.own.effects),
    )
    information, solved, precision, reach = _marginal(integral, found, point)
    pull, errors, by_visit = found.pull[:, random], found.weighted_errors, weight[normal.owner]

    def form(inverse: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """On average e e' is V^-1."""
        return -inverse / 2 if expected else inverse / 2 - outer(one, other)

    betas, markers = len(own.local), errors.shape[1]
    beta_beta, beta_d = np.zeros((betas, betas)), np.zeros((betas, own.effects, own.effects))
    beta_r = np.zeros((betas, markers, markers))
    for local in np.unique(own.local):
        mine = own.local == local
        x, row = own.multipliers[:, mine], information[:, local]
        beta_beta[mine] = -_products(weight, x, row[:, own.local] * own.multipliers)
        if not expected:
            beta_d[mine] = -_products(weight, outer(x, pull), row[:, random])
            with_errors = outer_sums(normal.owner, errors, solved[:, :, local].copy(), count)
            beta_r[mine] = -_products(weight, x, with_errors)

    of_effects, of_visits = information[:, random, random], solved[:, :, random]
    lower = np.tril_indices(own.effects)
    d_d = _products(weight, of_effects[:, *lower], form(of_effects, pull, pull)[:, *lower])
    r_d = _products(by_visit, of_visits, form(of_visits, errors, pull[normal.owner]))
    d = np.tensordot(weight, outer(pull, pull) - of_effects, 1)
    across = reach * by_visit[:, None, None]
    r = errors.T * by_visit @ errors - np.tensordot(by_visit, precision, 1)
    r += np.tensordot(across, reach, ((0, 2), (0, 2)))

    visits, first_row = (
        np.bincount(normal.owner, minlength=count),
        np.searchsorted(normal.owner, range(count)),
    )
    r_r = np.zeros((markers,) * 4)
    for size in np.unique(visits[visits > 0]):
        # The histories with this many visits, each with every pair of them.
        who = np.flatnonzero(visits == size)
        rows, shape = first_row[who, None] + np.arange(size), (len(who), size * markers, -1)
        stacked, stacked_errors = reach[rows].reshape(shape), errors[rows].reshape(len(who), -1)
        between = (-stacked @ stacked.mT).reshape(len(who), size, markers, size, markers)
        between[:, np.arange(size), :, np.arange(size)] += precision[rows].swapaxes(0, 1)
        both = between, form(between.reshape(shape), stacked_errors, stacked_errors)
        pairs = [
            each.reshape(between.shape).swapaxes(2, 3).reshape(-1, markers, markers)
            for each in both
        ]
        r_r += _products(weight[who].repeat(size**2), *pairs)
    return [beta_beta, beta_d, beta_r, d_d, r_d, r_r, d, r]


def _slopes(root: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """How each entry of root @ root.T changes with each of the root's free entries."""
    half = outer(np.eye(len(root))[row], root.T[column])
    return (half + half.mT).reshape(len(row), root.size).T


def _in_parameters(
    model: Model, totals: list[np.ndarray], point: np.ndarray, expected: bool
) -> np.ndarray:
    """From the sums of `_sums` to a Hessian in all the model's parameters."""
    beta_beta, beta_d, beta_r, d_d, r_d, r_r, d, r = totals
    place = np.zeros(d.shape, int)
    place[model.triangle] = place.T[model.triangle] = np.arange(len(d_d))
    d_d = d_d[place][:, :, place]

    def in_roots(form: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """form[a, c, b, d] multiplies entry (a, b) of one change and (c, d) of the other."""
        return left.T @ form.swapaxes(1, 2).reshape(len(left), len(right)) @ right

    def with_bend(
        form: np.ndarray, slope: np.ndarray, row: np.ndarray, column: np.ndarray
    ) -> np.ndarray:
        """A covariance is itself quadratic in its root, and `slope` is twice the gradient in it."""
        if expected:
            values, axes = np.linalg.eigh(np.nan_to_num(slope))
            slope = axes * -np.abs(values) @ axes.T / 2
        return (form + form.T) / 2 + slope[np.ix_(row, row)] * (column[:, None] == column)

    row, column, errors = model.error_triangle
    of_d = _slopes(model.root(point), *model.triangle)
    of_r = _slopes(model.error_root(point), row, column)
    beta, root = np.r_[model.layout.beta], np.r_[model.layout.root]
    hessian = np.zeros((model.layout.size,) * 2)
    for one, other, block in [
        (beta, beta, beta_beta),
        (beta, root, beta_d.reshape(len(beta), -1) @ of_d),
        (beta, errors, beta_r.reshape(len(beta), -1) @ of_r),
        (root, root, with_bend(in_roots(d_d, of_d, of_d), d, *model.triangle)),
        (errors, root, in_roots(r_d, of_r, of_d)),
        (errors, errors, with_bend(in_roots(r_r, of_r, of_r), r, row, column)),
    ]:
        hessian[np.ix_(one, other)], hessian[np.ix_(other, one)] = block, block.T
    return hessian


def _added(totals: list[np.ndarray], more: list[np.ndarray]) -> list[np.ndarray]:
    return [a + b for a, b in zip(totals, more, strict=True)] if totals else more


def normal_hessian(model: Model, batches: Batches, point: np.ndarray) -> np.ndarray:
    """The rows and columns `normal_parameters` of the Hessian of the weighted sum of the logs."""
    totals: list[np.ndarray] = []
    for integral, weight in batches:
        totals = _added(totals, _sums(integral, integral.solved(point), weight, point, False))
    chosen = normal_parameters(model)
    return _in_parameters(model, totals, point, False)[np.ix_(chosen, chosen)]


def add_scoring(totals: Totals, model: Model, batches: Batches, point: np.ndarray) -> float:
    """Add the gradient and a working Hessian, for Fisher's scoring. Returns the sum of the logs.

    The markers get their expected information. The hazard gets that of a Poisson regression on
    each person's estimated trajectories, and a family's parameters the squares of their scores.
    """
    value, size, of_markers = 0.0, model.layout.size, list[np.ndarray]()
    shapes = np.setdiff1d(np.r_[model.layout.errors], model.error_triangle[2])
    for integral, weight in batches:
        found = integral.solved(point)
        value += weight @ found.logs
        integral.add_gradient(totals, found.scores, weight)
        of_markers = _added(of_markers, _sums(integral, found, weight, point, True))
        scores = found.scores[:, shapes]
        totals.hessian[np.ix_(shapes, shapes)] -= scores.T * np.abs(weight) @ scores
        for group, place in zip(integral.groups, integral.rule.places, strict=True):
            if not isinstance(group, HazardRows):
                continue
            own, columns = group.columns_at(found.coefficients)
            rate = found.weights[place, 0] * weight[group.owner]
            is_level = own >= size
            for stratum in np.unique(integral.level_set):
                block = -columns.T * (rate * (integral.level_set[group.owner] == stratum)) @ columns
                totals.hessian[np.ix_(own[~is_level], own[~is_level])] += block[~is_level][
                    :, ~is_level
                ]
                totals.level_hessian[stratum][np.ix_(own[is_level] - size, own)] += block[is_level]
    totals.hessian[:] += _in_parameters(model, of_markers, point, True)
    return float(value)
