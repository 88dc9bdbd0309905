"""Each stage of the physics against MuJoCo's own, and whole steps of seeded random models."""

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco")

from random_models import random_model  # noqa: E402
from stepping import Stepper, shaken, step_errors  # noqa: E402

from ars.physics.crb import mass_matrix  # noqa: E402
from ars.physics.factor import Factor  # noqa: E402
from ars.physics.inertia import central_inertias  # noqa: E402
from ars.physics.integration import advanced_positions  # noqa: E402
from ars.physics.kinematics import kinematics  # noqa: E402
from ars.physics.model import Unmodelled  # noqa: E402
from ars.physics.mujoco.forces import actuator_forces, joint_actuation, passive_forces  # noqa: E402
from ars.physics.mujoco.reading import read_model  # noqa: E402
from ars.physics.rne import bias_forces  # noqa: E402
from ars.physics.vectors import zeros  # noqa: E402
from ars.physics.velocities import velocities  # noqa: E402

# These models have something that is not modelled. A refusal of any other fails its test.
REFUSED = {2, 5, 6, 12, 14, 15, 16, 17, 24, 27, 28, 29, 32, 35, 38, 42, 49, 55}
MODELLED = [seed for seed in range(60) if seed not in REFUSED]


@pytest.fixture(scope="module")
def cases():
    """On plain numbers the stages simply compute, so these need no compiling."""
    found, rng = [], np.random.default_rng(0)
    for m in map(random_model, MODELLED):
        model = read_model(m)
        d = shaken(m, rng)
        d.ctrl = rng.uniform(-1, 1, m.nu)
        mujoco.mj_forward(m, d)
        found.append((m, d, model, kinematics(model.tree, objects(d.qpos))))
    return found


def objects(array):
    return np.array(array.tolist(), object)


def assert_close(found, expected):
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-9, atol=1e-9)


def times_mass(m, d, vector):
    mujoco.mj_mulM(m, d, product := np.zeros(m.nv), vector)
    return product


def test_kinematics(cases):
    for m, d, _, pose in cases:
        assert_close([frame.rotation for frame in pose.frames], d.xmat.reshape(m.nbody, 3, 3))
        centres = np.array(pose.centres[1:], float)
        assert_close(centres - centres[0], d.xipos[1:] - d.xipos[1])


def test_mass_matrix_and_its_factor(cases):
    for m, d, model, pose in cases:
        matrix = mass_matrix(model.tree, pose, central_inertias(model.tree, pose)) + np.diag(model.armature)
        assert_close(np.tril(matrix), np.tril([times_mass(m, d, row) for row in np.eye(m.nv)]))
        assert_close(Factor(matrix).solve(objects(d.qfrc_smooth)), d.qacc_smooth)


def test_bias_forces(cases):
    for _, d, model, pose in cases:
        motions, inertias = velocities(model.tree, pose, objects(d.qvel)), central_inertias(model.tree, pose)
        assert_close(bias_forces(model.tree, pose, motions, inertias, lambda body: (zeros(3), zeros(3))), d.qfrc_bias)


def test_springs_dampers_and_actuators(cases):
    for _, d, model, _ in cases:
        qpos, qvel = objects(d.qpos), objects(d.qvel)
        assert_close(passive_forces(model, qpos, qvel), d.qfrc_spring + d.qfrc_damper)
        assert_close(joint_actuation(model, actuator_forces(model, qpos, qvel, objects(d.ctrl))), d.qfrc_actuator)


def test_integration(cases):
    for m, d, model, _ in cases:
        mujoco.mj_integratePos(m, expected := d.qpos.copy(), d.qvel, 0.05)
        assert_close(advanced_positions(model.tree, objects(d.qpos), objects(d.qvel), 0.05), expected)


def contact_forces(m, d):
    mujoco.mj_rnePostConstraint(m, d)
    return d.cfrc_ext


@pytest.mark.parametrize("seed", MODELLED[:9])
def test_a_random_model_matches_in_its_contacts_and_whole_steps(seed):
    m = random_model(seed)
    stepper = Stepper(m, read=lambda data: data.cfrc_ext)
    state, contacts = np.quantile(step_errors(m, stepper, expected=contact_forces), 0.99, axis=0)
    assert state < 1e-6 and contacts < 1e-5


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ('<equality><joint joint1="j"/></equality>', "equality constraints"),
        ('<option noslip_iterations="3"/>', "noslip_iterations"),
        ('<tendon><fixed name="t" stiffness="1"><joint joint="j" coef="1"/></fixed></tendon>', "tendon `t`"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(inner, message):
    xml = f'<mujoco><worldbody><body><joint name="j"/><geom size="1"/></body></worldbody>{inner}</mujoco>'
    with pytest.raises(Unmodelled, match=message):
        read_model(mujoco.MjModel.from_xml_string(xml))
