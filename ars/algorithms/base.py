"""What an algorithm is, what it may ask for, and what it gets back."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ars.common.arrays import Array, Floats, Ints
from ars.common.errors import InputError
from ars.common.options import Options
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Exploration

if TYPE_CHECKING:
    from ars.algorithms.search import Search


@dataclass(frozen=True)
class State:
    """All that an algorithm remembers, and all that a checkpoint saves of it: the parameters, and arrays by name."""

    policy: Policy  # In a `Search`, a `Point`.
    arrays: dict[str, Array] = field(default_factory=dict)

    @property
    def params(self) -> Floats:
        """The current parameters, as one vector."""
        return self.policy.params

    def moved_to(self, params: ArrayLike, /, **arrays: Any) -> State:
        """A new state with these parameters, and with these arrays added or replaced."""
        return State(replace(self.policy, params=np.asarray(params, float)), self.arrays | arrays)


@dataclass(frozen=True)
class Clock:
    """The `iteration`, `timesteps` and `episodes` before this step. Schedules read it, and never the budget."""

    iteration: int = 0
    timesteps: int = 0
    episodes: int = 0


@dataclass(frozen=True)
class Batch:
    """Candidates to score. Yielding one gives an outcome whose `scores` has a finite number for each."""

    # Member i is `policy.params + directions[i] * noise * deltas[groups[i]]`.
    policy: Policy
    groups: Ints  # Under `--reset-seed pair`, the members of a group start from the same state.
    directions: Ints | None = None  # None, with no deltas, plays the policy as it is.
    deltas: Array | None = None  # Rows of floats, or integer seeds that regenerate them.
    noise: float | Floats = 0.0  # One for all parameters, or one for each.
    exploration: Exploration | None = None
    record: bool = False
    sign_rewards: bool = False  # Score the sum of the learning rewards' signs.
    # Work for the trainer's own core while the workers play. It is called once, before the outcome is sent.
    meanwhile: Callable[[], None] | None = None

    @staticmethod
    def of(policy: Policy, candidates: ArrayLike) -> Batch:
        """These parameter vectors, one in each row, for `state.policy`."""
        rows = np.array(candidates, float, ndmin=2)
        origin = replace(policy, params=np.zeros_like(policy.params))  # So that no candidate is rounded.
        return Batch(origin, np.arange(len(rows)), np.ones(len(rows), np.int64), rows, 1.0)

    @staticmethod
    def mirrored(policy: Policy, deltas: Array, noise: float | Floats, exploration: Exploration | None = None) -> Batch:
        """The parameters plus and then minus `noise` times each row of `deltas`. A pair shares its reset seed."""
        members = np.arange(2 * len(deltas))
        return Batch(policy, members // 2, 1 - 2 * (members % 2), deltas, noise, exploration)


@dataclass(frozen=True)
class Outcome:
    """What an algorithm's `step` is sent for each `Batch` that it yields."""

    scores: Floats  # One for each member, always finite: the mean learning return of its episodes.
    moments: Moments  # Of the observations in the sound episodes.
    episodes: Episodes  # Each member's episodes in a row.


@dataclass(frozen=True)
class Update:
    """What a step returns: the next `state`, `metrics` for the iteration's row, and a `warning` to show once."""

    state: State
    metrics: dict[str, float] = field(default_factory=dict)
    warning: str | None = None


# A step yields each batch that it needs and is sent its outcome. The trainer can therefore start the
# next step's first batch, and write the last step's row while the workers play it.
Step = Generator[Batch, Outcome, Update]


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
        from ars.algorithms.search import Search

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


def is_built_in(kind: type[Algorithm]) -> bool:
    return kind.__module__.startswith("ars.algorithms.")
