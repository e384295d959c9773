# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Markers, ageing and survival
#
# A marker is measured now and then, with error, in people who are followed until an event such as
# death. Is the marker linked to that event? A **joint model** answers by estimating each person's
# underlying level and their hazard together. The analysis follows Arbeev et al. (2025,
# *Aging* 17:1221, [doi:10.18632/aging.206259](https://doi.org/10.18632/aging.206259)).

# %% [markdown] tags=["book-only"]
# Those authors measured 23 blood lipids, the lysophosphatidylcholines (LPCs), in long-lived
# families. They first asked *is this marker linked to death?* and then *through which part of
# ageing?* We take the same path. By its end you will be able to:
#
# - explain why a Cox model on raw measurements understates a marker's association;
# - fit a joint model, check it, and scan many markers in a study of relatives;
# - turn a person's measurements into a risk;
# - split an association into a drifting usual level, a moving optimum and a growing vulnerability.
#
# The study's data is not public. We use **synthetic cohorts**, which let us check each method
# against a known truth but replicate nothing, and then two real ones.
#
# **A 90-minute path.** *Why not a Cox model?* (20 minutes), *The joint model* and *Is a marker
# linked to the event?* (30), *Relatives are not independent* (10), the liver trial (10), and
# Exercise 1 (20). Leave the ageing process for a second class.

# %% tags=["parameters"]
study_file = None
size = "book"
out = None

# %% tags=["hide-input"]
import pandas as pd

import lhm_helpers as lhm
from lhm_helpers.chapters.joint import CHAPTER, tables
from lhm_helpers.chapters.joint.marker import prepared
from lhm_helpers.cohort.describe import describe
from lhm_helpers.joint import plots
from lhm_helpers.joint.process.plots import plot_components, plot_hazard
from lhm_helpers.report.markup import figures, intervals, with_interval
from lhm_helpers.report.session import Run

run = Run(CHAPTER, study_file, size, out)
study, cohort = run.study, run.cohort
markers, columns_by = study.markers, next(iter(study.strata), None)

# %% tags=["book-only", "hide-input"]
import matplotlib.pyplot as plt
import numpy as np

from lhm_helpers.chapters.joint import trials as joint_trials
from lhm_helpers.chapters.joint.experiments import family_coverage
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic import families
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.synthetic.process import Process
from lhm_helpers.validation import public_data
from lhm_helpers.validation.checks import Validation
from lhm_helpers.validation.trials import bias_and_coverage, overview

checks = Validation()
columns_by = "centre"
if size == "quick":
    markers = markers[7:11]

# %% [markdown]
# ## The cohort

# %% [markdown] tags=["book-only"]
# Our family study is tuned to the paper's Table 3, of which this is the counterpart.

# %% tags=["hide-input"]
covariates = list(dict.fromkeys(study.covariates + study.hazard_columns))
run.table("cohort", describe(cohort, covariates, columns_by), "Who is in the cohort.")
run.say(study.quantities(cohort))
if len(cohort.set_aside):
    run.table("set_aside", cohort.accounting(), "Rows that no analysis can use, and why.")
    run.say("The file individual/set_aside.csv lists each of those rows.", *cohort.notes)
else:
    run.say("Every row of the data could be read.", *cohort.notes)
if study.as_published:
    run.say(
        "This study asks for the published methods. Everyone is counted as at risk from time 0,",
        "even before their first measurement, and the process model takes one Euler step.",
    )

# %% tags=["book-only", "hide-input"]
some = cohort.take(run.rng("picture").choice(len(cohort.people), 45, replace=False))
some = some.take(np.argsort(some.people["event_time"].to_numpy()))
died = some.people.query("event == 1")
_, axis = plt.subplots()
axis.hlines(some.people.index, 0, some.people["event_time"], color="0.8")
axis.plot(some.time, some.person, "o", markersize=3, label="Blood sample")
axis.plot(died["event_time"], died.index, "x", color="C3", markersize=4, label="Death")
axis.set(xlabel="Years since the first visit", ylabel="People", yticks=[])
axis.legend(loc="lower right")
run.figure(
    "follow_up",
    "Forty-five synthetic people. Nobody has more than two samples, and a death may come years "
    "after the last one.",
    "Lines of follow-up up to 18 years long, with samples at year 0 and near year 8.",
)

# %% [markdown] tags=["book-only", "section:idea"]
# ## Why not a Cox model?
#
# The usual analysis puts the latest measurement into a Cox model, and holds it until the next.
# That value is wrong twice over: it was measured with error, and it goes stale. To see the cost,
# take a simpler cohort with one marker, in which we know every person's true level.

# %% tags=["book-only", "section:idea", "hide-input"]
truth = OneMarker()
simple = standard_cohort(run.synthetic("one_marker.csv"))
complete = simple.visits.groupby("id").filter(lambda visits: len(visits) == truth.visits)
_, axes = plt.subplots(1, 3, sharey=True, figsize=(7.2, 2.6))
for axis, (_, person) in zip(axes, complete.groupby("id"), strict=False):
    axis.plot("time", "true_y", data=person, color="black", label="True level")
    axis.step("time", "y", "o-", data=person, where="post", label="What Cox sees")
    axis.set_xlabel("Years")
axes[0].set_ylabel("Marker")
axes[0].legend()
run.figure(
    "carried_forward",
    "Three synthetic people. Their hazard follows the line, but the Cox model is given the steps.",
    "In each panel a step function jumps above and below a straight line.",
)

