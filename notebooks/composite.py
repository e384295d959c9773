# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One score for many outcomes
#
# A study of ageing measures many outcomes and many risk factors. A regression for each outcome gives
# hundreds of coefficients, and no answer to the plain question: what makes people do worse overall?
# We learn one **composite score** from the predictors, and ask how much is lost by predicting every
# outcome from it. The analysis follows Schalkamp et al. (2022, medRxiv,
# [doi:10.1101/2022.11.18.22282498](https://doi.org/10.1101/2022.11.18.22282498)).

# %% [markdown] tags=["book-only"]
# Those authors predicted 13 tests of gait and cognition in 1,200 older people in Tübingen. By the end
# of this chapter you will be able to:
#
# - read a reduced-rank regression as weights and loadings;
# - let an ordered predictor, such as hours of exercise, find its own spacing;
# - judge a simple model against a flexible one on people whom neither has seen;
# - say why repeated visits and related tests make naive intervals too narrow.
#
# We use a **synthetic cohort** of the paper's size. Its effects have the paper's signs, but their
# sizes are ours, so it replicates nothing.
#
# **A 90-minute path.** *The cohort* and *One regression for each outcome* (15 minutes), *The idea*
# and *The composite model* (30), *What does one score lose?* (15), *Can the intervals be trusted?*
# (10), and Exercise 1 (20).

# %% tags=["parameters"]
study_file = None
size = "book"
out = None

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from lhm_helpers.chapters.composite import CHAPTER, tables
from lhm_helpers.composite import comparison, plots
from lhm_helpers.report.session import Run
from lhm_helpers.report.style import panels

run = Run(CHAPTER, study_file, size, out)
study, cohort = run.study, run.cohort
problem = study.problem(cohort)

# %% tags=["book-only", "hide-input"]
import numpy as np
import seaborn as sns

import lhm_helpers as lhm
from lhm_helpers.chapters.composite import experiments
from lhm_helpers.report.markup import intervals
from lhm_helpers.synthetic import ageing
from lhm_helpers.validation.checks import Validation
from lhm_helpers.validation.coverage import coverage, percentages

checks = Validation()

# %% [markdown]
# ## The cohort
#
# Each outcome is standardised, and turned round if need be, so that **higher is always worse**. An
# outcome may be missing at any visit. A gap in a predictor is filled from the same person's earlier
# visits, or else from their later ones, which uses the future.

# %% tags=["hide-input"]
run.say(
    f"The analysis uses {len(problem.y):,} visits of {len(problem.sample.people):,} people.",
    study.quantities(cohort),
    *cohort.notes,
)
measured = tables.people_by_outcome(problem)
run.table(
    "outcomes", tables.outcomes(problem), "The outcomes, in their own units.", people=measured
)
gaps = problem.filled[problem.filled.iloc[:, 1:].any(axis="columns")]
if len(gaps):
    run.table(
        "filled",
        gaps,
        "Gaps in the predictors, by how they were filled.",
        lambda table: table.rename(columns=str.capitalize),
    )
run.individual("set_aside_model", problem.sample.set_aside)
if len(problem.sample.set_aside):
    run.table("set_aside", problem.sample.cohort.accounting(), "Rows that are left out, and why.")

# %% tags=["book-only", "hide-input"]
worse = pd.DataFrame(problem.y * problem.direction, columns=problem.outcomes)
axis = plt.subplots(figsize=(7.2, 4.4))[1]
sns.heatmap(
    worse.corr(),
    cmap="vlag",
    vmin=-1,
    vmax=1,
    square=True,
    xticklabels=False,
    cbar_kws={"label": "Correlation"},
    ax=axis,
)
run.figure(
    "correlations",
    "The 13 outcomes move together. Each gait task gives a speed (dual plus single task) and a cost (dual "
    "less single). Parts of one test are the most alike. The columns are in the order of the rows.",
    "A correlation matrix, all positive, with darker blocks for the memory tests and the trail-making tests.",
)

# %% [markdown] tags=["section:regressions"]
# ## One regression for each outcome

