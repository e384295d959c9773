"""Every row is used, set aside with a reason, or refused by id."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lhm_helpers as lhm
from lhm_helpers.cohort.ages import age_at_time_zero
from lhm_helpers.cohort.describe import describe
from lhm_helpers.cohort.reading.read import standard_cohort


def with_rows(frame, *rows):
    return pd.concat([frame, pd.DataFrame(rows, columns=frame.columns)], ignore_index=True)


def split(frame):
    people = frame[["id", "sex", "event_time", "event"]].drop_duplicates("id")
    return frame[["id", "time", "y"]], people


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ((1, 4.5, 1.0, "f", 4.0, 1), "after the event"),
        ((2, 3.5, 1.0, "m", 3.0, 0), "after the end of follow-up"),
        ((1, 1.5, 2.5, "f", 4.0, 1), "a copy of another row"),
        ((4, 0.0, 1.0, "f", 0.0, 1), "no time under follow-up"),
        ((4, 0.0, 1.0, "f", None, 1), "no value for 'event_time'"),
        ((4, 0.0, 1.0, "f", 2.0, None), "no value for 'event'"),
        ((1, None, 1.0, "f", 4.0, 1), "no visit time"),
        ((None, 1.0, 1.0, "f", 4.0, 1), "no id"),
    ],
)
def test_an_unusable_row_is_set_aside_with_its_reason(tiny, row, reason):
    cohort = standard_cohort(with_rows(tiny, row))
    assert cohort.set_aside[["row", "reason"]].to_numpy().tolist() == [[5, reason]]
    assert (len(cohort.people), len(cohort.visits)) == (3, 5)
    assert reason in repr(cohort)


def test_a_visit_at_the_event_is_kept_despite_rounding(tiny):
    cohort = standard_cohort(with_rows(tiny, (1, 4.0 + 1e-15, 1.0, "f", 4.0, 1)))
    assert len(cohort.visits) == 6


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((2, 1.0, 1.0, "m", 3.5, 0), "'event_time' of the visits table differs"),
        ((2, 1.0, 1.0, "m", 3.0, 1), "'event' of the visits table differs"),
        ((2, 0.0, 9.0, "m", 3.0, 0), "same person and time"),
    ],
)
def test_a_contradiction_is_refused_by_id(tiny, row, message):
    with pytest.raises(lhm.InputError, match=message) as caught:
        standard_cohort(with_rows(tiny, row))
    assert str(caught.value).endswith("\nIds: 2.")
    assert "Ids" not in caught.value.reason


def test_follow_up_cannot_end_before_it_begins(tiny):
    with pytest.raises(lhm.InputError, match=r"(?s)earlier than 'start'.*Ids: 3\."):
        standard_cohort(tiny.assign(start=2.0), entry="start")


def test_replicates_are_kept_on_request(tiny):
    cohort = standard_cohort(with_rows(tiny, (2, 0.0, 9.0, "m", 3.0, 0)), same_time="keep")
    assert len(cohort.visits) == 6


def test_facts_given_on_one_row_count_for_the_person(tiny):
    sparse = tiny.astype({"event": float})
    sparse.loc[[1, 2], ["sex", "event_time", "event"]] = None
    cohort = standard_cohort(sparse)
    pd.testing.assert_frame_equal(cohort.people, standard_cohort(tiny).people)
    assert cohort.constant("sex").tolist() == ["f", "m", "f"]


def test_two_tables_match_one_and_strays_are_counted(tiny):
    visits, people = split(tiny)
    cohort = standard_cohort(
        with_rows(visits, (8, 0.0, 1.0)), subjects=with_rows(people, (9, "m", 2.0, 0))[::-1]
    )
    pd.testing.assert_frame_equal(cohort.visits, standard_cohort(tiny).visits)
    assert cohort.set_aside[["table", "id", "reason"]].to_numpy().tolist() == [
        ["visits", 8, "not in the subjects table"],
        ["subjects", 9, "no visits"],
    ]


def test_two_tables_must_agree(tiny):
    visits, people = split(tiny)
    with pytest.raises(lhm.InputError, match="rows that disagree"):
        standard_cohort(visits, subjects=with_rows(people, (1, "m", 4.0, 1)))
    with pytest.raises(lhm.InputError, match="'sex' is in both"):
        standard_cohort(visits.assign(sex="f"), subjects=people)
    with pytest.raises(lhm.InputError, match="leading zeros"):
        standard_cohort(visits, subjects=people.assign(id=["001", "002", "003"]))


def test_event_codes_are_never_guessed(tiny):
    coded = tiny.assign(event=["Dead", "dead", "alive", "alive", "transplant"])
    with pytest.raises(lhm.InputError, match="event_value"):
        standard_cohort(coded)
    with pytest.raises(lhm.InputError, match="event_value"):
        standard_cohort(tiny.assign(event=tiny["event"] + 1))
    with pytest.raises(lhm.InputError, match="never holds"):
        standard_cohort(coded, event_value="died")
    cohort = standard_cohort(coded, event_value="dead", competing_value="transplant")
    assert cohort.people["event"].tolist() == [1, 0, 2]
    assert cohort.notes == ("Codes of 'event' taken as censored: alive.",)


def test_visits_in_days_with_follow_up_in_years_are_caught(visits):
    with pytest.raises(lhm.InputError, match="same units"):
        standard_cohort(visits.assign(time=visits["time"] * 365))
    cohort = standard_cohort(visits.assign(event_time=visits["event_time"] * 365))
    assert "check the units" in cohort.notes[0]


def test_a_person_is_a_study_and_an_id(tiny):
    pooled = pd.concat([tiny.assign(source="a"), tiny.assign(source="b")])
    assert len(standard_cohort(pooled, study="source").people) == 6


def test_every_role_is_optional_and_a_fit_says_which_it_needs(tiny):
    cohort = lhm.read_cohort(tiny)
    assert len(cohort.people) == 5
    with pytest.raises(lhm.InputError, match="id, time, event_time, event"):
        lhm.fit_joint(cohort, "y ~ time")


def test_a_misspelt_column_gets_a_suggestion(tiny):
    with pytest.raises(lhm.InputError, match="Did you mean 'event_time'"):
        lhm.read_cohort(tiny, event_time="eventtime")


def test_the_users_frame_is_left_alone(tiny):
    before = tiny.copy()
    standard_cohort(tiny)
    pd.testing.assert_frame_equal(tiny, before)


def test_ages_follow_from_either_role(tiny):
    aged = tiny.assign(first=[50, 50, 60, 60, 70], now=lambda t: t["first"] + t["time"])
    for role in [{"age_at_entry": "first"}, {"age": "now"}]:
        assert age_at_time_zero(standard_cohort(aged, **role)).tolist() == [50, 60, 70]
    with pytest.raises(lhm.InputError, match="age_at_entry"):
        age_at_time_zero(standard_cohort(aged, age="first"))
    in_days = aged.assign(time=aged["time"] * 365, event_time=aged["event_time"] * 365)
    with pytest.raises(lhm.InputError, match="in years"):
        age_at_time_zero(standard_cohort(in_days, age_at_entry="first"))


def test_a_small_group_is_counted_but_not_described(visits):
    cohort = standard_cohort(visits.assign(site=np.where(visits["id"] <= 3, "small", "large")))
    table = describe(cohort, ["age"], by="site").set_index("Characteristic")
    assert table["small"].tolist() == ["3", *["withheld"] * 4]
    assert table.loc["People", "Everyone"] == "300"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 2, 3, 4, None])), max_size=15),
    st.randoms(use_true_random=False),
)
def test_rows_are_conserved_in_any_order(pairs, random):
    rows = [(who, time, who, who % 2) for who, time in [(5, 0), *pairs]]
    first = standard_cohort(pd.DataFrame(rows, columns=["id", "time", "event_time", "event"]))
    random.shuffle(rows)
    second = standard_cohort(pd.DataFrame(rows, columns=["id", "time", "event_time", "event"]))
    assert sorted([*second.visits.index, *second.set_aside["row"]]) == list(range(len(rows)))
    assert np.array_equal(first.visits, second.visits)
    assert (second.time <= second.people["event_time"].to_numpy()[second.person]).all()
