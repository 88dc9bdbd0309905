"""What stands in for each function that is not interpreted from its own source."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ars.compiler.python.paths import run

Made = TypeVar("Made", bound=Callable[..., Any])
STAND_INS: dict[int, Callable[..., Any]] = {}
_kept: list[Any] = []  # So that their ids stay theirs.


def stands_for(*functions: Any) -> Callable[[Made], Made]:
    """For a function that is handed the interpreter's values as they are."""

    def enter(stand_in: Made) -> Made:
        _kept.extend(functions)
        STAND_INS.update({id(function): stand_in for function in functions})
        return stand_in

    return enter


def interpreted(function: Any, /, *args: Any, **options: Any) -> Any:
    return run().call(function, *args, **options)


def written_for(*functions: Any) -> Callable[[Made], Made]:
    """For a function in ordinary Python, which is interpreted in their place."""

    def enter(written: Made) -> Made:
        stands_for(*functions)(partial(interpreted, written))
        return written

    return enter


def primitive(function: Made) -> Made:
    """For one that is handed the interpreter's values, and that those in ordinary Python call."""
    return stands_for(function)(function)
