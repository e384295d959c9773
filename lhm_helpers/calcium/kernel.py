"""The likelihood of the growth models, with each person's onset and pace integrated out.

Time t is in decades from age 50. A person with onset t0 and doubling time d = ln 2 / k scores zero
before t0, and afterwards y = ln(score / score at onset) ~ N(k (t - t0), noise) (Beheim 2021).

Given k, the positive scans are a normal likelihood for t0. A logistic onset is written as three
normals, whose distribution function is within 0.0005 of it, so the integral over t0 is closed.
The integrals over ln k, and over the midpoint l of the logistic models, use the trapezium rule on
an even grid. It is centred on the integrand's peak, and spaced to resolve its sharpest feature.

Gradients come from Fisher's identity: each is the posterior mean of a complete-data score.

All of this is one compiled function and its callees, which numba's cache needs in one file.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

# Models. In LOGIT each scan is positive with probability logistic(b (t - l)), and l is normal.
# In GROWTH only positive scans count, and t0 is normal. LINKED has both: t0 ~ Logistic(l, 1/b).
# In CENSORED t0 is logistic, and every scan after it is positive unless it is a false zero.
LOGIT, GROWTH, LINKED, CENSORED = range(4)
# The parameters that follow the coefficients of onset and of ln d. The first three are logarithms
# of an sd, and the last two are logits.
SPREAD, PACE_SPREAD, NOISE, SLOPE, FALSE_ZERO, NEVER = range(6)

SHARES = np.array([0.416293, 0.501662, 0.082045])
WIDTHS = np.array([1.223402, 1.95629, 3.0144])
LOGISTIC_SD = math.pi / math.sqrt(3)
LOG_LOG_2 = math.log(math.log(2))
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
# A step of 1.3 sd integrates a normal curve to 2e-5. A grid ends this far below the peak's log.
_STEP, _DEPTH, _MOST_NODES = 1.3, 7.5, 200
_NEGLIGIBLE = math.exp(-_DEPTH) / 2
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}
_compiled = njit(cache=True, nogil=True, **_OPTIONS)
_inlined = njit(forceinline=True, **_OPTIONS)


# A person's first row, the row and time of their first positive scan, and their `moments`.
type _Person = tuple[int, int, float, float, float, float, float, float, float]


class Arrays(NamedTuple):
    """Scans in order of person and time, with the people's designs.

    `moments` has a row a person: the number of positive scans, their mean t and mean y, and their
    centred sums tt, ty and yy. `first` is the row of the first positive scan, or the end of the
    person's rows. `weight` is how many people with the same data a person stands for.
    """

    edges: np.ndarray
    time: np.ndarray
    positive: np.ndarray
    first: np.ndarray
    moments: np.ndarray
    weight: np.ndarray
    onset_design: np.ndarray
    pace_design: np.ndarray


@_inlined
def _exp(x: float) -> float:
    """e to the x, to nine figures. Unlike the library's, it is inlined and runs in vectors."""
    x = min(max(x, -708.0), 708.0)
    power = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - power * 0.6931471805599453
    r2 = r * r
    high = (1 / 24 + r / 120) + r2 * ((1 / 720 + r / 5040) + r2 / 40320)
    series = (1 + r) + r2 * ((1 / 2 + r / 6) + r2 * high)
    return series * np.int64((np.int32(power) + 1023) << 52).view(np.float64)


@_inlined
def _cdf(x: float) -> float:
    return 1.0 if x > 8 else 0.5 * math.erfc(-x * 0.7071067811865476)


@_inlined
def _pdf(x: float) -> float:
    return 0.0 if x > 8 else _exp(-0.5 * x * x - _LOG_ROOT_2PI)


@_inlined
def _between(low: float, high: float) -> float:
    return _cdf(-low) - _cdf(-high) if low > 0 else _cdf(high) - _cdf(low)


@_inlined
def _windows(
    time: np.ndarray, begin: int, first: int, top: float, mean: float, sd: float, miss: float
) -> tuple[float, float, float, float]:
    """The chance of the zeros from `begin` up to `first`, and an onset by `top`, if it is normal.

    Each zero after the onset is false, with probability `miss`. The other results are that chance
    times the expectation of: the standardised onset, its square, and the number of false zeros.
    """
    high = min((top - mean) / sd, 40.0)
    above = _pdf(high)
    chance = once = twice = missed = 0.0
    weight = 1.0
    for row in range(first - 1, begin - 2, -1):
        low = (time[row] - mean) / sd if row >= begin else -40.0
        below = _pdf(low) if low > -38 else 0.0
        mass = _between(low, high) if low > -38 else _cdf(high)
        chance += weight * mass
        once += weight * (below - above)
        twice += weight * (mass + low * below - high * above)
        missed += weight * mass * (first - 1 - row)
        weight *= miss
        if low < -38 or weight * (1.0 if low > 0 else 2 * below) < 1e-8 * chance:
            break
        high, above = low, below
    return chance, once, twice, missed


