"""The builtins that look at objects and classes."""

from __future__ import annotations

import ast
import math
import operator
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from ars.compiler.python import mappings, selections, sequences
from ars.compiler.python.attributes import (
    Super,
    catching,
    get_attribute,
    ordinary_attribute,
    set_attribute,
    set_ordinary_attribute,
)
from ars.compiler.python.classes import special_method
from ars.compiler.python.frames import Function
from ars.compiler.python.heap import CONTAINERS, MISSING
from ars.compiler.python.iteration import Generator, Range, listed
from ars.compiler.python.library.registry import stands_for
from ars.compiler.python.natives import call_pure, has_traced, is_constant, natively, plainly
from ars.compiler.python.operators import ABSOLUTE, BINARY, UNARY, binary, boolean, is_present, truth, unary
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import get_item, set_item
from ars.compiler.python.values import (
    ARRAYS,
    MOST_CASES,
    Choice,
    Method,
    Selection,
    Unknown,
    cases,
    class_of,
    unknown_number,
)

_VARYING_TEXT = "makes text of a value that varies. Compare or look up the value itself"


def by_case(function: Callable[..., Any]) -> Callable[..., Any]:
    """It is given one case at a time of its first argument, and never an unknown."""

    def split(first: Any, *args: Any, **options: Any) -> Any:
        if type(first) is Choice:
            return run().each_case(first, lambda case: function(case, *args, **options))
        return first if type(first) is Unknown else function(first, *args, **options)

    return split


@stands_for(len)
@by_case
def _length(value: Any) -> Any:
    if method := special_method(value, "len"):
        return run().call(method, value)
    return _own_length(value)


@stands_for(*(kind.__len__ for kind in (tuple, *CONTAINERS)))
def _own_length(value: Any) -> Any:
    if type(value) is Selection:
        return selections.count_of(value)
    if isinstance(value, dict) and type(contents := sequences.contents_of(value)) is dict:
        count: Any = 0
        for part in contents.values():
            count = binary(BINARY[ast.Add], count, boolean(is_present(part)))
        return count
    if isinstance(value, (tuple, *CONTAINERS)):
        return sequences.length_of(sequences.contents_of(value))
    if isinstance(value, ARRAYS):
        return value.shape[0] if value.shape else run().throw(TypeError("a number has no length"))
    return call_pure(len, value)


@stands_for(isinstance)
@by_case
def _is_instance(value: Any, kinds: Any) -> Any:
    if type(value) in (Function, Method, Generator, Range):
        value = {Function: _length, Method: _length, Generator: (_ for _ in ()), Range: range(0)}[type(value)]
    return (
        natively(issubclass, class_of(value), kinds)
        if isinstance(value, (*ARRAYS, Selection))
        else natively(isinstance, value, kinds)
    )


@stands_for(getattr)
def _get(owner: Any, name: Any, default: Any = MISSING) -> Any:
    def named(name: str) -> Any:
        found = partial(get_attribute, owner, name)
        return found() if default is MISSING else catching(AttributeError, found, lambda: default)

    return by_case(named)(name)


@stands_for(hasattr)
@by_case
def _has(owner: Any, name: str) -> Any:
    return catching(AttributeError, lambda: (_get(owner, name), True)[1], lambda: False)


@stands_for(setattr, delattr)
def _set(owner: Any, name: Any, value: Any = MISSING) -> None:
    if type(name) is Unknown:
        raise mappings.unknown_refusal(name)
    run().each_case(name, lambda case: set_attribute(owner, case, value))


@stands_for(range)
def _range(*ends: Any) -> Any:
    def with_plain(plain: tuple[Any, ...]) -> Any:
        if not has_traced(plain):
            return natively(range, *plain)
        start, stop, step = (
            run().call(operator.index, end) for end in ((0, *plain, 1) if len(plain) == 1 else (*plain, 1))[:3]
        )
        return natively(range, start, stop, step) if not has_traced((start, stop, step)) else Range(start, stop, step)

    return plainly(tuple(unknown_number(end, int) if type(end) is Unknown else end for end in ends), with_plain)


def _as_text(function: Any, value: Any = "", *more: Any) -> Any:
    def text(case: Any) -> Any:
        if is_constant(case):
            return natively(function, case, *more)
        return Unknown(f"{run().place()} {_VARYING_TEXT}")

    return by_case(text)(value)


def as_text(method: Any, *args: Any, **options: Any) -> Any:
    """`join` or `format` of a string. Text that varies most likely goes into a message."""
    is_join = method.__name__ == "join"
    parts = listed(*args) if is_join else (*args, *options.values())
    if type(parts) is not tuple or not all(is_constant(case) for part in parts for _, case in cases(part)):
        return Unknown(f"{run().place()} {_VARYING_TEXT}")
    if math.prod(len(list(cases(part))) for part in parts) > MOST_CASES:
        return Unknown(f"{run().place()} {_VARYING_TEXT}")
    return call_pure(method, parts) if is_join else call_pure(method, *args, **options)


def _callable(value: Any) -> bool:
    return type(value) in (Function, Method) or callable(value)


def _refuse(name: str, *args: Any, **options: Any) -> None:
    raise Refusal(f"calls {name}, which cannot be compiled. Do that in the constructor, and keep the result")


_function: Any
for _function in str, repr, format:
    stands_for(_function)(partial(_as_text, _function))
for _function in open, eval, exec, input, globals, locals, __import__:
    stands_for(_function)(partial(_refuse, _function.__name__))
for _function in chr, ord, issubclass, frozenset, complex, bin, bytes:
    stands_for(_function)(partial(call_pure, _function))
for _operator in BINARY.values():
    stands_for(getattr(operator, f"__{_operator.name}__"))(partial(binary, _operator))
for _operator in (*UNARY.values(), ABSOLUTE):
    stands_for(getattr(operator, _operator.name))(partial(unary, _operator))
stands_for(abs)(partial(unary, ABSOLUTE))
stands_for(bool, operator.truth)(lambda value=False: boolean(truth(value)))
stands_for(type)(by_case(class_of))
stands_for(callable)(by_case(_callable))
stands_for(super)(Super)
stands_for(slice)(slice)
stands_for(typing.cast)(lambda kind, value: value)
stands_for(operator.getitem)(get_item)
stands_for(operator.setitem)(set_item)
stands_for(vars)(lambda value: get_attribute(value, "__dict__"))
stands_for(object.__init__)(lambda *args, **options: None)
stands_for(object.__getattribute__)(ordinary_attribute)
stands_for(object.__setattr__)(set_ordinary_attribute)