# %% tags=["book-only", "section:idea"]
cox = lhm.fit_carry_forward_cox(simple, "y", hazard="age + male").row("association", "value")
run.say(
    f"One unit of the marker truly multiplies the hazard by {np.exp(truth.value):.2f}.",
    f"The Cox model says {with_interval(*np.exp(cox[['estimate', 'lower', 'upper']]))},",
    f"which is {1 - cox['estimate'] / truth.value:.0%} too weak on the log scale.",
    "More people would narrow the interval, but not move it.",
)

# %% [markdown] tags=["book-only", "section:idea"]
# ### The idea, built by hand
#
# The cure is to treat each person's line as unknown, and let it explain both their measurements
# and their survival. Here that is in PyMC, for 300 of those people. With a straight line and a
# constant baseline, the hazard's integral has a closed form.

# %% tags=["book-only", "section:idea"]
import arviz as az
import pymc as pm

few = simple.take(np.arange(300))
end, dead = few.people["event_time"].to_numpy(), few.people["event"].to_numpy()
risk_factors = np.column_stack([(few.constant("age") - 65) / 10, few.constant("male")])

with pm.Model():
    usual = pm.Normal("usual", 0, 1) + risk_factors @ pm.Normal("beta", 0, 1, shape=2)
    level = pm.Normal("level", usual, pm.HalfNormal("sd_level", 1), shape=300)
    departure = pm.HalfNormal("sd_slope", 0.3) * pm.Normal("z", 0, 1, shape=300)
    slope = pm.Normal("trend", 0, 0.3) + departure
    line = level[few.person] + slope[few.person] * few.time
    pm.Normal("y", line, pm.HalfNormal("sigma", 1), observed=few.column("y").to_numpy())

    alpha = pm.Normal("alpha", 0, 1)
    start = pm.Normal("log_h0", -4, 2) + risk_factors @ pm.Normal("gamma", 0, 1, shape=2)
    start, growth = start + alpha * level, alpha * slope
    cumulative = pm.math.exp(start) * pm.math.expm1(growth * end) / growth
    pm.Potential("survival", dead * (start + growth * end) - cumulative)
    draws = pm.sample(
        chains=4,
        initvals={"alpha": 0.5, "trend": 0.1},
        nuts_sampler="nutpie",
        random_seed=run.rng("pymc"),
        progressbar=False,
        quiet=True,
    )

# %% tags=["book-only", "section:idea", "hide-input"]
posterior = az.summary(draws, var_names=["alpha"], ci_prob=0.95, round_to="none").iloc[0]
carried = lhm.fit_carry_forward_cox(few, "y", "age + male").row("association", "value")
run.say(
    f"The posterior log hazard ratio is {with_interval(*posterior[['mean', 'eti95_lb', 'eti95_ub']])},",
    f"with R-hat {posterior['r_hat']:.2f} and {int(draws.sample_stats['diverging'].sum())}",
    f"divergences. Cox says {carried['estimate']:.2f} for the",
    f"same people, and the truth is {truth.value}.",
    ""
    if posterior["eti95_lb"] < truth.value < posterior["eti95_ub"]
    else "This small sample's interval misses it, as one in twenty will; the whole cohort is next.",
)
same_model = lhm.fit_joint(few, "y ~ time + age + male", hazard="age + male", knots=[])
checks.add(
    "fit_joint against the PyMC model: association",
    "reference",
    expected=0,
    ours=(same_model.row("association", "value")["estimate"] - posterior["mean"]) / posterior["sd"],
    tolerance=0.5,
    basis="half a posterior SD, as PyMC has priors and uncorrelated effects",
    sampled=True,
)

# %% [markdown] tags=["section:joint"]
# ## The joint model
#
# Person $i$ has an underlying trajectory $m_i(t)$. It is the usual course for their covariates
# $x_i$, plus their own intercept and slope. Each measurement is that trajectory plus error, and
# the hazard follows the trajectory, not the measurement:
#
# $$ m_i(t) = x_i(t)^\top \beta + b_{0i} + b_{1i} t $$
#
# $$ y_i(t) = m_i(t) + \varepsilon_i(t) $$
#
# $$ h_i(t) = h_0(t) \exp\{ w_i^\top \gamma + \alpha \, m_i(t) \} $$
#
# The **association** $\alpha$ is the log hazard ratio for one unit of the marker, between people
# with the same covariates $w_i$. The random effects $b_i$ and the errors are normal, and the
# baseline $h_0$ is constant between a few knots. The likelihood averages over each person's $b_i$.
# In place of the current *value* $m_i(t)$, the hazard can follow its *slope*, the *area* under it,
# or its *mean* so far.

# %% [markdown] tags=["book-only", "section:idea"]
# `fit_joint` does that averaging by quadrature instead of sampling. On the whole one-marker cohort:

# %% tags=["book-only", "section:idea"]
fit = lhm.fit_joint(simple, "y ~ time + age + male", hazard="age + male")
found = fit.summary().query("part != 'log_baseline'")
true_values = [truth.truth()[name] for name in zip(found["part"], found["term"], strict=True)]
run.show(
    tables.estimates(found).assign(Truth=true_values),
    f"The joint model against the truth. The Cox model's association was {cox['estimate']:.2f}.",
)
checks.recovers("Joint model", found, truth.truth())

