"""Figures of a composite fit, and of its rivals."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm


def _down(axis: Axes, names: list[str]) -> None:
    axis.set_yticks(range(len(names)), names)
    axis.set_ylim(len(names) - 0.4, -0.6)


def plot_intervals(table: pd.DataFrame, label: str, axis: Axes | None = None) -> Axes:
    """Each `term` with its interval: grey if that includes zero, and else coloured by its sign."""
    axis = axis or plt.subplots()[1]
    palette = sns.color_palette("colorblind")
    for place, row in enumerate(table.itertuples()):
        colour = palette[3] if row.lower > 0 else palette[0] if row.upper < 0 else "0.55"
        axis.plot([row.lower, row.upper], [place, place], color=colour)
        axis.plot(row.estimate, place, "o", color=colour)
    axis.axvline(0, color="0.7", lw=0.8, zorder=0)
    axis.set_xlabel(label)
    _down(axis, list(table["term"]))
    return axis


def plot_matrix(table: pd.DataFrame, axis: Axes | None = None) -> Axes:
    """A square for each `predictor` and `outcome`, larger as it is surer.

    `significant` ones are outlined.
    """
    axis = axis or plt.subplots()[1]
    (across, outcomes), (down, predictors) = (
        pd.factorize(table[name]) for name in ("outcome", "predictor")
    )
    z = np.abs(table["estimate"] / table["se"]).clip(upper=8)
    outline = np.where(pd.Series(table.get("significant", False)).eq(True), 1.0, 0.0)
    squares = axis.scatter(
        across, down, 6 + 12 * z, table["estimate"], marker="s", cmap="vlag",
        norm=CenteredNorm(), edgecolors="black", linewidths=outline.tolist(),
    )  # fmt: skip
    axis.set_xticks(range(len(outcomes)), outcomes, rotation=45, ha="right", rotation_mode="anchor")
    axis.set_xlim(-0.6, len(outcomes) - 0.4)
    _down(axis, list(predictors))
    axis.figure.colorbar(squares, label="SDs worse", shrink=0.8)
    return axis


def plot_levels(rows: pd.DataFrame, axis: Axes | None = None) -> Axes:
    """One predictor's rows of `levels`, beside the line that equal steps would follow."""
    axis = axis or plt.subplots()[1]
    places = np.arange(len(rows))
    axis.plot(places[[0, -1]], rows["estimate"].iloc[[0, -1]], ":", color="0.5")
    axis.vlines(places, rows["lower"], rows["upper"], color="C0")
    axis.plot(places, rows["estimate"], "o-", color="C0")
    long_labels = rows["level"].str.len().max() > 4
    axis.set_xticks(places, rows["level"], rotation=30 if long_labels else 0)
    axis.set(title=rows["predictor"].iloc[0], xlabel="Level")
    return axis


def plot_explained(table: pd.DataFrame, axis: Axes | None = None) -> Axes:
    """The result of `explained_variance`."""
    axis = axis or plt.subplots()[1]
    models = table.groupby("model", sort=False)
    for k, (name, rows) in enumerate(models):
        places = np.arange(len(rows)) + 0.7 * (k + 0.5) / len(models) - 0.35
        axis.hlines(places, rows["lower"], rows["upper"], color=f"C{k}", lw=0.9)
        axis.plot(rows["r2"], places, "osD^v"[k % 5], color=f"C{k}", label=name, markersize=3.5)
    _down(axis, list(rows["outcome"]))
    axis.set_xlabel("Held-out R²")
    axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axis
