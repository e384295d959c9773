"""Whether the joint chapter's intervals and tests keep their error rates, in simulated cohorts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom
from statsmodels.stats.multitest import multipletests

from lhm_helpers.joint.fit import fit_joint, fit_shared_effects
from lhm_helpers.joint.process.fit import fit_stochastic_process
from lhm_helpers.joint.process.hypotheses import MEANINGS
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.synthetic.process import Process
from lhm_helpers.synthetic.several_markers import SeveralMarkers
from lhm_helpers.synthetic.treated import Treated
from lhm_helpers.tasks import Store, map_tasks
from lhm_helpers.validation.trials import Trial

LEVEL = 0.05
_TERMS: dict[str, Any] = {"formula": "y ~ time + age + male", "hazard": "age + male"}


def _process(simulator: Process) -> Trial:
    model = partial(fit_stochastic_process, marker="y", by="male", hazard="male + smoker")
    return Trial(simulator, model, {"age_at_entry": "age_at_entry"})


_JOINT = partial(fit_joint, **_TERMS)
_HARDER = Trial(
    OneMarker(late=0.6, value=0.3, slope=2, sd_slope=0.3, competing_rate=0.02, competing_value=0.2),
    partial(_JOINT, association=["value", "slope"]),
    {"event_value": 1, "competing_value": 2},
)
_SHARED = Trial(
    OneMarker(value=0, own_intercept=0.8, own_slope=0.5, rate=0.04),
    partial(fit_shared_effects, **_TERMS, random="slope"),
)
_NOISY = _process(Process(visits=5, gap=3, measurement_error=0.3))
_TREATED = Trial(
    Treated(people=1000), partial(fit_joint, formula="sbp ~ time + treated", hazard="age + treated")
)


def _several(simulator: SeveralMarkers) -> Trial:
    families = {f"y{k + 1}": family for k, family in enumerate(simulator.families)}
    random = {name: "intercept" for name, family in families.items() if family == "binary"}
    formulas = [f"{name} ~ time" for name in families]
    model = partial(fit_joint, formula=formulas, hazard="age", family=families, random=random)
    return Trial(simulator, model)


_MIXED = SeveralMarkers(people=500, families=("normal", "poisson", "binary"), value=(0.5, 0.4, 0.2))
# Sixteen random effects, which two visits cannot determine, so their covariance has its penalty.
_MANY = SeveralMarkers(
    people=1000, families=("normal",) * 8, value=(0.5, -0.4, 0.2, *[0.0] * 5), visits=2, gap=5
)
# Each with its number of cohorts. Together they take about an hour of one core.
TRIALS = {
    "Joint": (Trial(OneMarker(), _JOINT), 1000),
    "Joint, with late entry, a slope and a competing event": (_HARDER, 1000),
    "Joint, with a drug that a high reading starts": (_TREATED, 400),
    "Three normal markers": (_several(SeveralMarkers(people=500)), 400),
    "A normal marker, a count and a yes/no marker": (_several(_MIXED), 200),
    "Eight normal markers at two visits": (_several(_MANY), 200),
    "Shared effects": (_SHARED, 1000),
    "Process": (_process(Process()), 330),
    "Process, with measurement error": (_NOISY, 240),
}

# A U-shape around the equilibrium, the same at every age and in both sexes.
_STILL = Process(
    people=1000,
    a=(-0.12, 0, 0),
    b=(0.45, 0, 0),
    f0=(0.5, 0, 0),
    f1=(0.5, 0, 0),
    Q=(0.012, 0, 0),
)
# Each kind of cohort, the tests whose nulls are judged in it, and how many cohorts. These too
# take about 45 minutes.
NULLS = {
    "With a U-shape": (_process(_STILL), [name for name in MEANINGS if name != "Qzero"], 250),
    "Without a U-shape": (_process(replace(_STILL, Q=(0, 0, 0))), list(MEANINGS), 110),
}


def _p_values(trial: Trial, _: int, rng: np.random.Generator) -> dict[str, float]:
    fit = trial.fit(rng)
    return fit.tests(jobs=1).set_index("test")["p"].to_dict() if fit.converged else {}


def sizes(p: pd.DataFrame) -> pd.DataFrame:
    """For each column of p values from true nulls: its `size`, and whether that `holds`.

    It holds unless it is significantly over 5%, by a binomial test with Holm's adjustment. A gap is
    a fit that gave no p value. Those are counted in `failed`, and are not taken as acceptances.
    """
    rejected, tested = (p < LEVEL).sum(), p.count()
    size = rejected / tested
    chance = multipletests(binom.sf(rejected - 1, tested, LEVEL), method="holm")[1]
    table = pd.DataFrame({"cohorts": len(p), "failed": len(p) - tested, "size": size})
    table = table.assign(se=np.sqrt(size * (1 - size) / tested), p=chance)
    return table.assign(holds=(chance >= 0.05) & (tested > 0)).rename_axis("test").reset_index()


def process_test_sizes(seed: int, store: Store) -> pd.DataFrame:
    """`sizes` in each kind of cohort in `NULLS`."""
    tables = []
    for name, (trial, tests, cohorts) in NULLS.items():
        found = map_tasks(_p_values, trial, range(cohorts), label=name, seed=seed, store=store)
        table = sizes(pd.DataFrame(found, columns=tests, dtype=float))
        tables.append(table.assign(kind=name, people=trial.simulator.people))
    return pd.concat(tables, ignore_index=True)