# %% [markdown] tags=["section:joint"]
# ## Is a marker linked to the event?
#
# Each marker gets its own joint model. A hazard ratio above 1 means that a higher level goes with
# a higher risk; it does not show that the marker causes the event. The $q$ value is the false
# discovery rate, which allows for the number of markers tested.

# %% [markdown] tags=["book-only", "section:joint"]
# This is the counterpart of the paper's Table 1. As there, an intensity of zero becomes half the
# smallest one seen, and each species is then turned into normal scores.

# %% tags=["section:joint"]
scan = lhm.scan_markers(
    cohort,
    markers,
    covariates=study.trajectory,
    hazard=study.hazard,
    strata=study.strata,
    transform=study.transform,
    store=run.store,
    **study.options,
)
scan = run.table(
    "associations",
    scan,
    f"Hazard ratios for each {study.label('marker')}, with 95% intervals.",
    tables.associations,
)
if len(problems := tables.problems(scan)):
    run.show(problems, "Fits that have no estimate.")

# %% tags=["section:joint", "hide-input"]
overall = scan.query("stratum == 'all' and status == 'ok'")
if overall.empty:
    raise lhm.InputError("No marker could be fitted. tables/associations.csv says why.")
linked = overall.loc[overall["q"] < 0.05, "marker"].nunique()
run.say(
    f"Markers linked to the event, at a false discovery rate of 5%: {linked} of {len(markers)}.",
    f"The hazard follows each marker's {' and '.join(study.association)},",
    f"and is adjusted for {', '.join(study.hazard_columns) or 'nothing else'}.",
    f"Markers were transformed by: {', '.join(study.transform)}." if study.transform else "",
)
plots.plot_forest(scan)
run.figure(
    "forest",
    "Hazard ratios per standard deviation, which can be compared between markers.",
    "A forest plot of each marker's hazard ratio and interval, around a line at 1.",
)

# %% [markdown] tags=["section:joint"]
# ### A closer look at one marker

# %% tags=["section:joint"]
featured = study.featured or overall.loc[overall["p"].idxmin(), "marker"]
own, ready = prepared(study, cohort, featured, covariates)
fit = lhm.fit_joint(ready, (featured, own.trajectory), own.hazard, **study.options)
run.keep(f"fit of {featured}", fit).require_converged()
run.say(
    f"The model of {study.label(featured)} uses {fit.visits:,} measurements of {fit.people:,} people,",
    f"of whom {fit.events:,} had the event.",
    *ready.notes,
    *fit.notes,
)
run.table(
    "estimates",
    fit.summary(),
    f"The joint model of {study.label(featured)}.",
    tables.estimates,
)
run.individual("set_aside_featured", fit.set_aside)
if len(fit.set_aside) > len(cohort.set_aside):
    run.table(
        "set_aside_featured",
        fit.accounting(),
        f"Rows that the model of {study.label(featured)} leaves out.",
    )

# %% tags=["section:joint", "hide-input"]
plots.plot_overview(ready, featured, study.time_label)
run.figure(
    "overview",
    f"The data behind that model, without adjustment. Left: the mean of {study.label(featured)} by outcome. "
    "Right: risk by its first value. Bars and bands are 95% intervals.",
    "Mean marker against time for two outcome groups, and two cumulative hazard curves.",
)

# %% [markdown] tags=["section:joint"]
# ### Does the model fit?
#
# A *marginal residual* is a measurement's distance from what the model expected, scaled to be
# standard normal. A curve in their mean calls for a spline, and a fan for a transform. A
# *Cox-Snell residual* is the hazard that a person built up while they were followed. If the model
# is right, the cumulative hazard of those residuals lies along the diagonal.

# %% tags=["section:joint", "hide-input"]
fit.plot_residuals()
inside = (fit.marginal_residuals()["residual"].abs() < 1.96).mean()
run.figure(
    "residuals",
    f"Left: dashed lines mark the expected mean and middle 80%; {inside:.1%} of residuals lie "
    "within 1.96 of zero, where 95% should. Right: the band should hold the diagonal.",
    "Binned marginal residuals against fitted values, and a Cox-Snell plot with its diagonal.",
)

# %% tags=["book-only", "section:joint", "hide-input"]
published = overall["marker"].map(families.SPECIES)
checks.add(
    "Mean association of the species, against Table 1",
    "calibration",
    expected=published.mean(),
    ours=overall["estimate"].mean(),
    tolerance=2 * overall["se"].mean(),
    basis="two standard errors of one species, as all share their deaths",
)
for name, count, expected in [("People", fit.people, 3462), ("Deaths", fit.events, 1245)]:
    exactly = {"expected": expected, "ours": count, "tolerance": 0, "basis": "exact"}
    checks.add(f"{name} in the fit, against Table 3", "calibration", **exactly)

# %% [markdown] tags=["section:bootstrap"]
# ## Relatives are not independent
#
# People in one cluster, such as a family, resemble each other, so they tell us less than as many
# strangers would. The *sandwich* standard error allows for that by adding up each cluster's
# influence on the estimate. The *family bootstrap* gets there by force: it draws whole clusters
# with replacement and fits the model again. The two should agree.

# %% tags=["section:bootstrap", "hide-input"]
resampled = markers

# %% tags=["book-only", "section:bootstrap", "hide-input"]
resampled = markers if size == "paper" else [study.marker]

