"""`lhm predict` reads new visits as the study read its own."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import lhm_helpers as lhm
from lhm_helpers.cli import app
from lhm_helpers.synthetic.one_marker import OneMarker

START = pd.Timestamp("2010-03-01")
NEW = pd.DataFrame({"id": list("AABB"), "time": [0, 4, 0, 4], "y": [9.5, 10.5, 12.0, 11.0]})


def as_dates(years):
    return START + pd.to_timedelta(years * 365.25, "D")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One model, fitted to times as numbers and to the same times as dates."""
    folder, frame = tmp_path_factory.mktemp("models"), OneMarker(people=300).simulate(5)
    frame["y"] = (frame["y"] + 10).mask(frame.index % 40 == 3, -9)
    dated = frame.assign(began=START, time=as_dates(frame["time"]))
    dated["event_time"] = as_dates(frame["event_time"])
    roles = {role: role for role in ("id", "time", "event_time", "event")}
    for name, data, options in [("numbers", frame, {}), ("dates", dated, {"origin": "began"})]:
        fit = lhm.fit_joint(lhm.read_cohort(data, **roles, missing=-9, **options), "y ~ time")
        lhm.save_model(fit, folder / f"{name}.json", horizon=3, threshold=0.2)
    return folder


@pytest.fixture
def predict(models, tmp_path):
    def run(visits, *options, study=None, model="numbers"):
        """The table of risks, or else the message."""
        if isinstance(visits, pd.DataFrame):
            visits.to_csv(tmp_path / "new.csv", index=False)
            visits = tmp_path / "new.csv"
        if study is not None:
            whole = {"data": "elsewhere.xlsx", "markers": ["y"], **study}
            (tmp_path / "study.yml").write_text(json.dumps(whole))
            options += ("--study", tmp_path / "study.yml")
        out = ["--out", tmp_path / "out", "--overwrite", "--plots", 0]
        arguments = ["predict", models / f"{model}.json", visits, *out, *options]
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if result.exit_code == 2:
            return result.output
        assert result.exit_code == 0, result.output
        return pd.read_csv(tmp_path / "out" / "individual" / "risks.csv")

    return run


def assert_same(found, expected):
    assert expected["risk"].notna().all()
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_the_models_own_code_is_a_gap_without_a_study(predict):
    assert_same(predict(NEW.replace({10.5: -9})), predict(NEW.replace({10.5: None})))


@pytest.mark.parametrize("missing", [["refused"], {"Y": ["refused"], "not in this file": [1]}])
def test_a_studys_codes_and_detection_limits_apply(predict, missing):
    study = {"missing": missing, "detection_limits": "limit", "sheet": "Visits"}
    found = predict(NEW.assign(y=["9.5", "refused", ">12", "11"]), study=study)
    assert_same(found, predict(NEW.replace({10.5: None})))


def test_a_studys_wide_layout_applies_to_the_models_columns(predict):
    wide = NEW.assign(wave=[1, 2] * 2).pivot(index="id", columns="wave")
    wide = wide.set_axis([f"{name}_{wave}" for name, wave in wide], axis=1).reset_index()
    assert_same(predict(wide, study={"wide": ["y", "time", "glucose"]}), predict(NEW))


def test_dates_count_from_the_models_origin_or_are_refused(predict):
    dated = NEW.assign(time=as_dates(NEW["time"]).dt.strftime("%d/%m/%Y"), began="01/03/2010")
    study = {"origin": "began", "date_order": "dmy"}
    assert_same(predict(dated, study=study, model="dates"), predict(NEW, model="dates"))
    plain = NEW.assign(time=as_dates(NEW["time"]))
    assert "since each person's 'began'" in predict(plain, model="dates")
    assert "since each person's 'began'" in predict(plain, study={}, model="dates")
    assert "does not know what they count from" in predict(plain, study=study)


@pytest.mark.parametrize("code", [-99, 999])
def test_a_coded_time_stops_only_that_person(predict, code):
    more = pd.DataFrame({"id": ["C", "C"], "time": [0, code], "y": 10.0})
    found = predict(pd.concat([NEW, more]))
    assert_same(found.head(4), predict(NEW))
    assert found.query("time == @code")["risk"].isna().tolist() == [True]
    # A later visit is never read, so only an earlier one can spoil the risk at time 0.
    assert found.query("id == 'C' and time == 0")["risk"].isna().tolist() == [code < 0]


def test_a_sheet_is_named_and_is_never_ignored(predict, tmp_path):
    with pd.ExcelWriter(tmp_path / "new.xlsx") as book:
        NEW.head(1).to_excel(book, sheet_name="Old", index=False)
        NEW.to_excel(book, sheet_name="New", index=False)
    found = predict(tmp_path / "new.xlsx", "--sheet", "New", study={"sheet": "Old"})
    assert_same(found, predict(NEW))
    assert "sheet means nothing" in predict(NEW, "--sheet", "New")
