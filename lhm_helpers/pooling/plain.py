"""The pooled model written plainly in PyMC: its definition, and the check on the sampler."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.pooling.measurements import Scaling
from lhm_helpers.pooling.model import Model


def _inverse_wishart_root(name: str, scale: np.ndarray) -> pt.TensorVariable:
    """R, such that R R' is inverse-Wishart with this diagonal scale, by Bartlett's method."""
    size = len(scale)
    lower = pt.diag(pt.sqrt(pm.ChiSquared(f"{name}_diagonal", size + 2 - np.arange(size))))
    below = np.tril_indices(size, -1)
    lower = lower[below].set(pm.Normal(f"{name}_below", shape=len(below[0])))
    return np.sqrt(scale)[:, None] * pt.linalg.solve_triangular(lower, pt.eye(size), lower=True).T


def plain_model(model: Model, scaling: Scaling, cohort: Cohort) -> pm.Model:
    """One term for each measurement, and parameters for each person.

    The arguments are a fit's `model`, `scaling` and `sample.cohort`.

    Returns:
        A PyMC model whose `coefficients`, `sigma`, `lambdas`, `tau`, `sd` and `shape` match the
        fit's `standard` draws.
    """
    priors, markers, person = model.priors, model.markers, cohort.person
    age, y = age_at_visits(cohort, np.ones(len(person), bool)), scaling.standard(cohort)
    features = scaling.features(model, cohort)[person]
    terms = features[:, :, None] * model.basis(age)[:, None]
    design = terms.reshape(len(age), -1) @ model.expansion
    visit, marker = np.nonzero(~np.isnan(y))

    with pm.Model() as plain:
        effects = [pm.Normal("fixed", 0, priors.coefficient, shape=(markers, model.fixed))]
        if model.cohort_effects:
            kinds = model.kinds.shape[1]
            tau = pm.HalfNormal("tau", np.array(priors.cohort[:kinds]), shape=(markers, kinds))
            each = [
                _inverse_wishart_root(f"lambda_{m}", np.ones(model.cohorts)) for m in range(markers)
            ]
            roots = pt.stack(each)
            pm.Deterministic("lambdas", roots @ roots.mT)
            scores = pm.Normal("cohort_scores", shape=(markers, model.cohorts, len(model.kinds)))
            effects.append((roots @ scores * (tau @ model.kinds.T)[:, None]).reshape((markers, -1)))
        mean = design @ pm.Deterministic("coefficients", pt.concatenate(effects, axis=1)).T

        if model.person_effects:
            root = _inverse_wishart_root("sigma", np.repeat(priors.person, markers))
            pm.Deterministic("sigma", root @ root.T)
            own = pm.Normal("person_scores", shape=(len(cohort.people), 2 * markers)) @ root.T
            mean += own[person, :markers] + own[person, markers:] * model.decades(age)[:, None]

        sd = pm.HalfNormal("sd", priors.error, shape=(markers, model.windows))
        shape = pm.Normal("shape", 0, priors.shape, shape=markers)
        unit_mean = (np.sqrt(2 / np.pi) * shape / pt.sqrt(1 + shape**2))[marker]
        scale = sd[marker, model.window(age)[visit]] / pt.sqrt(1 - unit_mean**2)
        location = mean[visit, marker] - (0 if model.as_published else scale * unit_mean)
        pm.SkewNormal("y", mu=location, sigma=scale, alpha=shape[marker], observed=y[visit, marker])
    return plain
