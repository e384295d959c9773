# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Risk from repeated check-ups
#
# Most risk scores use one visit. People have many. Does their history predict an event better
# than their latest values do? We build a **backward joint model** from repeated markers, and score
# it beside simpler models on people whom none of them has seen. The analysis follows Zheng, Chen
# and Sawan (2022, *Healthcare* 10:2134,
# [doi:10.3390/healthcare10112134](https://doi.org/10.3390/healthcare10112134)).

# %% [markdown] tags=["book-only"]
# Those authors predicted a first stroke in 317 very old people in China, from check-ups three years
# apart. With three check-ups they report an AUC of 0.926. By the end of this chapter you will be
# able to:
#
# - turn a model of "markers given the outcome" into a risk, by Bayes' rule;
# - score a risk when people are censored, or die of something else first;
# - keep every choice made from the data inside the cross-validation, and see what that costs;
# - save a model, and apply it to a new patient.
#
# We use a **synthetic cohort** tuned to the paper's tables. It replicates nothing: our figures say
# how the method behaves, not how the authors' model performs. Two real cohorts follow.
#
# **A 90-minute path.** *The question, and the cohort* and *The idea* (20 minutes), *The backward
# joint model* (15), *Does it beat a simple model?* (25), the liver trial (10), and Exercise 1 (20).

# %% tags=["parameters"]
study_file = None
size = "book"
out = None

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

import lhm_helpers as lhm
from lhm_helpers.chapters.stroke import CHAPTER, tables
from lhm_helpers.cohort.describe import describe
from lhm_helpers.prediction import plots
from lhm_helpers.prediction.folds import cross_validate
from lhm_helpers.report.markup import intervals
from lhm_helpers.report.session import Run
from lhm_helpers.stroke import comparison
from lhm_helpers.stroke.pipeline import train

run = Run(CHAPTER, study_file, size, out)
study, cohort = run.study, run.cohort
plan = study.plan(cohort)

# %% tags=["book-only", "hide-input"]
from dataclasses import replace

import numpy as np

from lhm_helpers.chapters.stroke import experiments
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.prediction.folds import splits
from lhm_helpers.report.patients import patient_figure
from lhm_helpers.stroke.pipeline import Plan
from lhm_helpers.synthetic import elders
from lhm_helpers.synthetic.backward import Backward
from lhm_helpers.validation import public_data
from lhm_helpers.validation.checks import Validation
from lhm_helpers.validation.trials import bias_and_coverage, overview

checks = Validation()

# %% [markdown]
# ## The question, and the cohort
#
# A prediction is made at a **landmark** time, for the people who are still free of the event. It
# is their chance of the event over the next stretch, the **horizon**, given everything measured up
# to the landmark and nothing after it. Where another event can rule it out, as death does, the risk
# is the *cumulative incidence*: the chance that the event comes first.

# %% tags=["hide-input"]
run.table("cohort", describe(cohort, []), "Who is in the cohort.")
run.say(study.quantities(cohort))
if len(cohort.set_aside):
    run.table("set_aside", cohort.accounting(), "Rows that no analysis can use, and why.")
run.say(
    f"Landmarks are at time {', '.join(f'{time:g}' for time in plan.landmarks)}, and the horizon",
    f"is {plan.horizon:g}, in the units of the column {study.columns.time}.",
    f"The model describes follow-up until tau = {plan.tau:g}.",
    *cohort.notes,
)
if plan.as_published:
    run.say("As the study asks, missing markers are imputed, as in the paper.")

# %% tags=["book-only", "hide-input"]
import seaborn as sns

outcome = cohort.visits["stroke"].map({1: "Stroke by year 9", 0: "No stroke"}).rename("")
labels = {"sbp": "Systolic pressure (mmHg)", "cholesterol": "Cholesterol (mmol/L)"}
labels["platelets"] = "Platelets (10⁹/L)"
_, axes = plt.subplots(1, 3, figsize=(7.4, 2.8))
for axis, (name, label) in zip(axes, labels.items(), strict=True):
    style = {
        "errorbar": ("se", 1.96),
        "err_style": "bars",
        "marker": "o",
        "legend": name == "platelets",
    }
    sns.lineplot(cohort.visits, x="year", y=name, hue=outcome, ax=axis, **style)
    axis.set(xlabel="Year", ylabel=label, xticks=[0, 3, 6])
