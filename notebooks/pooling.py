# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A whole life from several cohorts
#
# No study follows people from 18 to 90. Several studies together do, each for a part of the way and
# each with its own habits of measurement. We pool them to estimate whole-life trajectories of
# several markers at once, and to impute the values that nobody measured. The analysis follows
# Aghabazaz, Daniels, Ning, Lloyd-Jones and Siddique (2025,
# [arXiv:2503.17606](https://arxiv.org/abs/2503.17606)).

# %% [markdown] tags=["book-only"]
# Those authors pooled 41,836 people from seven American cohorts, and needed a cluster to do it. By
# the end of this chapter you will be able to:
#
# - separate what differs between people from what differs between studies;
# - see where a trajectory rests on data, and where it is borrowed;
# - tell a predictive check that can fail from one that cannot;
# - impute, combine the results by Rubin's rules, and know what that costs.
#
# We use **synthetic cohorts** with the sizes, ages and gaps of the paper's. They carry the real
# studies' names, but nobody in them is real, and they replicate nothing. The pages below fit a
# twenty-fifth of the women, to keep the book quick to build. Results at full size, and on real data, follow.
#
# **A 90-minute path.** *The studies* and *The idea* (20 minutes), *The model* (20), *Does it
# describe the data?* (15), *Imputing* (15), and Exercise 1 (20).

# %% tags=["parameters"]
study_file = None
size = "book"
out = None

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from lhm_helpers.chapters.pooling import CHAPTER, tables
from lhm_helpers.pooling import checks as predictive
from lhm_helpers.pooling import plots
from lhm_helpers.report.session import Run
from lhm_helpers.report.style import panels

run = Run(CHAPTER, study_file, size, out)
study, cohort = run.study, run.cohort

# %% tags=["book-only", "hide-input"]
import numpy as np
import seaborn as sns

import lhm_helpers as lhm
from lhm_helpers.chapters.pooling import calibration, experiments
from lhm_helpers.pooling.model import Priors
from lhm_helpers.report.markup import intervals
from lhm_helpers.report.style import hush_bambi
from lhm_helpers.synthetic import lifespan
from lhm_helpers.validation.checks import Validation

hush_bambi()
checks = Validation()
visits = pd.read_csv(run.synthetic("visits.csv"))


def refit(data, markers=("sbp", "dbp"), **changes):
    """The chapter's model for a few of the markers, which takes seconds."""
    fit = study.fit(data, run.store, markers=markers, log=[], **changes)
    fit.require_converged()
    return fit


# %% [markdown]
# ## The studies

# %% tags=["hide-input"]
run.table("studies", tables.studies(cohort, study.covariates), "Who is in each study.")
run.say(study.quantities(cohort))
gaps = tables.gaps(cohort, study.markers)
run.table("gaps", gaps, "The percentage of visits without each marker.", tables.percentages)
plots.plot_ages(tables.ages(cohort), plt.subplots(figsize=(7.2, 1 + 0.25 * len(gaps)))[1])
run.figure(
    "ages",
    "The ages at which each study saw ten people or more. Darker means more of its visits.",
    "One horizontal bar for each study, along an axis of age.",
)
run.say(*cohort.notes)

# %% tags=["book-only", "hide-input"]
run.say(
    "These are the counterparts of the paper's Tables 1 and 5 and its Figure 2. The large gaps are by",
    "design: CHS took blood at few of its yearly exams, and FHS began to measure lipids late.",
)
_, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3), width_ratios=[1, 1.3])
births = visits.drop_duplicates(["cohort", "id"]).astype(
    {"born": pd.CategoricalDtype(lifespan.BIRTHS)}
)
sns.histplot(
    births, y="cohort", hue="born", multiple="fill", shrink=0.7, palette="crest", lw=0, ax=left
)
sns.move_legend(left, "lower center", bbox_to_anchor=(0.4, 1), ncols=2, title=None)
left.set(xlabel="Share of people", ylabel="")
sns.scatterplot(
    visits.sample(frac=1, random_state=0),
    x="age",
    y="sbp",
    hue="cohort",
    hue_order=list(lifespan.SOURCES),
    s=4,
    lw=0,
    ax=right,
)
sns.move_legend(
    right,
    "lower center",
    bbox_to_anchor=(0.5, 1),
    ncols=4,
    title=None,
    markerscale=3,
    columnspacing=0.3,
    handletextpad=0,
)
right.set(xlabel="Age (years)", ylabel="Systolic pressure (mmHg)")
run.figure(
    "births",
    "When each study's people were born, and every systolic pressure, as in the paper's Figures 4 and 5. "
    "Study, age and generation are tangled, so the model needs all three.",
    "Stacked bars of birth periods by study, and a rising cloud of points coloured by study.",
)
whole = {sex: lifespan.Lifespan(sex).simulate(run.rng(sex)) for sex in ("men", "women")}
everyone = pd.concat(whole, names=["sex", None]).reset_index("sex")
exactly = {"tolerance": 0, "basis": "exact"}
count = len(everyone.drop_duplicates(["sex", "cohort", "id"]))
checks.add("Table 1: people at full size", "calibration", expected=41_836, ours=count, **exactly)
limits = {"tolerance": 14, "basis": "one visit in each cohort and sex"}
checks.add(
    "Table 1: visits at full size", "calibration", expected=250_547, ours=len(everyone), **limits
)

