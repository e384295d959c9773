"""What a notebook uses to read its study, and to show and save its results."""

import atexit
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lhm_helpers.cohort.privacy import WITHHELD, withheld_rows
from lhm_helpers.errors import require_choice
from lhm_helpers.report import markup
from lhm_helpers.report.chapter import Chapter
from lhm_helpers.report.disclosure import Disclosure
from lhm_helpers.report.folder import RunFolder, write_table
from lhm_helpers.report.notebook import SIZES
from lhm_helpers.report.style import use_style
from lhm_helpers.resources import resource
from lhm_helpers.study.small_groups import without_small_categories


class Run:
    """One execution of a chapter. Without `out`, what it saves lasts only as long as it does.

    On a user's study, every table and figure passes the rules of `Disclosure` before it is shown
    or saved. The book's own people are simulated, or public, and need none.

    Attributes:
        study: The study file, less any covariate in which too few people differ.
        cohort: Its data, with small categories merged.
    """

    def __init__(
        self, chapter: Chapter, study_file: str | None, size: str, out: str | None
    ) -> None:
        require_choice("size", size, SIZES)
        self.chapter, self.size = chapter, size
        self.study = chapter.study.load(study_file or chapter.synthetic_study)
        self.cohort = self.study.read()
        self._disclosure = None
        if study_file:
            self.study, self.cohort = without_small_categories(self.study, self.cohort)
            self._disclosure = Disclosure.of(self.study, self.cohort)
        if out is None:
            out = tempfile.mkdtemp(prefix="lhm-")
            atexit.register(shutil.rmtree, out, ignore_errors=True)
        self.folder = RunFolder(Path(out))
        self.store = self.folder.store
        self._made: dict[str, Any] = {}
        use_style()

    def by_size[T](self, quick: T, book: T, paper: T) -> T:
        """The amount of work that goes with this run's size."""
        return {"quick": quick, "book": book, "paper": paper}[self.size]

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend on the study's seed, and not on which other cells have run."""
        return np.random.default_rng([self.study.seed, zlib.crc32(purpose.encode())])

    def reuse[T](self, name: str, make: Callable[[], T]) -> T:
        """What an earlier section passed to `keep` under this name, or else the same made anew."""
        return self._made[name] if name in self._made else self.keep(name, make())

    def keep[T](self, name: str, result: T) -> T:
        """Hold a result for later sections, any of which may also be run alone."""
        self._made[name] = result
        return result

    def synthetic(self, name: str) -> Path:
        """One of the chapter's synthetic data files, which lie beside its study file."""
        return self.study.folder / name

    def paper_table(self, name: str) -> pd.DataFrame:
        """A table kept from a run at the paper's size."""
        return pd.read_csv(resource("notebooks", "paper", self.chapter.name, f"{name}.csv"))

    def kept(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """A table that only a run at the paper's size makes and saves. Others read that run's."""
        return self.save(name, make()) if self.size == "paper" else self.paper_table(name)

    def say(self, *sentences: str) -> None:
        """Show a paragraph of plain text."""
        if any(sentences):
            display(HTML(markup.paragraph(" ".join(filter(None, sentences)))))

    def public(self, table: pd.DataFrame, people: ArrayLike | None = None) -> pd.DataFrame:
        """A table as it may be shown or drawn. `people` is how many are behind each row."""
        return self._disclosure.table(table, people) if self._disclosure else table

    def show(self, table: pd.DataFrame, caption: str) -> None:
        """Show a table without saving it."""
        display(HTML(markup.table(markup.marked(self.public(table)), caption)))

    def save(self, name: str, table: pd.DataFrame, people: ArrayLike | None = None) -> pd.DataFrame:
        """Save a table under `tables` without showing it. Returns what was saved, to draw from."""
        table = self.public(table, people)
        write_table(self.folder.tables / f"{name}.csv", table)
        return table

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        layout: Callable[[pd.DataFrame], pd.DataFrame] = markup.marked,
        people: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Save a table, and show what `layout` makes of the saved one, which is returned."""
        table = self.save(name, table, people)
        if withheld_rows(table).any():
            caption += f" A result that rests on fewer than ten people is {WITHHELD}."
        display(HTML(markup.table(layout(table), caption)))
        return table

    def individual(self, name: str, table: pd.DataFrame) -> None:
        """Save a table about single people under `individual`. It is never shown."""
        write_table(self.folder.individual / f"{name}.csv", table)

    def figure(self, name: str, caption: str, alt: str, figure: Figure | None = None) -> None:
        """Save a figure, by default the current one, under `figures`, and show it."""
        figure = figure or plt.gcf()
        # Closed first, or the notebook would show a figure that is then refused.
        plt.close(figure)
        if self._disclosure:
            self._disclosure.check_figure(figure)
        self.folder.figures.mkdir(parents=True, exist_ok=True)
        path = self.folder.figures / f"{name}.png"
        figure.savefig(path, dpi=150)
        display(HTML(markup.image(path.read_bytes(), caption, alt)))