# %% tags=["section:bootstrap"]
model = {"transform": study.transform, "store": run.store, **study.options}
sandwich = lhm.scan_markers(cohort, resampled, study.trajectory, study.hazard, **model)
refits = study.bootstraps or run.by_size(20, 100, 100)
bootstrap = lhm.bootstrap_markers(
    cohort, resampled, study.trajectory, study.hazard, draws=refits, seed=study.seed, **model
).assign(sandwich_se=sandwich["se"])
caption = f"Standard errors of the log hazard ratio, with {refits} bootstrap refits."
run.table("bootstrap", bootstrap, caption, tables.bootstrap, sandwich["people"].fillna(0))

# %% [markdown] tags=["book-only", "section:bootstrap"]
# What does it cost to ignore families? We simulate many cohorts of 100 close families, who share
# much of their marker and of their risk, but in whom the marker is harmless. A 95% interval should
# hold that zero 95% of the time.

# %% tags=["book-only", "section:bootstrap", "hide-input"]
cohorts = run.by_size(40, 200, 2000)
coverage = family_coverage(cohorts, study.seed, run.store)
run.table("family_coverage", coverage, f"{cohorts:,} simulated cohorts.", tables.coverage)
run.say(
    "The estimates are the same either way. Ignoring families makes their intervals too narrow."
)
checks.add(
    "Coverage of sandwich intervals among relatives",
    "truth",
    expected=0.95,
    ours=coverage.set_index("method").loc["Sandwich", "coverage"],
    tolerance=3.3 * np.sqrt(0.95 * 0.05 / cohorts),
    basis="3.3 binomial standard errors",
)

# %% tags=["book-only", "section:bootstrap", "hide-input"]
if size != "paper":
    kept = run.paper_table("bootstrap")
    ratio = kept["se"] / kept["sandwich_se"]
    run.show(
        tables.coverage(run.paper_table("family_coverage")),
        "The same experiment at full size, kept from a run of: lhm run joint --size paper",
    )
    run.say(
        f"That run also bootstrapped all {len(kept)} species, as the paper did. The bootstrap's",
        f"standard error was {ratio.min():.2f} to {ratio.max():.2f} times the sandwich's, and",
        f"{kept['failed'].sum()} of its {kept['draws'].sum():,} refits failed.",
    )

# %% [markdown] tags=["section:prediction"]
# ## From an association to a risk
#
# Take the people who are still at risk at some *landmark* time. Their measurements so far narrow
# down their trajectories, and so their chance of the event over the next stretch, the *horizon*.
# These risks are for the people that the model was fitted to, so they do not show how well it
# would predict for others.

# %% tags=["section:prediction"]
own, ready = prepared(study, cohort, study.marker, covariates)
fit = run.reuse(
    f"fit of {study.marker}",
    lambda: lhm.fit_joint(ready, (study.marker, own.trajectory), own.hazard, **study.options),
)
risks = fit.predict_risk(ready, study.landmark, study.horizon)
run.individual("risks", risks)
run.table(
    "risk_groups",
    tables.risk_groups(risks),
    f"Risk of the event between times {study.landmark:g} and {study.landmark + study.horizon:g}, "
    f"from {study.label(study.marker)} and the covariates. Each person's risk and its interval are in "
    "individual/risks.csv.",
)

# %% [markdown] tags=["section:shared"]
# ## The level, or the change?
#
# Is the risk in where a person starts, or in how fast they move? The **shared-effects model**
# puts their own intercept and slope into the hazard, each with its own coefficient. Its baseline
# is left free, as in a Cox model:
#
# $$ h_i(t) = h_0(t) \exp\{ w_i^\top \gamma + \alpha_0 b_{0i} + \alpha_1 b_{1i} t \} $$
#
# The ratio for the slope is per standard deviation after one unit of time, and grows from there.
# With few visits a person the slopes are barely known. Where their standard deviation is near
# zero, $\alpha_1$ is close to undefined, and its interval deserves little weight.

# %% [markdown] tags=["book-only", "section:shared"]
# These are the counterparts of the paper's Table 2 and of its Supplementary Table 1.


# %% tags=["section:shared", "hide-input"]
def shared_scan(names, strata):
    model = {"model": "shared", "transform": study.transform, "as_published": study.as_published}
    scans = [
        lhm.scan_markers(
            cohort,
            names,
            study.trajectory,
            study.hazard,
            strata=strata,
            random=form,
            store=run.store,
            **model,
        ).assign(form=form)
        for form in dict.fromkeys(["intercept", study.random])
    ]
    return pd.concat(scans, ignore_index=True)


one = shared_scan([study.marker], study.strata)
notes = run.public(one).query("stratum == 'all'")["notes"].fillna("").iloc[0]
run.table(
    "shared_effects",
    one,
    f"Shared effects of {study.label(study.marker)}. {notes}",
    tables.shared_effects,
)

# %% tags=["section:shared", "hide-input"]
if len(markers) > 1:
    every = shared_scan(markers, None)
    run.table(
        "shared_effects_all_markers",
        every,
        "Hazard ratios per standard deviation of each random effect, with 95% intervals. Where "
        "there is no estimate, the saved table says why; usually the slopes do not vary.",
        tables.shared_effects_by_marker,
    )

