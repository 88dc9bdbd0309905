"""What watches a run without touching it: the window, the videos, TensorBoard and trackers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from ars.common.errors import InputError
from ars.common.messages import note, warn
from ars.common.options import flag
from ars.config.settings import Settings
from ars.policy.core import Policy
from ars.rollout.jobs import Rollout
from ars.runs.journal import Journal
from ars.runs.metrics import Row
from ars.tracking.sender import Sender
from ars.tracking.tensorboard import TensorBoardLog
from ars.viewing.projector import Projector
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

OBSERVER_SETTINGS = ("render", "movie", "tensorboard", "track")
VIDEOS = "videos"

_RECORDER_NICENESS = 5  # Where cores are short, the workers come first.
_MOVIE_FPS = 35.0


class _Observer(Protocol):
    def update(self, settings: Settings, policy: Policy, row: Row, folder: Path) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None: ...


class Observers:
    """One that cannot work is refused at the start. Later, an observer that fails is dropped with a warning."""

    def __init__(
        self, settings: Settings, workers: WorkerGroup, journal: Callable[[], Journal], has_folder: bool
    ) -> None:
        """`journal` gives the run's present one, since a folder is made only once the observers are known to work."""
        self._journal = journal
        self._workdir = Path.cwd()  # The user's code may change the working folder.
        self._active: dict[str, _Observer] = {}
        for name in ("movie", "tensorboard", "track"):
            if getattr(settings, name) and not has_folder:
                raise InputError(f"{name}= writes into the run folder, and this run has none. Give logdir= too.")
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)
            if settings.tensorboard:
                self._active["tensorboard"] = TensorBoardLog(lambda: journal().rows())
            for tracker in settings.track:
                self._active[f"track {tracker}"] = Sender(tracker, lambda: journal().rows())
            if settings.render:
                self._active["render"] = _Replays(Projector(workers.spec, None), workers.horizon(evaluation=True))
            if settings.movie:
                recorder = Projector(workers.spec, ".mp4", fps=_MOVIE_FPS, niceness=_RECORDER_NICENESS)
                self._active["movie"] = _Replays(recorder, workers.horizon(evaluation=True))
            on_error.pop_all()

    def update(self, settings: Settings, policy: Policy, row: Row) -> None:
        if self._active:
            folder = self._workdir / (self._journal().path or "")
            self._each(lambda observer: observer.update(settings, policy, row, folder))

    def finish(self) -> None:
        """Wait for what is under way, once the run has met its budget."""
        self._each(lambda observer: observer.finish())

    def close(self) -> None:
        for name in list(self._active):
            self._drop(name)

    def rewind(self) -> None:
        """TensorBoard's log opens again with the next row, and voids the points that the run has taken back."""
        if "tensorboard" in self._active:
            self._active["tensorboard"].close()

    def _each(self, call: Callable[[_Observer], None]) -> None:
        for name, observer in list(self._active.items()):
            try:
                call(observer)
            except Exception as error:
                warn(f"{flag(name)} has stopped, and training is not affected: {error}")
                self._drop(name)

    def _drop(self, name: str) -> None:
        with contextlib.suppress(OSError):
            self._active.pop(name).close()


class _Replays:
    """Replays each evaluation's first episode. Training never waits: while one plays, only the newest is queued."""

    def __init__(self, projector: Projector, horizon: int) -> None:
        self._projector, self._horizon = projector, horizon
        self._queued: tuple[Rollout, list[int], Path] | None = None
        self._path = Path()
        self._quiet = False

    def update(self, settings: Settings, policy: Policy, row: Row, folder: Path) -> None:
        self._quiet = settings.quiet
        if "eval_return" in row:
            seeds = reset_seeds(stream(settings.seed, Purpose.EVALUATION, row["iteration"]), settings.eval_episodes)
            path = folder / VIDEOS / f"iteration-{row['iteration']:06}.mp4"
            self._queued = Rollout(policy, self._horizon, evaluation=True), seeds[:1].tolist(), path
        self._advance(wait=False)

    def finish(self) -> None:
        if self._projector.busy and not self._quiet:
            note(f"{'Recording' if self._projector.video else 'Showing'} the last evaluation. Ctrl-C skips it.")
        while self._projector.busy:
            self._advance(wait=True)

    def close(self) -> None:
        self._projector.close()

    def _advance(self, wait: bool) -> None:
        projector = self._projector
        if projector.busy:
            played = projector.result(wait)
            if played is None:
                return
            if not played:
                raise EOFError("its window was closed.")
            if projector.video is not None:
                self._path.parent.mkdir(exist_ok=True)
                projector.save(self._path)
        if self._queued is not None:
            (rollout, seeds, self._path), self._queued = self._queued, None
            projector.start(rollout, seeds)
