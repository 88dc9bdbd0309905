"""The folder of `ars.maximize`: its settings, its rows, the best point, and a checkpoint to go on from."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ars.algorithms.steps import Clock
from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.common.files import PARTIAL_SUFFIX, WriteError, atomic_write, lock_folder, to_json
from ars.common.signals import uninterrupted
from ars.runs.metrics import MetricsFile, Row, lines_up_to, read_rows

# Only the rows have a run folder's name, so that no command takes this for a run.
SETTINGS, CHECKPOINT, METRICS, BEST = "search.json", "search.npz", "metrics.jsonl", "x.npy"
FORMAT_VERSION = 1
_LOCK = ".lock"
_SECONDS_BETWEEN_SAVES = 2.0
_ARRAY = "algorithm."


@dataclass(frozen=True)
class SearchCheckpoint:
    mean: Floats
    arrays: dict[str, Array]
    clock: Clock
    seconds: float
    value: float  # At the mean.
    best: Floats
    best_value: float


class SearchFolder:
    """A folder that this process alone may write to."""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()  # The user's function may change the working folder.
        self._metrics: MetricsFile | None = None
        self._saved_at = time.monotonic()
        try:
            path.mkdir(parents=True, exist_ok=True)
            names = [entry.name for entry in path.iterdir() if not entry.name.endswith((_LOCK, PARTIAL_SUFFIX))]
            if names and SETTINGS not in names:
                raise InputError(f"{path} holds other files, such as {min(names)}. Give logdir a new or empty folder.")
            in_use = f"{path} is in use by another search, which holds its lock. Wait, or choose another."
            self._lock = lock_folder(path / _LOCK, in_use)
        except OSError as error:
            raise InputError(str(WriteError(path, error))) from None

    def earlier(self) -> tuple[dict[str, Any], SearchCheckpoint] | None:
        """The settings and the checkpoint of an earlier call."""
        if not (self._absolute / CHECKPOINT).exists():
            return None
        try:
            settings = json.loads((self._absolute / SETTINGS).read_bytes())
            if settings.pop("format_version") > FORMAT_VERSION:
                raise ValueError("a newer release wrote it")
            with open(self._absolute / CHECKPOINT, "rb") as file:
                saved = dict(np.load(file, allow_pickle=False))
            arrays = {name.removeprefix(_ARRAY): saved[name] for name in saved if name.startswith(_ARRAY)}
            seconds, value, best_value = saved["scalars"].tolist()
            clock = Clock(*saved["clock"].tolist())
            return settings, SearchCheckpoint(saved["mean"], arrays, clock, seconds, value, saved["best"], best_value)
        except Exception as error:  # zipfile meets damage with a dozen kinds of exception.
            raise InputError(
                f"cannot go on from {self.path} ({error!s:.100}). Start from its {BEST}, with another logdir."
            ) from None

    def rows(self, iteration: int) -> list[Row]:
        return [row for row in read_rows(self._absolute / METRICS) if row["iteration"] <= iteration]

    def begin(self, settings: dict[str, Any], iteration: int) -> list[Row]:
        """Write the settings, and keep and return the rows up to this iteration."""
        with atomic_write(self._absolute / SETTINGS) as file:
            file.write(to_json({"format_version": FORMAT_VERSION} | settings, indent=2).encode() + b"\n")
        lines = list(lines_up_to(self._absolute / METRICS, iteration))
        with atomic_write(self._absolute / METRICS) as file:
            file.writelines(lines)
        self._metrics = MetricsFile(self._absolute / METRICS)
        return list(map(json.loads, lines))

    def append(self, row: Row) -> None:
        assert self._metrics is not None
        self._metrics.append(row)

    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES

    def save(self, checkpoint: SearchCheckpoint) -> None:
        assert self._metrics is not None
        clock = checkpoint.clock
        arrays: dict[str, Any] = {_ARRAY + name: array for name, array in checkpoint.arrays.items()}
        arrays |= {"mean": checkpoint.mean, "best": checkpoint.best}
        arrays["clock"] = clock.iteration, clock.timesteps, clock.episodes
        arrays["scalars"] = checkpoint.seconds, checkpoint.value, checkpoint.best_value
        with uninterrupted():
            self._metrics.sync()  # A checkpoint must never be ahead of the rows on the disk.
            with atomic_write(self._absolute / CHECKPOINT) as file:
                np.savez(file, **arrays)
            with atomic_write(self._absolute / BEST) as file:
                np.save(file, checkpoint.best)
        self._saved_at = time.monotonic()

    def close(self) -> None:
        if self._metrics is not None:
            self._metrics.close()
        self._lock.close()
