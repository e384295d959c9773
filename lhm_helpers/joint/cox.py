"""The usual alternative to a joint model, for comparison."""

import numpy as np

from lhm_helpers.cohort.cohort import EVENT, ROLES, Cohort, require_exact_times, require_roles
from lhm_helpers.cohort.covariates import covariate_names, hazard_terms
from lhm_helpers.cohort.design import Covariates, Design
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.periods import refuse_clock
from lhm_helpers.cohort.sample import check_support, select
from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.survival.cox import NOT_CONVERGED, CoxFit, fit_cox


def fit_carry_forward_cox(cohort: Cohort, marker: str, hazard: Covariates = None) -> CoxFit:
    """Fit a Cox model that holds each measurement until the next, with Breslow's ties.

    A covariate that changes is held in the same way.

    Returns:
        A fit whose summary has the `association` and `hazard` parts of `fit_joint`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> lhm.fit_carry_forward_cox(cohort, "y", "age").summary()["part"].tolist()
        ['association', 'hazard']
    """
    require_roles(cohort, "A Cox model", *ROLES)
    require_exact_times(cohort, "A Cox model")
    measured, terms = Marker(cohort.heading(marker)), hazard_terms(hazard)
    names = covariate_names(cohort, terms)
    sample = select(cohort, measured, names, may_change=names)
    check_support(sample, measured)
    for name in sample.changing:
        refuse_clock(cohort, cohort.covariate(name))
    design = Design(terms, sample.frame(terms), len(sample.periods.person))
    spell, *times = sample.spells()
    last = sample.periods.edges[1:][sample.person[spell]] - 1
    part, period, begins, ends = sample.periods.cut(sample.person[spell], times[0], times[1], last)
    spell, person = spell[part], sample.periods.person[period]
    # A measurement at the time of the event starts no time at risk.
    is_last = at_same_time(ends, sample.exit[person]) & ~at_same_time(begins, ends)
    event = is_last & (sample.status[person] == EVENT)
    x = np.column_stack([sample.y[spell], design.values[period][:, design.effects]])
    cluster = sample.people.iloc[person].get("cluster")
    found = fit_cox(begins, ends, event, x, ties="breslow", cluster=cluster)
    fit = CoxFit(
        title=f"Cox model of the latest {measured.name!r}",
        status="ok" if found.converged else NOT_CONVERGED,
        sample=sample,
        loglik=found.loglik,
        names=[("association", "value"), *(("hazard", name) for name in design.effect_names)],
        estimate=found.gamma,
        se=found.se,
        remarks=(),
    )
    fit.warn()
    return fit
