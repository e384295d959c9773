"""Several studies' cohorts as one."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns, limits
from lhm_helpers.cohort.codes import together
from lhm_helpers.cohort.cohort import Cohort, require_roles
from lhm_helpers.cohort.reading.formats import options_used, read_file
from lhm_helpers.cohort.reading.labels import require_alike
from lhm_helpers.cohort.reading.read import read_cohort
from lhm_helpers.cohort.reading.wide import names_of
from lhm_helpers.cohort.unvisited import Unvisited
from lhm_helpers.errors import InputError, as_list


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

    def spelt(name: str) -> str:
        return spelling[columns.plain(name)]

    sides = [
        ({spelt(name): own for name, own in c.sides.items() if name in c.visits}, len(c.visits))
        for c in each
    ]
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
        set_aside=_by_study({name: cohort.set_aside for name, cohort in cohorts.items()}),
        notes=tuple(f"{name}: {note}" for name, cohort in cohorts.items() for note in cohort.notes),
        source="the studies' files",
        missing=together([cohort.missing for cohort in each], spelt),
        suspect=together([cohort.suspect for cohort in each], spelt),
        start_stop=any(cohort.start_stop for cohort in each),
        unvisited=_unvisited(cohorts, spelt),
        sides=limits.end_to_end(sides),
    )


def _by_study(set_aside: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The studies' entries as one table, with each study's name before those of its tables."""
    named = [
        rows.assign(table=f"{name} " + rows["table"].astype("str"))
        for name, rows in set_aside.items()
    ]
    return pd.concat(named, ignore_index=True)


def _unvisited(cohorts: Mapping[str, Cohort], spelt: Callable[[str], str]) -> Unvisited | None:
    sides = {name: cohort.unvisited for name, cohort in cohorts.items() if cohort.unvisited}
    if not sides:
        return None
    facts = [side.facts.rename(columns=spelt).assign(study=name) for name, side in sides.items()]
    people = [side.people.assign(study=name) for name, side in sides.items()]
    return Unvisited(
        people=pd.concat(people, ignore_index=True),
        facts=pd.concat(facts, ignore_index=True),
        listed=_by_study({name: side.listed for name, side in sides.items()}),
        suspect=together([side.suspect for side in sides.values()], spelt),
        refusal=max(side.refusal for side in sides.values()),
    )


def read_studies(files: Mapping[str, str | PathLike[str]], **options: Any) -> Cohort:
    """Read a file for each study, and pool them.

    Args:
        files: Each study's file, under its name.
        **options: The roles and options of `read_cohort`. One that suits only some of the files,
            such as `sheet`, or the `missing` codes of a column that others lack, applies to those.

    Returns:
        One `Cohort`, as from `pool_cohorts`.

    Examples:
        >>> files = dict.fromkeys(["North", "South"], lhm.example("calcium") / "scans.csv")
        >>> len(lhm.read_studies(files, id="id", age="age").people)
        2000
    """
    if options.get("subjects") or options.get("study"):
        raise InputError(
            "With a file for each study, `data` names the studies and each file stands alone. "
            "Leave out subjects, and study under columns."
        )
    paths = {name: Path(file) for name, file in files.items()}
    for_formats = set().union(*map(options_used, paths.values()))
    by_column = [key for key in ("missing", "real") if isinstance(options.get(key), Mapping)]
    categories = as_list("categories", options.get("categories"))
    own: dict[str, dict[str, Any]] = {
        name: options | dict.fromkeys(for_formats - options_used(path))
        for name, path in paths.items()
    }
    if by_column or categories:
        found = {name: _names_in(path, own[name]) for name, path in paths.items()}
        for name in paths:
            foreign = set().union(*found.values()) - found[name]
            own[name]["categories"] = [c for c in categories if columns.plain(c) not in foreign]
            for key in by_column:
                kept = [each for each in options[key] if columns.plain(each) not in foreign]
                own[name][key] = {each: options[key][each] for each in kept}
    return pool_cohorts({name: read_cohort(path, **own[name]) for name, path in paths.items()})


def _names_in(path: Path, options: Mapping[str, Any]) -> set[str]:
    """Every name by which an option may call a column of a file."""
    wanted = [options[role] for role in ("id", "time", "age") if options.get(role)]
    table = read_file(path, wanted, options.get("encoding"), options.get("sheet"), None)
    headings = list(map(str, table.frame.columns))
    return set().union(*names_of(headings, as_list("wide", options.get("wide"))).values())
