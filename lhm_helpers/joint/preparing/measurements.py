"""What a marker's values say about how to model it, and which of them are not measurements."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.families import FAMILIES, Family

# A marker is censored if this share of its values lie at one end, and this many times as many as
# at the next value in.
_PILE, _HEAP, _MOSTLY, _FEW_VALUES = 0.15, 1.2, 0.5, 6
# A wild value is this many SDs from the median, and this many times as far as any ordinary one.
# The gap may be narrower if a slipped decimal point would explain it.
_FAR, _GAP, _GAP_OF_A_SLIP, _MOST_WILD = 5.0, 2.5, 1.5, 0.08
_TWINS = 0.99
_NO_LIMITS = -np.inf, np.inf


def _ends(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value, and the share of the values at each."""
    ends = np.array([y.min(), y.max()])
    return ends, np.array([(y == end).mean() for end in ends])


def _unasked(name: str, y: np.ndarray, as_published: bool) -> str:
    shares = _ends(y)[1]
    if shares.sum() > 1 - 1e-12:
        return "binary"
    if as_published or shares.max() < _PILE:
        return "normal"
    values, counts = np.unique(y, return_counts=True)
    is_whole = (values == np.round(values)).all()
    may_be_count = is_whole and values[0] == 0 and shares[0] > shares[1]
    if shares.max() > _MOSTLY and (may_be_count or len(values) < _FEW_VALUES):
        raise InputError(
            f"{shares.max():.0%} of the values of {name!r} are at one end of its range, so it is "
            "not normal. Set its family to 'censored' if that is a limit of the measurement, or to "
            "'poisson' or 'negative_binomial' if it is a count."
        )
    end, beside = counts[:2] if shares[0] > shares[1] else counts[:-3:-1]
    if len(values) >= _FEW_VALUES and (end > _HEAP * beside or shares.max() > _MOSTLY):
        return "censored"
    return "normal"


def family_of(
    name: str, y: np.ndarray, side: np.ndarray, asked: str | None, as_published: bool
) -> tuple[Family, tuple[float, float]]:
    """A marker's family, and the values at which it is censored without the file saying so."""
    if side.any():
        if asked not in (None, "censored"):
            raise InputError(
                f"{name!r} has values beyond a detection limit, so its family must be 'censored'."
            )
        return FAMILIES["censored"], _NO_LIMITS
    family = FAMILIES[asked or _unasked(name, y, as_published)]
    if not family.fits(y).all():
        how = "is" if asked else "takes two values, so it is"
        raise InputError(f"{name!r} {how} {family.name}, and must hold {family.takes}. Recode it.")
    if family.name != "censored":
        return family, _NO_LIMITS
    ends, shares = _ends(y)
    # In a scale of few steps some values are at an end by chance, but fewer than beside it.
    beside = np.unique(y, return_counts=True)[1][[1, -2]] / len(y)
    is_limit = (shares > max(0.01, 1.5 / len(y))) & ((shares > beside) | (shares == shares.max()))
    if not is_limit.any():
        raise InputError(
            f"No values of {name!r} pile up at a limit, so none is censored. If the file has cells "
            "such as <0.5, set detection_limits to 'censored'."
        )
    floor, ceiling = np.where(is_limit, ends, _NO_LIMITS)
    return family, (float(floor), float(ceiling))


def _slipped(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which would be from low to high with the decimal point moved, or that of their antilog."""
    powers = np.array([-3, -2, -1, 1, 2, 3])
    mended = np.column_stack([np.outer(values, 10.0**powers), values[:, None] + np.log([0.1, 10])])
    return np.asarray(((low <= mended) & (mended <= high)).any(axis=1))


def isolated(y: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Which values lie far beyond all the rest, and beyond their own person's.

    A long tail has no such gap in it. Someone who is extreme at most of their visits is real.
    """
    seen = np.flatnonzero(~np.isnan(y))
    low, lower, median, upper, high = np.quantile(y[seen], [0.005, 0.1, 0.5, 0.9, 0.995])
    distance, far = np.abs(y - median), _FAR * (upper - lower) / 2.563
    most = int(_MOST_WILD * len(seen)) + 1
    farthest = seen[np.argpartition(distance[seen], -most - 1)[-most - 1 :]]
    farthest, wild = farthest[np.argsort(distance[farthest])], np.zeros(len(y), bool)
    size = distance[farthest]
    for gap in 1 + np.flatnonzero(size[1:] > np.maximum(_GAP_OF_A_SLIP * size[:-1], far)):
        beyond = farthest[gap:]
        who, count = np.unique(person[beyond], return_counts=True)
        usually = (count > 1) & (2 * count > np.bincount(person[seen])[who])
        is_real = count[usually].sum() > len(beyond) / 2
        ordinary = np.delete(y, beyond)
        limits = max(low, np.nanmin(ordinary)), min(high, np.nanmax(ordinary))
        if not is_real and (size[gap] > _GAP * size[gap - 1] or _slipped(y[beyond], *limits).all()):
            wild[beyond] = True
            break
    return wild


def refuse_twins(names: list[str], values: np.ndarray) -> None:
    """Refuse two markers that are all but the same. No data could tell their associations apart."""
    alike = np.triu(pd.DataFrame(values).corr(min_periods=30).abs().fillna(0), 1)
    if alike.max() > _TWINS:
        one, other = np.unravel_index(alike.argmax(), alike.shape)
        raise InputError(
            f"{names[one]!r} and {names[other]!r} have a correlation of {alike.max():.3f}, so "
            "their associations cannot be told apart. Leave one out, or use their mean."
        )


def carried_forward(cohort: Cohort, y: np.ndarray, covariates: list[str]) -> np.ndarray:
    """In start-stop rows, the values that only repeat the row before, since no visit began there.

    They are every repeat if most rows repeat, and else those where a covariate changes, if most
    of those do.
    """
    follows = np.diff(cohort.person, prepend=-1) == 0
    repeats, changes = follows & (np.diff(y, prepend=np.nan) == 0), np.zeros(len(y), bool)
    for name in covariates:
        codes = cohort.covariate(name).factorize()[0]
        changes |= follows & (np.diff(codes, prepend=0) != 0)
    for rows in (follows & ~changes, changes):
        if len(np.unique(y[~np.isnan(y)])) > 20 and repeats[rows].sum() > _MOSTLY * rows.sum():
            return repeats & (rows | changes)
    return np.zeros(len(y), bool)
