"""`compare_fits`: joint models of the same data, by their likelihoods."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lhm_helpers.cohort.design import Design
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.display.table import Table
from lhm_helpers.errors import InputError
from lhm_helpers.joint import tables
from lhm_helpers.joint.engine.baseline import Curves
from lhm_helpers.joint.engine.model import PREFIXES
from lhm_helpers.joint.engine.structure import modifier_frame
from lhm_helpers.joint.estimates import estimates
from lhm_helpers.joint.fitted import MarkerFit
from lhm_helpers.joint.summary import association_terms, named, part_of
from lhm_helpers.numerics.newton import null_space

# The forms of a marker that another holds at the edge of its range.
_WITHIN = {("normal", "t"), ("poisson", "negative_binomial")}
_WITHIN |= {("intercept", "slope"), ("intercept", "spline"), ("slope", "spline")}


class _NotNestedError(Exception):
    """One model is no special case of the other."""


def _same_data(one: Sample, other: Sample) -> bool:
    return all(
        np.array_equal(getattr(one, name), getattr(other, name), equal_nan=True)
        for name in ("y", "time", "entry", "exit", "status", "after")
    )


def _same_baseline(one: MarkerFit, other: MarkerFit) -> bool:
    first, second = one.baseline, other.baseline
    if not (isinstance(first, Curves) and isinstance(second, Curves)):
        return type(first) is type(second)
    return one.model.stratum_names == other.model.stratum_names and all(
        type(a) is type(b) and np.array_equal(a.edges, b.edges)
        for a, b in zip(first.shapes, second.shapes, strict=True)
    )


def _beyond(smaller: Design, larger: Design, sample: Sample, part: str) -> np.ndarray:
    """The combinations of the larger design's coefficients that the smaller holds at zero."""
    if not set(smaller.terms.columns.values()) <= {"time", *sample.covariates}:
        raise _NotNestedError
    matrices = []
    for design in (smaller, larger):
        rows = Sample.visit_frame if part == "marker" else modifier_frame
        frame = rows(sample, design.terms)
        values = design.apply(frame, len(frame))
        if part == "hazard":
            values = values[:, design.effects] - values[:, design.effects].mean(axis=0)
        matrices.append((values, np.linalg.norm(values, axis=0)))
    (few, few_size), (many, size) = matrices
    within = np.linalg.lstsq(many / size, few / few_size)[0]
    if np.linalg.norm(many / size @ within - few / few_size) > 1e-6:
        raise _NotNestedError
    return null_space(within.T).T * size


def _restrictions(smaller: MarkerFit, larger: MarkerFit) -> tuple[np.ndarray, bool]:
    """Combinations of the larger fit's summary that the smaller holds at zero, one a row.

    Also says whether the smaller lies on an edge of the larger.
    """
    few, many, sample = smaller.model, larger.model, larger.sample
    if type(smaller) is not type(larger) or not _same_baseline(smaller, larger):
        raise _NotNestedError
    if few.correlated > many.correlated or smaller.plan.options.ridge or larger.plan.options.ridge:
        raise _NotNestedError
    of_hazard = _beyond(few.risk.design, many.risk.design, sample, "hazard")
    of_modifiers = _beyond(few.modifiers.design, many.modifiers.design, sample, "association")
    prefixes, width = PREFIXES[: many.causes], len(many.modifiers)
    found = [(f"{prefix}hazard", many.risk.names, of_hazard) for prefix in prefixes]
    links, on_edge = association_terms(many), False
    for one, other in zip(few.trajectories, many.trajectories, strict=True):
        for pair in [
            (one.family.name, other.family.name),
            (one.course.random, other.course.random),
        ]:
            if pair[0] != pair[1] and pair not in _WITHIN:
                raise _NotNestedError
            on_edge |= pair[0] != pair[1]
        beyond = _beyond(one.trend.design, other.trend.design, sample, "marker")
        found.append((part_of(many, other), other.trend.names, beyond))
        kinds = [[kind.name for kind in each.associations] for each in (one, other)]
        if not set(kinds[0]) <= set(kinds[1]):
            raise _NotNestedError
        for kind in kinds[1]:
            terms = links[links.index(named(many, other, kind)) :][:width]
            held = of_modifiers if kind in kinds[0] else np.eye(width)
            found += [(f"{prefix}association", terms, held) for prefix in prefixes]
    if many.correlated and not few.correlated:
        terms = larger.table.query("part == 'error_correlation'")["term"].tolist()
        found.append(("error_correlation", terms, np.eye(len(terms))))
    unit = np.eye(len(larger.table))
    return np.vstack([held @ unit[larger.places(part, t)] for part, t, held in found]), on_edge


