"""Finding a column by name, and turning its cells into numbers or labels."""

from collections.abc import Collection
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lhm_helpers.errors import InputError, suggestion

_MISSING = ["", ".", "-", "na", "n/a", "nan", "null", "<na>"]
_MISSING += ["#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"]
_GAPS, _GAP = pa.array(_MISSING, pa.large_string()), pa.scalar(None, pa.large_string())
TEXT = pd.StringDtype("pyarrow", np.nan)


def plain(name: object) -> str:
    """A name without its letter case and outer spaces."""
    return normalize("NFC", str(name)).strip().casefold()


def find_column(columns: Collection[str], name: str, source: str) -> str:
    """The column called `name`, in any letter case if only one fits."""
    if name in columns:
        return name
    known = list(columns)
    matches = [column for column in known if plain(column) == plain(name)]
    if len(matches) != 1:
        raise InputError(f"There is no column {name!r} in {source}. {suggestion(name, known)}")
    return matches[0]


def is_text(column: pd.Series) -> bool:
    """Whether a column holds anything other than numbers or logical values."""
    return not pd.api.types.is_numeric_dtype(column.dtype)


def as_labels(column: pd.Series) -> pd.Series:
    """Cells as trimmed text, so that the id 007 stays 007 and the id 7.0 in a frame is 7."""
    if column.dtype == TEXT and pc.all(pc.string_is_ascii(text := pa.array(column.array))).as_py():
        text = pc.ascii_trim_whitespace(text)
    else:
        whole = pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**63).all()
        if whole and (column.dropna() % 1 == 0).all():
            column = column.astype("Int64")
        place, cells = pd.factorize(column)
        labels = pa.array(
            [normalize("NFC", str(cell)).strip() for cell in cells], pa.large_string()
        )
        text = labels.take(pa.array(place, mask=place < 0))
    gaps = pc.is_in(pc.ascii_lower(text), _GAPS)
    if pc.any(gaps).as_py():
        text = pc.if_else(gaps, _GAP, text)
    labels = pd.arrays.ArrowStringArray(text, dtype=TEXT)
    return pd.Series(labels, column.index, name=column.name, copy=False)


def in_one_case(column: pd.Series) -> pd.Series:
    """Labels that differ only in letter case, each as its commonest spelling.

    They stay apart where the case must be the meaning, as in the genotypes AA, Aa and aa.
    """
    if not is_text(column) or column.count() == 0:
        return column
    spellings = (
        column.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    labels = spellings.index.astype("str")
    folded = labels.str.lower()
    doubled = (folded.str.len() == 2) & (folded.str[0] == folded.str[1])
    if folded.is_unique or folded.nunique() == 1 or doubled[folded.duplicated()].any():
        return column
    usual = labels.to_series().groupby(folded).transform("first")
    merged = column.astype("str").map(usual)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return merged.astype(pd.CategoricalDtype(usual[column.cat.categories].unique()))
    return merged


def spelt_like(column: pd.Series, model: pd.Series) -> pd.Series:
    """Labels in the letter case that another column gives them, by the rule of `in_one_case`."""
    known = as_labels(model.dropna().drop_duplicates())
    merged = in_one_case(pd.concat([known, as_labels(column)]))
    own = merged.iloc[len(known) :]
    usual = own.map(dict(zip(merged.iloc[: len(known)], known, strict=True)))
    return own.where(usual.isna(), usual)


def open_to_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose logical columns stay logical if they are given gaps."""
    return table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))


def looks_numeric(cells: pd.Series) -> pd.Series:
    """Whether each cell is a number, in either decimal mark, or a limit such as <0.5."""
    bare = cells.astype("str").str.lstrip("<>≤≥= ").str.replace(",", ".")
    return pd.to_numeric(bare, errors="coerce").notna()


def strays(cells: pd.Series) -> pd.Series:
    """The cells that are not plain numbers."""
    return cells[cells.astype("str").str.match("[<>≤≥]") | ~looks_numeric(cells)]


def numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN for gaps. Text, dates and infinities are refused."""
    if is_text(column):
        cells = column.dropna().drop_duplicates()
        limits = cells.astype("str").str.match("[<>≤≥]")
        advice = "Correct the cells that do not, or list them under `missing`. If it holds "
        advice += "groups, list it under `categories`."
        if cells.astype("str").str.match(r"-?[\d.]+ \(").any():
            advice = "Some have labels. List those under `missing`, or if they are real values set "
            advice += "value_labels to false."
        elif isinstance(column.dtype, pd.CategoricalDtype):
            advice = "If these are labels of codes, set value_labels to false to use the codes."
        elif cells.astype("str").str.fullmatch(r"[+-]?\d+([.,]\d+)?").all():
            advice = "Nothing shows whether its decimal mark is a point or a comma. Save it with "
            advice += (
                "commas between the columns, points in the numbers, and no mark for thousands."
            )
        elif limits.any():
            advice = (
                "Say what to do with values beyond a limit: set "
                "detection_limits to half, limit or missing, or to censored for a marker of "
                "fit_joint."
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
                    "Spell each one way, or list the column under `categories` to keep them apart.",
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
        return in_one_case(pd.concat([part.astype(object).astype(kind) for part in parts]))
    if any(map(is_text, filled)):
        return in_one_case(pd.concat(map(as_labels, parts)))
    whole = all(pd.api.types.is_integer_dtype(part) for part in parts)
    number = complex if any(part.dtype == complex for part in parts) else float
    return pd.concat(parts if whole else [part.astype(number) for part in parts])
