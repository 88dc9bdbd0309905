"""Watching a saved policy."""

from __future__ import annotations

import base64
import contextlib
import html
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ars.api.evaluate import EPISODES, SEED, Evaluation
from ars.common.destinations import destination
from ars.common.errors import InputError
from ars.common.messages import in_notebook, note
from ars.common.options import Option, Setting
from ars.config.settings import Settings
from ars.config.signatures import showing_settings
from ars.engines.selection import GYM
from ars.envs.naming import EnvLike
from ars.policy.statistics import STATISTICS_SETTINGS
from ars.rollout.jobs import Rollout
from ars.runs.inputs import files_behind
from ars.runs.loading import PolicyLike, open_to_play, playable, spec_for
from ars.viewing.driving import HELP
from ars.viewing.projector import Projector
from ars.viewing.video import MOST_FPS
from ars.workers.group import WorkerGroup

PLAY_EPISODES = replace(EPISODES, default=1)
WIDTH = Setting(
    "width",
    None,
    "int",
    True,
    Option(
        "The picture's width in pixels (default: the environment's; 480 on Bullet and MuJoCo).", least=16, most=4096
    ),
)
FPS = Setting(
    "fps", None, "float", True, Option("Drop frames to stay within this rate. The speed stays true.", least=0.01)
)
PLAY_SETTINGS = (
    "env_kwargs", "wrapper", "episode_length", "hidden", "activation", "bias", "controller", *STATISTICS_SETTINGS,
)  # fmt: skip

_MOST_INLINE_BYTES = 20 * 2**20
_DRIVES, _DRIVE_STEPS = 1000, 100_000


@dataclass(frozen=True, repr=False)
class Playback(Evaluation):
    """The episodes that were shown. A notebook displays their video."""

    video: Path | None = None
    _content: bytes = field(default=b"", compare=False)

    def __repr__(self) -> str:
        score = f"return {self.mean:.2f} over {len(self.returns)} episodes" if self.returns else "no whole episode"
        return f"<Playback, {score}{f', in {self.video}' if self.video else ''}>"

    def _repr_html_(self) -> str | None:
        if not self._content:
            return None
        data = base64.b64encode(self._content).decode()
        player = f'<video controls autoplay loop muted src="data:video/mp4;base64,{data}"></video>'
        if self._content.startswith(b"GIF"):
            player = f'<img src="data:image/gif;base64,{data}">'
        return f"{player}<div>{html.escape(repr(self)[1:-1])}</div>"


@showing_settings(PLAY_SETTINGS)
def play(
    policy: PolicyLike,
    env: EnvLike | None = None,
    episodes: int = PLAY_EPISODES.default,
    seed: int = SEED.default,
    *,
    video: str | os.PathLike[str] | None = None,
    width: int | None = None,
    fps: float | None = None,
    best: bool = False,
    drive: bool = False,
    **settings: Any,
) -> Playback:
    """Show episodes in a window, or record them to `video`, an .mp4 or .gif. A notebook gets an inline video.

    `policy` is as in `evaluate`, and episode i is reset with `seed + i`. With `drive`, the keyboard steers a walking
    robot, which starts again after a fall, until the window is closed.
    """
    episodes, seed = PLAY_EPISODES.checked(episodes), SEED.checked(seed)
    width, fps = WIDTH.checked(width), FPS.checked(fps)
    if unknown := settings.keys() - set(PLAY_SETTINGS):
        raise InputError(f"play has no setting {unknown.pop()!r}. It takes {', '.join(PLAY_SETTINGS)}.")
    if drive:
        if video is not None or in_notebook():
            raise InputError(
                "--drive needs a window to take the keys from, so it works with no --video and in no notebook."
            )
        episodes, settings = (
            max(episodes, _DRIVES),
            settings | {"episode_length": settings.get("episode_length") or _DRIVE_STEPS},
        )
    checked = Settings(engine=GYM, **settings)
    path = None if video is None else destination(video, "--video", MOST_FPS, files_behind(policy, env, settings))
    suffix = path.suffix.lower() if path else ".mp4" if in_notebook() else None
    opened = open_to_play(policy, best, checked)
    spec = spec_for(opened, env, checked)
    with WorkerGroup(spec, workers=1) as workers:
        rollout = Rollout(playable(opened, workers, checked), workers.horizon(), evaluation=True)
    content = b""
    with contextlib.closing(Projector(spec, suffix, width, fps, drive=drive)) as projector:
        if drive:
            note(HELP)
        projector.start(rollout, list(range(seed, seed + episodes)))
        played = projector.result() or []
        if path is not None:
            projector.save(path)
        if projector.video and in_notebook() and (not path or projector.video.stat().st_size <= _MOST_INLINE_BYTES):
            content = projector.video.read_bytes()
    returns, lengths = [float(one.returns[0]) for one in played], [int(one.lengths[0]) for one in played]
    return Playback(returns, lengths, path, content)
