"""A fitted joint model: its predictions, its residuals and the tests of its assumptions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.describe import EVERYONE
from lhm_helpers.display.checks import Check
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError, require_choice
from lhm_helpers.joint import assumptions, residuals, tables
from lhm_helpers.joint.engine.baseline import Curves
from lhm_helpers.joint.fitted import MarkerFit
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.prediction.inputs import Inputs, fitted_inputs
from lhm_helpers.prediction.model import PredictingFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lhm_helpers.display.figures import Given

_MOST_EFFECTS_TESTED = 20


@dataclass(frozen=True, repr=False, eq=False)
class JointFit(MarkerFit, PredictingFit):
    """The result of `fit_joint`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time + male", hazard="age")
        >>> fit.hazard_ratios()["term"].tolist()
        ['value', 'age']
        >>> int(fit.wald_test("marker", ["time", "male"]).loc[0, "df"])
        2
        >>> fit.aic < fit.without_association().aic
        True
        >>> fit.assumption_tests()["term"].tolist()
        ['value', 'age', 'value']
        >>> fit.mean_trajectories(by="male", times=[0, 5])["group"].tolist()
        ['male: 0', 'male: 0', 'male: 1', 'male: 1']
        >>> (axis,) = fit.plot_trajectories(by="male")
        >>> fit.person_effects().columns.tolist()
        ['id', 'intercept', 'slope', 'intercept_sd', 'slope_sd']
        >>> fit.predict_risk(cohort, landmark=8, horizon=2).columns.tolist()
        ['id', 'risk', 'lower', 'upper', 'status']
        >>> fit.predict_marker(cohort.take([0]), landmark=1, times=[2, 3])["time"].tolist()
        [2.0, 3.0]
        >>> print(f"{fit.marginal_residuals()['residual'].std():.1f}")
        1.0
        >>> print(f"{fit.cox_snell_residuals()['residual'].sum() / fit.events:.1f}")
        1.0
        >>> len(fit.wild_values())
        0
        >>> marginal, cox_snell = fit.plot_residuals()
        >>> course, hazard = fit.plot_overview(time_unit="years")
        >>> curved = lhm.fit_joint(cohort, "y ~ time", hazard="spline(age, 3)")
        >>> curved.splines()[["part", "column", "reference"]].head(1)
             part column  reference
        0  hazard    age       65.0
        >>> (axis,) = curved.plot_splines()
        >>> fit.risk_at_visits(cohort.take([0]), horizon=2).columns.tolist()
        ['id', 'time', 'risk', 'lower', 'upper', 'status']
        >>> list(fit.standard_deviations())
        ['value', 'mean', 'area', 'slope']
        >>> pbc, markers = lhm.read_cohort(lhm.public_data.pbc(), **roles), ["log_bili", "albumin"]
        >>> both = lhm.fit_joint(pbc, [f"{name} ~ time" for name in markers])
        >>> both.beside_scan(lhm.scan_markers(pbc, markers, jobs=1))["marker"].tolist()
        ['log_bili', 'albumin']
    """

    baseline: Curves

    @property
    def knots(self) -> np.ndarray:
        """The knots of the event's baseline hazard."""
        return self.baseline.knots[0]

    @cached_property
    def inputs(self) -> Inputs:
        """What the model remembers of each column, in order to judge new values."""
        markers = self.model.trajectories
        inputs = dict(
            fitted_inputs(self.plan.cohort, [m.marker for m in markers], self.model.designs)
        )
        for each in markers:
            if each.marker.name in inputs and each.family.link:
                known = {"categories": ("0", "1")} if each.family.name == "binary" else {}
                known_input = inputs[each.marker.name]
                inputs[each.marker.name] = known_input.model_copy(
                    update={"unsigned": True, **known}
                )
        return inputs

    @property
    def predictor(self) -> JointModel:
        """The fitted model without its data."""
        self.require_converged()
        return JointModel(
            self.model, self.baseline, self.point, self.uncertainty, self.nodes, self.inputs
        )

    def predict_marker(
        self, cohort: Cohort, landmark: float, times: float | Sequence[float]
    ) -> pd.DataFrame:
        """Each marker at some times, for those at risk at a landmark, from their visits so far.

        Nothing is assumed about who stays event-free after the landmark. A covariate that changes
        is held at its last value.

        Returns:
            A row for each `id`, `marker` and `time`. `estimate` (the median), `lower` and `upper`
            (95%) are of the true level: for a yes/no marker a chance, and for a count a rate.
            `measured_lower` and `measured_upper` add the error of one measurement. `status` says
            why if there are none.
        """
        return self.predictor.predict_marker(cohort, landmark, times)

    def beside_scan(self, scan: pd.DataFrame) -> Table:
        """Set each marker's hazard ratio, given the others, beside the one that it has alone.

        Args:
            scan: What `scan_markers` gives for the same markers and terms.

        Returns:
            The scan's `marker`, `term`, `sd`, and `hazard_ratio`, `lower`, `upper` (95%, per that
            SD) and `p`, for its whole cohort; and the same four from this fit as `..._together`.
        """
        alone = scan[(scan["stratum"] == EVERYONE) & (scan["part"] == "association")]
        names = alone["marker"] + " " + alone["term"] if self.model.several else alone["term"]
        own = self.hazard_ratios().query("part == 'association'").set_index("term")
        alone, own = alone[names.isin(own.index)], own.loc[names[names.isin(own.index)]]
        if alone.empty:
            raise InputError("The scan has none of this fit's markers and associations.")
        table = alone[["marker", "term", "sd", "p"]].assign(p_together=own["p"].to_numpy())
        for name in ("hazard_ratio", "lower", "upper"):
            table[name] = alone[f"{name}_per_sd"]
            table[f"{name}_together"] = own[name].to_numpy() ** alone["sd"]
        caption = (
            "Hazard ratios per SD, with 95% intervals: each marker alone, and given the others."
        )
        return Table.of(
            table.sort_values("p", ignore_index=True), caption, tables.alone_and_together
        )

    @cached_property
    def _filtered(self) -> residuals.Filtered:
        return residuals.filtered(self.predictor, self.sample)

    @cached_property
    def _cox_snell(self) -> pd.DataFrame:
        return residuals.cox_snell(self.predictor, self.sample)

    @cached_property
    def _score_tests(self) -> pd.DataFrame:
        rule = self.rule._replace(order=2)
        return assumptions.score_tests(self.predictor, self.sample, self._filtered.effects, rule)

    def marginal_residuals(self) -> pd.DataFrame:
        """Standardise each measurement, given the person's earlier ones.

        For a marker that is not normal it is a randomised quantile residual.

        Returns:
            For each measurement: `id`, `time`, `fitted`, and a `residual` that should be N(0, 1).
            With several markers there is also a `marker`.
        """
        return residuals.marginal(self.predictor, self.sample, self._filtered)

    def cox_snell_residuals(self) -> pd.DataFrame:
        """Add up each person's hazard, given at each moment their measurements so far.

        Returns:
            For each person: `id`, `event`, and a `residual` that should be a unit exponential.
        """
        return self._cox_snell.copy()

    def assumption_tests(self) -> Table:
        """Test that each term's hazard ratio is constant over time, and linear in each marker.

        Returns:
            For each `cause`, `assumption` and `term`: a score test's `statistic`, `df` and `p`, and
            the departure's `estimate` and `se`. That is the change in the log hazard ratio per SD
            from the first event to the last, or the coefficient of the marker's square in SDs.
        """
        caption = "Tests of the hazard's assumptions. A small p value is evidence against one."
        return Table.of(self._score_tests.copy(), caption, tables.assumptions, self._people_by_test)

    def _people_by_test(self) -> np.ndarray:
        """A term's test rests on the fewest people that any of its columns does."""
        terms = self.table["term"].map(assumptions.terms_of(self.model.risk.design))
        fewest = self._people_by_term().groupby(terms).min()
        return fewest.reindex(self._score_tests["term"], fill_value=self.people).to_numpy()

    @property
    def errors_look_correlated(self) -> bool:
        """Whether the residuals call for `errors="correlated"`."""
        return any(not check.passed for check in self._errors_check())

    def _errors_check(self) -> list[Check]:
        if len(self.model.normal) < 2 or self.model.correlated:
            return []
        return [residuals.errors_check(self.predictor, self._filtered.residual)]

    def _checks(self) -> list[Check]:
        # For many markers the tests take as long as the fit, so they wait to be asked for.
        is_quick = self.model.effects[-1].stop <= _MOST_EFFECTS_TESTED
        return [
            *super()._checks(),
            *residuals.marker_checks(self.marginal_residuals()),
            *self._errors_check(),
            residuals.hazard_check(self._cox_snell),
            *(assumptions.checks(self._score_tests) if is_quick else []),
        ]

    def _place(self, marker: str | None) -> int:
        names = [each.marker.name for each in self.model.trajectories]
        require_choice("marker", marker or names[0], names)
        return names.index(marker or names[0])

    def plot_residuals(
        self, axes: "Given" = None, marker: str | None = None
    ) -> "tuple[Axes, Axes]":
        """Draw both kinds of residual, summarised so that no single person shows.

        Of several markers it takes the first, unless `marker` names another.

        Returns:
            The two axes, which are new unless `axes` gives them.
        """
        from lhm_helpers.joint.plots import plot_residuals

        k, found = self._place(marker), self._filtered
        name, own = (
            self.model.trajectories[k].marker.name,
            (found.fitted[:, k], found.residual[:, k]),
        )
        return plot_residuals(self.sample, name, *own, self._cox_snell, axes)

    def plot_overview(
        self, time_unit: str | None = None, axes: "Given" = None, marker: str | None = None
    ) -> "tuple[Axes, Axes]":
        """Draw the data: a marker over time by outcome, and the hazard by its first value.

        Of several markers it takes the first, unless `marker` names another.

        Returns:
            The two axes, which are new unless `axes` gives them.
        """
        from lhm_helpers.joint.plots import plot_overview

        k = self._place(marker)
        name = self.model.trajectories[k].marker.name
        return plot_overview(self.sample, name, self.sample.by_marker[k], time_unit, axes)
