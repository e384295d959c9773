"""Score tests of a joint model's hazard: that it is proportional, and linear in each marker.

Each adds a column to the hazard, and takes one step of Newton's method from the fit. A marker
enters such a column as its estimate from the measurements so far. That is known at each moment,
like any covariate that changes, so the test is valid although the marker itself is not seen.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lhm_helpers.cohort.design import Design
from lhm_helpers.cohort.periods import Periods
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.display.checks import Check
from lhm_helpers.errors import listing
from lhm_helpers.joint.engine.likelihood import Likelihood
from lhm_helpers.joint.engine.model import CAUSES, PersonDesign
from lhm_helpers.joint.engine.penalty import Penalty
from lhm_helpers.joint.engine.rules import Rule
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.joint.summary import named
from lhm_helpers.numerics.uncertainty import Uncertainty

PROPORTIONAL, LINEAR = "proportional hazards", "linear in the marker"
_LEVEL, _SIZE = 0.01, {PROPORTIONAL: 0.2, LINEAR: 0.05}


class _Test(NamedTuple):
    """The added columns that it is of, and any that it allows for."""

    assumption: str
    term: str
    tested: list[int]
    allowed: list[int]


@dataclass(frozen=True)
class _Extended(PersonDesign):
    added: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def changing_risk(self, period: np.ndarray, time: np.ndarray) -> np.ndarray:
        return np.hstack([super().changing_risk(period, time), self.added(period, time)])


def terms_of(risk: Design) -> dict[str, str]:
    """The term that each of a hazard's columns is tested with, such as a whole spline."""
    return {
        risk.names[k]: re.sub(r"spline\((.*?), [^)]*\)", r"\1", risk.terms.label(str(term)))
        for term, columns in zip(risk.terms.formula, risk.positions, strict=True)
        for k in columns
        if risk.effects[k]
    }


def _cut_at_visits(sample: Sample) -> tuple[Sample, np.ndarray, np.ndarray]:
    """The sample with a period from each visit and from entry; their old periods and visits."""
    periods, everyone = sample.periods, np.arange(len(sample.entry))
    person = np.concatenate([periods.person, sample.person, everyone])
    start = np.concatenate([periods.start, sample.time, sample.entry])
    kind = np.repeat([0, 1, 2], [len(periods.person), len(sample.time), len(everyone)])
    order = np.lexsort([start, person])
    old, visit = ((kind[order] == k).cumsum() - 1 for k in (0, 1))
    visit[visit < sample.visit_edges[person[order]]] = -1
    finer = replace(
        sample,
        periods=Periods(person[order], start[order]),
        period=np.flatnonzero(kind[order] == 1),
        covariates={name: each.iloc[old] for name, each in sample.covariates.items()},
    )
    return finer, old, visit


def _extended(
    fit: JointModel, sample: Sample, effects: np.ndarray
) -> tuple[_Extended, Sample, list[_Test]]:
    model, risk = fit.model, fit.model.risk.design
    finer, old, visit = _cut_at_visits(sample)
    design, known = model.design(finer), np.vstack([effects, np.zeros(effects.shape[1])])[visit]
    ended = np.flatnonzero(sample.status)
    marks = np.quantile(sample.exit[ended], np.linspace(0, 1, 5))
    covariates = risk.values[:, risk.effects]
    covariates = ((covariates - covariates.mean(axis=0)) / covariates.std(axis=0))[old]

    def summaries(period: np.ndarray, time: np.ndarray) -> np.ndarray:
        columns = [np.empty((len(time), 0))]
        for each, betas, own in zip(design.features, model.betas, model.effects, strict=True):
            for kind in each.trajectory.associations:
                rows = kind.summarise(each.path, period, time)
                random = (rows[:, : own.stop - own.start] * known[period, own]).sum(axis=1)
                columns.append(each.expected(fit.point[betas], period, rows) + random)
        return np.column_stack(columns)

    at_events = summaries(finer.periods.before(ended, sample.exit[ended]), sample.exit[ended])
    centre, scale = at_events.mean(axis=0), np.maximum(at_events.std(axis=0), 1e-9)

    def added(period: np.ndarray, time: np.ndarray) -> np.ndarray:
        # From -0.5 at the first event to 0.5 at the last, by rank.
        late = np.interp(time, marks, np.linspace(-0.5, 0.5, 5))[:, None]
        level = (summaries(period, time) - centre) / scale
        at_risk = finer.periods.start[period] >= sample.entry[finer.periods.person[period]]
        columns = [level * late, level, level**2 - 1, covariates[period] * late]
        return np.hstack(columns) * at_risk[:, None]

    links = [
        named(model, each, kind.name) for each in model.trajectories for kind in each.associations
    ]
    count = len(links)
    tests = [_Test(PROPORTIONAL, name, [k], []) for k, name in enumerate(links)]
    terms = np.array(list(terms_of(risk).values()))
    for term in dict.fromkeys(terms):
        tests.append(
            _Test(PROPORTIONAL, str(term), list(3 * count + np.flatnonzero(terms == term)), [])
        )
    tests += [_Test(LINEAR, name, [2 * count + k], [count + k]) for k, name in enumerate(links)]
    parts = {field.name: getattr(design, field.name) for field in fields(design)}
    parts["model"] = replace(model, added=3 * count + covariates.shape[1])
    return _Extended(**parts, added=added), finer, tests


