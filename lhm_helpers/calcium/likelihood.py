"""One of the kernel's models: its priors, what it reports, and each person's onset and pace."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, log_ndtr, ndtri_exp

from lhm_helpers.calcium import kernel, priors
from lhm_helpers.calcium.kernel import CENSORED, GROWTH, LINKED, LOGIT
from lhm_helpers.calcium.priors import Priors
from lhm_helpers.calcium.scans import Covariates, Scans, years

_CHUNK = 2_000_000


def _mean_exp(coefficients: np.ndarray, design: np.ndarray) -> np.ndarray:
    """For each draw, the mean over people of the exponential of their linear predictor."""
    rows, counts = np.unique(design, axis=0, return_counts=True)
    chunks = np.array_split(coefficients, 1 + len(coefficients) * len(rows) // _CHUNK)
    return np.concatenate([np.exp(each @ rows.T) @ counts for each in chunks]) / len(design)


def _truncated_normal(
    mean: np.ndarray, sd: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """By inversion in the lower tail, where the logarithms stay exact."""
    side = np.where(low > mean, -1, 1)
    bottom, top = log_ndtr(np.sort(side * (np.array([low, high]) - mean) / sd, axis=0))
    uniform = 1 - rng.random(mean.shape)
    log_share = top + np.log(uniform + (1 - uniform) * np.exp(bottom - top))
    return mean + side * sd * ndtri_exp(log_share)


@dataclass(frozen=True)
class Likelihood:
    """One of the kernel's models, with its covariates. `prefix` goes before onset's variables."""

    model: int
    onset: Covariates
    pace: Covariates
    onset_score: float
    never: bool
    prefix: str = "onset"

    def arrays(self, scans: Scans) -> kernel.Arrays:
        onset, pace = (each.of_people(scans.sample.cohort) for each in (self.onset, self.pace))
        return scans.arrays(onset, pace, None if self.model == LOGIT else self.onset_score)

    def split(self, theta: np.ndarray) -> list[np.ndarray]:
        """The coefficients of onset, those of log doubling time, and the rest."""
        return np.split(theta, np.cumsum([len(self.onset.scale), len(self.pace.scale)]), axis=-1)

    def quantiles(self, prior: Priors) -> dict[int, np.ndarray]:
        """The quantile function of each free parameter, by its place."""
        p, q = len(self.onset.scale), len(self.pace.scale)
        tables = dict(enumerate(prior.coefficients(0, p)))
        rest = {kernel.SPREAD: priors.log_exponential(prior.person[0])}
        if self.model != LOGIT:
            tables |= dict(enumerate(prior.coefficients(1, q), start=p))
            rest[kernel.PACE_SPREAD] = priors.log_exponential(prior.person[1])
            rest[kernel.NOISE] = priors.log_exponential(prior.noise)
        if self.model in (LOGIT, LINKED):
            rest[kernel.SLOPE] = priors.positive_normal(*prior.slope)
        if self.model == CENSORED:
            rest |= {kernel.SPREAD: prior.total_spread(), kernel.FALSE_ZERO: priors.FALSE_ZERO}
        if self.never:
            rest[kernel.NEVER] = priors.NEVER
        return tables | {p + q + place: table for place, table in rest.items()}

    def reported(self, theta: np.ndarray) -> xr.Dataset:
        """The quantities that a summary gives, in years."""
        onset, pace, rest = self.split(theta.reshape(-1, theta.shape[-1]))
        spread, pace_sd, noise = np.exp(rest[:, :3].T)
        if self.model == LINKED:
            spread = np.hypot(spread, kernel.LOGISTIC_SD / rest[:, kernel.SLOPE])
        name = self.prefix
        values = {f"{name}_mean": years(onset[:, 0]), f"{name}_sd": 10 * spread}
        values[f"{name}_effect"] = 10 * (onset / self.onset.scale)[:, 1:]
        if self.model in (LOGIT, LINKED):
            values["log_odds_a_year"] = rest[:, kernel.SLOPE] / 10
        if self.model != LOGIT:
            unit = 10 * np.exp(pace_sd**2 / 2)
            changes = [
                unit * (_mean_exp(pace, having) - _mean_exp(pace, without)) / units
                for having, without, units in self.pace.contrasts()
            ]
            values["doubling_time_mean"] = unit * _mean_exp(pace, self.pace.scaled())
            values["doubling_time_effect"] = np.reshape(changes, (-1, len(pace))).T
            values |= {"doubling_time_log_sd": pace_sd, "noise": noise}
        if self.model == CENSORED:
            values["false_zero"] = expit(rest[:, kernel.FALSE_ZERO])
        if self.never:
            values["never"] = expit(rest[:, kernel.NEVER])
        variables: dict[str, Any] = {}
        for key, draws in values.items():
            dims = ["chain", "draw", key.replace("effect", "term")][: draws.ndim + 1]
            if draws.size:
                variables[key] = dims, draws.reshape(*theta.shape[:2], *draws.shape[1:])
        coords: dict[str, Any] = {"chain": range(theta.shape[0]), "draw": range(theta.shape[1])}
        for part, covariates in [(name, self.onset), ("doubling_time", self.pace)]:
            if f"{part}_effect" in variables:
                coords[f"{part}_term"] = covariates.names
        return xr.Dataset(variables, coords)

    def people(
        self, theta: np.ndarray, scans: Scans, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each draw and person: onset in decades, ln k, and the log-likelihood of their scans.

        Onset is infinite for someone who never calcifies.
        """
        data = self.arrays(scans)
        silent, count = data.moments[:, 0] == 0, len(data.weight)
        results = np.empty((3, len(theta), count))
        for draw, parameters in enumerate(theta):
            out = np.zeros((count, 6))
            kernel.people_terms(self.model, parameters, data, False, rng.random((count, 4)), out)
            mean, sd, low, high, pace, loglik = out.T
            onset = mean if self.model == LOGIT else _truncated_normal(mean, sd, low, high, rng)
            _, coefficients, rest = self.split(parameters)
            never = np.exp(np.minimum(np.log(expit(rest[kernel.NEVER])) - loglik, 0))
            onset[silent & (rng.random(count) < never) & self.never] = np.inf
            usual = kernel.LOG_LOG_2 - data.pace_design[silent] @ coefficients
            pace[silent] = rng.normal(usual, np.exp(rest[kernel.PACE_SPREAD]))
            results[:, draw] = onset, pace, loglik
        return results[0], results[1], results[2]

    def population(
        self, theta: np.ndarray, onset: np.ndarray, pace: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """New people with these designs, under one draw: their midpoint, onset and rate k."""
        of_onset, of_pace, rest = self.split(theta)
        spread, pace_sd = np.exp(rest[:2])
        rate = np.log(2) / np.exp(rng.normal(pace @ of_pace, pace_sd))
        if self.model == CENSORED:
            begins = rng.logistic(onset @ of_onset, spread / kernel.LOGISTIC_SD)
            begins[rng.random(len(begins)) < expit(rest[kernel.NEVER])] = np.inf
            return begins, begins, rate
        midpoint = rng.normal(onset @ of_onset, spread)
        scale = 0 if self.model == GROWTH else 1 / rest[kernel.SLOPE]
        return midpoint, rng.logistic(midpoint, scale), rate
