"""Running statements."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import resolve_name
from typing import Any

from ars.compiler.python import orderless, sequences
from ars.compiler.python.attributes import get_attribute, set_attribute
from ars.compiler.python.classes import special_method
from ars.compiler.python.expressions import assign, closure, evaluate, test
from ars.compiler.python.frames import CallFrame
from ars.compiler.python.heap import MISSING, Contents, Item
from ars.compiler.python.iteration import Range, Rows, indexable, iterate
from ars.compiler.python.loops import loop
from ars.compiler.python.managers import Manager, within
from ars.compiler.python.natives import is_constant
from ars.compiler.python.operators import BINARY, EQUAL, binary, in_place, is_identical, truth
from ars.compiler.python.paths import Arrival, JumpTarget, run
from ars.compiler.python.refusals import UNFORESEEN, Refusal
from ars.compiler.python.subscripts import get_item, set_item
from ars.compiler.python.values import Selection, cases
from ars.compiler.tracer import current_trace, invert, is_traced

_MOST_UNROLLED = 1500  # Operations, for a loop that does not use its counter. One that does may have ten times more.
_MOST_UNROLLED_ROWS, _FEW_TURNS = 30_000, 3  # For a loop over a list or an array, whose rows a real loop must look up.
_MOST_NARROWED_TURNS, _MOST_TURNS = 64, 100_000
_NO_EFFECT = ("numpy", "warnings", "_thread", "threading")  # The homes of context managers that change no result.


def execute(statements: list[Any], frame: CallFrame) -> None:
    paths: Any = run()
    for node in statements:
        paths.frame, frame.line = frame, node.lineno
        paths.check_length()
        paths.spend(5)
        if (rule := _RULES.get(type(node))) is None:
            raise Refusal(f"uses syntax that is not compiled ({type(node).__name__}). Move it out of the method")
        try:
            rule(node, frame)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, Refusal):
                raise
            # The user's own exceptions are never raised here. As a refusal, this has a line, and a guard may cover it.
            raise Refusal(f"{UNFORESEEN} ({type(error).__name__}: {error}). Write the line another way") from error


def _assign(node: Any, frame: CallFrame) -> None:
    if node.value is not None:
        value = evaluate(node.value, frame)
        for target in getattr(node, "targets", None) or [node.target]:
            assign(target, value, frame)


def _augment(node: ast.AugAssign, frame: CallFrame) -> None:
    target: Any = node.target

    def updated(value: Any) -> Any:
        return in_place(BINARY[type(node.op)], value, evaluate(node.value, frame))

    if type(target) is ast.Name:
        assign(target, updated(frame.load(target.id)), frame)
    elif type(target) is ast.Attribute:
        owner = evaluate(target.value, frame)
        set_attribute(owner, target.attr, updated(get_attribute(owner, target.attr)))
    else:
        owner, index = evaluate(target.value, frame), evaluate(target.slice, frame)
        if type(part := get_item(owner, index)) is Selection:  # It is a copy that has no other name.
            return set_item(owner, index, binary(BINARY[type(node.op)], part, evaluate(node.value, frame)))
        set_item(owner, index, updated(part))
    return None


def _if(node: ast.If, frame: CallFrame) -> None:
    run().branch(test(node.test, frame), partial(execute, node.body, frame), partial(execute, node.orelse, frame))


def _turn(node: ast.For | ast.While, frame: CallFrame, broken: JumpTarget) -> None:
    outer, continued = frame.loops, JumpTarget()
    frame.loops = (*outer, (broken, continued))
    try:
        run().meeting(continued, partial(execute, node.body, frame))
    finally:
        frame.loops = outer


def _items_of(node: Any, frame: CallFrame) -> tuple[Any, Rows | None]:
    is_simple = type(node) is ast.Call and type(node.func) is ast.Name and len(node.args) == 1 and not node.keywords
    if not is_simple or type(node.args[0]) is ast.Starred or evaluate(node.func, frame) is not enumerate:
        return (items := evaluate(node, frame)), indexable(items)
    rows = indexable(items := evaluate(node.args[0], frame))
    return run().call(enumerate, items), rows and rows._replace(at=lambda place: (place, rows.at(place)))


def _for(node: ast.For, frame: CallFrame) -> None:
    paths, broken, (items, rows) = run(), JumpTarget(), _items_of(node.iter, frame)
    if rows is None and any(type(case) is set for _, case in cases(items)) and orderless.only_marks(node):
        items = orderless.as_list(items)

    def visit(item: Any) -> None:
        assign(node.target, item, frame)
        _turn(node, frame, broken)

    def by_place(place: Any) -> None:
        assert rows is not None
        visit(rows.at(place))

    def turns() -> None:
        if rows is not None and rows.length > _FEW_TURNS:
            iterate(_rest_of(node, range(rows.length), by_place, _MOST_UNROLLED_ROWS), by_place)
            rows.finish()
        else:
            iterate(_rest_of(node, items, visit) if type(items) is range and len(items) > 1 else items, visit)
        execute(node.orelse, frame)

    paths.meeting(broken, turns)


def _rest_of(node: ast.For, items: range, visit: Callable[[int], None], least: int = 0) -> Any:
    """Take the first turn. If all of them would be too much code, take it back, and make the loop a real one."""
    paths, trace = run(), current_trace()
    start, waiting, count = paths.here(), len(paths.pending), paths.operations()
    nodes, expressions, era = len(trace.block or ()), len(trace.known), paths.new_era()
    long_calls = paths.long_calls
    visit(items[0])
    names = {name.id for part in node.body for name in ast.walk(part) if type(name) is ast.Name}
    uses_counter = type(node.target) is not ast.Name or node.target.id in names
    changed = (cell for cell, value in paths.values.items() if start.values.get(cell) is not value)
    builds = any(type(cell) is Contents and cell.born < era and not isinstance(cell.owner, dict) for cell in changed)
    most = max(least, _MOST_UNROLLED * (50 if builds else 10 if uses_counter else 1))
    if (paths.operations() - count) * len(items) <= most and paths.long_calls == long_calls:
        return items[1:]
    assert trace.block is not None
    del paths.pending[waiting:], trace.block[nodes:]
    trace.forget(expressions)
    paths.resume(start)
    paths.discount(count)
    return Range(items.start, items.stop, items.step)


def _while(node: ast.While, frame: CallFrame) -> None:
    paths, broken, finished = run(), JumpTarget(), JumpTarget()

    def turn() -> Item:
        frame.line = node.lineno
        paths.branch(invert(goes_on := test(node.test, frame)), partial(paths.leave, finished))
        _turn(node, frame, broken)
        return goes_on

    def turns() -> None:
        waiting, narrowed = len(paths.pending), 0
        for _ in range(_MOST_TURNS):
            goes_on = turn()
            narrowed += len(paths.pending) > waiting
            if is_traced(goes_on) or narrowed >= (1 if type(node.test) is ast.Constant else _MOST_NARROWED_TURNS):
                break
        loop(turn)

    def to_the_end() -> None:
        paths.meeting(finished, turns)
        execute(node.orelse, frame)

    paths.meeting(broken, to_the_end)


def _raise(node: ast.Raise, frame: CallFrame) -> None:
    def throw(error: Any) -> None:
        run().throw(error() if isinstance(error, type) else error)

    error: Any = node.exc
    if type(error) is ast.Call and isinstance(kind := evaluate(error.func, frame), type):
        # A message that is put together for the occasion need not be compiled.
        run().throw(kind.__new__(kind, *(arg.value for arg in error.args if type(arg) is ast.Constant)))  # type: ignore[arg-type]
    run().each_case(evaluate(error, frame) if error else frame.handling, throw)


def _try(node: ast.Try, frame: CallFrame) -> None:
    _finally(partial(_handled, node, frame), partial(execute, node.finalbody, frame) if node.finalbody else None)


def _handled(node: ast.Try, frame: CallFrame) -> None:
    paths = run()
    kinds = [evaluate(handler.type, frame) if handler.type else BaseException for handler in node.handlers]
    targets = [JumpTarget(kind if type(kind) is tuple else (kind,)) for kind in kinds]
    start, waiting, outer = paths.here(), len(paths.pending), paths.handlers

    def tried() -> None:
        paths.handlers = (*outer, *targets[::-1])
        try:
            execute(node.body, frame)
        finally:
            paths.handlers = outer
        execute(node.orelse, frame)

    def handle(handler: ast.ExceptHandler, caught: list[Arrival]) -> None:
        frame.handling = paths.reunite(caught, start, -1)
        if handler.name:
            paths.set(frame.cell(handler.name), frame.handling)
        paths.guarding(partial(execute, handler.body, frame))

    ends = paths.attempt([tried])
    caught = [paths.arrived(target, waiting) for target in targets]
    ends += paths.attempt(partial(handle, *pair) for pair in zip(node.handlers, caught, strict=True))
    paths.reunite(ends, start, waiting)


def _finally(body: Callable[[], Any], last: Callable[[], Any] | None) -> None:
    """`last` runs for the lanes that finish the body, and for those that leave it."""
    if last is None:
        return body()
    paths = run()
    start, waiting = paths.here(), len(paths.pending)

    def on_the_way(arrival: Arrival) -> None:
        paths.resume(arrival)
        last()
        if arrival.target is not None:
            paths.leave(arrival.target, arrival.value)

    ends = paths.attempt([body])
    ends = paths.attempt(partial(on_the_way, arrival) for arrival in [*paths.arrived(None, waiting), *ends])
    return paths.reunite(ends, start, waiting)


def _with(node: ast.With, frame: CallFrame, first: int = 0) -> None:
    if first == len(node.items):
        return execute(node.body, frame)
    paths, item, rest = run(), node.items[first], partial(_with, node, frame, first + 1)
    manager = evaluate(item.context_expr, frame)

    def body(entered: Any) -> None:
        if item.optional_vars:
            assign(item.optional_vars, entered, frame)
        rest()

    if type(manager) is Manager:
        return within(manager, body)
    if is_constant(manager) or type(manager).__module__.partition(".")[0] in _NO_EFFECT:
        return rest()
    enter, leave = special_method(manager, "enter"), special_method(manager, "exit")
    if not (enter and leave) or (paths.handlers and type(manager).__module__ != "contextlib"):
        raise Refusal(f"enters a {type(manager).__name__}, which is not compiled. Leave the `with` out")
    return _finally(partial(body, paths.call(enter, manager)), partial(paths.call, leave, manager, None, None, None))


def _define(node: ast.FunctionDef, frame: CallFrame) -> None:
    function: Any = closure(node, frame)
    for decorator in node.decorator_list[::-1]:
        function = run().call(evaluate(decorator, frame), function)
    run().set(frame.cell(node.name), function)


def _import(node: ast.Import | ast.ImportFrom, frame: CallFrame) -> None:
    for alias in node.names:
        name = alias.name
        if type(node) is ast.ImportFrom:
            name = resolve_name("." * node.level + (node.module or ""), frame.function.globals.get("__package__"))
        if name not in sys.modules:
            raise Refusal(f"imports {name}. Import it at the top of the file")
        if type(node) is ast.ImportFrom:
            value = get_attribute(sys.modules[name], alias.name)
        else:
            value = sys.modules[name if alias.asname else name.partition(".")[0]]
        run().set(frame.cell(alias.asname or alias.name.partition(".")[0]), value)


def _match(node: ast.Match, frame: CallFrame, first: int = 0, subject: Any = MISSING) -> None:
    subject = evaluate(node.subject, frame) if subject is MISSING else subject
    if first < len(node.cases):
        case, paths = node.cases[first], run()
        fits = _fits(case.pattern, subject, frame)
        if case.guard:
            fits = truth(paths.branch(fits, lambda: paths.call(bool, evaluate(case.guard, frame)), lambda: False))
        paths.branch(fits, partial(execute, case.body, frame), partial(_match, node, frame, first + 1, subject))


def _fits(pattern: Any, subject: Any, frame: CallFrame) -> Item:
    kind = type(pattern)
    if kind is ast.MatchValue:
        return truth(binary(EQUAL, subject, evaluate(pattern.value, frame)))
    if kind is ast.MatchSingleton:
        return truth(is_identical(subject, pattern.value))
    if kind is ast.MatchAs:
        if pattern.name:
            run().set(frame.cell(pattern.name), subject)
        return _fits(pattern.pattern, subject, frame) if pattern.pattern else True
    if kind is ast.MatchClass and not (pattern.patterns or pattern.kwd_patterns):
        return truth(run().call(isinstance, subject, evaluate(pattern.cls, frame)))
    fits: Item = kind is ast.MatchSequence
    if kind is ast.MatchOr:
        for option in pattern.patterns:
            fits = fits | _fits(option, subject, frame)
    elif fits and isinstance(subject, tuple | list) and type(items := sequences.contents_of(subject)) is tuple:
        if any(type(part) is ast.MatchStar for part in pattern.patterns):
            raise Refusal("matches with a star, which is not compiled. Use if and elif")
        fits = len(items) == len(pattern.patterns)
        for part, item in zip(pattern.patterns if fits else (), items, strict=False):
            fits = fits & _fits(part, item, frame)
    else:
        raise Refusal("matches a pattern that is not compiled. Use if and elif")
    return fits


def _delete(node: ast.Delete, frame: CallFrame) -> None:
    for target in node.targets:
        assign(target, MISSING, frame)


_RULES: dict[type, Callable[[Any, CallFrame], Any]] = {
    ast.Expr: lambda node, frame: evaluate(node.value, frame),
    ast.Return: lambda node, frame: run().leave(frame.returns, evaluate(node.value, frame) if node.value else None),
    ast.Break: lambda node, frame: run().leave(frame.loops[-1][0]),
    ast.Continue: lambda node, frame: run().leave(frame.loops[-1][1]),
    ast.Assert: lambda node, frame: run().raise_if(invert(test(node.test, frame)), AssertionError()),
    ast.AugAssign: _augment,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Raise: _raise,
    ast.Try: _try,
    ast.With: _with,
    ast.FunctionDef: _define,
    ast.Match: _match,
    ast.Delete: _delete,
    **dict.fromkeys([ast.Assign, ast.AnnAssign], _assign),
    **dict.fromkeys([ast.Import, ast.ImportFrom], _import),
    **dict.fromkeys([ast.Pass, ast.Global, ast.Nonlocal], lambda node, frame: None),
}
