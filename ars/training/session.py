"""What a trainer works on: a plan, its workers, the latest checkpoint and the journal, kept in agreement."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ars.common.errors import InputError
from ars.common.files import user_path
from ars.common.messages import note
from ars.common.signals import uninterrupted
from ars.config.plan import (
    PROCESS_SETTINGS,
    WORKER_SETTINGS,
    Plan,
    checked_values,
    known_settings,
    limits_of,
    refuse_oversized,
    worker_spec,
)
from ars.config.resolve import OngoingRun, fitted_to_width, resolve, with_choices
from ars.config.settings import Settings
from ars.engines.selection import GYM, TWIN
from ars.envs.naming import EnvSource, find_env
from ars.envs.user_files import edited
from ars.policy.spaces import flat_size
from ars.runs.checkpoint import Checkpoint
from ars.runs.folder import CONFIG, METRICS, RunFolder, existing_run, last_checkpoint, refuse_if_taken
from ars.runs.journal import Journal
from ars.runs.loading import open_start
from ars.runs.manifest import Manifest, manifest_of
from ars.runs.metrics import lines_up_to
from ars.runs.request import Request, new_request, saved_request
from ars.training import preparing, startup
from ars.training.budget import spent_budgets
from ars.training.going_back import altered, lasting_cures
from ars.training.observers import OBSERVER_SETTINGS, Observers
from ars.training.periodic_evaluation import evaluates_alike
from ars.training.probing import probe
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec


class Session:
    plan: Plan
    workers: WorkerGroup
    checkpoint: Checkpoint
    manifest: Manifest
    observers: Observers

    def __init__(self) -> None:
        self.journal = Journal()
        self.in_loop = False  # While it is, changes are written with the next checkpoint.
        self._unscored_at = -1  # The last iteration at which a change left the run with no best score.
        self._resources = contextlib.ExitStack()

    @staticmethod
    def new(env: Any, algo: Any, keywords: dict[str, Any], default_parent: Path | None = None) -> Session:
        """A run that names no logdir gets a new folder in `default_parent`, or none if that is None."""
        request = new_request(env, algo, keywords)
        plan, logdir = request.plan, request.plan.settings.logdir
        refuse_oversized(plan)
        wanted = default_parent if logdir is None else user_path(logdir, "--logdir")
        if wanted is not None and logdir is not None:
            refuse_if_taken(wanted)
        with (session := Session())._closing_on_error():
            session._start_workers(plan, _first_spec(request))
            if (as_built := request.as_built(session.workers.report)) is not request:
                request, plan = as_built, as_built.plan
                session._restart_workers_if_needed(request)
            session._announce_and_probe(plan)
            plan = fitted_to_width(plan, flat_size(session.workers.report.observations))
            session.plan, session.checkpoint = preparing.new_run(plan, session.workers, request.base.policy)
            session._start_observers(has_folder=wanted is not None)
            folder = None if wanted is None else session._create_folder(wanted, inside=logdir is None)
            session._begin(folder, None, (), state_is_whole=False)
        return session

    @staticmethod
    def saved(run: str | os.PathLike[str], env: Any, keywords: dict[str, Any]) -> Session:
        path, keywords = existing_run(run), dict(keywords)
        fork = user_path(keywords.pop("logdir", None) or path, "--logdir")
        forks = fork.resolve() != path.resolve()
        with (session := Session())._closing_on_error():
            if forks:
                refuse_if_taken(fork)
            else:
                folder = session._resources.enter_context(contextlib.closing(RunFolder(path)))
            checkpoint, state_is_whole = last_checkpoint(path)
            request = saved_request(path, env, keywords, checkpoint.clock.iteration if checkpoint else 0)
            if checkpoint is not None:
                preparing.refuse_edited_network(request.plan, checkpoint.state.policy, path / CONFIG)
            spent = [] if checkpoint is None else spent_budgets(request.plan.settings, checkpoint)
            session.plan = plan = resolve(request.changes, OngoingRun(request.plan, spent))
            refuse_oversized(plan)
            # The run keeps its own engine where it can, and otherwise goes on with what there is.
            engine = request.changes.get("engine", "auto")
            spec = _continued_spec(plan, request.source, engine, request.manifest, request.changes)
            # A class or a function is given again on every resume, which is no change.
            changed = request.changes.keys() - request.manifest.python_objects
            if checkpoint is not None:
                spec = spec.cured(lasting_cures(checkpoint.cures, request.plan.settings, plan.settings, changed))
            session._start_workers(plan, replace(spec, calls=checkpoint.calls if checkpoint else ()))
            session._announce_and_probe(plan)
            if checkpoint is None:  # It was killed before its first checkpoint.
                start = open_start(plan.settings.values())
                session.plan, checkpoint = preparing.new_run(plan, session.workers, start)
            session.checkpoint = _under_new_plan(checkpoint, request.plan.settings, changed, plan, session.workers)
            if edited(request.manifest.checksums, session.workers.report.checksums):
                session.checkpoint = session.checkpoint.without_scores()
            session._start_observers(has_folder=True)
            if forks:
                folder = session._create_folder(fork, inside=False)
            lines = lines_up_to(path / METRICS, checkpoint.clock.iteration)
            session._begin(folder, request.manifest, lines, state_is_whole and not forks)
        return session

    def change(self, keywords: dict[str, Any]) -> None:
        """Either every change takes effect, or none does."""
        changes = checked_values(keywords, self.plan.settings.algo)
        if "logdir" in changes:
            raise InputError("a trainer cannot change its logdir. Fork the run with ars.resume(run, logdir=NEW).")
        old = self.plan.settings
        plan = resolve(changes, OngoingRun(self.plan, spent_budgets(old, self.checkpoint)))
        refuse_oversized(plan)
        with contextlib.ExitStack() as cleanup:
            workers = self._workers_for(plan, changes, cleanup)
            checkpoint = _under_new_plan(self.checkpoint, old, changes.keys(), plan, workers)
            self._commit(plan, workers, checkpoint, changes.keys(), new_task=workers is not self.workers)

    def call(self, call: str) -> Any:
        """Either every environment has had the call, or none has."""
        workers, result = self.workers.after_call(call)
        checkpoint = _under_new_plan(self.checkpoint, self.plan.settings, (), self.plan, workers)
        checkpoint = replace(checkpoint, calls=workers.spec.calls)
        # A method that returns something is taken to read the environment, and one that does not to change it.
        new_task = result is None
        self._commit(self.plan, workers, checkpoint.without_scores() if new_task else checkpoint, (), new_task)
        return result

    def restart_workers(self) -> None:
        """Give every worker the user's files as they are now, as a resume would."""
        workers = _workers(self.plan, self.workers.spec)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(lambda: None if workers is self.workers else workers.close())
            checkpoint = _under_new_plan(self.checkpoint, self.plan.settings, (), self.plan, workers)
            self._commit(self.plan, workers, checkpoint, (), new_task=True)

    def return_to(self, checkpoint: Checkpoint, workers: WorkerGroup) -> None:
        """Go on from an earlier state, on the same processes under another spec."""
        self.follow_leader(checkpoint)
        checkpoint = _under_new_plan(checkpoint, self.plan.settings, (), self.plan, workers)
        iteration = checkpoint.clock.iteration
        # Changes since then, such as to the budget, now hold from there on.
        changes = [one | {"from_iteration": min(one["from_iteration"], iteration + 1)} for one in self.manifest.changes]
        later = manifest_of(self.plan, workers.spec.source.workdir, workers.report)
        manifest = replace(self.manifest, changes=changes).followed_by(later, iteration + 1, iteration)
        with uninterrupted():
            self.workers, self.checkpoint, self.manifest = workers, checkpoint, manifest
            self.journal.rewind(manifest, checkpoint)
            self.observers.rewind()

    def follow_leader(self, checkpoint: Checkpoint) -> None:
        """The settings on record are those of the search that leads a race."""
        plan = with_choices(self.plan, checkpoint.leader_entry.choices)
        if plan.tuned != self.plan.tuned:
            self.plan, self.manifest = plan, self.manifest.with_tuned(plan)
            self.journal.amend_later(self.manifest, checkpoint)

    def _workers_for(self, plan: Plan, changes: dict[str, Any], cleanup: contextlib.ExitStack) -> WorkerGroup:
        workers, old = self.workers, self.workers.spec
        if not changes.keys() & (WORKER_SETTINGS | PROCESS_SETTINGS):
            return workers
        source = find_env(changes["env"]) if "env" in changes else old.source
        spec = worker_spec(plan.settings, source, changes.get("engine", old.engine))
        if old.recorded_engine:
            spec = _continued_spec(plan, source, spec.engine, self.manifest, changes)
        spec = replace(spec, calls=old.calls).cured(
            lasting_cures(old.cures, self.plan.settings, plan.settings, changes)
        )
        if changes.keys() & PROCESS_SETTINGS:
            workers = _workers(plan, spec)
            cleanup.callback(lambda: None if workers.pool is self.workers.pool else workers.close())
        elif changes.keys() & WORKER_SETTINGS != {"reward_weights"} or (spec.term_keys, spec.cures) != (
            old.term_keys,
            old.cures,
        ):
            workers = workers.with_spec(spec)
        else:
            return workers  # The weights themselves travel with each batch.
        if not self.in_loop or "env" in changes:  # A schedule would pay for it in each iteration.
            workers = probe(workers, _as_given(plan))
        return workers

    def _commit(
        self, plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint, changed: Collection[str], new_task: bool
    ) -> None:
        settings, observers = plan.settings, self.observers
        if edited(self.manifest.checksums, workers.report.checksums):
            checkpoint = checkpoint.without_scores()
        with contextlib.ExitStack() as to_close:
            if set(changed) & set(OBSERVER_SETTINGS) or (new_task and (settings.render or settings.movie)):
                observers = Observers(settings, workers, lambda: self.journal, self.journal.path is not None)
                to_close.callback(observers.close)
            manifest = self._next_manifest(self.manifest, plan, workers)
            with uninterrupted():
                self._record(manifest, checkpoint)
                to_close.pop_all()
                if workers.pool is not self.workers.pool:
                    to_close.callback(self.workers.close)
                if observers is not self.observers:
                    to_close.callback(self.observers.close)
                self.observers = observers
                self.plan, self.workers, self.checkpoint, self.manifest = plan, workers, checkpoint, manifest
                workers.pool.limits = limits_of(settings)

    def _record(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        # A resume cannot undo a change to or from a Python object, so such a change never waits.
        if not self.in_loop or manifest.python_objects != self.manifest.python_objects:
            self.journal.amend(manifest, checkpoint)
            return
        self.journal.amend_later(manifest, checkpoint)
        if checkpoint.best_return is None:
            # Not for a task that changes in each iteration, which would leave a file for each evaluation.
            if self.checkpoint.best_return is not None and self._unscored_at < checkpoint.clock.iteration - 1:
                self.journal.keep_former_best(checkpoint)
            self._unscored_at = checkpoint.clock.iteration

    def omit_from_config(self, name: str) -> None:
        manifest = self.manifest
        default = known_settings(self.plan.settings.algo)[name].default
        given = [other for other in manifest.given if other != name]
        with uninterrupted():
            self.journal.amend(
                replace(manifest, values=manifest.values | {name: default}, given=given), self.checkpoint
            )

    def close(self) -> None:
        self._resources.close()

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _start_workers(self, plan: Plan, spec: WorkerSpec) -> None:
        startup.note_start(spec.source)
        self.workers = _workers(plan, spec)
        self._resources.callback(lambda: self.workers.close())  # A lambda, since `change` may replace them.

    def _restart_workers_if_needed(self, request: Request) -> None:
        """Restart the workers if the plan for what they found needs others."""
        refuse_oversized(request.plan)
        spec = _first_spec(request)
        if spec != self.workers.spec:
            self.workers.close()
            self.workers = _workers(request.plan, spec)
        self.workers.pool.limits = limits_of(request.plan.settings)

    def _announce_and_probe(self, plan: Plan) -> None:
        startup.announce(plan.settings, plan.preset_name or plan.settings.preset, self.workers)
        startup.note_idle_slots(plan, self.workers)
        self.workers = probe(self.workers, _as_given(plan), with_witness=True)

    def _start_observers(self, has_folder: bool) -> None:
        self.observers = Observers(self.plan.settings, self.workers, lambda: self.journal, has_folder)
        self._resources.callback(lambda: self.observers.close())

    def _create_folder(self, wanted: Path, inside: bool) -> RunFolder:
        source = self.workers.spec.source
        folder = RunFolder.create(wanted, source.portable_name or str(source), inside)
        return self._resources.enter_context(contextlib.closing(folder))

    def _begin(
        self, folder: RunFolder | None, earlier: Manifest | None, lines: Iterable[bytes], state_is_whole: bool
    ) -> None:
        if folder is not None:
            self.plan = replace(self.plan, settings=replace(self.plan.settings, logdir=str(folder.path)))
        self.manifest = self._next_manifest(earlier, self.plan, self.workers)
        if folder is not None:
            with uninterrupted():
                self.journal = folder
                folder.begin(self.manifest, self.checkpoint, lines, state_is_whole)
            iteration = self.checkpoint.clock.iteration
            note(f"run folder   {folder.path}" + f", from iteration {iteration:,}" * (earlier is not None))

    def _next_manifest(self, earlier: Manifest | None, plan: Plan, workers: WorkerGroup) -> Manifest:
        manifest = manifest_of(plan, workers.spec.source.workdir, workers.report)
        if earlier is None:
            return manifest
        startup.warn_of_drift(earlier, manifest)
        iteration, saved = self.checkpoint.clock.iteration, self.journal.saved_iteration
        return earlier.followed_by(manifest, iteration + 1, iteration if saved is None else saved)


def _as_given(plan: Plan) -> Settings:
    """Without tuned weights, which are no typo of the user's if their terms are missing."""
    return replace(plan.settings, reward_weights={}) if "reward_weights" in plan.tuned else plan.settings


def _workers(plan: Plan, spec: WorkerSpec) -> WorkerGroup:
    return WorkerGroup(spec, plan.settings.workers, limits_of(plan.settings), plan.settings.ray_address)


def _first_spec(request: Request) -> WorkerSpec:
    plan = request.plan
    if request.repeats is None:
        return worker_spec(plan.settings, request.source, plan.settings.engine)
    return _continued_spec(plan, request.source, plan.settings.engine, request.repeats, {})


def _continued_spec(
    plan: Plan, source: EnvSource, engine: str, manifest: Manifest, changes: dict[str, Any]
) -> WorkerSpec:
    """The spec with the engine and the precision that a run has used so far, unless `changes` ask for others."""
    chooses_again = changes.get("engine") == "auto" or (engine == "fast" and manifest.engine_used == GYM)
    chooses_again |= bool(changes.get("num_envs"))
    precision = manifest.precision_used if manifest.engine_used == TWIN and "precision" not in changes else None
    recorded = None if chooses_again else manifest.engine_used
    return worker_spec(plan.settings, source, engine, recorded or None, precision or None)


def _under_new_plan(
    checkpoint: Checkpoint, old: Settings, changed: Collection[str], plan: Plan, workers: WorkerGroup
) -> Checkpoint:
    """The checkpoint as it stands under a plan in which the `changed` settings were given again."""
    leading = with_choices(plan, checkpoint.leader_entry.choices)
    policy = preparing.with_settings(checkpoint.state.policy, leading.settings, workers)
    if changed:
        preparing.check_changed_settings(leading, policy)
    startup.warn_of_past_schedules(plan.settings, changed, checkpoint.searches[0].clock.timesteps)
    checkpoint = replace(checkpoint, cures=workers.spec.cures)
    if altered(old, plan.settings, changed):
        checkpoint = replace(checkpoint, vouched=None)
    if not evaluates_alike(old, plan.settings, changed):
        checkpoint = checkpoint.without_scores()
    if not preparing.acts_alike(policy, checkpoint.state.policy):
        checkpoint = replace(checkpoint, eval_return=None)
    rivals = []
    for rival in checkpoint.rivals:
        own = with_choices(plan, rival.entry.choices).settings
        state = replace(rival.state, policy=preparing.with_settings(rival.state.policy, own, workers, quiet=True))
        rivals.append(replace(rival, state=state))
    best = checkpoint.best and preparing.with_own_code(checkpoint.best, plan.settings)
    return replace(checkpoint, state=replace(checkpoint.state, policy=policy), rivals=tuple(rivals), best=best)
