"""The likelihood of the growth models, with each person's onset and pace integrated out.

Time t is in decades from age 50. A person with onset t0 and doubling time d = ln 2 / k scores zero
before t0, and afterwards y = ln(score / score at onset) ~ N(k (t - t0), noise) (Beheim 2021).

Given k, the positive scans are a normal likelihood for t0. A logistic onset is written as three
normals, whose distribution function is within 0.0005 of it, so the integral over t0 is closed.
The integrals over ln k, and over the midpoint l of the logistic models, use the trapezium rule on
an even grid. It is centred on the integrand's peak, and spaced to resolve its sharpest feature.

Gradients come from Fisher's identity: each is the posterior mean of a complete-data score.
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
PER_SCORE = 128
LOGISTIC_SD = math.pi / math.sqrt(3)
LOG_LOG_2 = math.log(math.log(2))
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
# A step of 1.3 sd integrates a normal curve to 2e-5. A grid ends this far below the peak's log.
_STEP, _DEPTH, _MOST_NODES = 1.3, 7.5, 200
_NEGLIGIBLE = math.exp(-_DEPTH) / 2
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}
_compiled = njit(cache=True, nogil=True, **_OPTIONS)
_inlined = njit(forceinline=True, **_OPTIONS)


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
def _chosen(luck: float, weight: float, total: float) -> tuple[bool, float]:
    """Whether an item replaces the one drawn so far, and a fresh uniform made from the old one."""
    share = weight / total if total > 0 else 0.0
    return (True, luck / share) if luck < share else (False, (luck - share) / (1 - share))


@_compiled
def _one_window(
    time: np.ndarray,
    begin: int,
    first: int,
    top: float,
    miss: float,
    drawn: np.ndarray,
    luck: float,
) -> None:
    """Draw the two scans that an onset lies between, into `drawn`."""
    weight, total = 1.0, 0.0
    drawn[3] = top
    for row in range(first - 1, begin - 2, -1):
        bottom = time[row] if row >= begin else -np.inf
        mass = weight * _between((bottom - drawn[0]) / drawn[1], (top - drawn[0]) / drawn[1])
        total += mass
        take, luck = _chosen(luck, mass, total)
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
    moments: np.ndarray, i: int, onset: float, variance: float, mean: float, sd: float, noise: float
) -> tuple[float, float]:
    """The likeliest ln k and the curvature there, by Gauss-Newton, if onset were normal."""
    n, t, y, tt, ty = moments[i, 0], moments[i, 1], moments[i, 2], moments[i, 3], moments[i, 4]
    peak, bend, error = mean, 0.0, noise * noise
    for _ in range(40):
        k = _exp(peak)
        spread = error / n + k * k * variance
        gap = y - k * (t - onset)
        lean = k * (t - onset) + gap * k * k * variance / spread
        bend = 1 / (sd * sd) + k * k * tt / error + 1.6 * lean * lean / spread
        rise = (mean - peak) / (sd * sd) + k * (ty - k * tt) / error + gap * lean / spread
        move = rise / bend
        peak += max(min(move, 0.7), -0.7)
        if move * move * bend < 0.1:
            break
    return peak, bend


@_compiled
def people_terms(
    model: int, theta: np.ndarray, data: Arrays, scores: bool, luck: np.ndarray, out: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log-likelihood of the scans, on the scale of y, and with `scores` its gradient.

    With a row of four uniforms in `luck` for each person, the grids are shifted at random and one
    node is drawn. A person's row of `out` then gets the mean and sd of a normal for their onset,
    the ages that it lies between, ln k, and their log-likelihood.
    """
    edges, time, positive, firsts, moments, weights, onset_design, pace_design = data
    p, q = onset_design.shape[1], pace_design.shape[1]
    rest = theta[p + q :]
    spread, pace_sd = math.exp(rest[SPREAD]), math.exp(rest[PACE_SPREAD])
    noise, slope = math.exp(rest[NOISE]), rest[SLOPE]
    miss, never = 1 / (1 + math.exp(-rest[FALSE_ZERO])), 1 / (1 + math.exp(-rest[NEVER]))
    shares, sds = np.ones(1), np.full(1, spread)
    if model in (LINKED, CENSORED):
        shares, sds = SHARES, WIDTHS * (1 / slope if model == LINKED else spread / LOGISTIC_SD)
    scatter, error, drawing = (shares * sds * sds).sum(), noise * noise, len(luck) > 0
    log_hit, log_ever = math.log1p(-miss), math.log1p(-never)
    nodes, shown = np.zeros((4, 2 * _MOST_NODES)), np.zeros(2 * _MOST_NODES)
    loglik, gradient, own = 0.0, np.zeros(len(theta)), np.zeros(6)

    for i in range(len(weights)):
        if weights[i] == 0 and not drawing:
            continue
        begin, first, end = edges[i], firsts[i], edges[i + 1]
        onset, pace = 0.0, LOG_LOG_2
        for j in range(p):
            onset += onset_design[i, j] * theta[j]
        for j in range(q):
            pace -= pace_design[i, j] * theta[p + j]
        pick = luck[i, 0] if drawing else 0.0
        count, log, centre, variance = 1, 0.0, onset, scatter
        nodes[0, 0], nodes[1, 0] = onset, 1.0
        if model in (LOGIT, LINKED):
            shift = luck[i, 1] - 0.5 if drawing else 0.0
            count, log = _midpoints(time, positive, begin, end, onset, spread, slope, shift, nodes)
            centre, variance = nodes[0, 0], scatter + (nodes[0, 1] - nodes[0, 0]) ** 2 / _STEP**2
        # Nodes of no weight fill up the last vector of four.
        padded = (count + 3) // 4 * 4
        for node in range(count, padded):
            nodes[0, node] = nodes[1, node] = 0.0
        n, t, y = moments[i, 0], moments[i, 1], moments[i, 2]
        top = time[first] if first < end else np.inf
        # Sums over the nodes, each weighted by the integrand: 1, and the scores of the onset's
        # location, its spread around that, ln k's mean and spread, the noise and false zeros.
        total = by_onset = by_location = by_sd = by_pace = by_pace_sd = by_noise = missed = 0.0

        if n == 0 or model == LOGIT:
            for node in range(count):
                shown[node] = 0.0
                for c in range(len(sds)):
                    mass, mean = nodes[1, node] * shares[c], nodes[0, node]
                    if model == CENSORED:
                        mass, once, twice, false = _windows(
                            time, begin, end, top, mean, sds[c], miss
                        )
                        by_onset += shares[c] * once / sds[c]
                        by_sd += shares[c] * (twice - mass)
                        missed += shares[c] * false
                        mass *= shares[c]
                    total += mass
                    shown[node] += mass
                    if drawing:
                        take, pick = _chosen(pick, mass, total)
                        if take:
                            out[i, 0], out[i, 1] = mean, 0.0 if model == LOGIT else sds[c]
        else:
            tt, ty, yy = moments[i, 3], moments[i, 4], moments[i, 5]
            peak, bend = _peak_pace(moments, i, centre, variance, pace, pace_sd, noise)
            if model == CENSORED and (first > begin or n > 1):
                # A scan that bounds the onset cuts the integrand off within noise / y of some k.
                bend += min(n * y * y / error, 400 * bend)
            step = _STEP / math.sqrt(bend)
            shift = luck[i, 2] - 0.5 if drawing else 0.0
            scale = -np.inf
            for node in range(count):
                shown[node] = 0.0
            for side in (1, -1):
                for place in range(0 if side == 1 else 1, _MOST_NODES):
                    u = peak + step * (side * place + shift)
                    k = _exp(u)
                    scatter_y = max(yy - 2 * k * ty + k * k * tt, 0.0)
                    base = -0.5 * ((u - pace) / pace_sd) ** 2 - 0.5 * scatter_y / error
                    # The widest normal has the greatest exponent. The others are measured from it.
                    nearest = np.inf
                    for node in range(count):
                        nearest = min(nearest, (y - k * (t - nodes[0, node])) ** 2)
                    nearest /= 2 * (error / n + (k * sds[-1]) ** 2)
                    # Below the score at onset, the chance of an onset by `top` can underflow.
                    sunk = 0.0
                    if model == CENSORED and y - k * (t - top) < 0:
                        widest = error / n + (k * sds[-1]) ** 2
                        mean = onset - k * sds[-1] ** 2 * (y - k * (t - onset)) / widest
                        x = (top - mean) / (sds[-1] * math.sqrt(error / n / widest))
                        sunk = 0.5 * x * x if x < -12 else 0.0
                    level = base - nearest - sunk
                    if level > scale + 30:
                        shrink, scale = _exp(scale - level), level
                        total, missed = total * shrink, missed * shrink
                        by_onset, by_location = by_onset * shrink, by_location * shrink
                        by_sd, by_noise = by_sd * shrink, by_noise * shrink
                        by_pace, by_pace_sd = by_pace * shrink, by_pace_sd * shrink
                        for node in range(count):
                            shown[node] *= shrink
                    bound = rise = 0.0
                    for c in range(len(sds)):
                        prior = sds[c] * sds[c]
                        inverse = 1 / (error / n + k * k * prior)
                        sd = sds[c] * math.sqrt(error / n * inverse)
                        factor, pull = shares[c] * sd / sds[c], k * prior * inverse
                        if model == LINKED and not (scores or drawing):
                            mass = 0.0
                            for node in range(padded):
                                gap = y - k * (t - nodes[0, node])
                                mass += nodes[1, node] * _exp(
                                    base - scale - 0.5 * gap * gap * inverse
                                )
                            total, bound = total + factor * mass, bound + factor * mass
                            continue
                        for node in range(count):
                            gap = y - k * (t - nodes[0, node])
                            term = base - scale - 0.5 * gap * gap * inverse
                            mean = nodes[0, node] - pull * gap
                            x = (top - mean) / sd
                            once, twice, false = 0.0, 1.0, 0.0
                            if model == CENSORED and x < -12:
                                tail = (1 - 1 / (x * x) + 3 / x**4) / -x
                                mass = _exp(term - 0.5 * x * x - _LOG_ROOT_2PI)
                                mass *= factor * tail
                                once, twice = -1 / tail, 1 - x / tail
                                bound += mass
                            else:
                                mass = factor * nodes[1, node] * _exp(term)
                                if model == CENSORED and (first > begin or x < 5):
                                    bound += mass * (1.0 if x > 0 else 2 * _pdf(x))
                                    chance, once, twice, false = _windows(
                                        time, begin, first, top, mean, sd, miss
                                    )
                                    chance += 1e-300
                                    mass *= chance
                                    once, twice, false = (
                                        once / chance,
                                        twice / chance,
                                        false / chance,
                                    )
                                else:
                                    bound += mass
                            total += mass
                            if drawing:
                                take, pick = _chosen(pick, mass, total)
                                if take:
                                    out[i, 0], out[i, 1], out[i, 4] = mean, sd, u
                            if not scores:
                                continue
                            # The moments of t0 about the prior mean, and of the mean residual.
                            moved = sd * once - pull * gap
                            unsure = sd * sd * (twice - once * once)
                            residual = gap + k * moved
                            shown[node] += mass
                            missed += mass * false
                            by_onset += mass * moved / prior
                            by_location += mass * moved / prior * (nodes[0, node] - onset)
                            by_sd += mass * ((moved * moved + unsure) / prior - 1)
                            squares = scatter_y + n * (residual * residual + k * k * unsure)
                            by_noise += mass * (squares / error - n)
                            since = t - nodes[0, node] - moved
                            rise += mass * (ty - k * tt + n * (residual * since - k * unsure))
                    by_pace += rise * k / error
                    by_pace_sd += rise * k / error * (u - pace)
                    if bound < total * _NEGLIGIBLE:
                        break
            log += scale + math.log(step / pace_sd) - _LOG_ROOT_2PI
            log -= n * (rest[NOISE] + _LOG_ROOT_2PI)

        own[SLOPE] = own[FALSE_ZERO] = own[NEVER] = 0.0
        by_location = by_location if model in (LOGIT, LINKED) else by_sd
        if model in (LOGIT, LINKED):
            for node in range(count):
                by_onset += shown[node] * nodes[2, node]
                by_location += shown[node] * nodes[2, node] * (nodes[0, node] - onset)
                own[SLOPE] += shown[node] * nodes[3, node]
            own[SLOPE] -= by_sd / slope
        if model == CENSORED and n == 0:
            own[FALSE_ZERO] = missed * (1 - miss)
            own[NEVER] = never * (1 - total)
            total += never / (1 - never)
            log += log_ever
        elif model == CENSORED:
            late = end - first - n
            own[FALSE_ZERO] = (missed + total * late) * (1 - miss) - total * n * miss
            own[NEVER] = -never * total
            log += log_ever + n * log_hit + (late * math.log(miss) if late else 0.0)
        own[SPREAD], own[PACE_SPREAD], own[NOISE] = by_location, by_pace_sd, by_noise
        log += math.log(total)
        share = weights[i] / total
        loglik += weights[i] * log
        for j in range(p):
            gradient[j] += share * by_onset * onset_design[i, j]
        for j in range(q):
            gradient[p + j] -= share * by_pace * pace_design[i, j]
        for j in range(6):
            gradient[p + q + j] += share * own[j]
        if drawing:
            out[i, 2], out[i, 3], out[i, 5] = -np.inf, np.inf, log
            if model == CENSORED:
                _one_window(time, begin, first, top, miss, out[i], luck[i, 3])
    return loglik, gradient