@_inlined
def _chosen(uniform: float, weight: float, total: float) -> tuple[bool, float]:
    """Whether an item replaces the one drawn so far, and a fresh uniform made from the old one."""
    share = weight / total if total > 0 else 0.0
    if uniform < share:
        return True, uniform / share
    return False, (uniform - share) / (1 - share)


@_compiled
def _one_window(
    time: np.ndarray,
    begin: int,
    first: int,
    top: float,
    miss: float,
    drawn: np.ndarray,
    uniform: float,
) -> None:
    """Draw the two scans that an onset lies between, into `drawn`."""
    weight, total = 1.0, 0.0
    drawn[3] = top
    for row in range(first - 1, begin - 2, -1):
        bottom = time[row] if row >= begin else -np.inf
        mass = weight * _between((bottom - drawn[0]) / drawn[1], (top - drawn[0]) / drawn[1])
        total += mass
        take, uniform = _chosen(uniform, mass, total)
        if take:
            drawn[2], drawn[3] = bottom, top
        weight, top = weight * miss, bottom


@_inlined
def _presence(
    time: np.ndarray, positive: np.ndarray, begin: int, end: int, slope: float, midpoint: float
) -> tuple[float, float, float, float]:
    """The log chance of which scans are positive, its derivatives in l and b, and its curvature."""
    product, logs, excess, moment, curvature = 1.0, 0.0, 0.0, 0.0, 0.0
    for row in range(begin, end):
        gap = time[row] - midpoint
        chance = 1 / (1 + _exp(min(slope * (-gap if positive[row] else gap), 200.0)))
        product *= chance
        if product < 1e-200:
            product, logs = 1.0, logs + math.log(product)
        residual = 1 - chance if positive[row] else chance - 1
        excess += residual
        moment += residual * gap
        curvature += chance * (1 - chance)
    return logs + math.log(product), -slope * excess, moment, slope * slope * curvature


@_inlined
def _midpoints(
    time: np.ndarray,
    positive: np.ndarray,
    begin: int,
    end: int,
    mean: float,
    sd: float,
    slope: float,
    shift: float,
    nodes: np.ndarray,
) -> tuple[int, float]:
    """Fill the rows of `nodes` with each l, its weight, and the two derivatives of `_presence`.

    Returns how many there are, and the log of the factor that is left out of the weights.
    """
    peak, precision = mean, 1 / (sd * sd)
    bend = precision
    for _ in range(60):
        _, rise, _, curvature = _presence(time, positive, begin, end, slope, peak)
        bend = precision + curvature
        move = (rise - (peak - mean) * precision) / bend
        peak += max(min(move, 1 / slope), -1 / slope)
        if move * move * bend < 0.25:
            break
    step = 1 / math.sqrt(bend / _STEP**2 + (slope / 1.7) ** 2)
    count, top = 0, 0.0
    for side in (1, -1):
        for node in range(0 if side == 1 else 1, _MOST_NODES):
            midpoint = peak + step * (side * node + shift)
            log, rise, moment, _ = _presence(time, positive, begin, end, slope, midpoint)
            log -= 0.5 * (midpoint - mean) ** 2 * precision
            top = log if count == 0 else top
            nodes[0, count], nodes[1, count] = midpoint, _exp(min(log - top, 200.0))
            nodes[2, count], nodes[3, count] = rise, moment
            count += 1
            if log < top - _DEPTH:
                break
    return count, top + math.log(step / sd) - _LOG_ROOT_2PI


@_inlined
def _peak_pace(
    person: _Person, onset: float, variance: float, mean: float, sd: float, error: float
) -> tuple[float, float]:
    """The likeliest ln k and the curvature there, by Gauss-Newton, if onset were normal."""
    _, _, _, n, t, y, tt, ty, _ = person
    peak, bend = mean, 0.0
    for _ in range(40):
        k = _exp(peak)
        spread = error / n + k * k * variance
        gap = y - k * (t - onset)
        slope = k * (t - onset) + gap * k * k * variance / spread
        bend = 1 / (sd * sd) + k * k * tt / error + 1.6 * slope * slope / spread
        rise = (mean - peak) / (sd * sd) + k * (ty - k * tt) / error + gap * slope / spread
        move = rise / bend
        peak += max(min(move, 0.7), -0.7)
        if move * move * bend < 0.1:
            break
    return peak, bend


