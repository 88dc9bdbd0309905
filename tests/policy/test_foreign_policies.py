import base64
import io
import json
import os
import pickle
import runpy
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, call_ars, run_ars
from toy_envs import Point

import ars
from ars.runs.loading import own_env

MATRIX = np.array([[-1.0, 0.25], [0.0, -2.0]])
SHORT = {"iterations": 1, "episode_length": 5, "workers": 0, "engine": "gym"}


def paper_file(matrix, mean, std, protocol=2):
    members = np.empty(3, object)
    members[:] = [matrix, mean, std]
    return archive_of(pickle.dumps(members, protocol))


def archive_of(pickled):
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "|O", "fortran_order": False, "shape": (3,)})
    with zipfile.ZipFile("paper.npz", "w") as archive:
        archive.writestr("arr_0.npy", member.getvalue() + pickled)
    return "paper.npz"


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_the_papers_file_acts_as_in_the_paper(protocol):
    path = paper_file(np.asfortranarray(MATRIX), np.array([1.0, 5.0]), np.array([4.0, np.inf]), protocol)
    assert ars.load(path).act([9, 100]).tolist() == [-2, 0]


def test_the_papers_file_without_a_normalizer_is_clipped_not_scaled():
    policy = ars.load(paper_file(np.array([[1.0, 0, 0]]), 0, 1), "Pendulum-v1")
    assert [policy.act([x, 0, 0])[0] for x in (0.5, 7)] == [0.5, 2]
    assert ars.train(policy=policy, iterations=1, workers=0).policy.obs_std.tolist() == [1, 1, 1]


def test_training_on_keeps_the_papers_statistics():
    path = paper_file(MATRIX, np.array([1.0, 5.0]), np.array([4.0, 2.0]))
    policy = ars.train(Point, policy=path, iterations=1, workers=0).policy
    assert policy.obs_mean == pytest.approx([1, 5], rel=0.01)
    assert policy.obs_std == pytest.approx([4, 2], rel=0.01)


def test_an_input_that_was_constant_in_the_paper_is_switched_off():
    path = paper_file(np.ones((1, 4)), np.zeros(4), np.array([0, 1e-8, 1.05e-7, 2e-7]))
    assert ars.load(path).act([1, 1, 1, 4e-7]) == pytest.approx([2])


@pytest.mark.parametrize(
    ("name", "shape", "inputs", "kwargs"),
    [("Ant", (8, 111), 105, {"use_contact_forces": True}), ("Humanoid", (17, 376), 348, {})],
)
def test_a_misfit_names_both_shapes_and_the_task_that_fits(name, shape, inputs, kwargs):
    path = paper_file(np.zeros(shape), 0, 1)
    with pytest.raises(ars.InputError, match=rf"{shape[1]} inputs.*{inputs} inputs.*{name}-v4.*{''.join(kwargs)}"):
        ars.evaluate(path, f"{name}-v5", workers=0, engine="gym")
    score = ars.evaluate(path, f"{name}-v4", 1, env_kwargs=kwargs, episode_length=2, workers=0, engine="gym")
    assert score.lengths == [2]


class Calls:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize(
    "payload", [Calls(os.mkdir, ("ran",)), Calls(np.save, ("ran", 1)), Calls(np.ndarray, ((10**13,),)), "text"]
)
def test_a_pickle_of_anything_but_arrays_is_refused(payload):
    np.save("objects.npy", np.array([payload], object))
    for path in (paper_file(payload, 0, 1), "objects.npy"):
        with pytest.raises(ars.InputError, match="pickle"):
            ars.load(path)
    assert not list(Path().glob("ran*"))


def test_a_bare_matrix_gets_estimated_statistics_only_to_train_on_or_if_asked(capsys):
    class Shifted(Point):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0] + 50, {}

        def step(self, action):
            observation, *rest = super().step(action)
            return observation + 50, *rest

    np.save("bullet3.npy", -np.eye(2))
    np.savetxt("table.txt", -np.eye(2))
    for command in (ars.evaluate, ars.load, ars.play, lambda path, env: ars.export(path, "policy.h", env=env)):
        for path in ("bullet3.npy", "table.txt"):
            with pytest.raises(ars.InputError, match="--estimate-statistics"):
                command(path, Shifted)
    assert ars.evaluate("table.txt", Shifted, workers=0, estimate_statistics=True).mean > -15
    # On raw observations it would push at full force in one direction, and score about -33.
    assert ars.evaluate("bullet3.npy", Shifted, workers=0, estimate_statistics=True).mean > -15
    assert "The policy file has no observation statistics" in capsys.readouterr().err
    run = ars.train(Shifted, policy="bullet3.npy", iterations=1, workers=0, seed=0)
    assert run.history[0]["train_return"] > -15
    assert (run.config["action_mapping"], run.config["variance_floor"]) == ("clip", 0.01)


