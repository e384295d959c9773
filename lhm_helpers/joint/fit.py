"""`fit_joint` and `fit_shared_effects`: a mixed model and a hazard, by full maximum likelihood."""

from collections.abc import Sequence
from typing import Literal

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.design import Covariates
from lhm_helpers.cohort.markers import Formula
from lhm_helpers.errors import listing
from lhm_helpers.joint.estimates import steady_estimates
from lhm_helpers.joint.fitted import MarkerFit, SharedEffectsFit
from lhm_helpers.joint.joint_fit import JointFit
from lhm_helpers.joint.preparing.options import ByMarker, Options
from lhm_helpers.joint.preparing.plan import Plan
from lhm_helpers.survival.pieces import Waves

type Entry = Literal["entry", "first_measurement"] | None


def fit_plan(plan: Plan) -> MarkerFit:
    """Either kind of fit, without any warning."""
    names = listing(repr(plan.cohort.label(each.marker.name)) for each in plan.structure.courses)
    if plan.options.shared:
        return SharedEffectsFit(f"Shared-effects model of {names}", **steady_estimates(plan))
    return JointFit(f"Joint model of {names}", **steady_estimates(plan))


def fit_joint(
    cohort: Cohort,
    formula: Formula | Sequence[Formula],
    hazard: Covariates = None,
    *,
    association: ByMarker[str | Sequence[str]] = "value",
    association_by: Covariates = None,
    random: ByMarker[str] = "slope",
    family: ByMarker[str] | None = None,
    errors: Literal["independent", "correlated"] = "independent",
    ridge: float = 0.0,
    baseline: Literal["spline", "piecewise", "weibull"] | None = None,
    baseline_by: str | None = None,
    knots: Sequence[float] | None = None,
    at_risk_from: Entry = None,
    waves: Waves = None,
    keep_wild: bool = False,
    as_published: bool = False,
) -> JointFit:
    """Fit the trajectories of one or more markers, and their link to an event, together.

    For one normal marker the model is that of Arbeev et al. (2025), Eqs. 1-2::

        y(t) = m(t) + error,    m(t) = x(t)'beta + b_0 + b_1 t
        h(t) = h_0(t) exp(w(t)'gamma + alpha m(t))

    The errors (sd `sigma`) and the random effects (covariance `var_intercept`, `cov`, `var_slope`)
    are normal. With several markers, all their random effects are correlated, and the log hazard
    adds up their associations. Visit times, censoring and covariates may depend on earlier
    measurements, but not on anything unmeasured. In the summary beta is the `marker` part, gamma
    the `hazard` part and alpha the `association`. A competing event gets a hazard of its own.

    A covariate that changes holds its value from the row that records it until the next.
    `association`, `random` and `family` take one value, or a dictionary by marker.

    Args:
        cohort: Needs `id`, `time`, `event_time` and `event`. With `cluster`, errors are robust.
        formula: Such as "y ~ spline(time, 3) + age". Or a column's name and a list of columns,
            which are never evaluated. For several markers, a list of either.
        hazard: The terms w, as a formula or a list of columns.
        association: What stands in place of m(t): its "value", its "slope", the "area" under it
            since time 0, its "mean" since time 0, a list of these, or "none".
        association_by: Terms that each association varies with, such as "sex" or "time".
        random: "slope" for b_0 and b_1, "intercept" for b_0 alone, or "spline" for b_0 and each
            person's own share of the formula's curve of time.
        family: "normal", "t", "censored", "binary", "poisson" or "negative_binomial". By default a
            marker is normal, unless it is 0 and 1, or its values pile up at a limit.
        errors: Whether the normal markers' errors at one visit are "independent" or "correlated".
        ridge: The precision of a normal prior on each association, per SD of its marker.
        baseline: The form of h_0: a penalised "spline" by default, "piecewise" or "weibull".
        baseline_by: A column whose groups each have their own h_0.
        knots: Where a piecewise h_0 changes. Giving them chooses that form.
        at_risk_from: "entry" for everyone from the start of follow-up, measured or not. By default
            it is "first_measurement", but the fit stops to ask if that would lose many events.
        waves: The only times at which events were recorded, or False for exact times. By default
            events that were found at check-ups are recognised.
        keep_wild: Keep values far beyond all the others, even if they distort the fit.
        as_published: Enter everyone at time 0 with knots at the sevenths of follow-up, and take
            every time and value as it stands, as R's JM does.

    Returns:
        A `JointFit`, with `summary()`, `hazard_ratios()`, `predict_risk()` and residuals.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time + age + male", hazard="age + male")
        >>> print(f"{fit.row('association', 'value')['estimate']:.1f}")
        0.8
    """
    options = Options(
        association=association, association_by=association_by, random=random, family=family,
        errors=errors, ridge=ridge, baseline=baseline, baseline_by=baseline_by, knots=knots,
        at_risk_from=at_risk_from, waves=waves, keep_wild=keep_wild, as_published=as_published,
    )  # fmt: skip
    fit = fit_plan(Plan.of(cohort, formula, hazard, options))
    assert isinstance(fit, JointFit)
    fit.warn()
    return fit


def fit_shared_effects(
    cohort: Cohort,
    formula: Formula,
    hazard: Covariates = None,
    *,
    random: Literal["intercept", "slope"] = "intercept",
    family: str | None = None,
    baseline_by: str | None = None,
    at_risk_from: Entry = None,
    waves: Waves = None,
    keep_wild: bool = False,
    as_published: bool = False,
) -> SharedEffectsFit:
    """Link an event to how each person departs from the average.

    The model is that of Arbeev et al. (2025), Eqs. 3-5::

        y(t) = x(t)'beta + b_0 + b_1 t + error
        h(t) = h_0(t) exp(w'gamma + alpha_0 b_0 + alpha_1 b_1 t)

    h_0 jumps at each distinct event time, as in a Cox model with Breslow's ties. Standard errors
    come from the observed information, allowing for those jumps. With events between visits,
    covariates that change, strata or a marker that is not normal, h_0 is a penalised spline
    instead. alpha_0 and alpha_1 are the `intercept` and `slope` associations, and
    `random="intercept"` drops b_1 from both lines. The other arguments and the assumptions are
    those of `fit_joint`.

    Returns:
        A `SharedEffectsFit`, with `summary()` and `hazard_ratios()`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_shared_effects(cohort, "y ~ time", hazard="age")
        >>> fit.hazard_ratios()["term"].tolist()
        ['intercept', 'age']
    """
    options = Options(
        shared=True, random=random, family=family, baseline_by=baseline_by,
        at_risk_from=at_risk_from, waves=waves, keep_wild=keep_wild, as_published=as_published,
    )  # fmt: skip
    fit = fit_plan(Plan.of(cohort, formula, hazard, options))
    assert isinstance(fit, SharedEffectsFit)
    fit.warn()
    return fit
