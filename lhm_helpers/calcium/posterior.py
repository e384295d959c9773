"""Sampling the kernel's likelihoods, on the scale of their priors' normal scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from lhm_helpers.calcium import kernel
from lhm_helpers.calcium.likelihood import Likelihood
from lhm_helpers.calcium.priors import PER_SCORE, SCORES, Priors
from lhm_helpers.calcium.scans import Scans
from lhm_helpers.numerics.sampling import sample_density
from lhm_helpers.tasks import Store, map_tasks

# The scalar parameters that a model lacks. The last makes the share who never calcify zero.
_ABSENT = np.array([0, 0, 0, 1, -600, -600.0])
# The kernel is not asked about a parameter beyond this, whose exponential would be absurd.
_LARGEST = 50
_NOBODY = np.empty((0, 6))


class _Density:
    """A likelihood with its data and priors, as a function of normal scores z.

    Row j of `tables` is the prior's quantile function for parameter free[j], at `SCORES`. The
    other parameters keep their values in `fixed`.
    """

    def __init__(self, likelihood: Likelihood, scans: Scans, prior: Priors) -> None:
        self.model, self.data = likelihood.model, likelihood.arrays(scans)
        by_place = likelihood.quantiles(prior)
        self.free, self.tables = np.array(list(by_place)), np.array(list(by_place.values()))
        width = len(likelihood.onset.scale) + len(likelihood.pace.scale)
        self.fixed = np.append(np.zeros(width), _ABSENT)

        reaching_zero = [kernel.PACE_SPREAD, kernel.NOISE]
        if self.model != kernel.CENSORED:
            reaching_zero.append(kernel.SPREAD)
        self.spreads = np.isin(self.free - width, reaching_zero)

        # If a prior holds the spread of onset near zero, the data may still insist on one. The
        # search for the mode then needs a second start, at a spread of one year.
        starts, spread = np.zeros((2, len(self.free))), width + kernel.SPREAD
        starts[1, self.free == spread] = max(np.interp(np.log(0.1), by_place[spread], SCORES), 0)
        self.starts = np.unique(starts, axis=0)

    def theta(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's parameters at these scores, and the slope of each free one in its score."""
        place = (z - SCORES[0]) * PER_SCORE
        # `fmax` also takes NaN to the first cell.
        cell = np.fmin(np.fmax(place, 0), len(SCORES) - 2).astype(int)
        row = np.arange(len(self.free))
        rise = self.tables[row, cell + 1] - self.tables[row, cell]
        theta = np.tile(self.fixed, (*z.shape[:-1], 1))
        theta[..., self.free] = self.tables[row, cell] + rise * (place - cell)
        return theta, rise * PER_SCORE

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """The log posterior and its gradient."""
        theta, slopes = self.theta(z)
        if np.abs(theta[self.free]).max() < _LARGEST:
            loglik, scores = kernel.people_terms(
                self.model, theta, self.data, True, _NOBODY, _NOBODY
            )
            if np.isfinite(loglik) and np.isfinite(scores[self.free]).all():
                return loglik - z @ z / 2, scores[self.free] * slopes - z
        return -np.inf, slopes

    def batch(self, z: np.ndarray) -> np.ndarray:
        """The log posterior at each row."""
        theta, logliks = self.theta(z)[0], np.full(len(z), -np.inf)
        sane = np.abs(theta[:, self.free]).max(axis=1) < _LARGEST
        logliks[sane] = kernel.log_likelihoods(self.model, theta[sane], self.data)
        return np.where(np.isfinite(logliks), logliks - (z**2).sum(axis=1) / 2, -np.inf)


def _sample(
    part: Likelihood, scans: Scans, prior: Priors, rng: np.random.Generator, cores: int
) -> xr.DataTree:
    density, internal = _Density(part, scans, prior), {}

    def posterior(z: np.ndarray) -> xr.Dataset:
        theta, _ = density.theta(z)
        internal[part.prefix] = ("chain", "draw", "parameter"), theta
        return part.reported(theta)

    idata = sample_density(
        density, density.batch, density.starts, density.spreads, posterior, rng, cores
    )
    idata["internal"] = xr.Dataset(internal)
    return idata


def sample_parts(
    parts: Sequence[Likelihood],
    scans: Scans,
    prior: Priors,
    rng: np.random.Generator,
    cores: int,
) -> xr.DataTree:
    """The posterior of the product of these likelihoods. Its `internal` group is for the kernel.

    They share no parameter, so each is sampled alone. The longer chains are thinned to match.
    """
    each = [_sample(part, scans, prior, rng, cores) for part in parts]
    if len(each) == 1:
        return each[0]
    length = min(tree["posterior"].sizes["draw"] for tree in each)

    groups = {}
    for name in ("posterior", "internal", "sample_stats"):
        thinned = []
        for group in (tree.children[name].to_dataset() for tree in each):
            kept = np.linspace(0, group.sizes["draw"] - 1, length).astype(int)
            if name == "sample_stats":
                # A kept draw answers for any divergence among the draws that it stands for.
                diverged = np.logical_or.reduceat(group["diverging"].to_numpy(), kept, axis=1)
                thinned.append(xr.Dataset({"diverging": (("chain", "draw"), diverged)}))
            else:
                thinned.append(group.isel(draw=kept).assign_coords(draw=range(length)))
        groups[name] = thinned[0] | thinned[1] if name == "sample_stats" else xr.merge(thinned)
    return xr.DataTree.from_dict(groups)


def stored_parts(
    parts: Sequence[Likelihood],
    scans: Scans,
    prior: Priors,
    rng: np.random.Generator,
    cores: int,
    store: Store,
) -> xr.DataTree:
    """`sample_parts`, but taken from the store if it has been done before."""
    if store is None:
        return sample_parts(parts, scans, prior, rng, cores)

    def sample(*_: object) -> dict[str, Any]:
        groups = sample_parts(parts, scans, prior, rng, cores).children
        return {name: group.to_dataset().to_dict(data="array") for name, group in groups.items()}

    # A design's formula does not hash alike in two processes, so the key is of plain values.
    designs = [(each.design.values, each.names) for each in (parts[0].onset, parts[0].pace)]
    densities = [vars(_Density(part, scans, prior)) for part in parts]
    key = densities, designs, rng.bit_generator.state
    (groups,) = map_tasks(sample, key, [None], label="Sampling", jobs=1, store=store)
    return xr.DataTree.from_dict(
        {name: xr.Dataset.from_dict(each) for name, each in groups.items()}
    )
