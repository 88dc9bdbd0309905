"""Metrics as TensorBoard events."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ars.errors import import_extra

_SECONDS_BETWEEN_FLUSHES = 1.0


class TensorBoardLog:
    """Writes without tensorboardX's background thread, which would hide a full disk and then block."""

    def __init__(self) -> None:
        self._files = import_extra("tensorboardX.event_file_writer", "tensorboard", "--tensorboard")
        self._events = import_extra("tensorboardX.proto.event_pb2", "tensorboard", "--tensorboard")
        self._writer: Any = None
        self._flushed_at = float("-inf")

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    def open(self, folder: Path, history: Sequence[Mapping[str, Any]]) -> None:
        """Start afresh from the history, so that no resume, fork or kill leaves a gap or a doubled point."""
        folder.mkdir(exist_ok=True)
        for stale in folder.glob("events.out.tfevents.*"):
            stale.unlink()
        self._writer = self._files.EventsWriter(str(folder / "events"), f".{os.getpid()}")
        now = time.time()
        restart = self._events.SessionLog(status=self._events.SessionLog.START)  # A running TensorBoard starts over.
        self._writer.write_event(self._events.Event(wall_time=now, step=0, session_log=restart))
        for row in history:
            self.add(row, now - history[-1]["seconds"] + row["seconds"])

    def add(self, row: Mapping[str, Any], moment: float) -> None:
        event = self._events.Event(wall_time=moment, step=row["timesteps"])
        for name, value in row.items():
            if isinstance(value, int | float) and name != "timesteps":
                event.summary.value.add(tag=name, simple_value=value)
        self._writer.write_event(event)
        if time.monotonic() - self._flushed_at >= _SECONDS_BETWEEN_FLUSHES:
            self.flush()

    def flush(self) -> None:
        if self._writer is not None:
            self._writer.flush()
            self._flushed_at = time.monotonic()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()
