"""Figures for the joint model. They show groups of people, never one."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter
from statsmodels.duration.survfunc import SurvfuncRight

from lhm_helpers.cohort.cohort import EVENT, first_of_each
from lhm_helpers.cohort.describe import EVERYONE
from lhm_helpers.cohort.privacy import SMALLEST_GROUP, of_large_groups, rounded_inwards
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.display.figures import COLOURS, Caption, Given, panels
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.model import Model
from lhm_helpers.joint.tables import with_failures

Pair = tuple[Axes, Axes]
MOST_IN_FOREST = 40


def _binned(x: np.ndarray, y: np.ndarray, person: np.ndarray, bins: int = 8) -> pd.DataFrame:
    """The mean of y, its standard error and its outer deciles, in bins of x with enough people."""
    bins = int(np.clip(len(np.unique(person)) // (2 * SMALLEST_GROUP), 1, bins))
    edges = np.unique(np.quantile(x, np.arange(1, bins) / bins)) if len(x) else x
    groups = pd.DataFrame({"x": x, "y": y, "person": person}).groupby(np.searchsorted(edges, x))
    table = groups.agg(
        x=("x", "mean"), y=("y", "mean"), se=("y", "sem"), people=("person", "nunique")
    )
    table["low"], table["high"] = groups["y"].quantile(0.1), groups["y"].quantile(0.9)
    return table[table["people"] >= SMALLEST_GROUP]


def _cumulative_hazard(
    axis: Axes, entry: np.ndarray, leave: np.ndarray, event: np.ndarray, label: str, colour: int
) -> None:
    """Minus the log of the Kaplan-Meier curve, on a grid, while enough people are at risk."""
    if event.sum() == 0 or len(leave) <= SMALLEST_GROUP:
        return
    curve = SurvfuncRight(leave, event, entry=entry)
    start, end = np.sort(entry)[SMALLEST_GROUP - 1], np.sort(leave)[-SMALLEST_GROUP - 1]
    grid = np.linspace(*rounded_inwards(start, end), 25)
    at = np.searchsorted(curve.surv_times, grid, side="right")
    with np.errstate(divide="ignore", invalid="ignore"):
        hazard = -np.log(np.append(1.0, curve.surv_prob))[at]
        reach = 1.96 * np.append(0.0, curve.surv_prob_se / curve.surv_prob)[at]
        band = np.maximum(hazard - reach, 0), hazard + reach
    axis.plot(grid, hazard, color=COLOURS[colour], label=label)
    axis.fill_between(grid, *band, color=COLOURS[colour], alpha=0.2, linewidth=0)


def _time_label(sample: Sample, time_unit: str | None) -> str:
    return f"Time ({time_unit or 'column ' + sample.whole.heading('time')})"


def plot_trajectories(
    means: pd.DataFrame, model: Model, sample: Sample, time_unit: str | None, axes: Given = None
) -> list[Axes]:
    """Each marker's fitted mean, for each group."""
    words = Caption(
        "trajectories",
        "The fitted mean, with its 95% band, as it would be if nobody had the event or left. The "
        "mean of those who remain can differ from it.",
        "For each marker, the mean against time, with a band around it.",
    )
    drawn = panels(axes, words, len(model.trajectories))
    for axis, each in zip(drawn, model.trajectories, strict=True):
        curves = means[means["marker"] == each.marker.name].groupby("group", sort=False)
        for colour, (group, curve) in zip(COLOURS, curves, strict=False):
            axis.plot(curve["time"], curve["estimate"], color=colour, label=group)
            axis.fill_between(
                curve["time"], curve["lower"], curve["upper"], color=colour, alpha=0.2, lw=0
            )
        link = f" ({each.family.link})" if each.family.link else ""
        axis.set_xlabel(_time_label(sample, time_unit), parse_math=False)
        axis.set_ylabel(f"{sample.whole.label(each.marker.name)}{link}", parse_math=False)
    if means["group"].nunique() > 1:
        for text in drawn[0].legend().get_texts():
            text.set_parse_math(False)
    return drawn


def plot_overview(
    sample: Sample, marker: str, y: np.ndarray, time_unit: str | None, axes: Given = None
) -> Pair:
    """The marker over time by outcome, and the cumulative hazard by its first value."""
    marker, time_label = sample.whole.label(marker), _time_label(sample, time_unit)
    seen = np.flatnonzero(~np.isnan(y))
    words = Caption(
        "overview",
        f"The data behind the model, without adjustment. Left: the mean of {marker} by outcome. "
        "Right: the cumulative hazard by its first value. Bars and bands are 95% intervals.",
        "Mean marker against time for two outcome groups, and two cumulative hazard curves.",
    )
    left, right = panels(axes, words, 2, height=3.4)
    event = sample.status == EVENT
    for colour, label, chosen in [(3, "Had the event", event), (0, "Did not", ~event)]:
        rows = seen[chosen[sample.person[seen]]]
        means = _binned(sample.time[rows], y[rows], sample.person[rows])
        style = {"marker": "o", "color": COLOURS[colour], "label": label}
        left.errorbar(means["x"], means["y"], 1.96 * means["se"], **style)
    left.set_xlabel(time_label, parse_math=False)
    left.set_ylabel(f"Mean {marker}", parse_math=False)
    left.margins(y=0.25)
    left.legend(loc="upper left")
    first = seen[first_of_each(sample.person[seen])]
    upper, who = y[first] > np.median(y[first]), sample.person[first]
    for colour, label, chosen in [
        (2, "First value above median", who[upper]),
        (4, "The others", who[~upper]),
    ]:
        _cumulative_hazard(
            right, sample.entry[chosen], sample.exit[chosen], event[chosen], label, colour
        )
    right.set_xlabel(time_label, parse_math=False)
    right.set_ylabel("Cumulative hazard")
    if right.lines:
        right.set_ylim(0, 1.15 * right.get_ylim()[1])
        right.legend(loc="upper left")
    return left, right


