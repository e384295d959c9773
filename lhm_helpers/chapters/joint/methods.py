"""The sentences of a methods paragraph that describe a joint model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lhm_helpers.cohort.cohort import COMPETING
from lhm_helpers.display.numbers import in_words
from lhm_helpers.joint.joint_fit import JointFit
from lhm_helpers.joint.preparing.options import Options
from lhm_helpers.joint.transforms import transform_steps
from lhm_helpers.report.session import Run

ASSOCIATIONS = {"value": "level", "slope": "slope", "area": "area so far", "mean": "mean so far"}
_TRANSFORMS = {
    "half_minimum": "zeros were replaced by half the least positive value",
    "log": "logarithms were taken",
    "inverse_normal": "values were replaced by the normal scores of their ranks",
}
_RANDOM = {
    "intercept": "a random intercept",
    "slope": "a random intercept and slope",
    "spline": "a random intercept and spline of time",
}
_BASELINES = {
    "spline": "a penalised cubic spline for its log baseline",
    "piecewise": "a piecewise-constant baseline",
    "weibull": "a Weibull baseline",
}


def _by_marker(markers: list[str], words: Callable[[str], str]) -> str:
    """One phrase for all the markers, or else one for each group of them that is alike."""
    groups: dict[str, list[str]] = {}
    for name in markers:
        groups.setdefault(words(name), []).append(name)
    if len(groups) == 1:
        return next(iter(groups))
    return "; ".join(
        f"{phrase} for {in_words(names)}" for phrase, names in groups.items() if phrase
    )


def of_the_study(run: Run) -> list[str]:
    """What the study file settles."""
    study, roles = run.study, run.cohort.roles
    given: Mapping[str, Any] = {k: v for k, v in study.options.items() if k != "transform"}
    options, markers = Options(**given), study.markers
    steps = _by_marker(
        markers,
        lambda name: in_words(_TRANSFORMS[k] for k in transform_steps(study.transform, name)),
    )
    follows = _by_marker(
        markers,
        lambda name: in_words(ASSOCIATIONS[kind.name] for kind in options.associations(name)),
    )
    random = _by_marker(markers, lambda name: _RANDOM[options.of(name, "random")])
    by = f" in each group of {study.baseline_by}" if study.baseline_by else ""
    sentences = [
        f"Before fitting, {steps}." if steps else "",
        f"The marker followed a mixed model in {run.adjustment(study.parts[0])}, with {random}.",
        f"The hazard had {_BASELINES[options.form]}{by}, depended on the marker's {follows}, and",
        f"was adjusted for {run.adjustment(study.parts[1])}.",
    ]
    if study.association_by:
        sentences.append(f"The association varied with {in_words(study.association_by)}.")
    if study.ridge:
        sentences.append(f"Each association had a ridge penalty of {study.ridge:g} per SD squared.")
    if study.at_risk_from == "entry":
        sentences.append("Everyone was at risk from the start of follow-up, measured or not.")
    elif study.as_published and study.at_risk_from is None:
        sentences.append("Everyone was at risk from time 0.")
    else:
        sentences.append(
            "People were at risk from their first measurement, or from entry if later."
        )
    if (run.cohort.people["event"] == COMPETING).any():
        sentences.append("A competing event had a hazard of its own.")
    if "cluster" in roles:
        sentences.append(f"Standard errors were robust to clustering by {roles['cluster']}.")
    return sentences


def of_the_fit(fit: JointFit) -> list[str]:
    """What the data settled, in the model that was studied in detail."""
    model, sentences = fit.model, []
    if model.several:
        names = in_words(each.marker.name for each in model.trajectories)
        errors = "correlated" if model.correlated else "independent"
        sentences.append(
            f"One model held {names} together, with correlated random effects, and {errors} errors "
            "at a visit."
        )
    if fit.penalty.on_covariance:
        sentences.append("The covariance of the random effects had a weak Wishart penalty.")
    for each in model.trajectories:
        if each.family.name != "normal":
            sentences.append(f"{each.marker.name} had {each.family.words}.")
    if model.changing:
        sentences.append(
            f"Each value of {in_words(model.changing)} held until the next was recorded."
        )
    if np.isfinite(fit.sample.after).any():
        sentences.append("Events found at a check-up were treated as interval-censored.")
    if wild := len(fit.wild_values()):
        sentences.append(f"We set aside values far beyond all the others ({wild:,}).")
    return sentences
