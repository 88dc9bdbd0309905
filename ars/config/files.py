"""Reading settings from TOML or JSON."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from ars.common.errors import InputError
from ars.common.files import decode_text, read_bytes, user_path
from ars.common.limits import MAX_CONFIG_FILE_BYTES

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

parse_toml = tomllib.loads


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's keys, spelled with underscores, and their unchecked values."""
    file = user_path(path, "--config")
    content = read_bytes(file, "config file", MAX_CONFIG_FILE_BYTES)
    try:
        text = decode_text(content)
    except ValueError as reason:
        raise InputError(f"cannot read {file}: {reason}.") from None
    language = "JSON" if file.suffix.lower() == ".json" or text.lstrip().startswith("{") else "TOML"
    try:
        table = json.loads(text, object_pairs_hook=_without_repeats) if language == "JSON" else parse_toml(text)
        if not isinstance(table, dict):
            raise ValueError("it must be one object of settings")
        settings = _without_repeats([(_spelling(key), value) for key, value in table.items()])
    except (ValueError, RecursionError) as error:
        unseen = " It has no-break spaces, which look like plain ones." * ("\xa0" in text)
        raise InputError(f"cannot read {file} as {language}: {error}.{unseen} Fix that in the file.") from None
    return settings


def _spelling(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lstrip("-")).lower()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.setdefault(key, value) is not value and table[key] != value:
            raise ValueError(f"{key} is set twice, to {table[key]!r:.40} and to {value!r:.40}")
    return table
