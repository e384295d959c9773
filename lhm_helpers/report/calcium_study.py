"""The study file of the calcium chapter."""

import warnings
from typing import Any, ClassVar, Literal

from pydantic import Field

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.design import Terms
from lhm_helpers.cohort.usable import refuse_clusters
from lhm_helpers.errors import FitWarning, InputError
from lhm_helpers.report.study import Names, Study


class CalciumStudy(Study):
    """Each key is described in the book's page on the calcium models."""

    sections: ClassVar[dict[str, tuple[str, ...]]] = {
        "model": ("horizon",),
        "models": (),
        "sensitivity": (),
    }

    score: str
    covariates: Names = Field(default_factory=list)
    doubling_covariates: Names | None = None
    model: Literal["censored", "linked", "hurdle"] | None = None
    onset_score: float = Field(1.0, gt=0)
    never: bool = False
    horizon: float = Field(5.0, gt=0)
    as_published: bool = False

    @property
    def chosen(self) -> str:
        return self.model or ("linked" if self.as_published else "censored")

    def fit(self, cohort: Cohort, **changes: Any) -> Any:
        """The study's fit, with these options changed. Its caller must look at its status."""
        from lhm_helpers.calcium.fit import fit_calcium

        names = (
            "covariates",
            "doubling_covariates",
            "model",
            "onset_score",
            "never",
            "as_published",
            "seed",
        )
        options = {name: getattr(self, name) for name in names} | changes
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return fit_calcium(cohort, self.score, **options)

    def obstacles(self, cohort: Cohort) -> dict[str, str]:
        from lhm_helpers.calcium.fit import check_support
        from lhm_helpers.calcium.scans import Covariates, Scans

        if self.as_published and self.model not in (None, "linked"):
            raise InputError(
                "as_published means the linked model. Leave it out, or leave model out."
            )
        for key in ("never", "horizon"):
            if key in self.model_fields_set and self.chosen != "censored":
                raise InputError(f"{key} is for the censored model only. Leave it out.")
        self.check_factors(cohort, [*self.covariates, *(self.doubling_covariates or [])])
        terms = [Terms.of(self.covariates), Terms.of(self.doubling_covariates)]
        scans = Scans.of(cohort, self.score, *terms)
        refuse_clusters(cohort, "A calcium model")
        check_support(scans, self.chosen)
        for each, name in zip(terms, ["onset", "doubling time"], strict=True):
            Covariates.of(scans.sample.cohort, each, name)
        if self.chosen != "censored":
            return {"sensitivity": "it is for the censored model."}
        return {}
