import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT
from toy_envs import AnySpaces, Point

import ars
from ars.engines.verify import zero_policy
from ars.policy.actions import MAPPINGS, ActionMap
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.spaces import describe, flattener, rebuild, unbounded_box

seeded = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))

ACTION_SPACES = [
    spaces.Box(np.float32([0, -0.1, 5]), np.float32([0.3, 700, 5])),
    spaces.Box(np.array([-np.inf, 0, -np.inf]), np.array([np.inf, np.inf, -2]), dtype=np.float64),
    spaces.Box(-np.inf, np.inf, (2, 2), np.float16),
    spaces.Box(-30, 20, (2,), np.int16),
    spaces.Box(-1, 1, ()),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-2, 5]]),
    spaces.MultiBinary([2, 3]),
]
OBSERVATION_SPACES = [
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Discrete(4, start=2),
    spaces.MultiDiscrete([2, 3], start=[1, -1]),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Box(-1, 1, (2,)))]),
    spaces.Dict([("z", spaces.Box(-np.inf, 1, (2,))), ("a", spaces.Tuple([spaces.MultiBinary(2)]))]),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))]),
    spaces.Text(4, charset="abc"),
]


@seeded
@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.sampled_from([0.0, 1e9]), st.integers(0, 99))
def test_merged_statistics_equal_numpys(sizes, offset, seed):
    rng = np.random.default_rng(seed)
    groups = [offset + rng.standard_normal((size, 3)) for size in [*sizes, 2]]
    joined, parts = np.concatenate(groups), [Moments.of(group) for group in groups]
    in_turn = Moments.empty(3)
    for part in parts:
        in_turn = in_turn.merged(part)
    at_once = Moments.pooled(*(np.array([getattr(p, name) for p in parts]) for name in ("count", "mean", "m2")))
    for moments in (in_turn, at_once):
        normalizer = Normalizer.identity(3).updated(moments)
        assert moments.count == len(joined)
        assert normalizer.mean == pytest.approx(joined.mean(axis=0), rel=1e-14, abs=1e-14)
        assert normalizer.std == pytest.approx(joined.std(axis=0), rel=1e-5 if offset else 1e-12)


@pytest.mark.parametrize(("floor", "divisor"), [(0.0, np.inf), (0.01, 0.1)])
def test_a_constant_input_is_floored_or_switched_off(floor, divisor):
    seen = Moments.of(np.array([[7.0, 0.0], [7.0, 4.0]]))
    assert Normalizer.identity(2, variance_floor=floor).updated(seen).std.tolist() == [divisor, 2.0]


def test_a_run_holds_the_statistics_of_its_training_steps_alone(monkeypatch):
    monkeypatch.setattr("ars.workers.repeats.RepeatCheck.sample", lambda *_: None)  # Its replays also step.
    acted_on = []

    class Watched(Point):
        def step(self, action):
            acted_on.append(self.position + 1e9)
            observation, *rest = super().step(action)
            return observation + 1e9, *rest

        def reset(self, **kwargs):
            return super().reset(**kwargs)[0] + 1e9, {}

    run = ars.train(Watched, engine="gym", directions=2, iterations=3, eval_every=0, eval_episodes=2, workers=0, seed=0)
    # Four probe episodes and the survey's come first, and the evaluation and the closing one are last.
    training = np.array(acted_on[100:-40])
    assert run.policy.obs_count == len(training) == 120
    assert run.policy.obs_mean == pytest.approx(training.mean(axis=0), rel=1e-14)
    assert run.policy.obs_std == pytest.approx(training.std(axis=0), rel=1e-5)


@pytest.mark.parametrize("space", ACTION_SPACES, ids=str)
@seeded
@given(data=st.data(), mapping=st.sampled_from(MAPPINGS))
def test_any_outputs_give_a_valid_action(space, data, mapping):
    actions = ActionMap(describe(space), mapping)
    outputs = data.draw(st.lists(st.floats(), min_size=actions.outputs, max_size=actions.outputs))
    with np.errstate(all="ignore"):
        action = actions.decoder()(np.array(outputs))
    assert space.contains(action)
    assert np.isfinite(action).all()


