"""Steps that are split into `mj_step1` and `mj_step2`, as dm_control splits them."""

import contextlib
import weakref

import gymnasium
import numpy as np
import pytest
from twin_parity import random_errors, traced_task

from ars.engines import twin
from ars.engines.base import Unsupported

mujoco = pytest.importorskip("mujoco")

MODEL = """<mujoco><option timestep=".01"/><worldbody><geom type="plane" size="9 9 1"/>
<body pos="0 0 .098"><joint type="slide" axis="0 0 1"/><joint name="hip" axis="0 1 0"/>
<geom type="capsule" fromto="0 0 0 .3 0 0" size=".1"/><site name="toe" pos=".3 0 0"/></body></worldbody>
<actuator><position joint="hip" kp="9" kv="1" ctrlrange="-1 1"/></actuator>
<sensor><framepos objtype="site" objname="toe"/><accelerometer site="toe"/><velocimeter site="toe"/></sensor>
</mujoco>"""


class Halves(gymnasium.Env):
    """It observes fresh positions, and the accelerations of the last step."""

    action_space, observation_space = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Box(-99, 99, (12,), float)

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(MODEL)
        self.data = mujoco.MjData(self.model)
        self.sensors, self.warnings = weakref.proxy(self.data.sensordata), self.data.warning.number

    @contextlib.contextmanager
    def unactuated(self):
        self.model.opt.disableflags = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        yield
        self.model.opt.disableflags = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.start()
        return self.observe(), {}

    def start(self):
        self.data.qpos[1] = self.np_random.uniform(-1, 0)
        with self.unactuated():
            mujoco.mj_forward(self.model, self.data)

    def step(self, action):
        self.data.ctrl[:] = action
        self.advance()
        return self.observe(), float(self.warnings.sum()), False, self.data.time > 0.5, {}

    def advance(self):
        mujoco.mj_step2(self.model, self.data)
        mujoco.mj_step(self.model, self.data, 2)
        mujoco.mj_step1(self.model, self.data)

    def observe(self):
        return np.append(self.sensors[:], self.data.site_xpos)


class MovedMeanwhile(Halves):
    def start(self):
        mujoco.mj_forward(self.model, self.data)
        self.data.qpos[1] = self.np_random.uniform(-1, 0)
        self.advance()


class InOrder(Halves):
    def advance(self):
        for _ in range(3):
            mujoco.mj_step1(self.model, self.data)
            self.data.ctrl[0] -= self.data.site_xpos[0, 2]
            mujoco.mj_step2(self.model, self.data)


@pytest.mark.parametrize("kind", [Halves, MovedMeanwhile, InOrder])
def test_it_is_as_in_mujoco(kind):
    task = traced_task(env := kind(), "double")
    assert task.real_resets is None
    errors = random_errors(task, env, 30)
    assert max(errors.first_observation.max(), errors.observation.max()) < 1e-6


class Kicked(Halves):
    def advance(self):
        super().advance()
        self.data.qvel[0] += 0.1


class MovingWhileUnactuated(Halves):
    def start(self):
        self.data.qvel[1] = self.np_random.normal()
        super().start()


@pytest.mark.parametrize("kind", [Kicked, MovingWhileUnactuated])
def test_a_second_half_that_would_use_stale_velocities_is_refused(kind):
    with pytest.raises(Unsupported, match="changed since mj_step1"):
        twin.build(kind())


def test_a_reset_that_round_off_decides_runs_in_python():
    class Lifted(InOrder):
        def start(self):
            self.data.qpos[0] = self.np_random.uniform(0.3, 0.4)
            mujoco.mj_forward(self.model, self.data)
            height = self.data.sensordata[2]
            self.data.qpos[0] += height == np.float32(height)

    assert "its resets run in Python, since it fails its audit" in twin.build(Lifted()).remark
