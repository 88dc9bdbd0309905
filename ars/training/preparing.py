"""A run's first policy and checkpoint, with every check that must pass before training starts."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ars.algorithms.stepper import first_state
from ars.common.errors import InputError
from ars.common.messages import warn
from ars.common.threads import single_threaded
from ars.config.algorithm_choice import AUTO, label_of
from ars.config.plan import Plan, refuse_oversized
from ars.config.resolve import with_choices
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.fitting import fitted, with_code
from ars.policy.network import Network
from ars.policy.normalizer import SINGLE_RESOLUTION, Normalizer
from ars.runs.checkpoint import Checkpoint, Start
from ars.runs.controllers import find_controller
from ars.runs.loading import LoadedPolicy, playable, with_env_name
from ars.training import recipes, tuning, warm_start
from ars.training.guard import scaled_plan
from ars.training.survey import survey
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, stream


def new_run(plan: Plan, workers: WorkerGroup, start: LoadedPolicy | None) -> tuple[Plan, Checkpoint]:
    """The first checkpoint, and the plan as fitted to the policy that the run starts from, if there is one."""
    with single_threaded():
        given, guard = None if start is None else _starting_policy(plan, workers, start), None
        trains_on = plan.settings.policy is not None  # A controller may be the start too, but is still untrained.
        if given is not None and trains_on:
            check_changed_settings(plan, given)  # Before the trials, which take time.
            plan, guard = warm_start.fitted_to_start(plan, workers, given)
        elif plan.settings.adapt not in ((), ("auto",)):
            raise InputError("--adapt fits a search to the policy that it starts from. Give that with --policy.")
        if plan.tunes or plan.tuned:
            return _tuning_run(plan, workers)
        algorithm, searches = scaled_plan(plan, guard).algorithm, []
        for number in range(plan.settings.starts):
            rng = stream(plan.settings.seed, Purpose.START, start=number)
            searches.append(Start(number, first_state(algorithm, given or _new_policy(plan, workers, rng), rng)))
        checkpoint = Checkpoint(searches[0].state, trains_on=trains_on, guard=guard).with_searches(searches)
        return plan, warm_start.with_start_as_best(plan, workers, checkpoint) if trains_on else checkpoint


def _tuning_run(plan: Plan, workers: WorkerGroup) -> tuple[Plan, Checkpoint]:
    """The plan is that of the first search, until another leads."""
    seed = plan.settings.seed
    if "algo" in plan.tuned or plan.settings.algo == AUTO:  # A run that begins again has a leader's choice on record.
        plan = with_choices(replace(plan, given=plan.given - {"algo"}), {"algo": AUTO, "hidden": (), "recurrent": 0})
    untrained = _new_policy(plan, workers, stream(seed, Purpose.START))
    found, searches = survey(plan.settings, workers, untrained), []
    for number, entry in enumerate(recipes.entries(plan, found, untrained.network)):
        own, rng = with_choices(plan, entry.choices), stream(seed, Purpose.START, start=number)
        policy = _new_policy(own, workers, rng)
        policy = replace(policy, normalizer=policy.normalizer.primed(found.seen))
        searches.append(Start(number, first_state(own.algorithm, policy, rng), entry=entry))
    run = Checkpoint(searches[0].state, tuned_on_twin=found.engine.name == TWIN).with_searches(searches)
    plan = with_choices(plan, run.leader_entry.choices)
    tuning.note_start(plan, found, run)
    return plan, run


def first_policy(plan: Plan, workers: WorkerGroup, start: LoadedPolicy | None) -> Policy:
    """The one that a run would start from, without its trials."""
    with single_threaded():
        if start is None:
            return _new_policy(plan, workers, stream(plan.settings.seed, Purpose.START))
        return _starting_policy(plan, workers, start)


def _new_policy(plan: Plan, workers: WorkerGroup, rng: np.random.Generator) -> Policy:
    settings, report = plan.settings, workers.report
    actions = ActionMap(report.actions, settings.action_mapping, settings.action_bins)
    bias = bool(settings.hidden) if settings.bias is None else settings.bias
    inputs = spaces.flat_size(report.observations)
    network = Network(
        inputs, actions.outputs, settings.hidden, settings.activation, bias, settings.history, settings.recurrent
    )
    refuse_oversized(plan, network)
    policy = Policy(np.zeros(network.size), network, Normalizer.identity(inputs), actions, report.observations)
    return with_settings(replace(policy, params=plan.algorithm.initial_params(policy, rng)), settings, workers)


def _starting_policy(plan: Plan, workers: WorkerGroup, start: LoadedPolicy) -> Policy:
    settings = plan.settings
    policy = playable(start, workers, settings)
    if (policy.network.history, policy.network.recurrent) != (settings.history, settings.recurrent):
        raise InputError(f"the policy's own network is {policy.network}. Leave --history and --recurrent out.")
    if (policy.network.hidden, policy.actions.bins) != (settings.hidden, settings.action_bins):
        raise InputError(f"the policy's own network is {policy.network}. Leave --hidden and --action-bins out.")
    refuse_oversized(plan, policy.network)
    return with_settings(policy, settings, workers)


def check_changed_settings(plan: Plan, policy: Policy) -> None:
    """Refuse changed settings that a new run with this policy would refuse, before they are saved."""
    refuse_oversized(plan, policy.network)
    first_state(plan.algorithm, policy, stream(plan.settings.seed, Purpose.START))


def refuse_edited_network(plan: Plan, policy: Policy, config: Path) -> None:
    """The checkpoint has the network, so a config.json that names another would be ignored."""
    settings = plan.settings
    saved = {name: getattr(policy.network, name) for name in ("hidden", "history", "recurrent")}
    saved["action_bins"] = policy.actions.bins
    if settings.bias is not None:
        saved["bias"] = policy.network.bias
    for name, value in saved.items():
        if name not in plan.tuned and getattr(settings, name) != value:
            raise InputError(
                f"{config} has {name} = {json.dumps(getattr(settings, name))}, but the run's network was built with "
                f"{json.dumps(value)}. Put that back, or start a new run with --config."
            )


def with_settings(policy: Policy, settings: Settings, workers: WorkerGroup, quiet: bool = False) -> Policy:
    """The policy with these settings and this environment's spaces. Its weights and statistics stay."""
    policy = with_own_code(policy, settings)
    policy = fitted(policy, workers.report.observations, workers.report.actions, workers.spec.source)
    result = replace(
        with_env_name(policy, workers.spec),
        network=replace(policy.network, activation=settings.activation),
        actions=replace(policy.actions, mapping=settings.action_mapping, filter=settings.action_filter),
        normalizer=replace(
            policy.normalizer,
            enabled=settings.normalize,
            variance_floor=settings.variance_floor,
            clip=settings.obs_clip,
            resolution=SINGLE_RESOLUTION if workers.report.engine.precision == "single" else 0.0,
        ),
        algorithm=label_of(settings.algo),
        io=workers.report.io,
        task_version=workers.report.task_version,
    )
    if not (quiet or _maps_alike(policy, result)):
        warn(
            f"the policy's weights were learned with --activation {policy.network.activation} and --action-mapping "
            f"{policy.actions.mapping}. Under others it acts differently, and may have to learn again."
        )
    return result


def with_own_code(policy: Policy, settings: Settings) -> Policy:
    """A checkpoint holds only a controller's parameters, so its code comes from the settings."""
    if settings.controller is None:
        if isinstance(policy.network, Controller):
            raise InputError("a run keeps its controller. Give it with --controller, or start a new run.")
        return policy
    policy = with_code(policy, find_controller(settings.controller))
    if settings.normalize or settings.obs_clip or settings.action_mapping != "clip":
        raise InputError(
            "a controller gets raw observations and gives the action itself. "
            "Leave --normalize, --obs-clip and --action-mapping out."
        )
    return policy


def acts_alike(one: Policy, other: Policy) -> bool:
    return _maps_alike(one, other) and one.actions.filter == other.actions.filter


def _maps_alike(one: Policy, other: Policy) -> bool:
    same_units = not one.network.hidden or one.network.activation == other.network.activation
    return same_units and one.actions.mapping == other.actions.mapping
