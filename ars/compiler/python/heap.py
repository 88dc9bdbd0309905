"""The places that code can write to. A write goes to a shadow, so the user's real objects are never touched."""

from __future__ import annotations

import abc
import contextvars
import weakref
from collections import deque
from collections.abc import Callable
from functools import cached_property
from types import MethodType
from typing import Any, NoReturn, Protocol, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ars.compiler.ir import Storage, Type
from ars.compiler.memory import Slots
from ars.compiler.python.refusals import Refusal, TooLong
from ars.compiler.tracer import as_node, current_trace

Item: TypeAlias = Any  # One traced value, or a plain number or bool.

MOST_OPERATIONS = 150_000
TOO_LONG = (
    f"takes the step past {MOST_OPERATIONS:,} operations, since loops over items and arrays are written out. "
    "Use smaller arrays or fewer turns"
)
# Work that adds no operation, such as merging, must end too. It is counted, so the outcome is the same on any machine.
MOST_EFFORT = 600_000
_TOO_HARD = "has more cases than can be followed. Keep numbers in arrays of one shape, in place of lists of objects"
CONTAINERS = (list, dict, set, deque)


class _Missing:
    def __repr__(self) -> str:
        return "nothing"


MISSING: Any = _Missing()  # The value of a name or a key that is not there.


def _referent(value: Any) -> Any:
    """A weak proxy as the object itself, to which it hands on the look-up of a method."""
    return cast("MethodType", value.__repr__).__self__ if type(value) is weakref.ProxyType else value


class Cell:
    """One place. `born` is the era in which its owner was made, which is 0 for the user's real objects."""

    frozen = ""  # Why it must not be written.

    def __init__(self, owner: Any, key: Any, born: int) -> None:
        self.owner, self.key, self.born = owner, key, born

    @cached_property
    def initial(self) -> Any:
        return self.read(self.owner)

    def read(self, owner: Any) -> Any:
        """What a real object holds in this place now."""
        return MISSING

    def __str__(self) -> str:
        return f"`{self.key}`"


class Local(Cell):
    """A variable of a function that is being interpreted."""


class Attribute(Cell):
    """An entry in the `__dict__` of an object or a class."""

    def read(self, owner: Any) -> Any:
        try:
            return _referent(object.__getattribute__(owner, "__dict__").get(self.key, MISSING))
        except AttributeError:
            return MISSING


class ClassAttribute(Cell):
    def read(self, owner: Any) -> Any:
        return vars(owner).get(self.key, MISSING)


class Field(Cell):
    """An attribute that C code keeps, such as one in `__slots__`."""

    def read(self, owner: Any) -> Any:
        return _referent(getattr(owner, self.key, MISSING))


class Global(Cell):
    def read(self, owner: Any) -> Any:
        return owner.get(self.key, MISSING)


class Enclosed(Cell):
    """A variable that a real function closes over. Its owner is Python's own cell."""

    def read(self, owner: Any) -> Any:
        try:
            return owner.cell_contents
        except ValueError:
            return MISSING


class Contents(Cell):
    """What a list, a deque or a set holds, as a tuple; or what a dict holds, as a dict that is never changed."""

    def read(self, owner: Any) -> Any:
        if isinstance(owner, dict):
            return {key: dict.__getitem__(owner, key) for key in owner}
        return tuple(owner)

    def __str__(self) -> str:
        return _holder_of(lambda value: value is self.owner) or f"a {type(self.owner).__name__}"


class Memory(Cell):
    """The items of an array and of all its views, flat: plain NumPy numbers until they are written, then objects."""

    dtype: np.dtype[Any]

    @cached_property
    def initial(self) -> Any:
        items = self.owner.view() if self.born else self.owner.copy()
        items.flags.writeable = False
        return items

    @cached_property
    def places(self) -> Any:
        return np.arange(self.initial.size)

    def read(self, owner: Any) -> Any:
        return owner

    def __str__(self) -> str:
        if self.key:
            return f"`{self.key}`"

        def is_mine(value: Any) -> bool:
            if isinstance(value, np.ndarray) and self.owner is not None:
                return np.may_share_memory(value, self.owner)
            return getattr(value, "__dict__", {}).get("memory") is self

        return _holder_of(is_mine) or "an array"


def _holder_of(is_it: Callable[[Any], bool]) -> str:
    """The name of an attribute or a variable that holds an object, for a message."""
    found = current.get(None)
    for cells in found.cells.values() if found else ():
        for cell in cells.values():
            held = vars(cell).get("initial"), found.last_written.get(cell)
            if type(cell) in (Attribute, ClassAttribute, Global, Enclosed) and any(map(is_it, held)):
                return str(cell)
    return ""


class Scope(Protocol):
    """Where a cell that was born before `start` gets its value from, until it is written."""

    start: int

    def get(self, cell: Cell) -> Any: ...


