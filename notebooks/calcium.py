# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When calcium starts, and how fast it grows
#
# A calcium score is zero for decades, and then grows by a steady factor each year. At what age does
# it start, and how soon does it double? We estimate both, for a cohort and for each person in it,
# from as little as one scan each. The analysis follows Beheim (2021, *A linked mixture model of
# coronary atherosclerosis*, a manuscript at
# [github.com/babeheim/linked-calcium-growth](https://github.com/babeheim/linked-calcium-growth)).

# %% [markdown] tags=["book-only"]
# Beheim showed that the usual regressions of the log score put onset ten years too early. His own
# model cut that to under three. By the end of this chapter you will be able to:
#
# - explain why one line through everyone's scores is nobody's line;
# - treat onset as a censored time, and read a fit as a clinician would;
# - compare estimators by simulation, counting the fits that fail;
# - say which assumptions the answer rests on, and check them.
#
# The paper's results come from simulation, so we can **really reproduce** them. The clinic that we
# follow first is a **synthetic cohort** from the same generator: no public coronary scores exist
# that we know of.
#
# **A 90-minute path.** *The cohort, and the growth model* (15 minutes), *The idea* (15), *The
# censored-onset model* (25), *The paper's experiment* (15), and Exercise 1 (20).

# %% tags=["parameters"]
study_file = None
size = "book"
out = None

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lhm_helpers.calcium import plots
from lhm_helpers.calcium.checks import checks_by_age, predictive_checks
from lhm_helpers.calcium.fit import MODELS
from lhm_helpers.calcium.priors import Priors
from lhm_helpers.chapters.calcium import CHAPTER, tables
from lhm_helpers.cohort.describe import describe
from lhm_helpers.report.markup import intervals
from lhm_helpers.report.session import Run

run = Run(CHAPTER, study_file, size, out)
study, cohort = run.study, run.cohort

# %% tags=["book-only", "hide-input"]
from dataclasses import replace

import seaborn as sns
from scipy.stats import logistic

import lhm_helpers as lhm
from lhm_helpers.chapters.calcium import experiments, survivors
from lhm_helpers.report.style import hush_bambi
from lhm_helpers.synthetic.calcium import CLINIC, Growth, paper_studies
from lhm_helpers.validation.checks import Validation

hush_bambi()
checks = Validation()
truth = pd.read_csv(run.synthetic("people.csv"))


def simulated(settings, purpose):
    """A cohort from the simulator."""
    return lhm.read_cohort(settings.simulate(run.rng(purpose))[0], id="id", age="age")


# %% [markdown]
# ## The cohort, and the growth model
#
# Before a person's **onset** $t_0$ the score is zero. After it, the score $y$ doubles every $d$
# years, their **doubling time**, apart from noise in the scan:
#
# $$ \ln y = \frac{\ln 2}{d} \, (\text{age} - t_0) + \varepsilon $$
#
# So onset is the age at which the score is 1. If a scanner's smallest true score is another number,
# $y$ is measured in units of that.

# %% tags=["hide-input"]
run.table("cohort", describe(cohort, study.covariates), "Who is in the cohort. A visit is a scan.")
scores = cohort.column(study.score).dropna()
run.say(
    f"Of {len(scores):,} values of {study.score}, {(scores == 0).mean():.1%} are zero.",
    study.quantities(cohort),
    *cohort.notes,
)

# %% tags=["book-only", "hide-input"]
one = Growth(1, "yearly", population=(0, -0.7, 1e-6), sex_sd=(0, 0), person_sd=(0, 0))
course = one.simulate(run.rng("one"))[0].query("30 <= age <= 85")
_, (left, middle, right) = plt.subplots(1, 3, figsize=(7.4, 2.8))
for axis in (left, middle):
    axis.plot(course["age"], course["cac"], ".")
left.set(xlabel="Age (years)", ylabel="Calcium score", title="One person")
plots.score_axis(middle, "Score, on a log scale").set_title("The same person")
right.plot(cohort.visits["age"], cohort.visits["cac"], ".", alpha=0.25, markersize=3)
plots.score_axis(right, "").set_title("The clinic")
run.figure(
    "growth",
    "A person with onset at 50 and a doubling time of five years, as in the paper's Figure 1, and "
    "every scan of the synthetic clinic. Nothing slows this growth, so old people's scores run high.",
    "A curve that rises ever faster, the same as a straight line, and a wedge of points above a row of zeros.",
)

