"""Random generators in interpreted code: seeding them, and drawing from their streams."""

from __future__ import annotations

import math
import random
from typing import Any, NamedTuple

import numpy as np

from ars.compiler import streams
from ars.compiler.control import each_lane, repeat
from ars.compiler.functions import floor
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.python.arrays.array import lift, number, typed, varies
from ars.compiler.python.heap import Cell, Item
from ars.compiler.python.library.registry import primitive, stands_for
from ars.compiler.python.natives import plainly
from ars.compiler.python.operators import truth
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, item_of, kind_of
from ars.compiler.tracer import as_node, cast, current_trace, invert

_WORD = 2.0**32
_UNGOVERNED = "draws from a generator that the seed does not govern. Draw from self.np_random"


class Seeded(Cell):
    """Whether a generator has been seeded in this episode. It also has the place for the generator's words."""

    _stream: Slots | None = None

    def read(self, owner: Any) -> bool:
        return not run().keeps_real_objects  # After a real reset, its words are read as they are.

    @property
    def family(self) -> str:
        bits = getattr(self.owner, "bit_generator", None) or getattr(self.owner, "_bit_generator", self.owner)
        if type(bits) is np.random.PCG64:
            return streams.PCG
        if type(bits) is np.random.MT19937 or type(bits) is random.Random:
            return streams.TWISTER
        raise Refusal(f"draws from a {type(bits).__name__}, which is not compiled. Draw from self.np_random")

    @property
    def has_stream(self) -> bool:
        return self._stream is not None

    @property
    def stream(self) -> Slots:
        if self._stream is None:
            size = -(-streams.WORDS[self.family] // 2) * current_trace().program.width
            self._stream = Slots(size, Type.INDEX, temporary=True, by_lane=True)
        return self._stream

    def call(self, name: str, lane: Item, *parameters: Item) -> Item:
        args = as_node(lane, Type.INDEX), *(as_node(value, Type.DOUBLE) for value in (*parameters, 0, 0, 0)[:3])
        detail = self.stream.storage, f"{streams.PREFIX}{self.family}_{name}"
        return current_trace().append("draw", Type.DOUBLE, args, detail)


class Spare(Cell):
    """The second of the two normal numbers that RandomState makes at a time, or None."""

    def read(self, owner: Any) -> Any:
        state = owner.get_state(legacy=False)
        return state["gauss"] if state["has_gauss"] else None


class Entropy(NamedTuple):
    """In place of a SeedSequence, or of a bit generator that was made from one."""

    entropy: Any


def is_generator(value: Any) -> bool:
    return isinstance(value, np.random.Generator | np.random.RandomState | random.Random)


def words_of(generator: Any) -> list[int]:
    """A real generator's state, as `streams.py` lays it out."""
    if isinstance(generator, random.Random):
        return list(generator.getstate()[1])
    state = generator.bit_generator.state if hasattr(generator, "bit_generator") else generator.get_state(legacy=False)
    if "key" in state["state"]:
        return [*state["state"]["key"].tolist(), state["state"]["pos"]]
    words = [state["state"][part] >> shift & 0xFFFFFFFF for part in ("state", "inc") for shift in (0, 32, 64, 96)]
    return [*words, state["has_uint32"], state["uinteger"]]


def _seeded(generator: Any) -> Any:
    return run().cell(Seeded, generator, "a generator")


def _halves(seed: Any) -> tuple[Item, Item]:
    if not (kind := kind_of(seed)) or np.dtype(kind).kind not in "iu":
        raise Refusal("seeds a generator with something that is not a small integer. Pass on the seed of reset")
    run().raise_if(item_of(seed) < 0, ValueError("a seed must not be negative"))
    high = floor(item_of(seed) * (1 / _WORD))
    return item_of(seed) - high * _WORD, high


def seed_generator(generator: Any, seed: Any = None) -> Any:
    """Without a seed it is not governed, and nothing may be drawn from it."""
    paths, cell = run(), _seeded(generator)

    def with_plain(plain: tuple[Any]) -> None:
        (seed,) = plain
        paths.set(cell, seed is not None)
        if seed is None:
            return
        parts = [_halves(part) for part in (seed if isinstance(seed, tuple | list) else [seed])]
        name, (low, high) = "seed_key" if isinstance(generator, random.Random) else "seed", parts[0]
        words = [low, high]
        if len(parts) == 2 and cell.family == streams.PCG:  # A small number takes one word.
            paths.refuse_if(parts[1][1] != 0, "seeds a generator with two large numbers. Give it one")
            last = parts[1][0]
            words = [low, high + (high == 0) * last, (high != 0) * last]
        elif len(parts) != 1:
            raise Refusal("seeds a generator with a list. Give it one integer")
        elif isinstance(generator, np.random.RandomState):
            paths.raise_if(high != 0, ValueError("a seed must be below 2**32"))
        for lane in each_lane(paths.active):
            cell.call(name, lane, *words)

    if type(plainly((seed.entropy if type(seed) is Entropy else seed,), with_plain)) is Unknown:
        paths.set(cell, False)
    if isinstance(generator, np.random.RandomState):
        keep_spare(generator, None)
    elif isinstance(generator, random.Random):
        paths.call(setattr, generator, "gauss_next", None)
    return generator


@stands_for(np.random.default_rng, np.random.Generator)
def _new_generator(seed: Any = None) -> Any:
    return seed if is_generator(seed) else seed_generator(run().made(np.random.default_rng(0)), seed)


stands_for(np.random.RandomState)(lambda seed=None: seed_generator(run().made(np.random.RandomState(0)), seed))
stands_for(random.Random)(lambda x=None: seed_generator(run().made(random.Random(0)), x))
stands_for(np.random.SeedSequence, np.random.PCG64)(lambda seed=None: seed if type(seed) is Entropy else Entropy(seed))


@primitive
def spare(generator: Any) -> Any:
    return run().get(run().cell(Spare, generator, "a generator"))


@primitive
def keep_spare(generator: Any, value: Any) -> None:
    run().set(run().cell(Spare, generator, "a generator"), value)


@primitive
def draw(generator: Any, name: str, kind: type, size: Any = None, *parameters: Any) -> Any:
    """From one of the functions in `streams.py`: a number of this class, or with a size or arrays, an array."""
    paths, cell = run(), _seeded(generator)
    paths.refuse_if(invert(truth(paths.get(cell))), _UNGOVERNED)

    def with_plain(plain: tuple[Any, ...]) -> Any:
        if varies(plain[0]):
            raise Refusal("draws a number of values that varies. Draw them one at a time, in a loop")
        arrays = [lift(lift(parameter).astype(float)).items for parameter in plain[1:]]
        wanted = np.broadcast_shapes(*(array.shape for array in arrays)) if plain[0] is None else plain[0]
        shape = np.empty(wanted, bool).shape
        paths.check_length(count := math.prod(shape))
        drawn = Slots(count, Type.DOUBLE, temporary=True)
        alike = all(array.size == 1 for array in arrays)
        for lane in each_lane(paths.active):
            places: Any = repeat(count) if alike and count > 1 else range(count)
            for place in places:
                given = [array.flat[0] if alike else np.broadcast_to(array, shape).item(place) for array in arrays]
                drawn.set_lane(place, lane, cell.call(name, lane, *given))
        if plain[0] is None and not shape:
            return number(cast(drawn[0], Type.SINGLE) if kind is np.float32 else drawn[0], kind)
        return typed(drawn.read().reshape(shape), kind)

    if type(result := plainly((size, *parameters), with_plain)) is Unknown:  # The stream is unknown from here on.
        paths.set(cell, result)
    return result