# %% [markdown] tags=["section:process"]
# ## Through which part of ageing?
#
# A hazard ratio says that more is better, or worse. But a body holds its markers near a level of
# its own, and that need not be the safest one. The **stochastic process model** describes both.
# At age $t$ the marker $Y$ is pulled towards an equilibrium and shaken by noise $W$, and the hazard
# is U-shaped around an optimum:
#
# $$ dY = a(t) \, \{ Y - f_1(t) \} \, dt + b \, dW $$
#
# $$ \mu(t) = \mu_0(t) + Q(t) \, \{ Y - f_0(t) \}^2 $$
#
# | Symbol | Name | Ageing would show as |
# |---|---|---|
# | $Q$ | Vulnerability: the cost of straying from the optimum | a rise |
# | $a$ | Adaptive capacity: how fast the marker is pulled back | a move towards zero |
# | $b$ | Volatility: how hard it is shaken | (constant here) |
# | $f_1$ | Equilibrium: where the body holds it | a drift |
# | $f_0$ | Optimum: where the hazard is least | a drift |
# | $\lvert f_0 - f_1 \rvert$ | Allostatic load: the gap between the two | a rise |
#
# All but $b$ are straight lines in age, as is $\log \mu_0$, and each may differ between groups.

# %% tags=["section:process", "hide-input"]
marker, label = study.marker, study.label(study.marker)
own, ageing = prepared(study, cohort, marker, [*study.by, *study.hazard_columns])
process = {"by": own.by, "hazard": own.process_hazard(cohort)}
process |= {"measurement_error": study.measurement_error, "as_published": study.as_published}

# %% [markdown] tags=["book-only", "section:process"]
# The family study was not drawn from such a process, so we change to a cohort of the same size
# that was. The paper's estimates are in a supplement that we have not seen: the true values here
# are ours, with the signs that its text reports. The figure is the counterpart of its Figure 1.

# %% tags=["book-only", "section:process", "hide-input"]
ageing, marker = standard_cohort(run.synthetic("process.csv"), age_at_entry="age_at_entry"), "y"
process["hazard"], label = "male + smoker", "the synthetic marker"

# %% tags=["section:process"]
fit = lhm.fit_stochastic_process(ageing, marker, **process)
fit.require_converged()
plot_components(fit)
run.figure(
    "process_components",
    f"The parts of ageing in {label}, with 95% bands. A band that a level line fits inside is "
    "weak evidence of change with age.",
    "Six panels against age: vulnerability, adaptive capacity, volatility, equilibrium, optimum "
    "and allostatic load.",
)
plot_hazard(fit, label)
run.figure(
    "process_hazard",
    "The hazard against the marker at three ages, with average covariates. Each panel has its own "
    "vertical scale.",
    "Three curves of the hazard against the marker, each with its band.",
)

# %% [markdown] tags=["section:process"]
# Each test below fits the model again without one feature. Read `Qzero` first: without a U-shape
# there is no optimum to ask about. The other $p$ values are not adjusted for being many.

# %% tags=["section:process"]
tests = fit.tests(store=run.store)
summary = fit.summary()
run.table("process", summary, "The estimates. Intercepts are at age 50.", tables.estimates)
run.table("process_tests", tests, "Likelihood-ratio tests.", tables.process_tests)
used = f"The fit uses {fit.people:,} people, of whom {fit.events:,} had the event."
run.say(used, *ageing.notes, *fit.notes)
run.say(tables.process_story(tests, fit))

# %% [markdown] tags=["book-only", "section:process"]
# ### Eight years is not a small step
#
# Between visits, the marker's mean and variance among survivors follow two differential equations,
# which we integrate. A discrete-time fit instead crosses the whole gap in one straight step. We do
# not know the paper's approximation in detail, so `as_published=True` stands in for it with that
# single Euler step, which is what the R package stpm takes.

# %% tags=["book-only", "section:process", "hide-input"]
euler = lhm.fit_stochastic_process(ageing, marker, **process | {"as_published": True})
true_values = Process().truth()
compared = [(part, "intercept") for part in ("a", "b", "f1", "f0", "Q")]
side_by_side = {"Part, at age 50": [part for part, _ in compared]}
side_by_side["Truth"] = [true_values[name] for name in compared]
for label, each in [("Continuous time", fit), ("One Euler step", euler)]:
    side_by_side[label] = intervals(pd.DataFrame([each.row(*name) for name in compared]))
run.show(pd.DataFrame(side_by_side), "Estimates with 95% intervals, with visits eight years apart.")
off = {
    part: euler.row(part, "intercept")["estimate"] / true_values[part, "intercept"] for part in "ab"
}
run.say(
    f"One step finds {off['a']:.0%} of the true pull and {off['b']:.0%} of the true volatility."
)
checks.recovers("Process model", summary, true_values)

# %% [markdown] tags=["book-only", "section:real-data"]
# ## Real data
#
# ### Bilirubin in a liver trial, beside R
#
# The Mayo Clinic followed 312 people with primary biliary cholangitis, and measured their bilirubin
# about once a year (Murtaugh et al. 1994, *Hepatology* 20:126). We fit the model that R's JM
# package fits, with the same knots.

# %% tags=["book-only", "section:real-data"]
pbc = standard_cohort(public_data.pbc())
pbc_model = pbc, "log_bili ~ time + drug + age + female", "drug + age + female"
knots = public_data.pbc_reference("knots")["estimate"]
fit = lhm.fit_joint(*pbc_model, knots=knots)

