"""`save_model` and `load_model`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.columns import is_text
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.errors import InputError, as_list, require_choice
from lhm_helpers.joint.joint_fit import JointFit
from lhm_helpers.joint.stored import StoredJoint
from lhm_helpers.prediction.history import latest_row
from lhm_helpers.prediction.inputs import Input, Inputs
from lhm_helpers.prediction.model import MarkerModel, PredictingFit, RiskModel
from lhm_helpers.prediction.rounding import Rounding
from lhm_helpers.prediction.stored import StoredModel
from lhm_helpers.prediction.terms import Stored
from lhm_helpers.saved.format_1 import migrate
from lhm_helpers.saved.search import rounded_form
from lhm_helpers.stroke.fit import BackwardFit
from lhm_helpers.stroke.stored import StoredBackward
from lhm_helpers.tasks import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lhm_helpers.display.figures import Given

# Each kind of fit that can be saved, and its stored form.
KINDS: dict[type, type[StoredModel]] = {JointFit: StoredJoint, BackwardFit: StoredBackward}
FORMAT, FORMAT_VERSION = "lhm-model", 2
MOST_BYTES = 500_000_000


class _Threshold(Stored):
    landmark: float
    risk: float = Field(ge=0, le=1)


class _File(Stored):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    columns: dict[Literal["id", "time", "study"], str]
    origin: str | None = None
    horizon: float = Field(gt=0)
    thresholds: list[_Threshold] = Field(min_length=1)
    inputs: dict[str, Input]
    plausible: dict[str, tuple[float, float]]
    model: dict[str, Any]


@dataclass(frozen=True)
class SavedModel(RiskModel):
    """A model read from a file by `load_model`.

    Attributes:
        columns: The `id` and `time` columns of the data that it was fitted to.
        origin: What its times count from, if that data gave them as dates.
        horizon: How far ahead `assess` looks.
        thresholds: By landmark, the risk over `horizon` above which a person is at high risk.
        plausible: For each marker and numeric covariate, the range in which it gives a risk.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time")
        >>> lhm.save_model(fit, "model.json", horizon=3, threshold=0.2)
        >>> model = lhm.load_model("model.json")
        >>> import pandas as pd
        >>> visits = pd.DataFrame({"id": ["A", "B", "C"], "time": 0, "y": [-1, 4, 999]})
        >>> new = lhm.read_cohort(visits, **model.columns, missing=model.missing)
        >>> model.assess(new)[["id", "group", "status"]]
          id group                                           status
        0  A   low                                               ok
        1  B  high                                               ok
        2  C   NaN  'y' is 999, which looks like a code for missing
        >>> risk, marker = model.plot(new.take([0]))
    """

    model: MarkerModel
    inputs: Inputs
    columns: Mapping[str, str]
    origin: str | None
    horizon: float
    thresholds: Mapping[float, float]
    plausible: Mapping[str, tuple[float, float]]

    @property
    def span(self) -> tuple[float, float]:
        """The earliest landmark, and the latest end of a horizon."""
        return self.model.span

    @property
    def markers(self) -> tuple[Marker, ...]:
        """The repeated markers that it reads."""
        return self.model.markers

    @property
    def missing(self) -> dict[str, list[str]]:
        """By column, the codes that meant missing in the fit, as `read_cohort` takes them."""
        return {
            self.columns["time"] if name == "time" else name: list(known.missing)
            for name, known in self.inputs.items()
            if known.missing
        }

    @property
    def first_values(self) -> tuple[str, ...]:
        """Covariates that may change, of which the model takes each person's first."""
        return tuple(name for name, known in self.inputs.items() if known.reads == "first")

    @property
    def categories(self) -> tuple[str, ...]:
        """Covariates that are labels, even where they look like numbers."""
        return tuple(name for name, known in self.inputs.items() if known.is_text)

    def _screened(self, cohort: Cohort) -> tuple[Cohort, np.ndarray]:
        known, reasons = super()._screened(cohort)
        markers = {marker.name: marker for marker in self.markers}
        for name, (low, high) in self.plausible.items():
            values = markers.get(name, Marker(name)).values(known)
            strange = latest_row((values < low) | (values > high), known.person) >= 0
            reason = f"{name!r} is far outside the fitted range: check its units"
            reasons[strange & (reasons == "")] = reason
        return known, reasons

    def _risks(
        self, known: Cohort, visits: np.ndarray, start: np.ndarray, horizon: float, intervals: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.model._risks(known, visits, start, horizon, intervals)

    def plot(self, person: Cohort, axes: "Given" = None) -> "list[Axes]":
        """Draw one person's risk at each of their visits, above their markers.

        Returns:
            The axis of the risk, and then one for each marker.
        """
        from lhm_helpers.prediction.plots import plot_patient

        if len(person.people) != 1:
            raise InputError("This figure is of one person. Choose them with take().")
        markers = {each.name: each.values(person.without_suspicion()) for each in self.markers}
        return plot_patient(person.time, markers, self.assess(person), self.columns["time"], axes)

    def assess(self, cohort: Cohort) -> pd.DataFrame:
        """Each person's risk at each visit, over the saved horizon.

        Returns:
            The table of `risk_at_visits`, with the `horizon`, the nearest landmark's `threshold`,
            and a `group` of "high" or "low".
        """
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
    fit: PredictingFit,
    path: str | PathLike[str],
    *,
    horizon: float,
    threshold: float | Mapping[float, float],
    first_values: str | Sequence[str] = (),
    overwrite: bool = False,
) -> None:
    """Write a joint or backward fit as JSON, for `load_model` and `lhm predict`.

    The file holds column names and estimates: no id, no row, no formula, and no one person's time
    or age. Knots are rounded, as far as keeps risks within 0.001 of the fit's. A category of under
    ten people is left out, so the saved model gives no risk for it. A backward fit that has not
    been bootstrapped is bootstrapped first, so that its risks have intervals.

    Args:
        fit: From `fit_joint` or `fit_backward`.
        path: The file to write.
        horizon: How far ahead `lhm predict` looks.
        threshold: The risk above which a person is in the high-risk group, or one for each
            landmark. `Scorer.youden` finds one.
        first_values: Covariates that new data may give at every visit, of which to take the first.
        overwrite: Whether to replace a file that exists.

    Returns:
        Nothing.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time")
        >>> lhm.save_model(fit, "model.json", horizon=3, threshold={0: 0.1, 5: 0.2})
    """
    if type(fit) not in KINDS:
        raise InputError("Only the result of fit_joint or fit_backward can be saved.")
    path, kind, sample = Path(path), KINDS[type(fit)], fit.sample
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
    first, last = fit.predictor.span
    limits = list(threshold.values()) if isinstance(threshold, Mapping) else [threshold]
    if not (fit.predictor.covers(first, horizon) and limits and all(0 <= r <= 1 for r in limits)):
        raise InputError(f"Give a horizon of at most {last - first:g}, and thresholds from 0 to 1.")
    inputs = dict(fit.predictor.inputs)
    headings = {sample.whole.heading(name): name for name in sample.covariates}
    for given in as_list("first_values", first_values):
        name = headings.get(given, given)
        require_choice("first_values", name, sample.covariates)
        inputs[name] = inputs[name].model_copy(update={"reads": "first"})

    rounding = Rounding.of(sample, inputs)
    model = kind.with_intervals(fit)
    stored = rounded_form(kind, model, rounding, horizon)
    # A lone threshold is nearest to every visit, whatever its landmark.
    landmarks = list(threshold) if isinstance(threshold, Mapping) else [0.0]
    names = [marker.name for marker in model.markers]
    numbers = dict(zip(names, sample.by_marker, strict=True))
    numbers |= {name: x.to_numpy() for name, x in sample.covariates.items() if not is_text(x)}
    roles = sample.cohort.roles
    file = _File(
        columns={role: roles[role] for role in ("id", "time", "study") if role in roles},
        origin=sample.cohort.origin,
        horizon=horizon,
        thresholds=[_Threshold(landmark=t, risk=r) for t, r in zip(landmarks, limits, strict=True)],
        inputs=dict(rounding.inputs),
        plausible={name: _plausible(values) for name, values in numbers.items()},
        model=stored.model_dump(exclude_none=True),
    )
    try:
        write_atomically(path, file.model_dump_json(exclude_none=True) + "\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _restore(content: dict[str, Any]) -> SavedModel:
    file = _File.model_validate(migrate(content) if content["format_version"] == 1 else content)
    kinds = {kind.model_fields["kind"].default: kind for kind in KINDS.values()}
    model = kinds[file.model["kind"]].model_validate(file.model).restore(file.inputs)
    if not {"time", *model.covariates} <= set(file.inputs):
        raise ValueError("its columns do not fit its terms")
    return SavedModel(
        model=model,
        inputs=file.inputs,
        columns={str(role): name for role, name in file.columns.items()},
        origin=file.origin,
        horizon=file.horizon,
        thresholds={each.landmark: each.risk for each in file.thresholds},
        plausible=file.plausible,
    )


def load_model(path: str | PathLike[str]) -> SavedModel:
    """Read a file that `save_model` wrote, in this release or an earlier one. Nothing in it is run.

    Returns:
        A model with `predict_risk`, `risk_at_visits` and `assess`.

    Examples:
        >>> roles = dict(id="id", time="time", event_time="event_time", event="event")
        >>> cohort = lhm.read_cohort(lhm.example("joint") / "one_marker.csv", **roles)
        >>> fit = lhm.fit_joint(cohort, "y ~ time")
        >>> lhm.save_model(fit, "model.json", horizon=3, threshold=0.2)
        >>> lhm.load_model("model.json").span
        (0.0, 12.0)
    """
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
    if content.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path.name} has format version {content.get('format_version')!r}, and this release "
            f"reads versions 1 to {FORMAT_VERSION}. Upgrade lhm-helpers."
        )
    try:
        return _restore(content)
    except ValidationError as error:
        cause = f"{'.'.join(map(str, error.errors()[0]['loc']))} is not valid"
    except ValueError as error:
        cause = str(error)
    except (LookupError, TypeError, AttributeError, ArithmeticError):
        cause = "a part is missing or is of the wrong kind"
    raise InputError(f"{path.name} is damaged: {cause}. Save the model again.")