# %% tags=["section:regressions", "hide-input"]
regressions = comparison.least_squares(problem, clustered=not study.as_published)
behind = tables.people_by_coefficient(problem, regressions)
regressions = run.save("regressions", regressions, behind)
plots.plot_matrix(regressions, plt.subplots(figsize=(7.2, 1.8 + 0.21 * problem.x.shape[1]))[1])
run.figure(
    "regressions",
    "Least squares, for one SD of a continuous predictor, or for a level against the first. Red is worse, "
    "and a larger square is surer. An outline marks p under 0.05 after Bonferroni's correction.",
    "A grid of coloured squares, with a row for each predictor and a column for each outcome.",
)
run.say(
    f"Of {len(regressions):,} coefficients, {regressions['significant'].sum():,} are outlined.",
    "An empty place is a coefficient that rests on fewer than ten people."
    if regressions["estimate"].isna().any()
    else "",
    "If the columns look like multiples of each other, one score can stand for them all.",
)

# %% [markdown] tags=["book-only", "section:idea"]
# ## The idea: make the columns multiples of each other
#
# That figure is the counterpart of the paper's Figure 3. To force its columns to agree, write each
# coefficient as a predictor's **weight** times an outcome's **loading**. Here it is in PyMC, for three
# predictors and three outcomes at the first visit. Doubling the weights and halving the loadings would
# change nothing, so we fix the first loading at 1.

# %% tags=["book-only", "section:idea"]
import arviz as az
import pymc as pm

inputs, tests = ["age", "education", "female"], ["cerad_total", "trails_sum", "cross_walking_speed"]
first = cohort.visits.query("time == 0")[inputs + tests].dropna()
first = (first - first.mean()) / first.std()

with pm.Model(coords={"input": inputs, "test": tests[1:]}):
    weight = pm.Laplace("weight", 0, 1, dims="input")
    loading = pm.math.concatenate([[1], pm.Normal("loading", 1, 1, dims="test")])
    score = first[inputs].to_numpy() @ weight
    pm.Normal(
        "y", score[:, None] * loading, pm.HalfNormal("sd"), observed=first[tests] * [-1, 1, -1]
    )
    draws = pm.sample(
        chains=4, nuts_sampler="nutpie", random_seed=run.rng("pymc"), progressbar=False, quiet=True
    )

# %% tags=["book-only", "section:idea", "hide-input"]
small = az.summary(draws, var_names=["weight", "loading"], ci_prob=0.95, round_to="none")
shown = pd.DataFrame(
    {
        "Parameter": small.index,
        "Estimate (95% interval)": intervals(small, "mean", "eti95_lb", "eti95_ub"),
    }
)
run.show(shown.assign(**{"R-hat": small["r_hat"].to_numpy()}), "Five numbers in place of nine.")

# %% [markdown] tags=["section:model"]
# ## The composite model
#
# For the outcomes $y$ of person $i$ at visit $j$, with predictors $x$:
#
# $$ y_{ij} = \mu + B \, A^\top x_{ij} + b_i + \varepsilon_{ij} $$
#
# $A^\top x$ is the **score**. $A$ holds its weights, and $B$ the outcomes' loadings, scaled so that
# their root mean square is 1. One unit of the score is thus about one SD of a typical outcome.
#
# A person's own levels $b_i$ and a visit's errors $\varepsilon_{ij}$ are each correlated across the outcomes. The
# paper leaves out both, and so does a study that sets `as_published`.
#
# An **ordinal** predictor climbs from 0 at its first level to 1 at its last, by steps that the model
# estimates. Its weight gives the size and the direction of the whole climb.

# %% tags=["section:model"]
fit = run.keep("fit", study.fit(cohort))
fit.require_converged()

# %% tags=["section:model", "hide-input"]
summary = fit.summary()
run.table(
    "estimates",
    summary,
    f"{fit.title}: weights in the predictors' own units, with 95% intervals.",
    tables.weights,
)
run.say(f"The fit converged: {fit.diagnostics}.", *fit.notes)
run.individual("scores", fit.score(cohort))
tables.draw_scores(fit)
run.figure(
    "weights",
    "Weights, for one SD of a continuous predictor, and loadings, with 95% highest-density intervals. Orange "
    "raises the score and blue lowers it. Grey includes zero. These are associations, not causes.",
    "Two columns of points with intervals: the predictors' weights, and the outcomes' loadings.",
)

# %% tags=["section:model", "hide-input"]
implied = run.save("coefficients", fit.coefficients())
plots.plot_matrix(
    implied, plt.subplots(figsize=(7.2, 1.8 + 0.21 * len(problem.predictors.names)))[1]
)
run.figure(
    "coefficients",
    "The coefficients that the score implies: weights times loadings. A larger square is surer.",
    "A grid of coloured squares, with a row for each predictor and a column for each outcome.",
)

