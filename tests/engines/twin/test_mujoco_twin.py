"""The twin of Gymnasium's MuJoCo tasks against Gymnasium itself."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from twin_parity import (
    assert_same_mean_return,
    most,
    random_errors,
    random_policy,
    shipped,
    stock_return,
    traced_task,
    trained_errors,
    twin_episodes,
)

import ars
from ars.engines import twin
from ars.engines.base import Unsupported
from ars.rollout.jobs import STOCK_TERMS, Rollout

mujoco = pytest.importorskip("mujoco")
MujocoEnv = pytest.importorskip("gymnasium.envs.mujoco").MujocoEnv
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

TRAINED = ("Swimmer", "HalfCheetah", "Hopper", "Walker2d", "Ant")
OTHERS = ("Humanoid", "HumanoidStandup", "Reacher", "InvertedPendulum", "InvertedDoublePendulum")

COMMON = {"ctrl_cost_weight": 7.3, "reset_noise_scale": 0.03, "exclude_current_positions_from_observation": False}
RUNNER = COMMON | {"forward_reward_weight": 2.5}
WALKER = RUNNER | {"healthy_reward": 0.3, "healthy_z_range": (1.1, 1.4)}
ANT = COMMON | {"healthy_z_range": (0.45, 0.9), "contact_force_range": (-3, 20), "contact_cost_weight": 0.01}
HUMANOID = {f"include_{part}_in_observation": False for part in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")}
KWARGS = [
    ("Swimmer-v4", RUNNER),
    ("HalfCheetah-v5", RUNNER | {"frame_skip": 3}),
    ("Hopper-v4", WALKER | {"terminate_when_unhealthy": False}),
    ("Hopper-v5", WALKER | {"healthy_state_range": (-2, 2), "ctrl_cost_weight": np.float64(100.1)}),
    ("Walker2d-v4", WALKER | {"healthy_angle_range": (-0.05, 0.1)}),
    ("Walker2d-v5", WALKER | {"terminate_when_unhealthy": False}),
    ("Ant-v4", ANT | {"use_contact_forces": True}),
    ("Ant-v5", ANT | {"main_body": "aux_1", "frame_skip": 2, "include_cfrc_ext_in_observation": False}),
    ("Humanoid-v5", WALKER | HUMANOID | {"contact_cost_weight": 1e-4, "contact_cost_range": (0.1, 2.0)}),
    ("Reacher-v5", {"reward_dist_weight": 3, "reward_control_weight": 0.2}),
    ("InvertedPendulum-v5", {"reset_noise_scale": 0.1, "frame_skip": 1}),
    ("InvertedDoublePendulum-v5", {"reset_noise_scale": 0.02, "healthy_reward": 3, "frame_skip": 2}),
]


def make(env_id, **kwargs):
    return gymnasium.make(env_id, **kwargs).unwrapped


def converged(env):
    """The humanoid's file stops its solver early. The twin's answer is the one that the solver is heading for."""
    if env.model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:
        env.model.opt.solver, env.model.opt.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 1e-14
    return env


def assert_match(errors):
    assert errors.first_observation.max() < 1e-9
    assert most(errors.state) < 1e-6 and most(errors.ending) == 0
    assert most(errors.observation) < 1e-5 and most(errors.reward) < 1e-5


@pytest.mark.parametrize("version", [5, 4])
@pytest.mark.parametrize("name", TRAINED + OTHERS)
def test_single_steps_match_in_double_precision(name, version):
    env = make(f"{name}-v{version}")
    task = traced_task(converged(env), "double", info_keys=["*"])
    assert_match(random_errors(task, env))
    if name in TRAINED and version == 5:
        assert_match(trained_errors(task, shipped(f"{name}-v5")))


@pytest.mark.parametrize(("env_id", "kwargs"), KWARGS, ids=[env_id for env_id, _ in KWARGS])
def test_arguments_are_honoured(env_id, kwargs):
    env = make(env_id, **kwargs)
    assert_match(random_errors(traced_task(converged(env), "double", info_keys=["*"]), env))


@pytest.mark.parametrize("name", TRAINED)
def test_a_shipped_policy_has_the_same_mean_return(name):
    env = make(f"{name}-v5")
    assert_same_mean_return(twin.build(env).traced, env, shipped(f"{name}-v5"))


def test_the_terms_add_up_to_the_reward_and_gymnasiums_keep_their_names():
    env = make("Hopper-v5")
    keys = (*STOCK_TERMS, "reward_survive", "reward_forward", "reward_ctrl")
    episodes = twin_episodes(traced_task(env, info_keys=keys), random_policy(env), range(5), 50)
    sums = np.array([rows[:, 0] for rows in episodes.info.values()]).T
    assert sums[:, :3].sum(axis=1) == pytest.approx(episodes.returns, rel=1e-6)
    assert sums[:, :3] == pytest.approx(sums[:, 3:], rel=1e-4) and sums.all()


def edited_hopper(old, new):
    text = Path(make("Hopper-v5").fullpath).read_text()
    assert old in text
    Path("mine.xml").write_text(text.replace(old, new))
    return {"xml_file": str(Path("mine.xml").resolve())}


def train(kwargs):
    return ars.train("Hopper-v5", env_kwargs=kwargs, preset="none", iterations=1, workers=0, eval_episodes=1)


def test_a_model_file_of_ones_own_trains_on_the_twin():
    kwargs = edited_hopper('gear="200.0"', 'gear="120.0"')
    env = make("Hopper-v5", **kwargs)
    assert_match(random_errors(traced_task(env, "double"), env))
    assert train(kwargs).config["engine_used"] == "twin"


def test_a_model_that_the_twin_cannot_follow_trains_on_the_stock_simulator_and_the_log_says_why(capsys):
    override = '<option><flag override="enable"/></option><actuator>'
    assert train(edited_hopper("<actuator>", override)).config["engine_used"] == "gym"
    assert "override" in capsys.readouterr().err


def test_the_audit_fails_on_physics_that_the_twin_does_not_know_of():
    env = make("Hopper-v5")
    engine, jobs = twin.build(env), (shipped("Hopper-v5"), np.arange(5), 100)
    assert not engine.audit(*jobs)
    mujoco.set_mjcb_passive(lambda model, data: data.qfrc_passive.__setitem__(0, 20.0))
    try:
        assert engine.audit(*jobs).startswith("the state of the physics is")
    finally:
        mujoco.set_mjcb_passive(None)


def test_a_model_that_is_changed_later_is_compiled_again():
    env = make("Hopper-v5")
    engine, policy = twin.build(env, "double"), shipped("Hopper-v5")
    env.model.body("foot").mass *= 2
    found = engine.run(Rollout(policy, 30), policy.params[None], np.array([0]), None).returns[0]
    assert found == pytest.approx(stock_return(env, policy, 0, 30), rel=1e-6)
    assert found != pytest.approx(stock_return(make("Hopper-v5"), policy, 0, 30), rel=1e-3)


class Pushing(MujocoEnv):
    """As users write one: named access, a kept view, a mocap goal, a drawn mass, a shove, and helpers of MuJoCo's."""

    MODEL = """<mujoco><worldbody><geom type="plane" size="9 9 1"/><body name="goal" mocap="true" pos="1 0 0"/>
    <body name="ball" pos="0 0 .3"><freejoint name="root"/><geom name="skin" size=".1"/><site name="top" pos="0 0 .1"/>
    <body><joint name="arm" axis="0 1 0"/><geom type="capsule" fromto="0 0 0 .2 0 0" size=".02"/></body></body>
    </worldbody><actuator><motor joint="arm" ctrlrange="-1 1"/></actuator>
    <sensor><gyro name="spin" site="top"/></sensor>
    <keyframe><key qpos="0 0 .12 1 0 0 0 .3"/></keyframe></mujoco>"""

    def __init__(self):
        Path("pushing.xml").write_text(self.MODEL)
        super().__init__(str(Path("pushing.xml").resolve()), 3, gymnasium.spaces.Box(-np.inf, np.inf, (16,), float))
        self.arm, self.mass = self.data.joint("arm").qpos, self.model.body("ball").mass[0]

    def reset_model(self):
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        self.model.body("ball").mass = self.mass * self.np_random.uniform(0.5, 2)
        self.model.geom_friction[:, 0] = self.np_random.uniform(0.2, 1)
        self.model.opt.gravity[0] = self.np_random.normal()
        self.data.mocap_pos[0, :2] = self.np_random.normal(size=2)
        mujoco.mj_forward(self.model, self.data)
        return self.observe()

    def observe(self):
        velocity, up, ball = np.zeros(6), np.zeros(3), mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, "ball")
        mujoco.mj_objectVelocity(self.model, self.data, mujoco.mjtObj.mjOBJ_BODY, ball, velocity, 1)
        mujoco.mju_rotVecQuat(up, np.array([0.0, 0, 1]), self.data.xquat[ball])
        miss = self.data.body("goal").xpos - self.data.site("top").xpos
        return np.concatenate([self.arm, self.data.sensor("spin").data, velocity, up, miss])

    def step(self, action):
        self.data.body("ball").xfrc_applied[1] = 5.0 if 0.05 < self.data.time < 0.2 else 0.0
        self.data.ctrl[:] = action
        for _ in range(2 if action[0] > 0 else 3):
            mujoco.mj_step(self.model, self.data)
        observation = self.observe()
        return observation, -np.linalg.norm(observation[-3:]), False, self.data.time > 0.3, {}


