"""Gymnasium spaces as plain JSON, and observations as flat vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.common.limits import MAX_OBSERVATION_SIZE

Space = dict[str, Any]

_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict", "OneOf", "Text")


def describe(space: Any) -> Space:
    """A space as JSON. Kinds are told by class name, so the old `gym` package's spaces work too."""
    kind = next((base.__name__ for base in type(space).__mro__ if base.__name__ in _KINDS), None)
    fields: dict[str, Any]
    if kind == "Box":
        low, high = space.low, space.high
        if space.dtype.kind == "i" and space.dtype.itemsize < 4:  # Their extremes may be true bounds or infinity.
            low, high = np.where(space.bounded_below, low, -np.inf), np.where(space.bounded_above, high, np.inf)
        fields = {"low": bound_to_json(low), "high": bound_to_json(high)}
    elif kind == "Discrete":
        fields = {"n": int(space.n), "start": int(getattr(space, "start", 0))}
    elif kind == "MultiDiscrete":
        start = getattr(space, "start", np.zeros_like(space.nvec))
        fields = {"nvec": space.nvec.tolist(), "start": start.tolist()}
    elif kind == "MultiBinary":
        fields = {}
    elif kind in ("Tuple", "OneOf"):
        return {"type": kind, "spaces": [describe(part) for part in space.spaces]}
    elif kind == "Dict":
        if not all(isinstance(key, str | int | np.integer) for key in space.spaces):
            raise InputError(f"a Dict space has the keys {list(space.spaces)!r:.120}. Use strings or integers.")
        keys = [key if isinstance(key, str) else int(key) for key in space.spaces]
        return {"type": kind, "keys": keys, "spaces": [describe(part) for part in space.spaces.values()]}
    elif kind == "Text":
        lengths = {"min_length": space.min_length, "max_length": space.max_length}
        return {"type": kind, **lengths, "charset": "".join(space.character_list)}
    else:
        raise InputError(f"{space!r} is not a Gymnasium space of a fixed size. Use {', '.join(_KINDS[:-1])} or Text.")
    return {"type": kind, "shape": [int(n) for n in space.shape], "dtype": space.dtype.name, **fields}


