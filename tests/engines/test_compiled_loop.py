import signal
import time
from dataclasses import fields, replace

import gymnasium
import numpy as np
import pytest

pytest.importorskip("numba")

from ars.engines import classic, mujoco
from ars.engines.base import Unsupported
from ars.engines.compiled import arithmetic
from ars.engines.compiled import engine as compiled_engine
from ars.engines.compiled.cache import Kernel
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import REWARD, Task, float_world
from ars.engines.loop import LoopEngine
from ars.engines.verify import zero_policy
from ars.envs.contract import read_spaces
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.rollout.episodes import NONFINITE, Episodes
from ars.rollout.jobs import LearningReward, Rollout

SEEDS = np.array([5, 2**35, 5, 0, 77])


class Stock:
    def __init__(self, env):
        self.env, self.step = env, env.step

    def reset(self, seed):
        return self.env.reset(seed=seed)[0]


def engines(env_id):
    package = classic
    if env_id.endswith("v5"):
        pytest.importorskip("mujoco")
        package = mujoco
    env = gymnasium.make(env_id).unwrapped
    observations, actions = read_spaces(env)
    return package.build(env), LoopEngine(Stock(env), observations), zero_policy(observations, actions)


def varied(policy, hidden=(), activation="tanh", bias=False, mapping="scale", bins=None, clip=None):
    """A policy of this shape with uneven statistics, and parameters for each of SEEDS."""
    rng, size = np.random.default_rng(0), policy.network.inputs
    actions = ActionMap(policy.actions.space, mapping, bins)
    network = Network(size, actions.outputs, hidden, activation, bias)
    std = np.array([np.inf, *rng.uniform(0.3, 2, size - 1)])
    normalizer = Normalizer(Moments(9, rng.normal(0, 0.1, size), np.ones(size)), std, clip=clip)
    params = rng.normal(0, 0.3, (len(SEEDS), network.size))
    return replace(policy, params=params[0], network=network, normalizer=normalizer, actions=actions), params


def arrays(episodes):
    columns = [getattr(episodes, item.name) for item in fields(Episodes) if item.name != "trajectories"]
    return columns + [array for path in episodes.trajectories if path for array in vars(path).values()]


def assert_close(found, expected):
    for left, right in zip(arrays(found), arrays(expected), strict=True):
        assert left.shape == right.shape
        np.testing.assert_allclose(left, right, rtol=1e-6, atol=1e-6)


def as_bytes(episodes):
    return [array.tobytes() for array in arrays(episodes)]


SHAPES = [
    {},
    {"bias": True, "clip": 0.5},
    {"hidden": (16, 16), "bias": True},
    {"hidden": (5, 37, 9), "activation": "relu", "clip": 1.0},
]
BOX_SHAPES = [{"mapping": "clip"}, {"mapping": "tanh", "hidden": (3,)}, {"bins": 7, "bias": True}]


@pytest.mark.parametrize(
    ("env_id", "shape"),
    [(env_id, shape) for env_id in ("CartPole-v1", "Acrobot-v1") for shape in SHAPES]
    + [(env_id, shape) for env_id in ("Pendulum-v1", "Hopper-v5") for shape in SHAPES + BOX_SHAPES]
    + [("Humanoid-v5", {"clip": 0.2})],
)
def test_policies_agree_with_the_python_loop(env_id, shape):
    engine, reference, policy = engines(env_id)
    policy, params = varied(policy, **shape)
    noise = np.random.default_rng(1).normal(0, 0.3, (len(SEEDS), 30, policy.network.outputs))
    for rollout, added in (Rollout(policy, 30), None), (Rollout(policy, 30, record=True), noise):
        assert_close(engine.run(rollout, params, SEEDS, added), reference.run(rollout, params, SEEDS, added))


@pytest.mark.parametrize(
    "reward",
    [
        LearningReward(shift=1.0),
        LearningReward(shift=0.9, clip=0.05),
        LearningReward(shift=1.0, sign=True),
        LearningReward({"cost": 50.0, "alive": 0.0, "progress": 0.5}, shift=-0.1, clip=0.2),
    ],
)
def test_learning_rewards_agree_with_the_python_loop(reward):
    engine, reference, policy = engines("Hopper-v5")
    policy, params = varied(policy)
    keys = {"alive": "reward_survive", "progress": "reward_forward", "cost": "reward_ctrl"}
    by_info_key = replace(reward, weights={keys[term]: weight for term, weight in reward.weights.items()})
    assert_close(
        engine.run(Rollout(policy, 60, reward=reward, record=True), params, SEEDS, None),
        reference.run(Rollout(policy, 60, reward=by_info_key, record=True), params, SEEDS, None),
    )


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MountainCarContinuous-v0", "Hopper-v5", "Ant-v5"])
@pytest.mark.parametrize("hidden", [(), (19, 8)])
def test_a_row_depends_on_neither_its_neighbours_nor_where_calls_are_cut(env_id, hidden, monkeypatch):
    engine, _, policy = engines(env_id)
    policy, params = varied(policy, hidden, bias=True)
    rollout = Rollout(policy, 40, record=True)
    together = as_bytes(engine.run(rollout, params, SEEDS, None))
    engine.run(rollout, params * np.nan, SEEDS, None)
    alone = [engine.run(rollout, params[[row]], SEEDS[[row]], None) for row in reversed(range(len(SEEDS)))]
    assert as_bytes(Episodes.joined(alone[::-1])) == together
    for steps in 1, 7:
        monkeypatch.setattr(compiled_engine, "_TAPE_STEPS", steps)
        assert as_bytes(engine.run(rollout, np.asfortranarray(params), SEEDS, None)) == together
    unrecorded = as_bytes(engine.run(replace(rollout, record=False), params, SEEDS, None))
    assert unrecorded == together[: len(unrecorded)]


