"""What a trainer works on: a plan, its workers, the latest snapshot and the journal, kept in agreement."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ars.engines.selection import GENERIC, TWIN
from ars.envs.naming import EnvSource, find_env
from ars.errors import InputError
from ars.files import user_path
from ars.messages import note
from ars.policy.spaces import flat_size
from ars.training import briefing, preparing
from ars.training.budget import spent_budgets
from ars.training.folder import CONFIG, METRICS, RunFolder, existing_run, last_snapshot, refuse_if_taken
from ars.training.journal import Journal
from ars.training.loading import open_start
from ars.training.metrics import lines_up_to
from ars.training.monitor import evaluates_alike
from ars.training.observers import OBSERVER_SETTINGS, Observers
from ars.training.opening import Request, new_request, saved_request
from ars.training.plan import Plan, changed_plan, checked_values, fitted_to_width
from ars.training.record import Record, record_of
from ars.training.settings import Settings
from ars.training.signals import uninterrupted
from ars.training.snapshot import Snapshot
from ars.workers.crew import Crew
from ars.workers.task import Task

# Settings that the workers are built from.
_CREW_SETTINGS = (
    "env", "env_kwargs", "eval_env_kwargs", "episode_length", "engine", "log_info", "reward_weights", "shaping",
    "workers", "ray_address", "precision", "eval_engine",
)  # fmt: skip


class Workspace:
    plan: Plan
    crew: Crew
    snapshot: Snapshot
    record: Record
    observers: Observers

    def __init__(self) -> None:
        self.journal = Journal()
        self._resources = contextlib.ExitStack()

    @staticmethod
    def new(env: Any, algo: Any, keywords: dict[str, Any], default_parent: Path | None = None) -> Workspace:
        """A run that names no logdir gets a new folder in `default_parent`, or none if that is None."""
        request = new_request(env, algo, keywords)
        plan, logdir = request.plan, request.plan.settings.logdir
        preparing.refuse_oversized(plan)
        wanted = default_parent if logdir is None else user_path(logdir, "--logdir")
        if wanted is not None and logdir is not None:
            refuse_if_taken(wanted)
        with (space := Workspace())._closing_on_error():
            space._hire(plan, _first_task(request))
            if request.has_twin_preset and space.crew.report.engine.name != TWIN:
                request = request.without_twin()  # The twin's budget would take hours on any other engine.
                plan = request.plan
                space._fit_crew(request)
            space._introduce(plan, request.preset_name)
            space.plan = plan = fitted_to_width(plan, flat_size(space.crew.report.observations), request.on_twin)
            space.snapshot = preparing.first_snapshot(plan, space.crew, request.start)
            space._observe(has_folder=wanted is not None)
            folder = None if wanted is None else space._create_folder(wanted, inside=logdir is None)
            space._begin(folder, None, (), state_is_whole=False)
        return space

    @staticmethod
    def saved(run: str | os.PathLike[str], env: Any, keywords: dict[str, Any]) -> Workspace:
        path, keywords = existing_run(run), dict(keywords)
        fork = user_path(keywords.pop("logdir", None) or path, "--logdir")
        forks = fork.resolve() != path.resolve()
        with (space := Workspace())._closing_on_error():
            if forks:
                refuse_if_taken(fork)
            else:
                folder = space._resources.enter_context(contextlib.closing(RunFolder(path)))
            request = saved_request(path, env, keywords)
            snapshot, state_is_whole = last_snapshot(path)
            if snapshot is not None:
                preparing.refuse_edited_network(request.plan.settings, snapshot.state.policy, path / CONFIG)
            spent = [] if snapshot is None else spent_budgets(request.plan.settings, snapshot)
            # A window belongs to the sitting that asked for it: this one may have no display.
            windowless = replace(request.plan, settings=replace(request.plan.settings, render=False))
            space.plan = plan = changed_plan(windowless, request.changes, spent)
            preparing.refuse_oversized(plan)
            assert request.record is not None
            # The run keeps its own engine where it can, and otherwise goes on with what there is.
            engine = request.changes.get("engine", "auto")
            space._hire(plan, _continued_task(plan, request.source, engine, request.record, request.changes))
            space._introduce(plan, request.preset_name)
            if snapshot is None:  # It was killed before its first checkpoint.
                start = open_start(plan.settings.values())
                snapshot = preparing.first_snapshot(plan, space.crew, start)
            # A class or a function is given again on every resume, which is no change.
            changed = request.changes.keys() - request.record.python_objects
            space.snapshot = _carried_over(snapshot, request.plan.settings, changed, plan, space.crew)
            space._observe(has_folder=True)
            if forks:
                folder = space._create_folder(fork, inside=False)
            lines = lines_up_to(path / METRICS, snapshot.clock.iteration)
            space._begin(folder, request.record, lines, state_is_whole and not forks)
        return space

    def change(self, keywords: dict[str, Any]) -> None:
        """Either every change takes effect, or none does."""
        changes = checked_values(keywords, self.plan.settings.algo)
        if "logdir" in changes:
            raise InputError("a trainer cannot change its logdir. Fork the run with ars.resume(run, logdir=NEW).")
        old = self.plan.settings
        plan = changed_plan(self.plan, changes, spent_budgets(old, self.snapshot))
        preparing.refuse_oversized(plan)
        crew = self.crew
        with contextlib.ExitStack() as discarded:
            if changes.keys() & _CREW_SETTINGS:
                source = find_env(changes["env"]) if "env" in changes else crew.task.source
                task = preparing.task_of(plan.settings, source, changes.get("engine", crew.task.engine))
                if crew.task.recorded_engine:
                    task = _continued_task(plan, source, task.engine, self.record, changes)
                crew = discarded.enter_context(_crew(plan, task))
                briefing.probe(crew, plan.settings)
            observers = self.observers
            if crew is not self.crew or changes.keys() & OBSERVER_SETTINGS:
                observers = Observers(plan.settings, crew, self.journal, self.journal.path is not None)
                discarded.callback(observers.close)
            snapshot = _carried_over(self.snapshot, old, changes.keys(), plan, crew)
            record = self._followed(self.record, plan, crew)
            with uninterrupted():
                self.journal.amend(record, snapshot)
                discarded.pop_all()
                if crew is not self.crew:
                    discarded.callback(self.crew.close)
                if observers is not self.observers:
                    discarded.callback(self.observers.close)
                self.observers = observers
                self.plan, self.crew, self.snapshot, self.record = plan, crew, snapshot, record
                crew.pool.limits = preparing.limits_of(plan.settings)

    def close(self) -> None:
        self._resources.close()

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _hire(self, plan: Plan, task: Task) -> None:
        briefing.note_start(task.source)
        self.crew = _crew(plan, task)
        self._resources.callback(lambda: self.crew.close())  # Whichever crew there is by then.

    def _fit_crew(self, request: Request) -> None:
        """Suit the workers to a plan that was made after they started."""
        preparing.refuse_oversized(request.plan)
        task = _first_task(request)
        if task != self.crew.task:
            self.crew.close()
            self.crew = _crew(request.plan, task)
        self.crew.pool.limits = preparing.limits_of(request.plan.settings)

    def _introduce(self, plan: Plan, preset_name: str) -> None:
        briefing.announce(plan.settings, preset_name, self.crew)
        briefing.probe(self.crew, plan.settings)

    def _observe(self, has_folder: bool) -> None:
        self.observers = Observers(self.plan.settings, self.crew, self.journal, has_folder)
        self._resources.callback(lambda: self.observers.close())

    def _create_folder(self, wanted: Path, inside: bool) -> RunFolder:
        source = self.crew.task.source
        folder = RunFolder.create(wanted, source.portable_name or str(source), inside)
        return self._resources.enter_context(contextlib.closing(folder))

    def _begin(
        self, folder: RunFolder | None, earlier: Record | None, lines: Iterable[bytes], state_is_whole: bool
    ) -> None:
        if folder is not None:
            self.plan = replace(self.plan, settings=replace(self.plan.settings, logdir=str(folder.path)))
        self.record = self._followed(earlier, self.plan, self.crew)
        if folder is not None:
            with uninterrupted():
                self.journal.begin(folder, self.record, self.snapshot, lines, state_is_whole)
            iteration = self.snapshot.clock.iteration
            note(f"run folder   {folder.path}" + f", from iteration {iteration:,}" * (earlier is not None))

    def _followed(self, earlier: Record | None, plan: Plan, crew: Crew) -> Record:
        record = record_of(plan, crew.task.source.workdir, crew.report.engine)
        if earlier is None:
            return record
        briefing.warn_of_drift(earlier, record)
        return earlier.followed_by(record, self.snapshot.clock.iteration + 1)


def _crew(plan: Plan, task: Task) -> Crew:
    return Crew(task, plan.settings.workers, preparing.limits_of(plan.settings), plan.settings.ray_address)


def _first_task(request: Request) -> Task:
    plan = request.plan
    if request.repeats is None:
        return preparing.task_of(plan.settings, request.source, plan.settings.engine)
    return _continued_task(plan, request.source, plan.settings.engine, request.repeats, {})


def _continued_task(plan: Plan, source: EnvSource, engine: str, record: Record, changes: dict[str, Any]) -> Task:
    """The task on the engine and in the precision that a run has used so far, unless `changes` ask for others."""
    chooses_again = changes.get("engine") == "auto" or (engine == "fast" and record.engine_used == GENERIC)
    precision = record.precision_used if record.engine_used == TWIN and "precision" not in changes else None
    recorded = None if chooses_again else record.engine_used
    return preparing.task_of(plan.settings, source, engine, recorded or None, precision or None)


def _carried_over(snapshot: Snapshot, old: Settings, changed: Collection[str], plan: Plan, crew: Crew) -> Snapshot:
    """The snapshot as it stands under a plan in which the `changed` settings were given again."""
    policy = preparing.dressed(snapshot.state.policy, plan.settings, crew)
    if changed:
        preparing.refuse_misfit(plan, policy)
    briefing.warn_of_past_schedules(plan.settings, changed, snapshot.searches[0].clock.timesteps)
    if not evaluates_alike(old, plan.settings, changed):
        # A score on the old task must neither meet the target nor stay the best.
        snapshot = replace(snapshot, eval_return=None, best_return=None, eval_average=None, averaged=0)
    if not preparing.acts_alike(policy, snapshot.state.policy):
        snapshot = replace(snapshot, eval_return=None)
    rivals = tuple(
        replace(
            rival,
            state=replace(rival.state, policy=preparing.dressed(rival.state.policy, plan.settings, crew, quiet=True)),
        )
        for rival in snapshot.rivals
    )
    return replace(snapshot, state=replace(snapshot.state, policy=policy), rivals=rivals)
