"""A user's own code in a network's place: a gait generator, a PID controller, or any function of an observation."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.limits import MAX_PARAMETERS
from ars.policy import spaces
from ars.policy.network import Network

_CONTRACT = "A controller has a parameter_count, reset(params) and act(observation)."


@dataclass(frozen=True)
class Controller(Network):
    """Its outputs are its action in the form of a network's: a Box's numbers, or a one for each discrete choice."""

    name: str = ""
    count: int = 0
    code: Any = field(default=None, compare=False)  # None if it was read from a file, which holds no code.
    origin: str | None = field(default=None, compare=False)  # Such as file.py:Class, if it was given by name.

    def __str__(self) -> str:
        return f"{self.inputs} -> {self.outputs} (controller {self.name})"

    @property
    def has_memory(self) -> bool:
        return True

    @property
    def size(self) -> int:
        return self.count

    def initial_params(self, rng: np.random.Generator | None = None) -> Floats:
        given = getattr(self.code, "initial_params", None)
        try:
            params = np.zeros(self.count) if given is None else np.array(given, np.float64).ravel()
            if params.size == self.count and np.isfinite(params).all():
                return params
        except (TypeError, ValueError):
            pass
        raise InputError(f"{self.name}.initial_params is {given!r:.80}. Make it {self.count} finite numbers.")

    def require_code(self) -> None:
        if self.code is None:
            raise InputError(
                f"this policy holds the parameters of the controller {self.name!r:.80}, and a file holds no code. "
                "Give that with --controller file.py:Class, or with controller= in ars.load."
            )

    def begin(self, params: Floats, actions: spaces.Space) -> Callable[[Any], Floats]:
        """Start an episode, and return the function from each raw observation to the outputs."""
        self.require_code()
        code = self.code
        if self.count:
            code = copy.deepcopy(code)  # Whatever `reset` overlooks then cannot reach the next episode.
            code.reset(params.copy())
        elif hasattr(code, "reset"):
            code.reset(*(params.copy(),) * hasattr(code, "parameter_count"))
        act, encode = getattr(code, "act", code), spaces.flattener(actions, "action")

        def outputs(observation: Any) -> Floats:
            # A simulator may write its next observation into the same array.
            encoded = encode(act(observation.copy() if isinstance(observation, np.ndarray) else observation))
            if not np.isfinite(encoded).all():
                return np.full(len(encoded), np.nan)  # An engine looks only at the first.
            return encoded - 0.5 if actions["type"] == "MultiBinary" else encoded.copy()

        return outputs

    def __getstate__(self) -> dict[str, Any]:
        try:  # cloudpickle sends what was defined in a script or a notebook by value.
            return vars(self) | {"code": cloudpickle.dumps(self.code)}
        except Exception as error:
            raise InputError(
                f"{self.name} cannot be sent to a worker process ({error}). Open files, locks and connections "
                "when it first acts. To train or evaluate, workers=0 also does."
            ) from None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, code=cloudpickle.loads(state["code"]))


def is_controller(value: Any) -> bool:
    return callable(value) or hasattr(value, "act") or hasattr(value, "parameter_count")


def controller_of(code: Any) -> Controller:
    """With one input and one output, until it meets an environment. A class is built with no arguments."""
    if getattr(code, "__name__", "") == "act" and inspect.ismethod(code):
        code = code.__self__  # Or its reset would never be called.
    name = getattr(code, "__name__", type(code).__name__).strip("<>")
    if isinstance(code, type):
        if not _takes(code, 0):
            raise InputError(f"{name}() needs arguments. Give them defaults, or in Python pass an instance.")
        code = code()
    count = getattr(code, "parameter_count", 0)
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 0 <= count <= MAX_PARAMETERS:
        raise InputError(f"{name}.parameter_count is {count!r:.80}. Make it a whole number up to {MAX_PARAMETERS:,}.")
    if not _takes(getattr(code, "act", code), 1):
        raise InputError(f"{name} cannot be called with one observation, and has no act that can. {_CONTRACT}")
    if hasattr(code, "parameter_count"):
        if not _takes(getattr(code, "reset", None), 1):
            raise InputError(f"{name} has no reset(params). {_CONTRACT}")
    elif hasattr(code, "reset") and not _takes(code.reset, 0):
        raise InputError(f"{name} has no parameter_count, so its reset gets no parameters. {_CONTRACT}")
    return Controller(1, 1, name=name, count=int(count), code=code)


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # Compiled code may have no signature.
        pass
    return True
