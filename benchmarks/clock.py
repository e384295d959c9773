"""Timing, for every benchmark."""

import time
from collections.abc import Callable
from typing import Any


def timed(
    work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    began = clock()
    result = work()
    return clock() - began, result


def least_effective_size(idata: Any, names: list[str] | None = None) -> float:
    """The bulk effective size of the worst of these variables, or of them all."""
    # Imported here, so that it does not count in the other benchmarks' memory.
    import arviz as az

    sizes = az.ess(idata, var_names=names)
    return min(float(each.min()) for each in sizes.data_vars.values())
