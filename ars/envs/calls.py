"""Method calls on an environment. They are kept as JSON, so that a new worker or a resumed run can repeat them."""

from __future__ import annotations

import json
import traceback
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ars.common.errors import InputError, did_you_mean
from ars.envs.contract import GymSimulator
from ars.envs.shared_data import changing_once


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
