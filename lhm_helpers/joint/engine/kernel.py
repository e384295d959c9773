"""One person's joint likelihood for one normal marker, with exact first and second derivatives.

With random effects b = L u and u standard normal, the likelihood is the integral over u of

    phi(u)  prod_visits N(y; m(t), sigma^2)  h(T)^event  exp(-sum_nodes weight * h(t))
    log h(t) = basis(t)'levels + risk + w(t)'gamma + sum_a alpha_a * (F_a(t) + offset_a(t))

where each F_a is a linear summary of the trajectory m, such as its value or slope. Every m(t) and
F_a(t) is a row of `features` times the vector (b_0, b_1, mean, beta). `mean` and `risk` are the
parts that are constant for the person. A step baseline has no basis: its level multiplies h.

The integral is a Gauss-Hermite rule centred and scaled at the mode of each integrand. Derivatives
use the identities of Fisher and Louis (1982, JRSS B 44:226): the score is the posterior mean of the
score given u, and the Hessian is the posterior mean of the Hessian given u plus the posterior
variance of that score. Nothing inverts L, so a variance may be zero.

Derivatives are first found in a person's own few parameters, in this order:

    mean, beta...,  L_00, L_10, L_11,  log sigma,  (risk, gamma...) by cause,  alpha by cause,
    levels

The functions share one file because numba's cache does not notice a change in another.
"""

from math import exp, log, nan, pi, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit

# No flag here lets the compiler assume that numbers are finite: an overflow must reach the
# optimiser, which then shortens its step.
_compiled = njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz"})


class Records(NamedTuple):
    """The data of many integrals. Integral i has visits visit_from[i] up to visit_to[i]."""

    visit_from: np.ndarray
    visit_to: np.ndarray
    y: np.ndarray
    visit_features: np.ndarray  # visit, feature
    node_from: np.ndarray  # integral i has time nodes node_from[i] up to node_from[i + 1]
    node_weight: np.ndarray  # 0 for an event
    node_cause: np.ndarray
    node_level: np.ndarray  # the first level that applies
    node_basis: np.ndarray  # its share, and those of the next ones
    node_risk: np.ndarray  # node, column of w
    node_features: np.ndarray  # node, association, feature and then the offset
    level_set: np.ndarray  # the row of `levels` for each integral
    # Parameter g acts on integral i as its own parameter local[g] does, times multipliers[i, g].
    local: np.ndarray
    multipliers: np.ndarray


class Values(NamedTuple):
    """The parameters. `mean` and `risk` have a row for each integral."""

    mean: np.ndarray
    beta: np.ndarray
    root: np.ndarray  # L_00, L_10, L_11
    sigma: float
    risk: np.ndarray
    gamma: np.ndarray  # cause, column of w
    alpha: np.ndarray  # cause, association
    levels: np.ndarray


class Results(NamedTuple):
    """What to fill in. An array with no rows is not wanted."""

    loglik: np.ndarray
    moments: np.ndarray  # for each integral, the posterior mean of (1, u_0, u_1)(1, u_0, u_1)'
    scores: np.ndarray  # in each integral's own parameters
    weight: np.ndarray  # of each integral in the totals that follow, which are added to
    gradient: np.ndarray
    hessian: np.ndarray  # only its lower triangle
    level_gradient: np.ndarray
    level_hessian: np.ndarray


@_compiled
def _mode(
    gaussian: tuple[float, float, float, float, float],
    event: tuple[float, float],
    lines: np.ndarray,
    count: int,
) -> tuple[float, float, float, float, float]:
    """Maximise h'u - u'Pu / 2 - sum_j c_j exp(e_j + a_j'u); return u and a root of its spread.

    `gaussian` is (h_0, h_1, P_00, P_01, P_11), and row j of `lines` is (e, a_0, a_1, c). The search
    starts without the `event`'s share of h: that points to where the hazard is enormous, and from
    there Newton's method gains only one unit of log hazard a step. A mode not found is NaN.
    """
    h0, h1, p00, p01, p11 = gaussian
    det, v0, v1 = p00 * p11 - p01 * p01, h0 - event[0], h1 - event[1]
    u0, u1 = (p11 * v0 - p01 * v1) / det, (p00 * v1 - p01 * v0) / det
    for _ in range(1000):
        g0, g1 = h0 - p00 * u0 - p01 * u1, h1 - p01 * u0 - p11 * u1
        c00, c01, c11 = p00, p01, p11
        reach0 = reach1 = 0.0
        for j in range(count):
            a0, a1 = lines[j, 1], lines[j, 2]
            rate = lines[j, 3] * exp(lines[j, 0] + a0 * u0 + a1 * u1)
            g0 -= rate * a0
            g1 -= rate * a1
            c00 += rate * a0 * a0
            c01 += rate * a0 * a1
            c11 += rate * a1 * a1
            reach0, reach1 = max(reach0, abs(a0)), max(reach1, abs(a1))
        det = c00 * c11 - c01 * c01
        d0, d1 = (c11 * g0 - c01 * g1) / det, (c00 * g1 - c01 * g0) / det
        change = reach0 * abs(d0) + reach1 * abs(d1)
        damping = 2.0 / max(change, 2.0)
        u0 += damping * d0
        u1 += damping * d1
        if not change > 0.02:
            return u0, u1, sqrt(c11 / det), -c01 / sqrt(c11 * det), 1.0 / sqrt(c11)
    return nan, nan, nan, nan, nan


