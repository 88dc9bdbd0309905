"""The data that all instances of an environment in a process share: that of their classes and modules."""

from __future__ import annotations

import contextlib
import copy
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

_DATA = (int, float, np.number, np.ndarray, list, dict, set)
_MOST_BYTES = 2**20  # Anything larger is a table, which no curriculum changes.


def _places(method: Any) -> Iterator[tuple[Any, str, Any]]:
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
