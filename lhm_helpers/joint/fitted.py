"""What a fitted joint model and a fitted shared-effects model both offer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT
from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.privacy import has_factor, rounded_inwards
from lhm_helpers.display.checks import Check
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError, as_list, listing, require_choice, suggestion
from lhm_helpers.joint import courses, tables
from lhm_helpers.joint.engine.baseline import Baseline, Curves
from lhm_helpers.joint.engine.model import CAUSES, PREFIXES, Model
from lhm_helpers.joint.engine.penalty import Penalty
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.joint.estimates import estimates
from lhm_helpers.joint.preparing.plan import WILD, Plan
from lhm_helpers.joint.result import NewtonFit
from lhm_helpers.joint.summary import association_terms, named, part_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lhm_helpers.display.figures import Given

_EVENTS_A_TERM = 10


@dataclass(frozen=True, repr=False, eq=False)
class MarkerFit(NewtonFit):
    """Mixed models and a hazard, fitted together.

    Attributes:
        degrees_of_freedom: The number of parameters, less what any penalty takes from them.
        integration_error: How far the last, finer rule moved the estimates, in standard errors.
        undetermined: The `part` and `term` of each row that owes more to a penalty than to the
            data.
    """

    plan: Plan
    model: Model
    baseline: Baseline
    rule: Rule
    penalty: Penalty
    degrees_of_freedom: float
    integration_error: float
    undetermined: tuple[tuple[str, str], ...]

    @property
    def nodes(self) -> int:
        """The size of the Gauss-Hermite rule that it needed."""
        return self.rule.nodes

    @property
    def aic(self) -> float:
        """Akaike's information criterion, on the effective degrees of freedom."""
        return 2 * (self.degrees_of_freedom - self.loglik)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of people as the sample size."""
        return float(np.log(self.people) * self.degrees_of_freedom - 2 * self.loglik)

    def _spreads(self, marker: int) -> dict[str, float]:
        """For each kind of association, the SD that its hazard ratio is given for."""
        model, sample = self.model, self.sample
        each, own = model.trajectories[marker], model.effects[marker]
        root = each.y_scale * model.root(self.point)[own]
        follow_up = float((sample.exit - model.clock.zero).mean())
        if self.plan.options.shared:
            at_zero = model.covariance(self.point, model.clock.zero)
            intercept, slope = np.sqrt(np.append(np.diag(at_zero), 0.0)[:2])
            return {"intercept": intercept, "slope": slope * follow_up}
        # A marker with no scale of its own, or with much of it hidden, has only the model's SD.
        level = float(np.linalg.norm(root[0]))
        if each.family.name in ("normal", "t"):
            level = float(np.nanstd(sample.by_marker[marker], ddof=1))
        slope = float(np.linalg.norm(root[1:2]))
        if each.curve is not None:
            rise = np.diff(
                each.on(sample)(np.zeros(2, int), courses.usual_times(sample)[[0, -1]]), axis=0
            )
            span = np.ptp(courses.usual_times(sample)) / model.clock.scale
            slope = float(np.linalg.norm(rise[0, : len(root)] @ root)) / span
        slope /= model.clock.scale
        return {"value": level, "mean": level, "area": level * follow_up, "slope": slope}

    def standard_deviations(self) -> dict[str, float]:
        """What "per standard deviation" refers to. None of them depends on the unit of time.

        Returns:
            For `value` and `mean`, the SD of the measurements; or if they are not normal or t, that
            of people's levels. For `slope`, that of people's slopes. For `area`, the first times
            the mean follow-up. In a shared-effects model, the SD of the random `intercept`, and
            that of the random `slope` times the mean follow-up.
        """
        return {
            named(self.model, each, kind): sd
            for k, each in enumerate(self.model.trajectories)
            for kind, sd in self._spreads(k).items()
        }

    @property
    def _wild(self) -> dict[str, int]:
        """For each marker with any, how many wild values were set aside."""
        counts = self.plan.unusable.get(WILD, np.empty((0, 0))).sum(axis=0)
        each = zip(self.model.trajectories, counts, strict=False)
        return {own.marker.name: int(count) for own, count in each if count}

    def wild_values(self) -> pd.DataFrame:
        """The measurements that were set aside because they distort the fit.

        Returns:
            For each: its `row` in the source, `id`, `marker`, `time` and `value`.
        """
        cohort, markers = self.plan.cohort, [each.marker for each in self.model.trajectories]
        visit, marker = np.nonzero(self.plan.unusable.get(WILD, np.empty((0, 0))))
        values = np.column_stack([each.values(cohort) for each in markers])
        found = {"marker": [markers[k].name for k in marker], "time": cohort.time[visit]}
        table = cohort.left_out(visit, WILD)[["row", "id"]]
        return table.assign(**found, value=values[visit, marker])

    def _remarks(self) -> list[str]:
        model, notes = self.model, list(self.plan.notes)
        kinds = {kind.name for each in model.trajectories for kind in each.associations}
        if model.clock.zero and {"area", "mean", "intercept"} & kinds:
            zero, _ = rounded_inwards(model.clock.zero, self.sample.exit.max())
            notes.append(
                f"Time 0 is long before anyone is seen, so the association counts from the "
                f"earliest entry, at about time {zero:g}."
            )
        if any(len(each.effects) > 1 and not each.trend.timed for each in model.trajectories):
            notes.append(
                "The trajectory has no term in time, so its slopes are taken to average 0."
            )
        if self.plan.options.shared and isinstance(self.baseline, Curves):
            notes.append(
                "The baseline hazard is a penalised spline, since steps cannot serve here."
            )
        if model.changing:
            notes.append(
                f"These change, and hold each value until the next: {listing(model.changing)}. A "
                "prediction holds the last. If the marker prompts a change, such as a drug, its "
                "hazard ratio is not a causal effect."
            )
        if self.penalty.on_covariance:
            terms = listing(f"{part} {term}" for part, term in self.undetermined) or "none"
            notes.append(
                "The random effects' covariance has a weak penalty. Rows that the data alone "
                f"cannot determine: {terms}."
            )
        if self.plan.options.ridge:
            notes.append("The ridge shrinks the associations, and their intervals, towards zero.")
        notes += super()._remarks()
        if self._wild:
            counts = listing(f"{count:,} of {name}" for name, count in self._wild.items())
            notes.append(
                f"Values far beyond all the others distort the fit, and are set aside: {counts}. "
                "wild_values() names their rows. If they are real, set keep_wild, or family to 't'."
            )
        return notes

    def _doubtful(self) -> bool:
        return super()._doubtful() or bool(self._wild)

    def _evidence(self) -> str:
        return f"{super()._evidence()}, integration error {self.integration_error:.2f} SEs"

    def _designs(self) -> dict[str, tuple[Design, pd.DataFrame, str]]:
        model, sample, designs = self.model, self.sample, {}
        for each in model.trajectories:
            change = f"Change in {sample.whole.label(each.marker.name)}"
            design = each.trend.design
            designs[part_of(model, each)] = design, sample.visit_frame(design.terms), change
        units, risk = ["Log hazard ratio", "Competing log hazard ratio"], model.risk.design
        for prefix, unit in zip(PREFIXES[: model.causes], units, strict=False):
            designs[f"{prefix}hazard"] = risk, sample.frame(risk.terms), unit
        return designs

    def _checks(self) -> list[Check]:
        terms = max(self.model.links[-1].stop + len(self.model.risk), 1)
        checks = [
            Check(
                "Events",
                f"The hazard has {self.events / terms:.1f} events for each term; the limit is "
                f"{_EVENTS_A_TERM}.",
                self.events >= _EVENTS_A_TERM * terms,
                "Hazard ratios may be exaggerated. Use fewer covariates.",
            )
        ]
        lost = int((self.sample.lost_events()["event"] == EVENT).sum())
        if lost:
            found = (
                f"The fit loses {lost / (self.events + lost):.1%} of the events; the limit is 10%."
            )
            advice = "Those left out may differ from the rest."
            checks.append(Check("Events used", found, lost <= (self.events + lost) / 10, advice))
        if self._wild:
            found = f"Wild values that were set aside: {sum(self._wild.values()):,}."
            checks.append(
                Check("Values set aside", found, False, "Look them up, and correct them.")
            )
        return [*checks, *super()._checks()]

    def hazard_ratios(self) -> Table:
        """Every term of every cause's hazard as a hazard ratio, with a Wald test.

        Returns:
            A row for each `cause`, `part` and `term`, the event's associations first: the log
            ratio's `estimate` and `se`; `hazard_ratio`, `lower` and `upper` (95%) per unit; `p`;
            and for an association `sd`, with the same three ratios as `..._per_sd`.
        """
        model, summary = self.model, self.summary()
        parts = {
            f"{prefix}{part}": cause
            for prefix, cause in zip(PREFIXES, CAUSES, strict=True)
            for part in ("association", "hazard")
        }
        rows = pd.concat([summary[summary["part"] == part] for part in parts])
        sd = np.full(len(rows), np.nan)
        if self.converged:
            spreads = [
                self._spreads(k)[kind.name]
                for k, each in enumerate(model.trajectories)
                for kind in each.associations
            ]
            of_links = np.tile(np.repeat(spreads, len(model.modifiers)), model.causes)
            sd[rows["part"].str.endswith("association")] = of_links
        table = rows[["term", "estimate", "se"]].copy()
        ends = {"hazard_ratio": rows["estimate"], "lower": rows["lower"], "upper": rows["upper"]}
        with np.errstate(over="ignore"):
            table = table.assign(**{name: np.exp(value) for name, value in ends.items()})
            table = table.assign(p=self.uncertainty.p_value(rows["estimate"], rows["se"]), sd=sd)
            per_sd = {f"{name}_per_sd": np.exp(value * sd) for name, value in ends.items()}
        table = table.assign(**per_sd, part=rows["part"], cause=rows["part"].map(parts))
        return Table.of(
            table.reset_index(drop=True),
            tables.hazard_ratios_caption,
            tables.hazard_ratios,
            lambda: self._people_by_term()[rows.index].to_numpy(),
        )

    def wald_test(self, part: str, terms: str | Sequence[str] | None = None) -> Table:
        """Test that several rows of the summary are all zero. With clusters the test is robust.

        Args:
            part: A part of the summary, such as "association" or "hazard".
            terms: Some of its terms; by default, all. A column stands for every term that uses it,
                and one of several markers for all its associations.

        Returns:
            One row: the `part`, the `terms` tested, the chi-square `statistic`, its `df` and `p`.
        """
        self.require_converged()
        require_choice("part", part, self.table["part"].unique())
        known = self.table.loc[self.table["part"] == part, "term"]
        chosen = pd.Series(terms is None, known.index)
        markers = dict(zip(association_terms(self.model), self._marker_of_each_link(), strict=True))
        for name in as_list("terms", terms):
            matches = (known == name) | has_factor(known, name) | (known.map(markers) == name)
            if not matches.any():
                raise InputError(f"The {part} part has no term {name!r}. {suggestion(name, known)}")
            chosen |= matches
        rows = self.table.loc[known.index[chosen]]
        if rows.empty:
            raise InputError("Name at least one term to test.")
        statistic, p = self.uncertainty.wald(rows["estimate"].to_numpy(), self.slopes[rows.index])
        found = {"part": part, "terms": ", ".join(rows["term"]), "statistic": statistic}
        table = pd.DataFrame([found | {"df": len(rows), "p": p}])
        return Table.of(table, "A Wald test that these terms are all zero.", tables.wald)

    def _marker_of_each_link(self) -> list[str]:
        each = zip(self.model.trajectories, self.model.links, strict=True)
        return [own.marker.name for own, links in each for _ in range(links.start, links.stop)]

    def without_association(self) -> Self:
        """Fit the same model to the same rows, with no link between the markers and the hazard.

        Returns:
            A fit to give to `compare_fits`.
        """
        structure = self.plan.structure
        unlinked = tuple(replace(each, associations=()) for each in structure.courses)
        structure = replace(structure, courses=unlinked, modifiers=Terms("1"))
        plan = replace(
            self.plan, structure=structure, options=replace(self.plan.options, ridge=0.0)
        )
        fields = estimates(plan, getattr(self.baseline, "smoothing", None))
        return replace(self, title=f"{self.title}, with no association", **fields)

    def mean_trajectories(
        self, by: str | None = None, times: Sequence[float] | None = None
    ) -> Table:
        """Each marker's fitted mean over time, as it would be if nobody had the event or left.

        The mean is over the people's own first covariates, or those of 2,000 of them.

        Args:
            by: A covariate of the trajectory. Everyone is given each of its usual values in turn.
            times: By default, 21 over the time in which people were measured.

        Returns:
            A row for each `marker`, `group` and `time`: `estimate`, `se`, `lower` and `upper`
            (95%). For a yes/no marker or a count they are on the scale of its link.
        """
        self.require_converged()
        model, sample = self.model, self.sample
        at = courses.usual_times(sample) if times is None else np.atleast_1d(times).astype(float)
        curves = [
            pd.DataFrame({"marker": each.marker.name, "group": group, "time": at}).assign(
                **self._combined(
                    part_of(model, each),
                    each.trend.names,
                    courses.mean_rows(each, sample, fixed, at),
                )
            )
            for each in model.trajectories
            for group, fixed in courses.groups_by(model, sample, by).items()
        ]
        return Table.of(pd.concat(curves, ignore_index=True), "Fitted means, with 95% intervals.")

    def plot_trajectories(
        self, by: str | None = None, time_unit: str | None = None, axes: "Given" = None
    ) -> "list[Axes]":
        """Draw `mean_trajectories`.

        Returns:
            An axis for each marker, which are new unless `axes` gives them.
        """
        from lhm_helpers.joint.plots import plot_trajectories

        return plot_trajectories(
            self.mean_trajectories(by), self.model, self.sample, time_unit, axes
        )

    def person_effects(self) -> pd.DataFrame:
        """Estimate each person's random effects from their measurements and their outcome.

        Returns:
            For each `id`, the posterior mean of each effect, such as `intercept` and `slope`, and
            its SD as `intercept_sd`. With several markers, each name begins with its marker's.
        """
        self.require_converged()
        return courses.person_effects(self.model, self.baseline, self.sample, self.point, self.rule)


@dataclass(frozen=True, repr=False, eq=False)
class SharedEffectsFit(MarkerFit):
    """The result of `fit_shared_effects`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_shared_effects(cohort, "y ~ time", hazard="age")
        >>> fit.summary()["part"].unique().tolist()
        ['association', 'marker', 'hazard', 'variance']
        >>> bool(fit.hazard_ratios().loc[0, "lower"] > 1)
        True
        >>> list(fit.standard_deviations())
        ['intercept', 'slope']
    """
