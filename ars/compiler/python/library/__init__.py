"""The builtins and libraries that the interpreter knows. Importing a module here enters its functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ars.compiler.python.library import builtins, containers, iterators, numbers, summaries  # noqa: F401
from ars.compiler.python.library.array_methods import call_array_method
from ars.compiler.python.library.builtins import as_text
from ars.compiler.python.library.distributions import generator_method
from ars.compiler.python.library.objects import dataclass_method, enum_member, tuple_method
from ars.compiler.python.library.outside import outside_function
from ars.compiler.python.library.registry import STAND_INS, interpreted
from ars.compiler.python.library.rotations import rotation_function
from ars.compiler.python.library.scientific import scipy_function
from ars.compiler.python.managers import manager_function

__all__ = ["as_text", "call_array_method", "dataclass_method", "enum_member", "stand_in_for"]


def stand_in_for(function: Any) -> Callable[..., Any] | None:
    if getattr(function, "__self__", None) is dict and function.__name__ == "fromkeys":  # Bound anew each time.
        return partial(interpreted, containers.from_keys)
    found = STAND_INS.get(id(function))
    found = found or generator_method(function) or outside_function(function) or manager_function(function)
    return found or tuple_method(function) or rotation_function(function) or scipy_function(function)
