"""`ars.Simulator`s as users write them."""

import functools
import math
import random
import runpy
import threading
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.utils.env_checker import check_env
from support import ROOT, metrics, policy_bytes

import ars
from ars.engines import twin
from ars.engines.loop import LoopEngine
from ars.engines.verify import zero_policy
from ars.envs.contract import GymSimulator, read_spaces
from ars.rollout.episodes import NONFINITE
from ars.rollout.jobs import Rollout

DRONE = ROOT / "examples" / "drone.py"
QUICK = {"directions": 4, "iterations": 2, "eval_episodes": 2, "seed": 0, "workers": 0}


class Point(ars.Simulator):
    action_space = Box(-1, 1, (2,))
    episode_length = 20

    def __init__(self, speed=0.1):
        self.speed = speed

    def initial_state(self, rng):
        return rng.uniform(-1, 1, 2)

    def dynamics(self, state, action):
        return state + self.speed * action

    def reward(self, state, action, next_state):
        return {"near": -np.linalg.norm(next_state), "effort": -0.1 * action @ action, "bonus": 1}


@dataclass
class DoublePendulum(ars.Simulator):
    masses: tuple = (1.0, 0.5)
    lengths: tuple = (1.0, 0.7)
    action_space = Box(-5, 5, (2,))

    def initial_state(self, rng):
        return np.r_[rng.normal(0, 0.5, 2), 0, 0]

    def rates(self, state, torque):
        (m1, m2), (l1, l2), q, dq = self.masses, self.lengths, state[:2], state[2:]
        inertia = np.diag([(m1 + m2) * l1**2, m2 * l2**2])
        inertia[0, 1] = inertia[1, 0] = m2 * l1 * l2 * np.cos(q[0] - q[1])
        swing = m2 * l1 * l2 * np.sin(q[0] - q[1]) * dq[::-1] ** 2 * [1, -1]
        weight = 9.81 * np.array([(m1 + m2) * l1, m2 * l2]) * np.sin(q)
        return np.hstack((dq, np.linalg.solve(inertia, torque - swing - weight)))

    def dynamics(self, state, action):
        for _ in range(4):
            state += 0.01 * self.rates(state + 0.005 * self.rates(state, action), action)
        return state

    def observe(self, state):
        return np.concatenate([np.cos(state[:2]), np.sin(state[:2]), state[2:]]).astype(np.float32)

    def reward(self, state, action, next_state):
        return -np.dot(self.lengths, np.cos(next_state[:2]))


def wrapped(angle):
    return (angle + math.pi) % (2 * math.pi) - math.pi


class Car(ars.Simulator):
    action_space = Box(np.float32([-0.5, -1]), np.float32([0.5, 2]))
    observation_space = Box(-np.inf, np.inf, (4,), np.float32)
    waypoints = np.array([[1, 0], [3, 1], [3, 4], [0, 4]])

    def initial_state(self, rng):
        return [0, 0, random.uniform(-3, 3), 1, 0] if rng.random() < 0.5 else [1, np.random.rand(), 0, 0, 0]

    def dynamics(self, state, action):
        x, y, heading, speed, goal = state
        steer, throttle = np.clip(action, self.action_space.low, self.action_space.high)
        slip = np.arctan(0.5 * np.tan(steer))
        x += 0.1 * speed * np.cos(heading + slip)
        y += 0.1 * speed * np.sin(heading + slip)
        goal = (goal + (np.hypot(*self.to_goal(state)) < 1)) % len(self.waypoints)
        return np.array(
            [x, y, wrapped(heading + 0.1 * speed * np.sin(slip)), np.clip(speed + 0.1 * throttle, 0, 3), goal]
        )

    def to_goal(self, state):
        return self.waypoints[state[4].astype(int)] - state[:2]

    def observe(self, state):
        dx, dy = self.to_goal(state)
        return [dx, dy, wrapped(np.arctan2(dy, dx) - state[2]), state[3] + self.random.normal(scale=0.01)]

    def reward(self, state, action, next_state):
        return 10 * (next_state[4] != state[4]) - 0.01

    def terminated(self, state):
        return np.any(abs(state[:2]) > 4)


