"""`sweep.json`: what a sweep is, and what has come of each of its runs. Without a folder it stays in memory."""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ars.errors import InputError
from ars.files import PARTIAL_SUFFIX, WriteError, atomic_write, read_bytes, to_json, try_lock
from ars.limits import MAX_CONFIG_FILE_BYTES
from ars.policy.file import NewerFormat
from ars.runs.folder import holds_run

LEDGER = "sweep.json"
_LOCK = ".sweep.lock"
_FORMAT_VERSION = 1

UNFINISHED, FINISHED, PRUNED, FAILED = "unfinished", "finished", "pruned", "failed"


@dataclass
class Entry:
    status: str = UNFINISHED
    point: dict[str, Any] = field(default_factory=dict)  # A trial's place in the space.
    checks: list[float] = field(default_factory=list)  # A trial's scores on the way.
    score: float | None = None
    timesteps: int = 0
    failure: str = ""


class Ledger:
    """Holds the folder's lock until `close`."""

    def __init__(self, folder: Path | None, identity: dict[str, Any]) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}  # By each run's folder, relative to ours.
        self.threshold: float | None = None  # The environment's own.
        self._identity = json.loads(to_json(identity))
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
        runs = {name: asdict(entry) for name, entry in self.entries.items()}
        table = {"format_version": _FORMAT_VERSION, "setting": self._identity, "threshold": self.threshold}
        with atomic_write(self.folder / LEDGER) as file:
            file.write(to_json(table | {"runs": runs}, indent=1).encode() + b"\n")

    def close(self) -> None:
        self._resources.close()

    def _open(self, folder: Path) -> None:
        made = not folder.exists()
        try:
            _refuse_if_foreign(folder)
            folder.mkdir(parents=True, exist_ok=True)
            lock = self._resources.enter_context(open(folder / _LOCK, "ab"))  # noqa: SIM115
        except OSError as error:
            raise InputError(str(WriteError(folder, error))) from None
        if not try_lock(lock, folder):
            raise InputError(f"{folder} is in use by another sweep. Wait for it, or choose another --logdir.")
        if (folder / LEDGER).exists():
            self._read(folder / LEDGER)
        self._resources.callback(_remove_if_unused, folder, made)
        self.save()

    def _read(self, path: Path) -> None:
        content = read_bytes(path, "sweep record", MAX_CONFIG_FILE_BYTES)
        try:
            table = json.loads(content)
            if table["format_version"] > _FORMAT_VERSION:
                raise NewerFormat(path, table["format_version"], _FORMAT_VERSION)
            entries = {name: Entry(**fields) for name, fields in table["runs"].items()}
            earlier, self.threshold = dict(table["setting"]), table["threshold"]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged. Its runs are still usable; sweep in another --logdir.") from None
        if ("space" in earlier) != ("space" in self._identity):
            kind = "a search" if "space" in earlier else "a sweep over seeds"
            raise InputError(f"{path.parent} holds {kind}. Give its command again, or choose another --logdir.")
        for name, value in self._identity.items():
            if earlier.get(name, value) != value:
                raise InputError(
                    f"{path.parent} holds a sweep with another setting: {name} was {earlier[name]!r:.200}, and is now "
                    f"{value!r:.200}. Give its command again, or choose another --logdir."
                )
        for entry in entries.values():
            if entry.status == FAILED:  # The cause may have been fixed since.
                entry.status, entry.failure = UNFINISHED, ""
        self.entries = entries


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
