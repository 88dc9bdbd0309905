"""`owner.name`, for anything, by Python's rules for descriptors."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from ars.compiler.python import selections
from ars.compiler.python.arrays.array import TracedArray, view
from ars.compiler.python.classes import class_member, special_method
from ars.compiler.python.heap import CONTAINERS, MISSING, Attribute, ClassAttribute, Contents, Field, Global
from ars.compiler.python.instances import attribute_cells
from ars.compiler.python.mappings import new_dict, unknown_refusal
from ars.compiler.python.natives import has_traced, is_constant, natively
from ars.compiler.python.operators import if_present
from ars.compiler.python.paths import JumpTarget, run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import set_item
from ars.compiler.python.tabulated import Tabulated, tabulated
from ars.compiler.python.values import ARRAYS, Choice, Method, Selection, Unknown, class_of, is_array

# Those of arrays and numbers that are not methods. `library/` fills this.
ARRAY_PROPERTIES: dict[str, Callable[[Any], Any]] = {}
_ABOUT_FORM = ("shape", "ndim", "size", "dtype")


@dataclass(frozen=True, eq=False)
class Super:
    after: type
    owner: Any


@dataclass(frozen=True, eq=False)
class ArrayMethod:
    name: str


def _absent(owner: Any, name: str) -> Any:
    run().throw(AttributeError(f"{class_of(owner).__name__} has no attribute {name}"))


def get_attribute(owner: Any, name: str) -> Any:
    paths, kind = run(), type(owner)
    if kind is Choice:
        return paths.each_case(owner, lambda case: get_attribute(case, name))
    if kind is Unknown:
        return Method(ArrayMethod(name), owner) if name not in (*_ABOUT_FORM, *ARRAY_PROPERTIES) else owner
    if name == "__class__":
        return class_of(owner)
    if kind is Selection:
        if name in ARRAY_PROPERTIES or not hasattr(np.ndarray, name):
            return get_attribute(owner.by_count(), name)
        return selections.attribute(owner, name) if name in _ABOUT_FORM else Method(ArrayMethod(name), owner)
    if isinstance(owner, ARRAYS):
        return _of_array(owner, name)
    if kind is Super:
        is_class = isinstance(owner.owner, type)
        bases = (owner.owner if is_class else type(owner.owner)).__mro__
        member = class_member(bases[bases.index(owner.after) + 1 :], name)
        instance = None if is_class else owner.owner
        return if_present(_bound(member, instance, bases[0]), partial(_absent, owner.owner, name))
    if kind is Tabulated:
        return tabulated(getattr, owner, name)
    if isinstance(owner, ModuleType):
        return if_present(paths.get(paths.cell(Global, vars(owner), name)), partial(natively, getattr, owner, name))
    if isinstance(owner, type):
        member = MISSING if isinstance(owner, enum.EnumMeta) else class_member(owner.__mro__, name)
        is_own = name not in ("__dict__", "__doc__", "__name__") and member is not MISSING
        return _bound(member, None, owner) if is_own else natively(getattr, owner, name)
    if (reader := paths.structs.get(kind.__module__)) and (found := reader(owner, name)) is not MISSING:
        return found
    if is_constant(owner) or kind in (FunctionType, MethodType, slice):
        member = getattr(kind, name, None) if isinstance(owner, enum.Enum) else None
        return _bound(member, owner, kind) if type(member) is FunctionType else natively(getattr, owner, name)
    if method := special_method(owner, "getattribute"):
        return paths.call(method, owner, name)
    if fallback := special_method(owner, "getattr"):
        return catching(
            AttributeError, partial(ordinary_attribute, owner, name), partial(paths.call, fallback, owner, name)
        )
    return ordinary_attribute(owner, name)


def catching(error: type, body: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    paths, handler, done = run(), JumpTarget((error,)), JumpTarget()

    def tried() -> None:
        outer, paths.handlers = paths.handlers, (*paths.handlers, handler)
        try:
            paths.leave(done, body())
        finally:
            paths.handlers = outer

    return paths.meeting(done, lambda: (paths.meeting(handler, tried), otherwise())[1])


def ordinary_attribute(owner: Any, name: str) -> Any:
    paths, kind = run(), type(owner)
    if name == "__dict__":
        contents = new_dict({cell.key: paths.get(cell) for cell in attribute_cells(owner)})
        paths.cell(Contents, contents).frozen = "changes an object through its __dict__. Assign to the attribute"
        return contents
    member = class_member(kind.__mro__, name)
    if hasattr(type(member), "__set__") and hasattr(type(member), "__get__"):
        return if_present(_bound(member, owner, kind, name), partial(_absent, owner, name))

    def inherited() -> Any:
        if member is MISSING and not isinstance(getattr(kind, "__getattr__", _absent), FunctionType):
            return if_present(paths.get(paths.cell(Field, owner, name)), partial(_absent, owner, name))
        return if_present(_bound(member, owner, kind, name), partial(_absent, owner, name))

    if isinstance(owner, (tuple, *CONTAINERS)) and not hasattr(owner, "__dict__"):
        return inherited()
    return if_present(paths.get(paths.cell(Attribute, owner, name)), inherited)


def _bound(member: Any, instance: Any, kind: type, name: str = "") -> Any:
    """What a class's member gives for an instance, or with None, for the class."""
    paths = run()
    if type(member) is Choice or isinstance(member, TracedArray) or not hasattr(type(member), "__get__"):
        return member
    if isinstance(member, staticmethod | classmethod):
        return member.__func__ if isinstance(member, staticmethod) else Method(member.__func__, kind)
    if not isinstance(member, cached_property) and (getter := special_method(member, "get")):
        return paths.call(getter, member, instance, kind)
    if instance is None:
        return member.__get__(None, kind)
    if isinstance(member, cached_property):
        paths.set(paths.cell(Attribute, instance, member.attrname), value := paths.call(member.func, instance))
        return value
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return paths.call(member.fget, instance)
    if isinstance(instance, tuple) and hasattr(type(member), "__set__"):
        return getattr(instance, name)
    if hasattr(type(member), "__set__"):
        return paths.get(paths.cell(Field, instance, name or member.__name__))
    if isinstance(member, FunctionType | MethodDescriptorType | WrapperDescriptorType) or callable(member):
        return Method(member, instance)
    raise Refusal(f"reads `{name}` through a {type(member).__name__}, which is not compiled. Use a plain property")


