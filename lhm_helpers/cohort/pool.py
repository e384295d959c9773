"""Several studies' cohorts as one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import Cohort, require_roles
from lhm_helpers.errors import InputError


def pool_cohorts(cohorts: Mapping[str, Cohort]) -> Cohort:
    """Join cohorts that were read with the same roles. Their names fill a new column, `study`.

    Columns are matched by name, in any letter case. One that a study lacks is missing there.
    """
    if not cohorts:
        raise InputError("There are no studies to pool.")
    spelling: dict[str, str] = {}
    visits, roles = [], None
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
    each = list(cohorts.values())
    before = np.cumsum([0, *(len(cohort.people) for cohort in each)])
    return Cohort(
        visits=pd.concat(visits),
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
    )
