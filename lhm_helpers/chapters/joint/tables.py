"""The joint chapter's results, laid out for reading."""

import numpy as np
import pandas as pd

from lhm_helpers.cohort.describe import EVERYONE
from lhm_helpers.cohort.privacy import SMALLEST_GROUP, withheld_rows
from lhm_helpers.joint.process.hypotheses import MEANINGS
from lhm_helpers.report.markup import figures, intervals, p_value
from lhm_helpers.result import Fit

_PARTS = {
    "association": "Association (log hazard ratio)",
    "marker": "Marker",
    "hazard": "Covariate (log hazard ratio)",
    "variance": "Variation",
    "log_baseline": "Log baseline hazard",
}


def estimates(summary: pd.DataFrame) -> pd.DataFrame:
    """A fit's summary."""
    names = _PARTS | {f"competing_{part}": f"Competing event: {_PARTS[part]}" for part in _PARTS}
    parts = [names.get(part, part) for part in summary["part"]]
    shown = {"Part": parts, "Term": summary["term"], "Estimate (95% interval)": intervals(summary)}
    return pd.DataFrame(shown)


def associations(scan: pd.DataFrame) -> pd.DataFrame:
    """A scan, strongest first, with a column for each stratum."""
    whole = scan[scan["stratum"] == EVERYONE].sort_values("p", kind="stable")
    shown = pd.DataFrame({"Marker": whole["marker"]})
    if scan["term"].nunique() > 1:
        shown["Association"] = whole["term"]
    shown["Hazard ratio per unit"] = intervals(whole, "hazard_ratio", "lower", "upper")
    shown["Per SD"] = intervals(whole, "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd")
    shown["q"] = whole["q"].map(p_value)
    for stratum, rows in scan[scan["stratum"] != EVERYONE].groupby("stratum", sort=False):
        matched = whole[["marker", "term"]].merge(rows, how="left")
        shown[f"Per unit, {stratum}"] = intervals(matched, "hazard_ratio", "lower", "upper")
    return shown


def problems(scan: pd.DataFrame) -> pd.DataFrame:
    """The rows of a scan that have no estimates, and why."""
    failed = scan[(scan["status"] != "ok") & ~withheld_rows(scan)]
    failed = failed[["marker", "stratum", "status"]].drop_duplicates()
    return failed.set_axis(["Marker", "Stratum", "Why it has no estimate"], axis="columns")


def shared_effects(scan: pd.DataFrame) -> pd.DataFrame:
    """Shared-effects scans with a `form` column, as in the paper's Table 2."""
    ratios = intervals(scan, "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd")
    return pd.DataFrame(
        {
            "Random effects": scan["form"].replace({"slope": "intercept and slope"}),
            "Stratum": scan["stratum"],
            "Effect": scan["term"],
            "Log hazard ratio": scan["estimate"],
            "SD of the effect": scan["sd"],
            "Hazard ratio per SD": [
                r or why for r, why in zip(ratios, scan["status"], strict=True)
            ],
        }
    )


def shared_effects_by_marker(scan: pd.DataFrame) -> pd.DataFrame:
    """The same scans with a row for each marker, for everyone."""
    whole = scan[scan["stratum"] == EVERYONE]
    shown = pd.DataFrame({"Marker": whole["marker"].unique()})
    for (form, term), rows in whole.groupby(["form", "term"], sort=False):
        heading = term.capitalize() + (", alone" if form == "intercept" else ", in the full model")
        ratios = intervals(rows, "hazard_ratio_per_sd", "lower_per_sd", "upper_per_sd")
        shown[heading] = [ratio or "no estimate" for ratio in ratios]
    return shown


def bootstrap(table: pd.DataFrame) -> pd.DataFrame:
    """The family bootstrap, merged with a `sandwich_se` column."""
    shown = {
        "Marker": table["marker"],
        "Association": table["term"],
        "Sandwich SE": table["sandwich_se"],
        "Bootstrap SE": table["se"],
        "Median hazard ratio (range)": intervals(table, "median", "least", "greatest"),
        "Failed refits": table["failed"],
    }
    return pd.DataFrame(shown)


