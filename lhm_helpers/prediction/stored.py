"""What a kind of model supplies in order to be saved."""

from abc import abstractmethod
from typing import Any, Self

from lhm_helpers.prediction.inputs import Inputs
from lhm_helpers.prediction.model import MarkerModel
from lhm_helpers.prediction.rounding import Rounding
from lhm_helpers.prediction.terms import Stored


class StoredModel(Stored):
    """A model's terms, and its estimates in the user's units. `kind` names it in the file."""

    kind: str

    @classmethod
    def with_intervals(cls, fit: Any) -> MarkerModel:
        """A fit's predictor, with whatever its intervals need."""
        return fit.predictor

    @classmethod
    @abstractmethod
    def of(cls, fitted: Any, rounding: Rounding) -> Self:
        """The stored form of that predictor. Every time and design passes through `rounding`."""

    @abstractmethod
    def restore(self, inputs: Inputs) -> MarkerModel:
        """The model that predicts. Parts that do not fit each other raise `ValueError`."""
