"""Noticing that an episode does not repeat under its seed, by playing a small share of a run's jobs again."""

from __future__ import annotations

from dataclasses import replace

from ars.messages import warn
from ars.pool.protocol import Fault
from ars.pool.scheduler import Pool
from ars.pool.ticket import Ticket
from ars.rollout.episodes import Episodes

_SHARE = 0.015  # Of the steps.

UNSEEDED_OR_LEAKING = (
    "Draw its random numbers from self.np_random, and reset all of its state in reset() or use --fresh-env."
)
OWN_PROCESS = (
    "It differs in another process: seed what its constructor draws, and sort any set of strings that it goes through."
)


class RepeatCheck:
    def __init__(self, pool: Pool, name: str) -> None:
        self._pool, self._name = pool, name
        self._pending: list[tuple[Ticket, bytes]] = []
        self._steps_to_spend = 0.0
        self._replays = 0
        self.warned = False

    def report(self, cure: str) -> None:
        if not self.warned:
            self.warned = True
            warn(
                f"{self._name} does not repeat an episode under the same seed, so this run cannot be reproduced or "
                f"resumed exactly. {cure} `ars check` tells more."
            )

    def sample(self, ticket: Ticket, episodes: Episodes) -> None:
        """Queue one of a finished batch's jobs again, if the budget allows. Nothing waits for it."""
        self._compare_finished()
        self._steps_to_spend += _SHARE * int(episodes.lengths.sum())
        # The very first job comes first, since only it follows no whole episode.
        job = self._replays % len(episodes)
        if self.warned or not episodes.sound[job] or (self._replays and self._steps_to_spend < episodes.lengths[job]):
            return
        self._steps_to_spend -= int(episodes.lengths[job])
        self._replays += 1
        rollout, jobs = replace(ticket.context, record=False), ticket.jobs[job : job + 1]
        replay = self._pool.submit(rollout, jobs, tolerant=True)
        self._pending.append((replay, episodes.fingerprint(job)))

    def finish(self) -> None:
        """Wait for the replays that are under way."""
        for replay, _ in self._pending:
            if self._pool.holds(replay):
                self._pool.wait(replay)
        self._compare_finished()

    def _compare_finished(self) -> None:
        for replay, expected in self._pending:
            if replay.settled and replay.fatal is None:
                self._pool.cancel(replay)
                (again,) = replay.results()
                if not isinstance(again, Fault) and again.fingerprint(0) != expected:
                    self.report(UNSEEDED_OR_LEAKING)
        self._pending = [pair for pair in self._pending if self._pool.holds(pair[0])]
