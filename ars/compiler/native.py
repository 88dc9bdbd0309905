"""Running a program as machine code."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

from ars.compiler import streams
from ars.compiler.codegen import linked, object_code
from ars.compiler.ir import Layout, Procedure, Program
from ars.compiler.llvm_text import llvm_modules
from ars.compiler.machine import Machine
from ars.compiler.target import Target, chosen_target

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_object_code: weakref.WeakKeyDictionary[Program, dict[Target, list[bytes]]] = weakref.WeakKeyDictionary()


class Native(Machine):
    def __init__(self, program: Program, target: Target | None = None, layout: Layout | None = None) -> None:
        super().__init__(program, layout)
        target = target or chosen_target()
        codes = [code for member in program.lineage() for code in _compiled(member, target, layout)]
        if any(streams.PREFIX.encode() in code for code in codes):
            streams.library()
        self._linker = linked(codes, target)
        self._address = self._workspace.ctypes.data
        self._entries: dict[Procedure, Any] = {}

    def run(self, procedure: Procedure) -> None:
        if procedure not in self._entries:
            self._entries[procedure] = _ENTRY(self._linker.get_function_address(procedure.name))
        self._entries[procedure](self._address)


def _compiled(program: Program, target: Target, layout: Layout | None) -> list[bytes]:
    if layout is not None:
        return object_code(llvm_modules(program, layout), target)
    known = _object_code.setdefault(program, {})
    if target not in known:
        known[target] = object_code(llvm_modules(program), target)
    return known[target]
