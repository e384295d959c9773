"""The options of the joint models, checked before any data is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.design import Covariates, Terms
from lhm_helpers.errors import InputError, require_choice, suggestion
from lhm_helpers.joint.engine.associations import (
    OF_RANDOM_EFFECTS,
    Association,
    chosen_associations,
)
from lhm_helpers.joint.engine.baseline import checked_knots
from lhm_helpers.joint.engine.families import FAMILIES
from lhm_helpers.joint.engine.shapes import SHAPES
from lhm_helpers.survival.pieces import Waves

# One value for every marker, or one for each of those that differ from the default.
type ByMarker[T] = T | Mapping[str, T]
_DEFAULTS = {"association": "value", "random": "slope", "family": None}
_NOT_SHARED = ("association", "association_by", "baseline", "knots", "errors", "ridge")


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `fit_joint`, or with `shared`, of `fit_shared_effects`."""

    shared: bool = False
    association: ByMarker[str | Sequence[str]] = "value"
    association_by: Covariates = None
    random: ByMarker[str] = "slope"
    family: ByMarker[str] | None = None
    errors: str = "independent"
    ridge: float = 0.0
    baseline: str | None = None
    baseline_by: str | None = None
    knots: Sequence[float] | None = None
    at_risk_from: str | None = None
    waves: Waves = None
    keep_wild: bool = False
    as_published: bool = False

    def __post_init__(self) -> None:
        for name in _NOT_SHARED if self.shared else ():
            given = getattr(self, name)
            if given is not None and not np.array_equal(given, getattr(Options, name)):
                raise InputError(f"The shared-effects model does not take {name}.")
        require_choice("errors", self.errors, ["independent", "correlated"])
        if self.at_risk_from is not None:
            require_choice("at_risk_from", self.at_risk_from, ["entry", "first_measurement"])
        if self.baseline is not None:
            require_choice("baseline", self.baseline, SHAPES)
        if self.knots is not None:
            checked_knots(self.knots)
            if self.form != "piecewise":
                raise InputError(f"knots are for a piecewise baseline, and not a {self.form} one.")
        if not (isinstance(self.ridge, Real) and 0 <= self.ridge < 1e9):
            raise InputError(f"ridge must be a number of 0 or more, not {self.ridge!r}.")
        if not isinstance(self.baseline_by, str | None):
            raise InputError("baseline_by takes one column. To use two, join them into one.")
        if self.waves is True or isinstance(self.waves, str):
            raise InputError("waves is a list of times, or false if the times of events are exact.")
        for name in ["", *self._named()]:
            self.associations(name)
            if (family := self.of(name, "family")) is not None:
                require_choice("family", family, FAMILIES)

    def _named(self) -> list[str]:
        given = [getattr(self, option) for option in _DEFAULTS]
        return [name for each in given if isinstance(each, Mapping) for name in each]

    def require_markers(self, markers: Sequence[str], *also_named: str) -> None:
        """Refuse a setting for a marker that is not among these."""
        for name in [*self._named(), *also_named]:
            if plain(name) not in map(plain, markers):
                raise InputError(f"{name!r} is not among the markers. {suggestion(name, markers)}")

    def of(self, marker: str, option: str) -> Any:
        """One marker's `association`, `random` or `family`."""
        given = getattr(self, option)
        if not isinstance(given, Mapping):
            return given
        return {plain(name): each for name, each in given.items()}.get(
            plain(marker), _DEFAULTS[option]
        )

    def associations(self, marker: str) -> tuple[Association, ...]:
        random = self.of(marker, "random")
        require_choice("random", random, ["intercept", "slope", *["spline"] * (not self.shared)])
        if self.shared:
            return OF_RANDOM_EFFECTS[: 1 if random == "intercept" else 2]
        return chosen_associations(self.of(marker, "association"), random)

    @property
    def form(self) -> str:
        """The baseline's shape."""
        piecewise = self.knots is not None or (self.as_published and not self.shared)
        return self.baseline or ("piecewise" if piecewise else "spline")

    @property
    def modifiers(self) -> Terms:
        """An intercept, and the terms of `association_by`."""
        terms = Terms.of(self.association_by)
        return Terms(f"{terms.text} + 1", terms.aliases) if terms.columns else Terms("1")

    @property
    def strata(self) -> Terms:
        if self.baseline_by is None:
            return Terms("1")
        return Terms("0 + C(_column0_)", {"_column0_": self.baseline_by})
