"""Speed of the pooled model: python benchmarks/pooling.py full|peer|sweeps.

Run it on an idle machine.

full: the 23,299 women with seven markers, to convergence. peer: a tenth of them, beside the PyMC
model under nutpie, whose compile time is left out. sweeps: one sweep's time as the people double.
"""

import sys
import threading
import time
from functools import partial

import numpy as np
import nutpie
import psutil
import xarray as xr
from clock import least_effective_size, timed
from threadpoolctl import threadpool_limits

import lhm_helpers as lhm
from lhm_helpers.chapters.pooling.experiments import pooled
from lhm_helpers.pooling.fit import prepare
from lhm_helpers.pooling.fitted import reported
from lhm_helpers.pooling.plain import plain_model
from lhm_helpers.pooling.sweep import POPULATION, Sampler
from lhm_helpers.synthetic.lifespan import LOGGED, MARKERS, Lifespan

MODEL = {"markers": MARKERS, "covariates": "black + education", "trends": "born", "log": LOGGED}


def women(fraction: float) -> lhm.Cohort:
    return pooled(Lifespan(fraction=fraction).simulate(0))


def full() -> None:
    peak, me = [0], psutil.Process()

    def watch() -> None:
        while True:
            peak.append(sum(each.memory_info().rss for each in [me, *me.children(recursive=True)]))
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()
    seconds, fit = timed(partial(lhm.fit_pooled, women(1), **MODEL))
    print(
        f"{seconds / 60:.1f} minutes, {max(peak) / 1e9:.1f} GB with the workers, "
        f"{fit.sweeps} sweeps, {fit.diagnostics}"
    )


def peer() -> None:
    seconds, fit = timed(partial(lhm.fit_pooled, women(0.1), **MODEL))
    ours = least_effective_size(fit.idata) / seconds
    print(f"Ours: {seconds:.0f} s, {fit.diagnostics}, {ours:.2f} a second", flush=True)
    compiled = nutpie.compile_pymc_model(
        plain_model(fit.model, fit.scaling, fit.sample.cohort), var_names=POPULATION
    )
    options = {
        "tune": 150,
        "draws": 100,
        "chains": 2,
        "cores": 2,
        "maxdepth": 8,
        "seed": 0,
        "progress_bar": False,
    }
    seconds, plain = timed(partial(nutpie.sample, compiled, **options))
    draws = {name: plain["posterior"][name].to_numpy() for name in POPULATION}
    size = least_effective_size(
        xr.DataTree.from_dict({"posterior": reported(fit.model, fit.scaling, draws)})
    )
    steps = [
        int(plain[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats")
    ]
    kept = seconds * steps[1] / sum(steps)
    print(
        f"PyMC: {seconds:.0f} s, of which {kept:.0f} after tuning, for "
        f"an effective size of {size:.1f}"
    )
    print(f"{ours * seconds / size:.0f}x, or {ours * kept / size:.0f}x if its tuning is free")


def sweeps() -> None:
    for fraction in (0.25, 0.5, 1, 2):
        sample, scaling, model = prepare(women(fraction), **MODEL)
        sampler = Sampler(model, scaling.arrays(model, sample.cohort), np.random.default_rng(0))
        state = sampler.start()
        with threadpool_limits(1):
            each = [timed(partial(sampler.sweep, state), time.process_time)[0] for _ in range(15)]
        print(f"{len(sample.people):,} people: {1000 * np.median(each):.0f} ms a sweep")


if __name__ == "__main__":
    {"full": full, "peer": peer, "sweeps": sweeps}[sys.argv[1]]()
