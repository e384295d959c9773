"""People with follow-up but no usable visit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort

# 3 has no row, 4 an undated one, and 5 a late one. 6 and 7 have no usable follow-up.
VISITS = pd.DataFrame(
    {
        "id": [1, 1, 2, 2, 4, 5],
        "time": [0, 1, 0, 2, np.nan, 6],
        "y": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
        "male": [True, True, False, False, True, False],
    }
)
SUBJECTS = pd.DataFrame(
    {
        "ID": [1, 2, 3, 4, 5, 6, 7],
        "event_time": [3, 4, 2, 5, 1, np.nan, -0.5],
        "event": [1, 0, 1, 0, 1, 0, 1],
        "arm": ["Drug", "Placebo", "drug", "Placebo", "Other", "Drug", "Drug"],
        "site": [2, 10, 3, 2, 10, 2, 2],
        "age": [50, 60, 55, 65, 70, 50, 50],
    }
)


def read(visits=VISITS, subjects=SUBJECTS, **options):
    return standard_cohort(visits, subjects=subjects, **options)


def test_they_are_appended_with_their_covariates_and_no_measurements():
    cohort = read(categories=["site"])
    assert cohort.people["id"].tolist() == [1, 2]
    everyone = cohort.with_unvisited()
    assert everyone.people.to_dict("list") == {
        "id": [1, 2, 4, 5, 3],
        "event_time": [3, 4, 5, 1, 2],
        "event": [1, 0, 0, 1, 1],
    }
    assert everyone.people.dtypes.equals(cohort.people.dtypes)
    assert everyone.person.tolist() == [0, 0, 1, 1, 2, 3, 4]
    assert everyone.time.tolist() == [0, 1, 0, 2, 0, 0, 0]
    assert np.isnan(everyone.numbers("y")).tolist() == [False] * 4 + [True] * 3
    assert everyone.constant("male").tolist() == pytest.approx([1, 0, 1, 0, np.nan], nan_ok=True)
    assert everyone.constant("arm").tolist() == ["Drug", "Placebo", "Placebo", "Other", "Drug"]
    assert everyone.constant("site").tolist() == ["2", "10", "2", "10", "3"]
    assert everyone.column("site").cat.categories.tolist() == ["2", "10", "3"]
    assert sorted(cohort.set_aside["id"]) == [3, 4, 5, 6, 7]
    assert sorted(everyone.set_aside["id"]) == [4, 5, 6, 7]
    assert everyone.with_unvisited() is everyone


@pytest.mark.parametrize(
    ("cells", "categories", "expected"),
    [
        ([1.5, 2, 2, 2, 2], ["x"], ["1.5", "2.0", "2.0", "2.0", "2.0"]),
        ([True, False, True, True, True], ["x"], ["True", "False", "True", "True", "True"]),
        ([True, False, True, True, True], [], [1, 0, 1, 1, 1]),
        (pd.Categorical([1, 2, 3, 2, 1]), [], [1, 2, 2, 1, 3]),
        (pd.Categorical(["b", "a", "c", None, "B"]), [], ["b", "a", np.nan, "b", "c"]),
        (["AA", "Aa", "aa", "AA", "Aa"], ["x"], ["AA", "Aa", "AA", "Aa", "aa"]),
    ],
)
def test_a_covariate_is_coded_alike_for_everyone(cells, categories, expected):
    everyone = read(subjects=SUBJECTS[:5].assign(x=cells), categories=categories).with_unvisited()
    assert everyone.constant("x").tolist() == expected


def test_with_nobody_to_add_the_cohort_is_itself():
    nobody = read(VISITS[:4], SUBJECTS.iloc[[0, 1, 5, 6]])
    no_outcome = lhm.read_cohort(VISITS, subjects=SUBJECTS, id="id", time="time")
    parts = read().take([0]), read().keeping(np.ones(4, bool))[0], read().histories(np.array([1]))
    for cohort in (nobody, no_outcome, *parts):
        assert cohort.with_unvisited() is cohort


def test_they_follow_changes_to_the_columns():
    cohort = read()
    merged = pd.Categorical(cohort.column("arm").map({"Drug": "on", "Placebo": "off"}))
    changed = cohort.with_column("arm", merged).with_column("age", cohort.numbers("age") / 10)
    changed = changed.with_column("new", True).with_only(["time", "arm", "age", "new", "site"])
    everyone = replace(changed, notes=()).with_unvisited()
    assert list(everyone.visits) == ["time", "arm", "age", "new", "site"]
    assert everyone.constant("arm").cat.codes.tolist() == [1, 0, 0, -1, 1]
    assert everyone.constant("age").dropna().tolist() == [5, 6]
    assert everyone.constant("new").dropna().tolist() == [1, 1]
    assert everyone.constant("site").tolist() == [2, 10, 2, 10, 3]


def test_their_dates_and_outcomes_are_read_as_the_others_are():
    visits = pd.DataFrame({"id": ["a", "b"], "time": ["20/01/2020", "21/01/2020"]})
    subjects = pd.DataFrame(
        {
            "id": ["a", "b", "c", "d", "e"],
            "born": "01/01/1950",
            "joined": ["15/01/2020", "15/01/2020", *["01/07/2020"] * 3],
            "event_time": ["15/01/2022", "15/01/2022", *["01/07/2022"] * 3],
            "well": ["15/01/2021", None, "01/07/2021", "01/07/2021", "01/07/2023"],
            "event": ["ill", "no", "ill", "no", "ill"],
            "died": [0, 0, 0, 1, 0],
        }
    )
    options = {"entry": "joined", "origin": "born", "competing": "died", "event_after": "well"}
    everyone = read(visits, subjects, event_value="ill", date_order="dmy", **options)
    everyone = everyone.with_unvisited()
    added = everyone.people[["entry", "event_time", "event", "event_after"]][2:].to_numpy()
    expected = np.array([[70.5, 72.5, 1, 71.5], [70.5, 72.5, 2, np.nan]])
    assert added == pytest.approx(expected, abs=0.01, nan_ok=True)
    assert everyone.time[2:].tolist() == added[:, 0].tolist()


def test_someone_with_no_wave_of_a_wide_table_is_kept():
    waves = {"time_1": [0, 0, None], "time_2": [1, None, None], "y_1": [1, 2, None]}
    wide = SUBJECTS[:3].assign(**waves, y_2=[3, None, None])
    everyone = standard_cohort(wide, wide=["time", "y"]).with_unvisited()
    assert everyone.constant("age").tolist() == [50, 60, 55]
    assert everyone.numbers("y") == pytest.approx([1, 3, 2, np.nan], nan_ok=True)


def test_their_faults_stop_only_a_use_of_them():
    coded = read(subjects=SUBJECTS.replace({"age": {55: 999}}))
    assert coded.constant("age").tolist() == [50, 60]
    with pytest.raises(lhm.InputError, match="999"):
        coded.with_unvisited().constant("age")
    unknown = read(subjects=SUBJECTS.assign(event=[1, 0, 2, 0, 1, 0, 1]))
    with pytest.raises(lhm.InputError, match=r"no visit cannot be used.*not a plain 0/1"):
        unknown.with_unvisited()


def test_they_stay_with_pooled_studies():
    pooled = lhm.pool_cohorts({"North": read(), "South": read(VISITS[:4], SUBJECTS[:3])})
    everyone = pooled.with_unvisited()
    assert everyone.people["id"].tolist() == [1, 2, 1, 2, 4, 5, 3, 3]
    assert everyone.constant("study").tolist()[4:] == ["North", "North", "North", "South"]
    assert everyone.constant("male").tolist()[4:6] == [1, 0]
    assert 3 not in everyone.set_aside["id"].tolist()
