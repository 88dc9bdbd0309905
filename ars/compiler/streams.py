"""Random numbers for compiled code, which are the very ones that NumPy and Python give for a seed.

A lane's generator is a few 32-bit words. PCG64 and the Mersenne Twister are written out here, and NumPy's own C code
makes its distributions of their bits. Each function is `double name(void *words, double a, double b, double c)`.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ars.compiler.codegen import linked, object_code
from ars.compiler.target import available_targets

PREFIX = "ars_stream_"
PCG, TWISTER = "pcg", "twister"
# PCG64 has its state, its increment, and a spare half of a draw with its flag. The twister's last is its position.
WORDS = {PCG: 10, TWISTER: 625}

# NumPy's functions: the type of the result, and those of the parameters after the generator.
_DISTRIBUTIONS = {
    **dict.fromkeys(["standard_uniform", "standard_normal", "standard_exponential", "standard_cauchy"], ("double",)),
    **dict.fromkeys(["standard_gamma", "standard_t", "chisquare", "rayleigh", "weibull", "pareto"], ("double",) * 2),
    **dict.fromkeys(["beta", "laplace", "logistic", "gumbel", "lognormal", "vonmises"], ("double",) * 3),
    **dict.fromkeys(["standard_uniform_f", "standard_normal_f"], ("float",)),
    **dict.fromkeys(["poisson", "geometric"], ("i64", "double")),
    "triangular": ("double",) * 4,
    "negative_binomial": ("i64", "double", "double"),
    "binomial": ("i64", "double", "i64"),
    "interval": ("i64", "i64"),
    "bounded_uint64": ("i64", "i64", "i64"),  # The largest value, and whether to reject by a mask as RandomState does.
}
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_ROUND, _MIDDLE = 624, 397


@cache
def library() -> Any:
    """Load the functions, so that compiled code can name them."""
    numpys = ctypes.CDLL(np.random._generator.__file__)  # As NumPy's manual does, under "Extending".
    for name in _DISTRIBUTIONS:
        llvm.add_symbol(f"random_{name}", ctypes.cast(numpys[f"random_{name}"], ctypes.c_void_p).value)
    code, target = _Code(), available_targets()[-1]
    _write_pcg(code)
    _write_twister(code)
    for family in WORDS:
        _write_shared(code, family)
    for name, (result, *_) in _DISTRIBUTIONS.items():
        code.lines.append(f"declare {result} @random_{name}({', '.join(_c_parameters(name))})")
    linker = linked(object_code(["\n".join(code.lines)], target), target)
    for name in code.entries:
        llvm.add_symbol(name, linker.get_function_address(name))
    return linker


def function(name: str) -> Any:
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, *[ctypes.c_double] * 3)
    return kind(library().get_function_address(name))


class _Code:
    """LLVM's text. Calling it adds an instruction, and gives the name of its result."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.entries: list[str] = []
        self._names = itertools.count()

    def __call__(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self._names)}')} = {instruction}")
        return name

    def define(self, result: str, name: str, parameters: str = "") -> None:
        self.lines += [f"define {result} @{name}(ptr %words{parameters}) nounwind {{", "entry:"]

    def entry(self, family: str, name: str) -> None:
        self.entries.append(f"{PREFIX}{family}_{name}")
        self.define("double", self.entries[-1], ", double %a, double %b, double %c")

    def end(self, result: str = "double 0.0") -> None:
        self.lines += [f"ret {result}", "}"]

    def load(self, word: str | int, kind: str = "i32") -> str:
        return self(f"load {kind}, ptr {self(f'getelementptr i32, ptr %words, i32 {word}')}, align 4")

    def store(self, word: str | int, value: str | int, kind: str = "i32") -> None:
        self.lines.append(f"store {kind} {value}, ptr {self(f'getelementptr i32, ptr %words, i32 {word}')}, align 4")

    def word(self, number: str) -> str:
        return self(f"fptoui double {number} to i32")

    def folded(self, value: str, shift: int) -> str:
        return self(f"xor i32 {value}, {self(f'lshr i32 {value}, {shift}')}")

    @contextlib.contextmanager
    def when(self, flag: str) -> Iterator[None]:
        label = f"b{next(self._names)}"
        self.lines += [f"br i1 {flag}, label %{label}, label %{label}.end", f"{label}:"]
        yield
        self.lines += [f"br label %{label}.end", f"{label}.end:"]

    def count(self, start: int, stop: int) -> Iterator[str]:
        label = f"b{next(self._names)}"
        self.lines += [f"br label %{label}.in", f"{label}.in:", f"br label %{label}", f"{label}:"]
        yield (turn := self(f"phi i32 [{start}, %{label}.in], [%{label}.next, %{label}.on]"))
        self.lines += [f"br label %{label}.on", f"{label}.on:", f"%{label}.next = add i32 {turn}, 1"]
        more = self(f"icmp slt i32 %{label}.next, {stop}")
        self.lines += [f"br i1 {more}, label %{label}, label %{label}.end", f"{label}.end:"]