run.figure(
    "trajectories",
    "Mean markers in the synthetic cohort, with 95% intervals. A stroke is only noticed at the next "
    "check-up, and ends a person's measurements: by year 6, few future strokes are left.",
    "Three panels of two lines each, with wide intervals for the stroke group at year 6.",
)
counts = cohort.people.query("event == 1")["event_time"].value_counts()
for year, expected in elders.STROKES.items():
    exactly = {"expected": expected, "ours": counts[year], "tolerance": 0, "basis": "exact"}
    checks.add(f"Strokes recorded at year {year}, against the paper", "calibration", **exactly)

# %% [markdown] tags=["book-only", "section:idea"]
# ## The idea: model it backwards
#
# It is hard to say how a whole history of markers drives a hazard. It is easy to describe the
# markers of people who *did* have a stroke, and of people who did not. Bayes' rule turns those two
# descriptions into a risk. Here it is in PyMC, for one marker at one visit.

# %% tags=["book-only", "section:idea"]
import arviz as az
import pymc as pm

first = cohort.visits.query("year == 0").dropna(subset="cholesterol")
ill, grid = first["stroke"].to_numpy(int), np.linspace(1.5, 6.5, 30)

with pm.Model():
    share = pm.Beta("share", 1, 1)
    mean, sd = pm.Normal("mean", 1, 1, shape=2), pm.HalfNormal("sd", 1, shape=2)
    pm.Bernoulli("outcome", share, observed=ill)
    pm.LogNormal("marker", mean[ill], sd[ill], observed=first["cholesterol"].to_numpy())

    well, sick = (pm.logp(pm.LogNormal.dist(mean[k], sd[k]), grid) for k in (0, 1))
    pm.Deterministic("risk", pm.math.sigmoid(pm.math.logit(share) + sick - well))
    seed = run.rng("pymc")
    draws = pm.sample(
        chains=4, nuts_sampler="nutpie", random_seed=seed, progressbar=False, quiet=True
    )

# %% tags=["book-only", "section:idea", "hide-input"]
curve = az.summary(draws, var_names=["risk"], ci_prob=0.95, round_to="none")
_, (left, right) = plt.subplots(1, 2, figsize=(7.2, 2.9))
sns.kdeplot(first, x="cholesterol", hue=outcome[first.index], common_norm=False, cut=0, ax=left)
left.set(xlabel="Cholesterol at year 0 (mmol/L)")
right.plot(grid, curve["mean"], color="black")
right.fill_between(grid, curve["eti95_lb"], curve["eti95_ub"], color="black", alpha=0.15, lw=0)
right.set(
    xlabel="Cholesterol at year 0 (mmol/L)", ylabel="Chance of a stroke by year 9", ylim=(0, 1)
)
run.figure(
    "bayes",
    "From the marker given the outcome (left) to the outcome given the marker (right, with a 95% "
    f"band; the greatest R-hat is {curve['r_hat'].max():.2f}).",
    "Two overlapping densities, and a risk curve that rises with cholesterol.",
)

# %% [markdown] tags=["section:model"]
# ## The backward joint model
#
# Let $T$ be the time of the event. A Cox model gives its density $f(T \mid Z)$ from the baseline
# covariates $Z$. Among people whose event comes by a time $\tau$, each marker $g$ follows a line
# whose level and slope depend on *when* it comes:
#
# $$ y_g(t) = x(t)^\top \beta_g + T \, (\delta_{0g} + \delta_{1g} t) + b_{0g} + b_{1g} t + \varepsilon_g(t) $$
#
# The random effects $b$ of all the markers are correlated. People still event-free at $\tau$, the
# *survivors*, get such a model without $T$, and a competing event gets one of its own. With $Y$ for
# the measurements up to the landmark $s$, the risk over a horizon $\Delta$ is
#
# $$ \frac{\int_s^{s + \Delta} f(Y \mid u) \, f(u \mid Z) \, du}{f(Y, \, T > s \mid Z)} $$
#
# The denominator adds up every later time, every cause, and the survivors. Someone who was censored
# could belong to any of these, so the EM algorithm shares them out. The only integral is over time,
# which is why many markers cost so little.
#
# ### Choosing what goes in
#
# A gap in a covariate is filled from the person's own past, or else by chained regressions on
# their other factors. By default the markers are not filled. Where there are candidate factors, a random
# forest keeps the best few. Where no markers are named, a continuous factor becomes one if a Welch
# test finds that its level or its change differs by outcome. Each marker then keeps the covariates
# with $p < 0.1$.

# %% tags=["section:model"]
trained = run.keep("trained", train(plan, cohort, run.rng("everyone")))
fit, markers = trained.fit, trained.prepare.markers

# %% tags=["section:model", "hide-input"]
if plan.candidates:
    run.say(
        f"Of {len(plan.candidates)} candidates, the forest kept: {', '.join(trained.selected)}."
    )
