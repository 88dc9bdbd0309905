import math
import os
import re
import subprocess
import sys
from importlib import util
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import call_ars

import ars
from ars.common.errors import InputError
from ars.envs.shaping import SHAPINGS
from ars.tasks.muscle_run import OPENING_ACTION, MuscleRunEnv, model
from ars.tasks.muscle_run.course import Course, Obstacle, draw_course
from ars.tasks.muscle_run.observations import shaped_reward

pytestmark = pytest.mark.skipif(util.find_spec("opensim") is None, reason="needs the opensim extra")

ENV = "ars.tasks.muscle_run:MuscleRunEnv"
REST = [0.05] * 18


def make(**kwargs):
    return MuscleRunEnv(**{"integrator": "euler", **kwargs})


def play(env, seed, steps, action=OPENING_ACTION):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for _ in range(steps))])


def edited_model(*edits):
    text = model.find_model(None).read_text()
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text, count=1, flags=re.DOTALL)
        assert count == 1
    Path("edited.osim").write_text(text)
    return "edited.osim"


def starting_at(coordinate, value):
    return rf'(<Coordinate name="{coordinate}">.*?<default_value>)[^<]*', rf"\g<1>{value}"


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
@pytest.mark.parametrize("kwargs", [{"integrator": "default"}, {"difficulty": 2, "features": True}])
def test_gymnasium_accepts_it(kwargs):
    check_env(make(render_mode="rgb_array", **kwargs))


@pytest.mark.parametrize(("difficulty", "integrator"), [(0, "default"), (0, "euler"), (1, "euler"), (2, "euler")])
def test_a_seed_repeats_on_fresh_and_used_instances(difficulty, integrator):
    fresh, used = (make(difficulty=difficulty, integrator=integrator, features=True) for _ in range(2))
    first = play(fresh, 3, 6)
    other = play(used, 4, 4, [0.9] * 18)
    assert np.array_equal(other[0], first[0]) == (difficulty == 0)
    assert np.array_equal(play(used, 3, 6), first)
    assert np.array_equal(play(used, 3, 6), first)


@pytest.mark.parametrize("difficulty", [0, 2])
def test_each_action_reaches_its_own_muscle(difficulty):
    env = make(difficulty=difficulty)
    action = np.linspace(0.1, 0.95, 18)
    play(env, 0, 15, action)
    skeleton = env._skeleton
    activations = [muscle.getActivation(skeleton._state) for muscle in skeleton._model.getMuscles()]
    assert activations == pytest.approx(action, abs=0.01)


def test_a_foot_lands_on_an_obstacle():
    env = make(difficulty=1)
    x, y, radius = env.reset(seed=3)[0][38:]
    path = edited_model(starting_at("pelvis_tx", x + 0.09), starting_at("pelvis_ty", 0.95 + y + radius))
    clear, blocked = (play(make(difficulty=level, model_path=path), 3, 18, REST) for level in (0, 1))
    # Both fall freely at first. Then only the sphere can hold a heel up.
    assert blocked[4, :36] == pytest.approx(clear[4, :36], abs=1e-6)
    assert blocked[-1, 33] > clear[-1, 33] + 0.02
    assert np.array_equal(play(env, 3, 0)[0, 38:], [x, y, radius])


def test_courses_follow_their_distributions():
    rng = np.random.default_rng(0)
    assert draw_course(0, rng) == Course((), (1, 1))
    assert draw_course(1, rng).psoas == (1, 1)
    courses = [draw_course(2, rng) for _ in range(2000)]
    x, y, radius = np.array([course.obstacles for course in courses]).T
    assert (np.diff(x, axis=0) > 0).all()
    assert (x.min(), x.max(), radius.min(), radius.mean()) == pytest.approx((1, 5, 0.05, 0.1), abs=0.005)
    assert ((y / radius).min(), (y / radius).max()) == pytest.approx((-0.25, 0.25), abs=0.005)
    psoas = np.array([course.psoas for course in courses])
    assert (psoas.mean(), psoas.std()) == pytest.approx((1, 0.1), abs=0.005)