def test_a_users_own_mujoco_env_is_compiled():
    env = Pushing()
    task = traced_task(env, "double")
    assert task.real_resets is None
    assert_match(random_errors(task, env))
    assert set(twin_episodes(task, random_policy(env), range(9), 200).lengths) <= set(range(50, 77))


@pytest.mark.parametrize("reads", [lambda data: data.nefc, lambda data: data.body(1).cacc[0]], ids=["arena", "named"])
def test_a_field_that_is_not_computed_is_refused_only_if_it_matters(reads):
    class Counting(type(make("Hopper-v5"))):
        weight = 0

        def step(self, action):
            observation, reward, *ends, _ = super().step(action)
            count = reads(self.data)
            return observation, reward + count if self.weight else reward, *ends, {"count": count}

    env = Counting()
    twin.build(env)
    env.weight = 1
    with pytest.raises(Unsupported, match=r"test_mujoco_twin.py, line \d+ .* reads MuJoCo's `(nefc|cacc)`"):
        twin.build(env)


@pytest.mark.parametrize("settings", [{"engine": "gym"}, {"engine": "auto"}, {"num_envs": 2}], ids=str)
def test_a_simulation_that_diverges_is_never_paid_for(settings):
    xml = Path(make("HalfCheetah-v5").fullpath).read_text().replace('timestep="0.01"', 'timestep="0.1"')
    Path("coarse.xml").write_text(xml)
    arguments = {"xml_file": "./coarse.xml"}
    with pytest.raises(ars.ArsError, match="diverge"):
        ars.train("HalfCheetah-v5", env_kwargs=arguments, preset="none", noise=1, iterations=2, workers=0, **settings)
