"""`ars eval --record`: trajectories as one .npz of plain arrays, with a row for each step."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ars.common.arrays import Ints
from ars.common.errors import InputError
from ars.common.files import atomic_write
from ars.common.limits import MAX_BATCH_BYTES
from ars.policy.actions import ActionMap
from ars.policy.spaces import flattener
from ars.rollout.episodes import TERMINATED, Episodes, Trajectory
from ars.rollout.jobs import Rollout


def refuse_large_recording(rollout: Rollout, episodes: int) -> None:
    network = rollout.policy.network
    if (size := 8 * episodes * rollout.horizon * (2 * network.inputs + network.outputs + 1)) > MAX_BATCH_BYTES:
        raise InputError(
            f"--record could take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
            "Lower --episodes or --episode-length."
        )


def write_recording(path: Path, episodes: Episodes, seeds: Ints, actions: ActionMap) -> None:
    trajectories, lengths = episodes.trajectories, episodes.lengths
    terminated, truncated = np.zeros((2, lengths.sum()), bool)
    terminated[lengths.cumsum() - 1] = episodes.endings == TERMINATED
    truncated[lengths.cumsum() - 1] = episodes.endings != TERMINATED
    with atomic_write(path) as file:
        np.savez_compressed(
            file,
            observations=np.concatenate([one.observations[:-1] for one in trajectories]),
            actions=np.array([action for one in trajectories for action in _actions(one, actions)]),
            rewards=np.concatenate([one.rewards for one in trajectories]),
            next_observations=np.concatenate([one.observations[1:] for one in trajectories]),
            terminated=terminated,
            truncated=truncated,
            episode=np.arange(len(lengths)).repeat(lengths),
            seeds=seeds,
            returns=episodes.returns,
            lengths=lengths,
        )


def _actions(trajectory: Trajectory, actions: ActionMap) -> list[Any]:
    """As the environment got them. Those of a Dict or Tuple are flattened, like observations."""
    decoded = map(actions.decoder(), trajectory.outputs)
    return list(map(flattener(actions.space, "action"), decoded) if actions.parts else decoded)