# %% tags=["section:model", "hide-input"]
if study.ordinal:
    levels = run.save("levels", fit.levels())
    for name, axis in zip(
        study.ordinal, panels(len(study.ordinal), "Change in the score"), strict=True
    ):
        plots.plot_levels(levels[levels["predictor"] == name], axis)
    run.figure(
        "levels",
        "The score at each level of each ordinal predictor, with 95% intervals. Equal steps would follow the dotted line.",
        "A small panel for each ordinal predictor, with a line that only rises or only falls.",
    )

# %% tags=["book-only", "section:model", "hide-input"]
steps = summary.query("part == 'step'").set_index("term")["estimate"]
run.say(
    "These are the counterparts of the paper's Figures 5, 4 and 6. The first step of exercise gives",
    f"{steps['exercise: 1']:.0%} of its effect, so more keeps helping. The first step of alcohol gives",
    f"{steps['alcohol: 1']:.0%}. The second ApoE4 allele gives {steps['apoe4: 2']:.0%}. We simulated 25%, 70% and 85%.",
)

# %% [markdown] tags=["section:second"]
# ## A second score
#
# With two scores, any mixture of them fits as well. We pick the pair that is uncorrelated across
# visits and whose loadings are at right angles, with the more variable score first. So the second is
# a contrast: it shows where outcomes part ways.

# %% tags=["section:second", "hide-input"]
second = study.fit(cohort, rank=2)
second.require_converged()
run.save("estimates_rank_2", second.summary())
tables.draw_scores(second, " 2")
run.figure(
    "second",
    f"The second score's weights and loadings, with 95% intervals. For the implied coefficients: {second.diagnostics}.",
    "Two columns of points with intervals, on both sides of zero.",
)

# %% [markdown] tags=["section:comparison"]
# ## What does one score lose?
#
# We hold out a share of the people, with all their visits, and standardise and fit on the rest.
# **R²** is the share of an outcome's variance that the predictions explain in those held out.

# %% tags=["section:comparison"]
models = {"One score": study.settings(1)}
if min(len(study.outcomes), len(problem.predictors.names)) > 1:
    models["Two scores"] = study.settings(2)
if size != "quick":
    models[comparison.SEPARATE] = study.settings(1)
fold, predictions = comparison.cross_validate(
    problem, models, folds=study.folds, seed=study.seed, store=run.store
)
explained = comparison.explained_variance(problem, fold, predictions, study.seed)

# %% tags=["section:comparison", "hide-input"]
plots.plot_explained(explained, plt.subplots(figsize=(7.2, 1.2 + 0.33 * len(study.outcomes)))[1])
run.figure(
    "explained",
    f"R² in {study.folds}-fold cross-validation, with 95% intervals from resampling people.",
    "For each outcome, a point with an interval for each model.",
)
run.table(
    "explained",
    explained,
    "Each model's R² less that of least squares, in percentage points, with 95% intervals. The p value is "
    "for one score, from the paper's t-test over the folds, which is rough: they share training data.",
    tables.differences,
)
run.say(tables.verdict(explained))

# %% tags=["book-only", "section:comparison", "hide-input"]
lost = explained.query("model == 'One score'").set_index("outcome")["difference"]
run.say(
    "This is the counterpart of the paper's Figure 2. We gave the gait tests a weak second factor. So on",
    f"average one score differs from least squares by {100 * lost[ageing.GAIT].mean():+.1f} points on gait, and by",
    f"{100 * lost[ageing.COGNITION].mean():+.1f} on cognition. It can come out ahead, as it has far fewer numbers to learn.",
    "The agreement with the paper is built in.",
)
for label, names, expected, tolerance, basis in [
    ("cognition", ageing.COGNITION, 0, 1, "within a point"),
    ("gait", ageing.GAIT, -2.5, 2, "behind by 0.5 to 4.5 points"),
]:
    limits = {"expected": expected, "tolerance": tolerance, "basis": basis, "sampled": True}
    checks.add(
        f"One score less least squares on {label}, in points of R²",
        "calibration",
        ours=100 * lost[names].mean(),
        **limits,
    )

# %% [markdown] tags=["book-only", "section:coverage"]
# ## Can the intervals be trusted?
#
# The published model counts every test at every visit as fresh evidence. But a person who does well
# today will do well in two years, and on the next test too. To see what that does, we simulate many
# cohorts in which one score is the whole truth, and count how often each 95% interval holds its weight.

