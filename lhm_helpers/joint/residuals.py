"""Residuals of a joint model, for its marker and for its event."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.sample import Sample
from lhm_helpers.joint.integrals import Histories, Integrals
from lhm_helpers.joint.predict import JointModel


def marginal(fit: JointModel, sample: Sample) -> pd.DataFrame:
    """Each person's departures from the fixed effects, times the inverse root of their covariance.

    With the Cholesky root, each is the error in predicting a measurement from the earlier ones.
    """
    model, point, people = fit.model, fit.point, len(sample.people)
    design, layout = model.design(sample), model.layout
    features = design.features(sample.person, sample.time)
    fitted = (design.fixed @ point[layout.fixed])[sample.person]
    fitted = model.y_scale * (fitted + features[:, 3:] @ point[layout.moving])
    departure = (sample.y - fitted) / model.y_scale
    l00, l10, l11 = model.root(point)
    loading = features[:, :2] @ np.array([[l00, 0], [l10, l11]])
    edges = sample.visit_edges
    residual = np.empty(len(departure))
    mean, spread = np.zeros((people, 2)), np.tile(np.eye(2), (people, 1, 1))
    for visit in range(np.diff(edges).max()):
        who = np.flatnonzero(np.diff(edges) > visit)
        rows = edges[who] + visit
        gain = np.einsum("ijk,ik->ij", spread[who], loading[rows])
        sd = np.sqrt((gain * loading[rows]).sum(axis=1) + model.sigma(point) ** 2)
        residual[rows] = (departure[rows] - (mean[who] * loading[rows]).sum(axis=1)) / sd
        gain /= sd[:, None]
        mean[who] += gain * residual[rows, None]
        spread[who] -= gain[:, :, None] * gain[:, None, :]
    ids = sample.people["id"].to_numpy()[sample.person]
    return pd.DataFrame({"id": ids, "time": sample.time, "fitted": fitted, "residual": residual})


def cox_snell(fit: JointModel, sample: Sample) -> pd.DataFrame:
    """Each person's cumulative hazard from entry, given at each moment the measurements so far.

    Plugging in a person's estimated random effects would use their outcome to predict itself, and
    the result would not be exponential even under a right model. This version is. With a competing
    event it is the hazard of either.
    """
    edges, people = sample.visit_edges, len(sample.people)
    spell, begins, ends = sample.spells()
    person = sample.person[spell]
    design = fit.model.design(sample)
    data = design, fit.baseline, design.measurements(sample)

    def event_free(time: np.ndarray) -> np.ndarray:
        histories = Histories(person, edges[person], spell + 1, time, np.zeros(len(spell), int))
        return Integrals(*data, histories, max(fit.nodes, 9)).logs(fit.point)

    hazard = np.bincount(person, event_free(begins) - event_free(ends), people)
    return pd.DataFrame({"id": sample.people["id"], "residual": hazard, "event": sample.status > 0})
