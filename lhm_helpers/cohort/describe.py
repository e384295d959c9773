"""A table of who is in a cohort. It gives no range, since an extreme is one person's value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, EVENT, Cohort
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.privacy import (
    SMALLEST_GROUP,
    WITHHELD,
    hidden_with_small,
    is_small,
    people_apart,
)

# The stratum of a scan that holds the whole cohort.
EVERYONE = "all"


def strata_of(cohort: Cohort, name: str) -> dict[str, np.ndarray]:
    """The positions of the people with each value of a column, under labels such as `sex=F`."""
    groups = cohort.people.groupby(cohort.constant(name), observed=True).indices
    return {
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}": members
        for value, members in groups.items()
    }


def _share(chosen: pd.Series) -> str:
    return f"{int(chosen.sum()):,} ({chosen.mean():.1%})"


def _average(values: pd.Series) -> str:
    # If nearly everyone has one value, the mean gives away the values of the rest.
    if is_small(people_apart(values, values.index)):
        return WITHHELD
    sd = values.std()
    places = int(np.clip(1 - np.floor(np.log10(sd)), 0, 8)) if sd > 0 else 1
    return f"{round(values.mean(), places) + 0.0:,.{places}f} ({sd:,.{places}f})"


def summarise(name: str, values: pd.Series, everyone: pd.Series) -> dict[str, str]:
    """Rows for a group's values of one column: shares of categories or of ones, or else a mean."""
    values = values.dropna()
    if len(values) < SMALLEST_GROUP:
        # The headings do not depend on the group.
        enough = everyone.count() >= SMALLEST_GROUP
        headings = summarise(name, everyone, everyone) if enough else [name]
        return dict.fromkeys(headings, WITHHELD if len(values) else "")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {f"{name}: {level}": _share(values == level) for level in values.cat.categories}
    if everyone.dropna().isin([0, 1]).all():
        return {name: _share(values)}
    return {f"{name}, mean (SD)": _average(values)}


def _follow_up(cohort: Cohort, members: np.ndarray) -> dict[str, str]:
    these, rows = cohort.people.iloc[members], {}
    if "cluster" in these:
        rows["Clusters"] = f"{these['cluster'].nunique():,}"
    rows["Visits"] = f"{np.bincount(cohort.person)[members].sum():,}"
    if "event" in these:
        rows["Events"] = _share(these["event"] == EVENT)
        if (cohort.people["event"] == COMPETING).any():
            rows["Competing events"] = _share(these["event"] == COMPETING)
    if "event_time" in these:
        rows["Follow-up, mean (SD)"] = _average(these["event_time"] - these.get("entry", 0))
    return rows


def _partition(cohort: Cohort, by: str) -> dict[str, np.ndarray]:
    """The groups of a column. Any that must cover for the small ones takes in their people."""
    groups = strata_of(cohort, by)
    if is_text(cohort.column(by)):
        groups = {label.removeprefix(f"{by}="): members for label, members in groups.items()}
    unknown = np.flatnonzero(cohort.constant(by).isna())
    if len(unknown):
        groups[f"No {by}"] = unknown
    sizes = pd.Series({label: len(members) for label, members in groups.items()})
    hidden = hidden_with_small(sizes)
    for label in hidden:
        if sizes[label] >= SMALLEST_GROUP:
            together = np.concatenate([groups[each] for each in hidden])
            groups[f"{label}, with the small groups"] = together
            del groups[label]
    return groups


def describe(cohort: Cohort, covariates: Sequence[str], by: str | None = None) -> pd.DataFrame:
    """Counts, shares and means, for each group of `by` and for everyone.

    A group of under ten people is only counted, and cannot be had by taking the others from
    everyone.
    """
    groups = {} if by is None else _partition(cohort, by)
    large = {label: each for label, each in groups.items() if len(each) >= SMALLEST_GROUP}
    groups["Everyone"] = np.arange(len(cohort.people))
    table = {label: _follow_up(cohort, members) for label, members in groups.items()}
    for name in covariates:
        values = cohort.constant(name)
        sizes = {label: values.iloc[members].count() for label, members in large.items()}
        hidden = hidden_with_small(pd.Series(sizes | {"": values.count() - sum(sizes.values())}))
        for label, members in groups.items():
            rows = summarise(name, values.iloc[members], values)
            table[label] |= dict.fromkeys(rows, WITHHELD) if label in hidden else rows
    for label, members in groups.items():
        if len(members) < SMALLEST_GROUP:
            table[label] = dict.fromkeys(table[label], WITHHELD)
        table[label] = {"People": f"{len(members):,}"} | table[label]
    frame = pd.DataFrame(table, index=list(table["Everyone"]))
    return frame.rename_axis("Characteristic").reset_index()
