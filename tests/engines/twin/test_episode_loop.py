"""The twin's episode loop against the one in Python."""

import signal
from dataclasses import fields, replace
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from twin_parity import traced_task

import ars
from ars.compiler.interpreter import ReferenceMachine
from ars.compiler.target import available_targets
from ars.engines import twin
from ars.engines.loop import LoopEngine
from ars.engines.twin import lanes
from ars.engines.verify import zero_policy
from ars.envs.contract import GymSimulator, read_spaces
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.rollout.episodes import NONFINITE, TERMINATED, TRUNCATED, Episodes
from ars.rollout.jobs import STOCK_TERMS, LearningReward, Opening, Rollout

SEEDS = np.array([5, 2**35, 5, 0, 77, *range(10, 16)])  # More than the widest CPU has lanes.
ACTIONS = {
    "box": spaces.Box(np.float32([-1, 0]), np.float32([2, 0.5])),
    "matrix": spaces.Box(-1, 1, (2, 2), np.float64),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "integers": spaces.Box(-3, 3, (2,), np.int64),
    "discrete": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([2, 3], start=[0, -1]),
    "binary": spaces.MultiBinary(3),
}


class Mixer(ars.Simulator):
    """Every part of an action moves the state, a step is noisy, and episodes end at different times."""

    def __init__(self, action_space):
        self.action_space = action_space
        self.mixing = np.random.default_rng(0).normal(0, 0.2, (3, np.prod(action_space.shape, dtype=int)))

    def initial_state(self, rng):
        return rng.uniform(-1, 1, 3)

    def dynamics(self, state, action):
        return 0.9 * np.roll(state, 1) + self.mixing @ np.ravel(action) + self.random.normal(0, 0.2, 3)

    def reward(self, state, action, next_state):
        return {"alive": 1.0, "progress": next_state[0] - state[0], "cost": -0.01 * np.sum(action**2)}

    def terminated(self, state):
        return state[1] < -0.9


def make(name):
    return Mixer(ACTIONS[name]) if name in ACTIONS else gymnasium.make(name).unwrapped


@cache
def engines(name, info_keys=()):
    env = make(name)
    observations, actions = read_spaces(env)
    reference = LoopEngine(GymSimulator(env), observations, info_keys)
    return (
        twin.build(env, None, info_keys, STOCK_TERMS if info_keys else ()),
        reference,
        zero_policy(observations, actions),
    )


def varied(
    policy, hidden=(), activation="tanh", bias=False, mapping="scale", bins=None, clip=None, smoothing=0.0, **memory
):
    """A policy of this shape with uneven statistics, and parameters for each of SEEDS."""
    rng, size = np.random.default_rng(0), policy.network.inputs
    actions = ActionMap(policy.actions.space, mapping, bins, filter=smoothing)
    network = Network(size, actions.outputs, hidden, activation, bias, **memory)
    std = np.array([np.inf, *rng.uniform(0.3, 2, size - 1)])
    normalizer = Normalizer(Moments(9, rng.normal(0, 0.1, size), np.ones(size)), std, clip=clip)
    params = rng.normal(0, 0.3, (len(SEEDS), network.size))
    return replace(policy, params=params[0], network=network, normalizer=normalizer, actions=actions), params


