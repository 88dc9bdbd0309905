"""Following all paths through the code at once. Each arm of a branch starts from a snapshot, and selects join them."""

from __future__ import annotations

import abc
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ars.compiler.guards import guard, tripped_guard
from ars.compiler.ir import Type
from ars.compiler.python.heap import Cell, Heap, Item, current
from ars.compiler.python.refusals import Refusal, TooLong
from ars.compiler.python.values import Choice, Unknown, merge, merge_in
from ars.compiler.tracer import invert, is_traced

_DEEPEST_FACT = 4
_RESET_EFFORT = 3  # A reset is given up sooner, since it can run in Python.


class Gone(Exception):
    """No lane goes on from here: all have returned, left a loop or raised."""


class Again(Exception):
    """A try at tracing has learned something that calls for another."""


@dataclass(eq=False)
class JumpTarget:
    """Where lanes go by `return`, `break`, `continue`, or one of these exceptions."""

    catches: tuple[type, ...] = ()


class Arrival(NamedTuple):
    mask: Item
    values: dict[Cell, Any]
    value: Any
    facts: dict[int, bool]
    target: JumpTarget | None = None


class Outliving(NamedTuple):
    """A real cell that an episode changes."""

    reason: str
    parts: set[Any]
    owner: Any  # Kept, so that its id stays its own.


@dataclass
class Lessons:
    """What one try at compiling finds out for the next."""

    outliving: dict[Hashable, Outliving] = field(default_factory=dict)
    guarded: set[str] = field(default_factory=set)  # The reasons of unknowns in a branch that reached a result.
    needs: set[str] = field(default_factory=set)  # What a library keeps only for code that turns out to use it.