def _write_pcg(code: _Code) -> None:
    def advanced(state: str, increment: str) -> str:
        return code(f"add i128 {code(f'mul i128 {state}, {_PCG_MULTIPLIER}')}, {increment}")

    code.lines.append("declare i64 @llvm.fshr.i64(i64, i64, i64)")
    code.define("internal i64", "pcg.64")
    code.store(0, state := advanced(code.load(0, "i128"), code.load(4, "i128")), "i128")
    high = code(f"trunc i128 {code(f'lshr i128 {state}, 64')} to i64")
    mixed, turn = code(f"xor i64 {high}, {code(f'trunc i128 {state} to i64')}"), code(f"lshr i64 {high}, 58")
    code.end(f"i64 {code(f'call i64 @llvm.fshr.i64(i64 {mixed}, i64 {mixed}, i64 {turn})')}")

    code.define("internal i32", "pcg.32")
    spare, result = code.load(8), code("alloca i32")
    code.lines.append(f"store i32 {code.load(9)}, ptr {result}")
    code.store(8, code(f"xor i32 {spare}, 1"))
    with code.when(code(f"icmp eq i32 {spare}, 0")):
        bits = code("call i64 @pcg.64(ptr %words)")
        code.store(9, code(f"trunc i64 {code(f'lshr i64 {bits}, 32')} to i32"))
        code.lines.append(f"store i32 {code(f'trunc i64 {bits} to i32')}, ptr {result}")
    code.end(f"i32 {code(f'load i32, ptr {result}')}")

    code.define("internal double", "pcg.double")
    bits = code("call i64 @pcg.64(ptr %words)")
    _end_as_fraction(code, code(f"lshr i64 {bits}, 11"))

    code.entry(PCG, "seed")  # From three words of entropy.
    words, halves = _seed_sequence(code, [code.word("%a"), code.word("%b"), code.word("%c"), "0"]), []
    for part in words[:4], words[4:]:
        whole = "0"
        for word in part[1], part[0], part[3], part[2]:
            whole = code(f"or i128 {code(f'shl i128 {whole}, 32')}, {code(f'zext i32 {word} to i128')}")
        halves.append(whole)
    code.store(4, increment := code(f"or i128 {code(f'shl i128 {halves[1]}, 1')}, 1"), "i128")
    code.store(0, advanced(code(f"add i128 {increment}, {halves[0]}"), increment), "i128")
    code.store(8, 0, "i64")
    code.end()


def _seed_sequence(code: _Code, entropy: list[str]) -> list[str]:
    """`SeedSequence(entropy).generate_state(8)`, whose method NumPy promises to keep."""

    def hashed(word: str, keys: tuple[int, int], turn: int) -> str:
        key, following = (keys[0] * keys[1] ** power % 2**32 for power in (turn, turn + 1))
        return code.folded(code(f"mul i32 {code(f'xor i32 {word}, {key}')}, {following}"), 16)

    keys, turns = (0x43B0D7E5, 0x931E8875), itertools.count()
    pool = [hashed(word, keys, next(turns)) for word in entropy]
    for source, other in itertools.permutations(range(len(pool)), 2):
        right = code(f"mul i32 {hashed(pool[source], keys, next(turns))}, {0x4973F715}")
        pool[other] = code.folded(code(f"sub i32 {code(f'mul i32 {pool[other]}, {0xCA01F9DD}')}, {right}"), 16)
    return [hashed(word, (0x8B51F9DD, 0x58F38DED), turn) for turn, word in enumerate(pool * 2)]


