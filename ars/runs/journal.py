"""Where a run's rows and checkpoints go: to a run folder, or only to memory."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterable
from pathlib import Path

from ars.runs.checkpoint import Checkpoint
from ars.runs.folder import RunFolder
from ars.runs.manifest import Manifest
from ars.runs.metrics import Row, read_rows

# Checkpoints come as often as they can while taking a fiftieth of the time, within these bounds.
_LEAST_SECONDS_BETWEEN_SAVES = 2.0
_MOST_SECONDS_BETWEEN_SAVES = 15.0
_TIME_PER_TIME_SAVING = 50


class Journal:
    def __init__(self) -> None:
        self._folder: RunFolder | None = None
        self._lines = bytearray()  # Without a folder. As text, rows take a fraction of the memory of dicts.
        self._saved_at = time.monotonic()
        self._interval = _LEAST_SECONDS_BETWEEN_SAVES

    @property
    def path(self) -> Path | None:
        return None if self._folder is None else self._folder.path

    @property
    def saved_iteration(self) -> int | None:
        return self._folder.saved.clock.iteration if self._folder and self._folder.saved else None

    def begin(
        self,
        folder: RunFolder,
        manifest: Manifest,
        checkpoint: Checkpoint,
        lines: Iterable[bytes],
        state_is_whole: bool,
    ) -> None:
        self._folder = folder
        folder.begin(manifest, checkpoint, lines, state_is_whole)

    def amend(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        if self._folder is not None:
            self._folder.amend(manifest, checkpoint)

    def amend_later(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """As `amend`, but with the next checkpoint, so that a change in each iteration costs no more writing."""
        if self._folder is not None:
            self._folder.amend_later(manifest)
            if self.saved_iteration == checkpoint.clock.iteration:  # A resume from there would miss this change.
                self._saved_at = -math.inf

    def set_aside(self, checkpoint: Checkpoint) -> Path | None:
        return None if self._folder is None else self._folder.set_aside(checkpoint)

    def rewind(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """Forget all that came after an earlier checkpoint."""
        if self._folder is not None:
            self._folder.rewind(manifest, checkpoint)
        else:
            self._lines = bytearray().join(self._lines.splitlines(keepends=True)[: checkpoint.clock.iteration])

    def keep_former_best(self, checkpoint: Checkpoint) -> None:
        if self._folder is not None:
            self._folder.keep_former_best(checkpoint)

    def append(self, row: Row) -> None:
        if self._folder is None:
            self._lines += json.dumps(row).encode() + b"\n"
        else:
            self._folder.append(row)

    def replace_last(self, row: Row) -> None:
        if self._folder is None:
            del self._lines[self._lines.rfind(b"\n", 0, -1) + 1 :]
            self.append(row)
        else:
            self._folder.replace_last(row)

    def keep_policy(self, checkpoint: Checkpoint) -> None:
        if self._folder is not None:
            self._folder.keep_policy(checkpoint)

    def rows(self) -> list[Row]:
        if self._folder is None:
            return [json.loads(line) for line in self._lines.splitlines()]
        return read_rows(self._folder.metrics_path)

    def save_is_due(self) -> bool:
        return self._folder is not None and time.monotonic() - self._saved_at >= self._interval

    def save(self, checkpoint: Checkpoint) -> None:
        if self._folder is None or self._folder.saved is checkpoint:
            return
        started = time.monotonic()
        self._folder.save(checkpoint)
        self._saved_at = time.monotonic()
        affordable = _TIME_PER_TIME_SAVING * (self._saved_at - started)
        self._interval = min(max(affordable, _LEAST_SECONDS_BETWEEN_SAVES), _MOST_SECONDS_BETWEEN_SAVES)
