import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ars import InputError
from ars.engines import twin
from ars.engines.verify import compare, zero_policy
from ars.envs.contract import read_spaces
from ars.envs.naming import find_env
from ars.rollout.jobs import Rollout


def make(**kwargs):
    return gymnasium.make(find_env("ars:ContinuousCartPole-v0").maker, **kwargs).unwrapped


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_passes_gymnasiums_checker():
    check_env(make())


def test_a_step_by_hand():
    env = make()
    observation, reward, fell, _, _ = env.step(np.array([7.0]))  # From rest, clipped to 10 N.
    spin_rate, acceleration = -600 / 41, 400 / 41  # 1.1 a + 0.05 s = 10, and a + 2/3 s = 0.
    assert observation == pytest.approx([acceleration / 400, acceleration / 20, spin_rate / 400, spin_rate / 20])
    assert (reward, fell) == (pytest.approx(9 + np.cos(spin_rate / 400) - 1e-3), False)


@pytest.mark.parametrize("state", [[2.39, 1, 0, 0], [0, 0, -0.19, -1]])
def test_the_failing_step_pays_nothing(state):
    env = make()
    env.state = state
    assert env.step(np.zeros(1))[1:3] == (0, True)


@pytest.mark.parametrize(
    ("weights", "ends_by"), [([0, 0, 0, 0], "angle"), ([0.1, 0.2, 3, 0.6], "time"), ([-0.02, 0, 3, 0.6], "track")]
)
def test_the_twin_matches(weights, ends_by):
    env = make()
    policy = replace(zero_policy(*read_spaces(env)), params=np.array(weights, float))
    noise = 0.05 * np.random.default_rng(0).standard_normal((400, 1))
    assert compare(twin.build(env), env, Rollout(policy, 400, record=True), 3, noise) is None
    assert ends_by == ("angle" if abs(env.state[2]) > 0.2 else "track" if abs(env.state[0]) > 2.4 else "time")


def test_the_frame_shows_the_cart_and_the_leaning_pole():
    env = make(render_mode="rgb_array")
    env.state = [1.0, 0, 0.2, 0]
    rows, columns = np.nonzero((env.render() != 255).any(axis=2))
    assert columns[rows == rows.max()].mean() == pytest.approx(320 + 120, abs=1)
    assert columns[rows == rows.min()].mean() == pytest.approx(320 + 120 * (1 + np.sin(0.2)), abs=4)


@pytest.mark.parametrize("name", ["ars:train", "ars:tasks.register", "ars:CartPole-v1", "ars:", "ars:os:getcwd"])
def test_only_our_listed_ids_resolve(name):
    with pytest.raises(InputError, match="own are ars:ContinuousCartPole-v0 and ars:MuscleRun-v0"):
        find_env(name)


@pytest.mark.parametrize("first", ["", "import ars, sys; assert 'gymnasium' not in sys.modules"])
def test_gymnasium_makes_it_whichever_is_imported_first(first):
    code = f"{first}\nimport gymnasium\nprint(gymnasium.make('ars:ContinuousCartPole-v0').spec.max_episode_steps)"
    assert subprocess.check_output([sys.executable, "-W", "error", "-c", code], text=True) == "100\n"
