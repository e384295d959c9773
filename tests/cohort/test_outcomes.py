"""Competing events in their own columns, gaps that go with the outcome, and forms of a visit."""

import numpy as np
import pandas as pd
import pytest
from clean import from_text

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort

BOTH = {"event": "stroke", "event_time": "when", "competing": "died", "competing_time": "until"}
GAP = np.nan


def outcome(*row, **options):
    rows = [row, *[(1, 1, 0, 9), (0, 9, 0, 9)] * 6]
    frame = pd.DataFrame(rows, columns=["stroke", "when", "died", "until"]).reset_index()
    cohort = lhm.read_cohort(frame, id="index", **BOTH | options)
    if len(cohort.set_aside):
        return cohort.set_aside["reason"].item()
    return tuple(cohort.people.loc[0, ["event", "event_time"]])


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ((1, 2, 1, 5), (1, 2)),
        ((1, 0.9, 1, 0.6 + 0.3), (1, 0.9)),
        ((1, 2, GAP, GAP), (1, 2)),
        ((0, GAP, 1, 5), (2, 5)),
        ((0, 5, 1, 5), (2, 5)),
        ((0, 8, 1, 5), (2, 5)),
        ((0, 3, 1, 5), (0, 3)),
        ((0, GAP, 0, 7), (0, 7)),
        ((0, 7, 0, GAP), (0, 7)),
        ((1, GAP, 1, 5), "no value for 'when'"),
        ((0, 7, GAP, 7), "no value for 'died'"),
    ],
)
def test_the_first_of_two_events_counts(row, expected):
    assert outcome(*row) == expected


def test_a_competing_event_may_have_its_own_codes_and_share_the_time():
    assert outcome(0, 4, 2, 9, competing_time=None, competing_value=2) == (2, 4)
    with pytest.raises(lhm.InputError, match="'stroke' comes after 'died'"):
        outcome(1, 6, 1, 5)
    with pytest.raises(lhm.InputError, match="competing_time needs"):
        outcome(0, 4, 1, 4, competing=None)


def test_two_sets_of_columns_give_the_fit_of_one_coded_column(visits):
    status = visits["event"].mask((visits["event"] == 1) & (visits["id"] % 3 == 0), 2)
    coded = standard_cohort(visits.assign(event=status), event_value=1, competing_value=2)
    apart = visits.assign(
        event=1 * (status == 1),
        event_time=visits["event_time"].where(status == 1),
        died=1 * (status == 2),
        until=visits["event_time"] + (status == 1),
    )
    cohort = standard_cohort(apart, competing="died", competing_time="until")
    pd.testing.assert_frame_equal(cohort.people, coded.people)
    with pytest.raises(lhm.InputError, match="is the competing column"):
        lhm.fit_joint(cohort, "y ~ time", ["died"])


@pytest.mark.parametrize(
    ("column", "kept", "cause"),
    [
        ("event_time", 1, "Everyone without the event lacks an end of follow-up"),
        ("event_time", 0, "Everyone with the event lacks"),
        ("event", 1, "filled in only for people who had it"),
    ],
)
def test_gaps_that_go_with_the_outcome_are_refused(visits, column, kept, cause):
    with pytest.raises(lhm.InputError, match=cause):
        standard_cohort(visits.assign(**{column: visits[column].where(visits["event"] == kept)}))


def test_an_undated_row_gives_its_facts_but_not_its_measurements(tmp_path):
    text = "id,time,sex,y\n1,,f,70\n1,0,,\n1,1,,\n2,,m,\n2,0,,71\n2,1,,72\n"
    cohort = from_text(tmp_path, text, id="id", time="time")
    assert cohort.column("sex").tolist() == ["f", "f", "m", "m"]
    assert cohort.column("y").dropna().tolist() == [71, 72]


def test_the_forms_of_one_visit_are_merged_but_two_values_are_not(tmp_path):
    text = "id,form,redcap_repeat_instance,time,sbp,ldl\n1,vitals,1,0,131,\n1,labs,2,0,,3.1\n"
    cohort = from_text(tmp_path, text + "2,labs,1,0,,4\n", id="id", time="time")
    assert cohort.visits[["sbp", "ldl"]].fillna(0).to_numpy().tolist() == [[131, 3.1], [0, 4]]
    assert cohort.set_aside["row"].tolist() == [3]
    with pytest.raises(lhm.InputError, match="disagree in 'sbp'"):
        from_text(tmp_path, text.replace(",,3.1", ",140,3.1"), id="id", time="time")
