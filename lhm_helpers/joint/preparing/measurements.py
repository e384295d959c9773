"""What a marker's values say about how to model it, and which of them are not measurements."""

import numpy as np

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.families import FAMILIES, Family

# A continuous marker is censored if this share of its values lie at one end.
_PILE, _MOSTLY, _FEW_VALUES = 0.15, 0.5, 50
# A wild value is this many SDs from the median, and this many times as far as any ordinary one.
_FAR, _GAP, _MOST_WILD = 5.0, 1.5, 0.03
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
    is_graded = len(values) < _FEW_VALUES or (values == np.round(values)).all()
    if not is_graded and counts[[0, -1]].max() > 3 * counts[1:-1].max():
        return "censored"
    if shares.max() > _MOSTLY:
        raise InputError(
            f"{shares.max():.0%} of the values of {name!r} are at one end of its range, so it is "
            "not normal. Set its family to 'censored' if that is a limit of the measurement, or to "
            "'poisson' or 'negative_binomial' if it is a count."
        )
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
    is_limit = shares > max(0.01, 1.5 / len(y))
    if not is_limit.any():
        raise InputError(
            f"No values of {name!r} pile up at a limit, so none is censored. If the file has cells "
            "such as <0.5, set detection_limits to 'censored'."
        )
    floor, ceiling = np.where(is_limit, ends, _NO_LIMITS)
    return family, (float(floor), float(ceiling))


def isolated(y: np.ndarray) -> np.ndarray:
    """Which values lie far beyond all the rest. A long tail has no such gap in it."""
    seen = y[~np.isnan(y)]
    lower, median, upper = np.quantile(seen, [0.1, 0.5, 0.9])
    distance, most = np.abs(seen - median), int(_MOST_WILD * len(seen)) + 1
    farthest = np.sort(np.partition(distance, -most - 1)[-most - 1 :])
    beyond_gap = farthest[1:] > np.maximum(_GAP * farthest[:-1], _FAR * (upper - lower) / 2.563)
    return np.abs(y - median) >= farthest[1:][beyond_gap].min(initial=np.inf)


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
