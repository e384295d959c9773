"""What any model of risk offers: predictions at a landmark, or at each of a person's visits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort, require_roles
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError

NUMBERS = ["risk", "lower", "upper"]
UNMEASURED = "not measured by the landmark"


def at_risk(cohort: Cohort, landmark: float) -> np.ndarray:
    """Who is under follow-up and event-free just after the landmark. With no outcome, everyone."""
    gone = at_or_before(np.asarray(cohort.people.get("event_time", np.inf)), landmark)
    entered = at_or_before(np.asarray(cohort.people.get("entry", -np.inf)), landmark)
    return np.broadcast_to(entered & ~gone, len(cohort.people))


def blank_risks(known: Cohort, covariates: Iterable[str]) -> pd.DataFrame:
    """A row for each person with no risk yet, and the reason if it stays so."""
    table = pd.DataFrame(np.nan, index=known.people.index, columns=NUMBERS)
    table["status"] = UNMEASURED
    for name in covariates:
        table.loc[known.constant(name).isna(), "status"] = f"no value for {name!r}"
    return table


class RiskModel(ABC):
    """A model only ever sees visits up to the landmark, so nothing later can inform a risk."""

    @property
    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The earliest landmark, and the latest end of a horizon."""

    @abstractmethod
    def risks(
        self, known: Cohort, start: np.ndarray, horizon: float, intervals: bool
    ) -> pd.DataFrame:
        """`risk`, `lower`, `upper` and `status` for each person, if event-free at their `start`."""

    def _answers(self, start: np.ndarray | float, horizon: float) -> np.ndarray:
        first, last = self.span
        return (horizon > 0) & at_or_before(first, start) & at_or_before(start + horizon, last)

    def predict_risk(
        self, cohort: Cohort, landmark: float, horizon: float, *, intervals: bool = True
    ) -> pd.DataFrame:
        """The chance of the event in (landmark, landmark + horizon], for those still at risk.

        With a competing event it is the cumulative incidence. `lower` and `upper` (95%) show the
        uncertainty of the fitted parameters; `intervals=False` saves the time that they take.

        The cohort needs `id` and `time`. Without `event_time`, everyone is taken to be at risk.
        Someone at risk who lacks a covariate, or any measurement by the landmark, has a row with
        no risk, and `status` says why.
        """
        require_roles(cohort, "Predicting risk", "id", "time")
        if not self._answers(landmark, horizon):
            raise InputError(
                f"The model covers time {self.span[0]:g} to {self.span[1]:g}, so it cannot predict "
                f"from {landmark:g} to {landmark + horizon:g}. Choose a landmark and a positive "
                "horizon within that, in the units of the time column."
            )
        chosen = at_risk(cohort, landmark)
        known, position = cohort.keeping(
            chosen[cohort.person] & at_or_before(cohort.time, landmark)
        )
        found = self._aligned(known, position, np.full(len(position), landmark), horizon, intervals)
        table = _names(cohort)[chosen].join(found)
        return table.fillna({"status": UNMEASURED}).reset_index(drop=True)

    def risk_at_visits(self, cohort: Cohort, horizon: float) -> pd.DataFrame:
        """The same with each visit as a landmark, taking the person to be event-free then."""
        require_roles(cohort, "Predicting risk", "id", "time")
        time, person = cohort.time, cohort.person
        visits = np.flatnonzero(np.append((np.diff(person) != 0) | (np.diff(time) != 0), True))
        within = visits[self._answers(time[visits], horizon)]
        found = self._aligned(cohort.histories(within), within, time[within], horizon, True)
        table = _names(cohort).iloc[person[visits]].set_axis(visits).assign(time=time[visits])
        beyond = f"the model covers only time {self.span[0]:g} to {self.span[1]:g}"
        return table.join(found).fillna({"status": beyond}).reset_index(drop=True)

    def _aligned(
        self, known: Cohort, index: np.ndarray, start: np.ndarray, horizon: float, intervals: bool
    ) -> pd.DataFrame:
        if len(index) == 0:
            return blank_risks(known, [])
        return self.risks(known, start.astype(float), horizon, intervals).set_axis(index)


def _names(cohort: Cohort) -> pd.DataFrame:
    return cohort.people[cohort.keys]
