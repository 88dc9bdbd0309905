"""The one training loop. It counts, evaluates, saves and yields rows."""

from __future__ import annotations

import copy
import os
import time
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from shlex import quote
from typing import Any

from ars.common.errors import InputError, RunError, Terminated
from ars.common.files import WriteError
from ars.common.messages import in_notebook, note, warn
from ars.common.signals import first_report_of, sigterm_as_exception, uninterrupted
from ars.config.algorithm_choice import AlgorithmLike
from ars.config.signatures import showing_settings
from ars.envs.calls import encode_call
from ars.envs.naming import EnvLike
from ars.policy.core import Policy
from ars.pool.scheduler import JobFailed
from ars.runs.metrics import Row, strict
from ars.training import going_back, patience, periodic_evaluation, race, tuning
from ars.training.advice import Advice
from ars.training.budget import describe_budget, fraction_done, spent_budgets
from ars.training.progress import ProgressDisplay
from ars.training.row_log import RowLog
from ars.training.run import Run, copy_for_user
from ars.training.run_iteration import RunIteration
from ars.training.session import Session


@dataclass(frozen=True)
class Status:
    """How far a run has come. The counts are totals."""

    iteration: int
    timesteps: int
    seconds: float
    fraction_done: float | None  # Of the nearest budget. None if the run has only a target.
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
        self._release = weakref.finalize(self, _save_and_close, session)
        self._next_iteration: RunIteration | None = None
        self._advice = Advice()
        self._log = RowLog(session)
        self._restarted_at = 0
        self._stopping = False
        self._has_closing_score = False
        self._just_changed = False

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._release.alive:
                self._pause(error)
        finally:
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
        done, finished = fraction_done(settings, checkpoint), self._is_finished()
        return Status(checkpoint.clock.iteration, checkpoint.clock.timesteps, checkpoint.seconds, done, finished)

    def score(self, seeds: Iterable[int], *, final: bool = False) -> float:
        """The policy's mean return from these reset seeds, on the run's own workers. The run does not change.

        The engine that evaluates plays them. A `final` score is the stock simulator's, unless the run's `engine`
        asks for the twin as it would in `ars.evaluate`.
        """
        self._require_open()
        session = self._session
        return periodic_evaluation.mean_return(
            session.workers, session.plan.settings, session.checkpoint.state.policy, seeds, final
        )

    def forget_workers(self) -> None:
        """Leave the worker count out of config.json until the next `set`, so that a resume takes every core."""
        self._require_open()
        self._session.omit_from_config("workers")

    def result(self) -> Run:
        """The run as it stands."""
        session = self._session
        best = None if session.checkpoint.best is None else copy_for_user(session.checkpoint.best, session.workers.spec)
        return Run(self.policy, best, session.manifest.as_json(), session.journal.path, self.history)

    @showing_settings(without=("logdir", "config"))
    def set(self, **changes: Any) -> None:
        """Change settings from the next iteration on, and keep the rest."""
        self._before_change()
        self._session.change(changes)

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Call this method on every copy of the environment, and return one copy's result.

        The call is saved with the run, and is made again in a replaced worker and after a resume. One that returns
        None is taken to change the task, so earlier scores no longer count for `best` or a target.
        """
        call = encode_call(method, arguments, keywords)
        self._before_change()
        return self._session.call(call)

    def log(self, **values: float | str | None) -> None:
        """Add columns to the latest iteration's row, or to the next one if this trainer has made none yet."""
        self._require_open()
        self._log.add_own(values)

    def stop(self) -> None:
        """End the loop after the current iteration, with a closing evaluation. `run` or a resume can go on."""
        self._stopping = True

    def run(
        self,
        iterations: int | None = None,
        timesteps: int | None = None,
        minutes: float | None = None,
        target: float | None = None,
    ) -> Iterator[Row]:
        """Train, yielding each iteration's metrics, until a budget is met. Budgets are the run's totals."""
        self._require_open()
        budgets = {"iterations": iterations, "timesteps": timesteps, "minutes": minutes, "target": target}
        if given := {name: value for name, value in budgets.items() if value is not None}:
            self.set(**given)
        self._stopping = False
        return self._rows()

    def _rows(self) -> Iterator[Row]:
        session = self._session
        if spent := spent_budgets(session.plan.settings, session.checkpoint):
            note(
                f"Nothing to do: at iteration {session.checkpoint.clock.iteration:,}, the run has met its "
                f"--{spent[0]}. Budgets are totals, so give a larger one."
            )
            return
        if not session.plan.settings.quiet:
            note(f"until        {describe_budget(session.plan.settings)}")
        quiet = session.plan.settings.quiet
        progress = (
            None if quiet else ProgressDisplay(session.checkpoint, session.journal.rows, session.workers.horizon())
        )
        origin = time.perf_counter() - session.checkpoint.seconds
        started_at = session.checkpoint.clock.iteration
        error: BaseException | None = None
        in_callback = False
        with sigterm_as_exception():
            try:
                while not self._is_finished():
                    self._require_open()
                    session.in_loop = True
                    if (row := self._iterate(origin)) is None:
                        origin = time.perf_counter() - session.checkpoint.seconds
                        continue
                    in_callback = True
                    for callback in session.plan.settings.callback:
                        callback(row, self)
                    in_callback = False
                    self._require_open()
                    self._settle(origin)
                    if progress:
                        progress.update(session.plan.settings, session.checkpoint, row)
                    self._log.publish()
                    yield row
                    self._settle(origin)
            except RunError as failure:
                error = failure
            except BaseException as other:
                error = other
                # Once training is under way, a bad environment is a failed run (exit 1) and not bad input (exit 2).
                late = session.checkpoint.clock.iteration > started_at and self._release.alive
                if in_callback or not (late and isinstance(other, InputError)):
                    raise
            finally:
                if progress:
                    progress.close(finished=error is None)
                if self._release.alive:
                    self._pause(error)
        if error is not None:
            raise RunError(self._with_next_step(error)) from None
        session.observers.finish()

    def _iterate(self, origin: float) -> Row | None:
        """None if the iteration does not count, and the run goes on from an earlier state."""
        session = self._session
        settings, workers, before = session.plan.settings, session.workers, session.checkpoint
        iteration, self._next_iteration = (
            self._next_iteration or RunIteration(session.plan, workers, before),
            None,
        )
        after, metrics, warning = iteration.finish(before)
        after, progress = patience.checked(session.plan, workers, after)
        metrics |= progress
        after, clock = replace(after, seconds=time.perf_counter() - origin), after.clock

        is_last, is_due = (
            bool(spent_budgets(settings, after)),
            periodic_evaluation.is_due(settings, before.clock, clock),
        )
        evaluation = (
            periodic_evaluation.PendingEvaluation(workers, session.plan, after, is_due) if is_due or is_last else None
        )
        was_changed, self._just_changed = self._just_changed, False
        # The workers go straight on while we evaluate, write and yield. A stop or a change drops that work,
        # and after one change another is likely.
        if not (is_last or was_changed):
            self._next_iteration = RunIteration(session.plan, workers, after)
        scores: Row = {}
        if evaluation is not None:
            after, scores = evaluation.finish(lambda: time.perf_counter() - origin)

        # The iteration was played on two versions of the task. Only once, since a task may rewrite its own files.
        if workers.edits and self._restarted_at != clock.iteration:
            self._restarted_at = clock.iteration
            self._cancel_next_iteration()
            session.restart_workers()
            return None
        verdict = going_back.checked(session, after, final=bool(spent_budgets(settings, after)))
        if isinstance(verdict, going_back.Setback):
            self._cancel_next_iteration()
            going_back.go_back(session, verdict)
            self._log, self._has_closing_score = RowLog(session), False
            return None
        after = verdict

        counts = {"iteration": clock.iteration, "timesteps": clock.timesteps, "episodes": clock.episodes}
        own = strict(counts | {"seconds": after.seconds} | metrics) | scores
        with uninterrupted():
            if settings.snapshot_every and clock.iteration % settings.snapshot_every == 0:
                session.journal.keep_policy(after)
            row = self._log.append(own)
            session.checkpoint = after
            if before.rivals and session.plan.tuned:
                session.follow_leader(after)
        if race.is_on(before) and not after.rivals:
            tuning.note_choice(session.plan, after)
        self._has_closing_score = bool(spent_budgets(settings, after))
        self._advice.consider(own, warning, workers.horizon(evaluation=True))
        return row

    def _is_finished(self) -> bool:
        return self._stopping or bool(spent_budgets(self._session.plan.settings, self._session.checkpoint))

    def _settle(self, origin: float) -> None:
        """After the user's code has run, so that a checkpoint holds what it changed."""
        if not self._release.alive:
            return
        if self._stopping and not self._has_closing_score:
            self._evaluate_at_stop(origin)
        if self._session.journal.save_is_due():
            with uninterrupted():
                self._session.journal.save(self._session.checkpoint)

    def _evaluate_at_stop(self, origin: float) -> None:
        self._cancel_next_iteration()
        session = self._session
        evaluation = periodic_evaluation.PendingEvaluation(
            session.workers, session.plan, session.checkpoint, scheduled=False
        )
        checkpoint, scores = evaluation.finish(lambda: time.perf_counter() - origin, stopped=True)
        with uninterrupted():
            self._log.add(scores)
            session.checkpoint, self._has_closing_score = checkpoint, True

    def _pause(self, error: BaseException | None) -> None:
        """Leave the last complete iteration on the disk, whatever brought the loop to a stop."""
        with uninterrupted():
            self._session.in_loop = False
            self._cancel_next_iteration()
            try:
                self._session.journal.save(self._session.checkpoint)
            except WriteError as failure:
                if error is None:
                    raise RunError(self._with_next_step(failure)) from None
                if not isinstance(error, RunError):
                    warn(str(failure))
            if isinstance(error, KeyboardInterrupt | Terminated) and first_report_of(error):
                note(f"{'Terminated' if isinstance(error, Terminated) else 'Interrupted'}. {self._how_to_continue()}")

    def _with_next_step(self, error: BaseException) -> str:
        option = "--on-failure worst scores such episodes as the worst and goes on.\n"
        return f"{error}\n{option if isinstance(error, JobFailed) else ''}{self._how_to_continue()}"

    def _how_to_continue(self) -> str:
        journal = self._session.journal
        if journal.path is None:
            return f"The run is at iteration {self._session.checkpoint.clock.iteration:,}, in memory only."
        command = f"ars resume {quote(str(journal.path))}"
        if (objects := self._session.manifest.objects_for_resume) or in_notebook():
            command = f"ars.resume({', '.join([repr(str(journal.path)), *(f'{name}=...' for name in objects)])})"
        return f"Iteration {journal.saved_iteration:,} is saved. Continue with: {command}"

    def _before_change(self) -> None:
        self._require_open()
        self._cancel_next_iteration()
        self._just_changed = self._session.in_loop

    def _cancel_next_iteration(self) -> None:
        ahead, self._next_iteration = self._next_iteration, None
        if ahead is not None:
            ahead.drop()

    def _require_open(self) -> None:
        if not self._release.alive:
            raise InputError("this trainer is closed. Keep it inside its `with` block, or use Trainer.resume.")


def _save_and_close(session: Session) -> None:
    """For a trainer that is dropped, or still open when Python exits."""
    try:
        session.journal.save(session.checkpoint)
    except WriteError as failure:
        warn(str(failure))
    finally:
        session.close()