class Heap(abc.ABC):
    """The values of all cells, on the path through the code that is being followed."""

    scope: Scope

    def __init__(self) -> None:
        self.values: dict[Cell, Any] = {}
        self.values_are_shared = False  # With a snapshot, so the next write copies them.
        self.last_written: dict[Cell, Any] = {}  # On any path.
        self.era = self.latest_era = 1
        self.cells: dict[int, dict[Any, Cell]] = {}  # By their owner's id.
        self.unknowns: dict[Storage, str] = {}
        self.tables: dict[int, tuple[Any, Slots]] = {}  # Flat items that lie in an array of the program's, by id.
        self.copies: set[Cell] = set()  # Of objects that are carried by their contents, and not as themselves.
        self.first_operation = current_trace().count
        self.effort = 0
        self._births: dict[int, tuple[int, Any]] = {}
        self._memories: dict[int, tuple[Memory, Any]] = {}
        self._borrowed: list[tuple[range, Memory]] = []  # Those that are no array's own, with their addresses.
        self._unknown_slots: dict[str, Slots] = {}

    def get(self, cell: Cell) -> Any:
        if cell in self.values:
            return self.values[cell]
        return self.scope.get(cell) if cell.born < self.scope.start else cell.initial

    def set(self, cell: Cell, value: Any) -> None:
        if cell.frozen:
            raise Refusal(cell.frozen)
        if self.values_are_shared:
            self.values, self.values_are_shared = dict(self.values), False
        self.values[cell] = value
        if type(cell) is not Local:
            self.last_written[cell] = value

    def snapshot(self) -> dict[Cell, Any]:
        self.values_are_shared = True
        return self.values

    def restore(self, values: dict[Cell, Any]) -> None:
        self.values, self.values_are_shared = values, True

    def new_era(self) -> int:
        self.era = self.latest_era = self.latest_era + 1
        return self.era

    def made(self, value: Any) -> Any:
        """Note that the interpreted code made this object, unless it is known already."""
        if id(value) not in self.cells:
            self._births.setdefault(id(value), (self.era, value))
        return value

    def born(self, value: Any) -> int:
        return self._births.get(id(value), (0,))[0]

    def cell(self, kind: type[Cell], owner: Any, key: Any = None) -> Cell:
        cells = self.cells.setdefault(id(owner), {})
        if (kind, key) not in cells:
            cells[kind, key] = kind(owner, key, self.born(owner))
        return cells[kind, key]

    def local(self, name: str, value: Any = MISSING) -> Cell:
        cell = Local(None, name, self.era)
        cell.initial = value
        return cell

    def memory_of(self, array: Any, fresh: bool = False) -> Memory:
        """Of a plain array. `fresh` says that the interpreted code made it, if it is not known already."""
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        if known := self._memories.get(id(root)):
            return known[0]
        if root.base is not None:
            address = address_of(array)
            for addresses, memory in self._borrowed:
                if address in addresses:
                    return memory
        memory = Memory(flat := _span_of(root), None, self.era if fresh else 0)
        memory.dtype = root.dtype
        self._memories[id(root)] = memory, root
        if not memory.born:
            self._memories[id(memory.initial)] = memory, memory.initial
        if root.base is not None:
            self._borrowed.append((range(first := address_of(root), first + flat.nbytes), memory))
        return memory

    def unknown(self, reason: str, kind: Type = Type.DOUBLE) -> Item:
        """A value that the twin cannot know. The code is refused for this reason if it reaches a result."""
        if reason not in self._unknown_slots:
            slots = self._unknown_slots[reason] = Slots(1, Type.DOUBLE)
            self.unknowns[slots.storage] = reason
        storage = self._unknown_slots[reason].storage
        # A new node each time, since two of them need not be equal.
        value = current_trace().append("load", Type.DOUBLE, (as_node(0, Type.INDEX),), (storage, 0))
        return value > 0 if kind is Type.MASK else value

    def unknown_items(self, memory: Memory, reason: str, places: list[int]) -> Any:
        self.check_length(len(places))
        flat = memory.initial.astype(object)
        for place in places:
            flat[place] = self.unknown(reason, Type.MASK if memory.dtype == bool else Type.DOUBLE)
        return flat

    def operations(self) -> int:
        return current_trace().count - self.first_operation

    def discount(self, operations: int) -> None:
        """What was traced after this many operations has been dropped."""
        self.first_operation = current_trace().count - operations

    def check_length(self, more: int = 0) -> None:
        if self.operations() + more > MOST_OPERATIONS:
            raise TooLong(TOO_LONG)

    def spend(self, effort: int) -> None:
        self.effort += effort
        if self.effort > MOST_EFFORT:
            raise TooLong(_TOO_HARD)

    @abc.abstractmethod
    def raise_if(self, condition: Item, error: BaseException) -> None:
        """The lanes in which the condition holds raise this."""

    @abc.abstractmethod
    def throw(self, error: BaseException) -> NoReturn:
        """All lanes on this path raise this."""

    @abc.abstractmethod
    def refuse_if(self, condition: Item, reason: str) -> None:
        """The lanes in which the condition holds trip a guard."""


def _span_of(root: Any) -> Any:
    """Its memory, flat. One field of an array of C structs brings along what lies between its items."""
    if root.flags.c_contiguous or root.flags.f_contiguous:
        return root.ravel("K")
    if root.ndim > 1 or root.strides[0] <= 0 or root.strides[0] % root.itemsize:
        raise Refusal("uses an array whose memory is scattered. Copy it with np.array")
    return as_strided(root, [(len(root) - 1) * root.strides[0] // root.itemsize + 1], [root.itemsize])


def address_of(array: Any) -> int:
    return array.__array_interface__["data"][0]


def seen_through(array: Any, memory: Memory, flat: Any) -> Any:
    """`flat`, which has an item for each of the memory's, in the shape and order in which a plain array sees those."""
    if array.dtype != memory.dtype:
        raise Refusal("reads an array's bytes as another dtype. Convert it with astype")
    if not array.size:
        return flat[:0].reshape(array.shape)
    offset = address_of(array) - address_of(memory.initial)
    if not 0 <= offset < memory.initial.nbytes:
        offset = address_of(array) - address_of(memory.owner)
    strides = [stride // array.itemsize * flat.itemsize for stride in array.strides]
    if flat is memory.initial:  # So that its `base` leads back to the memory.
        return np.ndarray(array.shape, flat.dtype, flat, offset, strides)
    return as_strided(flat[offset // array.itemsize :], array.shape, strides)


current: contextvars.ContextVar[Any] = contextvars.ContextVar("interpreter")
heap: Callable[[], Heap] = current.get
