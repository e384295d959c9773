"""A pooled cohort's markers, checked and put on the scale that the model works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.ages import age_at_visits
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.covariates import baseline_design, baseline_frame
from lhm_helpers.cohort.design import Design, Terms, indicators, whitening
from lhm_helpers.errors import InputError, suggestion
from lhm_helpers.pooling.kernels.people import Arrays
from lhm_helpers.pooling.model import Model

# Pounds to kilograms, 2.2, is the smallest change of unit that is common.
_OTHER_UNITS, _FEWEST_TO_COMPARE = 1.9, 10


def marker_values(cohort: Cohort, markers: Sequence[str], logged: Sequence[str]) -> np.ndarray:
    """A column for each marker, on the log scale if it is in `logged`."""
    values = np.column_stack([cohort.numbers(name) for name in markers])
    for m, name in enumerate(markers):
        if name in logged:
            if (values[:, m] <= 0).any():
                raise InputError(
                    f"{name!r} has values of zero or less, so it has no logarithm. Correct them, "
                    "or take it out of `log`.",
                    cohort.people["id"].to_numpy()[cohort.person[values[:, m] <= 0]],
                )
            values[:, m] = np.log(values[:, m])
    return values


def study_labels(cohort: Cohort) -> pd.Series:
    """Each person's study, as text."""
    return columns.as_labels(cohort.people["study"])


def check_units(cohort: Cohort, markers: Sequence[str]) -> None:
    """Refuse a marker whose size and spread in one study are a multiple of those in another."""
    study = study_labels(cohort).to_numpy()[cohort.person]
    for name in markers:
        values = pd.Series(cohort.numbers(name))
        by_study = values.groupby(study)
        people = pd.Series(cohort.person).where(values.notna()).groupby(study).nunique()
        sizes = pd.DataFrame(
            {
                "size": by_study.apply(lambda values: values.abs().median()),
                "spread": by_study.quantile(0.9) - by_study.quantile(0.1),
            }
        )[people >= _FEWEST_TO_COMPARE]
        sizes = sizes[(sizes > 0).all(axis="columns")].sort_values("size")
        # The pair that is furthest apart in the order of size comes first.
        for small, large in sorted(combinations(range(len(sizes)), 2), key=lambda p: p[0] - p[1]):
            ratio = sizes.iloc[large] / sizes.iloc[small]
            if ratio["size"] > _OTHER_UNITS and ratio["spread"] > np.sqrt(ratio["size"]):
                apart = np.abs(np.log(sizes["size"] / sizes["size"].median())).to_numpy()
                odd = small if apart[small] >= apart[large] else large
                other = min(set(range(len(sizes))) - {odd}, key=apart.__getitem__)
                first, second = sizes.iloc[odd], sizes.iloc[other]
                raise InputError(
                    f"{name!r} seems to be in other units in {first.name}: a typical value is "
                    f"{first['size']:.3g} there, and {second['size']:.3g} in {second.name}. "
                    "Convert every study to one unit. If they already agree, set check_units to "
                    "false."
                )


@dataclass(frozen=True)
class Scaling:
    """How a cohort's columns become the model's numbers. It is fixed by the fitted cohort.

    `designs` are those of the covariates and of the trends. `to_features` takes their columns, side
    by side with one intercept, to centred and scaled ones.
    """

    markers: tuple[str, ...]
    logged: tuple[str, ...]
    mean: np.ndarray
    sd: np.ndarray
    studies: tuple[str, ...]
    designs: tuple[Design, Design]
    to_features: np.ndarray

    @classmethod
    def of(
        cls, cohort: Cohort, markers: Sequence[str], logged: Sequence[str], *terms: Terms
    ) -> "Scaling":
        values = marker_values(cohort, markers, logged)
        for name, column in zip(markers, values.T, strict=True):
            if len(np.unique(column[~np.isnan(column)])) < 3:
                raise InputError(
                    f"{name!r} has fewer than three different values. This model needs continuous "
                    "markers: leave it out."
                )
        first, second = (baseline_design(cohort, each) for each in terms)
        x = np.hstack([first.values, second.values[:, second.effects]])
        whitening(x, first.names + second.effect_names, "pooled")
        scale = np.where(indicators(x), 1, 2 * x.std(axis=0))
        to_features = np.diag(1 / scale)
        # 0/1 columns stay as they are, which keeps the sampler's sums sparse.
        to_features[0, 1:] = np.where(indicators(x), 0, -x.mean(axis=0) / scale)[1:]
        return cls(
            tuple(markers),
            tuple(logged),
            np.nanmean(values, axis=0),
            np.nanstd(values, axis=0),
            tuple(study_labels(cohort).unique()),
            (first, second),
            to_features,
        )

    @property
    def covariate_names(self) -> list[str]:
        return self.designs[0].names + self.designs[1].effect_names

    @property
    def columns(self) -> list[str]:
        """The cohort's columns that the covariates and trends use."""
        return list(dict.fromkeys(n for each in self.designs for n in each.terms.columns.values()))

    def standard(self, cohort: Cohort) -> np.ndarray:
        return (marker_values(cohort, self.markers, self.logged) - self.mean) / self.sd

    def original(self, standard: np.ndarray) -> np.ndarray:
        """Standardised values, with a last axis of markers, in the user's units."""
        values = self.mean + self.sd * standard
        logged = np.isin(self.markers, self.logged)
        values[..., logged] = np.exp(values[..., logged])
        return values

    def covariates(self, people: Cohort | pd.DataFrame) -> np.ndarray:
        """The scaled covariates and trends of a cohort's people, or of a frame of their columns."""
        first, second = (
            design.apply(baseline_frame(people, design.terms), len(people.people))
            if isinstance(people, Cohort)
            else design.apply(design.terms.frame(people), len(people))
            for design in self.designs
        )
        return np.hstack([first, second[:, self.designs[1].effects]]) @ self.to_features

    def study_codes(self, labels: Sequence[str] | pd.Series) -> np.ndarray:
        codes = pd.Index(self.studies).get_indexer(labels)
        if (codes < 0).any():
            unknown = np.asarray(labels)[codes < 0][0]
            raise InputError(
                f"The fit has no study {unknown!r}. {suggestion(unknown, self.studies)}"
            )
        return codes

    def features(self, model: Model, cohort: Cohort) -> np.ndarray:
        return model.features(self.covariates(cohort), self.study_codes(study_labels(cohort)))

    def arrays(self, model: Model, cohort: Cohort) -> Arrays:
        """A cohort, in which everyone has their covariates and ages, laid out for the sampler."""
        age = age_at_visits(cohort, np.ones(len(cohort.person), bool))
        return model.arrays(cohort.person, age, self.standard(cohort), self.features(model, cohort))
