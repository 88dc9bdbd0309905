"""Noticing that an episode does not repeat under its seed, by playing a small share of a run's jobs again."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ars.common.messages import warn
from ars.pool.protocol import Fault
from ars.pool.scheduler import Pool
from ars.pool.ticket import Ticket
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout

_SHARE = 0.015  # Of the steps.


class PlayedJob(NamedTuple):
    """One job, and how it went."""

    rollout: Rollout
    jobs: Jobs
    fingerprint: bytes
    length: int


class RepeatCheck:
    """Replays take turns between a recent job and the first, which also shows state that was left once and stays."""

    def __init__(self, pool: Pool, name: str) -> None:
        self._pool, self._name = pool, name
        self._pending: list[tuple[Ticket, PlayedJob]] = []
        self._first: PlayedJob | None = None
        self._steps_to_spend = 0.0
        self._replays = 0
        self.warned = False

    def report(self, cause: str) -> None:
        """For a cause that has no cure. It ends the replays."""
        if not self.warned:
            self.warned = True
            warn(
                f"{self._name} does not repeat an episode under the same seed, so its results cannot be "
                f"reproduced exactly. {cause}"
            )

    def forget(self) -> None:
        """The environment has changed, so its earlier episodes need not repeat."""
        self._first, self._pending = None, []

    def sample(self, ticket: Ticket, episodes: Episodes) -> None:
        """Queue a job again after a finished batch, if the budget allows."""
        self._steps_to_spend += _SHARE * int(episodes.lengths.sum())
        job = self._replays // 2 % len(episodes)
        if self.warned or not episodes.sound[job]:
            return
        rollout, jobs = replace(ticket.context, record=False), ticket.jobs[job : job + 1]
        recent = PlayedJob(rollout, jobs, episodes.fingerprint(job), int(episodes.lengths[job]))
        self._first = self._first or recent
        played = self._first if self._replays % 2 else recent
        if not self._replays or self._steps_to_spend >= played.length:
            self._steps_to_spend -= played.length
            self._replays += 1
            self._replay(played)

    def mismatch(self, final: bool) -> PlayedJob | None:
        """Wait for the replays, and give a job that went otherwise. At a run's end, each worker replays the first."""
        if final and self._first is not None and not self.warned:
            for _ in self._pool.reports:
                self._replay(self._first)
        pending, self._pending, found = self._pending, [], None
        for ticket, played in pending:
            if self._pool.holds(ticket):
                (again,) = self._pool.wait(ticket)
                if not isinstance(again, Fault) and again.fingerprint(0) != played.fingerprint:
                    found = found or played
        return found

    def _replay(self, played: PlayedJob) -> None:
        self._pending.append((self._pool.submit(played.rollout, played.jobs, tolerant=True), played))
