"""The intermediate representation. `interpreter.py` defines what each operation means.

A program is a set of procedures over one workspace of arrays. A procedure is a block of nodes, and a node may use any
node that came before it in its own block or an enclosing one. Real numbers and masks have a value in each lane.
Indices and flags have one value for all lanes, and they alone steer branches and loops.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ALIGNMENT = 64


class Type(enum.Enum):
    SINGLE = "single"
    DOUBLE = "double"
    MASK = "mask"
    INDEX = "index"
    FLAG = "flag"


REALS = (Type.SINGLE, Type.DOUBLE)


class Node:
    """One operation. Beside arithmetic there are:

    const                          `detail` is the number
    load (index)                   `detail` is (array, offset)
    store (index, value[, lane])   likewise
    gather (real)                  each lane loads the item that it names, or the nearest; `detail` as for a load
    draw (lane, real, real, real)  calls a function of `streams.py` for one lane; `detail` is (array, its name)
    foreign (address, lane, ...)   calls a C function for one lane, as `foreign.py` says
    if (flag)                      `blocks` is (then, otherwise)
    loop (count)                   `blocks` is (test, body), and the node's own value counts the turns
    while (flag)                   ends a loop's test
    call                           `detail` is the procedure
    deferred (any)                 only while tracing: see `deferred.py`
    """

    __slots__ = ("args", "blocks", "detail", "id", "op", "type")

    def __init__(self, id: int, op: str, type: Type, args: Sequence[Node] = (), detail: Any = None) -> None:
        self.id = id
        self.op = op
        self.type = type
        self.args = args
        self.detail = detail
        self.blocks: tuple[Block, ...] = ()


Block = list[Node]


@dataclass(eq=False)
class Storage:
    """An array's place. Each item has a value in every lane, or if it is `uniform`, one for all."""

    type: Type
    size: int
    offset: int  # Bytes into the workspace. For an external array, its address is kept there.
    uniform: bool = False
    external: bool = False  # It is a NumPy array of the caller's.
    temporary: bool = False  # Only this program reads it, so stores that it never loads can go.
    local: bool = False  # Also, it is written before it is read in each call, so it can live in registers.
    by_lane: bool = False  # It is uniform, but each lane has an equal run of its items.
    initial: Any = None


@dataclass(eq=False)
class Procedure:
    name: str
    body: Block = field(default_factory=list)


@dataclass(eq=False)
class Program:
    """`base` is a program whose workspace this one extends, and whose procedures it may call."""

    real: Type
    width: int
    base: Program | None = None
    procedures: list[Procedure] = field(default_factory=list)
    arrays: list[Storage] = field(default_factory=list)
    own_bytes: int = 0
    tripped: Any = None  # These two are those of `guards.py`.
    reasons: list[str] = field(default_factory=list)
    preparations: list[Any] = field(default_factory=list)  # Those of `foreign.py`.

    @property
    def workspace_bytes(self) -> int:
        return self.own_bytes + (self.base.workspace_bytes if self.base else 0)

    def lineage(self) -> list[Program]:
        return [*(self.base.lineage() if self.base else ()), self]

    def dtype(self, type: Type) -> np.dtype[Any]:
        """How an item is kept in memory. A mask is an integer as wide as the program's reals, negative where true."""
        if type is Type.MASK:
            return np.dtype(np.int32 if self.real is Type.SINGLE else np.int64)
        return np.dtype({Type.SINGLE: np.float32, Type.DOUBLE: np.float64}.get(type, np.int64))

    def allocate(self, type: Type, size: int, **traits: Any) -> Storage:
        array = Storage(type, size, self.workspace_bytes, **traits)
        count = 8 if array.external else size * self.dtype(type).itemsize * (1 if array.uniform else self.width)
        self.own_bytes += -(-count // ALIGNMENT) * ALIGNMENT
        self.arrays.append(array)
        return array


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the arrays of a program and its bases lie, and how many of its lanes are there."""

    width: int
    offsets: dict[Storage, int]
    size: int

    @classmethod
    def of(cls, program: Program) -> Layout:
        offsets = {array: array.offset for member in program.lineage() for array in member.arrays}
        return cls(program.width, offsets, program.workspace_bytes)


def walk(block: Block) -> Iterator[Node]:
    for node in block:
        yield node
        for inner in node.blocks:
            yield from walk(inner)
