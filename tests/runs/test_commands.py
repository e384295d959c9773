"""`lhm init`, `lhm check` and `lhm simulate`."""

import json
import ntpath
import os
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.cli import app
from lhm_helpers.resources import resource
from tools import reference


def lhm(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


@pytest.mark.parametrize(
    ("chapter", "people"),
    [("joint", 3500), ("stroke", 400), ("calcium", 57), ("composite", 101), ("pooling", 333)],
)
def test_a_simulated_cohort_has_the_size_asked_for_and_passes_the_check(tmp_path, chapter, people):
    assert (
        lhm("simulate", chapter, "--out", tmp_path, "--people", people, "--seed", 3).exit_code == 0
    )
    assert json.loads((tmp_path / "truth.json").read_text())["seed"] == 3
    result = lhm("check", chapter, tmp_path / "study.yml")
    assert result.exit_code == 0, result.output
    assert f"Cohort of {people:,} people" in result.output
    assert "is in use" in lhm("simulate", chapter, "--out", tmp_path).output


def test_each_simulation_is_fresh_unless_it_is_seeded(tmp_path):
    for name, options in [("a", []), ("b", []), ("c", ["--seed", 1]), ("d", ["--seed", 1])]:
        lhm("simulate", "calcium", "--out", tmp_path / name, *options)
    assert len({(tmp_path / name / "scans.csv").read_text() for name in "abcd"}) == 3


def test_init_starts_a_study_that_passes_the_check_and_never_overwrites(tmp_path, visits):
    names = {
        "id": "Patient ID",
        "event": "Died",
        "event_time": "Follow-up",
        "y": "*y: #1\n[mg]",
        "true_y": "null",
    }
    visits.rename(columns=names).to_csv(tmp_path / "my data.csv", index=False)
    command = ["init", "joint", "--data", tmp_path / "my data.csv", "--out", tmp_path / "study.yml"]
    assert "fill in: markers." in lhm(*command).output
    text = (tmp_path / "study.yml").read_text()
    offered = re.search("change within a person: (.*)", text)[1]
    (tmp_path / "study.yml").write_text(text.replace("\nmarkers:", f"\nmarkers: {offered}"))
    written = yaml.safe_load((tmp_path / "study.yml").read_text())
    assert set(written["markers"]) == {"*y: #1\n[mg]", "null"}
    assert written["columns"] == {
        "id": "Patient ID",
        "time": "time",
        "event_time": "Follow-up",
        "event": "Died",
        "cluster": "family",
        "age_at_entry": "age",
    }
    assert "2 of 2 markers can be fitted" in lhm("check", "joint", tmp_path / "study.yml").output
    assert "exists" in lhm(*command).output


@pytest.mark.parametrize(
    ("chapter", "change", "role", "expected"),
    [
        # As in R's pbc2, where `years` is the follow-up.
        (
            "joint",
            lambda f: f.rename(columns={"time": "year", "event_time": "years"}),
            "time",
            "year",
        ),
        ("joint", lambda f: f.assign(year=1950 + f["id"] % 30).drop(columns="time"), "time", None),
        ("joint", lambda f: f.assign(years=f["time"] * 2), "time", None),
        ("joint", lambda f: f.rename(columns={"event": "status"}), "event", None),
        ("joint", lambda f: f.assign(died=f["event"]), "event", None),
        ("joint", lambda f: f.assign(family=f["male"]), "cluster", None),
        ("joint", lambda f: f.assign(age=f["age"] + f["time"]), "age", "age"),
        ("joint", lambda f: f.assign(age=f["age"] - 65), "age_at_entry", None),
        ("calcium", lambda f: f, "age", None),
        ("calcium", lambda f: f.assign(calcium=2.4, score=f["y"].clip(0)), "score", None),
        ("pooling", lambda f: f.assign(cohort=f["id"] % 3), "study", None),
    ],
)
def test_init_fills_in_only_what_the_name_and_the_values_both_settle(
    tmp_path, visits, chapter, change, role, expected
):
    change(visits).to_csv(tmp_path / "a.csv", index=False)
    lhm("init", chapter, "--data", tmp_path / "a.csv", "--out", tmp_path / "study.yml")
    written = yaml.safe_load((tmp_path / "study.yml").read_text())
    assert (written | written["columns"]).get(role) == expected


def test_check_does_not_count_late_entrants_as_at_risk(tmp_path, visits):
    frame = visits.assign(start=np.where(visits["id"] % 2, 0, visits["event_time"] / 2))
    roles = {role: role for role in ("id", "time", "event_time", "event")} | {"entry": "start"}
    people = frame.drop_duplicates("id").query("start <= 2 < event_time")
    assert len(people) < (frame.drop_duplicates("id")["event_time"] > 2).sum()
    result = check(tmp_path, frame, columns=roles, landmark=2, horizon=3)
    assert f"At time 2, {len(people)} people are at risk" in result.output


@pytest.mark.parametrize("chapter", chapter_names())
def test_init_describes_every_key_and_says_what_it_could_not_guess(tmp_path, chapter):
    pd.DataFrame({"who": ["SECRET1", "SECRET2"], "x": [1.5, 2]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    result = lhm("init", chapter, "--data", tmp_path / "a.csv", "--out", tmp_path / "study.yml")
    assert "fill in: " in result.output
    text = (tmp_path / "study.yml").read_text()
    assert "SECRET" not in text
    for key, field in find_chapter(chapter).study.model_fields.items():
        assert (
            key in ("folder", "event_value", "competing_value")
            or f"# {field.description}\n" in text
        )
        assert key == "folder" or f"`{key}`" in reference.commands_page()
    assert lhm("check", chapter, tmp_path / "study.yml").exit_code == 2


def check(tmp_path, frame, **keys):
    frame.to_csv(tmp_path / "a.csv", index=False)
    roles = {role: role for role in ("id", "time", "event_time", "event")}
    (tmp_path / "study.yml").write_text(
        json.dumps({"data": "a.csv", "columns": roles, "markers": ["y"]} | keys)
    )
    return lhm("check", "joint", tmp_path / "study.yml")


def test_check_shows_rows_set_aside_likely_codes_and_markers_that_cannot_be_fitted(
    tmp_path, visits
):
    frame = visits.assign(
        y=visits["y"].mask(visits.index == 5, 999),
        time=visits["time"].mask(visits.index == 0),
        flat=1.0,
    )
    result = check(tmp_path, frame, markers=["y", "flat"])
    assert (result.exit_code, "999 may mean missing" in result.output) == (2, True)
    result = lhm("run", "joint", tmp_path / "study.yml", "--out", tmp_path / "out")
    assert (result.exit_code, "{'y': [999]}" in result.output) == (2, True)
    result = check(tmp_path, frame, markers=["y", "flat"], missing="-9, 999")
    assert result.exit_code == 1
    for line in [
        "1 (no visit time)",
        "code for missing: 1 in 'y'",
        "match no cell: -9",
        "'flat' never changes within a person",
        "prediction: skipped",
    ]:
        assert line in result.output
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "study.yml"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"covariats": ["age"]}, "Did you mean 'covariates'"),
        ({"covariates": ["agee"]}, "Did you mean 'age'"),
        ({"columns": {"evnt": "event"}}, "Did you mean 'event'"),
    ],
)
def test_a_misspelling_gets_a_suggestion(tmp_path, visits, keys, message):
    result = check(tmp_path, visits, **keys)
    assert (result.exit_code, message in result.output) == (2, True)


