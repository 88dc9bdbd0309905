"""DDPG (Lillicrap et al. 2015, arXiv:1509.02971) with n-step returns and parallel collectors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ars.algorithms.base import Algorithm, Tolerance
from ars.algorithms.gradient.actor_critic import ANCHOR, ActorCritic, Rules, Squash
from ars.algorithms.gradient.backprop import refuse_memory
from ars.algorithms.gradient.replay import Replay, Transitions, episode_rows
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.arrays import Array, Floats
from ars.common.errors import InputError, RunError
from ars.common.limits import MAX_EPISODE_LENGTH
from ars.common.options import option, read_float, read_items
from ars.policy.core import Policy, advanced
from ars.policy.network import Network
from ars.policy.spaces import label
from ars.rollout.episodes import TERMINATED
from ars.rollout.jobs import Exploration, GaussianNoise, Opening

# Minibatches are drawn many at a time, since reading the buffer has a fixed cost for each of its blocks.
_UPDATES_PER_DRAW = 128
_NUMBERS_PER_DRAW = 2**22
_ALIGNED_UPDATES = 1000  # About so many climb the same critic, before new episodes can correct it.
_LARGEST_MINIBATCH = 100_000


@dataclass(frozen=True)
class OrnsteinUhlenbeck:
    """Noise that starts each episode at 0, and at each step is drawn back to it by the share `theta`."""

    theta: float
    sigma: float

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        noise = self.sigma * rng.standard_normal((steps, outputs))
        # x[t] += (1 - theta) x[t - 1], by doubling: after each round, a row holds twice as many of its terms.
        lag = 1
        while lag < steps:
            noise[lag:] += (1 - self.theta) ** lag * noise[:-lag]
            lag *= 2
        return noise


def _read_action(value: Any) -> tuple[float, ...]:
    try:
        return tuple(read_float(item) for item in read_items(value))
    except ValueError:
        raise ValueError("a number for each dimension of the action, such as 0.5,0,1, or none") from None


@dataclass(frozen=True)
class DDPG(Algorithm):
    """In each iteration the workers play the actor as it stands, while the learner trains on all earlier episodes."""

    name: ClassVar[str] = "ddpg"
    black_box: ClassVar[bool] = False

    trajectories: int = option(2, "Episodes collected in an iteration.", least=1)
    minibatch: int = option(128, "Replayed steps in an update.", least=1, most=_LARGEST_MINIBATCH)
    step_size: float = option(1e-3, "Adam's rate for the actor.", least=0)
    critic_step_size: float = option(1e-3, "Adam's rate for the critic.", least=0)
    critic_hidden: tuple[int, ...] = option((128, 128), "The critic's ReLU layers.", metavar="SIZES", fixed=True)
    twin_critic: bool = option(False, "Train two critics, and learn from the lower estimate.", fixed=True)
    critic_l2: float = option(0.0, "The L2 penalty on the critic's weights.", least=0)
    output_penalty: float = option(0.0, "The L2 penalty on the actor's outputs, against saturation.", least=0)
    clip_gradient: float | None = option(1.0, "The largest norm of a gradient.", above=0)
    discount: float = option(0.99, "The discount of later rewards.", above=0, most=1)
    n_step: int = option(3, "Real rewards in a target, before the critic's estimate.", least=1, most=MAX_EPISODE_LENGTH)
    tau: float = option(0.005, "The share of the gap that the target networks close in an update.", above=0, most=1)
    replay_size: int = option(1_000_000, "The most observations in the replay buffer.", least=2)
    warmup: int = option(1000, "Steps collected before learning begins.", least=0)
    warmup_noise: float | None = option(
        None, "The standard deviation of white noise that explores in the warm-up (default: the usual noise).", least=0
    )
    critic_warmup: int = option(
        5000, "From a saved --policy: updates that fit only the critic. The actor is then freed slowly.", least=0
    )
    updates_per_step: float = option(1.0, "Updates for each step collected after the warm-up.", least=0)
    noise: float = option(0.2, "The sigma of the Ornstein-Uhlenbeck noise on the actor's outputs.", least=0)
    noise_theta: float = option(0.1, "The share of that noise that fades at each step.", least=0, most=1)
    noise_decay: float = option(0.0, "The factor that the noise has reached after the decay.", least=0)
    decay_episodes: int = option(1000, "The episodes over which the noise decays, linearly.", least=1)
    opening_action: tuple[float, ...] = option(
        (), "An action to open each training episode with.", metavar="X,...", read=_read_action, curriculum=True
    )
    opening_steps: int = option(50, "The opening's length, which decays with the noise.", least=0)

    def batch_size(self) -> int:
        return self.trajectories

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        refuse_memory(policy, self.name)
        _require_bounded_box(policy)
        self._exploration(policy, 1.0, warming_up=True)  # Refuses an opening action that does not fit.
        critics = (self._critic(policy).initial_params(rng) for _ in range(1 + self.twin_critic))
        networks = ActorCritic.first_arrays(policy.params, *critics)
        # A new actor's last layer is zero. Any other has something to lose by climbing an untrained critic.
        if policy.network.layers(policy.params)[-1][0].any():
            networks[ANCHOR] = policy.params.astype(np.float32)
        return State(policy, networks | {"updates_owed": np.array(0.0)})

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        # The usual noise builds up over the steps in which it fades, to this many times its sigma.
        build_up = 1 / math.sqrt(max(self.noise_theta * (2 - self.noise_theta), 0.01))
        bearable = tolerance.output_noise(max(self.noise * build_up, self.warmup_noise or 0.0))
        fitted = {
            "noise": bearable / build_up,
            "step_size": tolerance.weight_noise(self.step_size * _ALIGNED_UPDATES) / _ALIGNED_UPDATES,
        }
        return fitted if self.warmup_noise is None else fitted | {"warmup_noise": bearable}

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy = state.policy
        replay = Replay.within(state.arrays, policy.network.inputs)
        learner = self.learner(state)
        owed = float(state.arrays["updates_owed"])
        updates = math.floor(owed) if len(replay) else 0
        scale = 1 + (self.noise_decay - 1) * min(1.0, clock.episodes / self.decay_episodes)
        metrics = {"noise": scale * self.noise}

        outcome = yield Batch(
            policy,
            np.arange(self.trajectories),
            exploration=self._exploration(policy, scale, warming_up=clock.timesteps < self.warmup),
            record=True,
            meanwhile=lambda: metrics.update(self.train(learner, policy, replay, updates, rng)),
        )

        episodes, sound = outcome.episodes, outcome.episodes.sound
        rows = [
            episode_rows(path.observations, learner.squash(path.outputs), path.rewards, ending == TERMINATED)
            for path, ending in zip(episodes.trajectories[sound], episodes.endings[sound], strict=True)
        ]
        replay = replay.extended(rows, self.replay_size)
        steps = int(episodes.lengths.sum())
        owed += self.updates_per_step * min(steps, max(0, clock.timesteps + steps - self.warmup)) - updates
        arrays = learner.arrays | replay.arrays() | {"updates_owed": np.array(owed)}
        actor = arrays.pop("actor").astype(np.float64)
        metrics |= {"updates": int(arrays["critic_count"]), "replay_size": len(replay)}
        moved = arrays["actor_count"] != state.arrays["actor_count"]
        return Update(State(advanced(policy, actor if moved else policy.params, outcome.moments), arrays), metrics)

    def learner(self, state: State) -> ActorCritic:
        rules = Rules(
            self.step_size,
            self.critic_step_size,
            self.tau,
            self.critic_l2,
            self.output_penalty,
            self.clip_gradient,
            self.critic_warmup,
        )
        return ActorCritic(state.policy, self._critic(state.policy), state.arrays, rules)

    def train(
        self, learner: ActorCritic, policy: Policy, replay: Replay, updates: int, rng: np.random.Generator
    ) -> dict[str, float]:
        def normalized(observations: Array) -> Array:
            return policy.normalizer.apply(observations).astype(np.float32)

        stride = max(1, min(_UPDATES_PER_DRAW, _NUMBERS_PER_DRAW // (self.minibatch * policy.network.inputs)))
        totals = np.zeros(2)
        for done in range(0, updates, stride):
            count = min(stride, updates - done)
            drawn = replay.sample(rng, count * self.minibatch, self.n_step, self.discount)
            drawn = drawn._replace(
                observations=normalized(drawn.observations), later_observations=normalized(drawn.later_observations)
            )
            for columns in zip(*(column.reshape(count, self.minibatch, -1) for column in drawn), strict=True):
                totals += learner.update(Transitions(*columns))
            if not np.isfinite(totals).all():
                raise RunError(
                    "the critic overflowed, and the update was not applied. Lower --critic-step-size, or scale "
                    "down the environment's rewards and observations."
                )
            learner.flush()
        return {"critic_loss": totals[0] / updates, "critic_value": totals[1] / updates} if updates else {}

    def _critic(self, policy: Policy) -> Network:
        return Network(policy.network.inputs + policy.network.outputs, 1, self.critic_hidden, "relu", bias=True)

    def _exploration(self, policy: Policy, scale: float, warming_up: bool) -> Exploration:
        noise: Exploration = OrnsteinUhlenbeck(self.noise_theta, scale * self.noise)
        if warming_up and self.warmup_noise is not None:
            noise = GaussianNoise(self.warmup_noise)
        if not self.opening_action:
            return noise
        action = np.array(self.opening_action)
        _, _, low, high = policy.actions.box_range()
        if action.size != low.size:
            raise InputError(
                f"--opening-action has {action.size} numbers, but the action has {low.size}. Give one for each."
            )
        dtype = policy.actions.space["dtype"]  # 0.1 is within a float32 bound of 0.1.
        if (outside := np.flatnonzero((action.astype(dtype) < low) | (action.astype(dtype) > high))).size:
            at = outside[0]
            raise InputError(f"--opening-action has {action[at]:g} where it needs {low[at]:g} to {high[at]:g}.")
        return Opening(Squash(policy.actions).outputs_for(action), math.floor(scale * self.opening_steps), noise)


def _require_bounded_box(policy: Policy) -> None:
    actions = policy.actions
    if actions.kind != "Box":
        raise InputError(
            f"DDPG needs continuous actions (a Box), not {label(actions.space)}. Use --algo svrpg, gpomdp or ars."
        )
    if actions.bins:
        raise InputError("DDPG needs continuous actions. Leave --action-bins out.")
    if not actions.bounded().all():
        raise InputError(
            "DDPG needs finite bounds on every action, or its actor would climb the critic without end. "
            "Bound the action space, or use --algo svrpg, gpomdp or ars."
        )
