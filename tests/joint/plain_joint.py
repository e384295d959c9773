"""The joint model written plainly, from a fit's summary, on a dense grid of random effects.

It knows terms that are products of time, its square and numeric columns, and a piecewise or
Weibull baseline. A person is their rows, in order of time.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

FORMULAS = "y ~ time + I(time ** 2) + male", "age"
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)


class Person:
    def __init__(self, rows):
        self.columns = {name: rows[name].to_numpy() for name in rows}
        self.time, self.first = self.columns["time"], rows.iloc[0]

    def term(self, name, t, held_at):
        """A term at times t, with the covariates that were last recorded by `held_at`."""
        row = np.maximum(np.searchsorted(self.time, held_at, "right") - 1, 0)
        of_time = {"Intercept": 1.0, "time": t, "I(time ** 2)": t**2}
        value = np.ones(len(t))
        for factor in name.split(":"):
            value = value * (of_time[factor] if factor in of_time else self.columns[factor][row])
        return value


def log_density(family, y, m, shape, limits):
    if family == "binary":
        return np.log(expit((2 * y - 1) * m))
    if family == "poisson":
        return stats.poisson.logpmf(y, np.exp(m))
    if family == "negative_binomial":
        size = 1 / shape["dispersion"]
        return stats.nbinom.logpmf(y, size, size / (size + np.exp(m)))
    z = (y - m) / shape["sigma"]
    if family == "t":
        return stats.t.logpdf(z, shape["df"]) - np.log(shape["sigma"])
    log = -(z**2) / 2 - np.log(shape["sigma"] * np.sqrt(2 * np.pi))
    for beyond, sign in [(y <= limits[0], 1), (y >= limits[1], -1)]:
        log[:, beyond] = stats.norm.logcdf(sign * z[:, beyond])
    return log


class PlainJoint:
    """`families` is by marker. Values at the `limits` are censored. `strata` is a column.

    `moved` is added to the summary's estimates.
    """

    def __init__(
        self, fit, families=None, limits=(-np.inf, np.inf), strata=None, step=0.2, moved=0
    ):
        self.fit, self.limits, self.strata = fit, limits, strata
        self.families = families or {"y": "normal"}
        self.several = len(self.families) > 1
        self.at = {}
        table = fit.summary()
        for part, term, estimate in zip(
            table["part"], table["term"], table["estimate"] + moved, strict=True
        ):
            self.at.setdefault(part, {})[term] = estimate
        self.prefixes = ["", "competing_"][: 1 + ("competing_log_baseline" in self.at)]
        self.effects = [
            (marker, effect)
            for marker in self.families
            for effect in ("intercept", "slope")
            if f"var_{effect}" in self.part(marker, "variance")
        ]
        covariance = [[self.covariance(a, b) for a in self.effects] for b in self.effects]
        values, axes = np.linalg.eigh(covariance)
        axis = np.arange(-6.5, 6.5, step)
        u = np.stack(np.meshgrid(*[axis] * len(values)), axis=-1).reshape(-1, len(values))
        u = u[(u**2).sum(axis=1) < 6.5**2]
        self.prior = (stats.norm.pdf(u) * step).prod(axis=1)
        self.b = u @ (axes * np.sqrt(np.maximum(values, 0))).T

    def part(self, marker, alone):
        return self.at[marker if self.several else alone]

    def covariance(self, one, other):
        if one[0] == other[0]:
            return self.part(one[0], "variance")[f"var_{one[1]}" if one == other else "cov"]
        pair = sorted([one, other], key=self.effects.index)
        return self.at["covariance"][", ".join(map(" ".join, pair))]

    def fixed(self, marker, person, t, held_at):
        return sum(
            beta * person.term(term, t, held_at)
            for term, beta in self.part(marker, "marker").items()
            if not term.startswith(("var_", "cov", "sigma", "df", "dispersion"))
        )

    def summary(self, kind, marker, person, t, b, held_at):
        """The trajectory's value, slope, area or mean, by row of b and time."""
        own = {
            effect: b[:, [k]] for k, (whose, effect) in enumerate(self.effects) if whose == marker
        }
        b0, b1 = own["intercept"], own.get("slope", 0.0)
        if kind == "value":
            return self.fixed(marker, person, t, held_at) + b0 + b1 * t
        if kind == "slope":
            later, earlier = (self.fixed(marker, person, t + h, held_at) for h in (0.5, -0.5))
            return later - earlier + b1
        area = b0 * t + b1 * t**2 / 2
        for start, stop in pairwise([0, *person.time[1:], np.inf]):
            # Simpson's rule is exact between two rows.
            end = np.clip(t, start, stop)
            each = (
                self.fixed(marker, person, start + s * (end - start), start) for s in (0, 0.5, 1)
            )
            area = area + (end - start) / 6 * np.dot([1, 4, 1], list(each))
        return area if kind == "area" else area / t

    def log_baseline(self, person, t, cause):
        group = f"{self.strata}={person.first[self.strata]:g}: " if self.strata else ""
        rows = self.at[f"{self.prefixes[cause - 1]}log_baseline"]
        own = np.array([value for term, value in rows.items() if term.startswith(group)])
        if f"{group}log_shape" in rows:
            return own[0] + own[1] + np.expm1(own[1]) * np.log(t)
        return own[np.searchsorted(self.fit.baseline.knots[cause - 1], t)]

    def hazard(self, person, t, b, cause=1):
        prefix, before = self.prefixes[cause - 1], t - 1e-9
        log = self.log_baseline(person, t, cause) + np.zeros((len(b), 1))
        for term, gamma in self.at.get(f"{prefix}hazard", {}).items():
            log += gamma * person.term(term, t, before)
        links = self.at.get(f"{prefix}association", {})
        plain = [term for term in links if ":" not in term]
        for term, alpha in links.items():
            link, _, by = term.partition(":")
            marker, kind = link.split() if self.several else (*self.families, link)
            level = self.summary(kind, marker, person, t, b, before)
            if "time" in by:
                level = level - self.fit.model.association_reference[plain.index(link)]
            log += alpha * level * person.term(by or "Intercept", t, before)
        return np.exp(log)

    def rule(self, person, start, end):
        """Gauss-Legendre between knots and rows, in the fourth root of time."""
        cuts = np.concatenate([*self.fit.baseline.knots, person.time])
        edges = np.unique([start, *cuts[(start < cuts) & (cuts < end)], end]) ** 0.25
        half = np.diff(edges)[:, None] / 2
        root = edges[:-1, None] + half * (NODES + 1)
        return (root**4).ravel(), (4 * root**3 * half * WEIGHTS).ravel()

    def survival(self, person, end, b):
        t, weights = self.rule(person, self.fit.sample.entry.min(), end)
        causes = range(1, len(self.prefixes) + 1)
        return np.exp(-sum(self.hazard(person, t, b, cause) @ weights for cause in causes))

    def density(self, person, end, b, cause):
        at_end = self.hazard(person, np.array([end]), b, cause)[:, 0] if cause else 1.0
        return self.survival(person, end, b) * at_end

    def incidence(self, person, start, end, b, cause=1):
        nodes = zip(*self.rule(person, start, end), strict=True)
        return sum(weight * self.density(person, t, b, cause) for t, weight in nodes)

    def measurements(self, person, until=np.inf):
        """The points of the grid that count, and the density of each with the measurements."""
        log, t, errors = np.log(self.prior), person.time, []
        for marker, family in self.families.items():
            y, shape = person.columns[marker], self.part(marker, "variance")
            m = self.summary("value", marker, person, t, self.b, t)
            seen = ~np.isnan(y) & (t <= until)
            log = log + log_density(family, y[seen], m[:, seen], shape, self.limits).sum(axis=1)
            errors.append(np.where(seen, (y - m) / shape.get("sigma", np.nan), np.nan))
        for r in self.at.get("error_correlation", {}).values():
            # The bivariate normal density, over the product of its margins.
            one, other = errors
            square = (r * r * (one**2 + other**2) - 2 * r * one * other) / (1 - r * r)
            log = log - np.nansum(square + np.log(1 - r * r), axis=1) / 2
        counts = log > log.max() - 18
        return self.b[counts], np.exp(log[counts])

    def with_outcome(self, person):
        end, cause = person.first["event_time"], int(person.first["event"])
        after = person.first.get("after", np.nan)
        if np.isnan(after):
            b, weight = self.measurements(person)
            return b, weight * self.density(person, end, b, cause)
        after = max(after, person.time[0])
        b, weight = self.measurements(person, after)
        return b, weight * self.incidence(person, after, end, b, cause)

    def loglik(self, frame, from_entry=False):
        total = 0.0
        for _, rows in frame.groupby("id"):
            person = Person(rows)
            total += np.log(self.with_outcome(person)[1].sum())
            entry = rows.dropna(subset=list(self.families), how="all")["time"].min()
            if not from_entry and entry > self.fit.sample.entry.min():
                total -= np.log(self.prior @ self.survival(person, entry, self.b))
        return total

    def at_landmark(self, rows, landmark):
        """The person as then known, and weights for their effects without and with survival."""
        person = Person(rows[rows["time"] <= landmark])
        b, weight = self.measurements(person)
        alive = weight * self.survival(person, landmark, b)
        return person, b, weight / alive.sum(), alive / alive.sum()

    def risk(self, rows, landmark, horizon):
        person, b, weight, _ = self.at_landmark(rows, landmark)
        return weight @ self.incidence(person, landmark, landmark + horizon, b)

    def forecast(self, rows, marker, landmark, times):
        """The mean and SD of a marker's true level, on the scale of its link."""
        person, b, _, weight = self.at_landmark(rows, landmark)
        times = np.array(times, float)
        return moments(self.summary("value", marker, person, times, b, times), weight)

    def person_effects(self, rows):
        names = [" ".join(each) if self.several else each[1] for each in self.effects]
        numbers = np.concatenate(moments(*self.with_outcome(Person(rows))))
        return pd.Series(numbers, [*names, *(f"{name}_sd" for name in names)])


def moments(values, weight):
    mean = np.average(values, axis=0, weights=weight)
    return mean, np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weight))
