"""The codes that a user declares to be missing, or to be real."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.errors import InputError, listing, suggestion

type Codes = str | float | Sequence[str | float]
type Declaration = Codes | Mapping[str, Codes]


def split_codes(codes: Any) -> Any:
    """Text such as "-9, 999" as the several codes that it means. Anything else is unchanged."""
    return re.split(r", +|; *", codes) if isinstance(codes, str) else codes


def as_codes(codes: Codes) -> list[str]:
    """One code or several, in plain letters."""
    several = split_codes(codes)
    return [_spelt(code) for code in (several if isinstance(several, Iterable) else [several])]


def _spelt(code: object) -> str:
    return columns.plain(code).removesuffix(" 00:00:00")


def as_floats(codes: Iterable[str]) -> list[float]:
    """Those of the codes that are numbers."""
    return [float(code) for code in codes if re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", code)]


class Declared:
    """The option `missing` or `real`, with a tally of the cells that each of its codes matches."""

    def __init__(self, option: str, given: Declaration) -> None:
        self.option = option
        self.everywhere = [] if isinstance(given, Mapping) else as_codes(given)
        self.named = dict(given) if isinstance(given, Mapping) else {}
        self.by_name = {columns.plain(name): as_codes(each) for name, each in self.named.items()}
        self.matched: set[tuple[str, str]] = set()

    def of(self, names: Iterable[str], is_label: bool = False) -> list[str]:
        """The codes of a column that goes by these names. Ids have only their own: 999 is one."""
        own = [code for name in names for code in self.by_name.get(columns.plain(name), [])]
        return own if is_label else own + self.everywhere

    def emptied(
        self, column: pd.Series, names: set[str], is_label: bool, labels: Mapping[Any, str]
    ) -> pd.Series:
        """The column without its codes, whether it has them as text, dates, numbers or labels."""
        codes = self.of(names, is_label)
        if not codes:
            return column
        is_text = columns.is_text(column)
        if is_text:
            cells = column.astype("str").str.lower().str.removesuffix(" 00:00:00")
        elif column.dtype == complex:
            # A censored cell, such as >999, equals no code.
            cells = column.to_numpy()
        else:
            cells = column.to_numpy(float, na_value=np.nan)
        gone = np.zeros(len(column), bool)
        for code in codes:
            same = [code, *(_spelt(key) for key, text in labels.items() if _spelt(text) == code)]
            found = cells.isin(same).to_numpy() if is_text else np.isin(cells, as_floats(same))
            if found.any():
                self.matched |= {(name, code) for name in ["", *names]}
                gone |= found
        return column.mask(gone) if gone.any() else column

    def other_labels(self, labels: Mapping[Any, str], names: set[str]) -> dict[Any, str]:
        """A column's labels, less those of its declared codes."""
        codes = self.of(names)
        return {
            code: label
            for code, label in labels.items()
            if code not in as_floats(codes) and _spelt(label) not in codes
        }

    def require_columns(self, known: set[str], headings: Iterable[str]) -> None:
        """Refuse a name that is not among those, in plain letters, that the columns go by."""
        for name in self.named:
            if columns.plain(name) not in known:
                raise InputError(
                    f"`{self.option}` names {name!r}, which is not a column. "
                    f"{suggestion(name, headings)}"
                )

    def unmatched(self) -> list[str]:
        """A note of the codes that matched no cell, if there are any."""
        unused = [code for code in self.everywhere if ("", code) not in self.matched]
        for name in self.named:
            key = columns.plain(name)
            unused += [
                f"{c} in {name!r}" for c in self.by_name[key] if (key, c) not in self.matched
            ]
        if not unused:
            return []
        return [f"Codes under `{self.option}` that match no cell: {listing(unused)}."]
