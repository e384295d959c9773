"""The rules for small groups, without a notebook."""

import json
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from traitlets.config import Config

import lhm_helpers as lhm
from lhm_helpers.chapters import find_chapter
from lhm_helpers.chapters.composite.study import CompositeStudy
from lhm_helpers.chapters.joint.findings import among_those_measured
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
    """A run on a study with a stratum of one, in a shell of its own."""
    frame = with_sites(visits, Rare=[1])
    frame.to_csv(tmp_path / "data.csv", index=False)
    study = {"data": "data.csv", "columns": ROLES, "markers": ["y"], "strata": ["site"]}
    (tmp_path / "study.yml").write_text(json.dumps(study))
    monkeypatch.setenv("LHM_STUDY", str(tmp_path / "study.yml"))
    monkeypatch.setenv("LHM_OUT", str(tmp_path / "out"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    with warnings.catch_warnings():
        yield session.Run(find_chapter("joint"), standard_cohort(frame))
    InteractiveShell.clear_instance()


def shown(thing):
    """All that a notebook's cell would hold after showing something."""
    with capture_output() as captured:
        display(thing)
    return json.dumps([output.data for output in captured.outputs])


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
    plain = lhm.Table.of(table, "A table.", behind=lambda: people)
    laid_out = lhm.Table.of(table, "A table.", lambda rows: rows[["new", "words"]], lambda: people)
    run.save("plain", plain)
    saved = pd.read_csv(run.folder.tables / "plain.csv")
    assert saved["status"].tolist() == ["withheld", "ok"]
    assert saved[list(columns)].to_dict("list") == columns
    texts = [shown(plain), shown(laid_out), (run.folder.tables / "plain.csv").read_text()]
    for text in texts:
        assert [each in text for each in ("4.25", "died", "7.75", "withheld")] == [0, 0, 1, 1]


def test_a_figure_that_names_a_small_group_is_not_written(run):
    plt.plot([0, 1], label="site=Rare")
    plt.legend()
    with capture_output() as captured, pytest.raises(RuntimeError, match="fewer than ten"):
        display(plt.gcf())
    plt.close("all")
    assert not captured.outputs
    assert not list(run.folder.path.rglob("*.png"))


def test_a_run_refuses_to_show_what_it_cannot_check(run):
    with capture_output() as captured:
        with pytest.raises(RuntimeError, match="may hold one person"):
            display(run.cohort.visits)
        InteractiveShell.instance().user_ns["rows"] = run.cohort.visits
        InteractiveShell.instance().run_cell("rows")
    assert not captured.outputs
    assert "Rare" not in captured.stdout


def test_an_interaction_that_rests_on_a_few_people_is_left_out_or_withheld(visits, tmp_path):
    few = visits["id"].isin(visits.loc[visits["male"] == 1, "id"].unique()[:4])
    cohort = standard_cohort(visits.assign(smoker=1 * (few | (visits["id"] % 2 > visits["male"]))))
    keys = {"markers": ["y"], "covariates": ["age", "male", "smoker"]}
    pairs = [("male", "smoker"), ("smoker", "age"), ("male", "time")]
    study, noted = without_small_categories(
        JointStudy(folder=tmp_path, data="", interactions=pairs, **keys), cohort
    )
    assert study.interactions == pairs[1:]
    assert "interaction of 'male' and 'smoker' is left out" in noted.notes[-1]

    summary = lhm.fit_joint(cohort, "y ~ time + age + male * smoker").summary()
    table = Disclosure().table(summary, summary.people_behind())
    assert table.query("status == 'withheld'")["term"].tolist() == ["male", "smoker", "male:smoker"]


@pytest.mark.parametrize(("people", "kept"), [([100, 60, 40], True), ([100, 60, 37], False)])
def test_strata_keep_their_events_unless_the_rest_is_small(people, kept):
    scan = pd.DataFrame({"marker": "y", "stratum": ["all", "s=a", "s=b"], "people": people})
    rules = Disclosure(strata={"s=a": "s", "s=b": "s"})
    table = rules.table(scan.assign(events=[30, 20, 10], estimate=1.5))
    assert table["events"].notna().tolist() == [True, kept, kept]
    assert table["estimate"].tolist() == [1.5] * 3


def test_a_table_has_round_knots_and_the_fit_keeps_its_own(visits):
    def terms_of(fit):
        return Disclosure().table(fit.summary()).query("part == 'log_baseline'")["term"].tolist()

    cohort = standard_cohort(visits)
    assert terms_of(lhm.fit_joint(cohort, "y ~ time"))[:2] == ["at 0", "at 2.4"]
    fit = lhm.fit_joint(cohort, "y ~ time", baseline="piecewise")
    by_sex = terms_of(lhm.fit_joint(cohort, "y ~ time", baseline="piecewise", baseline_by="male"))
    assert by_sex == [f"male={k}: {term}" for k in (0, 1) for term in terms_of(fit)]
    terms = terms_of(fit)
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
    ready, (trajectory, hazard) = among_those_measured(cohort, "z", study.trajectory, study.hazard)
    fit = lhm.fit_joint(ready, ("z", trajectory), hazard)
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