class _Work(NamedTuple):
    """What the integrals of one call share, and their scratch space.

    Onset is a mixture of normals with these `shares` and `sds`, around each of the midpoints in
    `nodes`. `sums` gathers the integrand times each score, and `shown` the integrand by midpoint.
    `drawn` holds a uniform, and then the normal for onset and the ln k that it has picked so far.
    """

    model: int
    scores: bool
    drawing: bool
    time: np.ndarray
    shares: np.ndarray
    sds: np.ndarray
    miss: float
    error: float
    nodes: np.ndarray
    shown: np.ndarray
    sums: np.ndarray
    drawn: np.ndarray


# The places in `sums`: 1, the scores of onset's mean, of its midpoint's spread and of its scatter,
# those of ln k's mean and spread and of the noise, and the number of false zeros.
_TOTAL, _ONSET, _MIDPOINT, _SCATTER, _PACE, _PACE_SD, _NOISE, _MISSED = range(8)


@_inlined
def _pick(drawn: np.ndarray, mass: float, total: float, mean: float, sd: float, u: float) -> None:
    take, drawn[0] = _chosen(drawn[0], mass, total)
    if take:
        drawn[1], drawn[2], drawn[3] = mean, sd, u


@_inlined
def _without_growth(work: _Work, count: int, begin: int, end: int) -> None:
    """The sums for a person whose scores do not count, or are all zero."""
    model, _, drawing, time, shares, sds, miss, _, nodes, shown, sums, drawn = work
    for node in range(count):
        for c in range(len(sds)):
            mass, mean = nodes[1, node] * shares[c], nodes[0, node]
            if model == CENSORED:
                chance, once, twice, false = _windows(time, begin, end, np.inf, mean, sds[c], miss)
                sums[_ONSET] += mass * once / sds[c]
                sums[_SCATTER] += mass * (twice - chance)
                sums[_MISSED] += mass * false
                mass *= chance
            sums[_TOTAL] += mass
            shown[node] += mass
            if drawing:
                _pick(drawn, mass, sums[_TOTAL], mean, 0.0 if model == LOGIT else sds[c], 0.0)


@_inlined
def _least_exponent(work: _Work, count: int, person: _Person, k: float) -> float:
    """About how far below 1 the integrand over onset lies, in logs. The widest normal decides."""
    _, _, top, n, t, y, _, _, _ = person
    nodes, widest = work.nodes, work.sds[-1]
    spread, nearest = work.error / n + (k * widest) ** 2, np.inf
    for node in range(count):
        nearest = min(nearest, (y - k * (t - nodes[0, node])) ** 2)
    # Below the score at onset, the chance of an onset by `top` can underflow too.
    if work.model == CENSORED and y - k * (t - top) < 0:
        mean = nodes[0, 0] - k * widest**2 * (y - k * (t - nodes[0, 0])) / spread
        x = (top - mean) / (widest * math.sqrt(work.error / n / spread))
        return nearest / (2 * spread) + (0.5 * x * x if x < -12 else 0.0)
    return nearest / (2 * spread)


