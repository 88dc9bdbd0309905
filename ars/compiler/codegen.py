"""From LLVM's text to machine code in this process."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ars.compiler.cache import cached
from ars.compiler.target import Target


def object_code(texts: Iterable[str], target: Target) -> list[bytes]:
    # The key is the text itself, so no change to traced code or to a constant can meet a stale entry.
    tools = f"{llvmlite.__version__} {llvm.llvm_version_info} {llvm.get_process_triple()} {target}"
    machine = target.machine()
    return cached({f"{tools}\n{text}": partial(generate_code, text, machine) for text in texts})


def linked(codes: Iterable[bytes], target: Target) -> Any:
    """The code lasts as long as the result, which gives the addresses of its functions."""
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
    for code in codes:
        linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker


def generate_code(text: str, machine: Any) -> bytes:
    """An object file. The tracer has already folded and shared, so the one pass is to put variables in registers."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    return machine.emit_object(module)
