"""What users' MuJoCo code reads and calls besides a step: contacts, names, Jacobians and small functions."""

import gymnasium
import numpy as np
import pytest
from twin_parity import random_errors, traced_task

from ars.engines import twin
from ars.engines.base import Unsupported

mujoco = pytest.importorskip("mujoco")

MODEL = """<mujoco><worldbody><geom name="floor" type="plane" size="9 9 1"/>
<body name="trunk" pos="0 0 .07"><freejoint/><geom name="belly" size=".07" margin=".01"/>
<body name="limb"><joint name="hip" axis="0 1 0"/><site name="toe" pos=".3 0 0"/>
<geom name="foot" type="capsule" fromto=".1 0 0 .3 .05 0" size=".06" condim="4"/></body></body>
<body pos=".2 0 .16"><freejoint/><geom size=".05"/></body>
</worldbody><actuator><motor joint="hip" ctrlrange="-1 1"/></actuator></mujoco>"""


class Reading(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, read):
        self.model, self.read = mujoco.MjModel.from_xml_string(MODEL), read
        self.data = mujoco.MjData(self.model)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self.reset(seed=0)[0].shape, float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[:] = self.np_random.normal(0, 0.5, self.model.nv)
        mujoco.mj_forward(self.model, self.data)
        return np.array(self.read(self.model, self.data), float), {}

    def step(self, action):
        self.data.ctrl[:] = action
        for _ in range(4):
            mujoco.mj_step(self.model, self.data)
        return np.array(self.read(self.model, self.data), float), 0.0, False, self.data.time > 0.4, {}


def contacts_in_order(model, data):
    rows, force = np.zeros((4, 21)), np.zeros(6)
    for number in range(min(data.ncon, 4)):
        contact = data.contact[number]
        mujoco.mj_contactForce(model, data, number, force)
        rows[number] = np.concatenate([contact.geom, [contact.dist], contact.pos, contact.frame, force])
    return np.append(rows, data.ncon)


def contacts_by_name(model, data):
    names = [0, 0, 0]
    for contact in data.contact[: data.ncon]:
        other = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_GEOM, contact.geom2)
        names[0] += other is not None and "foot" in other
        names[1] += {model.geom(contact.geom1).name, model.geom(contact.geom2).name} == {"floor", "belly"}
        names[2] += model.geom_bodyid[contact.geom2] == 2
    return [*names, len(data.contact), np.any(data.contact.geom1 == 2)]


def helpers(model, data):
    slide, turn, quats = np.zeros((3, model.nv)), np.zeros((3, model.nv)), np.zeros((3, 4))
    mujoco.mj_jacSite(model, data, slide, turn, model.site("toe").id)
    first = slide @ data.qvel
    mujoco.mj_jacBodyCom(model, data, slide, None, 3)
    mujoco.mju_euler2Quat(quats[0], 3 * data.qvel[:3], "xYz")
    mujoco.mju_quat2Mat(matrix := np.zeros(9), quats[0])
    mujoco.mju_mat2Quat(quats[1], matrix)
    quats[2] = quats[1]
    mujoco.mju_quatIntegrate(quats[2], data.qvel[3:6], 0.3)
    return np.concatenate([first, slide.ravel(), turn.ravel(), quats.ravel()])


@pytest.mark.parametrize("read", [contacts_in_order, contacts_by_name, helpers])
def test_it_is_as_in_mujoco(read):
    env = Reading(read)
    task = traced_task(env, "double")
    assert task.real_resets is None
    errors = random_errors(task, env)
    assert max(errors.first_observation.max(), errors.observation.max()) < 1e-4


def test_contacts_from_before_the_step_are_refused():
    class Early(Reading):
        def step(self, action):
            count = self.data.ncon
            observation, _, *rest = super().step(action)
            return observation, count, *rest

    with pytest.raises(Unsupported, match=r"count = self.data.ncon.*Call mj_forward or mj_step first"):
        twin.build(Early(helpers))


def test_contacts_can_be_counted_past_the_length_of_their_list(monkeypatch):
    monkeypatch.setattr("ars.engines.twin.mujoco_simulation.MOST_LISTED", 0)
    assert twin.build(Reading(lambda model, data: [data.ncon]), horizon=5).remark == ""
    with pytest.raises(Unsupported, match="a list of over 0 contacts"):
        twin.build(Reading(lambda model, data: [len(data.contact)]), horizon=5)
