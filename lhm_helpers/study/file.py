"""What every chapter's study file holds, and what a chapter must say about a cohort."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.covariates import refuse_roles
from lhm_helpers.errors import InputError, listing, require_choice
from lhm_helpers.study.data import Names, StudyData
from lhm_helpers.study.glance import may_be_categories


class Study(StudyData):
    """A study. Each key's docstring goes into the book's reference and what `lhm init` writes."""

    # Each section, with the keys that are mainly for it.
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}

    # The roles that the chapter cannot do without, and those that it can use.
    needs: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[tuple[str, ...]] = ()

    analyses: Names | None = None
    """The sections to run; else all that can"""
    seed: int = Field(0, ge=0)
    """The seed of every random step"""

    def check_factors(self, cohort: Cohort, names: list[str]) -> None:
        """Refuse factors that are outcomes, or whose labels would name people in a report."""
        refuse_roles(cohort, names)
        for name in names:
            values = cohort.covariate(name)
            if is_text(values) and values.nunique() > len(cohort.people) / 3:
                raise InputError(f"Column {name!r} has nearly a label a person. Leave it out.")

    @abstractmethod
    def obstacles(self, cohort: Cohort) -> dict[str, str]:
        """Why each section that cannot run cannot. Raises if the study is wrong for them all."""

    @property
    @abstractmethod
    def responses(self) -> list[str]:
        """The columns that are modelled: markers, a score or outcomes."""

    @property
    @abstractmethod
    def factors(self) -> list[str]:
        """The columns that get a coefficient: one as a quantity, or one for each category."""

    @property
    def groupings(self) -> list[str]:
        """Any other columns that are used, whose values are always taken as groups."""
        return []

    @property
    def variables(self) -> list[str]:
        """The columns that the analysis uses, apart from those with a role."""
        return list(dict.fromkeys([*self.responses, *self.factors, *self.groupings]))

    def quantities(self, cohort: Cohort) -> str:
        """A sentence on the covariates that may be codes but are taken as quantities, if any."""
        names = [name for name in self.factors if may_be_categories(cohort.column(name))]
        if not names:
            return ""
        return (
            f"These hold a few whole numbers, and are taken as quantities: {listing(names)}. "
            "If any is a set of codes for groups, list it under `categories`."
        )

    @abstractmethod
    def support(self, cohort: Cohort) -> tuple[list[str], list[str]]:
        """What the model would have to work with, and anything that it could not be fitted to."""

    def skipped(self, cohort: Cohort) -> dict[str, str]:
        """Why each section that will not run will not. One that was asked for must be able to."""
        ages = [cohort.roles[role] for role in ("age", "age_at_entry") if role in cohort.roles]
        cohort.refuse_codes(*self.variables, *ages)
        covariates = set(map(cohort.heading, [*self.factors, *self.groupings]))
        for name in self.categories:
            if cohort.heading(name) not in covariates:
                raise InputError(f"`categories` names {name!r}, which is not among the covariates.")
        obstacles = self.obstacles(cohort)
        if self.analyses is None:
            return obstacles
        if not self.analyses:
            raise InputError(f"analyses is empty. Choose from: {', '.join(self.sections)}.")
        for name in self.analyses:
            require_choice("analyses", name, self.sections)
            if name in obstacles:
                raise InputError(f"The {name} section cannot run: {obstacles[name]}")
        skipped = {}
        for name, keys in self.sections.items():
            unused = ", ".join(key for key in keys if key in self.model_fields_set)
            if name not in self.analyses:
                skipped[name] = "it is not listed under analyses."
                if unused:
                    skipped[name] += f" So it does not use: {unused}."
        return skipped
