"""Finding the notebooks and synthetic cohorts, in a checkout or in an installed wheel."""

from pathlib import Path

from lhm_helpers.errors import require_choice

_PACKAGE = Path(__file__).resolve().parent


def resource(*parts: str) -> Path:
    """A path under `notebooks` or `data_synthetic`.

    A checkout comes first, because an editable install keeps copies that go stale.
    """
    in_checkout = (_PACKAGE.parent / "notebooks" / "joint.py").is_file()
    return (_PACKAGE.parent if in_checkout else _PACKAGE / "shipped").joinpath(*parts)


def example(chapter: str) -> Path:
    """Find one of the book's synthetic cohorts, wherever the package is installed.

    Args:
        chapter: "joint", "stroke", "calcium", "composite" or "pooling".

    Returns:
        The folder that holds its data files, its `study.yml` and its `truth.json`.

    Examples:
        >>> (lhm.example("calcium") / "scans.csv").is_file()
        True
    """
    known = sorted(path.parent.name for path in resource("data_synthetic").glob("*/study.yml"))
    require_choice("The chapter", chapter, known)
    return resource("data_synthetic", chapter)