in_r = public_data.pbc_reference("joint_value").query("part != 'log_baseline'")
both = in_r.merge(fit.summary(), on=["part", "term"], suffixes=("_r", ""))
run.show(tables.beside_r(both), "Log bilirubin and death in the PBC trial.")
doubling = 2 ** fit.row("association", "value")[["estimate", "lower", "upper"]]
cox = lhm.fit_carry_forward_cox(pbc, "log_bili", "drug + age + female").row("association", "value")
run.say(
    f"Twice the bilirubin multiplies the hazard of death by {with_interval(*doubling)}.",
    f"A Cox model on the latest value says {2 ** cox['estimate']:.2f}.",
    "It is not weaker here: errors are small beside the differences between patients, and a",
    "measurement can catch a last sharp rise that a straight line misses.",
)

# %% tags=["book-only", "section:real-data", "hide-input"]
fit.plot_residuals()
run.figure(
    "pbc_residuals",
    "Residuals in the PBC trial. The middle 80% is narrower than the dashed lines: real errors "
    "have heavier tails than normal ones.",
    "Binned marginal residuals around zero, and a Cox-Snell curve near its diagonal.",
)

# %% [markdown] tags=["book-only", "section:real-data"]
# The same data checks the other models against R. The rows go to the validation table.

# %% tags=["book-only", "section:real-data", "hide-input"]
logliks = public_data.pbc_reference("loglik").set_index("term")["estimate"]
with_slope = lhm.fit_joint(*pbc_model, knots=knots, association=["value", "slope"])
for label, name, each, se_within in [
    ("PBC, value, JM", "joint_value", fit, 0.02),
    ("PBC, value and slope, JM", "joint_value_and_slope", with_slope, 0.02),
    ("PBC, shared intercept, joineR", "shared_intercept", lhm.fit_shared_effects(*pbc_model), 0.03),
    (
        "PBC, shared slope, joineR",
        "shared_intercept_and_slope",
        lhm.fit_shared_effects(*pbc_model, random="slope"),
        0.03,
    ),
]:
    checks.agrees(label, each.summary(), public_data.pbc_reference(name), se_within)
    limits = {"tolerance": 0.02, "basis": "a hundredth of what a test needs"}
    checks.add(
        f"{label}: log-likelihood", "reference", expected=logliks[name], ours=each.loglik, **limits
    )

# %% tags=["book-only", "section:real-data", "hide-input"]
bayesian = public_data.pbc_reference("joint_running_mean").iloc[0]
running = lhm.fit_joint(*pbc_model, knots=knots, association="mean")
checks.add(
    "PBC, running mean, JMbayes2: association",
    "reference",
    expected=bayesian["estimate"],
    ours=running.row("association", "mean")["estimate"],
    tolerance=bayesian["se"] / 2,
    basis="half a posterior SD, as its baseline and priors differ",
)
gaps = [
    1 - fit.predict_risk(pbc, 5, float(year) - 5).set_index("id").loc[int(patient), "risk"] - alive
    for patient, year, alive, _ in public_data.pbc_reference("survival_from_year_5").to_numpy()
]
limits = {"tolerance": 0.002, "basis": "a fifth of a percentage point"}
checks.add(
    "PBC: worst of 12 predicted risks", "reference", expected=0, ours=np.abs(gaps).max(), **limits
)

# %% [markdown] tags=["book-only", "section:real-data"]
# ### HDL cholesterol in routine care
#
# In a cohort from Olmsted County (Allen et al. 2018, *Hepatology* 67:1726), HDL was measured
# whenever a doctor asked for it. To be in our analysis, a person had to live until that first
# test. Counting the wait as time at risk makes it *immortal time*, so by default each person
# enters at their first measurement. `as_published=True` enters everyone at time 0, as R does.

# %% tags=["book-only", "section:real-data", "hide-input"]
visits, people = public_data.nafld("hdl")
olmsted = standard_cohort(visits, subjects=people, age_at_entry="age")
rows = []
for label, as_published in [("At the first measurement", False), ("At time 0", True)]:
    fit = lhm.fit_joint(olmsted, "hdl ~ time + age + male", "age + male", as_published=as_published)
    entry, leave = fit.sample.entry, fit.sample.exit
    years = (leave.clip(max=1) - entry).clip(min=0).sum()
    first_year = ((leave <= 1) & (fit.sample.status == 1)).sum() / years
    ratio = np.exp(10 * fit.row("association", "value")[["estimate", "lower", "upper"]])
    rows.append([label, fit.people, 1000 * first_year, with_interval(*ratio)])
headings = [
    "Entry",
    "People",
    "Deaths per 1,000 person-years in year 1",
    "Hazard ratio per 10 mg/dL",
]
run.show(pd.DataFrame(rows, columns=headings), "Immortal time hides most of the early deaths.")

# %% [markdown] tags=["book-only", "section:real-data"]
# The joint model can only say that more HDL is better. The process model can find a level beyond
# which it is not. These people have many measurements, so it also estimates measurement error.

# %% tags=["book-only", "section:real-data"]
fit = lhm.fit_stochastic_process(olmsted, "hdl", by="male", hazard="male")
plot_hazard(fit, "HDL (mg/dL)")
at_70 = fit.components([70]).query("group == 'male=0'").set_index("component")
optimum, usual = intervals(at_70.loc[["f0", "f1"]])
run.figure(
    "hdl_hazard",
    f"Death against HDL. For a woman of 70 the optimum is {optimum} mg/dL and the equilibrium "
    f"{usual}. One measurement errs by {figures(fit.row('measurement_error', 'sd')['estimate'], 2)} "
    "mg/dL (SD). The model makes every curve a parabola, so the right arm is partly assumed.",
    "Three U-shaped curves of the death rate against HDL.",
)