run.table(
    "welch",
    trained.welch.reset_index(),
    "Welch tests (p). A level is compared by the event within the horizon, and a change by the "
    "event before tau.",
    lambda tests: tables.welch(tests, markers),
)
run.table("terms", trained.terms, "Each marker's covariates, beside time.", tables.terms)

# %% tags=["book-only", "section:model", "hide-input"]
noise = [name for name in trained.selected if name.startswith("item_")]
run.say(
    f"We made the items pure noise, and {len(noise)} of the forest's {len(trained.selected)} choices",
    "are items. With so few people it cannot tell sampling variation from signal. The table above is the",
    "counterpart of the paper's Equations 10 to 21, and the next two are of its Tables 1 and 2.",
)

# %% tags=["section:model", "hide-input"]
others = [name for name in [*plan.covariates, *trained.selected] if name not in markers]
for name, label, names in [("markers", "markers", markers), ("factors", "other factors", others)]:
    if names:
        caption = f"The {label} among those at risk at each landmark, by the event before tau."
        run.table(f"{name}_by_outcome", tables.by_outcome(plan, cohort, names), caption)

# %% tags=["section:model", "hide-input"]
summary = fit.summary()
run.table(
    "estimates",
    summary,
    "What one unit more of time before the event does to each marker's line, with 95% intervals. "
    "These do not allow for having chosen the markers. tables/estimates.csv has the whole model.",
    tables.event_time_effects,
    tables.people_by_term(fit, plan),
)
run.say(
    f"The fit uses {fit.visits:,} visits of {fit.people:,} people, and EM converged in",
    f"{len(fit.history)} iterations.",
    *fit.notes,
)
run.individual("set_aside_model", fit.set_aside)
if len(fit.set_aside) > len(cohort.set_aside):
    run.table("set_aside_model", fit.accounting(), "Rows that the model leaves out.")

# %% [markdown] tags=["section:scores"]
# ## Does it beat a simple model?
#
# A model always looks good on the people that it was fitted to: that is its *apparent* score. For
# an honest one we hold out a share of the people, repeat **every** step on the rest, from
# imputation to the threshold for high risk, and predict for those held out. Three rivals get the
# same treatment:
#
# | Model | What it knows about a person |
# |---|---|
# | Backward | The history of every marker, and the baseline covariates |
# | Joint | The history of the most telling marker, and the baseline covariates |
# | Landmark Cox | The latest value of every factor |
# | Baseline Cox | The first value of every factor |
#
# The **AUC** is the chance that someone who has the event was given a higher risk than someone who
# does not; 0.5 is a coin toss. People censored within the horizon are allowed for by weighting the
# others. Intervals are 95%, and reflect the number of people scored.

# %% tags=["section:scores"]
learn = comparison.learn_and_predict
repeats = study.repeats or run.by_size(1, 2, 10)
risks = cross_validate(
    learn, plan, cohort, folds=study.folds, repeats=repeats, seed=study.seed, store=run.store
)
held_out = comparison.score_models(plan, cohort, risks)
apparent = comparison.score_models(plan, cohort, learn(plan, cohort, cohort, run.rng("everyone")))

# %% tags=["section:scores", "hide-input"]
run.table(
    "scores",
    pd.concat([held_out.assign(sample="held out"), apparent.assign(sample="apparent")]),
    f"How well each model ranks people, from {study.folds}-fold cross-validation "
    f"(repeats: {repeats}). A difference above 0 favours the simpler model.",
    lambda scores: tables.ranking(scores[: len(held_out)], scores[len(held_out) :]),
)
run.say(tables.counts(held_out))
run.say(tables.verdict(held_out))

# %% tags=["book-only", "section:scores", "hide-input"]
last = "landmark == 6 and model == 'Backward' and metric == 'auc'"
run.say(
    "This is the counterpart of the paper's Table 3. At year 6 the apparent AUC is",
    f"{apparent.query(last)['estimate'].item():.2f}, and the held-out AUC is",
    f"{intervals(held_out.query(last))[0]}. The model has hundreds of parameters, and that landmark",
    "has twelve strokes. The ROC curves below are the counterpart of Figure 2.",
)

# %% tags=["section:scores", "hide-input"]
across = len(plan.landmarks)
_, axes = plt.subplots(2, across, figsize=(max(2.6 * across, 4), 5.4), squeeze=False)
for (top, bottom), landmark in zip(axes.T, plan.landmarks, strict=True):
    scorer, models = comparison.at_landmark(plan, cohort, risks, landmark)
    plots.plot_roc(scorer, models, top).set_title(f"Landmark {landmark:g}")
    plots.plot_calibration(scorer, models["Backward"], bottom)