class Inventory(ars.Simulator):
    action_space = Discrete(4)
    orders = np.array([0, 5, 10, 20])

    def initial_state(self, rng):
        return np.array([rng.integers(30), 0, 0, 0, 0])

    def dynamics(self, state, action):
        stock, pipeline, day = state[0], state[1:3], state[3]
        demand = np.floor(self.random.uniform(0, np.where(day % 7 >= 5, 20, 10)))
        sold = np.minimum(stock + pipeline[0], demand)
        return np.array([stock + pipeline[0] - sold, pipeline[1], self.orders[action], day + 1, sold])

    def reward(self, state, action, next_state):
        return {"sales": 3 * next_state[4], "orders": -2 * (action > 0) - self.orders[action], "storage": -state[0] / 9}

    def terminated(self, state):
        return state[3] >= 25


class Grid(ars.Simulator):
    action_space = MultiDiscrete([3, 3])

    @functools.cached_property
    def prizes(self):
        return np.arange(25).reshape(5, 5) % 3

    def initial_state(self, rng):
        return rng.integers(5, size=2)

    def dynamics(self, state, action):
        return (state + action - 1).clip(0, 4)

    def observe(self, state):
        board = np.zeros((5, 5))
        board[tuple(state.astype(int))] = 1
        return board

    def reward(self, state, action, next_state):
        row, column = next_state.astype(int)
        return self.prizes[row, column]


def drone():
    return runpy.run_path(str(DRONE))["Drone"]()


@pytest.mark.parametrize("make", [drone, DoublePendulum, Car, Inventory, Grid])
def test_whole_episodes_on_the_twin_are_the_plain_ones(make):
    env, seeds = make(), np.arange(12)
    observations, actions = read_spaces(env)
    rollout = Rollout(zero_policy(observations, actions), 40, record=True)
    params = np.random.default_rng(0).normal(0, 0.5, (len(seeds), rollout.policy.network.size))
    found = twin.build(env).run(rollout, params, seeds, None)
    expected = LoopEngine(GymSimulator(env), observations).run(rollout, params, seeds, None)
    assert found.endings.tolist() == expected.endings.tolist() and NONFINITE not in found.endings
    assert found.returns == pytest.approx(expected.returns, rel=1e-6)
    for ours, plain in zip(found.trajectories, expected.trajectories, strict=True):
        np.testing.assert_allclose(ours.observations, plain.observations, 1e-6, 1e-6)
    assert twin.build(env, "single").precision == "single"


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
@pytest.mark.parametrize("make", [drone, Inventory])
def test_it_passes_gymnasiums_checker(make):
    check_env(make())


def test_the_example_learns_to_hover():
    ars.train(f"{DRONE}:Drone", log_info="distance", seed=0, timesteps=3e6, workers=0, logdir="run")
    assert metrics("run")[-1]["eval_return"] > 400 > 100 > metrics("run")[0]["train_return"]


