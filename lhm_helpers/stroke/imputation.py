"""Filling gaps from a person's own past, then from the other factors at the same visit."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.errors import InputError


def factors(cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """These columns at each visit, as numbers or categories."""
    data = {name: cohort.covariate(name).array for name in names}
    return pd.DataFrame(data, index=range(len(cohort.visits)))


class Imputer:
    """Learned from one cohort, and applied to any. No visit is filled from a later one.

    A gap takes the person's last value. Failing that, a number comes from chained regressions, and
    a category or a yes/no from its commonest value. A category that was never seen is a gap.
    """

    def __init__(self, cohort: Cohort, names: Sequence[str], rng: np.random.Generator) -> None:
        known = factors(cohort, names)
        empty = known.columns[known.isna().all()]
        if len(empty):
            raise InputError(f"Column {empty[0]!r} has no values. Leave it out.")
        self.names = list(names)
        self.levels = {
            name: column.dropna().drop_duplicates().sort_values().tolist()
            for name, column in known.items()
            if isinstance(column.dtype, pd.CategoricalDtype)
        }
        self.commonest = {
            name: column.mode().iloc[0]
            for name, column in known.items()
            if name in self.levels or column.nunique() <= 2
        }
        coded = self._coded(cohort)
        self.centre, self.scale = coded.mean(), coded.std().where(coded.nunique() > 1, 1.0)
        state = rng.integers(2**31)
        self.chain = IterativeImputer(max_iter=3, n_nearest_features=15, random_state=state)
        # The number of rounds is fixed, as is usual for chained equations.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.chain.fit((coded - self.centre) / self.scale)

    def _coded(self, cohort: Cohort) -> pd.DataFrame:
        known = factors(cohort, self.names)
        for name, levels in self.levels.items():
            known[name] = known[name].astype(object).where(known[name].isin(levels))
        known = known.groupby(cohort.person).ffill().fillna(self.commonest)
        for name, levels in self.levels.items():
            known[name] = pd.Categorical(known[name], levels).codes
        return known.astype(float)

    def numbers(self, cohort: Cohort) -> pd.DataFrame:
        """The factors at each visit without gaps, with categories as their codes."""
        coded = self._coded(cohort)
        guesses = self.chain.transform((coded - self.centre) / self.scale)
        return coded.fillna(pd.DataFrame(guesses, columns=coded.columns) * self.scale + self.centre)

    def complete(self, cohort: Cohort) -> Cohort:
        """The cohort without gaps in these factors."""
        for name, values in self.numbers(cohort).items():
            filled = values.array
            if name in self.levels:
                filled = pd.Categorical.from_codes(values.astype(int), self.levels[name])
            cohort = cohort.with_column(cohort.heading(name), filled)
        return cohort
