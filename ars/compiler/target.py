"""The instruction set to compile for, and the number of lanes that suits it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from ars.common.errors import InputError
from ars.compiler.ir import Type

_AVX2 = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")


@dataclass(frozen=True)
class Target:
    name: str
    cpu: str  # LLVM's name.
    vector_bytes: int
    features: str = ""
    needs: tuple[str, ...] = ()

    def width(self, real: Type) -> int:
        return self.vector_bytes // (4 if real is Type.SINGLE else 8)

    def machine(self, triple: str | None = None) -> Any:
        target = llvm.Target.from_triple(triple or llvm.get_process_triple())
        return target.create_target_machine(self.cpu, self.features, opt=2, reloc="pic", codemodel="small", jit=True)


# From the fastest down. Without fused multiply-add in the CPU, each one is a call into the C library.
_X86 = (
    Target("avx512", "x86-64-v4", 64, "-prefer-256-bit", _AVX512),
    Target("avx2", "x86-64-v3", 32, "", _AVX2),
    Target("sse2", "x86-64", 16),
)


def available_targets() -> list[Target]:
    """Those that this CPU can run, from the fastest down."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if not llvm.get_process_triple().startswith("x86_64"):
        return [Target("native", llvm.get_host_cpu_name(), 32)]  # Two of NEON's registers to a value.
    features = llvm.get_host_cpu_features()
    return [target for target in _X86 if all(features.get(name) for name in target.needs)]


def chosen_target() -> Target:
    """The one that ARS_ISA names, or else this CPU's best."""
    targets = {target.name: target for target in available_targets()}
    name = os.environ.get("ARS_ISA", "").strip().lower() or next(iter(targets))
    if name not in targets:
        raise InputError(f"ARS_ISA is {name!r:.80}, but this CPU runs {', '.join(targets)}. Name one, or unset it.")
    return targets[name]
