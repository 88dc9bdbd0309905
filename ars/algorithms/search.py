"""Ask and tell on plain arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ars.algorithms.point import Point, read_point, real_array
from ars.algorithms.stepper import Stepper, first_state
from ars.algorithms.steps import Batch, Clock, Outcome, State, Update
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError
from ars.common.limits import MAX_BATCH_BYTES
from ars.common.messages import WarnOnce
from ars.common.options import Option, Setting
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.rollout.episodes import NONFINITE, Episodes
from ars.rollout.jobs import Jobs
from ars.workers.streams import MOST_SEED, Purpose, drawn_seed, stream

if TYPE_CHECKING:
    from ars.algorithms.base import Algorithm

_SEED = Setting("seed", None, "int", True, Option("", least=0, most=MOST_SEED))
_SET_ASIDE = "a call failed or gave NaN or infinity. Such calls score as the batch's worst."


class Search:
    """What `Algorithm.search` returns. It can be pickled at any point, and the copy goes on alike.

    `iteration` counts the updates, `metrics` has the last one's, and `seed` is the seed that was given or drawn.
    """

    def __init__(self, algorithm: Algorithm, x0: ArrayLike, *, seed: int | None = None, bounds: Any = None) -> None:
        if not algorithm.black_box:
            raise InputError(
                f"{type(algorithm).__name__} learns from the steps of episodes, so it cannot search on scores alone. "
                "Use ARS, ES, PGPE, NES or CMA."
            )
        self.algorithm = algorithm
        self.seed: int = drawn_seed() if seed is None else _SEED.checked(seed)
        self.metrics: dict[str, float] = {}
        point = cast(Policy, read_point(x0, bounds))  # A search reads only `params` of either.
        self._state = first_state(algorithm, point, stream(self.seed, Purpose.START))
        self._clock = Clock()
        self._told: list[Floats] = []  # Within this iteration.
        self._stepper: Stepper | None = None
        self._asked = False
        self._warn_once = WarnOnce()

    @property
    def mean(self) -> Floats:
        """The search's current point, in the shape of `x0`."""
        return self._point.params.reshape(self._point.shape).copy()

    @property
    def iteration(self) -> int:
        return self._clock.iteration

    def ask(self) -> Floats:
        """The candidates to score, one in each row. They stay the same until `tell`."""
        batch = self._batch()
        count = len(batch.groups)
        if (size := 8 * count * self._point.params.size) > MAX_BATCH_BYTES:
            raise InputError(
                f"{count:,} candidates would take {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_BATCH_BYTES // 2**30}. Ask for fewer, or use ars.maximize, which makes them one at a time."
            )
        jobs = Jobs(batch.groups, batch.directions, batch.deltas, groups=batch.groups)
        return self._point.shown(jobs.around(batch.policy.params, batch.noise))

    def tell(self, scores: ArrayLike) -> None:
        """Give each candidate's score, in order. Higher is better, and NaN or infinity counts as the worst."""
        if not self._asked:
            raise InputError("there are no candidates to score. Call ask() before each tell().")
        values, count = real_array(scores), len(self._batch().groups)
        if values is None or values.shape not in ((count,), (count, 1)):
            found = f"{scores!r:.80}" if values is None else f"an array of shape {values.shape}"
            raise InputError(f"tell needs {count:,} real numbers, one for each candidate, not {found}.")
        stepper, values = self._current(), values.ravel()
        self._stepper = None  # If the step raises, its generator is spent, and `_current` makes another.
        stepper.tell(_outcome(stepper.ask(), values))
        if not np.isfinite(values).all():
            self._warn_once(_SET_ASIDE)
        if stepper.update is None:
            self._told, self._stepper = [*self._told, values], stepper
        else:
            self._commit(stepper.update, [*self._told, values])
        self._asked = False

    def __repr__(self) -> str:
        return f"<Search with {type(self.algorithm).__name__}, after {self.iteration:,} iterations, seed {self.seed}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stepper": None}  # A generator cannot be pickled.

    @property
    def _point(self) -> Point:
        return cast(Point, self._state.policy)

    def _batch(self) -> Batch:
        batch = self._current().ask()
        self._asked = True
        return batch

    def _current(self) -> Stepper:
        """The iteration under way. Its seed and its scores so far are enough to make it again."""
        if self._stepper is None:
            stepper = Stepper(self.algorithm, self._state, self._clock, self.seed)
            for values in self._told:
                stepper.tell(_outcome(stepper.ask(), values))
            self._stepper = stepper
        return self._stepper

    def _commit(self, update: Update, told: list[Floats]) -> None:
        if not np.isfinite(update.state.params).all():
            raise RunError("the update overflowed. Lower step_size, or scale the function down.")
        state = State(self._state.policy, update.state.arrays).moved_to(self._point.clipped(update.state.params))
        # Schedules count the calls of `maximize`, which also scores the mean at the start and after each update.
        calls = max(self._clock.episodes, 1) + sum(map(len, told)) + 1
        self._state, self._clock, self._told = state, Clock(self.iteration + 1, calls, calls), []
        self.metrics = update.metrics
        if update.warning and all(np.isfinite(values).all() for values in told):
            self._warn_once(update.warning)


def _outcome(batch: Batch, values: Floats) -> Outcome:
    """The scores as episodes of one step."""
    sound = np.isfinite(values)
    scores = np.where(sound, values, values[sound].min() if sound.any() else 0.0)
    scores = np.sign(scores) if batch.sign_rewards else scores
    episodes = replace(Episodes.blank(len(values), 1), returns=values.copy(), scores=scores)
    episodes.lengths[:], episodes.endings[~sound] = 1, NONFINITE
    return Outcome(scores, Moments.empty(1), episodes)
