"""One iteration of an algorithm as ask and tell. The trainer, `maximize` and `Search` all go through it."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ars.algorithms import contract
from ars.algorithms.steps import Batch, Clock, Outcome, State, Update
from ars.common.threads import single_threaded
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.workers.streams import Purpose, stream

if TYPE_CHECKING:
    from ars.algorithms.base import Algorithm


def first_state(algorithm: Algorithm, policy: Policy, rng: np.random.Generator) -> State:
    with single_threaded():
        return contract.checked_state(algorithm, "start", algorithm.start(policy, rng), policy)


class Stepper:
    """`ask` for a batch and `tell` its outcome, until there is an `update`. The old state stays usable."""

    def __init__(self, algorithm: Algorithm, state: State, clock: Clock, seed: int | None, start: int = 0) -> None:
        self._algorithm, self._before = algorithm, state
        self._checks = not type(algorithm).__module__.startswith("ars.algorithms.")  # Only a user's own.
        self._seen: Moments | None = None
        self._batch: Batch | None = None
        self.update: Update | None = None
        if self._checks:  # A user's step may write `params += ...`.
            state = state.moved_to(state.params.copy(), **{name: one.copy() for name, one in state.arrays.items()})
        with _reproducibly():
            self._step = algorithm.step(state, clock, stream(seed, Purpose.ALGORITHM, clock.iteration, start))
            if not isinstance(self._step, Generator):
                raise contract.broken(algorithm, "step", "is not a generator")
            self._advance(None)

    def ask(self) -> Batch:
        assert self._batch is not None, "the iteration is over"
        return self._batch

    def meanwhile(self) -> None:
        """Do the work that the batch has for this process while the workers play."""
        if (work := self.ask().meanwhile) is not None:
            with _reproducibly():
                work()

    def tell(self, outcome: Outcome) -> None:
        with _reproducibly():
            self._seen = outcome.moments if self._seen is None else self._seen.merged(outcome.moments)
            self._advance(outcome)

    def _advance(self, outcome: Outcome | None) -> None:
        algorithm, policy = self._algorithm, self._before.policy
        try:
            batch = next(self._step) if outcome is None else self._step.send(outcome)
        except StopIteration as finished:
            self._batch, self.update = None, self._finished(finished.value)
        else:
            self._batch = contract.checked_batch(algorithm, batch, policy) if self._checks else batch

    def _finished(self, update: Update) -> Update:
        algorithm, before = self._algorithm, self._before.policy
        if self._checks:
            update = contract.checked_update(algorithm, update, before)
        if not algorithm.black_box:
            return update
        if self._seen is None:
            raise contract.broken(algorithm, "step", "yielded no batch")
        if not isinstance(before, Policy):
            return update
        policy = replace(update.state.policy, normalizer=before.normalizer.updated(self._seen))
        return Update(State(policy, update.state.arrays), update.metrics, update.warning)


@contextlib.contextmanager
def _reproducibly() -> Iterator[None]:
    """An overflow is found in the update, and reported once."""
    with single_threaded(), np.errstate(all="ignore"):
        yield
