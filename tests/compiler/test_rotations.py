"""SciPy's rotations of values that vary, against SciPy."""

import numpy as np
import pytest
from interpreting import TRIPPED, assert_as_python, traced

from ars.compiler.python.refusals import Refusal

Rotation = pytest.importorskip("scipy.spatial.transform").Rotation

HALF = np.sqrt(0.5)
LOCKED = [[0, 0, 0, 1], [0, 0, 0.6, 0.8], [0.6, 0.8, 0, 0], [0.5, 0.5, -0.5, 0.5], [0, -HALF, 0, HALF], [0, 0, 0, 0]]
ROWS = np.vstack([np.random.default_rng(0).normal(size=(26, 4)), LOCKED])
TILT = Rotation.from_euler("x", 0.3)


def forms(x):
    turn = Rotation.from_quat(x, scalar_first=True)
    again = Rotation.from_matrix(turn.as_matrix()), Rotation.from_rotvec(turn.as_rotvec(degrees=True), degrees=True)
    return np.concatenate([turn.as_quat(True), [turn.magnitude()], *[own.as_quat(scalar_first=True) for own in again]])


def products(x):
    turn, yaw = Rotation.from_euler("xyz", x[:3]), Rotation.from_euler("z", 50 * x[3], degrees=True)
    whole = TILT * turn.inv() * Rotation.from_euler("ZY", x[2:]) * yaw * TILT
    return np.concatenate([whole.as_quat(), whole.apply([0, 0, -1], inverse=True), TILT.apply(x[:3])])


@pytest.mark.parametrize("function", [forms, products])
def test_it_is_as_in_scipy(function):
    assert_as_python(function, ROWS)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("axes", ["xyz", "ZYX", "zxz", "ZYZ", "yxz"])
def test_euler_angles_are_scipys_even_in_gimbal_lock(axes):
    assert_as_python(lambda x: Rotation.from_quat(x).as_euler(axes), ROWS)


def test_a_matrix_that_scipy_would_mend_is_left_to_it():
    found = traced(lambda x: Rotation.from_matrix(np.diag(x[:3])).as_quat(), np.array([[1, -1, -1.0], [1, 1, 1.1]]))
    assert found[0].tolist() == [1, 0, 0, 0] and found[1] is TRIPPED


def test_a_stack_is_refused():
    with pytest.raises(Refusal, match="a stack of rotations"):
        traced(lambda x: Rotation.from_quat([x, x]).as_quat(), ROWS)
