"""From a plan to workers and a first policy, with every check that must pass before training starts."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ars.envs.naming import EnvSource
from ars.envs.shaping import SHAPINGS
from ars.errors import InputError
from ars.limits import MAX_BATCH_BYTES, MAX_EPISODES_PER_BATCH
from ars.messages import warn
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.fitting import fitted
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from ars.pool.scheduler import Limits
from ars.threads import single_threaded
from ars.training.loading import Opened, named_after, ready
from ars.training.monitor import PROGRESS_ONLY, has_alive_bonus
from ars.training.plan import Plan
from ars.training.settings import Settings
from ars.training.snapshot import Search, Snapshot
from ars.training.streams import Purpose, stream
from ars.workers.crew import Crew
from ars.workers.task import Task


def task_of(
    settings: Settings, source: EnvSource, engine: str, recorded: str | None = None, precision: str | None = None
) -> Task:
    """`recorded` and `precision` are what the run has used so far."""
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
        settings.precision or precision,
        settings.eval_engine,
        recorded,
    )


def limits_of(settings: Settings) -> Limits:
    return Limits(settings.episode_timeout, settings.recycle_every, settings.worker_memory)


def refuse_oversized(plan: Plan, network: Network | None = None) -> None:
    episodes = plan.algorithm.batch_size() * plan.settings.episodes_per_direction * plan.settings.starts
    if episodes > MAX_EPISODES_PER_BATCH:
        raise InputError(
            f"a batch would have {episodes:,} episodes, and the limit is {MAX_EPISODES_PER_BATCH:,}. "
            f"Lower {'--starts, ' * (plan.settings.starts > 1)}--directions or --episodes-per-direction."
        )
    if network is not None:
        # Each episode sends up to a small delta, and brings back two statistics for each input.
        size = 8 * max(episodes, plan.settings.eval_episodes) * (2 * network.inputs + min(network.size, 1024))
        if size > MAX_BATCH_BYTES:
            raise InputError(
                f"a batch would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
                "Lower --directions or --eval-episodes, or use a smaller observation."
            )


def first_snapshot(plan: Plan, crew: Crew, start: Opened | None) -> Snapshot:
    settings = plan.settings
    with single_threaded():
        given = None if start is None else _starting_policy(plan, crew, start)
        searches = []
        for number in range(settings.starts):
            rng = stream(settings.seed, Purpose.START, start=number)
            searches.append(Search(number, plan.algorithm.start(given or _new_policy(plan, crew, rng), rng)))
    return Snapshot(searches[0].state).with_searches(searches)


def _new_policy(plan: Plan, crew: Crew, rng: np.random.Generator) -> Policy:
    settings, report = plan.settings, crew.report
    actions = ActionMap(report.actions, settings.action_mapping, settings.action_bins)
    bias = bool(settings.hidden) if settings.bias is None else settings.bias
    inputs = spaces.flat_size(report.observations)
    network = Network(inputs, actions.outputs, settings.hidden, settings.activation, bias)
    refuse_oversized(plan, network)
    policy = Policy(np.zeros(network.size), network, Normalizer.identity(inputs), actions, report.observations)
    return dressed(replace(policy, params=plan.algorithm.initial_params(policy, rng)), settings, crew)


def _starting_policy(plan: Plan, crew: Crew, start: Opened) -> Policy:
    settings = plan.settings
    policy = ready(start, crew, settings)
    if (policy.network.hidden, policy.actions.bins) != (settings.hidden, settings.action_bins):
        raise InputError(f"the policy's own network is {policy.network}. Leave --hidden and --action-bins out.")
    refuse_oversized(plan, policy.network)
    return dressed(policy, settings, crew)


def refuse_misfit(plan: Plan, policy: Policy) -> None:
    """Refuse changed settings that a new run with this policy would refuse, before they are saved."""
    refuse_oversized(plan, policy.network)
    with single_threaded():
        plan.algorithm.start(policy, stream(plan.settings.seed, Purpose.START))


def refuse_edited_network(settings: Settings, policy: Policy, config: Path) -> None:
    """The checkpoint has the network, so a config.json that names another would be ignored."""
    saved = {"hidden": policy.network.hidden, "action_bins": policy.actions.bins}
    if settings.bias is not None:
        saved["bias"] = policy.network.bias
    for name, value in saved.items():
        if getattr(settings, name) != value:
            raise InputError(
                f"{config} has {name} = {json.dumps(getattr(settings, name))}, but the run's network was built with "
                f"{json.dumps(value)}. Put that back, or start a new run with --config."
            )


def dressed(policy: Policy, settings: Settings, crew: Crew, quiet: bool = False) -> Policy:
    """The policy as these settings and this environment have it. Its numbers stay as they are."""
    policy = fitted(policy, crew.report.observations, crew.report.actions, crew.task.source)
    result = replace(
        named_after(policy, crew.task),
        network=replace(policy.network, activation=settings.activation),
        actions=replace(policy.actions, mapping=settings.action_mapping),
        normalizer=replace(
            policy.normalizer,
            enabled=settings.normalize,
            variance_floor=settings.variance_floor,
            clip=settings.obs_clip,
        ),
        algorithm=settings.algo,
    )
    if not (quiet or acts_alike(policy, result)):
        warn(
            f"the policy's weights were learned with --activation {policy.network.activation} and --action-mapping "
            f"{policy.actions.mapping}. Under others it acts differently, and may have to learn again."
        )
    return result


def acts_alike(one: Policy, other: Policy) -> bool:
    same_units = not one.network.hidden or one.network.activation == other.network.activation
    return same_units and one.actions.mapping == other.actions.mapping
