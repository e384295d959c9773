"""NUTS through `nutpie.compiled_pyfunc.from_pyfunc`, which is outside nutpie's public list."""

import numpy as np
import pytest
import xarray as xr

from lhm_helpers.numerics import sampling


def test_a_python_density_is_sampled_with_the_statistics_that_are_kept(monkeypatch):
    monkeypatch.setattr(sampling, "_USUAL", (100, 400, 0.8))
    mean, sd = np.array([1.0, -1.0]), np.array([0.5, 2.0])

    def density(point):
        return -(((point - mean) / sd) ** 2).sum() / 2, (mean - point) / sd**2

    def posterior(draws):
        return xr.Dataset({"x": (("chain", "draw", "place"), draws)})

    idata, diagnostics = sampling.sample_whitened(density, 2, posterior, np.random.default_rng(0))
    scores = (idata["posterior"]["x"].to_numpy().reshape(-1, 2) - mean) / sd
    assert diagnostics.meets()
    assert scores.mean(axis=0) == pytest.approx(0, abs=0.15)
    assert scores.std(axis=0) == pytest.approx(1, abs=0.15)
    assert set(idata["sample_stats"]) == {"diverging", "energy", "n_steps", "step_size"}