def process_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """The likelihood-ratio tests."""
    shown = {"Test": tests["test"], "Null hypothesis": tests["null"], "p": tests["p"].map(p_value)}
    return pd.DataFrame(
        shown | {"From": tests["method"].where(tests["status"] == "ok", tests["status"])}
    )


def coverage(table: pd.DataFrame) -> pd.DataFrame:
    """The experiment on ignoring families."""
    held = zip(table["coverage"], table["coverage_error"], strict=True)
    shown = {
        "Method": table["method"],
        "Cohorts": table["cohorts"],
        "Failed fits": table["failed"],
        "True spread": table["spread_of_estimates"],
        "Mean SE": table["mean_se"],
        "Coverage (Monte Carlo error)": [f"{share:.1%} ({error:.1%})" for share, error in held],
    }
    return pd.DataFrame(shown)


def sizes(table: pd.DataFrame) -> pd.DataFrame:
    """How often each process test rejected a true null, with a column for each kind of cohort."""
    cells = [
        f"{row.size:.1%} ({100 * row.se:.1f}) of {row.cohorts - row.failed}"
        for row in table.itertuples()
    ]
    wide = table.assign(cell=cells).pivot(index="test", columns="kind", values="cell")
    wide = wide.loc[list(MEANINGS), table["kind"].unique()]
    return wide.fillna("Its null is false").rename_axis("Test").reset_index()


def risk_groups(risks: pd.DataFrame) -> pd.DataFrame:
    """Mean predicted risk in up to five equal groups, and how many people have no prediction."""
    known = risks["risk"].dropna().sort_values().to_numpy()
    count = min(len(known) // SMALLEST_GROUP, 5)
    groups = np.array_split(known, count) if count else []
    rows = [
        (f"{k + 1} of {count}, from the lowest", len(group), 100 * group.mean())
        for k, group in enumerate(groups)
    ]
    if len(known) and not count:
        rows.append(("Too few to summarise", len(known), np.nan))
    unknown = risks.loc[risks["risk"].isna(), "status"].value_counts()
    rows += [(f"None: {why}", people, np.nan) for why, people in unknown.items()]
    return pd.DataFrame(rows, columns=["Risk group", "People", "Mean risk (%)"])


def beside_r(both: pd.DataFrame) -> pd.DataFrame:
    """A summary merged with R's `estimate_r` and `se_r`."""
    numbers = {"Ours": "estimate", "R": "estimate_r", "Our SE": "se", "R's SE": "se_r"}
    shown = {label: [figures(value, 4) for value in both[name]] for label, name in numbers.items()}
    return estimates(both)[["Part", "Term"]].assign(**shown)


def process_story(tests: pd.DataFrame, fit: Fit) -> str:
    """What changes with age, in words, at the 5% level."""
    rejected = set(tests.loc[tests["p"] < 0.05, "test"])
    changes = [
        f"{name} {words[int(fit.row(part, 'age')['estimate'] > 0)]}"
        for test, part, name, words in [
            ("QnoT", "Q", "vulnerability", ("falls", "grows")),
            ("AnoT", "a", "adaptive capacity", ("grows", "fades")),
            ("F1noT", "f1", "the equilibrium", ("falls", "rises")),
            ("F0noT", "f0", "the optimum", ("falls", "rises")),
        ]
        if test in rejected
    ]
    link = "depends on the marker" if "Qzero" in rejected else "shows no clear U-shape"
    with_age = (
        f"With age, {'; '.join(changes)}." if changes else "No part clearly changes with age."
    )
    story = f"At the 5% level, the hazard {link}. {with_age}"
    if "ALzero" in rejected:
        story += " The body holds the marker away from its optimum."
    return story
