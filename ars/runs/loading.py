"""Opening a saved policy, finding its environment, and making it ready to play there."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from shlex import quote
from typing import Any, Protocol, runtime_checkable

from ars.common.errors import InputError
from ars.common.files import is_json, to_json, user_path
from ars.common.messages import note, warn
from ars.config.settings import Settings
from ars.envs.naming import EnvLike, EnvSource, find_env, names_code, names_robot
from ars.envs.wrappers import is_harmless, recorded_name
from ars.policy.actions import ActionMap
from ars.policy.controller import Controller, controller_of, is_controller
from ars.policy.core import Policy, advanced
from ars.policy.fitting import fitted, from_controller, from_vector
from ars.policy.reading import FlatVector, needs_statistics, read_policy, with_statistics
from ars.policy.statistics import STATISTICS_SETTINGS, Statistics
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.controllers import first_policy, with_controller
from ars.runs.folder import BEST, CONFIG, POLICY, existing_run
from ars.runs.manifest import read_manifest
from ars.runs.moving import named_files
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec
from ars.workers.streams import Purpose, reset_seeds, stream


@runtime_checkable
class _Run(Protocol):
    @property
    def policy(self) -> Policy: ...
    @property
    def best(self) -> Policy | None: ...


class _Acts(Protocol):
    def act(self, observation: Any, /) -> Any: ...


PolicyLike = Policy | _Run | str | os.PathLike[str] | _Acts | Callable[[Any], Any]
LoadedPolicy = Policy | FlatVector

_REMEMBERED = ("env_kwargs", "eval_env_kwargs", "episode_length")
_RANGE = re.compile(r'"[-+]?[\d.]+:[-+]?[\d.]+"')  # Such as the walking task's "0.5:1".
_ESTIMATION_ROUNDS = 8
_EPISODES_PER_ROUND = 4


def single_worker(spec: WorkerSpec) -> WorkerGroup:
    """One worker, which keeps the environment out of the caller's process where the system can start one."""
    return WorkerGroup(spec, workers=1 if importlib.util.find_spec("fcntl") else 0)


def open_to_play(policy: PolicyLike, best: bool, settings: Settings) -> LoadedPolicy:
    """Outside training, --normalize 0 cannot mean that the statistics are frozen. It means that there are none."""
    opened = with_controller(open_policy(policy, best, settings.values()), policy, settings.controller)
    if not settings.normalize and opened.normalizer is not None and opened.normalizer.moments.count:
        raise InputError("--normalize 0 is for weights on raw observations, and these have statistics. Leave it out.")
    if settings.normalize and not settings.estimate_statistics and _is_bare_matrix(opened):
        raise InputError(
            "the policy file is a bare matrix, with no observation statistics, and on others than its own it is "
            "another policy. Give them with --obs-mean and --obs-std or --obs-var, or --normalize 0 if it was trained "
            "on raw observations. If they are lost, --estimate-statistics guesses them. (In Python, obs_mean=, "
            "obs_std=, obs_var=, normalize=False and estimate_statistics=True.)"
        )
    return opened


def _is_bare_matrix(opened: LoadedPolicy) -> bool:
    if isinstance(opened, FlatVector):
        return opened.normalizer is None and opened.values.size not in opened.values.shape
    return needs_statistics(opened)


def open_start(values: Mapping[str, Any]) -> LoadedPolicy | None:
    """The policy that a run with these settings starts from."""
    if values.get("policy") is not None:
        opened = open_policy(values["policy"], False, values)
        return with_controller(opened, values["policy"], values.get("controller"))
    if _statistics(values).given:
        raise InputError("--obs-mean and --vecnormalize belong to another tool's weights. Give those with --policy.")
    return None if values.get("controller") is None else first_policy(values["controller"])


def _statistics(values: Mapping[str, Any]) -> Statistics:
    return Statistics(**{name: values[name] for name in STATISTICS_SETTINGS if name in values})