# %% tags=["book-only", "hide-input"]
chosen = run.by_size(["sbp", "dbp"], ["sbp", "dbp", "hdl", "triglycerides"], study.markers)
study = study.model_copy(
    update={"markers": chosen, "log": [name for name in study.log if name in chosen]}
)
run.say(
    f"From here on we fit {len(chosen)} of the markers. The results at full size have all seven."
)

# %% [markdown] tags=["book-only", "section:idea"]
# ## The idea: a line for each person, and a level for each study
#
# A study of the old and a study of the young differ in age, and in everything else. What separates
# the two is that people were seen more than once, and that the studies overlap. Here is the
# smallest version, in bambi: one marker, three studies, and straight lines.

# %% tags=["book-only", "section:idea"]
import arviz as az
import bambi as bmb

few = visits.query("cohort in ['CARDIA', 'FOS', 'CHS'] and id <= 30").dropna(subset="sbp")
few = few.assign(person=few["cohort"] + few["id"].astype(str), decades=(few["age"] - 55) / 10)
draws = bmb.Model("sbp ~ 0 + cohort + decades + (decades | person)", few).fit(
    chains=4, inference_method="nutpie", random_seed=study.seed, progressbar=False, quiet=True
)
lines = az.summary(draws, var_names=["cohort", "decades"], ci_prob=0.95, round_to="none")

# %% tags=["book-only", "section:idea", "hide-input"]
axis = plt.subplots()[1]
for k, (name, rows) in enumerate(few.groupby("cohort")):
    for _, own in rows.groupby("id"):
        axis.plot(own["age"], own["sbp"], color=f"C{k}", alpha=0.25, lw=0.7)
    ends = rows["decades"].agg(["min", "max"])
    level = lines["mean"][f"cohort[{name}]"]
    axis.plot(
        55 + 10 * ends, level + lines["mean"]["decades"] * ends, color=f"C{k}", lw=2.5, label=name
    )
axis.set(xlabel="Age (years)", ylabel="Systolic pressure (mmHg)")
axis.legend()
run.figure(
    "idea",
    f"Ninety synthetic women, and their studies' lines. Pressure rises by {intervals(lines, 'mean', 'eti95_lb', 'eti95_ub')[-1]} "
    f"mmHg a decade (the greatest R-hat is {lines['r_hat'].max():.2f}).",
    "Many faint zigzags in three colours, with a thick straight line through each colour.",
)

# %% [markdown] tags=["section:model"]
# ## The model
#
# For marker $m$ of person $i$ in study $k$, at age $a$:
#
# $$ y = A(a)^\top (\alpha_m x_i + c_{mk}) + b_{0im} + b_{1im} \, a + \varepsilon $$
#
# | Part | Meaning | Form |
# |---|---|---|
# | $A(a)$ | 1, age, and the years spent in each age **window** | So a trajectory is a line that bends at the breaks between windows |
# | $\alpha_m x_i$ | What the covariates do to the level and to every slope | The windows' slopes sum to zero |
# | $c_{mk}$ | The same for the study | Normal, correlated between studies by $\Lambda_m$ |
# | $b_i$ | The person's own level and slope in every marker | Normal, with covariance $\Sigma$ across all markers |
# | $\varepsilon$ | Error | Skew-normal, with an sd for each window |
#
# $\Sigma$ lets one marker speak for another, and $\Lambda$ lets one study speak for another. Each
# error is a half-normal plus a normal, so given the half-normals the model is linear and normal. The
# sampler uses that to draw all the fixed and study effects at once, with the people integrated out.

