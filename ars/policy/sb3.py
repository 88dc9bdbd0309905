"""sb3-contrib's ARS models and their VecNormalize files, read without PyTorch."""

from __future__ import annotations

import base64
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.files import read_bytes
from ars.common.limits import MAX_POLICY_FILE_BYTES
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.npy import Archive, Unreadable, finite
from ars.policy.pickled import Inert, dtype_of, numbers_of, unpickle, unreadable_unless

SB3 = "sb3-contrib"

# Whether each squashes its outputs by default.
_SQUASHES = {"sb3_contrib.ars.policies.ARSPolicy": True, "sb3_contrib.ars.policies.ARSLinearPolicy": False}
_ACTIVATIONS = {f"<class 'torch.nn.modules.activation.{name}'>": name.lower() for name in ("ReLU", "Tanh")}
_STORAGES = {"torch.FloatStorage": "<f4", "torch.DoubleStorage": "<f8"}


def is_model(archive: Archive) -> bool:
    return {"data", "policy.pth"} <= set(archive.names)


def read_model(archive: Archive, path: Path) -> tuple[Policy, Path | None]:
    """The policy, whose normalizer is enabled if it was trained under VecNormalize, and that file if it is near."""
    with unreadable_unless("a whole stable-baselines3 model"):
        data = json.loads(archive.read("data"))
        kind, arguments = _field(data, "policy_class").name, data["policy_kwargs"]
        if kind not in _SQUASHES:
            raise Unreadable(
                f"it is a stable-baselines3 model with the policy {kind!s:.100}, and only the MlpPolicy and "
                "LinearPolicy of sb3-contrib's ARS are read"
            )
        activation = _ACTIVATIONS.get(arguments["activation_fn"]) if "activation_fn" in arguments else "relu"
        if activation is None:
            raise Unreadable(f"its activation is {arguments['activation_fn']:.100}, and only ReLU and Tanh are read")
        tensors = _tensors(Archive(archive.read("policy.pth")))
        weights = [tensor for name, tensor in tensors.items() if name.endswith(".weight")]
        *hidden, outputs = (len(layer) for layer in weights)
        network = Network(weights[0].shape[1], outputs, tuple(hidden), activation, len(tensors) > len(weights))
        params = finite(np.concatenate([tensor.ravel() for tensor in tensors.values()]))
        observations, action_space = (_space(_field(data, f"{name}_space")) for name in ("observation", "action"))
        if observations["dtype"] == "uint8" and len(observations["shape"]) == 3:
            raise Unreadable("it is an sb3 model of images, which sb3 reorders and rescales")
        squashes = action_space["type"] == "Box" and arguments.get("squash_output", _SQUASHES[kind])
        actions = ActionMap(action_space, "tanh" if squashes else "clip")
        if (params.size, outputs, network.inputs) != (network.size, actions.outputs, spaces.flat_size(observations)):
            raise ValueError("its layers do not fit its spaces")
    # Training notes the last observation, and under VecNormalize the raw one too.
    normalized = data.get("_last_original_obs") is not None
    nearby = _vecnormalize_near(path) if normalized or data.get("_last_obs") is None else None
    normalizer = Normalizer.identity(network.inputs, enabled=normalized)
    return Policy(params, network, normalizer, actions, observations, algorithm=SB3), nearby


def read_vecnormalize(path: Path) -> Normalizer | None:
    """None if it left the observations as they were."""
    content = read_bytes(path, "VecNormalize file", MAX_POLICY_FILE_BYTES)
    try:
        with unreadable_unless("the statistics of one array of observations"):
            wrapper = unpickle(content).state
            if not wrapper["norm_obs"]:
                return None
            running = wrapper["obs_rms"].state
            mean, variance, count = (finite(numbers_of(running[name])).ravel() for name in ("mean", "var", "count"))
            epsilon, clip = (float(numbers_of(wrapper[name])) for name in ("epsilon", "clip_obs"))
            if mean.shape != variance.shape or not ((variance + epsilon > 0).all() and clip > 0 and count >= 0):
                raise ValueError("its numbers are out of range")
            seen = math.ceil(count.item())
            moments = Moments(seen, mean, variance * seen)
            return Normalizer(moments, np.sqrt(variance + epsilon), True, epsilon, clip if clip < math.inf else None)
    except Unreadable as reason:
        raise InputError(f"cannot read {path}: {reason}. Give the file that VecNormalize.save wrote.") from None


def _vecnormalize_near(model: Path) -> Path | None:
    """Where sb3's CheckpointCallback, the RL Zoo and its published models keep it."""
    checkpoint = re.sub(r"(_\d+_steps)$", r"_vecnormalize\1", model.stem)
    names = [f"{checkpoint}.pkl"] * (checkpoint != model.stem)
    names += [f"{model.stem}/vecnormalize.pkl", "vecnormalize.pkl", "vec_normalize.pkl"]
    return next(filter(Path.is_file, (model.parent / name for name in names)), None)


def _field(data: dict[str, Any], name: str) -> Any:
    return unpickle(base64.b64decode(data[name][":serialized:"]))


def _tensors(file: Archive) -> dict[str, Floats]:
    """A state dict as `torch.save` writes it: a pickle of views into storages that lie beside it."""
    (index,) = (name for name in file.names if name.endswith("/data.pkl"))
    tensors = {}
    for name, tensor in unpickle(file.read(index)).entries.items():
        (_, storage, key, _, _), offset, shape, strides = tensor.arguments[:4]
        values = np.frombuffer(file.read(f"{index.removesuffix('.pkl')}/{key}"), _STORAGES[storage.name])
        tensors[name] = values[offset : offset + math.prod(shape)].reshape(shape).astype(np.float64)
        in_rows = all(size == 1 or strides[axis] == math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape))
        if not (name.startswith("action_net.") and in_rows):
            raise ValueError(f"{name} is not a plain layer")
    return tensors


def _space(space: Inert) -> spaces.Space:
    state, kind = space.state, space.name.rpartition(".")[2]
    described = {"type": kind, "shape": [], "dtype": dtype_of(state["dtype"]).name}
    if kind == "Discrete":
        return described | {"n": int(numbers_of(state["n"])), "start": 0}
    if kind == "MultiDiscrete":
        choices = numbers_of(state["nvec"]).astype(int)
        return described | {"shape": list(choices.shape), "nvec": choices.tolist(), "start": (0 * choices).tolist()}
    if kind == "MultiBinary":
        return described | {"shape": [int(size) for size in state["_shape"]]}
    low, high = numbers_of(state["low"]), numbers_of(state["high"])
    return described | {"shape": list(low.shape), "low": spaces.bound_to_json(low), "high": spaces.bound_to_json(high)}
