"""Figures of a calcium fit. They show groups, never one person."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter


def score_axis(axis: Axes, label: str) -> Axes:
    """A log scale that has room for zero."""
    axis.set_yscale("symlog", linthresh=1, linscale=0.4)
    axis.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axis.yaxis.set_minor_formatter(NullFormatter())
    axis.set(xlabel="Age (years)", ylabel=label, ylim=(-0.1, max(axis.get_ylim()[1], 10)))
    return axis


def plot_percentiles(table: pd.DataFrame, label: str, axis: Axes | None = None) -> Axes:
    """The result of `percentiles`, with its intervals."""
    axis = axis or plt.subplots()[1]
    for percentile, rows in table.sort_values(
        ["percentile", "age"], ascending=[False, True]
    ).groupby("percentile", sort=False):
        (line,) = axis.plot(rows["age"], rows["score"], label=f"{percentile:g}th")
        axis.fill_between(
            rows["age"], rows["lower"], rows["upper"], color=line.get_color(), alpha=0.2, lw=0
        )
    axis.legend(title="Percentile")
    return score_axis(axis, label)


def plot_check(table: pd.DataFrame, feature: str, axis: Axes | None = None) -> Axes:
    """One feature of `checks_by_age`: what was seen, against the model's 95% range."""
    axis = axis or plt.subplots()[1]
    rows = table[table["feature"] == feature].astype({name: float for name in table.columns[1:]})
    axis.fill_between(rows["age"], rows["lower"], rows["upper"], alpha=0.3, lw=0, label="Model")
    axis.plot(rows["age"], rows["observed"], "o", color="black", label="Observed")
    if feature == "median":
        return score_axis(axis, "Median positive score")
    axis.set(xlabel="Age (years)", ylabel="Share of scans that are zero", ylim=(-0.03, 1.03))
    axis.legend()
    return axis