@pytest.mark.parametrize(
    ("mapping", "expected"), [("scale", [4, 5, 2]), ("clip", [2, 2, 2]), ("tanh", [4, 4 + 2 * np.tanh(0.5), 2.00018])]
)
def test_outputs_map_onto_the_bounds(mapping, expected):
    decode = ActionMap(describe(spaces.Box(2, 6, (3,))), mapping).decoder()
    assert decode(np.array([0, 0.5, -5])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("space", OBSERVATION_SPACES + ACTION_SPACES, ids=str)
def test_spaces_survive_json_and_flatten_as_in_gymnasium(space):
    described = json.loads(json.dumps(describe(space), allow_nan=False))
    assert describe(rebuild(described)) == described
    space.seed(0)
    for member in (space.sample() for _ in range(5)):
        assert flattener(described)(member).tolist() == spaces.flatten(space, member).tolist()


@pytest.mark.parametrize(
    ("observations", "actions"), list(zip(OBSERVATION_SPACES, ACTION_SPACES, strict=True)), ids=str
)
def test_every_kind_of_space_trains_and_reloads(observations, actions):
    run = ars.train(
        lambda: AnySpaces(observations, actions), episode_length=5, directions=4, iterations=2, workers=0, seed=0
    )
    assert run.policy.params.any()
    run.policy.save("policy.npy")
    observation = observations.sample()
    action = ars.load("policy.npy").act(observation)
    assert actions.contains(action)
    assert np.array_equal(action, run.policy.act(observation))


@pytest.mark.parametrize(("clip", "expected"), [(None, 4 * 5 - 1), (2.0, 4 * 3 - 1)])
def test_an_mlp_reads_its_parameters_in_the_documented_order(clip, expected):
    # Normalized, (9, 0) is (4, -1), or (2, -1) when clipped. The second hidden unit is then below zero.
    first, first_bias, second, second_bias = [1, 0, 0, 1], [1, 0.5], [4, 100], [-1]
    policy = replace(
        zero_policy(unbounded_box(2), unbounded_box(1)),
        params=np.array(first + first_bias + second + second_bias, float),
        network=Network(2, 1, (2,), "relu", bias=True),
        normalizer=Normalizer(Moments(9, np.array([1.0, 3.0]), np.zeros(2)), np.array([2.0, 3.0]), clip=clip),
    )
    assert policy.act([9, 0]) == pytest.approx([expected])


def test_acting_changes_nothing_and_refuses_what_is_no_observation():
    policy = ars.train(Point, iterations=1, workers=0, seed=0).policy
    before = pickle.dumps(policy)
    policy.act([0.1, 0.2])
    assert pickle.dumps(policy) == before
    with pytest.raises(ars.InputError, match="3 numbers, not 2"):
        policy.act([1, 2, 3])
    with pytest.raises(ars.InputError, match="NaN"):
        policy.act([np.nan, 0])


def test_a_policy_file_needs_only_numpy():
    policy = ars.train("Pendulum-v1", preset="none", env_kwargs={"g": 5}, iterations=2, workers=0, logdir="r").policy
    record = np.load("r/policy.npy", allow_pickle=False)
    meta = json.loads(str(record["meta"]))
    observation = np.array([0.6, 0.8, -1.0])
    by_hand = 2 * np.clip(record["params"] @ ((observation - record["obs_mean"]) / record["obs_std"]), -1, 1)
    assert policy.act(observation) == pytest.approx([by_hand])
    assert record["obs_count"] == 2 * 32 * 200
    assert (meta["format_version"], meta["env"], meta["env_kwargs"]) == (1, "Pendulum-v1", {"g": 5})


def test_an_infinite_argument_survives_the_file():
    policy = ars.train(Point, iterations=1, workers=0).policy
    replace(policy, env="Hopper-v5", env_kwargs={"healthy_z_range": (-np.inf, np.inf)}).save("p.npy")
    assert ars.load("p.npy").env_kwargs == {"healthy_z_range": [-np.inf, np.inf]}
    assert "Infinity" not in str(np.load("p.npy")["meta"])


def test_format_version_1_opens_whole():
    fixture = ROOT / "tests" / "fixtures" / "run-format-1"
    expected = json.loads((fixture.parent / "run-format-1-expected.json").read_text())
    run = ars.load_run(fixture)
    assert run.policy.act(expected["observation"]) == pytest.approx(expected["action"])
    assert [row["iteration"] for row in run.history] == [1, 2, 3]
    assert run.best is not None
    resumed = ars.resume(fixture, logdir="fork", iterations=4, workers=0)
    assert resumed.history[:3] == run.history
    assert resumed.policy.params == pytest.approx(expected["params_at_iteration_4"], rel=1e-4)
