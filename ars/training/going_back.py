"""Going back to the last state that a check vouched for, and on from there with other workers.

A checkpoint carries that state as `vouched`, so it is saved, resumed and forked with the run. A run's start counts as
vouched for, and so does the state at which the user changes how it trains, since nothing can make that change again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ars.common.errors import RunError
from ars.common.files import is_json, to_json
from ars.common.messages import note
from ars.common.options import settings_of
from ars.config.settings import BUDGETS, RUN, WORKERS, Settings
from ars.engines.selection import TWIN
from ars.runs.checkpoint import Checkpoint
from ars.training import auditing, leaks, preparing

if TYPE_CHECKING:
    from ars.training.session import Session


@dataclass(frozen=True)
class Setback:
    """A failed check. Its cures must keep it from failing again. Without any, the run goes back and then ends."""

    reason: str  # A sentence with no full stop, which says what was found and what is done about it.
    cures: dict[str, Any]  # Values for fields of the `WorkerSpec`, as JSON can hold them.
    is_sound: bool = False  # All before this iteration was right, so only that is made again.


# A check gets the state after each iteration, before its row is written, and whether the run ends there. It returns
# True to vouch for all that led to that state, False to say nothing, or a `Setback`. For the same bytes, it must
# decide by the state alone, and never by the clock or the number of workers.
Check = Callable[["Session", Checkpoint, bool], bool | Setback]


def _episodes_repeat(session: Session, state: Checkpoint, final: bool) -> bool | Setback:
    """It never vouches: a leak may be rare, so a few episodes that repeat say nothing of the others."""
    workers = session.workers
    if (played := workers.repeats.mismatch(final)) is None:
        return False
    if leaks.is_cured_by_fresh_instances(workers, lambda fresh: fresh.play(played.rollout, played.jobs)):
        return Setback(f"{workers.spec.source} {leaks.LEAK}", leaks.FRESH_INSTANCES)
    return False


def _twin_is_right(session: Session, state: Checkpoint, final: bool) -> bool | Setback:
    workers, settings, before = session.workers, session.plan.settings, session.checkpoint.clock
    if workers.report.engine.name != TWIN:
        return False
    too_slow = auditing.excess_of_replays(workers, state.clock.episodes - before.episodes)
    if not (too_slow or final or auditing.is_due(workers, before, state.clock)):
        return False
    if not (finding := (wrong := auditing.mismatch(workers, settings, state)) or too_slow):
        return True
    if settings.engine in (TWIN, "fast"):
        return Setback(f"{finding}. Go on with --engine auto, which can leave the twin", {}, is_sound=not wrong)
    return Setback(f"{finding}. Training goes on without the twin", {"left_twin": True}, is_sound=not wrong)


CHECKS: list[Check] = [_episodes_repeat, _twin_is_right]


def checked(session: Session, after: Checkpoint, final: bool) -> Checkpoint | Setback:
    """The state that follows the session's, with what it would go back to. Or the first check that fails."""
    vouched: Checkpoint | None = session.checkpoint.vouched or session.checkpoint
    for check in CHECKS:
        if isinstance(verdict := check(session, after, final), Setback):
            return verdict
        if verdict:
            vouched = None
    return replace(after, vouched=vouched, cures=session.workers.spec.cures)


def go_back(session: Session, setback: Setback) -> None:
    """No batch may be under way."""
    latest = session.checkpoint
    vouched = replace(latest, vouched=None) if setback.is_sound else latest.vouched or latest
    spec = session.workers.spec.cured(setback.cures)
    assert spec.cures != session.workers.spec.cures or not setback.cures, "a check failed again after its cure"
    workers = session.workers.with_spec(spec) if setback.cures else session.workers
    if setback.cures.get("left_twin") and vouched.tuned_on_twin and not vouched.clock.iteration:
        vouched = preparing.new_run(session.plan, workers, None)[1]  # So that its race is sized for the engine left.
    aside = None if vouched.clock == latest.clock else session.journal.set_aside(latest)
    session.return_to(replace(vouched, calls=spec.calls), workers)
    place = f"iteration {vouched.clock.iteration:,}" if vouched.clock.iteration else "its start"
    if not setback.cures:
        raise RunError(f"{setback.reason}.")
    if setback.is_sound:
        return note(f"{setback.reason}.")
    return note(
        f"{setback.reason}. The run goes back from iteration {latest.clock.iteration + 1:,} to {place}, the last "
        "state that is known to be sound." + (f" The policy that it had reached is kept as {aside}." if aside else "")
    )


def altered(old: Settings, new: Settings, given: Collection[str]) -> set[str]:
    """Those of the settings that were given again which now have another value, and bear on the bytes."""
    known = settings_of(Settings)

    def is_altered(name: str) -> bool:
        if name not in known:  # The algorithm's.
            return True
        if name in BUDGETS or known[name].option.group in (RUN, WORKERS):
            return False
        one, other = getattr(old, name), getattr(new, name)
        return not (one is other or (is_json([one, other]) and to_json(one) == to_json(other)))

    return set(filter(is_altered, given))


# What the user says anew replaces what the run had decided.
_OVERRULED_BY = {"leaks": "fresh_env", "former_terms": "reward_weights", "left_twin": "engine"}


def lasting_cures(cures: dict[str, Any], old: Settings, new: Settings, given: Collection[str]) -> dict[str, Any]:
    changed = altered(old, new, given) | ({"engine"} & set(given))  # `--engine auto` asks to choose again.
    return {name: value for name, value in cures.items() if not changed & {"env", _OVERRULED_BY.get(name, name)}}
