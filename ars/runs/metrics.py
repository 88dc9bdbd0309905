"""`metrics.jsonl`: one strict JSON object for each iteration."""

from __future__ import annotations

import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ars.common.files import WriteError
from ars.common.messages import warn

Row = dict[str, Any]


def strict(row: Row) -> Row:
    """Plain Python numbers, with None for what strict JSON cannot hold."""
    plain = {name: value.item() if hasattr(value, "item") else value for name, value in row.items()}
    return {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in plain.items()}


def read_rows(path: Path) -> list[Row]:
    return [row for row, _ in whole_rows(path)]


def whole_rows(path: Path) -> Iterator[tuple[Row, bytes]]:
    """Each row with its line, leaving out any that a kill or a fault tore."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                row = json.loads(line)
                if line.endswith(b"\n") and isinstance(row, dict) and isinstance(row.get("iteration"), int):
                    yield row, line


def lines_up_to(path: Path, iteration: int) -> Iterator[bytes]:
    """The lines that a checkpoint at this iteration accounts for."""
    count = 0
    for row, line in whole_rows(path):
        if row["iteration"] <= iteration:
            count += 1
            yield line
    if count < iteration:
        warn(f"{path} has lost {iteration - count} of its {iteration} rows. Training is not affected.")


class MetricsFile:
    """Rows go straight to the operating system, so no kill can lose one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = open(path, "r+b" if path.exists() else "wb", buffering=0)  # noqa: SIM115  It stays open until `close`.
        except OSError as error:
            raise WriteError(path, error) from None
        self._last_start = self._size = self._file.seek(0, os.SEEK_END)

    def append(self, row: Row) -> None:
        self._write(row, self._size)

    def replace_last(self, row: Row) -> None:
        """Write over the row that was last appended."""
        self._write(row, self._last_start)

    def cut_after(self, size: int) -> None:
        try:
            self._file.truncate(size)
        except OSError as error:
            raise WriteError(self._path, error) from None
        self._last_start = self._size = size

    def _write(self, row: Row, start: int) -> None:
        line = json.dumps(row).encode() + b"\n"
        try:
            self._file.seek(start)
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            if start + written < self._size:
                self._file.truncate()
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
            raise WriteError(self._path, error) from None
        self._last_start, self._size = start, start + len(line)

    def sync(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise WriteError(self._path, error) from None

    def close(self) -> None:
        self._file.close()
