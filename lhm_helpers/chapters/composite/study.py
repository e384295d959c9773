"""The study file of the composite chapter."""

from typing import Any, ClassVar

from pydantic import Field

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.design import Terms
from lhm_helpers.composite.fit import CompositeFit, Settings, check_settings, fit_composite
from lhm_helpers.composite.predictors import Problem
from lhm_helpers.errors import InputError, require_choice, without_fit_warnings
from lhm_helpers.study.data import Names
from lhm_helpers.study.file import Study


class CompositeStudy(Study):
    needs: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[tuple[str, ...]] = ("id", "time")
    sections: ClassVar[dict[str, tuple[str, ...]]] = {
        "regressions": (),
        "model": ("rank",),
        "second": (),
        "comparison": ("folds",),
    }

    outcomes: Names
    """The test scores, up to 30"""
    higher_is_better: Names = Field(default_factory=list)
    """Those outcomes in which a higher value is better"""
    predictors: Names = Field(default_factory=list)
    """Numbers or categories. They may change between visits."""
    spline: dict[str, int] = Field(default_factory=dict)
    """Degrees of freedom, 2 to 10, for a predictor, as `{age: 3}`"""
    ordinal: dict[str, Names] = Field(default_factory=dict)
    """Further predictors, each with its levels in order, as `{smoking: [never, ex, now]}`"""
    rank: int = Field(1, ge=1, le=2)
    """How many scores: 1 or 2"""
    slopes: bool = False
    """Give each person a slope in time for each outcome"""
    folds: int = Field(5, ge=2, le=20)
    """Of the cross-validation, 2 to 20"""
    as_published: bool = False
    """Independent errors of sd 0.908, and positive loadings"""

    @property
    def terms(self) -> Terms:
        return Terms.from_columns(self.predictors, self.spline)

    def problem(self, cohort: Cohort) -> Problem:
        return Problem.of(cohort, self.outcomes, self.terms, self.ordinal, self.higher_is_better)

    def settings(self, rank: int) -> Settings:
        return Settings(rank, slopes=self.slopes, as_published=self.as_published)

    def fit(self, cohort: Cohort, **changes: Any) -> CompositeFit:
        """The study's fit, with these options changed. Its caller must look at its status."""
        names = {"ordinal", "rank", "higher_is_better", "slopes", "as_published", "seed"}
        options = self.model_dump(include=names) | changes
        with without_fit_warnings():
            return fit_composite(cohort, self.outcomes, self.terms, **options)

    def obstacles(self, cohort: Cohort) -> dict[str, str]:
        for name, degrees in self.spline.items():
            require_choice(
                "spline", name, [each for each in self.predictors if each not in self.categories]
            )
            if not 2 <= degrees <= 10:
                raise InputError(f"The spline of {name!r} needs from 2 to 10 degrees of freedom.")
        clock = cohort.roles.get("time")
        self.check_factors(
            cohort, [name for name in self.predictors if cohort.heading(name) != clock]
        )
        problem = self.problem(cohort)
        check_settings(problem, self.settings(self.rank))
        if self.rank == 2:
            return {"second": "the model already has two scores."}
        if min(len(problem.outcomes), len(problem.predictors.names)) < 2:
            return {"second": "two scores need two outcomes and two predictors."}
        return {}

    @property
    def responses(self) -> list[str]:
        return self.outcomes

    @property
    def factors(self) -> list[str]:
        return self.predictors

    @property
    def groupings(self) -> list[str]:
        return list(self.ordinal)

    def support(self, cohort: Cohort) -> tuple[list[str], list[str]]:
        problem = self.problem(cohort)
        forward, backward = problem.filled[["forward", "backward"]].sum()
        filled = (
            f"Gaps in predictors would be filled forward {forward:,} times, "
            f"and backward {backward:,} times."
        )
        return [*problem.sample.describe(), filled], []
