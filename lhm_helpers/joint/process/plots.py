"""Figures for the process model."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lhm_helpers.cohort.privacy import is_small, rounded_inwards, shared_range
from lhm_helpers.joint.plots import COLOURS
from lhm_helpers.joint.process.fit import ProcessFit
from lhm_helpers.joint.process.likelihood import CENTRE_AGE

_PANELS = {
    "Q": ("A. Vulnerability", "Q, per year per unit²"),
    "a": ("B. Adaptive capacity", "|a|, per year"),
    "b": ("C. Volatility", "b, units per √year"),
    "f1": ("D. Equilibrium", "f1, marker units"),
    "f0": ("E. Optimum", "f0, marker units"),
    "load": ("F. Allostatic load", "|f0 - f1|, marker units"),
}


def _band(axis: Axes, x: pd.Series, curve: pd.DataFrame, label: str, k: int) -> None:
    axis.plot(x, curve["estimate"], ["-", "--", "-.", ":"][k % 4], color=COLOURS[k], label=label)
    axis.fill_between(x, curve["lower"], curve["upper"], color=COLOURS[k], alpha=0.18, linewidth=0)


def _ages(fit: ProcessFit, shares: Sequence[float]) -> np.ndarray:
    """Quantiles of age, but none so extreme that fewer than ten people reach it."""
    likelihood = fit.likelihood
    ends = np.append(likelihood.first_age, likelihood.exit)
    shared = shared_range(ends, np.tile(np.arange(fit.people), 2))
    return CENTRE_AGE + np.quantile(np.append(likelihood.age, likelihood.exit), shares).clip(
        *shared
    )


def plot_components(fit: ProcessFit, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """The six panels of the paper's Figure 1, with 95% bands, over the middle 96% of ages."""
    if axes is None:
        axes = plt.subplots(2, 3, figsize=(7.6, 5), sharex=True)[1]
    panels = list(np.ravel(np.array(axes)))
    youngest, oldest = _ages(fit, [0.02, 0.98]).round()
    curves = fit.components(np.linspace(youngest, oldest, 60))
    curves = curves[~is_small(curves["people"])]
    for axis, (component, (title, label)) in zip(panels, _PANELS.items(), strict=True):
        groups = curves[curves["component"] == component].groupby("group", sort=False)
        for k, (group, curve) in enumerate(groups):
            _band(axis, curve["age"], curve, group, k)
        axis.set_title(title, loc="left")
        axis.set(ylabel=label, xlabel="Age (years)" if axis in panels[3:] else None)
        if component not in ("f0", "f1"):
            axis.set_ylim(0, 1.05 * axis.get_ylim()[1])
    if curves["group"].nunique() > 1:
        for text in panels[2].legend(loc="lower right").get_texts():
            text.set_parse_math(False)
    return panels


def plot_hazard(fit: ProcessFit, label: str, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """The hazard against the marker at three ages, with 95% bands."""
    panels = list(plt.subplots(1, 3, figsize=(7.6, 2.9), sharex=True)[1] if axes is None else axes)
    shared = shared_range(fit.sample.y, fit.sample.person)
    low, high = rounded_inwards(*np.quantile(fit.sample.y, [0.01, 0.99]).clip(*shared))
    values = np.linspace(low, high, 60)
    for k, (axis, age) in enumerate(
        zip(panels, _ages(fit, [0.15, 0.5, 0.85]).round(), strict=True)
    ):
        curve = fit.hazard(age, values)
        curve[["estimate", "lower", "upper"]] *= 1000
        _band(axis, curve["value"], curve, "", k)
        axis.set_title(f"Age {age:.0f}", loc="left")
        axis.set_xlabel(label, parse_math=False)
        axis.set_ylim(bottom=0)
    panels[0].set_ylabel("Events per 1,000 person-years")
    return panels
