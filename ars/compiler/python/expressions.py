"""The values of expressions, and assignments to their targets."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ars.compiler.python import mappings, operators, orderless, sequences
from ars.compiler.python.attributes import Super, get_attribute, set_attribute
from ars.compiler.python.frames import CallFrame, Function, with_defaults
from ars.compiler.python.heap import MISSING, Item
from ars.compiler.python.iteration import generator, iterate, listed
from ars.compiler.python.natives import is_constant
from ars.compiler.python.operators import BINARY, UNARY, binary, boolean, truth
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import get_item, set_item
from ars.compiler.python.values import Choice, Unknown, item_of
from ars.compiler.tracer import invert

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


def evaluate(node: Any, frame: CallFrame) -> Any:
    if (rule := _RULES.get(type(node))) is None:
        raise Refusal(f"uses syntax that is not compiled ({type(node).__name__})")
    return rule(node, frame)


def test(node: Any, frame: CallFrame) -> Item:
    """The truth of an expression, without the value that `and` and `or` would have to choose."""
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return invert(test(node.operand, frame))
    if type(node) is not ast.BoolOp:
        return truth(evaluate(node, frame))
    return item_of(_short_circuit(node, 0, lambda part: boolean(test(part, frame))))


def _short_circuit(node: ast.BoolOp, first: int, value_of: Callable[[Any], Any]) -> Any:
    value = value_of(node.values[first])
    if first + 1 == len(node.values):
        return value
    goes_on = truth(value) if type(node.op) is ast.And else invert(truth(value))
    return run().branch(goes_on, partial(_short_circuit, node, first + 1, value_of), lambda: value)


def _unary(node: ast.UnaryOp, frame: CallFrame) -> Any:
    if type(node.op) is ast.Not:
        return boolean(invert(test(node.operand, frame)))
    return operators.unary(UNARY[type(node.op)], evaluate(node.operand, frame))


def _compare(node: ast.Compare, frame: CallFrame, first: int = 0, left: Any = MISSING) -> Any:
    left = evaluate(node.left, frame) if left is MISSING else left
    right, op = evaluate(node.comparators[first], frame), type(node.ops[first])
    if op in BINARY:
        value = binary(BINARY[op], left, right)
    else:
        is_identity = op in (ast.Is, ast.IsNot)
        value = operators.is_identical(left, right) if is_identity else run().call(operator.contains, right, left)
        value = boolean(invert(truth(value)) if op in (ast.IsNot, ast.NotIn) else truth(value))
    if first + 1 == len(node.ops):
        return value
    return run().branch(truth(value), partial(_compare, node, frame, first + 1, right), lambda: value)


def _gathered(nodes: list[Any], frame: CallFrame) -> Any:
    """The contents of a display or of a call's arguments, with what is starred spread out."""
    if not any(type(node) is ast.Starred for node in nodes):
        return tuple([evaluate(node, frame) for node in nodes])
    items = sequences.new_list()
    for node in nodes:
        if type(node) is ast.Starred:
            iterate(evaluate(node.value, frame), partial(sequences.append, items))
        else:
            sequences.append(items, evaluate(node, frame))
    return sequences.contents_of(items)


def _dict(node: ast.Dict, frame: CallFrame) -> Any:
    made = mappings.new_dict({})
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            run().call(dict.update, made, evaluate(value, frame))
        else:
            mappings.set_item(made, evaluate(key, frame), evaluate(value, frame))
    return made


def _call(node: ast.Call, frame: CallFrame) -> Any:
    function = evaluate(node.func, frame)
    if function is super and not node.args:
        return Super(frame.load("__class__"), frame.first)
    if len(node.args) == 1 and not node.keywords and any(function is own for own in orderless.CONSUMERS):
        (given,) = node.args
        if type(given) in (ast.GeneratorExp, ast.ListComp):
            return run().call(function, _collected(given, frame, in_any_order=True))
        if type(given) is not ast.Starred:
            return run().call(function, orderless.as_list(evaluate(given, frame)))
    args, options = _gathered(node.args, frame), {}
    for keyword in node.keywords:
        value = evaluate(keyword.value, frame)
        if keyword.arg is not None:
            options[keyword.arg] = value
        elif isinstance(named := sequences.contents_of(run().call(dict, value)), dict):
            if any(operators.is_present(part) is not True for part in named.values()):
                raise Refusal("passes keywords that are not always there. Give the dict the same keys every time")
            options |= named
        else:
            raise mappings.unknown_refusal(named)
    frame.line = node.lineno
    return sequences.with_items(args, lambda given: run().call(function, *given, **options))


def _comprehension(node: Any, frame: CallFrame, take: Callable[[CallFrame], Any], first: Any) -> None:
    names = {name.id for part in node.generators for name in ast.walk(part.target) if type(name) is ast.Name}
    inner = replace(frame, names=frame.names | {name: run().local(name) for name in sorted(names)})

    def level(depth: int) -> None:
        if depth == len(node.generators):
            take(inner)
            return
        part = node.generators[depth]

        def visit(item: Any, passed: int = 0) -> None:
            if not passed:
                assign(part.target, item, inner)
            if passed == len(part.ifs):
                level(depth + 1)
            else:
                run().branch(test(part.ifs[passed], inner), partial(visit, item, passed + 1))

        iterate(evaluate(part.iter, inner) if depth else first, visit)

    level(0)


