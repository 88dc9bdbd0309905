"""The public face of a run: starting it, looking at it, changing it and letting it go on."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ars.common.errors import InputError, RunError
from ars.common.files import WriteError
from ars.common.messages import note, warn
from ars.common.signals import uninterrupted
from ars.config.algorithm_choice import AlgorithmLike
from ars.config.settings import BUDGETS
from ars.config.signatures import showing_settings
from ars.envs.calls import encode_call
from ars.envs.naming import EnvLike
from ars.policy.core import Policy
from ars.runs.metrics import Row
from ars.training import periodic_evaluation
from ars.training.budget import describe_budget, fraction_done, spent_budgets
from ars.training.loop import rows_of
from ars.training.policy_training import PolicyTraining
from ars.training.progress import ProgressDisplay
from ars.training.run import Run, copy_for_user
from ars.training.session import Session


@dataclass(frozen=True)
class Status:
    """How far a run has come. The counts are totals."""

    iteration: int
    timesteps: int
    seconds: float
    fraction_done: float | None  # Of the nearest budget. None if the run has only a target or its patience.
    finished: bool  # A budget is met, or `stop` was called.


class Trainer:
    """Trains a policy on workers that stay alive between calls to `run`.

    `env` is an id, a class or a callable. `algo` is a name, or an instance such as `ars.ARS(top=4)`.
    The other keywords are the flags of `ars train`, with underscores. Without `logdir`, nothing is written.
    """

    @showing_settings()
    def __init__(self, env: EnvLike | None = None, algo: AlgorithmLike | None = None, **settings: Any) -> None:
        self._attach(Session.new(env, algo, settings))

    @classmethod
    @showing_settings()
    def resume(cls, run: str | os.PathLike[str], env: EnvLike | None = None, **changes: Any) -> Trainer:
        """A trainer that goes on from a run folder. With `logdir=`, it goes on in that new folder."""
        return cls._from_session(Session.saved(run, env, changes))

    @classmethod
    def _from_session(cls, session: Session) -> Trainer:
        trainer = cls.__new__(cls)
        trainer._attach(session)
        return trainer

    def _attach(self, session: Session) -> None:
        self._session = session
        self._work = PolicyTraining(session, weakref.ref(self))
        self._release = weakref.finalize(self, _save_and_close, self._work)

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            with uninterrupted():
                self._work.pause(error)
        except WriteError as failure:
            raise self._work.with_next_step(failure) from None
        finally:
            self._work.closed = True
            if self._release.detach():
                self._session.close()

    def close(self) -> None:
        """Save, end the workers and free the run folder."""
        self.__exit__(None, None, None)

    @property
    def policy(self) -> Policy:
        """The policy after the last complete iteration."""
        return copy_for_user(self._session.checkpoint.state.policy, self._session.workers.spec)

    @property
    def history(self) -> list[Row]:
        """A row for each iteration so far."""
        return self._session.journal.rows()

    @property
    def config(self) -> dict[str, Any]:
        """A copy of every setting that holds now, as in config.json."""
        return copy.deepcopy(self._session.manifest.as_json())

    @property
    def status(self) -> Status:
        """How far the run has come, as a `Status`."""
        settings, checkpoint = self._session.plan.settings, self._session.checkpoint
        done, finished = fraction_done(settings, checkpoint), self._work.is_finished()
        return Status(checkpoint.clock.iteration, checkpoint.clock.timesteps, checkpoint.seconds, done, finished)

    def score(self, seeds: Iterable[int], *, final: bool = False) -> float:
        """The policy's mean return from these reset seeds, on the run's own workers. The run does not change.

        The engine that evaluates plays them. A `final` score is the stock simulator's, unless the run's `engine`
        asks for the twin as it would in `ars.evaluate`.
        """
        self._work.require_open()
        session = self._session
        return periodic_evaluation.mean_return(
            session.workers, session.plan.settings, session.checkpoint.state.policy, seeds, final
        )

    def forget_workers(self) -> None:
        """Leave the worker count out of config.json until the next `set`, so that a resume takes every core."""
        self._work.require_open()
        self._session.omit_from_config("workers")

    def result(self) -> Run:
        """The run as it stands."""
        session = self._session
        best = None if session.checkpoint.best is None else copy_for_user(session.checkpoint.best, session.workers.spec)
        return Run(self.policy, best, session.manifest.as_json(), session.journal.path, self.history)

    @showing_settings(without=("logdir", "config"))
    def set(self, **changes: Any) -> None:
        """Change settings from the next iteration on, and keep the rest."""
        self._work.before_change()
        self._session.change(changes)

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Call this method on every copy of the environment, and return one copy's result.

        The call is saved with the run, and is made again in a replaced worker and after a resume. One that returns
        None is taken to change the task, so earlier scores no longer count for `best` or a target.
        """
        call = encode_call(method, arguments, keywords)
        self._work.before_change()
        return self._session.call(call)

    def log(self, **values: float | str | None) -> None:
        """Add columns to the latest iteration's row, or to the next one if this trainer has made none yet."""
        self._work.require_open()
        self._work.log.add_own(values)

    def stop(self) -> None:
        """End the loop after the current iteration, with a closing evaluation. `run` or a resume can go on."""
        self._work.stopping = True

    def run(
        self,
        iterations: int | None = None,
        timesteps: int | None = None,
        minutes: float | None = None,
        target: float | None = None,
        patience: float | None = None,
    ) -> Iterator[Row]:
        """Train, yielding each iteration's metrics, until a budget is met. Budgets are the run's totals."""
        self._work.require_open()
        budgets = dict(zip(BUDGETS, (iterations, timesteps, minutes, target, patience), strict=True))
        if given := {name: value for name, value in budgets.items() if value is not None}:
            self.set(**given)
        self._work.stopping = False
        return self._rows()

    def _rows(self) -> Iterator[Row]:
        session, work = self._session, self._work
        if spent := spent_budgets(session.plan.settings, session.checkpoint):
            cure = "Give it another budget." if spent == ["patience"] else "Budgets are totals, so give a larger one."
            iteration = session.checkpoint.clock.iteration
            note(f"Nothing to do: at iteration {iteration:,}, the run has met its --{spent[0]}. {cure}")
            return
        if not session.plan.settings.quiet:
            note(f"until        {describe_budget(session.plan.settings)}")
            work.progress = ProgressDisplay(session.checkpoint, session.journal.rows, session.workers.horizon())
        started_at, work.in_callback = session.checkpoint.clock.iteration, False
        try:
            yield from rows_of(work)
        except RunError as error:
            raise work.with_next_step(error) from None
        except InputError as error:
            # Once training is under way, a bad environment is a failed run (exit 1) and not bad input (exit 2).
            if work.in_callback or work.closed or session.checkpoint.clock.iteration <= started_at:
                raise
            raise work.with_next_step(error) from None
        session.observers.finish()


def _save_and_close(work: PolicyTraining) -> None:
    """For a trainer that is dropped, or still open when Python exits."""
    session, work.closed = work.session, True
    try:
        session.journal.save(session.checkpoint)
    except WriteError as failure:
        warn(str(failure))
    finally:
        session.close()
