"""Writing the toolkit's own policy file: one structured array in one `.npy`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ars.common.arrays import Array
from ars.common.files import atomic_write, to_json
from ars.policy.controller import Controller

if TYPE_CHECKING:
    from ars.policy.core import Policy


def write_policy(policy: Policy, path: Path) -> None:
    with atomic_write(path) as file:
        np.save(file, to_record(policy), allow_pickle=False)


def to_record(policy: Policy) -> Array:
    network, normalizer = policy.network, policy.normalizer
    meta: dict[str, Any] = {
        "format_version": 2 if policy.has_memory else 1,
        "network": {"hidden": network.hidden, "activation": network.activation, "bias": network.bias},
        "normalizer": {
            "enabled": normalizer.enabled,
            "variance_floor": normalizer.variance_floor,
            "clip": normalizer.clip,
        },
        "action_mapping": policy.actions.mapping,
        "action_bins": policy.actions.bins,
        "observation_space": policy.observations,
        "action_space": policy.actions.space,
        "env": policy.env,
        "env_kwargs": policy.env_kwargs,
        "eval_env_kwargs": policy.eval_env_kwargs,
        "episode_length": policy.episode_length,
        "algorithm": policy.algorithm,
    }
    if policy.omitted_kwargs:
        meta["omitted_kwargs"] = policy.omitted_kwargs
    if policy.wrappers:
        meta["wrappers"] = policy.wrappers
    if policy.actions.limit is not None:
        meta["action_limit"] = policy.actions.limit
    if policy.io is not None:
        meta["io"] = policy.io
    if policy.task_version not in (None, 1):
        meta["task_version"] = policy.task_version
    if policy.has_memory:
        meta["memory"] = {
            "history": network.history,
            "recurrent": network.recurrent,
            "action_filter": policy.actions.filter,
        }
    if isinstance(network, Controller):
        meta["controller"] = {"name": network.name, "parameter_count": network.count}
    columns = {
        "params": np.asarray(policy.params, "<f8"),
        "obs_mean": np.asarray(normalizer.mean, "<f8"),
        "obs_std": np.asarray(normalizer.std, "<f8"),
        "obs_m2": np.asarray(normalizer.moments.m2, "<f8"),
        "obs_count": np.asarray(normalizer.moments.count, "<i8"),
        "meta": np.asarray(to_json(meta, sort_keys=True), "<U"),
    }
    record = np.zeros((), [(name, column.dtype, column.shape) for name, column in columns.items()])
    for name, column in columns.items():
        record[name] = column
    return record
