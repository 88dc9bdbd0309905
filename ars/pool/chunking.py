"""How many jobs a worker gets at once, and how long it may take over them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

# Short chunks balance the load, and are cheap to redo after a crash.
_MOST_CHUNK_SECONDS = 0.1
# A SIMD lane idles from its last job to the chunk's end, so such chunks are longer, with a least size for each lane.
_MOST_LANE_CHUNK_SECONDS = 0.5
_JOBS_PER_LANE = 16

# A job is overdue at this many times the slowest so far, but never sooner than the floor.
_OVERDUE_FACTOR = 500
_OVERDUE_FLOOR_SECONDS = 30.0
_OVERDUE_WITHOUT_PEERS_SECONDS = 60.0


class Workload(NamedTuple):
    """A kind of job. Each kind is timed apart, since one may cost a thousand times another."""

    name: Hashable = None
    width: int = 1  # The jobs that a handler runs side by side.
    warms_up: bool = False  # A worker's first chunk also builds or compiles something.


@dataclass
class ChunkTimes:
    """What the chunks of one workload have taken so far."""

    width: int
    job_seconds: float | None = None  # A running mean of a chunk's seconds divided by its jobs.
    slowest_seconds: float | None = None  # The longest that one job has taken.

    def record(self, jobs: int, seconds: float) -> None:
        in_lane = max(seconds / self.turns(jobs), 1e-9)
        self.job_seconds = (in_lane / self.width + (self.job_seconds or in_lane / self.width)) / 2
        self.slowest_seconds = max(in_lane, self.slowest_seconds or 0.0)

    def turns(self, jobs: int) -> int:
        """A chunk is done within this many times its slowest job."""
        return math.ceil(jobs / self.width)

    def overdue_after(self, jobs: int) -> float:
        """The seconds after which a chunk is overdue."""
        if (slowest := self.slowest_seconds) is None:
            return _OVERDUE_WITHOUT_PEERS_SECONDS * self.turns(jobs)
        return 2 * slowest * (self.turns(jobs) - 1) + max(_OVERDUE_FLOOR_SECONDS, _OVERDUE_FACTOR * slowest)

    def serial_chunk_size(self, share: int, unsent: int, workers: int, least_seconds: float) -> int:
        """For jobs that run one by one. `share` is a worker's part of the whole batch."""
        if self.job_seconds is None:
            return 1
        size = min(share, _MOST_CHUNK_SECONDS / self.job_seconds)
        if workers > 1:  # Chunks shrink as the batch drains, so that the workers finish together.
            size = min(size, max(unsent / (2 * workers), least_seconds / self.job_seconds))
        return max(1, int(size))

    def lane_chunk_size(self, share: int) -> int:
        """For jobs that run in lanes: the whole share, or an equal part of a long one, in multiples of the width."""
        affordable = _MOST_LANE_CHUNK_SECONDS / self.job_seconds if self.job_seconds else 0
        parts = math.ceil(share / max(affordable, _JOBS_PER_LANE * self.width))
        return self.width * self.turns(math.ceil(share / parts))
