"""A linear policy as one matrix on the raw observation, with a last column for the constant term."""

import io

import numpy as np

from ars.common.errors import InputError
from ars.common.messages import note
from ars.policy.actions import ActionMap
from ars.policy.core import Policy

_PRODUCT = "M @ append(observation, 1)"


def matrix_file(policy: Policy, suffix: str) -> bytes:
    if obstacle := _obstacle(policy):
        raise InputError(f"a matrix cannot hold this policy, because {obstacle}. Use --format python or onnx, or c.")
    ((weights, bias),) = policy.network.layers(policy.params)
    weights = weights / policy.obs_std
    matrix = np.column_stack([weights, (0.0 if bias is None else bias) - weights @ policy.obs_mean])
    if policy.actions.kind == "Box":
        scale, offset, _, _ = policy.actions.box_range()
        matrix *= scale[:, None]
        matrix[:, -1] += offset
    usage = f"action = {_last_step(policy.actions)}"
    if policy.observations["type"] != "Box":
        usage += ", with the observation as gymnasium.spaces.flatten gives it"
    note(f"The matrix M is {matrix.shape[0]} x {matrix.shape[1]}, and {usage}.")
    content = io.BytesIO()
    if suffix in (".csv", ".txt"):
        np.savetxt(content, matrix, fmt="%.17g", delimiter="," if suffix == ".csv" else " ")
    else:
        if suffix != ".npy":
            note("It is in NumPy's .npy format. For text, end --out in .csv or .txt.")
        np.save(content, matrix, allow_pickle=False)
    return content.getvalue()


def _obstacle(policy: Policy) -> str | None:
    if policy.has_memory:
        return "it has memory"
    if policy.network.hidden:
        return "it has hidden layers"
    if policy.normalizer.clip is not None:
        return "it clips its normalized observations"
    if policy.actions.bins:
        return "it picks its actions from bins"
    if policy.actions.kind == "Box" and policy.actions.mapping == "tanh":
        return "it squashes its actions with tanh"
    return None


def _last_step(actions: ActionMap) -> str:
    """What is left for the user to do, since it is not linear."""
    start = actions.space.get("start", 0)
    shift = f" + {start}" if np.any(start) else ""
    if actions.kind == "Discrete":
        return f"argmax({_PRODUCT}){shift}"
    if actions.kind == "MultiDiscrete":
        return f"(the argmax of {_PRODUCT} within each group of {actions.space['nvec']} rows){shift}"
    if actions.kind == "MultiBinary":
        return f"{_PRODUCT} > 0"
    rounded = _PRODUCT if np.dtype(actions.space["dtype"]).kind == "f" else f"round({_PRODUCT})"
    if actions.limit is not None and actions.mapping == "clip":
        rounded = f"clip({rounded}, {-actions.limit:g}, {actions.limit:g})"
    return f"clip({rounded}, low, high)"
