"""Rubin's rules, for combining one analysis over several imputed data sets."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from lhm_helpers.errors import InputError


def _names(summary: pd.DataFrame) -> pd.DataFrame:
    """What says which row is which: the columns of text, and an index of text."""
    whole = summary.reset_index(drop=pd.api.types.is_integer_dtype(summary.index))
    text = whole.select_dtypes(exclude=["number", "bool"])
    return text.drop(columns=["status", "notes"], errors="ignore")


def combine_imputations(summaries: Iterable[pd.DataFrame], freedom: float = np.inf) -> pd.DataFrame:
    """One summary from each imputation's `estimate` and `se`. Columns of text name the rows.

    With m estimates of variance B, and a mean squared standard error of U, the variance is::

        T = U + (1 + 1/m) B

    Intervals use the degrees of freedom of Barnard and Rubin (1999, Biometrika 86:948).

    Args:
        summaries: A frame for each imputation, all with the same rows in the same order.
        freedom: The degrees of freedom that the analysis would have with nothing missing.

    Returns:
        The columns of text, then `estimate`, `se`, `lower` and `upper` (95%), `p`, `df`, and
        `missing_information`, which is the share of T that the missing values add.

    Examples:
        >>> import pandas as pd
        >>> each = [pd.DataFrame({"term": ["x"], "estimate": value, "se": 1}) for value in (1, 3)]
        >>> lhm.combine_imputations(each)[["term", "estimate", "se", "missing_information"]]
          term  estimate   se  missing_information
        0    x       2.0  2.0                 0.75
    """
    summaries = list(summaries)
    count = len(summaries)
    if not all(
        isinstance(each, pd.DataFrame) and {"estimate", "se"} <= set(each) for each in summaries
    ):
        raise InputError(
            "Give a list of frames, one for each imputation, with `estimate` and `se`."
        )
    if count < 2 or not freedom > 0:
        raise InputError("Rubin's rules need at least two imputations, and freedom above zero.")
    names, *others = map(_names, summaries)
    if not all(names.equals(each) for each in others):
        raise InputError("The summaries must have the same rows, in the same order.")
    estimates = np.array([each["estimate"] for each in summaries], float)
    standard_errors = np.array([each["se"] for each in summaries], float)
    if (failed := np.isnan(estimates).all(axis=1)).any():
        raise InputError(
            f"{failed.sum()} of the {count} analyses have no estimates. The rest are not a random "
            "few, so they cannot be combined. Simplify the analysis until all converge."
        )
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = (standard_errors**2).mean(axis=0) + between
    estimate, se = estimates.mean(axis=0), np.sqrt(total)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = between / total
        observed = freedom * (1 - share) * (1 - 2 / (freedom + 3))
        df = 1 / (share**2 / (count - 1) + 1 / observed)
        reach, p = stdtrit(df, 0.975) * se, 2 * stdtr(df, -np.abs(estimate / se))
    numbers = {"estimate": estimate, "se": se, "lower": estimate - reach, "upper": estimate + reach}
    return names.assign(**numbers, p=p, df=df, missing_information=share)