# %% tags=["book-only", "section:coverage", "hide-input"]
results = run.kept(
    "coverage", lambda: experiments.weight_coverage(650, 1200, study.seed, run.store)
)
failed = (results["status"] != "ok").groupby(results["version"]).sum()
covered = {
    name: coverage(rows[list(ageing.WEIGHTS)])
    for name, rows in results.groupby("version", sort=False)
}
shown = pd.DataFrame(
    {"Weight": list(ageing.WEIGHTS)} | {name: percentages(each) for name, each in covered.items()}
)
run.show(
    shown,
    f"Coverage (Monte Carlo error) in {len(results) // 2} cohorts of 1,200 people. Fits that failed count "
    f"as misses: {failed['Our default']} of our default, and {failed['As published']} as published. "
    "Kept from a run of: lhm run composite --size paper",
)
run.say(
    *(f"{name} covers {each['coverage'].mean():.1%} on average." for name, each in covered.items())
)
checks.covers("Our default's weights", covered["Our default"])

# %% [markdown] tags=["book-only"]
# ## Where we differ from the paper
#
# The authors name repeated visits as a limitation themselves, and propose curved effects and a slope
# for each person as next steps. Their weights are sound; our changes concern the intervals.
#
# | | The paper | Our default | Why |
# |---|---|---|---|
# | A person's visits | Independent | Share that person's levels, and slopes on request | They are not fresh evidence |
# | Errors of the 13 tests | Independent, with an sd of 0.908 | Correlated, and estimated | Several are parts of one test |
# | Loadings | Positive, near 1 | Free | An outcome that runs the other way should show |
# | Scale of the score | Left to the priors | Loadings have a root mean square of 1 | The data cannot fix it |
# | Predictors | Linear or ordinal | Also splines and categories | Not every effect runs one way |
# | Comparing R² | A t-test over five folds | Also an interval, from resampling people | The folds share their training data |
#
# The two covariance matrices are estimated first and then held fixed, with a correction for having
# estimated them. That is an approximation, which the coverage above puts to the test. And where one
# score clearly cannot carry all that the predictors do, as here, we count the remainder as extra error.

# %% tags=["book-only", "section:published", "hide-input"]
fits = {
    "Our default": run.reuse("fit", lambda: study.fit(cohort)),
    "As published": study.fit(cohort, as_published=True),
}
weights = {name: each.summary().query("part == 'weight'") for name, each in fits.items()}
shown = pd.DataFrame(
    {"Weight": problem.predictors.names} | {name: intervals(each) for name, each in weights.items()}
)
ratio = weights["Our default"]["se"] / weights["As published"]["se"]
run.table(
    "published",
    shown,
    f"Both versions on our cohort. Our intervals are {ratio.min():.1f} to {ratio.max():.1f} times as wide.",
)

# %% [markdown] tags=["book-only"]
# ## Validation
#
# A **truth** row recovers what was simulated, and a **reference** row agrees with a separate
# calculation. A **calibration** row only shows that our simulator was tuned to the paper. If a row
# fails, the book does not build.

# %% tags=["book-only", "section:truth", "hide-input"]
simple = ageing.Ageing(second=0).simulate(run.rng("rank 1"))
summary, truth = experiments.fit_synthetic(simple).summary(), ageing.truth(simple)
shapes = summary["term"].str.match("exercise:|alcohol:|apoe4:")
for label, rows in [
    ("weights", summary["part"] == "weight"),
    ("loadings", summary["part"] == "loading"),
    ("steps of three ordinals", shapes),
]:
    checks.recovers(f"Rank-1 cohort, {label}", summary[rows], truth, sampled=True)

complete = ageing.Ageing(gaps=False).simulate(run.rng("complete"))
for rank in (1, 2):
    plain = experiments.fit_synthetic(
        complete, ordinal=None, rank=rank, correlated=False, weight_scale=100
    )
    exact = experiments.closed_form(
        plain.standard.x(plain.problem.x), plain.standard.y(plain.problem.y), rank
    )
    ours = plain.coefficients()
    gap = ((ours["estimate"] - exact.ravel()) / ours["se"]).abs().max()
    limits = {"tolerance": 0.25, "basis": "a mean is not quite a mode", "sampled": True}
    checks.add(
        f"Closed form at rank {rank}: worst of {len(ours)} coefficients, in SDs",
        "reference",
        expected=0,
        ours=gap,
        **limits,
    )

# %% tags=["book-only", "nbval-check-output", "hide-input"]
checks

# %% tags=["book-only", "hide-input"]
run.save("validation", checks.frame())
checks.require_pass()

