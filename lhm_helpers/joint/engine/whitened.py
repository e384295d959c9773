"""A design on the scale of the search: uncorrelated columns of size one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from lhm_helpers.cohort.design import Design, whitening
from lhm_helpers.cohort.sample import Sample


@dataclass(frozen=True)
class Whitened:
    """The columns (raw[order] - centre) @ map, where `map` is upper triangular.

    The order puts first the columns that are `constant` for a person, then those of covariates that
    change, and last the `timed` ones, which use time itself. So the first stay constant.
    """

    design: Design
    order: np.ndarray
    constant: int
    timed: int
    centre: np.ndarray
    map: np.ndarray

    @classmethod
    def unscaled(cls, design: Design, changing: tuple[str, ...], centre: np.ndarray | None) -> Self:
        """The raw columns. Given a `centre`, in the design's order, the intercept is left out."""
        kind = np.zeros(len(design.names), int)
        for name, column in design.terms.columns.items():
            if column in changing:
                kind[design.using(name)] = 1
        kind[design.using("time")] = 2
        kept = np.arange(len(kind)) if centre is None else np.flatnonzero(design.effects)
        order = np.argsort(kind[kept], kind="stable")
        constant, _, timed = np.bincount(kind[kept], minlength=3)
        centre = np.zeros(len(kept)) if centre is None else centre[order]
        return cls(design, kept[order], int(constant), int(timed), centre, np.eye(len(kept)))

    @classmethod
    def of(cls, design: Design, changing: tuple[str, ...], part: str, centred: bool) -> Self:
        """Whitened over the design's own rows. `part` names it in a message."""
        centre = design.values[:, design.effects].mean(axis=0) if centred else None
        raw = cls.unscaled(design, changing, centre)
        values, names = design.values[:, raw.order], [design.names[k] for k in raw.order]
        if centred:
            # The baseline plays the intercept's part, so a constant covariate is redundant.
            with_level = np.column_stack([np.ones(len(values)), values])
            to_raw = whitening(with_level, ["", *names], part)[1:, 1:]
        else:
            to_raw = whitening(values, names, part)
        return cls(design, raw.order, raw.constant, raw.timed, raw.centre, to_raw)

    def __len__(self) -> int:
        return self.map.shape[1]

    @property
    def moving(self) -> int:
        """How many columns are not constant."""
        return len(self) - self.constant

    @cached_property
    def to_terms(self) -> np.ndarray:
        """The matrix that turns these columns' coefficients into those of the design's."""
        return self.map[np.argsort(self.order)]

    @property
    def names(self) -> list[str]:
        """The design's names for the rows of `to_terms`."""
        return [self.design.names[k] for k in np.sort(self.order)]

    @property
    def reference(self) -> np.ndarray:
        """`centre`, in the same order."""
        return self.centre[np.argsort(self.order)]

    def on(self, sample: Sample) -> "Columns":
        """Its values in a sample, which need not be the one fitted."""
        periods, untimed = sample.periods, slice(len(self.order) - self.timed)
        # The timed columns are not kept, so any time serves at which they are defined.
        time = np.full(len(periods.person), sample.time[0])
        frame = sample.frame_at(self.design.terms, slice(None), time)
        raw = self.design.apply(frame, len(frame))[:, self.order[untimed]]
        values = (raw - self.centre[untimed]) @ self.map[untimed]
        others = [name for name in self.design.variables_with("time") if name != "time"]
        return Columns(
            self,
            values[periods.edges[:-1], : self.constant],
            values[:, self.constant :].copy(),
            {name: frame[name].array for name in others},
        )


@dataclass(frozen=True)
class Columns:
    """The `constant` columns by person. The others are `stepped`, by period, plus a timed part."""

    whitened: Whitened
    constant: np.ndarray
    stepped: np.ndarray
    with_time: dict[str, pd.api.extensions.ExtensionArray]

    def timed(self, period: np.ndarray, time: np.ndarray) -> np.ndarray:
        """What the terms that use time add to each of the columns that move."""
        whitened = self.whitened
        if not (whitened.timed and len(time)):
            return np.zeros((len(time), whitened.moving))
        data = {name: column[period] for name, column in self.with_time.items()}
        frame = pd.DataFrame({**data, "time": time}, copy=False)
        raw = whitened.design.apply(frame, len(time), using="time")
        return np.dot(raw, whitened.map[-whitened.timed :, whitened.constant :])

    def moving(self, period: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The columns that are not constant."""
        return self.stepped.take(period, axis=0) + self.timed(period, time)
