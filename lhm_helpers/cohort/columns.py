"""Finding a column by name, and turning its cells into numbers or labels."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd

from lhm_helpers.errors import InputError, suggestion

MISSING = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "<na>"}
_LOGICAL = {"true": 1.0, "false": 0.0}
_COMMA_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_POINT_NUMBER = re.compile(r"[+-]?(\d*|\d{1,3}(,\d{3})+)\.\d+([eE][+-]?\d+)?")
# 1,234 and 1.234 are each either just over one, or over a thousand.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# French and Swiss spreadsheets part the thousands with a space or an apostrophe.
_SPACES = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACED = rf"[+-]?\d{{1,3}}({_SPACES}\d{{3}})+([.,]\d+)?"
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d+)?") for mark in ".,"}


def plain(name: object) -> str:
    """A name without its letter case and outer spaces."""
    return normalize("NFC", str(name)).strip().casefold()


def find_column(columns: Iterable[str], name: str, source: str) -> str:
    """The column called `name`, in any letter case if only one fits."""
    known = list(columns)
    if name in known:
        return name
    matches = [column for column in known if plain(column) == plain(name)]
    if len(matches) != 1:
        raise InputError(f"There is no column {name!r} in {source}. {suggestion(name, known)}")
    return matches[0]


def is_text(column: pd.Series) -> bool:
    """Whether a column holds anything other than numbers or logical values."""
    return not pd.api.types.is_numeric_dtype(column)


def as_labels(column: pd.Series) -> pd.Series:
    """Cells as trimmed text, so that the id 007 stays 007 and the id 7.0 in a frame is 7."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    codes, cells = pd.factorize(column)
    labels = [normalize("NFC", str(cell)).strip() for cell in cells]
    labels_or_gaps = [None if label.casefold() in MISSING else label for label in labels]
    return pd.Series([*labels_or_gaps, None], dtype="str").take(codes).set_axis(column.index)


def decimal_mark(columns: Iterable[pd.Series], source: str, commas_separate: bool) -> str:
    """A file's decimal mark, from those of its numbers that can be read only one way."""
    marks: set[str] = set()
    doubtful = pointed = None
    for column in columns:
        for whole in column.dropna().unique()[:1000]:
            cell = re.sub(_SPACES, "", whole.lstrip("<>≤≥="))
            if _EITHER.fullmatch(cell):
                doubtful, pointed = (
                    (doubtful, cell) if commas_separate and "." in cell else (cell, pointed)
                )
            elif _COMMA_NUMBER.fullmatch(cell):
                marks.add(",")
            elif _POINT_NUMBER.fullmatch(cell):
                marks.add(".")
    # Where commas part the columns, one quoted 1,2 is no proof that 1.234 is over a thousand.
    if commas_separate and marks == {","}:
        doubtful = doubtful or pointed
        marks = set() if pointed else marks
    if doubtful and len(marks) != 1:
        raise InputError(
            f"Nothing in {source} shows whether its decimal mark is a point or a comma. "
            "Save it with commas between the columns and points in the numbers.",
            [doubtful],
            "A number that can be read both ways",
        )
    return "," if marks == {","} else "."


def parse(cells: pd.Index, decimal: str) -> np.ndarray:
    """Text as numbers, with NaN for what is not one."""
    if set(cells.str.casefold()) <= set(_LOGICAL):
        return cells.str.casefold().map(_LOGICAL).to_numpy(float)
    thousands = "," if decimal == "." else "."
    cells = cells.str.replace("\N{MINUS SIGN}", "-")
    cells = cells.where(~cells.str.fullmatch(_SPACED), cells.str.replace(_SPACES, "", regex=True))
    if cells.str.contains(thousands, regex=False).any():
        ungrouped = cells.str.replace(thousands, "", regex=False)
        cells = ungrouped.where(cells.str.fullmatch(_GROUPED[thousands]), cells)
    parsed = pd.to_numeric(cells.str.replace(decimal, ".", regex=False), errors="coerce")
    return np.asarray(parsed, float)


def numbers_if_possible(labels: pd.Series, decimal: str = ".") -> pd.Series:
    """Numbers when every filled cell is one; otherwise the labels unchanged."""
    codes, cells = pd.factorize(labels)
    values = parse(cells, decimal)
    if np.isnan(values).any():
        return labels
    return pd.Series(np.append(values, np.nan)[codes], index=labels.index, name=labels.name)


def _looks_numeric(cells: pd.Series) -> pd.Series:
    """Whether each cell is a number, in either decimal mark, or a limit such as <0.5."""
    bare = cells.astype("str").str.lstrip("<>≤≥= ").str.replace(",", ".")
    return pd.to_numeric(bare, errors="coerce").notna()


def strays(cells: pd.Series) -> pd.Series:
    """The cells that are not plain numbers."""
    return cells[cells.astype("str").str.match("[<>≤≥]") | ~_looks_numeric(cells)]


def numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN for gaps. Text, dates and infinities are refused."""
    if is_text(column):
        cells = column.dropna().drop_duplicates()
        limits = cells.astype("str").str.match("[<>≤≥]")
        advice = "Correct the cells that do not, or list them under `missing`. If it holds "
        advice += "categories, start every label with a letter."
        if cells.astype("str").str.match(r"-?[\d.]+ \(").any():
            advice = "Some have labels. List those under `missing`, or if they are real values set "
            advice += "value_labels to false."
        elif isinstance(column.dtype, pd.CategoricalDtype):
            advice = "If these are labels of codes, set value_labels to false to use the codes."
        elif limits.any():
            advice = (
                "Say what to do with values beyond a limit: set "
                "detection_limits to half, limit or missing."
            )
        raise InputError(
            f"Column {column.name!r} must hold numbers. {advice}",
            (strays(cells) if len(strays(cells)) else cells).astype("str"),
            "Found",
        )
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"Column {column.name!r} holds infinite values. Correct or empty them.")
    return values


def as_covariate(column: pd.Series) -> pd.Series:
    """Floats or categories. A stray word never turns a column of numbers into categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if is_text(column):
        cells = column.dropna().drop_duplicates()
        # Bands such as <50 and >=50 are categories, unless plain numbers stand among them.
        if pd.api.types.is_string_dtype(cells) and len(strays(cells)) == len(cells):
            alike = cells[cells.str.casefold().duplicated(keep=False)]
            if len(alike):
                raise InputError(
                    f"Column {column.name!r} has labels that differ only in letter case. "
                    "Spell each category one way, and different categories differently.",
                    alike,
                    "Found",
                )
            return column.astype("category")
    return pd.Series(numbers(column), index=column.index, name=column.name)


def stacked(parts: list[pd.Series]) -> pd.Series:
    """One column from several waves or studies. If any has words, they all become text."""
    filled = [part for part in parts if part.notna().any()] or parts
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in filled):
        longest = sorted((part.cat.categories for part in filled), key=len, reverse=True)
        kind = pd.CategoricalDtype(list(dict.fromkeys(level for each in longest for level in each)))
        return pd.concat([part.astype(object).astype(kind) for part in parts])
    if any(map(is_text, filled)):
        return pd.concat(map(as_labels, parts))
    whole = all(pd.api.types.is_integer_dtype(part) for part in parts)
    return pd.concat(parts if whole else [part.astype(float) for part in parts])
