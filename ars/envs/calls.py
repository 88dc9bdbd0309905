"""Method calls on an environment. They are kept as JSON, so that a new worker or a resumed run can repeat them."""

from __future__ import annotations

import contextlib
import copy
import json
import pickle
import traceback
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ars.common.errors import InputError, did_you_mean
from ars.envs.contract import GymSimulator

_DATA = (int, float, np.number, np.ndarray, list, dict, set)
_MOST_BYTES = 2**20  # Anything larger is a table, which no curriculum changes.


def encode_call(method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    if not isinstance(method, str) or not method.isidentifier():
        raise InputError(f"trainer.call takes the name of one of the environment's methods, not {method!r:.80}.")
    return json.dumps([method, _tagged(arguments), _tagged(keywords)])


def apply_calls(env: Any, calls: Sequence[str], notes: dict[Any, Any], done: int = 0) -> Any:
    """Make the calls after the first `done`, and return the last one's result.

    Instances share what their class or their module holds, and a call must change that once. So `notes` keeps what
    each call found there, and that is put back before another instance of the process makes the same call.
    """
    result, history = None, reduce(lambda earlier, call: hash((earlier, call)), calls[:done], 0)
    for call in calls[done:]:
        name, arguments, keywords = json.loads(call, object_hook=_untagged)
        method = _method(env, name)
        try:
            with changing_once(method, notes, history := hash((history, call))):
                result = method(*arguments, **keywords)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            raise InputError(
                f"the environment's {name}, given to trainer.call, raised {type(error).__name__}: {error}{where}."
            ) from None
    return result


def replay_calls(env: Any, calls: Sequence[str], notes: dict[Any, Any]) -> Any:
    """As `apply_calls`, on a new environment. Many build their scene in the first reset, so that comes first."""
    if calls:
        GymSimulator(env).reset(0)
    return apply_calls(env, calls, notes)


def _method(env: Any, name: str) -> Any:
    """The outermost wrapper's method of that name, or else the environment's."""
    layers = [env]
    while (inner := getattr(layers[-1], "__dict__", {}).get("env")) is not None and inner not in layers:
        layers.append(inner)
    for layer in layers:
        if callable(method := getattr(layer, name, None)):
            return method
    known = [other for layer in layers for other in dir(type(layer)) if not other.startswith("_")]
    hint = did_you_mean(name, known) or " Check the name that was given to trainer.call."
    raise InputError(f"{type(layers[-1]).__name__} has no method {name}.{hint}")


def _tagged(value: Any) -> Any:
    """Every JSON object is a tag, so that tuples, arrays and keys of any type come back as they were."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return {"array": [value.tolist(), value.dtype.str, value.shape, isinstance(value, np.generic)]}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [_tagged(item) for item in value]
    if type(value) is tuple:
        return {"tuple": [_tagged(item) for item in value]}
    if type(value) is dict:
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    raise InputError(
        "the arguments of trainer.call are saved with the run, so they must be numbers, texts, arrays, or lists, "
        f"tuples and dicts of those, not {value!r:.80}."
    )


def _untagged(tagged: dict[str, Any]) -> Any:
    ((tag, content),) = tagged.items()
    if tag == "array":
        items, dtype, shape, is_scalar = content
        array = np.array(items, dtype).reshape(shape)
        return array[()] if is_scalar else array
    return tuple(content) if tag == "tuple" else dict(content)


def _places(method: Any) -> Iterator[tuple[Any, str, Any]]:
    """The data that all instances in a process share: that of their classes and modules."""
    classes = [kind for kind in type(getattr(method, "__self__", None)).__mro__ if kind.__module__ != "builtins"]
    for holder in (*classes, getattr(method, "__globals__", {})):
        for name, value in list((holder if isinstance(holder, dict) else vars(holder)).items()):
            if isinstance(value, _DATA) and not name.startswith("__"):
                yield holder, name, value


def _packed(value: Any) -> bytes | None:
    try:
        return pickle.dumps(value) if getattr(value, "nbytes", 0) < _MOST_BYTES else None
    except Exception:  # It holds more than data.
        return None


def _put_back(holder: Any, name: str, value: Any, earlier: Any) -> None:
    holder.__setitem__(name, value) if isinstance(holder, dict) else setattr(holder, name, value)
    if isinstance(value, np.ndarray):  # In place, since instances may hold the same object.
        value[...] = earlier
    elif isinstance(value, list):
        value[:] = copy.deepcopy(earlier)
    elif isinstance(value, dict | set):
        value.clear()
        value.update(copy.deepcopy(earlier))


@contextlib.contextmanager
def changing_once(method: Any, notes: dict[Any, Any], call: Any) -> Iterator[None]:
    """If this call was made before, what it changed then is first put back as it found it."""
    if call in notes:
        for change in notes[call]:
            _put_back(*change)
        yield
        return
    before = [(*place, packed) for place in _places(method) if (packed := _packed(place[2]))]
    yield
    now = {(id(holder), name): value for holder, name, value in _places(method)}
    notes[call] = [
        (holder, name, value, pickle.loads(packed))
        for holder, name, value, packed in before
        if _packed(now.get((id(holder), name))) != packed
    ]