@_compiled
def log_posterior(
    z: np.ndarray,
    scores: bool,
    model: int,
    free: np.ndarray,
    tables: np.ndarray,
    fixed: np.ndarray,
    data: Arrays,
) -> tuple[float, np.ndarray]:
    """The log posterior of normal scores z, and with `scores` its gradient.

    Row j of `tables` is the prior's quantile function for parameter free[j], at PER_SCORE steps to
    each unit of the normal score from -8. The other parameters keep their values in `fixed`.
    """
    theta, slopes = fixed.copy(), np.empty(len(z))
    cells = tables.shape[1] - 1
    for j in range(len(z)):
        place = (z[j] + 8) * PER_SCORE
        cell = int(min(max(place, 0.0), cells - 1.0)) if math.isfinite(place) else 0
        rise = tables[j, cell + 1] - tables[j, cell]
        theta[free[j]], slopes[j] = tables[j, cell] + rise * (place - cell), rise * PER_SCORE
    if not np.abs(theta[free]).max() < 50:
        return -np.inf, slopes
    nothing = np.empty((0, 6))
    loglik, gradient = people_terms(model, theta, data, scores, nothing, nothing)
    gradient = gradient[free] * slopes - z
    if not math.isfinite(loglik + gradient.sum()):
        return -np.inf, slopes
    return loglik - 0.5 * (z * z).sum(), gradient


@_compiled
def log_posteriors(
    z: np.ndarray, model: int, free: np.ndarray, tables: np.ndarray, fixed: np.ndarray, data: Arrays
) -> np.ndarray:
    """`log_posterior` at each row of z."""
    # A plain False would make numba compile the whole likelihood a second time, for that constant.
    scores = np.bool_(False)
    return np.array([log_posterior(row, scores, model, free, tables, fixed, data)[0] for row in z])
