"""The shipped policies score what their table says, on the stock environments."""

import math
import re

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401  Registers the Bullet tasks.
import pytest
from support import ROOT, run_ars

import ars
from ars.runs.request import new_request

FOLDER = ROOT / "policies"
ROW = re.compile(r"^\| (\S+) \| (\S+) ± (\S+) \|", re.MULTILINE)
TABLE = {env: rest for env, *rest in ROW.findall((FOLDER / "README.md").read_text())}
LEAST_EPISODES, EPISODES = 3, 10


def number(text):
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-"))


def play(env, policy, seed):
    """The return, and the metres travelled if it is a walker."""
    (observation, info), total, done = env.reset(seed=seed), 0.0, False
    policy.reset()
    while not done:
        observation, reward, terminated, truncated, info = env.step(policy.act(observation))
        total, done = total + reward, terminated or truncated
    robot = getattr(env.unwrapped, "robot", None)
    return total, robot.body_xyz[0] if robot else info.get("x_position")


def agrees(played, mean, std):
    """Within what chance allows for all the episodes. Where falls widen the spread, the mean alone allows too much."""
    returns, slack = [total for total, _ in played], 0.01 * abs(mean)
    return abs(np.mean(returns) - mean) <= 4 * std / math.sqrt(EPISODES) + slack and max(returns) >= mean - slack


def test_the_table_lists_every_file():
    assert TABLE.keys() == {path.stem for path in FOLDER.glob("*.npy")} != set()


@pytest.mark.parametrize("name", TABLE)
def test_its_config_file_describes_it_and_tunes_nothing(name):
    plan, policy = new_request(None, None, {"config": FOLDER / f"{name}.toml"}).plan, ars.load(FOLDER / f"{name}.npy")
    assert (plan.settings.env, plan.settings.algo, plan.tunes) == (name, policy.algorithm, False)
    assert (plan.settings.hidden, plan.settings.recurrent) == (policy.network.hidden, policy.network.recurrent)


@pytest.mark.parametrize("name", TABLE)
def test_it_scores_as_listed_and_a_walker_travels(name):
    policy, (mean, std) = ars.load(FOLDER / f"{name}.npy"), map(number, TABLE[name][:2])
    with gymnasium.make(name) as env:
        env.reset(seed=0)  # A Bullet task's first episode differs from all later ones.
        played = [play(env, policy, seed) for seed in range(LEAST_EPISODES)]
        while not agrees(played, mean, std) and len(played) < EPISODES:
            played.append(play(env, policy, len(played)))
    assert agrees(played, mean, std), played
    if re.match("Ant|HalfCheetah|Hopper|Humanoid|Swimmer|Walker", name):
        assert np.median([distance for _, distance in played]) > 10


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0"])  # Their whole-number returns hide a CPU's last bit.
def test_its_config_file_reproduces_it(name):
    run_ars("train", "--config", FOLDER / f"{name}.toml", "--logdir", "run")
    assert ars.load("run/policy.npy").params == pytest.approx(ars.load(FOLDER / f"{name}.npy").params)


def test_training_on_keeps_the_default_tasks_policy():
    path = FOLDER / "HalfCheetahBulletEnv-v0.npy"
    run = ars.train(policy=path, iterations=4, eval_episodes=1, closing_episodes=1, seed=0, workers=0)
    assert run.history[-1]["train_return"] > 0.9 * number(TABLE["HalfCheetahBulletEnv-v0"][0])
    assert run.history[-1]["twin_return"] > 0.97 * number(TABLE["HalfCheetahBulletEnv-v0"][0])