# %% tags=["section:model"]
fit = run.keep("fit", study.fit(cohort, run.store))
fit.require_converged()

# %% tags=["section:model", "hide-input"]
summary = fit.summary()
run.table(
    "estimates",
    summary,
    "The spread of each marker, with 95% intervals. tables/estimates.csv has the whole model.",
    tables.spreads,
    tables.people_by_term(fit),
)
run.say(
    f"The fit uses {fit.visits:,} visits of {fit.people:,} people. Four chains of {fit.sweeps:,} sweeps",
    f"converged: over every parameter of the population, {fit.diagnostics}.",
    *fit.notes,
)
run.individual("set_aside_model", fit.set_aside)
if len(fit.set_aside):
    run.table("set_aside", fit.accounting(), "Rows that the model leaves out, and why.")

# %% tags=["section:model", "hide-input"]
markers = fit.scaling.markers
every = {name: tables.trajectories(fit, name or None) for name in ["", *fit.scaling.studies]}
saved = run.save("trajectories", pd.concat(every, names=["study", None]).reset_index("study"))
curves = tables.curves_by_study(saved)
overall = curves.pop("")
for marker, axis in zip(markers, axes := panels(len(markers), "Mean"), strict=True):
    band = overall[overall["marker"] == marker]
    axis.fill_between(band["age"], band["lower"], band["upper"], color="0.85", lw=0)
    plots.plot_trajectories(curves, marker, axis, bands=False)
plt.gcf().legend(
    *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=min(len(curves), 7)
)
run.figure(
    "by_study",
    "Each study's mean trajectory, in the marker's own units. It is dotted where the study has no such "
    "measurement, and so is borrowed. The grey band is a 95% interval for a typical study.",
    "A panel for each marker, with a partly dotted line for each study.",
)
if saved["estimate"].isna().any():
    run.say("A curve that would rest on fewer than ten people is withheld, and not drawn.")

# %% tags=["section:model", "hide-input"]
for number, name in enumerate(study.covariates[:3], 1):
    curves = {
        label: run.public(tables.trajectories(fit, at={name: value}))
        for label, value in tables.settings(fit, name).items()
    }
    for marker, axis in zip(markers, axes := panels(len(markers), "Mean"), strict=True):
        plots.plot_trajectories(curves, marker, axis)
    plt.gcf().legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    run.figure(
        f"by_covariate_{number}",
        f"Trajectories for each value of the column {name}, in a typical study, with 95% intervals, and all else held as in the pool.",
        "A panel for each marker, with a line and a band for each group.",
    )

# %% tags=["section:model", "hide-input"]
unsure = fit.draws("cohort_correlation").std(axis=0)
run.say(
    "The correlations between studies rest on a handful of effects each. Their prior has an sd of 0.5,",
    f"and their posterior has one of {unsure.min():.2f} to {unsure.max():.2f}. Do not read much into them.",
)

# %% tags=["book-only", "section:model", "hide-input"]
checks.recovers(
    "Spreads, shapes and one covariate", summary, lifespan.truth(fit.model.reference), sampled=True
)
pairs = calibration.covariances(fit, (30, 70), run.rng("covariances"))
run.table(
    "covariances",
    pairs,
    "The covariances of the paper's Section 3.3 at ages 30 and 70, in standard deviations, by formula and "
    "by simulation. Between two markers we use S00 + a (S01 + S10) + a² S11; the paper takes S01 and S10 to be equal.",
    lambda table: table.set_axis(
        ["Between", "Formula", "Simulated", "Monte Carlo error"], axis="columns"
    ),
)
gap = ((pairs["formula"] - pairs["simulated"]) / pairs["se"]).abs().max()
limits = {"tolerance": 3.7, "basis": "exceeded by chance once in 1,000", "sampled": True}
checks.add(
    "Section 3.3: worst of 4 covariances, in Monte Carlo errors",
    "reference",
    expected=0,
    ours=gap,
    **limits,
)

# %% [markdown] tags=["section:checks"]
# ## Does it describe the data?
#
# We take each draw's errors, simulate fresh ones from the model, and compare the two. The first
# checks are of their shape and of their size.

