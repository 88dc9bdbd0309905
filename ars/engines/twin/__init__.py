"""The twin: a task's physics, its policy and the whole episode, compiled with one episode in each SIMD lane."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ars.engines.twin.catalogue import TASKS, entry_for

if TYPE_CHECKING:
    from ars.engines.twin.engine import Twin


def models(entry_point: str) -> bool:
    """Whether this Gymnasium entry point has a twin."""
    return entry_point in TASKS


def build(env: Any, precision: str | None = None, info_keys: tuple[str, ...] = (), extremes: bool = False) -> Twin:
    """The twin of an unwrapped environment, once it is seen to match it."""
    # These load LLVM, which a task without a twin can do without.
    from ars.engines.twin.engine import Twin
    from ars.engines.twin.task import traced_task

    twin = Twin(traced_task(env, precision), info_keys, extremes=extremes)
    entry_for(env).check(twin.traced, env)
    return twin
