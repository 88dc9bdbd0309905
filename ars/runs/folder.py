"""A run folder: choosing one, holding it, and keeping it whole through any crash."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from shlex import quote
from typing import BinaryIO

import numpy as np

from ars.common.destinations import holds_run as holds_run
from ars.common.errors import InputError, RunError
from ars.common.files import PARTIAL_SUFFIX, WriteError, atomic_write, folder_stem, lock_folder, to_json, user_path
from ars.common.messages import note, warn
from ars.policy.core import Policy
from ars.policy.npy import Unreadable
from ars.policy.writing import to_record
from ars.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from ars.runs.journal import Journal
from ars.runs.manifest import Manifest
from ars.runs.metrics import MetricsFile, Row, lines_up_to, read_rows

CONFIG, METRICS = "config.json", "metrics.jsonl"
POLICY, BEST = "policy.npy", "best.npy"
STATE, PREVIOUS_STATE = "state.npz", "state.previous.npz"
SNAPSHOTS = "snapshots"
_LOCK = ".lock"

# Checkpoints come as often as they can while taking a fiftieth of the time, within these bounds.
_LEAST_SECONDS_BETWEEN_SAVES = 2.0
_MOST_SECONDS_BETWEEN_SAVES = 15.0
_TIME_PER_TIME_SAVING = 50


def existing_run(path: str | os.PathLike[str]) -> Path:
    folder = user_path(path, "a run folder")
    if holds_run(folder):
        return folder
    if not os.path.exists(folder):
        raise InputError(f"the run folder {folder} does not exist. Check the path.")
    if not folder.is_dir():
        fix = f"Give its folder, {folder.parent}" if holds_run(folder.parent) else "Use `ars train --policy`"
        raise InputError(f"{folder} is a file, not a run folder. {fix}.")
    inside = sorted(config.parent for config in folder.glob(f"*/{CONFIG}") if holds_run(config.parent))
    fix = f"Did you mean {inside[-1]}?" if inside else "Give a folder that `ars train` made."
    raise InputError(f"{folder} holds no run. {fix}")


def refuse_if_taken(path: Path) -> None:
    if holds_run(path):
        raise InputError(
            f"{path} already holds a run. Continue it with `ars resume {quote(str(path))}` (ars.resume in Python), "
            "or choose another --logdir."
        )
    if os.path.exists(path) and not path.is_dir():
        raise InputError(f"--logdir {path} is a file. Choose a folder.")


def last_checkpoint(path: Path) -> tuple[Checkpoint | None, bool]:
    """The newest whole checkpoint, or None if the run had made none, and whether that is `state.npz`."""
    try:
        return read_checkpoint(path / STATE), True
    except Unreadable as reason:
        problem = f"cannot use {path / STATE}: {reason}."
    with contextlib.suppress(Unreadable):
        checkpoint = read_checkpoint(path / PREVIOUS_STATE)
        warn(f"{problem} Going on from the previous checkpoint, at iteration {checkpoint.clock.iteration}.")
        return checkpoint, False
    if not any((path / name).exists() for name in (STATE, PREVIOUS_STATE, POLICY)):
        return None, False
    raise InputError(
        f"{problem} There is no whole earlier checkpoint either. Train on from the last policy with "
        f"`ars train --config {quote(str(path / CONFIG))} --policy {quote(str(path / POLICY))}`."
    )


class FolderGone(WriteError):
    def __init__(self, path: Path) -> None:
        RunError.__init__(
            self, f"{path} was deleted or moved while the run was using it. The run has stopped, and left it alone."
        )


class RunFolder(Journal):
    """A folder that this process alone may write to."""

    path: Path

    def __init__(self, path: Path) -> None:
        self._next_save = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
        self._manifest_is_written = True
        self._hold(path, path.absolute())  # The user's code may change the working folder.

    def _hold(self, path: Path, absolute: Path) -> None:
        self.path, self._absolute = path, absolute
        self._metrics: MetricsFile | None = None
        self._rows: BinaryIO | None = None  # Open for reading, so that the rows outlive their folder.
        self._saved_best: Policy | None = None
        self._state_is_whole = False
        in_use = (
            f"{path} is in use by another trainer, which holds its lock. Wait for it or stop it; "
            "`ars resume` with --logdir NEW forks the run."
        )
        try:
            self._lock = lock_folder(absolute / _LOCK, in_use)
        except OSError as error:
            raise InputError(f"{WriteError(path, error)} --logdir NEW writes elsewhere.") from None

    @staticmethod
    def create(wanted: Path, name: str, inside: bool = False) -> RunFolder:
        """`wanted`, or a numbered folder in it if `inside` is set or it has other files."""
        try:
            wanted.mkdir(parents=True, exist_ok=True)
            has_content = any(map(_is_content, wanted.iterdir()))
            if has_content and not inside:
                # The files may be those of a trainer that started with us, and it locks before it writes.
                if (wanted / _LOCK).exists():
                    RunFolder(wanted).close()
                refuse_if_taken(wanted)
            path = _numbered_folder(wanted, name) if inside or has_content else wanted
        except OSError as error:
            raise InputError(str(WriteError(wanted, error))) from None
        folder = RunFolder(path)
        try:
            refuse_if_taken(path)  # Another trainer may have come and gone since the first look.
        except InputError:
            folder.close()
            raise
        return folder

    def begin(self, manifest: Manifest, checkpoint: Checkpoint, lines: Iterable[bytes], state_is_whole: bool) -> None:
        """Make every file agree with the checkpoint. `lines` are the metrics up to it."""
        self._manifest = manifest
        for leftover in self._absolute.rglob(f".*{PARTIAL_SUFFIX}"):
            with contextlib.suppress(OSError):
                leftover.unlink()
        with self._writing(METRICS) as file:
            file.writelines(lines)
        self._metrics = MetricsFile(self._absolute / METRICS)
        self._rows = open(self._absolute / METRICS, "rb")  # noqa: SIM115
        self._state_is_whole = state_is_whole
        self.amend(manifest, checkpoint)

    def amend(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """Write the settings that hold from this checkpoint on."""
        self._require_same_folder()
        self.keep_former_best(checkpoint)
        if (self._absolute / CONFIG).exists():
            # Twice, since a fall back to an older checkpoint would replay its iterations under the new settings.
            self._write_state(checkpoint)
        else:
            self._write_manifest(manifest)
        self._write_state(checkpoint)
        self._write_manifest(manifest)

    def set_aside(self, checkpoint: Checkpoint) -> Path:
        """Keep the policy of a state that the run is about to leave."""
        self._write_policy(checkpoint.state.policy, name := f"set-aside-{checkpoint.clock.iteration:06}.npy")
        return self.path / name

    def rewind(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """Make every file agree with an earlier checkpoint. It goes first, since it must never be ahead of the rows."""
        assert self._metrics is not None
        iteration = checkpoint.clock.iteration
        self.amend(manifest, checkpoint)
        self._metrics.cut_after(sum(map(len, lines_up_to(self.metrics_path, iteration))))
        for snapshot in (self._absolute / SNAPSHOTS).glob(f"policy-{'[0-9]' * 6}*.npy"):
            if (number := snapshot.stem.removeprefix("policy-")).isdigit() and int(number) > iteration:
                snapshot.unlink()
        if checkpoint.best is None:
            (self._absolute / BEST).unlink(missing_ok=True)
            self._saved_best = None

    def amend_later(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """As `amend`, but with the next checkpoint, so that a change in each iteration costs no more writing."""
        self._manifest, self._manifest_is_written = manifest, False
        if self.saved_iteration == checkpoint.clock.iteration:  # A resume from there would miss this change.
            self._next_save = -math.inf

    def rows(self) -> list[Row]:
        return read_rows(self.metrics_path)

    def append(self, row: Row) -> None:
        assert self._metrics is not None
        self._require_same_folder()
        self._metrics.append(row)

    def replace_last(self, row: Row) -> None:
        assert self._metrics is not None
        self._require_same_folder()
        self._metrics.replace_last(row)

    def save_is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, checkpoint: Checkpoint) -> None:
        if self.saved is checkpoint:
            return
        started = time.monotonic()
        self._write_state(checkpoint)
        affordable = _TIME_PER_TIME_SAVING * ((now := time.monotonic()) - started)
        self._next_save = now + min(max(affordable, _LEAST_SECONDS_BETWEEN_SAVES), _MOST_SECONDS_BETWEEN_SAVES)

    def _write_state(self, checkpoint: Checkpoint) -> None:
        assert self._metrics is not None
        self._require_same_folder(checkpoint)
        self._metrics.sync()  # A checkpoint must never be ahead of the rows on the disk.
        if not self._manifest_is_written:  # Nor ahead of the settings. A resume undoes those that are ahead of it.
            self._write_manifest(self._manifest)
        previous = self._absolute / PREVIOUS_STATE if self._state_is_whole else None
        with self._writing(STATE, keep_old_as=previous) as file:
            write_checkpoint(checkpoint, file)
        self._state_is_whole = True
        self._write_policy(checkpoint.state.policy, POLICY)
        if checkpoint.best is not None and checkpoint.best is not self._saved_best:
            self._write_policy(checkpoint.best, BEST)
            self._saved_best = checkpoint.best
        self.saved = checkpoint

    def keep_policy(self, checkpoint: Checkpoint) -> None:
        self._require_same_folder()
        with contextlib.suppress(OSError):  # The write reports whatever is wrong.
            (self._absolute / SNAPSHOTS).mkdir()
        self._write_policy(checkpoint.state.policy, f"{SNAPSHOTS}/policy-{checkpoint.clock.iteration:06}.npy")

    def keep_former_best(self, checkpoint: Checkpoint) -> None:
        name = f"best-until-{checkpoint.clock.iteration:06}.npy"
        if checkpoint.best is not None and checkpoint.best_return is None and not (self._absolute / name).exists():
            self._write_policy(checkpoint.best, name)
            note(f"The task has changed, so the next evaluation replaces {BEST}. It is kept as {self.path / name}.")

    @property
    def metrics_path(self) -> Path:
        return self._absolute / METRICS

    def close(self) -> None:
        if self._metrics is not None:
            self._metrics.close()
        if self._rows is not None:
            self._rows.close()
        self._lock.close()

    def _require_same_folder(self, latest: Checkpoint | None = None) -> None:
        """If our folder was deleted or replaced, save the run in a new one nearby, and stop."""
        held = {_LOCK: self._lock} | ({} if self._rows is None else {METRICS: self._rows})
        if all(_is_at(file, self._absolute / name) for name, file in held.items()):
            return
        gone = FolderGone(self.path)
        if self._rows is not None and (checkpoint := latest or self.saved):
            parent = next(filter(Path.is_dir, self._absolute.parents))
            try:
                rescue_folder = _numbered_folder(parent, f"{self._absolute.name}-rescued")
            except OSError as error:
                raise RunError(f"{gone} It cannot be saved: {WriteError(parent, error)}") from None
            lines = self._rows.readlines()
            self.close()
            self._hold(rescue_folder, rescue_folder)
            self.begin(self._manifest, checkpoint, lines, state_is_whole=False)
        raise gone

    @contextlib.contextmanager
    def _writing(self, name: str, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
        self._require_same_folder()
        with atomic_write(self._absolute / name, keep_old_as) as file:
            yield file
            self._require_same_folder()  # A large file takes long enough for the folder to be replaced.

    def _write_policy(self, policy: Policy, name: str) -> None:
        with self._writing(name) as file:
            np.save(file, to_record(policy), allow_pickle=False)

    def _write_manifest(self, manifest: Manifest) -> None:
        with self._writing(CONFIG) as file:
            file.write(to_json(manifest.as_json(), indent=2).encode() + b"\n")
        self._manifest, self._manifest_is_written = manifest, True


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise WriteError(path, error) from None


def _is_content(entry: Path) -> bool:
    """False for what a trainer leaves if it is killed before its run begins."""
    if entry.name == METRICS:
        return entry.stat().st_size > 0
    return entry.name != _LOCK and not entry.name.endswith(PARTIAL_SUFFIX)


def _numbered_folder(parent: Path, name: str) -> Path:
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := parent / f"{folder_stem(name)}_{number}").mkdir()
            break
    return path
