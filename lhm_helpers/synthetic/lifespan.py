"""Seven cohorts with the sizes, ages and gaps of Tables 1 and 5 of Aghabazaz et al. (2025).

Levels, spreads and correlations are near those of NHANES 2011-2014. The effects are ours.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

MARKERS = ("sbp", "dbp", "bmi", "cholesterol", "glucose", "hdl", "triglycerides")
LOGGED = ("glucose", "triglycerides")
BREAKS = (28, 38, 48, 58, 68, 78)
EDUCATION = ("basic", "high school", "higher")
BIRTHS = ("early", "interwar", "late interwar", "postwar")


class Source(NamedTuple):
    """A cohort's design. Each pair is for men and then for women, and shares are percentages."""

    people: tuple[int, int]
    visits: tuple[int, int]
    entry_ages: tuple[int, int]
    oldest: tuple[int, int]
    began: int
    exams: int
    years_apart: float
    black: tuple[int, int]
    education: tuple[tuple[int, int, int], tuple[int, int, int]]


SOURCES = {
    "ARIC": Source(
        (5977, 7425),
        (24349, 31856),
        (44, 65),
        (94, 95),
        1987,
        6,
        6,
        (22, 28),
        ((23, 27, 50), (22, 37, 41)),
    ),
    "CARDIA": Source(
        (2327, 2785),
        (15874, 19948),
        (17, 32),
        (63, 64),
        1985,
        9,
        4,
        (50, 53),
        ((4, 20, 76), (3, 14, 83)),
    ),
    "CHS": Source(
        (1666, 2625),
        (12089, 20914),
        (65, 88),
        (97, 98),
        1989,
        11,
        1,
        (14, 15),
        ((30, 23, 47), (27, 31, 42)),
    ),
    "MESA": Source(
        (3194, 3579),
        (13510, 15288),
        (44, 84),
        (94, 93),
        2000,
        5,
        2.5,
        (26, 29),
        ((16, 16, 68), (19, 21, 60)),
    ),
    "FHS": Source(
        (2157, 2652),
        (25277, 36372),
        (28, 62),
        (99, 100),
        1948,
        30,
        2,
        (0, 0),
        ((45, 27, 28), (41, 31, 28)),
    ),
    "FOS": Source(
        (2005, 2190),
        (12372, 14495),
        (17, 58),
        (89, 93),
        1971,
        9,
        4.5,
        (0, 0),
        ((8, 31, 61), (6, 37, 57)),
    ),
    "JHS": Source(
        (1211, 2043),
        (3043, 5160),
        (20, 92),
        (100, 99),
        2000,
        3,
        4,
        (100, 100),
        ((13, 17, 70), (12, 17, 71)),
    ),
}
# The percentage of visits without each marker, for men and for women.
MISSING = {
    "ARIC": (
        (0.11, 0.11, 0.48, 0.90, 5.10, 0.94, 8.40),
        (0.12, 0.12, 0.53, 1.46, 5.58, 1.53, 7.40),
    ),
    "CARDIA": (
        (0.06, 0.07, 0.50, 1.13, 30.4, 1.13, 41.6),
        (0.13, 0.14, 2.02, 2.10, 30.2, 2.10, 47.3),
    ),
    "CHS": ((15.6, 15.7, 69.6, 69.8, 55.6, 77.0, 77.4), (18.1, 18.3, 71.1, 71.5, 57.4, 78.8, 79.0)),
    "MESA": (
        (0.57, 0.57, 0.57, 1.14, 1.53, 1.15, 7.18),
        (0.65, 0.65, 0.62, 1.59, 1.96, 1.63, 7.46),
    ),
    "FHS": ((0.06, 0.06, 4.16, 21.5, 30.4, 82.3, 93.5), (0.15, 0.16, 6.22, 26.9, 32.6, 80.3, 93.9)),
    "FOS": (
        (0.02, 0.03, 1.25, 1.15, 13.01, 1.36, 21.5),
        (0.04, 0.05, 1.81, 3.23, 15.2, 3.50, 28.7),
    ),
    "JHS": ((0.06, 0.06, 0.59, 13.9, 14.4, 13.9, 23.1), (0.33, 0.33, 1.30, 13.8, 14.1, 13.8, 27.2)),
}
# Means at ages 18, 28, ..., 88, on the log scale for the logged markers.
_MEANS = {
    "men": [
        (117, 118, 121, 124, 129, 132, 134, 136), (63, 70, 75, 76, 75, 71, 65, 60),
        (26, 28, 29, 28.8, 28.8, 28.6, 27.5, 26), (160, 182, 200, 200, 192, 182, 170, 162),
        (4.56, 4.57, 4.63, 4.71, 4.72, 4.74, 4.74, 4.73), (53, 52, 52, 52, 53, 54, 55, 55),
        (4.38, 4.63, 4.82, 4.83, 4.75, 4.7, 4.6, 4.52),
    ],
    "women": [
        (108, 110, 114, 120, 127, 133, 140, 145), (62, 67, 71, 73, 72, 68, 64, 60),
        (26, 28.8, 29.5, 30.4, 30.8, 30, 28, 26), (170, 178, 192, 203, 209, 200, 197, 192),
        (4.5, 4.54, 4.6, 4.63, 4.66, 4.7, 4.71, 4.71), (55, 55, 56, 57, 58.5, 59, 59, 59),
        (4.28, 4.4, 4.49, 4.61, 4.68, 4.66, 4.7, 4.68),
    ],
}  # fmt: skip
_SD = np.array([16, 10.5, 5.5, 38, 0.2, 12, 0.52])
# In units of `_SD`: people's levels at 55, their slopes a decade, and errors at 53.
_LEVEL = np.array([0.72, 0.68, 0.88, 0.78, 0.72, 0.82, 0.75])
_SLOPE = np.array([0.24, 0.22, 0.2, 0.22, 0.22, 0.17, 0.18])
_ERROR = np.array([0.62, 0.66, 0.3, 0.54, 0.6, 0.44, 0.6])
SHAPES = np.array([2.0, 0.8, 1.5, 1.6, 2.5, 1.8, 1.2])
_CORRELATIONS = [0.65, 0.2, 0.15, 0.18, -0.03, 0.12, 0.16, 0.2, 0.1, -0.02, 0.17]
_CORRELATIONS += [0, 0.33, -0.38, 0.3, 0.02, 0.22, 0.48, -0.33, 0.38, -0.58]
# Also in units of `_SD`: the effect on the level at 55. A fifth of it acts on the slope.
_BLACK = np.array([0.4, 0.25, 0.4, -0.05, 0.15, 0.2, -0.45])
_SCHOOL = np.array([-0.1, -0.02, -0.1, 0, -0.08, 0.1, -0.08])
_LATER_BIRTH = np.array([-0.12, -0.1, 0.12, -0.15, 0.03, 0.02, 0])
_COHORT_LEVEL, _COHORT_SLOPE, _BETWEEN_COHORTS = 0.15, 0.05, 0.3
_FROM = 55


