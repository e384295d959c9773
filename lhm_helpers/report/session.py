"""What a notebook uses to read its study, and to show and save its results."""

import atexit
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure

from lhm_helpers.errors import require_choice
from lhm_helpers.report import markup
from lhm_helpers.report.chapter import Chapter
from lhm_helpers.report.folder import RunFolder, write_table
from lhm_helpers.report.notebook import SIZES
from lhm_helpers.report.style import use_style
from lhm_helpers.resources import resource


class Run:
    """One execution of a chapter. Without `out`, what it saves lasts only as long as it does."""

    def __init__(
        self, chapter: Chapter, study_file: str | None, size: str, out: str | None
    ) -> None:
        require_choice("size", size, SIZES)
        self.chapter, self.size = chapter, size
        self.study = chapter.study.load(study_file or chapter.synthetic_study)
        if out is None:
            out = tempfile.mkdtemp(prefix="lhm-")
            atexit.register(shutil.rmtree, out, ignore_errors=True)
        self.folder = RunFolder(Path(out))
        self.store = self.folder.store
        use_style()

    def by_size[T](self, quick: T, book: T, paper: T) -> T:
        """The amount of work that goes with this run's size."""
        return {"quick": quick, "book": book, "paper": paper}[self.size]

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend on the study's seed, and not on which other cells have run."""
        return np.random.default_rng([self.study.seed, zlib.crc32(purpose.encode())])

    def synthetic(self, name: str) -> Path:
        """One of the chapter's synthetic data files, which lie beside its study file."""
        return self.study.folder / name

    def paper_table(self, name: str) -> pd.DataFrame:
        """A table kept from a run at the paper's size."""
        return pd.read_csv(resource("notebooks", "paper", self.chapter.name, f"{name}.csv"))

    def full_size(self, name: str, live: pd.DataFrame) -> pd.DataFrame:
        """Save a table that this run made, and return the one from a run at the paper's size."""
        self.save(name, live)
        return live if self.size == "paper" else self.paper_table(name)

    def kept(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The same, for a table that is not worth making at any smaller size."""
        return self.full_size(name, make()) if self.size == "paper" else self.paper_table(name)

    def say(self, *sentences: str) -> None:
        """Show a paragraph of plain text."""
        display(HTML(markup.paragraph(" ".join(filter(None, sentences)))))

    def show(self, table: pd.DataFrame, caption: str) -> None:
        """Show a table without saving it."""
        display(HTML(markup.table(table, caption)))

    def save(self, name: str, table: pd.DataFrame) -> None:
        """Save a table under `tables` without showing it."""
        write_table(self.folder.tables / f"{name}.csv", table)

    def table(
        self, name: str, table: pd.DataFrame, caption: str, shown: pd.DataFrame | None = None
    ) -> None:
        """Save a table in full under `tables`, and show it, or its readable form `shown`."""
        self.save(name, table)
        self.show(table if shown is None else shown, caption)

    def individual(self, name: str, table: pd.DataFrame) -> None:
        """Save a table about single people under `individual`. It is never shown."""
        write_table(self.folder.individual / f"{name}.csv", table)

    def figure(self, name: str, caption: str, alt: str, figure: Figure | None = None) -> None:
        """Save a figure, by default the current one, under `figures`, and show it."""
        figure = figure or plt.gcf()
        self.folder.figures.mkdir(parents=True, exist_ok=True)
        path = self.folder.figures / f"{name}.png"
        figure.savefig(path, dpi=150)
        plt.close(figure)
        display(HTML(markup.image(path.read_bytes(), caption, alt)))
