"""The joint likelihood written plainly, in the user's units, on a dense grid of random effects.

It knows the model "y ~ time + I(time ** 2) + male" with the hazard covariate `age`.
"""

import numpy as np
from scipy.stats import norm

FORMULAS = "y ~ time + I(time ** 2) + male", "age"


class PlainJoint:
    def __init__(self, fit):
        self.fit = fit
        self.at = fit.summary().set_index(["part", "term"])["estimate"]
        variance = self.at["variance"]
        grid = np.linspace(-6, 6, 61)
        u0, u1 = (axis.ravel() for axis in np.meshgrid(grid, grid))
        self.prior = norm.pdf(u0) * norm.pdf(u1) * (grid[1] - grid[0]) ** 2
        sd = np.sqrt(variance["var_intercept"])
        along = variance.get("cov", 0.0) / sd
        rest = np.sqrt(max(variance.get("var_slope", 0.0) - along**2, 0.0))
        self.b0, self.b1 = sd * u0[:, None], (along * u0 + rest * u1)[:, None]

    def summaries(self, person, t):
        beta = self.at["marker"]
        level = beta["Intercept"] + beta["male"] * person["male"] + self.b0
        trend, bend = beta["time"] + self.b1, beta["I(time ** 2)"]
        mean = level + trend * t / 2 + bend * t**2 / 3
        value = level + trend * t + bend * t**2
        return {"value": value, "slope": trend + 2 * bend * t, "mean": mean, "area": mean * t}

    def hazard(self, person, t, cause=1):
        prefix = "competing_" * (cause == 2)
        log_level = self.at[f"{prefix}log_baseline"].to_numpy()
        piece = np.searchsorted(self.fit.baseline.knots[cause - 1], t)
        summaries = self.summaries(person, t)
        link = sum(
            alpha * summaries[kind] for kind, alpha in self.at[f"{prefix}association"].items()
        )
        return np.exp(log_level[piece] + self.at[f"{prefix}hazard", "age"] * person["age"] + link)

    def rule(self, start, end):
        inner = [k for cuts in self.fit.baseline.knots for k in cuts if start < k < end]
        edges = np.unique([start, *inner, end])
        nodes, weights = np.polynomial.legendre.leggauss(8)
        half = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()

    def survival(self, person, end):
        t, weights = self.rule(self.fit.sample.entry.min(), end)
        causes = range(1, len(self.fit.baseline.knots) + 1)
        return np.exp(-sum(self.hazard(person, t, cause) @ weights for cause in causes))

    def measurements(self, visits):
        expected = self.summaries(visits.iloc[0], visits["time"].to_numpy())["value"]
        sigma = self.at["variance", "sigma"]
        return self.prior * norm.pdf(visits["y"].to_numpy(), expected, sigma).prod(axis=1)

    def loglik(self, frame):
        total = 0.0
        for _, visits in frame.groupby("id"):
            person = visits.iloc[0]
            end, cause = person["event_time"], int(person["event"])
            joint = self.measurements(visits) * self.survival(person, end)
            if cause:
                joint *= self.hazard(person, np.array([end]), cause)[:, 0]
            total += np.log(joint.sum() / (self.prior @ self.survival(person, person["time"])))
        return total

    def risk(self, visits, landmark, horizon):
        person, weight = visits.iloc[0], self.measurements(visits[visits["time"] <= landmark])
        incidence = sum(
            w * self.survival(person, t) * self.hazard(person, np.array([t]))[:, 0]
            for t, w in zip(*self.rule(landmark, landmark + horizon), strict=True)
        )
        return weight @ incidence / (weight @ self.survival(person, landmark))
