"""One small cohort, and the ways in which people save it."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort import columns

ROLES = {"id": "id", "time": "time", "event_time": "stop", "event": "died"}


CLEAN = pd.DataFrame(
    {
        "id": ["007", "007", "010", "010", "999"],
        "time": [0, 1.5, 0, 2.25, 0],
        "y": [1250.5, 0.25, np.nan, 3.0, 4.125],
        "site": ["Tübingen", "Tübingen", "Ulm", "Ulm", "Ulm"],
        "stop": [4.0, 4, 3, 3, 1],
        "died": [1, 1, 0, 0, 1],
    }
)


def assert_clean(cohort):
    clean = lhm.read_cohort(CLEAN, **ROLES)
    assert cohort.people["id"].tolist() == ["007", "010", "999"]
    assert cohort.people["event"].tolist() == [1, 0, 1]
    assert cohort.people["event_time"].to_numpy() == pytest.approx([4, 3, 1], abs=0.002)
    assert cohort.time == pytest.approx(clean.time, abs=0.002)
    assert columns.numbers(cohort.column("y")) == pytest.approx(CLEAN["y"], nan_ok=True)
    assert cohort.constant("site").tolist() == ["Tübingen", "Ulm", "Ulm"]


def with_title(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Cohort export"]]).to_excel(book, header=False, index=False)
        frame.to_excel(book, startrow=2, startcol=1, index=False)


WRITERS = {
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "titled.XLSX": lambda frame, path: (
        with_title(frame, path.with_name("t.xlsx")) or path.with_name("t.xlsx").rename(path)
    ),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
    "a.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "a.sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "a.xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
    "unicode.txt": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "german.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
}


def stata(tmp_path, name, labels, **cells):
    pyreadstat.write_dta(
        pd.DataFrame(cells), path := str(tmp_path / f"{name}.dta"), variable_value_labels=labels
    )
    return path


def from_text(tmp_path, text, **options):
    (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
    return lhm.read_cohort(path, **options)
