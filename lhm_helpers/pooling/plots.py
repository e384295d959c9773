"""Figures of pooled cohorts and of a fit to them. They show groups, never one person."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes


def plot_ages(table: pd.DataFrame, axis: Axes | None = None) -> Axes:
    """A bar over each five years of `age` in which a `study` has visits, darker for more."""
    axis = axis or plt.subplots()[1]
    place, studies = pd.factorize(table["study"])
    shade = 0.25 + 0.75 * table["visits"] / table.groupby("study")["visits"].transform("max")
    colours = np.column_stack([np.tile([0.0, 0.3, 0.55], (len(table), 1)), shade])
    axis.barh(place, 5, 0.6, table["age"], color=colours, lw=0)
    axis.set_yticks(range(len(studies)), studies)
    axis.set(xlabel="Age (years)", ylim=(len(studies) - 0.5, -0.5))
    return axis


def plot_trajectories(
    curves: Mapping[str, pd.DataFrame], marker: str, axis: Axes | None = None, bands: bool = True
) -> Axes:
    """Results of `trajectories`, by label. A line is dotted where such people were not measured."""
    axis = axis or plt.subplots()[1]
    for k, (label, table) in enumerate(curves.items()):
        rows, colour = table[table["marker"] == marker], f"C{k}"
        measured = rows["estimate"].where(rows["observed"].eq(True))
        axis.plot(rows["age"], rows["estimate"], ":", color=colour, lw=1)
        axis.plot(rows["age"], measured, color=colour, lw=1.6, label=label)
        if bands:
            axis.fill_between(
                rows["age"], rows["lower"], rows["upper"], color=colour, alpha=0.15, lw=0
            )
    axis.set(xlabel="Age (years)", title=marker)
    return axis


def plot_quantiles(
    table: pd.DataFrame, marker: str, axis: Axes | None = None, label: str | None = None
) -> Axes:
    """The quantiles of `error_checks`, which follow the diagonal if the errors' shape is right."""
    axis = axis or plt.subplots()[1]
    rows = table[table["marker"] == marker]
    axis.axline((0, 0), slope=1, color="0.7", lw=0.8, zorder=0)
    axis.plot(rows["replicated"], rows["observed"], "o", markersize=3, label=label)
    axis.set(xlabel="Replicated", ylabel="Observed", title=marker)
    return axis


def plot_ratios(table: pd.DataFrame, by: str, axis: Axes | None = None) -> Axes:
    """The variance ratios of `error_checks`, by "window" or by "study"."""
    axis = axis or plt.subplots()[1]
    rows = table[table["by"] == by].dropna(subset="ratio")
    groups, markers = pd.Index(rows["group"].unique()), rows.groupby("marker", sort=False)
    for k, (marker, own) in enumerate(markers):
        places = groups.get_indexer(own["group"]) + 0.7 * (k + 0.5) / len(markers) - 0.35
        axis.vlines(places, own["lower"], own["upper"], color=f"C{k}", lw=0.8)
        axis.plot(places, own["ratio"], "o", color=f"C{k}", markersize=3, label=marker)
    axis.axhline(1, color="0.7", lw=0.8, zorder=0)
    axis.set_xticks(range(len(groups)), groups, rotation=30, ha="right", rotation_mode="anchor")
    axis.set(
        xlabel="Age window" if by == "window" else "Study",
        ylabel="Observed over replicated variance",
    )
    return axis
