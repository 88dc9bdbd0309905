"""Compiled code gives the interpreter's bits, and both compute what the traced Python says."""

import math
import operator

import numpy as np
import pytest

from ars.compiler import functions as fn
from ars.compiler import splitting
from ars.compiler.control import call, each_lane, otherwise, procedure, repeat, when
from ars.compiler.interpreter import ReferenceMachine
from ars.compiler.ir import Program, Type, walk
from ars.compiler.memory import Slots, argument, table, variables
from ars.compiler.native import Native
from ars.compiler.queues import Queue
from ars.compiler.target import available_targets
from ars.compiler.tracer import TraceError, cast, double, fma, is_traced, real, tracing, where

REALS = [Type.SINGLE, Type.DOUBLE]
ODD = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-42, 1e-310, 1e30, math.inf, -math.inf, math.nan]
UNARY = [
    *(operator.neg, abs, fn.sqrt, fn.floor, fn.rint, fn.exp, fn.log, fn.tanh, fn.sign, fn.to_single, double, real),
    *(lambda x: fn.sincos(x)[0], lambda x: fn.sincos(x)[1]),
]
BINARY = [*[operator.add, operator.sub, operator.mul] * 4, operator.truediv, fn.minimum, fn.maximum, fn.atan2]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def evaluated(function, *columns, precision=Type.DOUBLE, machine=Native, width=8, **options):
    """`function` of each row of the columns, as a row of results."""
    with tracing(Program(precision, width)) as program:
        inputs, made = Slots(len(columns)), []

        def body():
            results = np.atleast_1d(function(*inputs.read()))
            made.append(Slots(len(results), Type.DOUBLE))
            made[0].write(results)

        entry = procedure(body)
    running, rows = machine(program, **options), []
    for start in range(0, len(columns[0]), width):
        running[inputs][...] = [np.resize(column[start : start + width], width) for column in columns]
        running.run(entry)
        rows.append(running[made[0]].T.copy())
    return np.concatenate(rows)[: len(columns[0])]


def random_function(seed):
    def function(*inputs):
        rng = np.random.default_rng(seed)

        def pick(options):
            return options[rng.integers(len(options))]

        def condition(values):
            first, second = (pick(COMPARISONS)(pick(inputs), pick(values)) for _ in range(2))
            return pick([first, ~first, first & second, first | second, first ^ second])

        def grow(values, count, depth):
            for _ in range(count):
                kind = rng.random()
                if kind < 0.2:
                    values.append(pick(UNARY)(pick(values)))
                elif kind < 0.7:
                    values.append(pick(BINARY)(pick(values), pick([*values, 0.0, 1.0, -1.0, 0.3])))
                elif kind < 0.8:
                    values.append(fma(pick(values), pick(values), pick(values)))
                elif kind < 0.92 or depth == 2:
                    values.append(where(condition(values), pick(values), pick(values)))
                elif kind < 0.96:
                    mask, kept = condition(values), variables([pick(values)])
                    with when(mask):
                        kept.write(grow(values[:], 8, depth + 1)[-1:], only=mask)
                    values.append(kept[0])
                else:
                    carried = variables([pick(values)])
                    for turn in repeat(3):
                        carried[0] = grow([*values, carried[0], real(turn)], 8, depth + 1)[-1] + carried[0]
                    values.append(carried[0])
            return values

        return np.array(grow(list(inputs), 60, 0), object)

    return function


def same_bits(one, other):
    return np.where(np.isnan(one), np.nan, one).tobytes() == np.where(np.isnan(other), np.nan, other).tobytes()


@pytest.mark.parametrize("precision", REALS)
@pytest.mark.parametrize("seed", range(6))
def test_random_programs_give_the_same_bits_at_every_width_and_on_every_target(seed, precision, monkeypatch):
    monkeypatch.setattr(splitting, "MOST_NODES", [4000, 100, 25][seed % 3])
    rng = np.random.default_rng(seed)
    columns = np.where(rng.random((4, 32)) < 0.15, rng.choice(ODD, (4, 32)), 3 * rng.standard_normal((4, 32)))
    function = random_function(seed)
    expected = evaluated(function, *columns, precision=precision, machine=ReferenceMachine, width=32)
    assert np.isfinite(expected).mean() > 0.3
    targets = available_targets()
    for target, width in [*((t, t.width(precision)) for t in targets), (targets[0], [1, 2, 32][seed % 3])]:
        found = evaluated(function, *columns, precision=precision, width=width, target=target)
        assert same_bits(found, expected), (target.name, width)


