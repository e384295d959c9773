"""The look of every figure and page."""

import logging
import warnings

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes


def use_style() -> None:
    """One colour-blind-safe style. Labels are never read as mathematics: they may be a user's."""
    settings = {
        "figure.figsize": (7.2, 3.4),
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,
    }
    sns.set_theme("paper", "ticks", "colorblind", font="DejaVu Sans", font_scale=1.05, rc=settings)


def panels(count: int, label: str = "") -> list[Axes]:
    """A figure with this many small axes, in rows. `label` goes beside the first of each row."""
    columns = 2 if count <= 2 else 3 if count in (3, 5, 6, 9) else 4
    rows = -(-count // columns)
    _, grid = plt.subplots(rows, columns, figsize=(7.4, 0.5 + 2.2 * rows), squeeze=False)
    for axis in grid[:, 0]:
        axis.set_ylabel(label)
    for axis in grid.ravel()[count:]:
        axis.remove()
    return list(grid.ravel()[:count])


def hush_bambi() -> None:
    """Keep bambi's commentary off the page, and a warning about its own use of xarray."""
    logging.getLogger("bambi").disabled = True
    warnings.filterwarnings("ignore", "DataTree.ds is deprecated", FutureWarning)
