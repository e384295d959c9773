"""The simple models that a dynamic one has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import ROLES, Cohort, require_roles
from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError
from lhm_helpers.prediction.model import RiskModel, at_risk, blank_risks
from lhm_helpers.survival.hazards import CoxHazards
from lhm_helpers.survival.pieces import apparent_waves


def _terms(predictors: str | Sequence[str]) -> Terms:
    return Terms.from_columns([predictors] if isinstance(predictors, str) else list(predictors))


def _visits(cohort: Cohort, terms: Terms) -> pd.DataFrame:
    data = {name: cohort.covariate(name) for name in terms.columns.values()}
    return terms.frame(data).reset_index(drop=True)


def _one_value_each(cohort: Cohort, terms: Terms, latest: bool) -> pd.DataFrame:
    groups = _visits(cohort, terms).groupby(cohort.person)
    return groups.last() if latest else groups.first()


@dataclass(frozen=True)
class CoxModel(RiskModel):
    """Cause-specific Cox models on one value of each column: the `latest`, or else the first."""

    design: Design
    hazards: CoxHazards
    latest: bool

    @property
    def span(self) -> tuple[float, float]:
        return self.hazards.edges[0], self.hazards.edges[-1]

    def risks(
        self, known: Cohort, start: np.ndarray, horizon: float, intervals: bool
    ) -> pd.DataFrame:
        """These models give no intervals."""
        values = _one_value_each(known, self.design.terms, self.latest)
        table, complete = blank_risks(known, []), values.notna().all(axis="columns").to_numpy()
        if complete.any():
            x, start = self.design.apply(values[complete], complete.sum())[:, 1:], start[complete]
            chance = self.hazards.incidence(x, start, start[:, None] + horizon)[0, :, 0]
            table.loc[complete, "risk"], table.loc[complete, "status"] = chance, "ok"
        return table


def _fit(
    cohort: Cohort, known: Cohort, terms: Terms, entry: np.ndarray, end: float, latest: bool
) -> CoxModel:
    everything = _visits(cohort, terms).groupby(cohort.person).ffill().dropna()
    values, leave = _one_value_each(known, terms, latest), known.people["event_time"].to_numpy()
    used = values.notna().all(axis="columns").to_numpy() & ~at_or_before(
        np.minimum(leave, end), entry
    )
    if not used.any():
        raise InputError("Nobody at risk has a value for every column of the Cox model.")
    design = Design(terms, everything, len(everything))
    x = design.apply(values[used], used.sum())[:, 1:]
    waves = apparent_waves(cohort.people.query("event > 0")["event_time"].to_numpy())
    status = known.people["event"].to_numpy()
    return CoxModel(
        design, CoxHazards.fit(entry[used], leave[used], status[used], x, end, waves), latest
    )


def fit_landmark_cox(
    cohort: Cohort, predictors: str | Sequence[str], landmark: float, horizon: float
) -> CoxModel:
    """Fit to those at risk at the landmark, on their latest values, until the horizon's end."""
    require_roles(cohort, "A Cox model", *ROLES)
    chosen = at_risk(cohort, landmark)[cohort.person] & at_or_before(cohort.time, landmark)
    known, _ = cohort.keeping(chosen)
    entry = np.full(len(known.people), float(landmark))
    return _fit(cohort, known, _terms(predictors), entry, landmark + horizon, True)


def fit_baseline_cox(cohort: Cohort, predictors: str | Sequence[str], tau: float) -> CoxModel:
    """Fit once, until `tau`, on each person's first values. They enter when all are known."""
    require_roles(cohort, "A Cox model", *ROLES)
    terms = _terms(predictors)
    seen = _visits(cohort, terms).notna().groupby(cohort.person).cummax().all(axis="columns")
    first = pd.Series(np.where(seen, cohort.time, np.inf)).groupby(cohort.person).min()
    entry = np.maximum(first.to_numpy(), np.asarray(cohort.people.get("entry", 0.0)))
    return _fit(cohort, cohort, terms, entry, tau, False)
