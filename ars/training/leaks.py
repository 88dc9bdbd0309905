"""Why an episode did not repeat under its seed, and whether fresh instances are the cure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ars.common.errors import InputError
from ars.common.messages import note
from ars.engines.selection import GYM
from ars.pool.scheduler import JobFailed
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.workers.group import WorkerGroup

FRESH_INSTANCES = {"leaks": True}
LEAK = "lets state through a seeded reset, so each episode gets a fresh instance (--fresh-env 0 keeps one)"

_PLAYS = 4
_MOST_NAMES = 3
_UNSEEDED = (
    "Fresh instances differ too, so there is no cure: it draws from a clock or an unseeded generator, or keeps "
    "state outside the instance. Draw random numbers from self.np_random."
)


def is_cured_by_fresh_instances(workers: WorkerGroup, play: Callable[[WorkerGroup], Episodes]) -> bool:
    """`play` plays what did not repeat. If there is no cure, the user is told why, and nothing is erased."""
    spec = workers.spec
    if kept := workers.kept_state():
        cause = _kept(kept)
    elif spec.fresh_env is False:
        cause = "Fresh instances may cure that, but --fresh-env is 0. --fresh-env none allows them."
    elif spec.fresh_env or spec.leaks:
        cause = _UNSEEDED
    else:
        try:
            fresh = workers.with_spec(spec.cured(FRESH_INSTANCES))
            if len({_fingerprints(play(fresh)) for _ in range(_PLAYS)}) == 1:
                return True
            cause = _UNSEEDED
        except (InputError, JobFailed) as error:
            cause = f"Fresh instances cannot cure it, since {str(error).splitlines()[0]}"
    workers.repeats.report(cause)
    return False


def play_without_leaks(workers: WorkerGroup, rollout: Rollout, jobs: Jobs) -> Episodes:
    """A batch outside a run. Its first job is played again, and if that shows a leak, all are on fresh instances."""
    played = workers.play(rollout, jobs)
    # A policy in Python may be what differs, and may count its calls.
    if workers.report.engine.name != GYM or workers.spec.python_policy or len(jobs) < 2 or workers.repeats.warned:
        return played

    def play_first(group: WorkerGroup) -> Episodes:
        return group.play(replace(rollout, record=False), jobs[:1])

    if play_first(workers).fingerprint(0) == played.fingerprint(0):
        return played
    if not is_cured_by_fresh_instances(workers, play_first):
        return played
    note(f"{workers.spec.source} {LEAK}.")
    return workers.with_spec(workers.spec.cured(FRESH_INSTANCES)).play(rollout, jobs)


def _fingerprints(episodes: Episodes) -> tuple[bytes, ...]:
    return tuple(map(episodes.fingerprint, range(len(episodes))))


def _kept(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMES]) + " and more" * (len(names) > _MOST_NAMES)
    if all(name.startswith("the generator ") for name in names):
        return f"Its reset does not seed {listed}, and there is no cure. Draw random numbers from self.np_random."
    return (
        f"It keeps {listed} from one episode to the next, as a running normalizer or a curriculum does. That is "
        "never erased, so there is no cure. If it is not meant to be kept, clear it in reset() or use --fresh-env."
    )
