"""The policy: raw observation in, valid action out."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.common.destinations import destination
from ars.common.errors import InputError
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.batches import unbatched
from ars.policy.controller import Controller
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.operations import Arrays
from ars.policy.writing import write_policy


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A network with its normalizer and action mapping. Get one from `ars.load` or from a run.

    `params` has its weights, as one vector.
    """

    params: Floats
    network: Network
    normalizer: Normalizer
    actions: ActionMap
    observations: spaces.Space
    env: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    episode_length: int | None = None  # Only where the run did not use the environment's own.
    algorithm: str | None = None
    # The Task of the run that this policy came from. No file sets it, since it may import code.
    trusted_env: Any = None
    omitted_kwargs: tuple[str, ...] = ()  # The names of an unnamed environment's arguments.
    wrappers: tuple[str, ...] = ()  # The names of those that it was trained with.
    io: dict[str, Any] | None = None  # From the environment's `describe_io`: inputs, outputs and rate.
    task_version: int | None = None  # Of the task that it was trained on.

    @property
    def has_memory(self) -> bool:
        """Whether its actions depend on earlier steps, so that it needs `reset`."""
        return self.network.has_memory or self.actions.filter > 0

    @property
    def lacks_code(self) -> bool:
        return isinstance(self.network, Controller) and self.network.code is None

    def reset(self) -> None:
        """Start an episode: forget what `act` has seen. A policy without memory does not need it."""
        if self.has_memory:
            vars(self).pop("_act", None)

    def act(self, observation: Any) -> Any:
        """The action for one raw observation. A policy with memory remembers it until `reset`."""
        return self._act(observation)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, Any]:
        """`(action, state)` for one observation or a batch, as stable-baselines3's models give it.

        With memory, pass the last `state` back, and mark the environments that were reset in `episode_start`.
        Without, `state` comes back as it is. A policy draws nothing, so `deterministic` is ignored.
        """
        space, batch = self.actions.space, unbatched(self.observations, observation)
        observations = [observation] if batch is None else batch
        if self.has_memory:
            state = self._continued(state, episode_start, len(observations))
        actors = state if self.has_memory else [self._act] * len(observations)
        actions = np.array([act(one) for act, one in zip(actors, observations, strict=True)], space["dtype"])
        return actions.reshape(space["shape"] if batch is None else (-1, *space["shape"])), state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, statistics included, as one `.npy` file."""
        write_policy(self, destination(path, "the policy file"))

    @property
    def obs_mean(self) -> Floats:
        """The mean of the observations that training met."""
        return self.normalizer.mean

    @property
    def obs_std(self) -> Floats:
        """What each input is divided by."""
        return self.normalizer.std

    @property
    def obs_count(self) -> int:
        return self.normalizer.moments.count

    @property
    def observation_space(self) -> Any:
        """The Gymnasium space that it takes observations from."""
        return spaces.rebuild(self.observations)

    @property
    def action_space(self) -> Any:
        """The Gymnasium space of its actions."""
        return spaces.rebuild(self.actions.space)

    def __repr__(self) -> str:
        return f"<Policy {self.network}, {self.params.size:,} parameters, for {self.env or 'a custom task'}>"

    def _repr_html_(self) -> str:
        from ars.policy.display import facts_table, heat_map

        facts = {
            "Policy for": self.env or "a custom task",
            "Network": f"{self.network}, {self.params.size:,} parameters",
            "Observations": f"{spaces.label(self.observations)}, with statistics of {self.obs_count:,} steps",
            "Actions": spaces.label(self.actions.space),
        }
        is_matrix = not (self.network.hidden or self.network.has_memory)
        return facts_table(facts) + (heat_map(self.network.layers(self.params)[0][0]) if is_matrix else "")

    def __getstate__(self) -> dict[str, Any]:
        # Neither the cached closures nor a user's environment need be picklable.
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"trusted_env": None}

    @cached_property
    def _act(self) -> Callable[[Any], Any]:
        return self._new_episode()

    def _new_episode(self) -> Callable[[Any], Any]:
        flatten, decode, network = spaces.flattener(self.observations), self.actions.decoder(), self.network
        is_code = isinstance(network, Controller)
        if isinstance(network, Controller):
            forward = network.begin(self.params, self.actions.space)
        else:
            forward = forward_pass(self, self.params)

        def act(observation: Any) -> Any:
            vector = flatten(observation)
            if not np.isfinite(vector).all():
                raise InputError(f"the observation holds NaN or infinity: {observation!r:.120}")
            outputs = forward(observation if is_code else np.append(vector, 1.0))
            if is_code and np.isnan(outputs[0]):
                raise InputError(f"the controller's action holds NaN or infinity, for {observation!r:.120}")
            return decode(outputs)

        return act

    def _continued(self, state: Any, episode_start: Any, count: int) -> list[Callable[[Any], Any]]:
        """The episode of each environment in a batch."""
        state = [None] * count if state is None else state
        starts = np.zeros(count, bool) if episode_start is None else np.ravel(episode_start)
        if not isinstance(state, list) or len(state) != count or len(starts) != count:
            raise InputError(
                f"there are {count} observations, and state or episode_start is not of that length. "
                "Pass the state that predict last returned, or None to start every episode."
            )
        return [self._new_episode() if act is None or start else act for act, start in zip(state, starts, strict=True)]


def advanced(policy: Policy, params: Floats, seen: Moments) -> Policy:
    """The policy after an update: new parameters, and statistics that include the batch's observations."""
    return replace(policy, params=params, normalizer=policy.normalizer.updated(seen))


def forward_pass(policy: Policy, params: Floats) -> Callable[[Floats], Floats]:
    """One episode's outputs under `params`, as a function of each flat observation with a 1 appended.

    The 1 carries the first bias. Unless the normalizer clips or the network has memory, the normalizer is folded into
    the first layer too, so a linear policy costs one product a step.
    """
    network, normalizer = policy.network, policy.normalizer
    weights = {layer: layer.weights(params) for layer in (*network.stack, network.cell) if layer.units}
    if not network.has_memory:
        matrix, bias = weights.pop(network.stack[0])
        first = np.empty((matrix.shape[0], matrix.shape[1] + 1))
        first[:, :-1] = matrix
        first[:, -1] = 0.0 if bias is None else bias
        if normalizer.clip is None:
            first[:, :-1] /= normalizer.std
            first[:, -1] -= (first[:, :-1] * normalizer.mean).sum(axis=1)
            if not network.hidden:
                return first.dot
        weights[network.stack[0]] = first, None
    # Copies, because BLAS may round differently at another alignment, and a view's depends on the chunk.
    forward = partial(network.forward, Arrays({at: (m.copy(), b) for at, (m, b) in weights.items()}))
    if network.has_memory:
        return lambda padded: forward(normalizer.apply(padded[:-1]))
    if normalizer.clip is not None:
        return lambda padded: forward(np.append(normalizer.apply(padded[:-1]), 1.0))
    return forward
