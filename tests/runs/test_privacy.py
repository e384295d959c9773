"""The rules for small groups, without a notebook."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.chapters import find_chapter
from lhm_helpers.chapters.composite.study import CompositeStudy
from lhm_helpers.chapters.joint.marker import prepared
from lhm_helpers.chapters.joint.study import JointStudy
from lhm_helpers.cohort.describe import describe
from lhm_helpers.cohort.privacy import people_behind, shared_range
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.cohort.small_categories import POOLED, merge_small_categories
from lhm_helpers.report import session
from lhm_helpers.report.disclosure import Disclosure
from lhm_helpers.study.small_groups import without_small_categories

ROLES = {name: name for name in ("id", "time", "event_time", "event")}


def with_sites(visits, **members):
    """Everyone is in East or West, apart from these people."""
    site = pd.Series(np.where(visits["id"] % 3, "East", "West"), visits.index)
    for label, ids in members.items():
        site[visits["id"].isin(ids)] = label
    return visits.assign(site=site)


def those(visits, event):
    return visits.loc[visits["event"] == event, "id"].unique()


def merged(visits, *names):
    cohort = standard_cohort(visits)
    return merge_small_categories(cohort, names, np.ones(len(cohort.person), bool))


@pytest.fixture
def run(visits, tmp_path, monkeypatch):
    """A run on a study with a stratum of one. What it shows is collected in `run.shown`."""
    with_sites(visits, Rare=[1]).to_csv(tmp_path / "data.csv", index=False)
    study = {"data": "data.csv", "columns": ROLES, "markers": ["y"], "strata": ["site"]}
    (tmp_path / "study.yml").write_text(json.dumps(study))
    with plt.rc_context():
        run = session.Run(find_chapter("joint"), tmp_path / "study.yml", "quick", tmp_path / "out")
        run.shown = []
        monkeypatch.setattr(session, "display", lambda html: run.shown.append(html.data))
        yield run


@pytest.mark.parametrize(
    ("columns", "people"),
    [
        ({"Stratum": ["site=Rare", "site=East"]}, None),
        ({"People": [9, 10]}, None),
        ({"term": ["a", "b"]}, [1, 200]),
    ],
)
def test_any_table_is_withheld_alike_where_it_is_shown_and_saved(run, columns, people):
    table = pd.DataFrame(columns | {"new": [4.25, 7.75], "words": ["died", "lived"]})
    run.table("plain", table, "A table.", people=people)
    run.table("laid_out", table, "A table.", lambda rows: rows[["new", "words"]], people)
    saved = pd.read_csv(run.folder.tables / "plain.csv")
    assert saved["status"].tolist() == ["withheld", "ok"]
    assert saved[list(columns)].to_dict("list") == columns
    for text in [*run.shown, *(path.read_text() for path in run.folder.tables.iterdir())]:
        assert [each in text for each in ("4.25", "died", "7.75", "withheld")] == [0, 0, 1, 1]


def test_a_figure_that_names_a_small_group_is_not_written(run):
    plt.plot([0, 1], label="site=Rare")
    plt.legend()
    with pytest.raises(RuntimeError, match="fewer than ten"):
        run.figure("curve", "A curve.", "A curve.")
    assert not run.shown
    assert not list(run.folder.path.rglob("*.png"))


@pytest.mark.parametrize(("people", "kept"), [([100, 60, 40], True), ([100, 60, 37], False)])
def test_strata_keep_their_events_unless_the_rest_is_small(people, kept):
    scan = pd.DataFrame({"marker": "y", "stratum": ["all", "s=a", "s=b"], "people": people})
    rules = Disclosure(strata={"s=a": "s", "s=b": "s"})
    table = rules.table(scan.assign(events=[30, 20, 10], estimate=1.5))
    assert table["events"].notna().tolist() == [True, kept, kept]
    assert table["estimate"].tolist() == [1.5] * 3


def test_a_table_has_round_knots_and_the_fit_keeps_its_own(visits):
    fit = lhm.fit_joint(standard_cohort(visits), "y ~ time")
    terms = Disclosure().table(fit.summary()).query("part == 'log_baseline'")["term"].tolist()
    assert terms[0] == f"to {fit.knots[0]:.1f}".removesuffix(".0")
    assert terms[-1] == f"over {fit.knots[-1]:.1f}".removesuffix(".0")
    assert len(set(terms)) == len(fit.knots) + 1
    assert (fit.knots != fit.knots.round(1)).all()

    pieces = pd.DataFrame({"part": "log_baseline", "term": ["0.013 to 2.25", "2.25 to 14.31"]})
    assert Disclosure(knots=[2.25]).table(pieces)["term"].tolist() == ["to 2.25", "over 2.25"]
    assert Disclosure().table(pieces[:1])["term"].tolist() == ["throughout"]


def test_an_axis_ends_where_ten_people_reach():
    ages = np.append(np.linspace(40.3, 79.3, 40), np.full(20, 103.7))
    person = np.append(np.arange(40), np.full(20, 40))
    assert shared_range(ages, person) == (50, 71)


def test_no_small_group_is_left_by_subtraction_from_everyone(visits):
    visits = with_sites(visits, Rare=[1, 2])
    visits["dose"] = np.where(visits["id"] == 7, 12.5, 0)
    visits["age"] = visits["age"].where((visits["site"] != "West") | (visits["id"] < 12))
    table = describe(standard_cohort(visits), ["age", "dose"], "site").set_index("Characteristic")
    assert table.loc["People"].to_dict() == {
        "East": "198", "Rare": "2", "West, with the small groups": "102", "Everyone": "300",
    }  # fmt: skip
    assert set(table["Rare"][1:]) == {"withheld"}
    # Five people outside East have an age, and one person has a dose.
    assert (table.loc["age, mean (SD)"] == "withheld").tolist() == [True, True, True, False]
    assert table.loc["dose, mean (SD)", "Everyone"] == "withheld"


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([30, 20, 3], [30, 20, 3, 3, 53]), ([4, 20, 30], [4, 4, 4, 4, 54])],
)
def test_a_term_rests_on_its_category_and_on_the_reference(sizes, expected):
    person = np.arange(sum(sizes)).repeat(5)
    site = pd.Series(pd.Categorical(np.repeat(["A", "B", "C"], sizes)[person]))
    terms = pd.Series(["Intercept", "site[T.B]", "site[T.C]", "site[T.C]:time", "time"])
    behind = people_behind(terms, {"site": site}, person, person >= 0)
    assert behind.tolist() == expected


def test_small_categories_stand_together_only_if_they_can(visits):
    dead, alive = those(visits, 1), those(visits, 0)
    for members, target in [
        ({"A": dead[:5], "B": alive[:5]}, POOLED),
        ({"A": dead[:5], "B": alive[:4]}, "East"),
        ({"A": alive[5:10], "B": alive[:5]}, "East"),
    ]:
        cohort, left_out = merged(with_sites(visits, **members), "site")
        moved = cohort.people["id"].astype(int).isin(np.concatenate(list(members.values())))
        assert set(cohort.constant("site")[moved]) == {target}
        assert not left_out
        assert f"A, B. They are analysed as {target!r}" in cohort.notes[-1]


def test_a_column_in_which_few_people_differ_is_left_out(visits):
    few, ten = visits["id"] <= 9, visits["id"] <= 10
    columns = {"ones": few, "zeros": ~few, "dose": few * visits["age"], "ten": ten}
    columns["words"] = np.where(few, "yes", "no")
    _, left_out = merged(visits.assign(**columns), *columns, "age", "male")
    assert left_out == ["ones", "zeros", "dose", "words"]


def test_a_study_loses_only_its_small_levels_and_columns(visits, tmp_path):
    level = np.select([visits["id"] == 1, visits["id"] < 100, visits["id"] < 104], [0, 1, 2], 3)
    cohort = standard_cohort(visits.assign(level=level, flag=visits["id"] == 5))
    keys = {"outcomes": ["y"], "predictors": ["age", "flag"], "spline": {"age": 2, "flag": 2}}
    study = CompositeStudy(folder=tmp_path, data="", ordinal={"level": list("0123")}, **keys)
    study, cohort = without_small_categories(study, cohort)
    assert (study.predictors, study.spline) == (["age"], {"age": 2})
    assert study.ordinal == {"level": ["1", "3"]}
    assert cohort.constant("level").value_counts().to_dict() == {"3": 197, "1": 103}
    assert study.problem(cohort).predictors.step_names == ["level: 3"]


def test_a_category_is_counted_among_those_who_have_the_marker(visits, tmp_path):
    members = those(visits, 0)[:15]
    visits = with_sites(visits, Rare=members)
    visits["z"] = visits["y"].mask(visits["id"].isin(members[1:]))
    study = JointStudy(folder=tmp_path, data="", markers=["y", "z"], covariates=["site"])
    study, cohort = without_small_categories(study, standard_cohort(visits))
    assert "Rare" in set(cohort.column("site"))
    own, ready = prepared(study, cohort, "z", ["site"])
    fit = lhm.fit_joint(ready, ("z", own.trajectory), own.hazard)
    assert fit.summary().query("part == 'hazard'")["term"].tolist() == ["site[T.West]"]


def test_merging_barely_moves_the_association(visits):
    """Nine people, far from the rest in their marker and all with the event."""
    members = those(visits, 1)[:9]
    visits = with_sites(visits, Rare=members)
    visits["y"] += 2 * (visits["site"] == "Rare")
    apart, together = (
        lhm.fit_joint(cohort, "y ~ time + age + site", "age + site").row("association", "value")
        for cohort in (standard_cohort(visits), merged(visits, "site")[0])
    )
    assert together["estimate"] == pytest.approx(apart["estimate"], abs=apart["se"])