# %% tags=["section:checks", "hide-input"]
fit = run.reuse("fit", lambda: study.fit(cohort, run.store))
quantiles, ratios = predictive.error_checks(fit)
quantiles = run.public(quantiles, tables.beyond_quantile(fit, quantiles))
ratios = run.save("variance_ratios", ratios, tables.people_by_ratio(fit, ratios))
for marker, axis in zip(fit.scaling.markers, panels(fit.model.markers), strict=True):
    plots.plot_quantiles(quantiles, marker, axis)
run.figure(
    "errors",
    "Quantiles of the errors in standard deviations, out to the 0.2nd and 99.8th percentiles if there are measurements enough. Ends that leave the line mean heavy tails.",
    "A quantile plot for each marker.",
)
_, axes = plt.subplots(1, 2, figsize=(7.4, 3.2), sharey=True)
for axis, by in zip(axes, ["window", "study"], strict=True):
    plots.plot_ratios(ratios, by, axis).label_outer()
axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
run.figure(
    "variances",
    "The variance of the errors over that of their replicates, with 95% intervals. Each window has its own "
    "sd, so the left panel can hardly fail. The right one can.",
    "Points with intervals beside a line at one, by age window and by study.",
)

# %% [markdown] tags=["section:checks"]
# The next two are of correlations, each in a refit that leaves out one kind of effect. A
# **predictive probability** is the chance that a replicate's correlation is as high as the observed
# one. Near 0 or 1 it is a warning. Among many, a few will be there by chance.

# %% tags=["section:checks", "hide-input"]
if fit.model.markers > 1:
    between = predictive.marker_correlations(study.fit(cohort, run.store, cohort_effects=False))
    caption = "Between two markers' errors, in a fit without study effects: the correlation, and its predictive probability."
    run.table("marker_correlations", between, caption, tables.marker_pairs)
between = predictive.study_correlations(study.fit(cohort, run.store, person_effects=False))
caption = "Between two studies' mean errors across the windows, in a fit without person effects: the predictive "
caption += "probability. It is blank where they share fewer than three windows."
run.table("study_correlations", between, caption, tables.study_pairs)

# %% [markdown] tags=["book-only", "section:broken"]
# ### Can these checks fail?
#
# The figures above are the counterparts of the paper's Figures 6 to 8, and the tables of its Tables 2
# and 3. They pass, but here the model is true. So we simulate a pool that breaks it in four ways,
# one for each check.

# %% tags=["book-only", "section:broken", "hide-input"]
found = {}
for label, broken in [("Model true", False), ("Model broken", True)]:
    data = experiments.pooled(
        lifespan.Lifespan(fraction=0.04, broken=broken).simulate(run.rng("broken"))
    )
    plain = {"covariates": [], "trends": []}
    pressures = refit(data, cohort_effects=False, **plain)
    quantiles = predictive.error_checks(refit(data, ["bmi"], **plain), 100)[0].iloc[0]
    ratios = predictive.error_checks(pressures, 20)[1].query("marker == 'sbp'").set_index("group")
    studies = predictive.study_correlations(
        refit(data, ["bmi"], person_effects=False, **plain), 200
    )
    found[label] = [
        quantiles["observed"] / quantiles["replicated"],
        ratios["ratio"]["ARIC"],
        predictive.marker_correlations(pressures, 50)["observed"][0],
        studies["observed"].mean(),
    ]
faults = {
    "Heavy tails": "Lowest quantile, observed over replicated",
    "One noisy study": "Its variance ratio",
    "Two pressures share their error": "Their correlation at the same age",
    "A step at 58 in every study": "Mean correlation between studies",
}
shown = pd.DataFrame({"Fault": list(faults), "Check": faults.values()} | found)
run.table("broken", shown, "Each check, on a pool that follows the model and on one that does not.")
fired = (shown["Model broken"] - shown["Model true"] > 0.15).sum()
limits = {"tolerance": 0, "basis": "each rises by 0.15 or more", "sampled": True}
checks.add("Checks that fire on the broken pool", "truth", expected=4, ours=fired, **limits)
run.say(
    "Real systolic and diastolic pressures do share their error, so expect that check to fire on your data."
)

# %% [markdown] tags=["section:impute"]
# ## Imputing
#
# An imputation is a draw of everything: the parameters, the study's effects, the person's, and an
# error. Analyse each imputed data set as if it were complete, and combine the answers by **Rubin's
# rules** (`lhm.combine_imputations`): their spread between data sets is added to their usual variance.

