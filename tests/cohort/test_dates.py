"""Dates and durations become years, and times that should be equal are."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from clean import CLEAN, ROLES, WRITERS, assert_clean
from hypothesis import given, settings
from hypothesis import strategies as st

import lhm_helpers as lhm
from lhm_helpers.cohort.reading import dates
from lhm_helpers.cohort.reading.read import standard_cohort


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
        ({"time": "01/02/20"}, {}, "the day, the month or the year comes first"),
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


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        ("%Y%m%d", None),
        ("%d%m%Y", None),
        ("%m/%d/%y", "mdy"),
        ("%d.%m.%y", "dmy"),
        ("%y-%m-%d", "ymd"),
        ("%d-%b-%y", None),
        ("%d%b%Y:%H:%M:%S", None),
        ("%A, %d %B %Y", None),
        ("%Y-%m-%dT%H:%M:%S+02:00", None),
    ],
)
def test_other_spellings_of_dates(spelling, order):
    frame = with_dates(lambda days: days.strftime(spelling))
    assert_clean(lhm.read_cohort(frame, **ROLES, date_order=order))


@pytest.mark.parametrize(
    ("write", "formats"),
    [
        (pyreadstat.write_dta, ["%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%dD_m_Y"]),
        (pyreadstat.write_xport, ["WORDDATE18.", "DDMMYYP10.", "E8601DA10."]),
    ],
)
def test_a_date_is_a_date_in_any_display_format(tmp_path, write, formats):
    frame = with_dates(lambda days: (days - pd.Timestamp("1960-01-01")).days.astype(float))
    path = str(tmp_path / ("a.dta" if write is pyreadstat.write_dta else "a.xpt"))
    for shown in formats:
        write(
            frame.assign(unused=99999999.0),
            path,
            variable_format=dict.fromkeys(["time", "stop", "unused"], shown),
        )
        assert_clean(lhm.read_cohort(path, **ROLES))


def test_a_number_too_large_for_a_date_can_be_declared_missing(tmp_path):
    frame = pd.DataFrame({"id": 1, "time": [20000, 20365, 99999999.0]})
    pyreadstat.write_dta(frame, path := str(tmp_path / "a.dta"), variable_format={"time": "%td"})
    with pytest.raises(lhm.InputError, match="Found: 99999999"):
        lhm.read_cohort(path, id="id", time="time")
    cohort = lhm.read_cohort(path, id="id", time="time", missing=[99999999])
    assert cohort.time * 365.25 == pytest.approx([0, 365])


def test_a_spreadsheets_day_numbers_are_never_guessed():
    frame = with_dates(lambda days: (days - pd.Timestamp("1899-12-30")).days)
    with pytest.raises(lhm.InputError, match="day_numbers"):
        lhm.read_cohort(frame, **ROLES)
    assert_clean(lhm.read_cohort(frame, **ROLES, day_numbers=True))
    mixed = frame.assign(time=with_dates(lambda days: days)["time"])
    assert_clean(lhm.read_cohort(mixed, **ROLES, day_numbers=True))
    assert lhm.read_cohort(frame, **ROLES, day_numbers=False).time[0] == 43549
    ages_in_days = frame.assign(time=frame["time"] - 22_000, stop=frame["stop"] - 22_000)
    assert lhm.read_cohort(ages_in_days, **ROLES).origin is None


def test_only_a_date_of_birth_leaves_its_century_in_doubt():
    frame = pd.DataFrame({"id": [1, 2], "seen": ["3/25/99", "1/15/01"]})
    options = {"id": "id", "time": "seen", "origin": "from", "date_order": "mdy"}
    enrolled = lhm.read_cohort(frame.assign(**{"from": "3/25/98"}), **options)
    assert enrolled.time == pytest.approx([1, 2.81], abs=0.01)
    with pytest.raises(lhm.InputError, match="all four digits"):
        lhm.read_cohort(frame.assign(**{"from": ["3/25/24", "1/15/40"]}), **options)


@pytest.mark.parametrize("cell", ["1900-01-01", "9999-12-31", "1970-01-01", "0001-01-01"])
def test_a_placeholder_date_is_refused_until_it_is_declared(cell):
    frame = with_dates(lambda days: days.strftime("%Y-%m-%d"))
    frame = pd.concat([frame, frame.head(1).assign(time=cell)])
    with pytest.raises(lhm.InputError, match=f"placeholders: {cell} in 'time'"):
        lhm.read_cohort(frame, **ROLES)
    assert_clean(lhm.read_cohort(frame, **ROLES, missing=[cell]))
    assert lhm.read_cohort(frame, id="id", time="time", real=[cell]).time.max() > 40


def test_a_real_date_on_new_years_day_is_no_placeholder():
    frame = pd.DataFrame({"id": 1, "time": ["1968-05-01", "1970-01-01", "1972-03-01"]})
    assert len(lhm.read_cohort(frame, id="id", time="time").visits) == 3


@pytest.mark.parametrize("saved", [False, True])
def test_durations_become_years(tmp_path, saved):
    frame = CLEAN.assign(**{n: pd.to_timedelta(CLEAN[n] * 365.25, "D") for n in ("time", "stop")})
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert_clean(lhm.read_cohort(tmp_path / "a.csv" if saved else frame, **ROLES))
    with pytest.raises(lhm.InputError, match="only these hold durations: 'time'"):
        lhm.read_cohort(frame.assign(stop=CLEAN["stop"]), **ROLES)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 99_999), st.sampled_from(["float32", "float64"]))
def test_a_visit_in_single_precision_is_at_its_event(hundredths, kind):
    end = hundredths / 100 + 0.001
    time = np.array([0, end], "float32").astype(kind)
    frame = pd.DataFrame({"id": 1, "time": time, "event_time": end, "event": 1})
    assert standard_cohort(frame).time.tolist() == [0, end]


def test_two_rows_whose_times_differ_by_rounding_are_one_visit():
    frame = pd.DataFrame({"id": 1, "time": [0.9, 0.6 + 0.3], "y": 2.0})
    assert len(lhm.read_cohort(frame, id="id", time="time").visits) == 1
