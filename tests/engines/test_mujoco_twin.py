"""The twin of Gymnasium's MuJoCo tasks against Gymnasium itself."""

from dataclasses import replace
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
    trained_errors,
    twin_episodes,
)

import ars
from ars.engines import twin
from ars.engines.base import Unsupported
from ars.engines.twin.check import check
from ars.engines.twin.task import traced_task
from ars.rollout.jobs import STOCK_TERMS

mujoco = pytest.importorskip("mujoco")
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
    task = traced_task(env, "double")
    assert_match(random_errors(task, converged(env)))
    if name in TRAINED and version == 5:
        assert_match(trained_errors(task, env, shipped(f"{name}-v5")))


@pytest.mark.parametrize(("env_id", "kwargs"), KWARGS, ids=[env_id for env_id, _ in KWARGS])
def test_arguments_are_honoured(env_id, kwargs):
    env = make(env_id, **kwargs)
    assert_match(random_errors(traced_task(env, "double"), converged(env)))


@pytest.mark.parametrize("name", TRAINED)
def test_a_shipped_policy_has_the_same_mean_return(name):
    env = make(f"{name}-v5")
    assert_same_mean_return(twin.build(env).traced, env, shipped(f"{name}-v5"))


def test_the_terms_add_up_to_the_reward_and_gymnasiums_keep_their_names():
    env = make("Hopper-v5")
    keys = (*STOCK_TERMS, "reward_survive", "reward_forward", "reward_ctrl")
    episodes = twin_episodes(traced_task(env), random_policy(env), range(5), 50, keys)
    sums = np.array([rows[:, 0] for rows in episodes.info.values()]).T
    assert sums[:, :3].sum(axis=1) == pytest.approx(episodes.returns, rel=1e-6)
    assert np.array_equal(sums[:, :3], sums[:, 3:]) and sums.all()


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
    noslip = '<option noslip_iterations="2"/><actuator>'
    assert train(edited_hopper("<actuator>", noslip)).config["engine_used"] == "gym"
    assert "noslip" in capsys.readouterr().err


def test_the_start_up_check_fails_on_a_wrong_mass():
    env = make("Hopper-v5")
    task = traced_task(env)
    check(task, env)
    env.model.body("foot").mass *= 1.1
    with pytest.raises(Unsupported, match="does not match the installed environment"):
        check(task, env)


def test_a_subclass_and_an_unknown_argument_are_refused():
    env = make("Hopper-v5")

    class Mine(type(env)):
        pass

    env.spec = replace(env.spec, kwargs={"wind": 3})
    for other, reason in (Mine(), "Mine"), (env, "wind"):
        with pytest.raises(Unsupported, match=reason):
            twin.build(other)


@pytest.mark.parametrize("settings", [{"engine": "gym"}, {"engine": "auto"}, {"num_envs": 2}], ids=str)
def test_a_simulation_that_diverges_is_never_paid_for(settings):
    xml = Path(make("HalfCheetah-v5").fullpath).read_text().replace('timestep="0.01"', 'timestep="0.1"')
    Path("coarse.xml").write_text(xml)
    arguments = {"xml_file": "./coarse.xml"}
    with pytest.raises(ars.ArsError, match="diverge"):
        ars.train("HalfCheetah-v5", env_kwargs=arguments, preset="none", noise=1, iterations=2, workers=0, **settings)
