"""A file as people really save it gives the clean file's result, or a message with the cause."""

import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading import cells
from lhm_helpers.cohort.reading.read import standard_cohort

CLEAN = "id,time,y,event_time,event\n1,0,1250.5,4,1\n1,1.5,,4,1\n2,0,-0.25,3,0\n"


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "visits.csv"
    path.write_bytes(text.encode(encoding))
    return standard_cohort(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",.,"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        CLEAN.upper(),
        CLEAN + "Total,1.5,1250.25,11,2\nSource: the registry\n",
        CLEAN.replace("\n1,", "\n1.0,"),
        "\ufeff" + CLEAN,
        "Liver study, exported in March\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_a_variant_reads_as_the_clean_file(tmp_path, text):
    cohort = read(tmp_path, text)
    assert cohort.people.to_numpy().tolist() == [[1, 4, 1], [2, 3, 0]]
    assert cohort.time.tolist() == [0, 1.5, 0]
    assert pd.Series(columns.numbers(cohort.column("y"))).fillna(9).tolist() == [1250.5, 9, -0.25]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a table"),
        ("id,time,event_time,event\n", "no rows"),
        (CLEAN + "3,0,1,2,0,7\n", "line 5"),
        (CLEAN.replace(",y,", ",time,"), "Two columns"),
        (CLEAN.replace("1.5", "2020-01-31"), "must hold numbers"),
        ("id;time;event_time;event\n1;0;1,234;1\n", "decimal mark"),
        (CLEAN.replace("\n1,1.5", "\n01,1.5"), "leading zeros"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(lhm.InputError, match=cause):
        read(tmp_path, text)


def test_other_encodings_missing_files_and_huge_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(lhm.InputError, match="UTF-8"):
        read(tmp_path, CLEAN.replace("y", "é"), "cp1252")
    with pytest.raises(lhm.InputError, match="Cannot open"):
        lhm.read_cohort(tmp_path / "absent.csv")
    monkeypatch.setattr(cells, "MOST_BYTES", 10)
    with pytest.raises(lhm.InputError, match="over the limit"):
        read(tmp_path, CLEAN)


def test_ids_keep_their_leading_zeros(tmp_path):
    assert read(tmp_path, CLEAN.replace("\n2,", "\n007,")).people["id"].tolist() == ["007", "1"]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    cohort = read(tmp_path, "Title\n\n" + CLEAN + "\n2,9,1,3,0\n")
    assert cohort.set_aside["row"].tolist() == [8]


def test_a_stray_word_does_not_make_numbers_into_categories(tmp_path):
    cohort = read(tmp_path, CLEAN.replace("1250.5", "<0.5"))
    with pytest.raises(lhm.InputError, match=r"(?s)must hold numbers.*<0\.5"):
        cohort.constant("y")


def test_labels_that_differ_only_in_case_are_refused(tiny):
    with pytest.raises(lhm.InputError, match="letter case"):
        standard_cohort(tiny.assign(sex=["f", "f", "m", "m", "F"])).constant("sex")
