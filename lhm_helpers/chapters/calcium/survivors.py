"""Which fits are lost when a model is sampled as in the paper, with parameters for each person."""

from functools import cache
from typing import Any

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from lhm_helpers.calcium.priors import Priors
from lhm_helpers.calcium.scans import decades, years
from lhm_helpers.synthetic.calcium import Growth
from lhm_helpers.tasks import Store, map_tasks

PEOPLE = 100


@cache
def _compiled() -> Any:
    """The paper's ln(CAC > 0) model with a line for each person, who has one scan."""
    with pm.Model() as model:
        time, y, positive, male = (
            pm.Data(name, np.ones(PEOPLE)) for name in ("time", "y", "positive", "male")
        )
        prior = pm.Data("prior", np.ones((2, 4)))
        own = []
        for k, name in enumerate(["onset", "log_doubling"]):
            centre = pm.Normal(f"{name}_centre", prior[k, 0], prior[k, 1])
            by_sex = pm.Exponential(f"{name}_sex_sd", scale=prior[k, 2]) * pm.Normal(
                f"{name}_sex", shape=2
            )
            by_person = pm.Exponential(f"{name}_sd", scale=prior[k, 3]) * pm.Normal(
                f"{name}_own", shape=PEOPLE
            )
            own.append(
                pm.Deterministic(
                    name, centre + (1 - male) * by_sex[0] + male * by_sex[1] + by_person
                )
            )
        curve = np.log(2) / pm.math.exp(own[1]) * (time - own[0])
        pm.Potential(
            "scans",
            (
                positive * pm.logp(pm.Normal.dist(curve, pm.Exponential("noise", scale=0.1)), y)
            ).sum(),
        )
    return nutpie.compile_pymc_model(model)


def _plain_fit(_: None, item: tuple[Growth, str], rng: np.random.Generator) -> dict[str, Any]:
    study, name = item
    scans, truth = study.simulate(rng)
    priors = (
        Priors.simulation(study.sex_sd, study.person_sd)
        if name == "simulation"
        else Priors.regularizing()
    )
    positive = scans["cac"].to_numpy() > 0
    model = _compiled().with_data(
        time=decades(scans["age"].to_numpy()),
        y=np.log(np.where(positive, scans["cac"], 1)),
        positive=1.0 * positive,
        male=scans["male"].to_numpy(float),
        prior=np.column_stack([[priors.onset, priors.doubling], priors.effects, priors.person]),
    )
    seed = int(rng.integers(2**31))
    draws = nutpie.sample(
        model, chains=4, cores=1, seed=seed, save_warmup=False, progress_bar=False
    )["posterior"]
    r_hat = max(
        np.max(array_stats.rhat(draws[each].to_numpy(), chain_axis=0, draw_axis=1))
        for each in draws.data_vars
    )
    return {
        "priors": name,
        "r_hat": r_hat,
        "onset": years(draws["onset"].to_numpy()).mean() - truth["true_onset"].mean(),
        "doubling_time": 10 * np.exp(draws["log_doubling"].to_numpy()).mean()
        - truth["true_doubling_time"].mean(),
    }


def plain_fits(studies: list[tuple[Growth, str]], seed: int, store: Store) -> pd.DataFrame:
    """For each study here of 100 people: its greatest R-hat, and its errors in years."""
    chosen = [each for each in studies if each[0].people == PEOPLE]
    return pd.DataFrame(
        map_tasks(_plain_fit, None, chosen, label="Plain fits", seed=seed, store=store)
    )
