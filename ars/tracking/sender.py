"""`--track`: a run's rows go to a tracker from a thread, so that a slow or dead one never holds training up."""

from __future__ import annotations

import json
import queue
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ars.common.files import atomic_write
from ars.common.messages import warn
from ars.config.settings import Settings
from ars.policy.core import Policy
from ars.runs.folder import CONFIG
from ars.runs.manifest import read_manifest
from ars.runs.metrics import Row
from ars.tracking.services import TRACKERS, Numbers

_SECONDS_BETWEEN_SENDS = 1.0
_SECONDS_TO_CLOSE = 30.0


class Sender:
    """The run folder's NAME.json has the record's id and the last iteration sent, from which a resume goes on."""

    def __init__(self, name: str, history: Callable[[], list[Row]]) -> None:
        self._name, self._history, self._tracker = name, history, TRACKERS[name]()
        self._rows: queue.SimpleQueue[Numbers] = queue.SimpleQueue()
        self._closing, self._finished, self._failed = threading.Event(), False, False
        self._thread: threading.Thread | None = None

    def update(self, settings: Settings, policy: Policy, row: Row, folder: Path) -> None:
        self._finished = False
        if self._thread is None:
            for earlier in self._history():
                self._rows.put(_numbers(earlier))
            manifest = read_manifest(folder / CONFIG)  # What a race tunes is sent at the end, when it is known.
            config = {name: value for name, value in manifest.values.items() if name not in manifest.tuned}
            arguments = folder, settings.name or folder.name, config
            self._thread = threading.Thread(target=self._send, args=arguments, daemon=True)
            self._thread.start()
        elif not self._failed:
            self._rows.put(_numbers(row))

    def finish(self) -> None:
        self._finished = True

    def close(self) -> None:
        self._closing.set()
        if self._thread is not None:
            self._thread.join(_SECONDS_TO_CLOSE)
            if self._thread.is_alive():
                warn(f"--track {self._name} did not answer in {_SECONDS_TO_CLOSE:g} s. A resume sends the rest.")

    def _send(self, folder: Path, title: str, config: Mapping[str, Any]) -> None:
        path = folder / f"{self._name}.json"
        try:
            saved: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {"id": None, "iteration": 0}
            saved["id"] = self._tracker.open(saved["id"], title, config, folder)
            _save(path, saved)
            already_sent, closing = saved["iteration"], False
            while not closing:
                closing = self._closing.wait(_SECONDS_BETWEEN_SENDS)
                waiting = [self._rows.get() for _ in range(self._rows.qsize())]
                if rows := [row for row in waiting if row["iteration"] > already_sent]:
                    self._tracker.log(rows)
                    _save(path, saved | {"iteration": rows[-1]["iteration"]})
            if tuned := read_manifest(folder / CONFIG).tuned:
                self._tracker.record(tuned)
            self._tracker.close(self._finished)
        except Exception as error:
            self._failed = True
            warn(f"--track {self._name} has stopped, and training is not affected: {error}")


def _numbers(row: Row) -> Numbers:
    return {name: value for name, value in row.items() if isinstance(value, int | float)}


def _save(path: Path, saved: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(saved).encode())
