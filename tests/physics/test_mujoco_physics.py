"""Each stage of the physics against MuJoCo's own, and whole steps of seeded random models."""

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco")

from random_models import random_model  # noqa: E402
from stepping import Stepper, misses, shaken, step_errors  # noqa: E402

from ars.physics.mujoco import api as mj  # noqa: E402
from ars.physics.vectors import constant  # noqa: E402

NEED_THE_SOLVER = ("mj_forward", "mj_rnePostConstraint")


def modelled(seed):
    m = random_model(seed)
    m.geom_gap = 0
    return m


@pytest.mark.parametrize("seeds", [range(20), range(20, 40)])
def test_every_field_before_the_solver_is_as_in_mujoco(seeds):
    """On plain numbers the stages simply compute, so these need no compiling."""
    rng = np.random.default_rng(0)
    for m in map(modelled, seeds):
        m.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        d = shaken(m, rng)
        d.ctrl, d.qfrc_applied, d.xfrc_applied = (rng.uniform(-1, 1, size) for size in (m.nu, m.nv, (m.nbody, 6)))
        mujoco.mj_forward(m, d)
        mujoco.mj_subtreeVel(m, d)
        found = mj.DerivedData(mj.Model(m), lambda name, d=d: constant(getattr(d, name)).ravel())
        for name in (name for name, function in mj.FIELDS.items() if function not in NEED_THE_SOLVER):
            np.testing.assert_allclose(getattr(found, name).astype(float), getattr(d, name), 1e-9, 1e-9, err_msg=name)


@pytest.mark.parametrize("seed", [0, 1, 3, 8])
def test_a_random_model_matches_in_its_contacts_and_whole_steps(seed):
    m = modelled(seed)
    errors = step_errors(m, Stepper(m, ["cfrc_ext", "qfrc_constraint", "qacc"]))
    assert not misses(errors, 1e-5)
    assert not misses({name: errors[name] for name in ("qpos", "qvel")})


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ('<option><flag override="enable"/></option>', "flag `override` is enabled"),
        ('<option iterations="4"/>', "the solver stops early"),
        ('<option integrator="implicit"/>', "integrator is implicit"),
        ('<actuator><adhesion name="a" body="b" ctrlrange="0 1"/></actuator>', "actuator `a` has the trntype body"),
        ('<actuator><general name="a" joint="j" dyntype="user"/></actuator>', "actuator `a` has the dyntype user"),
        ('<tendon><fixed name="t" armature="1"><joint joint="j" coef="1"/></fixed></tendon>', "tendon `t`"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(inner, message):
    xml = f'<mujoco><worldbody><body name="b"><joint name="j"/><geom size="1"/></body></worldbody>{inner}</mujoco>'
    with pytest.raises(mj.Unmodelled, match=message):
        mj.Model(mujoco.MjModel.from_xml_string(xml))


def test_a_callback_that_would_change_the_step_is_refused():
    m = random_model(0)
    mujoco.set_mjcb_passive(lambda m, d: None)
    try:
        with pytest.raises(mj.Unmodelled, match="mjcb_passive"):
            mj.Model(m)
    finally:
        mujoco.set_mjcb_passive(None)
