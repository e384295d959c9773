"""The study file of the pooling chapter."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import plain
from lhm_helpers.cohort.pool import pool_cohorts
from lhm_helpers.cohort.reading.formats import options_used, read_file
from lhm_helpers.cohort.reading.wide import names_of
from lhm_helpers.errors import InputError, without_fit_warnings
from lhm_helpers.pooling import imputation
from lhm_helpers.pooling.fit import fit_pooled, prepare
from lhm_helpers.pooling.fitted import PooledFit
from lhm_helpers.study.data import Names, Times
from lhm_helpers.study.file import Study
from lhm_helpers.tasks import Store

_MODEL_KEYS = {"markers", "covariates", "trends", "breaks", "log", "check_units", "as_published"}


class PoolingStudy(Study):
    needs: ClassVar[tuple[str, ...]] = ("id", "study", "age")
    uses: ClassVar[tuple[str, ...]] = ()
    sections: ClassVar[dict[str, tuple[str, ...]]] = {
        "model": (),
        "checks": (),
        "impute": ("imputations", "impute_ages", "limits"),
    }

    data: str | dict[str, str]  # type: ignore[assignment]
    """One pooled file, or a file for each study, as `{North: n.csv, South: s.csv}`"""
    markers: Names
    """The repeated markers"""
    log: Names = Field(default_factory=list)
    """Those markers to model on the log scale"""
    covariates: Names = Field(default_factory=list)
    """What acts on the level, and on the slope in every age window"""
    trends: Names = Field(default_factory=list)
    """What acts on the level and the overall slope only, such as period of birth"""
    breaks: Times | None = None
    """The ages between windows; else those of 28, 38, ..., 78 that the data spans"""
    imputations: int = Field(20, ge=1, le=1000)
    """How many imputed data sets to write, up to 1,000"""
    impute_ages: Times = Field(default_factory=list)
    """Ages at which to add a row for everyone"""
    limits: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """A marker's possible range, as `{score: [0, 30]}`; else above 0 if never negative"""
    check_units: bool = True
    """Stop if a marker seems to be in other units in one study"""
    most_sweeps: int = Field(6000, ge=300)
    """Give up after this many sweeps of each chain"""
    as_published: bool = False
    """Jumps at the breaks, uncentred errors, and one scale for a study's effects"""

    @property
    def files(self) -> dict[str, Path]:
        names = [self.data] if isinstance(self.data, str) else self.data.values()
        return {name: self.folder / name for name in (*names, self.subjects, self.catalog) if name}

    def read(self) -> Cohort:
        """The pooled file, or each study's file under the name that `data` gives it."""
        if isinstance(self.data, str):
            return super().read()
        if self.subjects or self.columns.study:
            raise InputError(
                "With a file for each study, `data` names the studies and each file stands alone. "
                "Leave out subjects, and study under columns."
            )
        paths = {name: self.files[file] for name, file in self.data.items()}
        options = {
            name: self._options_for(path, paths.values()) | {"data": self.data[name]}
            for name, path in paths.items()
        }
        return pool_cohorts(
            {name: self.model_copy(update=own).read() for name, own in options.items()}
        )

    def _options_for(self, path: Path, every: Collection[Path]) -> dict[str, Any]:
        """Changes that spare one file the options which are meant only for others."""
        others = set().union(*map(options_used, every)) - options_used(path)
        changes: dict[str, Any] = dict.fromkeys(others)
        declared = {"missing": self.missing, "real": self.real}
        by_column = {key: codes for key, codes in declared.items() if isinstance(codes, dict)}
        if by_column or self.categories:
            foreign = set().union(*map(self._names_in, every)) - self._names_in(path)
            changes["categories"] = [name for name in self.categories if plain(name) not in foreign]
            for key, codes in by_column.items():
                changes[key] = {name: codes[name] for name in codes if plain(name) not in foreign}
        return changes

    def _names_in(self, path: Path) -> set[str]:
        wanted = [name for name in self.columns.model_dump().values() if name]
        headings = read_file(path, wanted, self.encoding, self.sheet, None).frame.columns
        return set().union(*names_of(list(map(str, headings)), self.wide).values())

    def fit(self, cohort: Cohort, store: Store = None, **changes: Any) -> PooledFit:
        """The study's fit, with these options changed. Its caller must look at its status."""
        options = self.model_dump(include={*_MODEL_KEYS, "most_sweeps", "seed"})
        with without_fit_warnings():
            return fit_pooled(cohort, store=store, **options | changes)

    def obstacles(self, cohort: Cohort) -> dict[str, str]:
        self.check_factors(cohort, self.factors)
        sample, scaling, _ = prepare(cohort, **self.model_dump(include=_MODEL_KEYS))
        ages = age_at_visits(sample.cohort, np.ones(len(sample.person), bool))
        imputation.require_covered(np.array(self.impute_ages), ages)
        imputation.bounds(scaling, sample.cohort, self.limits)
        try:
            imputation.check_request(cohort, self.imputations, self.impute_ages)
        except InputError as error:
            return {"impute": error.reason}
        return {}

    @property
    def responses(self) -> list[str]:
        return self.markers

    @property
    def factors(self) -> list[str]:
        return [*self.covariates, *self.trends]

    def support(self, cohort: Cohort) -> tuple[list[str], list[str]]:
        sample, _, model = prepare(cohort, **self.model_dump(include=_MODEL_KEYS))
        return [
            *sample.describe(),
            f"There are {model.cohorts} studies, and the age windows are "
            f"{', '.join(model.window_names)}.",
        ], []
