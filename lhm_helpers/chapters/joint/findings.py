"""What a run of the joint chapter saves, and what its report says was found."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lhm_helpers.chapters import references
from lhm_helpers.cohort.cohort import COMPETING, Cohort
from lhm_helpers.cohort.covariates import covariate_names
from lhm_helpers.cohort.describe import EVERYONE
from lhm_helpers.cohort.design import Terms
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.privacy import is_small
from lhm_helpers.cohort.sample import select
from lhm_helpers.cohort.small_categories import merge_small_categories
from lhm_helpers.display.checks import Check, table_of
from lhm_helpers.display.numbers import figures, in_words, intervals, p_value
from lhm_helpers.errors import InputError, listing
from lhm_helpers.joint.joint_fit import JointFit
from lhm_helpers.joint.process.fit import ProcessFit
from lhm_helpers.prediction.groups import risk_groups, who_is_at_risk
from lhm_helpers.report.session import Run

_PER_SD = "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd"
_ASSOCIATIONS = {"value": "level", "slope": "slope", "area": "area so far", "mean": "mean so far"}
_TRANSFORMS = {
    "half_minimum": "zeros were replaced by half the least positive value",
    "log": "logarithms were taken",
    "inverse_normal": "values were replaced by the normal scores of their ranks",
}


def among_those_measured(cohort: Cohort, marker: str, *sides: Terms) -> tuple[Cohort, list[Terms]]:
    """The cohort and terms with no category that is small among those who have a marker.

    The cohort's notes are of these further mergers only.
    """
    names = covariate_names(cohort, *sides)
    sample = select(cohort, Marker(cohort.heading(marker)), names)
    if is_small(len(sample.people)):
        raise InputError(f"Fewer than ten people have {marker!r}. Set `featured` to another.")
    counted = np.isin(cohort.person, sample.position)
    merged, left_out = merge_small_categories(replace(cohort, notes=()), names, counted)
    return merged, [terms.without(lambda name: name in left_out) for terms in sides]


def scan(run: Run, table: pd.DataFrame) -> None:
    """The scan of every marker."""
    study, saved = run.study, run.save("associations", table)
    whole = saved[saved["stratum"] == EVERYONE]
    markers = whole["marker"].unique()
    fitted = whole[whole["status"] == "ok"]
    run.question(
        f"Is {markers[0] if len(markers) == 1 else f'any of {listing(markers)}'} linked to the",
        f"event {run.event}?",
    )
    if len(markers) > 1:
        linked = fitted.sort_values("p").query("q < 0.05")["marker"].unique()
        run.finding(
            f"At a false discovery rate of 5%, {len(linked)} of the {len(markers)} markers",
            f"{'is' if len(linked) == 1 else 'are'} linked to it",
            f"({listing(linked)})." if len(linked) else "in these data.",
        )
        failed = whole.loc[whole["status"] != "ok", "marker"]
        found = f"Markers with no estimate: {listing(failed) or 'none'}."
        check = Check("Every marker", found, failed.empty, "The table of hazard ratios says why.")
        run.judge("scan_checks", table_of([check]))

    follows = in_words(_ASSOCIATIONS[kind] for kind in study.association)
    steps = in_words(_TRANSFORMS[step] for step in study.transform)
    run.method(
        f"We related each marker to the hazard of the event ({run.event}) in a joint model",
        "(Wulfsohn and Tsiatis 1997; Arbeev et al. 2025), fitted by maximum likelihood with",
        "adaptive Gauss-Hermite quadrature.",
        f"Before fitting, {steps}." if steps else "",
        f"The marker followed a linear mixed model in {run.adjustment(study.parts[0])}, with a",
        f"random intercept{' and slope' if study.random == 'slope' else ''}.",
        f"The hazard had a piecewise-constant baseline, depended on the marker's {follows}, and",
        f"was adjusted for {run.adjustment(study.parts[1])}.",
        "Everyone was at risk from time 0."
        if study.as_published
        else "People were at risk from their first measurement, or from entry if that was later.",
        "A competing event had a hazard of its own."
        if (run.cohort.people["event"] == COMPETING).any()
        else "",
        f"Standard errors were robust to clustering by {run.cohort.roles['cluster']}."
        if "cluster" in run.cohort.roles
        else "",
        references=(references.WULFSOHN, references.ARBEEV),
    )
    if len(markers) > 1:
        run.method(
            "We allowed for the number of markers by the method of Benjamini and Hochberg (1995).",
            references=(references.BENJAMINI,),
        )


def featured(run: Run, fit: JointFit) -> None:
    """The featured marker's own model."""
    label, ratios = fit.sample.whole.label(fit.model.marker.name), fit.hazard_ratios()
    summary = run.save("estimates", fit.summary())
    run.account_for("set_aside_featured", fit)
    if len(curves := fit.splines()):
        run.save("splines", curves)
    run.say(*fit.sample.whole.notes)
    each = zip(ratios.itertuples(), intervals(ratios, *_PER_SD), strict=True)
    run.finding(
        f"The model of {label} uses {fit.visits:,} measurements of {fit.people:,} people, of whom",
        f"{fit.events:,} had the event. It is adjusted for {run.adjustment(run.study.parts[1])}.",
        *(
            f"For one SD ({figures(row.sd)}) more of its {_ASSOCIATIONS[row.term]}, the hazard "
            f"ratio is {ratio}, with p {_p(row.p)}."
            for row, ratio in each
        ),
        run.interactions(fit.model.trend, summary.query("part == 'marker'"), "its trajectory"),
        run.interactions(fit.model.risk, summary.query("part == 'hazard'"), "the log hazard"),
        "Intervals are 95%. These are associations, and need not be causes.",
    )
    run.judge("checks", fit.checks(), f"In the model of {label}:")