def _collected(node: Any, frame: CallFrame, in_any_order: bool = False) -> Any:
    first, paths = evaluate(node.generators[0].iter, frame), run()
    if (in_any_order or type(node) is ast.SetComp) and orderless.has_no_effect(node):
        first = orderless.as_list(first)
    if type(node) is ast.GeneratorExp:
        frame.own.clear()
        return generator(
            lambda visit: _comprehension(node, frame, lambda inner: visit(evaluate(node.elt, inner)), first)
        )
    if type(node) is ast.DictComp:
        made = mappings.new_dict({})
        _comprehension(
            node, frame, lambda at: mappings.set_item(made, evaluate(node.key, at), evaluate(node.value, at)), first
        )
        return made
    items = sequences.new_list()
    _comprehension(node, frame, lambda inner: sequences.append(items, evaluate(node.elt, inner)), first)
    return items if type(node) is ast.ListComp else paths.call(set, items)


def _text(node: ast.JoinedStr, frame: CallFrame) -> Any:
    text: Any = ""
    for part in node.values:
        text = binary(BINARY[ast.Add], text, evaluate(part, frame))
    return text


def _formatted(node: ast.FormattedValue, frame: CallFrame) -> Any:
    value, spec = evaluate(node.value, frame), evaluate(node.format_spec, frame) if node.format_spec else ""

    def formatted(case: Any) -> Any:
        if not (is_constant(case) and isinstance(spec, str)):
            return Unknown(f"{run().place()} makes text of a value that varies. Compare or look up the value itself")
        return run().call(format, _CONVERSIONS[node.conversion](case) if node.conversion > 0 else case, spec)

    return value if type(value) is Unknown else run().each_case(value, formatted)


def closure(node: ast.Lambda | ast.FunctionDef, frame: CallFrame) -> Function:
    frame.own.clear()
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    named = {parameter.arg: evaluate(default, frame) for parameter, default in keywords if default}
    defaults = with_defaults(node.args, [evaluate(default, frame) for default in node.args.defaults], named)
    return run().made(Function(node, frame.names, frame.function.globals, frame.function.file, defaults))


def _named(node: ast.NamedExpr, frame: CallFrame) -> Any:
    assign(node.target, value := evaluate(node.value, frame), frame)
    return value


def _yield(node: ast.Yield | ast.YieldFrom, frame: CallFrame) -> None:
    assert frame.emit is not None
    value = evaluate(node.value, frame) if node.value else None
    iterate(value, frame.emit) if type(node) is ast.YieldFrom else frame.emit(value)


def _slice(node: ast.Slice, frame: CallFrame) -> slice:
    return slice(*(evaluate(end, frame) if end else None for end in (node.lower, node.upper, node.step)))


def _if_else(node: ast.IfExp, frame: CallFrame) -> Any:
    return run().branch(test(node.test, frame), *(partial(evaluate, arm, frame) for arm in (node.body, node.orelse)))


_RULES: dict[type, Callable[[Any, CallFrame], Any]] = {
    ast.Constant: lambda node, frame: node.value,
    ast.Name: lambda node, frame: frame.load(node.id),
    ast.Attribute: lambda node, frame: get_attribute(evaluate(node.value, frame), node.attr),
    ast.Subscript: lambda node, frame: get_item(evaluate(node.value, frame), evaluate(node.slice, frame)),
    ast.BinOp: lambda node, frame: binary(
        BINARY[type(node.op)], evaluate(node.left, frame), evaluate(node.right, frame)
    ),
    ast.BoolOp: lambda node, frame: _short_circuit(node, 0, lambda part: evaluate(part, frame)),
    ast.Tuple: lambda node, frame: sequences.with_items(_gathered(node.elts, frame), tuple),
    ast.List: lambda node, frame: sequences.holding([], _gathered(node.elts, frame)),
    ast.Set: lambda node, frame: run().call(set, sequences.holding([], _gathered(node.elts, frame))),
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.Dict: _dict,
    ast.Call: _call,
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.Lambda: closure,
    ast.NamedExpr: _named,
    ast.Slice: _slice,
    ast.IfExp: _if_else,
    **dict.fromkeys([ast.Yield, ast.YieldFrom], _yield),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp], _collected),
}


def assign(target: Any, value: Any, frame: CallFrame) -> None:
    """MISSING deletes it."""
    if type(target) is ast.Name:
        run().set(frame.cell(target.id), value)
    elif type(target) is ast.Attribute:
        set_attribute(evaluate(target.value, frame), target.attr, value)
    elif type(target) is ast.Subscript:
        set_item(evaluate(target.value, frame), evaluate(target.slice, frame), value)
    else:
        parts = value if value is MISSING else _unpacked(target.elts, value)
        for place, part in enumerate(target.elts):
            own = parts if type(parts) is not tuple else parts[place]
            assign(part.value if type(part) is ast.Starred else part, own, frame)


def _unpacked(targets: list[Any], value: Any) -> Any:
    """A tuple with a value for each target."""
    if type(value) is Choice:
        return run().each_case(value, partial(_unpacked, targets))
    star = next((place for place, target in enumerate(targets) if type(target) is ast.Starred), None)

    def spread(items: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(items) != len(targets) if star is None else len(items) < len(targets) - 1:
            run().throw(ValueError(f"{len(items)} values cannot be unpacked into {len(targets)}"))
        if star is None:
            return items
        end = len(items) - (len(targets) - star - 1)
        return (*items[:star], sequences.new_list(items[star:end]), *items[end:])

    return sequences.with_items(listed(value), spread)