def test_a_flat_vector_takes_the_network_that_the_flags_give():
    original = ars.train(Point, hidden=3, activation="relu", normalize=False, iterations=2, workers=0).policy
    np.savetxt("policy.txt", original.params)
    score = ars.evaluate("policy.txt", Point, hidden=3, activation="relu", workers=0)
    assert score.returns == ars.evaluate(original, workers=0).returns
    trained = ars.train(Point, policy="policy.txt", hidden=3, step_size=0, iterations=1, workers=0).policy
    assert np.array_equal(trained.params, original.params)
    with pytest.raises(ars.InputError, match=r"has 17 numbers.*needs 4.*--hidden"):
        ars.evaluate("policy.txt", Point, workers=0)
    with pytest.raises(ars.InputError, match="Pass env="):
        ars.load("policy.txt")


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [("planted:Env", {}), ("planted.py:Env", {}), ("ars:planted:Env", {}), ("CartPole-v1", {"env_id": "planted:Env"})],
)
def test_a_lone_policy_file_never_imports_what_it_names(env, kwargs):
    Path("planted.py").write_text("open('ran', 'w')\nfrom toy_envs import Point as Env")
    replace(ars.train(Point, iterations=1, workers=0).policy, env=env, env_kwargs=kwargs).save("gift.npy")
    for call in (lambda: ars.evaluate(ars.load("gift.npy")), lambda: ars.train(policy="gift.npy")):
        with pytest.raises(ars.InputError, match=f"--env {env}"):
            call()
    assert not Path("ran").exists()
    if env == "planted:Env":
        run_ars("eval", "gift.npy", "--env", env, "--workers", 0)
        assert Path("ran").exists()


def test_a_run_folder_is_trusted_with_arguments_that_a_lone_file_is_not():
    ars.train("toys/Point-v0", iterations=1, workers=0, logdir="run")
    replace(ars.load("run"), env_kwargs={"pause": 0, "steps": 3}, eval_env_kwargs={"host": "sim:1"}).save("own.npy")
    Path("own.npy").replace("run/policy.npy")
    assert own_env(ars.load("run")).name == "toys/Point-v0"
    with pytest.raises(ars.InputError, match=r"sim:1.*--env toys/Point-v0"):
        own_env(ars.load("run/policy.npy"))


def test_a_policy_loaded_onto_an_environment_remembers_it():
    path = paper_file(MATRIX, 0, 1)
    policy = ars.load(path, "toys/Point-v0", env_kwargs={"steps": 3})
    policy.save("converted.npy")
    for one in (policy, "converted.npy"):
        assert ars.evaluate(one, episodes=1, workers=0).lengths == [3]
    moved = ars.load("converted.npy", "toy_envs:Endless")
    assert (moved.env, moved.env_kwargs) == ("toy_envs:Endless", {})
    with pytest.raises(ars.InputError, match="Pass env="):
        ars.load(path, env_kwargs={"steps": 3})


@pytest.mark.parametrize("weights", ["m.npy", "m.txt"])
@pytest.mark.parametrize("spread", [{"obs_std": "std.npy"}, {"obs_var": "var.csv"}, {"obs_std": np.array([4, 0.5])}])
def test_bare_weights_take_their_statistics(weights, spread):
    np.save("m.npy", MATRIX)
    np.savetxt("m.txt", MATRIX)
    np.savetxt("mean.txt", [1, 5])
    np.save("std.npy", [4, 0.5])
    Path("var.csv").write_bytes("16,0.25\r\n".encode("utf-16"))
    given = {"obs_mean": "mean.txt"} | spread
    ars.export(weights, "exported.py", env=Point, **given)
    assert runpy.run_path("exported.py")["act"]([3, 5.125]).tolist() == [-0.4375, -0.5]
    ars.train(Point, policy=weights, step_size=0, iterations=1, workers=0, logdir="run", **given)
    assert ars.resume("run", Point, iterations=2).policy.obs_std == pytest.approx([4, 0.5], rel=0.2)


def test_the_statistics_flags_give_the_score_of_the_policy_that_was_taken_apart():
    whole = ars.train("toy_envs:Point", bias=False, iterations=3, seed=0, workers=0).policy
    np.save("m.npy", whole.params.reshape(2, 2))
    np.savetxt("mean.txt", whole.obs_mean)
    np.savetxt("var.txt", whole.obs_std**2)
    flags = ["--env", "toy_envs:Point", "--obs-mean", "mean.txt", "--obs-var", "var.txt", "--workers", "0", "--json"]
    result = call_ars("eval", "m.npy", *flags)
    assert json.loads(result.stdout)["returns"] == pytest.approx(ars.evaluate(whole, workers=0).returns)
    assert "warning" not in result.stderr


