"""The handler in each of a sweep's processes: it trains one run at a time, half a second for each order."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ars.common.errors import RunError
from ars.common.messages import logger
from ars.envs.building import build_env
from ars.envs.local_modules import holding_modules
from ars.envs.registrations import Registrations
from ars.envs.user_files import Checksums
from ars.runs.folder import holds_run
from ars.training.run import Run
from ars.training.trainer import Trainer
from ars.workers.spec import WorkerSpec

_CLOSING_EPISODES = 4  # The sweep scores each run on episodes of its own.
_SLICE_SECONDS = 0.5


@dataclass(frozen=True)
class Assignment:
    name: str
    changes: dict[str, Any]  # To the keywords that every run shares. None takes a budget away.
    episodes: range  # The reset seeds of the final score.
    checks: tuple[int, ...] = ()  # The timesteps at which the run is scored on the way.
    cell: str = ""  # Whose keywords those are, in a grid.


@dataclass(frozen=True)
class Order:
    assignment: Assignment
    logdir: Path | None
    workers: int
    check_at: int | None  # Pause once the run has this many timesteps, and score it.
    wants_run: bool
    files: Checksums  # The task's, as the sweep's other runs have them.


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
    checksums: Checksums = field(default_factory=dict)


def edit_under_way(files: Checksums, found: Checksums) -> str:
    """Why a run that has found these files cannot be one of the sweep's. Empty if it can."""
    if names := " and ".join(path for path in files if found.get(path, files[path]) != files[path]):
        return f"{names} changed while the sweep ran. Undo the edit and repeat the command, or use a new --logdir."
    return ""


class Host:
    report = None

    def __init__(self, keywords: dict[str, dict[str, Any]], registrations: Registrations | None) -> None:
        """Receiving `registrations` has made the ids of the caller's script known in this process."""
        self._keywords = keywords  # By cell.
        self._open = contextlib.ExitStack()
        self._training: tuple[Trainer, Iterator[Any]] | None = None

    def __call__(self, context: None, order: Order | None, /) -> Report:
        """None in place of an order saves and closes the current run."""
        report = Report()
        with _collecting(report.warnings), holding_modules():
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
        trainer, rows = self._training = self._training or self._begin(order)
        config, seeds = trainer.config, order.assignment.episodes
        if config["workers"] != order.workers:
            trainer.set(workers=order.workers)
            trainer.forget_workers()
        report.checksums = trainer.config["checksums"]
        if problem := edit_under_way(order.files, report.checksums):
            raise RunError(problem)
        deadline = time.monotonic() + _SLICE_SECONDS
        while True:
            status = trainer.status
            if order.check_at is not None and status.timesteps >= order.check_at:
                report.check = trainer.score(seeds[: config["eval_episodes"]])
                break
            if status.finished:
                next(rows, None)  # The loop's end waits for the closing video.
                report.score = trainer.score(seeds, final=True)
                report.threshold = _threshold(trainer.policy.trusted_env)
                report.run = _portable(trainer.result()) if order.wants_run else None
                break
            if time.monotonic() > deadline:
                break
            next(rows, None)
        report.timesteps, report.seconds, report.done = status.timesteps, status.seconds, status.fraction_done or 0.0

    def _begin(self, order: Order) -> tuple[Trainer, Iterator[Any]]:
        keywords = self._keywords[order.assignment.cell] | order.assignment.changes
        keywords = {"closing_episodes": _CLOSING_EPISODES} | keywords | {"workers": order.workers, "quiet": True}
        if order.logdir is not None and holds_run(order.logdir):
            keywords.pop("policy", None)  # It is in the checkpoint by now.
            if keywords.get("engine") == "auto":  # Given again, it would choose again.
                del keywords["engine"]
            trainer = Trainer.resume(order.logdir, **keywords)
        else:
            trainer = Trainer(**keywords, logdir=order.logdir)
        self._open.enter_context(trainer)
        trainer.forget_workers()  # It has only a share of the cores here.
        rows: Any = trainer.run()
        self._open.callback(rows.close)
        return trainer, rows


def _threshold(spec: WorkerSpec) -> float | None:
    registered = spec.source.load()
    if not hasattr(registered, "reward_threshold"):  # A function may still return a registered environment.
        with contextlib.closing(build_env(spec.source, spec.env_kwargs)) as built:
            registered = getattr(getattr(built.env, "unwrapped", None), "spec", None)
    threshold = getattr(registered, "reward_threshold", None)
    return None if threshold is None else float(threshold)


def _portable(run: Run) -> Run:
    """Without its environment, which a reply cannot carry if a notebook defined it."""
    return replace(
        run, policy=replace(run.policy, trusted_env=None), best=run.best and replace(run.best, trusted_env=None)
    )


@contextlib.contextmanager
def _collecting(warnings: list[str]) -> Iterator[None]:
    """Drop a run's notes, and keep its warnings for the sweep to show once each."""

    def divert(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    logger.addFilter(divert)
    try:
        yield
    finally:
        logger.removeFilter(divert)
