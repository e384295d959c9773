"""Several studies' cohorts as one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import Cohort, require_roles
from lhm_helpers.cohort.reading.labels import require_alike
from lhm_helpers.errors import InputError


def pool_cohorts(cohorts: Mapping[str, Cohort]) -> Cohort:
    """Join cohorts that were read with the same roles. Their names fill a new column, `study`.

    Columns are matched by name, in any letter case. One that a study lacks is missing there.

    Returns:
        One `Cohort`, in which a person is a study and an id together.

    Examples:
        >>> scans = lhm.read_cohort(lhm.example("calcium") / "scans.csv", id="id", age="age")
        >>> lhm.pool_cohorts({"North": scans, "South": scans}).people["study"].unique().tolist()
        ['North', 'South']
    """
    if not isinstance(cohorts, Mapping) or not cohorts:
        raise InputError(
            "Give each study's cohort under its name, as {'North': north, 'South': south}."
        )
    spelling: dict[str, str] = {}
    visits, labels, roles = [], [], None
    for name, cohort in cohorts.items():
        require_roles(cohort, "Pooling", "id")
        headings = {each: spelling.setdefault(columns.plain(each), each) for each in cohort.visits}
        if "study" in spelling or len(set(headings.values())) < len(headings):
            raise InputError(
                f"{cohort.source} has a column called 'study', or two that differ only in letter "
                "case. Rename or remove one."
            )
        own = {role: headings[heading] for role, heading in cohort.roles.items()}
        if own != (roles := roles or own):
            raise InputError(
                f"{cohort.source} has other columns in its roles than the first study."
            )
        visits.append(cohort.visits.rename(columns=headings).assign(study=name))
        labels.append(
            {headings[each]: codes for each, codes in cohort.labels.items() if each in headings}
        )
    joined = {}
    for heading in [*spelling.values(), "study"]:
        parts = [frame.get(heading, pd.Series(np.nan, frame.index)) for frame in visits]
        require_alike(heading, zip(parts, (each.get(heading, {}) for each in labels), strict=True))
        joined[heading] = columns.stacked(parts).array
    each = list(cohorts.values())
    before = np.cumsum([0, *(len(cohort.people) for cohort in each)])
    return Cohort(
        visits=pd.DataFrame(joined, np.concatenate([frame.index for frame in visits])),
        person=np.concatenate(
            [cohort.person + first for cohort, first in zip(each, before, strict=False)]
        ),
        people=pd.concat(
            [c.people.assign(study=name) for name, c in cohorts.items()], ignore_index=True
        ),
        roles={**(roles or {}), "study": "study"},
        set_aside=pd.concat(
            [
                c.set_aside.assign(table=f"{name} " + c.set_aside["table"].astype("str"))
                for name, c in cohorts.items()
            ],
            ignore_index=True,
        ),
        notes=tuple(f"{name}: {note}" for name, cohort in cohorts.items() for note in cohort.notes),
        source="the studies' files",
        missing=_together([cohort.missing for cohort in each], spelling),
        suspect=_together([cohort.suspect for cohort in each], spelling),
    )


def _together[Code](
    declared: list[Mapping[str, tuple[Code, ...]]], spelling: Mapping[str, str]
) -> dict[str, tuple[Code, ...]]:
    """Each column's codes, in any study."""
    codes: dict[str, tuple[Code, ...]] = {}
    for own in declared:
        for name, found in own.items():
            heading = spelling[columns.plain(name)]
            codes[heading] = tuple(dict.fromkeys([*codes.get(heading, ()), *found]))
    return codes