def test_a_bare_matrix_on_raw_observations_is_clipped_as_in_bullet3s_script(capsys):
    np.save("m.npy", [[1.0, 0, 0]])
    ars.load("m.npy", "Pendulum-v1", normalize=False).save("whole.npy")
    assert "estimated" not in capsys.readouterr().err
    trained = ars.train(policy="whole.npy", step_size=0, iterations=1, workers=0, engine="gym").policy
    for policy in (ars.load("m.npy", normalize=False), ars.load("whole.npy"), trained):
        assert [policy.act([x, 0, 0])[0] for x in (0.5, 1.5, -7)] == [0.5, 1, -1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"obs_mean": [0, 0]}, "together with"),
        ({"obs_var": [1, 1]}, "together with"),
        ({"obs_mean": [0, 0], "obs_std": [1, 1], "obs_var": [1, 1]}, "either"),
        ({"obs_mean": [0, 0], "obs_std": [1]}, "2 numbers and --obs-std has 1"),
        ({"obs_mean": [0], "obs_std": [1]}, "has 2 inputs"),
        ({"obs_mean": [0, 0], "obs_var": [1, -1]}, "negative"),
        ({"obs_mean": "m.npy", "obs_var": [1, 1]}, "table of shape"),
        ({"obs_mean": "commas.txt", "obs_var": [1, 1]}, "decimal commas"),
        ({"obs_mean": [0, 0], "obs_var": [1, 1], "normalize": False}, "have statistics"),
        ({"path": "paper.npz", "obs_mean": [0, 0], "obs_var": [1, 1]}, "statistics of its own"),
        ({"path": "paper.npz", "normalize": False}, "have statistics"),
        ({"vecnormalize": "m.npy"}, "VecNormalize.save"),
    ],
)
def test_statistics_that_cannot_be_meant_are_refused(given, message):
    np.save("m.npy", MATRIX)
    Path("commas.txt").write_text("0,5;1,5")
    paper_file(MATRIX, np.zeros(2), np.ones(2))
    with pytest.raises(ars.InputError, match=message):
        ars.load(**{"path": "m.npy"} | given)


SB3 = ROOT / "tests" / "fixtures" / "sb3"


def acts_as_in_sb3(policy, name):
    expected = json.loads((SB3 / name / "expected.json").read_text())
    return np.allclose(policy.predict(np.array(expected["observations"]))[0], expected["actions"], atol=1e-6)


@pytest.mark.parametrize("name", ["linear", "mlp", "unsquashed", "discrete"])
def test_an_sb3_model_acts_as_it_did_in_sb3(name):
    path, env = SB3 / name / "model.zip", json.loads((SB3 / name / "expected.json").read_text())["env"]
    assert acts_as_in_sb3(ars.load(path), name)
    run = ars.train(env, policy=path, step_size=0, **SHORT)
    assert np.array_equal(run.policy.params, ars.load(path).params)
    assert acts_as_in_sb3(replace(run.policy, normalizer=ars.load(path).normalizer), name)
    assert run.policy.normalizer.clip == {"linear": 1.5, "mlp": 10}.get(name)


@pytest.mark.parametrize("place", ["m_8_steps/vecnormalize.pkl", "vec_normalize.pkl", "m_vecnormalize_8_steps.pkl"])
def test_an_sb3_model_is_not_played_without_its_statistics(place):
    shutil.copy(SB3 / "mlp" / "model.zip", "m_8_steps.zip")
    with pytest.raises(ars.InputError, match="--vecnormalize"):
        ars.load("m_8_steps.zip")
    assert acts_as_in_sb3(ars.load("m_8_steps.zip", vecnormalize=SB3 / "mlp" / "vecnormalize.pkl"), "mlp")
    Path(place).parent.mkdir(exist_ok=True)
    shutil.copy(SB3 / "mlp" / "vecnormalize.pkl", place)
    assert acts_as_in_sb3(ars.load("m_8_steps.zip"), "mlp")


def test_an_sb3_model_on_raw_observations_ignores_a_neighbours_statistics():
    shutil.copy(SB3 / "unsquashed" / "model.zip", ".")
    shutil.copy(SB3 / "mlp" / "vecnormalize.pkl", ".")
    assert acts_as_in_sb3(ars.load("model.zip"), "unsquashed")


@pytest.mark.parametrize("part", ["policy_class", "action_space", "policy.pth", "vecnormalize.pkl"])
def test_no_part_of_an_sb3_model_runs_code(part):
    payload = pickle.dumps(Calls(os.mkdir, ("ran",)))
    with zipfile.ZipFile(SB3 / "mlp" / "model.zip") as archive:
        data, weights = json.loads(archive.read("data")), io.BytesIO(archive.read("policy.pth"))
    if part in data:
        data[part][":serialized:"] = base64.b64encode(payload).decode()
    elif part == "policy.pth":
        with zipfile.ZipFile(weights := io.BytesIO(), "w") as archive:
            archive.writestr("archive/data.pkl", payload)
    Path("vecnormalize.pkl").write_bytes(payload)
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", weights.getvalue())
    with pytest.raises(ars.InputError, match="vecnormalize.pkl" if part.endswith("pkl") else "stable-baselines3 model"):
        ars.load("model.zip")
    assert not Path("ran").exists()
