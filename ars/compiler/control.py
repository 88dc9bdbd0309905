"""Procedures, branches and loops in traced code. All lanes take a branch together."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from ars.compiler.ir import Procedure, Type
from ars.compiler.tracer import Scalar, Value, any_lane, as_node, current_trace, in_lane


def procedure(body: Callable[[], None]) -> Procedure:
    """Trace `body` once, to be called from Python or with `call`. It shares only arrays with other code."""
    trace = current_trace()
    assert trace.block is None, "procedures do not nest"
    program = trace.program
    result = Procedure(f"p{len(program.lineage())}_{len(program.procedures)}")
    with trace.inside(result.body):
        body()
    program.procedures.append(result)
    return result


def call(callee: Procedure) -> None:
    trace = current_trace()
    trace.append("call", Type.FLAG, (), callee)
    trace.branch()


@contextlib.contextmanager
def when(condition: Scalar) -> Iterator[Value]:
    """Skip the block unless the condition holds in some lane.

    Every lane runs it then. So that no lane depends on its neighbours, it must change nothing in those where the
    condition fails.
    """
    trace = current_trace()
    branch = trace.append("if", Type.FLAG, (as_node(any_lane(condition), Type.FLAG),))
    branch.blocks = [], []
    with trace.inside(branch.blocks[0]):
        yield branch


def otherwise(branch: Value) -> contextlib.AbstractContextManager[None]:
    """The block that runs when `branch` is skipped. It must follow at once."""
    trace = current_trace()
    assert trace.block and trace.block[-1] is branch
    return trace.inside(branch.blocks[1])


def repeat(count: Scalar, as_long_as: Callable[[], Scalar] | None = None) -> Iterator[Value]:
    """A loop in the program, for `for turn in repeat(count)`. It ends early once `as_long_as` fails in every lane."""
    trace = current_trace()
    loop = trace.append("loop", Type.INDEX, (as_node(count, Type.INDEX),))
    test, body = loop.blocks = [], []
    if as_long_as is not None:
        with trace.inside(test):
            trace.append("while", Type.FLAG, (as_node(any_lane(as_long_as()), Type.FLAG),))
    with trace.inside(body):
        yield loop


def each_lane(mask: Scalar) -> Iterator[Value]:
    """A loop over the lanes in which the mask holds."""
    for lane in repeat(current_trace().program.width):
        with when(in_lane(mask, lane)):
            yield lane