# %% tags=["section:impute"]
fit = run.reuse("fit", lambda: study.fit(cohort, run.store))
imputed = fit.impute(
    cohort, study.imputations, ages=study.impute_ages, limits=study.limits, seed=study.seed
)

# %% tags=["section:impute", "hide-input"]
run.individual("imputed", imputed)
filled = tables.imputed(cohort, imputed, fit.scaling.markers)
run.table(
    "imputation",
    filled,
    "Observed and imputed values. They may differ with reason, as they come from other ages and studies.",
    people=tables.people_by_marker(fit),
)
run.say(
    f"The {study.imputations} imputed data sets are in individual/imputed.csv, numbered in its column draw."
)

# %% [markdown] tags=["book-only", "section:deletion"]
# ### Hide values, and see whether they come back
#
# FOS covers every age, so the paper deletes first its ages under 40, and then its diastolic
# pressures (Sections 5.2 and 5.3).

# %% tags=["book-only", "section:deletion", "hide-input"]
pressures, offspring = ["sbp", "dbp"], (visits["cohort"] == "FOS").to_numpy()
young = experiments.hide(visits, pressures, offspring & (visits["age"] < 40))
values = experiments.recovery(refit(young), young, visits)
for marker, axis in zip(pressures, panels(2, "mmHg"), strict=True):
    own, rows = visits[offspring], values[values["marker"] == marker]
    axis.plot(own["age"], own[marker], ".", alpha=0.5, markersize=4, label="Observed")
    axis.plot(rows["age"], rows["one_draw"], "x", color="C3", markersize=3.5, label="Imputed")
    axis.set(xlabel="Age (years)", title=marker)
plt.gcf().legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=2)
run.figure(
    "young",
    f"One imputation of FOS's deleted ages, as in the paper's Figures 9 and 10. The 95% intervals hold {values['covered'].mean():.0%} of the {len(values)} hidden values.",
    "Two clouds of points against age, with crosses mixed in among the youngest.",
)

# %% tags=["book-only", "section:deletion", "hide-input"]
without = refit(experiments.hide(visits, pressures, np.outer(offspring, [False, True])))
chances = tables.moved(refit(cohort), without, "dbp")
run.table(
    "deleted_marker",
    chances,
    "The counterpart of Table 4: with FOS's diastolic pressures deleted, the chance that each of that "
    "marker's fixed effects is above its mean in the complete fit. Near 0.5, it has not moved.",
    tables.chances,
)

# %% [markdown] tags=["book-only", "section:coverage"]
# One pool proves little, because all of a study's hidden values share that study's effects. What
# counts is the average over many pools.

# %% tags=["book-only", "section:coverage", "hide-input"]
pools = run.kept("coverage", lambda: experiments.imputation_coverage(40, study.seed, run.store))
shares = pools.drop(columns="status").agg(["mean", "sem"]).T
shown = pd.DataFrame(
    {
        "Hidden": shares.index,
        "Covered": [f"{m:.1%} ({100 * se:.1f})" for m, se in shares.to_numpy()],
    }
)
run.show(
    shown,
    f"How often a 95% interval held a hidden value (Monte Carlo error), in {len(pools)} pools of which "
    f"{(pools['status'] != 'ok').sum()} failed. Kept from lhm run pooling --size paper.",
)
for kind, share in shares["mean"].items():
    checks.add(
        f"Coverage: {kind[0].lower()}{kind[1:]}",
        "truth",
        expected=0.95,
        ours=share,
        tolerance=0.02,
        basis="set beforehand",
    )

# %% [markdown] tags=["book-only", "section:joint"]
# ### Imputing for a joint model
#
# Section 5.4 asks whether imputed early values can stand in for real ones in a study of death. We
# let mean cholesterol since the first visit raise the hazard, delete a study's ages under 40, impute
# them, and fit the joint model of the first chapter to each data set. Deaths are far more common here
# than in the real cohorts, so that a bias can be seen.