def _write_twister(code: _Code) -> None:
    def later(word: str, by: int) -> str:
        return code.load(code(f"urem i32 {code(f'add i32 {word}, {by}')}, {_ROUND}"))

    def spread(word: str, factor: int) -> str:
        return code(f"mul i32 {code.folded(code.load(code(f'sub i32 {word}, 1')), 30)}, {factor}")

    code.define("internal i32", "twister.32")
    with code.when(code(f"icmp sge i32 {code.load(_ROUND)}, {_ROUND}")):
        for word in code.count(0, _ROUND):
            upper, lower = code(f"and i32 {code.load(word)}, {2**31}"), code(f"and i32 {later(word, 1)}, {2**31 - 1}")
            half = code(f"lshr i32 {code(f'or i32 {upper}, {lower}')}, 1")
            odd = code(f"mul i32 {code(f'and i32 {lower}, 1')}, {0x9908B0DF}")
            code.store(word, code(f"xor i32 {later(word, _MIDDLE)}, {code(f'xor i32 {half}, {odd}')}"))
        code.store(_ROUND, 0)
    code.store(_ROUND, code(f"add i32 {(position := code.load(_ROUND))}, 1"))
    bits = code.folded(code.load(position), 11)
    for shift, kept in (7, 0x9D2C5680), (15, 0xEFC60000):
        moved = code(f"shl i32 {bits}, {shift}")
        bits = code(f"xor i32 {bits}, {code(f'and i32 {moved}, {kept}')}")
    code.end(f"i32 {code.folded(bits, 18)}")

    for result, name, dropped in ("i64", "64", (0, 0)), ("double", "double", (5, 6)):
        code.define(f"internal {result}", f"twister.{name}")
        whole = "0"
        for count in dropped:
            bits = code(f"lshr i32 {code('call i32 @twister.32(ptr %words)')}, {count}")
            whole = code(f"or i64 {code(f'shl i64 {whole}, {32 - count}')}, {code(f'zext i32 {bits} to i64')}")
        code.end(f"i64 {whole}") if result == "i64" else _end_as_fraction(code, whole)

    code.entry(TWISTER, "seed")  # As np.random.seed.
    code.store(0, code.word("%a"))
    for word in code.count(1, _ROUND):
        code.store(word, code(f"add i32 {spread(word, 1812433253)}, {word}"))
    code.store(_ROUND, _ROUND)
    code.end()

    code.entry(TWISTER, "seed_key")  # As random.seed, from a number's low and high words.
    code(f"call double @{PREFIX}twister_seed(ptr %words, double 19650218.0, double 0.0, double 0.0)")
    low, high = code.word("%a"), code.word("%b")
    second = code(f"select i1 {code(f'icmp eq i32 {high}, 0')}, i32 {low}, i32 {code(f'add i32 {high}, 1')}")
    for start, stop, factor in (0, _ROUND, 1664525), (_ROUND, 2 * _ROUND - 1, 1566083941):
        for turn in code.count(start, stop):
            word = code(f"add i32 {code(f'urem i32 {turn}, {_ROUND - 1}')}, 1")
            key = code(f"select i1 {code(f'trunc i32 {turn} to i1')}, i32 {second}, i32 {low}")
            mixed = code(f"xor i32 {code.load(word)}, {spread(word, factor)}")
            code.store(word, value := code(f"sub i32 {mixed}, {word}" if start else f"add i32 {mixed}, {key}"))
            with code.when(code(f"icmp eq i32 {word}, {_ROUND - 1}")):
                code.store(0, value)
    code.store(0, 2**31)
    code.end()


def _end_as_fraction(code: _Code, bits: str) -> None:
    whole = code(f"sitofp i64 {bits} to double")
    code.end(f"double {code(f'fmul double {whole}, 0x3CA0000000000000')}")  # 2 ** -53


def _c_parameters(name: str) -> list[str]:
    extra = {"binomial": ["ptr"], "bounded_uint64": ["i64", "i1 zeroext"]}
    return ["ptr", *_DISTRIBUTIONS[name][1:], *extra.get(name, [])]


def _write_shared(code: _Code, family: str) -> None:
    code.entry(family, "set_word")
    code.store(code.word("%a"), code.word("%b"))
    code.end()

    code.entry(family, "word")
    bits = code(f"call i32 @{family}.32(ptr %words)")
    code.end(f"double {code(f'uitofp i32 {bits} to double')}")

    for name, (result, *parameters) in _DISTRIBUTIONS.items():
        code.entry(family, name)
        generator = code("alloca [5 x ptr]")  # NumPy's bitgen_t.
        for place, field in enumerate(["%words", *(f"@{family}.{part}" for part in ("64", "32", "double", "64"))]):
            code.lines.append(f"store ptr {field}, ptr {code(f'getelementptr ptr, ptr {generator}, i32 {place}')}")
        given = zip(parameters, ("%a", "%b", "%c"), strict=False)
        values = [generator, *(v if kind == "double" else code(f"fptosi double {v} to i64") for kind, v in given)]
        if name == "binomial":  # Its notes from the last call, of which there are none.
            values.append(code("alloca [32 x i64]"))
            code.lines.append(f"store i64 0, ptr {values[-1]}")
        if name == "bounded_uint64":
            mask = values[1]
            for shift in 1, 2, 4, 8, 16, 32:
                mask = code(f"or i64 {mask}, {code(f'lshr i64 {mask}, {shift}')}")
            values[1:] = "0", values[1], mask, code(f"trunc i64 {values[2]} to i1")
        typed = ", ".join(map(" ".join, zip(_c_parameters(name), values, strict=True)))
        value = code(f"call {result} @random_{name}({typed})")
        if result != "double":
            value = code(f"{'fpext float' if result == 'float' else 'sitofp i64'} {value} to double")
        code.end(f"double {value}")