@pytest.mark.parametrize("shape", SHAPES)
def test_nonfinite_outputs_end_only_their_own_episode(shape):
    engine, reference, policy = engines("Pendulum-v1")
    policy, params = varied(policy, **shape)
    noise = np.zeros((len(SEEDS), 10, 1))
    params[1, 1], noise[3, 4] = np.nan, np.inf
    rollout = Rollout(policy, 10, record=True)
    episodes = engine.run(rollout, params, SEEDS, noise)
    assert episodes.lengths.tolist() == [10, 0, 10, 4, 10]
    assert np.flatnonzero(episodes.endings == NONFINITE).tolist() == [1, 3]
    assert_close(episodes, reference.run(rollout, params, SEEDS, noise))


def _reset_drift(world, start, observation):
    observation[0], observation[1], observation[2] = world.start, 0.1, 0.0


def _step_drift(world, action, observation, outcome):
    observation[0] += world.stride
    outcome[REWARD] = world.reward


def drift(horizon, start=0.0, stride=1.0, reward=1.0):
    env = gymnasium.make("Pendulum-v1").unwrapped
    world = float_world(start=start, stride=stride, reward=reward)
    task = Task(world, lambda seeds: np.zeros((len(seeds), 0)), _reset_drift, _step_drift)
    rollout = Rollout(zero_policy(*read_spaces(env)), horizon)
    return compiled_engine.CompiledEngine(task, env).run(rollout, np.zeros((1, 3)), SEEDS[:1], None)


def test_moments_stay_accurate_under_a_large_mean():
    steps, stride = 1_000_000, 2.0**-20
    episodes = drift(steps, start=1e9, stride=stride)
    assert episodes.obs_mean[0].tolist() == pytest.approx([1e9 + stride * (steps - 1) / 2, 0.1, 0], rel=1e-15)
    assert episodes.obs_m2[0, 0] == pytest.approx(stride**2 * steps * (steps**2 - 1) / 12, rel=1e-9)
    assert episodes.obs_m2[0, 1] == 0


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("fault", [{"stride": np.inf}, {"reward": np.nan}])
def test_a_nonfinite_observation_or_reward_ends_the_episode(horizon, fault):
    episodes = drift(horizon, **fault)
    assert (episodes.lengths[0], episodes.endings[0]) == (1, NONFINITE)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Swimmer-v5"])
def test_a_signal_interrupts_an_endless_episode(env_id):
    engine, _, policy = engines(env_id)
    engine.run(Rollout(policy, 1), policy.params[None], SEEDS[:1], None)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            engine.run(Rollout(policy, 10**12), policy.params[None], SEEDS[:1], None)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - start < 1


def test_refuses_input_that_does_not_fit():
    engine, _, policy = engines("Pendulum-v1")
    rollout, params = Rollout(policy, 10), np.zeros((len(SEEDS), 3))
    with pytest.raises(ValueError, match="parameters"):
        engine.run(rollout, params[1:], SEEDS, None)
    with pytest.raises(ValueError, match="noise"):
        engine.run(rollout, params, SEEDS, np.zeros((len(SEEDS), 9, 1)))
    with pytest.raises(ValueError, match="negative"):
        engine.run(rollout, params, -SEEDS, None)
    with pytest.raises(ValueError, match="does not fit"):
        engine.run(Rollout(engines("CartPole-v1")[2], 10), params, SEEDS, None)
    with pytest.raises(Unsupported, match="style"):
        engine.run(replace(rollout, reward=LearningReward({"style": 2.0})), params, SEEDS, None)
    assert len(engine.run(rollout, params[:0], SEEDS[:0], None)) == 0


def test_draws_are_numpys():
    rng = np.random.default_rng(0)
    edges = [2**32 - 1, 2**32, 2**32 + 1, 2**63 - 1]
    seeds = np.concatenate([np.arange(500), edges, rng.integers(2**32, size=500), rng.integers(2**63, size=2000)])
    low, high = [-np.pi, -1.0, -0.6, 0.0, 0.0], [np.pi, 1.0, -0.4, 1.0, 1.0]
    expected = [np.random.default_rng(seed).uniform(low, high) for seed in seeds.tolist()]
    np.testing.assert_array_equal(uniform_draws(seeds, low, high), expected)


def _apply_tanh(values):
    for index in range(len(values)):
        values[index] = arithmetic.tanh(values[index])


def test_tanh_is_accurate():
    magnitudes = np.concatenate([np.geomspace(1e-300, 1e300, 5000), np.linspace(0, 25, 50_000), [np.inf]])
    values = np.concatenate([magnitudes, -magnitudes, [np.nan]])
    expected = np.tanh(values)
    Kernel(_apply_tanh)(values)
    np.testing.assert_allclose(values, expected, rtol=2e-15, atol=0)
    assert np.nanmax(np.abs(values)) == 1
