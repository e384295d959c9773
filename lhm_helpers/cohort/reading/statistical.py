"""SAS, Stata and SPSS files."""

import codecs
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from lhm_helpers.cohort.reading.cells import Cells, damaged, require_within_limits

_SAS_DATETIMES = r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]|NLDATM|EURDFDT|[BE]8601D[NTXZ]|IS8601D[NTZ]"
_SAS_DATES = r"DATE|DAY|DDMM|MMDD|MMYY|YY|YEAR|MON(YY|TH|NAME)|WEEK|WORDDAT|DOWNAME|JUL|QTR"
_SAS_DATES += r"|NLDATE|EURDF|[BE]8601DA|IS8601DA"
# Each program stores a date as a number, which only its display format tells from any other.
# For each family of formats: when the number counts from, and the seconds in one of its units.
_SAS = {_SAS_DATETIMES: ("1960-01-01", 1), _SAS_DATES: ("1960-01-01", 86_400)}
_STATA = {r"%-?T?D": ("1960-01-01", 86_400), r"%-?TC": ("1960-01-01", 0.001)}
_SPSS = {r"[AEJS]?DATE|YMDHMS|QYR|MOYR|WKYR": ("1582-10-14", 1)}
READERS: dict[str, tuple[Any, Any]] = {
    ".dta": (pyreadstat.read_dta, _STATA),
    ".sav": (pyreadstat.read_sav, _SPSS),
    ".zsav": (pyreadstat.read_sav, _SPSS),
    ".sas7bdat": (pyreadstat.read_sas7bdat, _SAS),
    ".xpt": (pyreadstat.read_xport, _SAS),
}


def read_statistical(path: Path, encoding: str | None, catalog: Path | None) -> Cells:
    """The cells and their labels, without the codes that the file itself declares missing."""
    read, date_formats = READERS[path.suffix.casefold()]
    encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
    ranges = {"user_missing": True} if date_formats is _SPSS else {}
    try:
        header = read(str(path), metadataonly=True, encoding=encoding, **ranges)[1]
        require_within_limits(path, cells=(header.number_rows or 0) * header.number_columns)
        frame, about = read(str(path), encoding=encoding, disable_datetime_conversion=True)
        labels = about.variable_value_labels
        if catalog is not None:
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)[1].value_labels
            keys = about.variable_to_label
            labels = {name: formats[key] for name, key in keys.items() if key in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise damaged(path, error) from None

    for name, stored_as in about.readstat_variable_types.items():
        shown_as = (about.original_variable_types[name] or "").upper()
        clocks = [clock for family, clock in date_formats.items() if re.match(family, shown_as)]
        if clocks and stored_as != "string" and name not in labels:
            frame[name] = _as_dates(frame[name].astype(float), *clocks[0])
        elif stored_as == "float":
            frame[name] = frame[name].astype("float32")
    labels = {
        name: _in_use(own, header.missing_ranges.get(name, [])) for name, own in labels.items()
    }
    return Cells(frame.set_axis(range(1, len(frame) + 1)), labels=labels)


def _as_dates(numbers: pd.Series, epoch: str, seconds: float) -> pd.Series:
    """A number too large to be a date, such as 99999999, stays a number among dates as text."""
    possible = (numbers * seconds).abs() < 2.5e11
    elapsed = (numbers.where(possible) * seconds).round().to_numpy().astype("timedelta64[s]")
    dates = pd.Series(pd.Timestamp(epoch).as_unit("s").to_numpy() + elapsed, numbers.index)
    if (possible | numbers.isna()).all():
        return dates
    return dates.astype("str").where(possible, numbers.map("{:.0f}".format, na_action="ignore"))


def _in_use(labels: dict[Any, str], missing: list[dict[str, Any]]) -> dict[Any, str]:
    """The labels of codes that are not missing. Text such as "1" is a number, as its cells are."""
    return {
        float(code) if re.fullmatch(r" *-?\d+ *", str(code)) else code: label
        for code, label in labels.items()
        if not any(each["lo"] <= code <= each["hi"] for each in missing)
    }
