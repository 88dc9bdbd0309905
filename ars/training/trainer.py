"""The one training loop. It counts, evaluates, saves and yields rows."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Iterator
from dataclasses import replace
from shlex import quote
from typing import Any

from ars.algorithms.base import Algorithm
from ars.envs.naming import EnvLike
from ars.errors import InputError, RunError, Terminated
from ars.files import WriteError
from ars.messages import note, warn
from ars.policy.core import Policy
from ars.pool.scheduler import JobFailed
from ars.training import monitor
from ars.training.advice import Advice
from ars.training.budget import describe_budget, spent_budgets
from ars.training.metrics import Row, strict
from ars.training.progress import Progress, in_notebook
from ars.training.race import Race
from ars.training.run import Run, standalone
from ars.training.signals import first_report_of, sigterm_as_exception, uninterrupted
from ars.training.workspace import Workspace


class Trainer:
    """Trains a policy on workers that stay alive between calls to `run`.

    `env` is an id, a class or a callable. `algo` is a name, or hyperparameters such as `ars.ARS(top=4)`.
    The other keywords are the flags of `ars train`, with underscores. Without `logdir`, nothing is written.
    """

    def __init__(self, env: EnvLike | None = None, algo: str | Algorithm | None = None, **settings: Any) -> None:
        self._adopt(Workspace.new(env, algo, settings))

    @classmethod
    def resume(cls, run: str | os.PathLike[str], env: EnvLike | None = None, **changes: Any) -> Trainer:
        """A trainer that goes on from a run folder. With `logdir=`, it goes on in that new folder."""
        return cls._around(Workspace.saved(run, env, changes))

    @classmethod
    def _around(cls, workspace: Workspace) -> Trainer:
        trainer = cls.__new__(cls)
        trainer._adopt(workspace)
        return trainer

    def _adopt(self, workspace: Workspace) -> None:
        self._space = workspace
        self._release = weakref.finalize(self, _save_and_close, workspace)
        self._ahead: Race | None = None
        self._advice = Advice()

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._release.alive:
                self._pause(error)
        finally:
            if self._release.detach():
                self._space.close()

    def close(self) -> None:
        """Save, end the workers and free the run folder."""
        self.__exit__(None, None, None)

    @property
    def policy(self) -> Policy:
        """The policy after the last complete iteration."""
        return standalone(self._space.snapshot.state.policy, self._space.crew.task)

    @property
    def history(self) -> list[Row]:
        return self._space.journal.rows()

    def result(self) -> Run:
        """The run as it stands."""
        space = self._space
        best = None if space.snapshot.best is None else standalone(space.snapshot.best, space.crew.task)
        return Run(self.policy, best, space.record.as_json(), space.journal.path, self.history)

    def set(self, **changes: Any) -> None:
        """Change settings from the next iteration on, and keep the rest."""
        self._require_open()
        self._drop_ahead()
        self._space.change(changes)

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
        return self._rows()

    def _rows(self) -> Iterator[Row]:
        space = self._space
        if spent := spent_budgets(space.plan.settings, space.snapshot):
            note(
                f"Nothing to do: at iteration {space.snapshot.clock.iteration:,}, the run has met its "
                f"--{spent[0]}. Budgets are totals, so give a larger one."
            )
            return
        if not space.plan.settings.quiet:
            note(f"until        {describe_budget(space.plan.settings)}")
        quiet = space.plan.settings.quiet
        progress = None if quiet else Progress(space.snapshot, space.journal.rows, space.crew.horizon())
        origin = time.perf_counter() - space.snapshot.seconds
        started_at = space.snapshot.clock.iteration
        error: BaseException | None = None
        with sigterm_as_exception():
            try:
                while not spent_budgets(space.plan.settings, space.snapshot):
                    self._require_open()
                    row = self._iterate(origin)
                    if progress:
                        progress.update(space.plan.settings, space.snapshot, row)
                    space.observers.update(space.plan.settings, space.snapshot.state.policy, row)
                    yield row
            except RunError as failure:
                error = failure
            except BaseException as other:
                error = other
                # An environment that breaks its contract this late has failed a run, not refused one.
                late = space.snapshot.clock.iteration > started_at and self._release.alive
                if not (late and isinstance(other, InputError)):
                    raise
            finally:
                if progress:
                    progress.close(finished=error is None)
                if self._release.alive:
                    self._pause(error)
        if error is not None:
            raise RunError(self._with_next_step(error)) from None
        space.observers.finish()

    def _iterate(self, origin: float) -> Row:
        space = self._space
        settings, crew, before = space.plan.settings, space.crew, space.snapshot
        race, self._ahead = self._ahead or Race(space.plan, crew, before.searches), None
        after, metrics, warning = race.finish(before)
        after, clock = replace(after, seconds=time.perf_counter() - origin), after.clock

        is_last, is_due = bool(spent_budgets(settings, after)), monitor.is_due(settings, before.clock, clock)
        checkup = monitor.Checkup(crew, settings, after, is_due) if is_due or is_last else None
        if not is_last:
            # The workers go straight on while we evaluate, write and yield. If the run stops, this is dropped.
            self._ahead = Race(space.plan, crew, after.searches)
        scores: Row = {}
        if checkup is not None:
            after, scores = checkup.finish(lambda: time.perf_counter() - origin)

        counts = {"iteration": clock.iteration, "timesteps": clock.timesteps, "episodes": clock.episodes}
        row = strict(counts | {"seconds": after.seconds} | metrics) | scores
        with uninterrupted():
            if settings.snapshot_every and clock.iteration % settings.snapshot_every == 0:
                space.journal.keep_policy(after)
            space.journal.append(row)
            space.snapshot = after
            space.journal.save_if_due(after)
        self._advice.consider(row, warning, crew.horizon(evaluation=True))
        return row

    def _pause(self, error: BaseException | None) -> None:
        """Leave the last complete iteration on the disk, whatever brought the loop to a stop."""
        with uninterrupted():
            self._drop_ahead()
            try:
                self._space.journal.save(self._space.snapshot)
            except WriteError as failure:
                if error is None:
                    raise RunError(self._with_next_step(failure)) from None
                if not isinstance(error, RunError):
                    warn(str(failure))
            if isinstance(error, KeyboardInterrupt | Terminated) and first_report_of(error):
                note(f"{'Terminated' if isinstance(error, Terminated) else 'Interrupted'}. {self._whereabouts()}")

    def _with_next_step(self, error: BaseException) -> str:
        option = "--on-failure worst scores such episodes as the worst and goes on.\n"
        return f"{error}\n{option if isinstance(error, JobFailed) else ''}{self._whereabouts()}"

    def _whereabouts(self) -> str:
        journal = self._space.journal
        if journal.path is None:
            return f"The run stands at iteration {self._space.snapshot.clock.iteration:,}, in memory only."
        command = f"ars resume {quote(str(journal.path))}"
        if (objects := self._space.record.objects_for_resume) or in_notebook():
            command = f"ars.resume({', '.join([repr(str(journal.path)), *(f'{name}=...' for name in objects)])})"
        return f"Iteration {journal.saved_iteration:,} is saved. Continue with: {command}"

    def _drop_ahead(self) -> None:
        ahead, self._ahead = self._ahead, None
        if ahead is not None:
            ahead.drop()

    def _require_open(self) -> None:
        if not self._release.alive:
            raise InputError("this trainer is closed. Keep it inside its `with` block, or use Trainer.resume.")


def _save_and_close(workspace: Workspace) -> None:
    """For a trainer that is dropped, or still open when Python exits."""
    try:
        workspace.journal.save(workspace.snapshot)
    except WriteError as failure:
        warn(str(failure))
    finally:
        workspace.close()