def _spent(age: np.ndarray) -> np.ndarray:
    """Decades passed in each window, counted from age 55."""
    ends = np.array([0, *BREAKS]), np.array([*BREAKS, 200])
    return (np.clip(age[:, None], *ends) - np.clip(_FROM, *ends)) / 10


def person_covariance() -> np.ndarray:
    """Of every marker's level at age 55, and then of every slope a decade."""
    between = np.eye(7)
    between[np.triu_indices(7, 1)] = _CORRELATIONS
    between += np.triu(between, 1).T
    sd = np.append(_LEVEL * _SD, _SLOPE * _SD)
    return np.kron([[1, 0.25], [0.25, 1]], between) * np.outer(sd, sd)


def error_sd() -> np.ndarray:
    """By marker and window. Errors grow by 4% a window."""
    return np.outer(_ERROR * _SD, 1.04 ** (np.arange(7) - 3))


@dataclass(frozen=True)
class Lifespan:
    """One sex of the seven cohorts, or a fraction of it.

    Attributes:
        broken: Break the model in four ways. The two pressures share their error at a visit, body
            mass has heavy tails, and steps up at 58, and the first cohort's systolic is noisier.
        association: The log hazard ratio of death for each 100 mg/dL of mean cholesterol since a
            person's first visit. With it, visits stop at death.
    """

    sex: Literal["men", "women"] = "women"
    fraction: float = 1.0
    broken: bool = False
    association: float | None = None

    def _design(self, name: str, rng: np.random.Generator) -> pd.DataFrame:
        source, side = SOURCES[name], int(self.sex == "women")
        count = max(round(source.people[side] * self.fraction), 5)
        entry = rng.uniform(*source.entry_ages, count).round(1)
        room = np.minimum((source.oldest[side] - entry) // source.years_apart + 1, source.exams)
        wanted, patience = (
            count * source.visits[side] / source.people[side],
            rng.exponential(size=count),
        )

        def attended(stay: float) -> np.ndarray:
            return np.minimum(room, 1 + np.floor(stay * patience)).astype(int)

        stay = brentq(lambda stay: attended(stay).sum() - min(wanted, room.sum() - 0.5), 0, 1e9)
        shares = np.divide(source.education[side], sum(source.education[side]))
        people = pd.DataFrame(
            {
                "cohort": name,
                "id": np.arange(1, count + 1),
                "black": (rng.permutation(count) < count * source.black[side] / 100).astype(int),
                "education": np.searchsorted(
                    shares.cumsum(), (rng.permutation(count) + 0.5) / count
                ),
                "born": np.searchsorted([1915, 1929, 1945], source.began - entry),
                "age": entry,
            }
        )
        visits = people.loc[people.index.repeat(attended(stay))]
        exam = visits.groupby("id").cumcount().to_numpy()
        visits = visits.assign(age=(visits["age"] + exam * source.years_apart).round(1))
        # A common gap is by design, and takes whole exams: the first ones in FHS, else a scatter.
        turn = exam if name == "FHS" else -(exam * 7 % source.exams)
        for marker, share in zip(MARKERS, MISSING[name][side], strict=True):
            rank = np.argsort(np.argsort(rng.random(len(exam)) + turn * (share > 10)))
            visits[marker] = np.where(rank < round(len(exam) * share / 100), np.nan, 0.0)
        return visits

    def _errors(self, visits: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        delta, size = SHAPES / np.hypot(1, SHAPES), (len(visits), 7)
        raw = delta * np.abs(rng.normal(size=size)) + np.sqrt(1 - delta**2) * rng.normal(size=size)
        unit = (raw - delta * np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 * delta**2 / np.pi)
        if self.broken:
            unit[:, 1] = 0.6 * unit[:, 0] + 0.8 * unit[:, 1]
            unit[:, 2] = rng.standard_t(4, len(visits)) / np.sqrt(2) + 3.0 * (visits["age"] > 58)
            unit[:, 0] *= np.where(visits["cohort"] == "ARIC", 1.4, 1)
        return unit * error_sd().T[np.searchsorted(BREAKS, visits["age"])]

    def curve(self, visits: pd.DataFrame) -> np.ndarray:
        """The markers' means for these rows' ages and covariates, without any cohort's effects."""
        age, means = visits["age"].to_numpy(float), np.array(_MEANS[self.sex])
        at_55 = means[:, 3] + 0.7 * (means[:, 4] - means[:, 3])
        school, born = (
            pd.Index(labels).get_indexer(visits[name])
            for name, labels in [("education", EDUCATION), ("born", BIRTHS)]
        )
        shift = np.outer(visits["black"], _BLACK) + np.outer(school, _SCHOOL)
        shift += np.outer(born, _LATER_BIRTH)
        return (
            at_55 + _spent(age) @ np.diff(means).T + _SD * shift * (1 + (age[:, None] - _FROM) / 50)
        )

    def simulate(self, seed: int | np.random.Generator) -> pd.DataFrame:
        """One row a visit. With `association` it also has `time`, `event_time` and `event`."""
        rng = np.random.default_rng(seed)
        visits = pd.concat([self._design(name, rng) for name in SOURCES], ignore_index=True)
        visits["education"] = np.array(EDUCATION)[visits["education"]]
        visits["born"] = np.array(BIRTHS)[visits["born"]]
        person = visits.groupby(["cohort", "id"], sort=False).ngroup().to_numpy()
        own = (
            rng.standard_normal((person.max() + 1, 14)) @ np.linalg.cholesky(person_covariance()).T
        )
        alike = np.sqrt(_BETWEEN_COHORTS) * rng.normal(size=(9, 7))
        shared = alike + np.sqrt(1 - _BETWEEN_COHORTS) * rng.normal(size=(7, 9, 7))
        shared *= np.append(_COHORT_LEVEL, [_COHORT_SLOPE] * 8)[:, None] * _SD

        def trajectory(rows: pd.DataFrame) -> np.ndarray:
            spent, whose = _spent(rows["age"].to_numpy()), own[person[rows.index]]
            terms = np.column_stack([np.ones(len(rows)), spent.sum(axis=1), spent])
            cohort = pd.Index(SOURCES).get_indexer(rows["cohort"])
            line = whose[:, :7] + terms[:, [1]] * whose[:, 7:]
            return self.curve(rows) + line + np.einsum("vt,vtm->vm", terms, shared[cohort])

        values = trajectory(visits) + self._errors(visits, rng)
        values = np.where(np.isin(MARKERS, LOGGED), np.exp(values.clip(max=50)), values)
        visits[list(MARKERS)] += values.round(1)
        if self.association is None:
            return visits
        first = visits.drop_duplicates(["cohort", "id"])
        years = np.arange(0.25, 40, 0.5)
        course = [trajectory(first.assign(age=first["age"] + year))[:, 3] for year in years]
        mean = np.cumsum(course, axis=0) / np.arange(1, len(years) + 1)[:, None]
        rate = 0.008 * np.exp(self.association * (mean - 190) / 100 + 0.05 * (years[:, None] - 15))
        # The hazard is constant within each half year, and follow-up ends 36 years on.
        left = rng.exponential(size=len(first)) - (np.cumsum(rate, axis=0) - rate) / 2
        death = np.clip(left / rate, 0, 0.5).sum(axis=0)
        visits["time"] = (visits["age"] - first["age"].to_numpy()[person]).round(1)
        visits["event_time"] = np.minimum(death, 36)[person]
        visits["event"] = (death < 36)[person].astype(int)
        return visits[visits["time"] < visits["event_time"]].reset_index(drop=True)


def settings() -> dict[str, object]:
    """The values behind every simulated pool. Logged markers are on the log scale."""
    own = np.sqrt(np.diag(person_covariance()))
    columns = {
        "error_shape": SHAPES,
        "error_sd_by_window": error_sd(),
        "person_sd_of_level_at_55": own[:7],
        "person_sd_of_slope_a_decade": own[7:],
        "black_at_55": _BLACK * _SD,
        "each_step_of_education_at_55": _SCHOOL * _SD,
        "each_later_birth_period_at_55": _LATER_BIRTH * _SD,
    }
    return {
        name: dict(zip(MARKERS, each.round(4).tolist(), strict=True))
        for name, each in columns.items()
    }


def truth(reference: float) -> dict[tuple[str, str], float]:
    """The parameters that do not depend on the cohorts' own effects, as a fit names them."""
    line = np.array([1, (reference - _FROM) / 10])
    values: dict[tuple[str, str], float] = {}
    windows = ["to 28", *(f"{low} to {low + 10}" for low in BREAKS[:-1]), "over 78"]
    for m, marker in enumerate(MARKERS):
        own = person_covariance()[m::7, m::7]
        terms = {"error shape": SHAPES[m], "person sd, slope": np.sqrt(own[1, 1]) / 10}
        terms["person sd, level"] = np.sqrt(line @ own @ line)
        terms |= {f"error sd, {name}": sd for name, sd in zip(windows, error_sd()[m], strict=True)}
        terms["black"] = _BLACK[m] * _SD[m] * (1 + line[1] / 5)
        terms["black:age"] = _BLACK[m] * _SD[m] / 50
        values |= {(marker, term): value for term, value in terms.items()}
    return values
