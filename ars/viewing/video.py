"""Frames to an mp4 or a GIF, through a pipe to ffmpeg, so that no video is ever held in memory."""

from __future__ import annotations

import contextlib
import math
import signal
import subprocess
from fractions import Fraction
from pathlib import Path

from ars.common.arrays import Array
from ars.common.errors import InputError, RunError, import_extra

# Browsers stretch any GIF delay below 20 ms to 100 ms.
MOST_FPS = {".mp4": 240.0, ".gif": 50.0}


class VideoError(RunError):
    def __init__(self, scratch: Path | str, cause: object) -> None:
        super().__init__(scratch, cause)

    def __str__(self) -> str:
        return (
            f"the video could not be written: {self.args[1]}. Check that ffmpeg works (IMAGEIO_FFMPEG_EXE names "
            f"another), and that {self.args[0]} has room (TMPDIR names another folder)."
        )


def ffmpeg_program() -> str:
    try:
        return import_extra("imageio_ffmpeg", "viz", "recording a video").get_ffmpeg_exe()
    except RuntimeError:
        raise InputError("recording a video needs ffmpeg. Install it, or name it in IMAGEIO_FFMPEG_EXE.") from None


def steps_per_frame(step_seconds: float, most_fps: float) -> int:
    return max(1, math.ceil(1 / (step_seconds * most_fps) - 1e-6))


class VideoWriter:
    """Writes `path`, and uses its folder as scratch space. Each frame lasts `frame_seconds`."""

    def __init__(self, path: Path, frame_seconds: float, width: int | None) -> None:
        self._path, self._width = path, width
        self._rate = 1 / Fraction(frame_seconds).limit_denominator(100_000)
        self._is_gif = path.suffix == ".gif"
        # A GIF's palette is chosen from all its frames, which wait on the disk without loss.
        self._stream = path.with_suffix(".nut") if self._is_gif else path
        self._log = path.with_suffix(".log")
        self._encoder: subprocess.Popen[bytes] | None = None
        self._shape: tuple[int, ...] = ()

    def add(self, frame: Array) -> None:
        if self._encoder is None:
            self._shape = frame.shape
            self._encoder = self._start(*self._encoding(), self._stream)
        if frame.shape != self._shape:
            raise InputError(f"the environment's frames changed from {self._shape} to {frame.shape}. Keep one size.")
        assert self._encoder.stdin is not None
        try:
            self._encoder.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self._await(self._encoder)
            raise self._failure("ffmpeg ended before the last frame") from None

    def finish(self) -> None:
        assert self._encoder is not None, "every episode has a first frame"
        self._await(self._encoder)
        if self._is_gif:
            palette = self._path.with_suffix(".png")
            self._await(self._start("-i", self._stream, "-vf", "palettegen=max_colors=128", palette))
            # ffmpeg rounds each frame's time, not its delay, to the format's 10 ms, so the errors do not add up.
            mapping = "paletteuse=dither=none:diff_mode=rectangle"
            self._await(self._start("-i", self._stream, "-i", palette, "-lavfi", mapping, self._path))
        if not (self._path.exists() and self._path.stat().st_size):
            raise self._failure("ffmpeg wrote nothing")

    def _encoding(self) -> list[str]:
        height, width, _ = self._shape
        wanted = self._width or width
        scale = f"scale={wanted}:{max(1, round(height * wanted / width))}:flags=area"
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -framerate {self._rate} -i -"
        if self._is_gif:
            return f"{source} -vf {scale} -c:v ffv1 -pix_fmt bgr0".split()
        even = "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # Players want yuv420p, whose sides must be even.
        codec = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -threads 1 -movflags +faststart"
        return f"{source} -vf {scale},format=rgb24,{even} {codec}".split()

    def _start(self, *words: str | Path) -> subprocess.Popen[bytes]:
        command = [ffmpeg_program(), "-y", "-loglevel", "error", *map(str, words)]
        try:
            with open(self._log, "wb") as log:
                return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, cause: object) -> VideoError:
        return VideoError(self._path.parents[1], cause)

    def _await(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        if code := process.wait():
            said = " ".join(self._log.read_text(errors="replace").split())[-300:] if self._log.exists() else ""
            ending = f"failed with code {code}" if code > 0 else f"was stopped ({signal.strsignal(-code)})"
            raise self._failure(f"ffmpeg {ending}" + f", saying {said!r}" * bool(said))