run.figure(
    "roc_and_calibration",
    "Held-out people. Top: ROC curves, with each AUC. Bottom: the backward model's calibration, in "
    "equal groups by risk, in the first split. On the diagonal, risks can be taken at face value.",
    "For each landmark, four ROC curves above a calibration plot.",
)

# %% [markdown] tags=["section:scores"]
# Ranking is not enough for a patient, who needs the number to be right. The **Brier score** is the
# mean squared error of the risks, so lower is better. The ratio of predicted to observed risk should
# be 1. To call someone *high risk* we use Youden's threshold, which makes the sum of sensitivity
# and specificity greatest among the training people.

# %% tags=["section:scores", "hide-input"]
run.show(
    tables.accuracy(held_out), "Held-out accuracy. A difference below 0 favours the simpler model."
)
run.show(
    tables.risk_groups(held_out, apparent), "The backward model's split into high and low risk."
)

# %% [markdown] tags=["section:scores"]
# ### What does the history add?
#
# Later landmarks have other people and other events, so a rise in AUC from one to the next does not
# show that history helps. For that, score the *same* people, and hide their earlier measurements.

# %% tags=["section:scores", "hide-input"]
scorer, history = comparison.at_landmark(
    plan, cohort, risks, plan.landmarks[-1], (1, 2, "Backward")
)
history = dict(zip(["Latest only", "Latest two", "All"], history.values(), strict=True))
gains = scorer.scores(history, reference="Latest only")
run.save("history", gains)
plots.plot_roc(scorer, history, plt.subplots(figsize=(7.2, 3.2))[1])
gain = intervals(gains.query("model == 'All' and metric == 'auc_difference'"))[0]
finding = f"Going from one to all changes the AUC by {gain}."
if (history["All"] == history["Latest only"]).all():
    finding = "Nobody has an earlier measurement by then, so the curves are the same."
run.figure(
    "history",
    f"The backward model at landmark {plan.landmarks[-1]:g}, on held-out people, given one, two or "
    f"all of each marker's measurements. {finding}",
    "Three ROC curves for the same people.",
)

# %% [markdown] tags=["book-only", "section:larger"]
# That was the counterpart of the paper's Figure 3.
#
# ### Ten times the people
#
# Twelve events cannot tell one model from another. Here is the same pipeline, trained on one
# synthetic cohort of 3,170 and scored on a second.

# %% tags=["book-only", "section:larger", "hide-input"]
roles = study.columns.model_dump()
big, fresh = (
    lhm.read_cohort(elders.simulate_elders(run.rng(name), 10), **roles) for name in ("big", "fresh")
)
risks = comparison.learn_and_predict(plan, big, fresh, run.rng("larger"))
scores = comparison.score_models(plan, fresh, risks)
run.table("scores_larger", scores, "Ranking, in 3,170 new people.", tables.ranking)
ratios = scores.query("model == 'Backward' and metric == 'ratio'")["estimate"]
run.say(
    tables.verdict(scores),
    f"The backward model's predicted risk is {ratios.min():.2f} to {ratios.max():.2f} times the observed.",
    "Its assumptions do not hold here: the markers are skewed, and their spread changes from wave to",
    "wave, as in the paper's Table 1. It also sees the other factors only at baseline, while the",
    "landmark Cox model sees their latest values.",
)

# %% [markdown] tags=["section:save"]
# ## A new patient
#
# We fit the model to everyone, and refit it to bootstrap samples so that each risk has an interval.
# Those intervals take the chosen markers and covariates as given. The saved file holds estimates
# and column names, but nobody's data. This applies it to new people:
#
# ```bash
# lhm predict model.json new_visits.csv --out predictions
# ```

# %% tags=["section:save"]
trained = run.reuse("trained", lambda: train(plan, cohort, run.rng("everyone")))
refits = study.bootstraps or run.by_size(20, 100, 300)
fit = trained.fit.bootstrap(refits, seed=study.seed, store=run.store)
limits = comparison.thresholds(plan, trained, cohort)
lhm.save_model(
    fit,
    run.folder.model,
    horizon=plan.horizon,
    threshold=limits,
    first_values=trained.prepare.covariates,
    overwrite=True,
)

# %% tags=["section:save", "hide-input"]
needed = [*trained.prepare.markers, *trained.prepare.covariates]
run.say(
    f"The run's folder now holds model.json. It needs the columns {', '.join(needed)}.",
    fit.notes[-1],
)
shown = pd.DataFrame({"Landmark": [f"{t:g}" for t in limits], "High risk above": limits.values()})
run.table("thresholds", shown, "The saved thresholds.")

