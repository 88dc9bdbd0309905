"""Checking a file that the user asked for, before the work that fills it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ars.errors import InputError
from ars.files import user_path


def destination(value: Any, flag: str, suffixes: Collection[str] = ()) -> Path:
    path = user_path(value, flag)
    if os.path.isdir(path):
        raise InputError(f"{flag} {path} is a folder. Name a file.")
    if os.path.exists(path) and not os.path.isfile(path):  # Writing replaces it, which a device must be spared.
        raise InputError(f"{flag} {path} is not a regular file. Name one.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {path} must end in {' or '.join(suffixes)}. Rename it.")
    if not os.path.isdir(path.parent):
        raise InputError(f"the folder of {flag} {path} does not exist. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"the folder of {flag} {path} is not writable. Choose another.")
    return path
