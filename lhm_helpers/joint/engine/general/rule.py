"""The integral over z of phi(z) times some rows, by a rule that is fitted to each integrand."""

from typing import NamedTuple

import numpy as np

from lhm_helpers.joint.engine.general.rows import MarkerRows, Rows
from lhm_helpers.joint.engine.model import runs
from lhm_helpers.joint.engine.rules import Rule, points_for, turns_for
from lhm_helpers.numerics.ragged import inverse_roots, outer, outer_sums, row_products, sums, times

# Points this close share a mode, so that differences of gradients are smooth.
NEARBY = 1e-4
_SETTLED, _LONGEST, _MOST_STEPS = 0.03, 2.0, 200
# Points this close share a frame.
_SAME_FRAME = 0.1


class Frame(NamedTuple):
    """The rule's points x stand for shift + x @ scale, in SDs from the mode by its curvature."""

    shift: np.ndarray
    scale: np.ndarray


class Grid(NamedTuple):
    """Each history's integrand at the points z = centre + x @ spread."""

    log: np.ndarray  # of the integral
    posterior: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    frame: Frame
    reach: np.ndarray  # how each row's predictor moves with x
    weights: np.ndarray  # each row's curvature at the mode
    predictor: np.ndarray
    slopes: list[np.ndarray]


