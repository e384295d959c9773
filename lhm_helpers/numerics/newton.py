"""Newton's method for log-likelihoods whose parameters are scaled to a size near one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

_LONGEST_STEP = 2.0
_SETTLED_STEP, _SURE_STEP = 2e-3, 2e-4
_FLAT = 1e-9


@dataclass(frozen=True)
class Local:
    """A log-likelihood and its first two derivatives at one point."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient.sum() + self.hessian.sum()))

    def widen(self, step: np.ndarray) -> tuple[np.ndarray, float]:
        """The step in all parameters, and the share of the decrement that the gradient omits.

        A model that has eliminated nuisance parameters from its derivatives restores them here.
        """
        return step, 0.0


@dataclass(frozen=True)
class Bounds:
    """The linear constraints `matrix @ point >= lower`."""

    matrix: np.ndarray
    lower: np.ndarray


@dataclass(frozen=True)
class Maximum[L: Local]:
    """Where the search ended.

    Attributes:
        failure: Empty at a maximum. Otherwise "flat", if the data does not determine the
            direction `weakest`, or "stalled".
        decrement: The squared distance still to go, in standard errors.
        active: Which constraints hold the point back.
        covariance: The inverse information, with the active constraints held.
    """

    point: np.ndarray
    local: L
    failure: str
    decrement: float
    weakest: np.ndarray
    active: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class _Proposal:
    step: np.ndarray
    decrement: float
    concave: bool
    weakest: np.ndarray
    active: np.ndarray
    covariance: np.ndarray


