"""From a plan to workers and a first policy, with every check that must pass before training starts."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from ars.algorithms.base import State
from ars.engines.selection import GENERIC
from ars.envs.naming import EnvSource
from ars.envs.shaping import SHAPINGS
from ars.errors import InputError
from ars.files import is_json
from ars.limits import MAX_BATCH_BYTES, MAX_EPISODES_PER_BATCH
from ars.messages import note, warn
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.fitting import fitted
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from ars.pool.scheduler import JobFailed, Limits
from ars.rollout.crew import Crew, same_episode
from ars.rollout.jobs import LearningReward
from ars.rollout.task import Task
from ars.threads import single_threaded
from ars.training.loading import Opened, ready
from ars.training.monitor import PROGRESS_ONLY, has_alive_bonus
from ars.training.plan import Plan
from ars.training.record import Record
from ars.training.settings import Settings
from ars.training.streams import Purpose, stream

_PROBE_STEPS = 100


def task_of(settings: Settings, source: EnvSource, engine: str) -> Task:
    terms = {*settings.reward_weights, *(PROGRESS_ONLY.weights if has_alive_bonus(settings) else ())}
    return Task(
        source,
        settings.env_kwargs,
        settings.eval_env_kwargs,
        settings.episode_length,
        engine,
        settings.log_info,
        tuple(sorted(terms)),
        SHAPINGS[settings.shaping] if isinstance(settings.shaping, str) else settings.shaping,
    )


def limits_of(settings: Settings) -> Limits:
    return Limits(settings.episode_timeout, settings.recycle_every, settings.worker_memory)


def refuse_oversized(plan: Plan, network: Network | None = None) -> None:
    episodes = plan.algorithm.batch_size() * plan.settings.episodes_per_direction
    if episodes > MAX_EPISODES_PER_BATCH:
        raise InputError(
            f"a batch would have {episodes:,} episodes, and the limit is {MAX_EPISODES_PER_BATCH:,}. "
            "Lower --directions or --episodes-per-direction."
        )
    if network is not None:
        # Each episode sends up to a small delta, and brings back two statistics for each input.
        size = 8 * max(episodes, plan.settings.eval_episodes) * (2 * network.inputs + min(network.size, 1024))
        if size > MAX_BATCH_BYTES:
            raise InputError(
                f"a batch would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
                "Lower --directions or --eval-episodes, or use a smaller observation."
            )


def first_state(plan: Plan, crew: Crew, start: Opened | None) -> State:
    settings, report = plan.settings, crew.report
    rng = stream(settings.seed, Purpose.START)
    with single_threaded():
        if start is None:
            actions = ActionMap(report.actions, settings.action_mapping, settings.action_bins)
            bias = bool(settings.hidden) if settings.bias is None else settings.bias
            inputs = spaces.flat_size(report.observations)
            network = Network(inputs, actions.outputs, settings.hidden, settings.activation, bias)
            policy = Policy(np.zeros(network.size), network, Normalizer.identity(inputs), actions, report.observations)
            policy = replace(policy, params=plan.algorithm.initial_params(policy, rng))
        else:
            policy = ready(start, crew, settings)
            if (policy.network.hidden, policy.actions.bins) != (settings.hidden, settings.action_bins):
                raise InputError(f"the policy's own network is {policy.network}. Leave --hidden and --action-bins out.")
        refuse_oversized(plan, policy.network)
        return plan.algorithm.start(dressed(policy, settings, crew), rng)


def dressed(policy: Policy, settings: Settings, crew: Crew) -> Policy:
    """The policy as these settings and this environment have it. Its numbers stay as they are."""
    source = crew.task.source
    policy = fitted(policy, crew.report.observations, crew.report.actions, source)
    # A file can name an environment only together with arguments that it can hold.
    nameable = source.name is not None and is_json([settings.env_kwargs, settings.eval_env_kwargs])
    return replace(
        policy,
        network=replace(policy.network, activation=settings.activation),
        actions=replace(policy.actions, mapping=settings.action_mapping),
        normalizer=replace(
            policy.normalizer,
            enabled=settings.normalize,
            variance_floor=settings.variance_floor,
            clip=settings.obs_clip,
        ),
        env=source.portable_name if nameable else None,
        env_kwargs=settings.env_kwargs if nameable else {},
        eval_env_kwargs=settings.eval_env_kwargs if nameable else {},
        episode_length=settings.episode_length,
        algorithm=settings.algo,
        trusted_env=None,
    )


def announce(settings: Settings, preset_name: str, crew: Crew) -> None:
    report, source = crew.report, crew.task.source
    shapes = f"{spaces.label(report.observations)} -> {spaces.label(report.actions)}"
    note(f"environment  {source}, {shapes}")
    note(f"algorithm    {settings.algo}, preset {preset_name}, seed {settings.seed}")
    note(f"engine       {report.engine.name} ({report.engine.reason})")
    note(
        f"workers      {crew.workers or '0 (in this process)'}"
        + (f" on Ray ({settings.ray_address})" if settings.ray_address else "")
    )
    if not (settings.episode_length or report.step_limit):
        note(
            f"{source} has no step limit, so episodes are cut at {crew.horizon():,} steps. "
            "--episode-length changes that."
        )


def probe(crew: Crew, settings: Settings) -> None:
    """Try a user's environment before anything is written: a broken contract raises `InputError` here."""
    if crew.report.engine.name != GENERIC:
        return
    with contextlib.suppress(JobFailed):  # Training will meet it again, and stop with a folder to resume.
        episodes = crew.play_at_random([1, 2, 1], _PROBE_STEPS)
        for term in settings.reward_weights:
            # Dropping a term that the environment reports changes the score.
            dropped = crew.play_at_random([1, 2], _PROBE_STEPS, LearningReward({term: 0.0}))
            if np.array_equal(dropped.scores, episodes.scores[:2]):
                warn(
                    f"--reward-weights names {term!r}, but two trial episodes had no such term in their info. "
                    "Where it is missing, it counts as 0."
                )
        if not same_episode(episodes, 0, 2):
            warn(
                f"{crew.task.source} does not repeat an episode under the same seed, so this run cannot be "
                "reproduced or resumed exactly. Draw its random numbers from self.np_random, and reset all "
                "of its state in reset(). `ars check` tells more."
            )


def warn_of_drift(before: Record, after: Record) -> None:
    drifts = [
        f"{package} {version} is now {after.versions.get(package, 'missing')}"
        for package, version in before.versions.items()
        if after.versions.get(package) != version
    ]
    if drifts:
        warn(f"the package versions have changed ({'; '.join(drifts)}), so the bytes may differ from now on.")
    if before.engine_used != after.engine_used:
        warn(
            f"the run used the {before.engine_used} engine and goes on with {after.engine_used}, "
            "so the bytes may differ from now on."
        )
