"""What each lane does for itself: picking an item, tripping a guard and drawing a random number."""

import ctypes
import random

import numpy as np
import pytest

from ars.compiler import streams
from ars.compiler.control import each_lane, procedure
from ars.compiler.foreign import call_c, on_each_machine
from ars.compiler.guards import guard
from ars.compiler.interpreter import ReferenceMachine
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots, table
from ars.compiler.native import Native
from ars.compiler.tracer import tracing


@pytest.mark.parametrize("machine_class", [ReferenceMachine, Native])
@pytest.mark.parametrize("real", [Type.SINGLE, Type.DOUBLE])
def test_each_lane_gathers_its_own_item_and_keeps_its_first_guard(machine_class, real):
    with tracing(Program(real, 8)) as program:
        index, own, shared, found = Slots(1), Slots(3), table([10, 20, 30]), Slots(2)

        def body():
            found.write([own.gather(index[0]), shared.gather(index[0])])
            guard(index[0] > 5, "far")
            guard(index[0] > 1.5, "high")

        entry = procedure(body)
    machine = machine_class(program)
    machine[index][0], machine[own][:] = [0, 1, 2, 1.9, -4, 7, np.nan, np.inf], np.arange(24).reshape(3, 8)
    machine.run(entry)
    assert machine[found].tolist() == [[0, 9, 18, 11, 4, 21, 6, 23], [10, 20, 30, 20, 10, 30, 10, 30]]
    assert machine[program.tripped][0].tolist() == [0, 0, 2, 2, 0, 1, 0, 1] and program.reasons == ["far", "high"]


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**40 + 5])
def test_a_seed_gives_the_numbers_of_numpy_and_python(seed):
    words = np.zeros(max(streams.WORDS.values()), np.uint32)

    def draw(name, *parameters):
        return streams.function(streams.PREFIX + name)(words.ctypes.data, *(*parameters, 0, 0, 0)[:3])

    high, low = divmod(seed, 2**32)
    draw("pcg_seed", low, high)
    rng = np.random.default_rng(seed)
    for _ in range(300):
        ours = draw("pcg_standard_normal"), draw("pcg_bounded_uint64", 9), draw("pcg_binomial", 0.3, 200)
        assert ours == (rng.standard_normal(), rng.integers(10), rng.binomial(200, 0.3))
    draw("twister_seed", low)
    legacy = np.random.RandomState(low)
    for _ in range(300):
        ours = draw("twister_standard_uniform"), draw("twister_bounded_uint64", 2**40, 1)
        assert ours == (legacy.rand(), legacy.randint(2**40 + 1))
    draw("twister_seed_key", low, high)
    plain = random.Random(seed)
    assert [draw("twister_word") for _ in range(700)] == [plain.getrandbits(32) for _ in range(700)]


@pytest.mark.parametrize("machine_class", [ReferenceMachine, Native])
def test_chosen_lanes_call_a_c_function_that_reads_what_was_stored(machine_class):
    shared = np.zeros(1)
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.c_double)(lambda n, x: shared[0] + n * x)
    with tracing(Program(Type.SINGLE, 4)) as program:
        given, found, address = Slots(1), Slots(1), Slots(1, Type.INDEX)
        passed = Slots(0, Type.DOUBLE, uniform=True, external=True, temporary=True)

        def prepare(machine):
            machine.bind(passed, shared)
            machine[address][0] = ctypes.cast(function, ctypes.c_void_p).value

        def body():
            for lane in each_lane(given[0] > 0):
                passed.set_lane(0, lane, given[0] * 100)
                found.set_lane(0, lane, call_c(address[0], lane, [lane, given[0]], [passed], Type.DOUBLE))

        on_each_machine(prepare)
        entry = procedure(body)
    machine = machine_class(program)
    machine[given][0] = 1, -2, 3, 4
    machine.run(entry)
    assert machine[found][0].tolist() == [100, 0, 306, 412]