# %% tags=["book-only", "section:joint", "hide-input"]
joint = run.kept(
    "joint",
    lambda: pd.concat(
        experiments.joint_experiment(name, 1.0, 128, study.seed, run.store)
        for name in ("CARDIA", "FOS")
    ),
)
shown = (
    joint[["study", "deaths", "data"]]
    .rename(columns=str.capitalize)
    .assign(**{"Log hazard ratio": intervals(joint)})
)
run.show(
    shown,
    f"For 100 mg/dL, in women at full size, with 128 imputations. The truth is {experiments.ASSOCIATION:g}. "
    "Kept from lhm run pooling --size paper.",
)
both = joint.pivot(index="study", columns="data", values="estimate")
run.say(
    *(
        f"In {name} the imputed estimate is {row['imputed'] / row['complete']:.0%} of the complete one."
        for name, row in both.iterrows()
    ),
    "The imputations do not know who died. Someone who died before 40 has only imputed values, which",
    "are an average person's. Rubin's rules widen the interval, but cannot undo that pull towards zero.",
)
complete = joint.query("data == 'complete'").assign(term=lambda rows: rows["study"])
checks.recovers(
    "Joint model, complete data",
    complete,
    {("association", name): experiments.ASSOCIATION for name in complete["study"]},
)

# %% [markdown] tags=["book-only", "section:real-data"]
# ## Real data
#
# We found no public pool of cohorts, so we make one. People of Olmsted County (Allen et al. 2018,
# *Hepatology* 67:1726) are dealt at random into three studies. One loses its ages under 50, and one
# those from 60. These studies differ in nothing else, which is kinder than life.

# %% tags=["book-only", "section:real-data", "hide-input"]
olmsted, values = experiments.nafld_experiment(run.by_size(600, 1500, 6000), study.seed, run.store)
scored = tables.recovered(values)
run.table(
    "nafld",
    scored,
    "Hidden HDL cholesterol (mg/dL) and systolic pressure (mmHg), against their imputations. Errors are root mean squares.",
)
run.say(
    f"The fit has {olmsted.people:,} people. Someone's own visits at other ages are what help: for a person",
    "never measured, the model has little more than the overall mean to offer.",
)
limits = {"tolerance": 0.04, "basis": "real errors are not skew-normal", "sampled": True}
checks.add(
    "Olmsted County: hidden values covered",
    "reference",
    expected=0.95,
    ours=values["covered"].mean(),
    **limits,
)

# %% [markdown] tags=["book-only", "section:full"]
# ## At full size
#
# The fits above are of a sample, so that the page builds quickly. These are of as many simulated people
# as the paper had, with each sex fitted apart.

# %% tags=["book-only", "section:full", "hide-input"]
if size == "paper":
    estimates, fits, curves = [], [], []
    for sex, everyone in whole.items():
        full = study.fit(experiments.pooled(everyone), run.store)
        fits.append(
            vars(full.diagnostics)
            | {"sex": sex, "people": full.people, "visits": full.visits, "sweeps": full.sweeps}
        )
        fits[-1] |= {
            "status": full.status,
            "reference": full.model.reference,
        }
        estimates.append(full.summary().assign(sex=sex))
        curves.append(full.trajectories().assign(sex=sex))
    kept = {
        "full_estimates": pd.concat(estimates),
        "full_fits": pd.DataFrame(fits),
        "full_trajectories": pd.concat(curves),
    }
    estimates, fits, curves = (run.save(name, table) for name, table in kept.items())
else:
    estimates, fits, curves = (
        run.paper_table(f"full_{name}") for name in ("estimates", "fits", "trajectories")
    )

# %% tags=["book-only", "section:full", "hide-input"]
shown = fits[["sex", "people", "visits", "sweeps"]].rename(columns=str.capitalize)
shown["Worst R-hat"], shown["Least effective size"] = (
    fits["r_hat"].map("{:.3f}".format),
    fits["effective_size"],
)
run.show(shown, "All seven markers, in four chains. Kept from lhm run pooling --size paper.")
for marker, axis in zip(lifespan.MARKERS, axes := panels(7, "Mean"), strict=True):
    plots.plot_trajectories(dict(list(curves.groupby("sex"))), marker, axis)
plt.gcf().legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
run.figure(
    "full",
    "Trajectories in a typical study, at full size. The bands stay wide however many people there are, "
    "because there are still only seven studies.",
    "A panel for each marker, with a line and a band for men and for women.",
)
for row in fits.itertuples():
    checks.recovers(
        f"Full size, {row.sex}",
        estimates[estimates["sex"] == row.sex],
        lifespan.truth(row.reference),
    )

# %% [markdown] tags=["book-only", "section:sampler"]
# ## Is the sampler right?
#
# A sampler written for one model can be wrong in ways that R-hat never shows. We check it twice.
# `lhm_helpers.pooling.plain` states the model in PyMC, and the two must agree. And in
# **simulation-based calibration** we draw parameters from the prior, simulate data from them, and
# rank each true value among the sampler's draws. Every rank must be equally likely.