def null_space(rows: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions in which `rows @ x` does not change."""
    if len(rows) == 0:
        return np.eye(rows.shape[1])
    _, sizes, directions = np.linalg.svd(rows)
    return directions[(sizes > 1e-10 * sizes[0]).sum() :].T


def _positive(curvature: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(curvature), _FLAT * np.abs(curvature).max(initial=1.0))


def _bounded_step(local: Local, point: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The best step on the quadratic that keeps the bounds, through its least-distance form."""
    from scipy.optimize import nnls

    slack = bounds.matrix @ point - bounds.lower
    # Curvature across a bound that holds the point back is irrelevant, and often has the wrong
    # sign. Setting it aside keeps it from bending the step along the bound.
    held = slack < 1e-9
    if held.any():
        held[held] = nnls(bounds.matrix[held].T, -local.gradient)[0] > 0
    along = null_space(bounds.matrix[held])
    keep = along @ along.T
    across = np.eye(len(point)) - keep
    information = -(keep @ local.hessian @ keep + across @ local.hessian @ across)
    curvature, axes = np.linalg.eigh(information)
    root = axes / np.sqrt(_positive(curvature))
    free = root @ (root.T @ local.gradient)
    system = np.vstack([(bounds.matrix @ root).T, -slack - bounds.matrix @ free])
    target = np.append(np.zeros(len(point)), 1.0)
    multipliers = nnls(system / np.linalg.norm(system, axis=0), target)[0]
    active = multipliers > 0
    # With the active set known, the step solves an equality problem, and lands on it exactly.
    onto = np.linalg.lstsq(bounds.matrix[active], -slack[active])[0]
    along = null_space(bounds.matrix[active])
    information = axes * _positive(curvature) @ axes.T
    pull = along.T @ (local.gradient - information @ onto)
    return onto + along @ np.linalg.solve(along.T @ information @ along, pull), active


def nearest(point: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The closest point that keeps the bounds."""
    bowl = Local(0.0, np.zeros(len(point)), -np.eye(len(point)))
    return point + _bounded_step(bowl, point, bounds)[0]


def _propose(local: Local, point: np.ndarray, bounds: Bounds | None) -> _Proposal:
    if bounds is None:
        active = np.zeros(0, bool)
        curvature, axes = np.linalg.eigh(-local.hessian)
        moves = axes.T @ local.gradient / _positive(curvature)
        # A saddle, such as a variance at zero that should not be, has no gradient to follow.
        nudge = (curvature < 0) & (np.abs(moves) < 0.02)
        moves[nudge] = np.copysign(0.02, moves[nudge])
        step = axes @ moves
    else:
        step, active = _bounded_step(local, point, bounds)
        along = null_space(bounds.matrix[active])
        curvature, axes = np.linalg.eigh(-along.T @ local.hessian @ along)
        axes = along @ axes
    whole, omitted = local.widen(step)
    return _Proposal(
        whole,
        float(local.gradient @ step) + omitted,
        bool((curvature > _FLAT * curvature.max(initial=0.0)).all()),
        axes[:, :1].sum(axis=1),
        active,
        axes / _positive(curvature) @ axes.T,
    )


def secant_update(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update of a Hessian, from the `change` in the gradient over a step."""
    bent = hessian @ step
    if not (step @ change < 0 and step @ bent < 0):
        return hessian
    return (
        hessian + np.outer(change, change) / (step @ change) - np.outer(bent, bent) / (step @ bent)
    )


def with_secants(evaluate: Callable[[np.ndarray], Local]) -> Callable[[np.ndarray], Local]:
    """Keep only the first Hessian, and improve it by a BFGS update at each higher point."""
    best: tuple[np.ndarray, Local] | None = None

    def updated(point: np.ndarray) -> Local:
        nonlocal best
        local = evaluate(point)
        if best is not None and local.finite:
            last, hessian = best[1], best[1].hessian
            if local.value > last.value:
                hessian = secant_update(hessian, point - best[0], local.gradient - last.gradient)
            local = Local(local.value, local.gradient, hessian)
        if best is None or (local.finite and local.value > best[1].value):
            best = point, local
        return local

    return updated


def maximise[L: Local](
    evaluate: Callable[[np.ndarray], L],
    start: np.ndarray,
    *,
    tolerance: float = 1e-6,
    rough: bool = False,
    iterations: int = 100,
    bounds: Bounds | None = None,
    known: L | None = None,
) -> Maximum[L]:
    """Climb to a maximum, as judged by the gradient and the Hessian.

    At a maximum the Hessian is negative definite, the Newton decrement (the squared distance left,
    in standard errors) is under `tolerance`, and the step is short. The last catches an estimate
    on its way to infinity, whose standard error grows faster than it does. A `rough` search, which
    only supplies a start to another, stops on the decrement alone. `known` is the evaluation
    at the start, if the caller has it.
    """
    point, local = start, known or evaluate(start)
    if not local.finite:
        nothing = np.full_like(local.hessian, np.nan)
        active = np.zeros(0 if bounds is None else len(bounds.lower), bool)
        return Maximum(point, local, "stalled", np.inf, nothing[0], active, nothing)
    proposal = _propose(local, point, bounds)
    failure, drifting = "stalled", 0
    for _ in range(iterations):
        length = np.abs(proposal.step[: len(local.gradient)]).max()
        if proposal.concave and length < _SURE_STEP and proposal.decrement < 0.01 and not rough:
            # Over so short a step the quadratic is exact, so the end needs no evaluation.
            local = replace(local, value=local.value + proposal.decrement / 2)
            point, failure = point + proposal.step, ""
            break
        if proposal.decrement < tolerance:
            if rough or (proposal.concave and length < _SETTLED_STEP):
                failure = ""
                break
            drifting += 1
            if drifting > 6:
                break
        fraction = _LONGEST_STEP / max(np.abs(proposal.step).max(), _LONGEST_STEP)
        for _ in range(8 if rough else 20):
            trial = point + fraction * proposal.step
            there = evaluate(trial)
            gain = there.value - local.value if there.finite else -np.inf
            if gain > -0.05:
                onward = _propose(there, trial, bounds)
                # Quadrature nodes move with the point, which blurs the last digits of the value.
                closer = onward.concave and onward.decrement < min(0.5 * proposal.decrement, 0.05)
                if gain > 1e-4 * fraction * proposal.decrement or closer:
                    break
            fraction *= 0.4
        else:
            break
        point, local, proposal = trial, there, onward
    weakest = proposal.weakest
    if failure and (proposal.decrement < 1e-2 or weakest @ proposal.covariance @ weakest > 100):
        failure = "flat"
    ending = proposal.decrement, weakest, proposal.active, proposal.covariance
    return Maximum(point, local, failure, *ending)


def with_hessian(found: Maximum, local: Local) -> Maximum[Local]:
    """A maximum that was found with a rough Hessian, judged again by the one in `local`."""
    proposal = _propose(local, found.point, None)
    ending = proposal.decrement, proposal.weakest, proposal.active, proposal.covariance
    return Maximum(found.point, local, "" if proposal.concave else "flat", *ending)