def arrays(episodes):
    columns = [
        getattr(episodes, item.name)
        for item in fields(Episodes)
        if item.name not in ("trajectories", "info", "replayed")
    ]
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
MEMORIES = [
    {"history": 3},
    {"recurrent": 9},
    {"history": 2, "recurrent": 2, "smoothing": 0.6, "hidden": (4,), "bias": True},
]


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, shape) for name in ("CartPole-v1", "box") for shape in SHAPES]
    + [(name, shape) for name in ("Pendulum-v1", "box", "integers") for shape in BOX_SHAPES]
    + [(name, {}) for name in ACTIONS if name != "box"]
    + [("box", shape) for shape in MEMORIES]
    + [(name, {"smoothing": 0.7}) for name in ("integers", "multi", "binary")],
)
def test_policies_agree_with_the_python_loop(name, shape):
    engine, reference, policy = engines(name)
    policy, params = varied(policy, **shape)
    noise = np.random.default_rng(1).normal(0, 0.3, (len(SEEDS), 30, policy.network.outputs))
    for rollout, added in (
        (Rollout(policy, 30), None),
        (Rollout(policy, 1, record=True), None),
        (Rollout(policy, 30, record=True), noise),
        (Rollout(policy, 20, record=True, exploration=Opening(noise[0, 0], 4, None)), noise),
    ):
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
    engine, reference, policy = engines("box", ("cost", "alive"))
    policy, params = varied(policy)
    rollout = Rollout(policy, 60, reward=reward, record=True)
    episodes = engine.run(rollout, params, SEEDS, None)
    assert_close(episodes, reference.run(rollout, params, SEEDS, None))
    assert set(episodes.endings) == {TERMINATED, TRUNCATED} and (episodes.scores != episodes.returns).all()


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("name", ["Acrobot-v1", "box"])
def test_every_width_instruction_set_and_the_interpreter_give_the_same_bits(name, precision, monkeypatch):
    env = make(name)
    policy, params = varied(zero_policy(*read_spaces(env)), (3,), bias=True)

    def played(width=None, **options):
        engine = lanes.Lanes(traced_task(env, precision, width), **options)
        return as_bytes(engine.run(Rollout(policy, 12, record=True), params, SEEDS, None))

    expected = played(16, machine=ReferenceMachine)
    assert played(1) == played(2) == expected
    for target in available_targets():
        monkeypatch.setenv("ARS_ISA", target.name)
        assert played() == expected


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCarContinuous-v0", "box"])
@pytest.mark.parametrize("hidden", [(), (19, 8)])
def test_a_row_depends_on_neither_its_neighbours_nor_where_calls_are_cut(name, hidden, monkeypatch):
    engine, _, policy = engines(name)
    policy, params = varied(policy, hidden, bias=True)
    rollout = Rollout(policy, 40, record=True)
    together = as_bytes(engine.run(rollout, params, SEEDS, None))
    engine.run(rollout, params * np.nan, SEEDS, None)
    alone = [engine.run(rollout, params[[row]], SEEDS[[row]], None) for row in reversed(range(len(SEEDS)))]
    assert as_bytes(Episodes.joined(alone[::-1])) == together
    for steps in 1, 7:
        monkeypatch.setattr(lanes, "_RECORDED_STEPS_IN_A_CALL", steps)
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
    assert episodes.lengths.tolist() == [10, 0, 10, 4, *[10] * 7]
    assert np.flatnonzero(episodes.endings == NONFINITE).tolist() == [1, 3]
    sound, expected = episodes.endings != NONFINITE, reference.run(rollout, params, SEEDS, noise)
    assert (episodes.endings == expected.endings).all() and (episodes.lengths == expected.lengths).all()
    assert episodes.returns[sound] == pytest.approx(expected.returns[sound])
    undisturbed = engine.run(rollout, params[sound], SEEDS[sound], noise[sound])
    assert episodes.returns[sound].tobytes() == undisturbed.returns.tobytes()
    assert episodes.obs_m2[sound].tobytes() == undisturbed.obs_m2.tobytes()


class Drift(ars.Simulator):
    action_space = spaces.Discrete(2)

    def __init__(self, start=0.0, stride=1.0, pay=1.0):
        self.start, self.stride, self.pay = start, stride, pay

    def initial_state(self, rng):
        return self.start, 0.1, 0.0

    def dynamics(self, state, action):
        state[0] += self.stride
        return state

    def reward(self, state, action, next_state):
        return self.pay


def drift(horizon, **arguments):
    env = Drift(**arguments)
    policy = zero_policy(*read_spaces(env))
    return twin.build(env).run(Rollout(policy, horizon), policy.params[None], SEEDS[:1], None)


def test_moments_stay_accurate_under_a_large_mean():
    steps, stride = 1_000_000, 2.0**-20
    episodes = drift(steps, start=1e9, stride=stride)
    assert episodes.obs_mean[0].tolist() == pytest.approx([1e9 + stride * (steps - 1) / 2, 0.1, 0], rel=1e-15)
    assert episodes.obs_m2[0, 0] == pytest.approx(stride**2 * steps * (steps**2 - 1) / 12, rel=1e-9)
    assert episodes.obs_m2[0, 1] == 0


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("fault", [{"stride": np.inf}, {"pay": np.nan}])
def test_a_nonfinite_observation_or_reward_ends_the_episode(horizon, fault):
    episodes = drift(horizon, **fault)
    assert (episodes.lengths[0], episodes.endings[0]) == (1, NONFINITE)


def test_a_signal_interrupts_an_endless_episode():
    engine, _, policy = engines("Pendulum-v1")
    engine.run(Rollout(policy, 1), policy.params[None], SEEDS[:1], None)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            engine.run(Rollout(policy, 10**12), policy.params[None], SEEDS[:1], None)
    finally:
        signal.signal(signal.SIGVTALRM, before)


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
    with pytest.raises(ValueError, match="style"):
        engine.run(replace(rollout, reward=LearningReward({"style": 2.0})), params, SEEDS, None)
    assert len(engine.run(rollout, params[:0], SEEDS[:0], None)) == 0


@pytest.mark.parametrize(("name", "precision"), [("box", "double"), ("CartPole-v1", "single"), ("Hopper-v5", "single")])
def test_the_last_episodes_of_a_batch_move_to_fewer_lanes_and_keep_their_bits(name, precision, monkeypatch):
    env = make(name)
    policy, params = varied(zero_policy(*read_spaces(env)), (), bias=True)
    task, rollout = traced_task(env, precision, 16), Rollout(policy, 60, record=True)
    noise = np.random.default_rng(0).normal(0, 0.3, (len(SEEDS), 60, policy.network.outputs))
    monkeypatch.setattr(lanes, "_STEPS_BEFORE_HALVING", 1)
    results, steps = [], []
    for seconds in 1e9, -1:
        monkeypatch.setattr(lanes, "_TAIL_SECONDS_PER_NODE", seconds)
        engine = lanes.Lanes(task)
        results += [as_bytes(engine.run(rollout, params, SEEDS, noise)) for _ in range(2)]
        steps.append(engine.lane_steps)
    assert results == results[:1] * 4
    assert steps[1] < steps[0]