# %% [markdown] tags=["book-only", "section:save"]
# Here are two synthetic people whom the model has not seen: the first in a fresh cohort who had a
# stroke after year 6, and the first who had none. They are the counterpart of the paper's Figure 4.
# We did not pick them for a good result: a model from 317 people leaves their risks very uncertain.

# %% tags=["book-only", "section:save"]
saved = lhm.load_model(run.folder.model)
newcomers = lhm.read_cohort(
    elders.simulate_elders(run.rng("patients")), **study.columns.model_dump()
)
ready, filled = trained.prepare(newcomers)
for event, story in [(1, "had a stroke between years 6 and 9"), (0, "had no stroke")]:
    who = newcomers.people.query("event_time == 9 and event == @event").index[:1].to_numpy()
    person = ready.take(who)
    run.figure(
        f"patient_{event}",
        f"Three-year risk at each check-up, with a 95% interval, for a person who {story}.",
        "A risk at years 0, 3 and 6 beside its threshold, above a panel for each marker.",
        patient_figure(saved, person, saved.assess(person)),
    )

# %% [markdown] tags=["book-only", "section:save"]
# ### Two bands that look alike
#
# The paper's Figure 5 sets the bootstrap's band beside the spread of ten-fold cross-validation
# refits. The second is narrower, but it is not a confidence interval: any two of those refits share
# most of their people, so they cannot differ as two studies would.

