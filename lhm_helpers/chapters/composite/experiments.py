"""The composite chapter's coverage study, and the closed form that its fit is checked against."""

from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.reading.read import read_cohort
from lhm_helpers.composite.fit import CompositeFit, fit_composite
from lhm_helpers.errors import without_fit_warnings
from lhm_helpers.synthetic import ageing
from lhm_helpers.tasks import Store, map_tasks

VERSIONS = {"Our default": False, "As published": True}


def fit_synthetic(visits: pd.DataFrame, **options: Any) -> CompositeFit:
    """The chapter's model, for any cohort from the simulator."""
    usual: dict[str, Any] = {"ordinal": ageing.LEVELS, "higher_is_better": ageing.HIGHER_IS_BETTER}
    cohort = read_cohort(visits, id="id", time="time")
    return fit_composite(cohort, ageing.OUTCOMES, ageing.PREDICTORS, **usual | options)


def _one_cohort(people: int, _: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    visits, rows = ageing.Ageing(people, second=0).simulate(rng), []
    truth = ageing.truth(visits)
    for version, as_published in VERSIONS.items():
        with without_fit_warnings():
            fit = fit_synthetic(visits, as_published=as_published, seed=rng)
        weights = fit.summary().query("part == 'weight'").set_index("term")
        real = np.array([truth["weight", name] for name in weights.index])
        covered = (weights["lower"] <= real) & (real <= weights["upper"])
        rows.append({"version": version, "status": fit.status} | covered.to_dict())
    return rows


def weight_coverage(cohorts: int, people: int, seed: int, store: Store) -> pd.DataFrame:
    """For each rank-1 cohort and version, whether each weight's interval covered the truth."""
    results = map_tasks(
        _one_cohort, people, range(cohorts), label="Cohorts", seed=seed, store=store
    )
    return pd.DataFrame(row for rows in results for row in rows)


def closed_form(x: np.ndarray, y: np.ndarray, rank: int) -> np.ndarray:
    """The reduced-rank coefficients of centred, complete data (Izenman 1975).

    Each outcome is weighted by its own residual variance. The least-squares coefficients are then
    projected on the leading principal axes of the fitted values.
    """
    whole = np.linalg.lstsq(x, y)[0]
    sd = (y - x @ whole).std(axis=0)
    axes = np.linalg.svd(x @ whole / sd, full_matrices=False)[2][:rank]
    return whole / sd @ axes.T @ axes * sd