def _p(p: float) -> str:
    return p_value(p) if p < 0.001 else f"= {p_value(p)}"


def bootstrap(run: Run, table: pd.DataFrame) -> None:
    """The family bootstrap."""
    saved = run.save("bootstrap", table)
    ratio = (saved["se"] / saved["sandwich_se"]).dropna()
    if ratio.empty:
        raise InputError("Too many of the bootstrap's refits failed.")
    check = Check(
        "Bootstrap",
        f"The bootstrap's standard errors are {ratio.min():.2f} to {ratio.max():.2f} times the "
        "sandwich's; the limit is 1.5.",
        ratio.max() <= 1.5,
        "Prefer the bootstrap's intervals.",
    )
    run.judge("bootstrap_checks", table_of([check]))
    run.method(f"As a check, we refitted to {table['draws'].max()} resamples of whole clusters.")


def risks(run: Run, fit: JointFit, table: pd.DataFrame) -> None:
    """Each person's risk."""
    landmark, horizon = run.study.landmark, run.study.horizon
    run.individual("risks", table)
    groups = run.save("risk_groups", risk_groups(table))["Mean risk (%)"].dropna()
    label = fit.sample.whole.label(fit.model.marker.name)
    counts = who_is_at_risk(run.cohort, landmark, horizon)
    run.say(counts, f"Their risks, from {label} and the covariates, are in individual/risks.csv.")
    if len(groups) > 1:
        run.finding(
            f"From {label}, the mean risk between times {landmark:g} and {landmark + horizon:g}",
            f"runs from {groups.iloc[0]:.1f}% in the lowest of {len(groups)} equal groups to",
            f"{groups.iloc[-1]:.1f}% in the highest. These are the people of the fit, so that does",
            "not show how well it would predict for others.",
        )


def shared_effects(run: Run, name: str, scans: Mapping[str, pd.DataFrame]) -> None:
    """Scans of shared-effects models, by the form of their random effects."""
    if not scans:
        return
    run.save(name, pd.concat([each.assign(form=form) for form, each in scans.items()]))
    run.method(
        "We also related each person's own random effects to a hazard with an unspecified",
        "baseline (Henderson et al. 2000).",
        references=(references.HENDERSON,),
    )


def process_story(tests: pd.DataFrame, fit: ProcessFit) -> str:
    """What changes with age, in words, at the 5% level."""
    rejected = set(tests.loc[tests["p"] < 0.05, "test"])
    changes = [
        f"{name} {words[int(fit.row(part, 'age')['estimate'] > 0)]}"
        for test, part, name, words in [
            ("QnoT", "Q", "vulnerability", ("falls", "grows")),
            ("AnoT", "a", "adaptive capacity", ("grows", "fades")),
            ("F1noT", "f1", "the equilibrium", ("falls", "rises")),
            ("F0noT", "f0", "the optimum", ("falls", "rises")),
        ]
        if test in rejected
    ]
    link = (
        f"depends on {fit.marker}"
        if "Qzero" in rejected
        else f"shows no clear U-shape in {fit.marker}"
    )
    with_age = (
        f"With age, {'; '.join(changes)}." if changes else "No part clearly changes with age."
    )
    story = f"In the process model, at the 5% level, the hazard {link}. {with_age}"
    if "ALzero" in rejected:
        story += " The body holds the marker away from its optimum."
    return story


def process(run: Run, fit: ProcessFit, tests: pd.DataFrame) -> None:
    """The process model."""
    run.save("process", fit.summary())
    run.save("process_tests", tests)
    run.question(f"Through which part of ageing does {fit.marker} act?")
    run.finding(process_story(tests, fit))
    run.method(
        f"We fitted a stochastic process model of ageing to {fit.marker} (Yashin et al. 2007),",
        "with one Euler step between visits," if run.study.as_published else "in continuous time,",
        "and tested its parts by likelihood ratios.",
        references=(references.YASHIN,),
    )