# %% [markdown] tags=["book-only", "section:exercises"]
# ## Exercises
#
# **1. Years of ageing.** How many years of age is the difference between no exercise and the most?
# Give an interval: a ratio's cannot be read off the two weights', but the draws give it at once.

# %% tags=["solution", "section:exercises"]
fit = run.reuse("fit", lambda: study.fit(cohort))
weight = fit.idata["posterior"]["weight"].sel(score=1)
years = -weight.sel(predictor="exercise") / weight.sel(predictor="age") * fit.standard.x_sd[0]
lower, middle, upper = years.quantile([0.025, 0.5, 0.975]).to_numpy()
run.say(
    f"{middle:.1f} years ({lower:.1f} to {upper:.1f}). We simulated {-ageing.WEIGHTS['exercise'] / ageing.WEIGHTS['age']:.1f}.",
    "Weights in idata are for one SD of a continuous predictor, so age's is divided by that SD.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **2. A forgotten direction.** Leave `word_recall` out of `higher_is_better`. What loading does each
# version give it?

# %% tags=["solution", "section:exercises"]
slip = [name for name in study.higher_is_better if name != "word_recall"]
fits = {
    name: study.fit(cohort, higher_is_better=slip, as_published=choice)
    for name, choice in experiments.VERSIONS.items()
}
loadings = pd.DataFrame(each.row("loading", "word_recall") for each in fits.values())
run.show(
    pd.DataFrame({"Version": list(fits), "Loading": intervals(loadings)}),
    "The loading of word recall.",
)
run.say(
    "A positive prior can only shrink it. So the fit also regresses each outcome on the score, and says:",
    fits["As published"].notes[-1],
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **3. Break an assumption.** An ordinal predictor can only push one way. Make every outcome worse by
# 0.4 SD in the heaviest drinkers, so that alcohol's effect is U-shaped. Fit it as ordinal, and then as
# a category.

# %% tags=["solution", "section:exercises"]
visits = ageing.Ageing(second=0).simulate(run.rng("3"))
harm = 0.4 * visits[ageing.OUTCOMES].std() * problem.direction
visits[ageing.OUTCOMES] += np.outer(visits["alcohol"] == 4, harm)
data, options = (
    lhm.read_cohort(visits, id="id", time="time"),
    {"higher_is_better": study.higher_is_better},
)
ordered = lhm.fit_composite(
    data, study.outcomes, "age + female", ordinal={"alcohol": range(5)}, **options
)
free = lhm.fit_composite(data, study.outcomes, "age + female + C(alcohol)", **options)
shown = {
    "Level": [1, 2, 3, 4],
    "Ordinal": intervals(ordered.levels()[1:]),
    "Category": intervals(free.weights()[2:]),
}
run.show(pd.DataFrame(shown), "The score at each level of alcohol, against none.")
run.say(
    "The ordinal fit hides the benefit of the middle levels, and its intervals give no hint of it."
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **4. Score a newcomer.** Take the first visit in the cohort, and make the person ten years older, or a
# carrier of two ApoE4 alleles. What happens to their score, and to their expected CERAD total?

# %% tags=["solution", "section:exercises"]
person = cohort.visits.dropna(subset=study.predictors).head(1).assign(apoe4=0)
versions = pd.concat([person, person.assign(age=person["age"] + 10), person.assign(apoe4=2)])
newcomers = lhm.read_cohort(versions.drop(columns=study.outcomes))
fit = run.reuse("fit", lambda: study.fit(cohort))
shown = {
    "Person": ["No allele", "Ten years older", "Two alleles"],
    "Score": intervals(fit.score(newcomers), "score", "lower", "upper"),
}
run.show(
    pd.DataFrame(shown | {"CERAD total": fit.predict(newcomers)["cerad_total"]}),
    "Predictions need no outcomes.",
)
run.say("The interval is for the score. Most of any one person's result is not explained by it.")

# %% [markdown] tags=["book-only"]
# ## On your own data
#
# Write a study file that names your columns, and gives each ordinal predictor's levels in order:
#
# ```yaml
# data: visits.csv
# columns: {id: participant, time: year}
# outcomes: [recall, fluency, grip, reaction_time]
# higher_is_better: [recall, fluency, grip]
# predictors: [age, sex, bmi]
# ordinal: {smoking: [never, former, current]}
# ```
#
# Then `lhm run composite study.yml --out results` fits and compares the models, and saves each visit's
# score. The book's page *The composite model* gives every option.