# %% tags=["book-only", "section:save", "hide-input"]
who = newcomers.people.query("event_time == 9 and event == 1").index[:1].to_numpy()
person, everyone = ready.take(who), np.arange(fit.people)
tenths = splits(fit.sample.people, 10, refits // 10, study.seed)
folds = fit.refit([np.setdiff1d(everyone, test) for test in tenths], "Refits", store=run.store)
by_folds = replace(fit.predictor, refits=tuple(each for each in folds if each))
_, axes = plt.subplots(1, 2, sharey=True, figsize=(7.2, 2.8))
widths = []
for axis, title, model in zip(
    axes, ["Bootstrap", "Ten-fold refits"], [fit.predictor, by_folds], strict=True
):
    band = model.risk_at_visits(person, 3)
    plots.plot_risk(band, axis).set(title=title, xlabel="Year", xticks=[0, 3, 6])
    widths.append((band["upper"] - band["lower"]).mean())
axes[0].set(ylabel="Three-year risk", ylim=(0, None))
run.figure(
    "bands",
    f"The first person again. The middle 95% of {len(by_folds.refits)} ten-fold refits "
    f"({folds.count(None)} failed) is {widths[1] / widths[0]:.0%} as wide as the bootstrap interval.",
    "The same risk curve twice, with a wide band and with a narrow one.",
)

# %% [markdown] tags=["book-only", "section:save"]
# ### Beside published calculators
#
# The Framingham score and the Pooled Cohort Equations predict other outcomes, over ten years, in
# younger Americans. So only their *ranking* can be compared with ours. The paper also uses
# China-PAR, QStroke, PREDICT and a UCLA calculator. We leave those out, because we have not verified
# their coefficients against a source and a worked example. These are the counterparts of its
# Table 4, Figure 6 and Table 6.

# %% tags=["book-only", "section:save", "hide-input"]
own = experiments.calculator_risks(filled.take(who)).drop(columns="id")
assessed = saved.assess(person)
own.insert(1, "Backward, 3 years", assessed["risk"])
axis = plt.subplots(figsize=(7.2, 2.8))[1]
for k, name in enumerate(own.columns[1:]):
    plots.plot_risk(own[["time"]].assign(risk=own[name]), axis, name, k)
axis.set(xlabel="Year", ylabel="Risk", xticks=[0, 3, 6], ylim=(0, None))
axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
shown = own.set_index(own.pop("time").map("Year {:g}".format)).map("{:.1%}".format).T
shown.iloc[0] += ", " + assessed["group"].to_numpy()
run.show(
    shown.rename_axis("Model").reset_index(),
    "The first person's risks. The calculators' are over ten years.",
)
run.figure("calculators", "The same risks over time.", "Three lines of risk at years 0, 3 and 6.")

# %% tags=["book-only", "section:save", "hide-input"]
every, shown = experiments.calculator_risks(filled), {}
for landmark in plan.landmarks:
    now = every[every["time"] == landmark]
    frames = {"Backward": fit.predict_risk(ready, landmark, 3, intervals=False)}
    frames |= {name: now.assign(risk=now[name]) for name in ("Framingham", "Pooled Cohort")}
    auc = lhm.score_risks(newcomers, frames, landmark, 3).query("metric == 'auc'")
    shown |= {"Model": auc["model"].tolist(), f"Year {landmark:g}": intervals(auc)}
run.show(
    pd.DataFrame(shown),
    "AUC for a stroke within three years, in the 317 people of the fresh cohort.",
)

# %% [markdown] tags=["book-only", "section:real-data"]
# ## Real data
#
# ### Where new measurements help: a liver trial
#
# In primary biliary cholangitis, bilirubin climbs and albumin falls as the liver fails (Murtaugh
# et al. 1994, *Hepatology* 20:126). We predict death or transplant within three years.

# %% tags=["book-only", "section:real-data"]
pbc = standard_cohort(public_data.pbc().assign(event=lambda visits: visits["status"] > 0))
liver = Plan(9, (1.0, 3.0, 5.0), 3, markers=("log_bili", "albumin"), covariates=("age", "female"))
risks = cross_validate(
    comparison.learn_and_predict,
    liver,
    pbc,
    repeats=10,
    seed=study.seed,
    store=run.store,
)
scores = comparison.score_models(liver, pbc, risks)

# %% tags=["book-only", "section:real-data", "hide-input"]
caption = "The PBC trial, averaged over ten five-fold splits."
run.table("scores_pbc", scores, caption, tables.ranking)
run.say(tables.verdict(scores, "Baseline Cox"), tables.verdict(scores))
ours = scores.query("model == 'Backward'").set_index(["metric", "landmark"])
run.say(
    f"At years 1, 3 and 5, predicted over observed risk is {'; '.join(intervals(ours.loc['ratio']))}."
)
limits = {"expected": 1, "tolerance": 0.17, "basis": "at least 0.83, a target set beforehand"}
checks.add("PBC, held out: AUC at year 3", "reference", ours=ours["estimate"]["auc", 3], **limits)
for landmark, ratio in ours["estimate"]["ratio"].items():
    limits = {"expected": 1, "tolerance": 0.15, "basis": "within 15%, a target set beforehand"}
    checks.add(
        f"PBC, held out: risk over Kaplan-Meier at year {landmark:g}",
        "reference",
        ours=ratio,
        **limits,
    )

# %% [markdown] tags=["book-only", "section:real-data"]
# ### Where they do not: first stroke in routine care
#
# In the Olmsted County cohort (Allen et al. 2018, *Hepatology* 67:1726), HDL cholesterol and
# systolic pressure were measured on unrelated schedules. Death competes with a first stroke.

# %% tags=["book-only", "section:real-data"]
visits, people = public_data.nafld_strokes()
olmsted = standard_cohort(visits, subjects=people, event_value=1, competing_value=2)
routine = Plan(9, (1.0, 3.0, 5.0), 3, markers=("hdl", "sbp"), covariates=("age", "male"))
folds = run.by_size(2, 5, 5)
risks = cross_validate(
    comparison.learn_and_predict, routine, olmsted, folds=folds, seed=study.seed, store=run.store
)
scores = comparison.score_models(routine, olmsted, risks)

# %% tags=["book-only", "section:real-data", "hide-input"]
run.table("scores_nafld", scores, "First stroke within three years.", tables.ranking)
run.say(tables.counts(scores))
age_alone = {"Age": olmsted.people[["id"]].assign(risk=olmsted.constant("age") / 200)}
age_alone["Backward"] = age_alone["Age"].assign(risk=risks[comparison.key("Backward", 3.0)][0])
by_age = lhm.score_risks(olmsted, age_alone, 3, 3).query("metric == 'auc'")
run.say(
    tables.verdict(scores),
    f"At year 3, ranking by age alone gives an AUC of {intervals(by_age)[0]}.",
    "Repeated measurements of these two markers add nothing that we can detect.",
)

# %% [markdown] tags=["book-only", "section:trials"]
# ## Can the intervals be trusted?
#
# The summary's standard errors take the variances and the Cox stage as known. To see whether that
# matters, we draw many cohorts from the backward model itself, and count how often each 95% interval holds
# the truth. The *estimands* are all the fixed effects. The book's page *Bias and coverage* has each one.

# %% tags=["book-only", "section:trials", "hide-input"]
results = run.kept("trials", lambda: bias_and_coverage(experiments.TRIALS, study.seed, run.store))
run.show(
    overview(results),
    "Coverage is the least and the greatest over a model's estimands, with its Monte Carlo error. A fit "
    "that failed counts as a miss. Bias is in standard deviations of the estimate. Kept from a run of: "
    "lhm run stroke --size paper",
)
for name, rows in results.groupby("model", sort=False):
    checks.covers(name, rows)

# %% [markdown] tags=["book-only"]
# ## Where we differ from the paper
#
# The authors brought a new model to a hard, real data set, and they ask themselves for a larger
# one and for outside validation. Our changes concern how the result is judged.
#
# | | The paper | Our default | Why |
# |---|---|---|---|
# | The score | One AUC for each landmark; the text does not say that people were held out | Held-out and apparent, with intervals | The last AUC rests on 12 strokes |
# | Imputation and selection | Before the analysis | Inside each fold, from the past only | Otherwise the held-out people shape the model |
# | Missing markers | Imputed | Left to the likelihood | An imputed value is not a measurement |
# | Covariates | Chosen apart for each part | Shared by the parts | A term in only one part moves the risk even if it acts alike in both |
# | Sensitivity, specificity | Eqs. 22 and 23 as printed are predictive values | The usual definitions | ROC curves need those |
# | Intervals | Bootstrap or ten-fold refits | Bootstrap | The refits share most of their people |
# | Death | Not modelled; people lost to the study are excluded | A competing event | At these ages it often comes first |
#
# `as_published: true` in a study file imputes the markers and chooses each part's covariates apart.

# %% tags=["book-only", "section:published", "hide-input"]
shown = {}
for label, choice in [("Our default", False), ("As published", True)]:
    variant, seed = replace(plan, as_published=choice), run.rng("published")
    fresh = lhm.read_cohort(elders.simulate_elders(seed, 10), **study.columns.model_dump())
    trained = train(variant, cohort, seed)
    ready = trained.prepare(fresh)[0]
    frames = [{"": trained.fit.predict_risk(ready, at, 3)} for at in plan.landmarks]
    scores = [
        lhm.score_risks(fresh, f, at, 3) for f, at in zip(frames, plan.landmarks, strict=True)
    ]
    shown[label] = intervals(pd.concat(scores).query("metric == 'auc'"))
shown = pd.DataFrame({"Year": [f"{at:g}" for at in plan.landmarks]} | shown)
run.show(shown, "The AUC of both versions, trained on the 317 people and scored on 3,170 new ones.")

# %% [markdown] tags=["book-only"]
# ## Validation
#
# A **truth** row recovers what was simulated, and a **reference** row agrees with other software
# or with real outcomes. A **calibration** row only shows that our simulator was tuned to the paper.
# If a row fails, the book does not build.

# %% tags=["book-only", "section:hard-cases", "hide-input"]
formulas = ["a ~ time + age", "b ~ time + age"]
for label, settings in [
    ("Censoring and a competing event", Backward(competing_rate=0.03)),
    ("Events recorded at waves", Backward(wave=3)),
]:
    codes = {"event_value": 1, "competing_value": 2} if settings.competing_rate else {}
    rng = run.rng(label)
    simulated, fresh = (standard_cohort(settings.simulate(rng), **codes) for _ in range(2))
    fit = lhm.fit_backward(simulated, formulas, "age", tau=9)
    checks.recovers(label, fit.summary(), settings.truth())
    ratio = lhm.score_risks(fresh, {"": fit.predict_risk(fresh, 3, 3)}, 3, 3).iloc[2]
    limits = {
        "tolerance": 3.3 * np.sqrt(2) * ratio["se"],
        "basis": "3.3 standard errors, over both cohorts",
    }
    checks.add(
        f"{label}: predicted over observed", "truth", expected=1, ours=ratio["estimate"], **limits
    )

# %% tags=["book-only", "section:real-data", "hide-input"]
for check, expected, ours, tolerance in experiments.outside_figures():
    limits = {"tolerance": tolerance, "basis": "the other program's rounding and convergence"}
    checks.add(check, "reference", expected=expected, ours=ours, **limits)

# %% tags=["book-only", "nbval-check-output", "hide-input"]
checks

# %% tags=["book-only", "hide-input"]
run.save("validation", checks.frame())
checks.require_pass()

# %% [markdown] tags=["book-only", "section:exercises"]
# ## Exercises
#
# **1. A leak.** The 70 items are noise. Pick the eight with the smallest Welch $p$ at year 0 from
# the whole cohort, then cross-validate a landmark Cox model of them. Then pick them inside each
# fold instead. What AUC does noise earn?

# %% tags=["solution", "section:exercises"]
from lhm_helpers.prediction.folds import risk_of_each
from lhm_helpers.stroke.selection import welch_tests

items = [name for name in plan.candidates if name.startswith("item_")]
complete = lhm.read_cohort(
    cohort.visits.fillna(dict.fromkeys(items, 0)), **study.columns.model_dump()
)


def noise_model(leak, training, test, rng):
    tests = welch_tests(complete if leak else training, items, [0], 3, 9)
    model = lhm.fit_landmark_cox(training, tests.iloc[:, 0].nsmallest(8).index, 0, 3)
    return {"risk": risk_of_each(model, test, 0, 3)}


both = {
    label: cross_validate(noise_model, leak, complete, repeats=4, jobs=1)["risk"]
    for label, leak in [("Before the folds", True), ("Inside the folds", False)]
}
auc = lhm.Scorer(complete, 0, 3).scores(both).query("metric == 'auc'")
run.show(pd.DataFrame({"Chosen": auc["model"], "AUC": intervals(auc)}), "The truth is 0.5.")
run.say("Cross-validation guards only the steps that are inside it.")

# %% [markdown] tags=["book-only", "section:exercises"]
# **2. Death is not censoring.** In `Backward(competing_rate=0.15)` many people die first. Fit the
# model with death as a competing event, and again with death as censoring. Score both against what
# really happens over six years.

# %% tags=["solution", "section:exercises"]
formulas, frame = (
    ["a ~ time + age", "b ~ time + age"],
    Backward(competing_rate=0.15).simulate(run.rng("2")),
)
real = standard_cohort(frame, event_value=1, competing_value=2)
frames = {
    label: lhm.fit_backward(data, formulas, "age", tau=9).predict_risk(data, 0, 6)
    for label, data in [("Competes", real), ("Censors", standard_cohort(frame, event_value=1))]
}
ratio = lhm.score_risks(real, frames, 0, 6).query("metric == 'ratio'")
shown = pd.DataFrame({"Death": ratio["model"], "Predicted over observed": intervals(ratio)})
run.show(shown, "Six-year risk from year 0.")
run.say("Censoring the dead gives the risk in a world where nobody dies of anything else.")

# %% [markdown] tags=["book-only", "section:exercises"]
# **3. Break an assumption.** The Cox stage assumes that leaving the study says nothing about risk.
# Take `Backward(dropout=0)`, and let everyone whose first `a` is above 1 leave at year 1. Fit to
# that, and score on the full follow-up.

# %% tags=["solution", "section:exercises"]
frame = Backward(dropout=0).simulate(run.rng("3"))
leaves = (frame.groupby("id")["a"].transform("first") > 1) & (frame["event_time"] > 1)
cut = frame.assign(event_time=frame["event_time"].mask(leaves, 1), event=frame["event"] * ~leaves)
whole, frames = standard_cohort(frame), {}
for label, data in [("Nobody leaves", whole), ("The sickest leave", standard_cohort(cut))]:
    fit = lhm.fit_backward(data, ["a ~ time + age", "b ~ time + age"], "age", tau=9)
    frames[label] = fit.predict_risk(whole, 2, 3)
ratio = lhm.score_risks(whole, frames, 2, 3).query("metric == 'ratio'")
shown = pd.DataFrame({"Training data": ratio["model"], "Predicted over observed": intervals(ratio)})
run.show(shown, "Three-year risk from year 2.")
run.say(
    "Those who stay are healthier, so the model learns too low a risk. Cross-validation on the cut",
    "data would not warn you, because the scorer makes the same assumption.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **4. Youden is not a policy.** His threshold weighs a missed case and a false alarm by how rare
# each group is. Suppose that a screening programme must find 95% of cases. Use `Scorer.roc` to find
# what that costs, in `Backward()` at landmark 3.

# %% tags=["solution", "section:exercises"]
simulated = standard_cohort(Backward().simulate(run.rng("4")))
fit = lhm.fit_backward(simulated, ["a ~ time + age", "b ~ time + age"], "age", tau=9)
risk, scorer = fit.predict_risk(simulated, 3, 3)["risk"], lhm.Scorer(simulated, 3, 3)
curve = scorer.roc(risk).set_index("threshold")
rules = {"Youden": scorer.youden(risk), "Find 95%": curve.query("sensitivity >= 0.95").index.max()}
shown = curve.loc[list(rules.values())].reset_index().rename(columns=str.capitalize)
shown.insert(0, "Rule", list(rules))
run.show(shown, "Apparent figures for two thresholds.")
run.say("Each extra case found costs more false alarms than the last. The choice is clinical.")

# %% [markdown] tags=["book-only"]
# ## On your own data
#
# The event need not be a stroke. Write a study file that names your columns and your times:
#
# ```yaml
# data: visits.csv
# columns: {id: patient, time: years, event_time: follow_up, event: died}
# markers: [bilirubin, albumin]
# covariates: [age, sex]
# landmarks: [1, 3, 5]
# horizon: 3
# ```
#
# Then `lhm run stroke study.yml --out results` scores the four models on your cohort, and saves
# `model.json`. The book's page *Run a chapter on your own data* gives every option.
