"""The tables of the joint models, laid out for reading."""

import pandas as pd

from lhm_helpers.cohort.describe import EVERYONE
from lhm_helpers.display.numbers import intervals, p_value, withheld_rows
from lhm_helpers.errors import listing
from lhm_helpers.splines import of_a_spline

_PER_UNIT = "hazard_ratio", "lower", "upper"
_PER_SD = "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd"


def hazard_ratios_caption(rows: pd.DataFrame) -> str:
    caption = "Hazard ratios, with 95% intervals."
    if rows["term"].str.contains(":").any():
        caption += " An interaction multiplies the ratio of its first term."
    return caption + (
        " Splines are left to their curves." if of_a_spline(rows["term"]).any() else ""
    )


def _with_cause(rows: pd.DataFrame, shown: dict[str, object]) -> pd.DataFrame:
    cause = {"Outcome": rows["cause"].str.capitalize()} if rows["cause"].nunique() > 1 else {}
    return pd.DataFrame(cause | shown, rows.index)


def hazard_ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """Each term of a fit's hazards."""
    is_link = rows["part"].str.endswith("association")
    rows = rows.assign(term=rows["term"].mask(is_link, "Marker: " + rows["term"]))
    rows = rows[is_link | ~of_a_spline(rows["term"])]
    per_sd = pd.Series(intervals(rows, *_PER_SD), rows.index).where(is_link, "")
    shown = {"Term": rows["term"], "Hazard ratio per unit": intervals(rows, *_PER_UNIT)}
    return _with_cause(rows, shown | {"Per SD": per_sd, "p": rows["p"].map(p_value)})


def alone_and_together(rows: pd.DataFrame) -> pd.DataFrame:
    shown = pd.DataFrame({"Marker": rows["marker"]})
    if rows["term"].nunique() > 1:
        shown["Association"] = rows["term"]
    together = intervals(rows, *(f"{name}_together" for name in _PER_UNIT))
    return shown.assign(Alone=intervals(rows, *_PER_UNIT), Together=together)


def assumptions(rows: pd.DataFrame) -> pd.DataFrame:
    shown = {"Assumption": rows["assumption"].str.capitalize(), "Term": rows["term"]}
    numbers = {"Departure": rows["estimate"].map("{:z.2f}".format), "p": rows["p"].map(p_value)}
    return _with_cause(rows, shown | numbers)


def wald(rows: pd.DataFrame) -> pd.DataFrame:
    terms = [listing(each.split(", ")) for each in rows["terms"]]
    shown = {"Terms": terms, "Chi-square": rows["statistic"], "df": rows["df"]}
    return pd.DataFrame(shown | {"p": rows["p"].map(p_value)})


def comparison(rows: pd.DataFrame) -> pd.DataFrame:
    links = [listing(each.split(", ")) for each in rows["association"]]
    numbers = {"Log-likelihood": "loglik", "df": "df", "AIC": "aic", "BIC": "bic"}
    shown = {label: rows[name].map("{:,.1f}".format) for label, name in numbers.items()}
    tests = {"Test": rows["test"], "p": rows["p"].map(p_value).where(rows["p"].notna(), "")}
    return pd.DataFrame({"Fit": rows["fit"], "Association": links} | shown | tests)


def associations(scan: pd.DataFrame) -> pd.DataFrame:
    """A scan, strongest first, with a column for each stratum."""
    scan = scan[scan["part"] == "association"]
    whole = scan[scan["stratum"] == EVERYONE].sort_values("p", kind="stable")
    shown = pd.DataFrame({"Marker": whole["marker"]})
    if scan["term"].nunique() > 1:
        shown["Association"] = whole["term"]
    shown["Hazard ratio per unit"] = intervals(whole, *_PER_UNIT)
    shown["Per SD"] = intervals(whole, *_PER_SD)
    shown["q"] = whole["q"].map(p_value)
    for stratum, rows in scan[scan["stratum"] != EVERYONE].groupby("stratum", sort=False):
        matched = whole[["marker", "term"]].merge(rows, how="left")
        shown[f"Per unit, {stratum}"] = intervals(matched, *_PER_UNIT)
    return shown


def shared_effects(scan: pd.DataFrame) -> pd.DataFrame:
    """A scan of shared-effects models, with a column for each random effect."""
    scan = scan[scan["part"] == "association"]
    terms = dict(list(scan.groupby("term", sort=False)))
    shown = terms["intercept"][["marker", "stratum"]].rename(columns=str.capitalize)
    for term, rows in terms.items():
        shown["SD of intercepts" if term == "intercept" else "SD of changes"] = rows[
            "sd"
        ].to_numpy()
        shown[f"Hazard ratio per SD of {term}"] = intervals(rows, *_PER_SD)
    return shown if scan["stratum"].nunique() > 1 else shown.drop(columns="Stratum")


def with_failures(caption: str, scan: pd.DataFrame) -> str:
    """A caption, followed by why any of a scan's rows has no estimate."""
    failed = scan[(scan["status"] != "ok") & ~withheld_rows(scan)]
    names = failed["marker"]
    if "stratum" in scan:
        names = names.where(failed["stratum"] == EVERYONE, names + " in " + failed["stratum"])
    reasons = [
        f"No estimate for {listing(own)}: {status}"
        for status, own in names.groupby(failed["status"], sort=False)
    ]
    return " ".join([caption, *reasons[:5]])


def bootstrap(table: pd.DataFrame) -> pd.DataFrame:
    """The family bootstrap."""
    shown = {
        "Marker": table["marker"],
        "Association": table["term"],
        "Sandwich SE": table["sandwich_se"],
        "Bootstrap SE": table["se"],
        "Median hazard ratio (range)": intervals(table, "median", "least", "greatest"),
        "Failed refits": table["failed"],
    }
    return pd.DataFrame(shown)