def open_policy(policy: PolicyLike, best: bool = False, values: Mapping[str, Any] | None = None) -> LoadedPolicy:
    """`values` are checked settings, among which may be the statistics for another tool's weights."""
    statistics = _statistics(values or {})
    if isinstance(owner := getattr(policy, "__self__", None), Policy):
        policy = owner  # Its `act` alone would never be reset.
    elif is_controller(policy) and not isinstance(policy, Policy):
        policy = from_controller(controller_of(policy))
    if isinstance(policy, Policy):
        if best:
            warn("best=True picks from a run, and this is a single policy, which is used. Give the run, or run.best.")
        return with_statistics(policy, statistics)
    if isinstance(policy, _Run):
        if (chosen := policy.best if best else policy.policy) is None:
            raise InputError("the run has not been evaluated yet, so it has no best. Leave best=True out.")
        return open_policy(chosen, False, values)
    if not isinstance(policy, str | os.PathLike):
        raise InputError(
            f"a policy is a file, a run folder, an ars.Run, an ars.Policy or a callable, not {policy!r:.80}."
        )
    path = user_path(policy, "a policy")
    if not os.path.isdir(path):
        if best:
            raise InputError(f"--best picks from a run folder, and {path} is not one. Leave it out.")
        return read_policy(path, statistics)
    folder = existing_run(path)
    if best and not (folder / BEST).exists():
        raise InputError(f"the run in {folder} has not been evaluated yet, so it has no best. Leave --best out.")
    opened = read_policy(folder / (BEST if best else POLICY), statistics)
    if isinstance(opened, Policy) and (_may_run_code(opened) or opened.wrappers or _names_files(opened)):
        # A run folder is trusted as a script is, so its own environment may be imported. It also knows where that is.
        manifest = read_manifest(folder / CONFIG)
        if manifest.move is not None:
            kwargs, eval_kwargs = manifest.move.followed([opened.env_kwargs, opened.eval_env_kwargs])
            opened = replace(opened, env_kwargs=kwargs, eval_env_kwargs=eval_kwargs)
        with contextlib.suppress(InputError):  # To look at a run, its environment need not be here.
            source = find_env(manifest.values.get("env"), manifest.usable_workdir)
            spec = WorkerSpec(source, opened.env_kwargs, opened.eval_env_kwargs, wrapper=manifest.values.get("wrapper"))
            return with_trusted_env(opened, spec)
    return opened


def _names_files(policy: Policy) -> bool:
    return names_robot(policy.env) or any(named_files({"env_kwargs": policy.env_kwargs | policy.eval_env_kwargs}))


def own_env(opened: LoadedPolicy) -> EnvSource:
    """The environment that a policy names, unless building it could run code that the file chose."""
    if isinstance(opened, Policy) and opened.trusted_env is not None:
        return opened.trusted_env.source
    if isinstance(opened, FlatVector) or opened.env is None:
        raise InputError("this policy does not name its environment. Give it with --env (env= in Python).")
    if _may_run_code(opened):
        arguments = " and ".join(map(str, filter(None, (opened.env_kwargs, opened.eval_env_kwargs))))
        named = f"{opened.env!r}, with the arguments {arguments}" if arguments else repr(opened.env)
        raise InputError(
            f"the policy names its environment as {named}, "
            f"which could run code of its author's choosing. If you trust it, pass --env {quote(opened.env)}"
        )
    return find_env(opened.env)


def _may_run_code(policy: Policy) -> bool:
    # Wrappers such as shimmy's take another environment's name as an argument.
    arguments = to_json([policy.env_kwargs, policy.eval_env_kwargs], separators=(",", "="))
    return policy.env is not None and (names_code(policy.env) or ":" in _RANGE.sub("", arguments))


def with_env_name(policy: Policy, spec: WorkerSpec) -> Policy:
    """The policy with what its file records of the task. A name goes only with arguments that a file can hold."""
    nameable = spec.source.name is not None and is_json([spec.env_kwargs, spec.eval_env_kwargs])
    return replace(
        policy,
        env=spec.source.portable_name if nameable else None,
        env_kwargs=spec.env_kwargs if nameable else {},
        eval_env_kwargs=spec.eval_env_kwargs if nameable else {},
        episode_length=spec.episode_length,
        trusted_env=None,
        wrappers=tuple(map(recorded_name, spec.wrapper or ())),
        omitted_kwargs=() if nameable else tuple(sorted(spec.env_kwargs | spec.eval_env_kwargs)),
    )


def with_trusted_env(policy: Policy, spec: WorkerSpec) -> Policy:
    """The policy, knowing its environment for as long as it is in memory, even if no file could name it."""
    return replace(policy, trusted_env=spec)


def inherited_settings(opened: LoadedPolicy, source: EnvSource, given_kwargs: Collection[str]) -> dict[str, Any]:
    """What a policy remembers of its environment, if `source` is that environment."""
    if isinstance(opened, FlatVector):
        return {}
    trusted = opened.trusted_env
    if opened.env is not None:
        remembered = {name: getattr(opened, name) for name in _REMEMBERED}
        if source.is_named(opened.env) or (trusted is not None and source is trusted.source):
            return remembered
        if dropped := " and ".join(f"{name} = {value}" for name, value in remembered.items() if value):
            note(f"The policy was trained on {opened.env} with {dropped}, which {source} does not inherit.")
        return {}
    if opened.omitted_kwargs and trusted is not None and _same_maker(source, trusted.source):
        return {name: getattr(trusted, name) for name in _REMEMBERED}
    if missing := [name for name in opened.omitted_kwargs if name not in given_kwargs]:
        warn(
            f"the policy was trained with env_kwargs that it cannot pass to {source}: {', '.join(missing)}. "
            "Unless they are built in, give them again with --env-kwargs (env_kwargs= in Python)."
        )
    # The policy names no environment, so assume that this is the one it was trained on.
    return {"episode_length": opened.episode_length} if opened.episode_length else {}


