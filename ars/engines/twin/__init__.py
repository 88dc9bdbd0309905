"""The twin: an environment's own step, its policy and the whole episode, compiled with an episode in each SIMD lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ars.engines.base import Unsupported
from ars.envs.contract import read_spaces
from ars.policy.spaces import flat_size, has_text

if TYPE_CHECKING:
    from ars.engines.twin.engine import Twin

_MOST_OBSERVED = 2_000  # Each number gets code of its own, so an image would take minutes to compile.


def build(
    env: Any,
    precision: str | None = None,
    info_keys: Sequence[str] = (),
    term_keys: Sequence[str] = (),
    horizon: int | None = None,
) -> Twin:
    """The twin of an environment, once it has passed its first audit. From then on the instance is the twin's."""
    if has_text(observations := read_spaces(env)[0]):
        raise Unsupported("its observation has a Text, whose characters each policy may number in its own order")
    if (size := flat_size(observations)) > _MOST_OBSERVED:
        raise Unsupported(f"its observation has {size:,} numbers, and the limit is {_MOST_OBSERVED:,}")
    # These load LLVM, which a run on another engine can do without.
    from ars.engines.twin.engine import Twin
    from ars.engines.twin.plain import PlainTask

    return Twin(PlainTask(env, info_keys, term_keys), precision, horizon)
