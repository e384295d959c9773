"""A table of who is in a cohort. It gives no range, since an extreme is one person's value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, EVENT, Cohort
from lhm_helpers.cohort.privacy import SMALLEST_GROUP


def _share(chosen: pd.Series) -> str:
    return f"{int(chosen.sum()):,} ({chosen.mean():.1%})"


def _average(values: pd.Series) -> str:
    sd = values.std()
    places = int(np.clip(1 - np.floor(np.log10(sd)), 0, 8)) if sd > 0 else 1
    return f"{round(values.mean(), places) + 0.0:,.{places}f} ({sd:,.{places}f})"


def summarise(name: str, values: pd.Series, everyone: pd.Series) -> dict[str, str]:
    """Rows for a group's values of one column: shares of categories or of ones, or else a mean."""
    values = values.dropna()
    if len(values) < SMALLEST_GROUP:
        return {}
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {f"{name}: {level}": _share(values == level) for level in values.cat.categories}
    if everyone.dropna().isin([0, 1]).all():
        return {name: _share(values)}
    return {f"{name}, mean (SD)": _average(values)}


def describe(cohort: Cohort, covariates: Sequence[str], by: str | None = None) -> pd.DataFrame:
    """Counts, shares and means, for each group of `by` and for everyone."""
    people = cohort.people.assign(visits=np.bincount(cohort.person))
    groups = {} if by is None else people.groupby(cohort.constant(by), observed=True).indices
    labels = [f"{by}={name:g}" if isinstance(name, float) else str(name) for name in groups]
    facts = {name: cohort.constant(name) for name in covariates}
    table = {}
    for label, members in zip([*labels, "Everyone"], [*groups.values(), people.index], strict=True):
        these = people.iloc[members]
        table[label] = column = {"People": f"{len(these):,}"}
        if len(these) < SMALLEST_GROUP:
            continue
        if "cluster" in these:
            column["Clusters"] = f"{these['cluster'].nunique():,}"
        column["Visits"] = f"{these['visits'].sum():,}"
        if "event" in these:
            column["Events"] = _share(these["event"] == EVENT)
            if (people["event"] == COMPETING).any():
                column["Competing events"] = _share(these["event"] == COMPETING)
        if "event_time" in these:
            column["Follow-up, mean (SD)"] = _average(these["event_time"] - these.get("entry", 0))
        for name, everyone in facts.items():
            column |= summarise(name, everyone.iloc[members], everyone)
    frame = pd.DataFrame(table, index=list(table["Everyone"])).fillna("")
    return frame.rename_axis("Characteristic").reset_index()
