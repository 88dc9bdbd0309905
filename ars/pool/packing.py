"""Pickling for workers: each builder and context once, and no context twice to the same worker."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any

import cloudpickle

from ars.common.errors import InputError
from ars.pool.protocol import Builder


class Packer:
    def __init__(self) -> None:
        self._latest: tuple[Any, bytes] = (object(), b"")
        self._contexts: dict[int, Any] = {}

    def builder_for(self, slot: int, builder: Builder) -> bytes:
        self._contexts.pop(slot, None)
        return self._once(builder, pack_code)

    def news_for(self, slot: int, context: Any) -> bytes | None:
        """The context, unless this worker has it already."""
        if self._contexts.get(slot) is context:
            return None
        self._contexts[slot] = context
        return self._once(context, pack)

    def _once(self, value: Any, dumps: Callable[[Any], bytes]) -> bytes:
        if self._latest[0] is not value:
            self._latest = (value, dumps(value))
        return self._latest[1]


def pack(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class _WithSources(cloudpickle.Pickler):  # type: ignore[misc]
    """Code takes its file's name and text along, for tracebacks and for the twin. A notebook's cell has no file."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._texts: dict[str, str] = {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not CodeType:
            return super().reducer_override(value)
        text = self._texts.setdefault(value.co_filename, "".join(linecache.getlines(value.co_filename)))
        return _code_with_source, (marshal.dumps(value), text)


def _code_with_source(packed: bytes, text: str) -> CodeType:
    code = marshal.loads(packed)
    if text:  # With no time of change, the entry is never checked against a file.
        linecache.cache[code.co_filename] = len(text), None, io.StringIO(text).readlines(), code.co_filename
    return code


def pack_code(value: Any) -> bytes:
    """cloudpickle sends what was defined in a script or a notebook by value."""
    try:
        _WithSources(packed := io.BytesIO()).dump(value)
        return packed.getvalue()
    except Exception as error:
        raise InputError(
            f"your environment or function cannot be sent to a worker process ({error}). Open files, locks "
            "and connections inside it, not in a variable that it refers to, or use workers=0."
        ) from None
