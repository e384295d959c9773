"""The backward model beside three others, all trained on one cohort and applied to another."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.times import at_or_before
from lhm_helpers.errors import InputError, without_fit_warnings
from lhm_helpers.joint.fit import fit_joint
from lhm_helpers.prediction.baselines import fit_baseline_cox, fit_landmark_cox
from lhm_helpers.prediction.folds import risk_of_each
from lhm_helpers.prediction.model import RiskModel
from lhm_helpers.stroke.imputation import factors
from lhm_helpers.stroke.pipeline import Plan, Trained, learnable, train
from lhm_helpers.stroke.tables import BACKWARD, LANDMARK_COX
from lhm_helpers.survival.pieces import Waves

HIGH, RECENT = "High risk", (1, 2)
_EVENTS_A_CATEGORY = 5
Risks = Mapping[str, np.ndarray]


def key(name: object, landmark: float) -> str:
    """The name under which some values at a landmark are kept."""
    return f"{name} at {float(landmark)!r}"


def _joint_rival(trained: Trained, ready: Cohort) -> RiskModel:
    """A joint model takes one marker: the most telling of those that most people have.

    It has no penalty, so it gets only the covariates whose every category has some events.
    """
    markers = list(trained.prepare.markers)
    people = factors(ready, markers).notna().groupby(ready.person).any().sum()
    common = people.index[people >= 0.8 * people.max()]
    marker = trained.welch.set_index("factor").loc[common].min(axis="columns").fillna(1).idxmin()
    ready = ready.keeping(ready.column(marker).notna().to_numpy())[0]
    covariates, status = [], ready.people["event"]
    for name in trained.prepare.covariates:
        values = ready.constant(name)
        graded = isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() <= 2
        sparse = graded and pd.crosstab(values, status).to_numpy().min() < _EVENTS_A_CATEGORY
        if values.nunique() > 1 and not sparse:
            covariates.append(name)
    # Events after tau may be at waves that the backward model never met.
    waves: Waves = False if trained.fit.fitted.structure.waves is None else None
    if waves is None:
        waves = np.unique(ready.people.loc[status > 0, "event_time"]).tolist()
    with without_fit_warnings():
        trend, hazard = (trained.plan.terms(each) for each in (["time", *covariates], covariates))
        options: dict[str, Any] = {"waves": waves, "at_risk_from": "first_measurement"}
        return fit_joint(ready, (marker, trend), hazard, **options).predictor


def _most_recent(cohort: Cohort, markers: tuple[str, ...], landmark: float, count: int) -> Cohort:
    """The cohort with only each marker's last few measurements up to the landmark."""
    for name in markers:
        values = cohort.column(name).where(at_or_before(cohort.time, landmark))
        to_come = values.notna()[::-1].groupby(cohort.person[::-1]).cumsum()[::-1]
        cohort = cohort.with_column(cohort.heading(name), values.where(to_come <= count).array)
    return cohort


def learn_and_predict(plan: Plan, cohort: Cohort, test: Cohort, rng: np.random.Generator) -> Risks:
    """Every model's risks for `test`, by `key`. A rival that cannot be fitted is left out."""
    trained = train(plan, cohort, rng)
    backward, names = trained.fit.predictor, plan.terms([*trained.markers, *trained.covariates])
    ready, filled = trained.prepare(learnable(plan, cohort))
    test_ready, test_filled = trained.prepare(test)
    risks = {}

    def predict(name: object, model: RiskModel, data: Cohort, landmarks: Sequence[float]) -> None:
        for landmark in landmarks:
            risks[key(name, landmark)] = risk_of_each(model, data, landmark, plan.horizon)

    predict(BACKWARD, backward, test_ready, plan.landmarks)
    for landmark, threshold in trained.thresholds().items():
        risk = risks[key(BACKWARD, landmark)]
        risks[key(HIGH, landmark)] = np.where(np.isnan(risk), np.nan, risk > threshold)
    for count in RECENT:
        recent = _most_recent(test_ready, trained.prepare.markers, plan.landmarks[-1], count)
        predict(count, backward, recent, plan.landmarks[-1:])
    with suppress(InputError):
        predict("Joint", _joint_rival(trained, ready), test_ready, plan.landmarks)
    with suppress(InputError):
        predict(
            "Baseline Cox", fit_baseline_cox(filled, names, plan.tau), test_filled, plan.landmarks
        )
    for landmark in plan.landmarks:
        with suppress(InputError):
            model = fit_landmark_cox(filled, names, landmark, plan.horizon)
            predict(LANDMARK_COX, model, test_filled, (landmark,))
    return risks
