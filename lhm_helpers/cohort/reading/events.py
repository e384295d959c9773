"""From a study's own event codes to censored, event and competing event."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.cohort import CENSORED, COMPETING, EVENT
from lhm_helpers.errors import InputError, listing

Code = str | float
Codes = Code | Sequence[Code] | None


def _spelling(code: object) -> str:
    """One spelling for 2, 2.0 and "2", for True and 1, and for "Dead" and "dead"."""
    text = columns.plain(code)
    text = {"true": "1", "false": "0"}.get(text, text)
    return text.removesuffix(".0")


def code_events(
    column: pd.Series, event: Codes, competing: Codes, labels: Mapping[object, str] | None = None
) -> tuple[np.ndarray, list[str]]:
    """The status in each row (NaN for a gap), and a note of the codes taken as censoring.

    A code may be given by its label in `labels`.
    """
    by_label = {_spelling(label): code for code, label in (labels or {}).items()}
    index, cells = pd.factorize(column)
    found = [_spelling(cell) for cell in cells]
    if event is None:
        if competing is not None or not set(found) <= {"0", "1"}:
            raise InputError(
                f"Column {column.name!r} is not a plain 0/1 event. Say which code is the event "
                "with event_value, and which is a competing event with competing_value.",
                sorted(found),
                "Found",
            )
        return np.array([*map(float, found), np.nan])[index], []

    status: dict[str, int] = {}
    for option, codes, meaning in [
        ("event_value", event, EVENT),
        ("competing_value", competing, COMPETING),
    ]:
        if codes is None:
            continue
        for code in np.atleast_1d(np.array(codes, dtype=object)):
            if _spelling(code) not in found:
                code = by_label.get(_spelling(code), code)
            if _spelling(code) in status:
                raise InputError(f"The code {code!r} is given twice. Give each code one meaning.")
            if _spelling(code) not in found:
                raise InputError(
                    f"{option} is {code!r}, which column {column.name!r} never holds.",
                    sorted(found),
                    "Found",
                )
            status[_spelling(code)] = meaning
    others = sorted(set(found) - set(status))
    notes = [f"Codes of {column.name!r} taken as censored: {listing(others)}."] if others else []
    return np.array([*(status.get(code, CENSORED) for code in found), np.nan])[index], notes
