import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, metrics, policy_bytes, run_ars, start_ars, wait_until
from visible_envs import Fader

import ars
from ars.api.play import play
from ars.tracking.tensorboard import _records
from ars.viewing.mujoco_camera import working_opengl

ffmpeg = pytest.importorskip("imageio_ffmpeg")
Image = pytest.importorskip("PIL.Image")

SMALL = {"directions": 2, "eval_episodes": 1, "workers": 0, "seed": 3, "engine": "gym", "quiet": True}


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def policy():
    return ars.train(Fader, iterations=1, **SMALL).policy


@pytest.fixture
def display(monkeypatch):
    if not shutil.which("Xvfb"):
        pytest.skip("a window needs Xvfb: apt-get install xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "320x240x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield
        server.terminate()


def read_video(path):
    reader = ffmpeg.read_frames(str(path))
    about = next(reader)
    return np.array([np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in reader]), about


def require_opengl():
    pytest.importorskip("mujoco")
    try:
        working_opengl()
    except ars.InputError as error:
        pytest.skip(str(error))


def weights_file(inputs, outputs):
    np.save("flat.npy", np.random.default_rng(0).normal(0, 0.1, inputs * outputs))
    return "flat.npy"


def test_an_mp4_has_every_step_of_the_episodes_that_evaluate_scores(policy):
    shown = play(policy, episodes=2, seed=7, video="out.mp4")
    assert shown.returns == ars.evaluate(policy, episodes=2, seed=7, workers=0).returns
    frames, about = read_video("out.mp4")
    assert (about["fps"], about["size"]) == (60, (46, 32))
    np.testing.assert_allclose(frames[:, 8, 8, 0], np.tile(2 * np.arange(100), 2), atol=5)


@pytest.mark.parametrize(("fps", "limit", "stride"), [(1 / 0.0165, None, 2), (30, None, 1), (125, 13, 10)])
def test_a_gif_drops_frames_and_keeps_the_time(policy, fps, limit, stride):
    play(policy, lambda: Fader(fps=fps), video="out.gif", width=90, fps=limit)
    delays, greys = [], []
    with Image.open("out.gif") as gif:
        assert gif.size == (90, 62) and gif.info["loop"] == 0
        for index in range(gif.n_frames):
            gif.seek(index)
            delays.append(gif.info["duration"])
            greys.append(gif.convert("L").getpixel((9, 9)))
    np.testing.assert_allclose(greys, 2 * np.arange(0, 100, stride), atol=2)
    assert min(delays) >= 20
    np.testing.assert_allclose(np.cumsum(delays), 1000 * stride / fps * np.arange(1, len(delays) + 1), atol=11)


@pytest.mark.parametrize(
    ("env", "inputs", "fps"), [("Pendulum-v1", 3, 20), ("InvertedPendulumBulletEnv-v0", 5, 1 / 0.0165)]
)
def test_stock_tasks_are_recorded_at_their_true_rate_in_silence(env, inputs, fps):
    ars.load(weights_file(inputs, 1), env).save("own.npy")
    result = run_ars("play", "own.npy", "--env", env, "--video", "out.mp4", "--width", 96, "--episode-length", 9)
    assert result.stderr == "" and result.stdout.splitlines()[1:] == ["Wrote out.mp4"]
    frames, about = read_video("out.mp4")
    assert about["fps"] == pytest.approx(fps, abs=0.01) and frames.shape[::2] == (10, 96) and frames[-1].std() > 5


@pytest.mark.parametrize(("maker", "inputs", "outputs"), [("distant_ant", 28, 8), ("distant_hopper", 11, 3)])
def test_far_from_the_origin_the_robot_and_a_floor_are_in_view(maker, inputs, outputs):
    if maker == "distant_hopper":
        require_opengl()
    task = {"env": f"visible_envs:{maker}", "episodes": 2, "env_kwargs": {"x": 300}, "episode_length": 30}
    shown = play(weights_file(inputs, outputs), video="out.mp4", width=128, fps=4, **task)
    assert shown.returns == ars.evaluate("flat.npy", workers=1, engine="gym", **task).returns
    last = read_video("out.mp4")[0][-1].astype(int)
    assert last[-20:, :30].std(axis=(0, 1)).max() > 10, "the floor is chequered"
    red, _, blue = last[25:75, 40:88].T
    assert (red - blue > 50).sum() > 15, "only the robot is reddish"


def test_without_opengl_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")  # Which cannot work without a display.
    with pytest.raises(ars.InputError, match="libosmesa6"):
        working_opengl()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no display.*--video"),
        ({"video": "out.avi"}, r"\.mp4 or \.gif"),
        ({"video": "out.gif", "width": 0}, "--width"),
        ({"video": "out.gif", "env_kwargs": {"fault": "blind"}}, "Fader gives no picture"),
    ],
)
def test_what_cannot_be_played_is_refused(policy, arguments, message):
    with pytest.raises(ars.InputError, match=message):
        play(policy, **arguments)
    assert not os.listdir()