# %% [markdown] tags=["book-only", "section:bias"]
# ### Why one line misleads
#
# Among the young, only those with an early onset have a score to take the log of. They lift the
# left end of the line, which makes it too flat, so it meets the axis too early. Adding 1 to every
# score brings in the zeros, but that line is wrong even when everyone is alike.

# %% tags=["book-only", "section:bias", "hide-input"]
rng, rows = run.rng("bias"), []
for spread in range(0, 33, 2):
    age, onset = rng.normal(60, 10, 20_000).clip(0, 120), rng.normal(40, spread, 20_000)
    cac = np.exp((age - onset) / 10 + rng.normal(0, 0.1, len(age))) * (age >= onset)
    scans = lhm.read_cohort(pd.DataFrame({"age": age, "cac": cac}), age="age")
    for model in ("log_positive", "log_plus_one"):
        means = lhm.fit_calcium(scans, "cac", model=model).summary()["estimate"]
        rows.append([spread, MODELS[model], *(means - [40, 10 * np.log(2)])])
errors = pd.DataFrame(rows, columns=["spread", "Model", "Onset", "Doubling time"])
_, axes = plt.subplots(1, 2, figsize=(7.2, 2.8))
for axis, name in zip(axes, ["Onset", "Doubling time"], strict=True):
    sns.lineplot(errors, x="spread", y=name, hue="Model", ax=axis, legend=name == "Onset")
    axis.axhline(0, color="0.7", lw=0.8)
    axis.set(xlabel="SD of onset between people (years)", ylabel=f"{name}: error (years)")
run.figure(
    "bias",
    "The counterpart of the paper's Figure 2: 20,000 people at each point, with onset around 40 and "
    "scans around 60. The more people differ, the worse both regressions get.",
    "Two pairs of curves that leave zero as the spread grows: onset downwards, and doubling time upwards.",
)
worst = errors.query("Model == 'ln(CAC > 0)'").set_index("spread")["Onset"]
run.say(
    f"With an SD of 4 years, the regression on positive scores is off by {abs(worst[4]):.1f} years.",
    f"At 30 it is off by {abs(worst[30]):.0f}. The paper gives an error of decades for an SD of 3",
    "years: its axis is in decades, and labelled in years. Its second curve also leaves out the zeros,",
    "which ours keeps.",
)

# %% [markdown] tags=["book-only", "section:idea"]
# ## The idea: onset is a censored time
#
# A zero at age 60 says that onset is later than 60. A positive scan says that it is earlier. So the
# share of positive scans at each age is the distribution function of onset, and a logistic
# regression estimates it. Here it is in bambi, on each person's first scan.

# %% tags=["book-only", "section:idea"]
import arviz as az
import bambi as bmb

first = cohort.visits.drop_duplicates("id")
first = first.assign(positive=(first["cac"] > 0).astype(int), years=first["age"] - 50)
draws = bmb.Model("positive ~ years", first, family="bernoulli").fit(
    chains=4, inference_method="nutpie", random_seed=study.seed, progressbar=False, quiet=True
)
posterior = draws["posterior"].to_dataset()
onset = (50 - posterior["Intercept"] / posterior["years"]).rename("onset")
midpoint = az.summary(onset.to_dataset(), ci_prob=0.95, round_to="none")

