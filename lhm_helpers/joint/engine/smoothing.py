"""Choosing how smooth a spline baseline is.

The penalty is a normal prior on the spline's bends, whose precision is the smoothing. It is chosen
to maximise the marginal likelihood, with the log-likelihood taken to be quadratic about the
present point (Wood 2011, JRSS B 73:3).
"""

from dataclasses import replace

import numpy as np

from lhm_helpers.joint.engine.baseline import Curves, penalised
from lhm_helpers.joint.engine.shapes import Spline
from lhm_helpers.numerics.newton import Local

# From bends of about 3 in the log hazard, to a line that is straight for any purpose.
_CHOICES = np.geomspace(0.1, 1e5, 121)


def resmoothed(baseline: Curves, point: np.ndarray, local: Local) -> tuple[Curves, Local]:
    """The baseline with the best smoothing for each cause in turn, and `local` to match."""
    size = len(point) - len(baseline.penalty)
    places = baseline.by_cause(np.arange(size, len(point)))
    for cause, shape in enumerate(baseline.shapes):
        assert isinstance(shape, Spline)
        unit = np.eye(len(point))
        bends = np.vstack([shape.bends @ unit[own] for own in places[cause]])
        solved = np.linalg.solve(-local.hessian, bends.T)
        variance, axes = np.linalg.eigh(bends @ solved)
        if variance.min() <= 0:
            continue
        # Along each axis the data alone gives the log-likelihood pull * x - information * x^2 / 2.
        pull = axes.T @ (bends @ point + local.gradient @ solved) / variance
        precision = np.maximum(1 / variance - baseline.smoothing[cause], 0.0) + _CHOICES[:, None]
        evidence = (np.log(_CHOICES[:, None] / precision) + pull**2 / precision).sum(axis=1)
        smoothing = list(baseline.smoothing)
        smoothing[cause] = float(_CHOICES[evidence.argmax()])
        chosen = replace(baseline, smoothing=tuple(smoothing))
        baseline, local = chosen, penalised(local, point[size:], chosen.penalty - baseline.penalty)
    return baseline, local
