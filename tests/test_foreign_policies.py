import io
import os
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import run_ars
from toy_envs import Point

import ars
from ars.training.loading import own_env

MATRIX = np.array([[-1.0, 0.25], [0.0, -2.0]])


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


def test_a_misfit_names_both_shapes():
    with pytest.raises(ars.InputError, match=r"111 inputs.*105 inputs"):
        ars.evaluate(paper_file(np.zeros((8, 111)), np.zeros(111), np.ones(111)), "Ant-v5", workers=0)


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


def test_a_bare_matrix_gets_estimated_statistics_before_any_score_or_update(capsys):
    class Shifted(Point):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0] + 50, {}

        def step(self, action):
            observation, *rest = super().step(action)
            return observation + 50, *rest

    np.save("bullet3.npy", -np.eye(2))
    # On raw observations it would push at full force in one direction, and score about -33.
    assert ars.evaluate("bullet3.npy", Shifted, workers=0).mean > -15
    assert "estimated" in capsys.readouterr().err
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
    replace(ars.load("run"), env_kwargs={"pause": 0, "steps": 3}, eval_env_kwargs={"host": "sim:1"}).save(
        "run/policy.npy"
    )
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
