"""`fit_pooled`, imputation and Rubin's rules."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import lhm_helpers as lhm
from lhm_helpers.chapters.pooling.experiments import pooled
from lhm_helpers.chapters.pooling.study import PoolingStudy
from lhm_helpers.pooling import chains
from lhm_helpers.pooling.fit import prepare
from lhm_helpers.synthetic import lifespan


@pytest.fixture(scope="module")
def women():
    return lifespan.Lifespan(fraction=0.015).simulate(1)


@pytest.fixture(scope="module")
def fit(women):
    return lhm.fit_pooled(
        pooled(women),
        ["sbp", "triglycerides"],
        "black",
        log="triglycerides",
        breaks=[48, 68],
        jobs=1,
    )


def test_the_simulator_has_the_sizes_and_gaps_of_the_paper():
    everyone = lifespan.Lifespan("women").simulate(0)
    by_cohort = everyone.groupby("cohort", sort=False)
    assert by_cohort["id"].nunique().sum() == 23_299
    assert by_cohort.size()["FHS"] == pytest.approx(36_372, abs=1)
    assert everyone["hdl"].isna().groupby(everyone["cohort"]).mean()["CHS"] == pytest.approx(
        0.788, abs=0.001
    )


def test_estimates_are_in_the_users_units_and_go_to_arviz(fit):
    truth = lifespan.truth(fit.model.reference)
    rows = fit.summary().set_index(["part", "term"])
    rows = rows[rows.index.isin(truth)]
    assert (
        (rows["estimate"] - [truth[name] for name in rows.index]) / rows["se"]
    ).abs().max() < 3.9
    assert az.summary(fit.idata, var_names=["shape"]).index.tolist() == [
        "shape[sbp]",
        "shape[triglycerides]",
    ]
    assert fit.diagnostics.r_hat <= 1.05


def test_a_trajectory_is_the_summary_added_up_and_knows_where_it_has_data(fit):
    age, terms = (
        fit.model.reference,
        fit.summary().query("part == 'sbp'").set_index("term")["estimate"],
    )
    curve = fit.trajectories([age, age + 1], at={"black": 1})["estimate"]
    assert curve[0] == pytest.approx(terms["Intercept"] + terms["black"], abs=0.3)
    assert curve[1] - curve[0] == pytest.approx(
        terms[["age", "age 48 to 68", "black:age", "black:age 48 to 68"]].sum(), abs=0.02
    )
    old = fit.trajectories([30, 75], study="CHS").query("marker == 'sbp'")
    assert old["observed"].tolist() == [False, True]
    assert old["se"].iloc[0] > old["se"].iloc[1]


def test_imputing_fills_every_gap_and_leaves_observed_values_alone(women, fit):
    cohort = pooled(women)
    imputed = fit.impute(cohort, draws=3)
    assert list(imputed) == [*women, "draw"]
    for _, one in imputed.groupby("draw"):
        restored = one.set_axis(cohort.visits.index).drop(columns="draw")
        pd.testing.assert_frame_equal(restored.where(cohort.visits.notna()), cohort.visits)
    assert (imputed[["sbp", "triglycerides"]] > 0).all(axis=None)
    gaps = np.tile(cohort.visits["triglycerides"].isna(), 3)
    assert imputed["triglycerides"][gaps].is_unique
    pd.testing.assert_frame_equal(imputed, fit.impute(cohort, draws=3))


def test_imputing_uses_each_persons_own_values_at_unseen_ages_and_keeps_to_limits(women, fit):
    imputed = fit.impute(
        pooled(women), 20, ages=[55], limits={"sbp": (women["sbp"].min(), women["sbp"].max())}
    )
    assert (
        imputed.query("draw == 1 and age == 55").groupby(["cohort", "id"]).size().tolist()
        == [1] * fit.people
    )
    assert imputed["sbp"].between(women["sbp"].min(), women["sbp"].max()).all()
    added = imputed.query("added").groupby(["cohort", "id"])["sbp"].mean()
    assert added.corr(women.query("45 < age < 65").groupby(["cohort", "id"])["sbp"].mean()) > 0.85


def test_someone_without_a_covariate_stays_unfilled_and_an_unknown_study_is_refused(women, fit):
    lacking = (women["cohort"] == "CHS") & (women["id"] == 1)
    imputed = fit.impute(pooled(women.assign(black=women["black"].mask(lacking))), 1)
    assert imputed.loc[
        imputed["triglycerides"].isna(), ["cohort", "id"]
    ].drop_duplicates().to_numpy().tolist() == [["CHS", 1]]
    with pytest.raises(lhm.InputError, match="no study 'NEW'"):
        fit.impute(pooled(women.replace({"cohort": {"CHS": "NEW"}})))
    with pytest.raises(lhm.InputError, match="cover ages"):
        fit.impute(pooled(women), ages=[5])


def test_a_killed_fit_resumes_with_the_same_draws(women, tmp_path, monkeypatch):
    def run(**options):
        with pytest.warns(lhm.FitWarning, match="did not converge in 40 sweeps"):
            return lhm.fit_pooled(pooled(women), "sbp", most_sweeps=40, jobs=1, **options)

    # Two rounds, with a warm-up that runs into the second. The kill comes in its second chain.
    monkeypatch.setattr(chains, "_MOST_IN_ROUND", 20)
    monkeypatch.setattr(chains, "WARM_UP", 30)
    whole, sweep, done = run(), chains.Sampler.sweep, []
    assert whole.summary()["estimate"].isna().all()

    def counted(*arguments):
        done.append(1)
        if len(done) == 110:
            raise KeyboardInterrupt
        sweep(*arguments)

    monkeypatch.setattr(chains.Sampler, "sweep", counted)
    with pytest.raises(KeyboardInterrupt):
        lhm.fit_pooled(pooled(women), "sbp", most_sweeps=40, jobs=1, store=tmp_path)
    resumed = run(store=tmp_path)
    assert len(done) == 110 + 61
    assert (resumed.standard["sigma"] == whole.standard["sigma"]).all()


def test_a_generator_can_be_the_seed(women, monkeypatch):
    def draws(seed):
        with pytest.warns(lhm.FitWarning, match="did not converge"):
            return lhm.fit_pooled(pooled(women), "sbp", most_sweeps=12, seed=seed, jobs=1).draws(
                "shape"
            )

    monkeypatch.setattr(chains, "WARM_UP", 2)
    rng = np.random.default_rng(0)
    first, second, again = draws(rng), draws(rng), draws(np.random.default_rng(0))
    assert (first == again).all()
    assert (first != second).any()


@pytest.mark.parametrize(("markers", "studies"), [(1, 2), (10, 2), (2, 20)])
def test_any_number_of_markers_and_studies_can_be_swept(markers, studies):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    values = 5 + rng.normal(size=(200, markers))[person] + 0.5 * rng.normal(size=(600, markers))
    frame = (
        pd.DataFrame(values)
        .add_prefix("m")
        .assign(id=person, cohort=person % studies, age=rng.uniform(40, 70, 600))
    )
    sample, scaling, model = prepare(pooled(frame), list(frame)[:markers], breaks=[55])
    *_, (_, draws) = chains.rounds(model, scaling.arrays(model, sample.cohort), 1, 200, 0, 1, None)
    assert draws["sd"].mean(axis=(0, 1, 3)) * scaling.sd == pytest.approx(0.5, abs=0.1)


def test_a_shape_that_runs_away_is_named(women):
    skewed = women.assign(sbp=women["sbp"] + np.random.default_rng(0).lognormal(3, 1.3, len(women)))
    with pytest.warns(
        lhm.FitWarning, match="'sbp' are as skewed as a skew-normal can be. List it under `log`"
    ):
        lhm.fit_pooled(
            pooled(skewed), "sbp", breaks=[], cohort_effects=False, most_sweeps=300, jobs=1
        )


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (
            {"hdl": lambda d: d["hdl"] / np.where(d["cohort"] == "JHS", 38.7, 1)},
            {},
            "'hdl' seems to be in other units in JHS",
        ),
        (
            {"hdl": lambda d: d["hdl"] * np.where(d["cohort"] == "FOS", 2.2, 1)},
            {},
            "other units in FOS",
        ),
        ({"hdl": lambda d: d["hdl"] - 50}, {"log": ["hdl"]}, "no logarithm"),
        ({"hdl": np.nan}, {}, "fewer than three different values"),
        ({"age": lambda d: d["age"].mask(d.index == 0)}, {}, "'age' is missing"),
        ({"id": lambda d: d.index}, {}, "Nobody has two visits"),
        (
            {"id": lambda d: d["cohort"] + d["id"].astype(str), "cohort": "one"},
            {},
            "two studies or more",
        ),
        ({}, {"breaks": [60, 40]}, "breaks must rise"),
        ({}, {"log": ["bmi"]}, "log cannot be 'bmi'"),
        ({}, {"covariates": "age"}, "already has another part"),
        ({}, {"covariates": "black", "trends": "black"}, "combination of the other terms"),
    ],
)
def test_bad_input_is_refused_with_the_cause(women, change, options, cause):
    with pytest.raises(lhm.InputError, match=cause):
        lhm.fit_pooled(pooled(women.assign(**change)), ["sbp", "hdl"], **options)


def test_a_marker_centred_near_zero_is_not_taken_for_other_units(women):
    assert prepare(pooled(women.assign(sbp=women["sbp"] - 118)), ["sbp"])[2].cohorts == 7


def test_studies_read_apart_pool_into_the_same_cohort(women):
    apart = {name: rows.drop(columns="cohort") for name, rows in women.groupby("cohort")}
    apart["CHS"] = apart["CHS"].rename(columns=str.upper).drop(columns="HDL")
    cohort = lhm.pool_cohorts(
        {name: lhm.read_cohort(rows, id="id", age="age") for name, rows in apart.items()}
    )
    assert cohort.column("sbp").to_numpy() == pytest.approx(
        pooled(women).column("sbp").to_numpy(), nan_ok=True
    )
    assert (cohort.person == pooled(women).person).all()
    assert cohort.visits.query("study == 'CHS'")["hdl"].isna().all()


def summaries(estimates, errors):
    return [
        pd.DataFrame({"term": ["x"], "estimate": [q], "se": [se]})
        for q, se in zip(estimates, errors, strict=True)
    ]


def test_rubins_rules_match_a_worked_example():
    # B = 1 and U = 2, so T = 2 + 4/3 and 0.4 of it is from imputing. The old df are 2 / 0.4^2 =
    # 12.5, and the observed-data df are (11 / 13) 10 (1 - 0.4).
    row = lhm.combine_imputations(summaries([1, 2, 3], np.sqrt([1, 2, 3])), freedom=10).iloc[0]
    assert row[["estimate", "se", "missing_information"]].tolist() == pytest.approx(
        [2, np.sqrt(10 / 3), 0.4]
    )
    assert row["df"] == pytest.approx(1 / (1 / 12.5 + 13 / 66))
    assert lhm.combine_imputations(summaries([1, 2, 3], np.sqrt([1, 2, 3])))[
        "df"
    ].item() == pytest.approx(12.5)
    assert lhm.combine_imputations(summaries([2, 2], [1, 1]))["upper"].item() == pytest.approx(
        2 + 1.959964
    )
    with pytest.raises(lhm.InputError, match="1 of the 3 analyses have no estimates"):
        lhm.combine_imputations(summaries([1, np.nan, 3], [1, np.nan, 1]))


def test_rubins_rules_match_rows_by_name():
    first = pd.DataFrame({"estimate": [1.0, 10], "se": 0.1}, pd.Index(["x", "y"], name="marker"))
    assert lhm.combine_imputations(each for each in [first, first])["marker"].tolist() == ["x", "y"]
    with pytest.raises(lhm.InputError, match="same rows"):
        lhm.combine_imputations([first, first[::-1]])


def test_visits_far_beyond_the_fit_or_without_an_age_stay_unfilled(fit):
    new = pd.DataFrame(
        {
            "cohort": "FOS",
            "id": 1,
            "black": 0,
            "age": [50, 120, None],
            "sbp": np.nan,
            "triglycerides": np.nan,
        }
    )
    assert fit.impute(pooled(new), 1)["sbp"].notna().tolist() == [True, False, False]
    for value in (2, [0, 1], None):
        with pytest.raises(lhm.InputError, match="like those in the data"):
            fit.trajectories(50, at={"black": value})


def test_each_studys_file_takes_only_the_options_that_suit_it(women, tmp_path):
    north, south = (
        women[women["cohort"] == name].drop(columns="cohort") for name in ("FOS", "CHS")
    )
    north.assign(hdl=-9, site="Tübingen").to_csv(tmp_path / "n.csv", index=False, encoding="cp1252")
    south.drop(columns="hdl").astype({"black": bool}).to_parquet(tmp_path / "s.parquet")
    keys = {
        "data": {"N": "n.csv", "S": "s.parquet"},
        "columns": {"id": "id", "age": "age"},
        "markers": ["sbp"],
    }
    cohort = PoolingStudy(
        folder=tmp_path, encoding="windows-1252", missing={"hdl": ["-9"]}, **keys
    ).read()
    assert cohort.column("hdl").isna().all()
    assert set(cohort.constant("black")) == {0, 1}
