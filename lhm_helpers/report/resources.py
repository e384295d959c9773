"""Finding the notebooks and synthetic cohorts, in a checkout or in an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def resource(*parts: str) -> Path:
    """A path under `notebooks` or `data_synthetic`.

    A checkout comes first, because an editable install keeps copies that go stale.
    """
    in_checkout = (_PACKAGE.parent / "notebooks" / "joint.py").is_file()
    return (_PACKAGE.parent if in_checkout else _PACKAGE / "shipped").joinpath(*parts)
