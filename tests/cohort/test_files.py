"""A file as people really save it gives the clean file's result, or a message with the cause."""

import pandas as pd
import pytest
from clean import from_text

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
        "Liver study, a, b, c, d, e, f\n" + CLEAN,
        CLEAN.replace("event\n", "event\n,years,mg/dL,years,\n"),
        CLEAN.replace("event\n", "event\nnumber,years,10^9/L,years,0/1\n"),
        CLEAN + "id,time,y,event_time,event\n",
        CLEAN + "Source: the registry, 2020",
        CLEAN.replace(",1\n", ",1,,\n"),
        CLEAN.replace(",", ", ").replace("1250.5", '"1,250.5"'),
        CLEAN.rstrip(),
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
        (CLEAN + "3,0,12", "last line is cut short"),
        (CLEAN.replace(",4,1\n1", ',4,"1\n1'), "never closed"),
        (CLEAN.replace("\n1,", "\n1.23457E+11,"), "have been rounded"),
        (CLEAN + ",1,2,,\n,2,2,,\n,2.5,2,,\n", "fill it down"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(lhm.InputError, match=cause):
        read(tmp_path, text)


def test_other_encodings_missing_files_and_huge_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(lhm.InputError, match="Give its encoding"):
        read(tmp_path, CLEAN.replace("y", "ť"), "cp1250")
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


def test_round_ids_that_r_wrote_are_not_rounded_ones(tmp_path):
    assert len(read(tmp_path, CLEAN.replace("\n2,", "\n1e+05,")).people) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["Genève", "Créat µmol/L", "Ærø", "°C ± €", "é"])
def test_western_text_needs_no_encoding(tmp_path, word, encoding):
    cohort = read(tmp_path, CLEAN.replace(",y,", f",{word},"), encoding)
    assert word in cohort.visits
    assert any("Windows-1252" in note for note in cohort.notes) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y;code\n120,5;410.1\n130;250.0\n", [120.5, 130]),
        ("y;code\n1,250;410.1\n130;250.0\n", None),
        ("y;x\n1,250;2,5\n130;3\n", [1.25, 130]),
        ("y;x\n1.250;2,5\n130;3\n", [1250, 130]),
        ("y;x\n1.250;2.5\n130;3\n", [1.25, 130]),
        ("y\tdrugs\n1.250\t1,2\n130\t3\n", None),
        ('y,x\n"1,250",2.5\n130,3\n', [1250, 130]),
        ("y;x\n1.5;1\n2,5;3\n", None),
    ],
)
def test_a_column_has_its_own_decimal_mark_and_is_refused_only_if_that_is_in_doubt(
    tmp_path, text, expected
):
    cohort = from_text(tmp_path, text)
    if expected:
        assert cohort.numbers("y").tolist() == expected
    else:
        with pytest.raises(lhm.InputError, match="decimal mark"):
            cohort.numbers("y")
