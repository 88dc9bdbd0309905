import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import HELPERS, ROOT, metrics, policy_bytes, run_ars, start_ars, wait_for_rows
from sweep_envs import Aim

import ars
from ars.sweeps import dispatch
from ars.sweeps.api import sweep
from ars.sweeps.result import Sweep
from ars.sweeps.settings import SweepSettings

AIM = f"{HELPERS}/sweep_envs.py:Aim"
SMALL = {"engine": "gym", "directions": 4, "iterations": 8, "quiet": True}


def trained_alone(seed, **settings):
    return ars.train(Aim, seed=seed, workers=0, **SMALL | settings).policy.params


def test_the_command_makes_ordinary_runs_whose_scores_eval_repeats():
    result = run_ars("sweep", "CartPole-v1", "--seeds", "0-2", "--iterations", 3, "--workers", 2)
    folder = Path("runs/CartPole-v1_sweep_1")
    assert "scored" in result.stderr and "scored" not in result.stdout
    assert "of 3 (" in result.stdout and "at 475" in result.stdout
    score = json.loads((folder / "sweep.json").read_text())["runs"]["seed-2"]["score"]
    assert ars.evaluate(folder / "seed-2", episodes=100, workers=0).mean == score
    assert ars.load_run(folder / "seed-2").config["workers"] is None
    ars.resume(folder / "seed-2", iterations=5, workers=0)
    ars.train("CartPole-v1", seed=2, iterations=5, workers=0, logdir="alone")
    assert policy_bytes(folder / "seed-2") == policy_bytes("alone")


def test_the_statistics_count_a_failed_seed_as_no_success():
    result = Sweep({}, {0: 1.0, 1: 2.0, 2: 4.0, 3: 9.0}, {4: "boom"}, 4.0, None)
    assert (result.median, result.quartiles, result.success_rate) == (3.0, (1.75, 5.25), 0.4)
    assert "success 2 of 5 (40%) at 4" in str(result) and "seed 4 failed: boom" in str(result)


def test_the_target_judges_and_stops_no_run():
    result = sweep(Aim, seeds=[0, 1], target=-100, eval_every=1, workers=0, **SMALL)
    assert result.success_rate == 1 and [len(run.history) for run in result.runs.values()] == [8, 8]
    assert sweep(Aim, seeds=[0], target=1, eval_every=0, workers=0, **SMALL).success_rate == 0
    assert sweep(Aim, seeds=[0], workers=0, **SMALL).success_rate is None
    assert os.listdir() == []


def test_an_unguarded_script_may_define_its_environment():
    source = (HELPERS / "sweep_envs.py").read_text()
    Path("script.py").write_text(
        f"{source}\nimport ars\nfrom ars.sweeps.api import sweep\n"
        "import gymnasium; gymnasium.register('Aim-v0', Aim)\n"
        f"result = sweep('Aim-v0', seeds=range(2), workers=3, **{SMALL})\n"
        "policy = result.runs[1].policy\n"
        "assert ars.evaluate(policy, episodes=100, workers=0).mean == result.scores[1]\n"
        "print(policy.params.tolist())\n"
    )
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == trained_alone(1).tolist()
    assert os.listdir() == ["script.py"]


def test_a_runs_config_finds_its_environment_from_another_folder(monkeypatch):
    Path("task.py").write_text((HELPERS / "sweep_envs.py").read_text())
    alone = ars.train("task.py:Aim", seed=1, workers=1, logdir="run", **SMALL)
    monkeypatch.chdir("run")
    result = sweep(config="config.json", seeds=[1], final_episodes=1)
    assert np.array_equal(result.runs[1].policy.params, alone.policy.params)


def test_each_run_records_its_closing_evaluation():
    pytest.importorskip("imageio_ffmpeg")
    settings = SMALL | {"iterations": 1, "episode_length": 3, "workers": 0}
    sweep("ars:ContinuousCartPole-v0", seeds=[0], movie=True, logdir="s", **settings)
    assert os.listdir("s/seed-0/videos") == ["iteration-000001.mp4"]