@pytest.mark.parametrize("precision", REALS)
@pytest.mark.parametrize(
    ("ours", "numpys", "low", "high"),
    [
        (lambda x: fn.sincos(x)[0], np.sin, -200, 200),
        (lambda x: fn.sincos(x)[1], np.cos, -200, 200),
        (fn.exp, np.exp, -80, 80),
        (fn.tanh, np.tanh, -25, 25),
        (fn.log, np.log, 0, 50),
        (lambda x: fn.atan2(x, 0.7), lambda x: np.arctan2(x, 0.7), -5, 5),
        (lambda x: fn.atan2(-0.7, x), lambda x: np.arctan2(-0.7, x), -5, 5),
    ],
)
def test_elementary_functions_are_within_a_few_roundings(ours, numpys, low, high, precision):
    dtype = np.float32 if precision is Type.SINGLE else np.float64
    x = np.random.default_rng(0).uniform(low, high, 2000)
    x = np.concatenate([x, x * 1e-2, x * 1e-6]).astype(dtype).astype(float)
    np.testing.assert_allclose(evaluated(ours, x, precision=precision)[:, 0], numpys(x), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("ours", "numpys"), [(fn.exp, np.exp), (fn.log, np.log), (fn.tanh, np.tanh)])
def test_the_ends_of_the_range(ours, numpys):
    x = np.array([*ODD, 709.7, 710, -740, -746, 1.7e308])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluated(ours, x)[:, 0], numpys(x), 1e-15)
        np.testing.assert_allclose([ours(number) for number in x.tolist()], numpys(x), 1e-15)


def test_folded_arithmetic_is_still_the_arithmetic():
    def function(a, b, c):
        return [a - b, b - a, -a - b, -a * b + c, c - a * -2, 3 - a, -a - 3, a / -4, 2 / b, (a + b) - (b + a), -(0 - c)]

    columns = np.random.default_rng(0).standard_normal((3, 8))
    np.testing.assert_allclose(evaluated(function, *columns), np.transpose(function(*columns)), 1e-14)


def test_zeros_fold_equal_expressions_are_shared_and_dead_code_goes():
    with tracing(Program(Type.SINGLE, 4)) as program:
        slots = Slots(3)

        def body():
            a, b, _ = slots.read()
            assert not is_traced(a * 0 + 0 * b) and a * 1 + 0 is a and a * b is b * a
            fn.sqrt(a)
            slots[2] = np.array([a, 0.0, 1.0]) @ np.array([b, a, a])

        entry = procedure(body)
    assert program.procedures == [entry]
    assert [node.op for node in walk(entry.body)] == ["load", "load", "fma", "store"]


def test_a_product_and_a_sum_are_rounded_once():
    x = np.full(8, 1 + 2.0**-30)
    assert evaluated(lambda a: a * a - (1 + 2.0**-29), x)[0, 0] == 2.0**-60


@pytest.mark.parametrize("use", [bool, math.sin, lambda x: max(x, 0)])
def test_python_cannot_look_at_a_traced_value(use):
    with pytest.raises(TraceError):
        evaluated(use, np.zeros(8))


@pytest.mark.parametrize("machine", [ReferenceMachine, Native])
def test_queues_tables_lanes_and_a_program_on_top_of_another(machine):
    with tracing(Program(Type.SINGLE, 4)) as base:
        x, total, weights = Slots(3), Slots(1), table([10.0, 100.0, 1000.0])

        def add_up_positives():
            queue = Queue(3)
            queue.clear()
            for item in range(3):
                with when(x[item] > 0):
                    queue.push((item, np.array([fn.maximum(x[item], 0.0), 0.0]), x[item] > 0))
            total[0] = real(queue.count)
            for _, (item, vector, positive) in queue.items():
                assert not is_traced(vector[1])
                total[0] += weights[item] * vector[0] + cast(positive, Type.SINGLE) / 2

        inner = procedure(add_up_positives)
    with tracing(Program(Type.SINGLE, 4, base)) as program:
        out, written = argument(Type.DOUBLE), Slots(1, Type.INDEX)

        def report():
            call(inner)
            for lane in each_lane(total[0] > 2):
                out.set_lane(written[0], lane, total[0])
                written[0] += 1
            for _ in repeat(100, lambda: total[0] > 1):
                total[0] = total[0] / 2
            with when(total[0] > 1) as branch:
                written[0] = -1
            with otherwise(branch):
                written[0] += 10

        entry = procedure(report)
    running, results = machine(program), np.zeros(4)
    running[x][...] = [[1, 0, 0, 2], [-1, -1, -1, -1], [3, 0, 4, 0]]
    running.bind(out, results)
    running.run(entry)
    assert results.tolist() == [3013, 4002.5, 22.5, 0]
    assert running[total][0, 2] == 4002.5 / 4096 and running[written][0] == 13
