"""Trying a user's environment before a run writes anything. A broken contract raises `InputError` here."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from ars.common.errors import ArsError
from ars.common.messages import muted, note, warn
from ars.config.settings import Settings
from ars.engines.selection import GYM, TWIN, VECTOR
from ars.pool.scheduler import JobFailed, Limits
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, LearningReward
from ars.training import leaks
from ars.workers.group import WorkerGroup

_STEPS = 100
_SEEDS = [1, 2]
_WITNESS_TIMEOUT_SECONDS = 30.0
_OWN_PROCESS = (
    "It differs in another process, so there is no cure: seed what its constructor draws, and sort any set of "
    "strings that it goes through."
)


def probe(workers: WorkerGroup, settings: Settings, with_witness: bool = False) -> WorkerGroup:
    """The workers to train on, which have fresh instances if state is seen to leak.

    `with_witness` lets a run that has only one instance start a second, in a process of its own, for a moment.
    """
    engine, is_own = workers.report.engine.name, bool(workers.report.checksums or not workers.spec.source.name)
    needs_witness = with_witness and workers.count < 2 and is_own
    with contextlib.suppress(JobFailed):  # Training will meet it again, and stop with a folder to resume.
        if engine == TWIN:  # Nothing leaks there, but a constructor may give each process other constants.
            if settings.reward_weights.keys() - {*workers.report.engine.traced_terms, *(() if is_own else STOCK_TERMS)}:
                _warn_of_missing_terms(workers, settings, _trial(workers))
            if needs_witness:
                _ask_a_witness(workers)
            elif is_own and workers.count > 1:
                _compare_twins(workers)
        if engine not in (GYM, VECTOR):
            return workers
        # In the other order, each episode follows another, and with several workers meets another instance.
        first, second = (workers.play_at_random(seeds, _STEPS) for seeds in (_SEEDS, _SEEDS[::-1]))
        _warn_of_missing_terms(workers, settings, first)
        if engine == VECTOR:  # Its slots may share a generator, so the order counts.
            second = workers.play_at_random(_SEEDS, _STEPS).rows(slice(None, None, -1))
        if all(first.fingerprint(row) == second.fingerprint(-1 - row) for row in range(len(first))):
            if needs_witness:
                _ask_a_witness(workers, first)
        elif not workers.repeats.warned and leaks.is_cured_by_fresh_instances(workers, _trial):
            note(f"{workers.spec.source} {leaks.LEAK}.")
            return workers.with_spec(workers.spec.cured(leaks.FRESH_INSTANCES))
    return workers


def _trial(workers: WorkerGroup) -> Episodes:
    return workers.play_at_random(_SEEDS, _STEPS)


def _warn_of_missing_terms(workers: WorkerGroup, settings: Settings, plain: Episodes) -> None:
    for term in sorted(settings.reward_weights.keys() - {*workers.report.engine.traced_terms}):
        # Dropping a term that the environment reports changes the score.
        if np.array_equal(workers.play_at_random(_SEEDS, _STEPS, LearningReward({term: 0.0})).scores, plain.scores):
            warn(
                f"--reward-weights names {term!r}, but two trial episodes had no such term in their info. "
                "Where it is missing, it counts as 0."
            )


def _compare_twins(workers: WorkerGroup) -> None:
    """The same episode in every lane of every worker."""
    played = workers.play_at_random(_SEEDS[:1] * (workers.count * workers.report.engine.width), _STEPS)
    if len({played.fingerprint(row) for row in range(len(played))}) > 1:
        workers.repeats.report(_OWN_PROCESS)


def _ask_a_witness(workers: WorkerGroup, expected: Episodes | None = None) -> None:
    """An environment that cannot be sent to a process, or built twice, goes without."""
    spec = replace(workers.spec, eval_env_kwargs={}, eval_engine=None, recorded_engine=workers.report.engine.name)
    seen = expected = _trial(workers) if expected is None else expected
    with contextlib.suppress(ArsError), muted(), WorkerGroup(spec, 1, Limits(_WITNESS_TIMEOUT_SECONDS)) as witness:
        seen = witness.play_at_random(_SEEDS, _STEPS)
    if any(seen.fingerprint(row) != expected.fingerprint(row) for row in range(len(expected))):
        workers.repeats.report(_OWN_PROCESS)