# %% tags=["book-only", "section:idea", "hide-input"]
distribution = logistic(midpoint["mean"].item(), 1 / posterior["years"].mean().item())
ages, shares = (
    np.linspace(20, 90, 200),
    first.groupby(first["age"] // 5)[["age", "positive"]].mean(),
)
_, (top, bottom) = plt.subplots(2, 1, sharex=True, figsize=(7.2, 4))
top.plot(ages, distribution.cdf(ages), color="black")
top.plot(shares["age"], shares["positive"], "o")
top.set(ylabel="Share positive")
for share in np.linspace(0.1, 0.9, 5):
    top.plot(
        [20, distribution.ppf(share), distribution.ppf(share)], [share, share, 0], ":", color="C1"
    )
    since = np.linspace(0, 90 - distribution.ppf(share))
    bottom.plot(distribution.ppf(share) + since, 2 ** (since / 5), color="C1")
plots.score_axis(bottom, "Calcium score")
run.figure(
    "link",
    "The link between the two halves of the data, as in the paper's Figure 3. The curve through the "
    "zeros and positives (top) says where people's lines begin (bottom).",
    "An S-shaped curve, with five dotted guides leading down to the starts of five parallel lines.",
)
run.say(
    f"Half have begun by age {intervals(midpoint, 'mean', 'eti95_lb', 'eti95_ub')[0]}, with an R-hat of",
    f"{midpoint['r_hat'].item():.2f}. The true mean is {truth['true_onset'].mean():.1f}. This says nothing",
    "about growth, and wastes the size of each score.",
)

# %% [markdown] tags=["section:model"]
# ## The censored-onset model
#
# Onset and the log of doubling time vary between people, around lines in their covariates $x$:
#
# $$ t_0 \sim \text{Logistic}(x^\top \beta, \, v), \qquad \ln d \sim N(x^\top \gamma, \, \sigma_d) $$
#
# A scan before $t_0$ is zero. One after it follows the growth curve, unless it is a *false zero*,
# which has a small probability. A person's likelihood averages over every $t_0$ and $d$ that they
# could have. We do that average by quadrature, which leaves the sampler about ten parameters,
# however many people there are.

# %% tags=["section:model"]
fit = run.keep("fit", study.fit(cohort, store=run.store))
fit.require_converged()

# %% tags=["section:model", "hide-input"]
summary = fit.summary()
run.table(
    "estimates",
    summary,
    f"{fit.title}. Means, the sd of onset and covariates' effects are in years. The noise is the sd of a log score.",
    tables.estimates,
    tables.people_by_term(fit, study.factors),
)
run.say(
    f"The fit uses {fit.visits:,} scans of {fit.people:,} people. It converged: {fit.diagnostics}.",
    *fit.notes,
)
if study.chosen != "censored":
    run.say(
        f"As the study asks, this is the {study.chosen} model, which the next sections describe."
    )
run.individual("set_aside_model", fit.set_aside)
if len(fit.set_aside):
    run.table("set_aside", fit.accounting(), "Rows that the model leaves out, and why.")

# %% [markdown] tags=["section:model"]
# ### Does it describe the scans?
#
# If the model is right, scans simulated from it should look like the real ones. Read this before
# the estimates: they mean little where it fails.

# %% tags=["section:model", "hide-input"]
by_age, features = run.save("checks_by_age", checks_by_age(fit)), predictive_checks(fit)
_, axes = plt.subplots(1, 2, figsize=(7.2, 2.9))
for axis, feature in zip(axes, ["zero", "median"], strict=True):
    plots.plot_check(by_age, feature, axis)
run.figure(
    "checks",
    "By band of age, what was observed and the range that holds 95% of the model's replicates.",
    "The share of zeros and the median positive score against age, as points beside bands.",
)
run.table("checks", features, "Predictive checks.", tables.features)
strained = features[features["advice"] != ""]
run.say(
    f"The model misses {len(strained)} of these {len(features)} features (p under 0.01).",
    *strained["advice"],
)

# %% [markdown] tags=["section:model"]
# ### What a clinician can ask
#
# **Is this score high for this age?**

# %% tags=["section:model", "hide-input"]
percentiles = run.save("percentiles", fit.percentiles())
plots.plot_percentiles(percentiles, study.score)
run.figure(
    "percentiles",
    "Percentiles of the score by age under the model, with 95% intervals, for people like this cohort's.",
    "Four lines that leave zero at different ages, and rise on a log scale.",
)

# %% [markdown] tags=["section:model"]
# **When did it start in this person, and how fast is it growing? If their scans are zero, when
# will that change?** Each person's answers, with intervals, are saved under `individual`.

# %% tags=["section:model", "hide-input"]
people = fit.predict_people()
run.individual("people", people)
widths = (people["onset_upper"] - people["onset_lower"]).rename("width")
positives = np.bincount(fit.scans.person, fit.scans.positive).clip(max=2).astype(int)
groups = widths.groupby(np.array(["None", "One", "Two or more"])[positives]).agg(["size", "median"])
groups = groups.reset_index()
groups.columns = ["Positive scans", "People", "Median width (years)"]
run.table(
    "precision", groups, "How closely a person's onset is known: the width of its 95% interval."
)
if fit.excess_zeros:
    run.say("The chance that a zero turns positive is left out.", fit.excess_zeros)
elif study.chosen == "censored":
    risks = fit.predict_conversion(horizon=study.horizon)
    run.individual("conversion", risks)
    bands = risks.groupby(risks["age"] // 10 * 10)["risk"].agg(people="size", risk="mean")
    caption = f"For people with only zeros, the chance of an onset within {study.horizon:g} years."
    run.table("conversion", bands.reset_index(), caption, tables.conversion)

# %% tags=["book-only", "section:model", "hide-input"]
_, axes = plt.subplots(1, 2, figsize=(7.2, 3))
for axis, part, label in zip(
    axes, ["onset", "doubling_time"], ["onset", "doubling time"], strict=True
):
    real, lower, upper = truth[f"true_{part}"], people[f"{part}_lower"], people[f"{part}_upper"]
    axis.vlines(real[:80], lower[:80], upper[:80], color="C0", alpha=0.35, lw=0.8)
    axis.plot(real[:80], people[part][:80], ".")
    axis.axline((real.mean(), real.mean()), slope=1, color="0.6", lw=0.8)
    axis.set(xlabel=f"True {label} (years)", ylabel="Estimate")
    limits = {
        "expected": 0.95,
        "tolerance": 0.04,
        "basis": "3 SEs, with shared parameters",
        "sampled": True,
    }
    checks.add(
        f"Clinic: people's intervals cover their {label}",
        "truth",
        ours=real.between(lower, upper).mean(),
        **limits,
    )
run.figure(
    "people",
    "The first 80 people, with 95% intervals. A positive scan places onset well. People's doubling "
    "times differ little, so theirs are drawn towards the mean for their sex.",
    "Estimates against the truth: close to the diagonal for onset, and flatter for doubling time.",
)
expected = truth.groupby("male")[["expected_onset", "expected_doubling_time"]].mean()
known = {("scan", "noise"): CLINIC.noise, ("doubling_time", "sd of log"): CLINIC.person_sd[1]}
known["onset", "sd"] = 10 * np.hypot(CLINIC.person_sd[0], CLINIC.population[2] * np.pi / np.sqrt(3))
for part in ("onset", "doubling_time"):
    known[part, "mean"] = truth[f"expected_{part}"].mean()
    known[part, "male"] = expected[f"expected_{part}"].diff()[1]
checks.recovers("Clinic", summary, known, sampled=True)
began = truth.set_index("id")["true_onset"][risks["id"]].to_numpy() <= risks["age"] + study.horizon
checks.add(
    "Clinic: share of zeros that turn positive in five years", "truth", expected=began.mean(),
    ours=risks["risk"].mean(), tolerance=3.3 * began.sem(), basis="3.3 standard errors", sampled=True,
)  # fmt: skip

# %% [markdown] tags=["section:models"]
# ## Eight models, one cohort
#
# | Model | What it uses | How people differ |
# |---|---|---|
# | ln(CAC + 1) | Every score, plus 1 | They do not |
# | ln(CAC > 0) | Positive scores | They do not |
# | Logit | Which scans are positive | They do not |
# | Logit, by person | Which scans are positive | In the age at which a positive scan becomes likely |
# | ln(CAC > 0), by person | Positive scores | In onset and doubling time |
# | Hurdle | The two above, with nothing shared | In all three |
# | Linked hurdle | The same, with onset drawn from the logit's curve | In all three |
# | Censored onset | Every scan | In onset, which the zeros bound, and doubling time |
#
# The first seven are the paper's, and the linked hurdle is its proposal.

# %% tags=["section:models", "hide-input"]
fits = {}
for model, label in MODELS.items():
    options = {"model": model, "as_published": False, "never": study.never and model == "censored"}
    if model.startswith("logit"):
        options["doubling_covariates"] = None
    if model.startswith("logit") or model == "log_plus_one":
        options["onset_score"] = 1
    fits[label] = study.fit(cohort, store=run.store, **options)
compared = tables.side_by_side(fits)
caption = "Each model's answer in years, with 95% intervals. The sampled ones have wide priors."
run.table("models", compared, caption, lambda table: tables.two_means(table, "Model"))

# %% tags=["book-only", "section:models", "hide-input"]
run.say(
    f"The truth is an onset of {truth['true_onset'].mean():.1f}, and a doubling time of",
    f"{truth['true_doubling_time'].mean():.2f}. A narrow interval is no sign that a model is right.",
)

# %% [markdown] tags=["section:sensitivity"]
# ## What the answer rests on
#
# Three things are assumed and not learnt. The **score at onset** fixes where growth starts. The
# model takes it that **everyone calcifies** in the end, unless told otherwise. And with one scan
# each, a high score could be noise or fast growth, so the **priors** settle how it is shared.

# %% tags=["section:sensitivity", "hide-input"]
changes = {
    f"Score at onset {study.onset_score / 3:.2g}": {"onset_score": study.onset_score / 3},
    f"Score at onset {study.onset_score * 3:.2g}": {"onset_score": study.onset_score * 3},
    "Everyone calcifies" if study.never else "Some never calcify": {"never": not study.never},
    "Priors on noise and spread a third as wide": {"priors": Priors(person=(1, 0.1), noise=0.1)},
}
fits = {"As fitted above": run.reuse("fit", lambda: study.fit(cohort, store=run.store))}
fits |= {label: study.fit(cohort, store=run.store, **options) for label, options in changes.items()}
noise = pd.DataFrame(each.row("scan", "noise") for each in fits.values())
run.table(
    "sensitivity",
    tables.side_by_side(fits),
    "The fit under other assumptions.",
    lambda table: tables.two_means(table, "Assumption").assign(Noise=intervals(noise)),
)
optional = next(each for each in fits.values() if each.parts[0].never)
if optional.converged:
    never = optional.row("onset", "never")
    run.say(
        f"Allowed for, the share who never calcify is {never['estimate']:.1%} ({never['lower']:.1%} to {never['upper']:.1%})."
    )

# %% tags=["book-only", "section:sensitivity", "hide-input"]
once, rows = lhm.read_cohort(cohort.visits.drop_duplicates("id").head(400), age="age"), []
for mean in (0.1, 0.3, 1.0):
    each = study.fit(once, priors=Priors(noise=mean))
    names = [("scan", "noise"), ("doubling_time", "sd of log"), ("onset", "mean")]
    rows.append([f"{mean:g}", *intervals(pd.DataFrame(each.row(*name) for name in names))])
run.show(
    pd.DataFrame(
        rows, columns=["Prior mean of the noise", "Noise", "SD of log doubling time", "Mean onset"]
    ),
    "The clinic's repeat scans measure the noise, so above the priors hardly matter. Here are 400 first "
    "scans alone. The noise and the SD are both 0.1, but are now poorly known. Mean onset hardly depends on them.",
)

# %% [markdown] tags=["book-only", "section:experiment"]
# ## The paper's experiment
#
# Beheim simulated 540 studies: 360 with one scan of each of 20 to 1,000 people, and 180 with a scan
# every year of 1 to 20 people. They differ in how much sex matters, in how much people differ, and
# in the priors. First, does our simulator make his people?

# %% tags=["book-only", "section:experiment", "hide-input"]
rng = run.rng("table II")
made = [settings.simulate(rng) for settings, _ in paper_studies()]
scans, everyone = (pd.concat(each, keys=range(len(made))) for each in zip(*made, strict=True))
measures = {
    "Mean onset (years)": (49.9, everyone["true_onset"], "mean"),
    "SD of onset": (10.3, everyone["true_onset"], "std"),
    "Mean doubling time (years)": (5.0, everyone["true_doubling_time"], "mean"),
    "SD of doubling time": (1.1, everyone["true_doubling_time"], "std"),
    "Scans that are zero (%)": (42.9, 100.0 * (scans["cac"] == 0), "mean"),
}
rows = [("People", 113_760, len(everyone)), ("Scans", 268_200, len(scans))]
for name, (paper, values, how) in measures.items():
    # The jackknife over twenty batches of studies gives the error of each figure.
    batch = values.index.get_level_values(0) % 20
    error = np.sqrt(19) * np.std([values[batch != k].agg(how) for k in range(20)])
    limits = {"tolerance": 3 * np.sqrt(2) * error + 0.05, "basis": "3 combined SEs, and rounding"}
    checks.add(f"Table II: {name.lower()}", "paper", expected=paper, ours=values.agg(how), **limits)
    rows.append((name, paper, values.agg(how)))
run.table(
    "table_ii",
    pd.DataFrame(rows, columns=["Figure", "Paper", "Ours"], dtype=object),
    "The paper's Table II.",
)

# %% [markdown] tags=["book-only", "section:experiment"]
# Each study is fitted by all eight models under the paper's priors, and by the censored model again
# under our wide defaults. A model's **bias** is its mean error over people, averaged over the
# studies. The hurdle model's two halves share nothing, so we score it from the fits of those halves.

# %% tags=["book-only", "section:experiment"]
small = [each for each in paper_studies(1) if each[0].people in (1, 20, 50)]
grid = run.by_size(small[2::11], small[::3], paper_studies())
live = experiments.paper_experiment(grid, study.seed, run.store)
experiment = run.kept("experiment", lambda: live)

# %% tags=["book-only", "section:experiment", "hide-input"]
biases = tables.biases(experiment)
run.save("biases", biases)
source = "All 540 studies, kept from lhm run calcium --size paper."
for design, label in [("cross", "One scan each"), ("long", "A scan every year")]:
    run.show(
        tables.beside_table_iv(biases, design),
        f"{label}: bias in years (standard error), beside the paper's Table IV. {source}",
    )
run.show(
    tables.beside_table_iv(biases, "cross", by_sex=True),
    "One scan each: bias in the difference between the sexes.",
)
fitted, lost, regressions = tables.losses(experiment)
run.say(
    f"Of {fitted:,} sampled fits, {lost} did not converge. The author's code drops 701 of 2,160.",
    f"Another {regressions} regressions gave no estimate. Like the author, we leave ln(CAC > 0) out where",
    "20 people had one scan each. No other result is dropped.",
)

# %% tags=["book-only", "section:experiment", "hide-input"]
compared = biases.dropna(subset="z").query("measure in ['onset', 'doubling_time']")
apart = compared.eval("design == 'cross' and model in ['log_positive_i', 'hurdle']")
for (design, measure), rows in compared[~apart].groupby(["design", "measure"]):
    name = f"Table IV, {design}: {measure.replace('_', ' ')}, worst of {len(rows)} in combined SEs"
    checks.add(
        name, "paper", expected=0, ours=rows["z"].abs().max(), tolerance=3, basis="set beforehand"
    )
checks.add(
    "Sampled fits lost (%)",
    "truth",
    expected=0,
    ours=100 * lost / fitted,
    tolerance=2,
    basis="set beforehand",
)
default = biases.query("model == 'censored' and design == 'cross'").set_index("measure")["bias"]
for measure, target in [("onset", 0.5), ("doubling_time", 0.15)]:
    name = f"Censored model, one scan each: bias of {measure.replace('_', ' ')}"
    checks.add(
        name, "truth", expected=0, ours=default[measure], tolerance=target, basis="set beforehand"
    )
covered = tables.default_coverage(experiment)
run.table(
    "coverage",
    covered,
    "How often the censored model's 95% interval held the true mean (Monte Carlo error).",
    tables.shown_coverage,
)
checks.covers("Censored model's two means", covered)

# %% tags=["book-only", "section:experiment", "hide-input"]
if size != "paper":
    fitted, lost, _ = tables.losses(live)
    caption = f"This build's own small grid of {len(grid)} studies, for those with one scan each. Of {fitted} sampled fits, {lost} failed."
    run.show(tables.beside_table_iv(tables.biases(live), "cross"), caption)
    errors = live.query("model == 'censored'")["onset"]
    limits = {"tolerance": 3, "basis": "wide, as the studies are few", "sampled": True}
    checks.add(
        "Live grid: censored model's bias of onset",
        "truth",
        expected=0,
        ours=errors.mean(skipna=False),
        **limits,
    )

# %% [markdown] tags=["book-only", "section:experiment"]
# ### Two rows that differ, and why
#
# With one scan each, the hurdle model and its growth half are more biased for us than in the paper.
# We kept nearly every fit, where the author had to drop a third. Were his losses a random third? To
# see, we fit the studies of 100 people in his way: by NUTS, with two parameters for each person.

# %% tags=["book-only", "section:experiment", "hide-input"]
plain = run.kept("survivors", lambda: survivors.plain_fits(paper_studies(), study.seed, run.store))
ours = experiment.query("design == 'cross' and model == 'log_positive_i'")
groups = {"Ours, all": ours, "Plain, all": plain}
groups |= {
    f"Plain, R-hat at most {most}": plain[plain["r_hat"] <= most] for most in (1.5, 1.2, 1.05)
}
run.show(
    tables.group_biases(groups),
    "The growth half's bias in years (standard error). The paper has -5.9 (0.3) and 1.1 (0.1). Kept from lhm run calcium --size paper.",
)
failing = (plain["r_hat"] > 1.05).groupby(plain["priors"]).mean()
run.say(
    "They are not random. Kept whole, the plain fits agree with ours. The more that are dropped, the",
    "smaller the bias looks, because the most biased fits are those that fail: at an R-hat of 1.05,",
    f"{failing['regularizing']:.0%} under the regularizing priors, and {failing['simulation']:.0%} under those that know the truth.",
)
run.say(
    "The paper's figures lie between keeping every fit and keeping only the good ones. So dropped fits",
    "can account for the gap, though we do not know which the author lost, and cannot show that they do.",
    "Scoring only the people with a positive scan cannot: the bias of doubling time would still be",
    f"{ours['doubling_time_if_positive'].mean():.2f}. Our four figures are up to {compared[apart]['z'].abs().max():.1f} combined standard",
    "errors from the paper's, and the validation table leaves them out of its Table IV rows.",
)
for part in ("onset", "doubling_time"):
    same, theirs = ours.query("people == 100")[part], plain[part]
    limits = {"tolerance": 3 * np.hypot(same.sem(), theirs.sem()), "basis": "3 combined SEs"}
    name = f"Growth half's bias of {part.replace('_', ' ')}, against all the plain fits"
    checks.add(name, "reference", expected=theirs.mean(), ours=same.mean(), **limits)

# %% [markdown] tags=["book-only", "section:stresses"]
# ## Where the model breaks
#
# The experiment is kind to our model, because the model is the simulator. So now we break the
# simulator, one assumption at a time, in cohorts of 500 people with one scan each.

# %% tags=["book-only", "section:stresses", "hide-input"]
stresses = run.kept("stresses", lambda: experiments.stress_experiment(20, study.seed, run.store))
run.show(
    tables.stresses(stresses),
    "The default fit's bias in years (standard error), and how many 95% intervals held the truth. "
    "Kept from lhm run calcium --size paper.",
)
bias = stresses.groupby("scenario")[["onset_mean", "doubling_time_mean"]].mean().abs()
broken = bias[(bias["onset_mean"] > 1) | (bias["doubling_time_mean"] > 0.25)].index
run.say(
    f"The bias passes a year for onset, or a quarter of one for doubling time, with: {'; '.join(broken).lower()}."
)

# %% [markdown] tags=["book-only", "section:stresses"]
# People who never calcify do little harm to the two means, even undeclared, because the model takes
# them for false zeros. The means then describe those who do calcify. But the forecast for anyone with
# a zero would be wrong, so such a fit withholds it: see Exercise 3. Repeat scans do not let them pass
# for false zeros, and then it is the predictive check of the oldest fifth that warns.

# %% [markdown] tags=["book-only"]
# ## Where we differ from the paper
#
# The growth model, the diagnosis of the usual regressions, and the idea of linking the zeros to the
# onset are all Beheim's. We take that idea one step further.
#
# | | The paper | Our default | Why |
# |---|---|---|---|
# | A zero | Informs a logit that onset is drawn from | Says that onset is later, unless it is false | The linked model counts onset twice, and lets a person with a zero have begun already |
# | People's effects | Sampled, two or three each | Integrated out | Their funnels are what stops a sampler converging |
# | Spread of onset | A logistic and a normal part | One total | The data can hardly tell the two apart |
# | Priors | Centred on the simulation's truth | Wide | A user does not know the truth |
# | Regressions | Means of ratios over draws of the coefficients | Ratios of the estimates, with Firth's penalty in the logit | A ratio's mean need not exist, and age can separate one person's scans |
#
# `as_published: true` in a study file gives the linked model under the paper's regularizing priors.

# %% [markdown] tags=["book-only"]
# ## Validation
#
# A **truth** row recovers what was simulated, a **paper** row reproduces a published figure, and a
# **reference** row agrees with other software. If a row fails, the book does not build. The tests also compare the likelihood with a brute-force sum,
# and the posterior with a plain PyMC model.

# %% tags=["book-only", "nbval-check-output", "hide-input"]
checks

# %% tags=["book-only", "hide-input"]
run.save("validation", checks.frame())
checks.require_pass()

# %% [markdown] tags=["book-only", "section:exercises"]
# ## Exercises
#
# **1. Two patients.** Two men are scanned at 55 and 60. One scores 0 and 0, and the other 20 and 45.
# Use the clinic's fit to advise each.

# %% tags=["solution", "section:exercises"]
fit = lhm.fit_calcium(cohort, "cac", "male")
two = pd.DataFrame({"id": [1, 1, 2, 2], "male": 1, "age": [55, 60] * 2, "cac": [0, 0, 20, 45]})
two = lhm.read_cohort(two, id="id", age="age")
second, risk = fit.predict_people(two).iloc[[1]], fit.predict_conversion(two)
run.say(
    f"The first has a {risk['risk'].item():.0%} chance of an onset by 65. The second began at about",
    f"{intervals(second, 'onset', 'onset_lower', 'onset_upper')[0]}, and his score doubles every",
    f"{intervals(second, 'doubling_time', 'doubling_time_lower', 'doubling_time_upper')[0]} years.",
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **2. Spend a budget.** You can pay for 600 scans. Is it better to scan 600 people once, or 200
# people three times? Use `replace(CLINIC, people=..., scans=...)`.

# %% tags=["solution", "section:exercises"]
designs = {"600 once": (600, "one"), "200 three times": (200, "three")}
fits = {
    label: lhm.fit_calcium(
        simulated(replace(CLINIC, people=count, scans=scans), label), "cac", "male"
    )
    for label, (count, scans) in designs.items()
}
noise = pd.DataFrame(each.row("scan", "noise") for each in fits.values())
run.show(
    tables.two_means(tables.side_by_side(fits), "Design").assign(Noise=intervals(noise)),
    "The true noise is 0.1.",
)
run.say(
    "Compare the widths. Repeat scans measure growth and noise directly; only more people show more onsets."
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **3. Break an assumption.** Let 15% of people never calcify. What does the default fit say, and
# would the predictive checks have warned you?

# %% tags=["solution", "section:exercises"]
spared = simulated(Growth(800, population=(0, -0.7, 0.5), sex_sd=(0, 0), never=0.15), "3")
fits = {"Default": study.fit(spared, covariates=[])}
fits["never=True"] = study.fit(spared, covariates=[], never=True)
run.show(tables.two_means(tables.side_by_side(fits), "Fit"), "The truth is 50 and 5.0.")
oldest = predictive_checks(fits["Default"]).iloc[1]
run.say(
    f"In the oldest fifth, {oldest['observed']:.0%} of scans are zero, and the default fit expects",
    f"{oldest['expected']:.0%}. With one scan each, a false zero and a person who never calcifies look",
    "alike, so the fit can explain those zeros away. That is why it watches its own rate of them.",
    fits["Default"].excess_zeros,
)

# %% [markdown] tags=["book-only", "section:exercises"]
# **4. Another scanner.** Suppose that deposits first show at a score of 10. Fit as if they showed at
# 1, and find the check that gives it away.

# %% tags=["solution", "section:exercises"]
coarse = simulated(Growth(500, population=(0, -0.7, 0.5), sex_sd=(0, 0), onset_score=10), "4")
fits = {
    f"onset_score={value}": lhm.fit_calcium(coarse, "cac", onset_score=value) for value in (1, 10)
}
run.show(tables.two_means(tables.side_by_side(fits), "Fit"), "The truth is 50 and 5.0.")
low = predictive_checks(fits["onset_score=1"]).iloc[2]
run.say(
    f"A tenth of positive scores are under {low['observed']:.1f}, where the wrong fit expects {low['expected']:.1f}."
)

# %% [markdown] tags=["book-only"]
# ## On your own data
#
# Write a study file that names your columns. With one scan each, `id` can be left out.
#
# ```yaml
# data: scans.csv
# columns: {id: patient, age: age_at_scan}
# score: agatston
# covariates: [sex, smoker]
# ```
#
# Then `lhm run calcium study.yml --out results` fits the model, checks it, and saves each person's
# estimates. The book's page *The calcium models* gives every option.
