"""A run as the loop's work: play an iteration, evaluate it, check it, and record it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from shlex import quote

from ars.common.errors import InputError, RunError, Terminated
from ars.common.files import WriteError
from ars.common.messages import in_notebook, note, warn
from ars.common.signals import first_report_of, uninterrupted
from ars.config.resolve import with_choices
from ars.pool.scheduler import JobFailed
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.training import going_back, patience, periodic_evaluation, race, retuning, tuning
from ars.training.advice import Advice
from ars.training.budget import spent_budgets
from ars.training.loop import Stopwatch
from ars.training.periodic_evaluation import PendingEvaluation
from ars.training.progress import ProgressDisplay
from ars.training.row_log import RowLog
from ars.training.run_iteration import RunIteration
from ars.training.session import Session


class PolicyTraining:
    def __init__(self, session: Session, trainer: Callable[[], object]) -> None:
        """`trainer` gives what callbacks are handed. To hold that itself would keep a dropped one open."""
        self.session, self.log, self._trainer = session, RowLog(session), trainer
        self.stopping = self.closed = self.in_callback = False
        self.progress: ProgressDisplay | None = None  # While the loop runs.
        self._advice = Advice()
        self._ahead: RunIteration | None = None  # The next iteration, if the workers have begun it.
        self._warning: str | None = None  # The algorithm's, in the latest one.
        self._restarted_at = 0
        self._has_closing_score = self._just_changed = False

    @property
    def seconds(self) -> float:
        return self.session.checkpoint.seconds

    def is_finished(self) -> bool:
        return self.stopping or self._is_spent(self.session.checkpoint)

    def iterate(self, elapsed: Stopwatch) -> tuple[Checkpoint, Row] | None:
        self.require_open()
        session = self.session
        plan, workers, before, session.in_loop = session.plan, session.workers, session.checkpoint, True

        iteration, self._ahead, run = self._ahead, None, before
        if iteration is None:  # Something may have changed.
            run = retuning.refitted(plan, workers, before)
            plan = with_choices(plan, run.leader_entry.choices)
            iteration = RunIteration(plan, workers, run)
        after, metrics, self._warning = iteration.finish(run)
        after, progress = patience.checked(plan, workers, after)
        after, clock = replace(after, seconds=elapsed()), after.clock

        is_last, is_due = self._is_spent(after), periodic_evaluation.is_due(plan.settings, before.clock, clock)
        evaluation = PendingEvaluation(workers, plan, after, is_due) if is_due or is_last else None
        # The workers go straight on while we evaluate, write and yield. A stop or a change drops that work,
        # and after one change another is likely.
        was_changed, self._just_changed = self._just_changed, False
        if not (is_last or was_changed):
            self._ahead = RunIteration(plan, workers, after)
        after, scores = (after, {}) if evaluation is None else evaluation.finish(elapsed)

        # The iteration was played on two versions of the task. Only once, since a task may rewrite its own files.
        if workers.edits and self._restarted_at != clock.iteration:
            self._restarted_at = clock.iteration
            self._drop_ahead()
            session.restart_workers()
            return None
        verdict = going_back.checked(session, after, final=self._is_spent(after))
        if isinstance(verdict, going_back.Setback):
            self._drop_ahead()
            going_back.go_back(session, verdict)
            self.log, self._has_closing_score = RowLog(session), False
            return None

        counts = {"iteration": clock.iteration, "timesteps": clock.timesteps, "episodes": clock.episodes}
        return verdict, strict(counts | {"seconds": verdict.seconds} | metrics | progress) | scores

    def record(self, state: Checkpoint, row: Row) -> Row:
        session = self.session
        before, every = session.checkpoint, session.plan.settings.snapshot_every
        if every and state.clock.iteration % every == 0:
            session.journal.keep_policy(state)
        users_copy, session.checkpoint = self.log.append(row), state
        self._has_closing_score = self._is_spent(state)
        if state.leader_entry.choices is not before.leader_entry.choices:
            session.follow_leader(state)
        if race.is_on(before) and (self._has_closing_score or not state.rivals):
            tuning.note_choice(session.plan, state)
        self._advice.consider(row, self._warning, session.workers.horizon(evaluation=True))
        return users_copy

    def report(self, row: Row, elapsed: Stopwatch) -> None:
        self.in_callback = True
        for callback in self.session.plan.settings.callback:
            callback(row, self._trainer())
        self.in_callback = False
        self.require_open()
        self.save_if_due(elapsed)
        if self.progress:
            self.progress.update(self.session.plan.settings, self.session.checkpoint, row)
        self.log.publish()

    def save_if_due(self, elapsed: Stopwatch) -> None:
        if self.closed:
            return
        if self.stopping and not self._has_closing_score:
            self._evaluate_at_stop(elapsed)
        if self.session.journal.save_is_due():
            with uninterrupted():
                self.session.journal.save(self.session.checkpoint)

    def pause(self, error: BaseException | None) -> None:
        progress, self.progress = self.progress, None
        if progress:
            progress.close(finished=error is None)
        if self.closed:
            return
        self.session.in_loop = False
        self._drop_ahead()
        try:
            self.session.journal.save(self.session.checkpoint)
        except WriteError as failure:
            if error is None:
                raise
            if not isinstance(error, RunError):
                warn(str(failure))
        if isinstance(error, KeyboardInterrupt | Terminated) and first_report_of(error):
            note(f"{'Terminated' if isinstance(error, Terminated) else 'Interrupted'}. {self._how_to_continue()}")

    def before_change(self) -> None:
        self.require_open()
        self._drop_ahead()
        self._just_changed = self.session.in_loop

    def require_open(self) -> None:
        if self.closed:
            raise InputError("this trainer is closed. Keep it inside its `with` block, or use Trainer.resume.")

    def with_next_step(self, error: BaseException) -> RunError:
        option = "--on-failure worst scores such episodes as the worst and goes on.\n"
        return RunError(f"{error}\n{option if isinstance(error, JobFailed) else ''}{self._how_to_continue()}")

    def _is_spent(self, state: Checkpoint) -> bool:
        return bool(spent_budgets(self.session.plan.settings, state))

    def _evaluate_at_stop(self, elapsed: Stopwatch) -> None:
        self._drop_ahead()
        session = self.session
        evaluation = PendingEvaluation(session.workers, session.plan, session.checkpoint, scheduled=False)
        checkpoint, scores = evaluation.finish(elapsed, stopped=True)
        with uninterrupted():
            self.log.add(scores)
            session.checkpoint, self._has_closing_score = checkpoint, True

    def _how_to_continue(self) -> str:
        journal = self.session.journal
        if journal.path is None:
            return f"The run is at iteration {self.session.checkpoint.clock.iteration:,}, in memory only."
        command = f"ars resume {quote(str(journal.path))}"
        if (objects := self.session.manifest.objects_for_resume) or in_notebook():
            command = f"ars.resume({', '.join([repr(str(journal.path)), *(f'{name}=...' for name in objects)])})"
        return f"Iteration {journal.saved_iteration:,} is saved. Continue with: {command}"

    def _drop_ahead(self) -> None:
        ahead, self._ahead = self._ahead, None
        if ahead is not None:
            ahead.drop()
