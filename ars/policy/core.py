"""The policy: raw observation in, valid action out."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ars.arrays import Array, Floats
from ars.destinations import destination
from ars.errors import InputError
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.batches import unbatched
from ars.policy.network import ACTIVATIONS, Network
from ars.policy.normalizer import Moments, Normalizer


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A network with its normalizer and action mapping. Get one from `ars.load` or from a run."""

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

    def act(self, observation: Any) -> Any:
        """The action for one raw observation. Nothing in the policy changes."""
        flatten, forward, decode = self._stages
        vector = flatten(observation)
        if not np.isfinite(vector).all():
            raise InputError(f"the observation holds NaN or infinity: {observation!r:.120}")
        return decode(forward(np.append(vector, 1.0)))

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, Any]:
        """`(action, state)` for one observation or a batch, as stable-baselines3's models give it.

        A policy has no memory and draws nothing, so `state` comes back as it is and the rest is ignored.
        """
        space = self.actions.space
        if (batch := unbatched(self.observations, observation)) is None:
            return np.asarray(self.act(observation), space["dtype"]), state
        return np.array([self.act(one) for one in batch], space["dtype"]).reshape(-1, *space["shape"]), state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, statistics included, as one `.npy` file."""
        from ars.policy.file import write_policy

        write_policy(self, destination(path, "the policy file"))

    @property
    def obs_mean(self) -> Floats:
        return self.normalizer.mean

    @property
    def obs_std(self) -> Floats:
        return self.normalizer.std

    @property
    def obs_count(self) -> int:
        return self.normalizer.moments.count

    @property
    def observation_space(self) -> Any:
        return spaces.rebuild(self.observations)

    @property
    def action_space(self) -> Any:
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
        return facts_table(facts) + ("" if self.network.hidden else heat_map(self.network.layers(self.params)[0][0]))

    def __getstate__(self) -> dict[str, Any]:
        # Neither the cached closures nor a user's environment need be picklable.
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"trusted_env": None}

    @cached_property
    def _stages(self) -> tuple[Callable[[Any], Floats], Callable[[Floats], Floats], Callable[[Floats], Any]]:
        return spaces.flattener(self.observations), forward_pass(self, self.params), self.actions.decoder()


def advanced(policy: Policy, params: Floats, seen: Moments) -> Policy:
    """The policy after an update: new parameters, and statistics that include the batch's observations."""
    return replace(policy, params=params, normalizer=policy.normalizer.updated(seen))


def forward_pass(policy: Policy, params: Floats) -> Callable[[Floats], Floats]:
    """The network's outputs under `params`, as a function of a flat observation with a 1 appended.

    The 1 carries the first bias. Unless the normalizer clips, it is folded into the first layer too,
    so a linear policy costs one product a step.
    """
    normalizer = policy.normalizer
    (weights, bias), *later = policy.network.layers(params)
    first = np.empty((weights.shape[0], weights.shape[1] + 1))
    first[:, :-1] = weights
    first[:, -1] = 0.0 if bias is None else bias
    clips = normalizer.clip is not None
    if not clips:
        first[:, :-1] /= normalizer.std
        first[:, -1] -= (first[:, :-1] * normalizer.mean).sum(axis=1)
        if not later:
            return first.dot
    activation = ACTIVATIONS[policy.network.activation]
    # Copies, because BLAS may round differently at another alignment, and a view's depends on the chunk.
    later = [(layer.copy(), layer_bias) for layer, layer_bias in later]

    def forward(padded: Floats) -> Floats:
        if clips:
            padded = np.append(normalizer.apply(padded[:-1]), 1.0)
        values = first.dot(padded)
        for layer, layer_bias in later:
            values = layer.dot(activation(values))
            if layer_bias is not None:
                values += layer_bias
        return values

    return forward