# %% [markdown] tags=["book-only", "section:trials"]
# ## Can the intervals and tests be trusted?
#
# One cohort cannot show that a 95% interval is one. So we draw many cohorts from each model, fit each,
# and count how often each interval holds the truth. The *estimands* are all the rows of the summary
# except the baseline hazard and the distribution of the first value. The book's page *Bias and coverage* has
# each one.

# %% tags=["book-only", "section:trials", "hide-input"]
results = run.kept("trials", lambda: bias_and_coverage(joint_trials.TRIALS, study.seed, run.store))
run.show(
    overview(results),
    "Coverage is the least and the greatest over a model's estimands, with its Monte Carlo error. A fit "
    "that failed counts as a miss. Bias is in standard deviations of the estimate. Kept from a run of: "
    "lhm run joint --size paper",
)
for name, rows in results.groupby("model", sort=False):
    checks.covers(name, rows)

# %% [markdown] tags=["book-only", "section:sizes"]
# A test at the 5% level should reject a true null at most one time in twenty: that rate is its *size*.
# In the first kind of cohort the hazard is U-shaped around the equilibrium, and nothing changes with age
# or sex, so every null but `Qzero` is true. In the second the marker is harmless, so all twelve are.
# A cohort gives no $p$ value if its model has no maximum, as when one sex shows no U-shape by chance.

# %% tags=["book-only", "section:sizes", "hide-input"]
sizes = run.kept("sizes", lambda: joint_trials.process_test_sizes(study.seed, run.store))
run.show(
    tables.sizes(sizes),
    f"Size (Monte Carlo error) among the cohorts that gave a p value. Each has {sizes['people'].max():,} "
    "people. Kept from the same run.",
)
shaped = sizes.loc[sizes["kind"] == "With a U-shape", "size"]
run.say(
    f"With a U-shape the sizes run from {shaped.min():.1%} to {shaped.max():.1%}. This many cohorts",
    "cannot tell 5% from 7%, so in a study of this size treat a p value just under 0.05 as borderline.",
)
harmless = sizes.query("test == 'Qzero'").iloc[0]
run.say(
    "Without a U-shape the optimum is undefined, so the full model often has no maximum, and says so.",
    f"Qzero then has no p value, as in {harmless['failed']} of these {harmless['cohorts']} cohorts.",
    "Where it has one, that is an upper bound: it is safe, at some cost in power.",
)
for name, rows in sizes.groupby("kind", sort=False):
    checks.add(
        f"{name}: how many of {len(rows)} process tests have a size significantly over 5%",
        "truth",
        expected=0,
        ours=(~rows["holds"]).sum(),
        tolerance=0,
        basis="binomial test, Holm-adjusted",
    )

# %% [markdown] tags=["book-only"]
# ## Where we differ from the paper
#
# The authors used the tools that existed, and say themselves that those could not handle
# relatives. Our defaults differ from theirs in these ways.
#
# | | The paper | Our default | Why |
# |---|---|---|---|
# | Entry | Time 0, the rule of R's JM | The first measurement | 320 people were first measured at the second visit |
# | Families | A bootstrap, as a check | Sandwich errors in every fit | They cost no refits |
# | Many markers | One interval each | A false discovery rate too | There are 23 tests |
# | Shared effects | joineR, whose errors need a bootstrap | Observed information | It costs no refits |
# | Between visits | Discrete time | Continuous time | Visits are eight years apart |
# | The first value | A draw around $f_1$ | Taken as given | A process that began decades ago lags behind a moving $f_1$ |
# | `Qzero` | A likelihood-ratio test | An upper bound on its $p$ | With $Q = 0$ the optimum is undefined, so the usual chi-square fails |
# | `AnoT` | A likelihood-ratio test | One-sided | Its null is at the edge of the range |
#
# The paper's list of tests describes `ALnoT` with the sex effect of $f_1$. Its meaning calls for
# the two slopes in age, and that is what we test.
#
# ## Validation
#
# A **truth** row recovers what was simulated, and a **reference** row agrees with other software.
# A **calibration** row only shows that our simulator was tuned to the paper: it proves nothing
# about the method. If a row fails, the book does not build. First, some harder cohorts.

# %% tags=["book-only", "section:hard-cases", "hide-input"]
for label, settings, options in [
    ("Late first visits", OneMarker(late=0.6), {}),
    ("Slope association", OneMarker(value=0, slope=3, sd_slope=0.3), {"association": "slope"}),
    ("Area association", OneMarker(value=0, area=0.1, rate=0.04), {"association": "area"}),
    ("Mean association", OneMarker(value=0, mean=0.8), {"association": "mean"}),
    ("No variance in the slopes", OneMarker(sd_slope=0), {}),
]:
    simulated = standard_cohort(settings.simulate(run.rng(label)))
    fit = lhm.fit_joint(simulated, "y ~ time + age + male", "age + male", **options)
    checks.recovers(label, fit.summary().query("term not in @fit.boundary"), settings.truth())

# %% tags=["book-only", "section:hard-cases", "hide-input"]
settings = OneMarker(value=0, own_intercept=0.8, own_slope=0.5, rate=0.04)
simulated = standard_cohort(settings.simulate(run.rng("shared")))
fit = lhm.fit_shared_effects(simulated, "y ~ time + age + male", "age + male", random="slope")
checks.recovers("Shared effects", fit.summary(), settings.truth())

