"""What is known of a person by each of their visits. Rows are in order of person, then time."""

import numpy as np
from numba import njit


def latest_row(chosen: np.ndarray, person: np.ndarray) -> np.ndarray:
    """For each row, the person's last chosen one up to and including it, or -1 if none is."""
    latest = np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), -1))
    return np.where(person[latest] == person, latest, -1)


@njit(cache=True)
def totals_until(values: np.ndarray, person: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each row in `last`, the column sums of that person's rows up to it. Row -1 has none."""
    running = np.zeros((len(values) + 1, values.shape[1]))
    for row in range(len(values)):
        continues = row > 0 and person[row] == person[row - 1]
        for k in range(values.shape[1]):
            running[row, k] = values[row, k] + (running[row - 1, k] if continues else 0.0)
    return running[last]
