"""Metrics as TensorBoard events."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.errors import import_extra
from ars.config.settings import Settings
from ars.policy.core import Policy
from ars.runs.metrics import Row

_FOLDER = "tensorboard"
_SECONDS_BETWEEN_FLUSHES = 1.0


class TensorBoardLog:
    """Writes without tensorboardX's background thread, which would hide a full disk and then block."""

    def __init__(self, history: Callable[[], list[Row]]) -> None:
        self._history = history
        self._files = import_extra("tensorboardX.event_file_writer", "tensorboard", "--tensorboard")
        self._events = import_extra("tensorboardX.proto.event_pb2", "tensorboard", "--tensorboard")
        self._writer: Any = None
        self._flushed_at = float("-inf")

    def update(self, settings: Settings, policy: Policy, row: Row, folder: Path) -> None:
        if self._writer is None:
            self._open(folder / _FOLDER, self._history())
        else:
            self._add(row, time.time())

    def _open(self, folder: Path, history: Sequence[Mapping[str, Any]]) -> None:
        """Log what the folder lacks of the history, so that no resume, fork or kill leaves a gap or a doubled point.

        Earlier files stay, since a running TensorBoard stalls on one that vanishes. It reads them in name order.
        """
        folder.mkdir(exist_ok=True)
        logged = self._logged(folder)
        kept = 0
        while kept < len(history) and logged.get(history[kept]["timesteps"]) == np.float32(history[kept]["seconds"]):
            kept += 1
        self._writer = self._files.EventsWriter(str(folder / "events"), f".{time.time_ns()}")
        now, step = time.time(), history[kept - 1]["timesteps"] + 1 if kept else 0
        restart = self._events.SessionLog(status=self._events.SessionLog.START)  # It voids the points from `step` on.
        self._writer.write_event(self._events.Event(wall_time=now, step=step, session_log=restart))
        for row in history[kept:]:
            self._add(row, now - history[-1]["seconds"] + row["seconds"])

    def _logged(self, folder: Path) -> dict[int, float]:
        """The `seconds` of each step in the folder's files, which tell a row from one that was redone."""
        from google.protobuf.message import DecodeError

        logged: dict[int, float] = {}
        for path in sorted(folder.glob("events.out.tfevents.*")):
            with contextlib.suppress(DecodeError):
                for event in map(self._events.Event.FromString, _records(path.read_bytes())):
                    if event.HasField("session_log"):
                        logged = {step: seconds for step, seconds in logged.items() if step < event.step}
                    logged.update((event.step, one.simple_value) for one in event.summary.value if one.tag == "seconds")
        return logged

    def _add(self, row: Mapping[str, Any], moment: float) -> None:
        event = self._events.Event(wall_time=moment, step=row["timesteps"])
        for name, value in row.items():
            if isinstance(value, int | float) and name != "timesteps":
                event.summary.value.add(tag=name, simple_value=value)
        self._writer.write_event(event)
        if time.monotonic() - self._flushed_at >= _SECONDS_BETWEEN_FLUSHES:
            self._writer.flush()
            self._flushed_at = time.monotonic()

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()


def _records(content: bytes) -> Iterator[bytes]:
    """The whole ones. Each is a length of 8 bytes, a checksum of 4, the data and another checksum."""
    start = 0
    while (end := start + 16 + int.from_bytes(content[start : start + 8], "little")) <= len(content):
        yield content[start + 12 : end - 4]
        start = end