class FittedRule:
    """A rule is centred on each integrand's mode, and scaled by the curvature there.

    Markers that are not normal can make an integrand lopsided or heavy-tailed. The rule then moves
    on to the integrand's own mean and covariance (Naylor and Smith 1982, Applied Statistics
    31:214).
    """

    def __init__(self, groups: list[Rows], person: np.ndarray, rule: Rule) -> None:
        self.groups, self.person, self.rule = groups, person, rule
        self.places = runs([len(each.owner) for each in groups])
        self.owner = np.concatenate([each.owner for each in groups])
        # The random effects of markers that are not normal are the last dimensions of z.
        own = [each.effects for each in groups if isinstance(each, MarkerRows)]
        self._sharp = sum(each.stop - each.start for each in own)
        self._is_lopsided = rule.nodes > 3 and self._sharp > 0
        self._anchor: tuple[np.ndarray, np.ndarray] | None = None
        self._frame: tuple[np.ndarray, Frame] | None = None

    def _weights(self, predictor: np.ndarray, point: np.ndarray) -> np.ndarray:
        each = zip(self.groups, self.places, strict=True)
        return np.concatenate([group.weight(predictor[place], point) for group, place in each])

    def _curvature(self, weights: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, ...]:
        data = outer_sums(self.owner, weights * loadings, loadings, len(self.person))
        return inverse_roots(data + np.eye(loadings.shape[1]))

    def _moved(self, loadings: np.ndarray, z: np.ndarray) -> np.ndarray:
        return row_products(self.owner, loadings, z[:, None])

    def _step(
        self, mode: np.ndarray, start: np.ndarray, loadings: np.ndarray, point: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """One step of Newton's method for every mode, and the most that it moves a predictor."""
        predictor = start + self._moved(loadings, mode)
        each = zip(self.groups, self.places, strict=True)
        slope = np.concatenate([group.density(predictor[place], point)[1] for group, place in each])
        gradient = outer_sums(self.owner, slope, loadings, len(mode))[:, 0] - mode
        inverse = self._curvature(self._weights(predictor, point), loadings)[0]
        step = times(inverse.mT, times(inverse, gradient))
        moves = np.abs(self._moved(loadings, step)[:, 0])
        longest = moves.max(initial=0.0)
        if longest > _LONGEST:
            reach = np.full(len(mode), _LONGEST)
            np.maximum.at(reach, self.owner, moves)
            step *= _LONGEST / reach[:, None]
        return mode + step, longest

    def _mode(self, start: np.ndarray, loadings: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Each integrand's mode, by a last step from one that is kept for nearby points."""
        if self._anchor is not None and np.abs(point - self._anchor[0]).max() <= NEARBY:
            return self._step(self._anchor[1], start, loadings, point)[0]
        mode = np.zeros((len(self.person), loadings.shape[1]))
        for _ in range(_MOST_STEPS):
            onward, moved = self._step(mode, start, loadings, point)
            if not moved > _SETTLED:
                break
            mode = onward
        self._anchor = point.copy(), mode
        return onward

    def grid(self, start: np.ndarray, loadings: np.ndarray, point: np.ndarray) -> Grid:
        """For rows whose predictors are start + loadings @ z."""
        (count,), dimensions = self.person.shape, loadings.shape[1]
        mode = self._mode(start, loadings, point)
        weights = self._weights(start + self._moved(loadings, mode), point)
        root, log_root = self._curvature(weights, loadings)
        turn, nudge = np.eye(dimensions), np.zeros(dimensions)
        if self._is_lopsided or dimensions > 2:
            dealt = self.person * self.rule.turned
            turn, nudge = (
                each.take(dealt, axis=0, mode="wrap") for each in turns_for(dimensions, self._sharp)
            )

        def on(frame: Frame, nodes: int) -> Grid:
            scale = turn @ frame.scale
            frame = Frame(
                frame.shift + (nudge[..., None, :] @ scale)[..., 0, :] / nodes**0.5, scale
            )
            centre, spread = mode + times(root.mT, frame.shift), frame.scale @ root
            x, log_weight = points_for(dimensions, self._sharp, nodes)
            squares, bend = outer(x.T, x.T).reshape(x.shape[1], -1), spread @ spread.mT
            log = log_weight - times(spread, centre) @ x - bend.reshape(count, -1) @ squares.T / 2
            reach = row_products(self.owner, loadings, spread)
            line = np.hstack([start + self._moved(loadings, centre), reach])
            predictor, slopes = line @ np.vstack([np.ones(x.shape[1]), x]), []
            for group, place in zip(self.groups, self.places, strict=True):
                of_rows, slope = group.density(predictor[place], point)
                log += sums(group.owner, of_rows, count)
                slopes.append(slope)
            peak = log.max(axis=1)
            posterior = np.exp(log - peak[:, None])
            total = posterior.sum(axis=1)
            whole = peak + np.log(total) + log_root - (centre * centre).sum(axis=1) / 2
            posterior /= total[:, None]
            return Grid(whole, posterior, centre, spread, frame, reach, weights, predictor, slopes)

        frame = Frame(np.zeros(mode.shape), np.eye(dimensions))
        if not self._is_lopsided:
            return on(frame, self.rule.nodes)
        if self._frame is None or not np.abs(point - self._frame[0]).max() < _SAME_FRAME:
            for nodes in (5, min(self.rule.nodes, 9)):
                frame = _by_moments(on(frame, nodes), points_for(dimensions, self._sharp, nodes)[0])
            self._frame = point.copy(), frame
        frame = self._frame[1]
        grid = on(frame, self.rule.nodes)
        return grid._replace(log=grid.log + np.log(np.diagonal(frame.scale, 0, 1, 2)).sum(axis=1))

    def slope_moments(self, grid: Grid) -> np.ndarray:
        """For each row, the posterior mean of its slope times (1, z)."""
        count, dimensions = grid.centre.shape
        x = points_for(dimensions, self._sharp, self.rule.nodes)[0]
        powers = np.vstack([np.ones(x.shape[1]), x]).T
        each = zip(self.groups, grid.slopes, strict=True)
        moments = np.concatenate(
            [grid.posterior.take(g.owner, axis=0) * s @ powers for g, s in each]
        )
        # By Stein's identity, the posterior mean of (1, x) times the log integrand's gradient is
        # (0, -I). Taking out the rule's error in that keeps a very informative row from adding
        # noise.
        own = grid.posterior @ outer(powers, powers).reshape(len(powers), -1)
        own = own.reshape(count, 1 + dimensions, 1 + dimensions)
        of_prior = np.concatenate([grid.centre[:, None], grid.spread], axis=1) @ grid.spread.mT
        error = outer_sums(self.owner, moments, grid.reach, count) - own @ of_prior
        error[:, 1:] += np.eye(dimensions)
        if self._is_lopsided:
            inverse = inverse_roots(grid.frame.scale @ grid.frame.scale.mT)[0]
            error = error @ inverse.mT @ inverse
        moments -= grid.weights * row_products(self.owner, grid.reach, error)
        to_z = np.zeros(own.shape)
        to_z[:, 0, 0], to_z[:, 1:, 0], to_z[:, 1:, 1:] = 1.0, grid.centre, grid.spread.mT
        return row_products(self.owner, moments, to_z)


def _by_moments(grid: Grid, x: np.ndarray) -> Frame:
    """The frame in which a grid's posterior has mean 0 and covariance I."""
    (shift, scale), mean = grid.frame, grid.posterior @ x.T
    covariance = np.tensordot(grid.posterior, outer(x.T, x.T), 1) - outer(mean, mean)
    # A little of the old scale stays, in case the posterior fell on one point.
    inverse = inverse_roots(scale.mT @ (0.98 * covariance + 0.02 * np.eye(len(x))) @ scale)[0]
    return Frame(shift + (mean[:, None] @ scale)[:, 0], inverse_roots(inverse.mT @ inverse)[0])
