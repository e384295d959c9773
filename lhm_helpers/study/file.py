"""Study files: a chapter's parameters as column names and options, never as code."""

from abc import abstractmethod
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.covariates import refuse_roles
from lhm_helpers.cohort.reading.read import read_cohort
from lhm_helpers.errors import InputError, require_choice, suggestion

_MOST_BYTES = 1_000_000
_READING = {
    "event_value",
    "competing_value",
    "same_time",
    "wide",
    "origin",
    "date_order",
    "missing",
}
_READING |= {"detection_limits", "value_labels", "encoding", "sheet", "subjects_sheet"}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | dict) else [value]


Names = Annotated[list[str], BeforeValidator(_as_list)]
Times = Annotated[list[float], BeforeValidator(_as_list)]


class _Loader(yaml.BaseLoader):
    """Reads every value as text, so that a column called `no` or `007` keeps its name."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few aliases of aliases can stand for gigabytes.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("a name that starts with * needs quotes")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"{key!r} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "null", "~")}


class Columns(BaseModel):
    """The column that plays each role of `read_cohort`."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    id: str | None = None
    """The person"""
    time: str | None = None
    """When the visit took place: a number or a date"""
    event_time: str | None = None
    """When the event happened or follow-up ended, on the same clock"""
    event: str | None = None
    """1 for the event and 0 for none, unless `event_value` is given"""
    entry: str | None = None
    """When follow-up began, if not at time 0"""
    cluster: str | None = None
    """A family or other group of people who are alike"""
    study: str | None = None
    """The source study"""
    age: str | None = None
    """Age in years at the visit. It may be the time column."""
    age_at_entry: str | None = None
    """Age in years when follow-up began"""


class Study(BaseModel):
    """What every chapter's study file holds. `folder` is where its paths start from."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    # Each section, with the keys that are mainly for it.
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}

    # The roles that the chapter cannot do without, and those that it can use.
    needs: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[tuple[str, ...]] = ()

    folder: Path = Field(exclude=True)
    data: str
    """The file with one row a visit. Paths are relative to the study file."""
    subjects: str | None = None
    """A second file, with one row a person"""
    columns: Columns = Columns()
    """The column that plays each role"""
    event_value: Names | None = None
    """The code, or codes, of the event, if it is not 0/1. Others are censored."""
    competing_value: Names | None = None
    """The code, or codes, of an event that rules it out"""
    same_time: Literal["refuse", "keep"] = "refuse"
    """`keep` takes a person's rows at one time as replicates"""
    wide: Names = Field(default_factory=list)
    """For one row a person: names that a wave's number follows, as `sbp` in `sbp_1`"""
    origin: str | None = None
    """The column of dates that times count from; else entry, or the first visit"""
    date_order: Literal["dmy", "mdy"] | None = None
    """`dmy` or `mdy`, where the dates leave it in doubt"""
    missing: dict[str, Names] | Names = Field(default_factory=list)
    """Codes for missing, as `[-9, 999]`, or by column, as `{sbp: [999]}`"""
    detection_limits: Literal["half", "limit", "missing"] | None = None
    """What `<0.5` becomes: `half` the limit, the `limit`, or `missing`"""
    value_labels: bool = True
    """Whether to use the labels in a SAS, Stata or SPSS file"""
    encoding: str | None = None
    """Of a text file that is not UTF-8 or UTF-16, such as `windows-1252`"""
    sheet: str | None = None
    """The sheet of a workbook that has several"""
    subjects_sheet: str | None = None
    """The same, for `subjects`"""
    catalog: str | None = None
    """The `.sas7bcat` file with a SAS file's labels"""
    analyses: Names | None = None
    """The sections to run; else all that can"""
    seed: int = Field(0, ge=0)
    """The seed of every random step"""

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a study file, and refuse anything in it that is unknown or of the wrong kind."""
        path = Path(path)
        try:
            if path.stat().st_size > _MOST_BYTES:
                raise InputError(f"{path.name} is over 1 MB, so it is not a study file.")
            settings = yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
        except yaml.YAMLError as error:
            raise InputError(f"{path.name} is not valid YAML: {error}") from None
        if not isinstance(settings, dict):
            raise InputError(
                f"{path.name} must be a study file, with lines such as 'data: visits.csv'."
            )
        for key in settings:
            if key not in cls.model_fields or key == "folder":
                known = [name for name in cls.model_fields if name != "folder"]
                raise InputError(
                    f"{path.name} has an unknown key {key!r}. {suggestion(key, known)}"
                )
        try:
            return cls(folder=path.resolve().parent, **settings)
        except ValidationError as error:
            raise InputError(f"In {path.name}, {_plainly(error)}") from None

    @property
    def files(self) -> dict[str, Path]:
        """The data files, by the names that the study gives them."""
        return {
            name: self.folder / name for name in (self.data, self.subjects, self.catalog) if name
        }

    def read(self) -> Cohort:
        """The study's cohort."""
        return read_cohort(
            self.files[self.data],
            subjects=self.files[self.subjects] if self.subjects else None,
            catalog=self.files[self.catalog] if self.catalog else None,
            **self.model_dump(include=_READING),
            **self.columns.model_dump(),
        )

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
    def variables(self) -> list[str]:
        """The columns that the analysis uses, apart from those with a role."""

    @abstractmethod
    def support(self, cohort: Cohort) -> tuple[list[str], list[str]]:
        """What the model would have to work with, and anything that it could not be fitted to."""

    def skipped(self, cohort: Cohort) -> dict[str, str]:
        """Why each section that will not run will not. One that was asked for must be able to."""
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
                skipped[name] += f" So it does not use: {unused}." * bool(unused)
        return skipped


def _plainly(error: ValidationError) -> str:
    first = error.errors()[0]
    # Where a key may be of two kinds, pydantic names the kind as if it were a part of the key.
    where = ": ".join(p for p in first["loc"] if isinstance(p, str) and p != "str" and "[" not in p)
    if first["type"] == "missing":
        return f"{where} is missing. Add it."
    if first["type"] == "extra_forbidden":
        return f"{where} is unknown. {suggestion(first['loc'][-1], Columns.model_fields)}"
    return f"{where}: {first['msg'].replace('Input', 'the value')}."
