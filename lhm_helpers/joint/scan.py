"""`scan_markers`: one joint model for each of many markers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import ROLES, Cohort, require_roles
from lhm_helpers.cohort.covariates import hazard_terms
from lhm_helpers.cohort.describe import EVERYONE, strata_of
from lhm_helpers.cohort.design import Covariates, Terms
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.periods import refuse_clock
from lhm_helpers.cohort.privacy import of_large_groups
from lhm_helpers.cohort.small_categories import merge_small_categories
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError, require_choice
from lhm_helpers.joint import tables
from lhm_helpers.joint.assumptions import LINEAR, PROPORTIONAL, terms_of
from lhm_helpers.joint.engine.model import CAUSES
from lhm_helpers.joint.fit import fit_plan
from lhm_helpers.joint.fitted import MarkerFit
from lhm_helpers.joint.joint_fit import JointFit
from lhm_helpers.joint.preparing.options import Options
from lhm_helpers.joint.preparing.plan import Plan, covariates_of, selected
from lhm_helpers.joint.transforms import Transform, scale_of, transform_steps, transformed
from lhm_helpers.tasks import Store, map_tasks

_IF_NEEDED = "The following applies only if the fit had no estimates without it."
_COLUMNS = [
    *["marker", "stratum", "term", "estimate", "se", "hazard_ratio", "lower", "upper", "p", "q"],
    *["status", "sd", "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd"],
    *["people", "visits", "events", "notes", "part", "cause", "p_marker", "aic", "bic"],
]
_TESTS = {PROPORTIONAL: "p_proportional", LINEAR: "p_linear"}


@dataclass(frozen=True)
class Recipe:
    """A model without its marker. With `detail`, it gives every term, and more tests."""

    covariates: Terms
    hazard: Terms
    options: Options
    transform: Transform
    detail: bool

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        covariates: Covariates = "time",
        hazard: Covariates = None,
        *,
        model: Literal["joint", "shared"] = "joint",
        transform: Transform = None,
        detail: bool = False,
        **given: Any,
    ) -> Self:
        """Check once whatever would be wrong for every marker."""
        require_roles(cohort, "A joint model", *ROLES)
        require_choice("model", model, ["joint", "shared"])
        for name in given:
            require_choice("option", name, [each.name for each in fields(Options)][1:])
        given = {name: value for name, value in given.items() if value is not None}
        if model == "shared" and "association" in given:
            raise InputError("The shared-effects model does not take association.")
        options = Options(shared=model == "shared", **given)
        if options.errors == "correlated":
            raise InputError("A scan fits one marker at a time, so errors cannot be correlated.")
        sides = Terms.of(covariates), hazard_terms(hazard)
        for name in covariates_of(cohort, options, *sides):
            refuse_clock(cohort, cohort.covariate(name))
        transform_steps(transform)
        return cls(*sides, options, transform, detail)

    def names(self, cohort: Cohort) -> list[str]:
        """The covariates of every part of the model."""
        return covariates_of(cohort, self.options, self.covariates, self.hazard)

    def require_linked(self, markers: Sequence[str]) -> None:
        """Refuse settings for other markers than these, and a marker with nothing to estimate."""
        transforms = self.transform if isinstance(self.transform, Mapping) else ()
        self.options.require_markers(markers, *transforms)
        if not all(map(self.options.associations, markers)):
            raise InputError("A scan is of associations, so none of them can be 'none'.")

    def everyone(self, cohort: Cohort) -> Cohort:
        """The cohort with any people who have no visit, if the model follows them."""
        return cohort.with_unvisited() if self.options.at_risk_from == "entry" else cohort

    def plan(self, cohort: Cohort, marker: str) -> Plan:
        """For a marker that has already been transformed."""
        own = {name: self.options.of(marker, name) for name in ("association", "random", "family")}
        return Plan.of(cohort, (marker, self.covariates), self.hazard, replace(self.options, **own))

    def fit(self, cohort: Cohort, marker: str) -> MarkerFit:
        """The fit to such a marker. It raises no warning."""
        return fit_plan(self.plan(cohort, marker))

    def without(self, cohort: Cohort, names: Sequence[str]) -> Self:
        """The same model, less the terms that use any of these columns."""
        headings, options = set(map(cohort.heading, names)), self.options

        def unwanted(column: str) -> bool:
            return cohort.heading(column) in headings

        if options.baseline_by is not None and unwanted(options.baseline_by):
            options = replace(options, baseline_by=None)
        if options.association_by is not None:
            options = replace(options, association_by=options.modifiers.without(unwanted))
        covariates, hazard = self.covariates.without(unwanted), self.hazard.without(unwanted)
        return replace(self, covariates=covariates, hazard=hazard, options=options)

    def rows(self, cohort: Cohort, marker: str, people: np.ndarray) -> list[dict[str, Any]]:
        """A row for each association, among some of the people. Failure is a `status`.

        A category that is small or absent among them can leave the fit without a maximum. The fit
        is then made again with such categories merged.
        """
        names, rule = self.names(cohort), self.options
        try:
            cohort = replace(
                transformed(cohort, marker, transform_steps(self.transform, marker)), notes=()
            )
            measured = Marker(cohort.heading(marker), may_be_censored=True)
            sample = selected(cohort, [measured], names, rule, {})
        except InputError as error:
            return self._refused(marker, error)
        usable = np.intersect1d(sample.position, people)
        merged, left_out = merge_small_categories(cohort, names, np.isin(cohort.person, usable))
        # The note is the same whether or not the first fit fails, which would tell their outcomes.
        notes = [_IF_NEEDED, *merged.notes] if merged.notes else []
        rows = self._attempt(_among(cohort, people), marker, notes)
        if merged.notes and rows[0]["status"] != "ok":
            rows = self.without(cohort, left_out)._attempt(_among(merged, people), marker, notes)
        return [{"people": len(usable)} | row for row in rows]

    def _refused(self, marker: str, error: InputError) -> list[dict[str, Any]]:
        row = {"part": "association", "cause": CAUSES[0], "status": error.reason}
        return [row | {"term": each.name} for each in self.options.associations(marker)]

    def _attempt(self, cohort: Cohort, marker: str, notes: list[str]) -> list[dict[str, Any]]:
        try:
            fit = self.fit(cohort, marker)
        except InputError as error:
            return self._refused(marker, error)
        facts = {"people": fit.people, "visits": fit.visits, "events": fit.events}
        ratios = fit.hazard_ratios()
        table = ratios.assign(status=fit.status, notes="", **facts)
        if fit.converged:
            overall = fit.wald_test("association").loc[0, "p"]
            remarks = " ".join([*fit.notes, *notes])
            table = table.assign(notes=remarks, aic=fit.aic, bic=fit.bic, p_marker=overall)
        if not self.detail:
            return table[table["part"] == "association"].to_dict("records")
        if fit.converged and isinstance(fit, JointFit):
            tested_as = table["term"].replace(terms_of(fit.model.risk.design))
            tests = fit.assumption_tests().pivot(
                index=["cause", "term"], columns="assumption", values="p"
            )
            table = table.join(tests.rename(columns=_TESTS), on=[table["cause"], tested_as])
        return table.assign(behind=ratios.people_behind()).to_dict("records")

    def slim(self, cohort: Cohort) -> Cohort:
        """The cohort with only the columns that the model uses, to send to other processes."""
        return cohort.with_only(["time", *self.names(cohort)])


def _among(cohort: Cohort, people: np.ndarray) -> Cohort:
    """Some of the people. All of them keep the record of those who had no usable visit."""
    everyone = np.array_equal(people, np.arange(len(cohort.people)))
    return cohort if everyone else cohort.take(people)


def marker_names(cohort: Cohort, markers: str | Sequence[str]) -> list[str]:
    """The markers, each of which must be a column, named once."""
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names or len(set(map(cohort.heading, names))) < len(names):
        raise InputError("Name at least one marker, and each only once.")
    cohort.refuse_codes(*names)
    return names


def _strata(
    cohort: Cohort, recipe: Recipe, strata: str | Sequence[str] | None
) -> list[tuple[str, np.ndarray, Recipe]]:
    groups = [(EVERYONE, np.arange(len(cohort.people)), recipe)]
    for name in [strata] if isinstance(strata, str) else strata or []:
        within = recipe.without(cohort, [name])
        groups += [(label, people, within) for label, people in strata_of(cohort, name).items()]
    return groups


def _scan_one(
    cohort: Cohort, task: tuple[pd.Series, np.ndarray, Recipe], rng: np.random.Generator
) -> list[dict[str, Any]]:
    values, people, recipe = task
    return recipe.rows(cohort.with_column(values.name, values.array), values.name, people)


def scan_markers(
    cohort: Cohort,
    markers: str | Sequence[str],
    covariates: Covariates = "time",
    hazard: Covariates = None,
    *,
    strata: str | Sequence[str] | None = None,
    jobs: int | None = None,
    store: Store = None,
    **model: Any,
) -> Table:
    """Fit a joint model to each marker, for everyone and within strata, on all cores.

    Args:
        markers: Column names. They may hold any characters, and are never evaluated.
        covariates: The terms of every marker's trajectory, as a formula or a list of columns.
        hazard: The terms of the hazard, likewise.
        strata: Columns whose groups are also analysed apart, without the terms that use them.
        jobs: How many cores to use.
        store: A folder in which finished fits are kept, so that an interrupted scan resumes.
        **model: The options of `fit_joint`. `model="shared"` uses `fit_shared_effects`. `transform`
            is as in `transformed`, and applies to each marker before it is stratified.
            `detail=True` adds a row for every `part`, term and `cause`, and the `assumption_tests`
            as `p_proportional` and `p_linear`.

    Returns:
        A row for each marker, stratum and association (`term`). `estimate` and `se` are the log
        hazard ratio per unit; `hazard_ratio`, `lower` and `upper` its ratio with a 95% interval,
        and likewise `..._per_sd`. `q` is the Benjamini-Hochberg adjusted p value over the
        markers that were fitted, within a stratum and term. `status` is "ok", or says why that
        marker has no estimates. If a fit fails where a category has under ten people, it is made
        again with that category merged into others. `notes` names such categories.
        `p_marker` tests all of a marker's associations at once, and `aic` and `bic` are its fit's.

    Examples:
        >>> cohort = lhm.read_cohort(
        ...     lhm.example("joint") / "one_marker.csv",
        ...     id="id", time="time", event_time="event_time", event="event",
        ... )
        >>> scan = lhm.scan_markers(cohort.take(range(300)), ["y"], strata="male", jobs=1)
        >>> scan[["marker", "stratum", "status"]]
          marker stratum status
        0      y     all     ok
        1      y  male=0     ok
        2      y  male=1     ok
    """
    from scipy.stats import false_discovery_control

    recipe = Recipe.of(cohort, covariates, hazard, **model)
    cohort, names = recipe.everyone(cohort), marker_names(cohort, markers)
    recipe.require_linked(names)
    groups = _strata(cohort, recipe, strata)
    cases = [(marker, *group) for marker in names for group in groups]
    tasks = [(cohort.column(marker), people, within) for marker, _, people, within in cases]
    results = map_tasks(_scan_one, recipe.slim(cohort), tasks, label="Fits", jobs=jobs, store=store)
    rows = [
        {"marker": marker, "stratum": stratum, **row}
        for (marker, stratum, *_), found in zip(cases, results, strict=True)
        for row in found
    ]
    table = pd.DataFrame(rows).reindex(columns=[*_COLUMNS, *_TESTS.values(), "behind"])
    behind = table.pop("behind").fillna(table["people"]).fillna(0).to_numpy()
    table = table if recipe.detail else table[_COLUMNS]
    is_link = table["part"].str.endswith("association")
    fitted = table[is_link & (table["status"] == "ok")].groupby(["stratum", "part", "term"])["p"]
    table["q"] = fitted.transform(false_discovery_control)
    table["notes"] = table["notes"].astype(object).fillna("")
    table = table.astype(dict.fromkeys(["people", "visits", "events"], "Int64"))
    caption = "Hazard ratios for each marker"
    scales = {scale_of(transform_steps(recipe.transform, name)) for name in names}
    if any(scales):
        caption += f" ({scales.pop() if len(scales) == 1 else 'on its transformed scale'})"
    shared, terms = (
        recipe.options.shared,
        table.loc[table["part"] == "association", "term"].unique(),
    )
    if shared:
        caption += f", from each person's own {' and '.join(terms)}"
    caption += ", with 95% intervals."
    if shared and "slope" in terms:
        caption += " The slope's is for the change that it makes over the mean follow-up."
    layout = tables.shared_effects if shared else tables.associations
    return Table.of(table, partial(tables.with_failures, caption), layout, lambda: behind)


def strongest_marker(scan: pd.DataFrame) -> str:
    """Find the marker of a scan with the least p value in the whole cohort.

    Returns:
        Its name, or that of the first marker if none has an estimate from ten people.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> lhm.strongest_marker(lhm.scan_markers(cohort.take(range(300)), ["y"]))
        'y'
    """
    large = of_large_groups(scan)
    fitted = large[(large["stratum"] == EVERYONE) & (large["status"] == "ok")]
    fitted = fitted[fitted["part"] == "association"]
    return (fitted.sort_values("p", kind="stable") if len(fitted) else scan)["marker"].iloc[0]
