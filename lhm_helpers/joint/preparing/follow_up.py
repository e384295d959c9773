"""When each person is at risk, and which events are known only to lie between two times."""

from dataclasses import replace

import numpy as np

from lhm_helpers.cohort.cohort import COMPETING, EVENT, Cohort
from lhm_helpers.cohort.sample import UNFOLLOWED, Sample
from lhm_helpers.cohort.times import at_or_before, at_same_time
from lhm_helpers.errors import InputError
from lhm_helpers.joint.engine.model import CAUSES
from lhm_helpers.survival.pieces import Waves, apparent_waves, stated_waves
from lhm_helpers.survival.ties import count_before, snapped

_NEARLY_ALL, _FEWEST_EVENTS, _MOST_VISITED_WAVES = 0.9, 10, 60
_MOST, _EARLY = 0.8, 0.7
_MOST_LOST, _FEWEST_LOST = 0.05, 5
_AT_THE_START = (
    " An event at the very start is left out either way. If it came on the first day, or within "
    "the first year of times in whole years, give it a time above zero."
)


def _shared_waves(cohort: Cohort, times: np.ndarray) -> np.ndarray | None:
    """The few times that the events share. There may be more if the visits are at them too."""
    waves = apparent_waves(times, _MOST_VISITED_WAVES)
    if waves is None or apparent_waves(times) is not None:
        return waves
    later = cohort.time[1:][np.diff(cohort.person) == 0]
    return waves if np.isin(snapped(later, waves), waves).sum() > _NEARLY_ALL * len(later) else None


def _visit_before(cohort: Cohort, ended: np.ndarray) -> np.ndarray | None:
    """If these people's events were found at their own check-ups, each one's check-up before.

    Such events come when the next visit was due. Exact ones come, on average, half-way to it.
    """
    time, person, end = cohort.time, cohort.person, cohort.people["event_time"].to_numpy()
    at_end, before = at_same_time(time, end[person]), np.full(len(ended), -np.inf)
    np.maximum.at(before, person[~at_end], time[~at_end])
    usual = (np.diff(person) == 0) & (np.diff(time) > 0) & ~(at_end & ended[person])[1:]
    start, gap = time[:-1][usual], np.diff(time)[usual]
    known = ended & np.isfinite(before)
    if cohort.start_stop or min(known.sum(), len(gap)) < _FEWEST_EVENTS:
        return None
    # Gaps may lengthen over a study. A long one is the likelier to hold an event, so weighs more.
    cuts = np.unique(np.quantile(start, np.arange(1, 8) / 8, method="lower"))
    stage, own = (
        np.searchsorted(cuts[cuts < start.max()], each) for each in (start, before[known])
    )
    due = np.bincount(stage, gap * gap) / np.bincount(stage, gap)
    share = (end - before)[known] / due[own]
    on_time = (share > _EARLY) & (share < 1 / _EARLY)
    at_a_visit = np.bincount(person[at_end], minlength=len(ended))[ended] > 0
    had_another_due = before[known] <= start.max() + gap.min() / 2
    if on_time.mean() < _MOST and not (
        at_a_visit.mean() >= _NEARLY_ALL
        and had_another_due.mean() >= _MOST
        and _EARLY < np.median(share) < 1 / _EARLY
    ):
        return None
    return before[ended]


def with_intervals(cohort: Cohort, waves: Waves) -> tuple[Cohort, list[str]]:
    """The cohort with `event_after` set for events that were found at check-ups, and notes."""
    people, notes = cohort.people, []
    status, end = people["event"].to_numpy(), people["event_time"].to_numpy()
    after = np.zeros(len(people)) + np.asarray(people.get("event_after", np.nan))
    is_stated = waves is not None and waves is not False
    if "event_after" in people and is_stated:
        raise InputError("Give event_after or waves, not both.")
    for cause, name in zip((EVENT, COMPETING), CAUSES, strict=True):
        ended = status == cause
        if cause == EVENT and "event_after" in people:
            notes.append(
                f"{np.isfinite(after).sum():,} events are known only to lie between "
                f"{cohort.roles['event_after']!r} and {cohort.roles['event_time']!r}."
            )
            continue
        if waves is False or not ended.any():
            continue
        shared, own = _shared_waves(cohort, end[ended]), _visit_before(cohort, ended)
        if waves is not None and (cause == EVENT or shared is not None):
            shared = stated_waves(end[ended], waves)
        if shared is not None:
            after[ended] = np.append(-np.inf, shared)[count_before(shared, end[ended])]
        if own is not None:
            after[ended] = np.fmin(after[ended], own)
        if shared is not None or own is not None:
            since = "the wave before" if own is None else "the person's visit before"
            notes.append(
                f"Each {name} is taken as found at a check-up, and so as some time since {since}."
                + ("" if is_stated else " If its time is exact, set waves to false.")
            )
    if not notes:
        return cohort, []
    return replace(cohort, people=people.assign(event_after=after)), notes


def after_the_event(cohort: Cohort, measured: np.ndarray) -> np.ndarray:
    """The visits at which the event may already have happened. Nobody's first one counts."""
    after = np.zeros(len(cohort.people)) + np.asarray(cohort.people.get("event_after", np.nan))
    within = np.isfinite(after) | np.isneginf(after)
    if not within.any():
        return np.zeros(len(measured), bool)
    first = np.full(len(after), np.inf)
    np.minimum.at(first, cohort.person[measured], cohort.time[measured])
    well_until = np.where(within, np.maximum(after, first), np.inf)
    return measured & ~at_or_before(cohort.time, well_until[cohort.person])


def refuse_many_lost(sample: Sample) -> None:
    """Stop if entry at the first measurement loses many events among people who were measured."""
    reasons = [UNFOLLOWED, "after the event", "no time under follow-up"]
    if sample.set_aside.empty or not sample.set_aside["reason"].isin(reasons).any():
        return
    lost = sample.lost_events()
    for cause, name in zip((EVENT, COMPETING), CAUSES, strict=True):
        count = int((lost["reason"].isin(reasons) & (lost["event"] == cause)).sum())
        total = count + int((sample.status == cause).sum())
        if count >= _FEWEST_LOST and count > _MOST_LOST * total:
            raise InputError(
                f"For {count:,} of the {total:,} measured people with the {name}, it came no later "
                "than their first measurement. Which design is this? If everyone was followed from "
                "a known start, as in a trial, set at_risk_from to 'entry'. If being measured is "
                "what put people in the data, set it to 'first_measurement', which leaves them out."
                + (_AT_THE_START if sample.whole.instant_events is not None else "")
            )
