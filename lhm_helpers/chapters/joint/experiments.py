"""The joint chapter's simulation studies."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.joint.scan import Recipe
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.tasks import Store, map_tasks

# Relatives resemble each other in the marker and in their risk, but the marker is harmless.
RELATIVES = OneMarker(
    people=1000, visits=3, gap=4, rate=0.05, value=0, family_size=10, family_share=0.6, frailty=0.8
)


def _with_and_without_families(
    settings: OneMarker, _: int, rng: np.random.Generator
) -> list[dict[str, object]]:
    visits, rows = settings.simulate(rng), []
    for method, roles in [("Ignoring families", {}), ("Sandwich", {"cluster": "family"})]:
        cohort = standard_cohort(visits, **roles)
        fit = Recipe.of(cohort, "time + age + male", "age + male").fit(cohort, "y")
        rows.append({"method": method, **fit.row("association", "value")})
    return rows


def family_coverage(cohorts: int, seed: int, store: Store = None) -> pd.DataFrame:
    """How often 95% intervals hold the true association of zero. A failed fit counts as a miss."""
    results = map_tasks(
        _with_and_without_families,
        RELATIVES,
        range(cohorts),
        label="Cohorts",
        seed=seed,
        store=store,
    )
    fits = pd.DataFrame([row for rows in results for row in rows])
    fits["covers"] = (fits["lower"] <= RELATIVES.value) & (fits["upper"] >= RELATIVES.value)
    table = fits.groupby("method").agg(
        cohorts=("covers", "size"),
        failed=("estimate", lambda values: values.isna().sum()),
        spread_of_estimates=("estimate", "std"),
        mean_se=("se", "mean"),
        coverage=("covers", "mean"),
    )
    table["coverage_error"] = np.sqrt(table["coverage"] * (1 - table["coverage"]) / cohorts)
    return table.reset_index()
