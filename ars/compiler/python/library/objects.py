"""Copies, dataclasses, named tuples and enums."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ars.compiler.python import sequences
from ars.compiler.python.attributes import get_attribute, set_ordinary_attribute
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import CONTAINERS, MISSING
from ars.compiler.python.instances import attribute_cell, attribute_cells, blank, is_blank_at_first
from ars.compiler.python.library.builtins import by_case
from ars.compiler.python.library.containers import copy_of
from ars.compiler.python.library.generators import is_generator
from ars.compiler.python.library.registry import stands_for
from ars.compiler.python.mappings import new_dict
from ars.compiler.python.natives import call_pure
from ars.compiler.python.operators import EQUAL, binary
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.shapes import is_instance
from ars.compiler.python.values import ListTail, is_array, rebuilt


def enum_member(kind: type[enum.Enum], value: Any) -> enum.Enum:
    for member in kind:
        if member is value or member.value == value:
            return member
    raise ValueError("the enum has no such member")


def _copied(inner: Callable[[Any], Any], value: Any, seen: dict[int, Any]) -> Any:
    """`inner` gives what the copy holds in place of each thing that the value holds."""
    if is_array(value):
        return call_pure(np.copy, value)
    if is_generator(value):
        raise Refusal("copies a random generator. Draw from the generator itself")
    if isinstance(value, tuple):
        return rebuilt(type(value), map(inner, value))
    if isinstance(value, CONTAINERS):
        made = seen[id(value)] = copy_of(value)
        if isinstance(contents := sequences.contents_of(value), dict):
            contents = {key: inner(part) for key, part in contents.items()}
        elif type(contents) in (tuple, ListTail):
            items = tuple(map(inner, getattr(contents, "items", contents)))
            contents = dataclasses.replace(contents, items=items) if type(contents) is ListTail else items
        return sequences.holding(made, contents)
    if not is_instance(value):
        return value
    if not is_blank_at_first(type(value)):
        raise Refusal(f"copies a {type(value).__name__}, which is C code. Copy the arrays that you need from it")
    made = seen[id(value)] = run().made(blank(type(value)))
    for cell in attribute_cells(value):
        attribute_cell(made, cell.key).initial = inner(run().get(cell))
    return made


@stands_for(copy.copy)
@by_case
def _copy(value: Any) -> Any:
    if method := special_method(value, "copy"):
        return run().call(method, value)
    return _copied(lambda part: part, value, {})


@stands_for(copy.deepcopy)
def _deep_copy(value: Any, memo: Any = None) -> Any:
    seen: dict[int, Any] = {}

    @by_case
    def deep(part: Any) -> Any:
        if method := special_method(part, "deepcopy"):
            return run().call(method, part, new_dict({}))
        return seen[id(part)] if id(part) in seen else _copied(deep, part, seen)

    return deep(value)


@stands_for(SimpleNamespace)
def _namespace(**values: Any) -> Any:
    made = run().made(SimpleNamespace())
    for name, value in values.items():
        attribute_cell(made, name).initial = value
    return made


def dataclass_method(function: Any) -> Callable[..., Any] | None:
    """Python writes these itself, so they have no source."""
    return _start if function.__name__ == "__init__" else _equal if function.__name__ == "__eq__" else None


def _start(instance: Any, /, *args: Any, **named: Any) -> None:
    fields = dataclasses.fields(instance)
    given = dict(zip([field.name for field in fields if field.init and not field.kw_only], args, strict=False)) | named
    if given.keys() - {field.name for field in fields} or len(given) != len(args) + len(named):
        raise Refusal(f"gives {type(instance).__name__} arguments that are not its fields. Write it an __init__")
    for field in fields:
        value = given.get(field.name, MISSING if field.default is dataclasses.MISSING else field.default)
        if value is MISSING and field.default_factory is not dataclasses.MISSING:
            value = run().call(field.default_factory)
        if value is not MISSING:
            set_ordinary_attribute(instance, field.name, value)
        elif field.init:
            run().throw(TypeError(f"the argument {field.name} is missing"))
    if last := special_method(instance, "post_init"):
        run().call(last, instance)


def _values(instance: Any, only_compared: bool = False) -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(instance) if field.compare or not only_compared]
    return {field.name: get_attribute(instance, field.name) for field in fields}


def _equal(a: Any, b: Any) -> Any:
    if type(a) is not type(b):
        return NotImplemented
    return binary(EQUAL, *(tuple(_values(side, only_compared=True).values()) for side in (a, b)))


@stands_for(dataclasses.replace)
@by_case
def _replace(instance: Any, /, **changes: Any) -> Any:
    kept = {field.name: get_attribute(instance, field.name) for field in dataclasses.fields(instance) if field.init}
    return run().call(type(instance), **kept | changes)


def _unpacked(make: Callable[[dict[str, Any]], Any], instance: Any) -> Any:
    inner = by_case(lambda part: _unpacked(make, part) if dataclasses.is_dataclass(part) else _deep_copy(part))
    return make({name: inner(value) for name, value in _values(instance).items()})


def tuple_method(function: Any) -> Callable[..., Any] | None:
    """Those of a named tuple."""
    if getattr(function, "__module__", None) != "collections":
        return None
    methods: dict[str, Callable[..., Any]] = {
        "_replace": lambda row, **changes: rebuilt(type(row), map(changes.get, row._fields, row)),
        "_asdict": lambda row: new_dict(dict(zip(row._fields, row, strict=True))),
        "_make": lambda kind, values: rebuilt(kind, run().call(tuple, values)),
    }
    return methods.get(function.__name__)


stands_for(dataclasses.asdict)(by_case(partial(_unpacked, new_dict)))
stands_for(dataclasses.astuple)(by_case(partial(_unpacked, lambda values: tuple(values.values()))))