def test_a_lone_policy_file_imports_nothing():
    ars.train("visible_envs:Fader", iterations=1, **SMALL).policy.save("lone.npy")
    with pytest.raises(ars.InputError, match="If you trust it"):
        play("lone.npy", video="out.gif")


def test_an_interrupted_recording_keeps_the_old_video(policy, tmp_path):
    policy.save("own.npy")
    Path("out.mp4").write_text("old")
    (scratch := tmp_path / "scratch").mkdir()
    places = {"TMPDIR": str(scratch), "PYTHONPATH": str(Path(__file__).parent)}
    words = ["--env", "visible_envs:Fader", "--env-kwargs", '{"fault": "stall"}', "--video", "out.mp4"]
    with start_ars("play", "own.npy", *words, env=os.environ | places) as process:
        wait_until(Path("stalled").exists)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", "Interrupted.\n")
    assert Path("out.mp4").read_text() == "old" and not os.listdir(scratch)


def test_closing_the_window_ends_the_show_and_not_the_training(policy, display, capfd):
    assert play(policy, episodes=1000, env_kwargs={"fault": "quit"}).returns == []
    assert len(ars.train(Fader, env_kwargs={"fault": "quit"}, iterations=2, render=True, **SMALL).history) == 2
    assert "its window was closed" in capfd.readouterr().err


def test_a_mujoco_window_shows_the_robot(display):
    from PIL import ImageGrab

    require_opengl()
    words = ["--env", "Hopper-v5", "--episodes", 10_000, "--width", 96]
    with start_ars("play", weights_file(11, 3), *words) as process:
        try:
            wait_until(lambda: np.ptp(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]).reduce(4)) > 50)
        finally:
            process.terminate()


@pytest.mark.parametrize("script", ["echo 'No space left on device' >&2; exit 1", None], ids=["fails", "is missing"])
def test_a_video_that_cannot_be_written_is_one_line_and_keeps_the_old_one(script, policy, monkeypatch, tmp_path):
    if script:
        Path("encoder").write_text(f"#!/bin/sh\n{script}")
        Path("encoder").chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "encoder"))
    Path("clip.gif").write_text("old")
    with pytest.raises(ars.RunError, match=r"^the video could not be written: .*No s(pace|uch file).*TMPDIR.*\Z"):
        play(policy, video="clip.gif")
    assert Path("clip.gif").read_text() == "old"


def read_events(folder):
    from tensorboardX.proto.event_pb2 import Event

    for path in sorted(Path(folder).iterdir()):
        content = path.read_bytes()
        while content:
            size = int.from_bytes(content[:8], "little")
            event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
            yield from ((value.tag, event.step, value.simple_value) for value in event.summary.value)


def test_watching_changes_nothing(display):
    pytest.importorskip("tensorboardX")
    common = SMALL | {"env": "visible_envs:Fader", "env_kwargs": {"fps": 200}, "eval_every": 2}
    ars.train(iterations=6, logdir="plain", **common)
    ars.train(iterations=4, logdir="seen", render=True, movie=True, tensorboard=True, **common)
    assert sorted(os.listdir("seen/videos")) == ["iteration-000002.mp4", "iteration-000004.mp4"]
    del os.environ["DISPLAY"]
    ars.resume("seen", iterations=6)
    assert policy_bytes("seen") == policy_bytes("plain")
    assert len(read_video("seen/videos/iteration-000006.mp4")[0]) == 17
    logged = [(step, value) for tag, step, value in read_events("seen/tensorboard") if tag == "train_return"]
    np.testing.assert_allclose(logged, [(row["timesteps"], row["train_return"]) for row in metrics("seen")], rtol=1e-6)