def _test(smaller: MarkerFit, larger: MarkerFit) -> dict[str, object]:
    try:
        held, on_edge = _restrictions(smaller, larger)
    except _NotNestedError:
        return {"test": "none: not nested"}
    if not (len(held) or on_edge):
        return {"test": "none: the same model"}
    if larger.uncertainty.clusters:
        if on_edge:
            return {"test": "none: with clusters, a variance cannot be tested"}
        estimate = held @ larger.table["estimate"].to_numpy()
        statistic, p = larger.uncertainty.wald(estimate, held @ larger.slopes)
        return {"test": "robust Wald", "statistic": statistic, "test_df": len(held), "p": p}
    statistic, df = (
        max(2 * (larger.loglik - smaller.loglik), 0.0),
        len(larger.point) - len(smaller.point),
    )
    p = chdtrc(df, statistic)
    if on_edge:
        # Half the time the estimate lies on that edge (Stram and Lee 1994, Biometrics 50:1171).
        p = (p + (chdtrc(df - 1, statistic) if df > 1 else statistic == 0)) / 2
    return {"test": "likelihood ratio", "statistic": statistic, "test_df": df, "p": p}


def _smoothed_like(fit: MarkerFit, last: MarkerFit) -> MarkerFit:
    smoothing = getattr(last.baseline, "smoothing", ())
    if not _same_baseline(fit, last) or smoothing == getattr(fit.baseline, "smoothing", ()):
        return fit
    refit = replace(fit, **estimates(fit.plan, smoothing))
    refit.require_converged()
    return refit


def compare_fits(*fits: MarkerFit) -> Table:
    """Compare joint models of the same measurements, each with the one before it.

    Spline baselines all take the last fit's smoothing, so their figures may differ a little from
    their own. Where one fit is a special case of the next, the two get a likelihood-ratio test, or
    with clusters a robust Wald test.

    Args:
        *fits: Two or more results of `fit_joint` or `fit_shared_effects`, from small to large.

    Returns:
        A row for each `fit`, by number: its `association` terms, `loglik`, effective degrees of
        freedom `df`, `aic` and `bic`; and the `test` against the row above, with its `statistic`,
        `test_df` and `p`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time", hazard="age")
        >>> table = lhm.compare_fits(fit.without_association(), fit)
        >>> table.loc[1, "test"], bool(table.loc[1, "p"] < 0.001)
        ('likelihood ratio', True)
    """
    if len(fits) < 2 or not all(isinstance(fit, MarkerFit) for fit in fits):
        raise InputError("Give two or more results of fit_joint or fit_shared_effects.")
    for fit in fits:
        fit.require_converged()
        if not _same_data(fit.sample, fits[0].sample):
            raise InputError(
                "These fits are of different measurements or follow-up, so they cannot be "
                "compared. Each one's accounting() says what it left out. To test one of "
                "several markers, keep it in both, with the association 'none' in one."
            )
        if isinstance(fit.baseline, Curves) != isinstance(fits[0].baseline, Curves):
            raise InputError("The likelihood of a step baseline cannot be compared with another's.")
    alike = [_smoothed_like(fit, fits[-1]) for fit in fits]
    tests: list[dict[str, object]] = [{"test": ""}]
    for one, other in pairwise(alike):
        tests.append(_test(*sorted([one, other], key=lambda fit: len(fit.point))))
    rows = [
        {"fit": k + 1, "association": ", ".join(association_terms(fit.model)) or "none"}
        | {"loglik": fit.loglik, "df": fit.degrees_of_freedom, "aic": fit.aic, "bic": fit.bic}
        | test
        for k, (fit, test) in enumerate(zip(alike, tests, strict=True))
    ]
    table = pd.DataFrame(rows).reindex(columns=[*rows[0], "statistic", "test_df", "p"])
    caption = (
        "The models' fit. A lower AIC or BIC is better, and each test is against the row above."
    )
    return Table.of(table, caption, tables.comparison)