class Paths(Heap):
    """`lanes` are those that run the procedure or the loop, and `mask` those among them on the present path."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        self.lessons = lessons
        self.lanes: Item = True
        self.mask: Item = True
        self.facts: dict[int, bool] = {}  # The masks whose truth on this path is known, by id.
        self.pending: list[Arrival] = []  # Lanes that have left for a target, and wait there.
        self.handlers: tuple[JumpTarget, ...] = ()
        self.guards_refusals = True  # Whether an arm that cannot be compiled becomes a guard.
        self.in_a_branch: set[str] = set()  # The reasons of the unknowns that a guard could replace.
        self.last_reason = ""
        # What a caller adds for a library that it knows: its functions by id, and how to read its C structs,
        # by their module. A reader gives MISSING to leave an attribute to the usual rules.
        self.stand_ins: dict[int, Callable[..., Any]] = {}
        self.structs: dict[str, Callable[[Any, str], Any]] = {}
        self.unknowable: dict[Cell, str] = {}  # Real cells that its code changes and no stand-in does, and why.
        self.long_calls = 0  # Of stand-ins that are much code, so that a loop around one must stay a loop.
        self.writers = ChainMap[Cell, str]()  # For each old cell, the latest procedure's first line that writes it.
        self.keeps_real_objects = True  # Whether those of the user's outlast an episode, as they do if reset is traced.

    def spend(self, effort: int) -> None:
        super().spend(effort if self.guards_refusals else _RESET_EFFORT * effort)

    def set(self, cell: Cell, value: Any) -> None:
        if cell.born < self.scope.start and cell not in self.writers.maps[0]:
            self.writers[cell] = self.place()
        super().set(cell, value)

    @abc.abstractmethod
    def call(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """Call anything, as the interpreted code would."""

    @abc.abstractmethod
    def place(self) -> str:
        """The line of the user's code that is being interpreted."""

    @abc.abstractmethod
    def variables(self) -> list[Cell]:
        """Those of the functions that are under way."""

    @property
    def active(self) -> Item:
        return self.lanes & self.mask

    def known(self, condition: Item, depth: int = 0) -> Item:
        """True or False if the path settles the condition, and else the condition."""
        if not is_traced(condition):
            return bool(condition)
        if (fact := self.facts.get(condition.id)) is not None:
            return fact
        if self.facts and depth < _DEEPEST_FACT and condition.op in ("not", "and", "or"):
            parts = [self.known(part, depth + 1) for part in condition.args]
            if any(part is (condition.op == "or") for part in parts) and condition.op != "not":
                return condition.op == "or"
            if not any(map(is_traced, parts)):
                return not parts[0] if condition.op == "not" else parts[0]
        return condition

    def _assume(self, condition: Item, truth: bool) -> None:
        self.facts[condition.id] = truth
        if condition.op == "not":
            self._assume(condition.args[0], not truth)
        elif condition.op == ("and" if truth else "or"):
            for part in condition.args:
                self._assume(part, truth)

    def branch(self, condition: Item, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None) -> Any:
        """The result of `then` where the condition holds, and that of `otherwise` elsewhere."""
        if not is_traced(condition := self.known(condition)):
            return then() if condition else otherwise()
        self.spend(4 + len(self.values) // 16)
        start, waiting = self.here(), len(self.pending)
        arrivals, refusals = list[Arrival](), list[Refusal]()
        for truth, arm in (True, then), (False, otherwise):
            self.resume(start)
            self.mask, self.facts = start.mask & (condition if truth else invert(condition)), dict(start.facts)
            self._assume(condition, truth)
            mask, earlier = self.mask, len(self.pending)
            try:
                arrivals.append(self.here(arm()))
            except Gone:
                pass
            except Refusal as refusal:
                refusal.place = refusal.place or self.place()
                if refusals or not self.guards_refusals or isinstance(refusal, TooLong):
                    raise [*refusals, refusal][0] from None
                refusals.append(refusal)
                del self.pending[earlier:]
                self.trip(mask, str(refusal))
        if len(arrivals) == 2:
            arrivals = [self._joined(condition, *arrivals)._replace(facts=start.facts)]
        return self._go_on(arrivals, start.mask, waiting)

    def guarding(self, body: Callable[[], Any]) -> Any:
        """If only some lanes get here and the body cannot be compiled, they trip a guard."""
        mask, waiting = self.mask, len(self.pending)
        try:
            return body()
        except Refusal as refusal:
            refusal.place = refusal.place or self.place()
            if not (is_traced(mask) and self.guards_refusals) or isinstance(refusal, TooLong):
                raise
            del self.pending[waiting:]
            self.trip(mask, str(refusal))
            raise Gone from None

    def each_case(self, value: Any, function: Callable[[Any], Any]) -> Any:
        """`function` of whichever value each lane has."""
        if type(value) is not Choice:
            return function(value)
        possible = [(mask, case) for mask, case in value.cases if self.known(mask) is not False]
        possible = [pair for pair in possible if self.known(pair[0]) is True][:1] or possible
        return self.first_of([(mask, partial(function, case)) for mask, case in possible or value.cases[:1]])

    def first_of(self, arms: Sequence[tuple[Item, Callable[[], Any]]]) -> Any:
        """Each lane has exactly one of these masks. Halving keeps the recursion shallow."""
        if len(arms) == 1:
            if is_traced(own := arms[0][0]) and self.known(own) is own:  # Other choices may have the same mask.
                self.facts = self.facts | {own.id: True}
            return arms[0][1]()
        half, mask = len(arms) // 2, False
        for own, _ in arms[:half]:
            mask = own | mask
        return self.branch(mask, partial(self.first_of, arms[:half]), partial(self.first_of, arms[half:]))

    def here(self, value: Any = None, target: JumpTarget | None = None) -> Arrival:
        return Arrival(self.mask, self.snapshot(), value, self.facts, target)

    def resume(self, arrival: Arrival) -> Any:
        self.mask, self.facts = arrival.mask, arrival.facts
        self.restore(arrival.values)
        return arrival.value

    def leave(self, target: JumpTarget, value: Any = None) -> NoReturn:
        self.pending.append(self.here(value, target))
        raise Gone

    def meeting(self, target: JumpTarget, body: Callable[[], Any], ended: Collection[Cell] = ()) -> Any:
        """Run `body`, and go on with the lanes that finish it or leave for the target. `ended` cells are dropped."""
        start, waiting = Arrival(self.mask, {}, None, self.facts), len(self.pending)
        try:
            finished = [self.here(body())]
        except Gone:
            finished = []
        return self.reunite([*self.arrived(target, waiting), *finished], start, waiting, ended)

    def arrived(self, target: JumpTarget | None, since: int) -> list[Arrival]:
        """Take the lanes that wait for this target, or for any."""
        recent = self.pending[since:]
        self.pending[since:] = [arrival for arrival in recent if target not in (None, arrival.target)]
        return [arrival for arrival in recent if target in (None, arrival.target)]

    def reunite(self, arrivals: list[Arrival], start: Arrival, waiting: int, ended: Collection[Cell] = ()) -> Any:
        for number, arrival in enumerate(arrivals):
            if any(cell in arrival.values for cell in ended):
                values = dict(arrival.values)
                for cell in ended:
                    values.pop(cell, None)
                arrivals[number] = arrival._replace(values=values)
        while len(arrivals) > 1:
            arrivals[-2:] = [self._joined(arrivals[-2].mask, *arrivals[-2:])._replace(facts=start.facts)]
        return self._go_on(arrivals, start.mask, waiting)

    def attempt(self, arms: Iterable[Callable[[], Any]]) -> list[Arrival]:
        """Where each of these ends, unless no lane finishes it."""
        arrivals = []
        for arm in arms:
            try:
                arrivals.append(self.here(arm()))
            except Gone:
                continue
        return arrivals

    def _go_on(self, arrivals: list[Arrival], mask: Item, waiting: int) -> Any:
        if not arrivals:
            raise Gone
        value = self.resume(arrivals[0])
        if len(self.pending) == waiting:  # Lanes that tripped a guard may go along, since nothing of theirs is used.
            self.mask = mask
        return value

    def _joined(self, condition: Item, a: Arrival, b: Arrival) -> Arrival:
        values = a.values
        if a.values is not b.values:
            self.restore({})
            values = b.values | a.values
            for cell in values:
                first, second = (side[cell] if cell in side else self.get(cell) for side in (a.values, b.values))
                if first is not second:
                    values[cell] = merge_in(cell, condition, first, second)
        return Arrival(a.mask | b.mask, values, merge(condition, a.value, b.value), a.facts)

    def trip(self, mask: Item, reason: str) -> None:
        self.last_reason = reason
        guard(self.lanes & mask, reason)

    def untripped(self) -> Item:
        return tripped_guard()[0] == 0

    def refuse_if(self, condition: Item, reason: str) -> None:
        if (condition := self.known(condition)) is True:
            raise Refusal(reason)
        if condition is not False:
            self.trip(self.mask & condition, f"{self.place()} {reason}")

    def raise_if(self, condition: Item, error: BaseException) -> None:
        if (condition := self.known(condition)) is True or self._handler(error):
            self.branch(condition, partial(self.throw, error))
        elif condition is not False:
            self.trip(self.mask & condition, self._raises(error))

    def throw(self, error: BaseException) -> NoReturn:
        if handler := self._handler(error):
            self.leave(handler, error)
        self.trip(self.mask, self._raises(error))
        raise Gone

    def _handler(self, error: BaseException) -> JumpTarget | None:
        return next((target for target in reversed(self.handlers) if isinstance(error, target.catches)), None)

    def _raises(self, error: BaseException) -> str:
        return f"{self.place()} raises {type(error).__name__}{f' ({error})' * bool(str(error))}"

    def give_up(self, reason: str) -> Unknown:
        """The result of something that has no effect, and cannot be compiled."""
        placed = f"{self.place()} {reason}"
        if is_traced(self.mask) and self.guards_refusals:
            if placed in self.lessons.guarded:
                raise Refusal(reason)
            self.in_a_branch.add(placed)
        return Unknown(placed)

    def unknown_truth(self, value: Unknown) -> Item:
        return self.unknown(value.reason, Type.MASK)


run: Callable[[], Paths] = current.get