def test_the_last_run_takes_the_free_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(dispatch, "_SECONDS_TO_START_WORKERS", 0.0)
    settings = SMALL | {"env_kwargs": {"pause": 0.03, "pids": str(tmp_path)}, "final_episodes": 2}
    result = sweep(AIM, seeds="0-2", workers=2, **settings)
    assert len(os.listdir()) >= 4, "two processes side by side, and then two workers for the last run"
    assert np.array_equal(result.runs[2].policy.params, trained_alone(2))


@pytest.mark.parametrize(
    ("number", "code", "workers"),
    [
        (signal.SIGINT, 130, 2),
        (signal.SIGTERM, 143, 2),
        (signal.SIGKILL, -9, 3),
        (signal.SIGTERM, 143, 0),
    ],
)
def test_the_same_command_continues_after_a_signal(number, code, workers):
    slow = {"engine": "gym", "directions": 4, "iterations": 30, "env_kwargs": {"pause": 0.003}}
    flags = ["--directions", 4, "--iterations", 30, "--env-kwargs", '{"pause": 0.003}', "--workers", workers]
    flags += ["--engine", "gym"]
    process = start_ars("sweep", AIM, "--seeds", "0-1", "--logdir", "s", *flags)
    wait_for_rows("s/seed-0", 3)
    with pytest.raises(ars.InputError, match="in use by another sweep"):
        sweep(AIM, seeds="0-1", logdir="s", **slow)
    process.send_signal(number)
    out, err = process.communicate()
    assert (process.returncode, out) == (code, "") and "Traceback" not in err
    assert number == signal.SIGKILL or err.endswith("give the same command with --logdir s\n")
    result = sweep(AIM, seeds="0-1", logdir="s", workers=0, **slow)
    assert np.array_equal(result.runs[0].policy.params, trained_alone(0, iterations=30))
    assert [row["iteration"] for row in metrics("s/seed-0")] == list(range(1, 31))


def test_more_seeds_extend_a_sweep_and_another_setting_is_refused():
    first = sweep(Aim, seeds=[0], logdir="s", workers=0, **SMALL)
    written = os.stat("s/seed-0/state.npz").st_mtime_ns
    with pytest.raises(ars.InputError, match=r"noise was 0\.1, and is now 0\.5"):
        sweep(Aim, seeds=[0], logdir="s", noise=0.5, **SMALL)
    with pytest.raises(ars.InputError, match="holds a sweep over seeds"):
        sweep(Aim, trials=2, logdir="s", **SMALL)
    second = sweep(Aim, seeds=[0, 1], logdir="s", workers=0, target=-3, **SMALL)
    assert second.scores.keys() == {0, 1} and second.scores[0] == first.scores[0]
    assert os.stat("s/seed-0/state.npz").st_mtime_ns == written


def test_a_crash_changes_nothing(tmp_path):
    kwargs = {"crash_once": str(tmp_path / "crashed")}
    result = sweep(AIM, seeds=[0], workers=1, env_kwargs=kwargs, logdir="s", **SMALL)
    assert Path("crashed").exists()
    assert np.array_equal(result.runs[0].policy.params, trained_alone(0))


def test_a_failed_run_is_reported_and_tried_again_next_time():
    settings = SMALL | {"logdir": "s", "workers": 0, "env_kwargs": {"fails_while": "unplugged"}, "target": -100}
    sweep(Aim, seeds=[0], **settings)
    Path("unplugged").touch()
    result = sweep(Aim, seeds=[0, 1], **settings)
    assert result.success_rate == 0.5 and "the rig is unplugged" in result.failures[1]
    with pytest.raises(ars.RunError, match=r"no run finished\. seed-1 failed"):
        sweep(Aim, seeds=[1], **settings)
    Path("unplugged").unlink()
    assert sweep(Aim, seeds=[0, 1], **settings).success_rate == 1


