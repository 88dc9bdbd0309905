"""What an algorithm is."""

from __future__ import annotations

import abc
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ars.algorithms.search import Search
from ars.algorithms.steps import Clock, State, Step
from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.options import Options
from ars.policy.core import Policy


class Tolerance(Protocol):
    """Trials of the policy that a run starts from. Each halves `most` until the policy keeps its score."""

    def weight_noise(self, most: float) -> float:
        """The standard deviation of noise on each parameter that it can bear."""

    def output_noise(self, most: float) -> float:
        """That of noise on each of its outputs, at each step."""


# The share of that weight noise by which one update may move a parameter. Many updates add up, even if at random.
SAFE_STRIDE = 0.1


class Algorithm(Options, abc.ABC):
    """The base of every algorithm. A subclass is a frozen dataclass whose fields are its settings."""

    name: ClassVar[str]  # Of a built-in one. Its subclasses take its presets.
    # It needs only each member's score. Otherwise it reads episodes, and keeps the observation statistics itself.
    black_box: ClassVar[bool] = True

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        declare_fields(cls)
        return super().__new__(cls)

    def initial_params(self, policy: Policy, rng: np.random.Generator) -> Floats:
        """Where a run starts, unless it starts from a saved policy."""
        return policy.network.initial_params(rng)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        """The first state. Override it to add arrays: `ars.State(policy, {"name": array})`."""
        return State(policy)

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        """The largest settings at which training on keeps this saved policy. Those that the user gave still win.

        By default, `noise` and `step_size` shrink by the same factor, if there are such fields.
        """
        values = {name: value for name, value in self.values().items() if isinstance(value, float) and value > 0}
        if "noise" not in values:
            return {}
        factor = tolerance.weight_noise(values["noise"]) / values["noise"]
        return {name: values[name] * factor for name in ("noise", "step_size") if name in values}

    def batch_size(self) -> int:
        """The most candidates in one batch, so that a run that is too large is refused before it starts."""
        return 1

    @abc.abstractmethod
    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        """One iteration: yield each `Batch` to be scored, and return an `Update`.

        A step may be begun and dropped, so draw only from `rng`, and remember things only in the state.
        """

    def search(
        self, x0: ArrayLike, *, seed: int | None = None, bounds: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Search:
        """A search from `x0` for a loop of your own, with `ask` and `tell`. `bounds` is `(low, high)`."""
        return Search(self, x0, seed=seed, bounds=bounds)


def declare_fields(kind: type[Algorithm]) -> None:
    """Make a subclass's annotated attributes its fields, which without the decorator would be silently ignored."""
    own, annotated = vars(kind), inspect.get_annotations(kind)
    for base in kind.__bases__:
        if issubclass(base, Algorithm):
            declare_fields(base)
    for name in (getattr(kind, "__dataclass_fields__", {}).keys() & own.keys()) - annotated.keys():
        if name not in inspect.get_annotations(Algorithm):
            raise InputError(
                f"{kind.__name__}.{name} is a setting, so annotate its new default: `{name}: float = ...`."
            )
    if annotated and kind is not Algorithm and not own.keys() & {"__dataclass_fields__", "__init__"}:
        dataclass(frozen=True)(kind)
