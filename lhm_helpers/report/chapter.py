"""All that the rest of the project needs to know about one chapter."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lhm_helpers.resources import resource
from lhm_helpers.study.file import Study


@dataclass(frozen=True)
class Chapter:
    """One chapter. Each is defined in `chapters/NAME/__init__.py`.

    Attributes:
        study: The keys of its study file.
        simulate: The text of its synthetic files, by name, from a seed and a number of people.
        paper_tables: The tables that are worth more at the paper's size than the book has time for.
        paper_sections: The sections that make those tables.
    """

    name: str
    study: type[Study]
    simulate: Callable[[int, int | None], dict[str, str]]
    paper_tables: tuple[str, ...]
    paper_sections: tuple[str, ...]

    @property
    def notebook(self) -> Path:
        return resource("notebooks", f"{self.name}.py")

    @property
    def synthetic_study(self) -> Path:
        """The study file that the chapter runs on when it is given none."""
        return resource("data_synthetic", self.name, "study.yml")
