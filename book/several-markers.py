# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Several markers at once
#
# Is blood pressure linked to stroke, given cholesterol and treatment? A model of one marker cannot
# say. This guide puts several markers in one hazard. It builds on [the joint
# chapter](../notebooks/joint), and [The joint models](#several) lists the options and the limits.
#
# Each marker $k$ has its own trajectory $m_{ik}(t)$ for person $i$. The random effects of all the
# markers are correlated, and the log hazard adds up their associations:
#
# $$ h_i(t) = h_0(t) \exp\Big\{ w_i^\top \gamma + \sum_k \alpha_k \, m_{ik}(t) \Big\} $$
#
# So $\alpha_k$ compares people who differ in marker $k$, and are alike in the others. The markers
# need not be measured at the same visits.
#
# ## A harmless marker can look harmful
#
# In this simulated cohort `y1` raises the hazard. `y2` does nothing, but people who are high in one
# tend to be high in the other. We fit each alone, and then give `fit_joint` a list of formulas.

# %%
import matplotlib.pyplot as plt
from IPython.display import display

import lhm_helpers as lhm

lhm.use_style()
roles = {"id": "id", "time": "time", "event_time": "event_time", "event": "event"}

simulator = lhm.synthetic.SeveralMarkers(families=("normal", "normal"), value=(0.6, 0.0))
cohort = lhm.read_cohort(simulator.simulate(seed=0), **roles)
alone = lhm.scan_markers(cohort, ["y1", "y2"], "time", hazard="age", jobs=1)
together = lhm.fit_joint(cohort, ["y1 ~ time", "y2 ~ time"], hazard="age")
together.beside_scan(alone)

# %% [markdown]
# Alone, `y2` stands in for `y1`. Together, its interval holds 1, which is the truth. Adjusting for
# the latest *measurement* of `y1` would not do this fully, because that has error and so leaves
# some of `y1` unadjusted for.
#
# ## Three markers in a liver trial
#
# The Mayo Clinic followed 312 people with primary biliary cholangitis (Murtaugh et al. 1994,
# *Hepatology* 20:126). Bilirubin, albumin and prothrombin time each reflect a part of what the
# liver does.

# %%
pbc = lhm.read_cohort(lhm.public_data.pbc(), **roles)
markers = ["log_bili", "albumin", "log_protime"]
formulas = [f"{name} ~ time" for name in markers]

liver = lhm.fit_joint(pbc, formulas, hazard="age + female")
liver.beside_scan(lhm.scan_markers(pbc, markers, "time", hazard="age + female", jobs=1))

# %% [markdown]
# Each ratio moves towards 1 once the others are allowed for, since all three follow one disease.
# The checks say what the model gets wrong.

# %%
liver.checks()

# %% [markdown]
# Prothrombin time has a few very high values, which normal errors cannot explain. Student's $t$
# errors can. We also ask whether errors are shared, as they are when a patient has a bad week. The
# AIC is lower for a better model.

# %%
shared = lhm.fit_joint(pbc, formulas, hazard="age + female", errors="correlated")
robust = lhm.fit_joint(pbc, formulas, hazard="age + female", family={"log_protime": "t"})
display(lhm.compare_fits(liver, shared), lhm.compare_fits(liver, robust))

# %%
fits = {"Normal": liver, "Correlated errors": shared, "t errors": robust}
lhm.side_by_side(fits, [("association", f"{name} value") for name in markers])

# %% [markdown]
# Both fit better, and $t$ errors by far. The associations of bilirubin and albumin hardly move.
# That of prothrombin time is uncertain in every version, so a paper should not rest on any one of
# them.
#
# ## A count, and a yes/no marker
#
# `platelet` is a count, and `spiders` says whether the skin shows spider naevi. A count's
# trajectory is the log of its mean, and a yes/no marker's is its log odds. The association is per
# unit of those. A yes/no value says little, so we give that marker only a random intercept.

# %%
mixed = lhm.fit_joint(
    pbc,
    ["log_bili ~ time", "platelet ~ time", "spiders ~ time"],
    hazard="age + female",
    family={"platelet": "negative_binomial", "spiders": "binary"},
    random={"spiders": "intercept"},
)
mixed.plot_trajectories(time_unit="years")
plt.show()
mixed.hazard_ratios()

# %% [markdown]
# ## Medication: a covariate, or a marker?
#
# In this simulated cohort a high reading of blood pressure may start a drug. The drug lowers the
# pressure, and also lowers the hazard directly. Pressure raises the hazard. Cholesterol (`ldl`)
# goes with pressure, but is harmless.
#
# There are two ways to allow for the drug. As a **covariate** it is taken as given, and its
# coefficient compares being on it with being off it. As a **marker** it has a trajectory of its
# own, which is a person's log odds of being treated.

# %%
clinic = lhm.synthetic.Treated(people=1000)
cohort = lhm.read_cohort(clinic.simulate(seed=0), **roles)

covariate = lhm.fit_joint(cohort, ["sbp ~ time + treated", "ldl ~ time"], hazard="age + treated")
marker = lhm.fit_joint(
    cohort,
    ["sbp ~ time", "ldl ~ time", "treated ~ time"],
    hazard="age",
    random={"treated": "intercept"},
)
rows = [("association", f"{name} value") for name in ("sbp", "ldl", "treated")]
truth = {
    rows[0]: clinic.value,
    rows[1]: clinic.ldl_value,
    ("hazard", "treated"): clinic.hazard_treated,
}
fits = {"Drug as a covariate": covariate, "Drug as a marker": marker}
lhm.side_by_side(fits, [*rows, ("hazard", "treated")], truth)

# %% [markdown]
# The cohort was drawn from the first model, so only that one has a truth to recover. In the second,
# the drug's association is per unit of log odds, and is not the effect of taking it. In real data
# neither is a causal effect, since doctors treat people for reasons that the data may not hold.
#
# The marker form has one thing that the covariate form lacks: it forecasts who will be treated. A
# prediction from the covariate form holds each person's treatment at its last value.

# %%
forecast = marker.predict_marker(cohort, landmark=3, times=[4, 6, 8])
forecast.pivot_table("estimate", "time", "marker").round(2)

# %% [markdown]
# These are means over the people at risk at year 3. For `treated` the forecast is a chance.
#
# ## In a study file
#
# `together` names the markers of one model. The report then gives its hazard ratios, checks and
# risks. It turns on correlated errors if the residuals call for them.
#
# ```yaml
# markers: [bili, albumin, spiders]
# together: [bili, albumin, spiders]
# transform: {bili: log}
# random: {spiders: intercept}
# ```
