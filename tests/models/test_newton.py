import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize, rosen, rosen_der, rosen_hess

from lhm_helpers.numerics.newton import Bounds, Local, maximise


def test_it_follows_a_curved_valley():
    found = maximise(lambda x: Local(-rosen(x), -rosen_der(x), -rosen_hess(x)), np.array([-1.2, 1]))
    assert (found.failure, found.point) == ("", pytest.approx([1, 1], abs=1e-3))


def test_it_leaves_a_saddle_that_has_no_gradient():
    def wells(x):
        return Local(x[0] ** 2 - x[0] ** 4 / 2, 2 * x - 2 * x**3, np.diag(2 - 6 * x**2))

    assert np.abs(maximise(wells, np.zeros(1)).point) == pytest.approx(1, abs=1e-3)


def test_a_maximum_at_infinity_is_not_convergence():
    found = maximise(lambda x: Local(-np.exp(x[0]), -np.exp(x), -np.diag(np.exp(x))), np.zeros(1))
    assert found.failure == "flat"


@pytest.mark.parametrize("seed", range(10))
def test_bounded_maxima_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    root, pull, rows = rng.normal(size=(8, 4)), 5 * rng.normal(size=4), rng.normal(size=(6, 4))
    bend = root.T @ root

    def quadratic(x):
        return Local(pull @ x - x @ bend @ x / 2, pull - bend @ x, -bend)

    found = maximise(quadratic, np.zeros(4), bounds=Bounds(rows, np.full(6, -0.2)))
    limits = LinearConstraint(rows, -0.2)
    theirs = minimize(lambda x: -quadratic(x).value, np.zeros(4), constraints=limits, tol=1e-12)
    assert (found.failure, found.point) == ("", pytest.approx(theirs.x, abs=1e-4))
