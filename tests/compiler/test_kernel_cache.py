"""The cache of machine code, and the choice of an instruction set."""

import os
import threading
import time

import llvmlite.binding as llvm
import pytest

from ars import InputError
from ars.compiler import codegen, native
from ars.compiler import functions as fn
from ars.compiler.cache import cached
from ars.compiler.control import procedure
from ars.compiler.ir import Program, Type
from ars.compiler.llvm_text import llvm_modules
from ars.compiler.memory import Slots
from ars.compiler.target import available_targets, chosen_target
from ars.compiler.tracer import tracing


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, generate = [], codegen.generate_code
    monkeypatch.setattr(codegen, "generate_code", lambda *args: calls.append(1) or generate(*args))
    return calls


def scaled(factor, precision=Type.SINGLE, width=4, target=None):
    with tracing(Program(precision, width)) as program:
        x = Slots(1, initial=3.0)
        entry = procedure(lambda: x.write([x[0] * factor]))
    machine = native.Native(program, target)
    machine.run(entry)
    return machine[x][0, 0]


def test_code_is_reused_until_anything_that_shapes_it_changes(builds):
    assert (scaled(2), scaled(2), len(builds)) == (6, 6, 1)
    assert (scaled(5), scaled(2, Type.DOUBLE), scaled(2, width=8), len(builds)) == (15, 6, 6, 4)
    for target in available_targets():
        scaled(7, target=target)
    assert len(builds) == 4 + len(available_targets())


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]])
def test_a_damaged_entry_is_built_again(damage, builds, tmp_path, capsys):
    scaled(2)
    (entry,) = (tmp_path / "ars" / "kernels").glob("*[!k]")
    entry.write_bytes(damage(entry.read_bytes()))
    assert (scaled(2), scaled(2), len(builds)) == (6, 6, 2)
    assert "was damaged" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_costs_only_time(builds, tmp_path, capsys):
    (tmp_path / "ars").write_text("a file in the folder's place")
    assert (scaled(2), scaled(2), len(builds)) == (6, 6, 2)
    assert capsys.readouterr().err.count("XDG_CACHE_HOME") == 1


def test_the_cache_is_its_owners_alone_and_what_others_could_write_is_not_run(builds, tmp_path):
    umask = os.umask(0)
    try:
        scaled(2)
    finally:
        os.umask(umask)
    paths = [tmp_path / "ars", folder := tmp_path / "ars" / "kernels", *folder.glob("*[!k]")]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600]
    for path in paths:
        path.chmod(0o777)
    assert (scaled(2), scaled(2), len(builds)) == (6, 6, 2)
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600]


def test_entries_unused_for_a_month_go(builds, tmp_path):
    scaled(2), scaled(3)
    for entry in (folder := tmp_path / "ars" / "kernels").iterdir():
        os.utime(entry, (time.time() - 40 * 86400,) * 2)
    scaled(2), scaled(4), scaled(2)
    assert len(builds) == 3 and len(list(folder.glob("*[!k]"))) == 2


def test_what_another_process_is_building_is_left_to_it(builds):
    order, started, finish = [], threading.Event(), threading.Event()

    def slow():
        started.set()
        finish.wait(20)
        return b"theirs"

    other = threading.Thread(target=cached, args=({"first": slow},))
    other.start()
    started.wait(20)
    ours = {"first": lambda: order.append("first") or b"ours", "second": lambda: finish.set() or b"second"}
    assert (cached(ours), order) == ([b"theirs", b"second"], [])
    other.join()


def test_ars_isa_picks_a_target_or_lists_them(monkeypatch):
    monkeypatch.setenv("ARS_ISA", available_targets()[-1].name.upper())
    assert chosen_target() == available_targets()[-1]
    monkeypatch.setenv("ARS_ISA", "avx9")
    with pytest.raises(InputError, match=f"'avx9'.*{available_targets()[0].name}"):
        chosen_target()


def test_the_same_text_compiles_for_arm():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with tracing(Program(Type.SINGLE, 8)) as program:
        x = Slots(2)
        procedure(lambda: x.write(fn.sincos(fn.tanh(x[0]) + fn.log(x[1]))))
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assert "fmla" in machine.emit_assembly(llvm.parse_assembly(*llvm_modules(program)))
