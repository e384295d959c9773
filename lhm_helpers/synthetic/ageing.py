"""A cohort shaped like that of Schalkamp et al. (2022): 13 tests of gait and cognition.

The paper gives the signs of its effects but not their sizes, so every value here is ours.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_TASKS = ["walk_subtracting", "subtract_walking", "walk_crossing", "cross_walking"]
GAIT = [f"{task}_{kind}" for task in _TASKS for kind in ("speed", "cost")]
COGNITION = ["cerad_total", "word_learning", "word_recall", "trails_sum", "trails_difference"]
OUTCOMES = GAIT + COGNITION
HIGHER_IS_BETTER = OUTCOMES[:-2]
_MEANS = np.array([3.1, -0.3, 0.7, -0.05, 3.2, -0.25, 3.0, -0.4, 86, 21, 7.3, 130, 50])
_SDS = np.array([0.42, 0.18, 0.3, 0.1, 0.4, 0.15, 0.55, 0.25, 7.5, 3.6, 1.9, 42, 28])
_LOADINGS = np.array([1.0, 0.5, 1.0, 0.45, 1.1, 0.55, 1.2, 0.6, 1.35, 1.2, 1.05, 1.35, 0.95])
LOADINGS = _LOADINGS / np.sqrt((_LOADINGS**2).mean())
# The second factor: women and the less muscular walk more slowly, and pay more for a second task.
_SECOND_LOADINGS = np.array([1.5, 1.0, 0.1, 0.8, 1.5, 1.0, 0.4, 0.6, 0, 0, 0, 0, 0])
_SECOND_WEIGHTS = {"female": 0.32, "muscle": -0.03, "bmi": 0.025}

# The first score's change for one unit, or from an ordinal's first level to its last.
WEIGHTS = {
    "age": 0.042, "female": -0.25, "education": -0.05, "bmi": 0.015, "muscle": -0.05,
    "hypertension": 0.09, "pack_years": 0.004, "nfl": 0.006, "relatives_parkinson": -0.05,
    "relatives_dementia": -0.04, "exercise": -0.33, "alcohol": -0.25, "gba": -0.12, "snca": 0.0,
    "apoe4": 0.55, "mapt": -0.09,
}  # fmt: skip
# For each ordinal predictor: how common each level is, and each step's share of its weight.
ORDINAL = {
    "exercise": ((0.2, 0.15, 0.2, 0.25, 0.2), (0.25, 0.25, 0.25, 0.25)),
    "alcohol": ((0.15, 0.2, 0.25, 0.25, 0.15), (0.7, 0.15, 0.1, 0.05)),
    "gba": ((0.95, 0.04, 0.01), (0.4, 0.6)),
    "snca": ((0.4, 0.46, 0.14), (0.5, 0.5)),
    "apoe4": ((0.77, 0.2, 0.03), (0.15, 0.85)),
    "mapt": ((0.62, 0.33, 0.05), (0.5, 0.5)),
}
PREDICTORS = [name for name in WEIGHTS if name not in ORDINAL]
LEVELS = {name: list(range(len(common))) for name, (common, _) in ORDINAL.items()}
_SCORE_VARIANCE, _FROM_PERSON = 0.17, 0.55


def _correlation(
    speed_and_cost: float, gait: float, memory: float, trails: float, rest: float
) -> np.ndarray:
    """Sums and differences of one test are alike, as are the parts of one battery."""
    matrix = np.full((13, 13), rest)
    matrix[:8, :8], matrix[8:11, 8:11], matrix[11:, 11:] = gait, memory, trails
    for first in range(0, 8, 2):
        matrix[first : first + 2, first : first + 2] = speed_and_cost
    return matrix + np.diag(1 - np.diag(matrix))


@dataclass(frozen=True)
class Ageing:
    """People aged 50 to 80, seen every two years. `second` scales the gait factor: 0 gives rank 1.

    With `gaps`, outcomes are missing at random, and some predictors at some visits. Muscle mass and
    NfL change only when they are measured, so filling forward is right.
    """

    people: int = 1200
    second: float = 1.0
    gaps: bool = True

    def _predictors(self, rng: np.random.Generator) -> pd.DataFrame:
        n = self.people
        female, age = rng.integers(2, size=n), np.clip(rng.normal(63, 7, n), 50, 80).round()
        bmi = rng.normal(26.5 - female, 4).round(1)
        people = pd.DataFrame(
            {
                "id": np.arange(1, n + 1),
                "age": age,
                "female": female,
                "education": np.clip(rng.normal(15 - female, 2.7), 8, 21).round(),
                "bmi": bmi,
                "muscle": rng.normal(9.6 - 2.2 * female + 0.1 * (bmi - 26), 0.8).round(1),
                "hypertension": (rng.random(n) < 0.4 + 0.012 * (age - 63)).astype(int),
                "pack_years": (rng.gamma(1.2, 12, n) * (rng.random(n) < 0.45)).round(),
                "nfl": rng.lognormal(2.6 + 0.025 * (age - 63), 0.35).round(1),
                "relatives_parkinson": rng.poisson(0.17, n),
                "relatives_dementia": rng.poisson(0.45, n),
            }
            | {name: rng.choice(len(common), n, p=common) for name, (common, _) in ORDINAL.items()}
        )
        # These shares of people with one to five visits make 4,490 visits of 1,200 people.
        counts = 1 + np.searchsorted(
            np.cumsum([120, 130, 170, 300]) / 1200, (rng.permutation(n) + 0.5) / n
        )
        visits = people.loc[people.index.repeat(counts)].reset_index(drop=True)
        visits.insert(1, "time", 2 * visits.groupby("id").cumcount())
        visits["age"] += visits["time"]
        visits["bmi"] = (visits["bmi"] + rng.normal(0, 0.8, len(visits))).round(1)
        for name in ("exercise", "alcohol"):
            moved = visits[name] + rng.choice([-1, 0, 1], len(visits), p=[0.15, 0.7, 0.15])
            visits[name] = moved.clip(0, 4)
        return visits

    def simulate(self, seed: int | np.random.Generator) -> pd.DataFrame:
        """One row a visit, with each outcome in its own units."""
        rng = np.random.default_rng(seed)
        visits = self._predictors(rng)
        values = {name: visits[name].to_numpy(float) for name in PREDICTORS}
        values |= {
            name: np.cumsum([0, *steps])[visits[name]] for name, (_, steps) in ORDINAL.items()
        }
        first, second = (
            sum(weight * (values[name] - values[name].mean()) for name, weight in weights.items())
            for weights in (WEIGHTS, _SECOND_WEIGHTS)
        )
        own = rng.multivariate_normal(
            np.zeros(13), _correlation(0.35, 0.3, 0.8, 0.85, 0.2), self.people, method="cholesky"
        )
        passing = rng.multivariate_normal(
            np.zeros(13), _correlation(0.3, 0.1, 0.6, 0.8, 0.03), len(visits), method="cholesky"
        )
        error = np.sqrt(_FROM_PERSON) * own[visits["id"] - 1] + np.sqrt(1 - _FROM_PERSON) * passing
        worse = np.outer(first, LOADINGS) + self.second * np.outer(second, _SECOND_LOADINGS)
        worse += error * np.sqrt(1 - _SCORE_VARIANCE * LOADINGS**2)
        scores = _MEANS + _SDS * worse * np.where(np.isin(OUTCOMES, HIGHER_IS_BETTER), -1, 1)
        if self.gaps:
            scores[rng.random(scores.shape) < 0.04] = np.nan
            scores[rng.random(len(scores)) < 0.08, :8] = np.nan
            visits["muscle"] = visits["muscle"].where(visits["time"].isin([0, 4]))
            skipped = (visits["time"] == 0) & visits["id"].duplicated(keep=False)
            visits["nfl"] = visits["nfl"].mask(skipped & (rng.random(len(visits)) < 0.3))
        return visits.assign(**dict(zip(OUTCOMES, scores.round(3).T, strict=True)))


def truth(visits: pd.DataFrame) -> dict[tuple[str, str], float]:
    """What a fit to these visits estimates, on the scale of their own standard deviations."""
    loadings = LOADINGS * _SDS / visits[OUTCOMES].std(ddof=0).to_numpy()
    size = np.sqrt((loadings**2).mean())
    values = {("weight", name): weight * size for name, weight in WEIGHTS.items()}
    values |= {
        ("loading", name): each for name, each in zip(OUTCOMES, loadings / size, strict=True)
    }
    for name, (_, steps) in ORDINAL.items():
        values |= {("step", f"{name}: {k}"): step for k, step in enumerate(steps, 1)}
    return values


def settings() -> dict[str, object]:
    """The values behind every simulated cohort."""
    return {
        "weights": WEIGHTS,
        "loadings": dict(zip(OUTCOMES, LOADINGS.round(4).tolist(), strict=True)),
        "steps": {name: steps for name, (_, steps) in ORDINAL.items()},
        "second_weights": _SECOND_WEIGHTS,
        "second_loadings": dict(zip(OUTCOMES, _SECOND_LOADINGS.tolist(), strict=True)),
    }
