"""Opening a saved policy, finding its environment, and making it ready to play there."""

from __future__ import annotations

import os
from dataclasses import replace
from shlex import quote
from typing import Any

from ars.envs.naming import EnvLike, EnvSource, find_env, names_code
from ars.errors import InputError
from ars.files import to_json, user_path
from ars.messages import note
from ars.policy.actions import ActionMap
from ars.policy.core import Policy, advanced
from ars.policy.fitting import fitted, from_vector
from ars.policy.reading import FlatVector, needs_statistics, read_policy
from ars.rollout.crew import Crew
from ars.rollout.jobs import Jobs, Rollout
from ars.rollout.task import Task
from ars.training.folder import BEST, CONFIG, POLICY, existing_run
from ars.training.record import read_record
from ars.training.settings import Settings
from ars.training.streams import Purpose, reset_seeds, stream

PolicyLike = Policy | str | os.PathLike[str]
Opened = Policy | FlatVector

_ESTIMATION_ROUNDS = 8
_EPISODES_PER_ROUND = 4


def load(
    path: str | os.PathLike[str],
    env: EnvLike | None = None,
    *,
    best: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    hidden: Any = (),
    activation: str = "tanh",
    bias: bool | None = None,
) -> Policy:
    """Read a policy from a file, or from a run folder (`best` picks its best one).

    Another tool's file needs `env`, which gives it its spaces and any missing statistics.
    A flat vector also needs its network: `hidden`, `activation` and `bias`.
    """
    settings = Settings(env_kwargs=env_kwargs or {}, hidden=hidden, activation=activation, bias=bias)
    opened = open_policy(path, best)
    if env is not None:
        task = task_for(opened, env, settings)
        with Crew(task, workers=1) as crew:
            return replace(ready(opened, crew, settings), trusted_env=task.source)
    if isinstance(opened, FlatVector):
        raise InputError(f"{path} is a bare vector, whose shape depends on the environment. Pass env= as well.")
    if needs_statistics(opened):
        note(
            f"{path} is a bare matrix with no observation statistics or action bounds. Pass env= to have "
            "them estimated before you call act(); evaluating and training do that themselves."
        )
    return opened


def open_policy(policy: PolicyLike, best: bool = False) -> Opened:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str | os.PathLike):
        raise InputError(f"a policy is a file, a run folder or an ars.Policy, not {policy!r:.80}.")
    path = user_path(policy, "a policy")
    if not os.path.isdir(path):
        if best:
            raise InputError(f"--best picks from a run folder, and {path} is not one. Leave it out.")
        return read_policy(path)
    folder = existing_run(path)
    if best and not (folder / BEST).exists():
        raise InputError(f"the run in {folder} has not been evaluated yet, so it has no best. Leave --best out.")
    opened = read_policy(folder / (BEST if best else POLICY))
    if isinstance(opened, Policy) and opened.env and names_code(opened.env):
        # A run folder is trusted as a script is, so its own environment may be imported.
        record = read_record(folder / CONFIG)
        if record.values.get("env"):
            return replace(opened, trusted_env=find_env(record.values["env"], record.usable_workdir()))
    return opened


def own_env(opened: Opened) -> EnvSource:
    """The environment that a policy names, unless building it could run code that the file chose."""
    if isinstance(opened, Policy) and opened.trusted_env is not None:
        return opened.trusted_env
    if isinstance(opened, FlatVector) or opened.env is None:
        raise InputError("this policy does not name its environment. Give it with --env (env= in Python).")
    # Wrappers such as shimmy's take another environment's name as an argument.
    arguments = to_json([opened.env_kwargs, opened.eval_env_kwargs], separators=(",", "="))
    if names_code(opened.env) or ":" in arguments:
        raise InputError(
            f"the policy names its environment as {opened.env!r}"
            f"{f', with the arguments {opened.env_kwargs | opened.eval_env_kwargs}' * (':' in arguments)}, "
            f"which could run code of its author's choosing. If you trust it, pass --env {quote(opened.env)}"
        )
    return find_env(opened.env)


def inherited_settings(opened: Opened, source: EnvSource) -> dict[str, Any]:
    """What a policy remembers of its environment, if that is the one in hand."""
    if isinstance(opened, FlatVector):
        return {}
    if source is not opened.trusted_env and (opened.env is None or opened.env != source.portable_name):
        return {}
    return {name: getattr(opened, name) for name in ("env_kwargs", "eval_env_kwargs", "episode_length")}


def task_for(opened: Opened, env: EnvLike | None, settings: Settings) -> Task:
    """The task on which to play a saved policy: its own evaluation task, with the user's overrides."""
    source = own_env(opened) if env is None else find_env(env)
    own = inherited_settings(opened, source)
    kwargs = own.get("env_kwargs", {}) | own.get("eval_env_kwargs", {}) | settings.env_kwargs
    episode_length = settings.episode_length or own.get("episode_length")
    return Task(source, kwargs, episode_length=episode_length, engine=settings.engine)


def ready(opened: Opened, crew: Crew, settings: Settings) -> Policy:
    """The policy on the crew's environment, with statistics estimated if its file had none."""
    report = crew.report
    if isinstance(opened, FlatVector):
        mapping = settings.action_mapping if settings.policy is not None else "clip"
        actions = ActionMap(report.actions, mapping, settings.action_bins)
        return from_vector(opened, report.observations, actions, settings.hidden, settings.activation, settings.bias)
    policy = fitted(opened, report.observations, report.actions, crew.task.source)
    network = policy.network
    if settings.hidden not in ((), network.hidden) or settings.bias not in (None, network.bias):
        raise InputError(f"the policy's own network is {network}. Leave --hidden and --bias out.")
    return _with_estimated_statistics(policy, crew) if needs_statistics(policy) and settings.normalize else policy


def _with_estimated_statistics(policy: Policy, crew: Crew) -> Policy:
    """What the policy sees depends on the statistics that it acts under, so they are refined in rounds."""
    for number in range(_ESTIMATION_ROUNDS):
        seeds = reset_seeds(stream(0, Purpose.STATISTICS, number), _EPISODES_PER_ROUND)
        episodes = crew.play(Rollout(policy, crew.horizon()), Jobs(seeds))
        policy = advanced(policy, policy.params, episodes.moments())
    note(
        "The policy file has no observation statistics, so they were estimated from "
        f"{_ESTIMATION_ROUNDS * _EPISODES_PER_ROUND} episodes ({policy.obs_count:,} steps)."
    )
    return policy
