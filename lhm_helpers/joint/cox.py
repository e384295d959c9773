"""The usual alternative to a joint model, for comparison."""

import numpy as np

from lhm_helpers.cohort.cohort import EVENT, ROLES, Cohort, require_roles
from lhm_helpers.cohort.covariates import covariate_names, hazard_terms
from lhm_helpers.cohort.design import Covariates, Design
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.sample import check_support, select
from lhm_helpers.cohort.times import at_same_time
from lhm_helpers.survival.cox import NOT_CONVERGED, CoxFit, fit_cox


def fit_carry_forward_cox(cohort: Cohort, marker: str, hazard: Covariates = None) -> CoxFit:
    """Fit a Cox model that holds each measurement until the next, with Breslow's ties.

    Returns:
        A fit whose summary has the `association` and `hazard` parts of `fit_joint`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> lhm.fit_carry_forward_cox(cohort, "y", "age").summary()["part"].tolist()
        ['association', 'hazard']
    """
    require_roles(cohort, "A Cox model", *ROLES)
    measured, terms = Marker(cohort.heading(marker)), hazard_terms(hazard)
    sample = select(cohort, measured, covariate_names(cohort, terms))
    check_support(sample, measured)
    design = Design(terms, sample.frame(terms), len(sample.people))
    spell, begins, ends = sample.spells()
    person = sample.person[spell]
    # A measurement at the time of the event starts no time at risk.
    is_last = at_same_time(ends, sample.exit[person]) & ~at_same_time(begins, ends)
    event = is_last & (sample.status[person] == EVENT)
    x = np.column_stack([sample.y[spell], design.values[person][:, design.effects]])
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
