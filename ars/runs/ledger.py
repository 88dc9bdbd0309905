"""`sweep.json`: what a sweep is, and what has come of each of its runs. Without a folder it stays in memory."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ars.common.errors import InputError
from ars.common.files import PARTIAL_SUFFIX, WriteError, atomic_write, lock_folder, read_bytes, to_json
from ars.common.limits import MAX_CONFIG_FILE_BYTES
from ars.policy.file import NewerFormat
from ars.runs.folder import holds_run

LEDGER = "sweep.json"
_LOCK = ".sweep.lock"
_FORMAT_VERSION = 2  # Only a grid needs it. Other sweeps are still written as version 1.

UNFINISHED, FINISHED, PRUNED, FAILED = "unfinished", "finished", "pruned", "failed"


@dataclass
class LedgerEntry:
    status: str = UNFINISHED
    point: dict[str, Any] = field(default_factory=dict)  # A trial's place in the space.
    checks: list[float] = field(default_factory=list)  # A trial's scores on the way.
    score: float | None = None
    timesteps: int = 0
    failure: str = ""


@dataclass
class CellRecord:
    """One setting of a sweep. Only a grid has more than one."""

    setting: dict[str, Any]  # What must stay the same for its runs to go on.
    threshold: float | None = None  # The environment's own.
    axes: list[str] = field(default_factory=list)
    target: float | None = None  # As last given.
    checksums: dict[str, str] = field(default_factory=dict)  # Of the task on which its runs were scored.


# Cells and runs go by their folders, relative to the sweep's. The one cell of a sweep without a grid is "".
Cells = dict[str, CellRecord]
Entries = dict[str, LedgerEntry]


def read_ledger(folder: Path) -> tuple[Cells, Entries]:
    """Both are empty if the folder holds no sweep."""
    if not os.path.exists(path := folder / LEDGER):
        return {}, {}
    content = read_bytes(path, "sweep record", MAX_CONFIG_FILE_BYTES)
    try:
        table = json.loads(content)
        if table["format_version"] > _FORMAT_VERSION:
            raise NewerFormat(path, table["format_version"], _FORMAT_VERSION)
        cells = {
            name: CellRecord(
                dict(cell["setting"]),
                cell["threshold"],
                list(cell.get("axes", ())),
                cell.get("target"),
                dict(cell.get("checksums", {})),
            )
            for name, cell in table.get("grid", {"": table}).items()
        }
        return cells, {name: LedgerEntry(**fields) for name, fields in table["runs"].items()}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Its runs are still usable; sweep in another --logdir.") from None


class Ledger:
    """Holds the folder's lock until `close`."""

    def __init__(self, folder: Path | None, cells: Cells) -> None:
        self.folder = folder
        self.cells = cells  # The folder's earlier ones join them.
        self.entries: Entries = {}
        self._resources = contextlib.ExitStack()
        if folder is not None:
            try:
                self._open(folder)
            except BaseException:
                self.close()
                raise

    def path_of(self, name: str) -> Path | None:
        return None if self.folder is None else self.folder / name

    def save(self) -> None:
        if self.folder is None:
            return
        table: dict[str, Any] = {"format_version": _FORMAT_VERSION}
        if (only := self.cells.get("")) is None:
            table["grid"] = {name: vars(cell) for name, cell in self.cells.items()}
        else:
            table = {"format_version": 1, "setting": only.setting, "threshold": only.threshold, "target": only.target}
            table |= {"checksums": only.checksums} if only.checksums else {}
        table["runs"] = {name: vars(entry) for name, entry in self.entries.items()}
        with atomic_write(self.folder / LEDGER) as file:
            file.write(to_json(table, indent=1).encode() + b"\n")

    def close(self) -> None:
        self._resources.close()

    def _open(self, folder: Path) -> None:
        made = not folder.exists()
        try:
            _refuse_if_foreign(folder)
            folder.mkdir(parents=True, exist_ok=True)
            in_use = f"{folder} is in use by another sweep. Wait for it, or choose another --logdir."
            self._resources.enter_context(lock_folder(folder / _LOCK, in_use))
        except OSError as error:
            raise InputError(str(WriteError(folder, error))) from None
        self._continue(folder, *read_ledger(folder))
        self._resources.callback(_remove_if_unused, folder, made)
        self.save()

    def _continue(self, folder: Path, earlier: Cells, entries: Entries) -> None:
        advice = "Give its command again, or choose another --logdir."
        if earlier and _kind(earlier) != _kind(self.cells):
            raise InputError(f"{folder} holds {_kind(earlier)}. {advice}")
        for key, cell in self.cells.items():
            before = earlier.get(key, cell)
            cell.threshold, cell.checksums = before.threshold, before.checksums
            for name, value in json.loads(to_json(cell.setting)).items():
                if key in earlier and before.setting.get(name, value) != value:
                    raise InputError(
                        f"{folder / key} holds a sweep with another setting: {name} was "
                        f"{before.setting[name]!r:.200}, and is now {value!r:.200}. {advice}"
                    )
        for name, entry in entries.items():
            in_this_sweep = "" in self.cells or name.partition("/")[0] in self.cells
            if entry.status == FAILED and in_this_sweep:  # The cause may have been fixed since.
                entry.status, entry.failure = UNFINISHED, ""
        self.cells, self.entries = earlier | self.cells, entries


def _kind(cells: Cells) -> str:
    if "" not in cells:
        return "a grid"
    return "a search" if "space" in cells[""].setting else "a sweep over seeds"


def _refuse_if_foreign(folder: Path) -> None:
    if not folder.exists() or (folder / LEDGER).exists():
        return
    if not folder.is_dir():
        raise InputError(f"--logdir {folder} is a file. Choose a folder.")
    if _contents(folder):
        content = "a single run" if holds_run(folder) else "other files"
        raise InputError(f"{folder} holds {content}, and a sweep needs a folder of its own. Choose another --logdir.")


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.endswith(PARTIAL_SUFFIX)} - {LEDGER, _LOCK}


def _remove_if_unused(folder: Path, made: bool) -> None:
    """A sweep that never began a run must not stand in the way of the corrected command."""
    with contextlib.suppress(OSError):
        if not _contents(folder):
            (folder / LEDGER).unlink(missing_ok=True)
            (folder / _LOCK).unlink()
            if made:
                folder.rmdir()
