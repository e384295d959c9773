"""The study file of the pooling chapter."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.pool import pool_cohorts
from lhm_helpers.errors import FitWarning, InputError
from lhm_helpers.report.study import Names, Study, Times
from lhm_helpers.tasks import Store

if TYPE_CHECKING:
    from lhm_helpers.pooling.fitted import PooledFit

_MODEL_KEYS = ("markers", "covariates", "trends", "breaks", "log", "check_units", "as_published")


class PoolingStudy(Study):
    """Each key is described in the book's page on the pooled model."""

    sections: ClassVar[dict[str, tuple[str, ...]]] = {
        "model": (),
        "checks": (),
        "impute": ("imputations", "impute_ages", "limits"),
    }

    data: str | dict[str, str]  # type: ignore[assignment]
    markers: Names
    log: Names = Field(default_factory=list)
    covariates: Names = Field(default_factory=list)
    trends: Names = Field(default_factory=list)
    breaks: Times | None = None
    imputations: int = Field(20, ge=1, le=1000)
    impute_ages: Times = Field(default_factory=list)
    limits: dict[str, tuple[float, float]] = Field(default_factory=dict)
    check_units: bool = True
    most_sweeps: int = Field(6000, ge=300)
    as_published: bool = False

    @property
    def files(self) -> dict[str, Path]:
        names = [self.data] if isinstance(self.data, str) else self.data.values()
        return {name: self.folder / name for name in (*names, self.subjects) if name}

    def read(self) -> Cohort:
        """The pooled file, or each study's file under the name that `data` gives it."""
        if isinstance(self.data, str):
            return super().read()
        if self.subjects or self.columns.study:
            raise InputError(
                "With a file for each study, `data` names the studies and each file stands alone. "
                "Leave out subjects, and study under columns."
            )
        return pool_cohorts(
            {
                name: self.model_copy(update={"data": file}).read()
                for name, file in self.data.items()
            }
        )

    def fit(self, cohort: Cohort, store: Store = None, **changes: Any) -> "PooledFit":
        """The study's fit, with these options changed. Its caller must look at its status."""
        from lhm_helpers.pooling.fit import fit_pooled

        options = {name: getattr(self, name) for name in (*_MODEL_KEYS, "most_sweeps", "seed")}
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return fit_pooled(cohort, store=store, **options | changes)

    def obstacles(self, cohort: Cohort) -> dict[str, str]:
        from lhm_helpers.cohort.ages import age_at_visits
        from lhm_helpers.pooling import imputation
        from lhm_helpers.pooling.fit import prepare

        self.check_factors(cohort, [*self.covariates, *self.trends])
        sample, scaling, _ = prepare(cohort, **{name: getattr(self, name) for name in _MODEL_KEYS})
        ages = age_at_visits(sample.cohort, np.ones(len(sample.person), bool))
        imputation.require_covered(np.array(self.impute_ages), ages)
        imputation.bounds(scaling, sample.cohort, self.limits)
        try:
            imputation.check_request(cohort, self.imputations, self.impute_ages)
        except InputError as error:
            return {"impute": error.reason}
        return {}
