"""PyBullet and Box2D get a fresh instance for each episode from the start, unless that would erase something."""

import numpy as np
import pybullet
import pytest
from toy_envs import Point

import ars
from ars.envs.naming import find_env
from ars.workers.group import WorkerGroup
from ars.workers.leaky import bullet_clients
from ars.workers.spec import WorkerSpec

FRESH = "a fresh instance for each episode"


class Littered(Point):
    """It never closes its connection, and adds a body in each episode."""

    def __init__(self):
        super().__init__()
        self.connect()

    def connect(self):
        self.client = pybullet.connect(pybullet.DIRECT)

    def reset(self, *, seed=None, options=None):
        pybullet.createMultiBody(physicsClientId=self.client)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, pybullet.getNumBodies(self.client), *rest


class Graded(Littered):
    """Its curriculum begins long after any trial."""

    grade = 0

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.grade += self.clock == 10 and self.episode_seed > 100
        return observation, self.grade, *rest


class ConnectsOnce(Littered):
    client = None

    def connect(self):
        if ConnectsOnce.client is None:
            ConnectsOnce.client = pybullet.connect(pybullet.DIRECT)


def played(env, seeds, **fields):
    with WorkerGroup(WorkerSpec(find_env(env), **fields), 0) as workers:
        return workers.play_at_random(seeds, 10).returns.tolist(), workers.report.engine


def test_pybullet_gets_fresh_instances_and_their_connections_end():
    before = bullet_clients()
    returns, engine = played(Littered, [1, 2, 3])
    assert len(set(returns)) == 1 and FRESH in engine.reason and bullet_clients() == before


def test_an_instance_stays_once_it_has_something_to_lose():
    assert played(Graded, [1, 101, 2, 102, 3])[0] == [0, 1, 10, 11, 20]


def test_instances_that_share_a_connection_are_not_replaced():
    assert FRESH not in played(ConnectsOnce, [1, 2])[1].reason
    pybullet.disconnect(ConnectsOnce.client)


@pytest.mark.parametrize(
    ("name", "engine", "fresh"), [("Hopper", "gym", False), ("Humanoid", "gym", True), ("Humanoid", "bullet", False)]
)
def test_what_is_already_exact_keeps_its_instance(name, engine, fresh):
    assert (FRESH in played(f"{name}BulletEnv-v0", [1], engine=engine)[1].reason) == fresh


@pytest.mark.parametrize("num_envs", [None, 2])
def test_box2d_gives_the_same_bytes_on_any_number_of_workers(num_envs):
    pytest.importorskip("Box2D")
    size = {"iterations": 3, "directions": 4, "top": 2, "episode_length": 100, "eval_episodes": 1, "num_envs": num_envs}
    one, two = (ars.train("BipedalWalker-v3", seed=0, workers=count, **size).policy.params for count in (0, 2))
    assert np.array_equal(one, two)
