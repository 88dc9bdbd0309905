"""The handler that plays episodes before a camera. It lives in a process of its own."""

from __future__ import annotations

import contextlib
import inspect
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.chatter import silenced
from ars.engines.loop import LoopEngine
from ars.envs.building import BuiltEnv
from ars.envs.calls import replay_calls
from ars.envs.contract import GymSimulator
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout
from ars.viewing.bullet_camera import BulletCamera, is_bullet
from ars.viewing.camera import Camera
from ars.viewing.driving import Driver
from ars.viewing.mujoco_camera import MujocoCamera, is_mujoco
from ars.viewing.video import MOST_FPS, VideoError, VideoWriter, steps_per_frame
from ars.viewing.window import Window, WindowClosed
from ars.workers.spec import WorkerSpec

_WINDOW_FPS = 65.0
_MOST_SECONDS_UNDRAWN = 0.1


@dataclass(frozen=True)
class Screen:
    """Where the frames go."""

    video: Path | None  # None for a window.
    width: int | None = None
    most_fps: float | None = None
    niceness: int = 0
    drive: bool = False  # The keyboard steers.


class Filming:
    report = None

    def __init__(self, spec: WorkerSpec, screen: Screen) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Gymnasium starts all of pygame, and ALSA complains.
        if screen.video is not None:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        self._screen = screen
        self._built, self._camera = _staged(spec, screen)
        replay_calls(self._built.env, spec.calls, spec.shared_before_calls)
        self._driver = Driver(self._built.env) if screen.drive else None
        self._simulator = GymSimulator(self._built.env)
        # Bullet's window prints from a thread of its own, at any time.
        self._hush = silenced if isinstance(self._camera, BulletCamera) else contextlib.nullcontext
        with self._hush():
            # One frame now, so that whatever is missing shows before any work is done.
            self._simulator.reset(0)
            self._draw = self._camera.show
            if not self._camera.own_window:
                first = self._camera.frame()
                if screen.video is None:
                    self._draw = partial(self._show_in, Window(str(spec.source), first, screen.width))
        os.nice(screen.niceness)

    def _show_in(self, window: Window) -> None:
        window.add(self._camera.frame())
        if self._driver is not None:
            window.retitle(self._driver.follow(window.held))

    def __call__(self, rollout: Rollout, seeds: list[int]) -> list[Episodes] | VideoError:
        try:
            return self._film(rollout, seeds)
        except VideoError as error:
            return error  # If it were raised, it would be shown as a fault in the code, with a traceback.

    def _film(self, rollout: Rollout, seeds: list[int]) -> list[Episodes]:
        """One entry for each episode that was played to its end, which is fewer if the window is closed."""
        screen, camera, writer = self._screen, self._camera, None
        most_fps = _WINDOW_FPS if screen.video is None else MOST_FPS[screen.video.suffix]
        stride = steps_per_frame(camera.step_seconds, min(most_fps, screen.most_fps or most_fps))
        if screen.video is None:
            shoot = _in_real_time(self._draw, stride * camera.step_seconds)
        else:
            writer = video = VideoWriter(screen.video, stride * camera.step_seconds, screen.width)

            def shoot() -> None:
                video.add(camera.frame())

        engine = LoopEngine(_Watched(self._simulator, camera, stride, shoot), rollout.policy.observations)
        played = []
        with self._hush():
            try:
                for seed in seeds:
                    played.append(engine.run(rollout, rollout.policy.params[None], np.array([seed]), None))
            except Exception as error:
                # Bullet's window takes the simulator with it.
                gone = isinstance(camera, BulletCamera) and not camera.core._p.isConnected()
                if not (isinstance(error, WindowClosed) or gone):
                    raise
        if writer is not None:
            writer.finish()
        return played

    def close(self) -> None:
        with self._hush():
            self._built.close()


class _Watched:
    """A simulator that has its picture taken at every `stride`-th state."""

    def __init__(self, simulator: GymSimulator, camera: Camera, stride: int, shoot: Callable[[], None]) -> None:
        self._simulator, self._camera, self._stride, self._shoot = simulator, camera, stride, shoot
        self._states = 0

    def reset(self, seed: int) -> Any:
        self._camera.before_reset()
        return self._seen(self._simulator.reset(seed))

    def step(self, action: Any) -> Any:
        return self._seen(self._simulator.step(action))

    def _seen(self, result: Any) -> Any:
        if self._states % self._stride == 0:
            self._shoot()
        self._states += 1
        return result


def _in_real_time(draw: Callable[[], None], frame_seconds: float) -> Callable[[], None]:
    """`draw`, made to wait for each frame's moment, and to skip the frames that it is too late for."""
    due, drawn = time.monotonic(), float("-inf")

    def paced() -> None:
        nonlocal due, drawn
        now = time.monotonic()
        if now < due + frame_seconds or now - drawn > _MOST_SECONDS_UNDRAWN:
            time.sleep(max(0.0, due - now))
            draw()
            drawn = time.monotonic()
        due = max(due, now - 1.0) + frame_seconds

    return paced


def _staged(spec: WorkerSpec, screen: Screen) -> tuple[BuiltEnv, Camera]:
    """The evaluation environment, built so that it can be seen, and its camera."""
    kwargs = spec.env_kwargs | spec.eval_env_kwargs
    built, window = spec.build(kwargs), screen.video is None
    if is_bullet(built.env):
        return built, BulletCamera(built.env, window, screen.width)
    if is_mujoco(built.env):
        return built, MujocoCamera(built.env, screen.width, kwargs)
    core = getattr(built.env, "unwrapped", built.env)
    modes = getattr(built.env, "metadata", {}).get("render_modes", ())
    mode = "human" if window and "human" in modes and "rgb_array" not in modes else "rgb_array"
    if getattr(core, "render_mode", None) != mode:
        maker = spec.source.load()
        if _takes_render_mode(maker if callable(maker) else type(core)):
            built.close()
            built = spec.build(kwargs | {"render_mode": mode})
        else:  # Such as a lambda. Most environments look at the attribute only when they draw.
            with contextlib.suppress(AttributeError):
                core.render_mode = mode
    return built, Camera(built.env, own_window=mode == "human")


def _takes_render_mode(maker: Callable[..., Any]) -> bool:
    try:
        return "render_mode" in inspect.signature(maker).parameters
    except (TypeError, ValueError):  # Compiled code may have no signature.
        return False
