"""Each kind of file or frame gives the clean result, or a message with the cause."""

import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest
from clean import CLEAN, ROLES, WRITERS, assert_clean

import lhm_helpers as lhm
from lhm_helpers.cohort.reading import cells, workbooks


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_clean_result(tmp_path, name):
    WRITERS[name](CLEAN, tmp_path / name)
    assert_clean(lhm.read_cohort(tmp_path / name, **ROLES))


@pytest.mark.parametrize("number", ["1 250,5", "1\N{NARROW NO-BREAK SPACE}250,5", "1'250.5"])
def test_thousands_may_be_parted_as_in_france_or_switzerland(tmp_path, number):
    (path := tmp_path / "a.csv").write_text(f"id;y\n1;{number}\n2;3\n", encoding="utf-8")
    assert lhm.read_cohort(path, id="id").column("y").tolist() == [1250.5, 3]


def test_another_encoding_is_read_when_it_is_named(tmp_path):
    CLEAN.to_csv(path := tmp_path / "a.csv", index=False, encoding="cp1252")
    assert_clean(lhm.read_cohort(path, **ROLES, encoding="windows-1252"))
    with pytest.raises(lhm.InputError, match="is not utf-8 text"):
        lhm.read_cohort(path, **ROLES, encoding="utf-8")


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        CLEAN[["id", "time", "y"]].to_excel(book, sheet_name="Visits", index=False)
        CLEAN.drop(columns=["time", "y"]).drop_duplicates().to_excel(
            book, sheet_name="People", index=False
        )
    assert_clean(
        lhm.read_cohort(path, subjects=path, sheet="Visits", subjects_sheet="People", **ROLES)
    )
    with pytest.raises(lhm.InputError, match="several sheets: Visits, People"):
        lhm.read_cohort(path)
    with pytest.raises(lhm.InputError, match="Did you mean 'Visits'"):
        lhm.read_cohort(path, sheet="visit")


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "dta", "sav", "sas7bdat", "xpt"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (path := tmp_path / f"a.{suffix}").write_text("id,time\n1,2\n" * 100)
    with pytest.raises(lhm.InputError, match=r"cannot be read as|Cannot open"):
        lhm.read_cohort(path)


def test_packed_files_are_refused_by_their_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MOST_BYTES", 100_000)
    monkeypatch.setattr(cells, "MOST_CELLS", 29)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 200_000)
    for name in ("a.parquet", "a.sav"):
        WRITERS[name](CLEAN, tmp_path / name)
    for name in ("a.xlsx", "a.parquet", "a.sav"):
        with pytest.raises(lhm.InputError, match="over the limit"):
            lhm.read_cohort(tmp_path / name)


def test_copies_are_set_aside_when_age_is_the_only_clock():
    scans = pd.DataFrame({"id": 1, "age": [50, 50, 50], "cac": [3, 3, 4]})
    assert lhm.read_cohort(scans, id="id", age="age").column("cac").tolist() == [3, 4]


def test_one_cell_with_a_comma_never_multiplies_another_column_by_a_thousand(tmp_path):
    frame = pd.DataFrame({"bmd": [1.023, 1.145], "drugs": ["1,2", "3"], "text": ["1,234", "5"]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    cohort = lhm.read_cohort(tmp_path / "a.xlsx")
    assert (cohort.column("bmd").tolist(), cohort.column("text").tolist()) == (
        [1.023, 1.145],
        ["1,234", "5"],
    )
    frame[["bmd", "drugs"]].to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(lhm.InputError, match="decimal mark"):
        lhm.read_cohort(tmp_path / "a.csv").numbers("bmd")


def test_parquet_keeps_long_ids_apart_and_cleans_its_categories(tmp_path):
    ids = pd.array([2**53 + 1000, 2**53 + 1001, None], "Int64")
    pd.DataFrame(
        {"id": ids, "race": pd.Categorical(["b", "", "NA"]), "drugs": [[1], [], [2]]}
    ).to_parquet(tmp_path / "a.parquet")
    cohort = lhm.read_cohort(tmp_path / "a.parquet", id="id")
    assert cohort.people["id"].tolist() == ids[:2].tolist()
    assert cohort.column("race").cat.categories.tolist() == ["b"]


def test_a_column_in_both_tables_is_one_column_in_any_letter_case():
    visits, people = (
        pd.DataFrame({"id": [1], "sex": ["f"]}),
        pd.DataFrame({"id": [1], "SEX": ["m"]}),
    )
    with pytest.raises(lhm.InputError, match="disagree"):
        lhm.read_cohort(visits, subjects=people, id="id")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.convert_dtypes(),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("site").cast(pl.Categorical)),
    ],
)
def test_any_kind_of_frame_gives_the_clean_result(convert):
    cohort = lhm.read_cohort(convert(CLEAN.assign(sex=["m", "m", ".", ".", " f"])), **ROLES)
    assert_clean(cohort)
    assert cohort.constant("sex").cat.categories.tolist() == ["f", "m"]


@pytest.mark.parametrize("source", ["parquet", "arrow", "polars"])
def test_unsigned_ids_with_a_gap_stay_apart(tmp_path, source):
    ids = [2**63 + 1, 2**63 + 2]
    frame = pd.DataFrame({"id": pd.array([*ids, None], "UInt64"), "y": 1.5})
    frame.to_parquet(path := tmp_path / "a.parquet")
    others = {"arrow": frame.astype({"id": "uint64[pyarrow]"}), "polars": pl.read_parquet(path)}
    assert lhm.read_cohort(others.get(source, path), id="id").people["id"].tolist() == ids


def test_the_index_that_pandas_writes_is_no_column(tmp_path):
    pd.concat([CLEAN, CLEAN.head(1)]).set_axis([9, 3, 5, 1, 2, 8]).to_parquet(
        tmp_path / "a.parquet"
    )
    assert_clean(lhm.read_cohort(tmp_path / "a.parquet", **ROLES))


@pytest.mark.parametrize("stray", [None, "Z1048576", "XFD1048576"])
def test_merged_ids_lose_no_visit_and_a_stray_cell_takes_no_room(tmp_path, stray):
    CLEAN.to_excel(path := tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for merged in ("A2:A3", "A4:A5", "E2:E3"):
        book.active.merge_cells(merged)
    if stray:
        book.active[stray] = "checked"
    book.save(path)
    assert workbooks._is_sparse(path) == bool(stray)
    assert_clean(cohort := lhm.read_cohort(path, **ROLES))
    assert cohort.set_aside.empty


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "cp1252", "UTF8"])
def test_an_encoding_may_go_by_any_of_its_names(tmp_path, encoding):
    CLEAN.to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    assert_clean(lhm.read_cohort(tmp_path / "a.csv", **ROLES, encoding=encoding))
    CLEAN.to_stata(tmp_path / "a.dta", write_index=False, version=117 if "1" in encoding else 118)
    assert_clean(lhm.read_cohort(tmp_path / "a.dta", **ROLES, encoding=encoding))
    with pytest.raises(lhm.InputError, match="unknown"):
        lhm.read_cohort(tmp_path / "a.csv", encoding="hex")