def _of_array(array: Any, name: str) -> Any:
    if not hasattr(class_of(array), name):
        return _absent(array, name)
    if name in _ABOUT_FORM:
        return getattr(array, name)
    return ARRAY_PROPERTIES[name](array) if name in ARRAY_PROPERTIES else Method(ArrayMethod(name), array)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """MISSING deletes it."""
    paths = run()
    if type(owner) is Choice:
        paths.each_case(owner, lambda case: set_attribute(case, name, value))
    elif type(owner) is Unknown:
        raise unknown_refusal(owner)
    elif isinstance(owner, ModuleType):
        paths.set(paths.cell(Global, vars(owner), name), value)
    elif isinstance(owner, type):
        paths.set(paths.cell(ClassAttribute, owner, name), value)
    elif owner is None:
        _absent(owner, name)
    elif name == "shape" and isinstance(owner, ARRAYS) and not has_traced(value) and value == owner.shape:
        return
    elif name == "shape" and _can_be_reshaped(owner) and not has_traced(value):
        natively(setattr, owner, name, value)
    elif isinstance(owner, (*ARRAYS, Selection)) or is_constant(owner) or isinstance(owner, FunctionType):
        raise Refusal(f"sets `{name}` of a {class_of(owner).__name__}, which is not compiled. Keep it in an attribute")
    elif method := special_method(owner, "delattr" if value is MISSING else "setattr"):
        paths.call(method, owner, name, *[value] * (value is not MISSING))
    else:
        set_ordinary_attribute(owner, name, value)


def _can_be_reshaped(array: Any) -> bool:
    """A plain array that this code has just made, and that no other path holds."""
    paths = run()
    return type(array) is np.ndarray and paths.memory_of(array).born == paths.era and paths.mask is True


def set_ordinary_attribute(owner: Any, name: str, value: Any) -> None:
    paths, member = run(), class_member(type(owner).__mro__, name)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        paths.call(member.fset, owner, value) if member.fset else _absent(owner, name)
    elif setter := special_method(member, "set"):
        paths.call(setter, member, owner, value)
    elif isinstance(member, MemberDescriptorType):
        paths.set(paths.cell(Field, owner, name), value)
    elif not hasattr(type(member), "__set__"):
        paths.set(paths.cell(Attribute, owner, name), value)
    elif type(owner).__module__ not in paths.structs:
        raise Refusal(f"sets `{name}` of a {type(owner).__name__}, which is C code. Keep the number in an attribute")
    elif is_array(held := get_attribute(owner, name)):  # A struct's array stays where it is.
        set_item(view(held), ..., value)
    else:
        paths.set(paths.cell(Field, owner, name), value)
