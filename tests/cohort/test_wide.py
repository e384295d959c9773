"""A table with one row a person gives the long table's result."""

import numpy as np
import pandas as pd
import pytest
from clean import CLEAN, ROLES, WRITERS, assert_clean

import lhm_helpers as lhm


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


def test_notes_and_summaries_under_a_wide_table_are_nobody():
    wide = pd.DataFrame(
        {"id": ["a", "Mean", "SD", "Source: lab"], "y_1": [1, 1, 0, None], "y_2": [2, 2, 0, None]}
    )
    assert lhm.read_cohort(wide, id="id", wide="y").people["id"].tolist() == ["a"]


def waves(names, wide, **roles):
    frame = pd.DataFrame([[1, *range(11, 11 + len(names))]], columns=["id", *names])
    return lhm.read_cohort(frame, id="id", wide=wide, **{"time": "wave"} | roles)


@pytest.mark.parametrize(
    ("names", "stem", "numbers"),
    [
        (["cd4_1", "cd4_2", "cd45"], "cd4", [1, 2]),
        (["cd41", "cd42"], "cd4", [1, 2]),
        (["weight1", "weight2", "weight_max"], "weight", [1, 2]),
        (["sbp_bl", "sbp_1"], "sbp", [0, 1]),
        (["p4080_i0", "p4080_i1"], "p4080", [0, 1]),
        (["f.21001.0.0", "f.21001.2.0"], "f.21001", [0, 2]),
    ],
)
def test_which_columns_are_waves(names, stem, numbers):
    cohort = waves(names, stem)
    assert (cohort.time.tolist(), cohort.numbers(stem).tolist()) == (numbers, [11, 12])


def test_a_wave_with_no_number_is_never_dropped_in_silence():
    with pytest.raises(lhm.InputError, match="'y_end', 'age_end' look like another wave"):
        waves(["y_1", "y_end", "age_1", "age_end"], ["y", "age"], time="age")
    assert "no number: 'y_end'" in waves(["y_1", "y_2", "y_end"], "y").notes[0]


def test_several_readings_share_their_waves_time_but_no_other_measurement():
    names = ["53-0.0", "53-1.0", "4080-0.0", "4080-0.1", "4080-1.0", "4080-1.1", "30-0.0"]
    cohort = waves(names, ["53", "4080", "30"], time="53")
    assert cohort.time.tolist() == [11, 11, 12, 12]
    assert cohort.numbers("4080").tolist() == [13, 14, 15, 16]
    assert cohort.column("30").dropna().tolist() == [17]
