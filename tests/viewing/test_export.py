import ast
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces as gym
from support import run_ars

import ars
from ars.exporters.api import export
from ars.policy.normalizer import Normalizer
from policies import ACTIONS, MEMORIES, NETWORKS, UNEVEN, VECTOR, episode, make_policy, samples

OBSERVATIONS = [
    VECTOR,
    gym.Box(0, 3, (2, 3), np.uint8),
    gym.Discrete(5, start=2),
    gym.MultiDiscrete([2, 3]),
    gym.MultiBinary(4),
    gym.Dict({"b": gym.Tuple([gym.Discrete(3), VECTOR]), "a": gym.Box(-1, 1, (2, 2))}),
]


def run_onnx(policy, batch):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    path = str(export(policy, "p.onnx"))
    onnx.checker.check_model(path, full_check=True)
    session = runtime.InferenceSession(path)
    assert [(one.name, one.type, one.shape[0]) for one in session.get_inputs()] == [
        ("observation", "tensor(float)", "batch")
    ]
    return session.run(["action"], {"observation": np.array(batch, np.float32)})[0]


def check_every_form(policy):
    observations, space = samples(policy), policy.observation_space
    expected = np.array([policy.act(one) for one in observations])
    assert len(np.unique(expected, axis=0)) > 1

    act = runpy.run_path(str(export(policy, "p.py")))["act"]
    assert type(act(observations[0])) is type(policy.act(observations[0]))
    from_python = np.array([act(one) for one in observations])
    raw = isinstance(space, gym.Box | gym.MultiBinary)
    from_onnx = run_onnx(policy, observations if raw else [gym.flatten(space, one) for one in observations])
    for found, tolerance in ((from_python, 1e-6), (from_onnx, 2e-5)):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, atol=tolerance)
        assert all(policy.action_space.contains(found[index, ...]) for index in range(len(found)))


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("actions", ACTIONS)
def test_exports_act_as_the_policy_does(actions, network):
    check_every_form(make_policy(actions, clip=0.8 if network == "tanh" else None, **NETWORKS[network]))


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("actions", ["scale", "tanh", "whole", "bins", "multi", "bits"])
def test_exports_remember_as_the_policy_does(actions, memory):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    policy = make_policy(actions, **MEMORIES[memory])
    observations = np.array(samples(policy)).reshape(2, 20, 5)
    expected = np.array([episode(policy, one) for one in observations])
    module = runpy.run_path(str(export(policy, "p.py")))
    for one, wanted in zip(observations, expected, strict=True):
        module["reset"]()
        np.testing.assert_allclose([module["act"](observation) for observation in one], wanted, atol=1e-6)

    onnx.checker.check_model(path := str(export(policy, "p.onnx")), full_check=True)
    session = runtime.InferenceSession(path)
    state = np.zeros((2, session.get_inputs()[1].shape[1]), np.float32)
    for step in range(20):
        action, state = session.run(["action", "next_state"], {"observation": observations[:, step], "state": state})
        np.testing.assert_allclose(action, expected[:, step], atol=2e-5)


@pytest.mark.parametrize("observations", OBSERVATIONS, ids=lambda space: type(space).__name__)
def test_exports_and_predict_read_every_kind_of_observation(observations):
    from gymnasium.vector.utils import concatenate, create_empty_array

    policy = make_policy(observations=observations)
    check_every_form(policy)
    for count in (1, 2, 5):
        singles = samples(policy, count)
        batch = concatenate(observations, singles, create_empty_array(observations, count))
        assert np.array_equal(policy.predict(batch)[0], [policy.act(one) for one in singles])
    assert np.array_equal(policy.predict(singles[0])[0], policy.act(singles[0]))


@pytest.mark.parametrize("actions", ACTIONS)
def test_predict_follows_stable_baselines(actions):
    policy = make_policy(actions)
    batch, space = np.array(samples(policy, 3)), ACTIONS[actions][0]
    many, state = policy.predict(batch, state=None, episode_start=np.ones(3, bool), deterministic=True)
    one, _ = policy.predict(batch[1])
    assert state is None and isinstance(one, np.ndarray)
    assert (many.shape, one.shape, many.dtype) == ((3, *space.shape), space.shape, space.dtype)
    assert np.array_equal(many[1], one) and np.array_equal(one, policy.act(batch[1]))
    with pytest.raises(ars.InputError, match="does not fit"):
        policy.predict(np.zeros((3, 4)))


def test_onnx_keeps_small_deviations_from_a_large_mean():
    policy = make_policy()
    moments = replace(policy.normalizer.moments, mean=np.full(5, 1e5 + 0.003))
    policy = replace(policy, normalizer=Normalizer(moments, np.full(5, 0.05)))
    batch = (1e5 + np.array(samples(policy)) / 100).astype(np.float32)
    np.testing.assert_allclose(run_onnx(policy, batch), [policy.act(one) for one in batch], atol=1e-5)