def test_an_obstacle_is_next_until_it_is_wholly_behind():
    course = Course((Obstacle(1, 0.01, 0.25), Obstacle(3, 0, 0.5)))
    assert [course.next_obstacle(x) for x in (1.125, 1.5, 4)] == [(-0.125, 0.01, 0.25), (1.5, 0, 0.5), (100, 0, 0)]


def test_a_weak_psoas_lifts_its_leg_less():
    action = np.full(18, 0.05)
    action[[3, 12]] = 1
    even, uneven = (play(make(difficulty=level), 3, 8, action)[-1] for level in (1, 2))
    assert uneven[36] < uneven[37] - 0.2
    assert even[6] == pytest.approx(even[9], abs=1e-4)
    assert uneven[6] < uneven[9] - 0.01


def test_an_episode_pays_for_distance_and_ends_with_a_fall():
    env = make()
    before = env.reset(seed=0)[0]
    assert before[[0, 1, 2, 36, 37, 38, 39, 40]] == pytest.approx([-0.05, 0, 0.91, 1, 1, 100, 0, 0])
    fines = []
    for _ in range(200):
        after, reward, terminated, truncated, info = env.step(OPENING_ACTION)
        fines.append(after[1] - before[1] - reward)
        assert (terminated, truncated, "distance" in info) == (after[2] < 0.65, False, terminated)
        assert after[24:26] == pytest.approx(after[1:3])
        before = after
        if terminated:
            break
    assert info["distance"] == info["x_position"] == after[1] == pytest.approx(0.5, abs=0.03)
    assert 0 <= min(fines) < 1e-6 < max(fines) < 1e-3


def test_the_last_step_reports_the_distance(monkeypatch):
    monkeypatch.setattr("ars.tasks.muscle_run.env._MAX_STEPS", 3)
    env = make()
    play(env, 0, 2)
    observation, _, terminated, truncated, info = env.step(REST)
    assert (terminated, truncated, info["distance"], info["integrator_failed"]) == (False, True, observation[1], False)


def test_features_are_relative_but_the_shaped_reward_is_not():
    raw = play(make(difficulty=1), 0, 6)
    env = make(difficulty=1, features=True)
    assert not play(env, 0, 5)[0, 41:].any()
    features, _, _, _, info = env.step(OPENING_ACTION)
    before, now = raw[-2:]
    assert features[[1, 4, 18, 19, 23]] == pytest.approx(
        [now[1] - now[18], now[4] - now[20], 0, now[19], now[23] - now[19]]
    )
    assert features[42] == pytest.approx((now[23] - before[23]) * 100 - now[21])
    assert features[55:] == pytest.approx([(before[1] - now[1]) * 100, 0, 0])
    assert SHAPINGS["muscle-run"](features, OPENING_ACTION, 0.0, info) == now[4] != features[4]


@pytest.mark.parametrize(("height", "head", "expected"), [(0.9, 5.2, 2), (0.7, 5, 1.95), (0.7, 4.7, 1.9)])
def test_shaped_reward_fines_crouching_and_leaning(height, head, expected):
    raw = np.zeros(41)
    raw[[1, 2, 4, 22]] = 5, height, 2, head
    assert shaped_reward(raw) == pytest.approx(expected)


@pytest.mark.parametrize("integrator", ["default", "euler"])
def test_an_integrator_failure_ends_only_the_episode(integrator, capfd):
    env = make(integrator=integrator, model_path=edited_model(("<gravity>[^<]*", "<gravity>0 -1e150 0")))
    for _ in range(2):
        start = env.reset(seed=0)[0]
        observation, reward, terminated, truncated, info = env.step(REST)
        assert (reward, terminated, truncated, info["integrator_failed"]) == (0, False, True, True)
        assert np.array_equal(observation, start)
    assert capfd.readouterr() == ("", "")


def test_actions_are_checked_and_clipped():
    env = make()
    assert np.array_equal(play(env, 0, 2, [7, -7] * 9), play(env, 0, 2, [1, 0] * 9))
    assert env.step([math.nan] * 18)[3]
    with pytest.raises(InputError, match="18 excitations"):
        env.step([0.5])


def test_integrators_differ_a_little():
    settings = [{"integrator": "default"}, {}, {"accuracy": 1e-4}]
    exact, rough, fine = (play(make(**kwargs), 0, 5)[-1, 6:12] for kwargs in settings)
    assert 0 < abs(fine - exact).max() < abs(rough - exact).max() < 0.05


