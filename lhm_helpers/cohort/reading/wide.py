"""From one row a person, with columns such as sbp_1 and sbp_2, to one row a visit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading.codes import require_alike
from lhm_helpers.errors import InputError, suggestion

WAVE = "wave"
_NUMBER = r"[_. -]?(?:v|w|t|y|visit|wave|exam|year)?[_. -]?(\d+)"


def stems(headings: Iterable[str]) -> list[str]:
    """The names that two or more columns share, apart from a number at the end."""
    found = pd.Series(
        [m[1] for each in headings if (m := re.fullmatch(r"(.*?[^\d_. -])[_. -]?\d+", each))],
        dtype="str",
    )
    return list(found[found.duplicated()].unique())


def names_of(heading: str, wide: Iterable[str]) -> set[str]:
    """What a column goes by, in plain letters: its heading, and the name that it is a wave of."""
    own = columns.plain(heading)
    return {own} | {
        stem for stem in map(columns.plain, wide) if re.fullmatch(re.escape(stem) + _NUMBER, own)
    }


def _waves(headings: Iterable[str], stem: str, source: str) -> dict[int, str]:
    pattern = re.compile(re.escape(columns.plain(stem)) + _NUMBER)
    found: dict[int, str] = {}
    for heading in headings:
        if columns.plain(heading) == columns.plain(stem):
            raise InputError(
                f"{source} has a column {heading!r} beside its numbered ones. Number or rename it."
            )
        if match := pattern.fullmatch(columns.plain(heading)):
            if int(match[1]) in found:
                raise InputError(
                    f"{found[int(match[1])]!r} and {heading!r} are both wave "
                    f"{int(match[1])}. Rename one."
                )
            found[int(match[1])] = heading
    if not found:
        raise InputError(
            f"{source} has no columns such as '{stem}_1'. {suggestion(stem, stems(headings))}"
        )
    return found


def lengthen(
    cells: pd.DataFrame, wide: Sequence[str], source: str, labels: Mapping[str, Mapping[Any, str]]
) -> pd.DataFrame:
    """A row for each wave that a person has any value in, numbered in a new column, `wave`."""
    by_stem = {stem: _waves(list(cells.columns), stem, source) for stem in wide}
    lasting = cells.drop(
        columns=[heading for waves in by_stem.values() for heading in waves.values()]
    )
    if WAVE in map(columns.plain, lasting):
        raise InputError(
            f"{source} already has a column {WAVE!r}, so it may be long already. If not, rename it."
        )
    numbers = sorted({number for waves in by_stem.values() for number in waves})
    absent = pd.Series(float("nan"), cells.index)
    long = pd.concat([lasting.assign(**{WAVE: float(number)}) for number in numbers])
    for stem, waves in by_stem.items():
        require_alike(stem, ((cells[each], labels.get(each, {})) for each in waves.values()))
        long[stem] = columns.stacked(
            [cells[waves[number]] if number in waves else absent for number in numbers]
        ).array
    seen = long[list(by_stem)].notna().any(axis="columns")
    # Someone with no wave at all keeps one empty row, so that they are accounted for.
    never = (
        ~seen.groupby(level=0).transform("any").to_numpy() & (long[WAVE] == numbers[0]).to_numpy()
    )
    return long[seen.to_numpy() | never].sort_index(kind="stable")
