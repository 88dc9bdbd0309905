"""Handing an episode that has tripped a guard over to a real instance, in the middle.

The instance plays the episode again from its seed. Rigid bodies are chaotic, so the same actions alone would lead it
elsewhere. The twin therefore plays beside it, and before each step the instance is given the twin's numbers.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.compiler.python.heap import Attribute, Memory
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.state import Part
from ars.engines.twin.stepping import SlotStepper
from ars.envs.divergence import held_by
from ars.envs.wrappers import layers
from ars.policy.batches import action_of

_NEAR = 0.02  # Of an observation's largest value, or of 1.
_ONE = np.ones(1, bool)


def caught_up(real: PlainTask, lane: SlotStepper, seed: int, actions: Sequence[Floats]) -> bool:
    """Bring the instance to where these actions led the twin. False if it ends up elsewhere."""
    task, observation = lane.task, real.flatten(real.watched.reset(seed))
    expected = lane.reset(_ONE, np.array([seed]), ~_ONE)[0][0]
    is_whole = True
    for action in actions:
        observation = real.outcome(real.watched.step(action_of(real.actions.space, action)))[0]
        expected = lane.step(_ONE, action[None]).observations[0]
        is_whole = _give_state(real, lane)
    if actions and is_whole and not any(library.state_of_simulator() for library in task.libraries):
        return True
    return bool(np.allclose(observation, expected, 0, _NEAR * max(1, np.abs(expected[np.isfinite(expected)]).max())))


def _give_state(real: PlainTask, lane: SlotStepper) -> bool:
    """Its fractional numbers, where it is clear where they go. True if that was all of them."""
    row, is_whole = lane.rows()[0], True
    pairs = list(zip(_holders(lane.task.plain), _holders(real), strict=False))
    for key, part in lane.task.state.parts.items():
        values = row[part.columns]
        if (values != np.rint(values)).any():  # Counts and generators do not drift.
            is_whole &= any(_give(part, key[0][1:], values, *pair) for pair in pairs)
    return is_whole


def _give(part: Part, path: tuple[Any, ...], values: Floats, traced: Any, holder: Any) -> bool:
    """`holder` is to the instance what `traced` is to the one that was compiled."""
    cell, names = part.cell, []
    if type(cell) is Attribute and cell.owner is traced and path in ((), ("inside",)):
        names = [cell.key]
    elif type(cell) is Memory and not cell.born:
        candidates = [cell.key] if cell.key else list(getattr(traced, "__dict__", ()))
        names = [name for name in candidates if _is_all_of(getattr(traced, name, None), cell)]
    for name in names:
        if isinstance(now := getattr(holder, name, None), float | np.floating):
            setattr(holder, name, type(now)(values[0]))
            return True
        if isinstance(now, np.ndarray) and now.size == len(part.slots) and now.flags.writeable:
            now.flat[part.items] = values
            return True
    return False


def _is_all_of(array: Any, memory: Memory) -> bool:
    is_plain = isinstance(array, np.ndarray) and array.flags.c_contiguous
    return is_plain and array.size == memory.owner.size and np.may_share_memory(array, memory.owner)


def _holders(plain: PlainTask) -> Iterator[Any]:
    yield from (*layers(plain.env), plain.core)
    if mujoco := sys.modules.get("mujoco"):
        for data in held_by(plain.core, mujoco.MjData):
            yield from (data, data.model)
