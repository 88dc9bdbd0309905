"""Putting a saved policy on an environment, or saying why it does not go."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ars.common.errors import InputError
from ars.common.messages import note, warn
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from ars.policy.reading import FlatVector
from ars.policy.statistics import refuse_other_width

# The tasks that still have the inputs and outputs of the retired ones on which the ARS paper trained.
_SAME_SHAPE = {
    (111, 8): """Ant-v4 with --env-kwargs '{"use_contact_forces": true}'""",
    (376, 17): "Humanoid-v4",
}


def fitted(policy: Policy, observations: spaces.Space, actions: spaces.Space, env: object) -> Policy:
    """The policy with the environment's spaces in place of its own."""
    if isinstance(policy.network, Controller):  # Only its own code knows what it can read.
        policy.network.require_code()
        inputs, mapped = spaces.flat_size(observations), replace(policy.actions, space=actions, mapping="clip")
        network = replace(policy.network, inputs=inputs, outputs=mapped.outputs)
        normalizer = Normalizer.identity(inputs, enabled=False)
        return replace(policy, network=network, normalizer=normalizer, actions=mapped, observations=observations)
    own_actions = policy.actions.space
    imported = own_actions == spaces.unbounded_box(policy.network.outputs)
    layout = ("type", "nvec")
    if (
        spaces.flat_size(observations) != policy.network.inputs
        or spaces.flat_size(actions) != spaces.flat_size(own_actions)
        or not (imported or all(actions.get(key) == own_actions.get(key) for key in layout))
    ):
        raise InputError(
            f"the policy does not fit {env}. The policy has {_shapes(policy.observations, own_actions)}; "
            f"the environment has {_shapes(observations, actions)}. "
            f"{_mend(policy)}"
        )
    if not imported and any(actions.get(key) != own_actions.get(key) for key in ("low", "high")):
        warn(f"{env} has other action bounds than the policy was trained with. The environment's are used.")
    mapped = replace(policy.actions, space=actions)
    if mapped.limit is not None:
        if mapped.kind != "Box" or np.abs(spaces.box_bounds(actions)).max() <= mapped.limit:
            mapped = replace(mapped, limit=None)
        elif own_actions != actions:
            note(
                f"As in bullet3's script, actions are clipped to +-{mapped.limit:g}, though {env} takes larger ones. "
                "If the matrix was trained on the whole range, save it as text."
            )
    return replace(policy, observations=spaces.numbered_as(observations, policy.observations), actions=mapped)


def from_controller(controller: Controller) -> Policy:
    """A user's controller at its initial parameters. Its spaces are placeholders until it is `fitted`."""
    space, unscaled = spaces.unbounded_box(1), Normalizer.identity(1, enabled=False)
    return Policy(controller.initial_params(), controller, unscaled, ActionMap(space, "clip"), space)


def with_code(saved: Policy | FlatVector, given: Controller) -> Policy:
    """Saved parameters, with the controller that they belong to."""
    if isinstance(saved, FlatVector):
        saved = replace(from_controller(given), params=saved.values.ravel())
    if not isinstance(saved.network, Controller):
        raise InputError(f"the policy is a network, {saved.network}, and has no controller. Leave --controller out.")
    if saved.params.size != given.count:
        raise InputError(
            f"the policy has {saved.params.size:,} parameters, and {given.name} takes {given.count:,}. "
            "Give the controller that they were trained with."
        )
    if saved.network.name != given.name:
        warn(f"the parameters were trained with the controller {saved.network.name!r:.80}, and this is {given.name}.")
    return replace(saved, network=replace(saved.network, name=given.name, code=given.code, origin=given.origin))


def from_vector(
    vector: FlatVector,
    observations: spaces.Space,
    actions: ActionMap,
    hidden: tuple[int, ...],
    activation: str,
    bias: bool | None,
) -> Policy:
    """Where `bias` is not given, the vector's length tells."""
    values = vector.values
    networks = [
        Network(spaces.flat_size(observations), actions.outputs, hidden, activation, has_bias)
        for has_bias in ((False, True) if bias is None else (bias,))
    ]
    network = next((network for network in networks if network.size == values.size), None)
    if network is None:
        needs = " and ".join(f"{network} needs {network.size:,}" for network in networks)
        raise InputError(f"the policy file has {values.size:,} numbers, but {needs}. Give its network with --hidden.")
    if values.size not in values.shape and values.shape != (network.outputs, network.inputs):
        raise InputError(
            f"the policy file is a table of shape {values.shape}, but the network is {network}. "
            "Save one flat vector, or one row of weights for each action."
        )
    if vector.normalizer is not None:
        refuse_other_width(vector.normalizer, network.inputs)
        note(f"The policy file is a bare vector: it is read as {network}.")
        return Policy(values.ravel(), network, vector.normalizer, actions, observations)
    note(f"The policy file is a bare vector: it is read as {network}, and has no observation statistics.")
    return Policy(values.ravel(), network, Normalizer.identity(network.inputs, False), actions, observations)


def _shapes(observations: spaces.Space, actions: spaces.Space) -> str:
    return (
        f"{spaces.flat_size(observations)} inputs and {spaces.flat_size(actions)} outputs "
        f"({spaces.label(observations)} -> {spaces.label(actions)})"
    )


def _mend(policy: Policy) -> str:
    if not policy.env and (task := _SAME_SHAPE.get((policy.network.inputs, policy.network.outputs))):
        return f"It has the shape of {task}."
    return f"Use the environment and the --env-kwargs that it was trained on{f' ({policy.env})' * bool(policy.env)}."