def test_pooling_stops_at_other_units_before_writing_anything(tmp_path):
    visits = pd.read_csv(resource("data_synthetic", "pooling", "visits.csv"))
    visits["glucose"] /= np.where(visits["cohort"] == "MESA", 18, 1)
    visits.to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "study.yml").write_text(find_chapter("pooling").synthetic_study.read_text())
    result = lhm("run", "pooling", tmp_path / "study.yml", "--out", tmp_path / "out")
    assert (result.exit_code, "'glucose' seems to be in other units in MESA" in result.output) == (
        2,
        True,
    )
    assert not (tmp_path / "out").exists()


def test_a_run_never_writes_into_the_book():
    result = lhm(
        "run",
        "calcium",
        find_chapter("calcium").synthetic_study,
        "--out",
        resource("book", "results"),
    )
    assert "inside the book" in result.output
    assert not resource("book", "results").exists()


@pytest.mark.parametrize(
    ("chapter", "key"),
    [
        ("joint", "covariates"),
        ("stroke", "covariates"),
        ("calcium", "covariates"),
        ("composite", "predictors"),
        ("pooling", "covariates"),
    ],
)
def test_every_chapter_says_which_codes_are_quantities_and_takes_categories(tmp_path, chapter, key):
    lhm("simulate", chapter, "--out", tmp_path, "--people", 300, "--seed", 1)
    study = yaml.safe_load((tmp_path / "study.yml").read_text())
    data = tmp_path / study.get("subjects", study["data"])
    frame = pd.read_csv(data)
    frame.assign(origin=pd.factorize(frame["id"])[0] % 5 + 1).to_csv(data, index=False)
    asked = lhm("init", chapter, "--data", data, "--out", tmp_path / "new.yml").output
    assert "Is 'origin' a quantity, or codes for groups?" in asked

    study[key] = [*study.get(key, []), "origin"]
    for categories in ([], ["origin"]):
        more = {"categories": study.get("categories", []) + categories}
        (tmp_path / "study.yml").write_text(json.dumps(study | more))
        result = lhm("check", chapter, tmp_path / "study.yml")
        assert result.exit_code == 0, result.output
        assert bool(re.search(r"as quantities: .*origin", result.output)) != bool(categories)


def test_init_gives_a_whole_path_to_another_drive(tmp_path, visits, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/a.csv", "C:/study"))
    visits.to_csv(data := tmp_path / "a.csv", index=False)
    assert lhm("init", "joint", "--data", data, "--out", tmp_path / "study.yml").exit_code == 0
    assert yaml.safe_load((tmp_path / "study.yml").read_text())["data"] == data.as_posix()