@_inlined
def _at_pace(
    work: _Work, count: int, person: _Person, onset: float, u: float, k: float, log: float
) -> tuple[float, float]:
    """Add the integral over onset at ln k = u, times exp(log), to the sums.

    Returns a bound on that integral which ignores the zeros, and the integral times ln k's score.
    """
    model, scores, drawing, time, shares, sds, miss, error, nodes, shown, sums, drawn = work
    begin, first, top, n, t, y, tt, ty, yy = person
    bound = rise = 0.0
    for c in range(len(sds)):
        prior = sds[c] * sds[c]
        inverse = 1 / (error / n + k * k * prior)
        sd = sds[c] * math.sqrt(error / n * inverse)
        factor, pull = shares[c] * sd / sds[c], k * prior * inverse
        if model == LINKED and not (scores or drawing):
            mass = 0.0
            for node in range((count + 3) // 4 * 4):
                gap = y - k * (t - nodes[0, node])
                mass += nodes[1, node] * _exp(log - 0.5 * gap * gap * inverse)
            sums[_TOTAL], bound = sums[_TOTAL] + factor * mass, bound + factor * mass
            continue
        for node in range(count):
            gap = y - k * (t - nodes[0, node])
            term, mean = log - 0.5 * gap * gap * inverse, nodes[0, node] - pull * gap
            x, once, twice, false = (top - mean) / sd, 0.0, 1.0, 0.0
            if model == CENSORED and x < -12:
                tail = (1 - 1 / (x * x) + 3 / x**4) / -x
                mass = factor * tail * _exp(term - 0.5 * x * x - _LOG_ROOT_2PI)
                once, twice, bound = -1 / tail, 1 - x / tail, bound + mass
            elif model == CENSORED and (first > begin or x < 5):
                mass = factor * _exp(term)
                bound += mass * (1.0 if x > 0 else 2 * _pdf(x))
                chance, once, twice, false = _windows(time, begin, first, top, mean, sd, miss)
                chance += 1e-300
                mass *= chance
                once, twice, false = once / chance, twice / chance, false / chance
            else:
                mass = factor * nodes[1, node] * _exp(term)
                bound += mass
            sums[_TOTAL] += mass
            if drawing:
                _pick(drawn, mass, sums[_TOTAL], mean, sd, u)
            if scores:
                # The moments of t0 about its prior mean, and of the mean residual.
                moved, unsure = sd * once - pull * gap, sd * sd * (twice - once * once)
                residual, since = gap + k * moved, t - nodes[0, node] - moved
                squares = yy - 2 * k * ty + k * k * tt + n * (residual * residual + k * k * unsure)
                shown[node] += mass
                sums[_MISSED] += mass * false
                sums[_ONSET] += mass * moved / prior
                sums[_MIDPOINT] += mass * moved / prior * (nodes[0, node] - onset)
                sums[_SCATTER] += mass * ((moved * moved + unsure) / prior - 1)
                sums[_NOISE] += mass * (squares / error - n)
                rise += mass * (ty - k * tt + n * (residual * since - k * unsure)) * k / error
    return bound, rise


@_inlined
def _with_growth(
    work: _Work,
    count: int,
    person: _Person,
    onset: float,
    pace: float,
    pace_sd: float,
    shift: float,
) -> float:
    """The sums for a person with positive scores. Returns the log of the factor left out."""
    begin, first, _, n, _, y, tt, ty, yy = person
    nodes, shown, sums, error = work.nodes, work.shown, work.sums, work.error
    variance = ((nodes[0, 1] - nodes[0, 0]) / _STEP) ** 2 if count > 1 else 0.0
    for c in range(len(work.sds)):
        variance += work.shares[c] * work.sds[c] ** 2
    peak, bend = _peak_pace(person, nodes[0, 0], variance, pace, pace_sd, error)
    if work.model == CENSORED and (first > begin or n > 1):
        # A scan that bounds the onset cuts the integrand off within noise / y of some k.
        bend += min(n * y * y / error, 400 * bend)
    step, scale = _STEP / math.sqrt(bend), -np.inf
    for side in (1, -1):
        for place in range(0 if side == 1 else 1, _MOST_NODES):
            u = peak + step * (side * place + shift)
            k = _exp(u)
            squares = max(yy - 2 * k * ty + k * k * tt, 0.0)
            log = -0.5 * ((u - pace) / pace_sd) ** 2 - 0.5 * squares / error
            level = log - _least_exponent(work, count, person, k)
            if level > scale + 30:
                shrink, scale = _exp(scale - level), level
                for j in range(len(sums)):
                    sums[j] *= shrink
                for node in range(count):
                    shown[node] *= shrink
            bound, rise = _at_pace(work, count, person, onset, u, k, log - scale)
            sums[_PACE] += rise
            sums[_PACE_SD] += rise * (u - pace)
            if bound < sums[_TOTAL] * _NEGLIGIBLE:
                break
    return scale + math.log(step / pace_sd) - (n + 1) * _LOG_ROOT_2PI


@_compiled
def people_terms(
    model: int, theta: np.ndarray, data: Arrays, scores: bool, uniforms: np.ndarray, out: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log-likelihood of the scans, on the scale of y, and with `scores` its gradient.

    With a row of four `uniforms` for each person, the grids are shifted at random and one node is
    drawn. A person's row of `out` then gets the mean and sd of a normal for their onset, the ages
    that it lies between, ln k, and their log-likelihood.
    """
    edges, time, positive, firsts, moments, weights, onset_design, pace_design = data
    p, q, drawing = onset_design.shape[1], pace_design.shape[1], len(uniforms) > 0
    rest, by_midpoint = theta[p + q :], model in (LOGIT, LINKED)
    spread, pace_sd, slope = math.exp(rest[SPREAD]), math.exp(rest[PACE_SPREAD]), rest[SLOPE]
    miss, never = 1 / (1 + math.exp(-rest[FALSE_ZERO])), 1 / (1 + math.exp(-rest[NEVER]))
    log_miss, log_hit, log_ever = math.log(miss), math.log1p(-miss), math.log1p(-never)
    shares, sds = np.ones(1), np.full(1, spread)
    if model in (LINKED, CENSORED):
        scale = 1 / slope if model == LINKED else spread / LOGISTIC_SD
        shares, sds = SHARES.copy(), WIDTHS * scale
    nodes, shown = np.zeros((4, 2 * _MOST_NODES)), np.zeros(2 * _MOST_NODES)
    sums, drawn, error = np.zeros(8), np.zeros(4), math.exp(2 * rest[NOISE])
    work = _Work(model, scores, drawing, time, shares, sds, miss, error, nodes, shown, sums, drawn)
    loglik, gradient, own = 0.0, np.zeros(len(theta)), np.zeros(6)

    for i in range(len(weights)):
        if weights[i] == 0 and not drawing:
            continue
        begin, first, end, n = edges[i], firsts[i], edges[i + 1], moments[i, 0]
        top, onset, pace = time[first] if first < end else np.inf, 0.0, LOG_LOG_2
        for j in range(p):
            onset += onset_design[i, j] * theta[j]
        for j in range(q):
            pace -= pace_design[i, j] * theta[p + j]
        count, log, nodes[0, 0], nodes[1, 0] = 1, 0.0, onset, 1.0
        if by_midpoint:
            shift = uniforms[i, 1] - 0.5 if drawing else 0.0
            count, log = _midpoints(time, positive, begin, end, onset, spread, slope, shift, nodes)
        # Nodes of no weight fill up the last vector of four.
        for node in range(count, (count + 3) // 4 * 4):
            nodes[0, node] = nodes[1, node] = 0.0
        for node in range(count):
            shown[node] = 0.0
        for j in range(len(sums)):
            sums[j] = 0.0
        drawn[0] = uniforms[i, 0] if drawing else 0.0

        if n == 0 or model == LOGIT:
            _without_growth(work, count, begin, end)
        else:
            t, y = moments[i, 1], moments[i, 2]
            tt, ty, yy = moments[i, 3], moments[i, 4], moments[i, 5]
            person = begin, first, top, n, t, y, tt, ty, yy
            shift = uniforms[i, 2] - 0.5 if drawing else 0.0
            log += _with_growth(work, count, person, onset, pace, pace_sd, shift) - n * rest[NOISE]

        total, own[SPREAD], own[SLOPE] = sums[_TOTAL], sums[_SCATTER], 0.0
        own[PACE_SPREAD], own[NOISE] = sums[_PACE_SD], sums[_NOISE]
        if by_midpoint:
            own[SPREAD], own[SLOPE] = sums[_MIDPOINT], -sums[_SCATTER] / slope
            for node in range(count):
                sums[_ONSET] += shown[node] * nodes[2, node]
                own[SPREAD] += shown[node] * nodes[2, node] * (nodes[0, node] - onset)
                own[SLOPE] += shown[node] * nodes[3, node]
        if model == CENSORED:
            late = end - first - n
            own[FALSE_ZERO] = (sums[_MISSED] + total * late) * (1 - miss) - total * n * miss
            all_zero = 1.0 if n == 0 else 0.0
            own[NEVER] = never * (all_zero - total)
            total += all_zero * never / (1 - never)
            log += log_ever + n * log_hit + late * log_miss

        log += math.log(total)
        loglik, share = loglik + weights[i] * log, weights[i] / total
        for j in range(p):
            gradient[j] += share * sums[_ONSET] * onset_design[i, j]
        for j in range(q):
            gradient[p + j] -= share * sums[_PACE] * pace_design[i, j]
        for j in range(6):
            gradient[p + q + j] += share * own[j]
        if drawing:
            out[i, 0], out[i, 1], out[i, 4] = drawn[1], drawn[2], drawn[3]
            out[i, 2], out[i, 3], out[i, 5] = -np.inf, np.inf, log
            if model == CENSORED:
                _one_window(time, begin, first, top, miss, out[i], uniforms[i, 3])
    return loglik, gradient


@_compiled
def log_likelihoods(model: int, thetas: np.ndarray, data: Arrays) -> np.ndarray:
    """The log-likelihood at each row of `thetas`."""
    # A plain False would make numba compile the whole likelihood a second time, for that constant.
    scores, nobody = np.bool_(False), np.empty((0, 6))
    logliks = np.empty(len(thetas))
    for row in range(len(thetas)):
        logliks[row] = people_terms(model, thetas[row], data, scores, nobody, nobody)[0]
    return logliks
