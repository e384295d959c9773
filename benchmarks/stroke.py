"""Speed of the backward model: python benchmarks/stroke.py. Run it on an idle machine.

The baseline is statsmodels' MixedLM, fitted to each marker apart in each part of the same data.
That is a smaller task than ours: it leaves out the correlation between markers.
"""

import warnings
from functools import partial

import pandas as pd
import statsmodels.formula.api as smf
from clock import timed

import lhm_helpers as lhm
from lhm_helpers.cohort.reading.read import standard_cohort
from lhm_helpers.synthetic import elders
from lhm_helpers.synthetic.backward import Backward

MARKERS = list(elders.NUMERIC)[:6]
TERMS = "time + age + male + north"


def elderly(times_over: int) -> pd.DataFrame:
    frame = elders.simulate_elders(0, times_over)
    frame["age"] -= frame["year"]
    return frame.rename(columns={"year": "time", "until": "event_time", "stroke": "event"})


def separate_mixed_models(frame: pd.DataFrame) -> None:
    for event, rows in frame.groupby("event"):
        for marker in MARKERS:
            formula = f"{marker} ~ {TERMS}" + " + time * event_time" * event
            seen = rows.dropna(subset=marker)
            with warnings.catch_warnings(action="ignore"):
                smf.mixedlm(formula, seen, groups="id", re_formula="time").fit(reml=False)


def fit_and_score(label: str, cohort: lhm.Cohort, formulas: list[str], hazard: str) -> float:
    work = partial(lhm.fit_backward, cohort, formulas, hazard, tau=9)
    seconds, fit = timed(work)
    scoring, _ = timed(lambda: lhm.score_risks(cohort, {"": fit.predict_risk(cohort, 3, 3)}, 3, 3))
    print(f"{label}, {fit.people:,} people: fit {seconds:.2f} s, predict and score {scoring:.2f} s")
    return seconds


if __name__ == "__main__":
    six = [f"{marker} ~ {TERMS}" for marker in MARKERS], "age + male + north"
    small = standard_cohort(elderly(1))
    fit = lhm.fit_backward(small, *six, tau=9)
    ours = fit_and_score("Six markers", small, *six)
    theirs, _ = timed(partial(separate_mixed_models, elderly(1)))
    print(f"Twelve separate MixedLM fits: {theirs:.1f} s, {theirs / ours:.0f}x")
    seconds, fit = timed(fit.bootstrap)
    print(f"300 bootstrap refits: {seconds:.1f} s, {fit.failed_refits} failed")

    fit_and_score("Six markers", standard_cohort(elderly(32)), *six)
    irregular = Backward(people=10_000, competing_rate=0.03).simulate(0)
    cohort = standard_cohort(irregular, event_value=1, competing_value=2)
    fit_and_score(
        "Two markers, censoring, competing", cohort, ["a ~ time + age", "b ~ time + age"], "age"
    )
