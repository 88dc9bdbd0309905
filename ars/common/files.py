"""Writing files so that a crash leaves the old one, and reading text as people save it."""

from __future__ import annotations

import contextlib
import csv
import errno
import io
import json
import numbers
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ars.common.errors import InputError, RunError
from ars.common.messages import warn
from ars.common.options import read_text

PARTIAL_SUFFIX = ".partial"
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro", ".sdf", ".osim")
_LONGEST_NAME, _LONGEST_PATH = 255, 4095  # In bytes, on Linux.

_FIXES = {
    errno.ENOSPC: "Free some disk space.",
    errno.EDQUOT: "Free some of your disk quota.",
    errno.EFBIG: "Raise the limit on file size.",
    errno.ENOENT: "Make sure that its folder exists.",
}


class WriteError(RunError):
    def __init__(self, path: Path, error: OSError) -> None:
        fix = _FIXES.get(error.errno or 0, "Make the folder writable, or choose another.")
        super().__init__(f"cannot write {path}: {error.strerror or error}. {fix}")


def lock_folder(lock: Path, in_use: str) -> BinaryIO:
    """Hold the folder of this file until it is closed. `in_use` is the error if another process holds it.

    The kernel drops a dead holder's lock, so none is ever stale.
    """
    from filelock import lock_descriptor  # Slow to import, and no worker needs it.

    file = open(lock, "ab")  # noqa: SIM115
    try:
        if lock_descriptor(file.fileno(), blocking=False):
            return file
    except OSError as error:
        warn(f"{lock.parent} cannot be locked ({error.strerror or error}), so take care not to use it twice at once.")
        return file
    file.close()
    raise InputError(in_use)


def folder_stem(env_name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", env_name).strip("-.")[:100]


@contextlib.contextmanager
def atomic_write(path: Path, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as is not None and path.exists():
            _keep(path, keep_old_as)
        os.replace(partial, path)
    except OSError as error:
        raise WriteError(path, error) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _keep(path: Path, copy: Path) -> None:
    copy.unlink(missing_ok=True)
    try:
        os.link(path, copy)  # Unlike a rename, this leaves no moment at which `path` is missing.
    except OSError:
        os.replace(path, copy)  # The file system has no links.


def user_path(value: Any, what: str) -> Path:
    """A path as a user gave it, with `what` naming it in errors."""
    try:
        path = Path(os.path.expanduser(read_text(value)))  # Path's own raises for an unknown ~name.
        if len(bytes(path)) > _LONGEST_PATH or any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
            raise ValueError("a shorter path")
        return path
    except ValueError as error:
        raise InputError(f"{what} must be {error}, not {value!r:.80}.") from None


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """The content of a user's file, with `what` naming it in errors."""
    try:
        if path.stat().st_size <= limit:
            with open(path, "rb") as file:
                # Pipes and devices report no size, so the read is bounded too.
                content = b"".join(_bounded_reads(file, limit + 1))
            if len(content) <= limit:
                return content
    except FileNotFoundError:
        raise InputError(f"the {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    raise InputError(f"{path} is too large for a {what}: the limit is {limit // 2**20:,} MiB. Check the path.")


def _bounded_reads(file: BinaryIO, most: int) -> Iterator[bytes]:
    while most > 0 and (block := file.read(min(most, 2**24))):
        most -= len(block)
        yield block


def decode_text(content: bytes) -> str:
    """Text with plain newlines from UTF-8, UTF-16 or UTF-32. The ValueError for anything else is a clause."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 or UTF-16 text, so the file must be saved as UTF-8") from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    """A line for each row, in which text stays text."""
    writer = csv.writer(table := io.StringIO(), lineterminator="\n")
    writer.writerows([_csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return table.getvalue()


def _csv_text(text: str) -> str:
    text = " ".join(text.replace("\0", "").splitlines())  # Readers disagree on line breaks, even between quotes.
    # A spreadsheet runs a cell that starts as a formula does. After an apostrophe, it is text.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_json(value: Any, **formatting: Any) -> str:
    """Strict JSON. An infinity, such as a bound in `env_kwargs`, is written as a number too large to hold."""
    marker = "\0infinity"

    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            item = item.tolist()
        if isinstance(item, dict):
            return {key: plain(part) for key, part in item.items()}
        if isinstance(item, list | tuple):
            return [plain(part) for part in item]
        if isinstance(item, float) and abs(item) == float("inf"):
            return ("-" if item < 0 else "") + marker
        return item

    text = json.dumps(plain(value), allow_nan=False, **formatting)
    quoted = json.dumps(marker)[1:]
    return text.replace('"-' + quoted, "-1e999").replace('"' + quoted, "1e999")


def is_json(value: Any) -> bool:
    """Whether the value means the same after a trip through `to_json`."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_json(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(is_json, value))
    return value is None or isinstance(value, str) or (isinstance(value, numbers.Real) and value == value)