# %% tags=["book-only", "section:sampler", "hide-input"]
ranks = run.kept("ranks", lambda: calibration.simulation_ranks(200, study.seed, run.store))
agreement = run.kept("against_pymc", lambda: calibration.against_pymc(False, 1000, study.seed))
even = calibration.evenness(ranks)
run.show(
    even.set_axis(["Parameter", "Ranks in each fifth", "Adjusted p"], axis="columns"),
    f"Calibration in {len(ranks)} small pools. Kept from lhm run pooling --size paper.",
)
run.say(
    f"Against PyMC, the {len(agreement)} posterior means differ by at most {agreement['z'].abs().max():.1f} Monte Carlo",
    f"errors, and our 90% intervals are {agreement['width_ratio'].min():.2f} to {agreement['width_ratio'].max():.2f} times as wide.",
)
checks.add(
    "Calibration: parameters with uneven ranks",
    "truth",
    expected=0,
    ours=(even["p"] < 0.01).sum(),
    tolerance=0,
    basis="Holm-adjusted p under 0.01",
)
limits = {"tolerance": 4.3, "basis": "exceeded by chance once in 1,000"}
checks.add(
    f"PyMC: worst of {len(agreement)} means, in Monte Carlo errors",
    "reference",
    expected=0,
    ours=agreement["z"].abs().max(),
    **limits,
)

# %% [markdown] tags=["book-only", "section:nested"]
# The paper judges convergence by **nested R-hat** (its S.4): many short chains, in *superchains* that
# each share a start. If the superchains still differ, the chains remember where they began.

# %% tags=["book-only", "section:nested", "hide-input"]
groups, each = run.by_size((4, 4), (8, 16), (8, 16))
small = refit(cohort, ["sbp"])
runs = {
    "50 sweeps of warm-up, then 20 kept": predictive.nested_r_hat(
        small, groups, each, store=run.store
    ),
    "Cold starts, no warm-up, and 5 kept": predictive.nested_r_hat(
        small, groups, each, lead=0, warm_up=0, kept=5
    ),
}
shown = pd.DataFrame(
    {"Chains": list(runs), "Greatest nested R-hat": [values.max() for values in runs.values()]}
)
shown["Over 1.1"] = [f"{(values > 1.1).sum()} of {len(values)}" for values in runs.values()]
run.table("nested", shown, f"Systolic pressure alone, in {groups} superchains of {each}.")

# %% [markdown] tags=["book-only"]
# ## Where we differ from the paper
#
# We found no code of the authors', so the middle column is our reading of their text.
#
# | | The paper | Our default | Why |
# |---|---|---|---|
# | Windows | Eq. 1 multiplies age by an indicator | Years spent in the window | As written, a trajectory jumps at each break, though the text calls it piecewise linear |
# | Errors | Location zero | Mean zero | Otherwise a trajectory is not a mean |
# | $\Sigma$ | A product of two matrices | One matrix | Only the product is identified |
# | Study effects | One scale for levels and slopes | A scale for each | One scale makes the answer depend on the unit of age |
# | Priors | Fixed, in raw units | Set on standardised markers | A prior that is weak for one marker is strong for another |
# | Glucose, triglycerides | Raw | Logged | They are more skewed than a skew-normal can be |
#
# `as_published: true` restores the first, second and fourth.

# %% tags=["book-only", "section:published", "hide-input"]
versions = {
    "Our default": {},
    "As published": {"as_published": True},
    "Tighter priors": {"priors": Priors(person=(0.1, 0.01), cohort=(0.15, 0.06))},
    "Looser priors": {"priors": Priors(person=(2.5, 0.25), cohort=(1.5, 0.6))},
}
fits = {label: refit(cohort, ["sbp"], **options) for label, options in versions.items()}
curves = {
    label: each.trajectories(np.arange(20, 90, 0.2), study="CHS") for label, each in fits.items()
}
axis = plots.plot_trajectories(dict(list(curves.items())[:2]), "sbp", plt.subplots()[1])
axis.set(title="", ylabel="Systolic pressure (mmHg)")
axis.legend()
run.figure(
    "published",
    "CHS's trajectory under both readings, with 95% intervals. CHS saw nobody under 65.",
    "A smooth line, and one that jumps every ten years.",
)
shown = pd.DataFrame(
    {
        "Version": list(fits),
        "CHS at 30": [intervals(each.iloc[[50]])[0] for each in curves.values()],
    }
)
shown["SD of people's slopes"] = intervals(
    pd.DataFrame(each.row("sbp", "person sd, slope") for each in fits.values())
)
run.table(
    "sensitivity",
    shown,
    "Priors three to five times tighter or looser change little here. The form of the model matters more at ages that the study never saw. Slopes are in mmHg a year.",
)

