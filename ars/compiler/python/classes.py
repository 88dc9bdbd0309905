"""Looking a name up in a class and its bases."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from ars.compiler.python.heap import MISSING, ClassAttribute, heap

_CAN_BE_CHANGED = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_LIBRARIES = ("ars.compiler.", "numpy", "collections", "enum", "pandas", "scipy", "typing", "abc", "pathlib")
_INTERPRETED = "ars.compiler.python.library.rotations"


def _is_library(module: str) -> bool:
    return module.startswith(_LIBRARIES) and module != _INTERPRETED


def class_member(bases: Sequence[type], name: str) -> Any:
    for base in bases:
        if base.__flags__ & _CAN_BE_CHANGED and base.__module__ not in ("typing", "abc"):
            member = heap().get(heap().cell(ClassAttribute, base, name))
        else:
            member = vars(base).get(name, MISSING)
        if member is not MISSING:
            return member
    return MISSING


def special_method(value: Any, name: str) -> Any:
    """Its `__name__` method if that is ordinary Python, and else None."""
    kind = type(value)
    if not kind.__flags__ & _CAN_BE_CHANGED or _is_library(kind.__module__):
        return None
    member = class_member(kind.__mro__, f"__{name}__")
    return member if type(member) is FunctionType and not _is_library(member.__module__ or "") else None
