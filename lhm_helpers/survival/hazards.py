"""Cause-specific Cox models with piecewise-constant baselines, and the risks that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lhm_helpers.cohort.cohort import COMPETING, EVENT
from lhm_helpers.errors import InputError
from lhm_helpers.numerics.newton import Local, Maximum, maximise

_PIECES, _EVENTS_A_PIECE = 7, 5
_MOST_WAVES, _EVENTS_A_WAVE = 12, 3


def knots_sharing(times: np.ndarray) -> np.ndarray:
    """Knots that share sorted event times evenly. Each lies between two, so rounding moves none."""
    pieces = min(_PIECES, max(len(times) // _EVENTS_A_PIECE, 1))
    distinct = np.unique(times)
    below = np.searchsorted(distinct, times[np.arange(1, pieces) * len(times) // pieces - 1])
    below = np.unique(below[below < len(distinct) - 1])
    return (distinct[below] + distinct[below + 1]) / 2


def apparent_waves(event_times: np.ndarray) -> np.ndarray | None:
    """The times at which events were recorded, if they are so few that they must be check-ups."""
    distinct = np.unique(event_times)
    few = 0 < len(distinct) <= min(_MOST_WAVES, len(event_times) / _EVENTS_A_WAVE)
    return distinct if few else None


def partial_likelihood(
    entry: np.ndarray, leave: np.ndarray, event: np.ndarray, x: np.ndarray, ridge: float
) -> Maximum:
    """Maximise Cox's partial likelihood, with Efron's ties, less ridge * |gamma|^2 / 2."""
    times, which, ties = np.unique(leave[event], return_inverse=True, return_counts=True)
    at = np.repeat(np.arange(len(times)), ties)
    gone = (np.arange(len(at)) - (ties.cumsum() - ties)[at]) / ties[at]
    since, until = np.searchsorted(times, [entry, leave], side="right")

    def by_time(index: np.ndarray, values: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(times) + 1, values.shape[1]))
        np.add.at(totals, index, values)
        return totals

    def evaluate(gamma: np.ndarray) -> Local:
        risk = np.exp(x @ gamma)
        weighted = risk[:, None] * np.column_stack([np.ones(len(x)), x])
        present = (by_time(until, weighted) - by_time(since, weighted))[:0:-1].cumsum(axis=0)[::-1]
        sums = present[at] - gone[:, None] * by_time(which, weighted[event])[at]
        means = sums[:, 1:] / sums[:, :1]
        passed = np.append(0.0, np.bincount(at, 1 / sums[:, 0]).cumsum())
        expected = passed[until] - passed[since]
        expected[event] -= np.bincount(at, gone / sums[:, 0])[which]
        value = (x[event] @ gamma).sum() - np.log(sums[:, 0]).sum() - ridge * gamma @ gamma / 2
        gradient = x[event].sum(axis=0) - means.sum(axis=0) - ridge * gamma
        hessian = means.T @ means - (x.T * risk * expected) @ x - ridge * np.eye(len(gamma))
        return Local(value, gradient, hessian)

    with np.errstate(all="ignore"):
        return maximise(evaluate, np.zeros(x.shape[1]), tolerance=1e-10)


@dataclass(frozen=True)
class CoxHazards:
    """h_c(t) = levels[c, piece] * exp((x - centre)'gamma[c]), with a row for each cause."""

    edges: np.ndarray
    levels: np.ndarray
    centre: np.ndarray
    gamma: np.ndarray
    se: np.ndarray

    @classmethod
    def fit(
        cls,
        entry: np.ndarray,
        leave: np.ndarray,
        status: np.ndarray,
        x: np.ndarray,
        end: float,
        waves: np.ndarray | None = None,
        ridge: float | None = None,
    ) -> Self:
        """Fit to follow-up until `end`. With `waves`, an event lies somewhere since the last one.

        By default a ridge of half the number of covariates, each in standard deviations, keeps a
        category without events finite. That is a prior variance of 2 for their joint effect.
        """
        status, leave = np.where(leave <= end, status, 0), np.minimum(leave, end)
        if not (status == EVENT).any():
            raise InputError(f"Nobody had the event between times {entry.min():g} and {end:g}.")
        centre, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        causes = [status == cause for cause in (EVENT, COMPETING) if (status == cause).any()]
        gamma, se = np.zeros((2, len(causes), x.shape[1]))
        for k, event in enumerate(causes if x.shape[1] else []):
            penalty = x.shape[1] / 2 if ridge is None else ridge
            found = partial_likelihood(entry, leave, event, (x - centre) / scale, penalty)
            if found.failure:
                raise InputError("The Cox model did not converge. Use fewer covariates.")
            gamma[k], se[k] = found.point / scale, np.sqrt(np.diag(found.covariance)) / scale

        inner = knots_sharing(np.sort(leave[causes[0]])) if waves is None else waves
        edges = np.concatenate([[entry.min()], inner[(inner > entry.min()) & (inner < end)], [end]])
        piece = np.searchsorted(edges[1:-1], leave)
        events = np.array([np.bincount(piece[event], minlength=len(edges) - 1) for event in causes])
        exposure = np.diff(np.clip(edges, entry[:, None], leave[:, None]), axis=1)
        risk = np.exp(gamma @ (x - centre).T)
        levels = events / np.maximum(risk @ exposure, 1e-300)
        if waves is not None:
            # EM for the unseen moment of each event: its expected wait within its wave.
            ended = np.flatnonzero(status)
            width = exposure[ended, piece[ended]]
            for _ in range(50):
                rate = (levels[:, piece[ended]] * risk[:, ended]).sum(axis=0)
                late = np.exp(-rate * width) / -np.expm1(-rate * width)
                exposure[ended, piece[ended]] = 1 / rate - width * late
                levels = events / np.maximum(risk @ exposure, 1e-300)
        return cls(edges, levels, centre, gamma, se)

    def incidence(self, x: np.ndarray, start: np.ndarray, times: np.ndarray) -> np.ndarray:
        """By cause, person and time: the chance of that event by then, if event-free at `start`."""
        rates = np.exp(self.gamma @ (x - self.centre).T)[:, :, None] * self.levels[:, None, :]
        total = rates.sum(axis=0)
        begins = np.maximum(self.edges, start[:, None])
        spent = total * np.diff(begins, axis=1)
        share = rates / np.maximum(total, 1e-300) * np.exp(spent - spent.cumsum(axis=1))
        whole = share * -np.expm1(-spent)
        at = np.arange(len(x))[:, None], np.searchsorted(self.edges[1:-1], times)
        partly = -np.expm1(-total[at] * np.maximum(times - begins[at], 0.0))
        return (whole.cumsum(axis=2) - whole)[:, *at] + share[:, *at] * partly