settings = Process(running_from=24)
simulated = standard_cohort(settings.simulate(run.rng("long")), age_at_entry="age_at_entry")
fit = lhm.fit_stochastic_process(simulated, "y", by="male", hazard="male + smoker")
checks.recovers("Process running from age 24", fit.summary(), settings.truth())

# %% tags=["book-only", "nbval-check-output", "hide-input"]
checks

# %% tags=["book-only", "hide-input"]
run.save("validation", checks.frame())
checks.require_pass()

# %% [markdown] tags=["book-only", "section:exercises"]
# ## Exercises
#
# **1. Is it only the error?** Simulate `OneMarker(sigma=...)` with a measurement error of 0.1, 0.8
# and 1.6. Predict first, then see, what the Cox and joint models estimate. The truth is 0.8.

# %% tags=["solution", "section:exercises"]
rows = []
for sigma in (0.1, 0.8, 1.6):
    simulated = standard_cohort(OneMarker(sigma=sigma).simulate(run.rng("exercise 1")))
    joint = lhm.fit_joint(simulated, "y ~ time + age + male", "age + male")
    carried = lhm.fit_carry_forward_cox(simulated, "y", "age + male")
    pair = [each.row("association", "value") for each in (carried, joint)]
    rows.append([sigma, *intervals(pd.DataFrame(pair))])
run.show(pd.DataFrame(rows, columns=["Error SD", "Cox", "Joint"]), "Log hazard ratios.")
run.say("Error drags the Cox estimate towards zero. The joint model pays with a wider interval.")

# %% [markdown] tags=["book-only", "section:exercises"]
# **2. Two patients.** Two men of 65 both measure 1.0 at year 6. One has been steady, and the other
# has climbed from -1.0. Whose risk over the next four years is higher? Use `predict_risk`.

# %% tags=["solution", "section:exercises"]
simulated = standard_cohort(run.synthetic("one_marker.csv"))
fit = lhm.fit_joint(simulated, "y ~ time + age + male", "age + male")
patients = pd.DataFrame({"id": np.repeat(["steady", "climbing"], 4), "time": [0, 2, 4, 6] * 2})
patients = patients.assign(y=[1, 1, 1, 1, -1, -0.33, 0.33, 1], age=65, male=1)
risks = fit.predict_risk(lhm.read_cohort(patients, id="id", time="time"), landmark=6, horizon=4)
shown = {"Patient": risks["id"], "Risk": intervals(risks, "risk", "lower", "upper")}
run.show(pd.DataFrame(shown), "Chance of death between years 6 and 10.")
run.say(
    "Measurements here are noisy and slopes vary little, so the model trusts a man's average more",
    "than his trend. It takes the climber's last value to be partly error.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **3. Break an assumption.** `OneMarker(wave=1)` gives everyone a trajectory that is not straight.
# Fit straight lines all the same. What warns you, and does `spline(time, 4)` mend it?

# %% tags=["solution", "section:exercises"]
simulated = standard_cohort(OneMarker(wave=1).simulate(run.rng("exercise 3")))
rows = []
for trend in ("time", "spline(time, 4)"):
    fit = lhm.fit_joint(simulated, f"y ~ {trend} + age + male", "age + male")
    residuals = fit.marginal_residuals()
    worst = residuals.groupby(residuals["time"] // 2)["residual"].mean().abs().max()
    ends = ["estimate", "lower", "upper"]
    shown = [fit.row(*name)[ends] for name in [("variance", "sigma"), ("association", "value")]]
    rows.append([trend, worst, *(with_interval(*row) for row in shown)])
headings = ["Trend", "Worst two-year mean residual", "Error SD", "Association"]
run.show(pd.DataFrame(rows, columns=headings), "The true error SD and association are both 0.8.")
run.say(
    "The residuals swing with time, and the wave is mistaken for error. The association suffers",
    "less, because the baseline hazard soaks up a wave that everyone shares.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **4. Value or slope?** In `OneMarker(value=0, slope=3, sd_slope=0.3)` only the rate of change
# matters. What does the usual model conclude? Test it against a model with both associations.

# %% tags=["solution", "section:exercises"]
simulated = standard_cohort(
    OneMarker(value=0, slope=3, sd_slope=0.3).simulate(run.rng("exercise 4"))
)
formulas = "y ~ time + age + male", "age + male"
alone = lhm.fit_joint(simulated, *formulas)
together = lhm.fit_joint(simulated, *formulas, association=["value", "slope"])
found = pd.concat([alone.summary(), together.summary()]).query("part == 'association'")
shown = tables.estimates(found).assign(Part=["Value alone", "Both", "Both"])
run.show(shown.rename(columns={"Part": "Model"}), "Log hazard ratios.")
run.say(
    "People who climb fast end up high, so the value stands in for the slope. Twice the gain in",
    f"log-likelihood from adding the slope is {2 * (together.loglik - alone.loglik):.1f};",
    "above 3.84 it is significant at 5%.",
)

# %% [markdown] tags=["book-only"]
# ## On your own data
#
# Write a study file that names your columns:
#
# ```yaml
# data: visits.csv
# columns: {id: patient, time: years, event_time: follow_up, event: died}
# markers: [bilirubin, albumin]
# covariates: [age, sex]
# ```
#
# Then `lhm run joint study.yml --out results` runs this chapter on your cohort, without the
# synthetic parts. The book's page *Run a chapter on your own data* gives every option.
