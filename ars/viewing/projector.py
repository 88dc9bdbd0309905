"""A process that shows or records episodes, so that no graphics library can stall or crash its caller."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from ars.common.errors import InputError, RunError
from ars.common.files import atomic_write
from ars.pool.protocol import Builder, Fault
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout
from ars.viewing.filming import Filming, Screen
from ars.viewing.mujoco_camera import working_opengl
from ars.viewing.video import VideoError, ffmpeg_program
from ars.viewing.window import NO_WINDOW_FIX, has_display
from ars.workers.spec import WorkerSpec


class Projector:
    """`suffix` is a video's, or None for a window. Once this is made, the environment has drawn a frame."""

    def __init__(
        self,
        spec: WorkerSpec,
        suffix: str | None,
        width: int | None = None,
        fps: float | None = None,
        niceness: int = 0,
        drive: bool = False,
    ) -> None:
        from ars.pool.pipes import PipeBackend  # It needs POSIX, which training without a picture does not.

        if suffix is not None:
            ffmpeg_program()
        elif not has_display():
            raise InputError(f"there is no display to open a window on (DISPLAY is not set). {NO_WINDOW_FIX}")
        self.video: Path | None = None  # The last recording, until the next one starts.
        self.busy = True
        with contextlib.ExitStack() as resources:
            if suffix is not None:
                try:
                    scratch = tempfile.TemporaryDirectory(prefix="ars-video-", ignore_cleanup_errors=True)
                except OSError as error:
                    raise VideoError("the temporary folder", error) from None
                self.video = Path(resources.enter_context(scratch)) / f"video{suffix}"
            self._backend = resources.enter_context(contextlib.closing(PipeBackend(1)))
            try:
                self._open(partial(Filming, spec, Screen(self.video, width, fps, niceness, drive)))
            except RunError as error:
                if suffix is not None:
                    raise
                # Bullet ends its process when the display does not answer.
                raise InputError(f"no window can be opened: {error}\n{NO_WINDOW_FIX}") from None
            self._resources = resources.pop_all()

    def start(self, rollout: Rollout, seeds: list[int]) -> None:
        self.busy = True
        self._backend.send(0, rollout, seeds)

    def result(self, wait: bool = True) -> list[Episodes] | None:
        """The episodes that were played to their end, or None if they are still going."""
        return self._reply(wait)

    def save(self, path: Path) -> None:
        assert self.video is not None
        with atomic_write(path) as file, open(self.video, "rb") as recording:
            shutil.copyfileobj(recording, file)

    def close(self) -> None:
        with self._resources:
            self._backend.stop([0], gently=not self.busy)

    def _open(self, builder: Builder) -> None:
        self._backend.start(0, builder)
        try:
            self._reply(wait=True)
        except (InputError, RunError) as error:
            # Users' code may draw with MuJoCo anywhere inside, and MuJoCo picks its OpenGL when it is imported.
            if "mujoco" not in str(error).lower() or not importlib.util.find_spec("mujoco"):
                raise
            chosen, opengl = os.environ.get("MUJOCO_GL"), working_opengl()
            if chosen:
                raise
            self._backend.stop([0], gently=False)
            os.environ["MUJOCO_GL"] = opengl
            try:
                self._backend.start(0, builder)
            finally:
                del os.environ["MUJOCO_GL"]
            self._reply(wait=True)

    def _reply(self, wait: bool) -> Any:
        replies = self._backend.receive(None if wait else 0)
        if not replies:
            return None
        self.busy = False
        value = replies[0][1].value
        if isinstance(value, VideoError):
            raise value
        if not isinstance(value, Fault):
            return value
        if value.bad_input:
            raise InputError(value.cause)
        raise RunError(f"the process that draws the environment {value.cause}.\n{value.traceback}".strip())
