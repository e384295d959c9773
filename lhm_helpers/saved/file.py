"""`save_model` and `load_model`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import as_labels, is_text
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.errors import InputError
from lhm_helpers.joint.fitted import JointFit
from lhm_helpers.joint.predict import JointModel
from lhm_helpers.prediction.model import NUMBERS, RiskModel
from lhm_helpers.saved.kinds import StoredBackward, StoredJoint
from lhm_helpers.saved.terms import Stored
from lhm_helpers.stroke.fit import BackwardFit
from lhm_helpers.stroke.model import BackwardModel
from lhm_helpers.tasks import write_atomically

FORMAT, FORMAT_VERSION = "lhm-model", 1
MOST_BYTES = 500_000_000


class _Threshold(Stored):
    landmark: float
    risk: float = Field(ge=0, le=1)


class _File(Stored):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    columns: dict[Literal["id", "time", "study"], str]
    horizon: float = Field(gt=0)
    thresholds: list[_Threshold] = Field(min_length=1)
    first_values: list[str]
    categories: list[str]
    plausible: dict[str, tuple[float, float]]
    model: StoredJoint | StoredBackward = Field(discriminator="kind")


@dataclass(frozen=True)
class SavedModel(RiskModel):
    """A model read from a file.

    Attributes:
        columns: The `id` and `time` columns of the data that it was fitted to.
        thresholds: By landmark, the risk over `horizon` above which a person is at high risk.
        first_values: Covariates that may change, of which the model takes each person's first.
        categories: Covariates that are labels, even where they look like numbers.
        plausible: For each marker and numeric covariate, the range in which it gives a risk.
    """

    model: JointModel | BackwardModel
    columns: Mapping[str, str]
    horizon: float
    thresholds: Mapping[float, float]
    first_values: tuple[str, ...]
    categories: tuple[str, ...]
    plausible: Mapping[str, tuple[float, float]]

    @property
    def span(self) -> tuple[float, float]:
        return self.model.span

    @property
    def markers(self) -> tuple[Marker, ...]:
        if isinstance(self.model, JointModel):
            return (self.model.model.marker,)
        return self.model.structure.markers.each

    def risks(
        self, known: Cohort, start: np.ndarray, horizon: float, intervals: bool
    ) -> pd.DataFrame:
        for name in self.first_values:
            first = known.column(name).groupby(known.person).transform("first")
            known = known.with_column(known.heading(name), first.array)
        for name in self.categories:
            labels = pd.Categorical(as_labels(known.column(name)))
            known = known.with_column(known.heading(name), labels)
        table = self.model.risks(known, start, horizon, intervals)
        markers = {marker.name: marker for marker in self.markers}
        for name, (low, high) in self.plausible.items():
            values = markers.get(name, Marker(name)).values(known)
            strange = np.unique(known.person[(values < low) | (values > high)])
            table.loc[strange, NUMBERS] = np.nan
            table.loc[strange, "status"] = (
                f"{name!r} is far outside the fitted range: check its units"
            )
        return table

    def assess(self, cohort: Cohort) -> pd.DataFrame:
        """Each person's risk at each visit, and a `group` by the nearest landmark's threshold."""
        table = self.risk_at_visits(cohort, self.horizon)
        landmarks, limits = np.array(sorted(self.thresholds.items())).T
        nearest = np.abs(table["time"].to_numpy()[:, None] - landmarks).argmin(axis=1)
        table = table.assign(horizon=self.horizon, threshold=limits[nearest])
        table["group"] = np.where(table["risk"] > table["threshold"], "high", "low")
        table["group"] = table["group"].where(table["risk"].notna())
        return table[[*table.columns.drop("status"), "status"]]


def _plausible(values: np.ndarray) -> tuple[float, float]:
    """Ten standard deviations either side of the mean, or as many tens as hold the data well."""
    mean, sd = np.nanmean(values), np.nanstd(values)
    reach = 10 * sd * np.ceil(0.15 * np.nanmax(np.abs(values - mean)) / sd)
    return float(mean - reach), float(mean + reach)


def save_model(
    fit: JointFit | BackwardFit,
    path: str | PathLike[str],
    *,
    horizon: float,
    threshold: float | Mapping[float, float],
    first_values: tuple[str, ...] = (),
    overwrite: bool = False,
) -> None:
    """Write a joint or backward fit as JSON, for `load_model` and `lhm predict`.

    The file holds column names and estimates: no id, no row and no formula. A backward fit that
    has not been bootstrapped is bootstrapped first, so that its risks have intervals.

    Args:
        horizon: How far ahead `lhm predict` looks.
        threshold: The risk above which a person is in the high-risk group, or one for each
            landmark. `Scorer.youden` finds one.
        first_values: Covariates that new data may give at every visit, of which to take the first.
    """
    if not isinstance(fit, JointFit | BackwardFit):
        raise InputError("Only a joint or a backward fit predicts risk, so only those are saved.")
    path, (first, last) = Path(path), fit.predictor.span
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
    limits = threshold if isinstance(threshold, Mapping) else {first: threshold}
    if not (0 < horizon <= last - first and limits and all(0 <= r <= 1 for r in limits.values())):
        raise InputError(f"Give a horizon of at most {last - first:g}, and thresholds from 0 to 1.")
    if isinstance(fit, JointFit):
        model: StoredJoint | StoredBackward = StoredJoint.of(fit.predictor)
    else:
        model = StoredBackward.of(fit.predictor)
        if not model.refits:
            model = StoredBackward.of(fit.bootstrap().predictor)
    roles, facts = fit.sample.cohort.roles, fit.sample.covariates
    names = (
        [model.marker.name] if isinstance(model, StoredJoint) else [m.name for m in model.markers]
    )
    numbers = dict(zip(names, fit.sample.y.reshape(fit.visits, -1).T, strict=True))
    numbers |= {name: values.to_numpy() for name, values in facts.items() if not is_text(values)}
    file = _File.model_validate(
        {
            "columns": {role: roles[role] for role in ("id", "time", "study") if role in roles},
            "horizon": horizon,
            "thresholds": [{"landmark": at, "risk": risk} for at, risk in limits.items()],
            "first_values": first_values,
            "categories": [name for name in facts if name not in numbers],
            "plausible": {name: _plausible(values) for name, values in numbers.items()},
            "model": model,
        }
    )
    try:
        write_atomically(path, file.model_dump_json(exclude_none=True) + "\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def load_model(path: str | PathLike[str]) -> SavedModel:
    """Read a file that `save_model` wrote. Nothing in it is run."""
    path = Path(path)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path.name} is over {MOST_BYTES / 1e6:g} MB, so it is not a model.")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path.name} is not a saved model. Use the model.json that a run wrote.")
    if content.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path.name} has format version {content.get('format_version')!r}, and this release "
            f"reads version {FORMAT_VERSION}. Upgrade lhm-helpers."
        )
    try:
        file = _File.model_validate(content)
        model = file.model.restore()
    except ValueError as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            cause = f"{'.'.join(map(str, error.errors()[0]['loc']))} is not valid"
        raise InputError(f"{path.name} is damaged: {cause}. Save the model again.") from None
    thresholds = {each.landmark: each.risk for each in file.thresholds}
    columns = {str(role): name for role, name in file.columns.items()}
    return SavedModel(
        model,
        columns,
        file.horizon,
        thresholds,
        tuple(file.first_values),
        tuple(file.categories),
        file.plausible,
    )
