"""What every chapter's study file holds, and what a chapter must say about a cohort."""

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import Field, field_validator

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import is_text, plain
from lhm_helpers.cohort.covariates import refuse_roles
from lhm_helpers.cohort.describe import strata_of
from lhm_helpers.cohort.design import terms
from lhm_helpers.errors import InputError, listing, require_choice
from lhm_helpers.study.data import Columns, Names, Pairs, StudyData
from lhm_helpers.study.glance import may_be_categories


class Study(StudyData):
    """A study. Each key's docstring goes into the book's reference and what `lhm init` writes."""

    # Each section, with the keys that are mainly for it.
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}

    # Sections that ordinary data may be unable to support, which then do not fail the run. Those
    # in `checking` refit the model only to check it.
    optional: ClassVar[tuple[str, ...]] = ()
    checking: ClassVar[tuple[str, ...]] = ()

    # The roles that the chapter cannot do without, and those that it can use.
    needs: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[tuple[str, ...]] = ()

    interactions: Pairs = Field(default_factory=list)
    """Pairs of covariates, or of one and time, as `[[treated, time], [smoker, age]]`"""
    table_by: str | None = None
    """A column whose groups, up to 20, split the table of who is in the cohort"""
    analyses: Names | None = None
    """The sections to run; else all that can"""
    seed: int = Field(0, ge=0)
    """The seed of every random step"""

    @field_validator("columns")
    @classmethod
    def _refuse_intervals(cls, columns: Columns) -> Columns:
        if columns.event_after is not None and "event_after" not in cls.uses:
            raise ValueError("only the joint chapter can use event_after. Leave it out")
        return columns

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
    def may_change(self) -> list[str]:
        """The factors that count at every visit. Any other enters a model at its first value."""
        return []

    @property
    def parts(self) -> list[list[str]]:
        """The columns of each part of the model. An interaction goes into each that has both."""
        return [self.factors]

    @property
    def age_is_in_the_model(self) -> list[str] | None:
        """If age is the model's own time scale, the covariates that already interact with it."""
        return None

    @property
    def pairs(self) -> list[list[str]]:
        """The interactions that need terms, with the time column called as the parts call it."""
        clock, pairs = plain(self.columns.time or "time"), []
        has_time = any("time" in part for part in self.parts)
        ages = {"age", "time", clock, plain(self.columns.age or "age")}
        ages -= set(map(plain, self.factors))
        for pair in self.interactions:
            others = [name for name in pair if plain(name) not in ages]
            if self.age_is_in_the_model is None or len(others) != 1:
                pairs.append(["time" if has_time and plain(n) == clock else n for n in pair])
            elif plain(others[0]) not in map(plain, self.age_is_in_the_model):
                raise InputError(
                    f"This model is of age, and gives a covariate its own course over age once it "
                    f"acts on the rate of change. Make {others[0]!r} such a covariate."
                )
        return pairs

    def parameters(self, cohort: Cohort, size: str) -> dict[str, Any]:
        """The values for the first cell of the chapter's notebook."""
        shared = {"table_by": self.table_by, "interactions": self.pairs, "seed": self.seed}
        return self.reading() | shared

    def values_of(self, *keys: str) -> dict[str, Any]:
        """Some keys, as a notebook takes them."""
        return self.model_dump(mode="json", include=set(keys))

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
        terms(*self.parts, spline=getattr(self, "spline", None), interactions=self.pairs)
        if self.table_by is not None:
            if cohort.heading(self.table_by) == cohort.roles.get("id"):
                raise InputError("table_by cannot be the id column.")
            strata_of(cohort, self.table_by)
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


def by_size[T](size: str, quick: T, book: T, paper: T) -> T:
    """The amount of work that goes with a run's size."""
    return {"quick": quick, "book": book, "paper": paper}[size]