@pytest.mark.parametrize(
    ("text", "seeds"), [("0-3", (0, 1, 2, 3)), ("7, 1 - 2,7", (7, 1, 2)), (5, (5,)), (np.arange(2), (0, 1))]
)
def test_ways_to_give_seeds(text, seeds):
    assert SweepSettings(seeds=text).seeds == seeds


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "say what to sweep"),
        *(({"seeds": seeds}, "such as 0-9") for seeds in ("9-0", "-1", "a", [], "0-1e15", range(10**15))),
        ({"seeds": "0-1", "seed": 3}, "Leave --seed out"),
        ({"seeds": "0-1", "space": "x.toml"}, "needs --trials"),
        ({"seeds": "0-1", "nosie": 1}, "Did you mean noise"),
        ({"seeds": "0-1", "env_kwargs": {"paws": 1}}, "does not take 'paws'"),
    ],
)
def test_bad_input_leaves_nothing_behind(keywords, message):
    with pytest.raises(ars.InputError, match=message):
        sweep(Aim, logdir="s", workers=0, **keywords)
    assert os.listdir() == []


@pytest.mark.parametrize(("name", "message"), [("notes.txt", "holds other files"), ("sweep.json", "is damaged")])
def test_a_folder_that_is_not_ours_is_left_alone(name, message):
    Path(name).write_text("[1]")
    with pytest.raises(ars.InputError, match=message):
        sweep(Aim, seeds=[0], logdir=".")
    assert Path(name).read_text() == "[1]"


def test_a_replaced_starting_policy_is_another_setting():
    ars.train(Aim, seed=0, workers=0, **SMALL).policy.save("start.npy")
    sweep(AIM, seeds=[0], policy="start.npy", logdir="sweep", workers=0, **SMALL)
    ars.train(Aim, seed=1, workers=0, **SMALL).policy.save("start.npy")
    with pytest.raises(ars.InputError, match="starting policy's checksum was"):
        sweep(AIM, seeds=[0, 1], policy="start.npy", logdir="sweep", workers=0, **SMALL)


def test_a_score_is_called_old_once_its_run_has_trained_on(capsys):
    sweep(AIM, seeds=[0], logdir="sweep", workers=0, **SMALL)
    assert "outside the sweep" not in capsys.readouterr().err
    ars.resume("sweep/seed-0", iterations=9, workers=0)
    sweep(AIM, seeds=[0], logdir="sweep", workers=0, **SMALL)
    assert "The score shown is from step 320." in capsys.readouterr().err


def test_a_sweep_of_format_version_1_goes_on():
    shutil.copytree(ROOT / "tests" / "fixtures" / "sweep-format-1", "sweep")
    setting = {"preset": "none", "engine": "gym", "directions": 2, "iterations": 2, "eval_episodes": 1}
    before = Path("sweep/seed-0/metrics.jsonl").read_bytes()
    result = sweep("Pendulum-v1", seeds=[0, 1], final_episodes=2, logdir="sweep", workers=0, **setting)
    assert result.scores.keys() == {0, 1} and result.scores[0] == -973.7502599619788
    assert Path("sweep/seed-0/metrics.jsonl").read_bytes() == before


def test_runs_on_the_twin_get_the_score_of_ars_eval():
    settings = {"preset": "none", "directions": 2, "iterations": 1, "episode_length": 20, "eval_episodes": 1}
    result = ars.sweep("HopperBulletEnv-v0", seeds=[0], final_episodes=2, workers=1, log_info="progress", **settings)
    run = result.runs[0]
    assert run.config["engine_used"] == "twin" and run.history[-1]["info_progress"] is not None
    assert run.history[-1]["eval_info_progress"] is not None
    assert result.scores[0] == ars.evaluate(run, episodes=2, engine="gym", workers=0).mean
