"""Running a function through the interpreter of Python, with a row of numbers in each lane."""

import numpy as np

from ars.compiler.control import procedure
from ars.compiler.guards import tripped_guard
from ars.compiler.interpreter import ReferenceMachine
from ars.compiler.ir import Program, Type, walk
from ars.compiler.memory import Slots
from ars.compiler.python.arrays.array import lift, new_array
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.natives import plainly
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown
from ars.compiler.tracer import tracing

TRIPPED = "tripped"


def traced(function, rows):
    """For each row, the result as an array, or TRIPPED."""
    forms = []
    with tracing(Program(Type.DOUBLE, len(rows))) as program:
        inputs, which, tripped, run = Slots(rows.shape[1]), Slots(1), tripped_guard(), Interpreter()

        def keep(plain):
            result = lift(plain[0])
            forms.append((slots := Slots(result.size), result.shape, result.dtype))
            slots.write(result.items.flat)
            which.write([len(forms) - 1.0], only=run.mask)

        def body():
            with run.running():
                if type(unknown := plainly((run.call(function, new_array(inputs.read(), float)),), keep)) is Unknown:
                    raise Refusal(unknown.reason)

        entry = procedure(body)
    for node in walk(entry.body):
        if node.op == "load" and node.detail[0] in run.unknowns:
            raise Refusal(run.unknowns[node.detail[0]])
    machine = ReferenceMachine(program)
    machine[inputs][...] = rows.T
    machine.run(entry)
    results = []
    for lane in range(len(rows)):
        slots, shape, dtype = forms[int(machine[which][0, lane])]
        results.append(TRIPPED if machine[tripped][0, lane] else machine[slots][:, lane].reshape(shape).astype(dtype))
    return results


@np.errstate(all="ignore")
def assert_as_python(function, rows, rtol=1e-11, may_trip=False):
    """A lane trips a guard just where Python raises."""
    for row, found in zip(rows, traced(function, rows), strict=True):
        try:
            expected = np.array(function(row.copy()))
        except (ArithmeticError, LookupError, ValueError, TypeError, AssertionError, NameError):
            assert found is TRIPPED, row
            continue
        if not (may_trip and found is TRIPPED):
            assert found is not TRIPPED and (found.shape, found.dtype) == (expected.shape, expected.dtype), row
            np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-13, err_msg=str(row))
