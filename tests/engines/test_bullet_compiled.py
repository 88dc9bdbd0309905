"""The walkers' compiled step against the one in Python, and the ways back to that one."""

import logging
import math
from dataclasses import replace

import gymnasium
import numba
import numpy as np
import pybullet
import pybullet_envs_gymnasium  # noqa: F401
import pytest

from ars.engines import bullet
from ars.engines.bullet import library, stepping
from ars.engines.bullet.compiled_walker import CompiledWalker
from ars.engines.bullet.walker import Walker
from ars.engines.compiled.arithmetic import exact_norm, single_sum
from ars.engines.compiled.pointers import at
from ars.engines.verify import verify, zero_policy
from ars.envs.contract import read_spaces
from ars.messages import logger
from ars.policy.actions import ActionMap
from ars.rollout.jobs import LearningReward, Rollout

WALKERS = ["Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid"]


@pytest.fixture
def env(request):
    made = gymnasium.make(f"{getattr(request, 'param', 'Hopper')}BulletEnv-v0").unwrapped
    yield made
    made.close()


@pytest.fixture
def warnings(monkeypatch):
    lines, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(logger, "handlers", [handler])
    return lines


def both_engines(env, monkeypatch):
    compiled = bullet.build(env)
    monkeypatch.setattr(bullet, "find_spec", lambda name: None)
    python = bullet.build(env)
    assert (type(compiled._simulator), type(python._simulator)) == (CompiledWalker, Walker)
    return compiled, python


def as_bytes(episodes):
    columns = [episodes.returns, episodes.scores, episodes.endings, episodes.obs_mean, episodes.obs_m2]
    columns += [column for trajectory in episodes.trajectories for column in vars(trajectory).values()]
    return [column.tobytes() for column in columns]


@pytest.mark.parametrize("env", WALKERS, indirect=True)
def test_every_step_has_the_same_bits_also_past_a_fall(env, monkeypatch, warnings):
    compiled, python = (engine._simulator for engine in both_engines(env, monkeypatch))

    def play(simulator, seed, actions):
        first = simulator.reset(seed).tolist()
        return first, [(observation.tolist(), rest) for observation, *rest in map(simulator.step, actions)]

    for seed, scale in enumerate([0, 0.1, 0.5, 3]):
        outputs = np.random.default_rng(seed).normal(0, scale, (250, *env.action_space.shape))
        assert play(compiled, seed, outputs) == play(python, seed, outputs.clip(-1, 1).astype(np.float32))
    assert warnings == []


@pytest.mark.parametrize(("mapping", "bins"), [("scale", None), ("clip", None), ("tanh", None), ("scale", 3)])
def test_episodes_have_the_same_bytes_under_every_action_mapping(env, monkeypatch, mapping, bins):
    policy = zero_policy(*read_spaces(env))
    actions = ActionMap(policy.actions.space, mapping, bins)
    policy = replace(policy, actions=actions, network=replace(policy.network, outputs=actions.outputs))
    rollout = Rollout(policy, 60, reward=LearningReward({"alive": 0.5, "cost": 0.1}), record=True)
    params = np.random.default_rng(0).standard_normal((8, policy.network.size))
    compiled, python = (e.run(rollout, params, np.arange(8), None) for e in both_engines(env, monkeypatch))
    assert as_bytes(compiled) == as_bytes(python)


def test_an_unknown_pybullet_falls_back_with_a_warning(env, monkeypatch, warnings):
    monkeypatch.setattr(library, "_VERSIONS", ("0.1",))
    library._library.cache_clear()
    verify(bullet.build(env), env)
    (warning,) = warnings
    assert "compiled step is not used" in warning and "pybullet 0.1" in warning


def test_a_build_without_the_symbol_falls_back_with_a_warning(env, monkeypatch, warnings):
    monkeypatch.setattr(library, "_CLIENTS", b"no such symbol")
    library._clients_from_landmark.cache_clear()
    verify(bullet.build(env), env)
    assert "no symbol" in warnings[0]


def test_misread_structures_fall_back_with_a_warning(env, monkeypatch, warnings):
    real = pybullet.getJointInfo

    def shifted(*arguments, **keywords):
        info = real(*arguments, **keywords)
        return (*info[:3], max(0, info[3] - 1), *info[4:])

    monkeypatch.setattr(pybullet, "getJointInfo", shifted)
    verify(bullet.build(env), env)
    assert "does not match the step in Python" in warnings[0]


def test_a_wrong_action_or_a_closed_simulation_is_an_error_not_a_crash(env):
    simulator = bullet.build(env)._simulator
    with pytest.raises(RuntimeError, match="2 numbers"):
        simulator.step(np.zeros(2))
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        simulator.step(np.zeros(3))


def test_the_arithmetic_rounds_as_python_numpy_and_pybullet_do():
    norm = numba.njit(lambda values: exact_norm(at(values, 0), len(values)))
    total = numba.njit(lambda values: single_sum(at(values, 0), len(values)))
    angles = numba.njit(lambda q: stepping._euler_angles(q[0], q[1], q[2], q[3]))
    rng = np.random.default_rng(0)
    for size in [2, 3, 6, 8, 17, 32] * 1000:
        values = rng.standard_normal(size) * 10.0 ** rng.integers(-4, 4, size)
        assert norm(values) == math.hypot(*values)
        singles = values.astype(np.float32)
        assert total(singles.astype(float)) == np.add.reduce(singles)
        # Half of the pitches are at or near a right angle, where pybullet changes its formula.
        pitch = rng.choice([rng.uniform(-1.5, 1.5), rng.choice([-1, 1]) * (math.pi / 2 - rng.uniform(0, 0.01))])
        turn = pybullet.getQuaternionFromEuler((rng.uniform(-3, 3), pitch, rng.uniform(-3, 3)))
        assert angles(turn) == pybullet.getEulerFromQuaternion(turn)
