"""Speed of the calcium models: python benchmarks/calcium.py [experiment].

Run it on an idle machine. The peer is the same model in PyMC, with parameters for each person,
under nutpie. Its compile time is left out. `experiment` times the paper's 540 studies instead.
"""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import nutpie
from clock import least_effective_size, timed

import lhm_helpers as lhm
from lhm_helpers.calcium.plain import plain_model
from lhm_helpers.chapters.calcium.experiments import paper_experiment
from lhm_helpers.synthetic.calcium import CLINIC, paper_studies

SHARED = ["onset_mean", "doubling_time_mean", "doubling_time_log_sd", "noise"]


def fit_to(people: int, scans: Any) -> tuple[float, Any]:
    cohort = lhm.read_cohort(
        replace(CLINIC, people=people, scans=scans).simulate(0)[0], id="id", age="age"
    )
    return timed(partial(lhm.fit_calcium, cohort, "cac", "male"))


if __name__ == "__main__" and sys.argv[1:] == ["experiment"]:
    seconds, _ = timed(partial(paper_experiment, paper_studies(), 0, None))
    print(f"540 studies: {seconds / 60:.1f} minutes")
elif __name__ == "__main__":
    fit_to(20, "one")
    for people, scans in [(1000, "one"), (1000, "mixed"), (7000, "three")]:
        seconds, fit = fit_to(people, scans)
        print(f"{people:,} people, {scans}: {seconds:.1f} s, {fit.diagnostics}", flush=True)
        if people == 1000:
            compiled = nutpie.compile_pymc_model(
                plain_model(fit.scans, fit.parts[0].onset.scaled()), var_names=SHARED
            )
            theirs, plain = timed(
                partial(nutpie.sample, compiled, chains=4, cores=2, seed=0, progress_bar=False)
            )
            rates = [
                least_effective_size(fit.idata, SHARED) / seconds,
                least_effective_size(plain, SHARED) / theirs,
            ]
            divergences = int(plain["sample_stats"]["diverging"].sum())
            print(
                f"  Effective draws a second: {rates[0]:.1f}, against {rates[1]:.2f} in "
                f"{theirs:.0f} s with {divergences} divergences: {rates[0] / rates[1]:.0f}x",
                flush=True,
            )
