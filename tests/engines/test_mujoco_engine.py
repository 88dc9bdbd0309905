import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ars.engines import mujoco as mujoco_engine
from ars.engines.base import Unsupported
from ars.engines.verify import compare, verify, zero_policy
from ars.envs.contract import read_spaces
from ars.rollout.episodes import TERMINATED, TRUNCATED
from ars.rollout.jobs import STOCK_TERMS, LearningReward, Rollout

pytest.importorskip("numba")
mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

ENDLESS = ("Swimmer", "HalfCheetah")
FALLING = ("Hopper", "Walker2d", "Ant", "Humanoid", "InvertedPendulum", "InvertedDoublePendulum")
IDS = [f"{name}-v{version}" for name in ENDLESS + FALLING for version in (4, 5)]

COMMON = {"ctrl_cost_weight": 7.3, "reset_noise_scale": 0.03}
COMMON["exclude_current_positions_from_observation"] = False
RUNNER = {**COMMON, "forward_reward_weight": 2.5}
WALKER = {**RUNNER, "healthy_reward": 0.3, "healthy_z_range": (1.1, 1.4)}
ANT = {**COMMON, "healthy_z_range": (0.45, 0.9), "contact_force_range": (-3, 20), "contact_cost_weight": 0.01}
KWARGS = [
    *((f"{name}-v4", RUNNER) for name in ENDLESS),
    *((f"{name}-v5", {**RUNNER, "frame_skip": 3}) for name in ENDLESS),
    *(
        (f"{name}-v{version}", {**WALKER, "terminate_when_unhealthy": terminates})
        for name in ("Hopper", "Walker2d", "Humanoid")
        for version in (4, 5)
        for terminates in (True, False)
    ),
    ("Hopper-v5", {"healthy_state_range": (-2, 2)}),
    ("Hopper-v5", {"ctrl_cost_weight": np.float64(100.1)}),
    ("Walker2d-v5", {"healthy_angle_range": (-0.05, 0.1)}),
    ("Ant-v4", {**ANT, "use_contact_forces": True}),
    ("Ant-v4", {**ANT, "terminate_when_unhealthy": False}),
    ("Ant-v5", {**ANT, "main_body": "aux_1", "forward_reward_weight": 3, "frame_skip": 2}),
    ("Ant-v5", {**ANT, "include_cfrc_ext_in_observation": False, "ctrl_cost_weight": 100.1}),
    ("Humanoid-v5", {"include_cinert_in_observation": False, "include_cfrc_ext_in_observation": False}),
    ("Humanoid-v5", {"include_cvel_in_observation": False, "include_qfrc_actuator_in_observation": False}),
    ("Humanoid-v5", {"contact_cost_weight": 1e-4, "contact_cost_range": (0.1, 2.0)}),
    ("InvertedPendulum-v5", {"reset_noise_scale": 0.1, "frame_skip": 1}),
    ("InvertedDoublePendulum-v5", {"reset_noise_scale": 0.02, "healthy_reward": 3, "frame_skip": 2}),
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Loading a stock model can write MUJOCO_LOG.TXT.


def make(env_id, **kwargs):
    env = gymnasium.make(env_id, **kwargs).unwrapped
    return env, mujoco_engine.build(env), zero_policy(*read_spaces(env))


def shaken(engine, policy, seed, horizon, **options):
    rollout = Rollout(policy, horizon, record=True, **options)
    noise = np.random.default_rng(seed).standard_normal((1, horizon, policy.network.outputs))
    return rollout, noise[0], engine.run(rollout, policy.params[None], np.array([seed]), noise)


@pytest.mark.parametrize("env_id", IDS)
def test_matches_the_stock_task_through_falls_and_limits(env_id):
    env, engine, policy = make(env_id)
    assert mujoco_engine.models(env.spec.entry_point)
    verify(engine, env)
    endings = set()
    for seed, horizon in (0, 2), (1, 200), (2, 200), (2**40, 200):
        rollout, noise, episodes = shaken(engine, policy, seed, horizon)
        assert compare(engine, env, rollout, seed, noise) is None
        last = episodes.trajectories[0].observations[-1]
        np.testing.assert_allclose(last, env._get_obs(), rtol=0, atol=1e-15)
        endings.add(episodes.endings[0])
    assert endings == ({TRUNCATED} if env_id.startswith(ENDLESS) else {TRUNCATED, TERMINATED})


@pytest.mark.parametrize(("env_id", "kwargs"), KWARGS)
def test_honours_kwargs(env_id, kwargs):
    env, engine, policy = make(env_id, **kwargs)
    endings = set()
    for seed in range(2):
        rollout, noise, episodes = shaken(engine, policy, seed, 100)
        assert compare(engine, env, rollout, seed, noise) is None
        endings.add(episodes.endings[0])
    terminates = kwargs.get("terminate_when_unhealthy", not env_id.startswith(ENDLESS))
    assert (TERMINATED in endings) == terminates
    if not kwargs.get("terminate_when_unhealthy", True) and "Ant" not in env_id:
        assert not env.is_healthy


@pytest.mark.parametrize("name", ENDLESS + FALLING)
def test_terms_are_those_of_the_stock_info(name):
    env, engine, policy = make(f"{name}-v5")
    found = {}
    for term in STOCK_TERMS:
        only = LearningReward({other: float(other == term) for other in STOCK_TERMS})
        trajectory = shaken(engine, policy, 3, 60, reward=only)[2].trajectories[0]
        found[term] = trajectory.rewards
    env.reset(seed=3)
    infos = [env.step(policy.actions.decoder()(outputs))[4] for outputs in trajectory.outputs]
    keys = {
        "alive": ["reward_survive"],
        "progress": ["reward_forward"],
        "cost": ["reward_ctrl", "reward_contact", "distance_penalty", "velocity_penalty"],
    }
    for term in STOCK_TERMS:
        expected = [sum(float(info.get(key, 0)) for key in keys[term]) for info in infos]
        np.testing.assert_allclose(found[term], expected, rtol=0, atol=1e-9)


def test_refuses_what_it_does_not_model(tmp_path):
    env = gymnasium.make("Hopper-v5").unwrapped
    own_model = tmp_path / "hopper.xml"
    own_model.write_text(Path(env.fullpath).read_text())

    class Subclass(type(env)):
        pass

    env.spec = replace(env.spec, kwargs={"wind": 3})
    for other, reason in [
        (gymnasium.make("Hopper-v5", xml_file=str(own_model)).unwrapped, "xml_file"),
        (gymnasium.make("Reacher-v5").unwrapped, "ReacherEnv"),
        (Subclass(), "Subclass"),
        (env, "wind"),
    ]:
        with pytest.raises(Unsupported, match=reason):
            mujoco_engine.build(other)
    assert not mujoco_engine.models("gymnasium.envs.mujoco.reacher_v5:ReacherEnv")


def test_an_unstable_simulation_is_quiet_and_the_users_handler_returns(tmp_path, capfd):
    env, engine, policy = make("Swimmer-v5", reset_noise_scale=1e12)
    shaken(engine, policy, 0, 5)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    heard = []
    mujoco.set_mju_user_warning(heard.append)
    try:
        rollout, noise, _ = shaken(engine, policy, 0, 5)
        assert not heard
        assert compare(engine, env, rollout, 0, noise) is None
    finally:
        mujoco.set_mju_user_warning(None)
    assert "unstable" in heard[0]


def test_a_fatal_error_is_one_line_and_no_log_file(tmp_path):
    script = """
import gymnasium, numpy as np
from ars.engines import mujoco, verify
env = gymnasium.make("Hopper-v5").unwrapped
engine = mujoco.build(env)
env.model.opt.integrator = 99
verify.verify(engine, env)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1 and "fatal error" in result.stderr
    assert not list(tmp_path.iterdir())