# %% [markdown] tags=["book-only"]
# ## Validation
#
# A **truth** row recovers what was simulated, and a **reference** row agrees with other software, a
# simulation or real values. A **calibration** row only shows that our simulator was tuned to the
# paper. If a row fails, the book does not build.

# %% tags=["book-only", "nbval-check-output", "hide-input"]
checks

# %% tags=["book-only", "hide-input"]
run.save("validation", checks.frame())
checks.require_pass()

# %% [markdown] tags=["book-only", "section:exercises"]
# ## Exercises
#
# **1. Borrow from another marker.** Hide MESA's diastolic pressures. How much better are they imputed
# with systolic pressure beside them in the model than with body mass?

# %% tags=["solution", "section:exercises"]
hidden = experiments.hide(visits, ["dbp"], visits["cohort"] == "MESA")
for markers in (["bmi", "dbp"], ["sbp", "dbp"]):
    values = experiments.recovery(refit(hidden, markers), hidden, visits)
    error = np.sqrt(((values["mean"] - values["real"]) ** 2).mean())
    run.say(f"With {' and '.join(markers)}, the root mean squared error is {error:.1f} mmHg.")
run.say("Another marker can tell us about the person's level, but never about the day's error.")

# %% [markdown] tags=["book-only", "section:exercises"]
# **2. Rubin's rules.** Estimate the mean systolic pressure that CHS's women had at 30, from twenty
# imputations. How much of the variance is due to not having seen them?

# %% tags=["solution", "section:exercises"]
imputed = refit(cohort, ["sbp"]).impute(cohort, 20, ages=[30]).query("cohort == 'CHS' and added")
each = [
    pd.DataFrame({"estimate": [rows["sbp"].mean()], "se": [rows["sbp"].sem()]})
    for _, rows in imputed.groupby("draw")
]
combined = lhm.combine_imputations(each, freedom=imputed["id"].nunique() - 1)
run.say(
    f"The mean is {intervals(combined)[0]} mmHg, and {combined['missing_information'].item():.0%} of its variance",
    f"comes from imputing. One data set alone would claim a standard error of {each[0]['se'].item():.1f}, not {combined['se'].item():.1f}.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **3. Break an assumption.** The model takes values to be missing at random. Delete every systolic
# pressure over 140, as if those people had been sent to a doctor and not recorded. Do the imputations
# bring them back?

# %% tags=["solution", "section:exercises"]
hidden = experiments.hide(visits, ["sbp"], visits["sbp"] > 140)
values = experiments.recovery(refit(hidden), hidden, visits)
run.say(
    f"The hidden values average {values['real'].mean():.0f} mmHg and their imputations {values['mean'].mean():.0f}.",
    f"The 95% intervals hold {values['covered'].mean():.0%} of them. No check of the observed data can show this.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **4. A slip of units.** Put JHS's cholesterol in mmol/L, by dividing it by 38.7. What happens?

# %% tags=["solution", "section:exercises"]
slipped = visits.assign(
    cholesterol=visits["cholesterol"] / np.where(visits["cohort"] == "JHS", 38.7, 1)
)
try:
    lhm.fit_pooled(experiments.pooled(slipped), ["cholesterol"])
except lhm.InputError as error:
    run.say(error.reason)
run.say(
    "A study's effect would have absorbed the level, but not the spread. A slip of 10% would pass unseen."
)

# %% [markdown] tags=["book-only"]
# ## On your own data
#
# Give one file for each study, or one pooled file with a `study` column:
#
# ```yaml
# data: {North: north.csv, South: south.csv}
# columns: {id: participant, age: age}
# markers: [sbp, cholesterol, triglycerides]
# log: [triglycerides]
# covariates: [sex]
# ```
#
# Then `lhm run pooling study.yml --out results` fits and checks the model, and writes the imputed data
# sets. The book's page *The pooled model* gives every option.
