"""A table of who is in a cohort. It gives no range, since an extreme is one person's value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, EVENT, Cohort, per_person, require_roles
from lhm_helpers.cohort.columns import is_text, plain
from lhm_helpers.cohort.privacy import SMALLEST_GROUP, hidden_with_small, is_small, people_apart
from lhm_helpers.display.numbers import WITHHELD
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError, as_list

# The stratum of a scan that holds the whole cohort.
EVERYONE = "all"
MOST_GROUPS = 20


def strata_of(cohort: Cohort, name: str) -> dict[str, np.ndarray]:
    """The positions of the people with each value of a column, under labels such as `sex=F`."""
    groups = cohort.people.groupby(cohort.constant(name), observed=True).indices
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"Column {name!r} would make {len(groups):,} groups, and the limit is {MOST_GROUPS}. "
            "Group its values."
        )
    return {
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}": members
        for value, members in groups.items()
    }


def _share(chosen: pd.Series) -> str:
    return f"{int(chosen.sum()):,} ({chosen.mean():.1%})"


def _average(values: pd.Series, everyone: pd.Series) -> str:
    """A group's mean and SD, to places that the whole cohort's spread decides."""
    # If nearly everyone has one value, the mean gives away the values of the rest.
    if is_small(people_apart(values, values.index)):
        return WITHHELD
    spread = everyone.std()
    places = int(np.clip(1 - np.floor(np.log10(spread / 3)), 0, 8)) if spread > 0 else 1
    return f"{round(values.mean(), places) + 0.0:,.{places}f} ({values.std():,.{places}f})"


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
    return {f"{name}, mean (SD)": _average(values, everyone)}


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
        followed = cohort.people["event_time"] - cohort.people.get("entry", 0)
        rows["Follow-up, mean (SD)"] = _average(followed.iloc[members], followed)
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


def _age(cohort: Cohort) -> list[str]:
    """The column of ages, if there is one: that with the role, or else one called so."""
    named = [cohort.roles[role] for role in ("age", "age_at_entry") if role in cohort.roles]
    called = [name for name in cohort.visits if plain(name) == "age" and name not in cohort.suspect]
    return named or [name for name in called if not is_text(cohort.column(name))]


def _first_values(cohort: Cohort, name: str) -> tuple[str, pd.Series]:
    """Each person's first value, under a title that says if limits stand in for some."""
    if not cohort.beyond(name).any():
        return name, cohort.first(name)
    values = pd.Series(cohort.numbers(name, censored=True))
    return f"{name} with limits as values", per_person(values, cohort.person)[0]


def describe(cohort: Cohort, columns: Sequence[str] = (), by: str | None = None) -> Table:
    """A paper's Table 1: counts, shares and means, for each group and for everyone.

    A group of under ten people is only counted, and cannot be had by taking the others from
    everyone.

    Args:
        columns: What to describe beside age, each at a person's first value.
        by: A column of up to 20 groups, which must not change between a person's visits.

    Returns:
        A row for each `Characteristic`, and a column of text for each group and for `Everyone`.

    Examples:
        >>> scans = lhm.read_cohort(lhm.example("calcium") / "scans.csv", id="id", age="age")
        >>> lhm.describe(scans, by="male").set_index("Characteristic").index.tolist()
        ['People', 'Visits', 'age, mean (SD)']
    """
    require_roles(cohort, "Table 1")
    groups = {} if by is None else _partition(cohort, by)
    large = {label: each for label, each in groups.items() if len(each) >= SMALLEST_GROUP}
    groups["Everyone"] = np.arange(len(cohort.people))
    table = {label: _follow_up(cohort, members) for label, members in groups.items()}
    names = dict.fromkeys(map(cohort.heading, [*_age(cohort), *as_list("columns", columns)]))
    for name in [name for name in names if by is None or name != cohort.heading(by)]:
        title, values = _first_values(cohort, name)
        sizes = {label: values.iloc[members].count() for label, members in large.items()}
        hidden = hidden_with_small(pd.Series(sizes | {"": values.count() - sum(sizes.values())}))
        for label, members in groups.items():
            rows = summarise(title, values.iloc[members], values)
            table[label] |= dict.fromkeys(rows, WITHHELD) if label in hidden else rows
    for label, members in groups.items():
        if len(members) < SMALLEST_GROUP:
            table[label] = dict.fromkeys(table[label], WITHHELD)
        table[label] = {"People": f"{len(members):,}"} | table[label]
    frame = pd.DataFrame(table, index=list(table["Everyone"]))
    caption = "Who is in the cohort" + (f", by the column {by}." if by else ".")
    caption += " A value that changes is taken at each person's first visit."
    return Table.of(frame.rename_axis("Characteristic").reset_index(), caption)