@_compiled
def integrate(
    data: Records, at: Values, first_rule: np.ndarray, second_rule: np.ndarray, out: Results
) -> None:
    """Fill in each integral's logarithm, and whatever else is wanted."""
    visit_from, visit_to, y, visit_features, node_from, node_weight = data[:6]
    node_cause, node_level, node_basis, node_risk, node_features, level_set = data[6:12]
    mean, beta, root, sigma, risk, gamma, alpha, levels = at
    local, multipliers = data[12:]
    loglik, u_moments, scores, weight, gradient, whole, level_gradient, level_hessian = out
    l00, l10, l11 = root[0], root[1], root[2]
    precision = 1.0 / (sigma * sigma)
    causes, kinds = alpha.shape
    fixed, changing, spread = 1 + len(beta), gamma.shape[1], node_basis.shape[1]
    at_root, at_sigma, at_risk = fixed, fixed + 3, fixed + 4
    at_alpha = at_risk + causes * (1 + changing)
    at_level = at_alpha + causes * kinds
    across, down = first_rule.shape[1], second_rule.shape[1]
    grid = across * down

    longest = 0
    for i in range(len(loglik)):
        longest = max(longest, node_from[i + 1] - node_from[i])
    coefficients = np.empty(fixed)
    for k in range(1, fixed):
        coefficients[k] = beta[k - 1]
    lines = np.empty((longest, 4))
    heights = np.ones(longest)
    summaries = np.empty((longest, kinds))
    rates = np.empty((longest, grid))
    factors = np.empty(across + down)
    u = np.empty((2, grid))
    posterior, cumulative = np.empty(grid), np.empty(grid)
    pull = np.empty((3, grid))
    moments = np.empty((3, 3))
    width = at_level + levels.shape[1]
    node_scores, score = np.empty((width, grid)), np.empty(width)
    hessian, rows = np.empty((width, width)), np.empty((width, len(local)))
    # The terms of `add_row`: the fixed effects, L, three for each alpha, the risk, w, the basis.
    to_risk = fixed + 3 + 3 * kinds
    to_basis = to_risk + 1 + changing
    terms = to_basis + spread
    where, power, size = np.empty(terms, np.uint64), np.empty(terms, np.uint64), np.empty(terms)
    for t in range(terms):
        where[t] = t
        power[t] = (t - fixed) % 3 if fixed <= t < to_risk else 0
    power[fixed], power[fixed + 1], power[fixed + 2] = 1, 1, 2

    # These three are inner functions so that the compiler need not count references to the arrays.
    def second_moments() -> None:
        """Posterior means of f (1, u_0, u_1)(1, u_0, u_1)', where `pull` is f (1, u_0, u_1)."""
        s = s0 = s1 = s00 = s01 = s11 = 0.0
        for q in range(grid):
            w0, w1 = posterior[q] * pull[1, q], posterior[q] * pull[2, q]
            s += posterior[q] * pull[0, q]
            s0 += w0
            s1 += w1
            s00 += w0 * u[0, q]
            s01 += w0 * u[1, q]
            s11 += w1 * u[1, q]
        moments[0, 0], moments[1, 1], moments[2, 2] = s, s00, s11
        moments[0, 1] = moments[1, 0] = s0
        moments[0, 2] = moments[2, 0] = s1
        moments[1, 2] = moments[2, 1] = s01

    def add_row(count: int) -> None:
        """Add the chain rule's terms for one linear predictor.

        By term t, its derivative in parameter where[t] includes size[t] * (1, u_0, u_1)[power[t]].
        `pull` is the log-likelihood's slope in the predictor, and `moments` the posterior mean of
        its curvature, each times those powers of u. The Hessian is the sum and its transpose.
        """
        for t in range(count):
            k, p, s = where[t], power[t], size[t]
            for q in range(grid):
                node_scores[k, q] += s * pull[p, q]
            hessian[k, k] += 0.5 * s * s * moments[p, p]
            for other in range(t):
                hessian[k, where[other]] += s * size[other] * moments[p, power[other]]

    def collect(i: int, used: int) -> None:
        """Add an integral to the totals, by the chain rule from its own parameters."""
        group, share, count = level_set[i], weight[i], len(local)
        for k in range(used):
            for g in range(count):
                rows[k, g] = share * hessian[k, local[g]] * multipliers[i, g]
        for g in range(count):
            multiplier, own = multipliers[i, g], local[g]
            gradient[g] += share * multiplier * score[own]
            for h in range(g + 1):
                whole[g, h] += multiplier * rows[own, h]
        for level in range(used - at_level):
            k = at_level + level
            level_gradient[group, level] += share * score[k]
            for g in range(count):
                level_hessian[group, level, g] += rows[k, g]
            for other in range(used - at_level):
                level_hessian[group, level, count + other] += share * hessian[k, at_level + other]

    for i in range(len(loglik)):
        coefficients[0] = mean[i]
        first, count = node_from[i], node_from[i + 1] - node_from[i]

        # The visits and the event make the log integrand a quadratic, constant + h'u - u'Pu / 2.
        constant = -(visit_to[i] - visit_from[i]) * (log(sigma) + 0.5 * log(2 * pi))
        h0 = h1 = p01 = 0.0
        p00 = p11 = 1.0
        for v in range(visit_from[i], visit_to[i]):
            residual = y[v]
            for k in range(fixed):
                residual -= visit_features[v, 2 + k] * coefficients[k]
            a0 = visit_features[v, 0] * l00 + visit_features[v, 1] * l10
            a1 = visit_features[v, 1] * l11
            constant -= 0.5 * precision * residual * residual
            h0 += precision * residual * a0
            h1 += precision * residual * a1
            p00 += precision * a0 * a0
            p01 += precision * a0 * a1
            p11 += precision * a1 * a1
        used, event = at_level, (0.0, 0.0)
        for j in range(count):
            n = first + j
            cause, level = node_cause[n], node_level[n]
            e, z0, z1 = risk[i, cause], 0.0, 0.0
            for k in range(changing):
                e += node_risk[n, k] * gamma[cause, k]
            for k in range(spread):
                e += node_basis[n, k] * levels[level_set[i], level + k]
            for a in range(kinds):
                summary = node_features[n, a, 2 + fixed]
                for k in range(fixed):
                    summary += node_features[n, a, 2 + k] * coefficients[k]
                summaries[j, a] = summary
                e += alpha[cause, a] * summary
                z0 += alpha[cause, a] * node_features[n, a, 0]
                z1 += alpha[cause, a] * node_features[n, a, 1]
            if spread == 0:
                heights[j] = levels[level_set[i], level] if node_weight[n] else 1.0
            lines[j, 0], lines[j, 1], lines[j, 2] = e, z0 * l00 + z1 * l10, z1 * l11
            lines[j, 3] = node_weight[n] * heights[j]
            used = max(used, at_level + level + max(spread, 1))
            if node_weight[n] == 0:
                constant += e
                event = lines[j, 1], lines[j, 2]
                h0 += lines[j, 1]
                h1 += lines[j, 2]

        m0, m1, r00, r10, r11 = _mode((h0, h1, p00, p01, p11), event, lines, count)
        for x in range(across):
            for z in range(down):
                q = x * down + z
                u0 = m0 + r00 * first_rule[0, x]
                u1 = m1 + r10 * first_rule[0, x] + r11 * second_rule[0, z]
                u[0, q], u[1, q], cumulative[q] = u0, u1, 0.0
                square = p00 * u0 * u0 + 2 * p01 * u0 * u1 + p11 * u1 * u1
                posterior[q] = first_rule[1, x] + second_rule[1, z] + h0 * u0 + h1 * u1 - square / 2
        for j in range(count):
            if node_weight[first + j] == 0:
                continue
            # On a product grid the exponential factors, and mirrored nodes are reciprocals.
            a0, a1 = lines[j, 1], lines[j, 2]
            middle = node_weight[first + j] * exp(lines[j, 0] + a0 * m0 + a1 * m1)
            factors[across // 2], factors[across + down // 2] = middle, 1.0
            for x in range(across // 2):
                factor = exp((a0 * r00 + a1 * r10) * first_rule[0, x])
                factors[x], factors[across - 1 - x] = middle * factor, middle / factor
            for z in range(down // 2):
                factor = exp(a1 * r11 * second_rule[0, z])
                factors[across + z], factors[across + down - 1 - z] = factor, 1.0 / factor
            for x in range(across):
                for z in range(down):
                    rates[j, x * down + z] = factors[x] * factors[across + z]
            for q in range(grid):
                cumulative[q] += heights[j] * rates[j, q]
        peak, total = posterior[grid // 2] - cumulative[grid // 2], 0.0
        for q in range(grid):
            # A step baseline's levels can be negative, and far in a tail so can their sum.
            possible = not cumulative[q] < -0.1
            posterior[q] = exp(posterior[q] - cumulative[q] - peak) if possible else 0.0
            total += posterior[q]
        loglik[i] = constant + peak + log(total * r00 * r11)

        for q in range(grid):
            posterior[q] /= total
            pull[0, q], pull[1, q], pull[2, q] = 1.0, u[0, q], u[1, q]
        second_moments()
        for p in range(3):
            for other in range(3):
                if len(u_moments):
                    u_moments[i, p, other] = moments[p, other]
                moments[p, other] *= -precision
        if len(scores) == 0 and len(weight) == 0:
            continue

        for k in range(used):
            score[k] = 0.0
            for q in range(grid):
                node_scores[k, q] = 0.0
            for other in range(used):
                hessian[k, other] = 0.0
        for v in range(visit_from[i], visit_to[i]):
            residual = y[v]
            for k in range(fixed):
                size[k] = visit_features[v, 2 + k]
                residual -= size[k] * coefficients[k]
            z0, z1 = visit_features[v, 0], visit_features[v, 1]
            size[fixed], size[fixed + 1], size[fixed + 2] = z0, z1, z1
            a0, a1 = z0 * l00 + z1 * l10, z1 * l11
            for q in range(grid):
                error = residual - a0 * u[0, q] - a1 * u[1, q]
                slope = precision * error
                pull[0, q], pull[1, q], pull[2, q] = slope, slope * u[0, q], slope * u[1, q]
                node_scores[at_sigma, q] += slope * error
            add_row(fixed + 3)
        # Each score so far is proportional to 1 / sigma^2, which gives its slope in log sigma.
        for k in range(at_sigma + 1):
            average = 0.0
            for q in range(grid):
                average += posterior[q] * node_scores[k, q]
            hessian[at_sigma, k] -= average if k == at_sigma else 2 * average
        score[at_sigma] = visit_from[i] - visit_to[i]

        for j in range(count):
            n = first + j
            cause, level, height = node_cause[n], node_level[n], heights[j]
            is_event = node_weight[n] == 0
            for q in range(grid):
                slope = 1.0 if is_event else -rates[j, q]
                pull[0, q], pull[1, q], pull[2, q] = slope, slope * u[0, q], slope * u[1, q]
            second_moments()

            for t in range(fixed + 3):
                size[t] = 0.0
            for a in range(kinds):
                own, t = at_alpha + cause * kinds + a, fixed + 3 + 3 * a
                z0, z1 = node_features[n, a, 0], node_features[n, a, 1]
                where[t] = where[t + 1] = where[t + 2] = own
                size[t], size[t + 1], size[t + 2] = summaries[j, a], z0 * l00 + z1 * l10, z1 * l11
                # alpha multiplies beta and L, so the predictor has second derivatives too.
                for k in range(fixed):
                    size[k] += alpha[cause, a] * node_features[n, a, 2 + k]
                    hessian[own, k] += height * moments[0, 0] * node_features[n, a, 2 + k]
                size[fixed] += alpha[cause, a] * z0
                size[fixed + 1] += alpha[cause, a] * z1
                hessian[own, at_root] += height * moments[0, 1] * z0
                hessian[own, at_root + 1] += height * moments[0, 1] * z1
                hessian[own, at_root + 2] += height * moments[0, 2] * z1
            size[fixed + 2] = size[fixed + 1]
            for k in range(1 + changing):
                where[to_risk + k] = at_risk + cause * (1 + changing) + k
                size[to_risk + k] = node_risk[n, k - 1] if k else 1.0
            for k in range(spread):
                where[to_basis + k], size[to_basis + k] = at_level + level + k, node_basis[n, k]

            if spread == 0 and not is_event:
                for q in range(grid):
                    node_scores[at_level + level, q] += pull[0, q]
                    for p in range(3):
                        pull[p, q] *= height
                for t in range(terms):
                    hessian[at_level + level, where[t]] += size[t] * moments[0, power[t]]
            for p in range(3):
                for other in range(3):
                    moments[p, other] *= 0.0 if is_event else height
            add_row(terms)

        for k in range(used):
            average = 0.0
            for q in range(grid):
                average += posterior[q] * node_scores[k, q]
            score[k] += average
            if len(scores):
                scores[i, k] = score[k]
                continue
            for q in range(grid):
                node_scores[k, q] -= average
                pull[0, q] = posterior[q] * node_scores[k, q]
            for other in range(k + 1):
                both = hessian[k, other] + hessian[other, k]
                for q in range(grid):
                    both += pull[0, q] * node_scores[other, q]
                hessian[k, other] = hessian[other, k] = both
        if len(weight):
            collect(i, used)
