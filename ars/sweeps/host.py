"""The handler in each of a sweep's processes: it trains one run at a time, a slice for each order."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ars.envs.building import build_env
from ars.errors import RunError
from ars.messages import logger
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.folder import holds_run
from ars.training.budget import fraction_done, spent_budgets
from ars.training.run import Run
from ars.training.session import Session
from ars.training.trainer import Trainer
from ars.workers.runner import WorkerSpec

_SLICE_SECONDS = 0.5


@dataclass(frozen=True)
class Assignment:
    name: str
    changes: dict[str, Any]  # To the keywords that every run shares. None takes a budget away.
    episodes: range  # The reset seeds of the final score.
    checks: tuple[int, ...] = ()  # The timesteps at which the run is scored on the way.


@dataclass(frozen=True)
class Order:
    assignment: Assignment
    logdir: Path | None
    workers: int
    check_at: int | None  # Pause once the run has this many timesteps, and score it.
    wants_run: bool


@dataclass
class Report:
    timesteps: int = 0
    done: float = 0.0  # The share of the budget.
    seconds: float = 0.0
    check: float | None = None
    score: float | None = None  # Set once the run has ended.
    failure: str = ""
    threshold: float | None = None
    run: Run | None = None
    warnings: list[str] = field(default_factory=list)


class Host:
    report = None

    def __init__(self, keywords: dict[str, Any]) -> None:
        self._keywords = keywords
        self._open = contextlib.ExitStack()
        self._training: tuple[Trainer, Session, Iterator[Any]] | None = None

    def __call__(self, context: None, order: Order | None, /) -> Report:
        """None in place of an order puts the run in hand away."""
        report = Report()
        with _collecting(report.warnings):
            try:
                if order is not None:
                    self._advance(order, report)
                if order is None or report.score is not None:
                    self.close()
            except RunError as error:
                report.failure = str(error)
                with contextlib.suppress(RunError):
                    self.close()
        return report

    def close(self) -> None:
        self._training = None
        self._open.close()

    def _advance(self, order: Order, report: Report) -> None:
        trainer, session, rows = self._training = self._training or self._begin(order)
        if session.plan.settings.workers != order.workers:
            trainer.set(workers=order.workers)
            _forget_workers(session)
        deadline = time.monotonic() + _SLICE_SECONDS
        while True:
            settings, checkpoint = session.plan.settings, session.checkpoint
            if order.check_at is not None and checkpoint.clock.timesteps >= order.check_at:
                report.check = _score(session, order.assignment.episodes[: settings.eval_episodes])
                break
            if spent_budgets(settings, checkpoint):
                next(rows, None)  # The loop's end waits for the closing video.
                report.score = _score(session, order.assignment.episodes, settings.engine)
                report.threshold = _threshold(session.workers.spec)
                report.run = _portable(trainer.result()) if order.wants_run else None
                break
            if time.monotonic() > deadline:
                break
            next(rows, None)
        report.timesteps, report.seconds = checkpoint.clock.timesteps, checkpoint.seconds
        report.done = fraction_done(settings, checkpoint) or 0.0

    def _begin(self, order: Order) -> tuple[Trainer, Session, Iterator[Any]]:
        keywords = self._keywords | order.assignment.changes | {"workers": order.workers, "quiet": True}
        if order.logdir is not None and holds_run(order.logdir):
            keywords.pop("policy", None)  # It is in the checkpoint by now.
            if keywords.get("engine") == "auto":  # Given again, it would choose again.
                del keywords["engine"]
            session = Session.saved(order.logdir, None, keywords)
        else:
            session = Session.new(None, None, keywords | {"logdir": order.logdir})
        trainer = self._open.enter_context(Trainer._from_session(session))
        _forget_workers(session)
        rows: Any = trainer.run()
        self._open.callback(rows.close)
        return trainer, session, rows


def _forget_workers(session: Session) -> None:
    """Keep this run's share of the cores out of config.json, so that `ars resume` takes them all."""
    manifest = session.manifest
    given = [name for name in manifest.given if name != "workers"]
    session.journal.amend(
        replace(manifest, values=manifest.values | {"workers": None}, given=given), session.checkpoint
    )


def _score(session: Session, seeds: range, engine: str | None = None) -> float:
    """On the engine that evaluates, or on `engine` as `ars eval` reads it."""
    rollout = Rollout(
        session.checkpoint.state.policy, session.workers.horizon(evaluation=True), evaluation=True, scored_on=engine
    )
    episodes = session.workers.play(
        rollout, Jobs(np.array(seeds)), tolerant=session.plan.settings.on_failure == "worst"
    )
    if not episodes.scorable:
        raise RunError("most of the episodes that score the run failed, or had NaN or infinity.")
    return float(np.mean(episodes.returns[episodes.sound]))


def _threshold(task: WorkerSpec) -> float | None:
    spec = task.source.load()
    if not hasattr(spec, "reward_threshold"):  # A function may still return a registered environment.
        with contextlib.closing(build_env(task.source, task.env_kwargs)) as built:
            spec = getattr(getattr(built.env, "unwrapped", None), "spec", None)
    threshold = getattr(spec, "reward_threshold", None)
    return None if threshold is None else float(threshold)


def _portable(run: Run) -> Run:
    """Without its environment, which a reply cannot carry if a notebook defined it."""
    return replace(
        run, policy=replace(run.policy, trusted_env=None), best=run.best and replace(run.best, trusted_env=None)
    )


@contextlib.contextmanager
def _collecting(warnings: list[str]) -> Iterator[None]:
    """Drop a run's notes, and keep its warnings for the sweep to show once each."""

    def divert(manifest: logging.LogRecord) -> bool:
        if manifest.levelno >= logging.WARNING:
            warnings.append(manifest.getMessage())
        return False

    logger.addFilter(divert)
    try:
        yield
    finally:
        logger.removeFilter(divert)