def _statistic(
    gradient: np.ndarray,
    information: np.ndarray,
    scores: np.ndarray,
    tested: int,
    cluster: pd.Series | None,
) -> list[float]:
    """The estimate, se, statistic, df and p of the first few of some added columns.

    Away from a maximum the information need not be positive, and with few events the squares of
    the scores can run low. So each serves in turn, and the weaker evidence counts.
    """
    found, chosen = [], np.eye(len(gradient))[:tested]
    for block in (information, scores.T @ scores):
        if np.linalg.eigvalsh(block).min() > 1e-6:
            spread = Uncertainty(np.linalg.inv(block))
            spread = spread if cluster is None else spread.clustered(scores, cluster)
            step = chosen @ spread.model @ gradient
            (statistic, p), largest = spread.wald(step, chosen), np.abs(step).argmax()
            found.append([step[largest], spread.se(chosen)[largest], statistic, tested, p])
    return min(found, key=lambda row: row[2], default=[np.nan] * 5)


def score_tests(fit: JointModel, sample: Sample, effects: np.ndarray, rule: Rule) -> pd.DataFrame:
    """A row for each cause, assumption and term. `effects` is b's mean after each visit."""
    design, finer, tests = _extended(fit, sample, effects)
    columns = ["cause", "assumption", "term", "estimate", "se", "statistic", "df", "p"]
    if not tests:
        return pd.DataFrame(columns=columns)
    model = design.model
    size = len(fit.point) + model.causes * model.added
    new = model.gamma(np.arange(size))[:, -model.added :].ravel()
    old = np.setdiff1d(np.arange(size), new)
    point = np.zeros(size)
    point[old] = fit.point
    likelihood = Likelihood(design, fit.baseline, finer, rule, Penalty.of(model, point, False, 0.0))
    local = likelihood.plain(point)
    hessian = likelihood.hessian_rows(point, local, new)
    # What is left of the new columns once the fit's own parameters have adjusted to them.
    adjustment = hessian[:, old] @ fit.uncertainty.model
    information = -hessian[:, new] - adjustment @ hessian[:, old].T
    each, cluster = likelihood.person_scores(point), sample.people.get("cluster")
    scores = each[:, new] + each[:, old] @ adjustment.T

    rows = []
    for cause, name in enumerate(CAUSES[: model.causes]):
        for test in tests:
            own = cause * model.added + np.array([*test.tested, *test.allowed])
            given = local.gradient[new][own], information[np.ix_(own, own)], scores[:, own]
            found = _statistic(*given, len(test.tested), cluster)
            rows.append([name, test.assumption, test.term, *found])
    return pd.DataFrame(rows, columns=columns)


def checks(tests: pd.DataFrame) -> list[Check]:
    """An assumption fails where the departure is both sure and large."""
    advice = {
        PROPORTIONAL: "Such a ratio is an average over time. Try association_by or baseline_by.",
        LINEAR: "Its hazard ratio is an average over the marker's range. Try it on another scale.",
    }
    found = []
    for assumption, rows in tests.groupby("assumption", sort=False):
        fails = (rows["p"] < _LEVEL / len(rows)) & (rows["estimate"].abs() > _SIZE[assumption])
        terms = rows["term"].where(rows["cause"] == CAUSES[0], rows["term"] + " (competing event)")
        words = f"Terms that clearly depart from this: {listing(terms[fails]) or 'none'}."
        if rows["p"].isna().any():
            words += f" These could not be tested: {listing(terms[rows['p'].isna()])}."
        label = assumption.capitalize()
        found.append(Check(label, f"{label}. {words}", not fails.any(), advice[assumption]))
    return found