def rebuild(space: Space) -> Any:
    """The Gymnasium space that `describe` was given."""
    from gymnasium import spaces

    kind = space["type"]
    if kind == "Box":
        low, high = box_bounds(space)
        if np.dtype(space["dtype"]).kind == "f" or np.isfinite([low, high]).all():
            low, high = box_bounds(space, exact=True)
        return spaces.Box(low, high, dtype=space["dtype"])
    if kind == "Discrete":
        dtype = {} if space["dtype"] == "int64" else {"dtype": space["dtype"]}  # Gymnasium 1.0 takes none.
        return spaces.Discrete(space["n"], start=space["start"], **dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(space["nvec"], dtype=space["dtype"], start=space["start"])
    if kind == "MultiBinary":
        return spaces.MultiBinary(space["shape"][0] if len(space["shape"]) == 1 else space["shape"])
    if kind == "Text":
        return spaces.Text(space["max_length"], min_length=space["min_length"], charset=space["charset"])
    parts = [rebuild(part) for part in space["spaces"]]
    if kind == "Dict":
        return spaces.Dict(list(zip(space["keys"], parts, strict=True)))
    return spaces.Tuple(parts) if kind == "Tuple" else spaces.OneOf(parts)


def numbered_as(space: Space, earlier: Space) -> Space:
    """`space`, with the characters of each Text in the order that a policy learned them in `earlier`."""
    if space["type"] == earlier["type"] == "Text" and set(space["charset"]) == set(earlier["charset"]):
        return space | {"charset": earlier["charset"]}
    if "spaces" in space and len(space["spaces"]) == len(earlier.get("spaces", ())):
        return space | {"spaces": list(map(numbered_as, space["spaces"], earlier["spaces"]))}
    return space


def has_text(space: Space) -> bool:
    return space["type"] == "Text" or any(map(has_text, space.get("spaces", ())))


def keyed_parts(space: Space) -> list[tuple[Any, Space]] | None:
    """A Dict's or Tuple's spaces, each with the key that finds its member. None for any other space."""
    if space["type"] not in ("Dict", "Tuple"):
        return None
    return list(zip(space.get("keys", range(len(space["spaces"]))), space["spaces"], strict=True))


def unbounded_box(size: int) -> Space:
    return {"type": "Box", "shape": [size], "dtype": "float64", "low": "-inf", "high": "inf"}


def box_bounds(space: Space, exact: bool = False) -> tuple[Array, Array]:
    """A Box's low and high in its own shape: float64, or with `exact` its own dtype."""
    dtype = space["dtype"] if exact else np.float64

    def bound(stored: Any) -> Array:
        numbers = [float(n) if isinstance(n, str) else n for n in np.ravel(np.array(stored, dtype=object))]
        return np.resize(np.array(numbers, dtype=dtype), space["shape"])

    return bound(space["low"]), bound(space["high"])


def flat_size(space: Space) -> int:
    """The length of a flattened member, in which each discrete choice is one-hot."""
    kind = space["type"]
    if kind in ("Box", "MultiBinary"):
        return math.prod(space["shape"])
    if kind == "Discrete":
        return space["n"]
    if kind == "MultiDiscrete":
        return int(np.sum(space["nvec"]))
    if kind == "Text":
        return space["max_length"]
    sizes = [flat_size(part) for part in space["spaces"]]
    return 1 + max(sizes) if kind == "OneOf" else sum(sizes)


def item_count(space: Space) -> int:
    """The numbers in an action, where a discrete choice is one."""
    return sum(map(item_count, space["spaces"])) if "spaces" in space else math.prod(space["shape"])


def flat_action(space: Space, action: Any) -> Floats:
    """The numbers in an action, where a discrete choice is one."""
    if (parts := keyed_parts(space)) is None:
        return np.ravel(action).astype(float)
    return np.concatenate([flat_action(part, action[key]) for key, part in parts])


def observation_size(space: Space) -> int:
    size = flat_size(space)
    if not 0 < size <= MAX_OBSERVATION_SIZE:
        raise InputError(
            f"the observation space {label(space)} flattens to {size:,} numbers, but it must give "
            f"between 1 and {MAX_OBSERVATION_SIZE:,}. Change the environment's observation."
        )
    return size


def label(space: Space) -> str:
    kind = space["type"]
    if "spaces" in space:
        return f"{kind}({', '.join([label(part) for part in space['spaces']])})"
    if kind in ("Box", "MultiBinary"):
        return f"{kind}{tuple(space['shape'])}"
    return f"{kind}({space.get('n') or space.get('nvec') or space.get('max_length')})"


def flattener(space: Space, noun: str = "observation") -> Callable[[Any], Floats]:
    """A function from an observation to its vector, lenient about containers, dtypes and shapes."""
    flatten, size = _part_flattener(space), flat_size(space)

    def checked(observation: Any) -> Floats:
        try:
            vector = flatten(observation)
            if vector.size == size:
                return vector
            problem = f"it has {vector.size} numbers, not {size}"
        except (TypeError, ValueError, KeyError, IndexError, AssertionError) as error:
            problem = f"{type(error).__name__}: {error}"
        raise InputError(
            f"the {noun} {observation!r:.120} does not fit the {noun} space {label(space)} "
            f"({problem}). Make the {noun}s and {noun}_space agree."
        )

    return checked


def _part_flattener(space: Space) -> Callable[[Any], Floats]:
    kind = space["type"]
    if kind in ("Box", "MultiBinary"):
        return _numbers  # Gymnasium's own would round the values to the declared dtype.
    if kind in ("Discrete", "MultiDiscrete"):
        return _one_hot(np.ravel(space["n" if kind == "Discrete" else "nvec"]), np.ravel(space["start"]))
    if (keyed := keyed_parts(space)) is not None:
        parts = [(key, _part_flattener(part)) for key, part in keyed]
        return lambda value: np.concatenate([flatten(value[key]) for key, flatten in parts])
    from gymnasium.spaces import flatten

    rebuilt = rebuild(space)
    return lambda value: _numbers(flatten(rebuilt, value))


def _numbers(value: Any) -> Floats:
    if value is None:  # NumPy would take it for NaN.
        raise TypeError("None is not a number")
    return np.asarray(value, dtype=np.float64).ravel()


def _one_hot(choices: Array, starts: Array) -> Callable[[Any], Floats]:
    offsets, size = np.cumsum(choices) - choices, int(choices.sum())

    def encode(value: Any) -> Floats:
        picks = _numbers(value)
        if not np.isfinite(picks).all():
            return np.full(size, np.nan)
        if picks.shape != choices.shape or (picks < starts).any() or (picks >= starts + choices).any():
            raise ValueError("it is not one of the choices")
        vector = np.zeros(size)
        vector[offsets + picks.astype(np.int64) - starts] = 1.0
        return vector

    return encode


def bound_to_json(bound: Array) -> Any:
    """One number if all are alike. Infinities are strings, since strict JSON has none."""
    flat = bound.ravel()
    uniform = flat.size > 0 and bool((flat == flat[0]).all())
    numbers = [n if math.isfinite(n) else str(n) for n in (flat[:1] if uniform else flat).tolist()]
    return numbers[0] if uniform else numbers
