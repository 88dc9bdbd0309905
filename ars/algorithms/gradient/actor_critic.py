"""DDPG's networks and their update, in float32."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ars.algorithms.gradient.backprop import Pass
from ars.algorithms.gradient.replay import Transitions
from ars.algorithms.optimizers import Adam, Memory
from ars.common.arrays import Array, Floats
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network

_NEGLIGIBLE = 1e-30
_WARMUPS_TO_FULL_TRUST = 20
_CRITICS = ("critic", "critic_twin")
ANCHOR = "actor_anchor"  # The saved policy that a run began from, if any.


class Squash:
    """From the actor's outputs to the action as the critic sees it: -1 and 1 are the Box's bounds."""

    def __init__(self, actions: ActionMap) -> None:
        self._tanh = actions.mapping == "tanh"
        self._range = actions.box_range()
        scale, offset, low, high = self._range
        half = np.where(high > low, (high - low) / 2, 1.0)
        self._slope = (scale / half).astype(np.float32)
        self._intercept = ((offset - (high + low) / 2) / half).astype(np.float32)

    def __call__(self, outputs: Array) -> Array:
        return np.tanh(outputs) if self._tanh else (outputs * self._slope + self._intercept).clip(-1, 1)

    def backward(self, actions: Array, upstream: Array) -> Array:
        """The gradient of a loss at the outputs. A clipped one may still be led back, or it would stick for good."""
        if self._tanh:
            return upstream * (1 - actions**2)
        return upstream * self._slope * ((abs(actions) < 1) | (upstream * actions > 0))

    def outputs_for(self, action: Floats) -> Floats:
        """The outputs that the policy maps to this action of the environment's."""
        scale, offset, _, _ = self._range
        unit = (action - offset) / np.where(scale > 0, scale, 1.0)
        return np.arctanh(unit.clip(-1 + 1e-15, 1 - 1e-15)) if self._tanh else unit


@dataclass(frozen=True)
class Rules:
    actor_rate: float
    critic_rate: float
    tau: float
    critic_l2: float
    output_penalty: float
    clip_gradient: float | None
    critic_warmup: int


class ActorCritic:
    """A working copy: updates change neither the policy nor the arrays that it was made from."""

    def __init__(self, policy: Policy, critic: Network, arrays: Mapping[str, Array], rules: Rules) -> None:
        self.squash = Squash(policy.actions)
        self._critics = [name for name in _CRITICS if name in arrays]
        self._networks = {"actor": policy.network} | dict.fromkeys(self._critics, critic)
        self._adams = {
            name: Adam(rules.actor_rate if name == "actor" else rules.critic_rate, prefix=name)
            for name in self._networks
        }
        self._rules = rules
        own = {name: array for name, array in arrays.items() if name.startswith(("actor", "critic"))}
        self.arrays = _single(own | {"actor": policy.params})
        self._critic_decay: Array = np.zeros(critic.size, np.float32)
        for weights, _ in critic.layers(self._critic_decay):
            weights[:] = rules.critic_l2

    @staticmethod
    def first_arrays(actor: Floats, *critics: Floats) -> Memory:
        """All but the actor, which lives in the policy."""
        arrays = dict(zip(_CRITICS, critics, strict=False))
        for name, params in ({"actor": actor} | arrays).items():
            arrays |= {f"{name}_target": params} | Adam(0.0, prefix=name).start(params.size)
        return _single(arrays)

    def update(self, batch: Transitions) -> tuple[float, float]:
        """One step for each network on normalized observations. Returns the critic's squared error and mean value."""
        targets, trust = self.targets(batch), self._trust()
        for name in reversed(self._critics):  # The first is the one that is reported.
            gradient, error, value = self.critic_gradient(batch, targets, name)
            self._descend(name, gradient)
        if trust:
            self._descend("actor", self.actor_gradient(batch.observations, (1 - trust) ** 4), trust)
        return error, value

    def targets(self, batch: Transitions) -> Array:
        """What the critics should say. With twins, the lower estimate counts (Fujimoto et al. 2018)."""
        later_actions = self.squash(self._pass("actor_target", batch.later_observations).outputs)
        estimates = (self._pass(f"{name}_target", batch.later_observations, later_actions) for name in self._critics)
        return batch.returns + batch.carry * reduce(np.minimum, (estimate.outputs for estimate in estimates))

    def critic_gradient(self, batch: Transitions, targets: Array, name: str = "critic") -> tuple[Array, float, float]:
        """Of half the mean squared error, plus half of `critic_l2` times the squared weights."""
        critic = self._pass(name, batch.observations, batch.actions)
        errors = critic.outputs - targets
        gradient = critic.param_gradient(errors / len(errors))
        if self._rules.critic_l2:
            gradient += self._critic_decay * self.arrays[name]
        return gradient, float(np.vdot(errors, errors)) / len(errors), float(critic.outputs.sum()) / len(errors)

    def actor_gradient(self, observations: Array, pull: float = 0.0) -> Array:
        """Of the mean of -Q(s, mu(s)) plus half of `output_penalty` times the squared outputs.

        `pull` adds half of that times the mean |Q| times the mean squared distance from the anchor's actions,
        as in TD3+BC (Fujimoto and Gu 2021).
        """
        actor = self._pass("actor", observations)
        actions = self.squash(actor.outputs)
        critic = self._pass("critic", observations, actions)
        by_actions = critic.input_gradient(np.full_like(critic.outputs, -1.0))[:, observations.shape[1] :]
        if pull:
            anchor = self.squash(self._pass(ANCHOR, observations).outputs)
            by_actions += pull * abs(critic.outputs).mean() * (actions - anchor) / actions.shape[1]
        by_outputs = self.squash.backward(actions, by_actions) + self._rules.output_penalty * actor.outputs
        return actor.param_gradient(by_outputs / len(observations))

    def flush(self) -> None:
        """Zero what has all but decayed, such as a dead unit's moments. Subnormal numbers are slow to work with."""
        for array in self.arrays.values():
            if array.ndim:
                array *= abs(array) > _NEGLIGIBLE

    def _trust(self) -> float:
        """In the critic, from 0 to 1. A saved actor takes that share of its step, and is held to its anchor till 1."""
        if ANCHOR not in self.arrays or not self._rules.critic_warmup:
            return 1.0
        warmups = int(self.arrays["critic_count"]) / self._rules.critic_warmup
        return min(max((warmups - 1) / _WARMUPS_TO_FULL_TRUST, 0.0), 1.0)

    def _pass(self, name: str, *inputs: Array) -> Pass:
        return Pass(
            self._networks[name.removesuffix("_target").removesuffix("_anchor")],
            self.arrays[name],
            np.concatenate(inputs, axis=1),
        )

    def _descend(self, name: str, gradient: Array, share: float = 1.0) -> None:
        limit = self._rules.clip_gradient
        if limit is not None and (norm := float(np.sqrt(gradient @ gradient))) > limit:
            gradient *= limit / norm
        step, memory = self._adams[name].step(gradient, self.arrays)
        self.arrays |= memory
        self.arrays[name] -= step if share == 1 else share * step
        target = self.arrays[f"{name}_target"]
        target += self._rules.tau * (self.arrays[name] - target)


def _single(arrays: Mapping[str, Array]) -> Memory:
    """Copies in float32, but for Adam's counts."""
    return {name: array.astype(np.float32) if array.ndim else array for name, array in arrays.items()}