def test_frames_show_the_obstacle_where_it_is():
    env = make(difficulty=1, render_mode="rgb_array")
    x = env.reset(seed=3)[0][38]
    frame = env.render()
    assert (frame.shape, frame.dtype, env.metadata["render_fps"]) == ((400, 640, 3), np.uint8, 100)
    rows, columns = np.nonzero((frame == (0xE0, 0x8A, 0x2E)).all(axis=2))
    assert columns[rows == rows.min()].mean() == pytest.approx(320 + 170 * x, abs=2)
    play(env, 3, 5)
    assert not np.array_equal(env.render(), frame)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("difficulty", 3),
        ("difficulty", True),
        ("integrator", "rk4"),
        ("accuracy", 0),
        ("features", "no"),
        ("render_mode", "human"),
        ("model_path", "absent.osim"),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(InputError, match=name):
        make(**{name: value})


def test_other_files_are_refused():
    Path("notes.osim").write_text("no model")
    for path in ("notes.osim", edited_model(('name="soleus_l"', 'name="calf"'))):
        with pytest.raises(InputError, match="is not the runner's model"):
            make(model_path=path)


def test_missing_packages_name_the_extra(monkeypatch):
    monkeypatch.setattr(model.metadata, "distributions", lambda name: [])
    with pytest.raises(InputError, match=r"osim-rl.*\[opensim\].*model_path"):
        make()
    model.load_opensim.cache_clear()
    monkeypatch.setitem(sys.modules, "opensim", None)
    with pytest.raises(InputError, match="needs the `opensim` extra"):
        make()


def test_it_leaves_no_trace():
    script = """
import os, sys
from ars.tasks.muscle_run import MuscleRunEnv
before = os.environ["PATH"], os.environ.get("LD_LIBRARY_PATH")
env = MuscleRunEnv(difficulty=2)
env.reset()
env.step([0.05] * 18)
assert before == (os.environ["PATH"], os.environ.get("LD_LIBRARY_PATH")) and "osim" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr, os.listdir()) == (0, "", "", [])


def test_ars_trains_on_it_and_reports_the_unshaped_return():
    settings = {
        "env_kwargs": {"integrator": "euler", "difficulty": 2, "features": True},
        "directions": 2,
        "top": 2,  # With one direction, only the sign of a difference would count.
        "iterations": 1,
        "episode_length": 6,
        "eval_episodes": 1,
        "seed": 0,
    }
    shaped = ars.train(ENV, workers=2, shaping="muscle-run", **settings)
    plain = ars.train(ENV, workers=0, **settings)
    assert shaped.history[0]["timesteps"] == 24
    assert shaped.history[0]["train_return"] == plain.history[0]["train_return"] != 0
    assert not np.array_equal(shaped.policy.params, plain.policy.params)
    assert os.listdir() == []


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_ddpg_trains_on_it_from_its_preset(preset):
    settings = {"episode_length": 4, "opening_steps": 2, "warmup": 0, "iterations": 2, "eval_episodes": 1}
    run = ars.train("ars:MuscleRun-v0", "ddpg", preset=preset, workers=1, seed=0, **settings)
    assert (
        run.config["opening_action"] == OPENING_ACTION and run.config["recycle_every"] and run.config["episode_timeout"]
    )
    assert [(row["timesteps"], row["updates"]) for row in run.history] == [(8, 0), (16, 8)]
    assert run.policy.network.inputs == 58 and np.ptp(run.policy.act(run.policy.obs_mean)) > 0


def test_the_preset_gives_way_to_no_workers_and_keeps_its_features_beside_other_arguments():
    with ars.Trainer("ars:MuscleRun-v0", "ddpg", workers=0, env_kwargs={"difficulty": 2}) as trainer:
        config = trainer.result().config
    assert config["episode_timeout"] is None
    assert config["env_kwargs"] == {"features": True, "difficulty": 2}


def test_the_shaping_is_refused_on_another_environment():
    result = call_ars("train", "CartPole-v1", "--shaping", "muscle-run", "--iterations", 1, "--workers", 1, code=2)
    assert "ars:MuscleRun-v0" in result.stderr
