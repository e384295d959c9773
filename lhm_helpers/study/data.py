"""Reading a study file, and the data that it names. It holds names and options, never code."""

from collections.abc import Hashable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.reading.declared import split_codes
from lhm_helpers.cohort.reading.read import read_cohort
from lhm_helpers.errors import InputError, suggestion

_MOST_BYTES = 1_000_000


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | dict) else [value]


def _as_pairs(value: Any) -> Any:
    """A list of pairs, for which a single pair may stand."""
    pairs = [value] if isinstance(value, list) and value and isinstance(value[0], str) else value
    if not isinstance(pairs, list) or any(
        isinstance(pair, str | dict) or len(pair) != 2 for pair in pairs
    ):
        raise ValueError("give pairs of columns, as [[treated, time], [smoker, age]]")
    return pairs


Pairs = Annotated[list[tuple[str, str]], BeforeValidator(_as_pairs)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
CodeList = Annotated[list[str], BeforeValidator(split_codes)]
Times = Annotated[list[float], BeforeValidator(_as_list)]
WavesKey = Literal["false", "no"] | Times | None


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
    event_after: str | None = None
    """The event lies between this and `event_time`. Empty where its time is exact."""
    competing: str | None = None
    """1 for an event that rules it out, such as death, if that has its own column"""
    competing_time: str | None = None
    """When that happened, or follow-up for it ended; else `event_time`"""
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


class StudyData(BaseModel):
    """The keys that say how to read a study's data. `folder` is where its paths start from."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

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
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """`dmy`, `mdy` or `ymd`, where the dates leave it in doubt"""
    day_numbers: bool | None = None
    """Whether times such as 43831 are dates, as a spreadsheet counts them"""
    missing: dict[str, CodeList] | CodeList = Field(default_factory=list)
    """Codes for missing, as `[-9, 999]`, or by column, as `{sbp: [999]}`"""
    real: dict[str, CodeList] | CodeList = Field(default_factory=list)
    """Values that look like such codes but are measurements, in the same form"""
    categories: Names = Field(default_factory=list)
    """Covariates whose numbers are codes of unordered groups, and not quantities"""
    detection_limits: Literal["half", "limit", "missing", "censored"] | None = None
    """What `<0.5` becomes: `half` the limit, the `limit`, `missing`, or `censored` (joint only)"""
    value_labels: bool = True
    """Whether to use the labels in a SAS, Stata or SPSS file"""
    encoding: str | None = None
    """Of a text file that is not UTF-8, UTF-16 or Windows-1252, such as `cp1250`"""
    sheet: str | None = None
    """The sheet of a workbook that has several"""
    subjects_sheet: str | None = None
    """The same, for `subjects`"""
    catalog: str | None = None
    """The `.sas7bcat` file with a SAS file's labels"""

    @classmethod
    def load(cls, path: str | Path, *, of_any_chapter: bool = False) -> Self:
        """Read a study file, and refuse anything in it that is unknown or of the wrong kind.

        `of_any_chapter` passes over other keys, unless they look like misspellings of these.
        """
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
        known = [name for name in cls.model_fields if name != "folder"]
        for key in [key for key in settings if key not in known]:
            if not of_any_chapter or get_close_matches(str(key), known, cutoff=0.8):
                raise InputError(
                    f"{path.name} has an unknown key {key!r}. {suggestion(key, known)}"
                )
            del settings[key]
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

    @property
    def reading_options(self) -> dict[str, Any]:
        """The arguments of `read_cohort`, other than files and roles."""
        files = {"data", "subjects", "catalog", "columns"}
        return self.model_dump(include=set(StudyData.model_fields) - files)

    def reading(self) -> dict[str, Any]:
        """The files and options that `read_cohort` needs, as a chapter's parameters."""
        options = self.model_dump(
            mode="json", include=set(self.reading_options), exclude_defaults=True
        )
        others = {"subjects": self.subjects, "catalog": self.catalog}
        return {
            "data": str(self.files[self.data]) if isinstance(self.data, str) else None,
            "columns": self.columns.model_dump(exclude_none=True),
            "reading": {key: str(self.files[name]) for key, name in others.items() if name}
            | options,
        }

    def read(self) -> Cohort:
        """The study's cohort."""
        given = self.reading()
        return read_cohort(given["data"], **given["columns"], **given["reading"])


def _plainly(error: ValidationError) -> str:
    first = error.errors()[0]
    # Where a key may be of two kinds, pydantic names the kind as if it were a part of the key.
    where = ": ".join(p for p in first["loc"] if isinstance(p, str) and p != "str" and "[" not in p)
    if first["type"] == "missing":
        return f"{where} is missing. Add it."
    if first["type"] == "extra_forbidden":
        return f"{where} is unknown. {suggestion(first['loc'][-1], Columns.model_fields)}"
    message = first["msg"].replace("Input", "the value").removeprefix("Value error, ")
    return f"{where}: {message}."
