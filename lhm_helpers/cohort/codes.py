"""Telling a code for missing, such as -9 or 999, from a measurement of the same size."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort.columns import is_text
from lhm_helpers.errors import InputError, listing

_DIGITS = [7, 8, 9]
_LONGER = [77, 88, 97, 98, 99, 99.9, 99.99, 777, 888, 997, 998, 999, 999.9, 999.99, 7777, 8888]
_LONGER += [9997, 9998, 9999, 77777, 88888, 99998, 99999, 999999, 9999999, 99999999]
USUAL_CODES = np.sort([*range(-9, 0), *_DIGITS, *_LONGER, *(-code for code in _LONGER)])
# The most points that a rating scale has.
_SCALE = 10


def _is_usual(values: np.ndarray) -> np.ndarray:
    return USUAL_CODES[np.searchsorted(USUAL_CODES[:-1], values)] == values


def beyond_range(values: np.ndarray, low: float, high: float, times: float = 2) -> np.ndarray:
    """Which values are usual codes, and cannot belong with measurements from `low` to `high`.

    They are over `times` the size of any measurement, and half the range away from the nearest.
    Or they are negative, where no measurement is.
    """
    distance = np.maximum(values - high, low - values)
    large = np.abs(values) > times * np.where(values > 0, high, -low)
    far = large & (distance > (high - low) / 2)
    return _is_usual(values) & (far | ((values < 0) & (low >= 0)))


def likely_codes(column: pd.Series, person: np.ndarray, is_clock: bool = False) -> list[float]:
    """The values in a column of numbers that probably mean missing.

    Each is a usual code that lies beyond the other values, or is heaped among them: at least five
    people, and five times as many as any value near it. A clock may be heaped at the closing date,
    and a protocol may have visits at days -7 and 7.
    """
    if is_text(column):
        return []
    cells = column.to_numpy(float, na_value=np.nan)
    if not _is_usual(cells).any():
        return []
    known = np.isfinite(cells)
    values, place = np.unique(cells[known], return_inverse=True)
    counts = np.bincount(pd.unique(person[known] * len(values) + place) % len(values))
    real = ~_is_usual(values) | _on_a_signed_scale(values)
    if is_clock:
        real |= (values >= -7) & (values <= _SCALE)
    if not real.any():
        return []
    doubtful, found = np.flatnonzero(~real), []
    # From the middle outwards, so that a real 88 makes 99 less strange.
    for k in doubtful[np.argsort(np.abs(values[doubtful] - np.median(values[real])))]:
        value, count, low, high = values[k], counts[k], values[real][0], values[real][-1]
        # A few values say little about how far the next may lie, and a lone one may be an extreme.
        times = 5 if counts[real].sum() < 20 else 1.5 if count >= 3 else 2
        if value in _DIGITS and count < 3:
            times = max(times, 4)
        beyond = beyond_range(value, low, high, times)
        near = counts[real & (np.abs(values - value) <= 0.15 * abs(value))]
        heaped = abs(value) > _SCALE and count >= 5 * near.max(initial=1) and not is_clock
        if beyond or heaped:
            found.append(float(value))
        else:
            real[k] = True
    return sorted(found)


def _on_a_signed_scale(values: np.ndarray) -> np.ndarray:
    """The negative numbers of a scale such as -2, -1, 0, 1, 2, or of the coding -1 and 1."""
    if values[0] >= 0:
        return np.zeros(len(values), bool)
    steps = int(np.cumprod(np.isin(-np.arange(_SCALE), values)).sum()) - 1
    others = values[~_is_usual(values)]
    if steps == 1 and others.max(initial=0) > _SCALE:
        steps = 0
    elif others.tolist() == [1]:
        steps = 1
    return (-steps <= values) & (values < 0)


def as_written(codes: Sequence[float]) -> str:
    return ", ".join(f"{code:.10g}" for code in codes)


def refuse_codes(suspect: Mapping[str, Sequence[float]]) -> None:
    """Refuse to go on, if any column has likely codes."""
    if suspect:
        found = listing(f"{name!r}: [{as_written(codes)}]" for name, codes in suspect.items())
        raise InputError(
            f"These values look like codes for missing: {{{found}}}. If they are, list them in "
            "that form under `missing`. List any that are true measurements under `real`."
        )


def together[Code](
    each: Iterable[Mapping[str, tuple[Code, ...]]], heading: Callable[[str], str] = str
) -> dict[str, tuple[Code, ...]]:
    """Each column's codes, from any of several sources. `heading` gives its one name."""
    codes: dict[str, tuple[Code, ...]] = {}
    for own in each:
        for name, found in zip(map(heading, own), own.values(), strict=True):
            codes[name] = tuple(dict.fromkeys([*codes.get(name, ()), *found]))
    return codes
