"""`bootstrap_markers`: resample whole families, as Arbeev et al. did."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, require_roles, resample
from lhm_helpers.cohort.design import Covariates
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError
from lhm_helpers.joint import tables
from lhm_helpers.joint.scan import Recipe, marker_names
from lhm_helpers.numerics.uncertainty import MOST_FAILED, Uncertainty, check_draws
from lhm_helpers.tasks import Store, map_tasks


def _refit(
    shared: tuple[Cohort, Recipe, list[str]], redraw: bool, rng: np.random.Generator
) -> list[dict[str, Any]]:
    cohort, recipe, markers = shared
    people = np.arange(len(cohort.people))
    if redraw:
        people = resample(cohort.people, rng)
        cohort = replace(cohort, people=cohort.people.drop(columns="cluster"))
        # A resample has the design of the cohort, however many events it happens to lose.
        options = recipe.options
        if options.at_risk_from is None and not options.as_published:
            recipe = replace(recipe, options=replace(options, at_risk_from="first_measurement"))
    return [
        {"marker": name, **row} for name in markers for row in recipe.rows(cohort, name, people)
    ]


def bootstrap_markers(
    cohort: Cohort,
    markers: str | Sequence[str],
    covariates: Covariates = "time",
    hazard: Covariates = None,
    *,
    draws: int = 100,
    seed: int = 0,
    jobs: int | None = None,
    store: Store = None,
    **model: Any,
) -> Table:
    """Refit each marker's model to cohorts of clusters drawn with replacement.

    The cohort needs `cluster`, with at least 30 of them. Every marker sees the same `draws`
    resamples. The other arguments are those of `scan_markers`.

    Returns:
        A row for each marker and association. `estimate` is from the cohort itself, `se` is the
        spread of the refits, and `hazard_ratio`, `lower` and `upper` (95%) follow from the two.
        `median`, `least` and `greatest` describe the refits' hazard ratios, as in the paper.
        `failed` counts the refits without estimates; above 5% the row has no `se`.
        `sandwich_se` is the fit's own standard error, and `people` how many it used.

    Examples:
        >>> from lhm_helpers.synthetic.one_marker import OneMarker
        >>> visits = OneMarker(people=200, family_size=4).simulate(0)
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(visits, **roles, cluster="family")
        >>> table = lhm.bootstrap_markers(cohort, "y", draws=10, jobs=1)
        >>> table[["marker", "draws", "status"]]
          marker  draws status
        0      y     10     ok
    """
    require_roles(cohort, "The family bootstrap", "cluster")
    check_draws(draws, cohort.people)
    recipe, names = Recipe.of(cohort, covariates, hazard, **model), marker_names(cohort, markers)
    recipe.require_linked(names)
    if recipe.detail:
        raise InputError("The bootstrap is of the associations alone, so it does not take detail.")
    cohort = recipe.everyone(cohort)
    slim = recipe.slim(cohort)
    for name in names:
        slim = slim.with_column(cohort.heading(name), cohort.column(name).array)
    first, *refits = map_tasks(
        _refit,
        (slim, recipe, names),
        [False, *[True] * draws],
        label="Bootstrap",
        seed=seed,
        jobs=jobs,
        store=store,
    )
    table = pd.DataFrame(first).rename(columns={"se": "sandwich_se"})
    table = table.reindex(columns=["marker", "term", "estimate", "status", "sandwich_se", "people"])
    found = [{(row["marker"], row["term"]): row.get("estimate") for row in rows} for rows in refits]
    rows = list(zip(table["marker"], table["term"], strict=True))
    again = pd.DataFrame([[each.get(row) for row in rows] for each in found], dtype=float)
    table["draws"], table["failed"] = draws, again.isna().sum()
    unsteady = (table["status"] == "ok") & (table["failed"] > MOST_FAILED * draws)
    table.loc[unsteady, "status"] = "too many refits failed"
    again.loc[:, table["status"] != "ok"] = np.nan
    table["se"] = again.std()
    ends = Uncertainty(np.empty(0), clusters=cohort.people["cluster"].nunique()).interval(
        table["estimate"], table["se"]
    )
    logs = {"hazard_ratio": table["estimate"], "lower": ends[0], "upper": ends[1]}
    logs |= {"median": again.median(), "least": again.min(), "greatest": again.max()}
    with np.errstate(over="ignore"):
        table = table.assign(**{name: np.exp(value) for name, value in logs.items()})
    ours = ["marker", "term", "estimate", "se", *logs, "draws", "failed", "status"]
    caption = f"Standard errors of the log hazard ratio, with {draws} bootstrap refits."
    return Table.of(
        table[[*ours, "sandwich_se", "people"]],
        partial(tables.with_failures, caption),
        tables.bootstrap,
    )
