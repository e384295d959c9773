"""What every fit by MCMC reports."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from lhm_helpers.numerics.sampling import Diagnostics
from lhm_helpers.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class SampledFit(Result):
    """A fit by MCMC.

    Attributes:
        idata: The posterior, for ArviZ, whether or not the chains agree.
        diagnostics: The worst `r_hat` and `effective_size`, and the number of `divergences`.
    """

    idata: xr.DataTree
    diagnostics: Diagnostics

    def _evidence(self) -> str:
        return str(self.diagnostics)

    def draws(self, name: str, most: int | None = None) -> np.ndarray:
        """A variable's draws, with the chains end to end, thinned evenly to at most `most`.

        Returns:
            An array whose first axis is the draw, and whose others are as in `idata`.
        """
        values = self.idata["posterior"][name].to_numpy()
        values = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        if most is None or most >= len(values):
            return values
        return values[np.linspace(0, len(values) - 1, most).astype(int)]
