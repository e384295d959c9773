"""What every fit reports, and how it prints."""

import html
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import EVENT, count_set_aside
from lhm_helpers.cohort.sample import Sample
from lhm_helpers.errors import FitWarning, InputError


@dataclass(frozen=True, repr=False, eq=False)
class Result(ABC):
    """What every fit has. It prints as its counts, its notes and its summary.

    Attributes:
        status: "ok", or why the fit did not converge.
        sample: The measurements and people that were used.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time")
        >>> fit.require_converged()
        >>> fit.summary().columns.tolist()
        ['part', 'term', 'estimate', 'se', 'lower', 'upper']
        >>> bool(fit.row("association", "value")["lower"] > 0)
        True
        >>> int(fit.accounting()["rows"].sum())
        0
    """

    title: str
    status: str
    sample: Sample

    @abstractmethod
    def _estimates(self) -> pd.DataFrame:
        """The summary, as if the fit had converged."""

    @abstractmethod
    def _remarks(self) -> list[str]:
        """The notes of a fit that converged."""

    @abstractmethod
    def _evidence(self) -> str:
        """The figures that go with a claim of convergence."""

    @property
    def converged(self) -> bool:
        """Whether the search ended at a maximum, or the chains agree."""
        return self.status == "ok"

    @property
    def people(self) -> int:
        """How many people were used."""
        return len(self.sample.people)

    @property
    def visits(self) -> int:
        """How many visits were used."""
        return len(self.sample.person)

    @property
    def set_aside(self) -> pd.DataFrame:
        """Each source row that this fit does not use: `table`, `row`, `id` and `reason`."""
        return self.sample.set_aside

    def accounting(self) -> pd.DataFrame:
        """Count what was set aside, in reading the cohort and for this fit.

        Returns:
            For each `table` and `reason`, the number of `rows` and of `people`.
        """
        return count_set_aside(self.set_aside)

    def summary(self) -> pd.DataFrame:
        """The estimates, in the user's units.

        Returns:
            For each `part` and `term`: `estimate`, `se`, `lower` and `upper` (95%). If the fit did
            not converge, every number is NaN.
        """
        table = self._estimates().copy()
        if not self.converged:
            table[["estimate", "se", "lower", "upper"]] = np.nan
        return table

    def row(self, part: str, term: str) -> pd.Series:
        """Look up one row of the summary.

        Returns:
            Its `estimate`, `se`, `lower` and `upper`.
        """
        return self.summary().set_index(["part", "term"]).loc[part, term]

    def require_converged(self) -> None:
        """Raise `InputError` if the fit has no estimates.

        Returns:
            Nothing.
        """
        if not self.converged:
            raise InputError(f"{self.title}: {self.status}")

    @property
    def notes(self) -> list[str]:
        """What a reader needs in order to interpret the summary. They hold no ids."""
        return self._remarks() if self.converged else [f"NO ESTIMATES: {self.status}"]

    def _doubtful(self) -> bool:
        return not self.converged

    def warn(self) -> None:
        """Raise a warning, at the user's call, if the fit needs attention."""
        if self._doubtful():
            warnings.warn(f"{self.title}: {self.notes[-1]}", FitWarning, stacklevel=3)

    def _counts(self) -> str:
        return f"{self.people:,} people, {self.visits:,} visits"

    def _heading(self) -> list[str]:
        counts = self._counts()
        if len(self.set_aside):
            counts += f"; {len(self.set_aside):,} rows set aside, see accounting()"
        outcome: list[str] = [f"Converged, {self._evidence()}"] if self.converged else []
        return [self.title, counts, *outcome, *self.notes]

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, float_format="{:.4g}".format, max_rows=60)
        return "\n".join([*self._heading(), table] if self.converged else self._heading())

    def _repr_html_(self) -> str:
        table = ""
        if self.converged:
            shown = self.summary()
            table = shown.to_html(index=False, border=0, float_format="{:.4g}".format, max_rows=60)
        heading = "<br>".join(map(html.escape, self._heading()))
        return f'<div class="tex2jax_ignore"><p>{heading}</p>{table}</div>'


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A model of markers and an event. `loglik` is its log-likelihood, in the user's units."""

    loglik: float

    @property
    def events(self) -> int:
        """How many of the people had the event."""
        return int((self.sample.status == EVENT).sum())

    def _counts(self) -> str:
        return f"{super()._counts()}, {self.events:,} events"

    def _evidence(self) -> str:
        return f"log-likelihood {self.loglik:.2f}"
