"""Running a program as machine code."""

from __future__ import annotations

import ctypes
import weakref
from functools import partial
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ars.compiler.cache import cached
from ars.compiler.ir import Procedure, Program
from ars.compiler.llvm_text import llvm_modules
from ars.compiler.machine import Machine
from ars.compiler.target import Target, chosen_target

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_object_code: weakref.WeakKeyDictionary[Program, dict[Target, list[bytes]]] = weakref.WeakKeyDictionary()


class Native(Machine):
    def __init__(self, program: Program, target: Target | None = None) -> None:
        super().__init__(program)
        target = target or chosen_target()
        self._linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        for member in program.lineage():
            for code in _compiled(member, target):
                self._linker.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._linker.finalize_object()
        self._address = self._workspace.ctypes.data
        self._entries: dict[Procedure, Any] = {}

    def run(self, procedure: Procedure) -> None:
        if procedure not in self._entries:
            self._entries[procedure] = _ENTRY(self._linker.get_function_address(procedure.name))
        self._entries[procedure](self._address)


def _compiled(program: Program, target: Target) -> list[bytes]:
    known = _object_code.setdefault(program, {})
    if target not in known:
        # The key is the text itself, so no change to traced code or to a constant can meet a stale entry.
        tools = f"{llvmlite.__version__} {llvm.llvm_version_info} {llvm.get_process_triple()} {target}"
        machine = target.machine()
        known[target] = cached(
            {f"{tools}\n{text}": partial(generate_code, text, machine) for text in llvm_modules(program)}
        )
    return known[target]


def generate_code(text: str, machine: Any) -> bytes:
    """An object file. The tracer has already folded and shared, so the one pass is to put variables in registers."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    return machine.emit_object(module)
