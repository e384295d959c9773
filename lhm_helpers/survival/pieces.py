"""The pieces of time in which a baseline hazard is constant, and how they are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lhm_helpers.errors import InputError
from lhm_helpers.survival.ties import count_before, snapped, tied

# The only times at which events were recorded, False for exact times, or None to go by the data.
Waves = Sequence[float] | Literal[False] | None

_PIECES, _EVENTS_A_PIECE = 7, 5
_MOST_WAVES, _EVENTS_A_WAVE = 12, 3


@dataclass(frozen=True)
class Pieces:
    """Piece k is the time after edges[k], up to and including edges[k + 1]."""

    edges: np.ndarray

    @classmethod
    def between(cls, first: float, knots: np.ndarray, last: float) -> Self:
        return cls(np.concatenate([[first], knots, [last]]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def knots(self) -> np.ndarray:
        """The edges at which one piece gives way to the next."""
        return self.edges[1:-1]

    def holding(self, times: np.ndarray) -> np.ndarray:
        """The piece that each time is in."""
        return count_before(self.knots, times)

    def count(self, times: np.ndarray) -> np.ndarray:
        """How many of the times are in each piece."""
        return np.bincount(self.holding(times), minlength=len(self))

    def exposure(self, entry: np.ndarray, leave: np.ndarray) -> np.ndarray:
        """By person and piece, the time spent at risk."""
        return np.diff(np.clip(self.edges, entry[:, None], leave[:, None]), axis=1)


def knots_sharing(event_times: np.ndarray) -> np.ndarray:
    """Knots that share the events evenly. Each lies midway between two event times."""
    times = np.sort(tied(event_times))
    pieces = min(_PIECES, max(len(times) // _EVENTS_A_PIECE, 1))
    distinct = np.unique(times)
    below = np.searchsorted(distinct, times[np.arange(1, pieces) * len(times) // pieces - 1])
    below = np.unique(below[below < len(distinct) - 1])
    return (distinct[below] + distinct[below + 1]) / 2


def apparent_waves(event_times: np.ndarray, most: int = _MOST_WAVES) -> np.ndarray | None:
    """The times at which events were recorded, if they are so few that they must be check-ups."""
    distinct = np.unique(tied(event_times))
    few = 0 < len(distinct) <= min(most, len(event_times) / _EVENTS_A_WAVE)
    return distinct if few else None


def stated_waves(event_times: np.ndarray, waves: Sequence[float]) -> np.ndarray:
    """The waves that a user listed, in order, if every event is at one."""
    given = np.unique(tied(np.array(waves, float)))
    if not np.isin(snapped(event_times, given), given).all():
        raise InputError("Some events are not at any of the waves. List every wave, or none.")
    return given


def waves_note(waves: np.ndarray) -> str:
    return f"Events are taken as recorded at waves, at times {', '.join(f'{t:g}' for t in waves)}."