@pytest.mark.parametrize("name", ["m.npy", "m.csv"])
@pytest.mark.parametrize("actions", ["scale", "clip", "discrete", "bits"])
def test_a_matrix_holds_the_normalizer_and_the_scaling(actions, name):
    policy = make_policy(actions, bias=True)
    export(policy, name)
    matrix = np.load(name) if name == "m.npy" else np.loadtxt(name, delimiter=",")
    finish = {"discrete": lambda y: y.argmax() - 1, "bits": lambda y: (y > 0).reshape(2, 2)}
    for observation in samples(policy):
        action = finish.get(actions, lambda y: y.clip(UNEVEN.low, UNEVEN.high))(matrix @ np.append(observation, 1))
        np.testing.assert_allclose(action, policy.act(observation), atol=1e-6)


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"hidden": (3,)}, "hidden"),
        ({"history": 2}, "memory"),
        ({"action_filter": 0.5}, "memory"),
        ({"clip": 1.0}, "clips"),
        ({"actions": "tanh"}, "tanh"),
        ({"actions": "bins"}, "bins"),
    ],
)
def test_a_matrix_refuses_what_it_cannot_hold(details, cause, tmp_path):
    with pytest.raises(ars.InputError, match=f"cannot hold.*{cause}.*python or onnx"):
        export(make_policy(**details), "m.npy")
    assert not list(tmp_path.iterdir())


def test_text_in_a_policy_stays_text():
    odd = "\"\"\"'''\\\n\r\u2028é}]); raise SystemExit  # POLICY: dict[str, Any] = {}"
    policy = replace(make_policy(observations=gym.Dict({odd: VECTOR})), env=odd)
    policy.save("odd.npy")
    module = runpy.run_path(str(path := export("odd.npy", "p.py")))
    assert module["POLICY"]["env"] == odd
    assert not any(
        isinstance(node, ast.Name) and node.id == "SystemExit" for node in ast.walk(ast.parse(path.read_text()))
    )
    np.testing.assert_allclose(module["act"]({odd: np.ones(5)}), policy.act({odd: np.ones(5)}), atol=1e-6)


def test_the_command_writes_a_file_that_needs_only_numpy():
    make_policy("discrete").save("own.npy")
    assert run_ars("export", "own.npy", "--format", "python").stdout == "Wrote policy.py\n"
    script = "import sys; sys.modules.update(ars=None, gymnasium=None); import policy; print(policy.act([1] * 5))"
    assert int(subprocess.check_output([sys.executable, "-c", script])) == ars.load("own.npy").act([1] * 5)


def test_another_tools_matrix_gets_its_statistics_and_bounds():
    np.save("theta.npy", np.full((1, 3), 5.0))
    with pytest.raises(ars.InputError, match="--env"):
        export("theta.npy", "p.py", estimate_statistics=True)
    content = runpy.run_path(str(export("theta.npy", "p.py", env="Pendulum-v1", estimate_statistics=True)))["POLICY"]
    assert content["actions"]["high"] == [1.0] and content["std"] != [1.0] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": "own.npy"}, "replace the policy itself"),
        ({"out": "p.bin"}, "tells no format"),
        ({"out": "p.py", "format": "onnx"}, "named as python"),
        ({"out": "nowhere/p.py"}, "does not exist"),
        ({"out": "."}, "is a folder"),
        ({"format": "python"}, "policy.py exists"),
        ({"format": "onxx"}, "Did you mean onnx"),
        ({"format": "onnx"}, "`onnx` extra"),
    ],
)
def test_bad_exports_lose_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    make_policy().save("own.npy")
    (tmp_path / "policy.py").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ars.InputError, match=message):
        export("own.npy", **arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["policy.npy", "best.npy", "config.json", "metrics.jsonl", "state.npz"])
def test_an_export_never_replaces_a_runs_own_file(name, tmp_path):
    ars.train("CartPole-v1", iterations=1, directions=1, engine="gym", workers=0, logdir="run")
    before = (tmp_path / "run" / name).read_bytes()
    with pytest.raises(ars.InputError, match="that run's own files"):
        export("run", f"run/{name}", "matrix")
    assert (tmp_path / "run" / name).read_bytes() == before


def test_another_network_than_the_policys_own_is_refused():
    run = ars.train("CartPole-v1", iterations=1, directions=1, engine="gym", workers=0)
    with pytest.raises(ars.InputError, match="Leave --hidden"):
        export(run.policy, "p.py", hidden=8)
