"""Speed of reading wide files: python benchmarks/reading.py. Run it on an idle machine.

The peer is pandas, which reads the same file but checks nothing.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from clock import timed

import lhm_helpers as lhm

type Work = Callable[[], object]


def many_columns(folder: Path, count: int) -> tuple[Work, Work]:
    values = np.random.default_rng(0).normal(size=(3000, count)).round(3)
    visits = pd.DataFrame({"id": np.arange(3000) // 3, "time": np.arange(3000) % 3})
    path = folder / f"columns_{count}.csv"
    visits.join(pd.DataFrame(values).add_prefix("marker_")).to_csv(path, index=False)
    return partial(lhm.read_cohort, path, id="id", time="time"), partial(pd.read_csv, path)


def many_names(folder: Path, count: int) -> tuple[Work, Work]:
    names = [f"marker_{k}_level" for k in range(count)]
    headings = [f"{name}_{wave}" for name in names for wave in (1, 2, 3)]
    values = np.random.default_rng(0).normal(size=(300, len(headings))).round(3)
    path = folder / f"names_{count}.csv"
    pd.DataFrame(values, columns=headings).rename_axis("id").to_csv(path)

    def peer() -> pd.DataFrame:
        return pd.wide_to_long(pd.read_csv(path), names, "id", "wave", sep="_")

    return partial(lhm.read_cohort, path, id="id", time="wave", wide=names), peer


def stray_cell(folder: Path, row: int) -> tuple[Work, Work]:
    book, path = openpyxl.Workbook(), folder / f"stray_{row}.xlsx"
    for cells in [("id", "time", "y"), (1, 0, 1.5), (1, 1, 2.5), (2, 0, 0.5)]:
        book.active.append(cells)
    book.active[f"Z{row}"] = "checked"
    book.save(path)
    return partial(lhm.read_cohort, path, id="id", time="time"), partial(pd.read_excel, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for make, size in [(many_columns, 200), (many_names, 60), (stray_cell, 104_857)]:
            small, (large, peer) = make(Path(folder), size)[0], make(Path(folder), 10 * size)
            tenth, ours = (min(timed(work)[0] for _ in range(3)) for work in (small, large))
            theirs = timed(peer)[0]
            print(
                f"{make.__name__}, {10 * size:,}: {ours:.2f} s, or {ours / tenth:.1f} times a "
                f"tenth of it. pandas: {theirs:.2f} s, or {theirs / ours:.2f} times ours."
            )