def test_every_way_to_name_it_trains_the_same_bytes_on_the_twin(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Point-v0", Point, kwargs={"speed": 0.3})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    arguments = {"env_kwargs": {"speed": 0.3}}
    ways = [(Point, arguments), (f"{__file__}:Point", arguments), ("Point-v0", {}), (lambda: Point(0.3), {})]
    for number, (env, settings) in enumerate([*ways, (Point(0.3), {})]):
        run = ars.train(env, logdir=str(number), **QUICK | settings)
        assert (run.config["engine_used"], run.config["precision_used"]) == ("twin", "double")
        assert run.policy.params.tobytes() == ars.load("0/policy.npy").params.tobytes()
        assert run.history[-1]["train_length"] == 20
    assert run.history[-1]["twin_return"] == pytest.approx(run.history[-1]["eval_return"])


def test_an_instance_goes_to_workers_and_resumes():
    class Local(Point):
        def observe(self, state):
            return np.array([*state, self.random.normal()])

    env = Local(0.3)
    ars.train(env, logdir="whole", **QUICK | {"iterations": 3})
    ars.train(env, logdir="parts", **QUICK | {"workers": 2})
    assert ars.resume("parts", env=env, iterations=3, workers=0).config["engine_used"] == "twin"
    assert policy_bytes("parts") == policy_bytes("whole") and env.state is None
    with pytest.raises(ars.InputError, match="already built"):
        ars.train(env, env_kwargs={"speed": 1}, **QUICK)
    env.lock = threading.Lock()
    with pytest.raises(ars.InputError, match=r"cannot be copied .* Give its class"):
        ars.train(env, **QUICK)


def test_named_terms_are_logged_and_weighted_as_on_the_gym_engine():
    settings = QUICK | {"log_info": "near,bonus", "reward_weights": "effort=20", "episode_length": 30}
    settings |= {"preset": "none"}  # The defaults differ by engine.
    ours, plain = (ars.train(Point, engine=engine, **settings) for engine in ("twin", "gym"))
    logged = [name for name in plain.history[-1] if "near" in name or "bonus" in name]
    assert len(logged) >= 2 and plain.history[-1]["train_length"] == 30
    for name in logged:  # Actions are float32, so the last bit of a weight can show in their seventh digit.
        assert ours.history[-1][name] == pytest.approx(plain.history[-1][name], rel=1e-4)
    assert ours.policy.params == pytest.approx(plain.policy.params, rel=1e-4)
    assert ours.policy.params != pytest.approx(ars.train(Point, **settings | {"reward_weights": {}}).policy.params)


def test_no_change_meets_a_stale_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    text = """
import gymnasium, numpy as np, ars
PAY, TABLE = 1.0, np.loadtxt("table.txt")
def helper(x): return x + 0
class Own(ars.Simulator):
    action_space, share = gymnasium.spaces.Discrete(2), 1
    def __init__(self, extra=0): self.extra = extra
    def initial_state(self, rng): return 1.0
    def dynamics(self, state, action): return state
    def reward(self, state, action, next_state): return helper(state * PAY * TABLE[1]) * self.share + self.extra
"""

    def paid(text, table="0 1", **arguments):
        Path("own.py").write_text(text), Path("table.txt").write_text(table)
        env = runpy.run_path("own.py")["Own"](**arguments)
        rollout = Rollout(policy := zero_policy(*read_spaces(env)), 1)
        return twin.build(env).run(rollout, policy.params[None], np.array([0]), None).returns[0]

    assert paid(text) == 1
    kernels = set(Path("cache").rglob("*"))
    assert paid(text) == 1 and kernels == set(Path("cache").rglob("*")) != set()
    assert paid(text.replace("= 1.0,", "= 1.0000000000000002,")) == 1 + 2**-52
    assert paid(text.replace("x + 0", "x + 2")) == 3
    assert paid(text.replace("(2), 1", "(2), 4")) == 4
    assert (paid(text, table="0 5"), paid(text, extra=5), paid(text)) == (5, 6, 1)


def test_noise_has_its_distribution_and_follows_the_seed():
    env = Point()

    def draws(seed):
        env.reset(seed=seed)
        return env.random.normal(2, 3, 4000), env.random.uniform([-1, 0], [0, 4], (2000, 2))

    (normal, uniform), (again, _), (other, _) = draws(0), draws(0), draws(1)
    assert (normal == again).all()
    assert (normal.mean(), normal.std()) == pytest.approx((2, 3), abs=0.15)
    assert np.mean(abs(normal - 2) < 3) == pytest.approx(0.683, abs=0.025)
    assert abs(np.corrcoef([normal[1:], normal[:-1], other[1:]]) - np.eye(3)).max() < 0.06
    assert np.quantile(uniform, [0, 0.5, 1], axis=0) == pytest.approx(np.array([[-1, 0], [-0.5, 2], [0, 4]]), abs=0.15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_space": None}, r"action_space is None\. Set it to a Box"),
        ({"episode_length": 2.5}, r"episode_length is 2\.5"),
        ({"observation_space": Box(-1, 1, (3,))}, r"observe returned the shape \(2,\)"),
        ({"dynamics": ars.Simulator.dynamics}, r"has no method dynamics\(self, state, action\)"),
        ({"dynamics": lambda self, state, action: None}, "dynamics returned None"),
        ({"dynamics": lambda self, state, action: state[:1]}, r"the state's shape, \(2,\)"),
        ({"observe": lambda self, state: [state, 1]}, "np.concatenate"),
        ({"reward": lambda self, state, action, after: {"cost": action**2}}, "for 'cost'. Return one number"),
        ({"terminated": lambda self, state: state > 1}, "as np.any gives"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(ars.InputError, match=message):
        ars.train(type("Mistaken", (Point,), changes), **QUICK)
