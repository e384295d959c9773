"""Text as numbers, in either decimal mark, and beyond detection limits."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DETECTION_LIMITS = ("half", "limit", "missing", "censored")
_LOGICAL = {"true": 1.0, "false": 0.0}
_OTHER = {".": ",", ",": "."}
# French and Swiss spreadsheets part the thousands with a space or an apostrophe.
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_LIMIT = r"^[<>≤≥]=?\s*"
# How much a file's separator says for a point, against a comma. A column that shows either says 1,
# and one with a role says more.
_CUSTOM, _ROLE = {",": 1.0, ";": -0.5}, 10


def _only_with(mark: str) -> str:
    """The numbers that show their decimal mark. 1,234 does not: it may be over a thousand."""
    point, other = f"[{mark}]", _OTHER[mark]
    forms = [
        rf"\d*{point}(\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)",
        rf"(0?|\d{{4,}}){point}\d{{3}}",
        rf"\d{{1,3}}([{other}{_SPACES}]\d{{3}})+{point}\d+",
        rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}",
    ]
    return f"^[-+\N{MINUS SIGN}<>≤≥= ]*({'|'.join(forms)})$"


_SHOWS = {mark: re.compile(_only_with(mark)) for mark in _OTHER}


def _marks(column: pd.Series) -> tuple[list[str], list[str]]:
    """The marks that a column holds, and those that it shows to be its decimal mark."""
    cells = pa.array(column.array)
    top = [cell for cell in cells[:20].to_pylist() if cell]
    shown = [mark for mark in _OTHER if any(map(_SHOWS[mark].match, top))]
    if shown:
        return shown, shown
    held = [mark for mark in _OTHER if pc.any(pc.match_substring(cells, mark)).as_py()]
    possible = list(_OTHER) if held else []
    return held, [mark for mark in possible if column.str.match(_SHOWS[mark].pattern).any()]


def decimal_marks(
    text: Mapping[str, pd.Series], separator: str | None, roles: Collection[str]
) -> dict[str, str | None]:
    """Each column's decimal mark, or None where that is in doubt.

    A column's own numbers settle it if they can. Otherwise the rest of the file does, and it takes
    more than one stray column to multiply another by a thousand.
    """
    if separator is None:
        # Text among real numbers follows no locale, so a comma in it could mean anything.
        commas = {
            name: column.str.contains(",", regex=False).any() for name, column in text.items()
        }
        return {name: None if comma else "." for name, comma in commas.items()}
    marks = {name: _marks(column) for name, column in text.items()}
    votes = [
        (_ROLE if name in roles else 1) * (1 if mark == "." else -1)
        for name, (_, shown) in marks.items()
        for mark in shown
    ]
    lead = sum(votes) + (_CUSTOM.get(separator, 0) if votes or separator == "," else 0)
    usual = "." if lead > 0 else ","

    def choose(held: list[str], shown: list[str]) -> str | None:
        if shown or not held:
            return [*shown, "."][0]
        return usual if abs(lead) > (0 if held == [usual] else 1) else None

    return {name: choose(*own) for name, own in marks.items()}


def _parsed(column: pd.Series, decimal: str) -> np.ndarray | None:
    """Floats, if every filled cell is a number."""
    cells = pa.array(column.array)
    try:
        if decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", ";"), ",", ".")
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        place, words = pd.factorize(column)
    if set(words.str.lower()) <= set(_LOGICAL):
        return np.append(words.str.lower().map(_LOGICAL), np.nan)[place].astype(float)
    words = words.str.replace("\N{MINUS SIGN}", "-")
    parting = f"[{_OTHER[decimal]}{_SPACES}]"
    grouped = words.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({parting}\d{{3}})+([{decimal}]\d+)?")
    words = words.where(~grouped, words.str.replace(parting, "", regex=True))
    if words.str.contains(_OTHER[decimal], regex=False).any():
        return None
    values = np.asarray(pd.to_numeric(words.str.replace(decimal, "."), errors="coerce"), float)
    return None if np.isnan(values).any() else np.append(values, np.nan)[place]


def as_numbers(column: pd.Series, decimal: str, limits: str | None) -> tuple[pd.Series, int]:
    """Numbers if every cell is one, or a limit such as <0.5, and how many were limits.

    "censored" gives the complex numbers that `cohort/limits.py` describes.
    """
    values, beyond = _parsed(column, decimal), 0
    if values is None and limits is not None:
        values = _parsed(column.str.replace(_LIMIT, "", regex=True), decimal)
        if values is not None:
            limited, below = (column.str.match(sign).to_numpy() for sign in (_LIMIT, "[<≤]"))
            halved, emptied = np.where(below, values / 2, values), np.where(limited, np.nan, values)
            marked = values + 1j * np.where(below, -1, limited)
            values = {"half": halved, "limit": values, "missing": emptied, "censored": marked}[
                limits
            ]
            beyond = int(limited.sum())
    if values is None:
        return column, 0
    return pd.Series(values, column.index, name=column.name, copy=False), beyond


def widened(column: pd.Series) -> pd.Series:
    """Single precision as the decimals that were typed: 5.3, and not 5.300000190734863."""
    digits = pa.array(column, from_pandas=True).cast(pa.string())
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(values, column.index, name=column.name)
