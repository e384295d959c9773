"""What a joint model is made of, and how it is standardised for a sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import COMPETING, far_from_zero
from lhm_helpers.cohort.design import Design, Terms
from lhm_helpers.cohort.privacy import is_small
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.model import Model, PersonDesign
from lhm_helpers.joint.engine.trajectory import Clock, Course, Trajectory
from lhm_helpers.joint.engine.whitened import Whitened

MOST_STRATA = 20
MOST_MARKERS, MOST_EFFECTS, MOST_OTHER_EFFECTS = 25, 50, 12


@dataclass(frozen=True)
class Structure:
    """A model before it meets any data.

    Attributes:
        modifiers: The terms that each association is multiplied by, beginning with 1.
        strata: One column, whose every category has its own baseline; or no terms.
        correlated: Whether the normal markers' errors at one visit are.
    """

    courses: tuple[Course, ...]
    risk: Terms
    modifiers: Terms
    strata: Terms
    correlated: bool = False

    def laid_out(self, sample: Sample) -> PersonDesign:
        """The model standardised for a sample, with its columns there."""
        origin, last = float(sample.entry.min()), sample.exit.max()
        clock = Clock(
            origin,
            zero=origin if far_from_zero(origin, last) else 0.0,
            centre=float(sample.time.mean()),
            scale=float(np.concatenate([sample.time, sample.exit]).std()),
        )
        markers = zip(self.courses, sample.by_marker, strict=True)
        model = Model(
            trajectories=tuple(_trajectory(course, y, sample, clock) for course, y in markers),
            correlated=self.correlated,
            risk=_whitened(self.risk, sample.frame(self.risk), sample, "hazard"),
            modifiers=_whitened(
                self.modifiers, modifier_frame(sample, self.modifiers), sample, "association"
            ),
            strata=_strata(self.strata, sample),
            changing=sample.changing,
            causes=2 if (sample.status == COMPETING).any() else 1,
            clock=clock,
        )
        _require_within_limits(model)
        design, start = model.design(sample), model.start(sample)
        first, middle = sample.periods.edges[:-1], (sample.entry + sample.exit) / 2
        centres = [
            [
                each.expected(start[own], first, kind.summarise(each.path, first, middle)).mean()
                for kind in each.trajectory.associations
            ]
            for each, own in zip(design.features, model.betas, strict=True)
        ]
        return design.centred([np.array(each) for each in centres])


def modifier_frame(sample: Sample, terms: Terms) -> pd.DataFrame:
    """A row for each period, at its end. A spline of time takes its knots from those times."""
    person = sample.periods.person
    time = np.clip(sample.periods.end, sample.entry[person], sample.exit[person])
    return sample.frame_at(terms, slice(None), time)


def of_time_alone(terms: Terms) -> Terms:
    """An intercept, and those of the terms that use nothing but time."""
    kept = terms.without(lambda name: name != "time")
    return Terms(f"{kept.text} + 1", kept.aliases)


def _whitened(terms: Terms, frame: pd.DataFrame, sample: Sample, part: str) -> Whitened:
    return Whitened.of(Design(terms, frame, len(frame)), sample.changing, part, part == "hazard")


def _trajectory(course: Course, y: np.ndarray, sample: Sample, clock: Clock) -> Trajectory:
    seen = ~np.isnan(y)

    def whitened(terms: Terms) -> Whitened:
        frame = sample.frame_at(terms, sample.period[seen], sample.time[seen])
        return _whitened(terms, frame, sample, "marker")

    curve = whitened(of_time_alone(course.terms)) if course.random == "spline" else None
    if curve is not None and len(curve) < 3:
        raise InputError(
            f"A random spline needs a curve of time for {course.marker.name!r}. Give time a "
            "spline, or set random to 'slope'."
        )
    y_scale = float(course.family.linked(y[seen]).std()) if course.family.scaled else 1.0
    centre = np.zeros(len(course.associations))
    return Trajectory(course, whitened(course.terms), curve, clock, y_scale, centre)


def _strata(terms: Terms, sample: Sample) -> Design:
    frame = sample.frame_at(terms, sample.periods.edges[:-1])
    for name, column in terms.columns.items():
        if not 2 <= frame[name].nunique() <= MOST_STRATA:
            raise InputError(
                f"baseline_by needs from 2 to {MOST_STRATA} groups, and {column!r} has "
                f"{frame[name].nunique():,}."
            )
        if is_small(frame[name].value_counts()).any():
            raise InputError(
                f"A group of {column!r} has under ten people, too few for a baseline of its own."
            )
    return Design(terms, frame, len(frame))


def _require_within_limits(model: Model) -> None:
    effects = [len(each.effects) for each in model.trajectories]
    others = sum(effects) - sum(effects[k] for k in model.normal)
    for count, limit, of in [
        (sum(effects), MOST_EFFECTS, ""),
        (others, MOST_OTHER_EFFECTS, " of markers that are not normal"),
    ]:
        if count > limit:
            raise InputError(
                f"There are {count} random effects{of}, and the limit is {limit}. Use fewer "
                "markers, or set random to 'intercept' for some."
            )
