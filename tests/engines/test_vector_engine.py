"""Vector environments, wrappers, and Dict and Tuple actions."""

import importlib.util

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from support import policy_bytes
from toy_envs import Point

import ars
from ars.envs.slots import VectorSlots

QUICK = {"iterations": 3, "directions": 5, "seed": 0, "eval_episodes": 3, "quiet": True, "preset": "none"}


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("kind", ["sync", "async", "listed"])
def test_slots_play_the_episodes_of_a_single_environment_in_each_autoreset_mode(kind, mode):
    def make(num_envs):
        env = gym.make_vec("CartPole-v1", num_envs, kind.replace("listed", "sync"), {"autoreset_mode": mode})
        return gym.wrappers.vector.DictInfoToList(env) if kind == "listed" else env

    single = ars.train("CartPole-v1", engine="gym", workers=0, **QUICK)
    slots = ars.train(make, num_envs=3, workers=0, **QUICK)
    assert slots.config["engine_used"] == "vector"
    assert [row["timesteps"] for row in slots.history] == [row["timesteps"] for row in single.history]
    assert slots.policy.params == pytest.approx(single.policy.params, abs=1e-9)
    assert slots.policy.obs_std == pytest.approx(single.policy.obs_std)


def test_an_info_that_is_a_list_keeps_each_slots_last_observation_and_terms():
    def last_step(listed):
        env = gym.vector.SyncVectorEnv([lambda: Point(steps=1)] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
        slots = VectorSlots(gym.wrappers.vector.DictInfoToList(env) if listed else env)
        first = slots.reset([1, 2])
        observations, *_, info = slots.step(np.ones((2, 2), np.float32))
        return (observations - first).ravel(), slots.info_numbers(info, "effort", 0.0)

    for moves, efforts in map(last_step, (False, True)):
        assert moves == pytest.approx([0.3] * 4) and efforts == pytest.approx([-0.02] * 2)


def test_slots_that_share_a_generator_give_the_same_bytes_on_any_workers_and_after_a_resume(capsys):
    ars.train("CartPole-v1", num_envs=4, workers=2, logdir="whole", **QUICK)
    ars.train("CartPole-v1", num_envs=4, workers=0, logdir="parts", **QUICK | {"iterations": 1})
    ars.resume("parts", iterations=3)
    assert policy_bytes("whole") == policy_bytes("parts")
    log = capsys.readouterr().err
    assert "vector, 4 slots" in log and "does not repeat" not in log


def test_a_wrapper_keeps_the_preset_unless_it_changes_the_spaces():
    def train(wrapper):
        run = ars.train("Pendulum-v1", wrapper=wrapper, iterations=1, episode_length=5, workers=0, seed=0)
        return run.config["hidden"], run.config["engine_used"]

    assert train("gymnasium.wrappers:RecordEpisodeStatistics") == ((32,), "twin")
    assert train("gymnasium.wrappers:ClipReward(min_reward=-0.5)") == ((32,), "twin")
    assert train("gymnasium.wrappers:TimeAwareObservation")[0] == ()


def test_a_saved_policy_is_scored_with_its_wrapper():
    wrapper = "gymnasium.wrappers:ClipReward(max_reward=0.5)"
    ars.train("CartPole-v1", wrapper=wrapper, workers=0, logdir="run", **QUICK)
    score = ars.evaluate("run", episodes=2, workers=0)
    assert score.returns == [length / 2 for length in score.lengths]


@pytest.mark.parametrize("kind", [spaces.Dict, spaces.Tuple])
def test_dict_and_tuple_actions_are_learned_and_saved(kind):
    parts = {"gear": spaces.Discrete(3), "push": spaces.Box(0, 2, (1,))}
    space = kind(parts if kind is spaces.Dict else parts.values())

    class Gearbox(Point):
        def __init__(self):
            super().__init__()
            self.action_space = space

        def step(self, action):
            assert space.contains(action)
            gear, push = action.values() if kind is spaces.Dict else action
            return self.position, (gear == 2) + float(push[0]), True, False, {}

    ars.train(Gearbox, iterations=60, workers=0, seed=0, logdir="run", quiet=True)
    action = ars.load("run").act(np.zeros(2))
    gear, push = action.values() if kind is spaces.Dict else action
    assert space.contains(action) and gear == 2 and push[0] > 1.8


def test_a_bare_dm_control_id_names_shimmy():
    if importlib.util.find_spec("shimmy"):
        pytest.skip("shimmy is installed")
    with pytest.raises(ars.InputError, match=r"pip install .shimmy"):
        ars.train("dm_control/cartpole-balance-v0")