def plot_residuals(
    sample: Sample,
    marker: str,
    fitted: np.ndarray,
    residual: np.ndarray,
    cox_snell: pd.DataFrame,
    axes: Given = None,
) -> Pair:
    """Marginal residuals against fitted values, and the Cox-Snell residuals' cumulative hazard."""
    seen = ~np.isnan(residual)
    fitted, residual = fitted[seen], residual[seen]
    words = Caption(
        "residuals",
        "Left: dashed lines mark the expected mean and middle 80% of the marker's residuals. "
        f"{(np.abs(residual) < 1.96).mean():.1%} lie within 1.96 of zero, where 95% should. "
        "Right: the band should hold the diagonal.",
        "Binned marginal residuals against fitted values, and a Cox-Snell plot with its diagonal.",
    )
    left, right = panels(axes, words, 2, height=3.4)
    bins = _binned(fitted, residual, sample.person[seen], 12)
    for level in (-1.2816, 0.0, 1.2816):
        left.axhline(level, color="0.4", linestyle="--", linewidth=0.8)
    left.fill_between(bins["x"], bins["low"], bins["high"], alpha=0.2, label="Middle 80%")
    left.errorbar(bins["x"], bins["y"], 1.96 * bins["se"], fmt="o", label="Mean")
    left.set_xlabel(f"Fitted {sample.whole.label(marker)}", parse_math=False)
    left.set_ylabel("Standardised marginal residual")
    left.margins(y=0.25)
    left.legend(ncols=2, loc="upper center")

    leave = np.maximum(cox_snell["residual"].to_numpy(), 1e-12)
    _cumulative_hazard(right, 0 * leave, leave, cox_snell["event"].to_numpy(), "Observed", 0)
    right.axline((0, 0), slope=1, color="0.4", linestyle="--", linewidth=0.8, label="Expected")
    right.set(xlabel="Cox-Snell residual", ylabel="Cumulative hazard of the residuals")
    right.legend()
    return left, right


def plot_forest(scan: pd.DataFrame, axis: Axes | None = None) -> Axes:
    """Draw a scan's hazard ratios per standard deviation, for at most the 40 strongest markers.

    Returns:
        The axis, which is new unless `axis` gives it.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> axis = lhm.plot_forest(lhm.scan_markers(cohort.take(range(300)), ["y"]))
    """
    scan = of_large_groups(scan).query("part == 'association'")
    rows = scan.query("status == 'ok'")
    if rows.empty:
        raise InputError(with_failures("No marker could be fitted.", scan))
    rows = rows.assign(label=rows["marker"])
    if scan["term"].nunique() > 1:
        rows["label"] += " (" + rows["term"] + ")"
    whole = rows[rows["stratum"] == EVERYONE].nsmallest(MOST_IN_FOREST, "p")
    place = {label: k for k, label in enumerate(whole.sort_values("hazard_ratio_per_sd")["label"])}
    strata = rows[rows["label"].isin(place)].groupby("stratum", sort=False)
    words = Caption(
        "forest",
        "Hazard ratios per standard deviation, which can be compared between markers.",
        "A forest plot of each marker's hazard ratio and interval, around a line at 1.",
    )
    height = 1.3 + len(place) * (0.16 + 0.05 * strata.ngroups)
    (axis,) = panels(axis, words, height=min(height, 14))
    for k, (stratum, group) in enumerate(strata):
        y = group["label"].map(place) + 0.7 * (k - (strata.ngroups - 1) / 2) / strata.ngroups
        colour = "black" if stratum == EVERYONE else COLOURS[(k - 1) % len(COLOURS)]
        axis.hlines(y, group["lower_per_sd"], group["upper_per_sd"], color=colour, linewidth=1)
        axis.plot(
            group["hazard_ratio_per_sd"], y, "os^Dv"[k % 5], color=colour, ms=4, label=stratum
        )
    axis.axvline(1, color="0.4", linestyle="--", linewidth=0.8)
    axis.set_yticks(range(len(place)), list(place), parse_math=False)
    axis.set(xscale="log", ylim=(len(place) - 0.4, -0.6))
    axis.set_xlabel("Hazard ratio per standard deviation (95% interval)")
    low, high = axis.get_xlim()
    wide = [0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 100]
    ticks = wide if high / low > 5 else MaxNLocator(7, steps=[1, 2, 5]).tick_values(low, high)
    axis.set_xticks([tick for tick in ticks if low <= tick <= high])
    axis.xaxis.set_major_formatter(ScalarFormatter())
    axis.xaxis.set_minor_locator(NullLocator())
    if strata.ngroups > 1:
        for text in axis.legend(loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
            text.set_parse_math(False)
    return axis
