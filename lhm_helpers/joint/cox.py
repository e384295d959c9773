"""The usual alternative to a joint model, for comparison."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, ROLES, Cohort, require_roles
from lhm_helpers.cohort.covariates import covariate_names, hazard_terms
from lhm_helpers.cohort.design import Covariates, Design
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.sample import check_support, select


def carry_forward_cox(cohort: Cohort, marker: str, hazard: Covariates = None) -> pd.Series:
    """The marker's log hazard ratio in a Cox model that holds each measurement until the next."""
    from statsmodels.duration.hazard_regression import PHReg

    require_roles(cohort, "A Cox model", *ROLES)
    measured, terms = Marker(cohort.heading(marker)), hazard_terms(hazard)
    sample = select(cohort, measured, covariate_names(cohort, terms))
    check_support(sample, measured)
    design = Design(terms, sample.frame(terms), len(sample.people))
    covariates = design.values[:, design.effects]
    spell, begins, ends = sample.spells()
    person = sample.person[spell]
    event = (ends == sample.exit[person]) & (sample.status[person] == EVENT)
    exog = np.column_stack([sample.y[spell], covariates[person]])
    # statsmodels counts a row as at risk at its entry time, which would count that person twice.
    origin = begins.min()
    entry = np.nextafter(begins - origin, np.inf)
    fit = PHReg(ends - origin, exog - exog.mean(axis=0), event, entry=entry).fit()
    lower, upper = fit.conf_int()[0]
    return pd.Series({"estimate": fit.params[0], "se": fit.bse[0], "lower": lower, "upper": upper})
