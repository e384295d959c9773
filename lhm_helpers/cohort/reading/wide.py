"""From one row a person, with columns such as sbp_1 and sbp_2, to one row a visit."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading.labels import require_alike
from lhm_helpers.errors import InputError, listing, suggestion

WAVE, READING = "wave", "reading"
_GAP = "[_. -]"
# What follows a name: a wave's number, the baseline, or a wave's number and then a reading's.
_ENDINGS = re.compile(
    rf"{_GAP}?(?:v|w|t|y|i|fu|visit|wave|exam|year)?{_GAP}?(\d+)()"
    rf"|{_GAP}(?:bl|base|baseline)()()"
    r"|[-.](\d+)\.(\d+)"
    r"|_i?(\d+)_a?(\d+)"
)
# A wave, and a reading within it.
type Slot = tuple[int, int]


def stems(headings: Iterable[str]) -> list[str]:
    """The names that two or more columns share, apart from a number at the end."""
    numbered = (re.fullmatch(rf"(.*?)({_GAP}i?\d+([_.]a?\d+)?|(?<=\D)\d+)", h) for h in headings)
    found = pd.Series([match[1] for match in numbered if match and match[1]], dtype="str")
    return list(found[found.duplicated()].unique())


def _slots(headings: Iterable[str], wide: Iterable[str]) -> dict[str, tuple[str, Slot]]:
    """For each column that is a wave of one of the names: that name, and which wave."""
    wanted, found, run_on = {columns.plain(stem): stem for stem in wide}, {}, set()
    for heading in headings if wanted else ():
        own = columns.plain(heading)
        for cut in range(len(own) - 1, 0, -1):
            if own[:cut] in wanted and (ending := _ENDINGS.fullmatch(own[cut:])):
                wave, reading = (int(each or 0) for each in ending.groups() if each is not None)
                found[heading] = wanted[own[:cut]], (wave, reading)
                if own[cut - 1 : cut + 1].isdigit():
                    run_on.add(heading)
                break
    # Beside cd4_1 and cd4_2, cd45 is another marker and not the fifth wave.
    parted = {stem for heading, (stem, _) in found.items() if heading not in run_on}
    return {h: slot for h, slot in found.items() if h not in run_on or slot[0] not in parted}


def names_of(headings: Collection[str], wide: Iterable[str]) -> dict[str, set[str]]:
    """What each column goes by, in plain letters: its heading, and any name it is a wave of."""
    names = {heading: {columns.plain(heading)} for heading in headings}
    for heading, (stem, _) in _slots(headings, wide).items():
        names[heading].add(columns.plain(stem))
    return names


def _by_stem(
    headings: Collection[str], wide: Collection[str], source: str
) -> dict[str, dict[Slot, str]]:
    by_stem: dict[str, dict[Slot, str]] = {stem: {} for stem in wide}
    for heading, (stem, slot) in _slots(headings, wide).items():
        first = by_stem[stem].setdefault(slot, heading)
        if first != heading:
            raise InputError(f"{first!r} and {heading!r} are both wave {slot[0]}. Rename one.")
    known = set(map(columns.plain, headings))
    for stem, slots in by_stem.items():
        if columns.plain(stem) in known:
            raise InputError(
                f"{source} has a column {stem!r} beside its numbered ones. Number or rename it."
            )
        if not slots:
            raise InputError(
                f"{source} has no columns such as '{stem}_1'. {suggestion(stem, stems(headings))}"
            )
    return by_stem


def _unnumbered(headings: Iterable[str], wide: Collection[str], clocks: set[str]) -> list[str]:
    """A note of columns that begin as waves do. With a time of their own they are a lost visit."""
    wanted = set(map(columns.plain, wide))
    by_ending: dict[str, dict[str, str]] = {}
    for heading in headings:
        own = columns.plain(heading)
        for gap in re.finditer(_GAP, own):
            if own[: gap.start()] in wanted:
                by_ending.setdefault(own[gap.end() :], {})[own[: gap.start()]] = heading
    for alike in by_ending.values():
        if len(alike) > 1 and clocks.intersection(alike):
            raise InputError(
                f"{listing(map(repr, alike.values()))} look like another wave, but have no number. "
                "Number them, or rename them if they are not one."
            )
    left = [repr(heading) for alike in by_ending.values() for heading in alike.values()]
    return [f"Not taken as waves, as they have no number: {listing(left)}."] if left else []


def lengthen(
    cells: pd.DataFrame,
    wide: Collection[str],
    source: str,
    labels: Mapping[str, Mapping[Any, str]],
    clocks: set[str],
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each wave that a person has any value in, and notes.

    A new column, `wave`, numbers them. Several readings at one wave get a row each, numbered in
    `reading`. They share the wave's value of the names in `clocks`.
    """
    by_stem = _by_stem(cells.columns, wide, source)
    lasting = cells.drop(columns=[heading for own in by_stem.values() for heading in own.values()])
    notes = _unnumbered(lasting.columns, wide, clocks)
    slots = sorted({slot for own in by_stem.values() for slot in own})
    numbers = np.repeat(np.array(slots, float), len(cells), axis=0)
    long = {WAVE: numbers[:, 0]}
    if len({wave for wave, _ in slots}) < len(slots):
        long[READING] = numbers[:, 1]
        notes.append("Each of several readings at one wave has its own row, as a replicate.")
    for name in long.keys() & set(map(columns.plain, lasting)):
        raise InputError(
            f"{source} already has a column {name!r}, so it may be long already. If not, rename it."
        )

    absent, seen = pd.Series(np.nan, cells.index), np.zeros((len(slots), len(cells)), bool)
    for stem, own in by_stem.items():
        require_alike(stem, ((cells[each], labels.get(each, {})) for each in own.values()))
        parts = [cells[own[slot]] if slot in own else absent for slot in slots]
        seen |= np.array([part.notna() for part in parts])
        if columns.plain(stem) in clocks:
            of_wave = {wave: cells[heading] for (wave, _), heading in own.items()}
            parts = [cells[own[s]] if s in own else of_wave.get(s[0], absent) for s in slots]
        long[stem] = columns.stacked(parts).array
    # Someone with no wave at all keeps one empty row, so that they are accounted for.
    seen[0] |= ~seen.any(axis=0)
    repeated = lasting.iloc[np.tile(np.arange(len(cells)), len(slots))]
    rows = pd.concat([repeated, pd.DataFrame(long, repeated.index)], axis="columns")
    return rows[seen.ravel()].sort_index(kind="stable"), notes
