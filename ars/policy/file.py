"""Reading the toolkit's own policy file, which `writing.py` writes."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.common.errors import InputError
from ars.common.limits import MAX_EPISODE_LENGTH
from ars.common.options import read_bool, read_float, read_int, read_object, read_sizes, read_text
from ars.policy import spaces
from ars.policy.actions import MAPPINGS, ActionMap
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.network import ACTIVATIONS, Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.npy import Unreadable
from ars.policy.signals import read_io

# Format 2 adds memory and controllers. Any other policy is written as format 1, which every release reads.
FORMAT_VERSION = 2


class NewerFormat(InputError):
    def __init__(self, what: object, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format version {found}, which is newer than the {known} that this release reads. "
            "Upgrade ars-toolkit."
        )


def from_record(record: Array, name: object) -> Policy:
    """Raises `Unreadable` for anything that is not a whole policy."""
    try:
        record = record.reshape(())
        meta = json.loads(record["meta"].item())
        if (version := read_int(meta["format_version"])) > FORMAT_VERSION:
            raise NewerFormat(name, version, FORMAT_VERSION)
        return _assemble(record, meta)
    except NewerFormat:
        raise
    except (
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        SystemError,
    ) as error:
        raise Unreadable(f"its content is damaged ({type(error).__name__}: {error!s:.200})") from None


def _assemble(record: Array, meta: dict[str, Any]) -> Policy:
    params, mean, std, m2 = (np.array(record[name], np.float64) for name in ("params", "obs_mean", "obs_std", "obs_m2"))
    shape, scaling = meta["network"], meta["normalizer"]
    if shape["activation"] not in ACTIVATIONS or meta["action_mapping"] not in MAPPINGS:
        raise ValueError("unknown activation or action mapping")
    bins = _optional(read_int, meta["action_bins"])
    # Sizes are compared before anything is built from them, since they could claim terabytes.
    inputs, outputs = (
        spaces.observation_size(meta["observation_space"]),
        spaces.flat_size(meta["action_space"]),
    )
    memory = meta["memory"] if meta["format_version"] > 1 else {"history": 1, "recurrent": 0, "action_filter": 0}
    history, recurrent = read_int(memory["history"]), read_int(memory["recurrent"])
    if history < 1 or recurrent < 0 or not 0 <= (smoothing := read_float(memory["action_filter"])) < 1:
        raise ValueError(f"its memory is {memory}")
    network = Network(
        inputs,
        outputs * (bins or 1),
        read_sizes(shape["hidden"]),
        shape["activation"],
        read_bool(shape["bias"]),
        history,
        recurrent,
    )
    if (code := meta.get("controller")) is not None:
        network = Controller(inputs, outputs, name=read_text(code["name"]), count=read_int(code["parameter_count"]))
    if params.shape != (network.size,) or not mean.shape == std.shape == m2.shape == (inputs,):
        raise ValueError(f"its arrays do not fit its network, {network}")
    count = int(record["obs_count"])
    if not all(np.isfinite(array).all() for array in (params, mean, m2)) or not (std > 0).all() or count < 0:
        raise ValueError("it holds NaN, infinity or a divisor that is not positive")
    normalizer = Normalizer(
        Moments(count, mean, m2),
        std,
        read_bool(scaling["enabled"]),
        read_float(scaling["variance_floor"]),
        _optional(read_float, scaling["clip"]),
    )
    episode_length = _optional(read_int, meta["episode_length"])
    if episode_length is not None and not 1 <= episode_length <= MAX_EPISODE_LENGTH:
        raise ValueError(f"its episode length is {episode_length}")
    actions = ActionMap(
        meta["action_space"], meta["action_mapping"], bins, _optional(read_float, meta.get("action_limit")), smoothing
    )
    if not isinstance(network, Controller):  # Whose parameters do not bound the size of its action.
        actions.decoder()  # So that a damaged space fails here, not in the first episode.
    return Policy(
        params,
        network,
        normalizer,
        actions,
        meta["observation_space"],
        env=_optional(read_text, meta["env"]),
        env_kwargs=read_object(meta["env_kwargs"]),
        eval_env_kwargs=read_object(meta["eval_env_kwargs"]),
        episode_length=episode_length,
        algorithm=_optional(read_text, meta["algorithm"]),
        omitted_kwargs=tuple(map(str, meta.get("omitted_kwargs", ()))),
        wrappers=tuple(map(str, meta.get("wrappers", ()))),
        io=None if meta.get("io") is None else read_io(meta["io"], meta["observation_space"], actions.space),
        task_version=read_int(meta.get("task_version", 1)),
    )


def _optional(read: Any, value: Any) -> Any:
    return None if value is None else read(value)
