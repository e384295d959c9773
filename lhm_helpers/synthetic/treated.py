"""A cohort in which a high reading of blood pressure starts a drug that lowers it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lhm_helpers.synthetic.gompertz import time_to_event

_AGE, _LDL = 60.0, 3.4
_WEEK = 7 / 365.25


@dataclass(frozen=True)
class Treated:
    """The settings of a cohort whose treatment depends on its own readings.

    True pressure is a straight line for each person, plus `effect` once treated. The log hazard is
    linear in time, age, treatment, and the true pressure and LDL cholesterol at that moment.

    Attributes:
        threshold: A reading above this, in mmHg, starts the drug two to six weeks later, with the
            probability `chance`. Nobody stops it.
        effect: The drug's effect on true pressure, in mmHg. It has none on LDL.
        value: The log hazard ratio for 1 mmHg. `ldl_value` is that for 1 mmol/L of LDL.
        hazard_treated: The drug's log hazard ratio at a given pressure.
        ldl_correlation: Between people's true pressure and LDL at time 0.
        rate: The hazard at time 0 of an average person, who is 60. Its log gains `rise` a year.

    Examples:
        >>> settings = lhm.synthetic.Treated(people=100)
        >>> list(settings.simulate(seed=0))
        ['id', 'time', 'sbp', 'ldl', 'treated', 'age', 'event_time', 'event']
        >>> settings.truth()["marker", "treated"]
        -10.0
    """

    people: int = 2000
    years: float = 10.0
    visits: int = 10
    gap: float = 1.0
    # Systolic pressure.
    intercept: float = 134.0
    time: float = 0.8
    sd_intercept: float = 13.0
    sd_slope: float = 0.9
    sigma: float = 8.0
    # The drug.
    threshold: float = 145.0
    chance: float = 0.3
    effect: float = -10.0
    ldl_correlation: float = 0.4
    # The hazard.
    rate: float = 0.0255
    rise: float = 0.06
    value: float = 0.03
    ldl_value: float = 0.0
    hazard_age: float = 0.05
    hazard_treated: float = -0.3

    def simulate(self, seed: int | np.random.Generator) -> pd.DataFrame:
        """Draw a cohort.

        Returns:
            One row a visit, and one with no `sbp` or `ldl` when the drug starts. `treated` is 1
            from that row on, and `age` is that at time 0.
        """
        rng, n = np.random.default_rng(seed), self.people
        age = np.round(rng.normal(_AGE, 8, n), 1)
        first, second = rng.normal(size=(2, n))
        level, trend = (
            self.intercept + self.sd_intercept * first,
            rng.normal(self.time, self.sd_slope, n),
        )
        alike = self.ldl_correlation * first + np.sqrt(1 - self.ldl_correlation**2) * second
        ldl_level, ldl_trend = _LDL + 0.6 * alike, rng.normal(0, 0.03, n)

        gaps = self.gap * rng.uniform(0.8, 1.2, (self.visits, n))
        times = np.round(gaps.cumsum(axis=0) - gaps[0], 4)
        untreated = np.round(level + trend * times + rng.normal(0, self.sigma, times.shape), 1)
        ldl = np.round(ldl_level + ldl_trend * times + rng.normal(0, 0.3, times.shape), 2)
        prescribed = (untreated > self.threshold) & (rng.random(times.shape) < self.chance)
        wait = _WEEK * rng.uniform(2, 6, n)
        start = np.round(np.where(prescribed, times, self.years).min(axis=0) + wait, 4)

        risk = np.log(self.rate) + self.hazard_age * (age - _AGE)
        risk += self.value * (level - self.intercept) + self.ldl_value * (ldl_level - _LDL)
        rise = self.rise + self.value * trend + self.ldl_value * ldl_trend
        on_drug = risk + rise * start + self.value * self.effect + self.hazard_treated
        before, after = time_to_event(risk, rise, rng), start + time_to_event(on_drug, rise, rng)
        when = np.where(before < start, before, after)
        end = np.ceil(np.minimum(when, self.years) * 1e4) / 1e4

        blank = np.full(n, np.nan)
        times = np.vstack([times, start])
        treated = times >= start
        sbp = np.round(np.vstack([untreated, blank]) + self.effect * treated, 1)
        rows = {"time": times, "sbp": sbp, "ldl": np.vstack([ldl, blank]), "treated": 1 * treated}
        people = {"age": age, "event_time": end, "event": 1 * (when < self.years)}
        visit, who = np.nonzero(times < end)
        frame = {"id": who + 1} | {name: values[visit, who] for name, values in rows.items()}
        frame |= {name: values[who] for name, values in people.items()}
        return pd.DataFrame(frame).sort_values(["id", "time"], ignore_index=True)

    def truth(self) -> dict[tuple[str, str], float]:
        """What a fit of "sbp ~ time + treated", with the hazard "age + treated", estimates.

        That model leaves LDL out, so it is the true one only if `ldl_value` is 0.

        Returns:
            The true value of each `part` and `term` of its summary.
        """
        return {
            ("association", "value"): self.value,
            ("marker", "Intercept"): self.intercept,
            ("marker", "time"): self.time,
            ("marker", "treated"): self.effect,
            ("hazard", "age"): self.hazard_age,
            ("hazard", "treated"): self.hazard_treated,
            ("variance", "sigma"): self.sigma,
        }