def inherited_wrappers(opened: LoadedPolicy, source: EnvSource) -> tuple[Any, ...] | None:
    """The wrappers that a policy was trained with, if `source` is its environment and they can be trusted."""
    if isinstance(opened, FlatVector) or not opened.wrappers:
        return None
    trusted, names = opened.trusted_env, " and ".join(opened.wrappers)
    is_trusted = trusted is not None and (_same_maker(source, trusted.source) or source.is_named(opened.env or ""))
    if is_trusted and tuple(map(recorded_name, trusted.wrapper or ())) == opened.wrappers:
        return trusted.wrapper
    if opened.env is not None and not source.is_named(opened.env):
        note(f"The policy was trained on {opened.env} with the wrapper {names}, which {source} does not inherit.")
        return None
    if all(map(is_harmless, opened.wrappers)):
        return opened.wrappers
    flags = " ".join(f"--wrapper {quote(name)}" for name in opened.wrappers)
    raise InputError(
        "the policy was trained with a wrapper, which could run code of its author's choosing. "
        f"If you trust it, pass {flags} (wrapper= in Python). --wrapper none (wrapper=[]) goes without."
    )


def _same_maker(one: EnvSource, other: EnvSource) -> bool:
    return one.name == other.name and (one.name is not None or one.maker is other.maker)


def spec_for(opened: LoadedPolicy, env: EnvLike | None, settings: Settings) -> WorkerSpec:
    """The workers' spec for playing a saved policy: its own evaluation environment, with the user's overrides."""
    spec = own_spec(opened, env, settings)
    return replace(spec, env_kwargs=spec.env_kwargs | spec.eval_env_kwargs, eval_env_kwargs={})


def own_spec(opened: LoadedPolicy, env: EnvLike | None, settings: Settings) -> WorkerSpec:
    source = own_env(opened) if env is None else find_env(env)
    own, given = inherited_settings(opened, source, settings.env_kwargs), settings.env_kwargs
    in_evaluation = {name: value for name, value in own.get("eval_env_kwargs", {}).items() if name not in given}
    episode_length = settings.episode_length or own.get("episode_length")
    spec = WorkerSpec(source, own.get("env_kwargs", {}) | given, in_evaluation, episode_length, settings.engine)
    wrapper = inherited_wrappers(opened, source) if settings.wrapper is None else settings.wrapper
    in_python = isinstance(opened, Policy) and isinstance(opened.network, Controller)
    version = opened.task_version if isinstance(opened, Policy) else None
    return replace(spec, wrapper=wrapper, num_envs=settings.num_envs, python_policy=in_python, task_version=version)


def playable(opened: LoadedPolicy, workers: WorkerGroup, settings: Settings) -> Policy:
    """The policy on the workers' environment, with estimated statistics if its file had none and needs some."""
    report = workers.report
    if isinstance(opened, FlatVector):
        mapping = settings.action_mapping if settings.policy is not None else "clip"
        actions = ActionMap(report.actions, mapping, settings.action_bins)
        policy = from_vector(opened, report.observations, actions, settings.hidden, settings.activation, settings.bias)
        if opened.normalizer is not None or not settings.estimate_statistics:
            return policy
        return _with_estimated_statistics(replace(policy, normalizer=replace(policy.normalizer, enabled=True)), workers)
    policy = fitted(opened, report.observations, report.actions, workers.spec.source)
    policy = replace(policy, io=report.io, task_version=report.task_version)
    network = policy.network
    if settings.hidden not in ((), network.hidden) or settings.bias not in (None, network.bias):
        raise InputError(f"the policy's own network is {network}. Leave --hidden and --bias out.")
    return _with_estimated_statistics(policy, workers) if needs_statistics(policy) and settings.normalize else policy


def _with_estimated_statistics(policy: Policy, workers: WorkerGroup) -> Policy:
    """What the policy sees depends on the statistics that it acts under, so they are refined in rounds."""
    for number in range(_ESTIMATION_ROUNDS):
        seeds = reset_seeds(stream(0, Purpose.STATISTICS, number), _EPISODES_PER_ROUND)
        episodes = workers.play(Rollout(policy, workers.horizon()), Jobs(seeds))
        policy = advanced(policy, policy.params, episodes.moments())
    note(
        "The policy file has no observation statistics, so they were estimated from "
        f"{_ESTIMATION_ROUNDS * _EPISODES_PER_ROUND} episodes ({policy.obs_count:,} steps). It may score far below "
        "what it did in training. Give the true ones with --obs-mean and --obs-std or --obs-var, "
        "or --normalize 0 if it was trained on raw observations."
    )
    return policy
