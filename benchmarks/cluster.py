"""A scan of 1,000 markers on one Dask worker and on two: python benchmarks/cluster.py.

The workers are processes on this machine, with one thread each. Run it on an idle machine.
"""

from functools import partial

import numpy as np
import pandas as pd
from clock import timed
from distributed import LocalCluster

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic.one_marker import OneMarker

if __name__ == "__main__":
    visits = OneMarker(people=300).simulate(0)
    noise = np.random.default_rng(0).normal(0, 0.5, (len(visits), 1000))
    markers = pd.DataFrame(visits[["y"]].to_numpy() + noise, visits.index).add_prefix("marker_")
    scan = partial(
        lhm.scan_markers,
        standard_cohort(visits.join(markers)),
        covariates="time + age",
        hazard="age",
    )
    seconds, tables = {}, {}
    for workers in (1, 2):
        options = {
            "n_workers": workers,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        with LocalCluster(**options) as cluster, lhm.use_scheduler(cluster.scheduler_address):
            scan(list(markers)[:10])
            seconds[workers], tables[workers] = timed(partial(scan, list(markers)))
        print(
            f"Workers: {workers}, {seconds[workers]:.1f} s, "
            f"{(tables[workers]['status'] == 'ok').sum()} converged"
        )
    print(f"{seconds[1] / seconds[2]:.2f}x. The tables are equal: {tables[1].equals(tables[2])}")
