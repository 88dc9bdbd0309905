"""The IR as LLVM's. It names no target and has no fast-math flag, so every CPU computes the same bits from it."""

from __future__ import annotations

import re
import struct

import numpy as np

from ars.compiler.ir import ALIGNMENT, REALS, Block, Layout, Node, Procedure, Program, Storage, Type, walk
from ars.compiler.splitting import Split, split

_ELEMENTS = {Type.SINGLE: "float", Type.DOUBLE: "double", Type.MASK: "i1", Type.INDEX: "i64", Type.FLAG: "i1"}
_INTRINSICS = {"fma": "fma", "abs": "fabs", "sqrt": "sqrt", "floor": "floor", "rint": "nearbyint"}
_ON_REALS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_ON_REALS |= {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq"}
_ON_INTEGERS = {"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq"}
_MODULE_CHARACTERS = 200_000
_WORKSPACE = f"ptr noalias align {ALIGNMENT} %workspace"
_SCRATCH = f"ptr noalias align {ALIGNMENT} %scratch"


def llvm_modules(program: Program, layout: Layout | None = None) -> list[str]:
    """Texts that can be compiled apart. Each procedure becomes `void name(void *workspace)`."""
    writer = _Writer(program, layout or Layout.of(program))
    groups: list[dict[str, str]] = [{}]
    for procedure in program.procedures:
        for name, text in writer.functions(procedure).items():
            if sum(map(len, groups[-1].values())) > _MODULE_CHARACTERS:
                groups.append({})
            groups[-1][name] = text
    modules = []
    for group in groups:
        text = "\n".join(group.values())
        called = dict.fromkeys(re.findall(r"call .*?(@[\w.]+)", text))
        modules.append("\n".join([*(writer.declarations[name] for name in called if name not in group), text, ""]))
    return modules


class _Writer:
    def __init__(self, program: Program, layout: Layout) -> None:
        self.program, self.width, self.offsets = program, layout.width, layout.offsets
        procedures = [procedure.name for member in program.lineage() for procedure in member.procedures]
        self.declarations = {f"@{name}": f"declare void @{name}(ptr)" for name in procedures}
        self.types = {kind: self.vector(element) for kind, element in _ELEMENTS.items()}
        self.types |= {Type.INDEX: "i64", Type.FLAG: "i1"}
        self.mask_word = f"i{8 * program.dtype(Type.MASK).itemsize}"
        # CPUs without mask registers are slow at a vector of bits, so one is kept only within a basic block.
        self.stored_types = self.types | {Type.MASK: self.vector(self.mask_word)}
        self._procedures_using: dict[Storage, set[str]] = {}
        for procedure in program.procedures:
            for node in walk(procedure.body):
                if node.op in ("load", "store"):
                    self._procedures_using.setdefault(node.detail[0], set()).add(procedure.name)

    def vector(self, element: str) -> str:
        return f"<{self.width} x {element}>"

    def item_bytes(self, kind: Type, uniform: bool) -> int:
        return self.program.dtype(kind).itemsize * (1 if uniform else self.width)

    def functions(self, procedure: Procedure) -> dict[str, str]:
        parts = split(procedure.body)
        places, size = {}, 0
        for number, node in parts.shared.items():
            places[number] = size
            size += -(-self.item_bytes(node.type, node.type in (Type.INDEX, Type.FLAG)) // ALIGNMENT) * ALIGNMENT
        texts = {}
        for home, block in enumerate([procedure.body, *parts.runs]):
            function = _Function(self, procedure.name, parts, places, home)
            for array, users in parts.users.items():
                if array.local and users == {home} and len(self._procedures_using[array]) == 1:
                    function.keep_in_registers(array)
            if home == 0:
                function.entry.append(f"%scratch = alloca [{size} x i8], align {ALIGNMENT}")
                name, parameters = f"@{procedure.name}", _WORKSPACE
            else:
                name, parameters = f"@{procedure.name}.{home}", f"{_WORKSPACE}, {_SCRATCH}"
                self.declarations[name] = f"declare void {name}(ptr, ptr)"
            function.block(block)
            # Unasked, LLVM leaves the stack as it is, and each spilled vector then lies across two cache lines.
            head = f"define void {name}({parameters}) nounwind alignstack({ALIGNMENT}) {{"
            texts[name] = "\n".join([head, *function.entry, *function.lines, "ret void", "}"])
        return texts


class _Function:
    def __init__(self, writer: _Writer, name: str, parts: Split, places: dict[int, int], home: int) -> None:
        self._writer, self._name, self._parts, self._places, self._home = writer, name, parts, places, home
        self._types, self._stored = writer.types, writer.stored_types
        self.entry = ["entry:"]
        self.lines: list[str] = []
        self._count = 0
        self._values: dict[int, str] = {}  # In their stored form.
        self._nearby: dict[int | str, str] = {}  # What the current basic block has made or fetched.
        self._registers: set[Storage] = set()
        self._exits: list[str] = []

    def keep_in_registers(self, array: Storage) -> None:
        self._registers.add(array)
        self.entry += [f"%r{array.offset}.{item} = alloca {self._stored[array.type]}" for item in range(array.size)]

    def block(self, block: Block) -> None:
        for node in block:
            if (home := self._parts.homes[node.id]) != self._home:
                if node is self._parts.runs[home - 1][0]:
                    self.lines.append(f"call void @{self._name}.{home}(ptr %workspace, ptr %scratch)")
                    self._nearby.clear()
            elif node.op == "store":
                self._store(node)
            elif node.op == "if":
                self._branch(node)
            elif node.op == "loop":
                self._loop(node)
            elif node.op == "while":
                self._jump_if(self._operand(node.args[0]), going_on := self._label(), self._exits[-1])
                self._enter(going_on)
            elif node.op == "call":
                self.lines.append(f"call void @{node.detail.name}(ptr %workspace)")
            elif node.op != "neg":
                self._define(node, self._load(node) if node.op == "load" else self._compute(node))

    # Values

    def _emit(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%t{self._count} = {instruction}")
        return f"%t{self._count}"

    def _once(self, instruction: str) -> str:
        if instruction not in self._nearby:
            self._nearby[instruction] = self._emit(instruction)
        return self._nearby[instruction]

    def _define(self, node: Node, name: str) -> None:
        self._nearby[node.id] = name
        self._values[node.id] = stored = self._to_stored(name, node.type)
        if node.id in self._places:
            self.lines.append(f"store {self._stored[node.type]} {stored}, ptr {self._scratch(node)}, align 8")

    def _operand(self, node: Node) -> str:
        if node.op == "const":
            return self._constant(node.detail, node.type)
        if node.id not in self._nearby:
            if node.op == "neg":
                name = self._emit(f"fneg {self._typed(node.args[0])}")
            elif node.id in self._values:
                name = self._from_stored(self._values[node.id], node.type)
            else:
                stored = self._emit(f"load {self._stored[node.type]}, ptr {self._scratch(node)}, align 8")
                name = self._from_stored(stored, node.type)
            self._nearby[node.id] = name
        return self._nearby[node.id]

    def _typed(self, node: Node) -> str:
        return f"{self._types[node.type]} {self._operand(node)}"

    def _constant(self, number: float, kind: Type) -> str:
        if kind in REALS:
            return f"splat ({_ELEMENTS[kind]} 0x{struct.pack('>d', number).hex()})"
        return f"splat (i1 {number})" if kind is Type.MASK else str(number)

    def _to_stored(self, name: str, kind: Type) -> str:
        return self._emit(f"sext {self._types[kind]} {name} to {self._stored[kind]}") if kind is Type.MASK else name

    def _from_stored(self, name: str, kind: Type) -> str:
        return self._emit(f"icmp slt {self._stored[kind]} {name}, zeroinitializer") if kind is Type.MASK else name

    def _splat(self, name: str, element: str) -> str:
        vector = self._writer.vector(element)
        first = self._emit(f"insertelement {vector} poison, {element} {name}, i32 0")
        return self._emit(
            f"shufflevector {vector} {first}, {vector} poison, {self._writer.vector('i32')} zeroinitializer"
        )

    def _compute(self, node: Node) -> str:
        op, args, result, width = node.op, node.args, self._types[node.type], self._writer.width
        if op in _INTRINSICS:
            name = f"@llvm.{_INTRINSICS[op]}.v{width}f{32 if node.type is Type.SINGLE else 64}"
            self._writer.declarations[name] = f"declare {result} {name}({', '.join([result] * len(args))})"
            return self._emit(f"call {result} {name}({', '.join(map(self._typed, args))})")
        if op == "gather":
            return self._gather(node)
        if op == "draw":
            return self._draw(node)
        if op == "foreign":
            return self._foreign(node)
        if op == "select":
            return self._emit(f"select {', '.join(map(self._typed, args))}")
        if op == "not":
            return self._emit(f"xor {self._typed(args[0])}, {self._constant(1, node.type)}")
        if op in ("any", "lane"):
            bits = self._once(f"bitcast {self._typed(args[0])} to i{width}")
            if op == "any":
                return self._emit(f"icmp ne i{width} {bits}, 0")
            word = self._emit(f"zext i{width} {bits} to i128")
            lane = self._emit(f"zext {self._typed(args[1])} to i128")
            return self._emit(f"trunc i128 {self._emit(f'lshr i128 {word}, {lane}')} to i1")
        if op == "cast":
            if args[0].type is Type.INDEX:
                element = _ELEMENTS[node.type]
                return self._splat(self._emit(f"sitofp {self._typed(args[0])} to {element}"), element)
            return self._emit(
                f"{'fpext' if node.type is Type.DOUBLE else 'fptrunc'} {self._typed(args[0])} to {result}"
            )
        if op in ("pow2", "exponent"):
            return self._on_exponent_bits(node)
        instruction = _ON_REALS[op] if args[0].type in REALS else _ON_INTEGERS.get(op, op)
        return self._emit(f"{instruction} {self._typed(args[0])}, {self._operand(args[1])}")

    def _on_exponent_bits(self, node: Node) -> str:
        info, reals = np.finfo(self._writer.program.dtype(node.type)), self._types[node.type]
        word, bias = f"i{info.bits}", info.maxexp - 1
        words, shift = self._writer.vector(word), f"splat ({word} {info.nmant})"
        if node.op == "pow2":
            constant = self._constant(float(2**info.nmant + bias), node.type)
            bits = self._emit(
                f"bitcast {reals} {self._emit(f'fadd {self._typed(node.args[0])}, {constant}')} to {words}"
            )
            return self._emit(f"bitcast {words} {self._emit(f'shl {words} {bits}, {shift}')} to {reals}")
        biased = self._emit(f"lshr {words} {self._emit(f'bitcast {self._typed(node.args[0])} to {words}')}, {shift}")
        number = self._emit(f"sitofp {words} {biased} to {reals}")
        return self._emit(f"fsub {reals} {number}, {self._constant(float(bias), node.type)}")

    # Memory

    def _scratch(self, node: Node) -> str:
        return self._emit(f"getelementptr inbounds i8, ptr %scratch, i64 {self._places[node.id]}")

    def _start(self, array: Storage) -> str:
        return self._emit(f"getelementptr i8, ptr %workspace, i64 {self._writer.offsets[array]}")

    def _pointer(self, node: Node) -> str:
        (array, item), index = node.detail, node.args[0]
        if array in self._registers:
            assert index.op == "const", "variables take constant indices"
            return f"%r{array.offset}.{item}"
        stride = self._writer.item_bytes(array.type, array.uniform)
        base, offset = "%workspace", self._writer.offsets[array]
        if array.external:
            base, offset = self._once(f"load ptr, ptr {self._once(f'getelementptr i8, ptr {base}, i64 {offset}')}"), 0
        if index.op != "const":
            base = self._once(f"getelementptr [{stride} x i8], ptr {base}, {self._typed(index)}")
        return self._emit(f"getelementptr i8, ptr {base}, i64 {offset + item * stride}")

    def _alignment(self, array: Storage) -> int:
        size = self._writer.item_bytes(array.type, array.uniform)
        return min(size & -size, ALIGNMENT)

    def _load(self, node: Node) -> str:
        array = node.detail[0]
        place = f"ptr {self._pointer(node)}, align {self._alignment(array)}"
        if array.uniform and node.type in REALS:
            return self._splat(self._emit(f"load {_ELEMENTS[node.type]}, {place}"), _ELEMENTS[node.type])
        return self._from_stored(self._emit(f"load {self._stored[node.type]}, {place}"), node.type)

    def _gather(self, node: Node) -> str:
        array, position, width = node.detail[0], node.args[0], self._writer.width
        reals, words, element = self._types[position.type], self._writer.vector("i32"), _ELEMENTS[node.type]
        row = self._operand(position)
        for test, bound in ("ogt", 0.0), ("olt", array.size - 1.0):
            edge = self._constant(bound, position.type)
            within = self._emit(f"fcmp {test} {reals} {row}, {edge}")
            row = self._emit(f"select {self._types[Type.MASK]} {within}, {reals} {row}, {reals} {edge}")
        item = self._emit(f"fptosi {reals} {row} to {words}")
        if not array.uniform:
            first = self._emit(f"mul {words} {item}, splat (i32 {width})")
            item = self._emit(f"add {words} {first}, <{', '.join(f'i32 {lane}' for lane in range(width))}>")
        base = self._start(array)
        places = self._emit(f"getelementptr {element}, ptr {base}, {words} {item}")
        result, pointers, mask = self._types[node.type], self._writer.vector("ptr"), self._types[Type.MASK]
        name = f"@llvm.masked.gather.v{width}f{32 if node.type is Type.SINGLE else 64}.v{width}p0"
        self._writer.declarations[name] = f"declare {result} {name}({pointers}, i32, {mask}, {result})"
        return self._emit(f"call {result} {name}({pointers} {places}, i32 4, {mask} splat (i1 1), {result} poison)")

    def _draw(self, node: Node) -> str:
        (array, name), (lane, *parameters) = node.detail, node.args
        first, stride = self._start(array), array.size // self._writer.program.width
        state = self._emit(f"getelementptr [{stride} x i64], ptr {first}, {self._typed(lane)}")
        numbers = [f"double {self._emit(f'extractelement {self._typed(a)}, {self._typed(lane)}')}" for a in parameters]
        self._writer.declarations[f"@{name}"] = f"declare double @{name}(ptr, double, double, double)"
        return self._splat(self._emit(f"call double @{name}(ptr {state}, {', '.join(numbers)})"), "double")

    def _foreign(self, node: Node) -> str:
        address, lane, *arguments = node.args
        passed = [
            f"double {self._lane_of(a, self._typed(a), 'double', lane)}" if a.type in REALS else self._typed(a)
            for a in arguments
        ]
        function = f"{self._emit(f'inttoptr {self._typed(address)} to ptr')}({', '.join(passed)})"
        if node.type in REALS:
            return self._splat(self._emit(f"call double {function}"), "double")
        return self._emit(f"sext i32 {self._emit(f'call i32 {function}')} to i64")

    def _store(self, node: Node) -> None:
        array, pointer = node.detail[0], self._pointer(node)
        value = f"{self._stored[array.type]} {self._to_stored(self._operand(node.args[1]), array.type)}"
        if len(node.args) == 2:
            self.lines.append(f"store {value}, ptr {pointer}, align {self._alignment(array)}")
            return
        element, lane = self._writer.mask_word if array.type is Type.MASK else _ELEMENTS[array.type], node.args[2]
        if not array.uniform:
            pointer = self._emit(f"getelementptr {element}, ptr {pointer}, {self._typed(lane)}")
        self.lines.append(f"store {element} {self._lane_of(node.args[1], value, element, lane)}, ptr {pointer}")

    def _lane_of(self, node: Node, vector: str, element: str, lane: Node) -> str:
        # A lane that is chosen at run time goes through the stack, unless all lanes are known to be equal.
        source = node.args[0] if node.op == "cast" else node
        uniform = source.op in ("draw", "foreign") or (source.op == "load" and source.detail[0].uniform)
        return self._emit(f"extractelement {vector}, {'i64 0' if uniform else self._typed(lane)}")

    # Control flow

    def _label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def _enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._nearby.clear()

    def _jump_if(self, flag: str, then: str, otherwise: str) -> None:
        self.lines.append(f"br i1 {flag}, label %{then}, label %{otherwise}")

    def _branch(self, node: Node) -> None:
        then, otherwise, end = self._label(), self._label(), self._label()
        self._jump_if(self._operand(node.args[0]), then, otherwise)
        for label, block in zip((then, otherwise), node.blocks, strict=True):
            self._enter(label)
            self.block(block)
            self.lines.append(f"br label %{end}")
        self._enter(end)

    def _loop(self, node: Node) -> None:
        head, body, end, counter = self._label(), self._label(), self._label(), f"%c{node.id}"
        count = self._operand(node.args[0])
        self.entry.append(f"{counter} = alloca i64")
        self.lines += [f"store i64 0, ptr {counter}", f"br label %{head}"]
        self._enter(head)
        self._define(node, turn := self._emit(f"load i64, ptr {counter}"))
        self._jump_if(self._emit(f"icmp slt i64 {turn}, {count}"), body, end)
        self._enter(body)
        self._exits.append(end)
        for block in node.blocks:
            self.block(block)
        self._exits.pop()
        self.lines += [f"store i64 {self._emit(f'add i64 {turn}, 1')}, ptr {counter}", f"br label %{head}"]
        self._enter(end)
