"""Predictions as groups of people: who is at risk, and how their risks are spread."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, Cohort
from lhm_helpers.cohort.privacy import SMALLEST_GROUP
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.display.table import Table
from lhm_helpers.prediction.model import at_risk


def who_is_at_risk(cohort: Cohort, landmark: float, horizon: float) -> str:
    """A sentence that counts the people at risk at a landmark, and their events."""
    people = cohort.people[at_risk(cohort, landmark)]
    soon = at_or_before(people["event_time"].to_numpy(), landmark + horizon)
    return (
        f"At time {landmark:g}, {len(people):,} people are at risk, and "
        f"{(soon & (people['event'] == EVENT)).sum():,} of them have the event within {horizon:g}."
    )


def equal_groups(risk: np.ndarray) -> dict[str, np.ndarray]:
    """The positions of the people in each of up to five groups by risk, of ten people or more."""
    known = np.argsort(risk, kind="stable")[: np.isfinite(risk).sum()]
    count = min(len(known) // SMALLEST_GROUP, 5)
    groups = np.array_split(known, count) if count else []
    return {f"{k + 1} of {count}, from the lowest": own for k, own in enumerate(groups)}


def risk_groups(risks: pd.DataFrame) -> Table:
    """Summarise people's predicted risks, in up to five equal groups of ten people or more.

    Returns:
        For each `Risk group`, its `People` and `Mean risk (%)`. Those with no risk are counted.
        Of several horizons it takes the longest.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> risks = lhm.fit_joint(cohort, "y ~ time").predict_risk(cohort, landmark=8, horizon=2)
        >>> lhm.risk_groups(risks)["Mean risk (%)"].is_monotonic_increasing
        True
    """
    if "horizon" in risks:
        risks = risks[risks["horizon"] == risks["horizon"].max()]
    risk = risks["risk"].to_numpy()
    groups, known = equal_groups(risk), risks["risk"].count()
    rows = [(label, len(own), 100 * risk[own].mean()) for label, own in groups.items()]
    if known and not groups:
        rows.append(("Too few to summarise", known, np.nan))
    if "status" in risks:
        unknown = risks.loc[risks["risk"].isna(), "status"].value_counts()
        rows += [(f"None: {why}", people, np.nan) for why, people in unknown.items()]
    table = pd.DataFrame(rows, columns=["Risk group", "People", "Mean risk (%)"])
    return Table.of(table, "How the predicted risks are spread.")