def test_training_does_not_wait_for_a_slow_recording():
    with ars.Trainer(Fader, env_kwargs={"fault": "stall", "fps": 30}, eval_every=1, logdir="run", **SMALL) as trainer:
        trainer.set(movie=True)
        for row in trainer.run(iterations=5):
            wait_until(Path("stalled").exists)
            if row["iteration"] == 5:
                Path("released").touch()
    assert sorted(os.listdir("run/videos")) == ["iteration-000001.mp4", "iteration-000005.mp4"]


def test_a_crash_while_recording_only_warns(capfd):
    run = ars.train(Fader, env_kwargs={"fault": "crash", "fps": 30}, iterations=2, movie=True, logdir="run", **SMALL)
    assert len(run.history) == 2
    assert "warning: --movie has stopped" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("settings", "missing", "message"),
    [
        ({"render": True}, None, "no display"),
        ({"movie": True}, "imageio_ffmpeg", "`viz` extra"),
        ({"movie": True, "logdir": None}, None, "Give logdir="),
        ({"movie": True, "env_kwargs": {"fault": "blind"}}, None, "gives no picture"),
        ({"tensorboard": True}, "tensorboardX.event_file_writer", "`tensorboard` extra"),
    ],
)
def test_what_cannot_be_watched_is_refused_before_training(settings, missing, message, monkeypatch):
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ars.InputError, match=message):
        ars.train(Fader, **SMALL | {"logdir": "run"} | settings)
    assert not os.listdir()


def test_a_resume_leaves_tensorboards_files_and_voids_only_the_rows_that_it_redoes():
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    ars.train(Fader, iterations=2, tensorboard=True, logdir="run", **SMALL)
    checkpoint = Path("run/state.npz").read_bytes()
    ars.resume("run", Fader, iterations=4)
    Path("run/state.npz").write_bytes(checkpoint)  # As after a kill.
    before = {path: path.read_bytes() for path in Path("run/tensorboard").iterdir()}
    steps = [row["timesteps"] for row in ars.resume("run", Fader, iterations=5).history]
    *earlier, newest = sorted(Path("run/tensorboard").iterdir())
    assert {path: path.read_bytes() for path in earlier} == before
    _, restart, *rows = map(events.Event.FromString, _records(newest.read_bytes()))
    assert (restart.session_log.status, restart.step) == (events.SessionLog.START, steps[1] + 1)
    assert [row.step for row in rows] == steps[2:]


@pytest.mark.parametrize("name", ["Nested", "OwnRenderer"])
def test_mujoco_inside_a_users_environment_is_filmed_with_no_display(name, monkeypatch):
    require_opengl()
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    np.savetxt("weights.txt", np.zeros(4))
    play("weights.txt", f"mujoco_envs:{name}", video="out.gif", episode_length=2)
    assert np.ptp(np.array(Image.open("out.gif").convert("RGB"))) > 50
    assert "MUJOCO_GL" not in os.environ


TYPIST = """
import pygame
import ars

class Typist(ars.Walking):
    model = {!r}
    keys = [(pygame.KEYDOWN, pygame.K_UP), (pygame.KEYDOWN, pygame.K_RIGHT), (pygame.KEYDOWN, pygame.K_LSHIFT),
            (pygame.KEYUP, pygame.K_UP), (pygame.KEYDOWN, pygame.K_ESCAPE)]
    last = None

    def info(self, state):
        command = state.drawn["command"].round(3).tolist()
        if pygame.display.get_init() and command != self.last:  # Each key waits for the last one's effect.
            self.last, (kind, key) = command, self.keys.pop(0)
            with open("commands", "a") as file:
                print(*command, file=file)
            pygame.event.post(pygame.event.Event(kind, key=key))
        return {{}}
"""


def test_the_keyboard_steers_a_walking_robot_and_nothing_else(policy, display):
    require_opengl()
    Path("typist.py").write_text(TYPIST.format(str(ROOT / "examples/pup.xml")))
    np.savetxt("still.txt", np.zeros(41 * 12))
    play("still.txt", "typist.py:Typist", drive=True, width=32, env_kwargs={"forward": "-1:0.5", "turn": "-1:2"})
    expected = [[0, 0, 0], [0.3, 0, 0], [0.3, 0, -0.6], [0.5, 0, -1], [0, 0, -1]]
    assert np.loadtxt("commands").tolist() == expected
    with pytest.raises(ars.InputError, match="--drive steers a walking robot"):
        play(policy, drive=True)
    with pytest.raises(ars.InputError, match="--drive needs a window"):
        play(policy, drive=True, video="out.mp4")
