"""Each way of shipping a cohort gives the clean file's result, or a message with the cause."""

import zipfile
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lhm_helpers as lhm
from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading import cells, dates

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


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_clean_result(tmp_path, name):
    WRITERS[name](CLEAN, tmp_path / name)
    assert_clean(lhm.read_cohort(tmp_path / name, **ROLES))


def with_dates(spell):
    began = pd.to_datetime(["2019-03-25"] * 2 + ["2020-01-02"] * 2 + ["2021-11-30"])
    return CLEAN.assign(
        **{
            name: spell(began + pd.to_timedelta((CLEAN[name] * 365.25).round(), "D").to_numpy())
            for name in ("time", "stop")
        }
    )


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta", "a.sav", "a.xpt"])
def test_a_files_own_dates_become_years(tmp_path, name):
    WRITERS[name](with_dates(lambda days: days), tmp_path / name)
    cohort = lhm.read_cohort(tmp_path / name, **ROLES)
    assert_clean(cohort)
    assert "years since each person's first visit" in cohort.notes[-1]


SPELLINGS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d%b%Y",
    "%B %d, %Y",
    "%d-%b-%Y",
    "%Y/%m/%d %H:%M",
    "%Y-%m-%dT%H:%M:%S",
    "%m/%d/%Y %I:%M %p",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_written_dates_become_years(spelling):
    assert_clean(lhm.read_cohort(with_dates(lambda days: days.strftime(spelling)), **ROLES))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.dates(date(1900, 1, 1), date(2099, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(SPELLINGS),
)
def test_a_date_is_read_rightly_or_not_at_all(days, spelling):
    column = pd.Series([day.strftime(spelling) for day in days], name="when")
    expected = [day.toordinal() for day in days]
    assert dates.as_days(column, "mdy" if spelling.startswith("%m") else "dmy").tolist() == expected
    if (
        spelling[:3] in ("%d/", "%m/", "%d.")
        and max(d.day for d in days) <= 12
        and any(d.day != d.month for d in days)
    ):
        with pytest.raises(lhm.InputError, match="whether the day or the month"):
            dates.as_days(column, None)
    else:
        assert dates.as_days(column, None).tolist() == expected


def test_dates_count_from_the_origin_and_can_give_ages():
    born = date(1950, 1, 1)
    frame = pd.DataFrame(
        {"id": 1, "born": born, "seen": [born + timedelta(days) for days in (14610, 21915)]}
    )
    assert lhm.read_cohort(
        frame, id="id", time="seen", age="seen", origin="born"
    ).time.tolist() == [40, 60]
    with pytest.raises(lhm.InputError, match="date of birth as the origin"):
        lhm.read_cohort(frame, id="id", time="seen", age="seen")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"time": "01/02/20"}, {}, "all four digits"),
        (
            {"time": ["13/01/2020", "01/14/2020", *["01/01/2020"] * 3]},
            {},
            "mixes day-first with month-first",
        ),
        ({"time": "13/01/2020"}, {"date_order": "mdy"}, "in the order mdy"),
        ({"stop": 4.0}, {}, "'stop' does not hold dates"),
        (dict(CLEAN), {"date_order": "dmy"}, "no time column holds dates"),
        (dict(CLEAN), {"origin": "site"}, "does not hold dates"),
        (dict(CLEAN), {"sheet": "one"}, "sheet means nothing"),
        (dict(CLEAN), {"missing": {"yy": [9]}}, "Did you mean 'y'"),
        (dict(CLEAN), {"wide": ["y"]}, "beside its numbered ones"),
    ],
)
def test_what_is_ambiguous_or_unused_is_refused_with_the_cause(change, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.read_cohort(
            with_dates(lambda days: days.strftime("%Y-%m-%d")).assign(**change), **ROLES, **options
        )


@pytest.mark.parametrize("name", ["german.csv", "a.xlsx", "a.sav"])
@pytest.mark.parametrize("missing", [[-9, "999"], {"y": [999]}])
def test_a_wide_table_with_missing_codes_gives_the_long_ones_result(tmp_path, name, missing):
    wide = CLEAN.drop_duplicates("id")[["id", "site", "stop", "died"]]
    wide = wide.assign(
        time_1=0.0, Time_2=[1.5, 2.25, np.nan], y1=[1250.5, 999, 4.125], y_v2=[0.25, 3, 999]
    )
    WRITERS[name](wide, tmp_path / name)
    cohort = lhm.read_cohort(tmp_path / name, **ROLES, wide=["time", "y"], missing=missing)
    assert_clean(cohort)
    assert cohort.column("wave").tolist() == [1, 2, 1, 2, 1]
    assert cohort.set_aside.empty
    assert "code for missing: 1 in 'y1', 1 in 'y_v2'" in cohort.notes[0]


def test_a_wide_table_joins_a_subjects_table_and_accounts_for_someone_never_seen():
    wide = pd.DataFrame({"id": [1, 2, 3], "y_0": [1, np.nan, 5], "y_10": [2, np.nan, 6]})
    people = pd.DataFrame({"id": [1, 2], "stop": 12, "died": 1})
    cohort = lhm.read_cohort(wide, subjects=people, **ROLES | {"time": "wave"}, wide="y")
    assert cohort.time.tolist() == [0, 10, 0]
    assert cohort.set_aside["id"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("rule", "values"),
    [("half", [0.25, 2, 500]), ("limit", [0.5, 2, 500]), ("missing", [np.nan, 2, np.nan])],
)
def test_values_beyond_a_detection_limit_need_a_rule(tmp_path, rule, values):
    (path := tmp_path / "a.csv").write_text("id;y;x\n1;< 0,5;1\n2;2;1\n3;>500;1\n")
    assert lhm.read_cohort(path, id="id", detection_limits=rule).column(
        "y"
    ).tolist() == pytest.approx(values, nan_ok=True)
    for use in (columns.numbers, columns.as_covariate):
        with pytest.raises(lhm.InputError, match="set detection_limits"):
            use(lhm.read_cohort(path, id="id").column("y"))


def test_a_stray_word_is_refused_until_it_is_declared_missing():
    frame = pd.DataFrame({"y": ["1.5", "refused", "2"], "band": ["<50", ">=50", "<50"]})
    with pytest.raises(lhm.InputError, match="Found: refused"):
        columns.as_covariate(lhm.read_cohort(frame).column("y"))
    assert columns.as_covariate(lhm.read_cohort(frame).column("band")).nunique() == 2
    assert lhm.read_cohort(frame, missing=["Refused"]).column("y").dropna().tolist() == [1.5, 2]


@pytest.mark.parametrize("number", ["1 250,5", "1\N{NARROW NO-BREAK SPACE}250,5", "1'250.5"])
def test_thousands_may_be_parted_as_in_france_or_switzerland(tmp_path, number):
    (path := tmp_path / "a.csv").write_text(f"id;y\n1;{number}\n2;3\n", encoding="utf-8")
    assert lhm.read_cohort(path, id="id").column("y").tolist() == [1250.5, 3]


def test_another_encoding_is_read_when_it_is_named(tmp_path):
    CLEAN.to_csv(path := tmp_path / "a.csv", index=False, encoding="cp1252")
    assert_clean(lhm.read_cohort(path, **ROLES, encoding="windows-1252"))
    with pytest.raises(lhm.InputError, match="windows-1252"):
        lhm.read_cohort(path, **ROLES)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_codes_are_honoured(tmp_path, suffix):
    frame = CLEAN.assign(
        site=[1, 1, 2, 2, 2],
        died=[2, 2, 1, 1, 2],
        male=[1, 1, 0, 0, 1],
        sbp=[120, 999, 130, 140, 150],
        mood=[1, 2, 3, 4, 5],
    )
    labels = {
        "site": {1: "Tübingen", 2: "Ulm"},
        "died": {1: "Alive", 2: "Dead"},
        "male": {0: "No", 1: "Yes"},
    }
    labels |= {"sbp": {999: "Refused"}, "mood": {1: "Low", 5: "High"}}
    path = str(tmp_path / f"a.{suffix}")
    if suffix == "sav":
        pyreadstat.write_sav(
            frame.fillna(-9), path, variable_value_labels=labels, missing_ranges={"y": [-9]}
        )
    else:
        coded = frame.assign(y=frame["y"].astype(object).fillna("a"))
        pyreadstat.write_dta(
            coded, path, variable_value_labels=labels, missing_user_values={"y": ["a"]}
        )
    for event in ("dead", 2):
        assert_clean(cohort := lhm.read_cohort(path, **ROLES, event_value=event))
    assert cohort.constant("male").tolist() == [1, 0, 1]
    assert cohort.column("mood").tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(lhm.InputError, match=r"999 \(Refused\)"):
        columns.numbers(cohort.column("sbp"))
    plain = lhm.read_cohort(
        path, **ROLES, event_value=2, missing={"sbp": [999]}, value_labels=False
    )
    assert (plain.column("sbp").max(), plain.column("site").max()) == (150, 2)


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


def stata(tmp_path, name, labels, **cells):
    pyreadstat.write_dta(
        pd.DataFrame(cells), path := str(tmp_path / f"{name}.dta"), variable_value_labels=labels
    )
    return path


def test_copies_are_set_aside_when_age_is_the_only_clock():
    scans = pd.DataFrame({"id": 1, "age": [50, 50, 50], "cac": [3, 3, 4]})
    assert lhm.read_cohort(scans, id="id", age="age").column("cac").tolist() == [3, 4]


def test_a_missing_code_matches_a_date_a_single_precision_number_and_a_label(tmp_path):
    frame = pd.DataFrame(
        {"id": 1, "seen": pd.to_datetime(["1900-01-01", "2010-01-01", "2011-01-01"])}
    )
    frame = frame.assign(bmi=np.array([20, 99.9, 30], "f4"), smokes=[1, 2, 9])
    frame.to_stata(
        tmp_path / "a.dta",
        write_index=False,
        value_labels={"smokes": {1: "No", 2: "Yes", 9: "Refused"}},
    )
    cohort = lhm.read_cohort(
        tmp_path / "a.dta", id="id", time="seen", missing={"1900-01-01", 99.9, "refused"}
    )
    assert cohort.time == pytest.approx([0, 1], abs=0.01)
    assert cohort.visits[["bmi", "smokes"]].isna().to_numpy().tolist() == [
        [True, False],
        [False, True],
    ]


def test_a_labelled_code_among_measurements_is_refused_even_inside_their_range_or_in_a_role(
    tmp_path,
):
    path = stata(
        tmp_path,
        "a",
        {"cac": {999: "Not scanned"}, "age": {99: "Unknown"}},
        cac=[0, 999, 2400],
        age=[50, 99, 95],
    )
    with pytest.raises(lhm.InputError, match="Unknown"):
        lhm.read_cohort(path, age="age")
    with pytest.raises(lhm.InputError, match="Not scanned"):
        columns.numbers(lhm.read_cohort(path).column("cac"))


def test_labels_keep_their_order_and_meaning_across_studies_and_waves(tmp_path):
    smoking = {0: "Never", 1: "Former", 2: "Current"}

    def study(name, sexes, codes):
        path = stata(
            tmp_path,
            name,
            {"sex": dict(enumerate(sexes)), "smokes": smoking},
            id=[1, 2],
            sex=[0, 1],
            smokes=codes,
        )
        return lhm.read_cohort(path, id="id")

    north = study("north", ["Female", "Male"], [0, 1])
    pooled = lhm.pool_cohorts({"N": north, "S": study("south", ["female", "male"], [2, 1])})
    assert pooled.column("smokes").cat.categories.tolist() == list(smoking.values())
    with pytest.raises(lhm.InputError, match="labelled both 'Female' and 'Male'"):
        lhm.pool_cohorts({"N": north, "S": study("south", ["Male", "Female"], [2, 1])})
    labels = {"s_1": smoking, "s_2": smoking, "t_1": {0: "Baseline"}, "t_2": {2: "Year 2"}}
    wide = stata(
        tmp_path, "wide", labels, id=[1, 2], s_1=[1, 1], s_2=[0, 2], t_1=[0, 0], t_2=[2, 2]
    )
    cohort = lhm.read_cohort(wide, id="id", time="t", wide=["s", "t"])
    assert cohort.column("s").cat.codes.tolist() == [1, 0, 1, 2]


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
        lhm.read_cohort(tmp_path / "a.csv")


def test_parquet_keeps_long_ids_apart_and_cleans_its_categories(tmp_path):
    ids = pd.array([2**53 + 1000, 2**53 + 1001, None], "Int64")
    pd.DataFrame(
        {"id": ids, "race": pd.Categorical(["b", "", "NA"]), "drugs": [[1], [], [2]]}
    ).to_parquet(tmp_path / "a.parquet")
    cohort = lhm.read_cohort(tmp_path / "a.parquet", id="id")
    assert cohort.people["id"].tolist() == ids[:2].tolist()
    assert cohort.column("race").cat.categories.tolist() == ["b"]


def test_notes_and_summaries_under_a_wide_table_are_nobody():
    wide = pd.DataFrame(
        {"id": ["a", "Mean", "SD", "Source: lab"], "y_1": [1, 1, 0, None], "y_2": [2, 2, 0, None]}
    )
    assert lhm.read_cohort(wide, id="id", wide="y").people["id"].tolist() == ["a"]


def test_a_column_in_both_tables_is_one_column_in_any_letter_case():
    visits, people = (
        pd.DataFrame({"id": [1], "sex": ["f"]}),
        pd.DataFrame({"id": [1], "SEX": ["m"]}),
    )
    with pytest.raises(lhm.InputError, match="disagree"):
        lhm.read_cohort(visits, subjects=people, id="id")


def test_labels_apply_to_codes_that_are_stored_as_text(tmp_path):
    path = str(tmp_path / "a.sav")
    pyreadstat.write_sav(
        CLEAN.assign(site=["1", "1", "2", "2", "3"]),
        path,
        variable_value_labels={"site": {"1": "Ulm", "2": "Bonn", "3": "Kiel"}},
    )
    sites = lhm.read_cohort(path, **ROLES).constant("site")
    assert sites.tolist() == ["Ulm", "Bonn", "Kiel"]
