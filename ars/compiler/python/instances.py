"""The cells of an object's attributes."""

from __future__ import annotations

from collections import defaultdict, deque
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from ars.compiler.python.heap import CONTAINERS, Attribute, Cell, Field, heap


def attribute_cell(instance: Any, name: str) -> Cell:
    in_slot = isinstance(getattr(type(instance), name, None), MemberDescriptorType)
    return heap().cell(Field if in_slot else Attribute, instance, name)


def slot_names(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType) and name != "__dict__"]


def attribute_cells(instance: Any) -> list[Cell]:
    """Of all the attributes that it really has or that the interpreted code has looked at."""
    for name in (*getattr(instance, "__dict__", ()), *slot_names(type(instance))):
        attribute_cell(instance, name)
    return [cell for cell in heap().cells.get(id(instance), {}).values() if type(cell) in (Attribute, Field)]


def blank(kind: Any, detail: Any = None) -> Any:
    """An empty object of this class. `detail` is a deque's limit or a defaultdict's factory."""
    if issubclass(kind, deque | defaultdict):
        return kind((), detail) if issubclass(kind, deque) else kind(detail)
    return kind.__new__(kind) if issubclass(kind, list | dict | set | SimpleNamespace) else object.__new__(kind)


def is_blank_at_first(kind: type) -> bool:
    """Whether all that a new object holds comes from `__init__`, and none of it from C code."""
    maker = next(base for base in kind.__mro__ if "__new__" in vars(base))
    return maker in (object, SimpleNamespace, *CONTAINERS) or maker.__module__ == "typing"
